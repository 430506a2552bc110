//! How far apart two ends are: by the topology, by the user's groups, or else by the steps in latency.

use std::collections::HashSet;

use itertools::Itertools;

use super::repeats::DirectedPair;
use super::series::Series;
use crate::analysis::modes::find_modes;
use crate::base::groups::{components, sorted_groups, unordered};
use crate::base::units::Metric;
use crate::model::{EndpointId, RunIndex};

/// Two more switches add 0.2 to 3 µs. This leaves room for noise at both ends.
pub(crate) const MIN_STEP_US: f64 = 0.15;
pub(crate) const MAX_STEP_US: f64 = 3.5;
/// Twins differ by a few percent, and a handful of them can fall into two heaps by chance.
const MIN_STEP_SHARE: f64 = 0.1;
/// A step leads up to another switch and down again.
pub(crate) const CABLES_PER_STEP: u8 = 2;
/// Leaves, spines and cores make two steps.
const MAX_STEPS: usize = 2;
/// A class with no step among more hosts than a switch holds has no near pairs, rather than only near ones.
const MAX_HOSTS_PER_SWITCH: usize = 48;

/// The switch or the group of the user's that an end hangs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Zone(usize);

impl Zone {
    pub fn of(index: &RunIndex, id: EndpointId) -> Option<Self> {
        index.endpoints[id].group.map(Self)
    }
}

pub(crate) enum Distances {
    FromTopology,
    /// For each step, the lowest of the ends that each end reaches without it.
    FromLatency(Vec<Vec<EndpointId>>),
    Unknown,
}

impl Distances {
    pub fn new(index: &RunIndex, all: &[Series]) -> Self {
        let located = (0..index.endpoints.len()).filter(|&id| Zone::of(index, id).is_some()).count();
        if 2 * located > index.endpoints.len() {
            return Self::FromTopology;
        }
        let delays = all.iter().filter(|it| it.traffic.metric == Metric::Latency && it.traffic.is_delay());
        let fullest = delays.sorted_by_key(|series| std::cmp::Reverse(series.directed_pairs.len()));
        let found = fullest.map(|series| infer_steps(index, series)).find(|steps| !steps.is_empty());
        found.map_or(Self::Unknown, Self::FromLatency)
    }

    /// In cables between switches.
    pub fn get_distance(&self, index: &RunIndex, [a, b]: [EndpointId; 2]) -> Option<u8> {
        match self {
            Self::FromTopology => index.switches.get_distance(a, b).or_else(|| {
                Some(if Zone::of(index, a)? == Zone::of(index, b)? { 0 } else { CABLES_PER_STEP })
            }),
            Self::FromLatency(steps) => {
                Some(CABLES_PER_STEP * steps.iter().filter(|side| side[a] != side[b]).count() as u8)
            }
            Self::Unknown => None,
        }
    }
}

/// The directed pairs between two kinds of host, quickest first, and where each step in their latency begins.
struct LatencySteps<'a> {
    pairs: Vec<&'a DirectedPair>,
    steps: Vec<usize>,
    is_within_a_kind: bool,
}

impl<'a> LatencySteps<'a> {
    fn new(index: &RunIndex, mut pairs: Vec<&'a DirectedPair>) -> Self {
        pairs.sort_unstable_by(|a, b| a.log_cost.total_cmp(&b.log_cost));
        let furthest = pairs[0].log_cost.exp() + MAX_STEPS as f64 * MAX_STEP_US;
        let times =
            pairs.iter().map(|pair| pair.log_cost.exp()).take_while(|us| *us <= furthest).collect_vec();
        let middle = |mode: &std::ops::Range<usize>| times[usize::midpoint(mode.start, mode.end)];
        let steps = find_modes(&times, MIN_STEP_US.max(MIN_STEP_SHARE * times[0]))
            .into_iter()
            .tuple_windows()
            .take_while(|(near, far)| middle(far) - middle(near) <= MAX_STEP_US)
            .map(|(_, far)| far.start);
        let is_within_a_kind =
            pairs[0].endpoints.iter().map(|&id| index.endpoints[id].peer_group).all_equal();
        let steps = steps
            .filter(|&at| find_switch_groups(index.endpoints.len(), &[pairs.split_at(at)]).is_some())
            .collect();
        Self { steps, pairs, is_within_a_kind }
    }
}

/// The sides that the pairs below a step join hosts into, if switches would leave that pattern. A slow host or path makes
/// a step too, but not one between two sides of several hosts.
fn find_switch_groups(
    ends: usize,
    near_and_far: &[(&[&DirectedPair], &[&DirectedPair])],
) -> Option<Vec<EndpointId>> {
    let halves = || near_and_far.iter().copied();
    let near = || halves().flat_map(|(near, _)| near).map(|pair| pair.endpoints);
    let (side, mut has_company) = (components(ends, near()), vec![false; ends]);
    near().flatten().for_each(|id| has_company[id] = true);
    let far =
        halves().flat_map(|(_, far)| far).filter(|pair| pair.endpoints.iter().all(|&id| has_company[id]));
    let (within, across): (Vec<&&DirectedPair>, Vec<_>) =
        far.partition(|pair| side[pair.endpoints[0]] == side[pair.endpoints[1]]);
    (across.len() >= 2 && 5 * within.len() <= near().count()).then_some(side)
}

fn infer_steps(index: &RunIndex, series: &Series) -> Vec<Vec<EndpointId>> {
    let ends = index.endpoints.len();
    let cells = sorted_groups(&series.directed_pairs, |pair| {
        unordered(pair.endpoints.map(|id| index.endpoints[id].peer_group))
    });
    let all = cells.map(|pairs| LatencySteps::new(index, pairs)).collect_vec();
    let at_step = |step: usize| {
        let joined = |is_meant: fn(&&LatencySteps) -> bool| {
            let halves = all
                .iter()
                .filter(is_meant)
                .filter_map(|steps| Some(steps.pairs.split_at(*steps.steps.get(step)?)));
            find_switch_groups(ends, &halves.collect_vec())
        };
        // Two kinds that never share a switch lack the lowest level, so that their steps are out of line.
        let side = joined(|_| true).or_else(|| joined(|steps| steps.is_within_a_kind))?;
        let located: HashSet<EndpointId> =
            (0..ends).filter(|&id| side[id] != id).flat_map(|id| [id, side[id]]).collect();
        let is_on_one_switch = |steps: &&LatencySteps| {
            let hosts: HashSet<EndpointId> = steps.pairs.iter().flat_map(|pair| pair.endpoints).collect();
            steps.is_within_a_kind && hosts.len() <= MAX_HOSTS_PER_SWITCH && hosts.is_disjoint(&located)
        };
        let flat =
            all.iter().filter(is_on_one_switch).flat_map(|steps| &steps.pairs).map(|pair| pair.endpoints);
        Some(components(ends, (0..ends).map(|id| [id, side[id]]).chain(flat)))
    };
    (0..MAX_STEPS).map_while(at_step).collect()
}
