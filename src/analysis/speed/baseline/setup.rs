//! What has changed about hosts and cables since the baseline, which is the first lead to a regression.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use crate::base::groups::{grouped, unordered};
use crate::model::{Cable, DeviceLocation, EndpointId, Host, RunIndex};

#[derive(Default)]
pub(crate) struct SetupChanges {
    /// What it is, its value before and now, and where.
    pub settings: Vec<(&'static str, [String; 2], Vec<DeviceLocation>)>,
    /// Those that both runs know, and that are the same everywhere.
    pub same: Vec<&'static str>,
    /// Cables between switches as they were and as they are, where that differs.
    pub cables: Vec<[Option<Cable>; 2]>,
}

fn list_settings(
    index: &RunIndex,
    hosts: &HashMap<&String, &Host>,
    id: EndpointId,
) -> [(&'static str, Option<String>); 9] {
    let end = index.get_endpoint(id);
    let host = hosts.get(&end.host);
    let link = host.and_then(|host| {
        host.ports()
            .find(|(card, port)| Some((card.name.as_str(), Some(port.port))) == end.adapter_and_port())
    });
    let socket = index.switches.get_attachment(id).map(|(switch, port)| {
        index.switches.get_switch_name(switch).to_owned()
            + &port.map(|port| format!(" port {port}")).unwrap_or_default()
    });
    [
        ("firmware", end.firmware.clone()),
        ("driver", link.and_then(|(card, _)| card.driver_version.clone())),
        ("kernel", host.and_then(|host| host.system.kernel.clone())),
        ("libibverbs", host.and_then(|host| host.system.libibverbs.clone())),
        ("link rate", end.link_gbps.map(|gbps| format!("{gbps:.0} Gb/s"))),
        ("PCIe link", link.and_then(|(card, _)| card.pcie.slowest()).map(|slot| slot.to_string())),
        ("MTU", link.and_then(|(_, port)| port.active_mtu).map(|mtu| mtu.to_string())),
        ("CPU governor", host.map(|host| host.system.governors.join(" ")).filter(|names| !names.is_empty())),
        ("cabling", socket),
    ]
}

/// At these ends of the new run.
pub(super) fn find_setup_changes(
    now: &RunIndex,
    before: &RunIndex,
    counterparts: &[Option<EndpointId>],
    ends: &BTreeSet<EndpointId>,
) -> SetupChanges {
    let [old_hosts, new_hosts] =
        [before, now].map(|index| index.run.hosts.iter().map(|host| (&host.name, host)).collect());
    let mut known = Vec::new();
    for &id in ends {
        let Some(old) = counterparts[id] else { continue };
        let both = list_settings(before, &old_hosts, old).into_iter().zip(list_settings(now, &new_hosts, id));
        known.extend(both.filter_map(|((what, old), (_, new))| Some((what, [old?, new?], id))));
    }
    let (same, different): (Vec<_>, Vec<_>) = known.into_iter().partition(|(_, [old, new], _)| old == new);
    let alike = grouped(different, |(what, values, _)| (*what, values.clone())).into_iter();
    let settings = alike
        .map(|((what, values), each)| (what, values, now.get_locations(each.iter().map(|it| it.2))))
        .collect_vec();
    let same =
        same.iter().map(|it| it.0).unique().filter(|what| settings.iter().all(|it| it.0 != *what)).collect();
    SetupChanges { settings, same, cables: find_cable_changes(before, now) }
}

fn find_cable_changes(before: &RunIndex, now: &RunIndex) -> Vec<[Option<Cable>; 2]> {
    let [old, new] = [before, now].map(|index| {
        let topology = &index.run.topology;
        let switches: BTreeSet<_> = topology.switches.iter().map(|switch| &switch.name).collect();
        let uplinks =
            topology.cables.iter().filter(|cable| cable.ends.iter().all(|end| switches.contains(&end.node)));
        uplinks.map(|cable| (unordered(cable.ends.each_ref()), cable)).collect::<BTreeMap<_, _>>()
    });
    // A run without cables knows nothing of them.
    let all = old.keys().chain(new.keys()).unique().filter(|_| !old.is_empty() && !new.is_empty());
    let both = all.map(|ends| [&old, &new].map(|cables| cables.get(ends).map(|&cable| cable.clone())));
    both.filter(|states| {
        !states.iter().map(|it| it.as_ref().map(|cable| (cable.lanes, cable.speed))).all_equal()
    })
    .collect()
}
