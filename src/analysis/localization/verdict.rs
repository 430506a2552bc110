//! Turns the solver's result into faults, and decides which of their effects the data proves.

use std::cmp::Reverse;
use std::collections::HashSet;

use itertools::Itertools;

use super::candidates::Candidates;
use super::channel::{Channel, Source};
use super::coverage::{Crossing, list_crossings};
use super::layout::{IndexedComponent, Layout};
use super::likelihood::{Magnitude, shows_fault};
use super::observation::{Combination, Coverage, Direction, ExpectedValue, Observation, ReferenceSource};
use super::parameters::{FALSE_PATH_PROBABILITY, PRIOR_DISTURBANCE_RATE};
use super::problem::Problem;
use super::solver::{Explanation, FittedEffect};
use super::thresholds::fits_hops;
use crate::analysis::speed::distances::MAX_STEP_US;
use crate::analysis::stats::compute_binomial_tail;
use crate::base::groups::{sorted_groups, unordered};
use crate::base::stats::median;
use crate::model::{Component, EndpointId, Routing};

/// An effect at this many consecutive sizes of a sweep is not a disturbed sample.
const MIN_CONSECUTIVE_SIZES: usize = 3;
/// A host that is alone on its switch is one step from all others. That step takes at most this share of the latency…
const SINGLE_STEP_SHARE: f64 = 0.6;
/// …or this long, if that is more.
const MIN_SINGLE_STEP_US: f64 = 0.8;
/// With fewer unbiased connections in one direction, all are counted. `diagnose` samples at least twice as many.
const MIN_COUNTED_CONNECTIONS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confidence {
    Proven,
    /// Disturbed or concurrent samples could explain it.
    Unconfirmed,
    /// It is no more latency than further switches add.
    FitsHops,
    /// It explains residuals near the threshold, and is too small to report.
    BelowThreshold,
}

/// Which direction of the data a fault affects, seen from its component.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Asymmetry {
    None,
    Only(Direction),
    /// The other direction is affected too, but far less.
    Mostly(Direction),
}

/// What a fault does in one channel.
#[derive(Clone, Debug)]
pub struct Effect {
    pub channel: usize,
    pub confidence: Confidence,
    pub asymmetry: Asymmetry,
    /// Of the observations that show the effect best.
    pub expected: ExpectedValue,
    pub residual: f64,
    /// It affects only some of the connections that can cross the component.
    pub is_partial: bool,
    /// The observations that only this fault explains, the most typical first. Never empty.
    pub support: Vec<usize>,
    /// Those, and the slow ones that another fault explains as well.
    pub affected: Vec<usize>,
    /// The number of affected observations, and of all that can cross the component. Those that another fault explains are
    /// left out, and so are collisions if possible.
    pub connection_counts: [usize; 2],
}

#[derive(Clone, Debug)]
pub struct LocalizedFault {
    pub component: IndexedComponent,
    /// Components that explain the observations equally well.
    pub alternatives: Vec<IndexedComponent>,
    pub effects: Vec<Effect>,
}

impl Effect {
    pub fn iter_support<'p>(&self, problem: &'p Problem) -> impl Iterator<Item = &'p Observation> + Clone {
        self.support.iter().map(|&index| &problem.observations[index])
    }

    pub fn count_pairs(&self, problem: &Problem) -> usize {
        self.iter_support(problem).map(|observation| unordered(observation.pair)).unique().count()
    }

    pub fn is_confirmed(&self, problem: &Problem) -> bool {
        self.iter_support(problem).any(|observation| observation.sampling.is_confirmed())
    }

    /// Whether further switches could add this much latency. `is_single` is for a component that few pairs cross.
    pub(super) fn fits_hops(&self, problem: &Problem, is_single: bool) -> bool {
        let (channel, expected) = (problem.channels[self.channel], self.expected);
        let step_us = match is_single || problem.layout.has_switches() {
            true => (SINGLE_STEP_SHARE * expected.log_cost.exp()).clamp(MIN_SINGLE_STEP_US, MAX_STEP_US),
            false => MAX_STEP_US,
        };
        channel.source == Source::PairSpeed
            && expected.source == ReferenceSource::Peers
            && !self.iter_support(problem).any(|observation| problem.layout.is_local(observation.pair))
            && fits_hops(channel.traffic, expected.log_cost, self.residual, step_us)
    }
}

impl LocalizedFault {
    pub fn iter_proven_effects(&self) -> impl Iterator<Item = &Effect> + Clone {
        self.effects.iter().filter(|effect| effect.confidence == Confidence::Proven)
    }

