//! Summarizes the episodes of a watch as intermittent faults.

use itertools::Itertools;

use super::intermittent::{IntermittentFault, Timing};
use crate::analysis::{DraftFinding, Note};
use crate::base::stats::median;
use crate::model::Component;
use crate::model::history::{Episode, History, Incident, Symptom, Time, WatchSummary};
use crate::model::{DeviceLocation, RunIndex, Severity};

/// A counter belongs to a fault if it rose this many times faster during the episodes than between them.
const MIN_COUNTER_RATE_RATIO: f64 = 3.0;
/// How far from its predicted time an episode may begin, as a share of the period.
const MAX_PHASE_ERROR: f64 = 0.2;

#[derive(Clone, Debug)]
pub(crate) struct EpisodeSummary {
    pub latest: Vec<Episode>,
    pub count: u64,
    pub first: Time,
    /// It was never seen to be healthy.
    pub is_steady: bool,
    /// Of the time that was watched.
    pub share: f64,
    pub watched_s: f64,
    pub usual_length_s: Option<f64>,
    pub period_s: Option<f64>,
}

impl EpisodeSummary {
    pub(super) fn new(incident: &Incident, watched: WatchSummary) -> Option<Self> {
        let whole = incident.episodes.iter().filter(|episode| !episode.is_truncated);
        Some(Self {
            latest: incident.episodes.clone(),
            count: incident.count,
            first: incident.first.filter(|_| incident.count > 0)?,
            is_steady: incident.is_steady,
            share: (incident.get_total_seconds(watched.to) / watched.seconds.max(1e-3)).min(1.0),
            watched_s: watched.seconds,
            usual_length_s: median(whole.filter_map(|episode| Some(episode.to? - episode.from))),
            // A shorter one would only be the period of the tests.
            period_s: find_period(&incident.episodes).filter(|period| *period > 3.0 * watched.every_s),
        })
    }

    pub fn is_ongoing(&self) -> bool {
        self.latest.last().is_some_and(|episode| episode.to.is_none())
    }

    /// It began once, and has not ended.
    pub fn has_stayed(&self) -> bool {
        self.count == 1 && self.is_ongoing()
    }
}

/// The tests miss some episodes, so a gap may be several periods long.
fn find_period(episodes: &[Episode]) -> Option<f64> {
    let gaps = episodes.windows(2).map(|two| two[1].from - two[0].from).collect_vec();
    let median_gap = median(gaps.iter().copied()).filter(|gap| gaps.len() >= 3 && *gap > 0.0)?;
    let in_periods = gaps.iter().map(|gap| (gap, (gap / median_gap).round().max(1.0)));
    let fitting = in_periods
        .filter(|(gap, period_count)| (*gap / median_gap - period_count).abs() <= MAX_PHASE_ERROR)
        .collect_vec();
    let single = fitting.iter().filter(|(_, period_count)| *period_count == 1.0).count();
    let (seconds, period_count) =
        fitting.iter().fold((0.0, 0.0), |sums, (gap, period_count)| (sums.0 + *gap, sums.1 + period_count));
    (5 * fitting.len() >= 4 * gaps.len() && 2 * single > gaps.len()).then(|| seconds / period_count)
}

/// Whether a steady finding names it. In a resumed watch, none does if it was fixed or is no longer tested.
fn is_reported(incident: &Incident, findings: &[DraftFinding]) -> bool {
    let facts = findings.iter().map(|finding| &finding.fact);
    let verdicts = facts.filter(|fact| fact.is_serious() && (fact.spec.is_some() || fact.id.is_failure()));
    let is_affected = |location: &DeviceLocation| match &incident.subject {
        Component::Endpoint(own) => own.overlaps(location),
        _ => incident.pairs.iter().flatten().any(|end| end.overlaps(location)),
    };
    verdicts.flat_map(|fact| &fact.locations).any(is_affected)
}

/// An incident that lasted from the first test to the last is left to the steady `findings`.
pub(super) fn find_faults(index: &RunIndex, findings: &[DraftFinding]) -> Vec<IntermittentFault> {
    let history = &index.run.history;
    let build_fault = |incident: &Incident| {
        let episodes = EpisodeSummary::new(incident, history.watch?)?;
        let traffic = match incident.symptom {
            Symptom::Slow(metric) => {
                let mut own = index.sets.iter().filter(|set| !set.spec.is_imported());
                own.find(|set| set.spec.main_metric() == metric).map(|set| set.get_traffic(metric))
            }
            _ => None,
        };
        let [during, between] = [episodes.share, 1.0 - episodes.share];
        let counters = incident.counters.iter().filter(|(_, rises)| {
            rises[0] > 0 && rises[0] as f64 * between >= MIN_COUNTER_RATE_RATIO * rises[1] as f64 * during
        });
        // A burst of other traffic slows a path once, but not one host with every peer.
        let is_transient = incident.periods < 2
            && incident.symptom != Symptom::Failing
            && !matches!(incident.subject, Component::Endpoint(_));
        let severity = match incident.symptom {
            Symptom::Failing if episodes.is_ongoing() => Severity::Error,
            _ if is_transient => Severity::Info,
            _ => Severity::Warning,
        };
        Some(IntermittentFault {
            subject: incident.subject.clone(),
            symptom: incident.symptom,
            severity,
            traffic,
            means: incident.means,
            pairs: incident.pairs.clone(),
            counters: counters.map(|(name, rises)| (name.clone(), rises[0])).collect(),
            timing: Timing::Episodes(episodes),
        })
    };
    history
        .incidents
        .iter()
        .filter(|it| it.symptom.is_traffic_symptom() && !(it.is_steady && is_reported(it, findings)))
        .filter_map(build_fault)
        .collect()
}

pub(super) fn create_note(history: &History) -> Option<Note> {
    let lone = history.pair_counts.iter().map(|count| count.slow).fold(0, u64::saturating_add);
    history.watch.map(|watched| Note::Watched { watched, lone })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_is_found_despite_missed_episodes_and_only_if_regular() {
        let find_period_of = |starts: &[f64]| {
            find_period(
                &starts
                    .iter()
                    .map(|&from| Episode { from, to: Some(from + 1.0), is_truncated: false })
                    .collect_vec(),
            )
        };
        assert_eq!(find_period_of(&[0.0, 61.0, 119.0, 242.0, 300.0, 360.0]), Some(60.0));
        assert_eq!(find_period_of(&[0.0, 20.0, 119.0, 160.0, 400.0, 470.0]), None);
        assert_eq!(find_period_of(&[0.0, 60.0, 120.0]), None);
    }
}
