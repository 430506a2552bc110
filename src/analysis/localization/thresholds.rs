//! How much worse than expected a measurement must be, to count as slow.

use super::observation::{ExpectedValue, ReferenceSource};
use super::parameters::{
    MAX_CPU_BOUND_SIZE, MIN_ADDED_LATENCY_US, MIN_EFFECT_PCT, PAYLOAD_SHARE, SEVERE_DELAY_PCT,
    SEVERE_LOSS_PCT, SINGLE_RUN_LOSS_PCT,
};
use crate::analysis::speed::distances::MAX_STEP_US;
use crate::base::units::Metric;
use crate::model::{AnalysisConfig, Traffic};

/// Where switches forward whole packets, a distant pair's large messages also have this much more log cost.
const STORE_AND_FORWARD_COST: f64 = 0.2;

/// Differences in log cost.
#[derive(Clone, Copy)]
pub struct Thresholds {
    pub metric: Metric,
    pub min_effect: f64,
    /// A difference that no noise excuses.
    pub severe: f64,
}

impl Thresholds {
    /// `--threshold` can only raise them.
    pub fn new(config: &AnalysisConfig, Traffic { metric, size, .. }: Traffic) -> Self {
        let is_cpu_bound = !metric.lower_is_better() && size.is_some_and(|size| size <= MAX_CPU_BOUND_SIZE);
        let min_effect_pct = if is_cpu_bound { SEVERE_LOSS_PCT } else { MIN_EFFECT_PCT };
        let min_effect = metric.to_residual(config.threshold_pct.max(min_effect_pct));
        let severe = compute_severe_residual(metric).max(min_effect);
        Self { metric, min_effect, severe }
    }

    /// `noise_limit` is the residual that noise is expected to reach somewhere among the measurements.
    pub fn create_expected_value(
        &self,
        source: ReferenceSource,
        log_cost: f64,
        std_dev: f64,
        noise_limit: f64,
    ) -> ExpectedValue {
        let jitter =
            if self.metric.lower_is_better() { (MIN_ADDED_LATENCY_US / log_cost.exp()).ln_1p() } else { 0.0 };
        let min_effect = self.min_effect.max(jitter);
        let threshold = min_effect.max(noise_limit.min(self.severe));
        ExpectedValue { log_cost, std_dev: std_dev.max(jitter / 4.0), min_effect, threshold, source }
    }
}

/// Whether `residual`, relative to the payload rate of a link, is a severe loss of that link's rate.
pub fn is_severe_shortfall(residual: f64) -> bool {
    PAYLOAD_SHARE * (-residual).exp() <= 1.0 - SEVERE_LOSS_PCT / 100.0
}

/// The microseconds that `residual` adds to a latency of `expected_log_cost`.
pub fn compute_added_us(expected_log_cost: f64, residual: f64) -> f64 {
    expected_log_cost.exp() * residual.exp_m1()
}

/// Whether one run on each side proves this difference, with no other pairs to estimate the noise from.
pub fn is_proven_by_one_run(metric: Metric, expected_log_cost: f64, residual: f64) -> bool {
    match metric.lower_is_better() {
        true => {
            metric.to_percent(residual) >= SEVERE_DELAY_PCT
                && compute_added_us(expected_log_cost, residual) > MAX_STEP_US
        }
        false => metric.to_percent(residual) >= SINGLE_RUN_LOSS_PCT,
    }
}

/// Whether further switches that add `step_us` in each direction could explain `residual`.
pub fn fits_hops(traffic: Traffic, expected_log_cost: f64, residual: f64, step_us: f64) -> bool {
    let crossing_count = if traffic.spec.is_symmetric() { 1.0 } else { 2.0 };
    let allowance = if traffic.is_delay() { 0.0 } else { STORE_AND_FORWARD_COST };
    traffic.metric.lower_is_better()
        && compute_added_us(expected_log_cost, residual - allowance) <= crossing_count * step_us
}

/// The smallest residual that no noise excuses.
pub fn compute_severe_residual(metric: Metric) -> f64 {
    metric.to_residual(if metric.lower_is_better() { SEVERE_DELAY_PCT } else { SEVERE_LOSS_PCT })
}
