//! One run of another tool's benchmark: what its rows share, and how it ended.

use std::sync::Arc;

use super::failure::Cause;
use super::lines::Line;
use super::paste::{excerpt, is_elision, is_error, word_after};
use super::{Parsed, ToolOutput};
use crate::base::units::Bytes;
use crate::model::{Endpoint, Row, Settings, Status, TrafficSpec};

/// Gb/s in one MB/s, and in one MiB/s.
pub(super) const MEGABYTES: f64 = 0.008;
pub(super) const MEBIBYTES: f64 = 0.008_388_608;

const MAX_NOTES: usize = 5;

pub(super) struct Trial {
    pub spec: TrafficSpec,
    /// The end that printed, then its peer.
    pub ends: [Endpoint; 2],
    pub settings: Settings,
    /// The output is a server's, so the peer is the source.
    pub is_server: bool,
    pub rows: Vec<Row>,
    /// The LID and GID of each end.
    addresses: [[Option<String>; 2]; 2],
    last_address: usize,
    errors: Vec<String>,
    cause: Cause,
    /// On the lines that were left out.
    notes: Vec<String>,
    /// A line after the last row could not be read or was cut out, so where the run ended is unknown.
    is_obscured: bool,
    blank: Row,
}

impl Trial {
    pub fn new(spec: TrafficSpec) -> Self {
        Self {
            spec,
            ends: Default::default(),
            settings: Settings::default(),
            is_server: false,
            rows: Vec::new(),
            addresses: Default::default(),
            last_address: 0,
            errors: Vec::new(),
            cause: Cause::default(),
            notes: Vec::new(),
            is_obscured: false,
            blank: Row::new(spec, Arc::default(), Arc::default()),
        }
    }

    /// For tools that run on the host whose output it is, as MPI's need not.
    pub fn local(spec: TrafficSpec, output: &ToolOutput) -> Self {
        let mut trial = Self::new(spec);
        trial.ends[0].host = output.host.to_owned();
        trial
    }

    /// A row to fill and `push`. What rows share is set by `finish`.
    pub fn row(&self, size: Option<u64>) -> Row {
        Row { size: size.map(Bytes), ..self.blank.clone() }
    }

    /// An error line with results after it did not end the run, so it does not count.
    pub fn push(&mut self, row: Row) {
        self.take_errors();
        (self.cause, self.is_obscured) = (Cause::default(), false);
        self.rows.push(self.checked(row));
    }

    /// The row, or a failure if its figures are no measurement.
    pub fn checked(&self, mut row: Row) -> Row {
        let figures = [row.latency_us, row.bandwidth_gbps, row.message_rate_mps];
        if figures.into_iter().flatten().any(|figure| !figure.is_finite() || figure < 0.0) {
            row = self.failure(
                row.size,
                Status::Failed,
                "the tool printed a figure that is negative or no number",
            );
        } else if row.iterations == Some(0) {
            row = self.failure(row.size, Status::Failed, "no message completed");
        }
        row
    }

    /// For a line that seems to hold a result and cannot be read.
    pub fn leave_out(&mut self, line: &Line) {
        self.note(|| format!("{} cannot be read as a result, and was left out.", line.named()));
        self.is_obscured = true;
    }

    pub fn note(&mut self, sentence: impl FnOnce() -> String) {
        match self.notes.len() {
            ..MAX_NOTES => self.notes.push(sentence()),
            MAX_NOTES => self.notes.push("more lines of that run cannot be read.".into()),
            _ => {}
        }
    }

    /// Whether `finish` has something to say of a run without rows, other than that it hung.
    pub fn has_ending(&self) -> bool {
        self.has_failed() || self.is_obscured
    }

    pub fn failure(&self, size: Option<Bytes>, status: Status, why: &str) -> Row {
        Row { size, status, error: Some(why.into()), ..self.blank.clone() }
    }

    pub fn has_failed(&self) -> bool {
        !self.errors.is_empty()
    }

    pub fn notice_error(&mut self, line: &str) {
        if !line.contains(char::is_alphabetic) {
            return;
        }
        if is_error(line) {
            self.fail(line);
        } else {
            self.cause.notice(line);
        }
    }

