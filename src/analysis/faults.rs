//! Groups findings into faults: one for each component to touch, with its effects and their causes.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::causes::Explanation;
use super::speed::targets::EndpointGrade;
use crate::base::groups::grouped;
use crate::base::units::Metric;
use crate::model::{Component, DeviceLocation, Fact, FindingId, Severity};

/// Losses for findings without a measured effect, as shares of one host's speed. They only order the faults.
const ERROR_LOSS: f64 = 0.3;
const WARNING_LOSS: f64 = 0.01;
/// A slower class is how the cluster was bought, so it ranks below an equal loss that can be fixed.
const CLASS_WEIGHT: f64 = 0.1;
/// Few jobs are bound by latency alone.
const LATENCY_WEIGHT: f64 = 0.5;

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// `Component::get_id`, which is the same from run to run.
    pub id: String,
    pub component: Component,
    /// Other components that fit the evidence equally well. A fault that has any has no culprits.
    pub alternatives: Vec<Component>,
    /// Indices of findings, the most important first. There is at least one effect.
    pub effects: Vec<usize>,
    pub causes: Vec<usize>,
    /// The hosts or endpoints that are themselves at fault.
    pub culprits: Vec<DeviceLocation>,
    /// The culprits are proven to harm jobs.
    pub should_drain: bool,
    /// Whether traffic fails, and then the loss in units of one host's speed.
    pub cost: (bool, f64),
}

/// A finding's part in the fault of one component.
struct Assignment {
    component: Component,
    finding: usize,
    is_cause: bool,
}

/// The most costly first. `explanations` is parallel to `facts`.
pub(super) fn build_faults(
    facts: &[&Fact],
    explanations: &[Explanation],
    grades: &[EndpointGrade],
) -> Vec<Fault> {
    let causes = CauseIndex::new(facts, explanations);
    let (mut assignments, mut absorbed) = (Vec::new(), HashSet::new());
    for (finding, fact) in facts.iter().enumerate().filter(|(_, fact)| fact.is_serious()) {
        for component in fact.list_components() {
            let found = causes.find(finding, &component);
            // An effect between hosts is fixed on the host that causes it.
            let on_hosts = found
                .iter()
                .filter(|(cause, _)| !component.is_on_hosts() && facts[*cause].blames_its_locations());
            let mut targets = on_hosts.map(|(_, location)| location.clone()).unique().collect_vec();
            let is_moved = !targets.is_empty();
            targets.extend((!is_moved).then_some(component));
            for target in targets {
                for (cause, own) in found.iter().filter(|(cause, own)| {
                    !is_moved || *own == target || !facts[*cause].blames_its_locations()
                }) {
                    absorbed.insert((*cause, own.get_id()));
                    assignments.push(Assignment {
                        component: target.clone(),
                        finding: *cause,
                        is_cause: true,
                    });
                }
                assignments.push(Assignment { component: target, finding, is_cause: false });
            }
        }
    }
    assignments.retain(|it| it.is_cause || !absorbed.contains(&(it.finding, it.component.get_id())));
    attach_missed_targets(facts, &mut assignments);

    let measured: HashSet<&str> = grades
        .iter()
        .filter(|grade| grade.bandwidth.is_some())
        .map(|grade| grade.location.host.as_str())
        .collect();
    let groups = grouped(assignments, |assignment| assignment.component.get_id()).into_iter();
    let faults = groups.map(|(id, own)| build_fault(id, &own, facts, &measured));
    faults.sorted_by(|a, b| b.cost.0.cmp(&a.cost.0).then(b.cost.1.total_cmp(&a.cost.1))).collect()
}

