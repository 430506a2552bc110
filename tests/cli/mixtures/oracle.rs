//! Compares the JSON output and exit status of a diagnosis with the planted faults.
//!
//! An answer is wholly right if it has no [`Mistake`]. The oracle reads only documented JSON fields, and no message text.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::cluster::{Cluster, Fabric};
use super::faults::{CableDefect, Fault, HostDefect, Scope};

const PENALTY_IDS: [&str; 2] = ["cross-vendor-penalty", "cross-model-penalty"];
/// True statements about a healthy cluster with two adapter generations.
const GENERATION_IDS: [&str; 2] = ["slow-class", "link-rate-mismatch"];
/// The default `efficiency` in `scenarios/adapters.toml`.
const HEALTHY_EFFICIENCY_PCT: f64 = 97.0;
/// Tolerances for `effect_pct`, in percentage points.
const PENALTY_TOLERANCE: f64 = 3.0;
const WIDESPREAD_TOLERANCE: f64 = 10.0;

#[derive(Debug, PartialEq)]
pub enum Mistake {
    /// A fault was planted, and the exit status is 0.
    FalseAllClear,
    BlamedHealthyHost(String),
    /// The ports of the cables that one finding names, of which none is faulty.
    BlamedHealthyCables(BTreeSet<String>),
    BlamedHealthyMix,
    /// The index of a planted fault that the answer does not identify.
    MissedFault(usize),
    /// There are more actions than faults. Holds the finding ids of each action.
    ExtraActions(Vec<String>),
    /// No fault was planted and all hosts are identical, and the exit status is 1.
    FalseAlarm,
}

impl Mistake {
    pub fn is_false_blame(&self) -> bool {
        matches!(self, Self::BlamedHealthyHost(_) | Self::BlamedHealthyCables(_) | Self::BlamedHealthyMix)
    }
}

#[derive(Deserialize)]
pub struct Answer {
    findings: Vec<Finding>,
    #[serde(default)]
    actions: Vec<Action>,
}

#[derive(Deserialize)]
struct Finding {
    id: String,
    severity: String,
    hosts: Vec<String>,
    culprits: Vec<String>,
    cables: Vec<Cable>,
    effect_pct: Option<f64>,
}

#[derive(Deserialize)]
struct Cable {
    ends: Vec<Port>,
}

#[derive(Deserialize)]
struct Port {
    node: String,
    port: u16,
}

#[derive(Deserialize)]
struct Action {
    host: Option<String>,
    switch: Option<String>,
    far_switch: Option<String>,
    findings: Vec<String>,
}

impl Finding {
    /// Returns both ports of each blamed cable between switches. The cable of a culprit host is not included.
    fn list_blamed_ports(&self) -> BTreeSet<String> {
        let ports = self.cables.iter().filter(|_| self.culprits.is_empty()).flat_map(|cable| &cable.ends);
        ports.map(|Port { node, port }| format!("{node}:{port}")).collect()
    }

    fn is_penalty(&self) -> bool {
        PENALTY_IDS.contains(&self.id.as_str())
    }

    fn has_effect(&self, expected_pct: f64, tolerance: f64) -> bool {
        self.effect_pct.is_some_and(|effect_pct| (effect_pct - expected_pct).abs() < tolerance)
    }
}

pub fn find_mistakes(
    cluster: &Cluster,
    faults: &[Fault],
    exit_status: i32,
    mut answer: Answer,
) -> Vec<Mistake> {
    answer.findings.retain(|finding| finding.severity != "info");
    let oracle = Oracle { cluster, faults, answer };
    let mut mistakes = Vec::new();
    if exit_status == 0 && !faults.is_empty() {
        mistakes.push(Mistake::FalseAllClear);
    }
    if exit_status != 0 && faults.is_empty() && !cluster.has_two_generations() {
        mistakes.push(Mistake::FalseAlarm);
    }
    mistakes.extend(oracle.find_false_blames());
    let missed_indices = (0..faults.len()).filter(|&index| !oracle.is_identified(&faults[index]));
    mistakes.extend(missed_indices.map(Mistake::MissedFault));
    if oracle.list_actions().count() > faults.iter().map(count_allowed_actions).sum() {
        mistakes.push(Mistake::ExtraActions(
            oracle.list_actions().map(|action| action.findings.join("+")).collect(),
        ));
    }
    mistakes
}

struct Oracle<'a> {
    cluster: &'a Cluster,
    faults: &'a [Fault],
    answer: Answer,
}

