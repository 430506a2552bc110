//! The sizes that a run set out to measure.

use crate::base::units::Bytes;
use crate::formats::import::paste::{integer, word_after};

#[derive(Default)]
pub(super) struct Sweep {
    least: Option<u64>,
    most: Option<u64>,
    step: Option<u64>,
    multiplies: bool,
}

impl Sweep {
    /// From `# nThread 1 nGpus 1 minBytes 8 maxBytes 1024 step: 2(factor) …`.
    pub fn of(line: &str) -> Self {
        let [least, most, step] = ["minBytes", "maxBytes", "step"].map(|marker| number(line, marker));
        Self { least, most, step, multiplies: line.contains("(factor)") }
    }

    /// By `# Reducing maxBytes to 512 due to memory limitation`.
    pub fn reduce(&mut self, line: &str) {
        self.most = number(line, "maxBytes to");
    }

    /// `None` once the sweep is whole, or if its sizes are unknown.
    pub fn after(&self, last: Option<u64>) -> Option<Bytes> {
        let Some(last) = last else { return self.least.map(Bytes) };
        let next = if self.multiplies { last.checked_mul(self.step?) } else { last.checked_add(self.step?) }?;
        (next <= self.most?).then_some(Bytes(next))
    }
}

fn number(line: &str, marker: &str) -> Option<u64> {
    integer(word_after(line, marker)?.split('(').next()?)
}
