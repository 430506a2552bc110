//! From a host list to names that are safe to hand to ssh or a shell.

use std::collections::HashSet;
use std::net::Ipv6Addr;

const MAX_HOSTS: u64 = 100_000;
const MAX_NAME_BYTES: usize = 255;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum HostListError {
    #[error("the host list names no host; write it like n01,n04 or 'n[01-06]'")]
    Empty,
    #[error("the host list names more than {MAX_HOSTS} hosts, which is the limit; check its ranges")]
    TooMany,
    #[error("{text:?} is not a host name or list: {cause}")]
    Malformed { text: String, cause: String },
}

fn malformed(text: &str, cause: impl Into<String>) -> HostListError {
    HostListError::Malformed { text: text.chars().take(80).collect(), cause: cause.into() }
}

/// The names in the order given, each once. A `user@` stays on its name.
pub fn expand(list: &str) -> Result<Vec<String>, HostListError> {
    let mut names = Names::default();
    names.add(list)?;
    names.finish()
}

/// Gathers several lists under one limit.
#[derive(Default)]
pub(crate) struct Names {
    ordered: Vec<String>,
    seen: HashSet<String>,
    expanded: u64,
}

impl Names {
    pub fn add(&mut self, list: &str) -> Result<(), HostListError> {
        for item in items(list) {
            let pattern = Pattern::parse(item)?;
            // Batch systems repeat a plain name once per core, so only new ones count.
            if pattern.ranges.is_empty() && self.seen.contains(&pattern.start) {
                continue;
            }
            self.expanded = self.expanded.saturating_add(pattern.count());
            if self.expanded > MAX_HOSTS {
                return Err(HostListError::TooMany);
            }
            for name in pattern.names() {
                check_name(&name).map_err(|cause| malformed(item, cause))?;
                if self.seen.insert(name.clone()) {
                    self.ordered.push(name);
                }
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<String>, HostListError> {
        if self.ordered.is_empty() { Err(HostListError::Empty) } else { Ok(self.ordered) }
    }
}

/// Splits at the commas and white space that are outside brackets.
pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    list.split(move |c: char| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_brackets && (c == ',' || c.is_whitespace())
    })
    .filter(|item| !item.is_empty())
}

struct Pattern<'a> {
    start: String,
    /// Each bracket, with the text that follows it.
    ranges: Vec<(Vec<Range>, &'a str)>,
}

impl<'a> Pattern<'a> {
    fn parse(item: &'a str) -> Result<Self, HostListError> {
        let mut pieces = item.split('[');
        let mut pattern = Self { start: pieces.next().unwrap_or_default().to_owned(), ranges: Vec::new() };
        for piece in pieces {
            let (inside, after) = piece.split_once(']').ok_or_else(|| malformed(item, "a [ has no ]"))?;
            if pattern.ranges.is_empty() && after.is_empty() && is_ipv6(inside) {
                pattern.start.push_str(inside);
                continue;
            }
            let ranges = inside.split(',').map(Range::parse).collect::<Result<_, _>>();
            pattern.ranges.push((ranges.map_err(|cause| malformed(item, cause))?, after));
        }
        let shortest: usize = pattern.ranges.iter().map(|(_, after)| 1 + after.len()).sum();
        if pattern.start.len() + shortest > MAX_NAME_BYTES {
            return Err(malformed(item, too_long()));
        }
        Ok(pattern)
    }

    fn count(&self) -> u64 {
        let size = |ranges: &[Range]| {
            ranges
                .iter()
                .map(|range| (range.last - range.first).saturating_add(1))
                .fold(0, u64::saturating_add)
        };
        self.ranges.iter().map(|(ranges, _)| size(ranges)).fold(1, u64::saturating_mul)
    }

    fn names(&self) -> Vec<String> {
        self.ranges.iter().fold(vec![self.start.clone()], |starts, (ranges, after)| {
            let numbers: Vec<String> = ranges.iter().flat_map(Range::numbers).collect();
            starts
                .iter()
                .flat_map(|start| numbers.iter().map(move |n| format!("{start}{n}{after}")))
                .collect()
        })
    }
}

struct Range {
    first: u64,
    last: u64,
    width: usize,
}

impl Range {
    fn parse(text: &str) -> Result<Self, String> {
        let (low, high) = text.split_once('-').unwrap_or((text, text));
        let number = |digits: &str| {
            let plain = digits.len() <= 18 && digits.bytes().all(|byte| byte.is_ascii_digit());
            let parsed = digits.parse::<u64>().ok().filter(|_| plain);
            parsed.ok_or("brackets hold numbers and ranges, as in n[01-03,07]")
        };
        let (first, last) = (number(low.trim())?, number(high.trim())?);
        if first > last {
            return Err(format!("the range from {first} to {last} runs backwards"));
        }
        Ok(Self { first, last, width: low.trim().len() })
    }

    fn numbers(&self) -> impl Iterator<Item = String> {
        (self.first..=self.last).map(|number| format!("{number:0width$}", width = self.width))
    }
}

/// With or without a zone, as in `fe80::1%ib0`.
pub(crate) fn is_ipv6(text: &str) -> bool {
    let (address, zone) = text.split_once('%').unwrap_or((text, "0"));
    address.parse::<Ipv6Addr>().is_ok() && !zone.is_empty() && zone.chars().all(is_name_character)
}

pub(crate) fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_')
}

fn too_long() -> String {
    format!("a name has at most {MAX_NAME_BYTES} characters")
}

fn check_name(name: &str) -> Result<(), String> {
    if name.len() > MAX_NAME_BYTES {
        return Err(too_long());
    }
    let (user, host) = name.rsplit_once('@').map_or((None, name), |(user, host)| (Some(user), host));
    // Directory services give user names such as ann@example.org.
    user.into_iter().flat_map(|user| user.split('@')).try_for_each(check_word)?;
    if is_ipv6(host) { Ok(()) } else { check_word(host) }
}

fn check_word(word: &str) -> Result<(), String> {
    if word.is_empty() {
        return Err("an @ needs a user before it and a host after it".into());
    }
    if word.starts_with('-') {
        return Err("a name cannot begin with -; to leave hosts out, use --exclude".into());
    }
    match word.chars().find(|&c| !is_name_character(c)) {
        None => Ok(()),
        Some(']') => Err("a ] has no [".into()),
        Some('/' | '^') => Err("to read hosts from a file, use --hostfile".into()),
        Some(':') => Err("only an IPv6 address holds a colon; set a port in ssh's configuration".into()),
        Some(c) => Err(format!("it holds {c:?}, and a name has only letters, digits, '.', '-' and '_'")),
    }
}
