//! Draws random faults for a cluster.
//!
//! Every fault is severe, and the constraints in this file keep it identifiable from measurements. Any mistake is
//! therefore one of the diagnosis.

use fastrand::Rng;

use super::cluster::{Cluster, Fabric, GenerationLayout, Host, choose};

/// A faulty host leaves at least this many healthy hosts on its leaf, and with its adapter.
const MIN_HEALTHY_PEERS: usize = 3;

/// Percentages are of the nominal rate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HostDefect {
    Slow { efficiency_pct: u8 },
    SlowAdapter { rail: usize, efficiency_pct: u8 },
    SlowSender { bandwidth_pct: u8 },
    HighLatency { latency_us: u8 },
    NarrowLink { rail: usize },
    NarrowPcieSlot { rail: usize },
    PortDown { rail: usize },
    DropsTraffic,
    SshRefused,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CableDefect {
    Slow { bandwidth_pct: u8 },
    DropsTraffic,
    Narrow,
    SymbolErrors { per_second: u16 },
    Down,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// All hosts with the newer adapter.
    Generation,
    /// One rail of all hosts.
    Rail(usize),
    /// Most hosts with the newer adapter.
    Majority,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    Host {
        host: String,
        defect: HostDefect,
    },
    /// `port` is the cable's end on `leaf`, such as `leaf2:21`.
    Cable {
        leaf: String,
        port: String,
        defect: CableDefect,
    },
    /// All uplinks of a leaf.
    Leaf {
        switch: String,
        ports: Vec<String>,
        defect: CableDefect,
    },
    /// All cables between a spine and its leaves.
    Spine {
        switch: String,
        ports: Vec<String>,
        defect: CableDefect,
    },
    Widespread {
        scope: Scope,
        hosts: Vec<String>,
        efficiency_pct: u8,
    },
    /// Pairs of different generations lose bandwidth and gain latency.
    MixingPenalty {
        penalty_pct: u8,
    },
}

/// Returns either one widespread fault, or up to five faults on distinct hosts, leaves and spines.
pub fn generate_faults(cluster: &Cluster, rng: &mut Rng) -> Vec<Fault> {
    if rng.f64() < 0.1 {
        return vec![generate_widespread_fault(cluster, rng)];
    }
    let fault_count = choose(rng, &[0, 1, 1, 2, 2, 3, 4, 5]);
    let mut generator = FaultGenerator::new(cluster, rng);
    // A draw fails if the cluster has no eligible component left.
    (0..3 * fault_count).filter_map(|_| generator.generate_fault()).take(fault_count).collect()
}

fn generate_widespread_fault(cluster: &Cluster, rng: &mut Rng) -> Fault {
    let mut scopes = vec![Scope::Majority];
    scopes.extend(cluster.has_two_generations().then_some(Scope::Generation));
    scopes.extend((cluster.rail_count > 1).then(|| Scope::Rail(rng.usize(..cluster.rail_count))));
    let scope = choose(rng, &scopes);
    let mut hosts = cluster
        .list_host_names(|host| matches!(scope, Scope::Rail(_)) || host.adapter == cluster.newer_adapter);
    if scope == Scope::Majority {
        // At least one healthy pair remains to show the adapter's real bandwidth.
        let slow_count = (hosts.len() * rng.usize(60..=75) / 100).min(hosts.len() - 2);
        rng.shuffle(&mut hosts);
        hosts.truncate(slow_count);
        hosts.sort();
    }
    let max_efficiency_pct = if scope == Scope::Generation { 55 } else { 70 };
    Fault::Widespread { scope, hosts, efficiency_pct: rng.u8(35..=max_efficiency_pct) }
}

struct FaultGenerator<'a> {
    cluster: &'a Cluster,
    rng: &'a mut Rng,
    faulty_hosts: Vec<&'a Host>,
    /// Leaves whose uplinks are all faulty.
    isolated_leaves: Vec<usize>,
    /// Indices that no fault has used, in random order. Two leaves and one spine are never eligible.
    eligible_leaves: Vec<usize>,
    eligible_spines: Vec<usize>,
    is_penalty_eligible: bool,
}

impl<'a> FaultGenerator<'a> {
    fn new(cluster: &'a Cluster, rng: &'a mut Rng) -> Self {
        let mut sample_indices = |count: usize, reserved_count: usize| {
            let mut indices = Vec::from_iter(0..count);
            rng.shuffle(&mut indices);
            indices.split_off(reserved_count)
        };
        Self {
            eligible_leaves: sample_indices(cluster.leaf_count, 2),
            eligible_spines: sample_indices(cluster.spines_per_pod, 1),
            // If each generation has its own leaves, a penalty is indistinguishable from slow uplinks.
            is_penalty_eligible: cluster.layout == GenerationLayout::Interleaved,
            faulty_hosts: Vec::new(),
            isolated_leaves: Vec::new(),
            cluster,
            rng,
        }
    }

