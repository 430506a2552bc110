//! The time to set up a connection, by step.

use std::collections::BTreeMap;

use fabscope_plots::{Bar, Bars, Chart, Figure};

use super::data::Data;
use super::{PlotChoice, titles, words};
use crate::base::prose::counted;
use crate::base::stats::median;
use crate::base::units::{Metric, three_digits};
use crate::model::{SampleSet, SetupTimes};

type Reading = fn(&SetupTimes) -> Option<f64>;

const STEPS: [(&str, Reading); 8] = [
    ("resolve", |times| times.resolve_us),
    ("create", |times| times.create_us),
    ("INIT", |times| times.init_us),
    ("RTR", |times| times.rtr_us),
    ("RTS", |times| times.rts_us),
    ("connect", |times| times.connect_us),
    ("first message", |times| times.first_message_us),
    ("destroy", |times| times.destroy_us),
];

pub(super) fn figure(data: &Data, choice: &PlotChoice) -> Option<Figure> {
    let usable = |set: &SampleSet, _| set.samples.iter().any(|sample| sample.row.setup.is_some());
    let (set, _) = data.pick(choice, usable)?;
    let of_step = |(name, reading): (&'static str, Reading)| {
        let cells = data.by_class_pair(set, |row| reading(row.setup.as_ref()?));
        (!cells.is_empty()).then_some((name, cells))
    };
    let (parts, steps): (Vec<_>, Vec<_>) = STEPS.into_iter().filter_map(of_step).unzip();
    let pairs =
        steps.iter().flatten().map(|(classes, values)| (words::own_kind_first(*classes), values.len()));
    let bar = |((_, classes), pairs)| {
        let parts = steps
            .iter()
            .map(|cells| cells.get(&classes).and_then(|us| median(us.iter().copied())).unwrap_or(0.0));
        let parts: Vec<f64> = parts.collect();
        let note = format!("{} µs, {}", three_digits(parts.iter().sum()), counted(pairs, "pair"));
        Bar { name: data.class_pair_name(classes), note, parts }
    };
    let mut bars: Vec<Bar> = pairs.collect::<BTreeMap<_, _>>().into_iter().map(bar).collect();

    let found =
        data.findings().filter(|finding| finding.fact.shows_in(set.get_traffic(Metric::ConnectionRate)));
    let title = titles::headline(found).or_else(|| slowest(&bars, &parts))?;
    let subtitle = [
        "The time of each step for one connection, as the median over pairs. Lower is better.".to_owned(),
        words::failures_note(set.failed_pairs().len()),
        words::keep_legible(&mut bars),
    ];
    let parts = parts.into_iter().map(str::to_owned).collect();
    let chart = Bars { axis_label: "Time for one connection (µs)".to_owned(), parts, bars };
    Some(words::figure(data, set, title, &subtitle, Chart::Bars(chart)))
}

fn slowest(bars: &[Bar], parts: &[&str]) -> Option<String> {
    let total = |bar: &Bar| bar.parts.iter().sum::<f64>();
    let bar = bars.iter().max_by(|a, b| total(a).total_cmp(&total(b)))?;
    let (longest, _) = parts.iter().zip(&bar.parts).max_by(|a, b| a.1.total_cmp(b.1))?;
    let whose = if bars.len() > 1 { format!(" for the slowest, {}", bar.name) } else { String::new() };
    Some(format!("A connection takes {} µs{whose}; the longest step is {longest}", three_digits(total(bar))))
}
