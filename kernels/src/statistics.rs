//! The statistics that the loops collect.

use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::clock::Clock;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    /// Timed messages, round trips or exchanges.
    pub iterations: u64,
    pub seconds: f64,
    pub latencies: Option<Latencies>,
    /// All messages of a stream, including warm-up, for comparison with the target's count.
    pub sent: u64,
    /// Round trips that an unreliable transport lost.
    pub lost: u64,
    /// For each link of an exchange: the mean time until its message was acknowledged.
    pub link_us: Vec<f64>,
    /// When a stream's clock started, in seconds on a clock that all threads of a process share.
    pub started_s: f64,
}

/// In microseconds, each to 0.1%. A percentile needs enough samples to differ from the maximum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latencies {
    pub min: f64,
    pub median: f64,
    pub mean: f64,
    pub p99: Option<f64>,
    pub p999: Option<f64>,
    pub max: f64,
}

/// The time that all of a connection's queue pairs together spent in each step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepTimes {
    pub resolve: Duration,
    pub create: Duration,
    pub init: Duration,
    pub rtr: Duration,
    pub rts: Duration,
    pub connect: Duration,
    pub destroy: Duration,
}

pub(crate) fn add_elapsed_time<T>(total: &mut Duration, step: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = step();
    *total += started.elapsed();
    result
}

/// A histogram of all samples of a run, in constant memory.
pub(crate) struct Samples(Histogram<u64>);

impl Samples {
    /// Several minutes at usual TSC rates.
    const MAX_TICKS: u64 = 1 << 40;

    pub fn new() -> Self {
        let mut histogram =
            Histogram::new_with_max(Self::MAX_TICKS, 3).expect("the bounds are constant and valid");
        // Touches every page now, rather than between two samples.
        histogram.clear();
        Self(histogram)
    }

    #[inline(always)]
    pub fn record(&mut self, ticks: u64) {
        self.0.saturating_record(ticks);
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// Converts ticks to microseconds. `divisor` is 2 to report half a round trip, and otherwise 1.
    pub fn summarize(&self, clock: &Clock, divisor: f64) -> Option<Latencies> {
        self.summarize_scaled(clock.calibrate_microseconds_per_tick() / divisor)
    }

    fn summarize_scaled(&self, scale: f64) -> Option<Latencies> {
        let get_quantile =
            |quantile| self.0.median_equivalent(self.0.value_at_quantile(quantile)) as f64 * scale;
        (self.count() > 0).then(|| Latencies {
            min: get_quantile(0.0),
            median: get_quantile(0.5),
            mean: self.0.mean() * scale,
            p99: (self.count() >= 100).then(|| get_quantile(0.99)),
            p999: (self.count() >= 1000).then(|| get_quantile(0.999)),
            max: get_quantile(1.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summarize_ticks(ticks: impl Iterator<Item = u64>) -> Option<Latencies> {
        let mut samples = Samples::new();
        ticks.for_each(|ticks| samples.record(ticks));
        samples.summarize_scaled(0.5)
    }

    #[test]
    fn no_sample_is_trimmed() {
        let expected = Latencies {
            min: 0.5,
            median: 250.0,
            mean: 250.25,
            p99: Some(495.0),
            p999: Some(499.5),
            max: 500.0,
        };
        assert_eq!(summarize_ticks(1..=1000), Some(expected));
    }

    #[test]
    fn percentiles_need_enough_samples() {
        let few = summarize_ticks(1..=99).unwrap();
        assert_eq!((few.p99, few.p999), (None, None));
        assert_eq!(summarize_ticks(std::iter::empty()), None);
    }
}
