//! From names to the short form that people read and that `-w` accepts.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::expand::is_name_character;

/// The numbers found between each prefix and suffix.
type Groups<'a> = BTreeMap<(&'a str, &'a str), Vec<&'a str>>;

/// Sorted, each name once: `n[01-03,07]`. Text that is no host name is listed as it is.
pub fn fold(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    let names: BTreeSet<&str> = names.iter().map(AsRef::as_ref).filter(|name| !name.is_empty()).collect();
    let mut by_shape: BTreeMap<Vec<&str>, Vec<Numbered>> = BTreeMap::new();
    for name in names.into_iter().map(Numbered::new) {
        by_shape.entry(name.shape()).or_default().push(name);
    }
    let mut items = Vec::new();
    for alike in by_shape.values() {
        // In r1n01.ib0 any of three numbers may be the one that varies.
        let places = (0..alike[0].numbers.len()).rev();
        match places.map(|place| group(alike, place)).min_by_key(Groups::len) {
            Some(groups) => items.extend(groups.into_iter().map(bracket)),
            None => items.push(alike[0].name.to_owned()),
        }
    }
    items.join(",")
}

struct Numbered<'a> {
    name: &'a str,
    numbers: Vec<Range<usize>>,
}

impl<'a> Numbered<'a> {
    fn new(name: &'a str) -> Self {
        let mut numbers = Vec::new();
        if name.len() <= 255 && name.chars().all(|c| is_name_character(c) || matches!(c, '@' | ':')) {
            let mut start = 0;
            for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
                if run[0].is_ascii_digit() && run.len() <= 18 {
                    numbers.push(start..start + run.len());
                }
                start += run.len();
            }
        }
        Self { name, numbers }
    }

    /// The text around the numbers.
    fn shape(&self) -> Vec<&'a str> {
        let starts = [0].into_iter().chain(self.numbers.iter().map(|number| number.end));
        let ends = self.numbers.iter().map(|number| number.start).chain([self.name.len()]);
        starts.zip(ends).map(|(start, end)| &self.name[start..end]).collect()
    }
}

fn group<'a>(alike: &[Numbered<'a>], place: usize) -> Groups<'a> {
    let mut groups = Groups::new();
    for Numbered { name, numbers } in alike {
        let Range { start, end } = numbers[place];
        groups.entry((&name[..start], &name[end..])).or_default().push(&name[start..end]);
    }
    groups
}

fn bracket(((prefix, suffix), mut numbers): ((&str, &str), Vec<&str>)) -> String {
    if let [only] = numbers[..] {
        return format!("{prefix}{only}{suffix}");
    }
    numbers.sort_by_key(|digits| (digits.len(), *digits));
    let ranges: Vec<String> = numbers
        .chunk_by(|a, b| a.parse::<u64>().is_ok_and(|n| format!("{:0width$}", n + 1, width = a.len()) == *b))
        .map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run.concat(),
        })
        .collect();
    format!("{prefix}[{}]{suffix}", ranges.join(","))
}
