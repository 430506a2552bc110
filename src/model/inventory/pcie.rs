//! The PCIe path from an adapter to the CPU.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pcie {
    pub current: Option<PcieLink>,
    /// The adapter's maximum link.
    pub card_max: Option<PcieLink>,
    /// The slot's maximum link.
    pub slot_max: Option<PcieLink>,
    /// The slowest link between the slot and the root port, with its address, if there are switches.
    pub upstream: Option<(String, PcieLink)>,
}

impl Pcie {
    pub fn slowest(&self) -> Option<PcieLink> {
        let links = self.current.into_iter().chain(self.upstream.as_ref().map(|(_, link)| *link));
        links.min_by(|a, b| a.data_gbps().total_cmp(&b.data_gbps()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PcieLink {
    pub generation: u8,
    pub lanes: u8,
}

impl PcieLink {
    /// `transfers` is in GT/s. Functions without their own link report 0, 63 or 255 `lanes`.
    pub(crate) fn new(transfers: f64, lanes: u8) -> Option<Self> {
        let (generation, _) =
            (1..).zip([2.5, 5.0, 8.0, 16.0, 32.0, 64.0, 128.0]).find(|(_, rate)| *rate == transfers)?;
        (1..=32).contains(&lanes).then_some(Self { generation, lanes })
    }

    /// In one direction, after line coding and before packet headers.
    pub fn data_gbps(self) -> f64 {
        let lane = match self.generation {
            0..=2 => 2.0 * f64::from(self.generation),
            3..=5 => 128.0 / 130.0 * 2f64.powi(self.generation.into()),
            _ => 242.0 / 256.0 * 2f64.powi(self.generation.into()),
        };
        lane * f64::from(self.lanes)
    }

    /// Headers take at least a tenth at the usual payload of 256 bytes.
    pub(crate) fn payload_ceiling_gbps(self) -> f64 {
        0.9 * self.data_gbps()
    }
}

impl fmt::Display for PcieLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gen{} x{}", self.generation, self.lanes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_generation_has_its_own_coding() {
        let x16 = [1, 2, 3, 4, 5, 6].map(|generation| PcieLink { generation, lanes: 16 }.data_gbps().round());
        assert_eq!(x16, [32.0, 64.0, 126.0, 252.0, 504.0, 968.0]);
    }
}
