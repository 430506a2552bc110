//! Loads one leaf's uplinks at a time. Adaptive routing takes a single pair around a slow uplink, so only this shows one.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;

use super::known::Known;
use super::pairs::{Pair, by_rail};
use super::plan::Plan;
use super::runner::Runner;
use super::schedule::{self, Need, Shared};
use super::task::Task;
use super::{Length, Stage};
use crate::analysis::load::leaves::{LoadBalance, MIN_STREAMS_FOR_COLLISIONS, assess_load_balance};
use crate::base::groups::sorted_groups;
use crate::model::{LARGE_MESSAGE, Mode, Operation, Phase, Routing, Row, Test, TrafficSpec};

const STAGE: &str = "loading uplinks";
/// Long against the time in which the streams start, and short enough not to matter to a job that was not seen.
const LOAD_TIME: Duration = Duration::from_millis(250);
/// In a ring this small, faults on every second leaf would slow all loads alike. So each leaf gets a second partner.
const MAX_SMALL_RING_SIZE: usize = 5;
/// The loads that run first where routing may not be adaptive. If their streams collide, the rest are skipped.
const TRIAL_LOAD_COUNT: usize = 4;
/// Four hashed streams spread evenly over two uplinks in half of all loads. This many leave that a chance of 0.3%.
const MIN_EVEN_LOAD_COUNT: usize = 12;

/// The streams from the sites of one leaf to those of another.
type LeafLoad = Vec<Pair>;

/// The sites of one rail on one switch, the fastest first.
type Leaf = Vec<usize>;

fn connect_leaves([from, to]: [&Leaf; 2]) -> LeafLoad {
    from.iter().zip(to).map(|(&source, &target)| [source, target]).collect()
}

impl Plan<'_> {
    /// By rail, the leaves that may be loaded, the largest first.
    fn list_leaves(&self, known: &Known) -> Vec<Vec<Leaf>> {
        let is_loadable = self.find_loadable_sites(known, LARGE_MESSAGE);
        let split_rail = |rail: Vec<usize>| {
            let sites = rail.into_iter().filter(|&site| is_loadable[site]);
            let sites = sites
                .sorted_by_key(|&site| Reverse(self.sites[site].endpoint.limit_gbps.map(f64::to_bits)))
                .collect_vec();
            self.routes.by_switch(&sites).into_iter().sorted_by_key(|leaf| Reverse(leaf.len())).collect()
        };
        // Hosts on one machine take turns on its cores, and cannot fill anything.
        let rails = by_rail(&self.sites)
            .into_iter()
            .filter(|rail| rail.iter().map(|&site| &self.sites[site].machine).all_unique());
        rails.map(split_rail).collect()
    }

    /// Each leaf sends to the next one under the same spines, so that no link above those limits it. A leaf that reaches
    /// no other is loaded only if `can_read_counters`, which then show where its data is lost.
    fn list_leaf_loads(&self, known: &Known, can_read_counters: bool) -> Vec<LeafLoad> {
        let mut passes = HashMap::<usize, bool>::new();
        for &pair in
            self.pairs.iter().filter(|&&pair| self.routes.switches(pair).is_some_and(|[a, b]| a != b))
        {
            pair.into_iter().for_each(|site| {
                *passes.entry(site).or_default() |= !known.is_dead(pair, None, LARGE_MESSAGE)
            });
        }
        let is_cut_off = |leaf: &Leaf| leaf.iter().filter_map(|site| passes.get(site)).max() == Some(&false);
        let get_distance = |a: &Leaf, b: &Leaf| self.routes.map.get_distance(a[0], b[0]).unwrap_or(0).max(2);
        let mut loads = Vec::new();
        for leaves in self.list_leaves(known) {
            let (cut_off, working): (Vec<&Leaf>, Vec<&Leaf>) =
                leaves.iter().partition(|leaf| is_cut_off(leaf));
            let pods = sorted_groups(working.iter().copied(), |leaf| {
                working.iter().position(|other| get_distance(leaf, other) == 2)
            });
            let (rings, single): (Vec<_>, Vec<_>) = pods.partition(|pod| pod.len() > 1);
            for ring in rings {
                let steps = 1..=if (3..=MAX_SMALL_RING_SIZE).contains(&ring.len()) { 2 } else { 1 };
                let each = steps.cartesian_product(0..ring.len());
                loads.extend(
                    each.map(|(step, index)| {
                        connect_leaves([ring[index], ring[(index + step) % ring.len()]])
                    }),
                );
            }
            for leaf in single.concat().into_iter().chain(cut_off.into_iter().filter(|_| can_read_counters)) {
                let others =
                    leaves.iter().filter(|other| *other != leaf && (is_cut_off(leaf) || !is_cut_off(other)));
                let partner = others.min_by_key(|other| (is_cut_off(other), get_distance(leaf, other)));
                loads.extend(
                    partner
                        .into_iter()
                        .flat_map(|partner| [[leaf, partner], [partner, leaf]])
                        .map(connect_leaves),
                );
            }
        }
        loads
    }

    /// Each round has at most one load of each rail, and none of its loads share a switch or a part of a host.
    fn pack_leaf_loads(&self, loads: Vec<LeafLoad>) -> Vec<Vec<LeafLoad>> {
        schedule::rounds(loads, |load| {
            let switches = self.routes.switches(load[0]).into_iter().flatten().map(Shared::Switch);
            let on_hosts = load
                .iter()
                .flatten()
                .flat_map(|&site| self.list_host_resources(site, self.options.rail_schedule));
            let shared = switches.chain(on_hosts).chain([Shared::Rail(self.sites[load[0][0]].rail)]);
            shared.map(|what| Need { what, room: 1 }).collect()
        })
    }

    fn create_leaf_task(&self, pair: Pair, repeat: u32) -> Task {
        let first = self.task(
            pair,
            self.stream(Operation::Write),
            &[LARGE_MESSAGE].into(),
            Length::Duration(LOAD_TIME),
            Phase::Survey,
        );
        self.repeated(&first, repeat)
    }

    /// The loads that run first, and those that follow unless the streams of the first collide.
    fn split_leaf_loads(&self, routing: Routing, mut loads: Vec<LeafLoad>) -> [Vec<LeafLoad>; 2] {
        match routing {
            Routing::Adaptive => return [loads, Vec::new()],
            Routing::Unknown => {}
            Routing::Hashed if loads.iter().any(|load| load.len() >= MIN_STREAMS_FOR_COLLISIONS) => {
                loads = loads.iter().cycle().take(loads.len().max(MIN_EVEN_LOAD_COUNT)).cloned().collect();
            }
            Routing::Hashed | Routing::Fixed => loads.clear(),
        }
        let rest = loads.split_off(TRIAL_LOAD_COUNT.min(loads.len()));
        [loads, rest]
    }

    pub(super) fn forecast_leaf_loads(&self) -> Option<Stage> {
        let routing = self.routes.map.get_routing();
        let [mut loads, rest] =
            self.split_leaf_loads(routing, self.list_leaf_loads(&Known::default(), false));
        loads.extend(rest.into_iter().filter(|_| routing == Routing::Unknown));
        let (connections, round_time) = (
            loads.iter().map(Vec::len).sum(),
            self.create_leaf_task(loads.first()?[0], 1).expected_time(&self.sites),
        );
        let rounds = self.pack_leaf_loads(loads).len();
        Some(Stage { name: STAGE, connections, rounds, expected: round_time * rounds as u32 })
    }
}

