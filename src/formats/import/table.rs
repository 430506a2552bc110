//! Tables of numbers whose lines may be wrapped, joined or parted by warnings.

use std::borrow::Cow;

use super::lines::Line;
use super::paste::{compact, is_figures};
use super::trial::Trial;
use crate::formats::number::{self, DecimalMark};

/// Compact, since headings hold spaces and may have lost those between them.
fn headings(header: &str, style: &Style) -> Vec<String> {
    let (mut found, mut heading) = (Vec::new(), String::new());
    for letter in compact(header).chars().take(1000) {
        // The heading before this one has lost its closing bracket.
        if let Some(unit) = heading.find('[').filter(|_| letter == '[') {
            let next = style.starts.iter().filter_map(|start| heading[unit..].find(start)).min();
            found.extend(next.map(|next| heading.drain(..unit + next).collect()));
        }
        heading.push(letter);
        if style.words.contains(&heading.as_str())
            || style.endings.iter().any(|ending| heading.ends_with(ending))
        {
            found.push(std::mem::take(&mut heading));
        }
    }
    found.extend(heading.contains(['[', '(']).then_some(heading));
    found.retain(|heading| heading.contains(|c: char| c.is_ascii_alphabetic()));
    found
}

/// A header whose first headings, before one of the `marks`, are within a slip of one of the `leads`, put right.
pub(super) fn mended(line: &str, leads: &[&str], marks: &[&str]) -> Option<String> {
    let letters = Some(line).filter(|line| line.len() < 300 && line.contains(']')).map(compact)?;
    let (own, rest) = letters.split_at(marks.iter().filter_map(|mark| letters.find(mark)).min()?);
    leads.iter().find(|lead| strsim::levenshtein(own, lead) <= 2).map(|lead| format!("{lead} {rest}"))
}

/// How one tool heads its columns.
pub(super) struct Style {
    /// Headings that are one plain word.
    pub words: &'static [&'static str],
    /// How the others end.
    pub endings: &'static [&'static str],
    /// How headings begin. A line continues a header only with these.
    pub starts: &'static [&'static str],
}

pub(super) struct Table<'a> {
    style: &'static Style,
    header: String,
    headings: Vec<String>,
    /// The start of a wrapped row.
    pending: Vec<String>,
    /// Where that began.
    pending_line: Option<Line<'a>>,
    /// The first number of the last row, which is its size.
    last_size: Option<f64>,
}

impl<'a> Table<'a> {
    pub fn new(header: &str, style: &'static Style) -> Self {
        let headings = headings(header, style);
        Self {
            style,
            header: header.to_owned(),
            headings,
            pending: Vec::new(),
            pending_line: None,
            last_size: None,
        }
    }

    pub fn has(&self, words: &str) -> bool {
        self.headings.iter().any(|heading| heading.contains(words))
    }

