//! Latency from its minimum to its maximum.

use std::collections::BTreeMap;

use fabscope_plots::{Axis, Chart, Figure, Line, Lines, Scale};

use super::apart::Apart;
use super::data::Data;
use super::{PlotChoice, titles, words};
use crate::base::units::Metric;
use crate::messages::traffic::at_size;
use crate::model::{Row, SampleSet};

type Reading = fn(&Row) -> Option<f64>;

const STEPS: [(&str, Reading); 5] = [
    ("minimum", |row| row.spread.as_ref()?.min_us),
    ("median", |row| row.latency_us),
    ("p99", |row| row.spread.as_ref()?.p99_us),
    ("p99.9", |row| row.spread.as_ref()?.p999_us),
    ("maximum", |row| row.spread.as_ref()?.max_us),
];
const MEDIAN: f64 = 1.0;
const P99: f64 = 2.0;

pub(super) fn figure(data: &Data, choice: &PlotChoice) -> Option<Figure> {
    let has_tail = |row: &Row| STEPS[2..].iter().any(|(_, reading)| row.get_valid_value(reading).is_some());
    let usable = |set: &SampleSet, metric: Metric| {
        metric.lower_is_better() && set.samples.iter().any(|s| has_tail(s.row))
    };
    let (set, _) = data.pick(choice, usable)?;

    let traffic = [Metric::Latency, Metric::TailLatency].map(|metric| set.get_traffic(metric));
    let apart = Apart::of(data, data.findings().filter(|it| traffic.iter().any(|of| it.fact.shows_in(*of))));
    let mut lines: BTreeMap<_, Line> = BTreeMap::new();
    for (step, (_, reading)) in STEPS.iter().enumerate() {
        for (name, values) in apart.values(set, reading) {
            let line = lines.entry(name).or_insert_with_key(|(_, name)| words::empty_line(name.clone()));
            line.points.extend(words::point(step as f64, &values));
        }
    }
    let mut lines: Vec<Line> = lines.into_values().collect();
    let subtitle = [
        format!("Percentiles of {} within a run.", at_size(set.get_traffic(Metric::Latency))),
        "Lines are medians over pairs, and bands hold the middle 80% of pairs.".to_owned(),
        words::direction(Metric::Latency),
        words::failures_note(set.failed_pairs().len()),
        words::keep_legible(&mut lines),
    ];
    let title = titles::headline(apart.findings.into_iter()).unwrap_or_else(|| longest_tail(&lines));
    let ticks = STEPS.iter().enumerate().map(|(step, (name, _))| (step as f64, (*name).to_owned())).collect();
    let chart = Lines {
        x: Axis { ticks, ..Axis::new("Percentile", Scale::Linear) },
        y: Axis::new(words::axis_label(set.spec, Metric::Latency), Scale::Log),
        lines,
        levels: Vec::new(),
    };
    Some(words::figure(data, set, title, &subtitle, Chart::Lines(chart)))
}

fn longest_tail(lines: &[Line]) -> String {
    let tails = lines.iter().filter_map(|line| {
        let median = line.points.iter().find(|point| point.x == MEDIAN)?;
        Some((line, median.y, line.points.iter().find(|point| point.x >= P99)?))
    });
    let Some((line, median, tail)) = tails.max_by(|a, b| a.2.y.total_cmp(&b.2.y)) else {
        return "Latency percentiles".to_owned();
    };
    let [median, tail_us] = [median, tail.y].map(|us| Metric::Latency.show(us));
    let whose = if lines.len() > 1 { format!(" for the slowest, {}", line.name) } else { String::new() };
    format!("Latency is {median} at the median and {tail_us} at {}{whose}", STEPS[tail.x as usize].0)
}
