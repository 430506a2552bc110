//! Cables, and host-to-switch assignments without cables.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{DeviceLocation, LaneSpeed};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Cable {
    /// The parsers put a switch before an adapter.
    pub ends: [CableEnd; 2],
    pub lanes: Option<u8>,
    pub speed: Option<LaneSpeed>,
}

impl Cable {
    /// The data rate in each direction, after line coding.
    pub fn data_gbps(&self) -> Option<f64> {
        Some(f64::from(self.lanes?) * self.speed?.data_gbps())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CableEnd {
    pub node: String,
    pub port: u8,
}

/// One row of a cabling plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedCable {
    pub line: u64,
    pub ends: [PlannedEnd; 2],
}

/// As the plan spells it. Only the topology tells a switch from a host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedEnd {
    pub node: String,
    /// A number, a switch port's name or a host's device. It may be empty for a host.
    pub port: String,
}

/// The assignment of a host, or one of its rails, to a switch.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Placement {
    pub host: String,
    /// Such as `mlx5_0`, `mlx5_0:1` or the interface `eth2`. `None` means the whole host.
    pub device: Option<String>,
    pub switch: String,
    pub port: Option<SwitchPort>,
    /// Whether it comes from `--groups`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_groups: bool,
}

/// The switch and switch port that `location` is attached to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Attachment {
    pub location: DeviceLocation,
    pub switch: String,
    pub port: Option<SwitchPort>,
}

/// InfiniBand switch ports have numbers, and Ethernet switch ports have names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum SwitchPort {
    Number(u8),
    Name(String),
}

impl fmt::Display for SwitchPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}
