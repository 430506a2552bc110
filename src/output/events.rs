//! The events of a watch as lines of text or of JSON, and how the watch stands.

use itertools::Itertools;
use serde_json::json;

use crate::analysis::time::{Event, get_finding_id};
use crate::answer::Answer;
use crate::base::prose::{counted, first_few};
use crate::messages::time::{date_and_time, events, span};
use crate::model::history::{History, Symptom, to_system_time};
use crate::model::{DeviceLocation, Run};
use crate::survey::Outline;

/// One event, in both forms. Neither ends its line.
pub struct EventLine {
    pub text: String,
    pub json: String,
}

impl EventLine {
    pub(crate) fn of(Event { time, incident: trouble }: &Event, is_simulated: bool) -> Self {
        let (summary, spell) = (events::sentence(trouble), trouble.episodes.last());
        let own = trouble.subject.get_locations();
        let (places, pairs): (Vec<&DeviceLocation>, &[_]) = match &trouble.subject {
            subject if subject.is_on_hosts() => (own.iter().collect(), &[]),
            _ => (trouble.pairs.iter().flatten().collect(), &trouble.pairs),
        };
        let hosts = places.iter().map(|place| &place.host).unique().collect_vec();
        let is_to_blame = trouble.subject.is_on_hosts() && trouble.symptom != Symptom::Lost;
        let (symptom, metric) = match trouble.symptom {
            Symptom::Slow(metric) => (json!("slow"), Some(metric)),
            other => (json!(other), None),
        };
        let word = if trouble.is_ongoing() { "began" } else { "cleared" };
        let json = json!({
            "time": crate::formats::time::written(to_system_time(*time)).to_string(),
            "event": word,
            "id": get_finding_id(&trouble.subject, trouble.symptom),
            "symptom": symptom,
            "summary": summary,
            "hosts": hosts,
            "devices": places.iter().filter_map(|it| Some(format!("{}:{}", it.host, it.device()?))).unique().collect_vec(),
            "culprits": if is_to_blame { &hosts[..] } else { &[] },
            "pairs": pairs.iter().map(|[a, b]| [&a.host, &b.host]).unique().collect_vec(),
            "cables": trouble.subject.get_cables(),
            "switches": trouble.subject.get_switches(),
            "metric": metric,
            "usual": trouble.means.map(|[usual, _]| usual),
            "measured": trouble.means.map(|[_, slow]| slow),
            "seconds": spell.and_then(|spell| Some(((spell.to? - spell.from) * 1e3).round() / 1e3)),
            "simulated": is_simulated,
        });
        Self { text: format!("{} UTC  {word:<7}  {summary}", date_and_time(*time)), json: json.to_string() }
    }
}

/// The last of the JSON lines.
pub fn verdict_line(run: &Run, answer: &Answer) -> String {
    let time = run
        .history
        .watch
        .map(|watched| crate::formats::time::written(to_system_time(watched.to)).to_string());
    let (passed, simulated) = (answer.passes(run), run.is_simulated());
    json!({ "time": time, "event": "verdict", "passed": passed, "findings": answer.findings, "simulated": simulated })
        .to_string()
}

/// What is about to happen.
pub(crate) fn introduction(Outline { hosts, pairs, share_pct, .. }: Outline, every_s: f64) -> String {
    let tests = match pairs {
        0 => "Their ports are only read, since no two can be paired".to_owned(),
        _ => format!(
            "Tests of {} take turns, and use at most {:.1}% of each host's link",
            counted(pairs, "pair"),
            (share_pct * 10.0 - 1e-6).ceil() / 10.0
        ),
    };
    format!(
        "Watching {} every {}. {tests}. Ctrl-C gives the verdict so far.",
        counted(hosts, "host"),
        span(every_s)
    )
}

/// A line of totals, and one for each fault that is there now.
pub(crate) fn standing(outline: Outline, history: &History) -> Vec<String> {
    let watched = history.watch.unwrap_or_default();
    let faults = history.incidents.iter().map(|trouble| trouble.count).fold(0, u64::saturating_add);
    let busy = (outline.busy > 0).then(|| format!(" Jobs are using {}.", counted(outline.busy, "port")));
    let totals = format!(
        "{} watched for {}: {}, and {} so far.{}",
        counted(outline.hosts, "host"),
        span(watched.seconds),
        counted(watched.tests as usize, "test"),
        counted(faults as usize, "fault"),
        busy.unwrap_or_default()
    );
    let now = history.incidents.iter().filter(|trouble| trouble.is_ongoing()).filter_map(|trouble| {
        Some(format!(
            "For {}: {}",
            span(watched.to - trouble.episodes.last()?.from),
            events::sentence(trouble)
        ))
    });
    match now.collect_vec() {
        now if now.is_empty() => vec![totals, "Nothing is wrong at the moment.".to_owned()],
        now => [totals].into_iter().chain(first_few(now.into_iter(), "faults")).collect(),
    }
}
