//! What the hosts' configuration adds to a verdict.

use itertools::Itertools;

use crate::analysis::causes::{Differences, Explanation, HeldBack};
use crate::base::groups::distinct;
use crate::base::units::Metric;
use crate::model::Finding;

/// There is one explanation for each finding, in the same order.
pub(crate) fn add(findings: &mut [Finding], explanations: &[Explanation]) {
    for (at, explanation) in explanations.iter().enumerate() {
        let settling =
            explanation.causes.first().filter(|_| explanation.is_settled).map(|&cause| &findings[cause]);
        if let Some((id, fix)) =
            settling.map(|cause| (cause.fact.id, format!("{} Then measure again.", cause.fix)))
        {
            (findings[at].fact.fixed_with, findings[at].fix) = (Some(id), fix);
        }
        findings[at].causes = distinct(explanation.causes.iter().map(|&cause| findings[cause].id));
        let evidence = &mut findings[at].evidence;
        evidence.splice(0..0, explanation.held_back.iter().map(held_back));
        evidence.extend(explanation.differences.iter().filter_map(differences));
        evidence.extend(
            explanation.is_only_a_lead.then(|| "That difference is a lead, not a proven cause.".to_owned()),
        );
    }
}

fn held_back(&HeldBack { link, best_gbps, own_gbps, usual_gbps }: &HeldBack) -> String {
    let part = match link.adapter.pcie.slowest() {
        Some(slot) if link.gbps() > Some(own_gbps) => format!("PCIe link, {slot},"),
        _ => format!("link, {},", link.rate()),
    };
    let [best, own, usual] = [best_gbps, own_gbps, usual_gbps].map(|gbps| Metric::Bandwidth.show(gbps));
    format!(
        "{} ({}) peaks at {best} because its {part} allows {own} where like hosts have {usual}.",
        link.host.name,
        link.device()
    )
}

fn differences(Differences { link, same, different }: &Differences) -> Option<String> {
    let (host, mut each) =
        (&link.host.name, different.iter().map(|(name, own, usual)| format!("{name} {own} against {usual}")));
    match (different.is_empty(), same.is_empty()) {
        (false, _) => Some(format!("{host} differs from healthy hosts of its kind: {}.", each.join("; "))),
        (true, false) => Some(format!("{host} matches healthy hosts of its kind in {}.", same.join(", "))),
        (true, true) => None,
    }
}
