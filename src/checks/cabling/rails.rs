//! Hosts whose rails go to other switches than those of their neighbours.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Fabric, MisplacedRail, RailMiscabled};
use crate::model::topology::{CableId, SwitchId, SwitchPort};

/// One device of one host, on its switch.
struct Rail<'a> {
    host: &'a str,
    device: String,
    switch: SwitchId,
    port: Option<SwitchPort>,
    cable: Option<CableId>,
}

/// The switch of each device.
type Layout<'a> = BTreeMap<&'a str, SwitchId>;

/// The sources name devices differently, so each is compared only with itself. The inventory's names come first.
pub(super) fn find(fabric: &Fabric) -> Vec<RailMiscabled> {
    let sources = [of_inventory(fabric), of_cables(fabric), of_placements(fabric)];
    let faults = sources.iter().flat_map(|rails| analyze(fabric, rails));
    faults.unique_by(|fault| fault.host.clone()).sorted_by(|a, b| a.host.cmp(&b.host)).collect()
}

fn of_inventory<'a>(fabric: &Fabric<'a>) -> Vec<Rail<'a>> {
    let rails = fabric.ends.iter().enumerate().filter_map(|(at, end)| {
        let (switch, port) = fabric.map.get_attachment(at)?;
        let (device, cable) = (end.device.clone()?, fabric.map.get_host_cable(at));
        // A source that gives no port may only have placed the host as a whole.
        Some(Rail { host: &end.host, device, switch, port: Some(port?.clone()), cable })
    });
    rails.collect()
}

fn of_cables<'a>(fabric: &Fabric<'a>) -> Vec<Rail<'a>> {
    let rails = fabric.graph.topology.adapters.iter().enumerate().filter_map(|(at, adapter)| {
        let (plug, (_, device)) = (fabric.graph.get_host_port(at)?, adapter.host_and_device()?);
        Some(Rail {
            host: fabric.hosts.get(&plug.cable)?,
            device: if adapter.port > Some(1) {
                format!("{device}:{}", adapter.port?)
            } else {
                device.to_owned()
            },
            switch: plug.switch,
            port: Some(SwitchPort::Number(plug.port)),
            cable: Some(plug.cable),
        })
    });
    rails.collect()
}

/// LLDP also shows each host's management network, whose switches need not line up with the fabric's. So of its
/// interfaces only those named like most of the host's count, and only where no inventory says which are rails.
fn of_placements<'a>(fabric: &Fabric<'a>) -> Vec<Rail<'a>> {
    let placements =
        fabric.graph.topology.placements.iter().filter(|it| it.port.is_none() || fabric.ends.is_empty());
    let mut rails = placements
        .filter_map(|it| {
            let (device, switch) = (it.device.clone()?, fabric.graph.find_switch(&it.switch)?);
            Some(Rail { host: &it.host, device, switch, port: it.port.clone(), cable: None })
        })
        .collect_vec();
    let family = |rail: &Rail<'a>| (rail.host, rail.device.replace(|c: char| c.is_ascii_digit(), ""));
    let (families, totals) = (rails.iter().counts_by(family), rails.iter().counts_by(|rail| rail.host));
    rails.retain(|rail| rail.port.is_none() || 2 * families[&family(rail)] > totals[rail.host]);
    rails
}

fn analyze(fabric: &Fabric, rails: &[Rail]) -> Vec<RailMiscabled> {
    let by_host = rails.iter().into_group_map_by(|rail| rail.host);
    let mut layouts = BTreeMap::<Layout, Vec<&str>>::new();
    for (host, rails) in &by_host {
        let layout: Layout = rails.iter().map(|rail| (rail.device.as_str(), rail.switch)).collect();
        // A device that comes twice means that several hosts go by one name.
        if layout.len() > 1 && layout.len() == rails.len() {
            layouts.entry(layout).or_default().push(host);
        }
    }
    let common = layouts.iter().filter(|(_, hosts)| hosts.len() > 1);
    let by_switch =
        common.flat_map(|it| it.0.values().unique().map(move |switch| (*switch, it))).into_group_map();

    let mut faults = Vec::new();
    for (own, hosts) in &layouts {
        let near = own.values().unique().filter_map(|switch| by_switch.get(switch)).flatten();
        let usual =
            near.filter(|(other, many)| many.len() >= 2 * hosts.len() && overlap(own, other).is_some());
        let Some((usual, neighbours)) = usual.max_by_key(|(other, many)| (overlap(own, other), many.len()))
        else {
            continue;
        };
        let moved = own.iter().filter(|(device, switch)| usual[*device] != **switch).collect_vec();
        // The switch carries another rail, and this one of no host that is cabled the usual way.
        let crosses_rails = |(device, switch): &(&&str, &SwitchId)| {
            let mut theirs =
                by_switch.get(*switch).into_iter().flatten().filter(|it| it.1.len() > hosts.len()).peekable();
            theirs.peek().is_some() && theirs.all(|(other, _)| other.get(**device) != Some(*switch))
        };
        // Where a switch is full, the last hosts spill over to the next, together or with half of their rails.
        let is_lone_stray = hosts.len() == 1 && (moved.len() == 1 || 2 * moved.len() < own.len());
        if moved.is_empty() || !(is_lone_stray || moved.iter().any(crosses_rails)) {
            continue;
        }
        let is_swapped = own.values().sorted().eq(own.keys().map(|device| &usual[device]).sorted());
        let neighbours = neighbours.iter().map(|host| (*host).to_owned()).sorted().collect_vec();
        for host in hosts {
            let wrong = by_host[host].iter().filter(|rail| usual[rail.device.as_str()] != rail.switch);
            let rails = wrong.sorted_by_key(|rail| &rail.device).map(|rail| MisplacedRail {
                device: rail.device.clone(),
                switch: fabric.map.get_switch_name(rail.switch).to_owned(),
                port: rail.port.clone(),
                cable: rail.cable.map(|cable| fabric.map.get_cable(cable)),
                usual_switch: fabric.map.get_switch_name(usual[rail.device.as_str()]).to_owned(),
            });
            let (host, neighbours) = ((*host).to_owned(), neighbours.clone());
            faults.push(RailMiscabled { host, rails: rails.collect(), neighbours, is_swapped });
        }
    }
    faults
}

/// How many of a host's rails are on the other hosts' switches, if those are of its sort and that is at least half.
fn overlap(own: &Layout, other: &Layout) -> Option<usize> {
    let is_same_sort = 2 * own.len() > other.len() && own.keys().all(|device| other.contains_key(device));
    let shared = own.values().filter(|switch| other.values().contains(switch)).count();
    (is_same_sort && 2 * shared >= own.len()).then_some(shared)
}
