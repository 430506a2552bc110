//! Turns localized faults into findings: one for each component and symptom, whatever the rails and sizes that show it.

pub(crate) mod absences;
mod finding_id;
pub(crate) mod outage;
mod path_groups;
pub(crate) mod slowdown;

use std::collections::HashSet;

use itertools::Itertools;

use super::DraftFinding;
use super::localization::channel::Source;
use super::localization::layout::IndexedComponent;
use super::localization::verdict::{Confidence, Effect, LocalizedFault};
use super::run_localization::RunLocalization;
use crate::base::groups::sorted_groups;
use crate::model::{Component, EndpointId, Fact, FindingId, Severity};

/// The effects that one finding reports.
#[derive(Clone)]
struct Subject<'f> {
    component: IndexedComponent,
    alternatives: &'f [IndexedComponent],
    /// Never empty.
    effects: Vec<&'f Effect>,
}

pub(super) fn build_findings<'r>(localization: &RunLocalization<'_, 'r>) -> Vec<DraftFinding<'r>> {
    let (problem, mut findings) = (&localization.problem, Vec::new());
    let (paths, shared): (Vec<_>, Vec<_>) =
        localization.faults.iter().partition(|fault| matches!(fault.component, Component::Path(_)));
    let shared = shared.into_iter().flat_map(|fault| split_by_source(localization, fault));
    let paths = paths.into_iter().flat_map(|fault| split_by_source(localization, fault)).collect();
    let faulty_rails = list_faulty_rails(localization);
    // Congestion spreads, so a load on a whole rail says nothing new where other tests have found a fault.
    let is_new = |subject: &Subject| {
        let (channel, rail) = (
            problem.channels[subject.effects[0].channel],
            problem.observations[subject.effects[0].support[0]].rail,
        );
        !channel.loads_whole_rail()
            || !(faulty_rails.contains(&(rail, false))
                || (channel.source == Source::Incast && faulty_rails.contains(&(rail, true))))
    };
    for subject in shared.chain(path_groups::group_paths(problem, paths)).filter(is_new) {
        match problem.channels[subject.effects[0].channel].is_failure() {
            true => findings.extend(outage::build_finding(localization, &subject)),
            false => findings.extend(slowdown::build_findings(localization, &subject)),
        }
    }
    for confidence in [Confidence::Unconfirmed, Confidence::FitsHops] {
        findings.extend(slowdown::build_inconclusive(localization, confidence));
    }
    findings
}

/// The rails on which a test of pairs or leaves has proven a fault, each with whether that is on hosts.
fn list_faulty_rails(localization: &RunLocalization) -> HashSet<(u32, bool)> {
    let (problem, mut rails) = (&localization.problem, HashSet::new());
    for fault in &localization.faults {
        let effects =
            fault.iter_proven_effects().filter(|effect| !problem.channels[effect.channel].loads_whole_rail());
        rails.extend(
            effects
                .flat_map(|effect| effect.iter_support(problem))
                .map(|observation| (observation.rail, fault.component.is_on_hosts())),
        );
    }
    rails
}

fn split_by_source<'f>(localization: &RunLocalization, fault: &'f LocalizedFault) -> Vec<Subject<'f>> {
    let get_channel = |effect: &Effect| localization.problem.channels[effect.channel];
    // A load on a whole rail is less specific than any other test.
    let effects = fault.iter_proven_effects().min_set_by_key(|effect| get_channel(effect).loads_whole_rail());
    let mut by_source = sorted_groups(effects, |effect| get_channel(effect).source).collect_vec();
    // What single pairs show needs no second finding from a load test.
    if by_source.iter().any(|effects| !get_channel(effects[0]).is_load_test()) {
        by_source.retain(|effects| !get_channel(effects[0]).is_load_test());
    }
    // The first of these sources is the most specific.
    if let Some(first) = by_source.iter().position(|effects| get_channel(effects[0]).is_between_leaves()) {
        by_source = vec![by_source.swap_remove(first)];
    }
    let create_subject =
        |effects| Subject { component: fault.component.clone(), alternatives: &fault.alternatives, effects };
    by_source.into_iter().map(create_subject).collect()
}

