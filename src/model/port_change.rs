//! Changes of a port between two readings.

use serde::{Deserialize, Serialize};

use super::Counters;

/// The state transitions and counter deltas of a port since its previous reading.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PortChange {
    /// Such as `mlx5_0:1`.
    pub device: String,
    /// The time since the previous reading.
    pub seconds: f64,
    /// Oldest first.
    #[serde(rename = "turns")]
    pub transitions: Vec<StateTransition>,
    /// Omits counters that were unchanged or reset.
    #[serde(rename = "rises")]
    pub counter_deltas: Counters,
}

impl PortChange {
    pub fn bytes_moved(&self) -> u64 {
        super::inventory::sum_transferred_bytes(|name| self.counter_deltas.get(name).copied()).unwrap_or(0)
    }
}

/// A port's transition into or out of the active state.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateTransition {
    pub seconds_ago: f64,
    pub is_active: bool,
}
