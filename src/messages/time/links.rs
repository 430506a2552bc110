//! Links that went down or gathered errors during a watch, and hosts that were lost for a while.

use itertools::Itertools;

use super::{date_and_time, how_often, rises, span, times};
use crate::analysis::time::LinkIncident;
use crate::base::prose::{capital, counted, first_few, host_list};
use crate::checks::error_limits::MAX_ERRORS_PER_HOUR;
use crate::messages::components::format_component;
use crate::model::Component;
use crate::model::history::Symptom;
use crate::model::{Fact, Message};

/// The link, at the start of a sentence.
pub(super) fn link(subject: &Component) -> String {
    match subject {
        Component::Endpoint(_) => format!("The link of {}", format_component(subject)),
        _ => capital(&format_component(subject)),
    }
}

pub(in crate::messages) fn words(fact: &Fact, cases: &[LinkIncident]) -> Message {
    let (first, is_of_hosts) = (&cases[0], fact.cables.is_empty());
    let (summary, mut evidence) = match cases {
        [only] => (sentence(only), details(only)),
        _ => {
            let links = match is_of_hosts {
                true => format!("The links of {}", host_list(&fact.hosts())),
                false => counted(cases.len(), "cable"),
            };
            let summary = match first.symptom {
                Symptom::Lost => {
                    format!("{} stopped answering for a while, and came back", host_list(&fact.hosts()))
                }
                Symptom::Errors if !fact.is_serious() => format!("{links} had a few errors"),
                Symptom::Errors => format!("{links} are damaging packets"),
                _ => format!("{links} went down or retrained during the watch"),
            };
            let line = |case: &LinkIncident| {
                [sentence(case) + "."].into_iter().chain(case.episodes.iter().map(times)).join(" ")
            };
            (summary, first_few(cases.iter().map(line), "like these"))
        }
    };
    if first.symptom == Symptom::Errors {
        evidence.push(format!("A link counts as bad from {MAX_ERRORS_PER_HOUR} errors an hour."));
    }
    let fix = match first.symptom {
        _ if !fact.is_serious() => "",
        Symptom::Lost => {
            "Look in the host's logs for those times (`journalctl --utc`), and at the network that ssh uses."
        }
        Symptom::Errors => "Clean, reseat or replace the cable, then watch it again for an hour.",
        _ if is_of_hosts => {
            "Drain the host, then replace the cable or transceiver, and check that it is not running hot."
        }
        _ => "Reseat the cable at both ends, and replace it if it goes down again.",
    };
    Message::new(summary, evidence, fix)
}

fn sentence(case: &LinkIncident) -> String {
    let (link, (errors, seconds)) = (link(&case.subject), case.errors);
    match (case.symptom, &case.episodes) {
        (Symptom::Lost, Some(spells)) => {
            format!(
                "{} stopped answering {}, and came back",
                format_component(&case.subject),
                how_often(spells.count)
            )
        }
        (Symptom::LinkDown, Some(spells)) if spells.has_stayed() => {
            format!("{link} went down at {} UTC, and has not come back", date_and_time(spells.first))
        }
        (Symptom::LinkDown, Some(spells)) => {
            let beat = spells.period_s.map(|period| format!(", every {}", span(period))).unwrap_or_default();
            format!(
                "{link} went down or retrained {} in {}{beat}",
                how_often(spells.count),
                span(spells.watched_s)
            )
        }
        _ if seconds >= 3600.0 => {
            format!("{link} had {} in its worst hour", counted(errors as usize, "error"))
        }
        _ => {
            let (count, rate) =
                (counted(errors as usize, "error"), errors as f64 * 3600.0 / seconds.max(1e-3));
            format!("{link} had {count} in {}, which would be {rate:.0} an hour", span(seconds))
        }
    }
}

fn details(case: &LinkIncident) -> Vec<String> {
    let counters = (!case.counters.is_empty()).then(|| format!("Its counters: {}.", rises(&case.counters)));
    case.episodes.iter().map(times).chain(counters).collect()
}