impl Oracle<'_> {
    fn is_explained_by_generations(&self, finding_id: &str) -> bool {
        self.cluster.has_two_generations() && GENERATION_IDS.contains(&finding_id)
    }

    fn list_findings(&self) -> impl Iterator<Item = &Finding> {
        self.answer.findings.iter().filter(|finding| !self.is_explained_by_generations(&finding.id))
    }

    fn list_actions(&self) -> impl Iterator<Item = &Action> {
        self.answer.actions.iter().filter(|action| !self.is_explained_by_generations(&action.findings[0]))
    }

    fn list_network_actions(&self) -> impl Iterator<Item = &Action> {
        self.list_actions().filter(|action| action.host.as_deref().is_none_or(str::is_empty))
    }

    fn find_false_blames(&self) -> Vec<Mistake> {
        let (mut faulty_hosts, mut faulty_ports) = (BTreeSet::new(), BTreeSet::new());
        let (mut faulty_switches, mut has_penalty) = (BTreeSet::new(), false);
        for fault in self.faults {
            match fault {
                Fault::Host { host, .. } => faulty_hosts.extend([host]),
                Fault::Widespread { hosts, .. } => faulty_hosts.extend(hosts),
                Fault::Cable { port, .. } => faulty_ports.extend([port]),
                Fault::Leaf { switch, .. } | Fault::Spine { switch, .. } => {
                    faulty_switches.extend([switch.as_str()])
                }
                Fault::MixingPenalty { .. } => has_penalty = true,
            }
        }
        let is_faulty_port = |port: &String| {
            faulty_ports.contains(port)
                || port.split_once(':').is_some_and(|(switch, _)| faulty_switches.contains(switch))
        };
        let culprits = BTreeSet::from_iter(self.list_findings().flat_map(|finding| &finding.culprits));
        let hosts = culprits.difference(&faulty_hosts).map(|&host| Mistake::BlamedHealthyHost(host.clone()));
        let cables = self
            .list_findings()
            .map(Finding::list_blamed_ports)
            .filter(|ports| !ports.is_empty() && !ports.iter().any(is_faulty_port))
            .map(Mistake::BlamedHealthyCables);
        let mix = (!has_penalty && self.list_findings().any(Finding::is_penalty))
            .then_some(Mistake::BlamedHealthyMix);
        hosts.chain(cables).chain(mix).collect()
    }

    fn is_identified(&self, fault: &Fault) -> bool {
        let has_switch_access = self.cluster.fabric == Fabric::InfiniBand;
        let knows_leaves = self.cluster.fabric == Fabric::Roce && self.cluster.rail_count == 1;
        let mut findings = self.list_findings();
        match fault {
            Fault::Host { host, defect: HostDefect::SshRefused } => {
                findings.any(|finding| finding.id == "host-unreachable" && finding.hosts.contains(host))
            }
            Fault::Host { host, .. } => findings.any(|finding| finding.culprits.contains(host)),
            Fault::MixingPenalty { penalty_pct } => findings.any(|finding| {
                finding.is_penalty() && finding.has_effect(f64::from(*penalty_pct), PENALTY_TOLERANCE)
            }),
            Fault::Widespread { hosts, efficiency_pct, .. } => {
                let loss_pct = 100.0 * (1.0 - f64::from(*efficiency_pct) / HEALTHY_EFFICIENCY_PCT);
                // Any id counts, including `slow-class`, if it reports the planted loss.
                let matching = self
                    .answer
                    .findings
                    .iter()
                    .filter(|finding| finding.has_effect(loss_pct, WIDESPREAD_TOLERANCE));
                BTreeSet::from_iter(matching.flat_map(|finding| &finding.hosts)) == BTreeSet::from_iter(hosts)
            }
            // A cable that is down is absent from the topology, so only its leaf can be named.
            Fault::Cable { leaf, defect: CableDefect::Down, .. } => self.has_action_for_switch(leaf),
            Fault::Cable { port, .. } if has_switch_access => {
                findings.any(|finding| finding.list_blamed_ports().contains(port))
            }
            Fault::Cable { leaf, .. } if knows_leaves => self.has_action_for_switch(leaf),
            Fault::Leaf { switch, .. } if has_switch_access || knows_leaves => {
                self.has_action_for_switch(switch)
            }
            Fault::Spine { switch, .. } if has_switch_access => self.has_action_for_switch(switch),
            // The component's name is unknown to the diagnosis, which must still attribute a fault to the network.
            Fault::Cable { .. } | Fault::Leaf { .. } | Fault::Spine { .. } => {
                self.list_network_actions().next().is_some()
            }
        }
    }

    fn has_action_for_switch(&self, switch: &str) -> bool {
        self.list_network_actions()
            .any(|action| [action.switch.as_deref(), action.far_switch.as_deref()].contains(&Some(switch)))
    }
}

/// A fault needs one action, except that each host of a slow majority may be listed separately.
fn count_allowed_actions(fault: &Fault) -> usize {
    match fault {
        Fault::Widespread { scope: Scope::Majority, hosts, .. } => hosts.len(),
        _ => 1,
    }
}
