//! Mixed pairs that must run in isolation before a penalty is reported, since concurrent pairs can share a link.

use itertools::Itertools;

use crate::analysis::Retest;
use crate::analysis::run_localization::RunLocalization;
use crate::analysis::speed::repeats::DirectedPair;
use crate::base::groups::sorted_groups;
use crate::base::stats::median;
use crate::model::Traffic;

/// The number of directed pairs that are retested for two classes.
const RETEST_COUNT: usize = 4;
/// A penalty that is this share of the threshold can exceed it once the model is fitted.
const THRESHOLD_SHARE: f64 = 0.7;

struct SuspectedPenalty<'a> {
    classes: [usize; 2],
    traffic: Traffic,
    residual: f64,
    pairs: Vec<&'a DirectedPair>,
}

pub(crate) fn plan_retests(localization: &RunLocalization) -> Vec<Retest> {
    let (index, mut suspected) = (localization.index, Vec::new());
    for expectations in localization.expectations.iter().filter(|_| index.classes.len() > 1) {
        let (peers, traffic) = (&expectations.peers, expectations.get_traffic());
        let healthy = peers
            .series
            .directed_pairs
            .iter()
            .enumerate()
            .filter(|(at, pair)| !peers.get_expected_value(*at).is_exceeded_by(pair.log_cost));
        let by_classes =
            healthy.map(|(_, pair)| pair).into_group_map_by(|pair| index.get_class_pair(pair.endpoints));
        let get_median =
            |classes: [usize; 2]| median(by_classes.get(&classes)?.iter().map(|pair| pair.log_cost));
        for (&[a, b], pairs) in by_classes.iter().filter(|([a, b], _)| a != b) {
            let [Some(first), Some(second), Some(mixed)] = [[a, a], [b, b], [a, b]].map(get_median) else {
                continue;
            };
            let predicted = if traffic.is_delay() {
                f64::midpoint(first.exp(), second.exp()).ln()
            } else {
                first.max(second)
            };
            if mixed - predicted >= THRESHOLD_SHARE * traffic.metric.to_residual(index.config.threshold_pct) {
                suspected.push(SuspectedPenalty {
                    classes: [a, b],
                    traffic,
                    residual: mixed - predicted,
                    pairs: pairs.clone(),
                });
            }
        }
    }
    // One size stands for its sweep, and stays the same once its retests have begun.
    let get_priority = |it: &SuspectedPenalty| {
        (it.pairs.iter().any(|pair| pair.sampling.retest_count > 0), it.residual.to_bits())
    };
    let sweeps = sorted_groups(suspected, |it| (it.classes, it.traffic.sweep()));
    let selected = sweeps.filter_map(|sweep| sweep.into_iter().max_by_key(get_priority));
    let concurrent = selected.filter(|it| it.pairs.iter().any(|pair| pair.sampling.concurrent_count > 0));
    let create_retests = |SuspectedPenalty { traffic, pairs, .. }| {
        // Retests of other faults add pairs, which must not change the choice.
        let surveyed =
            pairs.into_iter().filter(|pair: &&DirectedPair| pair.survey_log_cost.is_some()).collect_vec();
        let stride = surveyed.len().div_ceil(RETEST_COUNT) | 1;
        let open = surveyed.into_iter().step_by(stride).filter(|pair| pair.sampling.isolated_count < 2);
        open.map(move |pair| Retest::new(index, traffic.spec, traffic.size, pair.endpoints))
    };
    concurrent.flat_map(create_retests).collect()
}
