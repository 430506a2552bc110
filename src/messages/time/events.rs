//! What a watch says when a fault begins, and when it clears.

use super::links::link;
use super::span;
use crate::base::prose::{capital, counted};
use crate::messages::components::{format_component, format_traffic};
use crate::model::history::{Incident, Symptom};

/// About its last spell.
pub(crate) fn sentence(trouble: &Incident) -> String {
    let Incident { subject, symptom, .. } = trouble;
    let length = trouble.episodes.last().and_then(|spell| Some(spell.to? - spell.from));
    let who =
        || if subject.is_on_hosts() { format_component(subject) } else { capital(&format_traffic(subject)) };
    let after = length.filter(|seconds| *seconds > 0.0).map(|seconds| format!(", after {}", span(seconds)));
    let what = match (symptom, length) {
        (Symptom::Slow(metric), None) => {
            let figures = trouble.means.map(|it| it.map(|figure| metric.show(figure)));
            let figures = figures
                .map(|[usual, slow]| format!(": its {} is {slow}, where {usual} is usual", metric.label()));
            format!("{} is slow{}", who(), figures.unwrap_or_default())
        }
        (Symptom::Slow(metric), Some(_)) => format!("{} has its usual {} again", who(), metric.label()),
        (Symptom::Failing, None) => format!("{} fails", capital(&format_traffic(subject))),
        (Symptom::Failing, Some(_)) => format!("{} gets through again", capital(&format_traffic(subject))),
        (Symptom::LinkDown, None) => format!("{} went down", link(subject)),
        (Symptom::LinkDown, Some(_)) => format!("{} is up again", link(subject)),
        (Symptom::Errors, None) => {
            let errors = counted(trouble.hour.map_or(0, |(_, errors)| errors as usize), "error");
            format!("{} is damaging packets: {errors} within an hour", link(subject))
        }
        (Symptom::Errors, Some(_)) => format!("{} has no new errors", link(subject)),
        (Symptom::Lost, None) => {
            format!("{} does not answer, and will be tried again", format_component(subject))
        }
        (Symptom::Lost, Some(_)) => format!("{} answers again", format_component(subject)),
    };
    format!("{what}{}.", after.unwrap_or_default())
}
