//! The solver on synthetic observations. Candidates `0..ENDPOINT_COUNT` are the endpoints.

use std::collections::BTreeSet;

use fastrand::Rng;
use itertools::Itertools;
use proptest::prelude::*;

use super::{Candidate, Solution, localize_faults};
use crate::analysis::localization::observation::{
    Coverage, Direction, ExpectedValue, Observation, ReferenceSource, Sampling, Weight,
};

const ENDPOINT_COUNT: usize = 24;
const LEAF_SIZE: usize = 6;
const LEAF_COUNT: usize = ENDPOINT_COUNT / LEAF_SIZE;
/// The candidate index of the uplinks of leaf 0.
const FIRST_UPLINK: usize = ENDPOINT_COUNT;
const EXPECTED: ExpectedValue = ExpectedValue {
    log_cost: 0.0,
    std_dev: 0.02,
    min_effect: 0.1,
    threshold: 0.1,
    source: ReferenceSource::Peers,
};

fn crosses(candidate: usize, pair: [usize; 2]) -> bool {
    match candidate.checked_sub(FIRST_UPLINK) {
        None => pair.contains(&candidate),
        Some(leaf) => pair.iter().filter(|&&endpoint| endpoint / LEAF_SIZE == leaf).count() == 1,
    }
}

fn list_all_pairs() -> Vec<[usize; 2]> {
    (0..ENDPOINT_COUNT).array_combinations().collect()
}

fn measure(pair: [usize; 2], residual: f64) -> Observation {
    Observation::from_measurement(pair, residual, EXPECTED, 0.001, Sampling::default())
}

/// The largest residual of the `faults` that `pair` crosses.
fn compute_residual(faults: &[(usize, f64)], pair: [usize; 2]) -> f64 {
    faults
        .iter()
        .filter(|(candidate, _)| crosses(*candidate, pair))
        .map(|(_, residual)| *residual)
        .fold(0.0, f64::max)
}

fn solve(observations: &[Observation], uplink_weight: Weight) -> Solution {
    let create_candidate = |candidate: usize| {
        let weight = if candidate < FIRST_UPLINK { Weight::Certain } else { uplink_weight };
        let covered = observations.iter().positions(|observation| crosses(candidate, observation.pair));
        let coverage =
            covered.map(|index| Coverage { observation: index as u32, direction: Direction::Both, weight });
        Candidate { prior_penalty: 7.0, is_fitted_by_rail: false, coverage: coverage.collect() }
    };
    localize_faults(observations, &(0..FIRST_UPLINK + LEAF_COUNT).map(create_candidate).collect_vec())
}

/// For each fault, its candidate and its alternatives.
fn list_faults(solution: &Solution) -> Vec<Vec<usize>> {
    let faults =
        solution.faults.iter().map(|equivalents| equivalents.iter().map(|explanation| explanation.candidate));
    faults.map(|candidates| candidates.sorted().collect_vec()).sorted().collect()
}

#[test]
fn fixed_routes_give_exactly_the_planted_components() {
    let cases: [(&str, &[(usize, f64)]); 6] = [
        ("no fault", &[]),
        ("one endpoint", &[(3, 0.7)]),
        ("a small effect", &[(3, 0.12)]),
        ("an uplink, and none of the endpoints behind it", &[(FIRST_UPLINK, 1.2)]),
        ("a milder endpoint behind a slow uplink", &[(2, 0.4), (FIRST_UPLINK, 1.2)]),
        (
            "two equal endpoints and two uplinks",
            &[(7, 0.7), (8, 0.7), (FIRST_UPLINK, 0.7), (FIRST_UPLINK + 3, 2.0)],
        ),
    ];
    for (name, faults) in cases {
        let observations =
            list_all_pairs().into_iter().map(|pair| measure(pair, compute_residual(faults, pair)));
        let expected = faults.iter().map(|&(candidate, _)| vec![candidate]).collect_vec();
        assert_eq!(list_faults(&solve(&observations.collect_vec(), Weight::Certain)), expected, "{name}");
    }
}

