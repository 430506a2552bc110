//! Generates a random healthy cluster.

use std::ops::Range;

use fastrand::Rng;

/// Bounds the run time of a trial. An endpoint is one rail of one host.
const MAX_ENDPOINTS: usize = 128;
const MIN_LEAF_SIZE: usize = 4;
const MAX_LEAF_SIZE: usize = 14;
const FIRST_UPLINK_PORT: usize = 21;

/// An adapter of `scenarios/adapters.toml`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adapter {
    pub name: &'static str,
    pub link_speed: &'static str,
    pub pcie_generation: u8,
}

/// Oldest first. Each has about twice the link rate of its predecessor.
const ADAPTERS: [Adapter; 4] = [
    Adapter { name: "connectx3", link_speed: "FDR", pcie_generation: 3 },
    Adapter { name: "connectx5", link_speed: "EDR", pcie_generation: 3 },
    Adapter { name: "connectx6", link_speed: "HDR", pcie_generation: 4 },
    Adapter { name: "connectx7", link_speed: "NDR", pcie_generation: 5 },
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fabric {
    /// Cabling, forwarding tables and counters are readable.
    InfiniBand,
    /// No topology is known.
    InfiniBandWithoutSwitchAccess,
    /// ECMP routing. Only the leaf of each host's first adapter is known.
    Roce,
}

/// Which hosts have the older adapter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GenerationLayout {
    Uniform,
    /// All hosts of the last leaves.
    ByLeaf,
    /// Every second host.
    Interleaved,
}

#[derive(Debug)]
pub struct Host {
    pub name: String,
    pub leaf: usize,
    pub adapter: Adapter,
}

/// The scenario's `jitter` and `disturbed`.
#[derive(Debug)]
pub struct Noise {
    pub jitter: f64,
    pub disturbed_fraction: f64,
}

#[derive(Debug)]
pub struct Cluster {
    pub fabric: Fabric,
    pub hosts: Vec<Host>,
    pub leaf_count: usize,
    /// Leaves per pod. It equals `leaf_count` in a tree of two levels.
    pub pod_size: usize,
    pub spines_per_pod: usize,
    /// Parallel cables between a leaf and a spine.
    pub uplink_count: usize,
    pub rail_count: usize,
    pub layout: GenerationLayout,
    pub newer_adapter: Adapter,
    pub older_adapter: Adapter,
    pub noise: Option<Noise>,
    /// The diagnosis gets a run of the same cluster without faults as `--baseline`.
    pub has_baseline: bool,
}

pub fn choose<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Cluster {
    pub fn generate(rng: &mut Rng) -> Self {
        use {Fabric::*, GenerationLayout::*};
        let fabric = choose(rng, &[InfiniBand, InfiniBand, InfiniBandWithoutSwitchAccess, Roce]);
        let layout = choose(rng, &[Uniform, Uniform, Uniform, ByLeaf, Interleaved]);
        // ConnectX-3 has no RoCE v2.
        let generation = rng.usize(if fabric == Roce { 2 } else { 1 }..ADAPTERS.len());
        let (newer_adapter, older_adapter) = (ADAPTERS[generation], ADAPTERS[generation - 1]);
        let rail_count = if rng.bool() { 1 } else { rng.usize(2..=8) };
        let leaf_count = rng.usize(2..=(MAX_ENDPOINTS / (rail_count * MIN_LEAF_SIZE)).min(10));

        let size_limit = (MAX_ENDPOINTS / (rail_count * leaf_count)).min(MAX_LEAF_SIZE);
        let max_leaf_size = rng.usize(MIN_LEAF_SIZE..=size_limit);
        let min_leaf_size = if rng.bool() { max_leaf_size } else { rng.usize(MIN_LEAF_SIZE..=max_leaf_size) };
        let first_older_leaf = rng.usize(1..leaf_count);
        let mut hosts = Vec::new();
        for leaf in 0..leaf_count {
            for _ in 0..rng.usize(min_leaf_size..=max_leaf_size) {
                let is_older = match layout {
                    Uniform => false,
                    ByLeaf => leaf >= first_older_leaf,
                    Interleaved => hosts.len() % 2 == 1,
                };
                let adapter = if is_older { older_adapter } else { newer_adapter };
                hosts.push(Host { name: format!("n{:03}", hosts.len() + 1), leaf, adapter });
            }
        }

        // Routes go by destination, so a leaf with more uplinks than hosts would have cables that carry nothing.
        let uplink_count = choose(rng, &[1, 1, 2]);
        let spines_per_pod = rng.usize(2..=(min_leaf_size / uplink_count).min(8));
        // In a pod of one leaf, a spine could not be distinguished from its cable.
        let pod_sizes = Vec::from_iter((2..leaf_count).filter(|size| leaf_count % size != 1));
        let pod_size = rng.choice(pod_sizes).filter(|_| rng.f64() < 0.4).unwrap_or(leaf_count);
        let noise = (rng.f64() < 0.4)
            .then(|| Noise { jitter: 0.01 + 0.015 * rng.f64(), disturbed_fraction: 0.03 * rng.f64() });
        Self {
            fabric,
            hosts,
            leaf_count,
            pod_size,
            spines_per_pod,
            uplink_count,
            rail_count,
            layout,
            newer_adapter,
            older_adapter,
            noise,
            has_baseline: rng.f64() < 0.25,
        }
    }

    pub fn has_two_generations(&self) -> bool {
        self.layout != GenerationLayout::Uniform
    }

    pub fn has_three_levels(&self) -> bool {
        self.pod_size < self.leaf_count
    }

    pub fn list_host_names(&self, predicate: impl Fn(&Host) -> bool) -> Vec<String> {
        self.hosts.iter().filter(|host| predicate(host)).map(|host| host.name.clone()).collect()
    }

    /// Returns the leaves that share their spines with `leaf`, including `leaf`.
    pub fn get_pod_leaves(&self, leaf: usize) -> Range<usize> {
        let first_leaf = leaf - leaf % self.pod_size;
        first_leaf..self.leaf_count.min(first_leaf + self.pod_size)
    }

    pub fn format_leaf_name(&self, leaf: usize, rail: usize) -> String {
        self.format_switch_name("leaf", leaf, rail)
    }

    /// `spine` is an index within the pod of `leaf`.
    pub fn format_spine_name(&self, leaf: usize, spine: usize, rail: usize) -> String {
        self.format_switch_name("spine", leaf / self.pod_size * self.spines_per_pod + spine, rail)
    }

    fn format_switch_name(&self, level: &str, index: usize, rail: usize) -> String {
        let suffix = if self.rail_count > 1 { format!("-r{rail}") } else { String::new() };
        format!("{level}{}{suffix}", index + 1)
    }

    /// Returns the leaf ports, such as `leaf2:21`, of the cables between `leaf` and `spine`.
    pub fn list_uplinks(&self, leaf: usize, spine: usize, rail: usize) -> Vec<String> {
        let first_port = FIRST_UPLINK_PORT + spine * self.uplink_count;
        let leaf_name = self.format_leaf_name(leaf, rail);
        (first_port..first_port + self.uplink_count).map(|port| format!("{leaf_name}:{port}")).collect()
    }
}
