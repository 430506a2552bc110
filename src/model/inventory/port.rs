//! One port of an adapter.

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{DeviceNode, Netdev, PhyReading};
use crate::base::keyword_enum::keyword_enum;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Port {
    pub port: u8,
    pub state: Option<PortState>,
    pub physical_state: Option<PhysicalState>,
    /// Pasted listings show it both down and active.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_changed_state: bool,
    pub link_layer: Option<LinkLayer>,
    /// As `ibstat` prints it, line coding included.
    pub rate_gbps: Option<f64>,
    /// On Ethernet, lanes and speed are only a translation of the interface's speed.
    pub lanes: Option<u8>,
    pub speed: Option<LaneSpeed>,
    pub active_mtu: Option<u32>,
    pub max_mtu: Option<u32>,
    pub max_message_bytes: Option<u32>,
    pub lid: Option<u16>,
    pub sm_lid: Option<u16>,
    /// Bit n is set if InfiniBand service level n is routed adaptively. Only mlx5 adapters report it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adaptive_service_levels: Option<u16>,
    pub guid: Option<Guid>,
    /// The non-empty entries of the GID table.
    pub gids: Vec<Gid>,
    /// By index, without the empty slots at the end.
    pub pkeys: Vec<u16>,
    /// Its Ethernet or IPoIB interface.
    pub netdev: Option<Netdev>,
    /// The class forced on all of its RoCE traffic, on NVIDIA's own stack.
    pub traffic_class: Option<u8>,
    /// Whether the driver has that setting, in which case a `traffic_class` of `None` means not forced.
    pub can_force_class: bool,
    pub umad: Option<DeviceNode>,
    /// The run sent traffic through this port.
    pub measured: bool,
    /// By GID index, whether a probe passed on an index that other programs would select and fabscope did not.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub gid_trials: BTreeMap<u16, bool>,
    /// `counters/`, `hw_counters/` and the interface's statistics by name, before traffic. One that could not be read is absent.
    pub counters: BTreeMap<String, u64>,
    /// The same counters after traffic, or after a pause.
    pub counters_after: BTreeMap<String, u64>,
    /// The deltas of the congestion counters of all participants, during the incasts that this port received.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub incast_counters: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "PhyReading::is_empty")]
    pub phy: PhyReading,
}

impl Port {
    pub fn is_active(&self) -> bool {
        self.state == Some(PortState::Active)
    }

    /// The data rate after line coding: 32 for QDR's nominal 40. `None` if the port is down.
    pub fn data_gbps(&self) -> Option<f64> {
        if self.state == Some(PortState::Down) {
            return None;
        }
        let rate = self.rate_gbps.filter(|rate| rate.is_finite() && *rate > 0.0);
        if self.link_layer == Some(LinkLayer::Ethernet) {
            let interface = self.netdev.as_ref().and_then(|netdev| netdev.speed_mbps);
            return interface.map(|mbps| f64::from(mbps) / 1000.0).or(rate);
        }
        let (lanes, speed) = self.lanes.zip(self.speed).or_else(|| infer_link(rate?)).unzip();
        lanes.zip(speed).map(|(lanes, speed)| f64::from(lanes) * speed.data_gbps()).or(rate)
    }

    /// Equal for ports of one subnet.
    pub(crate) fn subnet(&self) -> Option<String> {
        if self.link_layer != Some(LinkLayer::Ethernet) {
            return Some(format!("{:x} {}", self.gids.first()?.address.to_bits() >> 64, self.sm_lid?));
        }
        // The interface's prefix length is not always known, and most sites use a /24 or /64 for each rail.
        let routable = self.gids.iter().filter(|gid| gid.is_routable()).map(|gid| gid.address);
        let prefixes = routable
            .map(|address| address.to_bits() >> if address.to_ipv4_mapped().is_some() { 8 } else { 64 });
        let guessed = format!("{:x}", prefixes.min()?);
        Some(self.netdev.as_ref().and_then(|netdev| netdev.subnets.first().cloned()).unwrap_or(guessed))
    }

    /// Whether GIDs were read and none is derived from an IP address.
    pub(crate) fn lacks_address(&self) -> bool {
        self.link_layer == Some(LinkLayer::Ethernet)
            && !self.gids.is_empty()
            && !self.gids.iter().any(Gid::is_routable)
    }

    /// Takes rate, lanes and speed from text such as `56 Gb/sec (4X FDR)`, as sysfs and `ibstatus` give it.
    pub fn set_rate(&mut self, text: &str) {
        let mut words = text.split(|c: char| c.is_whitespace() || c == '(' || c == ')');
        self.rate_gbps =
            words.next().and_then(|word| word.parse().ok()).filter(|rate: &f64| rate.is_finite());
        self.lanes = words.clone().find_map(|word| word.strip_suffix('X')?.parse().ok());
        // Old kernels leave SDR unnamed.
        let is_sdr = self.lanes.is_some_and(|lanes| self.rate_gbps == Some(2.5 * f64::from(lanes)));
        self.speed = words.find_map(LaneSpeed::named).or(is_sdr.then_some(LaneSpeed::Sdr));
    }
}

