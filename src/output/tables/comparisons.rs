//! A–A, B–B and A–B side by side, with what is expected of mixed pairs and what mixing costs.

use std::collections::BTreeMap;

use super::cells::{self, class_pair};
use super::{Cell, Column, Summary, Table};
use crate::analysis::{Comparison, Verdict};
use crate::base::prose::capital;
use crate::base::units::Metric;
use crate::messages::traffic::{conditions, qualified};
use crate::model::Mode;

pub(super) const SIDE_BY_SIDE: usize = 3;
/// Three classes make three pairs. With more, a line for each pair reads better than a table for each.
const MAX_CLASS_PAIRS: usize = 3;

impl Summary<'_> {
    /// Figures at one size stand side by side for each pair of classes; a sweep has a line for each size.
    pub fn comparisons(&self) -> Vec<Table> {
        let mut sweeps = BTreeMap::<_, Vec<&Comparison>>::new();
        for comparison in self.answer.comparisons.iter().filter(|comparison| self.is_news(comparison)) {
            sweeps
                .entry((in_order(comparison), comparison.spec, comparison.metric))
                .or_default()
                .push(comparison);
        }
        let (singles, sweeps): (Vec<_>, Vec<_>) = sweeps.into_iter().partition(|(_, sizes)| sizes.len() == 1);
        let by_pair: Vec<Vec<_>> = (singles.chunk_by(|(a, _), (b, _)| a.0 == b.0))
            .map(|figures| figures.iter().map(|(_, sizes)| sizes[0]).collect())
            .collect();
        let mut tables: Vec<_> = if by_pair.len() <= MAX_CLASS_PAIRS {
            by_pair
                .iter()
                .flat_map(|figures| figures.chunks(SIDE_BY_SIDE))
                .map(|f| self.side_by_side(f))
                .collect()
        } else {
            self.line_for_each_pair(by_pair.concat())
        };
        tables.extend(sweeps.iter().map(|(_, sizes)| self.line_for_each_size(sizes)));
        if let Some(last) = tables.last_mut() {
            last.notes.extend(self.shares_of_limit());
        }
        tables
    }

    /// Fan-out has a table of its own, and a tail that only follows its median would crowd out the rest.
    pub(crate) fn is_news(&self, comparison: &Comparison) -> bool {
        let is_its_median = |other: &&Comparison| {
            other.metric == Metric::Latency
                && (other.spec, other.size_bytes) == (comparison.spec, comparison.size_bytes)
                && in_order(other) == in_order(comparison)
        };
        let adds_to =
            |median: &Comparison| comparison.verdict == Verdict::Worse && median.verdict != Verdict::Worse;
        match comparison.metric {
            Metric::TailLatency => self.answer.comparisons.iter().find(is_its_median).is_none_or(adds_to),
            _ => comparison.spec.mode != Some(Mode::Fanout),
        }
    }

    fn side_by_side(&self, figures: &[&Comparison]) -> Table {
        let [a, b] = in_order(figures[0]);
        let mut columns = vec![Column::words("")];
        columns.extend(
            figures
                .iter()
                .map(|c| Column::figures(c.metric.label(), conditions(c.spec, c.size_bytes).join(", "))),
        );
        columns.push(Column::figures("pairs", ""));
        let line = |label: &str, pairs: Option<usize>, cell: &dyn Fn(&Comparison) -> Cell| {
            let cells: Vec<_> = figures.iter().map(|comparison| cell(comparison)).collect();
            let label = cells.iter().any(|cell| !cell.text.is_empty()).then_some(label);
            [vec![label.into()], cells, vec![label.and(pairs).map(|pairs| pairs.to_string()).into()]].concat()
        };
        let class_line = |index: usize, classes: [&str; 2]| {
            let pairs = figures.iter().map(|comparison| cells_from(comparison, a)[index].1).max();
            line(&class_pair(classes), pairs, &|comparison| {
                cells_from(comparison, a)[index]
                    .0
                    .map_or("no data".to_owned(), |v| comparison.metric.show(v))
                    .into()
            })
        };
        let rows = [
            class_line(0, [a, a]),
            class_line(1, [b, b]),
            class_line(2, [a, b]),
            line("  expected from the two", None, &|c| {
                c.predicted_ab.map(|value| c.metric.show(value)).into()
            }),
            line("effect of mixing", None, &|c| cells::effect(c.metric, c.effect_pct, c.verdict)),
            line(&format!("  {}% interval", self.index.config.confidence_pct), None, &|c| {
                cells::interval(c.metric, c.interval_pct)
            }),
        ];
        Table::new(format!("{a} with {b}"), columns, rows).noting(figures.iter().map(|c| conclusion(c)))
    }

    fn line_for_each_size(&self, sizes: &[&Comparison]) -> Table {
        let first = sizes[0];
        let [a, b] = &first.classes;
        let name = capital(&qualified(first.metric.label(), &conditions(first.spec, None)));
        let title = format!("{name} in {}; A is {a}, B is {b}", first.metric.unit());
        let lines =
            sizes.iter().map(|comparison| (cells::size(comparison.size_bytes), *comparison, a.as_str()));
        let effect = |comparison: &Comparison| comparison.effect_pct.unwrap_or(f64::MIN);
        let most_telling = sizes.iter().max_by(|x, y| {
            (x.verdict == Verdict::Worse)
                .cmp(&(y.verdict == Verdict::Worse))
                .then(effect(x).total_cmp(&effect(y)))
        });
        self.lines(title, Column::figures("size", ""), lines).noting(most_telling.map(|c| conclusion(c)))
    }

    fn line_for_each_pair(&self, comparisons: Vec<&Comparison>) -> Vec<Table> {
        let mut figures = BTreeMap::<_, Vec<_>>::new();
        for comparison in comparisons {
            figures
                .entry((comparison.spec, comparison.metric, comparison.size_bytes))
                .or_default()
                .push(comparison);
        }
        let tables = figures.into_iter().map(|((kind, metric, size), pairs)| {
            let name = capital(&qualified(metric.label(), &conditions(kind, size)));
            let lines = pairs.iter().map(|comparison| {
                let [a, b] = comparison.classes.each_ref().map(String::as_str);
                (class_pair([a, b]).into(), *comparison, a)
            });
            self.lines(format!("{name} in {}", metric.unit()), Column::words("A – B"), lines)
        });
        tables.collect()
    }

    /// Each line has its label, its comparison, and the class to show as A.
    fn lines<'c>(
        &self,
        title: String,
        label: Column,
        lines: impl Iterator<Item = (Cell, &'c Comparison, &'c str)>,
    ) -> Table {
        let columns = vec![
            label,
            Column::figures("A–A", ""),
            Column::figures("B–B", ""),
            Column::figures("A–B", ""),
            Column::figures("A–B", "expected"),
            Column::figures("effect of", "mixing"),
            Column::figures(format!("{}%", self.index.config.confidence_pct), "interval"),
        ];
        let mut has_effect = false;
        let rows = lines.map(|(label, comparison, a)| {
            has_effect |= comparison.effect_pct.is_some();
            let mut row = vec![label];
            row.extend(cells_from(comparison, a).map(|(median, _)| cells::figure(median)));
            row.extend([
                cells::figure(comparison.predicted_ab),
                cells::effect(comparison.metric, comparison.effect_pct, comparison.verdict),
                cells::interval(comparison.metric, comparison.interval_pct),
            ]);
            row
        });
        let table = Table::new(title, columns, rows);
        let legend =
            "What is expected of A–B follows from A–A and B–B. The effect of mixing is A–B against that.";
        table.noting(has_effect.then_some(legend))
    }
}

/// The medians and pair counts of A–A, B–B and A–B with `a` as A, since the faster class differs by metric.
fn cells_from(comparison: &Comparison, a: &str) -> [(Option<f64>, usize); 3] {
    let c = comparison;
    let mut cells = [(c.median_aa, c.pairs_aa), (c.median_bb, c.pairs_bb), (c.median_ab, c.pairs_ab)];
    if c.classes[0] != a {
        cells.swap(0, 1);
    }
    cells
}

/// Alphabetical, as in every other table.
fn in_order(comparison: &Comparison) -> [&str; 2] {
    let mut classes = comparison.classes.each_ref().map(String::as_str);
    classes.sort_unstable();
    classes
}

pub(crate) fn conclusion(comparison: &Comparison) -> String {
    let size = comparison.size_bytes.map(|size| format!(" at {size}")).unwrap_or_default();
    format!("{}{size}: {}", capital(comparison.metric.label()), comparison.conclusion)
}
