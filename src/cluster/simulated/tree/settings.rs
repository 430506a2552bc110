//! What a scenario can say about its switches, and about a cable between two of them.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use crate::cluster::simulated::keys;
use crate::cluster::simulated::settings::{LANES, OneOrMany, is_sane_figure};
use crate::cluster::simulated::time::Spells;
use crate::model::{Counters, LaneSpeed};

const COUNTERS: &str = "SymbolErrorCounter LinkErrorRecoveryCounter LinkDownedCounter PortRcvErrors \
                        PortRcvRemotePhysicalErrors PortRcvSwitchRelayErrors PortXmitDiscards \
                        PortXmitConstraintErrors PortRcvConstraintErrors LocalLinkIntegrityErrors \
                        ExcessiveBufferOverrunErrors VL15Dropped PortXmitWait";

/// `scenarios/README.md` explains each setting.
#[derive(Deserialize)]
pub(in crate::cluster::simulated) struct TreeSettings {
    /// The spans give the order of the file, which numbers the spines' ports.
    pub(super) leaves: BTreeMap<Spanned<String>, OneOrMany>,
    pub(super) speed: LaneSpeed,
    pub(super) spines: Option<u8>,
    pub(super) uplinks: Option<u8>,
    pub(super) hop_us: Option<f64>,
    #[serde(default)]
    pub(super) routing: Routing,
    pub(super) hash: Option<HashInput>,
    pub(super) rails: Option<u8>,
    pub(super) pod_size: Option<u8>,
    pub(super) cores: Option<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Routing {
    #[default]
    Minhop,
    Ecmp,
    Adaptive,
}

/// What selects the path of a connection under `Routing::Ecmp`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum HashInput {
    #[default]
    FlowLabel,
    QueuePair,
}

#[derive(Deserialize)]
pub(in crate::cluster::simulated) struct CableRule {
    pub(super) at: String,
    pub(super) lanes: Option<u8>,
    pub(super) speed: Option<LaneSpeed>,
    pub(super) down: Option<bool>,
    pub(super) bandwidth: Option<f64>,
    pub(super) fault: Option<CableFault>,
    #[serde(default)]
    pub(super) counters: Counters,
    #[serde(default)]
    pub(super) counters_per_second: Counters,
    #[serde(flatten)]
    pub(super) spells: Spells,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CableFault {
    None,
    Drops,
}

impl CableRule {
    pub(super) fn check(&self) -> Result<(), String> {
        self.spells.check()?;
        if self.lanes.is_some_and(|lanes| !LANES.contains(&lanes)) {
            return Err("lanes must be 1, 2, 4, 8 or 12".to_owned());
        }
        if !self.bandwidth.is_none_or(is_sane_figure) {
            return Err("bandwidth is a factor above 0".to_owned());
        }
        let named = self.counters.keys().chain(self.counters_per_second.keys());
        keys::check(named, "counter", COUNTERS.split(' '))
    }
}