/// Returns the most likely InfiniBand lane count and speed for `rate_gbps`.
fn infer_link(rate_gbps: f64) -> Option<(u8, LaneSpeed)> {
    [4, 1].into_iter().find_map(|lanes| {
        let mut speeds = LaneSpeed::ALL.iter().copied();
        speeds.find(|speed| speed.nominal_gbps() * f64::from(lanes) == rate_gbps).map(|speed| (lanes, speed))
    })
}

keyword_enum! {
    /// In ascending order.
    pub enum LaneSpeed {
        Sdr = "SDR",
        Ddr = "DDR",
        Qdr = "QDR",
        Fdr10 = "FDR10",
        Fdr = "FDR",
        Edr = "EDR",
        Hdr = "HDR",
        Ndr = "NDR",
        Xdr = "XDR",
    }
}

impl LaneSpeed {
    /// The rate of one lane, as reported by sysfs and `ibstat`.
    pub fn nominal_gbps(self) -> f64 {
        match self {
            Self::Sdr => 2.5,
            Self::Ddr => 5.0,
            Self::Qdr | Self::Fdr10 => 10.0,
            Self::Fdr => 14.0,
            Self::Edr => 25.0,
            Self::Hdr => 50.0,
            Self::Ndr => 100.0,
            Self::Xdr => 200.0,
        }
    }

    pub(crate) fn data_gbps(self) -> f64 {
        match self {
            Self::Sdr | Self::Ddr | Self::Qdr => self.nominal_gbps() * 8.0 / 10.0,
            Self::Fdr => 14.0625 * 64.0 / 66.0,
            _ => self.nominal_gbps(),
        }
    }
}

keyword_enum! {
    /// In the order of the kernel's numbers, from 1.
    pub enum PhysicalState {
        Sleep = "Sleep",
        Polling = "Polling",
        Disabled = "Disabled",
        Training = "PortConfigurationTraining",
        LinkUp = "LinkUp",
        Recovering = "LinkErrorRecovery",
        Test = "Phy Test",
    }
}

/// Written as `0002:c903:00f9:bfa0`; also read from `0x0002c90300f9bfa0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Guid(pub u64);

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d] = [48, 32, 16, 0].map(|shift| (self.0 >> shift) as u16);
        write!(f, "{a:04x}:{b:04x}:{c:04x}:{d:04x}")
    }
}

impl FromStr for Guid {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.trim().trim_start_matches("0x").replace(':', "");
        u64::from_str_radix(&digits, 16).map(Self).map_err(|_| format!("{text:?} is not a GUID"))
    }
}

impl From<Guid> for String {
    fn from(guid: Guid) -> Self {
        guid.to_string()
    }
}

impl TryFrom<String> for Guid {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

keyword_enum! {
    pub enum PortState {
        Down = "down",
        Init = "init",
        Armed = "armed",
        Active = "active",
    }
}

keyword_enum! {
    pub enum LinkLayer {
        InfiniBand = "InfiniBand",
        Ethernet = "Ethernet",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gid {
    pub index: u16,
    pub address: Ipv6Addr,
    #[serde(rename = "type")]
    pub kind: Option<GidType>,
    pub netdev: Option<String>,
}

impl Gid {
    /// Whether it is derived from an assigned address, unlike the link-local GID of every port.
    pub fn is_routable(&self) -> bool {
        let link_local = self.address.to_ipv4_mapped().map(|address| address.is_link_local());
        !link_local.unwrap_or(self.address.is_unicast_link_local()) && !self.address.is_unspecified()
    }
}

keyword_enum! {
    pub enum GidType {
        /// Also what InfiniBand ports report.
        V1 = "IB/RoCE v1",
        V2 = "RoCE v2",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data_gbps(rate: &str, link_layer: LinkLayer) -> Option<f64> {
        let mut port = Port { link_layer: Some(link_layer), ..Port::default() };
        port.set_rate(rate);
        port.data_gbps().map(|gbps| (gbps * 100.0).round() / 100.0)
    }

    #[test]
    fn line_coding_is_taken_off_infiniband_rates() {
        for (rate, gbps) in [
            ("10 Gb/sec (4X)", 8.0),
            ("40 Gb/sec (4X QDR)", 32.0),
            ("40 Gb/sec (4X FDR10)", 40.0),
            ("14 Gb/sec (1X FDR)", 13.64),
            ("100 Gb/sec (2X HDR)", 100.0),
            ("40", 32.0),
            ("56", 54.55),
            ("300", 300.0),
        ] {
            assert_eq!(data_gbps(rate, LinkLayer::InfiniBand), Some(gbps), "{rate}");
        }
        assert_eq!(data_gbps("NaN Gb/sec", LinkLayer::InfiniBand), None);
    }

    #[test]
    fn ethernet_rates_are_taken_as_they_are() {
        assert_eq!(data_gbps("40 Gb/sec (4X QDR)", LinkLayer::Ethernet), Some(40.0));
    }

    #[test]
    fn the_rate_of_a_port_that_is_down_is_a_placeholder() {
        let port = Port { state: Some(PortState::Down), rate_gbps: Some(10.0), ..Port::default() };
        assert_eq!(port.data_gbps(), None);
    }

    #[test]
    fn guids_are_read_in_both_spellings() {
        let guid: Guid = "0x0002c90300f9bfa0".parse().unwrap();
        assert_eq!(guid.to_string(), "0002:c903:00f9:bfa0");
        assert_eq!(guid.to_string().parse(), Ok(guid));
    }
}
