//! An earlier run of the same cluster. Its values are a reference for fault localization, and `changes` tests whether
//! whole classes have shifted by less than that can detect.

pub(crate) mod changes;
pub(crate) mod removed_links;
mod setup;

use std::collections::BTreeSet;

use super::series::SeriesSet;
use crate::model::{EndpointId, RunIndex, Traffic};
pub(crate) use setup::SetupChanges;

pub(crate) struct Baseline<'a> {
    pub series_set: SeriesSet<'a>,
    /// For each endpoint of the new run, the same endpoint in the baseline.
    pub counterparts: Vec<Option<EndpointId>>,
}

impl<'a> Baseline<'a> {
    pub fn new(now: &RunIndex, before: &'a RunIndex<'a>) -> Self {
        Self { series_set: SeriesSet::new(before), counterparts: now.find_counterparts(before) }
    }

    /// `pair` is a source and a target of the new run.
    pub fn find_log_cost(&self, traffic: Traffic, [source, target]: [EndpointId; 2]) -> Option<f64> {
        let series = &self.series_set.series[self.series_set.find_series(traffic)?];
        let pair = [self.counterparts[source]?, self.counterparts[target]?];
        Some(series.directed_pairs[series.find_directed_pair(self.series_set.index, pair)?].log_cost)
    }

    pub fn find_setup_changes(&self, now: &RunIndex, endpoints: &BTreeSet<EndpointId>) -> SetupChanges {
        setup::find_setup_changes(now, self.series_set.index, &self.counterparts, endpoints)
    }
}
