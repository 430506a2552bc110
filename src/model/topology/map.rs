//! The switch attachments of a run's endpoints, and the routes between them.

use itertools::Itertools;

use super::matching::{Match, MatchIssue, Matcher};
use super::{Cable, CableId, Graph, Hop, Node, Routing, SwitchId, SwitchPort, Topology};
use crate::model::{Endpoint, Host};

/// InfiniBand's limit on route length. Reaching it indicates a routing loop.
const MAX_HOPS: u8 = 64;

pub(crate) enum LinkWeights {
    /// One route, in order.
    Fixed(Vec<Hop>),
    /// All equal-cost paths between these switches. `Graph::split_traffic` gives the share of each link.
    Adaptive([SwitchId; 2]),
    /// One of several paths, by a hash or by tables that are not known.
    Unknown,
}

/// Endpoints are identified by their index in the slice passed to `new`.
pub(crate) struct SwitchMap<'a> {
    graph: Graph<'a>,
    matches: Vec<Option<Match>>,
    unmatched: Vec<(usize, MatchIssue)>,
}

impl<'a> SwitchMap<'a> {
    pub fn new(topology: &'a Topology, hosts: &[Host], endpoints: &[&Endpoint]) -> Self {
        let graph = Graph::new(topology);
        let (mut matches, mut unmatched) = (vec![None; endpoints.len()], Vec::new());
        if !topology.switches.is_empty() {
            let matcher = Matcher::new(&graph, hosts, endpoints);
            for (index, endpoint) in endpoints.iter().enumerate() {
                let (found, issue) = matcher.find(endpoint);
                matches[index] = found;
                unmatched.extend(issue.map(|issue| (index, issue)));
            }
        }
        Self { graph, matches, unmatched }
    }

    /// The switch graph, with levels, neighbours and distances.
    pub fn graph(&self) -> &Graph<'a> {
        &self.graph
    }

    /// The endpoints that were not found, or that show a stale dump. Empty if there are no switches.
    pub fn unmatched(&self) -> &[(usize, MatchIssue)] {
        &self.unmatched
    }

    pub fn get_attachment(&self, endpoint: usize) -> Option<(SwitchId, Option<&SwitchPort>)> {
        self.matches[endpoint].as_ref().map(|found| (found.switch, found.port.as_ref()))
    }

    pub fn get_switch(&self, endpoint: usize) -> Option<SwitchId> {
        self.matches[endpoint].as_ref().map(|found| found.switch)
    }

    /// Returns the cable between `endpoint` and its switch.
    pub fn get_host_cable(&self, endpoint: usize) -> Option<CableId> {
        Some(self.graph.get_host_port(self.matches[endpoint].as_ref()?.adapter?)?.cable)
    }

    pub fn get_switch_name(&self, switch: SwitchId) -> &'a str {
        &self.graph.get_switch(switch).name
    }

    pub fn get_cable(&self, id: CableId) -> Cable {
        self.graph.topology.cables[id.0].clone()
    }

    pub fn has_tables(&self) -> bool {
        self.graph.topology.switches.iter().any(|switch| self.follows_table(switch))
    }

    fn follows_table(&self, switch: &Node) -> bool {
        !switch.table.is_empty() && matches!(self.get_routing(), Routing::Fixed | Routing::Unknown)
    }

    pub fn get_routing(&self) -> Routing {
        self.graph.topology.routing
    }

    /// Counts the egresses of `switch` to the same or a higher level. A join counts as one.
    pub fn count_uplinks(&self, switch: SwitchId) -> usize {
        let level = self.graph.get_level(switch);
        self.graph
            .get_egresses(switch)
            .iter()
            .filter(|egress| self.graph.get_level(egress.to) >= level)
            .count()
    }

    /// Returns the data rate of the fastest inter-switch cable of `switch`.
    pub fn get_uplink_gbps(&self, switch: SwitchId) -> Option<f64> {
        let cables = self
            .graph
            .get_egresses(switch)
            .iter()
            .filter_map(|egress| Some(self.get_cable(egress.link?.1.cable)));
        cables.filter_map(|cable| cable.data_gbps()).reduce(f64::max)
    }

    /// Returns the number of inter-switch hops on the route if it is known, or else on the shortest path.
    pub fn get_distance(&self, from: usize, to: usize) -> Option<u8> {
        let (start, destination) = (self.get_switch(from)?, self.get_switch(to)?);
        let is_routed = self.follows_table(self.graph.get_switch(start));
        let routed = is_routed.then(|| self.walk_route(from, to, |_| ())).flatten();
        routed.or_else(|| self.graph.get_distance(start, destination))
    }

    /// Returns the inter-switch hops from endpoint `from` to endpoint `to`, in order.
    ///
    /// A switch that follows no known forwarding table is traversed only if exactly one egress is on a shortest path.
    pub fn find_route(&self, from: usize, to: usize) -> Option<Vec<Hop>> {
        let mut hops = Vec::new();
        self.walk_route(from, to, |hop| hops.push(hop)).map(|_| hops)
    }

    /// The links between switches that traffic from `from` to `to` crosses.
    pub fn compute_link_weights(&self, from: usize, to: usize) -> LinkWeights {
        if let Some(route) = self.find_route(from, to) {
            return LinkWeights::Fixed(route);
        }
        let is_cabled = |endpoint: usize| self.get_host_cable(endpoint).is_some();
        match (self.get_routing(), self.get_switch(from), self.get_switch(to)) {
            (Routing::Adaptive, Some(first), Some(last)) if is_cabled(from) && is_cabled(to) => {
                LinkWeights::Adaptive([first, last])
            }
            _ => LinkWeights::Unknown,
        }
    }

    fn walk_route(&self, from: usize, to: usize, mut cross: impl FnMut(Hop)) -> Option<u8> {
        let (mut current, destination) = (self.get_switch(from)?, self.matches[to].as_ref()?);
        for crossed in 0..MAX_HOPS {
            let switch = self.graph.get_switch(current);
            let entry =
                destination.lid.filter(|_| self.follows_table(switch)).map(|lid| switch.table.get_port(lid));
            if current == destination.switch {
                // A table that forwards the LID to another port does not match this cabling.
                let arrives = entry.is_none_or(|port| port.map(SwitchPort::Number) == destination.port);
                return (arrives || crossed == 0).then_some(crossed);
            }
            let egress = match entry {
                Some(port) => self.graph.find_egress(current, port?)?,
                None if switch.partly_known => return None,
                None => self.graph.get_egresses_towards(current, destination.switch).exactly_one().ok()?,
            };
            cross(egress.link?.1);
            current = egress.to;
        }
        None
    }
}
