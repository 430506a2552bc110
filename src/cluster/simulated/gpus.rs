//! A simulated host's GPUs: one for each adapter, on its PCIe switch.

use fabscope_kernels::{GpuFailure, GpuRequirement, Registration};
use serde::Deserialize;

use super::settings::Rail;
use crate::model::{Gpu, Host};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Gpudirect {
    None,
    Dmabuf,
    Peermem,
    Unusable,
    /// Its memory can be registered, and the adapter is denied access to it.
    Blocked,
}

impl Gpudirect {
    pub fn registration(self) -> Result<Registration, GpuFailure> {
        match self {
            Self::Dmabuf | Self::Blocked => Ok(Registration::DmaBuf),
            Self::Peermem => Ok(Registration::Peermem),
            Self::None | Self::Unusable => Err(GpuFailure::new(
                GpuRequirement::Registration,
                "the GPU's driver does not offer dma-buf, and nvidia-peermem is not loaded",
            )),
        }
    }
}

fn address(rail: usize) -> String {
    format!("0000:{:02x}:00.0", 0x80 + rail)
}

/// The rail that a GPU was made for.
pub(super) fn rail_of<'a>(rails: &'a [Rail], gpu: &str) -> Option<&'a Rail> {
    rails.iter().enumerate().find(|(index, _)| address(*index) == gpu).map(|(_, rail)| rail)
}

pub(super) fn add_to(mut host: Host, rails: &[Rail]) -> Host {
    for (index, (adapter, rail)) in host.adapters.iter_mut().zip(rails).enumerate() {
        if let Some(maker) =
            Gpu::get_vendor_name(rail.gpu_vendor).filter(|_| rail.gpudirect != Gpudirect::None)
        {
            adapter.pci_bridges = vec!["pci0000:00".to_owned(), format!("0000:00:{:02x}.0", index + 2)];
            host.system.gpus.push(Gpu {
                pci_address: address(index),
                maker: maker.to_owned(),
                pci_bridges: adapter.pci_bridges.clone(),
                ..Gpu::default()
            });
        }
    }
    host
}
