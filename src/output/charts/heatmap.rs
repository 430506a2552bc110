//! Every pair of hosts, ordered by switch or by class.

use std::collections::{BTreeSet, HashMap, HashSet};

use fabscope_plots::{Cell, Chart, Figure, HeatMap, Member};
use itertools::Itertools;

use super::data::{Data, Pair};
use super::squares::{self, Squares};
use super::{PlotChoice, titles, words};
use crate::base::units::Metric;
use crate::model::{FindingId, SampleSet, UNKNOWN_CLASS};

/// With more switches than this, their blocks are too narrow for their names.
const MAX_LABELLED_BLOCKS: usize = 12;
const LONGEST_LABEL: usize = 12;

pub(super) fn figure(data: &Data, choice: &PlotChoice) -> Option<Figure> {
    let (set, metric) = data.pick(choice, |set, _| Squares::are_in(data, set))?;
    let Squares { mut cells, values, subtitle } = Squares::of(data, set, metric);
    let mirrored = set.spec.is_symmetric() && mirror(&mut cells);
    // Rails never meet, so a row for each port would leave most of the map white.
    let order = first_ends(data, set);
    let places: HashMap<&str, usize> =
        order.iter().enumerate().map(|(place, end)| (data.get_endpoint(*end).host.as_str(), place)).collect();
    let place = |end: usize| places[data.get_endpoint(end).host.as_str()];

    let [title, others] = titles::of_map(&data.shown_in(set, metric).collect_vec(), set, metric, &values);
    let subtitle = [
        subtitle,
        if data.has_rails() { "Each square shows its worst rail." } else { "" }.to_owned(),
        if mirrored { "A round trip is shown in both directions." } else { "" }.to_owned(),
        others,
        squares::absences(data),
        match shared_start(&data.groups) {
            start if start.is_empty() || !is_by_switch(data) => String::new(),
            start => format!("The switches' names begin with \"{start}\"."),
        },
    ];
    let map = HeatMap {
        members: members(data, set, metric, &order),
        cells: cells.into_iter().map(|([from, to], cell)| (place(from), place(to), cell)).collect(),
        lower_is_better: metric.lower_is_better(),
        value_label: squares::value_label(metric),
        row_label: "Source".to_owned(),
        column_label: "Target".to_owned(),
    };
    Some(words::figure(data, set, title, &subtitle, Chart::HeatMap(map)))
}

/// Fills in the directions that were not run, and says whether there were any.
fn mirror(cells: &mut Vec<(Pair, Cell)>) -> bool {
    let present: HashSet<Pair> = cells.iter().map(|(ends, _)| *ends).collect();
    let reversed = cells.iter().map(|([from, to], cell)| ([*to, *from], *cell));
    cells.extend(reversed.filter(|(ends, _)| !present.contains(ends)).collect::<Vec<_>>());
    cells.len() > present.len()
}

/// So that a slow uplink shows as a block. Where a class or a mix is at fault, that must be the block.
fn is_by_switch(data: &Data) -> bool {
    use FindingId::{ClassBroken, MixBroken, SlowClass};
    let is_of_classes = |id: FindingId| id.is_penalty() || matches!(id, SlowClass | ClassBroken | MixBroken);
    data.groups.len() > 1 && !data.findings().any(|it| it.is_serious() && is_of_classes(it.fact.id))
}

/// One end of each host, in the order of the rows.
fn first_ends(data: &Data, set: &SampleSet) -> Vec<usize> {
    let ends: BTreeSet<usize> = set.samples.iter().flat_map(|sample| sample.pair).collect();
    let firsts =
        ends.into_iter().filter(|end| data.is_named(*end)).unique_by(|end| &data.get_endpoint(*end).host);
    let by_switch = is_by_switch(data);
    let order = |&end: &usize| {
        let (class, switch) = (data.endpoints[end].class, data.endpoints[end].group.unwrap_or(usize::MAX));
        ((!by_switch).then_some(class), switch, class, end)
    };
    firsts.sorted_by_key(order).collect()
}

fn members(data: &Data, set: &SampleSet, metric: Metric, order: &[usize]) -> Vec<Member> {
    let shown = data.shown_in(set, metric).filter(|finding| finding.fact.id != FindingId::BelowTarget);
    let culprits: HashSet<&String> = shown.flat_map(|finding| &finding.culprits).collect();
    let (by_switch, shared) = (is_by_switch(data), shared_start(&data.groups).len());
    let member = |&end: &usize| {
        let (name, class) = (data.get_endpoint(end).host.clone(), &data.classes[data.endpoints[end].class]);
        let switch = data.endpoints[end].group.map(|group| &data.groups[group][shared..]);
        Member {
            flagged: culprits.contains(&name),
            name: match switch {
                Some(switch) if by_switch && data.groups.len() > MAX_LABELLED_BLOCKS => {
                    format!("{name} on {switch}")
                }
                _ => name,
            },
            group: match switch {
                _ if by_switch => switch.unwrap_or("switch unknown").to_owned(),
                _ if data.classes == [UNKNOWN_CLASS] => String::new(),
                _ => class.clone(),
            },
        }
    };
    order.iter().map(member).collect()
}

/// The whole words that begin every name, if the names are too long for their labels with them.
fn shared_start<'a>(names: &[&'a str]) -> &'a str {
    let Some(first) = names.first().filter(|name| name.len() > LONGEST_LABEL) else { return "" };
    let starts = first.rmatch_indices([' ', '-', '_', '/']).map(|(at, _)| &first[..=at]);
    let is_shared =
        |start: &&str| names.iter().all(|name| name.len() > start.len() && name.starts_with(start));
    starts.into_iter().find(is_shared).unwrap_or_default()
}
