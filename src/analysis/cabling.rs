//! Joins what the switches show to what the hosts and the traffic show.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::{DraftFinding, Evidence, Note};
use crate::checks::cabling::{CablingFault, MisplacedRail, faults, find_mismatches};
use crate::model::FindingId::*;
use crate::model::topology::{Attachment, Cable, SwitchMap};
use crate::model::{Component, DeviceLocation, Fact, FindingId, Run, RunIndex, Scope};

/// What a host's own port shows of its cable, and the id under which a switch would show the same.
const SWITCH_SIDE_IDS: [(FindingId, FindingId); 6] = [
    (BitErrors, BitErrors),
    (WeakLight, WeakLight),
    (LinkWidthDegraded, CableDegraded),
    (LinkSpeedDegraded, CableDegraded),
    (PhysicalErrors, CableErrors),
    (LinkFlapping, CableErrors),
];
/// These are about a host's link too, but the card or the host may as well be at fault.
const ENDPOINT_IDS: [FindingId; 4] = [NoActivePort, RailMissing, SlowHost, HostBroken];

/// Adds switch ports to the findings about hosts' links, and adds to `readings` the faults that they do not show.
pub(crate) fn add<'a>(
    index: &RunIndex,
    scope: Scope,
    verdicts: &mut [DraftFinding],
    readings: &mut Vec<DraftFinding<'a>>,
) {
    if index.run.topology.is_empty() {
        return;
    }
    let sockets = SwitchPortMap::new(index);
    verdicts.iter_mut().for_each(|finding| sockets.add_attachments(&mut finding.fact));
    readings.iter_mut().for_each(|finding| sockets.add_attachments(&mut finding.fact));

    let reported = readings.iter().flat_map(|DraftFinding { fact, .. }| {
        get_switch_side_id(fact.id)
            .into_iter()
            .flat_map(|id| fact.cables.iter().map(move |it| (id, it.clone())))
    });
    let reported: HashSet<(FindingId, Cable)> = reported.collect();
    let is_reported = |fault: &CablingFault| {
        let cables = fault.cables();
        !cables.is_empty() && cables.into_iter().all(|it| reported.contains(&(fault.id(), it.clone())))
    };
    let asked_for = index.all_hosts();
    let is_in_scope = |fault: &CablingFault| {
        scope == Scope::Everything || fault.host().is_none_or(|it| asked_for.contains(it))
    };
    let new = faults(index.run).into_iter().filter(|fault| !is_reported(fault) && is_in_scope(fault));
    // Those of one id stay together, and the worst of them is the one to start with.
    let new = new.sorted_by(|a, b| a.id().cmp(&b.id()).then(b.loss_pct().total_cmp(&a.loss_pct())));
    readings.extend(
        new.map(|fault| DraftFinding::new(sockets.build_fact(&fault), Evidence::Cabling(Box::new(fault)))),
    );
}

/// Reports endpoints that do not match the topology, except hosts that `earlier` already lists as ungrouped.
pub(super) fn describe_mismatches(index: &RunIndex, earlier: &[Note]) -> Vec<Note> {
    let ungrouped = earlier.iter().flat_map(|remark| match remark {
        Note::Ungrouped(hosts) => hosts.as_slice(),
        _ => &[],
    });
    find_mismatches(index, &ungrouped.collect()).into_iter().map(Note::Mismatch).collect()
}

fn get_switch_side_id(id: FindingId) -> Option<FindingId> {
    SWITCH_SIDE_IDS.iter().find(|(own, _)| *own == id).map(|(_, other)| *other)
}

/// By host, where each of its ports is plugged in, and by which cable.
pub(crate) struct SwitchPortMap(HashMap<String, Vec<(Attachment, Option<Cable>)>>);

impl SwitchPortMap {
    pub fn new(index: &RunIndex) -> Self {
        let get_socket = |map: &SwitchMap, end: usize, location: DeviceLocation| {
            let (switch, port) = map.get_attachment(end)?;
            let attachment =
                Attachment { location, switch: map.get_switch_name(switch).to_owned(), port: port.cloned() };
            Some((attachment, map.get_host_cable(end).map(|cable| map.get_cable(cable))))
        };
        let list_sockets = |run: &Run| {
            let ports = run.ports();
            let map = SwitchMap::new(&run.topology, &run.hosts, &ports.iter().collect_vec());
            let sockets = ports
                .iter()
                .enumerate()
                .filter_map(|(at, end)| get_socket(&map, at, DeviceLocation::from_endpoint(end)));
            sockets.collect_vec()
        };
        let measured = (0..index.endpoints.len())
            .filter_map(|id| get_socket(&index.switches, id, index.get_location(id)));
        let mut by_host = list_sockets(index.run)
            .into_iter()
            .chain(measured)
            .into_group_map_by(|(it, _)| it.location.host.clone());
        // A link that is down is in no topology, so the baseline tells where it was plugged in.
        for (attachment, cable) in index.config.baseline.iter().flat_map(|baseline| list_sockets(baseline)) {
            let sockets = by_host.entry(attachment.location.host.clone()).or_default();
            if sockets.iter().all(|(known, _)| !known.location.overlaps(&attachment.location)) {
                sockets.push((attachment, cable));
            }
        }
        Self(by_host)
    }

