//! Takes back the penalties that switches or shared cables could have caused.

use std::collections::HashSet;

use super::contrast::{Contrast, Doubt, Switches};
use crate::analysis::figures::Verdict;
use crate::analysis::localization::thresholds::{compute_added_us, fits_hops};
use crate::analysis::speed::distances::{MAX_STEP_US, MIN_STEP_US};
use crate::base::units::Metric;
use crate::model::Traffic;

/// Three pairs on two cables lose a third. Less than this is not what sharing looks like.
const LEAST_SHARING_LOSS_PCT: f64 = 25.0;
/// The share of a penalty that isolation must remove, for collisions to explain it.
const MIN_ISOLATION_GAIN_SHARE: f64 = 0.7;

pub(super) fn raise(contrasts: &mut [Contrast]) {
    doubt_sharing(contrasts);
    doubt_hops(contrasts);
}

fn doubt_where(contrasts: &mut [Contrast], doubt: Doubt, holds: impl Fn(&Contrast) -> bool) {
    for contrast in contrasts.iter_mut().filter(|it| it.verdict == Verdict::Worse && holds(it)) {
        (contrast.verdict, contrast.doubt) = (Verdict::Inconclusive, Some(doubt));
    }
}

fn sweep(contrast: &Contrast) -> ([usize; 2], Traffic) {
    (contrast.couple(), contrast.traffic.sweep())
}

fn doubt_sharing(contrasts: &mut [Contrast]) {
    // Only one size of a sweep is run alone.
    let gone: HashSet<_> = contrasts.iter().filter(|it| is_gone_alone(it)).map(sweep).collect();
    let tried: HashSet<_> = contrasts.iter().filter(|it| it.gain_alone.is_some()).map(sweep).collect();
    doubt_where(contrasts, Doubt::GoneAlone, |it| gone.contains(&sweep(it)));
    doubt_where(contrasts, Doubt::NeverAlone, |it| {
        let is_large = it.effect() >= Some(Metric::Bandwidth.to_residual(LEAST_SHARING_LOSS_PCT));
        let may_share = it.ran_beside_others && it.switches != Switches::RuledOut;
        it.traffic.metric == Metric::Bandwidth && is_large && may_share && !tried.contains(&sweep(it))
    });
}

fn doubt_hops(contrasts: &mut [Contrast]) {
    let bandwidths = || contrasts.iter().filter(|it| it.traffic.metric == Metric::Bandwidth);
    let couples = |is_meant: fn(&&Contrast) -> bool| {
        bandwidths().filter(is_meant).map(Contrast::couple).collect::<HashSet<_>>()
    };
    let unharmed = &couples(|it| it.verdict == Verdict::NoDifference || it.doubt.is_some())
        - &couples(|it| it.verdict == Verdict::Worse);
    // Switches delay the smallest messages as much as any.
    let is_prompt = |it: &&Contrast| {
        it.traffic.is_delay() && it.verdict == Verdict::NoDifference && added(it) < MIN_STEP_US
    };
    let prompt: HashSet<_> = contrasts.iter().filter(is_prompt).map(sweep).collect();
    doubt_where(contrasts, Doubt::Hops, |it| {
        let fits = fits_hops(
            it.traffic,
            it.predicted.unwrap_or_default(),
            it.effect().unwrap_or_default(),
            MAX_STEP_US,
        ) && !prompt.contains(&sweep(it));
        fits && match it.switches {
            Switches::FollowTheClasses => true,
            Switches::Unknown | Switches::SeenInSteps => {
                added(it) >= MIN_STEP_US / 2.0 && unharmed.contains(&it.couple())
            }
            Switches::RuledOut => false,
        }
    });
}

/// The microseconds that mixing adds to a latency.
fn added(contrast: &Contrast) -> f64 {
    compute_added_us(contrast.predicted.unwrap_or_default(), contrast.effect().unwrap_or_default())
}

/// Whether isolation removed most of the penalty. The retested pairs need not be among those that collided, so it also
/// counts if their bandwidth is nearer to the prediction than to the penalty.
fn is_gone_alone(contrast: &Contrast) -> bool {
    let Some(effect) = contrast.effect().filter(|_| contrast.verdict == Verdict::Worse) else { return false };
    let isolated = contrast
        .isolated_log_cost
        .zip(contrast.predicted)
        .filter(|_| contrast.traffic.metric == Metric::Bandwidth);
    contrast.gain_alone.is_some_and(|gain| gain >= MIN_ISOLATION_GAIN_SHARE * effect)
        || isolated.is_some_and(|(isolated, predicted)| isolated - predicted < effect / 2.0)
}
