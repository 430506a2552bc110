//! Each pair now, against the same pair in the baseline.

use std::collections::{BTreeMap, HashMap};

use fabscope_plots::{Chart, Cloud, Figure, Scale, Scatter};

use super::apart::Apart;
use super::data::{Data, Pair};
use super::{PlotChoice, titles, words};
use crate::analysis::Verdict;
use crate::base::prose::capital;
use crate::base::stats::median;
use crate::base::units::{Metric, three_digits};
use crate::messages::traffic::at_size;
use crate::model::{FindingId, RunIndex, SampleSet};

pub(super) fn figure(data: &Data, choice: &PlotChoice) -> Option<Figure> {
    let earlier = RunIndex::new(data.config.baseline.as_ref()?, data.config);
    let (set, metric) = data.pick(choice, |set, metric| {
        !set.spec.is_fanout() && twin(&earlier, set).is_some_and(|twin| twin.has_metric(metric))
    })?;
    let points = paired(data, &earlier, set, metric)?;
    let (before, after): (Vec<f64>, Vec<f64>) = points.iter().map(|(_, point)| *point).unzip();
    let medians = [median(before.iter().copied())?, median(after.iter().copied())?];

    let mut clouds: BTreeMap<_, Cloud> = BTreeMap::new();
    let apart = Apart::of(data, data.shown_in(set, metric).filter(|it| it.fact.id == FindingId::Regression));
    for (ends, point) in points {
        let cloud = clouds.entry(apart.line(ends));
        cloud
            .or_insert_with_key(|(_, name)| Cloud { name: name.clone(), points: Vec::new() })
            .points
            .push(point);
    }
    let mut clouds: Vec<Cloud> = clouds.into_values().collect();
    let side = if metric.lower_is_better() { "above" } else { "below" };
    let subtitle = [
        format!("{}; each point is one direction of a pair.", capital(&at_size(set.get_traffic(metric)))),
        format!("Points {side} the diagonal got worse."),
        words::started(earlier.run).map(|when| format!("The baseline is of {when}.")).unwrap_or_default(),
        words::failures_note(set.failed_pairs().len()),
        words::keep_legible(&mut clouds),
    ];
    let chart = Scatter {
        x_label: format!("Before ({})", metric.unit()),
        y_label: format!("After ({})", metric.unit()),
        scale: Scale::Linear,
        tolerance: data.config.threshold_pct / 100.0,
        clouds,
    };
    Some(words::figure(data, set, title(data, set, metric, medians), &subtitle, Chart::Scatter(chart)))
}

fn twin<'a>(earlier: &'a RunIndex, of: &SampleSet) -> Option<&'a SampleSet<'a>> {
    earlier.sets.iter().find(|set| (set.spec, set.size, set.host_set) == (of.spec, of.size, of.host_set))
}

/// Before and after, for each directed pair. A round trip may have been started from the other end.
fn paired(
    data: &Data,
    earlier: &RunIndex,
    set: &SampleSet,
    metric: Metric,
) -> Option<Vec<(Pair, (f64, f64))>> {
    let counterparts = data.find_counterparts(earlier);
    let before: HashMap<_, f64> =
        twin(earlier, set)?.compute_pair_medians(|row| row.get_value(metric)).into_iter().collect();
    let with_before = |(ends, after): (Pair, f64)| {
        let [source, target] = [counterparts[ends[0]]?, counterparts[ends[1]]?];
        let reversed = || before.get(&[target, source]).filter(|_| metric.lower_is_better());
        Some((ends, (*before.get(&[source, target]).or_else(reversed)?, after)))
    };
    Some(set.compute_pair_medians(|row| row.get_value(metric)).into_iter().filter_map(with_before).collect())
}

fn title(data: &Data, set: &SampleSet, metric: Metric, [before, after]: [f64; 2]) -> String {
    let regressions = || data.findings().filter(|finding| finding.fact.id == FindingId::Regression);
    let changes = data.answer.details.changes.iter();
    let changes = changes.filter(|c| (c.spec, c.size_bytes, c.metric) == (set.spec, set.size, metric));
    let verdicts: Vec<Verdict> = changes.map(|change| change.verdict).collect();
    let is_clear = !verdicts.is_empty() && verdicts.iter().all(|verdict| *verdict == Verdict::NoDifference);
    let lead = if is_clear && regressions().next().is_none() { "No regression: median" } else { "Median" };
    titles::headline(regressions().filter(|finding| finding.fact.shows_in(set.get_traffic(metric))))
        .unwrap_or_else(|| {
            let subject = at_size(set.get_traffic(metric));
            format!("{lead} {subject} went from {} to {}", three_digits(before), metric.show(after))
        })
}
