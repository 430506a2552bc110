//! `implausible-result`: figures that no fabric gives, which mostly means that both ends were one host.

use std::collections::HashSet;

use itertools::Itertools;

use crate::analysis::draft::{DraftFinding, Evidence};
use crate::base::groups::sorted_groups;
use crate::base::units::Metric;
use crate::model::{EndpointId, Fact, FindingId, Row, Run, RunIndex, Severity, Traffic};

/// The quickest adapters take about 0.6 µs one way over a bare cable.
const MIN_LATENCY_US: f64 = 0.45;
/// Room for rounding, and for clocks.
const LINK_SLACK: f64 = 1.05;

#[derive(Clone, Copy)]
pub(crate) struct Implausible {
    pub ends: [EndpointId; 2],
    pub traffic: Traffic,
    pub value: f64,
    /// The rate that it beats; `None` if it is too quick for any link.
    pub link_gbps: Option<f64>,
}

/// Knows which hosts fabscope reached itself, and so where a quick result cannot be a mistake in the host list.
pub(crate) struct Plausibility<'a> {
    reached: HashSet<&'a str>,
}

impl<'a> Plausibility<'a> {
    pub fn new(run: &'a Run) -> Self {
        Self {
            reached: run
                .hosts
                .iter()
                .filter(|host| host.boot_id.is_some())
                .map(|host| host.name.as_str())
                .collect(),
        }
    }

    pub fn check(&self, row: &Row, ends: [EndpointId; 2]) -> Option<Implausible> {
        let hosts = [row.source.host.as_str(), row.target.host.as_str()];
        if row.is_loopback() {
            return None;
        }
        let figure =
            |metric: Metric| row.get_value(metric).filter(|&value| metric.to_log_cost(value).is_some());
        let doubt = |metric, value, link_gbps| Implausible {
            ends,
            traffic: Traffic { metric, spec: row.spec, size: row.size },
            value,
            link_gbps,
        };
        let links = [&row.source, &row.target].into_iter().filter_map(|end| end.link_gbps);
        let link = links.filter(|&gbps| gbps > 0.0).reduce(f64::min);
        let beats_link =
            |gbps: f64| link.is_some_and(|link| gbps > LINK_SLACK * link * row.spec.direction_count());

        // A ping-pong's "bandwidth" may count both directions, so its latency is the figure to go by.
        match (figure(Metric::Latency), figure(Metric::Bandwidth)) {
            (Some(us), _) if us < MIN_LATENCY_US && !hosts.iter().all(|host| self.reached.contains(host)) => {
                Some(doubt(Metric::Latency, us, None))
            }
            (Some(us), _) => row
                .size
                .filter(|size| beats_link(size.0 as f64 * 8e-3 / us))
                .map(|_| doubt(Metric::Latency, us, link)),
            (None, Some(gbps)) => beats_link(gbps).then(|| doubt(Metric::Bandwidth, gbps, link)),
            (None, None) => None,
        }
    }
}

pub(crate) fn build_finding<'a>(index: &RunIndex, results: &[Implausible]) -> Option<DraftFinding<'a>> {
    let pairs =
        sorted_groups(results, |result| index.order_pair(result.ends)).map(|pair| *pair[0]).collect_vec();
    let (first, locations) =
        (*pairs.first()?, index.get_locations(pairs.iter().flat_map(|result| result.ends)));
    let fact = Fact::new(FindingId::ImplausibleResult, Severity::Warning, locations).seen_in(first.traffic);
    Some(DraftFinding::new(fact, Evidence::Implausible(pairs)).with_examples([first.ends]))
}
