//! What works between each two classes.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::cells::class_pair;
use super::{Cell, Column, Summary, Table, Tone};
use crate::base::units::Bytes;
use crate::model::{Operation, Phase, Sample, Status, TrafficSpec, Transport};

const TRAFFIC: [&str; 5] = ["send", "write", "read", "SRQ", "UD"];

/// How one pair fared with one kind of traffic, across sizes.
#[derive(Default)]
struct Tried {
    passed: Vec<Bytes>,
    smallest_failure: Option<Bytes>,
}

impl Tried {
    /// A size that passed only on a second try, with other settings, does not count.
    fn largest_passed(&self) -> Option<Bytes> {
        self.passed
            .iter()
            .copied()
            .filter(|size| self.smallest_failure.is_none_or(|failed| *size < failed))
            .max()
    }
}

impl Summary<'_> {
    /// The grid of kinds of traffic against pairs of classes, from the probe rows.
    pub fn probes(&self) -> Option<Table> {
        let mut groups = BTreeMap::<_, Vec<Sample>>::new();
        for sample in self.index.samples().filter(|sample| sample.row.phase == Phase::Probe) {
            let classes = self.classes_of(sample.pair);
            groups.entry((classes[0] != classes[1], classes)).or_default().push(sample);
        }
        let mut columns = vec![Column::words("classes")];
        columns.extend(TRAFFIC.map(Column::words));
        columns.push(Column::figures("largest size", "that passed"));
        let mut legend = BTreeSet::new();
        let rows = groups.into_iter().map(|((_, classes), rows)| {
            let mut cells = vec![class_pair(classes).into()];
            for traffic in TRAFFIC {
                let rows: Vec<_> =
                    rows.iter().copied().filter(|it| traffic_of(it.row.spec) == traffic).collect();
                cells.push(self.outcome(&rows, &mut legend));
            }
            cells.push(self.largest_size(&rows));
            cells
        });
        let table = Table::new("What works", columns, rows);

        table.noting((!legend.is_empty()).then(|| legend.iter().join(" "))).if_filled()
    }

    fn tried_by_pair(&self, rows: &[Sample]) -> Vec<Tried> {
        let mut pairs = BTreeMap::<_, Tried>::new();
        for &Sample { pair: [a, b], row } in rows.iter().filter(|it| it.row.status != Status::Unsupported) {
            let (tried, size) = (
                pairs.entry((a.min(b), a.max(b), traffic_of(row.spec))).or_default(),
                row.size.unwrap_or(Bytes(0)),
            );
            if row.status == Status::Ok {
                tried.passed.push(size);
            } else {
                tried.smallest_failure = Some(tried.smallest_failure.map_or(size, |other| other.min(size)));
            }
        }
        pairs.into_values().collect()
    }

    fn outcome(&self, rows: &[Sample], legend: &mut BTreeSet<&str>) -> Cell {
        let pairs = self.tried_by_pair(rows);
        let failed: Vec<_> = pairs.iter().filter(|tried| tried.smallest_failure.is_some()).collect();
        if rows.is_empty() {
            Cell::toned("untried", Tone::Faint)
        } else if pairs.is_empty() {
            legend.insert("n/a: an adapter does not offer it.");
            Cell::toned("n/a", Tone::Faint)
        } else if failed.is_empty() {
            Cell::toned("ok", Tone::Good)
        } else if failed.len() < pairs.len() {
            legend.insert("Fractions count the pairs probed.");
            Cell::toned(format!("{}/{} fail", failed.len(), pairs.len()), Tone::Bad)
        } else if failed.iter().all(|tried| tried.largest_passed().is_some()) {
            Cell::toned("small only", Tone::Bad)
        } else {
            Cell::toned("fails", Tone::Bad)
        }
    }

    /// Over plain reliable connections, since datagrams end at the MTU by design.
    fn largest_size(&self, rows: &[Sample]) -> Cell {
        let plain: Vec<_> =
            rows.iter().copied().filter(|it| !matches!(traffic_of(it.row.spec), "SRQ" | "UD")).collect();
        let pairs = self.tried_by_pair(&plain);
        let limited = pairs.iter().filter(|tried| tried.smallest_failure.is_some());
        let limit = limited.filter_map(Tried::largest_passed).min();
        match (limit, pairs.iter().filter_map(Tried::largest_passed).max()) {
            (_, None) if pairs.is_empty() => Cell::default(),
            (_, None) => Cell::toned("none", Tone::Bad),
            (None, Some(most)) => most.to_string().into(),
            (Some(least), Some(most)) if least < most => Cell::toned(format!("{least} to {most}"), Tone::Bad),
            (Some(least), _) => Cell::toned(least.to_string(), Tone::Bad),
        }
    }
}

fn traffic_of(spec: TrafficSpec) -> &'static str {
    match spec {
        TrafficSpec { transport: Some(Transport::Ud), .. } => "UD",
        TrafficSpec { srq: true, .. } => "SRQ",
        _ => spec.operation.unwrap_or(Operation::Send).name(),
    }
}
