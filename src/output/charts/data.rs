//! Which of a run's sets of rows a picture shows.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Deref;

use itertools::Itertools;

use super::PlotChoice;
use crate::analysis::Verdict;
use crate::analysis::speed::expected::{Expected, list_expected_values};
use crate::answer::Answer;
use crate::base::stats::median;
use crate::base::units::Metric;
use crate::messages::fault_groups::FaultGroup;
use crate::model::{Finding, Row, RunIndex, SampleSet, Test, Traffic, UNKNOWN_CLASS};

pub(crate) struct Data<'a> {
    pub index: &'a RunIndex<'a>,
    pub answer: &'a Answer,
    /// The most costly first.
    findings: Vec<&'a Finding>,
    expected: OnceCell<BTreeMap<Traffic, Expected>>,
}

impl<'a> Deref for Data<'a> {
    type Target = RunIndex<'a>;

    fn deref(&self) -> &Self::Target {
        self.index
    }
}

/// Source and target, as places in `Data::ends`.
pub(super) type Pair = [usize; 2];
/// Two places in `Data::classes`, the lower first.
pub(super) type ClassPair = [usize; 2];

/// Which metric is shown when nothing speaks for another.
const PREFERRED: [Metric; 5] =
    [Metric::Bandwidth, Metric::Latency, Metric::MessageRate, Metric::ConnectionRate, Metric::TailLatency];

impl<'a> Data<'a> {
    pub fn new(index: &'a RunIndex<'a>, answer: &'a Answer) -> Self {
        let faults = answer.group_faults();
        let by_cost = faults.iter().flat_map(FaultGroup::findings).chain(&answer.findings);
        let findings = by_cost.unique_by(|finding| std::ptr::from_ref(*finding)).collect();
        Self { index, answer, findings, expected: OnceCell::new() }
    }

    pub(super) fn expected(&self, traffic: Traffic) -> Option<&Expected> {
        let facts = || self.findings().map(|finding| &finding.fact).collect::<Vec<_>>();
        self.expected
            .get_or_init(|| list_expected_values(self.index, &facts(), &self.answer.comparisons))
            .get(&traffic)
    }

    pub(super) fn has_rails(&self) -> bool {
        self.endpoints.iter().any(|end| end.has_other_rails)
    }

    /// The faults that can be seen in these figures, the most costly first.
    pub(super) fn shown_in(&self, set: &SampleSet, metric: Metric) -> impl Iterator<Item = &'a Finding> {
        self.findings().filter(move |finding| shows(finding, set, metric))
    }

    pub(super) fn findings(&self) -> impl Iterator<Item = &'a Finding> {
        self.findings.iter().copied()
    }

    pub(super) fn class_pair_name(&self, [a, b]: ClassPair) -> String {
        match &self.classes[..] {
            [only] if only == UNKNOWN_CLASS => "all pairs".to_owned(),
            classes => format!("{} – {}", classes[a], classes[b]),
        }
    }

    /// The set and metric that suit the choice and `usable`; of several, the one that shows a finding.
    pub(super) fn pick(
        &self,
        choice: &PlotChoice,
        usable: impl Fn(&SampleSet, Metric) -> bool,
    ) -> Option<(&SampleSet<'a>, Metric)> {
        let sets = self.sets.iter().filter(|set| suits(set, choice));
        let metrics = PREFERRED.into_iter().filter(|metric| choice.metric.is_none_or(|m| m == *metric));
        let candidates = sets.flat_map(|set| metrics.clone().map(move |metric| (set, metric)));
        candidates.filter(|(set, metric)| set.has_metric(*metric) && usable(set, *metric)).min_by_key(
            |(set, metric)| {
                let size = set.size.map_or(0, |size| i128::from(size.0));
                (
                    self.findings().position(|finding| shows(finding, set, *metric)).unwrap_or(usize::MAX),
                    !set.has_failures(),
                    !self.holds_a_penalty(set, *metric),
                    (*metric != set.spec.main_metric(), PREFERRED.iter().position(|other| other == metric)),
                    set.spec.test == Test::Pingpong,
                    Reverse(set.samples.len()),
                    if *metric == Metric::Bandwidth { -size } else { size },
                )
            },
        )
    }

    fn holds_a_penalty(&self, set: &SampleSet, metric: Metric) -> bool {
        let mut worse = self.answer.comparisons.iter().filter(|c| c.verdict == Verdict::Worse);
        worse.any(|c| (c.spec, c.size_bytes, c.metric) == (set.spec, set.size, metric))
    }

    /// The values of a set's pairs, both directions as one, by their classes.
    pub(super) fn by_class_pair(
        &self,
        set: &SampleSet,
        value: impl Fn(&Row) -> Option<f64>,
    ) -> BTreeMap<ClassPair, Vec<f64>> {
        self.by_pair(set, value, |ends| self.get_class_pair(ends))
    }

    pub(super) fn by_pair<K: Ord>(
        &self,
        set: &SampleSet,
        value: impl Fn(&Row) -> Option<f64>,
        key: impl Fn(Pair) -> K,
    ) -> BTreeMap<K, Vec<f64>> {
        let mut directions: BTreeMap<Pair, Vec<f64>> = BTreeMap::new();
        for ([source, target], value) in set.compute_pair_medians(value) {
            directions.entry([source.min(target), source.max(target)]).or_default().push(value);
        }
        let mut cells: BTreeMap<K, Vec<f64>> = BTreeMap::new();
        for (ends, values) in directions {
            cells.entry(key(ends)).or_default().extend(median(values.iter().copied()));
        }
        cells
    }
}

pub(super) fn shows(finding: &Finding, set: &SampleSet, metric: Metric) -> bool {
    let fact = &finding.fact;
    fact.is_serious()
        && if fact.id.is_failure() { set.has_failures() } else { fact.shows_in(set.get_traffic(metric)) }
}

fn suits(set: &SampleSet, choice: &PlotChoice) -> bool {
    choice.size.is_none_or(|size| set.size == Some(size))
        && choice.operation.is_none_or(|op| set.spec.operation == Some(op))
}
