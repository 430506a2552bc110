//! Message rate against the number of connections.

use std::collections::{BTreeMap, BTreeSet};

use super::{Cell, Column, Summary, Table, Tone, cells};
use crate::analysis::FanoutCurve;
use crate::base::hostlist;
use crate::base::stats::median;
use crate::base::units::Metric;

const CLASSES_SIDE_BY_SIDE: usize = 4;
const MAX_SENDERS: usize = 20;

impl Summary<'_> {
    fn curves_by_class(&self) -> BTreeMap<String, Vec<&FanoutCurve>> {
        let curves = &self.answer.details.fanouts;
        let has_sizes = curves.iter().any(|curve| curve.size_bytes != curves[0].size_bytes);
        let mut classes = BTreeMap::<String, Vec<_>>::new();
        for curve in curves {
            let size = curve.size_bytes.filter(|_| has_sizes).map(|size| format!(", {size}"));
            classes.entry(curve.class.clone() + &size.unwrap_or_default()).or_default().push(curve);
        }
        classes
    }

    pub(super) fn fanout_curves(&self) -> Vec<Table> {
        let classes: Vec<_> = self.curves_by_class().into_iter().collect();
        classes.chunks(CLASSES_SIDE_BY_SIDE).map(curve_table).collect()
    }

    /// Those that fall furthest come first.
    pub(super) fn fanout_senders(&self) -> Option<Table> {
        let mut curves: Vec<_> = self.answer.details.fanouts.iter().collect();
        curves.sort_by_key(|curve| (!curve.collapsed, curve.knee.unwrap_or(u32::MAX)));
        let rows = curves.into_iter().map(|curve| knee_row(curve.host.clone(), &[curve]));
        knee_table("Fan-out by sender", rows).map(|table| table.cut_to(MAX_SENDERS))
    }

    /// A line for each class of senders: its peak rate, and how many connections it keeps that up for.
    pub fn fanout(&self) -> Option<Table> {
        let rows = self.curves_by_class().into_iter().flat_map(|(class, curves)| {
            let (falling, steady): (Vec<_>, Vec<_>) = curves.into_iter().partition(|curve| curve.collapsed);
            let is_split = !falling.is_empty() && !steady.is_empty();
            [falling, steady].into_iter().filter(|curves| !curves.is_empty()).map(move |curves| {
                let hosts = || hostlist::fold(curves.iter().map(|curve| &curve.host));
                knee_row(if is_split { format!("{class} {}", hosts()) } else { class.clone() }, &curves)
            })
        });
        knee_table("Fan-out: message rate as connections are added", rows)
    }
}

fn curve_table(classes: &[(String, Vec<&FanoutCurve>)]) -> Table {
    let points = classes.iter().flat_map(|(_, curves)| curves).flat_map(|curve| &curve.points);
    let counts: BTreeSet<u32> = points.map(|(connections, _)| *connections).collect();
    let mut columns = vec![Column::figures("connections", "")];
    columns.extend(classes.iter().map(|(class, _)| Column::figures(class, Metric::MessageRate.unit())));
    let rows = counts.into_iter().map(|count| {
        let rates = classes.iter().map(|(_, curves)| {
            let points = curves.iter().flat_map(|curve| &curve.points);
            cells::figure(median(points.filter(|point| point.0 == count).map(|point| point.1)))
        });
        [count.to_string().into()].into_iter().chain(rates).collect()
    });
    Table::new("Message rate against connections, for the median sender of each class", columns, rows)
}

fn knee_table(title: &str, rows: impl Iterator<Item = Vec<Cell>>) -> Option<Table> {
    let columns = vec![
        Column::words("sender"),
        Column::figures("peak", Metric::MessageRate.unit()),
        Column::figures("falls beyond", "connections"),
        Column::figures("tried up to", "connections"),
        Column::figures("rate there", "of peak"),
    ];
    Table::new(title, columns, rows).if_filled()
}

fn knee_row(label: String, curves: &[&FanoutCurve]) -> Vec<Cell> {
    let mut knees: Vec<_> = curves.iter().map(|curve| curve.knee).collect();
    knees.sort_by_key(|knee| knee.unwrap_or(u32::MAX));
    let ends = || curves.iter().filter_map(|curve| Some((curve.points.last()?, curve.peak_mps)));
    let kept = median(ends().filter(|(_, peak)| *peak > 0.0).map(|((_, rate), peak)| 100.0 * rate / peak));
    let tone = if curves.iter().any(|curve| curve.collapsed) { Tone::Warning } else { Tone::Plain };
    vec![
        label.into(),
        cells::figure(median(curves.iter().map(|curve| curve.peak_mps))),
        knees[knees.len() / 2].map_or("no fall".to_owned(), |knee| knee.to_string()).into(),
        ends().map(|((connections, _), _)| *connections).max().map(|most| most.to_string()).into(),
        kept.map(|kept| Cell::toned(format!("{kept:.0}%"), tone)).into(),
    ]
}