    fn generate_fault(&mut self) -> Option<Fault> {
        match self.rng.u8(..10) {
            0..4 => self.generate_host_fault(),
            4..8 => self.generate_network_fault(),
            _ => std::mem::take(&mut self.is_penalty_eligible)
                .then(|| Fault::MixingPenalty { penalty_pct: self.rng.u8(10..=18) }),
        }
    }

    fn generate_host_fault(&mut self) -> Option<Fault> {
        use HostDefect::*;
        let host = self.rng.choice(&self.cluster.hosts).filter(|host| self.is_host_eligible(host))?;
        self.faulty_hosts.push(host);
        let (rail, remaining_pct) = (self.rng.usize(..self.cluster.rail_count), self.rng.u8(30..=65));
        let defects = [
            Slow { efficiency_pct: remaining_pct },
            SlowAdapter { rail, efficiency_pct: remaining_pct },
            SlowSender { bandwidth_pct: remaining_pct },
            HighLatency { latency_us: self.rng.u8(7..=15) },
            NarrowLink { rail },
            NarrowPcieSlot { rail },
            PortDown { rail },
            DropsTraffic,
            SshRefused,
        ];
        Some(Fault::Host { host: host.name.clone(), defect: choose(self.rng, &defects) })
    }

    fn is_host_eligible(&self, host: &Host) -> bool {
        let has_healthy_peers = |is_peer: &dyn Fn(&Host) -> bool| {
            let total_count = self.cluster.hosts.iter().filter(|other| is_peer(other)).count();
            let faulty_count = 1 + self.faulty_hosts.iter().filter(|other| is_peer(other)).count();
            total_count >= faulty_count + MIN_HEALTHY_PEERS.max(2 * faulty_count)
        };
        self.faulty_hosts.iter().all(|other| other.name != host.name)
            && has_healthy_peers(&|other| other.leaf == host.leaf)
            && has_healthy_peers(&|other| other.adapter == host.adapter)
            && !(self.needs_peers_on_other_leaves() && self.isolated_leaves.contains(&host.leaf))
    }

    /// With interleaved generations, a leaf may have only two hosts with the same adapter. If their pair is slow, only
    /// pairs that leave the leaf show which of them is faulty.
    fn needs_peers_on_other_leaves(&self) -> bool {
        self.cluster.layout == GenerationLayout::Interleaved
    }

    fn generate_network_fault(&mut self) -> Option<Fault> {
        use CableDefect::*;
        let cluster = self.cluster;
        let (leaf, spine) = self.eligible_leaves.pop().zip(self.eligible_spines.pop())?;
        let rail = self.rng.usize(..cluster.rail_count);
        // At most 30%, which is also well below the older adapter's rate.
        let mut defects = vec![Slow { bandwidth_pct: self.rng.u8(8..=30) }, DropsTraffic];
        let can_isolate_leaf =
            !self.needs_peers_on_other_leaves() || self.faulty_hosts.iter().all(|host| host.leaf != leaf);
        Some(match self.rng.u8(..4) {
            0 if can_isolate_leaf => {
                self.isolated_leaves.push(leaf);
                let spines = 0..cluster.spines_per_pod;
                Fault::Leaf {
                    switch: cluster.format_leaf_name(leaf, rail),
                    ports: spines.flat_map(|spine| cluster.list_uplinks(leaf, spine, rail)).collect(),
                    defect: choose(self.rng, &defects),
                }
            }
            1 => {
                let leaves = cluster.get_pod_leaves(leaf);
                Fault::Spine {
                    switch: cluster.format_spine_name(leaf, spine, rail),
                    ports: leaves.flat_map(|leaf| cluster.list_uplinks(leaf, spine, rail)).collect(),
                    defect: choose(self.rng, &defects),
                }
            }
            _ => {
                defects.push(Narrow);
                // These two do not affect a pair's measurements, so only the switches show them.
                if cluster.fabric == Fabric::InfiniBand {
                    defects.extend([SymbolErrors { per_second: self.rng.u16(50..=500) }, Down]);
                }
                Fault::Cable {
                    leaf: cluster.format_leaf_name(leaf, rail),
                    port: self.rng.choice(cluster.list_uplinks(leaf, spine, rail))?,
                    defect: choose(self.rng, &defects),
                }
            }
        })
    }
}
