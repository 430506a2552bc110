//! `below-target` for the fabric between the hosts: the cables' rates, oversubscription and bisection bandwidth.

use std::cmp::Ordering;

use itertools::Itertools;

use super::draft::{DraftFinding, Evidence};
use super::load::Bisection;
use crate::base::stats::mean;
use crate::model::topology::{Graph, SwitchId};
use crate::model::{Cable, Component, Fact, FindingId, RunIndex, Severity};

/// More cables or switches than this miss a target by design, and are one fault of the fabric.
const MAX_SEPARATE_COUNT: usize = 4;
/// Covers the rounding of data rates, so that a value equal to its target passes.
const TOLERANCE: f64 = 1e-6;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FabricTarget {
    /// In Gb/s, as `ibstat` prints it.
    CableRate,
    Oversubscription,
    /// In percent of the link.
    Bisection,
}

#[derive(Clone)]
pub(crate) struct FabricResult {
    pub target: FabricTarget,
    pub required: f64,
    /// The worst value. `None` if any is unknown.
    pub measured: Option<f64>,
    /// What misses the target, with its value. The worst is first.
    pub misses: Vec<(Component, f64)>,
}

impl FabricResult {
    fn new(target: FabricTarget, required: f64, values: Vec<(Component, Option<f64>)>) -> Self {
        let sign = if target == FabricTarget::Oversubscription { 1.0 } else { -1.0 };
        let is_complete = values.iter().all(|(_, value)| value.is_some());
        let known = values.into_iter().filter_map(|(component, value)| Some((component, value?)));
        let mut misses = known.sorted_by(|a, b| (sign * b.1).total_cmp(&(sign * a.1))).collect_vec();
        let worst = misses.first().map(|(_, value)| *value);
        misses.retain(|(_, value)| sign * (value - required) > TOLERANCE * required);
        Self { target, required, measured: worst.filter(|_| is_complete || !misses.is_empty()), misses }
    }

    /// `--expect-rate` is first of all about hosts, so it does not fail a run that has no topology.
    pub fn is_failed(&self) -> bool {
        !self.misses.is_empty() || (self.measured.is_none() && self.target != FabricTarget::CableRate)
    }
}

/// One result for each fabric target of the configuration.
pub(super) fn evaluate_targets(index: &RunIndex, bisections: &[Bisection]) -> Vec<FabricResult> {
    let (config, graph) = (index.config, index.switches.graph());
    let compute_share = |bisection: &Bisection| {
        let shares = bisection.hosts.iter().map(|host| Some(100.0 * host.bandwidth_gbps / host.limit_gbps?));
        (Component::Fabric, shares.collect::<Option<Vec<_>>>().and_then(mean))
    };
    let largest = bisections.iter().max_set_by_key(|bisection| bisection.size_bytes);
    let has_one_switch = graph.switches().count() == 1 && !graph.topology.cables.is_empty();
    let results = [
        (config.expected_rate_gbps.filter(|_| !has_one_switch))
            .map(|gbps| FabricResult::new(FabricTarget::CableRate, gbps, list_cable_rates(graph))),
        (config.max_oversubscription).map(|ratio| {
            FabricResult::new(FabricTarget::Oversubscription, ratio, compute_oversubscription(graph))
        }),
        (config.min_bisection_pct).map(|share| {
            FabricResult::new(
                FabricTarget::Bisection,
                share,
                largest.into_iter().map(compute_share).collect(),
            )
        }),
    ];
    results.into_iter().flatten().collect()
}

fn list_cable_rates(graph: &Graph) -> Vec<(Component, Option<f64>)> {
    let is_between_switches =
        |cable: &&Cable| cable.ends.iter().all(|end| graph.find_switch(&end.node).is_some());
    let get_rate = |cable: &Cable| {
        let gbps = cable.lanes.zip(cable.speed).map(|(lanes, speed)| f64::from(lanes) * speed.nominal_gbps());
        (Component::Links(vec![cable.clone()]), gbps)
    };
    graph.topology.cables.iter().filter(is_between_switches).map(get_rate).collect()
}

