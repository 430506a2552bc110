//! The physical layer of a port: its bit error rates, and its cable or transceiver module.

use serde::{Deserialize, Serialize};

/// What `mlxlink`, `ethtool -m` or ibdiagnet reports for one end of a link.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PhyReading {
    /// Before forward error correction. All rates are averages since the counters were last cleared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw_ber: Option<f64>,
    /// After forward error correction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effective_ber: Option<f64>,
    /// After forward error correction and link-level retransmission.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbol_ber: Option<f64>,
    /// Whether the link retransmits the blocks that it cannot correct (PLR).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub has_retransmission: Option<bool>,
    /// For each lane in use. Empty for a copper cable.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rx_power_dbm: Vec<f64>,
    /// The module's own lower and upper limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rx_power_limits_dbm: Option<[f64; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part_number: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial_number: Option<String>,
}

impl PhyReading {
    /// The lowest power that a module can report, which stands for no light.
    pub(crate) const MIN_POWER_DBM: f64 = -40.0;

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn has_ber(&self) -> bool {
        self.raw_ber.or(self.effective_ber).or(self.symbol_ber).is_some()
    }

    /// Replaces each value that `later` has.
    pub(crate) fn update(&mut self, later: Self) {
        let earlier = std::mem::take(self);
        *self = Self {
            raw_ber: later.raw_ber.or(earlier.raw_ber),
            effective_ber: later.effective_ber.or(earlier.effective_ber),
            symbol_ber: later.symbol_ber.or(earlier.symbol_ber),
            has_retransmission: later.has_retransmission.or(earlier.has_retransmission),
            rx_power_dbm: if later.rx_power_dbm.is_empty() {
                earlier.rx_power_dbm
            } else {
                later.rx_power_dbm
            },
            rx_power_limits_dbm: later.rx_power_limits_dbm.or(earlier.rx_power_limits_dbm),
            part_number: later.part_number.or(earlier.part_number),
            serial_number: later.serial_number.or(earlier.serial_number),
        };
    }
}
