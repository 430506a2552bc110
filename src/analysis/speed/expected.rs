//! The measured and the expected value of each pair, for charts.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use crate::analysis::localization::expectation::Expectations;
use crate::analysis::localization::observation::ReferenceSource;
use crate::analysis::localization::thresholds::is_severe_shortfall;
use crate::analysis::run_localization::with_expectations;
use crate::analysis::{Comparison, Verdict};
use crate::model::{EndpointId, Fact, FindingId, RunIndex, Traffic};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Expectation {
    /// As it is analyzed: with retests, and without disturbed repeats.
    pub measured: f64,
    pub expected: f64,
}

pub(crate) struct Expected {
    /// The strictest reference that any pair has.
    pub source: ReferenceSource,
    /// Mixed pairs are compared with what their two classes reach, so that a penalty shows.
    pub shows_penalty: bool,
    /// By source and target. A round trip is there in one direction only.
    pub pairs: HashMap<[EndpointId; 2], Expectation>,
}

/// `facts` are in the order of their cost. Traffic whose main fault is a slower class is left out, since that class's own
/// peer level would make it look healthy.
pub(crate) fn list_expected_values(
    index: &RunIndex,
    facts: &[&Fact],
    comparisons: &[Comparison],
) -> BTreeMap<Traffic, Expected> {
    let convert = |expectations: &Expectations| {
        let traffic @ Traffic { metric, spec, size } = expectations.get_traffic();
        let is_penalty = |it: &&Comparison| {
            it.verdict == Verdict::Worse && (it.metric, it.spec, it.size_bytes) == (metric, spec, size)
        };
        let (penalties, mut source) =
            (comparisons.iter().filter(is_penalty).collect_vec(), ReferenceSource::Peers);
        let pairs = expectations.get_series().directed_pairs.iter().enumerate().map(|(position, pair)| {
            let (value, peers) =
                (expectations.get_expected_value(position), expectations.peers.get_expected_value(position));
            let factor = without_penalty(index, &penalties, pair.endpoints);
            // The link rate would hide a penalty, and the differences between pairs that share a mild shortfall.
            let prefers_peers = value.source == ReferenceSource::LinkRate
                && (factor.is_some() || !is_severe_shortfall(peers.log_cost - value.log_cost));
            let value = if prefers_peers { peers } else { value };
            source = source.max(value.source);
            let factor = factor.filter(|_| value.source == ReferenceSource::Peers);
            let [measured, expected] = [pair.log_cost, value.log_cost].map(|cost| metric.to_value(cost));
            (pair.endpoints, Expectation { measured, expected: expected * factor.unwrap_or(1.0) })
        });
        let pairs = pairs.collect();
        let main_fault = facts.iter().find(|fact| fact.is_serious() && fact.shows_in(traffic));
        let hides_slow_class = source == ReferenceSource::Peers
            && main_fault.is_some_and(|fact| fact.id == FindingId::SlowClass);
        (!hides_slow_class)
            .then_some((traffic, Expected { source, shows_penalty: !penalties.is_empty(), pairs }))
    };
    with_expectations(index, |_, _, all| all.iter().filter_map(convert).collect())
}

/// The factor that takes the penalty out of a mixed pair's figure.
fn without_penalty(index: &RunIndex, penalties: &[&Comparison], ends: [EndpointId; 2]) -> Option<f64> {
    let [a, b] = ends.map(|id| index.get_class_name(id));
    let penalty = penalties.iter().find(|it| it.classes == [a, b] || it.classes == [b, a])?;
    let share = penalty.effect_pct? / 100.0;
    Some(1.0 / if penalty.metric.lower_is_better() { 1.0 + share } else { 1.0 - share })
}
