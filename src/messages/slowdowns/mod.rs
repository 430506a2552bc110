//! The messages of findings about slow components.

mod evidence;
mod fixes;
mod load;
mod summary;

use self::summary::{format_statement, format_subject};
use super::phrases::format_endpoint;
use super::{baseline, gpus, reproduce};
use crate::analysis::findings::slowdown::{SlowEffect, Slowdown};
use crate::analysis::localization::channel::Source;
use crate::analysis::localization::verdict::Confidence;
use crate::analysis::speed::uplinks::SlowUplinks;
use crate::base::prose::{capital, first_few, listed};
use crate::model::{Component, EndpointId, Fact, Message, RunIndex};

pub(super) fn build_message(index: &RunIndex, fact: &Fact, slowdown: &Slowdown) -> Message {
    if let Some(message) = load::build_message(index, fact, slowdown) {
        return message;
    }
    let (summary, mut evidence) =
        (summary::build_summary(index, fact, slowdown), evidence::build_evidence(index, fact, slowdown));
    if let Some(share) = slowdown.core_share_pct {
        evidence.insert(0, summary + ".");
        return Message::new(
            format!(
                "{} got only {share:.0}% of its core, which makes it look slow",
                format_subject(index, fact, slowdown)
            ),
            evidence,
            "Leave its cable alone. Find what else runs on it (top), or pin fabscope to an idle core with --cpu, and measure again.",
        );
    }
    let message = match slowdown.source {
        Source::GpuSpeed => gpus::with_leads(index, fact, summary, evidence),
        _ => Message::new(summary, evidence, fixes::build_fix(index, fact, slowdown)),
    };
    match &slowdown.setup_changes {
        Some(changes) => baseline::with_setup_changes(message, changes),
        None => message,
    }
}

/// A note on the pairs that a retest cleared.
pub(super) fn describe_cleared(index: &RunIndex, pairs: &[[EndpointId; 2]]) -> String {
    let subject = match pairs.len() {
        ..=3 => listed(
            &pairs
                .iter()
                .map(|pair| pair.map(|id| format_endpoint(index, id)).join(" – "))
                .collect::<Vec<_>>(),
        ),
        count => format!("{count} pairs"),
    };
    format!(
        "In the survey {subject} looked slow, but not when measured again. Concurrent pairs can share an uplink, and other work can disturb them."
    )
}

/// `open` is never empty.
pub(super) fn build_unproven_message(
    index: &RunIndex,
    confidence: Confidence,
    open: &[(Component, SlowEffect)],
) -> Message {
    let (component, first) = &open[0];
    let subject = if open.len() == 1 {
        super::components::format_component(component)
    } else {
        format!("{} hosts or paths", open.len())
    };
    let describe = |(component, effect): &(Component, SlowEffect)| {
        let name = super::components::format_component(component);
        format!(
            "{}.",
            format_statement(
                &if component.is_on_hosts() { name } else { capital(&name) },
                "has",
                "it should",
                effect
            )
        )
    };
    let mut evidence = first_few(open.iter().map(describe), "suspects");
    let (reason, fix) = match (
        confidence,
        reproduce::command(index, first.traffic.spec, first.traffic.size, &first.example),
    ) {
        (Confidence::FitsHops, _) => (
            "Further switches or a longer cable on the route add as much",
            "Measure each with a host on its own switch; --topology FILE lets fabscope diagnose choose one."
                .to_owned(),
        ),
        (_, command) => (
            "Disturbed samples, or pairs that shared a cable, could explain that",
            command.map_or(
                "Measure again with fabscope diagnose, which retests each suspect in isolation.".to_owned(),
                |command| format!("Measure again: `{command} --repeats 10`."),
            ),
        ),
    };
    evidence.push(format!("{reason}. These values are left out of the comparison of classes."));
    Message::new(format!("Too little data to say whether {subject} should be called slow"), evidence, fix)
}

pub(super) fn build_uplinks_message(
    &SlowUplinks { uplink_gbps, endpoint_gbps, pair_count }: &SlowUplinks,
) -> Message {
    let [uplink, endpoint] =
        [uplink_gbps, endpoint_gbps].map(|gbps| crate::base::units::Metric::Bandwidth.show(gbps));
    Message::new(
        format!(
            "The uplinks run at {uplink} and the hosts' links at {endpoint}, which limits every connection between switches"
        ),
        vec![format!(
            "{} cross these uplinks, and are compared with the uplinks' rate.",
            crate::base::prose::counted(pair_count, "pair")
        )],
        "Nothing, if the fabric was built this way. Otherwise compare the uplinks' cables and enabled speeds (iblinkinfo) with the design.",
    )
}