    pub fn is_proven(&self) -> bool {
        self.iter_proven_effects().next().is_some()
    }

    /// The named component, together with its alternatives of the same type.
    pub fn get_subject(&self, layout: &Layout) -> Component {
        let mut subject = layout.resolve_names(&self.component);
        for other in self.alternatives.iter().map(|other| layout.resolve_names(other)) {
            match (&mut subject, other) {
                (Component::Links(cables), Component::Links(more)) => cables.extend(more),
                (Component::Uplinks(switches), Component::Uplinks(more)) => switches.extend(more),
                _ => {}
            }
        }
        subject
    }

    /// The directions in which the slow observations cross the component.
    pub fn list_slow_crossings(&self, problem: &Problem) -> Vec<Crossing> {
        let support = self.effects.iter().flat_map(|effect| effect.iter_support(problem));
        let crossings = support.flat_map(|observation| {
            list_crossings(problem.layout, &problem.channels[observation.channel], observation.pair)
        });
        crossings.filter(|(component, _)| *component == self.component).unique().collect()
    }

    /// A slow size between healthy ones is not proven, unless a retest confirms it.
    pub(super) fn unconfirm_isolated_sizes(&mut self, problem: &Problem) {
        let proven = self.effects.iter_mut().filter(|effect| effect.confidence == Confidence::Proven);
        let get_channel = |effect: &Effect| -> Channel { problem.channels[effect.channel] };
        for mut sweep in sorted_groups(proven, |effect| get_channel(effect).get_sweep()) {
            sweep.sort_by_key(|effect| get_channel(effect).size_index);
            for run in sweep.chunk_by_mut(|a, b| get_channel(a).size_index + 1 == get_channel(b).size_index) {
                let (first, length) = (get_channel(run[0]), run.len());
                let is_at_an_end = first.size_index == 0 || first.size_index + length == first.size_count;
                for effect in run.iter_mut().filter(|_| length < MIN_CONSECUTIVE_SIZES) {
                    let row_count: u32 =
                        effect.iter_support(problem).map(|observation| observation.sampling.row_count).sum();
                    let is_repeated = row_count > 1 || first.size_count <= MIN_CONSECUTIVE_SIZES;
                    if !(effect.is_confirmed(problem) || (is_at_an_end && is_repeated)) {
                        effect.confidence = Confidence::Unconfirmed;
                    }
                }
            }
        }
    }
}

/// Among equivalent components the first is named. No host is named for what something else can explain.
fn get_precedence(component: &IndexedComponent) -> u8 {
    match component {
        Component::Fabric => 0,
        Component::Rail(_) => 1,
        Component::Class(_) => 2,
        Component::Links(_) => 3,
        Component::Uplinks(_) => 4,
        Component::Switch(_) => 5,
        Component::ClassPair(_) => 6,
        Component::Partition(_) => 7,
        Component::HostGroup(_) => 8,
        Component::Endpoint(_) | Component::GpuPath(_) => 9,
        Component::Host(_) | Component::Path(_) | Component::Paths | Component::Setting(_) => 10,
    }
}

/// Whether `other` only describes `named` in other words, and so is no alternative to it.
fn is_redundant(problem: &Problem, named: &IndexedComponent, other: &IndexedComponent) -> bool {
    let sites = &problem.layout.sites;
    match (named, other) {
        (Component::Endpoint(id) | Component::GpuPath(id), Component::Host(host)) => sites[*id].host == *host,
        // Classes that are racked apart cannot be told from their uplinks. Interleaved classes can.
        (Component::ClassPair(_), Component::Partition(groups)) => {
            let hosts = groups[0].iter().map(|&id| sites[id].host).dedup().collect_vec();
            groups.len() > 1 || hosts[hosts.len() - 1] - hosts[0] >= hosts.len()
        }
        (Component::Uplinks(named), Component::Uplinks(other)) => named.len() > 1 || other.len() != 1,
        _ => other.is_inferred(),
    }
}

