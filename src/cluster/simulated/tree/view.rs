//! What the stock tools and Slurm would tell of a tree. A fault that nothing shows is not in it.

use itertools::Itertools;

use super::Tree;
use crate::cluster::simulated::inventory;
use crate::cluster::simulated::scenario::ModelHost;
use crate::cluster::simulated::settings::State;
use crate::model::topology::{CounterReadings, ForwardingTable, Node};
use crate::model::{Counters, Guid, Topology};

const FIRST_SWITCH_GUID: u64 = 0x0002_c903_00f0_0000;
const GUID_STEP: u64 = 0x100;

impl Tree {
    pub(in crate::cluster::simulated) fn holds(&self, host: usize) -> bool {
        self.leaf_of[host].is_some()
    }

    /// As from `ibnetdiscover`, with a first reading of the counters.
    pub(in crate::cluster::simulated) fn add_cabling(&self, hosts: &[ModelHost], topology: &mut Topology) {
        for (place, switch) in self.switches.iter().enumerate() {
            let guid = Guid(self.first_guid() + GUID_STEP * place as u64);
            let lid = inventory::lid((hosts.len() + 1 + place) as u32, self.rail);
            let node = topology.add(Node::switch(&switch.name).with_guid(guid).with_lid(lid));
            node.counters = (self.counters(place, 0.0))
                .map(|(port, first)| (port, CounterReadings { first, ..CounterReadings::default() }))
                .collect();
            for &(host, port) in &switch.hosts {
                let (host, rail) = (&hosts[host], &hosts[host].rails[usize::from(self.rail)]);
                if rail.state == State::Down {
                    continue;
                }
                let name = format!("{} {}", host.name, rail.device);
                let guid = inventory::guid(rail, host.number, self.rail);
                topology.add(Node {
                    port_guid: Some(Guid(guid + u64::from(rail.cabled_port))),
                    lid: (rail.state == State::Active).then(|| inventory::lid(host.number, self.rail)),
                    device_id: rail.part_id.try_into().ok(),
                    ..Node::adapter(&name, rail.cabled_port).with_guid(Guid(guid))
                });
                topology.connect((&switch.name, port), (&name, rail.cabled_port), rail.lanes, rail.speed);
            }
        }
        for cable in self.cables.iter().filter(|cable| !cable.down) {
            let [low, high] = cable.ends.map(|end| (self.switches[end.switch].name.as_str(), end.port));
            topology.connect(low, high, cable.lanes, cable.speed);
        }
    }

    /// As from `topology.conf`, which knows no ports and no faults.
    pub(in crate::cluster::simulated) fn add_outline(&self, hosts: &[ModelHost], topology: &mut Topology) {
        for switch in &self.switches {
            topology.add(Node::switch(&switch.name));
            switch
                .hosts
                .iter()
                .for_each(|&(host, _)| topology.add_placement(&hosts[host].name, None, &switch.name));
        }
        for [low, high] in self.cables.iter().map(|cable| cable.ends.map(|end| end.switch)).dedup() {
            topology.add_join(&self.switches[low].name, &self.switches[high].name);
        }
    }

    pub(in crate::cluster::simulated) fn place_of(&self, switch: Guid) -> Option<usize> {
        Some((switch.0.checked_sub(self.first_guid())? / GUID_STEP) as usize)
            .filter(|&place| place < self.switches.len())
    }

    fn first_guid(&self) -> u64 {
        FIRST_SWITCH_GUID + (u64::from(self.rail) << 28)
    }

    /// As from `ibroute`.
    pub(in crate::cluster::simulated) fn forwarding_table(
        &self,
        switch: usize,
        hosts: &[ModelHost],
    ) -> ForwardingTable {
        let entries = hosts.iter().zip(self.table(switch));
        entries
            .filter_map(|(host, port)| Some((inventory::lid(host.number, self.rail), (*port)?.get())))
            .collect()
    }

    /// Of each port of the switch that counts errors, so long after the start.
    pub(in crate::cluster::simulated) fn counters(
        &self,
        switch: usize,
        seconds: f64,
    ) -> impl Iterator<Item = (u8, Counters)> {
        let own = self.errors.iter().filter(move |(socket, _)| socket.switch == switch);
        let read =
            own.map(move |(socket, [start, growth])| (socket.port, inventory::grown(start, growth, seconds)));
        read.filter(|(_, counters)| !counters.is_empty())
    }
}
