//! The true speed, and the fault, of the way from one simulated adapter to another.

use std::collections::HashSet;

use fabscope_kernels::{Failure, FailureKind, Link, Operation, Spec, Transport};

use super::gpus::Gpudirect;
use super::inventory;
use super::scenario::Scenario;
use super::settings::{Fault, Names, PathRule, Rail};
use super::tree::Route;
use crate::model::{LinkLayer, PcieLink};

const RETRIES_USED_UP: u32 = 12;
const LOCAL_PROTECTION_ERROR: u32 = 4;
const REMOTE_ACCESS_ERROR: u32 = 10;
const QP_ACCESS_EVENT: u32 = 3;
const CORRUPTED_FROM: u32 = 1024;
/// What is left of PCIe's data rate after packet headers.
const PCIE_PAYLOAD_SHARE: f64 = 0.85;
/// What waits in a switch ahead of a message, at a cable that holds traffic back.
const QUEUED_BYTES: u32 = 65_536;

#[derive(Clone, Copy)]
pub(super) struct End<'a> {
    pub host: &'a str,
    /// The host's place in the scenario.
    pub place: usize,
    pub rail_index: usize,
    pub rail: &'a Rail,
    /// The settings of the GPU that has its buffers.
    pub gpu: Option<&'a Rail>,
    /// How many such ends share the adapter.
    pub threads: f64,
    pub spec: &'a Spec,
}

impl End<'_> {
    pub fn top_gbps(&self) -> f64 {
        let [generation, lanes] = self.rail.pcie_now.unwrap_or(self.rail.pcie);
        let slot = PcieLink { generation, lanes }.data_gbps() * PCIE_PAYLOAD_SHARE;
        let share = self.gpu.map_or(1.0, |gpu| gpu.gpu_bandwidth.min(1.0)) / self.threads;
        share
            * self.rail.efficiency
            * inventory::link(self.rail).data_gbps().map_or(slot, |link| link.min(slot))
    }

    /// Between two messages, which grows once the connections no longer fit the adapter's cache.
    pub fn gap_us(&self) -> f64 {
        let connections =
            f64::from(self.spec.queue_pairs_per_link) * self.spec.links.len() as f64 * self.threads;
        let misses = (1.0 - f64::from(self.rail.qp_cache) / connections).max(0.0);
        (self.threads * (1.0 / self.rail.message_rate + self.rail.miss_us * misses))
            .max(1.0 / self.rail.core_rate)
    }

    fn is_among(&self, names: &Names) -> bool {
        names.0.contains(self.host) || names.0.contains(&self.rail.adapter)
    }
}

pub(super) struct Path {
    pub latency_us: f64,
    /// What the two ends can do.
    gbps: f64,
    pub route: Route,
    /// What the other traffic of the moment leaves to this, and how long it makes a message wait.
    pub share_gbps: f64,
    pub queue_us: f64,
    largest_packet: u32,
    largest_message: u32,
    fault: Fault,
    /// An adapter is denied access to its GPU's memory.
    is_blocked: bool,
}

impl Path {
    /// From the first end to the second, and back.
    pub fn both_ways(
        [near, far]: [End; 2],
        [out, back]: [&Link; 2],
        scenario: &Scenario,
        label: u32,
    ) -> [Self; 2] {
        let (tree, now) = (scenario.trees.get(near.rail_index), scenario.clock.seconds());
        let mut paths = [(near, far, out), (far, near, back)].map(|(from, to, link)| {
            let route = tree.map(|tree| tree.route(from.place, to.place, label, now)).unwrap_or_default();
            Self::between(from, to, link, &scenario.paths, route, now)
        });
        // Acknowledgements take the way back.
        let is_either_cut =
            near.spec.transport == Transport::Rc && paths.iter().any(|path| path.route.is_cut);
        for path in paths.iter_mut().filter(|path| is_either_cut || path.route.is_cut) {
            path.fault = Fault::Drops;
        }
        paths
    }

