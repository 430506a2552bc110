//! Groups the faulty paths that no component explains. Many paths are more likely one unknown component than many faults.

use std::collections::HashSet;

use itertools::Itertools;

use super::Subject;
use crate::analysis::localization::problem::Problem;
use crate::base::groups::{components, sorted_groups, unordered};
use crate::model::{Component, EndpointId};

/// More independent paths than this are reported together.
const MAX_SEPARATE_PATHS: usize = 3;

/// Each of `paths` has a `Component::Path` and the effects of one source.
pub(super) fn group_paths<'f>(problem: &Problem, paths: Vec<Subject<'f>>) -> Vec<Subject<'f>> {
    let layout = problem.layout;
    let get_pair = |path: &Subject| unordered(problem.observations[path.effects[0].support[0]].pair);
    let get_hosts = |path: &Subject| unordered(get_pair(path).map(|id| layout.sites[id].host));
    let mut subjects = Vec::new();
    for paths in sorted_groups(paths, |path| problem.channels[path.effects[0].channel].source) {
        let channel = paths[0].effects[0].channel;
        // Failing pairs that share a host have one cause. Slow ones are only known to if they are many.
        let root_of = components(layout.host_endpoints.len(), paths.iter().map(get_hosts));
        let get_key = |path: &Subject| {
            if problem.channels[channel].is_failure() {
                [root_of[get_hosts(path)[0]]; 2]
            } else {
                get_hosts(path)
            }
        };
        let mut groups = sorted_groups(paths, get_key).collect_vec();
        if groups.len() > MAX_SEPARATE_PATHS || may_hide_shared_link(problem, channel) {
            groups = vec![groups.concat()];
        }
        for mut group in groups {
            let effects = group.iter().flat_map(|path| path.effects.clone()).collect_vec();
            subjects.push(match group.iter().map(get_hosts).all_equal() {
                true => Subject { effects, ..group.swap_remove(0) },
                false => {
                    let sides = find_two_sides(problem, channel, &group.iter().map(get_pair).collect_vec());
                    Subject {
                        component: sides.map_or(Component::Paths, Component::Partition),
                        alternatives: &[],
                        effects,
                    }
                }
            });
        }
    }
    subjects
}

/// In a sample with unknown routes, one faulty link can show in only two or three pairs.
fn may_hide_shared_link(problem: &Problem, channel: usize) -> bool {
    let observations = problem.get_observations(channel);
    let all_count: usize =
        problem.layout.rail_endpoints.iter().map(|rail| rail.len() * (rail.len() - 1) / 2).sum();
    let measured_count = observations.iter().map(|observation| unordered(observation.pair)).unique().count();
    2 * measured_count < all_count
        && observations.iter().any(|observation| observation.sampling.may_share_links)
}

/// Two sets of endpoints, the smaller first, if `pairs` connect them and no healthy pair does.
fn find_two_sides(
    problem: &Problem,
    channel: usize,
    pairs: &[[EndpointId; 2]],
) -> Option<Vec<Vec<EndpointId>>> {
    // Each endpoint has a node for either side, and a pair joins its endpoints on opposite sides.
    let edges = pairs.iter().flat_map(|&[a, b]| [[2 * a, 2 * b + 1], [2 * a + 1, 2 * b]]);
    let root_of = components(2 * problem.layout.sites.len(), edges);
    let endpoints = pairs.iter().flatten().copied().sorted_unstable().dedup().collect_vec();
    let roots = [0, 1].map(|side| root_of[2 * endpoints[0] + side]);
    let sides =
        roots.map(|root| endpoints.iter().copied().filter(|id| root_of[2 * id] == root).collect_vec());
    let faulty: HashSet<_> = pairs.iter().collect();
    let is_across =
        |[a, b]: [EndpointId; 2]| roots.contains(&root_of[2 * a]) && root_of[2 * a] == root_of[2 * b + 1];
    let measured = problem.get_observations(channel).iter().map(|observation| unordered(observation.pair));
    let is_complete = measured.filter(|&pair| is_across(pair)).all(|pair| faulty.contains(&pair));
    let is_bipartite = roots[0] != roots[1] && sides[0].len() + sides[1].len() == endpoints.len();
    // Any tree is bipartite, so only a star or a graph with cycles shows two sides.
    let is_conclusive = pairs.len() >= endpoints.len() || sides.iter().any(|side| side.len() == 1);
    (is_bipartite && is_complete && is_conclusive)
        .then(|| sides.into_iter().sorted_by_key(Vec::len).collect())
}
