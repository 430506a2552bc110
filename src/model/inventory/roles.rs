//! Recognizes RDMA devices that are not fabric ports.

use super::{Adapter, Host, LinkLayer, Port, Protocol};

/// The boards inside HGX B200 and B300.
const NVLINK_BRIDGES: [&str; 2] = ["MT_0000001121", "NVD0000000079"];

impl Host {
    /// All ports except NVLink management bridges, subnet management devices and representors.
    pub(crate) fn fabric_ports(&self) -> impl Iterator<Item = (&Adapter, &Port)> {
        self.ports().filter(|(adapter, port)| {
            !self.is_nvlink_bridge(adapter) && !self.is_smi(adapter) && !self.is_representor(adapter, port)
        })
    }

    /// The ports of the fabric that can carry a connection now.
    pub(crate) fn working_ports(&self) -> impl Iterator<Item = (&Adapter, &Port)> {
        self.fabric_ports().filter(|(adapter, port)| {
            adapter.is_usable() && port.is_active() && !self.has_roce_off(adapter, port)
        })
    }

    /// Such an adapter's ports are active under a host-local subnet manager, and reach no other host.
    pub(crate) fn is_nvlink_bridge(&self, adapter: &Adapter) -> bool {
        match adapter.board_id.as_deref() {
            Some(board) => adapter.manages_nvlink || NVLINK_BRIDGES.contains(&board),
            // `ibstat` reports no board id, but no retail ConnectX-7 has four InfiniBand ports.
            None => {
                let is_function = |other: &&Adapter| {
                    let is_slow = |port: &Port| {
                        port.link_layer == Some(LinkLayer::InfiniBand) && port.rate_gbps <= Some(100.0)
                    };
                    other.system_guid.is_some_and(|guid| Some(guid) == adapter.system_guid)
                        && other.model.as_deref() == Some("ConnectX-7")
                        && !other.virtual_function
                        && other.ports.iter().all(is_slow)
                };
                is_function(&adapter) && self.adapters.iter().filter(is_function).count() == 4
            }
        }
    }

    /// A second device on a ConnectX-8's function, with a port for each plane, which programs cannot open.
    pub(crate) fn is_smi(&self, adapter: &Adapter) -> bool {
        let is_parent =
            |other: &Adapter| other.uverbs_abi.is_some() && other.pci_address == adapter.pci_address;
        adapter.uverbs_abi.is_none()
            && match adapter.pci_address {
                Some(_) => self.adapters.iter().any(is_parent),
                None => adapter.name.starts_with("smi") && self.adapters.len() > 1,
            }
    }

    /// An empty GID table counts only if another port's is filled, since imported data may have no GIDs.
    fn has_roce_off(&self, adapter: &Adapter, port: &Port) -> bool {
        port.link_layer == Some(LinkLayer::Ethernet)
            && adapter.protocol.is_none_or(|protocol| protocol == Protocol::InfiniBand)
            && port.gids.is_empty()
            && self.ports().any(|(_, other)| !other.gids.is_empty())
    }

    /// In switchdev mode a card has a port for each virtual function, and only those functions have GIDs.
    fn is_representor(&self, adapter: &Adapter, port: &Port) -> bool {
        let has_guests = || self.ports().any(|(other, port)| other.virtual_function && !port.gids.is_empty());
        !adapter.virtual_function
            && self.has_roce_off(adapter, port)
            && (adapter.ports.len() > 2 || has_guests())
    }
}
