//! What the faults leave unexplained, and what that says about the noise.

use itertools::Itertools;

use super::channel::Source;
use super::observation::{Observation, Outcome};
use super::parameters::{MAX_MISFIT_SHARE, MIN_OUTLIER_PROBABILITY, PRIOR_DISTURBANCE_RATE};
use super::problem::Problem;
use super::verdict::LocalizedFault;
use crate::base::groups::sorted_groups;

/// This many unexplained anomalies are taken as faulty paths, and say nothing about the noise.
const MAX_FAULTY_PATH_COUNT: usize = 2;
/// With more noise than this, a slow observation would not count as evidence at all.
const MAX_BACKGROUND_RATE: f64 = 0.5;

/// By observation, the sum of the residuals of the effects on it.
fn sum_explained_residuals(problem: &Problem, faults: &[LocalizedFault]) -> Vec<f64> {
    let mut explained = vec![0.0; problem.observations.len()];
    for effect in faults.iter().flat_map(|fault| &fault.effects) {
        effect.affected.iter().for_each(|&index| explained[index] += effect.residual);
    }
    explained
}

/// The anomalous observations that no fault affects, or that are more than twice as slow as their faults explain.
pub fn find_unexplained(problem: &Problem, faults: &[LocalizedFault]) -> Vec<usize> {
    let explained = sum_explained_residuals(problem, faults);
    let is_unexplained = |(observation, &explained): (&Observation, &f64)| {
        observation.is_anomalous()
            && !observation.sampling.is_unrepeatable
            && observation.get_residual() - explained >= observation.expected.threshold.max(explained)
    };
    problem.observations.iter().zip(&explained).positions(is_unexplained).collect()
}

/// Where anomalies are scattered, some of them meet in one component by chance. So each observation's outlier
/// probability is raised to the share of unexplained anomalies among observations of its kind.
pub fn add_background_noise(problem: &mut Problem, unexplained: &[usize]) {
    let get_key = |index: &usize| {
        (problem.observations[*index].channel, problem.observations[*index].sampling.may_share_links)
    };
    let measured = unexplained
        .iter()
        .filter(|&&index| matches!(problem.observations[index].outcome, Outcome::Measured { .. }));
    let counts =
        sorted_groups(measured, |index| get_key(index)).map(|own| (get_key(own[0]), own.len())).collect_vec();
    for ((channel, may_share_links), count) in counts {
        let range = problem.get_range(channel);
        let mut alike = problem.observations[range]
            .iter_mut()
            .filter(|it| it.sampling.may_share_links == may_share_links)
            .collect_vec();
        let rate = (count.saturating_sub(MAX_FAULTY_PATH_COUNT) as f64 / alike.len() as f64)
            .min(MAX_BACKGROUND_RATE);
        // A connection that had its uplinks to itself can only have been disturbed.
        for observation in
            alike.iter_mut().filter(|it| it.sampling.flow_label.is_none() || it.sampling.concurrent_count > 0)
        {
            // Each retest is another chance to be healthy, and in isolation only a disturbance prevents that.
            let sampling = observation.sampling;
            let isolated_count = if may_share_links {
                sampling.isolated_count.min(sampling.retest_count)
            } else {
                sampling.retest_count
            };
            let probability = rate.powi(i32::from(1 + sampling.retest_count - isolated_count))
                * PRIOR_DISTURBANCE_RATE.powi(isolated_count.into());
            observation.outlier_probability =
                observation.outlier_probability.max(probability).max(MIN_OUTLIER_PROBABILITY);
        }
    }
}

/// Imported results cannot be retested. If they scatter widely around whatever faults are fitted, as when tests ran at
/// the same time, those faults are chance, and only the slow pairs are reported.
pub fn remove_erratic_effects(problem: &Problem, faults: &mut Vec<LocalizedFault>) {
    let is_imported = |channel: usize| {
        let channel = problem.channels[channel];
        channel.source == Source::PairSpeed && channel.traffic.spec.is_imported()
    };
    let fitted = sum_explained_residuals(problem, faults);
    let imported =
        problem.observations.iter().zip(fitted).filter(|(observation, _)| is_imported(observation.channel));
    let misfits = imported
        .map(|(observation, fitted)| {
            (observation.get_residual() - fitted).abs() >= observation.expected.threshold
        })
        .collect_vec();
    if misfits.iter().filter(|&&is_misfit| is_misfit).count() as f64 > MAX_MISFIT_SHARE * misfits.len() as f64
    {
        faults.retain_mut(|fault| {
            fault.effects.retain(|effect| !is_imported(effect.channel));
            !fault.effects.is_empty()
        });
    }
}
