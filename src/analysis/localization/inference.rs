//! Candidates that no inventory lists: groups of hosts or switches that the observations suggest.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::channel::Source;
use super::layout::Layout;
use super::observation::{Observation, Outcome};
use super::parameters::{MIN_GROUP_HOST_COUNT, MIN_GROUP_SHARE};
use super::problem::Problem;
use crate::analysis::modes::find_modes;
use crate::base::groups::{commonest, components, sorted_groups, unordered};
use crate::base::stats::{median, quantile};
use crate::model::{EndpointId, Test};

/// The uplinks of two switches are more likely two faults than one spine.
const MIN_SWITCH_SET_SIZE: usize = 3;
/// Up to this size every set is a candidate. Above it, the sizes are powers of two.
const MAX_EXHAUSTIVE_SET_SIZE: usize = 16;

/// Sets of peers whose typical residuals cluster at a slower level than the others'.
pub fn find_host_groups(problem: &Problem) -> BTreeSet<Vec<EndpointId>> {
    let (layout, mut groups) = (problem.layout, BTreeSet::new());
    let is_speed =
        |channel: &usize| matches!(problem.channels[*channel].source, Source::PairSpeed | Source::GpuSpeed);
    for channel in (0..problem.channels.len()).filter(is_speed) {
        let (observations, best) =
            (problem.get_observations(channel), problem.compute_best_expected(channel));
        let mut residuals = vec![Vec::new(); layout.sites.len()];
        for observation in observations {
            let Outcome::Measured { log_cost } = observation.outcome else { continue };
            let sensitive = observation.pair.into_iter().filter(|&id| observation.is_sensitive(best[id]));
            sensitive.for_each(|id| residuals[id].push(log_cost - observation.expected.log_cost));
        }
        let measured = residuals.iter().positions(|own| !own.is_empty()).collect_vec();
        for peers in sorted_groups(measured, |&id| layout.sites[id].peer_group) {
            let count_hosts =
                |ids: &[EndpointId]| ids.iter().map(|&id| layout.sites[id].host).unique().count();
            let min_size =
                MIN_GROUP_HOST_COUNT.max((MIN_GROUP_SHARE * count_hosts(&peers) as f64).ceil() as usize);
            // An endpoint's median residual separates a few slow hosts, and its lowest one separates many.
            for share in [0.5, 0.0] {
                let typical = peers.iter().filter_map(|&id| Some((quantile(&mut residuals[id], share)?, id)));
                let (levels, ids): (Vec<f64>, Vec<EndpointId>) =
                    typical.sorted_by(|a, b| a.0.total_cmp(&b.0)).unzip();
                let slower_modes =
                    find_modes(&levels, observations[0].expected.min_effect / 3.0).into_iter().skip(1);
                let large_modes = slower_modes.filter(|mode| mode.len() >= min_size);
                let slower = large_modes.map(|mode| select_slow_with_nonmembers(observations, &ids[mode]));
                groups.extend(slower.filter(|members| count_hosts(members) >= min_size));
            }
        }
    }
    groups
}

/// The `members` that were measured with a non-member. The others may be slow only because of their partners.
fn select_slow_with_nonmembers(observations: &[Observation], members: &[EndpointId]) -> Vec<EndpointId> {
    let members: HashSet<&EndpointId> = members.iter().collect();
    let slow_pairs = observations
        .iter()
        .filter(|observation| observation.get_residual() > observation.expected.min_effect / 4.0);
    let measured = slow_pairs.filter_map(|observation| {
        observation.pair.into_iter().filter(|id| members.contains(id)).exactly_one().ok()
    });
    measured.sorted_unstable().dedup().collect()
}

/// Groups whose members are healthy with each other and with no other endpoint, as behind a faulty uplink.
pub fn find_partitions(problem: &Problem) -> BTreeSet<Vec<Vec<EndpointId>>> {
    let (layout, mut partitions) = (problem.layout, BTreeSet::new());
    // A window of time has too few tests to show a whole group, and the rates of a load test mix all groups.
    let has_groups = |&channel: &usize| {
        let channel = problem.channels[channel];
        channel.depends_on_route()
            && matches!(
                channel.source,
                Source::PairSpeed | Source::Failure(_) | Source::LoadFailure(Test::Bisection)
            )
    };
    let is_failure = |observation: &&Observation| {
        observation.outcome == Outcome::Failed && has_groups(&observation.channel)
    };
    let failed_pairs =
        problem.observations.iter().filter(is_failure).map(|observation| observation.pair).collect_vec();
    for channel in (0..problem.channels.len()).filter(has_groups) {
        let observations = problem.get_observations(channel);
        for rail in sorted_groups(observations, |observation| layout.sites[observation.pair[0]].rail) {
            // `bisection` has no retests, so hosts on one switch may never have met.
            let min_seed_size = if problem.channels[channel].is_load_test() { 1 } else { 2 };
            partitions.extend(find_rail_partitions(layout, &rail, &failed_pairs, min_seed_size));
        }
    }
    // The rails of a host can share their switches.
    let widen = |group: &Vec<EndpointId>| {
        group
            .iter()
            .flat_map(|&id| &layout.host_endpoints[layout.sites[id].host])
            .copied()
            .sorted()
            .dedup()
            .collect_vec()
    };
    let on_all_rails = partitions.iter().map(|groups| groups.iter().map(widen).collect_vec()).collect_vec();
    partitions.extend(on_all_rails);
    // Where the switches are known, `Component::Uplinks` describes the same.
    let has_switch = |id: &EndpointId| layout.sites[*id].switch.is_some() || !layout.is_named(*id);
    partitions.retain(|groups| !groups.iter().flatten().all(has_switch));
    partitions
}