#[test]
fn failures_behind_a_dead_uplink_name_no_endpoint() {
    let observations = list_all_pairs()
        .into_iter()
        .map(|pair| Observation::from_status(pair, crosses(FIRST_UPLINK + 1, pair)));
    assert_eq!(list_faults(&solve(&observations.collect_vec(), Weight::Certain)), [[FIRST_UPLINK + 1]]);
}

#[test]
fn one_slow_pair_names_no_component() {
    let observations =
        list_all_pairs().into_iter().map(|pair| measure(pair, if pair == [0, 9] { 1.5 } else { 0.0 }));
    assert!(solve(&observations.collect_vec(), Weight::Certain).faults.is_empty());
}

#[test]
fn components_with_the_same_coverage_are_alternatives() {
    // Endpoint 0 is the only one of its leaf that was measured.
    let pairs = list_all_pairs()
        .into_iter()
        .filter(|pair| pair.iter().all(|endpoint| !(1..LEAF_SIZE).contains(endpoint)));
    let observations = pairs.map(|pair| measure(pair, compute_residual(&[(0, 0.7)], pair)));
    assert_eq!(list_faults(&solve(&observations.collect_vec(), Weight::Certain)), [[0, FIRST_UPLINK]]);
}

#[test]
fn hashed_routes_name_the_leaf_whose_connections_are_partly_slow() {
    let mut rng = Rng::with_seed(1);
    let mut hash =
        |pair| measure(pair, if crosses(FIRST_UPLINK + 2, pair) && rng.usize(..4) == 0 { 1.0 } else { 0.0 });
    let observations = list_all_pairs().into_iter().map(&mut hash).collect_vec();
    assert_eq!(list_faults(&solve(&observations, Weight::RouteProbability(0.25))), [[FIRST_UPLINK + 2]]);
}

#[test]
fn adaptive_routes_recover_the_undiluted_effect() {
    // A quarter of the traffic loses 80%, so each pair loses 20%.
    let get_residual = |pair| if crosses(FIRST_UPLINK, pair) { -(0.8_f64.ln()) } else { 0.0 };
    let observations =
        list_all_pairs().into_iter().map(|pair| measure(pair, get_residual(pair))).collect_vec();
    let solution = solve(&observations, Weight::TrafficShare(0.25));
    assert_eq!(list_faults(&solution), [[FIRST_UPLINK]]);
    let remaining_share = (-solution.faults[0][0].effects[0].magnitude.residual).exp();
    assert!((remaining_share - 0.2).abs() < 1e-6, "{remaining_share}");
}

proptest! {
    #![proptest_config(crate::base::seeded())]

    #[test]
    fn planted_components_are_found_and_no_others(
        endpoints in prop::collection::btree_set(0..ENDPOINT_COUNT, 0..4),
        leaves in prop::collection::btree_set(0..LEAF_COUNT, 0..2),
        seed: u64,
    ) {
        let mut rng = Rng::with_seed(seed);
        let planted: BTreeSet<usize> = endpoints.into_iter().chain(leaves.into_iter().map(|leaf| FIRST_UPLINK + leaf)).collect();
        let faults = planted.iter().map(|&candidate| (candidate, 0.3 + 1.5 * rng.f64())).collect_vec();
        let mut add_noise = |pair| {
            let disturbance = if rng.usize(..200) == 0 { 0.5 } else { 0.0 };
            measure(pair, compute_residual(&faults, pair) + 0.04 * (rng.f64() - 0.5) + disturbance)
        };
        let observations = list_all_pairs().into_iter().map(&mut add_noise).collect_vec();
        let expected = planted.iter().map(|&candidate| vec![candidate]).collect_vec();
        prop_assert_eq!(list_faults(&solve(&observations, Weight::Certain)), expected);
    }
}
