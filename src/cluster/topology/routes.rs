//! Which forwarding tables the routes between some ports need. Each table read tells which switches come next.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use crate::model::topology::{ForwardingTable, Node};
use crate::model::{Guid, Topology};

/// Fills in the tables of the switches on the routes between the ports. `read` is given some switches of one subnet
/// and the lowest and highest LID of interest. It gives a table for each, empty if that could not be read.
pub(in crate::cluster) fn follow_routes(
    topology: &mut Topology,
    ports: &[Guid],
    mut read: impl FnMut(&[&Node], [u16; 2]) -> Vec<ForwardingTable>,
) {
    let neighbours = neighbours(topology);
    let mut was_read = vec![false; topology.switches.len()];
    for targets in targets_by_subnet(topology, &neighbours, ports) {
        let Some(range) = targets.iter().map(|&(lid, _)| lid).minmax().into_option() else { continue };
        // By switch: the targets whose traffic has reached it, and those that have only just done so.
        let mut reached: Vec<Vec<bool>> = vec![Vec::new(); topology.switches.len()];
        let mut wave: BTreeMap<usize, Vec<u32>> = BTreeMap::new();
        for leaf in targets.iter().map(|&(_, leaf)| leaf).unique() {
            reached[leaf] = vec![true; targets.len()];
            wave.insert(leaf, (0..targets.len() as u32).collect());
        }
        while !wave.is_empty() {
            let new = wave.keys().copied().filter(|&switch| !was_read[switch]).collect_vec();
            let tables =
                read(&new.iter().map(|&switch| &topology.switches[switch]).collect_vec(), range.into());
            for (switch, table) in new.into_iter().zip(tables) {
                (topology.switches[switch].table, was_read[switch]) = (table, true);
            }
            for (switch, arrived) in std::mem::take(&mut wave) {
                for target in arrived {
                    let port = topology.switches[switch].table.get_port(targets[target as usize].0);
                    let Some(&next) = port.and_then(|port| neighbours[switch].get(&port)) else { continue };
                    reached[next].resize(targets.len(), false);
                    if !std::mem::replace(&mut reached[next][target as usize], true) {
                        wave.entry(next).or_default().push(target);
                    }
                }
            }
        }
    }
}

fn places(topology: &Topology) -> HashMap<&str, usize> {
    topology.switches.iter().map(|switch| switch.name.as_str()).zip(0..).collect()
}

/// By switch and port: the switch at the far end.
fn neighbours(topology: &Topology) -> Vec<BTreeMap<u8, usize>> {
    let (places, mut neighbours) = (places(topology), vec![BTreeMap::new(); topology.switches.len()]);
    for cable in &topology.cables {
        if let [Some(&one), Some(&other)] = cable.ends.each_ref().map(|end| places.get(end.node.as_str())) {
            neighbours[one].insert(cable.ends[0].port, other);
            neighbours[other].insert(cable.ends[1].port, one);
        }
    }
    neighbours
}

/// The LID and the switch of each port. Subnets are kept apart, as they use the same LIDs.
fn targets_by_subnet(
    topology: &Topology,
    neighbours: &[BTreeMap<u8, usize>],
    ports: &[Guid],
) -> Vec<Vec<(u16, usize)>> {
    let (places, wanted) = (places(topology), HashSet::<&Guid>::from_iter(ports));
    let lids: HashMap<(&str, u8), u16> = (topology.adapters.iter())
        .filter(|adapter| adapter.port_guid.is_some_and(|guid| wanted.contains(&guid)))
        .filter_map(|adapter| {
            Some(((adapter.name.as_str(), adapter.port?), adapter.lid.filter(|&lid| lid > 0)?))
        })
        .collect();
    let targets = topology.cables.iter().filter_map(|cable| {
        let [switch, adapter] = &cable.ends;
        Some((*lids.get(&(adapter.node.as_str(), adapter.port))?, *places.get(switch.node.as_str())?))
    });
    let (mut subnets, mut subnet_of) = (Vec::<Vec<_>>::new(), vec![None; neighbours.len()]);
    for (lid, leaf) in targets {
        let subnet = subnet_of[leaf].unwrap_or(subnets.len());
        subnets.resize(subnets.len().max(subnet + 1), Vec::new());
        subnets[subnet].push((lid, leaf));
        let mut found = vec![leaf];
        while let Some(switch) = found.pop() {
            if subnet_of[switch].replace(subnet).is_none() {
                found.extend(neighbours[switch].values());
            }
        }
    }
    subnets
}
