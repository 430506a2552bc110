//! The way through a tree. Distances and tables are worked out when first needed.

use std::collections::VecDeque;
use std::num::NonZeroU8;

use itertools::Itertools;

use super::settings::Routing;
use super::{Exit, Tree};
use crate::cluster::simulated::sharing::Link;

const UNREACHABLE: u8 = u8::MAX;

/// The links between switches that traffic crosses. The default is the route within one switch.
#[derive(Default)]
pub(in crate::cluster::simulated) struct Route {
    /// Only adaptive routing has more than one.
    pub paths: Vec<Vec<Link>>,
    pub latency_us: f64,
    /// Nothing gets through.
    pub is_cut: bool,
}

impl Route {
    /// What it carries without other traffic.
    pub fn get_gbps(&self) -> f64 {
        let path_gbps =
            self.paths.iter().map(|path| path.iter().map(|link| link.gbps).fold(f64::INFINITY, f64::min));
        path_gbps.sum1().unwrap_or(f64::INFINITY)
    }
}

impl Tree {
    /// `label` matters only where routes are hashed.
    pub(in crate::cluster::simulated) fn route(&self, from: usize, to: usize, label: u32, now: f64) -> Route {
        let paths = match (self.routing, self.leaf_of[from].zip(self.leaf_of[to])) {
            (Routing::Adaptive, Some((first, last))) if first != last => self.list_equal_paths(first, last),
            _ => Vec::from_iter(self.exits_taken(from, to, label)),
        };
        let create_link = |&(switch, exit): &(usize, Exit)| Link {
            id: 2 * (usize::from(self.rail) * self.cables.len() + self.cables[exit.cable].group.start)
                + usize::from(switch < exit.to),
            gbps: self.list_group(exit.cable).map(|(_, cable)| cable.gbps(now)).sum(),
        };
        let mut crossed = paths.iter().flatten().flat_map(|(_, exit)| self.list_group(exit.cable));
        Route {
            is_cut: paths.is_empty() || crossed.any(|(_, cable)| cable.drops(now)),
            latency_us: self.hop_us * paths.first().map_or(0, Vec::len) as f64,
            paths: paths
                .iter()
                .filter(|path| !path.is_empty())
                .map(|path| path.iter().map(create_link).collect())
                .collect(),
        }
    }

    /// One path through each spine of the leaf `first`, since parallel cables act as one link.
    fn list_equal_paths(&self, first: usize, last: usize) -> Vec<Vec<(usize, Exit)>> {
        let get_next = |&(_, exit): &(usize, Exit)| Some((exit.to, self.nearer(exit.to, last).next()?));
        let starts = self.nearer(first, last).dedup_by(|a, b| a.to == b.to);
        starts.map(|exit| std::iter::successors(Some((first, exit)), get_next).collect()).collect()
    }

    /// Each switch that the traffic leaves for another, and how. `None` if there is no way.
    pub(super) fn exits_taken(&self, from: usize, to: usize, label: u32) -> Option<Vec<(usize, Exit)>> {
        let Some((mut here, last)) = self.leaf_of[from].zip(self.leaf_of[to]) else {
            return Some(Vec::new());
        };
        let (mut taken, mut hash) = (Vec::new(), flow_hash(from, to, label));
        while here != last {
            let exit = match self.routing {
                Routing::Minhop | Routing::Adaptive => {
                    let (port, exits) = (self.table(here)[to]?.get(), &self.switches[here].exits);
                    exits[exits.binary_search_by_key(&port, |exit| exit.port).ok()?]
                }
                Routing::Ecmp => {
                    let equal: Vec<Exit> = self.nearer(here, last).collect();
                    let choice = hash.checked_rem(equal.len())?;
                    hash /= equal.len();
                    equal[choice]
                }
            };
            taken.push((here, exit));
            here = exit.to;
        }
        Some(taken)
    }

    /// The exits of a switch that begin a shortest way to the leaf.
    fn nearer(&self, switch: usize, leaf: usize) -> impl Iterator<Item = Exit> {
        let distances = self.switches[leaf].distances.get_or_init(|| self.distances_to(leaf));
        self.switches[switch].exits.iter().copied().filter(move |exit| distances[exit.to] < distances[switch])
    }

    fn distances_to(&self, leaf: usize) -> Vec<u8> {
        let (mut distances, mut queue) = (vec![UNREACHABLE; self.switches.len()], VecDeque::from([leaf]));
        distances[leaf] = 0;
        while let Some(switch) = queue.pop_front() {
            let next = distances[switch] + 1;
            for exit in &self.switches[switch].exits {
                if next < distances[exit.to] {
                    distances[exit.to] = next;
                    queue.push_back(exit.to);
                }
            }
        }
        distances
    }

    /// As under OpenSM's minhop, each host in turn gets the least used of the shortest ways, and of those the first.
    pub(super) fn table(&self, switch: usize) -> &[Option<NonZeroU8>] {
        self.switches[switch].table.get_or_init(|| {
            let (mut table, mut routed) = (vec![None; self.leaf_of.len()], [0; 256]);
            let stride = self.switches[switch].stride;
            for &leaf in &self.routing_order {
                let ports: Vec<u8> = self.nearer(switch, leaf).map(|exit| exit.port).collect();
                for &(host, own_port) in &self.switches[leaf].hosts {
                    let least_used =
                        ports.iter().copied().min_by_key(|&port| routed[usize::from(port)] / stride);
                    if let Some(port) = least_used.or((leaf == switch).then_some(own_port)) {
                        routed[usize::from(port)] += 1;
                        table[host] = NonZeroU8::new(port);
                    }
                }
            }
            table
        })
    }
}

/// The lab's hash, so that a label takes the same route in both.
fn flow_hash(from: usize, to: usize, label: u32) -> usize {
    let mixed = ((u64::from(label) << 16) + ((from << 8) + to) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as usize
}
