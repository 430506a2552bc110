//! The squares of heat maps and of grids of rails: each pair's figure beside what is expected of it.

use std::collections::{HashMap, HashSet};

use fabscope_plots::Cell;

use super::data::{Data, Pair};
use crate::analysis::localization::observation::ReferenceSource;
use crate::analysis::speed::expected::Expectation;
use crate::base::prose::{capital, counted, hosts_within};
use crate::base::units::Metric;
use crate::messages::traffic::at_size;
use crate::model::SampleSet;

pub(super) struct Squares {
    /// Between named hosts only.
    pub cells: Vec<(Pair, Cell)>,
    /// The figures among them.
    pub values: Vec<f64>,
    /// What is drawn, and what its colours mean.
    pub subtitle: String,
}

impl Squares {
    pub(super) fn are_in(data: &Data, set: &SampleSet) -> bool {
        !set.spec.is_fanout() && set.samples.iter().any(|sample| is_named(data, sample.pair))
    }

    pub(super) fn of(data: &Data, set: &SampleSet, metric: Metric) -> Self {
        let mut failed = set.failed_pairs();
        failed.retain(|ends| is_named(data, *ends));
        let mut medians = set.compute_pair_medians(|row| row.get_value(metric));
        medians.retain(|(ends, _)| is_named(data, *ends) && !failed.contains(ends));

        let expected = data.expected(set.get_traffic(metric));
        let judged = expected.and_then(|it| against(&it.pairs, &medians, set.spec.is_symmetric()));
        let standard = expected.filter(|_| judged.is_some()).map(|it| (it.source, it.shows_penalty));
        let mut cells =
            judged.unwrap_or_else(|| medians.iter().map(|&(ends, it)| (ends, Cell::Value(it))).collect());
        let values = cells.iter().filter_map(|(_, cell)| cell.value()).collect();
        cells.extend(failed.into_iter().map(|ends| (ends, Cell::Failed)));

        let what = capital(&at_size(set.get_traffic(metric)));
        let colours = match standard {
            Some((ReferenceSource::Peers, false)) => "what healthy pairs with the same adapters reach",
            Some((ReferenceSource::Peers, true)) => "what the same adapters reach among their own kind",
            Some((ReferenceSource::LinkRate | ReferenceSource::FairShare, _)) => {
                "what the link and the PCIe slot allow"
            }
            Some((ReferenceSource::LatencyLimit, _)) => "the latency limit of these adapters",
            Some((ReferenceSource::Baseline, _)) => "the baseline",
            Some((ReferenceSource::HostMemory, _)) => "the same pairs in host memory",
            None => "the fastest pairs",
        };
        let subtitle = format!("{what} between {}, coloured against {colours}.", population(data, &cells));
        Self { cells, values, subtitle }
    }
}

/// `None` if any pair was not judged, such as one that is too fast to be true. One picture cannot have two scales.
fn against(
    expected: &HashMap<Pair, Expectation>,
    medians: &[(Pair, f64)],
    is_symmetric: bool,
) -> Option<Vec<(Pair, Cell)>> {
    let cell = |&([from, to], _): &(Pair, f64)| {
        let reversed = || expected.get(&[to, from]).filter(|_| is_symmetric);
        let &Expectation { measured, expected } = expected.get(&[from, to]).or_else(reversed)?;
        Some(([from, to], Cell::Against { value: measured, expected }))
    };
    medians.iter().map(cell).collect()
}

fn is_named(data: &Data, ends: Pair) -> bool {
    ends.iter().all(|end| data.is_named(*end))
}

fn population(data: &Data, cells: &[(Pair, Cell)]) -> String {
    let ends: HashSet<usize> = cells.iter().flat_map(|(ends, _)| *ends).collect();
    match ends.iter().map(|end| &data.get_endpoint(*end).host).collect::<HashSet<_>>().len() {
        1 if ends.len() == 1 => "one host and itself".to_owned(),
        hosts if hosts == ends.len() => counted(hosts, "host"),
        hosts => format!("{} ports of {}", ends.len(), counted(hosts, "host")),
    }
}

pub(super) fn value_label(metric: Metric) -> String {
    format!("{} ({})", capital(metric.label()), metric.unit())
}

pub(super) fn absences(data: &Data) -> String {
    let names: Vec<&str> = data.run.absent.iter().map(|host| host.name.as_str()).collect();
    if names.is_empty() {
        String::new()
    } else {
        format!("Unreachable or busy: {}.", hosts_within(&names, 60))
    }
}
