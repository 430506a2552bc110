//! Relative test speed over time. The slice duration doubles to bound the number of slices.

use serde::{Deserialize, Serialize};

use super::Time;
use crate::base::units::Metric;

const MAX_SLICES: usize = 800;
const MIN_SLICE_S: f64 = 0.25;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Timeline {
    pub slice_s: f64,
    /// Sorted by time. Intervals without tests have no slice.
    pub slices: Vec<Slice>,
}

/// `mean` and `worst` are fractions of each pair's expected speed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slice {
    pub from: Time,
    pub metric: Metric,
    pub tests: u64,
    pub mean: f64,
    pub worst: f64,
}

impl Timeline {
    pub fn add(&mut self, time: Time, metric: Metric, speed: f64) {
        self.slice_s = self.slice_s.max(MIN_SLICE_S);
        self.insert_slice(Slice { from: time, metric, tests: 1, mean: speed, worst: speed });
        self.downsample();
    }

    /// Multiplies `worst` by `speed` in the slices of `metric` after `since`, and `mean` too if `scales_mean`.
    pub fn scale_since(&mut self, since: Time, metric: Metric, speed: f64, scales_mean: bool) {
        for slice in
            self.slices.iter_mut().filter(|slice| slice.metric == metric && slice.from + self.slice_s > since)
        {
            slice.worst *= speed;
            slice.mean *= if scales_mean { speed } else { 1.0 };
        }
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.slices.extend(other.slices);
        self.slices.sort_by(|a, b| a.from.total_cmp(&b.from));
        self.slice_s = self.slice_s.max(other.slice_s);
    }

    fn insert_slice(&mut self, slice: Slice) {
        let from = (slice.from / self.slice_s).floor() * self.slice_s;
        let mut latest = self.slices.iter_mut().rev().take_while(|existing| existing.from >= from);
        match latest.find(|existing| existing.metric == slice.metric) {
            Some(existing) => {
                existing.tests = existing.tests.saturating_add(slice.tests);
                existing.mean +=
                    (slice.mean - existing.mean) * slice.tests as f64 / existing.tests.max(1) as f64;
                existing.worst = existing.worst.min(slice.worst);
            }
            None => self.slices.push(Slice { from, ..slice }),
        }
    }

    fn downsample(&mut self) {
        if self.slices.len() > MAX_SLICES {
            self.slice_s *= 2.0;
            std::mem::take(&mut self.slices).into_iter().for_each(|slice| self.insert_slice(slice));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_time_takes_no_more_room_and_keeps_its_worst_moment() {
        let mut timeline = Timeline::default();
        for second in 0..100_000 {
            timeline.add(f64::from(second), Metric::Bandwidth, if second == 777 { 0.25 } else { 1.0 });
        }
        assert!((MAX_SLICES / 2..=MAX_SLICES).contains(&timeline.slices.len()));
        assert_eq!(timeline.slices.iter().map(|slice| slice.tests).sum::<u64>(), 100_000);
        let dip = timeline.slices.iter().find(|slice| slice.worst == 0.25).unwrap();
        assert!((dip.from..dip.from + timeline.slice_s).contains(&777.0));
    }
}
