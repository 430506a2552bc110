//! Pairs within each class and between classes, with the prediction for the mixed ones.

use std::collections::BTreeSet;

use fabscope_plots::{Axis, Chart, Figure, Scale, Strip, Strips};
use itertools::Itertools;

use super::data::{ClassPair, Data};
use super::{PlotChoice, titles, words};
use crate::analysis::{Comparison, Verdict};
use crate::base::prose::{capital, counted};
use crate::base::stats::median;
use crate::base::units::Metric;
use crate::messages::traffic::at_size;
use crate::model::{FindingId, SampleSet};

pub(super) fn figure(data: &Data, choice: &PlotChoice) -> Option<Figure> {
    let usable = |set: &SampleSet, metric| {
        let is_comparable = set.spec.is_pairwise();
        is_comparable && (spans_classes(data, set, metric) || is_lone_paste(data, set, metric))
    };
    let (set, metric) = data.pick(choice, usable)?;
    let is_of_set = |c: &&Comparison| (c.spec, c.size_bytes, c.metric) == (set.spec, set.size, metric);
    let comparisons: Vec<&Comparison> = data.answer.comparisons.iter().filter(is_of_set).collect();

    let mut cells = Vec::from_iter(data.by_class_pair(set, |row| row.get_value(metric)));
    cells.sort_by_key(|(classes, _)| words::own_kind_first(*classes));
    let strip =
        |(series, (classes, values))| Strip { series, ..strip(data, &comparisons, metric, classes, values) };
    let mut strips: Vec<Strip> = cells.into_iter().enumerate().map(strip).collect();
    let left_out = words::keep_legible(&mut strips);

    let subtitle = [
        format!("{}; each point is a pair of hosts.", capital(&at_size(set.get_traffic(metric)))),
        words::direction(metric),
        if comparisons.is_empty() {
            ""
        } else {
            "What mixed pairs should reach follows from each kind alone."
        }
        .to_owned(),
        words::failures_note(set.failed_pairs().len()),
        left_out,
    ];
    let title = match strips[..] {
        [Strip { median: Some(only), .. }] => {
            format!("{} is {}", capital(&at_size(set.get_traffic(metric))), metric.show(only))
        }
        _ => title(data, set, metric, &comparisons),
    };
    let chart = Strips {
        axis: Axis::new(words::axis_label(set.spec, metric), Scale::Linear),
        strips,
        predicted_label: "expected of mixed pairs".to_owned(),
        interval_label: format!("{}% confidence interval", data.config.confidence_pct),
    };
    Some(words::figure(data, set, title, &subtitle, Chart::Strips(chart)))
}

/// One size from another tool, between unnamed hosts, gives no other picture.
fn is_lone_paste(data: &Data, set: &SampleSet, metric: Metric) -> bool {
    data.sets.len() == 1
        && data.endpoints.iter().any(|end| end.endpoint.host.is_empty())
        && !set.compute_pair_medians(|row| row.get_value(metric)).is_empty()
}

fn spans_classes(data: &Data, set: &SampleSet, metric: Metric) -> bool {
    let measured = set.samples.iter().filter(|sample| sample.row.get_value(metric).is_some());
    data.classes.len() > 1 && measured.map(|s| data.get_class_pair(s.pair)).collect::<BTreeSet<_>>().len() > 1
}

fn strip(
    data: &Data,
    comparisons: &[&Comparison],
    metric: Metric,
    classes: ClassPair,
    values: Vec<f64>,
) -> Strip {
    let [a, b] = classes.map(|class| &data.classes[class]);
    let judged = comparisons.iter().find(|c| c.classes.contains(a) && c.classes.contains(b));
    // The analysis sets bad hosts and paths aside. They are drawn, but its median is the one that counts.
    let (middle, pairs) = match judged {
        Some(judged) if a != b => (judged.median_ab, judged.pairs_ab),
        Some(judged) if judged.classes[0] == *a => (judged.median_aa, judged.pairs_aa),
        Some(judged) => (judged.median_bb, judged.pairs_bb),
        None => (None, values.len()),
    };
    let middle = middle.or_else(|| median(values.iter().copied()));
    let mixed = judged.filter(|_| a != b);
    let aside = values.len().saturating_sub(pairs);
    let note = [
        middle.map(|middle| metric.show(middle)),
        Some(counted(pairs, "pair")),
        (aside > 0).then(|| format!("{aside} more not counted")),
    ];
    let effect =
        mixed.and_then(|mixed| mixed.effect_pct).map(|pct| against_expected(metric, pct)).unwrap_or_default();
    Strip {
        name: data.class_pair_name(classes),
        note: note.into_iter().flatten().join(", ") + "\n" + &effect,
        series: 0,
        values,
        median: middle,
        predicted: mixed.and_then(|mixed| mixed.predicted_ab),
        interval: mixed.and_then(|mixed| interval(mixed)),
    }
}

