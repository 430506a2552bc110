//! Numbers the repeats of each measurement, and thins out those of a file that is too long to hold whole.

use std::collections::HashMap;

use crate::base::units::Bytes;
use crate::model::{Row, Settings, Status, TrafficSpec};

/// A row takes nine times the memory of its line.
const MAX_LINES: usize = 400_000;
/// Further repeats than these add next to nothing to a figure.
const ALWAYS_KEPT: u32 = 100;

/// What makes two rows repeats of each other. Each end is a host and a device.
type Measurement = (TrafficSpec, Option<Bytes>, (Option<u32>, Option<String>), [(String, Option<String>); 2]);

#[derive(Default)]
pub(super) struct Repeats {
    named: HashMap<Measurement, u32>,
    /// Nameless ends in two files need not be the same hosts.
    nameless: HashMap<Measurement, u32>,
    one_in: u32,
    left_out: usize,
}

impl Repeats {
    pub fn begin_file(&mut self, lines: usize) {
        self.nameless.clear();
        (self.one_in, self.left_out) = (lines.div_ceil(MAX_LINES) as u32, 0);
    }

    /// Takes the rows from `first` on.
    pub fn take(&mut self, rows: &mut Vec<Row>, first: usize) {
        let is_spare = |row: &mut Row| {
            let ends = [&row.source, &row.target].map(|end| (end.host.clone(), end.device.clone()));
            let counts =
                if ends.iter().any(|end| end.0.is_empty()) { &mut self.nameless } else { &mut self.named };
            let Settings { ranks, host_set, .. } = &*row.settings;
            let count = counts.entry((row.spec, row.size, (*ranks, host_set.clone()), ends)).or_insert(0);
            *count += 1;
            row.repeat = Some(*count);
            row.status == Status::Ok && *count > ALWAYS_KEPT && !count.is_multiple_of(self.one_in)
        };
        self.left_out += rows.extract_if(first.., is_spare).count();
    }

    pub fn note(&self) -> Option<String> {
        (self.left_out > 0).then(|| {
            format!(
                "it is so long that {} results are left out: after the first {ALWAYS_KEPT} repeats of a test, one in {} is read, and \
                 every failure. To read them all, split it into files of {MAX_LINES} lines.",
                self.left_out, self.one_in
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Test;

    #[test]
    fn only_a_long_file_loses_repeats_and_never_a_failure() {
        let read = |lines| {
            let mut rows =
                vec![Row::new(TrafficSpec::new(Test::Bw), Default::default(), Default::default()); 110];
            rows[101].status = Status::Failed;
            let mut repeats = Repeats::default();
            repeats.begin_file(lines);
            repeats.take(&mut rows, 0);
            (Vec::from_iter(rows[99..].iter().filter_map(|row| row.repeat)), repeats.note())
        };
        assert_eq!(read(MAX_LINES), ((100..=110).collect(), None));
        let (kept, note) = read(5 * MAX_LINES);
        assert_eq!(kept, [100, 102, 105, 110]);
        assert!(note.unwrap().contains("7 results are left out"));
    }
}
