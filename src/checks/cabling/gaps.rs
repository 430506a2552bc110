//! What a topology leaves open: the checks that it cannot serve, and the ends that it does not know.

use std::collections::HashSet;

use itertools::Itertools;

use super::Rate;
use crate::base::groups::if_any;
use crate::base::prose::counted;
use crate::checks::NotChecked;
use crate::model::topology::{CountersRead, MatchIssue, SwitchMap};
use crate::model::{Endpoint, FindingId, LinkLayer, RunIndex, Topology};

/// Hosts on which the run and the topology do not agree.
pub(crate) enum Mismatch {
    Missing(Vec<String>),
    Ambiguous(Vec<String>),
    /// With the first one's LID in the dump, and now.
    LidChanged(Vec<String>, [u16; 2]),
    OtherCard(Vec<String>),
}

pub(crate) fn not_checked(topology: &Topology) -> Vec<NotChecked> {
    use FindingId::{CableDegraded, CableErrors, UplinkMissing};
    if topology.is_only_groups() {
        return Vec::new();
    }
    let no_cables = topology.cables.is_empty().then(|| "the topology lists no cables".to_owned());
    let unrated = topology.cables.iter().filter(|cable| Rate::of(cable).is_none()).count();
    let unrated = (unrated > 0).then(|| format!("the dump gives no rate for {}", counted(unrated, "cable")));
    let cut = topology.switches.iter().filter(|switch| switch.partly_known).count();
    let cut = (cut > 0).then(|| format!("the dump does not list every port of {cut} of the switches"));
    let counters = match topology.counters_read {
        CountersRead::Never if no_cables.is_some() => no_cables.clone(),
        CountersRead::Never => {
            Some("the switches' counters were not read; add two runs of ibqueryerrors".into())
        }
        CountersRead::Once => Some("the switches' counters were read only once".into()),
        CountersRead::SomeTwice => Some("only some ports' counters were read twice".into()),
        CountersRead::Twice => None,
    };
    let reasons = [
        (CableDegraded, no_cables.clone().or(unrated)),
        (CableErrors, counters),
        (UplinkMissing, no_cables.or(cut)),
    ];
    let unmet = |(id, reason): (FindingId, Option<String>)| {
        Some(NotChecked { id: id.name(), hosts: Vec::new(), reason: reason? })
    };
    reasons.into_iter().filter_map(unmet).collect()
}

/// Of the ends that were measured, or else of the active ports. Hosts in `ungrouped` are not reported as missing.
pub(crate) fn find_mismatches(index: &RunIndex, ungrouped: &HashSet<&String>) -> Vec<Mismatch> {
    let run = index.run;
    if run.rows.is_empty() {
        let active = run.hosts.iter().flat_map(|host| {
            let ports = host.fabric_ports().filter(|(card, port)| port.is_active() && !card.is_software());
            ports.map(|(card, port)| host.build_endpoint(card, port))
        });
        let active = active.collect_vec();
        let ends = active.iter().collect_vec();
        of_ends(&SwitchMap::new(&run.topology, &run.hosts, &ends), &ends, &HashSet::new())
    } else {
        of_ends(&index.switches, &index.endpoints.iter().map(|end| &*end.endpoint).collect_vec(), ungrouped)
    }
}

fn of_ends(map: &SwitchMap, ends: &[&Endpoint], ungrouped: &HashSet<&String>) -> Vec<Mismatch> {
    let placed = (0..ends.len()).filter(|at| map.get_switch(*at).is_some());
    let placed: HashSet<_> = placed.map(|at| &ends[at].host).collect();
    let hosts = |is_meant: &dyn Fn(&Endpoint, &MatchIssue) -> bool| {
        let meant =
            map.unmatched().iter().filter(|(at, why)| !ends[*at].host.is_empty() && is_meant(ends[*at], why));
        if_any(meant.map(|(at, _)| &ends[*at].host).unique().cloned().collect())
    };
    // Nobody expects a host's Ethernet port in a dump of its InfiniBand fabric.
    let is_missed = |end: &Endpoint| {
        !ungrouped.contains(&end.host)
            && (end.link_layer != Some(LinkLayer::Ethernet) || !placed.contains(&end.host))
    };
    let lids = map.unmatched().iter().find_map(|(_, why)| match *why {
        MatchIssue::LidChanged { dumped, now } => Some([dumped, now]),
        _ => None,
    });
    let moved = hosts(&|_, why| matches!(why, MatchIssue::LidChanged { .. })).zip(lids);
    let found = [
        hosts(&|_, why| matches!(why, MatchIssue::OtherAdapter { .. })).map(Mismatch::OtherCard),
        moved.map(|(hosts, lids)| Mismatch::LidChanged(hosts, lids)),
        hosts(&|end, why| *why == MatchIssue::Missing && is_missed(end)).map(Mismatch::Missing),
        hosts(&|_, why| matches!(why, MatchIssue::Ambiguous { .. })).map(Mismatch::Ambiguous),
    ];
    found.into_iter().flatten().collect()
}
