//! Small pieces of English that findings, tables and plots share.

use crate::base::hostlist;
use crate::base::text::natural_order;

/// `1 pair` or `3 pairs`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn switch_count(count: usize) -> String {
    format!("{count} switch{}", if count == 1 { "" } else { "es" })
}

/// `a, b and c`.
pub(crate) fn listed(items: &[String]) -> String {
    match items {
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

pub(crate) fn capital(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().map_or_default(|first| first.to_uppercase().chain(letters).collect())
}

/// The first few lines, and a count of the rest.
pub(crate) fn first_few(lines: impl ExactSizeIterator<Item = String>, noun: &str) -> Vec<String> {
    const FEW_LINES: usize = 6;
    let shown = if lines.len() > FEW_LINES + 1 { FEW_LINES } else { lines.len() };
    let rest = (lines.len() > shown).then(|| format!("And {} more {noun}.", lines.len() - shown));
    lines.take(shown).chain(rest).collect()
}

/// Hosts as a host list, cut short where that would swamp a sentence.
pub(crate) fn host_list(hosts: &[impl AsRef<str>]) -> String {
    hosts_within(hosts, 60)
}

/// The same in about this many characters.
pub(crate) fn hosts_within(hosts: &[impl AsRef<str>], width: usize) -> String {
    let folded = hostlist::fold(hosts);
    let shown = (width / 10).max(1);
    match folded {
        _ if folded.is_empty() => "an unnamed host".to_owned(),
        _ if folded.len() <= width || hosts.len() <= shown + 1 => folded,
        _ => format!("{} and {} more", hostlist::fold(&hosts[..shown]), hosts.len() - shown),
    }
}

/// Names of any kind: folded like hosts if they are single words, and else listed, as many as fit.
pub(crate) fn names_within(names: &[&str], width: usize) -> String {
    let is_word = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let mut names = names.to_vec();
    names.sort_by_cached_key(|name| natural_order(name));
    let first = |count: usize| match &names[..count] {
        words if words.iter().all(is_word) => hostlist::fold(words),
        others => others.join(", "),
    };
    let all = first(names.len());
    if all.len() <= width || names.len() == 1 {
        return all;
    }
    let cut = |count: usize| format!("{} and {} more", first(count), names.len() - count);
    (2..names.len().min(100)).map(cut).take_while(|text| text.len() <= width).last().unwrap_or_else(|| cut(1))
}