    /// Where a card or a port is plugged in, if that is one switch port.
    pub fn find_attachment(&self, location: &DeviceLocation) -> Option<&Attachment> {
        let own = self.0.get(&location.host).filter(|_| location.adapter.is_some())?.iter().map(|(it, _)| it);
        own.filter(|it| it.location.overlaps(location))
            .unique_by(|it| (&it.switch, &it.port))
            .exactly_one()
            .ok()
    }

    fn add_attachments(&self, fact: &mut Fact) {
        let is_the_cables_fault = get_switch_side_id(fact.id).is_some();
        if !is_the_cables_fault && !ENDPOINT_IDS.contains(&fact.id) {
            return;
        }
        // Where a card is missing, the ports of the others say nothing.
        let is_a_port = |location: &&DeviceLocation| {
            location.adapter.is_some() || !matches!(fact.id, NoActivePort | RailMissing)
        };
        let find_at_location = |location: &'_ DeviceLocation| {
            let all = self.0.get(&location.host).into_iter().flatten();
            all.filter(|(it, _)| it.location.overlaps(location)).collect_vec()
        };
        let found = fact.locations.iter().filter(is_a_port).flat_map(find_at_location);
        let found = found.unique_by(|(it, _)| (&it.location.host, &it.switch, &it.port)).collect_vec();
        fact.attachments = found.iter().map(|(attachment, _)| attachment.clone()).collect();
        if is_the_cables_fault && fact.is_serious() {
            fact.cables = found.iter().filter_map(|(_, cable)| cable.clone()).collect();
        }
    }

    fn build_fact(&self, fault: &CablingFault) -> Fact {
        let cables = fault.cables().into_iter().cloned().collect_vec();
        let locations = fault.host().map_or_else(Vec::new, |host| self.find_locations(host, &cables));
        let mut fact = Fact { cables, ..Fact::new(fault.id(), fault.severity(), locations) };
        match fault {
            CablingFault::Degraded(fault) => fact.effect_pct = Some(fault.loss_pct()),
            CablingFault::UplinkMissing(fault) => {
                fact.switches = vec![fault.switch.clone()];
                fact.gaps =
                    fault.shortfalls.iter().map(|it| [fault.switch.clone(), it.neighbour.clone()]).collect();
            }
            CablingFault::RailMiscabled(fault) if fact.cables.is_empty() => {
                let attachment = |rail: &MisplacedRail| Attachment {
                    location: DeviceLocation::for_host(&fault.host),
                    switch: rail.switch.clone(),
                    port: rail.port.clone(),
                };
                fact.attachments = fault.rails.iter().map(attachment).collect();
            }
            CablingFault::Errors(fault) if fault.cable.is_none() => {
                fact.switches = fault.ends.iter().map(|it| it.end.node.clone()).collect();
            }
            // It shows that the state of a cable is unknown, and not that the cable is bad.
            CablingFault::Port(fault) if fault.id == CounterSaturated => {
                fact.component = Some(Component::Setting(fault.id))
            }
            CablingFault::Port(fault) if fact.cables.is_empty() => {
                fact.switches = fault.ports.iter().map(|it| it.end.node.clone()).unique().collect();
            }
            CablingFault::Errors(_) | CablingFault::Port(_) | CablingFault::RailMiscabled(_) => {}
        }
        fact
    }

    /// The host's ports on these cables, or the whole host where the run does not know them.
    fn find_locations(&self, host: &str, cables: &[Cable]) -> Vec<DeviceLocation> {
        let own = self.0.get(host).map_or(&[][..], Vec::as_slice);
        let on = |cable: &Cable| own.iter().find(|(_, plugged)| plugged.as_ref() == Some(cable));
        let ports =
            cables.iter().filter_map(on).map(|(attachment, _)| attachment.location.clone()).collect_vec();
        if ports.is_empty() { vec![DeviceLocation::for_host(host)] } else { ports }
    }
}
