//! The history of a watch as it is written, with the events that have not been reported yet.

use crate::model::Component;
use crate::model::history::{History, Incident, Symptom, Time, WatchSummary};

/// A fault began, or it cleared.
pub(crate) struct Event {
    pub time: Time,
    /// As it was at that time. Its last episode is the one that began or ended.
    pub incident: Incident,
}

pub(crate) struct IncidentLog {
    pub history: History,
    pub events: Vec<Event>,
}

impl IncidentLog {
    /// Carries on with an earlier history, which may be empty.
    pub fn new(mut history: History, now: Time, every_s: f64) -> Self {
        history.incidents.sort_by(|a, b| (&a.subject, a.symptom).cmp(&(&b.subject, b.symptom)));
        let mut log = Self { history, events: Vec::new() };
        log.truncate_traffic_episodes();
        let earlier = log.history.watch.unwrap_or(WatchSummary { from: now, ..WatchSummary::default() });
        log.history.watch = Some(WatchSummary { to: now, every_s, ..earlier });
        log
    }

    pub fn get_summary_mut(&mut self) -> &mut WatchSummary {
        self.history.watch.get_or_insert_default()
    }

    pub fn advance_to(&mut self, now: Time) {
        let watched = self.get_summary_mut();
        watched.seconds += now - std::mem::replace(&mut watched.to, now);
    }

    /// Their tracker has stopped, and only new tests can show whether they continue.
    pub fn truncate_traffic_episodes(&mut self) {
        let last = self.history.watch.map_or(0.0, |watched| watched.to);
        for incident in self.history.incidents.iter_mut().filter(|it| it.symptom.is_traffic_symptom()) {
            incident.end_episode(last, true);
        }
    }

    /// Does nothing during an episode.
    pub fn begin_episode(&mut self, subject: &Component, symptom: Symptom, time: Time) {
        let incident = self.history.get_or_insert_incident(subject, symptom);
        if !incident.is_ongoing() {
            incident.begin_episode(time);
            self.events.push(Event { time, incident: incident.clone() });
        }
    }

    /// Does nothing outside an episode.
    pub fn end_episode(&mut self, subject: &Component, symptom: Symptom, time: Time) {
        if let Some(incident) = self.history.get_incident_mut(subject, symptom)
            && incident.end_episode(time, false)
        {
            self.events.push(Event { time, incident: incident.clone() });
        }
    }
}