impl Subject<'_> {
    /// The sources and targets that the effects slow or break, each once.
    fn list_pairs(&self, localization: &RunLocalization) -> Vec<[EndpointId; 2]> {
        // A pair that another fault breaks says nothing about this one.
        let is_failure = |effect: &Effect| localization.problem.channels[effect.channel].is_failure();
        let affected = self
            .effects
            .iter()
            .flat_map(|effect| if is_failure(effect) { &effect.support } else { &effect.affected });
        affected
            .map(|&index| localization.problem.observations[index].pair)
            .sorted_unstable()
            .dedup()
            .collect()
    }

    /// The cables between switches that are at fault, or that cannot be ruled out.
    fn list_cables(&self, localization: &RunLocalization) -> Vec<crate::model::Cable> {
        let layout = localization.problem.layout;
        let is_certain = self.effects.iter().all(|effect| !effect.is_partial);
        let links = match &self.component {
            Component::Links(_) => [&self.component]
                .into_iter()
                .chain(self.alternatives)
                .flat_map(Component::get_cables)
                .copied()
                .collect(),
            Component::Switch(switch) if layout.get_members(&self.component).is_empty() => {
                layout.get_switch_links(*switch)
            }
            Component::Uplinks(switches) if is_certain => {
                switches.iter().flat_map(|&switch| layout.get_switch_links(switch)).collect()
            }
            _ => Vec::new(),
        };
        links.into_iter().map(|link| layout.switches.get_cable(link)).collect()
    }

    /// A fact about the component, with the hosts and pairs that it affects.
    fn build_fact(
        &self,
        localization: &RunLocalization,
        id: FindingId,
        severity: Severity,
        pairs: &[[EndpointId; 2]],
    ) -> Fact {
        let (index, layout) = (localization.index, localization.problem.layout);
        let involved = pairs.iter().flatten().copied().sorted_unstable().dedup().collect_vec();
        let members = layout.get_members(&self.component);
        let is_slow_itself = self.component.is_on_hosts()
            || matches!(self.component, Component::Class(_) | Component::Rail(_) | Component::Switch(_));
        let (locations, pairs) = match &self.component {
            _ if localization.problem.channels[self.effects[0].channel].is_between_leaves() => {
                (members, &[][..])
            }
            _ if is_slow_itself && !members.is_empty() => {
                // Of a host's endpoints, only those that were measured are known to be affected.
                let is_named = |id: &EndpointId| {
                    !matches!(self.component, Component::Host(_)) || involved.binary_search(id).is_ok()
                };
                (
                    members.into_iter().filter(is_named).collect(),
                    if id.is_failure() && !self.component.is_on_hosts() { pairs } else { &[] },
                )
            }
            Component::Uplinks(switches) if !switches.is_empty() && self.effects[0].is_partial => {
                (members, pairs)
            }
            Component::Fabric if !id.is_failure() => (involved, &[][..]),
            _ => (involved, pairs),
        };
        let is_same_type = |other: &&IndexedComponent| {
            std::mem::discriminant(*other) == std::mem::discriminant(&self.component)
        };
        let switches = [&self.component]
            .into_iter()
            .chain(self.alternatives.iter().filter(is_same_type))
            .flat_map(Component::get_switches)
            .copied();
        // Whatever contains one of a path's own endpoints or links is not ruled out either.
        let is_worth_naming = |other: &&IndexedComponent| {
            !matches!(self.component, Component::Path(_))
                || matches!(other, Component::Endpoint(_) | Component::GpuPath(_) | Component::Links(_))
        };
        let classes = match self.component {
            Component::Class(class) => vec![class],
            Component::ClassPair(classes) if self.alternatives.is_empty() => classes.to_vec(),
            _ => Vec::new(),
        };
        Fact {
            component: Some(layout.resolve_names(&self.component)),
            alternatives: self
                .alternatives
                .iter()
                .filter(is_worth_naming)
                .map(|other| layout.resolve_names(other))
                .collect(),
            pairs: index.get_location_pairs(pairs.iter().copied()),
            cables: self.list_cables(localization),
            switches: switches.unique().map(|switch| layout.switch_names[switch].clone()).collect(),
            classes: classes.into_iter().map(|class| layout.class_names[class].clone()).collect(),
            ..Fact::new(id, severity, index.get_locations(locations))
        }
    }
}
