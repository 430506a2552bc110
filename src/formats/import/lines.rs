//! The numbered lines of a tidy paste, without the marks that someone put before each of them.

use std::ops::Deref;

use itertools::Itertools;

use super::claimant;
use super::paste::{excerpt, is_figures};

/// Of comments in scripts and programs, of lists, and of patches.
const MARKS: [&str; 10] = ["#", "//", "; ", ";; ", "% ", "* ", "• ", "-- ", "- ", "+ "];

#[derive(Clone, Copy)]
pub(in crate::formats) struct Line<'a> {
    pub text: &'a str,
    pub number: u32,
}

impl Deref for Line<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        self.text
    }
}

impl Line<'_> {
    /// For a note, as in `line 7 ("4096 n/a")`.
    pub fn named(&self) -> String {
        format!("line {} (\"{}\")", self.number, excerpt(self))
    }
}

pub(super) fn of(tidy: &str) -> Vec<Line<'_>> {
    let lines = tidy.lines().zip(1..).map(|(text, number)| Line { text, number });
    let mut lines: Vec<_> = lines.filter(|line| !line.is_empty()).flat_map(unjoined).collect();
    lines.chunk_by_mut(|one, next| mark(one) == mark(next)).for_each(uncomment);
    lines.retain(|line| !line.is_empty());
    lines
}

/// A page that drops line breaks leaves a table's title, header and rows on one line.
fn unjoined(line: Line<'_>) -> impl Iterator<Item = Line<'_>> {
    let cuts = || {
        let header = line.find("# Size ").or_else(|| line.find("#bytes "))?;
        let mut ends = line[header..].match_indices([']', ')', 'c']).map(|(at, _)| header + at + 1).take(40);
        let rows = ends.find(|&at| line[at..].strip_prefix(' ').is_some_and(is_figures))?;
        Some([0, header, rows, line[rows..].find(" --").map_or(line.len(), |rule| rows + rule), line.len()])
    };
    let cuts = cuts().unwrap_or([0, 0, 0, 0, line.len()]);
    let parts = cuts.into_iter().tuple_windows().map(move |(start, end)| line.text[start..end].trim());
    parts.filter(|text| !text.is_empty()).map(move |text| Line { text, ..line })
}

/// A mark may stand alone on what was a blank line.
fn mark(line: &str) -> Option<&'static str> {
    MARKS.into_iter().find(|mark| line.starts_with(mark) || line == mark.trim_end()).map(str::trim_end)
}

/// The benchmarks write `#` themselves, so it goes only from lines among which one cannot have had it.
fn uncomment<'a>(block: &mut [Line<'a>]) {
    let Some(mark) = mark(&block[0]) else { return };
    let plain = |line: &Line<'a>| line.text[mark.len()..].trim_start();
    let is_output = |line: &Line<'a>| {
        let text = plain(line);
        is_figures(text) || line.starts_with("# #") || (claimant(text).is_some() && claimant(line).is_none())
    };
    if block.iter().any(is_output) {
        block.iter_mut().for_each(|line| line.text = plain(line));
    }
}
