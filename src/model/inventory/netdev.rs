//! A port's network interface, and the effect of bonding on its rate.

use serde::{Deserialize, Serialize};

use super::Port;

/// The network interface on a port.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Netdev {
    pub name: String,
    pub mtu: Option<u32>,
    pub speed_mbps: Option<u32>,
    /// `connected` or `datagram`.
    pub ipoib_mode: Option<String>,
    /// The bond, bridge or VRF that it belongs to.
    pub master: Option<String>,
    /// The IPv4 networks that it reaches without a router, such as `192.0.2.0/24`.
    pub subnets: Vec<String>,
    /// The effective value: the maximum of the interface's setting and the `all` setting.
    pub arp_ignore: Option<u8>,
    /// `pcp` or `dscp`: the field of a packet that gives its priority.
    pub trust: Option<String>,
    /// A bit for each priority that has flow control.
    pub pfc_priorities: Option<u8>,
    /// The priority to which the DSCP table maps the port's forced traffic class.
    pub priority_of_class: Option<u8>,
    /// Empty unless it is a bond, or a VLAN on one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bond: Vec<BondMember>,
    /// A bit for each priority that both sends and reacts to congestion notifications, on NVIDIA's stack.
    pub ecn_priorities: Option<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BondMember {
    pub name: String,
    pub is_down: bool,
    pub speed_mbps: Option<u32>,
}

/// A switch hashes each connection to one member of a bond, so it takes many to load them evenly.
const QUEUE_PAIRS_PER_MEMBER: u32 = 8;

impl Port {
    /// The number of links summed in the rate, excluding the standby link of an active-backup bond.
    pub(crate) fn bonded_links(&self) -> u32 {
        let links = self.netdev.as_ref().and_then(|netdev| {
            let member = netdev.bond.iter().filter_map(|member| member.speed_mbps).max()?;
            Some(netdev.speed_mbps?.checked_div(member)?.min(netdev.bond.len() as u32))
        });
        links.unwrap_or(1).max(1)
    }

    /// The rate of one member link, which limits a single connection.
    pub(crate) fn single_link_gbps(&self) -> Option<f64> {
        Some(self.data_gbps()? / f64::from(self.bonded_links()))
    }

    /// One queue pair reads at no more than about 300 Gb/s, and stays on one member of a bond.
    pub(crate) fn queue_pairs_to_fill(&self) -> u32 {
        match (self.bonded_links(), self.data_gbps().unwrap_or(0.0)) {
            (links @ 2.., _) => links.min(8) * QUEUE_PAIRS_PER_MEMBER,
            (_, 800.0..) => 4,
            (_, 400.0..) => 2,
            _ => 1,
        }
    }
}