/// For each switch with uplinks, the rate of the hosts below it over the rate of those uplinks. The ratios of successive
/// tiers therefore multiply.
fn compute_oversubscription(graph: &Graph) -> Vec<(Component, Option<f64>)> {
    let (topology, tiers) = (graph.topology, graph.compute_tiers());
    let mut demands_gbps = vec![Some(0.0); tiers.len()];
    let mut add_demand = |switch: SwitchId, gbps: Option<f64>| {
        let demand = &mut demands_gbps[switch.0];
        *demand = demand.zip(gbps).map(|(sum, gbps)| sum + gbps);
        *demand
    };
    let adapters = topology.adapters.iter().positions(|adapter| !adapter.aggregation_node);
    for port in adapters.filter_map(|adapter| graph.get_host_port(adapter)) {
        add_demand(port.switch, topology.cables[port.cable.0].data_gbps());
    }
    let mut ratios = Vec::new();
    for switch in graph.switches().sorted_by_key(|switch| tiers[switch.0]) {
        let list_egresses = |ordering: Ordering| {
            let egresses = graph
                .get_egresses(switch)
                .iter()
                .filter(|egress| tiers[egress.to.0].cmp(&tiers[switch.0]) == ordering);
            egresses
                .map(|egress| (egress.to, egress.link.and_then(|(_, hop)| graph.get_gbps(hop))))
                .collect_vec()
        };
        let uplinks = list_egresses(Ordering::Greater);
        // Leaves without a spine are cabled to each other.
        let peer_links = if uplinks.is_empty() && tiers[switch.0] == 0 {
            list_egresses(Ordering::Equal)
        } else {
            Vec::new()
        };
        let node = graph.get_switch(switch);
        let capacity_gbps: Option<f64> = uplinks.iter().chain(&peer_links).map(|(_, gbps)| *gbps).sum();
        let ratio = match add_demand(switch, Some(0.0)).zip(capacity_gbps) {
            _ if node.partly_known || topology.cables.is_empty() => None,
            Some((demand, capacity)) if capacity > 0.0 => Some(demand / capacity),
            // A single switch does not block.
            Some(_) if tiers[switch.0] == 0 => Some(1.0),
            Some(_) => continue,
            None => None,
        };
        for (upper, gbps) in uplinks {
            add_demand(upper, ratio.zip(gbps).map(|(ratio, gbps)| ratio * gbps));
        }
        ratios.push((Component::Uplinks(vec![node.name.clone()]), ratio));
    }
    ratios
}

pub(super) fn build_findings<'a>(results: &[FabricResult]) -> Vec<DraftFinding<'a>> {
    let build_finding = |component: &Component, result: FabricResult| {
        let fact = Fact {
            cables: result.misses.iter().flat_map(|(component, _)| component.get_cables()).cloned().collect(),
            component: Some(component.clone()),
            ..Fact::new(FindingId::BelowTarget, Severity::Warning, Vec::new())
        };
        DraftFinding::new(fact, Evidence::FabricMiss(result))
    };
    let split = |result: &FabricResult| match result.misses.len() {
        0 => vec![build_finding(&Component::Setting(FindingId::BelowTarget), result.clone())],
        1..=MAX_SEPARATE_COUNT if result.target == FabricTarget::CableRate => {
            let select = |miss: &(Component, f64)| FabricResult {
                measured: Some(miss.1),
                misses: vec![miss.clone()],
                ..*result
            };
            result.misses.iter().map(|miss| build_finding(&miss.0, select(miss))).collect()
        }
        1 => vec![build_finding(&result.misses[0].0, result.clone())],
        _ => vec![build_finding(&Component::Fabric, result.clone())],
    };
    results.iter().filter(|result| result.is_failed()).flat_map(split).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::topology::Node;
    use crate::model::{LaneSpeed, Topology};

    #[test]
    fn the_ratios_of_successive_tiers_multiply() {
        let mut topology = Topology::default();
        for switch in ["leaf", "spine", "core"] {
            topology.add(Node::switch(switch));
        }
        for port in 1..=4 {
            let adapter = format!("n{port} mlx5_0");
            topology.add(Node::adapter(&adapter, 1));
            topology.connect(("leaf", port), (&adapter, 1), 4, LaneSpeed::Ndr);
        }
        for (lower, upper) in
            [(("leaf", 5), ("spine", 1)), (("leaf", 6), ("spine", 2)), (("spine", 3), ("core", 1))]
        {
            topology.connect(lower, upper, 4, LaneSpeed::Ndr);
        }
        let ratios = compute_oversubscription(&Graph::new(&topology));
        assert_eq!(ratios.iter().map(|(_, ratio)| *ratio).collect_vec(), [Some(2.0), Some(4.0)]);
        let is_failed =
            |limit| FabricResult::new(FabricTarget::Oversubscription, limit, ratios.clone()).is_failed();
        assert_eq!([3.9, 4.0].map(is_failed), [true, false]);
    }

    #[test]
    fn an_unknown_value_does_not_pass() {
        let values = vec![(Component::Fabric, Some(90.0)), (Component::Fabric, None)];
        assert!(FabricResult::new(FabricTarget::Bisection, 50.0, values).is_failed());
    }
}
