//! The messages of findings that compare a run with its baseline.

use super::cabling::from_to;
use super::phrases::{format_certainty, format_exact_effect, format_log_cost};
use super::traffic::at_size;
use crate::analysis::Change;
use crate::analysis::speed::baseline::SetupChanges;
use crate::analysis::speed::baseline::changes::ClassRegression;
use crate::base::groups::{distinct, if_any};
use crate::base::prose::{counted, first_few, listed};
use crate::model::{Cable, Component, DeviceLocation, Fact, Message, RunIndex, Traffic};

/// `regressions` is sorted with the worst first.
pub(super) fn build_class_message(
    index: &RunIndex,
    fact: &Fact,
    regressions: &[ClassRegression],
    changes: &SetupChanges,
) -> Message {
    let format_subject = |regression: &ClassRegression| match regression.classes {
        _ if index.classes.len() == 1 => "All pairs".to_owned(),
        [a, b] => format!("{} – {} pairs", index.classes[a], index.classes[b]),
    };
    let worst = &regressions[0];
    let subject = if regressions.len() == 1 {
        format_subject(worst) + " have"
    } else {
        "All pairs have up to".to_owned()
    };
    let describe = |regression: &ClassRegression| {
        let [before, now] = [0.0, regression.estimate.residual].map(|residual| {
            format_log_cost(regression.traffic.metric, regression.baseline_log_cost + residual)
        });
        let size = regression.traffic.size.map_or_default(|size| format!(" at {size}"));
        format!("{} have gone from {before} to {now}{size}.", format_subject(regression))
    };
    let message = Message::new(
        format!(
            "{subject} {} than in the baseline{}",
            format_exact_effect(worst.traffic, worst.estimate.residual),
            format_certainty(index, fact)
        ),
        first_few(regressions.iter().map(describe), "like these"),
        "Look at what changed for all of these hosts: firmware, driver, kernel, BIOS or switch settings. fabscope check shows them as they are now.",
    );
    with_setup_changes(message, changes)
}

/// What has changed since the baseline is the first lead, so it goes before the other evidence and replaces the fix.
pub(super) fn with_setup_changes(mut message: Message, changes: &SetupChanges) -> Message {
    let settings = changes.settings.iter().map(|(setting, ..)| (*setting).to_owned());
    if let Some(changed) =
        if_any(distinct(settings.chain(changes.cables.first().map(|_| "cabling".to_owned()))))
    {
        message.fix = format!(
            "Start with what has changed since the baseline: {}. Undo it in one place, and measure again.",
            listed(&changed)
        );
    }
    message.evidence.splice(0..0, first_few(describe_setup_changes(changes).into_iter(), "changes"));
    let unchanged = if_any(changes.same.iter().map(|setting| (*setting).to_owned()).collect());
    message
        .evidence
        .extend(unchanged.map(|unchanged| format!("These are as in the baseline: {}.", listed(&unchanged))));
    message
}

fn describe_setup_changes(SetupChanges { settings, cables, .. }: &SetupChanges) -> Vec<String> {
    let of_hosts = settings.iter().map(|(setting, [before, now], locations)| {
        format!(
            "On {}, the {setting} has changed from {before} to {now}.",
            DeviceLocation::format_names(locations.iter())
        )
    });
    let format_rate = |cable: &Cable| {
        cable.data_gbps().map_or("an unknown rate".to_owned(), |gbps| format!("{gbps:.0} Gb/s"))
    };
    let of_cables = cables.iter().filter_map(|states| match states {
        [Some(before), Some(now)] => Some(format!(
            "The cable {} has gone from {} to {}.",
            from_to(now),
            format_rate(before),
            format_rate(now)
        )),
        [Some(before), None] => Some(format!("The cable {} is gone.", from_to(before))),
        [None, now] => Some(format!("The cable {} is new.", from_to(now.as_ref()?))),
    });
    of_hosts.chain(of_cables).collect()
}

pub(super) fn build_removed_links_message(fact: &Fact, cables: &[Cable]) -> Message {
    let (switch, count) = (fact.switches.join(" and "), counted(cables.len(), "cable"));
    let (summary, fix) = match fact.component {
        Some(Component::Switch(_)) => (
            format!("The switch {switch} was in the baseline and is gone, with {count} to other switches"),
            "Check its power and its management port. If it was removed on purpose, save a new baseline.",
        ),
        _ => (
            format!("{switch} has lost {count} to other switches since the baseline"),
            "Check both ports of each cable (iblinkinfo), and reseat or replace it. If it was removed on purpose, save a new baseline.",
        ),
    };
    Message::new(
        summary,
        first_few(cables.iter().map(|cable| format!("The cable {} is gone.", from_to(cable))), "cables"),
        fix,
    )
}

/// `open` is empty if nothing could be compared.
pub(super) fn build_undecided_message(open: &[Change]) -> Message {
    if open.is_empty() {
        let summary = "The baseline has no pair in common with these results, for the same test and size";
        return Message::new(
            summary,
            Vec::new(),
            "Measure the same hosts with the command that made the baseline.",
        );
    }
    let describe = |change: &Change| {
        let traffic = Traffic { metric: change.metric, spec: change.spec, size: change.size_bytes };
        let [before, after] =
            [change.median_before, change.median_after].map(|value| change.metric.show(value));
        let reason = if change.interval_pct.is_some() {
            "which noise could explain"
        } else {
            "and single runs give no interval"
        };
        format!(
            "The {} went from {before} to {after} for {}, {reason}.",
            at_size(traffic),
            change.classes.join(" – ")
        )
    };
    Message::new(
        "Too little data to say whether anything is worse than in the baseline",
        first_few(open.iter().map(describe), "like these"),
        "Measure at least three pairs, three times each, before and after.",
    )
}
