//! Message rate against the number of connections.

use std::collections::{BTreeMap, BTreeSet};

use fabscope_plots::{Axis, Chart, Figure, Line, Lines, Scale};

use super::data::Data;
use super::{PlotChoice, titles, words};
use crate::base::prose::{capital, counted, hosts_within};
use crate::base::units::Metric;
use crate::messages::traffic::at_size;
use crate::model::{FindingId, Sample, SampleSet};

pub(super) fn figure(data: &Data, choice: &PlotChoice) -> Option<Figure> {
    let (set, metric) =
        data.pick(choice, |set, metric| set.spec.is_fanout() && metric == Metric::MessageRate)?;
    let mut lines = lines(data, set);
    let subtitle = [
        format!("{} by the sender's adapter.", capital(&at_size(set.get_traffic(metric)))),
        words::BAND.to_owned(),
        words::direction(metric),
        words::keep_legible(&mut lines),
    ];
    let found = data.findings().filter(|finding| finding.fact.id == FindingId::FanoutCollapse);
    let title = titles::headline(found).unwrap_or_else(|| steepest_fall(&lines));
    let counts: BTreeSet<u32> = set.samples.iter().filter_map(|sample| sample.row.spec.queue_pairs).collect();
    let ticks = counts.into_iter().map(|count| (f64::from(count), count.to_string())).collect();
    let chart = Lines {
        x: Axis { ticks, ..Axis::new("Connections (queue pairs)", Scale::Log) },
        y: Axis::new("Message rate (millions a second)", Scale::FromZero),
        lines,
        levels: Vec::new(),
    };
    Some(words::figure(data, set, title, &subtitle, Chart::Lines(chart)))
}

/// Senders whose rate collapses get a line apart from their class, or its median would hide them.
fn lines(data: &Data, set: &SampleSet) -> Vec<Line> {
    let mut groups: BTreeMap<(usize, bool), Vec<Sample>> = BTreeMap::new();
    for samples in set.samples.chunk_by(|a, b| a.pair[0] == b.pair[0]) {
        let sender = &data.endpoints[samples[0].pair[0]];
        let mut collapsed = data.answer.details.fanouts.iter().filter(|curve| curve.collapsed);
        let collapsed =
            collapsed.any(|c| c.host == sender.endpoint.host && c.device == sender.endpoint.device);
        groups.entry((sender.class, collapsed)).or_default().extend(samples);
    }
    let named = |(&(class, collapsed), samples): (&(usize, bool), &Vec<Sample>)| {
        let senders: BTreeSet<&str> = samples.iter().map(|sample| sample.row.source.host.as_str()).collect();
        let senders = match collapsed && groups.contains_key(&(class, false)) {
            true => hosts_within(&Vec::from_iter(senders), 30),
            false => counted(senders.len(), "sender"),
        };
        line(format!("{} ({senders})", data.classes[class]), samples)
    };
    groups.iter().map(named).collect()
}

fn line(name: String, samples: &[Sample]) -> Line {
    let mut rates: BTreeMap<u32, Vec<f64>> = BTreeMap::new();
    let mut failed = BTreeSet::new();
    for Sample { row, .. } in samples {
        let Some(count) = row.spec.queue_pairs else { continue };
        rates.entry(count).or_default().extend(row.get_valid_value(|row| row.message_rate_mps));
        failed.extend(row.status.is_failure().then_some(count));
    }
    Line {
        name,
        points: rates.iter().filter_map(|(count, rates)| words::point(f64::from(*count), rates)).collect(),
        failed_at: failed.into_iter().map(f64::from).collect(),
    }
}

fn steepest_fall(lines: &[Line]) -> String {
    let falls = lines.iter().filter_map(|line| {
        let peak = line.points.iter().map(|point| point.y).reduce(f64::max).filter(|peak| *peak > 0.0)?;
        line.points.last().map(|last| (last.y / peak * 100.0, last.x, &line.name))
    });
    let Some((kept_pct, connections, name)) = falls.min_by(|a, b| a.0.total_cmp(&b.0)) else {
        return "No message rate could be measured".to_owned();
    };
    let whose = if lines.len() > 1 { format!(" at worst, for {name}") } else { String::new() };
    let connections = counted(connections as usize, "connection");
    format!("With {connections}, the message rate is {}% of its peak{whose}", kept_pct.floor())
}
