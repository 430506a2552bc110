//! A host's GPUs, and the PCIe path from an adapter to each.

use std::cmp::Reverse;

use fabscope_kernels::{GpuFailure, Registration};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Adapter, Host, PcieLink};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpu {
    pub pci_address: String,
    pub maker: String,
    pub numa_node: Option<u16>,
    /// From the host bridge down.
    pub pci_bridges: Vec<String>,
    /// An idle GPU lowers its link speed but keeps its link width.
    pub lanes: Option<u8>,
    pub card_max: Option<PcieLink>,
    /// Whether ACS on an upstream PCIe switch redirects peer traffic through the CPU. Readable only by root.
    pub acs_redirects: Option<bool>,
}

/// The result of registering GPU memory with an adapter. Present only in runs on GPU memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuTrial {
    /// The GPU's PCI address, if the host has one.
    pub gpu: Option<String>,
    #[serde(with = "Outcome")]
    pub outcome: Result<Registration, GpuFailure>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Result::<Registration, GpuFailure>")]
enum Outcome {
    #[serde(rename = "registered_by")]
    Ok(Registration),
    #[serde(rename = "failed")]
    Err(GpuFailure),
}

/// The PCIe path between an adapter and a GPU, ordered from shortest to longest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GpuRoute {
    Switch,
    Cpu,
    OtherSocket,
}

impl Gpu {
    pub(crate) const NVIDIA: &str = "NVIDIA";

    /// `vendor` is a PCI vendor id.
    pub(crate) fn get_vendor_name(vendor: u32) -> Option<&'static str> {
        match vendor {
            0x10de => Some(Self::NVIDIA),
            0x1002 => Some("AMD"),
            0x8086 | 0x1da3 => Some("Intel"),
            _ => None,
        }
    }

    fn count_shared_bridges(&self, adapter: &Adapter) -> usize {
        self.pci_bridges.iter().zip(&adapter.pci_bridges).take_while(|(own, other)| own == other).count()
    }

    pub(crate) fn get_route_from(&self, adapter: &Adapter) -> GpuRoute {
        match self.numa_node.zip(adapter.numa_node) {
            // The first bridge is the host bridge, and two devices under one root port share a PCIe switch.
            _ if self.count_shared_bridges(adapter) > 1 => GpuRoute::Switch,
            Some((own, other)) if own != other => GpuRoute::OtherSocket,
            _ => GpuRoute::Cpu,
        }
    }
}

impl Host {
    /// In PCI order, as `nvidia-smi` numbers them.
    pub(crate) fn nvidia_gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.system.gpus.iter().filter(|gpu| gpu.maker == Gpu::NVIDIA)
    }

    /// Adapters that are equally near to the same GPUs are assigned those GPUs round-robin.
    pub(crate) fn find_nearest_gpu(&self, adapter: &Adapter) -> Option<&Gpu> {
        let nearest = |adapter: &Adapter| {
            self.nvidia_gpus().min_set_by_key(|gpu| {
                (gpu.get_route_from(adapter), Reverse(gpu.count_shared_bridges(adapter)))
            })
        };
        let own = nearest(adapter);
        let earlier = self.adapters.iter().take_while(|other| other.name != adapter.name);
        let turn = earlier.filter(|other| other.default_port().is_some() && nearest(other) == own).count();
        own.get(turn % own.len().max(1)).copied()
    }
}
