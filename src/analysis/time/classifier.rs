//! Whether one test was slow.

use crate::analysis::MIN_CORE_SHARE_PCT;
use crate::analysis::localization::peers::PeerLevels;
use crate::analysis::speed::distances::MAX_STEP_US;
use crate::base::units::Metric;
use crate::model::Row;

/// A pair's own tests differ less than this from one moment to the next, on a fabric that is otherwise idle.
const MIN_LOSS_PCT: f64 = 15.0;
const MIN_DELAY_PCT: f64 = 40.0;
const MIN_DELAY_US: f64 = 0.4;
const NOISE_STD_DEVS: f64 = 4.0;
const MIN_PAIRS_FOR_STD_DEV: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SampleStatus {
    /// Under half the threshold.
    Healthy,
    Unclear,
    Slow,
    Failed,
}

/// The expected log cost of a test.
#[derive(Clone, Copy)]
pub(crate) enum Reference {
    /// From the pair's own healthy tests.
    Own(f64),
    /// The same, while there are too few of them to know it well.
    Provisional(f64),
    /// The level of its peers, whose routes can be shorter.
    Peers(f64),
}

impl Reference {
    pub fn get_log_cost(self) -> f64 {
        let (Self::Own(cost) | Self::Provisional(cost) | Self::Peers(cost)) = self;
        cost
    }
}

/// The thresholds are residuals.
#[derive(Clone, Copy)]
pub(crate) struct SampleClassifier {
    metric: Metric,
    own_threshold: f64,
    /// Against a level that is not the pair's own, or not well known.
    peer_threshold: f64,
}

impl SampleClassifier {
    pub fn new(&PeerLevels { series, std_dev, thresholds, .. }: &PeerLevels) -> Self {
        let metric = series.traffic.metric;
        let floor = metric.to_residual(if metric.lower_is_better() { MIN_DELAY_PCT } else { MIN_LOSS_PCT });
        let own_threshold = floor.max(thresholds.min_effect).max(NOISE_STD_DEVS * series.repeat_std_dev);
        // Rates do not depend on the distance, so enough pairs show how far apart healthy ones are.
        let is_known = !metric.lower_is_better() && series.directed_pairs.len() >= MIN_PAIRS_FOR_STD_DEV;
        let peer_noise =
            if is_known { thresholds.severe.min(NOISE_STD_DEVS * std_dev) } else { thresholds.severe };
        Self { metric, own_threshold, peer_threshold: peer_noise.max(own_threshold) }
    }

    fn get_threshold(self, reference: Reference) -> f64 {
        let (residual, added_us) = match reference {
            Reference::Own(_) => (self.own_threshold, MIN_DELAY_US),
            Reference::Provisional(_) => (self.peer_threshold, MIN_DELAY_US),
            Reference::Peers(_) => (self.peer_threshold, MAX_STEP_US),
        };
        if self.metric.lower_is_better() {
            residual.max((added_us / reference.get_log_cost().exp()).ln_1p())
        } else {
            residual
        }
    }

    pub fn classify(self, reference: Reference, cost: f64) -> SampleStatus {
        match (cost - reference.get_log_cost()) / self.get_threshold(reference) {
            1.0.. => SampleStatus::Slow,
            0.5.. => SampleStatus::Unclear,
            _ => SampleStatus::Healthy,
        }
    }

    /// Whether an endpoint's low CPU share explains the whole residual.
    pub fn is_starved(self, reference: Reference, cost: f64, row: &Row) -> bool {
        row.cpu_pct.into_iter().flatten().min().is_some_and(|share| match self.metric.lower_is_better() {
            true => share < MIN_CORE_SHARE_PCT,
            false => {
                self.classify(reference, cost - 1.5 * (100.0 / f64::from(share.clamp(1, 100))).ln())
                    != SampleStatus::Slow
            }
        })
    }
}