    /// The last row lacks its end.
    pub fn is_cut(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Gives up on a row that was begun.
    pub fn drop_pending(&mut self, trial: &mut Trial) {
        if let Some(line) = self.pending_line.take().filter(|_| self.is_cut()) {
            trial.leave_out(&line);
        }
        self.pending.clear();
    }

    /// The rows that this line completes. `trial` is told of what looks like a row and cannot be read.
    pub fn feed(&mut self, line: &Line<'a>, trial: &mut Trial) -> Vec<Figures> {
        trial.notice_elision(line);
        let width = self.headings.iter().filter(|heading| *heading != "validation").count().max(1);
        let is_saved_by = |separator: &char| line.split(*separator).count() == width && !line.contains(' ');
        let separator = [';', ','].into_iter().find(is_saved_by).unwrap_or(' ');
        // People point at a row with an arrow.
        let words = line.split(separator).skip_while(|word| word.chars().all(|c| "-=>→!".contains(c)));
        let words: Vec<Cow<str>> =
            words.flat_map(parted).filter(|word| !["", "|"].contains(word)).map(with_point).collect();
        let numbers = &words[..words.iter().take_while(|word| is_number(word)).count()];
        // An error dump is four words of eight digits.
        if words.len() == 4 && words.iter().all(|word| word.len() == 8 && !word.contains('.')) {
            return Vec::new();
        }
        if !self.is_part_of_row(&words, numbers.len(), width) {
            if self.resembles_row(&words, width) {
                trial.leave_out(line);
            }
            self.continue_header(line);
            return Vec::new();
        }
        if self.pending.len() + numbers.len() > width {
            self.drop_pending(trial);
        }
        if self.pending.is_empty() {
            self.pending_line = Some(*line);
        }
        self.pending.extend(numbers.iter().map(|word| word.to_string()));
        // Several rows may have been joined. Any other surplus is columns whose headings are lost.
        let count = if self.pending.len().is_multiple_of(width) { usize::MAX } else { 1 };
        let rows: Vec<_> =
            self.pending.chunks_exact(width).take(count).map_while(|cells| self.row(cells)).collect();
        if let Some(last) = rows.last() {
            if self.pending.len() > rows.len() * width && (self.last_size.is_none() || count > 1) {
                trial.note(|| {
                    format!("{} has more figures than headings; the last were left out.", line.named())
                });
            }
            self.last_size = last.0.first().map(|first| first.1);
            self.pending.clear();
        } else if self.pending.len() >= width {
            self.drop_pending(trial);
        } else if self.pending[0].parse::<u64>().is_err() {
            self.pending.clear();
        }
        rows
    }

    /// Without a header no row can be read.
    pub fn feed_if_any(table: &mut Option<Self>, line: &Line<'a>, trial: &mut Trial) -> Vec<Figures> {
        if table.is_none() && is_figures(line) {
            trial.leave_out(line);
        }
        table.as_mut().map(|table| table.feed(line, trial)).unwrap_or_default()
    }

    fn is_next_size(&self, word: &str) -> bool {
        self.last_size.is_some_and(|last| word.parse() == Ok(2.0 * last))
    }

    /// The first `count` words are numbers.
    fn is_part_of_row(&self, words: &[Cow<str>], count: usize, width: usize) -> bool {
        let Some(remark) = words.get(count).filter(|_| count > 0) else { return count > 0 };
        // In a narrow table, a sentence that begins with numbers could pass for a row.
        let is_aside = width > 3
            || matches!(&**remark, "Pass" | "Fail")
            || remark.starts_with(['<', '(', '#', '[', '←'])
            || self.is_next_size(&words[0]);
        is_aside && [count, self.pending.len() + count].contains(&width)
    }

    fn resembles_row(&self, words: &[Cow<str>], width: usize) -> bool {
        let Some(first) = words.first() else { return false };
        let has_digits = |word: &str| word.contains(|c: char| c.is_ascii_digit());
        let numbers = words.iter().filter(|word| is_number(word)).count();
        if first.parse::<u64>().is_ok() {
            let with_digits = words.iter().filter(|word| has_digits(word)).count();
            return 2 * with_digits > words.len() || (self.is_next_size(first) && words.len() <= width);
        }
        let begins_like_one = width > 2 || first.starts_with(|c: char| c.is_ascii_digit());
        numbers + 1 >= width.max(2)
            && words.len() <= numbers + 2
            && (begins_like_one || numbers >= width.max(2))
    }

    fn continue_header(&mut self, line: &str) {
        if self.last_size.is_some() || self.header.len() > 500 {
            return;
        }
        let longer = Self::new(&format!("{} {line}", self.header), self.style);
        let added = longer.headings.get(self.headings.len()..).unwrap_or_default();
        let is_known = |heading: &String| self.style.starts.iter().any(|start| heading.starts_with(start));
        if !added.is_empty() && added.iter().all(is_known) {
            *self = longer;
        }
    }

    fn row(&self, cells: &[String]) -> Option<Figures> {
        let is_count = |heading: &str| ["bytes", "size", "iterations", "repetitions"].contains(&heading);
        let named = || self.headings.iter().zip(cells);
        let counts_are_whole =
            named().all(|(heading, cell)| !is_count(heading) || cell.parse::<u64>().is_ok());
        let has_decimals = cells.iter().any(|cell| cell.contains('.') && !cell.ends_with('.'));
        let figures = named().map(|(heading, cell)| (heading.clone(), cell.parse().unwrap_or(f64::NAN)));
        (counts_are_whole && has_decimals).then(|| Figures(figures.collect()))
    }
}

/// A figure, and the arrow that someone put right after it.
fn parted(word: &str) -> [&str; 2] {
    word.split_at(word.find(['<', '←']).unwrap_or(word.len())).into()
}

/// Spreadsheets write `12,05` and `12,000.50`. A `12,000` could be either, and stays as it is.
fn with_point(word: &str) -> Cow<'_, str> {
    if !word.contains(',') || !word.ends_with(|c: char| c.is_ascii_digit()) {
        return word.into();
    }
    match [DecimalMark::Point, DecimalMark::Comma].map(|mark| number::figure(word, mark).ok()) {
        [Some(figure), None] if !word.contains('.') => figure.to_string().into(),
        [Some(figure), None] | [None, Some(figure)] => format!("{figure:?}").into(),
        _ => word.into(),
    }
}

fn is_number(word: &str) -> bool {
    word.parse::<f64>().is_ok()
        && (word.contains(|c: char| c.is_ascii_digit()) || word.ends_with("nan") || word == "inf")
}

/// A row's numbers under their compact headings.
#[derive(Default)]
pub(super) struct Figures(pub Vec<(String, f64)>);

impl Figures {
    /// The number under the first heading that begins with any of these, trying them in order.
    pub fn get(&self, starts: &[&str]) -> Option<f64> {
        starts
            .iter()
            .find_map(|start| self.0.iter().find(|(heading, _)| heading.starts_with(start)))
            .map(|found| found.1)
    }

    pub fn count(&self, starts: &[&str]) -> Option<u64> {
        self.get(starts).map(|count| count as u64)
    }
}
