//! Fault localization: network tomography with a sparsity prior. `docs/method.md` describes the model.
//!
//! The `sources` turn rows into observations, each with its `expectation`. `coverage` and `inference` give the
//! `candidates`, and the `solver` selects the fewest that explain the most. `verdict` and `paths` turn its result into
//! faults. The `probe_planner` asks for the measurements that would settle what is still open.

mod candidates;
pub mod channel;
pub mod coverage;
pub mod expectation;
mod inference;
pub mod layout;
mod likelihood;
mod noise;
pub mod observation;
pub mod parameters;
mod paths;
pub mod peers;
pub mod probe_planner;
pub mod problem;
pub mod solver;
pub mod sources;
pub mod thresholds;
pub mod verdict;

use std::collections::HashMap;

use itertools::Itertools;

use self::candidates::{Candidates, generate_candidates};
use self::layout::IndexedComponent;
use self::noise::{add_background_noise, find_unexplained, remove_erratic_effects};
use self::observation::ReferenceSource;
use self::problem::Problem;
use self::solver::{Solution, localize_faults};
use self::verdict::{LocalizedFault, build_fault};
use crate::base::groups::unordered;
use crate::model::{Component, EndpointId};

/// Finds the faults behind the observations of `problem`, and adjusts their outlier probabilities to the noise found.
pub fn solve_problem(problem: &mut Problem) -> Vec<LocalizedFault> {
    if problem.observations.is_empty() {
        return Vec::new();
    }
    // The first pass shows how many anomalies have no certain cause. That is the noise level for the second.
    let mut candidates = generate_candidates(problem);
    let uncertain = candidates.extract_uncertain();
    let mut solution = localize_faults(&problem.observations, &candidates.candidates);
    let unexplained = find_unexplained(problem, &build_faults(problem, &candidates, &solution).0);
    if !unexplained.is_empty() || !uncertain.candidates.is_empty() {
        add_background_noise(problem, &unexplained);
        candidates.append(uncertain);
        candidates.add_switch_sets(problem, &unexplained);
        solution = localize_faults(&problem.observations, &candidates.candidates);
    }
    let (mut faults, mut path_alternatives) = build_faults(problem, &candidates, &solution);
    remove_erratic_effects(problem, &mut faults);
    for mut path in paths::build_path_faults(problem, &find_unexplained(problem, &faults)) {
        if let Component::Path(pair) = path.component {
            path.alternatives = path_alternatives.remove(&pair).unwrap_or_default();
        }
        faults.push(path);
    }
    faults
}

/// The faults that several pairs show. Also, for each other slow pair, the components that no observation rules out.
fn build_faults(
    problem: &Problem,
    candidates: &Candidates,
    solution: &Solution,
) -> (Vec<LocalizedFault>, HashMap<[EndpointId; 2], Vec<IndexedComponent>>) {
    let (mut faults, mut path_alternatives) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    let mut unrefuted = solution.unrefuted.iter().collect_vec();
    for equivalents in &solution.faults {
        let Some(fault) = build_fault(problem, candidates, equivalents) else { continue };
        let support = || fault.effects.iter().flat_map(|effect| effect.iter_support(problem));
        // The only pair of a run is its whole fabric.
        let is_only_pair = fault.component == Component::Fabric
            && support().any(|observation| observation.expected.source != ReferenceSource::Peers);
        let is_between_leaves =
            support().any(|observation| problem.channels[observation.channel].is_between_leaves());
        if support().map(|observation| unordered(observation.pair)).all_equal()
            && !is_only_pair
            && !is_between_leaves
        {
            unrefuted.extend(equivalents);
        } else {
            faults.push(fault);
        }
    }
    for explanation in unrefuted {
        let component = &candidates.components[explanation.candidate];
        let support = explanation.effects.iter().flat_map(|effect| &effect.support);
        for pair in support
            .map(|coverage| unordered(problem.observations[coverage.observation as usize].pair))
            .unique()
        {
            if !component.is_inferred() {
                path_alternatives.entry(pair).or_default().push(component.clone());
            }
        }
    }
    (faults, path_alternatives)
}
