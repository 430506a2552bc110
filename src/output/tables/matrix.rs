//! Every pair's figure at a glance.

use std::collections::{BTreeMap, BTreeSet};

use super::series::Series;
use super::{Cell, Summary, Tone};
use crate::base::prose::capital;
use crate::base::text::natural_order;
use crate::base::units::three_digits;
use crate::messages::traffic::test_name;
use crate::model::Traffic;

/// With more, a line of two characters a host no longer fits 80 columns.
const MAX_HOSTS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    pub title: String,
    /// By class, then by name.
    pub hosts: Vec<String>,
    /// By source, then target. Empty where nothing was measured. `Bad` is a failure, and `Warning` a slow pair.
    pub cells: Vec<Vec<Cell>>,
    /// What `Warning` means here.
    pub slow: String,
}

impl Matrix {
    /// How many cells are slow or failed.
    pub fn blemishes(&self) -> usize {
        self.cells.iter().flatten().filter(|cell| cell.tone >= Tone::Warning).count()
    }
}

impl Summary<'_> {
    /// One for each test between pairs, on clusters of 3 to 32 hosts.
    pub fn matrices(&self) -> Vec<Matrix> {
        self.pairwise_series().filter_map(|series| self.matrix(series)).collect()
    }

    fn matrix(&self, series: &Series) -> Option<Matrix> {
        let hosts = self.hosts_by_class(series)?;
        let position =
            |end: usize| hosts.iter().position(|host| *host == self.index.endpoints[end].endpoint.host);
        let (metric, size) = (series.metric(), series.telling_size());
        let is_slow = self.slow_in(Traffic { metric, spec: series.spec, size });
        let mut worst = BTreeMap::<[usize; 2], (f64, Cell)>::new();
        for sample in series.samples.iter().filter(|sample| sample.size == size) {
            let (lag, cell) = match (sample.failure(), sample.median(metric)) {
                (Some(_), _) => (f64::INFINITY, Cell::toned("fail", Tone::Bad)),
                (None, Some(value)) => {
                    let tone = if is_slow(sample.ends) { Tone::Warning } else { Tone::Good };
                    (
                        if metric.lower_is_better() { value } else { -value },
                        Cell::toned(three_digits(value), tone),
                    )
                }
                (None, None) => continue,
            };
            let [source, target] = [position(sample.ends[0])?, position(sample.ends[1])?];
            for place in [Some([source, target]), series.spec.is_symmetric().then_some([target, source])]
                .into_iter()
                .flatten()
            {
                if worst.get(&place).is_none_or(|(other, shown)| (cell.tone, lag) > (shown.tone, *other)) {
                    worst.insert(place, (lag, cell.clone()));
                }
            }
        }
        let mut cells = vec![vec![Cell::default(); hosts.len()]; hosts.len()];
        for ([source, target], (_, cell)) in worst {
            cells[source][target] = cell;
        }
        let at = size.map(|size| format!(" at {size}")).unwrap_or_default();
        let way = if series.spec.is_symmetric() { "" } else { ", from row to column" };
        let rail =
            if self.index.endpoints.iter().any(|end| end.has_other_rails) { ", worst rail" } else { "" };
        Some(Matrix {
            title: format!("{}{at} in {}{way}{rail}", capital(&test_name(series.spec)), metric.unit()),
            hosts: hosts.into_iter().map(str::to_owned).collect(),
            cells,
            slow: "slow, as a finding says".to_owned(),
        })
    }

    fn hosts_by_class(&self, series: &Series) -> Option<Vec<&str>> {
        let mut seen = BTreeSet::new();
        let mut ends = Vec::new();
        for end in series.samples.iter().flat_map(|sample| sample.ends).map(|end| &self.index.endpoints[end])
        {
            if seen.insert(end.endpoint.host.as_str()) {
                ends.push(end);
            }
            if ends.len() > MAX_HOSTS {
                return None;
            }
        }
        ends.sort_by_key(|end| (end.class, natural_order(&end.endpoint.host)));
        (ends.len() > 2 && !seen.contains(""))
            .then(|| ends.iter().map(|end| end.endpoint.host.as_str()).collect())
    }
}
