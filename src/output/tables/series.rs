//! Rows gathered by test, pair and size, which is where every table of measurements starts.

use std::collections::HashSet;

use itertools::Itertools;

use super::Summary;
use crate::analysis::localization::thresholds::compute_severe_residual;
use crate::base::groups::{sorted_groups, unordered};
use crate::base::stats::median;
use crate::base::units::{Bytes, Metric};
use crate::model::{
    self, DeviceLocation, Endpoint, EndpointId, FindingId, Phase, Row, RunIndex, Status, Traffic, TrafficSpec,
};

/// The survey rows that are comparable with each other at equal size.
pub(super) struct Series<'a> {
    pub spec: TrafficSpec,
    /// By source, target and size.
    pub samples: Vec<Repeats<'a>>,
}

/// The repeats of one pair at one size. Pasted runs that disagree are no repeats, and get one each.
pub(super) struct Repeats<'a> {
    pub ends: [usize; 2],
    pub size: Option<Bytes>,
    pub rows: Vec<&'a Row>,
    pub retests: Vec<&'a Row>,
}

pub(super) fn series_of<'a>(index: &RunIndex<'a>) -> Vec<Series<'a>> {
    let retests =
        index.samples().filter(|sample| sample.row.phase == Phase::Retest && sample.row.status == Status::Ok);
    let retests = retests
        .map(|model::Sample { pair, row }| {
            ((row.spec, if row.spec.is_symmetric() { unordered(pair) } else { pair }, row.size), row)
        })
        .into_group_map();
    let series = |mut samples: Vec<model::Sample<'a>>| {
        let spec = samples[0].row.spec;
        let key = |it: &model::Sample| {
            (if spec.is_symmetric() { unordered(it.pair) } else { it.pair }, it.row.size)
        };
        samples.sort_by_key(key);
        let pairs = samples.chunk_by(|a, b| key(a).0 == key(b).0).count();
        let may_differ = spec.is_imported() && pairs <= Row::MAX_PAIRS_TO_SPLIT;
        let repeats = samples.chunk_by(|a, b| key(a) == key(b)).flat_map(|repeats| {
            let (ends, size) = key(&repeats[0]);
            let rows = repeats.iter().map(|it| it.row).collect();
            let groups = if may_differ { Row::split_by_speed(rows) } else { vec![rows] };
            let retests = retests.get(&(spec, ends, size));
            groups.into_iter().map(move |rows| Repeats {
                ends,
                size,
                rows,
                retests: retests.cloned().unwrap_or_default(),
            })
        });
        Series { spec, samples: repeats.collect() }
    };
    sorted_groups(index.sets.iter().flat_map(|set| set.samples.iter().copied()), |it| it.row.spec)
        .map(series)
        .collect()
}

impl Summary<'_> {
    /// In alphabetical order, so that both directions give the same.
    pub(super) fn classes_of(&self, ends: [EndpointId; 2]) -> [&str; 2] {
        self.index.get_class_pair(ends).map(|class| self.index.classes[class].as_str())
    }

    /// The host, with the device if the host has several.
    pub(super) fn label(&self, id: EndpointId) -> String {
        match self.index.get_endpoint(id) {
            _ if !self.index.is_named(id) => self.index.get_class_name(id).to_owned(),
            Endpoint { host, device: Some(device), .. } if self.index.endpoints[id].has_other_rails => {
                format!("{host}:{device}")
            }
            end => end.host.clone(),
        }
    }

    /// Empty for the only pair of a paste that says nothing about its ends.
    pub(super) fn pair_label(&self, spec: TrafficSpec, [source, target]: [EndpointId; 2]) -> String {
        match (self.label(source), self.label(target)) {
            _ if self
                .index
                .endpoints
                .iter()
                .all(|end| end.endpoint.host.is_empty() && end.endpoint.vendor.is_none()) =>
            {
                String::new()
            }
            (only, _) if source == target => format!("{only} (loopback)"),
            (source, target) => format!("{source} {} {target}", if spec.is_symmetric() { "–" } else { "→" }),
        }
    }

    /// Whether a warning holds a pair to be slow in this traffic, or one of its ends.
    pub(super) fn slow_in(&self, traffic: Traffic) -> impl Fn([EndpointId; 2]) -> bool {
        let facts = self.answer.findings.iter().map(|finding| &finding.fact);
        let facts = facts.filter(move |fact| fact.is_serious() && fact.shows_in(traffic));
        let culprits =
            facts.clone().filter(|fact| fact.blames_its_locations() && fact.id != FindingId::BelowTarget);
        let ends: HashSet<&DeviceLocation> = culprits.flat_map(|fact| &fact.locations).collect();
        let pairs: HashSet<&[DeviceLocation; 2]> = facts.flat_map(|fact| &fact.pairs).collect();
        move |[a, b]| {
            let [pair, back] = [[a, b], [b, a]].map(|ends| ends.map(|id| self.index.get_location(id)));
            pair.iter().any(|end| ends.contains(end))
                || pairs.contains(&pair)
                || (traffic.spec.is_symmetric() && pairs.contains(&back))
        }
    }
}

impl Series<'_> {
    /// The figure by which its pairs are ranked.
    pub fn metric(&self) -> Metric {
        let preferred = self.spec.main_metric();
        let is_present = |metric: &Metric| self.samples.iter().any(|sample| sample.median(*metric).is_some());
        [preferred].iter().chain(Metric::ALL).copied().find(is_present).unwrap_or(preferred)
    }

    /// The size that says most about its metric: the smallest for latency, else the largest.
    pub fn telling_size(&self) -> Option<Bytes> {
        let sizes = self.samples.iter().filter_map(|sample| sample.size);
        if self.metric().lower_is_better() { sizes.min() } else { sizes.max() }
    }

    pub fn pair_count(&self) -> usize {
        self.samples.chunk_by(|a, b| a.ends == b.ends).count()
    }
}

impl<'a> Repeats<'a> {
    pub fn passed(&self) -> impl Iterator<Item = &'a Row> {
        self.rows.iter().copied().filter(|row| row.status == Status::Ok)
    }

    pub fn failure(&self) -> Option<Status> {
        self.rows.iter().map(|row| row.status).filter(|status| status.is_failure()).min_by_key(|status| {
            // A repeat that was skipped says less than the one that failed before it.
            *status == Status::Skipped
        })
    }

    pub fn median(&self, metric: Metric) -> Option<f64> {
        median(self.iter_undisturbed(metric).filter_map(|row| row.get_value(metric)))
    }

    /// The rows that are not severely worse than the best. A retest counts only if no row of the survey is left.
    pub fn iter_undisturbed(&self, metric: Metric) -> impl Iterator<Item = &'a Row> {
        let get_cost = move |row: &Row| metric.to_log_cost(row.get_value(metric)?);
        let best = self
            .passed()
            .chain(self.retests.iter().copied())
            .filter_map(get_cost)
            .fold(f64::INFINITY, f64::min);
        let max_cost = best + compute_severe_residual(metric);
        let is_kept = move |row: &&Row| get_cost(row).is_none_or(|cost| cost <= max_cost);
        let retests = if self.passed().any(|row| is_kept(&row)) { &[][..] } else { &self.retests };
        self.passed().chain(retests.iter().copied()).filter(is_kept)
    }
}

/// How much worse a value is than a reference, in percent of that.
pub(super) fn worse_pct(metric: Metric, value: f64, reference: f64) -> f64 {
    let higher_pct = if reference > 0.0 { 100.0 * (value / reference - 1.0) } else { 0.0 };
    if metric.lower_is_better() { higher_pct } else { -higher_pct }
}
