//! The statistics of load tests. Their streams are observations for fault localization.

pub(crate) mod allowance;
pub(crate) mod bisection;
mod figures;
pub(crate) mod incast;
pub(crate) mod leaves;

use std::collections::HashSet;

use itertools::Itertools;

use super::MIN_CORE_SHARE_PCT;
use crate::base::stats::median;
use crate::base::units::Metric;
use crate::model::{Mode, RunIndex, Sample, Test};
pub use figures::{Bisection, HostLoad, Incast, LoadBound, LoadLatency, SwitchLoad};

/// Whether some hosts of `samples` are containers on one machine, which take turns on its cores when all run at once.
pub(crate) fn shares_cores(index: &RunIndex, samples: &[Sample]) -> bool {
    let hosts: HashSet<&String> =
        samples.iter().flat_map(|sample| [&sample.row.source.host, &sample.row.target.host]).collect();
    let present = index.run.hosts.iter().filter(|host| hosts.contains(&host.name));
    !present.filter_map(|host| host.boot_id.as_ref()).all_unique()
}

/// Whether an endpoint lost so much of its core that the row says little about the fabric.
pub(crate) fn is_cpu_starved(sample: &Sample) -> bool {
    sample.row.cpu_pct.into_iter().flatten().any(|share| share < MIN_CORE_SHARE_PCT)
}

/// The medians of the latency rows of `test` and `mode` that satisfy `is_included`.
fn summarize_latency(
    index: &RunIndex,
    test: Test,
    mode: Mode,
    is_included: impl Fn(&Sample) -> bool,
) -> Option<LoadLatency> {
    let sets = index.sets.iter().filter(|set| (set.spec.test, set.spec.mode) == (test, Some(mode)));
    let samples = sets.flat_map(|set| &set.samples).filter(|sample| is_included(sample)).collect_vec();
    let get_median = |metric| {
        median(samples.iter().filter_map(|sample| sample.row.get_valid_value(|row| row.get_value(metric))))
    };
    Some(LoadLatency { median_us: get_median(Metric::Latency)?, p99_us: get_median(Metric::TailLatency) })
}