/// A target that is missed because of another fault belongs to that fault.
fn attach_missed_targets(facts: &[&Fact], assignments: &mut Vec<Assignment>) {
    let is_miss = |assignment: &Assignment| {
        facts[assignment.finding].id == FindingId::BelowTarget && !assignment.is_cause
    };
    if !assignments.iter().any(is_miss) {
        return;
    }
    let mut by_host = HashMap::<String, Vec<(DeviceLocation, Component)>>::new();
    let is_measured = |it: &&Assignment| {
        !is_miss(it) && (facts[it.finding].spec.is_some() || facts[it.finding].id.stops_traffic())
    };
    for assignment in assignments.iter().filter(is_measured).sorted_by_key(|it| !it.component.is_on_hosts()) {
        let locations = if assignment.component.is_on_hosts() {
            assignment.component.get_locations()
        } else {
            facts[assignment.finding].locations.clone()
        };
        locations.into_iter().for_each(|location| {
            by_host.entry(location.host.clone()).or_default().push((location, assignment.component.clone()))
        });
    }
    let has_cause: HashSet<Component> =
        assignments.iter().filter(|it| it.is_cause).map(|it| it.component.clone()).collect();
    for miss in
        assignments.extract_if(.., |it| is_miss(it) && !has_cause.contains(&it.component)).collect_vec()
    {
        let is_culprit = miss.component.is_on_hosts();
        let find_fault = |location: &DeviceLocation| {
            let mut candidates = by_host.get(&location.host)?.iter();
            candidates
                .find(|(other, component)| {
                    other.overlaps(location) && (component.is_on_hosts() || !is_culprit)
                })
                .map(|(_, component)| component.clone())
        };
        let locations =
            if is_culprit { miss.component.get_locations() } else { facts[miss.finding].locations.clone() };
        let targets = locations
            .iter()
            .map(find_fault)
            .collect::<Option<Vec<_>>>()
            .filter(|targets| !targets.is_empty());
        let targets = targets.unwrap_or_else(|| vec![miss.component]).into_iter().unique();
        assignments.extend(targets.map(|component| Assignment {
            component,
            finding: miss.finding,
            is_cause: false,
        }));
    }
}

fn build_fault(
    id: String,
    assignments: &[Assignment],
    facts: &[&Fact],
    measured_hosts: &HashSet<&str>,
) -> Fault {
    let causes = assignments.iter().filter(|it| it.is_cause).map(|it| it.finding).unique().collect_vec();
    let effects = assignments
        .iter()
        .filter(|it| !it.is_cause && !causes.contains(&it.finding))
        .unique_by(|it| it.finding);
    let get_rank = |it: &&Assignment| {
        let fact = facts[it.finding];
        (
            fact.id.stops_traffic(),
            !matches!(fact.id, FindingId::BelowTarget | FindingId::Regression),
            estimate_loss(fact).max(0.0).to_bits(),
        )
    };
    let effects = effects.sorted_by_key(|it| std::cmp::Reverse(get_rank(it))).collect_vec();
    // The same id can stand for an adapter and for its port, which is more precise.
    let component = effects.iter().map(|it| &it.component).max().unwrap_or(&assignments[0].component).clone();
    let effects = effects.iter().map(|it| it.finding).collect_vec();
    let all =
        || effects.iter().chain(&causes).map(|&finding| facts[finding]).filter(|fact| fact.is_serious());
    // A finding that is sure of the component settles what another leaves open.
    let alternatives = all().map(|fact| fact.alternatives.clone()).min_by_key(Vec::len).unwrap_or_default();
    let culprits = if all().any(Fact::blames_its_locations) { component.get_locations() } else { Vec::new() };
    let is_unmeasured = culprits.iter().any(|culprit| !measured_hosts.contains(culprit.host.as_str()));
    let harms_jobs =
        |fact: &Fact| fact.id.proves_harm() || (is_unmeasured && fact.id.is_hardware_or_blocking());
    let get_reach = |fact: &Fact| match &component {
        _ if component.is_on_hosts() => component.get_locations().len() as f64,
        // Only a part of these hosts' traffic crosses the component.
        _ if !fact.pairs.is_empty() => fact.locations.len().min(fact.pairs.len()) as f64 / 2.0,
        Component::Links(_) | Component::Uplinks(_) | Component::ClassPair(_) => {
            fact.locations.len().max(2) as f64 / 2.0
        }
        _ => fact.locations.len().max(1) as f64,
    };
    Fault {
        id,
        should_drain: !culprits.is_empty() && all().any(harms_jobs),
        cost: (
            all().any(|fact| fact.id.stops_traffic()),
            all().map(|fact| estimate_loss(fact) * get_reach(fact)).fold(0.0, f64::max),
        ),
        component: component.clone(),
        alternatives,
        effects: effects.clone(),
        causes: causes.clone(),
        culprits,
    }
}

