//! Costs, quantiles and the few tests that the analysis needs.
//!
//! A **cost** is ln(latency) or −ln(rate): higher is worse for every metric, and a difference is a ratio.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, Normal, StudentsT};

use crate::base::stats::{mean, squares};
use crate::base::units::Metric;
use crate::model::{EndpointId, Fact, FindingId, RunIndex, Severity, Traffic};

/// No figure is trusted to better than 0.1%, so that identical repeats cannot make anything significant.
pub(crate) const MIN_STD_DEV: f64 = 0.001;
/// The median absolute deviation of a normal distribution is 0.6745 standard deviations.
pub(crate) const STD_DEV_PER_MEDIAN_DEVIATION: f64 = 1.483;
pub(crate) const MIN_VARIANCE: f64 = MIN_STD_DEV * MIN_STD_DEV;

impl Metric {
    /// `None` for what no measurement gives: zero, negative, infinite, absurd or not a number.
    pub(crate) fn to_log_cost(self, value: f64) -> Option<f64> {
        (1e-12..1e12).contains(&value).then(|| if self.lower_is_better() { value.ln() } else { -value.ln() })
    }

    pub(crate) fn to_value(self, cost: f64) -> f64 {
        if self.lower_is_better() { cost.exp() } else { (-cost).exp() }
    }

    /// How much higher a latency is, or how much lower a rate, for this much more cost.
    pub(crate) fn to_percent(self, residual: f64) -> f64 {
        // Intervals from one degree of freedom can be wide enough to overflow.
        let residual = residual.clamp(-60.0, 60.0);
        100.0 * if self.lower_is_better() { residual.exp_m1() } else { -(-residual).exp_m1() }
    }

    pub(crate) fn to_residual(self, percent: f64) -> f64 {
        if self.lower_is_better() { (percent / 100.0).ln_1p() } else { -(-percent / 100.0).ln_1p() }
    }
}

/// Beyond this Student's t is the normal distribution to three digits, and slow to invert.
const MAX_T_DOF: f64 = 2000.0;

/// A measured difference in cost, and how well it is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Estimate {
    pub residual: f64,
    pub variance: f64,
    pub dof: f64,
}

impl Estimate {
    /// A difference that has no interval.
    pub fn untested(residual: f64) -> Self {
        Self { residual, variance: 0.0, dof: 0.0 }
    }

    /// The mean of `worse` less that of `better`, by Welch's test; pooled if one side has a single value.
    pub fn from_means(better: &[f64], worse: &[f64]) -> Option<Self> {
        let residual = mean(worse.iter().copied())? - mean(better.iter().copied())?;
        let sides = [better, worse].map(|side| (side.len() as f64, squares(side)));
        let [(m, first), (n, second)] = sides;
        if m < 2.0 || n < 2.0 {
            let dof = m + n - 2.0;
            let variance = ((first + second) / dof).max(MIN_VARIANCE) * (1.0 / m + 1.0 / n);
            return (dof >= 1.0).then_some(Self { residual, variance, dof });
        }
        let [a, b] = sides.map(|(count, squares)| (squares / (count - 1.0)).max(MIN_VARIANCE) / count);
        let dof = (a + b).powi(2) / (a * a / (m - 1.0) + b * b / (n - 1.0));
        Some(Self { residual, variance: a + b, dof })
    }

    /// A warning about these endpoints, with this as its effect.
    pub fn build_fact(
        self,
        id: FindingId,
        index: &RunIndex,
        ids: impl IntoIterator<Item = EndpointId>,
        traffic: Traffic,
    ) -> Fact {
        Fact {
            effect_pct: Some(traffic.metric.to_percent(self.residual)),
            interval_pct: self.interval_pct(traffic.metric, index.config.confidence_pct),
            ..Fact::new(id, Severity::Warning, index.get_locations(ids)).seen_in(traffic)
        }
    }

    /// The residual at the cautious end of the estimate.
    pub fn get_lower_bound(self) -> f64 {
        self.residual - 2.0 * self.variance.sqrt()
    }

    fn distribution(self) -> Option<StudentsT> {
        StudentsT::new(0.0, 1.0, self.dof).ok().filter(|_| self.dof < MAX_T_DOF)
    }

    /// The chance of a residual this large or larger if there is none.
    pub fn one_sided_p(self) -> f64 {
        let t = self.residual / self.variance.sqrt();
        if self.dof < 1.0 || t.is_nan() {
            return 1.0;
        }
        let t = t.clamp(-1e9, 1e9);
        self.distribution().map_or_else(|| Normal::standard().sf(t), |student| student.sf(t))
    }

    pub fn p_value(self) -> f64 {
        (2.0 * Self { residual: self.residual.abs(), ..self }.one_sided_p()).min(1.0)
    }

