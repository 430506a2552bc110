//! Latency or bandwidth against message size.

use std::collections::{BTreeMap, BTreeSet};

use fabscope_plots::{Axis, Chart, Figure, Level, Line, Lines, Scale};

use super::apart::Apart;
use super::data::{Data, Pair};
use super::{PlotChoice, titles, words};
use crate::base::prose::capital;
use crate::base::stats::median;
use crate::base::units::{Bytes, Metric, three_digits};
use crate::messages::traffic::traffic_name;
use crate::model::{SampleSet, Status, Test, Traffic};

pub(super) fn figure(data: &Data, choice: &PlotChoice) -> Option<Figure> {
    if choice.size.is_some() && choice.kind.is_none() {
        return None;
    }
    let usable =
        |set: &SampleSet, metric| !set.spec.is_fanout() && sizes(&family(data, set, metric)).len() > 1;
    let (set, metric) = data.pick(&PlotChoice { size: None, ..*choice }, usable)?;
    let family = family(data, set, metric);
    let apart =
        Apart::of(data, data.findings().filter(|it| it.fact.shows_in(set.get_traffic(metric).sweep())));
    let mut lines = lines(data, &apart, &family, metric);
    let left_out = words::keep_legible(&mut lines);

    let title = title(data, &apart, set, metric, &lines);
    let quantity = capital(&traffic_name(Traffic { metric, spec: set.spec, size: None }));
    let subtitle = [
        format!("{quantity} against message size."),
        words::BAND.to_owned(),
        words::direction(metric),
        left_out,
    ];
    let ticks = sizes(&family).into_iter().map(|size| (size.0 as f64, size.to_string())).collect();
    let scale = if metric.lower_is_better() { Scale::Log } else { Scale::FromZero };
    let has_limit = (metric, set.spec.test) == (Metric::Bandwidth, Test::Bw);
    let chart = Lines {
        x: Axis { ticks, ..Axis::new("Message size", Scale::Log) },
        y: Axis::new(words::axis_label(set.spec, metric), scale),
        levels: if has_limit { limits(data, set, &lines) } else { Vec::new() },
        lines,
    };
    Some(words::figure(data, set, title, &subtitle, Chart::Lines(chart)))
}

/// The same traffic at every size. Empty messages have no place on a log scale.
fn family<'a>(data: &'a Data, of: &SampleSet, metric: Metric) -> Vec<&'a SampleSet<'a>> {
    let alike = data.sets.iter().filter(|set| set.spec == of.spec && set.size > Some(Bytes(0)));
    alike.filter(|set| set.has_failures() || set.has_metric(metric)).collect()
}

fn sizes(family: &[&SampleSet]) -> BTreeSet<Bytes> {
    family.iter().filter_map(|set| set.size).collect()
}

/// An exchange is a figure of all its hosts, so there a line stands for a set of hosts.
fn lines(data: &Data, apart: &Apart, family: &[&SampleSet], metric: Metric) -> Vec<Line> {
    let mut lines: BTreeMap<_, Line> = BTreeMap::new();
    for set in family {
        let size = set.size.map_or(0.0, |size| size.0 as f64);
        let key = |ends: Pair| {
            set.host_set.map_or_else(|| apart.line(ends), |hosts| (None, format!("{hosts} hosts")))
        };
        let values = data.by_pair(set, |row| row.get_value(metric), key);
        let failing: BTreeSet<_> = set.failed_pairs().into_iter().map(key).collect();
        for key in values.keys().chain(&failing).collect::<BTreeSet<_>>() {
            let line = lines.entry(key.clone()).or_insert_with(|| words::empty_line(key.1.clone()));
            line.points.extend(values.get(key).and_then(|values| words::point(size, values)));
            line.failed_at.extend(failing.contains(key).then_some(size));
        }
    }
    lines.into_values().collect()
}

/// What each class's link and slot allow. Classes with the same limit share a line.
fn limits(data: &Data, set: &SampleSet, lines: &[Line]) -> Vec<Level> {
    let directions = set.spec.direction_count();
    let mut by_class: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
    for end in set.samples.iter().flat_map(|sample| sample.pair).collect::<BTreeSet<_>>() {
        let endpoint = data.get_endpoint(end);
        by_class
            .entry(data.endpoints[end].class)
            .or_default()
            .extend(endpoint.limit_gbps.or(endpoint.link_gbps));
    }
    let mut by_limit: BTreeMap<String, (f64, Vec<usize>)> = BTreeMap::new();
    for (class, limits) in by_class {
        let Some(limit) = median(limits.iter().copied()).map(|limit| limit * directions) else { continue };
        by_limit.entry(three_digits(limit)).or_insert((limit, Vec::new())).1.push(class);
    }
    let is_common = by_limit.len() == 1 && by_limit.values().all(|(_, of)| of.len() == data.classes.len());
    let level = |(value, classes): (f64, Vec<usize>)| {
        let names: Vec<&str> = classes.iter().map(|class| data.classes[*class].as_str()).collect();
        let whose = if is_common { String::new() } else { format!(" for {}", names.join(", ")) };
        let own_line = data.class_pair_name([classes[0]; 2]);
        Level {
            name: format!("link and PCIe limit{whose}: {}", Metric::Bandwidth.show(value)),
            value,
            line: lines.iter().position(|line| classes.len() == 1 && !is_common && line.name == own_line),
        }
    };
    by_limit.into_values().map(level).collect()
}

fn title(data: &Data, apart: &Apart, set: &SampleSet, metric: Metric, lines: &[Line]) -> String {
    let first_failure = lines.iter().flat_map(|line| line.failed_at.first().copied()).reduce(f64::min);
    if let Some(size) = first_failure {
        // A paste that stops early may only have been cut short.
        let mut statuses = data.run.rows.iter().map(|row| row.status).filter(|status| status.is_failure());
        let is_cut_short = statuses.all(|status| status == Status::Incomplete);
        let what = if is_cut_short { "The output stops before its result" } else { "Traffic fails, first" };
        return titles::headline(data.findings().filter(|finding| finding.fact.id.is_failure()))
            .unwrap_or_else(|| format!("{what} at {}", Bytes(size as u64)));
    }
    titles::headline(apart.findings.iter().copied()).unwrap_or_else(|| {
        trend_title(&traffic_name(Traffic { metric, spec: set.spec, size: None }), metric, lines)
    })
}

fn trend_title(quantity: &str, metric: Metric, lines: &[Line]) -> String {
    let quantity = capital(quantity);
    let best_of = |line: &Line| match metric.lower_is_better() {
        true => line.points.first().copied(),
        false => line.points.iter().copied().max_by(|a, b| a.y.total_cmp(&b.y)),
    };
    let bests = lines.iter().filter_map(|line| Some((line, best_of(line)?)));
    let sign = if metric.lower_is_better() { 1.0 } else { -1.0 };
    let Some((line, best)) = bests.min_by(|a, b| (sign * a.1.y).total_cmp(&(sign * b.1.y))) else {
        return quantity;
    };
    let at = |point: &fabscope_plots::Point| format!("{} at {}", metric.show(point.y), Bytes(point.x as u64));
    let whose = if lines.len() > 1 { format!(" for the fastest, {}", line.name) } else { String::new() };
    match line.points.last() {
        Some(last) if metric.lower_is_better() => {
            format!("{quantity} goes from {} to {}{whose}", at(&best), at(last))
        }
        _ => format!("{quantity} peaks at {}{whose}", metric.show(best.y)),
    }
}
