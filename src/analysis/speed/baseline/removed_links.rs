//! Switches, and cables between switches, that the baseline had and this run lacks.

use std::collections::HashSet;

use crate::analysis::{DraftFinding, Evidence};
use crate::base::groups::{sorted_groups, unordered};
use crate::model::topology::Graph;
use crate::model::{Cable, Component, Fact, FindingId, Severity, Topology};

/// One finding for each switch that is gone, and one for each other switch that has lost uplinks.
pub(crate) fn find_removed_links<'a>(before: &Topology, now: &Topology) -> Vec<DraftFinding<'a>> {
    // A topology without cables says nothing about them.
    if now.cables.is_empty() {
        return Vec::new();
    }
    let [old, new] = [before, now].map(Graph::new);
    let present: HashSet<_> = now.cables.iter().map(|cable| unordered(cable.ends.each_ref())).collect();
    let cabled: HashSet<&String> =
        now.cables.iter().flat_map(|cable| &cable.ends).map(|end| &end.node).collect();
    let find_component = |cable: &Cable| {
        let [a, b] = cable
            .ends
            .each_ref()
            .map(|end| old.find_switch(&end.node).map(|switch| (old.get_level(switch), &end.node)));
        let [(_, lower), (_, upper)] = unordered([a?, b?]);
        let is_complete = |name: &String| {
            let is_complete = !new.get_switch(new.find_switch(name)?).partly_known;
            // A switch that is listed without any cable is gone too.
            (!is_complete || cabled.contains(name)).then_some(is_complete)
        };
        match [lower, upper].map(is_complete) {
            [Some(true), Some(true)] => Some(Component::Uplinks(vec![lower.clone()])),
            [None, Some(true)] => Some(Component::Switch(lower.clone())),
            [Some(true), None] => Some(Component::Switch(upper.clone())),
            // It is in a part of the fabric that this run did not scan.
            _ => None,
        }
    };
    let removed = before.cables.iter().filter(|cable| !present.contains(&unordered(cable.ends.each_ref())));
    let build_finding = |group: Vec<(Component, &Cable)>| {
        let component = group[0].0.clone();
        let switches = component.get_switches().to_vec();
        let fact = Fact {
            component: Some(component),
            switches,
            missing_cables: group.iter().map(|(_, cable)| (*cable).clone()).collect(),
            ..Fact::new(FindingId::Regression, Severity::Warning, Vec::new())
        };
        DraftFinding::new(
            fact,
            Evidence::RemovedLinks(group.into_iter().map(|(_, cable)| cable.clone()).collect()),
        )
    };
    let with_components = removed.filter_map(|cable| Some((find_component(cable)?, cable)));
    sorted_groups(with_components, |(component, _)| component.clone()).map(build_finding).collect()
}
