//! A thread's open adapters.

use std::collections::HashMap;
use std::rc::Rc;

use ibverbs_sys::ibv_access_flags;

use crate::Control;
use crate::failure::Result;
use crate::gpu::{Gpu, GpuFailure, Registration};
use crate::verbs::{Device, Region, RegionConfig};

/// Caches a thread's open adapters, because opening one takes longer than a short test.
#[derive(Default)]
pub struct Devices(HashMap<(String, bool), Rc<Device>>);

impl Devices {
    pub(crate) fn get(&mut self, name: &str, uses_cm: bool) -> Result<Rc<Device>> {
        let key = (name.to_owned(), uses_cm);
        if let Some(device) = self.0.get(&key) {
            return Ok(device.clone());
        }
        let device = if uses_cm { Device::open_with_cm(name) } else { Device::open(name) }?;
        Ok(self.0.entry(key).or_insert(device).clone())
    }

    /// Registers 64 KiB of the GPU at PCI address `gpu` with `device`. The outer error is the adapter's.
    ///
    /// The first use of a GPU adds `MLX5_SCATTER_TO_CQE` to the environment, so it must come before other threads use verbs.
    pub fn probe_gpu(
        &mut self,
        device: &str,
        gpu: &str,
        control: &Control,
    ) -> Result<std::result::Result<Registration, GpuFailure>> {
        let (gpu, device) = (Gpu::open(gpu, control)?, self.get(device, false)?);
        let config = RegionConfig { length: 1 << 16, remote: ibv_access_flags(0), relaxed: false };
        Ok(gpu.and_then(|gpu| Region::on_gpu(&device, config, gpu)).map(|(_, registration)| registration))
    }
}