    /// A sweep that ends in `...` was shortened by its author.
    pub fn notice_elision(&mut self, line: &Line) {
        if is_elision(line) && !self.rows.is_empty() {
            self.note(|| format!("{} stands for lines that were cut out of a run.", line.named()));
            self.is_obscured = true;
        }
    }

    pub fn fail(&mut self, line: &str) {
        self.cause.notice(line);
        if self.errors.len() < 2 {
            self.errors.push(excerpt(line));
        }
    }

    pub fn take_errors(&mut self) -> Vec<String> {
        std::mem::take(&mut self.errors)
    }

    /// `local address: LID 0x01 …`, with the GID on that line or on a later one.
    pub fn notice_address(&mut self, line: &str) {
        if let Some(end) =
            ["local address", "remote address"].iter().position(|start| line.starts_with(start))
        {
            self.last_address = end;
        }
        let known = &mut self.addresses[self.last_address];
        for (known, marker) in known.iter_mut().zip(["LID ", "GID"]) {
            let is_assigned = |word: &&str| word.contains(|c: char| c.is_ascii_hexdigit() && c != '0');
            let word = word_after(line, marker).filter(is_assigned);
            if let Some(word) = word.filter(|word| word.starts_with("0x") || word.contains(':')) {
                *known = Some(word.to_owned());
            }
        }
    }

    /// Some RoCE drivers give every port the LID 1, so GIDs have the last word.
    fn is_loopback(&self) -> bool {
        match &self.addresses {
            [[_, Some(local)], [_, Some(remote)]] | [[Some(local), _], [Some(remote), _]] => local == remote,
            _ => false,
        }
    }

    /// The size after the last, if the sizes so far double from `first` or less and have not reached `end`.
    pub fn next_of_sweep(&self, first: u64, end: u64) -> Option<Bytes> {
        let mut sizes: Vec<u64> =
            self.rows.iter().filter_map(|row| Some(row.size?.0)).filter(|size| *size > 0).collect();
        sizes.dedup();
        let doubles =
            sizes.len() > 2 && sizes[0] <= first && sizes.is_sorted_by(|a, b| a.checked_mul(2) == Some(*b));
        sizes.last().filter(|last| doubles && **last < end).map(|last| Bytes(last.saturating_mul(2)))
    }

    /// `missing` is the size that should have come next; `is_cut` says that the last row is only begun.
    pub fn finish(mut self, missing: Option<Bytes>, is_cut: bool, parsed: &mut Parsed) {
        let early = match self.rows.last().map(|row| row.size) {
            None => Some(
                "the output ends before any result: the run hung or was stopped, or the paste is cut".into(),
            ),
            Some(Some(last)) if missing.is_some() || is_cut => Some(format!(
                "the output ends after {last}: the run hung or was limited to that size, or the paste is cut"
            )),
            Some(_) => None,
        };
        let (early, said) = (early.filter(|_| !self.is_obscured), self.errors.join("; "));
        let ending = match (self.cause.words(), self.has_failed()) {
            (Some(cause), true) => Some((Status::Failed, format!("{cause}; the program said: {said}"))),
            (None, true) => Some((Status::Failed, said)),
            (Some(cause), false) => early.map(|_| (Status::Failed, cause.to_owned())),
            (None, false) => early.map(|why| (Status::Incomplete, why)),
        };
        self.rows.extend(ending.map(|(status, why)| self.failure(missing, status, &why)));
        parsed.notes.append(&mut self.notes);
        if self.is_loopback() {
            parsed.notes.push("both ends have one address, so the traffic never left its adapter.".into());
            if self.ends[0].host.is_empty() {
                self.ends[0].host = "loopback".into();
            }
            self.ends[1] = self.ends[0].clone();
        }
        if self.is_server {
            self.ends.reverse();
            self.settings.gid_index.reverse();
            self.settings.inline_bytes.reverse();
        }
        let ([source, target], settings) = (self.ends.map(Arc::new), Arc::new(self.settings));
        parsed.rows.extend(self.rows.into_iter().map(|row| Row {
            spec: self.spec,
            source: source.clone(),
            target: target.clone(),
            settings: settings.clone(),
            ..row.rounded()
        }));
    }
}

/// Whether the command line holds one of these options, alone or with its value.
pub(super) fn has_option(command: &str, options: &[&str]) -> bool {
    command.split(' ').any(|word| options.iter().any(|option| word.starts_with(option)))
}
