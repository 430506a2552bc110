//! Observations from a job's log. It shows only the pairs that failed, so the only question is which hosts they share.

use itertools::Itertools;

use crate::analysis::localization::observation::{Coverage, Direction, Observation, Weight};
use crate::analysis::localization::parameters::COMPONENT_PENALTY;
use crate::analysis::localization::solver::{Candidate, localize_faults};

/// In a ring, a rank that merely exits fails with its two neighbours, and so does any rank between two bad paths.
const MIN_PEER_COUNT: usize = 3;

/// The hosts that explain `failed_pairs` better than their peers do. The pairs must be distinct.
pub fn find_common_hosts<'a>(failed_pairs: &[[&'a str; 2]]) -> Vec<&'a str> {
    let observations = failed_pairs.iter().map(|_| Observation::from_status([0; 2], true)).collect_vec();
    let memberships = failed_pairs.iter().zip(0..).flat_map(|(pair, index)| pair.map(|host| (host, index)));
    let hosts = memberships.into_group_map().into_iter().sorted().collect_vec();
    let create_candidate = |(_, indices): &(&str, Vec<u32>)| {
        let create_coverage =
            |&observation| Coverage { observation, direction: Direction::Both, weight: Weight::Certain };
        Candidate {
            prior_penalty: COMPONENT_PENALTY,
            is_fitted_by_rail: false,
            coverage: indices.iter().map(create_coverage).collect(),
        }
    };
    let faults = localize_faults(&observations, &hosts.iter().map(create_candidate).collect_vec()).faults;
    let unambiguous = faults
        .iter()
        .filter_map(|equivalents| Some(&hosts[equivalents.iter().exactly_one().ok()?.candidate]));
    let common = unambiguous.filter(|(_, indices)| indices.len() >= MIN_PEER_COUNT).collect_vec();
    // Where many hosts fail with each other, some are bound to be in several pairs.
    let explained_count = common.iter().flat_map(|(_, indices)| indices).unique().count();
    let is_clear = 2 * explained_count > failed_pairs.len() && MIN_PEER_COUNT * common.len() < hosts.len();
    common.into_iter().filter(|_| is_clear).map(|(host, _)| *host).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_that_is_common_to_most_failures_is_named() {
        assert_eq!(find_common_hosts(&[["a", "x"], ["b", "x"], ["c", "x"], ["d", "e"]]), ["x"]);
        assert_eq!(find_common_hosts(&[["a", "x"], ["b", "x"]]), [""; 0]);
        let all_pairs = ["a", "b", "c", "d", "e", "f"].into_iter().array_combinations().collect_vec();
        assert_eq!(find_common_hosts(&all_pairs), [""; 0]);
    }
}
