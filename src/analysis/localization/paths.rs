//! Anomalies that no shared component explains. Each pair is a fault of its own, so that nothing large is left over.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::channel::Source;
use super::observation::{Direction, Observation, Outcome};
use super::parameters::{FALSE_PATH_PROBABILITY, MAX_DISTURBANCE_FACTOR, PRIOR_DISTURBANCE_RATE};
use super::problem::Problem;
use super::thresholds::compute_severe_residual;
use super::verdict::{Asymmetry, Confidence, Effect, LocalizedFault};
use crate::analysis::stats::compute_binomial_tail;
use crate::base::groups::{sorted_groups, unordered};
use crate::base::stats::median;
use crate::model::{Component, EndpointId};

/// What one channel shows as a whole.
struct Context<'p> {
    problem: &'p Problem<'p>,
    channel: usize,
    /// The smallest residual that no noise excuses.
    severe: f64,
    /// More of the observations are severely slow than disturbances explain.
    has_many_severe: bool,
    /// Retests ran, and confirmed none of the unexplained anomalies.
    are_retests_clean: bool,
    /// The sources and targets of the healthy observations.
    healthy_pairs: HashSet<[EndpointId; 2]>,
}

/// `unexplained` are sorted indices of observations.
pub(super) fn build_path_faults(problem: &Problem, unexplained: &[usize]) -> Vec<LocalizedFault> {
    let mut effects: HashMap<[EndpointId; 2], Vec<Effect>> = HashMap::new();
    let get_observation = |index: &usize| &problem.observations[*index];
    for own in unexplained.chunk_by(|a, b| get_observation(a).channel == get_observation(b).channel) {
        let context = Context::new(problem, own);
        for support in sorted_groups(own.iter().copied(), |index| unordered(get_observation(index).pair)) {
            effects
                .entry(unordered(get_observation(&support[0]).pair))
                .or_default()
                .push(context.build_effect(support));
        }
    }
    let create_fault = |(pair, effects)| {
        let mut fault =
            LocalizedFault { component: Component::Path(pair), alternatives: Vec::new(), effects };
        fault.unconfirm_isolated_sizes(problem);
        fault
    };
    effects.into_iter().sorted_by_key(|(pair, _)| *pair).map(create_fault).collect()
}

impl<'p> Context<'p> {
    fn new(problem: &'p Problem, unexplained: &[usize]) -> Self {
        let channel = problem.observations[unexplained[0]].channel;
        let (all, metric) = (problem.get_observations(channel), problem.channels[channel].traffic.metric);
        let severe = compute_severe_residual(metric);
        let anomalies = || unexplained.iter().map(|&index| &problem.observations[index]);
        let severe_count = anomalies().filter(|observation| observation.get_residual() >= severe).count();
        Self {
            problem,
            channel,
            severe,
            has_many_severe: compute_binomial_tail(severe_count, all.len(), PRIOR_DISTURBANCE_RATE)
                < FALSE_PATH_PROBABILITY,
            are_retests_clean: all.iter().any(|observation| observation.sampling.retest_count > 0)
                && !anomalies().any(|observation| observation.sampling.is_confirmed()),
            healthy_pairs: all
                .iter()
                .filter(|observation| observation.is_healthy())
                .map(|observation| observation.pair)
                .collect(),
        }
    }

    fn build_effect(&self, support: Vec<usize>) -> Effect {
        let observations = support.iter().map(|&index| &self.problem.observations[index]).collect_vec();
        let [source, target] = observations[0].pair;
        let is_one_way = observations.iter().map(|observation| observation.pair).all_equal()
            && self.healthy_pairs.contains(&[target, source]);
        let mut effect = Effect {
            channel: self.channel,
            confidence: Confidence::Proven,
            asymmetry: match is_one_way && !self.problem.channels[self.channel].is_bidirectional() {
                true => {
                    Asymmetry::Only(if source < target { Direction::Outbound } else { Direction::Inbound })
                }
                false => Asymmetry::None,
            },
            expected: observations[0].expected,
            residual: median(observations.iter().map(|observation| observation.get_residual()))
                .unwrap_or_default(),
            is_partial: observations.iter().all(|observation| self.healthy_pairs.contains(&observation.pair)),
            connection_counts: [support.len(); 2],
            affected: support.clone(),
            support,
        };
        if effect.fits_hops(self.problem, false)
            && (effect.fits_hops(self.problem, true) || !self.has_fast_detour([source, target]))
        {
            effect.confidence = Confidence::FitsHops;
        } else if !self.is_proven(&effect, &observations, is_one_way) {
            effect.confidence = Confidence::Unconfirmed;
        }
        effect
    }

    fn is_proven(&self, effect: &Effect, observations: &[&Observation], is_one_way: bool) -> bool {
        match self.problem.channels[self.channel].source {
            // Under load, streams slow each other by design.
            Source::Exchange => return false,
            Source::LeafRate
                if self.problem.channels[self.channel].loads_whole_rail()
                    && effect.residual < self.severe =>
            {
                return false;
            }
            Source::LeafRate | Source::UplinkRate => return effect.is_confirmed(self.problem),
            Source::Bisection => return self.has_many_severe && !observations[0].sampling.may_share_links,
            _ if observations[0].outcome == Outcome::Failed || effect.is_confirmed(self.problem) => {
                return true;
            }
            _ if effect.is_partial
                || (self.are_retests_clean
                    && observations.iter().all(|it| it.sampling.has_shared_rows())) =>
            {
                return false;
            }
            _ => {}
        }
        let probability: f64 =
            observations.iter().map(|observation| observation.outlier_probability).product();
        let is_significant =
            probability * (self.problem.get_range(self.channel).len() as f64) < FALSE_PATH_PROBABILITY;
        let is_repeated =
            observations.iter().map(|observation| observation.sampling.row_count).sum::<u32>() > 1;
        // One row against a healthy opposite direction is more likely a disturbance than a one-way fault.
        let is_credible = is_repeated
            || !is_one_way
            || self.has_many_severe
            || effect.residual >= MAX_DISTURBANCE_FACTOR.ln();
        is_significant || (effect.residual >= self.severe && is_credible)
    }

    /// In a tree, two endpoints that are both near a third are near each other.
    fn has_fast_detour(&self, [a, b]: [EndpointId; 2]) -> bool {
        let is_healthy = |x, y| self.healthy_pairs.contains(&[x, y]) || self.healthy_pairs.contains(&[y, x]);
        let layout = self.problem.layout;
        layout.rail_endpoints[layout.sites[a].rail]
            .iter()
            .any(|&via| is_healthy(a, via) && is_healthy(via, b))
    }
}