/// The interval of the effect, as the values that mixed pairs would have at its two ends.
fn interval(comparison: &Comparison) -> Option<[f64; 2]> {
    let predicted = comparison.predicted_ab?;
    let sign = if comparison.metric.lower_is_better() { 1.0 } else { -1.0 };
    Some(comparison.interval_pct?.map(|effect| (predicted * (1.0 + sign * effect / 100.0)).max(0.0)))
}

fn against_expected(metric: Metric, effect_pct: f64) -> String {
    let (better, worse) = if metric.lower_is_better() { ("lower", "higher") } else { ("more", "less") };
    match effect_pct {
        ..=-0.05 => format!("{:.1}% {better} than expected", -effect_pct),
        0.05.. => format!("{effect_pct:.1}% {worse} than expected"),
        _ => "as expected".to_owned(),
    }
}

fn title(data: &Data, set: &SampleSet, metric: Metric, comparisons: &[&Comparison]) -> String {
    let found = |ids: &[FindingId]| {
        titles::headline(data.findings().filter(|finding| {
            ids.contains(&finding.fact.id) && finding.fact.shows_in(set.get_traffic(metric))
        }))
    };
    let effect = |comparison: &Comparison| comparison.effect_pct.unwrap_or(f64::NEG_INFINITY);
    let is_worse = |comparison: &Comparison| comparison.verdict == Verdict::Worse;
    let worst =
        comparisons.iter().max_by(|a, b| is_worse(a).cmp(&is_worse(b)).then(effect(a).total_cmp(&effect(b))));
    let subject = at_size(set.get_traffic(metric));
    let penalty = worst.filter(|worst| is_worse(worst)).map(|worst| {
        found(&[FindingId::CrossVendorPenalty, FindingId::CrossModelPenalty])
            .unwrap_or_else(|| verdict(worst, &subject))
    });
    let all_clear = comparisons.iter().all(|comparison| comparison.verdict == Verdict::NoDifference);
    let upper_end = comparisons.iter().filter_map(|c| Some(c.interval_pct?[1])).reduce(f64::max);
    let cleared = upper_end.filter(|_| all_clear).map(|upper_end| {
        format!(
            "Mixing {} costs no more than {:.1}% in {subject}",
            match comparisons {
                [only] => only.classes.join(" and "),
                _ => "these kinds of adapter".to_owned(),
            },
            (upper_end * 10.0).ceil().max(1.0) / 10.0
        )
    });
    let undecided = comparisons.iter().find(|comparison| comparison.verdict != Verdict::NoDifference);
    penalty
        .or_else(|| found(&[FindingId::SlowClass]))
        .or_else(|| titles::headline(data.shown_in(set, metric).filter(|it| !it.fact.id.is_failure())))
        .or(cleared)
        .or_else(|| undecided.map(|comparison| verdict(comparison, &subject)))
        .unwrap_or_else(|| format!("{} by kind of adapter: too few pairs to compare", capital(&subject)))
}

fn verdict(comparison: &Comparison, subject: &str) -> String {
    let [a, b] = &comparison.classes;
    let Some(effect) = comparison.effect_pct else {
        return format!("Too few pairs to tell what mixing {a} and {b} costs in {subject}");
    };
    let doubt = match comparison.verdict {
        Verdict::Worse | Verdict::NoDifference => "",
        Verdict::Inconclusive => ", which may have another cause",
        Verdict::NotATest => ", on too few pairs to be sure",
    };
    format!("Between {a} and {b}, {subject} is {}{doubt}", against_expected(comparison.metric, effect))
}
