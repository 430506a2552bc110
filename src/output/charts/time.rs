//! A watch from start to end: the speed of its tests, with its events marked.

use std::cmp::Reverse;

use fabscope_plots::{Axis, Chart, Figure, Scale, Timeline};
use itertools::Itertools;

use super::data::Data;
use super::words;
use crate::analysis::time::{METRICS, get_finding_id};
use crate::base::prose::{capital, counted};
use crate::messages::components::format_component;
use crate::messages::time::{date_and_time, span};
use crate::model::Component;
use crate::model::history::{Incident, Slice, Symptom, WatchSummary};

const MAX_LANES: usize = 8;
const TICK_STEPS_S: [f64; 14] = [
    1.0,
    5.0,
    10.0,
    30.0,
    60.0,
    300.0,
    600.0,
    1800.0,
    3600.0,
    10_800.0,
    21_600.0,
    86_400.0,
    604_800.0,
    2_419_200.0,
];
const MAX_TICKS: f64 = 12.0;

pub(super) fn figure(data: &Data) -> Option<Figure> {
    let history = &data.run.history;
    let watched = history.watch?;
    let x = Axis { ticks: ticks(watched), ..Axis::new("Time (UTC)", Scale::FromZero) };
    let mut chart =
        Timeline::new(x, Axis::new("Speed (% of the usual)", Scale::FromZero), watched.to - watched.from);
    // Where nothing was tested, nothing is drawn.
    let gap_s = 3.0 * history.timeline.slice_s.max(watched.every_s);
    let [worst, mean]: [fn(&Slice) -> f64; 2] = [|slice| slice.worst, |slice| slice.mean];
    let figures = [("slowest", worst), ("average", mean)];
    for ((which, figure), metric) in figures.into_iter().cartesian_product(METRICS) {
        let slices = history.timeline.slices.iter().filter(|slice| slice.metric == metric);
        let points = slices.map(|it| ((it.from - watched.from).max(0.0), 100.0 * figure(it))).collect_vec();
        let stretches = points.chunk_by(|a, b| b.0 - a.0 <= gap_s).map(<[_]>::to_vec).collect();
        chart.add_trace(format!("{}, {which} test", capital(metric.label())), stretches);
    }
    let troubles = history.incidents.iter().filter(|it| !it.episodes.is_empty());
    let troubles = troubles.sorted_by_key(|it| Reverse(it.count)).collect_vec();
    let lane = |trouble: &&Incident| {
        let spells = trouble
            .episodes
            .iter()
            .map(|it| [it.from, it.to.unwrap_or(watched.to)].map(|at| at - watched.from));
        (label(trouble), spells.collect())
    };
    chart.lanes = troubles.iter().take(MAX_LANES).map(lane).collect();

    let ids = troubles.iter().map(|it| get_finding_id(&it.subject, it.symptom)).collect_vec();
    let lead = data.findings().find(|finding| finding.is_serious() && ids.contains(&finding.fact.id));
    let title =
        lead.map_or_else(|| format!("The fabric over {}", span(watched.seconds)), |it| it.summary.clone());
    let subtitle = [
        format!(
            "From {} UTC, with {}.",
            date_and_time(watched.from),
            counted(watched.tests as usize, "test")
        ),
        "Each is held against what its pair usually gets; twice the latency is half the speed.".to_owned(),
        match troubles.len() {
            0 => "There was no event.".to_owned(),
            1..=MAX_LANES => "The bars mark the events.".to_owned(),
            all => format!("The bars mark the events of {MAX_LANES} of {all} faults."),
        },
    ];
    Some(words::framed(data.run, title, &subtitle, Chart::Timeline(chart)))
}

fn label(trouble: &Incident) -> String {
    let what = match trouble.symptom {
        Symptom::Slow(metric) => format!("poor {}", metric.label()),
        Symptom::Failing => "traffic fails".to_owned(),
        Symptom::LinkDown => "link down".to_owned(),
        Symptom::Errors => "errors".to_owned(),
        Symptom::Lost => "no answer".to_owned(),
    };
    let who = format_component(&trouble.subject);
    let who = if trouble.subject.is_on_hosts() || matches!(trouble.subject, Component::Switch(_)) {
        who
    } else {
        capital(&who)
    };
    match trouble.count > trouble.episodes.len() as u64 {
        true => format!("{who}: {what} ({} of {} times are marked)", trouble.episodes.len(), trouble.count),
        false => format!("{who}: {what}"),
    }
}

fn ticks(WatchSummary { from, to, .. }: WatchSummary) -> Vec<(f64, String)> {
    let step = TICK_STEPS_S
        .into_iter()
        .find(|step| to - from <= step * MAX_TICKS)
        .unwrap_or((to - from) / MAX_TICKS);
    let shown = match step {
        ..60.0 => 11..19,
        ..21_600.0 => 11..16,
        ..86_400.0 => 5..16,
        _ => 0..10,
    };
    let times = (0..=MAX_TICKS as u32).map(|count| ((from / step).ceil() + f64::from(count)) * step);
    times
        .filter(|time| *time <= to)
        .map(|time| (time - from, date_and_time(time)[shown.clone()].to_owned()))
        .collect()
}
