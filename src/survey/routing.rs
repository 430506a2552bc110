//! Finds out how the switches route: from the adapters, or else by comparing data counters with the tables.

use std::time::Duration;

use itertools::Itertools;

use super::diagnose::SMALL;
use super::pairs::{Pair, by_rail};
use super::plan::Plan;
use super::runner::Runner;
use super::site::Site;
use super::{Length, coverage};
use crate::model::topology::{DataCounters, Graph};
use crate::model::{LARGE_MESSAGE, LinkLayer, Operation, Phase, Routing, Row, Topology};

const PROBE_TIME: Duration = Duration::from_millis(50);
/// Counters that show less of the probe's bytes than this do not count traffic, and are no evidence.
const MIN_COUNTED_SHARE: f64 = 0.5;
/// One uplink carries at least this share of the counted bytes if the probe took one path.
const MIN_SINGLE_PATH_SHARE: f64 = 0.9;

/// What is known without traffic. Ethernet switches hash unless a load shows otherwise.
pub(super) fn read_routing(topology: &Topology, sites: &[Site], service_level: u8) -> Routing {
    let on_infiniband =
        sites.iter().filter(|site| site.port.link_layer == Some(LinkLayer::InfiniBand)).collect_vec();
    let mask = on_infiniband.iter().filter_map(|site| site.port.adaptive_service_levels).reduce(|a, b| a | b);
    let has_one_path = || {
        let graph = Graph::new(topology);
        // The switches and their cables form a tree.
        let link_count: usize = graph.switches().map(|switch| graph.get_egresses(switch).len()).sum();
        !topology.cables.is_empty()
            && link_count / 2 < topology.switches.len()
            && topology.switches.iter().all(|switch| !switch.partly_known)
            && graph.switches().all(|switch| {
                graph.switches().take(1).all(|first| graph.get_distance(switch, first).is_some())
            })
    };
    match mask.or(topology.adaptive_service_levels) {
        _ if on_infiniband.is_empty() && sites.iter().any(Site::speaks_roce) => Routing::Hashed,
        Some(mask) => Routing::from_mask(mask, service_level),
        None if has_one_path() => Routing::Fixed,
        None => Routing::Unknown,
    }
}

/// `uplinks` are the counter deltas of a leaf whose table sends all `sent_bytes` by `table_port`.
fn infer_routing(uplinks: &DataCounters, table_port: u8, sent_bytes: f64) -> Routing {
    let counted_bytes: f64 = uplinks.values().map(|data| data.sent_bytes as f64).sum();
    let only_port =
        uplinks.iter().find(|(_, data)| data.sent_bytes as f64 >= MIN_SINGLE_PATH_SHARE * counted_bytes);
    match only_port {
        _ if sent_bytes == 0.0 || counted_bytes < MIN_COUNTED_SHARE * sent_bytes => Routing::Unknown,
        Some((&port, _)) if port == table_port => Routing::Fixed,
        Some(_) => Routing::Hashed,
        None => Routing::Adaptive,
    }
}

impl Runner<'_> {
    /// Two streams to one target overfill the uplink in the table, so a switch that can divert them does.
    pub(super) fn probe_routing(&mut self) {
        let plan @ Plan { routes, .. } = self.plan;
        if self.run.topology.routing != Routing::Unknown
            || !plan.can_read_switches
            || !routes.map.has_tables()
        {
            return;
        }
        self.find_busy_uplinks();
        let Some(pairs) = self.select_routing_probe() else { return };
        let (Some(leaf), Some(route)) =
            (routes.map.get_switch(pairs[0][0]), routes.map.find_route(pairs[0][0], pairs[0][1]))
        else {
            return;
        };
        let create_task = |pair| {
            plan.task(
                pair,
                plan.stream(Operation::Write),
                &[LARGE_MESSAGE].into(),
                Length::Duration(PROBE_TIME),
                Phase::Survey,
            )
        };
        let (tasks, first_row) = (pairs.into_iter().map(create_task).collect_vec(), self.run.rows.len());
        let round =
            self.run_counted_round("probing", &tasks, &[leaf], |row| Row { phase: Phase::Probe, ..row });
        let sent_bytes = self.run.rows[first_row..].iter().filter_map(|row| row.iterations).sum::<u64>()
            as f64
            * LARGE_MESSAGE.0 as f64;
        if let Some(uplinks) = self.run.topology.switches[leaf.0].data_counters.get(&round) {
            self.run.topology.routing =
                infer_routing(uplinks, routes.map.graph().get_ingress_port(route[0].reverse()), sent_bytes);
        }
        if self.run.topology.routing == Routing::Fixed {
            self.run.about.notes.extend(coverage::note(&plan.pairs, routes, plan.has_widest_coverage()));
        }
    }

    /// Up to two sources on a leaf with several uplinks, and one target on another leaf that they are known to reach.
    fn select_routing_probe(&self) -> Option<Vec<Pair>> {
        let Plan { sites, routes, pairs, .. } = self.plan;
        let is_usable = self.plan.find_loadable_sites(&self.known, SMALL);
        let is_suitable = |&pair: &Pair| {
            pair.iter().all(|&site| is_usable[site])
                && !self.known.is_dead(pair, None, LARGE_MESSAGE)
                && routes.has_known_route(pair)
                && routes
                    .switches(pair)
                    .is_some_and(|[from, to]| routes.map.graph().get_egresses_towards(from, to).count() > 1)
        };
        let [source, target] = pairs.iter().copied().find(is_suitable)?;
        let is_neighbour = |&site: &usize| {
            site != source && is_usable[site] && routes.map.get_switch(site) == routes.map.get_switch(source)
        };
        let neighbour =
            by_rail(sites).into_iter().find(|rail| rail.contains(&source))?.into_iter().find(is_neighbour);
        Some([source].into_iter().chain(neighbour).map(|source| [source, target]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::topology::PortData;

    #[test]
    fn counters_are_evidence_only_if_they_show_the_probe() {
        let infer = |bytes: [u64; 2]| {
            let uplinks = (21..)
                .zip(bytes)
                .map(|(port, sent_bytes)| (port, PortData { sent_bytes, received_bytes: 0 }));
            infer_routing(&uplinks.collect(), 21, 1000.0)
        };
        let routings = [[1020, 5], [5, 1020], [600, 420], [8, 0], [0, 0]].map(infer);
        assert_eq!(
            routings,
            [Routing::Fixed, Routing::Hashed, Routing::Adaptive, Routing::Unknown, Routing::Unknown]
        );
    }
}
