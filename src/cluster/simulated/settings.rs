//! What a scenario can say about an adapter, and about a path.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;

use super::time::Spells;
use crate::base::hostlist;
use crate::model::{LaneSpeed, LinkLayer};

pub(super) const LANES: [u8; 5] = [1, 2, 4, 8, 12];

/// One adapter and its host. `adapters.toml` explains each setting.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct Rail {
    pub adapter: String,
    pub device: String,
    pub driver: String,
    pub firmware: String,
    pub vendor_id: u32,
    pub pci_vendor: u32,
    pub part_id: u32,
    pub guid_oui: u32,
    pub ports: u8,
    pub cabled_port: u8,
    pub state: State,
    pub link_layer: LinkLayer,
    pub lanes: u8,
    pub speed: LaneSpeed,
    pub mtu: u32,
    pub sm_lid: u16,
    pub pkey: u16,
    pub gid_index: u8,
    pub pcie: [u8; 2],
    pub pcie_now: Option<[u8; 2]>,
    pub max_inline: u32,
    pub max_srq: u32,
    pub max_reads: u32,
    pub max_wr: u32,
    pub atomics: bool,
    pub latency_us: f64,
    pub efficiency: f64,
    pub message_rate: f64,
    pub core_rate: f64,
    pub gpudirect: super::gpus::Gpudirect,
    pub gpu_bandwidth: f64,
    pub gpu_vendor: u32,
    pub qp_cache: u32,
    pub miss_us: f64,
    pub modify_us: f64,
    pub jitter: f64,
    pub governor: String,
    pub memlock_kib: u32,
    pub denied: Vec<String>,
    pub counters: BTreeMap<String, u64>,
    pub counters_per_second: BTreeMap<String, u64>,
    pub ssh: Login,
    pub link_down: Option<Spells>,
    #[serde(default)]
    pub disturbed: f64,
    pub raw_ber: Option<f64>,
}

impl Rail {
    pub fn check(&self) -> Result<(), String> {
        self.link_down.map_or(Ok(()), Spells::check)?;
        let is_slot = |[generation, lanes]: [u8; 2]| (1..=6).contains(&generation) && lanes > 0;
        let rules = [
            (
                [self.latency_us, self.efficiency, self.message_rate].into_iter().all(is_sane_figure),
                "latency_us, efficiency and message_rate must be above 0",
            ),
            (
                [self.miss_us, self.modify_us].into_iter().all(|us| (0.0..=1e6).contains(&us)),
                "miss_us and modify_us cannot be negative",
            ),
            (
                [self.core_rate, self.gpu_bandwidth].into_iter().all(is_sane_figure),
                "core_rate and gpu_bandwidth must be above 0",
            ),
            ((0.0..=1.0).contains(&self.jitter), "jitter must be from 0 to 1"),
            (self.raw_ber.is_none_or(|ber| (0.0..=1.0).contains(&ber)), "raw_ber must be from 0 to 1"),
            ((0.0..=1.0).contains(&self.disturbed), "disturbed must be from 0 to 1"),
            ([256, 512, 1024, 2048, 4096].contains(&self.mtu), "mtu must be 256, 512, 1024, 2048 or 4096"),
            (LANES.contains(&self.lanes), "lanes must be 1, 2, 4, 8 or 12"),
            (
                is_slot(self.pcie) && self.pcie_now.is_none_or(is_slot),
                "pcie is [generation from 1 to 6, lanes]",
            ),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(rule.to_owned()))
    }
}

pub(super) fn is_sane_figure(figure: f64) -> bool {
    (1e-6..=1e6).contains(&figure)
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum State {
    Active,
    Init,
    Down,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Login {
    Ok,
    Chatty,
    Refused,
    Hangs,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Fault {
    None,
    Drops,
    Corrupts,
    BreaksOnSrq,
}

#[derive(Deserialize)]
pub(super) struct PathRule {
    pub between: [Names; 2],
    pub latency: Option<f64>,
    pub bandwidth: Option<f64>,
    pub mtu: Option<u32>,
    pub drops_above: Option<u32>,
    pub fault: Option<Fault>,
    #[serde(default)]
    pub one_way: bool,
    #[serde(flatten)]
    pub spells: Spells,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a name, a host list, or a list of those")]
pub(super) enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    pub fn expand(self) -> Result<Vec<String>, String> {
        let list = match self {
            Self::One(list) => list,
            Self::Many(lists) => lists.join(","),
        };
        hostlist::expand(&list).map_err(|error| error.to_string())
    }
}

/// Of hosts, or of kinds of adapter.
#[derive(Deserialize)]
#[serde(try_from = "OneOrMany")]
pub(super) struct Names(pub HashSet<String>);

impl TryFrom<OneOrMany> for Names {
    type Error = String;

    fn try_from(names: OneOrMany) -> Result<Self, String> {
        names.expand().map(|names| Self(names.into_iter().collect()))
    }
}