fn find_rail_partitions(
    layout: &Layout,
    observations: &[&Observation],
    failed_pairs: &[[EndpointId; 2]],
    min_seed_size: usize,
) -> Vec<Vec<Vec<EndpointId>>> {
    let slow_pairs: HashSet<_> = observations
        .iter()
        .filter(|observation| !observation.is_healthy())
        .map(|observation| unordered(observation.pair))
        .collect();
    let connects = |observation: &&&Observation| !slow_pairs.contains(&unordered(observation.pair));
    let root_of = components(
        layout.sites.len(),
        observations.iter().filter(connects).map(|observation| observation.pair),
    );
    let measured = observations.iter().flat_map(|observation| observation.pair).sorted_unstable().dedup();
    let mut groups = sorted_groups(measured, |&id| root_of[id])
        .sorted_by_key(|group| std::cmp::Reverse(group.len()))
        .collect_vec();
    // The largest group is the rest of the fabric.
    groups.remove(0);
    let mut partitions =
        groups.iter().filter(|group| group.len() > 1).map(|group| vec![group.clone()]).collect_vec();
    let unions = unite_groups(observations, failed_pairs, &root_of, &groups, min_seed_size);
    for several in [partitions.concat(), unions.clone()].into_iter().filter(|groups| groups.len() > 1) {
        partitions.push(several.into_iter().sorted().collect());
    }
    partitions.extend(unions.into_iter().map(|union| vec![union]));
    partitions
}

/// In a sample, few of the hosts behind one uplink have met. This unites the groups that are cut off equally, unless
/// they were slow or failed with each other. Each union begins with a group of at least `min_seed_size` endpoints.
fn unite_groups(
    observations: &[&Observation],
    failed_pairs: &[[EndpointId; 2]],
    root_of: &[EndpointId],
    groups: &[Vec<EndpointId>],
    min_seed_size: usize,
) -> Vec<Vec<EndpointId>> {
    let mut crossings: HashMap<EndpointId, Vec<(EndpointId, &Observation)>> = HashMap::new();
    for &observation in observations.iter().filter(|observation| observation.is_anomalous()) {
        let [a, b] = observation.pair.map(|id| root_of[id]);
        for (root, other) in [(a, b), (b, a)].into_iter().filter(|_| a != b) {
            crossings.entry(root).or_default().push((other, observation));
        }
    }
    let failed_roots = failed_pairs.iter().map(|pair| pair.map(|id| root_of[id]));
    let unreachable = failed_roots.flat_map(|[a, b]| [(a, b), (b, a)]).unique().into_group_map();
    let mut unions: Vec<(f64, HashSet<EndpointId>, Vec<EndpointId>)> = Vec::new();
    for group in groups {
        let root = root_of[group[0]];
        let Some(own) = crossings.get(&root) else { continue };
        let level = median(
            own.iter().map(|(_, observation)| observation.expected.log_cost + observation.get_residual()),
        )
        .unwrap_or_default();
        let fits = |(union_level, roots, _): &&mut (f64, HashSet<EndpointId>, _)| {
            (level - union_level).abs() < own[0].1.expected.threshold
                && own.iter().all(|(other, _)| !roots.contains(other))
                && unreachable.get(&root).into_iter().flatten().all(|other| !roots.contains(other))
        };
        match unions.iter_mut().find(fits) {
            Some((_, roots, members)) => {
                roots.insert(root);
                members.extend(group);
            }
            None => {
                unions.extend((group.len() >= min_seed_size).then(|| (level, [root].into(), group.clone())))
            }
        }
    }
    unions.retain(|(_, _, members)| members.len() > 1);
    unions.into_iter().map(|(_, _, members)| members.into_iter().sorted().collect()).collect()
}

/// Growing sets of leaves, which cover ever more of the `unexplained` observations whose routes are unknown. The empty
/// set stands for hashed routes between unknown switches.
pub fn find_switch_sets(problem: &Problem, unexplained: &[usize]) -> BTreeSet<Vec<usize>> {
    let (layout, mut sets) = (problem.layout, BTreeSet::new());
    let is_between_switches = |observation: &&Observation| {
        problem.channels[observation.channel].depends_on_route() && observation.sampling.may_share_links
    };
    let between_switches =
        unexplained.iter().map(|&index| &problem.observations[index]).filter(is_between_switches);
    for observations in sorted_groups(between_switches, |it| (it.channel, layout.sites[it.pair[0]].rail)) {
        let get_leaves = |observation: &&Observation| {
            Some([layout.sites[observation.pair[0]].switch?, layout.sites[observation.pair[1]].switch?])
        };
        let (mut uncovered, mut set) = (observations.iter().filter_map(get_leaves).collect_vec(), Vec::new());
        if uncovered.is_empty()
            && observations.iter().any(|observation| observation.sampling.flow_label.is_some())
        {
            sets.insert(Vec::new());
        }
        while let Some((leaf, _)) = commonest(uncovered.iter().flatten().copied()) {
            uncovered.retain(|leaves| !leaves.contains(&leaf));
            set.push(leaf);
            let is_candidate = set.len() <= MAX_EXHAUSTIVE_SET_SIZE || set.len().is_power_of_two();
            sets.extend(is_candidate.then(|| set.iter().copied().sorted().collect()));
        }
        let rail = &layout.rail_endpoints[layout.sites[observations[0].pair[0]].rail];
        let all_leaves = rail.iter().filter_map(|&id| layout.sites[id].switch).sorted().dedup().collect_vec();
        sets.extend((!set.is_empty()).then_some(all_leaves));
    }
    sets.retain(|set| set.is_empty() || set.len() >= MIN_SWITCH_SET_SIZE);
    sets
}