    pub fn interval_pct(self, metric: Metric, confidence_pct: f64) -> Option<[f64; 2]> {
        if self.dof < 1.0 {
            return None;
        }
        let share = 0.5 + confidence_pct / 200.0;
        let t = self
            .distribution()
            .map_or_else(|| Normal::standard().inverse_cdf(share), |t| t.inverse_cdf(share));
        let margin = t * self.variance.sqrt();
        margin
            .is_finite()
            .then(|| [self.residual - margin, self.residual + margin].map(|end| metric.to_percent(end)))
    }

    /// For a handful of hosts, which say little about their own spread. Healthy peers differ by a few percent, so
    /// this adds a generous 4% to the spread seen, times `weight` in variance, and takes that as four more degrees
    /// of freedom. Only a gross residual survives it.
    pub fn with_prior_std_dev(self, weight: f64) -> Self {
        Self { variance: self.variance + weight * 0.04 * 0.04, dof: self.dof.max(0.0) + 4.0, ..self }
    }
}

/// The item whose residual is largest even at the cautious end of its estimate.
pub(crate) fn select_most_significant<T>(
    items: impl Iterator<Item = (T, Estimate)>,
) -> Option<(T, Estimate)> {
    items.max_by(|a, b| a.1.get_lower_bound().total_cmp(&b.1.get_lower_bound()))
}

/// Which p-values stay significant after Holm's correction. `None` is no test, and does not count.
pub(crate) fn apply_holm(p_values: &[Option<f64>], alpha: f64) -> Vec<bool> {
    let mut tests: Vec<_> =
        p_values.iter().enumerate().filter_map(|(index, p)| Some((index, (*p)?))).collect();
    tests.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut significant = vec![false; p_values.len()];
    for (rank, &(index, p)) in tests.iter().enumerate() {
        if p * (tests.len() - rank) as f64 >= alpha {
            break;
        }
        significant[index] = true;
    }
    significant
}

/// The chance of at least `hits` in `trials`.
pub(crate) fn compute_binomial_tail(hits: usize, trials: usize, each: f64) -> f64 {
    match (hits.checked_sub(1), Binomial::new(each, trials as u64)) {
        (Some(fewer), Ok(binomial)) => binomial.sf(fewer as u64),
        _ => 1.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::stats::{median, quantile};

    fn near(a: f64, b: f64) -> bool {
        (a - b).abs() < 1e-3
    }

    #[test]
    fn only_real_figures_have_a_cost() {
        for value in [0.0, -1.0, f64::NAN, f64::INFINITY, 1e300] {
            assert_eq!(Metric::Latency.to_log_cost(value), None);
        }
        assert!(near(Metric::Bandwidth.to_percent(Metric::Bandwidth.to_residual(11.0)), 11.0));
        assert!(near(Metric::Latency.to_percent(2f64.ln()), 100.0));
        assert!(near(Metric::Bandwidth.to_percent(2f64.ln()), 50.0));
    }

    #[test]
    fn medians_and_quantiles() {
        assert_eq!(
            [&[][..], &[3.0, 1.0, 2.0], &[4.0, 1.0, 2.0, 3.0]].map(|v| median(v.to_vec())),
            [None, Some(2.0), Some(2.5)]
        );
        assert_eq!(quantile(&mut [5.0, 1.0, 4.0, 2.0, 3.0], 0.25), Some(2.0));
    }

    #[test]
    fn t_matches_the_tables() {
        let estimate = Estimate { residual: 0.02306, variance: 1e-4, dof: 8.0 };
        assert!(near(estimate.p_value(), 0.05));
        assert!(near(estimate.interval_pct(Metric::Latency, 95.0).unwrap()[0], 0.0));
        assert!(near(Estimate { residual: 1.96, variance: 1.0, dof: 1e6 }.p_value(), 0.05));
    }

    #[test]
    fn welch_loses_dof_to_unequal_spreads() {
        let estimate = Estimate::from_means(&[1.0, 2.0, 3.0], &[2.0, 6.0, 10.0]).unwrap();
        assert!(
            near(estimate.residual, 4.0)
                && near(estimate.variance, 17.0 / 3.0)
                && near(estimate.dof, 578.0 / 257.0)
        );
        assert_eq!(Estimate::from_means(&[1.0], &[2.0]), None);
    }

    #[test]
    fn holm_stops_at_the_first_failure() {
        assert_eq!(
            apply_holm(&[Some(0.04), None, Some(0.01), Some(0.03)], 0.05),
            [false, false, true, false]
        );
        assert_eq!(apply_holm(&[Some(0.04), Some(0.02)], 0.05), [true, true]);
    }

    #[test]
    fn binomial_tail_includes_its_bound() {
        assert!(near(compute_binomial_tail(2, 3, 0.5), 0.5));
        assert_eq!(compute_binomial_tail(0, 3, 0.5), 1.0);
    }
}
