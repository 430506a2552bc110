//! Buffers in the memory of NVIDIA's GPUs.

mod driver;
mod memory;
mod scatter;

use serde::{Deserialize, Serialize};

pub(crate) use memory::{Gpu, GpuMemory};
pub(crate) use scatter::with_scatter_to_cqe_setting;

use crate::failure::{Failure, FailureKind};

/// How an adapter reaches GPU memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Registration {
    DmaBuf,
    /// Through the kernel module nvidia-peermem.
    Peermem,
}

/// The requirements for an adapter to access GPU memory, in the order in which they are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GpuRequirement {
    /// The host has no such GPU of NVIDIA's.
    Gpu,
    /// `libcuda.so.1` cannot be loaded.
    Library,
    /// The driver does not start.
    Driver,
    /// The GPU is not visible to this process.
    Permission,
    /// Creating a context or allocating memory failed.
    Memory,
    Registration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuFailure {
    #[serde(rename = "lack")]
    pub unmet_requirement: GpuRequirement,
    pub reason: String,
}

impl GpuFailure {
    pub fn new(unmet_requirement: GpuRequirement, reason: impl Into<String>) -> Self {
        Self { unmet_requirement, reason: reason.into() }
    }
}

/// A GPU failure is `Unsupported`, so that it is not attributed to the fabric.
impl From<GpuFailure> for Failure {
    fn from(failure: GpuFailure) -> Self {
        Self::new(FailureKind::Unsupported, failure.reason)
    }
}
