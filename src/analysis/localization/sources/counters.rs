//! Observations from link counters. A counter belongs to one link, so the only question is whether its switch caused it.

use itertools::Itertools;

use crate::analysis::localization::observation::{Coverage, Direction, Observation, Weight};
use crate::analysis::localization::parameters::COMPONENT_PENALTY;
use crate::analysis::localization::solver::{Candidate, localize_faults};

/// The expected number of flaps of a healthy link between two runs.
const HEALTHY_FLAP_RATE: f64 = 1e-3;
/// A reboot of a switch takes down most of its links.
const MIN_SHARED_SHARE: f32 = 0.5;
/// Fewer links cannot show what most of them share.
const MIN_SHARED_LINK_COUNT: usize = 3;

/// For each link, how many of its `flap_counts` a switch or the whole fabric explains. Each of `groups` lists the links of
/// one such component.
pub fn explain_shared_flaps(flap_counts: &[u64], groups: &[Vec<usize>]) -> Vec<u64> {
    let observations = flap_counts
        .iter()
        .map(|&count| Observation::from_count([0; 2], count, 1, HEALTHY_FLAP_RATE))
        .collect_vec();
    let create_candidate = |links: &Vec<usize>| {
        let weight = Weight::RouteProbability(MIN_SHARED_SHARE);
        let coverage = links.iter().map(|&link| Coverage {
            observation: link as u32,
            direction: Direction::Both,
            weight,
        });
        Candidate { prior_penalty: COMPONENT_PENALTY, is_fitted_by_rail: false, coverage: coverage.collect() }
    };
    let is_mostly_flapping = |links: &&Vec<usize>| {
        links.len() >= MIN_SHARED_LINK_COUNT
            && links.iter().filter(|&&link| flap_counts[link] > 0).count() as f32
                > MIN_SHARED_SHARE * links.len() as f32
    };
    let candidates = groups.iter().filter(is_mostly_flapping).map(create_candidate).collect_vec();
    let mut explained = vec![0; flap_counts.len()];
    for explanation in
        localize_faults(&observations, &candidates).faults.iter().map(|equivalents| &equivalents[0])
    {
        let count = (HEALTHY_FLAP_RATE * explanation.effects[0].magnitude.residual.exp()).round() as u64;
        for coverage in &candidates[explanation.candidate].coverage {
            explained[coverage.observation as usize] = count.max(explained[coverage.observation as usize]);
        }
    }
    explained
}
