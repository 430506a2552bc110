//! Faults with their findings looked up. A screen shows several as one where they would read alike.

use std::hash::Hash;
use std::ptr;

use itertools::Itertools;

use crate::analysis::faults::Fault;
use crate::base::groups::grouped;
use crate::model::{DeviceLocation, Fact, Finding, FindingId, Severity};

#[derive(Clone)]
pub(crate) struct FaultGroup<'a> {
    /// The most costly first. There is at least one fault and one effect.
    pub faults: Vec<&'a Fault>,
    pub effects: Vec<&'a Finding>,
    pub causes: Vec<&'a Finding>,
}

impl<'a> FaultGroup<'a> {
    pub fn new(fault: &'a Fault, findings: &'a [Finding]) -> Self {
        let [effects, causes] = [&fault.effects, &fault.causes]
            .map(|indices| indices.iter().map(|&index| &findings[index]).collect());
        Self { faults: vec![fault], effects, causes }
    }

    pub fn lead(&self) -> &'a Finding {
        self.effects[0]
    }

    pub fn findings(&self) -> impl Iterator<Item = &'a Finding> + Clone {
        self.effects.iter().chain(&self.causes).copied()
    }

    pub fn ids(&self) -> Vec<&'static str> {
        self.findings().map(|finding| finding.id).unique().collect()
    }

    pub fn severity(&self) -> Severity {
        self.findings().map(|finding| finding.severity).max().unwrap_or(Severity::Warning)
    }

    pub fn culprits(&self) -> impl Iterator<Item = &'a DeviceLocation> + Clone {
        self.faults.iter().flat_map(|fault| &fault.culprits)
    }

    /// Whether the cause must be fixed before any other advice is of use.
    pub fn is_settled(&self) -> bool {
        let Fact { fixed_with, cables, id, .. } = &self.lead().fact;
        let has_cause = self.causes.iter().any(|cause| cause.is_serious());
        has_cause && (fixed_with.is_some() || !cables.is_empty() || *id == FindingId::BelowTarget)
    }
}

/// One group for the faults that have the very same findings, and one for a host's rails that show the same effect.
pub(crate) fn group_faults<'a>(faults: &'a [Fault], findings: &'a [Finding]) -> Vec<FaultGroup<'a>> {
    let get_key = |group: &FaultGroup<'a>| match (group.lead().culprits.as_slice(), &group.lead().by_location)
    {
        ([host], None) => (Some((group.lead().id, host)), Vec::new()),
        _ => (None, group.findings().map(ptr::from_ref).collect()),
    };
    merge_groups(faults.iter().map(|fault| FaultGroup::new(fault, findings)).collect(), get_key)
}

/// Merges the groups that have the same key. The most costly come first.
pub(crate) fn merge_groups<'a, K: Hash + Eq + Clone>(
    groups: Vec<FaultGroup<'a>>,
    get_key: impl Fn(&FaultGroup<'a>) -> K,
) -> Vec<FaultGroup<'a>> {
    let merge = |(_, alike): (K, Vec<FaultGroup<'a>>)| {
        let collect_unique = |get_findings: for<'g> fn(&'g FaultGroup<'a>) -> &'g Vec<&'a Finding>| {
            alike
                .iter()
                .flat_map(get_findings)
                .copied()
                .unique_by(|finding| ptr::from_ref(*finding))
                .collect()
        };
        FaultGroup {
            effects: collect_unique(|group| &group.effects),
            causes: collect_unique(|group| &group.causes),
            faults: alike.iter().flat_map(|group| group.faults.clone()).collect(),
        }
    };
    let get_cost = |group: &FaultGroup| {
        (
            group.faults.iter().any(|fault| fault.cost.0),
            group.faults.iter().map(|fault| fault.cost.1).sum::<f64>().to_bits(),
        )
    };
    grouped(groups, get_key)
        .into_iter()
        .map(merge)
        .sorted_by_cached_key(|group| std::cmp::Reverse(get_cost(group)))
        .collect()
}
