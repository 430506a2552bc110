//! Localizes the faults of a run, from all its sources of observations at once.

use std::collections::HashSet;

use super::localization::expectation::Expectations;
use super::localization::layout::Layout;
use super::localization::problem::Problem;
use super::localization::sources::failures::FailureDetails;
use super::localization::verdict::LocalizedFault;
use super::localization::{solve_problem, sources};
use super::software::Links;
use super::speed::baseline::Baseline;
use super::speed::series::SeriesSet;
use crate::model::{RunIndex, Scope, Targets, Test, Traffic};

/// The rows of the run live for `'r`, and everything derived from them for `'a`.
pub(crate) struct RunLocalization<'a, 'r> {
    pub index: &'a RunIndex<'r>,
    pub series_set: &'a SeriesSet<'a>,
    pub baseline: Option<&'a Baseline<'a>>,
    /// In the order of the series. Empty if speed is not analyzed.
    pub expectations: &'a [Expectations<'a>],
    pub problem: Problem<'a>,
    pub failures: FailureDetails<'r>,
    pub faults: Vec<LocalizedFault>,
    /// The hosts of the proven faults on hosts, as indices of the layout.
    pub faulty_hosts: HashSet<usize>,
}

impl<'a> RunLocalization<'a, '_> {
    pub fn find_expectations(&self, traffic: Traffic) -> Option<&'a Expectations<'a>> {
        let position = self.expectations.binary_search_by_key(&traffic, Expectations::get_traffic).ok()?;
        Some(&self.expectations[position])
    }
}

/// `pingpong` asks whether traffic flows, so its speed counts only against a target or a baseline.
pub(super) fn is_speed_analyzed(index: &RunIndex) -> bool {
    let config = index.config;
    config.scope == Scope::Everything
        || config.baseline.is_some()
        || config.targets != Targets::default()
        || index.run.rows.iter().any(|row| row.spec.test != Test::Pingpong)
}

/// Calls `consume` with the series of `index` and their expected values, which borrow from locals.
pub(crate) fn with_expectations<T>(
    index: &RunIndex,
    consume: impl FnOnce(&SeriesSet, Option<&Baseline>, &[Expectations]) -> T,
) -> T {
    let (series_set, links) = (SeriesSet::new(index), Links::new(index.run));
    let baseline_index = index.config.baseline.as_ref().map(|run| RunIndex::new(run, index.config));
    let baseline = baseline_index.as_ref().map(|earlier| Baseline::new(index, earlier));
    let expectations = match is_speed_analyzed(index) {
        true => Expectations::for_all_series(&series_set, &links, baseline.as_ref()),
        false => Vec::new(),
    };
    consume(&series_set, baseline.as_ref(), &expectations)
}

pub(crate) fn with_localization<'r, T>(
    index: &RunIndex<'r>,
    consume: impl FnOnce(&RunLocalization<'_, 'r>) -> T,
) -> T {
    with_expectations(index, |series_set, baseline, expectations| {
        let layout = Layout::from_index(index);
        let mut problem = Problem::new(&layout);
        let mut failures = sources::failures::collect_observations(&mut problem, index);
        sources::speed::collect_observations(&mut problem, expectations);
        sources::load::collect_observations(&mut problem, index, &mut failures);
        let faults = solve_problem(&mut problem);
        let on_hosts = faults.iter().filter(|fault| fault.is_proven() && fault.component.is_on_hosts());
        let faulty_hosts = on_hosts
            .flat_map(|fault| layout.get_members(&fault.component))
            .map(|id| layout.sites[id].host)
            .collect();
        consume(&RunLocalization {
            index,
            series_set,
            baseline,
            expectations,
            problem,
            failures,
            faults,
            faulty_hosts,
        })
    })
}
