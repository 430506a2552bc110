//! One RDMA device.

use fabscope_kernels::Capabilities;
use serde::{Deserialize, Serialize};

use super::{Counters, Family, Guid, IdentityHints, Pcie, Port, identify};
use crate::base::keyword_enum::keyword_enum;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Adapter {
    /// Such as `mlx5_0`.
    pub name: String,
    pub vendor: Option<String>,
    /// The PCI ids, for an unknown adapter.
    pub model: Option<String>,
    pub firmware: Option<String>,
    /// The kernel driver, such as `mlx5_core`.
    pub driver: Option<String>,
    /// Reported only by vendor driver stacks.
    pub driver_version: Option<String>,
    pub family: Option<Family>,
    pub protocol: Option<Protocol>,
    /// Distinguishes boards of one model. On Mellanox adapters it selects the firmware image.
    pub board_id: Option<String>,
    pub node_guid: Option<Guid>,
    /// The same for all devices of one card.
    pub system_guid: Option<Guid>,
    pub virtual_function: bool,
    /// Its vital product data, readable only by root, marks it as the manager of the host's NVLink switches.
    pub manages_nvlink: bool,
    /// Such as `0000:04:00.0`.
    pub pci_address: Option<String>,
    pub pcie: Pcie,
    /// From the host bridge down, on a host that has GPUs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pci_bridges: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_trial: Option<super::GpuTrial>,
    /// The type of its IOMMU group: `identity`, `DMA` or `DMA-FQ`.
    pub iommu: Option<String>,
    pub numa_node: Option<u16>,
    /// The cores on the adapter's NUMA node.
    pub local_cpus: Vec<u16>,
    /// Whether the agent's CPU affinity includes a core in the adapter's socket.
    pub socket_is_allowed: Option<bool>,
    pub uverbs: Option<DeviceNode>,
    /// The version of the kernel driver's interface to its provider.
    pub uverbs_abi: Option<u32>,
    pub provider_installed: Option<bool>,
    /// `None` if verbs were not called, as for a copied sysfs tree or imported text.
    pub verbs: Option<VerbsAccess>,
    pub capabilities: Option<Capabilities>,
    /// PCIe error totals by file name, before traffic.
    pub counters: Counters,
    pub counters_after: Counters,
    pub ports: Vec<Port>,
}

impl Adapter {
    /// The name of an adapter whose pasted output does not say which it is.
    pub(crate) const UNNAMED: &str = "unnamed";

    /// Creates an adapter identified from `hints`, with no ports.
    pub fn from_hints(hints: &IdentityHints) -> Self {
        let identity = identify(hints);
        let owned = |text: Option<&str>| text.filter(|text| !text.is_empty()).map(str::to_owned);
        Self {
            name: hints.name.unwrap_or_default().to_owned(),
            vendor: identity.vendor,
            model: identity.model,
            family: identity.family,
            protocol: identity.protocol,
            virtual_function: identity.virtual_function,
            firmware: owned(hints.firmware),
            driver: owned(hints.driver),
            board_id: owned(hints.board_id),
            node_guid: hints.node_guid,
            system_guid: hints.system_guid,
            ..Self::default()
        }
    }

    /// Soft-RoCE or Soft-iWARP, which have no link, slot or firmware of their own.
    pub fn is_software(&self) -> bool {
        matches!(self.family, Some(Family::Rxe | Family::Siw))
    }

    /// Whether only `lspci` reported it, in which case `name` is its PCI address.
    pub(crate) fn is_bare_adapter(&self) -> bool {
        self.ports.is_empty() && self.pci_address.as_ref() == Some(&self.name)
    }

    /// Whether verbs opened it, or no evidence indicates that opening would fail.
    pub fn is_usable(&self) -> bool {
        match &self.verbs {
            Some(access) => *access == VerbsAccess::Opened,
            None => self.uverbs.as_ref().is_none_or(|node| node.access == Access::Granted),
        }
    }

    /// Returns the data rate of `port`, if the driver reports a physical rate.
    pub fn get_link_gbps(&self, port: &Port) -> Option<f64> {
        port.data_gbps().filter(|_| !self.is_software() && self.family != Some(Family::Efa))
    }

    /// Returns the maximum payload rate of `port` and the PCIe slot, in Gb/s.
    pub fn get_limit_gbps(&self, port: &Port) -> Option<f64> {
        let link = self.get_link_gbps(port)?;
        Some(self.pcie.slowest().map_or(link, |slot| link.min(slot.payload_ceiling_gbps())))
    }

    /// The fastest active port. Ties select the first.
    pub fn default_port(&self) -> Option<&Port> {
        let gbps = |port: &Port| port.data_gbps().unwrap_or(0.0);
        self.ports.iter().filter(|port| port.is_active()).min_by(|a, b| gbps(b).total_cmp(&gbps(a)))
    }
}

/// A file under `/dev/infiniband`, and the result of opening it for reading and writing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceNode {
    pub path: String,
    pub access: Access,
}

keyword_enum! {
    pub enum Access {
        Granted = "granted",
        /// The kernel has no such device, so its module is not loaded.
        Unregistered = "unregistered",
        /// The kernel has the device and `/dev` does not.
        Missing = "missing",
        /// Denied by the file mode.
        Denied = "denied",
        /// Denied by a device cgroup.
        Forbidden = "forbidden",
        Failed = "failed",
    }
}

keyword_enum! {
    /// Adapters with different protocols cannot communicate.
    pub enum Protocol {
        /// The InfiniBand transport, which RoCE also uses; the port's link layer distinguishes them.
        InfiniBand = "infiniband",
        OmniPath = "omni-path",
        /// Connects only through rdma_cm.
        Iwarp = "iwarp",
        /// Has no RC.
        Efa = "efa",
        /// Has no RC.
        Usnic = "usnic",
    }
}

/// The result of opening the adapter through libibverbs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum VerbsAccess {
    Opened,
    /// libibverbs itself could not be loaded.
    NoLibrary {
        reason: String,
    },
    /// The kernel has the device and libibverbs does not list it.
    NotListed,
    OpenFailed {
        errno: i32,
    },
}
