//! Compares classes: whether one is slower than another, and whether mixing them costs extra.

mod contrast;
mod doubts;
mod fit;
mod fitted;
mod healthy_pairs;
mod model;
mod overlap;
mod penalty;
mod retests;
mod slow_class;
mod solve;

use std::collections::HashMap;

use self::fitted::Fitted;
use super::series::SeriesSet;
use crate::analysis::AnalysisResult;
use crate::analysis::draft::{DraftFinding, Evidence};
use crate::analysis::figures::Verdict;
use crate::analysis::localization::parameters::MIN_EFFECT_PCT;
use crate::analysis::stats::{Estimate, apply_holm};
use crate::base::groups::sorted_groups;
use crate::base::units::Metric;
use crate::model::{Fact, FindingId, Severity, Traffic};

pub(crate) use contrast::{Contrast, Doubt, Side, Switches};
pub(crate) use healthy_pairs::HealthyPairs;
pub(crate) use retests::plan_retests;
pub(crate) use slow_class::Gap;

pub(crate) use penalty::select_penalty_id;

/// A p99 rests on a few iterations and on whatever else the hosts were doing, so it takes ten times the certainty…
const TAIL_CAUTION: f64 = 10.0;
/// …and a far larger difference, to blame mixing or a class for it.
const TAIL_PENALTY_PCT: f64 = 25.0;
const TAIL_GAP_PCT: f64 = 100.0;
/// A gap below `MIN_EFFECT_PCT` is tested at alpha divided by this, so that identical classes are reported in under 1% of runs.
const SMALL_GAP_ALPHA_DIVISOR: f64 = 10.0;

pub(super) fn compare(survey: &SeriesSet, healthy: &HealthyPairs, result: &mut AnalysisResult) {
    if survey.index.classes.len() < 2 {
        return;
    }
    let mut contrasts: Vec<Contrast> = Fitted::all(survey, healthy).flat_map(Contrast::all_of).collect();
    hold_tails_to_their_medians(&mut contrasts);
    let config = survey.index.config;
    let (tails, medians): (Vec<_>, Vec<_>) =
        contrasts.iter_mut().partition(|contrast| contrast.traffic.is_tail());
    decide(medians, config.alpha(), [config.threshold_pct; 2]);
    decide(
        tails,
        config.alpha() / TAIL_CAUTION,
        [TAIL_PENALTY_PCT, TAIL_GAP_PCT].map(|least| least.max(config.threshold_pct)),
    );

    doubts::raise(&mut contrasts);
    result.findings.extend(penalty::find_penalties(survey, &contrasts));
    result.findings.extend(slow_class::find_slow_classes(survey, &contrasts));
    let is_open = |it: &&Contrast| {
        matches!(it.verdict, Verdict::Inconclusive | Verdict::NotATest) && !it.traffic.is_tail()
    };
    for open in sorted_groups(contrasts.iter().filter(is_open).cloned(), Contrast::couple) {
        let fact = open[0]
            .about_classes(survey.index, Fact::new(FindingId::Inconclusive, Severity::Info, Vec::new()));
        result.findings.push(DraftFinding::new(fact, Evidence::OpenContrasts(open)));
    }
    overlap::remove_overlap(&mut result.findings);
    result.contrasts = contrasts;
}

/// A pair's tail may be its worse end's alone, so a tail counts as a penalty only beyond that too.
fn hold_tails_to_their_medians(contrasts: &mut [Contrast]) {
    let key = |contrast: &Contrast, class| (Traffic { metric: Metric::Latency, ..contrast.traffic }, class);
    let mut medians = HashMap::new();
    for contrast in contrasts.iter().filter(|contrast| contrast.traffic.metric == Metric::Latency) {
        for side in &contrast.sides {
            medians.insert(key(contrast, side.class), side.own.median);
        }
    }
    for tail in contrasts.iter_mut().filter(|contrast| contrast.traffic.is_tail()) {
        let own = tail.sides.each_ref().map(|side| medians.get(&key(tail, side.class)).copied().flatten());
        tail.hold_to_growth_over(own.map(|cost| cost.map_or(0.0, |cost| cost.exp() / 2.0)));
        // The class with the quicker median is not called slow for its tail.
        if matches!(own, [Some(a), Some(b)] if b < a) {
            tail.gap = None;
        }
    }
}

fn decide(mut contrasts: Vec<&mut Contrast>, alpha: f64, [penalty_pct, gap_pct]: [f64; 2]) {
    let penalties: Vec<_> =
        contrasts.iter().map(|contrast| contrast.tested_penalty().map(|e| e.p_value())).collect();
    let gaps: Vec<_> = contrasts.iter().map(|contrast| contrast.gap_p_value()).collect();
    let significance = apply_holm(&penalties, alpha).into_iter().zip(apply_holm(&gaps, alpha));
    for (contrast, (has_penalty, has_gap)) in contrasts.iter_mut().zip(significance) {
        let [least_penalty, least_gap] =
            [penalty_pct, gap_pct].map(|percent| contrast.traffic.metric.to_residual(percent));
        let is_reportable = |gap: Estimate| {
            // The fit assumes that only the slower host limits a pair. If both do, the variance is four times as large.
            let is_robust = || {
                Estimate { variance: 4.0 * gap.variance, ..gap }.p_value() < alpha / SMALL_GAP_ALPHA_DIVISOR
            };
            gap.residual >= least_gap
                && (contrast.traffic.metric.to_percent(gap.residual) >= MIN_EFFECT_PCT || is_robust())
        };
        contrast.is_slower = has_gap && contrast.gap.is_some_and(is_reportable);
        contrast.verdict = match contrast.tested_penalty() {
            None if contrast.has_enough_hosts() => Verdict::Inconclusive,
            None => Verdict::NotATest,
            Some(penalty) if penalty.residual < least_penalty || penalty.residual <= 0.0 => {
                Verdict::NoDifference
            }
            Some(_) if has_penalty && contrast.plainly.is_none_or(|plainly| plainly >= least_penalty) => {
                Verdict::Worse
            }
            Some(_) => Verdict::Inconclusive,
        };
        contrast.is_significant = has_penalty;
        if contrast.tested_penalty().is_none() && contrast.is_gross(contrast.predicted, contrast.mixed.median)
        {
            contrast.verdict = Verdict::Worse;
        }
        if contrast.gap_p_value().is_none() {
            contrast.is_slower = contrast.is_gross(contrast.sides[0].own.median, contrast.slower_median());
        }
    }
}
