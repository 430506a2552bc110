//! A switch, or one port of an adapter.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ForwardingTable;
use crate::model::{Counters, Guid, PhyReading};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Node {
    pub name: String,
    /// The node GUID. Some tools report only `port_guid` for an adapter.
    pub guid: Option<Guid>,
    /// The adapter's port number. `None` for a switch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port_guid: Option<Guid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lid: Option<u16>,
    /// The node description, such as `n01 HCA-1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The PCI device id of the chip.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_id: Option<u16>,
    /// A switch's in-network reduction engine, which dumps list as an adapter. It is not a host.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub aggregation_node: bool,
    /// The dump was truncated before listing this switch's ports, so cables may be missing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partly_known: bool,
    /// Preserves the result of `Topology::host_series` after anonymization.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<usize>,
    /// The error counters, by port number.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: BTreeMap<u8, CounterReadings>,
    /// By port number.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub phy: BTreeMap<u8, PhyReading>,
    /// By the number of a round, the data that ports carried during it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub data_counters: BTreeMap<u32, DataCounters>,
    #[serde(skip_serializing_if = "ForwardingTable::is_empty")]
    pub table: ForwardingTable,
}

impl Node {
    pub fn switch(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// Creates one port of an adapter, with `description` as its name.
    pub fn adapter(description: &str, port: u8) -> Self {
        let name = description.to_owned();
        Self { description: Some(name.clone()), name, port: Some(port), ..Self::default() }
    }

    pub fn with_guid(self, guid: Guid) -> Self {
        Self { guid: Some(guid), ..self }
    }

    pub fn with_lid(self, lid: u16) -> Self {
        Self { lid: Some(lid), ..self }
    }
}

/// By port number.
pub(crate) type DataCounters = BTreeMap<u8, PortData>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PortData {
    pub sent_bytes: u64,
    pub received_bytes: u64,
}

impl PortData {
    /// `None` if a counter was reset.
    pub fn subtract(self, earlier: Self) -> Option<Self> {
        Some(Self {
            sent_bytes: self.sent_bytes.checked_sub(earlier.sent_bytes)?,
            received_bytes: self.received_bytes.checked_sub(earlier.received_bytes)?,
        })
    }
}

/// How many times the fabric's error counters were read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CountersRead {
    #[default]
    Never,
    Once,
    SomeTwice,
    Twice,
}

impl CountersRead {
    pub(super) fn is_never(&self) -> bool {
        *self == Self::Never
    }
}

/// Two readings of a port's counters, keyed by `perfquery` name. An omitted counter is zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CounterReadings {
    pub first: Counters,
    pub second: Option<Counters>,
    /// The interval between the readings, if known.
    pub seconds: Option<f64>,
}

impl CounterReadings {
    /// Returns each counter that increased, with its delta. A decrease means a reset, and is omitted.
    pub fn counter_deltas(&self) -> impl Iterator<Item = (&str, u64)> {
        self.second.iter().flatten().filter_map(|(name, after)| {
            let delta = after.checked_sub(self.first.get(name).copied().unwrap_or(0))?;
            (delta > 0).then_some((name.as_str(), delta))
        })
    }
}