impl Runner<'_> {
    /// On Ethernet, this is also what tells hashed from adaptive routing.
    pub(super) fn load_uplinks(&mut self) {
        let routing = self.run.topology.routing;
        if routing == Routing::Fixed || self.plan.routes.map.graph().topology.switches.len() < 2 {
            return;
        }
        self.find_busy_uplinks();
        let loads = self
            .plan
            .list_leaf_loads(&self.known, self.can_read_data_counters() && routing != Routing::Hashed);
        let [first, rest] = self.plan.split_leaf_loads(routing, loads);
        self.run_leaf_loads(first);
        if rest.is_empty() || assess_load_balance(self.run) == LoadBalance::Colliding {
            return;
        }
        self.run_leaf_loads(rest);
        if routing == Routing::Hashed && !self.is_interrupted() {
            self.run.topology.routing = match assess_load_balance(self.run) {
                LoadBalance::Colliding => Routing::Hashed,
                LoadBalance::EvenWhenFull => Routing::Adaptive,
                LoadBalance::Even => Routing::Unknown,
            };
        }
    }

    /// Loads the leaf of each source against that of its target.
    pub(super) fn retest_leaves(&mut self, pairs: &[Pair]) {
        if pairs.is_empty() {
            return;
        }
        let (plan, leaves) = (self.plan, self.plan.list_leaves(&self.known));
        let get_key = |site: usize| (plan.sites[site].rail, plan.routes.map.get_switch(site));
        let find_leaf = |site: usize| leaves.iter().flatten().find(|leaf| get_key(leaf[0]) == get_key(site));
        let loads = pairs
            .iter()
            .filter_map(|&[source, target]| Some(connect_leaves([find_leaf(source)?, find_leaf(target)?])));
        self.run_leaf_loads(loads.unique().collect());
    }

    fn run_leaf_loads(&mut self, loads: Vec<LeafLoad>) {
        let (plan, sites) = (self.plan, loads.iter().flatten().flatten().copied().unique().collect_vec());
        if loads.is_empty() {
            return;
        }
        // Pairs that are known to fail must send too, for the counters to show where their data ends.
        let dead = std::mem::take(&mut self.known.dead);
        self.measure_congestion(&sites, |runner| {
            for round in plan.pack_leaf_loads(loads) {
                if runner.is_interrupted() {
                    return;
                }
                let mut tasks = Vec::new();
                for load in &round {
                    let repeat = *runner
                        .known
                        .leaf_load_counts
                        .entry(load[0])
                        .and_modify(|count| *count += 1)
                        .or_insert(1);
                    tasks.extend(load.iter().map(|&pair| plan.create_leaf_task(pair, repeat)));
                }
                let leaves =
                    round.iter().filter_map(|load| plan.routes.switches(load[0])).flatten().collect_vec();
                runner.run_counted_round(STAGE, &tasks, &leaves, |row| Row {
                    spec: TrafficSpec { test: Test::Bisection, mode: Some(Mode::Leaf), ..row.spec },
                    ..row
                });
                runner.known.dead.clear();
            }
        });
        self.known.dead = dead;
    }
}
