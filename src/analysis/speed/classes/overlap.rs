//! Fault localization and the class contrast can both find a slow class or a slow mix. This keeps one finding of the two.

use std::collections::HashSet;

use crate::analysis::{DraftFinding, Evidence};
use crate::model::{Component, Fact, FindingId, Memory, TrafficSpec};

pub(super) fn remove_overlap(findings: &mut Vec<DraftFinding>) {
    let get_key =
        |fact: &Fact| (fact.list_components().first().map(Component::get_id), fact.metric, fact.spec);
    let is_localized = |finding: &DraftFinding| {
        matches!(finding.evidence, Evidence::Slowdown(_)) && finding.fact.id != FindingId::Regression
    };
    let is_contrast =
        |finding: &DraftFinding| matches!(finding.evidence, Evidence::Penalty(_) | Evidence::SlowClass(_));
    // Below its own link, a class is slow whatever another class does. Otherwise the contrast has the better interval.
    let outranks_contrast = |finding: &DraftFinding| {
        matches!(finding.fact.id, FindingId::SlowClass | FindingId::SlowGpuPath) && finding.fact.is_serious()
    };
    let localized: HashSet<_> = findings
        .iter()
        .filter(|it| is_localized(it) && outranks_contrast(it))
        .map(|it| get_key(&it.fact))
        .collect();
    findings.retain(|finding| !is_contrast(finding) || !localized.contains(&get_key(&finding.fact)));
    let contrasts: HashSet<_> =
        findings.iter().filter(|it| is_contrast(it)).map(|it| get_key(&it.fact)).collect();
    findings.retain(|finding| !is_localized(finding) || !contrasts.contains(&get_key(&finding.fact)));
    remove_gpu_duplicates(findings);
}

/// Classes differ in GPU memory as they do in host memory, or by slow paths to their GPUs. Neither is a further fault.
fn remove_gpu_duplicates(findings: &mut Vec<DraftFinding>) {
    let serious = || findings.iter().map(|finding| &finding.fact).filter(|fact| fact.is_serious());
    let slow_gpus: HashSet<_> = serious()
        .filter(|fact| fact.id == FindingId::SlowGpuPath)
        .flat_map(|fact| fact.locations.clone())
        .collect();
    let get_key = |fact: &Fact| (fact.id, fact.metric, fact.classes.clone());
    let in_host_memory: HashSet<_> = serious()
        .filter(|fact| fact.spec.is_some_and(|spec| spec.memory == Memory::Host))
        .map(get_key)
        .collect();
    findings.retain(|DraftFinding { fact, .. }| {
        let is_slow_class = fact.id == FindingId::SlowClass;
        let is_in_gpu_memory =
            (is_slow_class || fact.id.is_penalty()) && fact.spec.is_some_and(TrafficSpec::is_gpu_verbs);
        let is_explained =
            || is_slow_class && fact.locations.iter().any(|location| slow_gpus.contains(location));
        !(is_in_gpu_memory && (in_host_memory.contains(&get_key(fact)) || is_explained()))
    });
}