    fn between(from: End, to: End, link: &Link, rules: &[PathRule], route: Route, now: f64) -> Self {
        let mut path = Self {
            latency_us: from.rail.latency_us + to.rail.latency_us,
            gbps: from.top_gbps().min(to.top_gbps()),
            route,
            share_gbps: f64::INFINITY,
            queue_us: 0.0,
            largest_packet: from.rail.mtu.min(to.rail.mtu),
            largest_message: u32::MAX,
            fault: Fault::None,
            is_blocked: [from, to]
                .iter()
                .any(|end| end.gpu.is_some_and(|gpu| gpu.gpudirect == Gpudirect::Blocked)),
        };
        let joins =
            |rule: &PathRule, a: End, b: End| a.is_among(&rule.between[0]) && b.is_among(&rule.between[1]);
        let rules = rules.iter().filter(|rule| rule.spells.include(now));
        for rule in rules.filter(|rule| joins(rule, from, to) || (!rule.one_way && joins(rule, to, from))) {
            path.latency_us *= rule.latency.unwrap_or(1.0);
            path.gbps *= rule.bandwidth.unwrap_or(1.0);
            path.largest_packet = path.largest_packet.min(rule.mtu.unwrap_or(u32::MAX));
            path.largest_message = rule.drops_above.unwrap_or(path.largest_message);
            path.fault = rule.fault.unwrap_or(path.fault);
        }
        path.latency_us += path.route.latency_us;
        let is_routed = match from.rail.link_layer {
            LinkLayer::InfiniBand => from.rail.sm_lid == to.rail.sm_lid,
            LinkLayer::Ethernet => link.gid_index == Some(from.rail.gid_index),
        };
        let shares_partition = (from.rail.pkey ^ to.rail.pkey) & 0x7fff == 0;
        let is_down = from.rail.is_down_at(now) || to.rail.is_down_at(now);
        if is_down || !(is_routed && shares_partition && from.rail_index == to.rail_index) {
            path.fault = Fault::Drops;
        }
        path
    }

    /// How long a message keeps the ends busy.
    pub fn sending_us(&self, size: u32) -> f64 {
        time_us(size, self.gbps)
    }

    /// How long it takes at the narrowest place on the way.
    pub fn wire_us(&self, size: u32) -> f64 {
        time_us(size, self.route.get_gbps().min(self.gbps))
    }

    pub fn shared_us(&self, size: u32) -> f64 {
        time_us(size, self.share_gbps)
    }

    /// A message takes the path with the shortest queues.
    pub fn queue_behind(&mut self, congested: &HashSet<usize>) {
        let queues =
            self.route.paths.iter().map(|path| path.iter().filter(|link| congested.contains(&link.id)));
        let queue_us = queues.map(|links| links.map(|link| time_us(QUEUED_BYTES, link.gbps)).sum());
        self.queue_us = queue_us.reduce(f64::min).unwrap_or_default();
    }

    /// What the sender and the receiver would report, if a message does not arrive whole.
    pub fn failures(&self, spec: &Spec, link: &Link, size: u32) -> [Option<Failure>; 2] {
        let is_lost = self.fault == Fault::Drops
            || size > self.largest_message
            || size.min(link.mtu) > self.largest_packet;
        let is_refused = self.fault == Fault::BreaksOnSrq && spec.srq;
        let carries_payload = matches!(spec.operation, Operation::Send | Operation::Write);
        if (is_lost || is_refused) && spec.transport != Transport::Rc {
            [Some(Failure::new(FailureKind::Timeout, "every message was lost")), None]
        } else if is_lost {
            [Some(Failure::from_completion(RETRIES_USED_UP, 0)), None]
        } else if self.is_blocked {
            [Some(Failure::from_completion(LOCAL_PROTECTION_ERROR, 0)), None]
        } else if is_refused {
            [Some(Failure::from_completion(REMOTE_ACCESS_ERROR, 0)), Failure::from_event(QP_ACCESS_EVENT)]
        } else if self.fault == Fault::Corrupts && carries_payload && size >= CORRUPTED_FROM {
            [None, Some(Failure::corruption(size as usize / 2, size as usize, 0x15, 0x05))]
        } else {
            [None, None]
        }
    }
}

pub(super) fn time_us(size: u32, gbps: f64) -> f64 {
    f64::from(size) * 8e-3 / gbps
}