/// The share of one host's speed that a finding costs.
fn estimate_loss(fact: &Fact) -> f64 {
    let weight = if fact.id == FindingId::SlowClass { CLASS_WEIGHT } else { 1.0 };
    match (fact.effect_pct, fact.metric.map(Metric::lower_is_better)) {
        (Some(percent), Some(true)) => weight * LATENCY_WEIGHT * percent / (100.0 + percent),
        (Some(percent), _) => weight * percent.min(100.0) / 100.0,
        (None, _) if fact.id == FindingId::RailMissing || fact.id.stops_traffic() => 1.0,
        (None, _) if fact.severity == Severity::Error => ERROR_LOSS,
        (None, _) => WARNING_LOSS,
    }
}

/// Finds the causes of a finding by location, since one id can have several findings.
struct CauseIndex<'a> {
    facts: &'a [&'a Fact],
    explanations: &'a [Explanation<'a>],
    by_host: HashMap<&'a str, Vec<(usize, &'a DeviceLocation)>>,
}

impl<'a> CauseIndex<'a> {
    fn new(facts: &'a [&'a Fact], explanations: &'a [Explanation<'a>]) -> Self {
        let ids: HashSet<FindingId> =
            explanations.iter().flat_map(|it| &it.causes).map(|&cause| facts[cause].id).collect();
        let causes = facts.iter().enumerate().filter(|(_, fact)| ids.contains(&fact.id));
        let located = causes.flat_map(|(cause, fact)| {
            fact.locations.iter().map(move |location| (location.host.as_str(), (cause, location)))
        });
        Self { facts, explanations, by_host: located.into_group_map() }
    }

    /// What explains `finding` on `component`, each with the component that the cause would have by itself.
    fn find(&self, finding: usize, component: &Component) -> Vec<(usize, Component)> {
        let causes = &self.explanations[finding].causes;
        let without_hosts = causes.iter().filter(|&&cause| self.facts[cause].locations.is_empty());
        let mut found = without_hosts
            .flat_map(|&cause| self.facts[cause].list_components().into_iter().map(move |own| (cause, own)))
            .collect_vec();
        let locations = if component.is_on_hosts() {
            component.get_locations()
        } else {
            self.facts[finding].locations.clone()
        };
        for location in locations.iter().filter(|_| !causes.is_empty()) {
            for &(cause, own) in self.by_host.get(location.host.as_str()).into_iter().flatten() {
                let fact = self.facts[cause];
                if own.overlaps(location) && causes.iter().any(|&known| self.facts[known].id == fact.id) {
                    found.push((
                        cause,
                        if fact.is_about_each_location() {
                            Component::from_location(own)
                        } else {
                            fact.list_components().swap_remove(0)
                        },
                    ));
                }
            }
        }
        // A fault of one adapter does not explain a host that is slow on all of them.
        if let Component::Host(_) = component {
            let is_everywhere = |id: FindingId| {
                self.facts[finding].locations.iter().all(|location| {
                    let mut own = self.by_host.get(location.host.as_str()).into_iter().flatten();
                    own.any(|&(cause, other)| self.facts[cause].id == id && other.overlaps(location))
                })
            };
            found.retain(|&(cause, _)| is_everywhere(self.facts[cause].id));
        }
        found.into_iter().unique().collect()
    }
}
