//! Pairs that cannot run at their hosts' speed, because the uplinks between them were built slower.

use std::collections::HashMap;

use itertools::Itertools;

use super::series::SeriesSet;
use crate::analysis::{DraftFinding, Evidence};
use crate::base::stats::median;
use crate::base::units::Metric;
use crate::model::{Component, EndpointId, Fact, FindingId, LARGE_MESSAGE, RunIndex, Severity, Traffic};

/// Rates that differ by less than this are the same rate, rounded differently.
const MAX_SLOWER_UPLINK_SHARE: f64 = 0.98;

pub(crate) struct SlowUplinks {
    pub uplink_gbps: f64,
    pub endpoint_gbps: f64,
    pub pair_count: usize,
}

/// Information, since such a fabric can be as designed. It takes a majority of the pairs.
pub(super) fn build_finding<'a>(set: &SeriesSet) -> Option<DraftFinding<'a>> {
    let series = set.series.iter().find(|series| {
        series.traffic.metric == Metric::Bandwidth && series.traffic.size >= Some(LARGE_MESSAGE)
    })?;
    let pairs = series.pairs.iter().map(|pair| pair.endpoints);
    let limited = pairs
        .filter_map(|pair| Some((pair, set.uplinks.get_limit_gbps(series.traffic, pair)?)))
        .collect_vec();
    let endpoints = limited.iter().flat_map(|(pair, _)| *pair).sorted_unstable().dedup().collect_vec();
    let uplink_gbps = median(limited.iter().map(|(_, gbps)| *gbps))?;
    let endpoint_gbps = median(endpoints.iter().filter_map(|&id| Some(set.uplinks.gbps[id]?.1)))?;
    let fact = Fact {
        component: Some(Component::Fabric),
        effect_pct: Some(100.0 * (1.0 - uplink_gbps / endpoint_gbps)),
        ..Fact::new(FindingId::SlowFabric, Severity::Info, set.index.get_locations(endpoints))
    };
    let evidence =
        Evidence::SlowUplinks(SlowUplinks { uplink_gbps, endpoint_gbps, pair_count: limited.len() });
    (2 * limited.len() > series.pairs.len()).then(|| DraftFinding::new(fact, evidence))
}

pub(crate) struct Uplinks<'a> {
    index: &'a RunIndex<'a>,
    /// For each end, what its switch's uplinks carry and what it could send.
    gbps: Vec<Option<(f64, f64)>>,
}

impl<'a> Uplinks<'a> {
    pub fn new(index: &'a RunIndex<'a>) -> Self {
        let (switches, mut known) = (&index.switches, HashMap::new());
        let of_end = |id: EndpointId| {
            let (switch, end) = (switches.get_switch(id)?, index.get_endpoint(id));
            let uplink = (*known.entry(switch).or_insert_with(|| switches.get_uplink_gbps(switch)))?;
            let own = end
                .limit_gbps
                .or(end.link_gbps)
                .or_else(|| switches.get_cable(switches.get_host_cable(id)?).data_gbps());
            Some((uplink, own?))
        };
        Self { index, gbps: (0..index.endpoints.len()).map(of_end).collect() }
    }

    /// What the way between two ends carries, if that holds this traffic back.
    pub fn get_limit_gbps(&self, traffic: Traffic, [a, b]: [EndpointId; 2]) -> Option<f64> {
        let ((out, source), (back, target)) = (self.gbps[a]?, self.gbps[b]?);
        let crosses = self.index.switches.get_switch(a) != self.index.switches.get_switch(b);
        Some(out.min(back)).filter(|&gbps| {
            crosses && !traffic.is_delay() && gbps < MAX_SLOWER_UPLINK_SHARE * source.min(target)
        })
    }
}