/// `equivalents` begins with the explanation that the solver selected.
pub(super) fn build_fault(
    problem: &Problem,
    candidates: &Candidates,
    equivalents: &[Explanation],
) -> Option<LocalizedFault> {
    let get_component = |explanation: &Explanation| &candidates.components[explanation.candidate];
    // An inferred group is made to fit the observations, so it is named only if the solver selected it.
    // Under adaptive routing, traffic crosses all uplinks of a leaf. If they are all equivalent, the leaf stands for them.
    let leaf_links: HashSet<_> = equivalents
        .iter()
        .filter(|_| problem.layout.switches.get_routing() == Routing::Adaptive)
        .filter_map(|explanation| {
            if let Component::Uplinks(leaves) = get_component(explanation) { Some(leaves) } else { None }
        })
        .flatten()
        .map(|&leaf| problem.layout.get_switch_links(leaf))
        .filter(|links| {
            links
                .iter()
                .all(|&link| equivalents.iter().any(|other| get_component(other).get_cables() == [link]))
        })
        .flatten()
        .collect();
    let equivalents = equivalents
        .iter()
        .filter(|other| get_component(other).get_cables().iter().all(|link| !leaf_links.contains(link)))
        .collect_vec();
    let nameable = equivalents[..1]
        .iter()
        .chain(equivalents[1..].iter().filter(|other| !get_component(other).is_inferred()));
    let named = nameable.min_by_key(|explanation| get_precedence(get_component(explanation)))?;
    let component = get_component(named);
    let others = equivalents
        .iter()
        .copied()
        .map(get_component)
        .filter(|other| *other != component && !is_redundant(problem, component, other));
    let coverage = &candidates.candidates[named.candidate].coverage;
    let create_effect = |fitted: &FittedEffect| {
        let covered = &coverage[fitted.coverage.clone()];
        Some((covered[0].direction, build_effect(problem, fitted, covered)?))
    };
    let by_direction = named.effects.iter().filter_map(create_effect);
    let is_measured = |channel: usize, direction: Direction| {
        coverage.iter().any(|it| {
            it.direction == direction && problem.observations[it.observation as usize].channel == channel
        })
    };
    let effects = sorted_groups(by_direction, |(_, effect)| effect.channel)
        .filter_map(|directions| merge_directions(directions, is_measured));
    let mut fault = LocalizedFault {
        component: component.clone(),
        alternatives: others.cloned().sorted_by_key(get_precedence).collect(),
        effects: effects.collect(),
    };
    for effect in &mut fault.effects {
        effect.confidence = assess_confidence(problem, component, effect);
    }
    fault.unconfirm_isolated_sizes(problem);
    (!fault.effects.is_empty()).then_some(fault)
}

fn build_effect(problem: &Problem, fitted: &FittedEffect, covered: &[Coverage]) -> Option<Effect> {
    let get_observation = |coverage: &Coverage| &problem.observations[coverage.observation as usize];
    let is_cleared =
        |observation: &Observation| observation.sampling.retest_count > 0 && observation.is_healthy();
    let is_partial = covered.iter().any(|coverage| {
        coverage.weight.is_uncertain() && (fitted.probability < 0.9 || is_cleared(get_observation(coverage)))
    });
    // Concurrent rows can be slower than the fault makes them, and slower partners hide a part of it.
    let confirmed = fitted
        .support
        .iter()
        .filter(|coverage| is_partial && get_observation(coverage).sampling.is_confirmed())
        .collect_vec();
    let supported: HashSet<u32> = fitted.support.iter().map(|coverage| coverage.observation).collect();
    let is_informative = |coverage: &&Coverage| {
        supported.contains(&coverage.observation) || (!is_partial && get_observation(coverage).is_healthy())
    };
    let informative =
        if confirmed.is_empty() { covered.iter().filter(is_informative).collect_vec() } else { confirmed };
    let best =
        fitted.support.iter().map(|coverage| get_observation(coverage).expected.log_cost).reduce(f64::min)?;
    // A residual is relative, so it is largest where the best result is expected.
    let is_near_best = |observation: &Observation| observation.is_expected_near(best);
    let sensitive = informative.into_iter().filter(|coverage| is_near_best(get_observation(coverage)));
    let get_residual = |coverage: &Coverage| {
        Magnitude::from_observation(get_observation(coverage), coverage.weight).residual
    };
    let residual = median(sensitive.map(get_residual)).unwrap_or(fitted.magnitude.residual);
    let get_distance = |coverage: &Coverage| {
        let observation = get_observation(coverage);
        (
            !is_near_best(observation),
            is_partial && !observation.sampling.is_confirmed(),
            (get_residual(coverage) - residual).abs().to_bits(),
        )
    };
    let support = fitted
        .support
        .iter()
        .sorted_by_key(|coverage| get_distance(coverage))
        .map(|coverage| coverage.observation as usize)
        .collect_vec();
    let affected = covered.iter().filter(|coverage| {
        shows_fault(get_observation(coverage), fitted.predict(get_observation(coverage), coverage))
    });
    let is_unbiased = |coverage: &&Coverage| get_observation(coverage).sampling.is_unbiased();
    let unbiased_count = covered.iter().filter(is_unbiased).count();
    let is_counted = |coverage: &&Coverage| unbiased_count < MIN_COUNTED_CONNECTIONS || is_unbiased(coverage);
    let (own, masked): (Vec<&Coverage>, Vec<&Coverage>) =
        affected.clone().filter(is_counted).partition(|coverage| supported.contains(&coverage.observation));
    Some(Effect {
        connection_counts: [own.len(), covered.iter().filter(is_counted).count() - masked.len()],
        channel: problem.observations[support[0]].channel,
        confidence: Confidence::Proven,
        asymmetry: Asymmetry::None,
        expected: problem.observations[support[0]].expected,
        residual,
        is_partial,
        affected: affected.map(|coverage| coverage.observation as usize).collect(),
        support,
    })
}

