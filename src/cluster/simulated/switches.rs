//! A simulated cluster's answers about its switches.

use super::Simulated;
use super::settings::Rail;
use super::tree::Tree;
use crate::cluster::topology::{Fetched, Switches, Tool, Unread, Why, follow_routes};
use crate::model::topology::{CountersRead, DataCounters, Node};
use crate::model::{Guid, Host, LinkLayer, Topology};

impl Simulated {
    /// The adapters by which the chosen hosts hang on the tree of a rail.
    fn adapters_on(&self, rail: usize, link_layer: LinkLayer) -> impl Iterator<Item = &Rail> {
        let on_tree = self.chosen.iter().filter(move |&&host| self.scenario.trees[rail].holds(host));
        on_tree
            .map(move |&host| &self.scenario.hosts[host].rails[rail])
            .filter(move |own| own.link_layer == link_layer)
    }

    fn find(&self, switch: &Node) -> Option<(&Tree, usize)> {
        self.scenario.trees.iter().find_map(|tree| Some((tree, tree.place_of(switch.guid?)?)))
    }
}

impl Switches for Simulated {
    fn cabling(&self, _hosts: &[Host]) -> Fetched {
        let mut fetched = Fetched::default();
        for (rail, tree) in self.scenario.trees.iter().enumerate() {
            let adapters = || self.adapters_on(rail, LinkLayer::InfiniBand);
            if adapters().any(|adapter| adapter.denied.iter().all(|denied| denied != "umad")) {
                tree.add_cabling(&self.scenario.hosts, &mut fetched.topology);
            } else if adapters().next().is_some() {
                fetched.unread.push(Unread { tool: Tool::Ibnetdiscover, host: None, why: Why::NoAccess });
            }
        }
        fetched
    }

    fn routes(&self, mut topology: Topology, ports: &[Guid]) -> Fetched {
        let table = |switch: &&Node| {
            let hashed_or_unknown = Default::default;
            let found = self.find(switch).filter(|(tree, _)| !tree.is_hashed());
            found.map_or_else(hashed_or_unknown, |(tree, place)| {
                tree.forwarding_table(place, &self.scenario.hosts)
            })
        };
        follow_routes(&mut topology, ports, |switches, _| switches.iter().map(table).collect());
        topology.into()
    }

    /// Each reading is at least a second after the last.
    fn second_reading(&self, mut topology: Topology) -> Fetched {
        if !topology.cables.is_empty() {
            topology.counters_read = CountersRead::Twice;
        }
        for switch in &mut topology.switches {
            let Some((tree, place)) = self.find(switch) else { continue };
            for (&port, readings) in &mut switch.counters {
                let seconds = (readings.seconds.unwrap_or(0.0) + 1.0).max(self.scenario.clock.seconds());
                readings.second = tree.counters(place, seconds).find(|own| own.0 == port).map(|own| own.1);
                readings.seconds = Some(seconds);
            }
        }
        topology.into()
    }

    fn read_data_counters(&self, ports: &[(&Node, Vec<u8>)]) -> Vec<Result<DataCounters, Unread>> {
        let (hosts, now) = (&self.scenario.hosts, self.scenario.clock.seconds());
        let read = |(node, ports): &(&Node, Vec<u8>)| {
            let (tree, switch) =
                self.find(node).ok_or(Unread { tool: Tool::Perfquery, host: None, why: Why::Incomplete })?;
            Ok(ports
                .iter()
                .filter_map(|&port| Some((port, tree.read_data_counters(switch, port, hosts, now)?)))
                .collect())
        };
        ports.iter().map(read).collect()
    }

    /// Slurm knows one switch for each host, so only the first rail's.
    fn slurm_topology(&self) -> Topology {
        let mut topology = Topology::default();
        let is_on_ethernet = |_: &&Tree| self.adapters_on(0, LinkLayer::Ethernet).next().is_some();
        if let Some(tree) = self.scenario.trees.first().filter(is_on_ethernet) {
            tree.add_outline(&self.scenario.hosts, &mut topology);
        }
        topology
    }

    fn neighbours(&self, _hosts: &[Host]) -> Fetched {
        Fetched::default()
    }
}
