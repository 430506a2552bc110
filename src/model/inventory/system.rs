//! The operating system settings that affect RDMA performance.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::DeviceNode;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct System {
    /// Whether the data comes from sysfs, so that the device list is complete. Imported text may omit devices.
    pub from_sysfs: bool,
    pub kernel: Option<String>,
    /// The version in the file name of libibverbs, such as `1.14.44.0` for rdma-core 44.
    pub libibverbs: Option<String>,
    pub virtual_machine: bool,
    /// Each frequency governor that some core has.
    pub governors: Vec<String>,
    pub scaling_driver: Option<String>,
    /// The exit latency of the deepest enabled idle state.
    pub idle_exit_us: Option<u32>,
    pub memory_bytes: Option<u64>,
    /// The capacity of mlx4's memory translation table, on old stacks where it is fixed.
    pub mlx4_registrable_bytes: Option<u64>,
    /// InfiniBand cards that have no RDMA device.
    pub bare_functions: Vec<BareFunction>,
    pub rdma_cm: Option<DeviceNode>,
    /// Whether adapters can reach GPU memory, on a host that runs NVIDIA's GPU driver.
    pub gpudirect: Option<bool>,
    /// In PCI order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<super::Gpu>,
    /// The CPU quota of the agent's cgroup, in cores.
    pub cpu_quota: Option<f64>,
    /// The verbs objects that the agent's cgroup allows, by device.
    pub object_limits: BTreeMap<String, u64>,
    /// The variables that select the device, GID or traffic class of UCX and NCCL.
    pub environment: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BareFunction {
    pub pci_address: String,
    pub model: Option<String>,
    /// The kernel module that would give it a device.
    pub module: Option<String>,
}