/// Adds the observations of `other` to `effect`.
fn merge_observations(mut effect: Effect, other: Effect) -> Effect {
    effect.is_partial |= other.is_partial;
    effect.connection_counts =
        [0, 1].map(|index| effect.connection_counts[index] + other.connection_counts[index]);
    effect.support.extend(other.support);
    effect.affected.extend(other.affected);
    effect
}

/// Merges the `effects` of one channel. `is_measured` tells whether a channel has observations in a direction.
fn merge_directions(
    effects: Vec<(Direction, Effect)>,
    is_measured: impl Fn(usize, Direction) -> bool,
) -> Option<Effect> {
    let merge_rails = |rails: Vec<(Direction, Effect)>| {
        let by_support = rails.into_iter().sorted_by_key(|(_, effect)| Reverse(effect.support.len()));
        by_support.reduce(|(direction, effect), (_, other)| (direction, merge_observations(effect, other)))
    };
    let directions = sorted_groups(effects, |(direction, _)| *direction).filter_map(merge_rails);
    let mut directions = directions.sorted_by(|a, b| a.1.residual.total_cmp(&b.1.residual)).rev();
    let (direction, mut worse) = directions.next()?;
    let opposite = if direction == Direction::Outbound { Direction::Inbound } else { Direction::Outbound };
    let Some((_, other)) = directions.next() else {
        if direction != Direction::Both && is_measured(worse.channel, opposite) {
            worse.asymmetry = Asymmetry::Only(direction);
        }
        return Some(worse);
    };
    if worse.residual >= 2.0 * other.residual + worse.expected.min_effect {
        worse.asymmetry = Asymmetry::Mostly(direction);
    } else if worse.residual - other.residual < worse.expected.min_effect {
        worse.residual = f64::midpoint(worse.residual, other.residual);
    }
    Some(merge_observations(worse, other))
}

fn assess_confidence(problem: &Problem, component: &IndexedComponent, effect: &Effect) -> Confidence {
    let is_between_members = |members: &[EndpointId]| {
        effect
            .iter_support(problem)
            .any(|observation| observation.pair.iter().all(|id| members.binary_search(id).is_ok()))
    };
    let fits_hops = match component {
        // Two members are twice as late with each other, which no switch would cause.
        Component::HostGroup(members)
            if problem.channels[effect.channel].get_combination() == Combination::Additive =>
        {
            !is_between_members(members) && effect.fits_hops(problem, false)
        }
        Component::Endpoint(_) | Component::Host(_) | Component::Links(_) => effect.fits_hops(problem, true),
        _ => effect.fits_hops(problem, false),
    };
    let without_collisions =
        effect.iter_support(problem).filter(|observation| !observation.sampling.may_have_collided());
    // Unless flow labels reproduce the effect, only its frequency distinguishes it from disturbances.
    let [slow_count, connection_count] = effect.connection_counts;
    let fits_disturbances = effect.is_partial
        && effect.iter_support(problem).filter(|observation| observation.sampling.is_confirmed()).count() < 2
        && effect.iter_support(problem).any(|observation| observation.sampling.flow_label.is_some())
        && compute_binomial_tail(slow_count, connection_count, PRIOR_DISTURBANCE_RATE)
            >= FALSE_PATH_PROBABILITY;
    // Collisions affect only some connections, or else all that ran together. Isolated retests tell them from a fault.
    let has_retests =
        || problem.get_observations(effect.channel).iter().any(|other| other.sampling.retest_count > 0);
    let fits_collisions = match without_collisions.count() {
        count if effect.is_partial => count < 2,
        count => count == 0 && matches!(component, Component::Uplinks(_)) && has_retests(),
    };
    if effect.residual < effect.expected.min_effect {
        Confidence::BelowThreshold
    } else if fits_hops {
        Confidence::FitsHops
    } else if fits_disturbances || fits_collisions {
        Confidence::Unconfirmed
    } else {
        Confidence::Proven
    }
}
