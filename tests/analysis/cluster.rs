//! Generates results. At `noise` 1, hosts differ by 2%, pairs by 1% and repeats by 3%, and one repeat in thirty
//! takes 1.3 to 2 times as long.

use std::collections::BTreeSet;
use std::f64::consts::TAU;
use std::sync::Arc;

use fabscope::analysis::{Retest, plan_retests};
use fabscope::base::units::Bytes;
use fabscope::model::{AnalysisConfig, Endpoint, Operation, Phase, Row, Run, Test, TrafficSpec};
use fastrand::Rng;

/// A vendor, a host's share of latency in µs, and its Gb/s.
pub type Class = (&'static str, f64, f64);

pub const MELLANOX: Class = ("Mellanox", 0.7, 26.0);
pub const QLOGIC: Class = ("QLogic", 2.5, 23.0);
/// As fast as `MELLANOX`.
pub const BROADCOM: Class = ("Broadcom", 0.7, 26.0);
pub const INTEL: Class = ("Intel", 1.5, 20.0);

/// What two more switches add.
const HOPS_US: f64 = 0.6;

#[derive(Clone)]
pub struct Node {
    pub endpoint: Arc<Endpoint>,
    pub share_us: f64,
    pub gbps: f64,
    pub switch: usize,
}

impl Node {
    pub fn is(&self, hosts: &[&str]) -> bool {
        hosts.contains(&self.endpoint.host.as_str())
    }
}

/// Factors on the latency and on the bandwidth from one node to another.
type Paths = Box<dyn Fn(&Node, &Node) -> [f64; 2]>;

pub struct Cluster {
    pub nodes: Vec<Node>,
    pub pairs: Vec<[usize; 2]>,
    pub repeats: u32,
    pub latency_sizes: Vec<u64>,
    /// The chance that a stream between two switches gets half of a cable.
    pub sharing: f64,
    /// Each end takes its toll of the bandwidth, where as a rule the slower one sets the pace.
    pub multiplies: bool,
    noise: f64,
    paths: Vec<Paths>,
    pub rng: Rng,
}

impl Cluster {
    /// Hosts are named by their vendor's initial: `m0`, `m1`, `q0`.
    pub fn new(classes: &[(Class, usize)], noise: f64, seed: u64) -> Self {
        let mut cluster = Self::unpaired(classes, noise, seed);
        let hosts = cluster.nodes.len();
        cluster.pairs = (0..hosts).flat_map(|a| (a + 1..hosts).map(move |b| [a, b])).collect();
        cluster
    }

    /// Each host meets about three partners of each class.
    pub fn sampled(classes: &[(Class, usize)], noise: f64, seed: u64) -> Self {
        let mut cluster = Self::unpaired(classes, noise, seed);
        let (mut order, mut pairs): (Vec<usize>, _) = ((0..cluster.nodes.len()).collect(), BTreeSet::new());
        for _ in 0..3 * classes.len() {
            cluster.rng.shuffle(&mut order);
            pairs.extend(order.as_chunks().0.iter().map(|&[a, b]| [a.min(b), a.max(b)]));
        }
        cluster.pairs = pairs.into_iter().collect();
        cluster
    }

    fn unpaired(classes: &[(Class, usize)], noise: f64, seed: u64) -> Self {
        let rng = Rng::with_seed(seed);
        let mut cluster = Self {
            nodes: vec![],
            pairs: vec![],
            repeats: 3,
            latency_sizes: vec![2],
            sharing: 0.0,
            multiplies: false,
            noise,
            paths: vec![],
            rng,
        };
        for &((vendor, share_us, gbps), count) in classes {
            for number in 0..count {
                let host = format!("{}{number}", vendor[..1].to_lowercase());
                let endpoint =
                    Arc::new(Endpoint { host, vendor: Some(vendor.into()), ..Endpoint::default() });
                let [share_us, gbps] = [share_us, gbps].map(|figure| figure * cluster.scatter(0.02));
                cluster.nodes.push(Node { endpoint, share_us, gbps, switch: 0 });
            }
        }
        cluster
    }

    fn scatter(&mut self, spread: f64) -> f64 {
        let normal = (-2.0 * (1.0 - self.rng.f64()).ln()).sqrt() * (TAU * self.rng.f64()).cos();
        (spread * self.noise * normal).exp()
    }

    pub fn with_paths(mut self, factors: impl Fn(&Node, &Node) -> [f64; 2] + 'static) -> Self {
        self.paths.push(Box::new(factors));
        self
    }

    /// So many hosts on each switch, in their order.
    pub fn racked(mut self, hosts: usize) -> Self {
        self.nodes.iter_mut().enumerate().for_each(|(at, node)| node.switch = at / hosts);
        self
    }

    pub fn groups(&self) -> AnalysisConfig {
        let groups =
            self.nodes.iter().map(|node| (node.endpoint.host.clone(), format!("leaf{}", node.switch)));
        AnalysisConfig {
            placements: fabscope::model::Topology::from_host_groups(groups.collect()),
            ..AnalysisConfig::default()
        }
    }

    pub fn without_paths(mut self) -> Self {
        self.paths.clear();
        self
    }

    /// Latency that much higher, and bandwidth that much lower, where `applies` in either direction.
    pub fn worse(self, share: f64, applies: impl Fn(&Node, &Node) -> bool + 'static) -> Self {
        self.with_paths(
            move |a, b| if applies(a, b) || applies(b, a) { [1.0 + share, 1.0 - share] } else { [1.0; 2] },
        )
    }

    pub fn with_penalty(self, share: f64) -> Self {
        self.worse(share, |a, b| a.endpoint.vendor != b.endpoint.vendor)
    }

    pub fn between(self, share: f64, near: &'static [&str], far: &'static [&str]) -> Self {
        self.worse(share, move |a, b| a.is(near) && b.is(far))
    }

    pub fn slowed(mut self, host: &str, more_us: f64, gbps_factor: f64) -> Self {
        for node in self.nodes.iter_mut().filter(|node| node.is(&[host])) {
            (node.share_us, node.gbps) = (node.share_us + more_us, node.gbps * gbps_factor);
        }
        self
    }

    pub fn described(mut self, describe: impl Fn(&mut Endpoint)) -> Self {
        self.nodes.iter_mut().for_each(|node| describe(Arc::make_mut(&mut node.endpoint)));
        self
    }

    pub fn run(&mut self) -> Run {
        let mut rows = Vec::new();
        for [a, b] in self.pairs.clone() {
            let own = [self.scatter(0.01), self.scatter(0.01)];
            for (ends, repeat) in (1..=self.repeats).flat_map(|repeat| [([a, b], repeat), ([b, a], repeat)]) {
                let latencies = self.latency_sizes.clone().into_iter().map(|size| (Test::Latency, size));
                for (test, size) in latencies.chain([(Test::Bw, 65536)]) {
                    rows.push(Row { repeat: Some(repeat), ..self.measure(test, size, ends, own) });
                }
            }
        }
        Run { rows, ..Run::default() }
    }

    /// Adds what `diagnose` would.
    pub fn follow_up(&mut self, run: &mut Run, config: &AnalysisConfig) {
        for _ in 0..4 {
            self.retest(run, &plan_retests(run, config));
        }
    }

    fn retest(&mut self, run: &mut Run, retests: &[Retest]) {
        let sharing = std::mem::take(&mut self.sharing);
        for retest in retests {
            let ends = [&retest.source, &retest.target]
                .map(|end| self.nodes.iter().position(|node| node.endpoint == *end).unwrap());
            run.rows.push(Row {
                phase: Phase::Retest,
                ..self.measure(retest.spec.test, retest.size.unwrap().0, ends, [1.0; 2])
            });
        }
        self.sharing = sharing;
    }

    fn measure(&mut self, test: Test, size: u64, ends: [usize; 2], own: [f64; 2]) -> Row {
        let slowed =
            self.scatter(0.03) * if self.rng.u8(..30) == 0 { 1.3 + 0.7 * self.rng.f64() } else { 1.0 };
        let is_far = self.nodes[ends[0]].switch != self.nodes[ends[1]].switch;
        let streams = if is_far && self.sharing > 0.0 && self.rng.f64() < self.sharing { 2.0 } else { 1.0 };
        let [source, target] = ends.map(|end| &self.nodes[end]);
        let factor = |metric: usize| {
            own[metric] * self.paths.iter().map(|paths| paths(source, target)[metric]).product::<f64>()
        };
        let gbps = if self.multiplies {
            source.gbps * target.gbps / MELLANOX.2
        } else {
            source.gbps.min(target.gbps)
        };
        let delay_us = source.share_us + target.share_us + if is_far { HOPS_US } else { 0.0 };
        let operation = Some(if test == Test::Bw { Operation::Write } else { Operation::Send });
        let mut row = Row::new(
            TrafficSpec { operation, ..TrafficSpec::new(test) },
            source.endpoint.clone(),
            target.endpoint.clone(),
        );
        row.size = Some(Bytes(size));
        if test == Test::Bw {
            row.bandwidth_gbps = Some(gbps * factor(1) / slowed / streams);
        } else {
            row.latency_us = Some((delay_us + size as f64 * 8e-3 / gbps) * factor(0) * slowed);
        }
        row
    }
}
