//! Registered memory, the host's or a GPU's.

use std::io;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::rc::Rc;

use ibverbs_sys::{ibv_access_flags, ibv_mr, ibv_sge};

use super::buffer::{Buffer, Mapping, Storage};
use super::{Device, check_pointer_with_errno_reset, map_call_error};
use crate::failure::Result;
use crate::gpu::{Gpu, GpuFailure, GpuMemory, GpuRequirement, Registration};

pub(crate) struct Region {
    region: NonNull<ibv_mr>,
    /// Relaxed ordering was requested and accepted. libibverbs silently drops the flag on an old kernel.
    pub relaxed_ordering: bool,
    pub buffer: Buffer,
    length: usize,
    device: Rc<Device>,
}

/// The parameters of a memory registration.
#[derive(Clone, Copy)]
pub(crate) struct RegionConfig {
    pub length: usize,
    pub remote: ibv_access_flags,
    pub relaxed: bool,
}

/// The memory region, and whether its ordering is relaxed.
type Registered = (NonNull<ibv_mr>, bool);

impl RegionConfig {
    fn register(
        self,
        register_with_access: impl Fn(u32) -> io::Result<NonNull<ibv_mr>>,
    ) -> io::Result<Registered> {
        let access = self.remote | ibv_access_flags::IBV_ACCESS_LOCAL_WRITE;
        let relaxed = self
            .relaxed
            .then(|| register_with_access((access | ibv_access_flags::IBV_ACCESS_RELAXED_ORDERING).0));
        relaxed
            .and_then(|region| region.ok())
            .map_or_else(|| Ok((register_with_access(access.0)?, false)), |region| Ok((region, true)))
    }

    fn register_address(self, device: &Device, start: u64) -> io::Result<Registered> {
        let (verbs, domain) = (device.verbs, device.domain.as_ptr());
        // Only rdma-core 28 and later have the call that takes optional flags.
        let register_iova2 = verbs.ibv_reg_mr_iova2.as_ref().ok();
        Self { relaxed: self.relaxed && register_iova2.is_some(), ..self }.register(|access| {
            let is_relaxed = access & ibv_access_flags::IBV_ACCESS_RELAXED_ORDERING.0 != 0;
            // SAFETY: the memory stays allocated until the region is deregistered.
            check_pointer_with_errno_reset(|| unsafe {
                match register_iova2.filter(|_| is_relaxed) {
                    Some(register) => register(domain, start as *mut _, self.length, start, access),
                    None => verbs.ibv_reg_mr(domain, start as *mut _, self.length, access as i32),
                }
            })
        })
    }

    fn register_dma_buf(
        self,
        device: &Device,
        memory: &GpuMemory,
    ) -> std::result::Result<Registered, String> {
        // The region keeps the dma-buf alive, so its file is closed at once.
        let file = memory.export()?;
        let register =
            device.verbs.ibv_reg_dmabuf_mr.as_ref().map_err(|_| "libibverbs is older than rdma-core 34")?;
        let registered = self.register(|access| {
            // SAFETY: the dma-buf is at least this long.
            check_pointer_with_errno_reset(|| unsafe {
                register(
                    device.domain.as_ptr(),
                    0,
                    self.length,
                    memory.start,
                    file.as_raw_fd(),
                    access as i32,
                )
            })
        });
        registered.map_err(|error| format!("ibv_reg_dmabuf_mr failed: {error}"))
    }
}

impl Region {
    pub fn new(device: &Rc<Device>, config: RegionConfig) -> Result<Rc<Self>> {
        let buffer = Buffer(Storage::Host(Mapping::new(config.length)?));
        let registered =
            config.register_address(device, buffer.start()).map_err(map_call_error("ibv_reg_mr"))?;
        Ok(Self::from_registered(device, config, registered, buffer))
    }

    pub fn on_gpu(
        device: &Rc<Device>,
        config: RegionConfig,
        gpu: Gpu,
    ) -> std::result::Result<(Rc<Self>, Registration), GpuFailure> {
        let memory = GpuMemory::new(gpu, config.length)?;
        let (registered, registration) = match config.register_dma_buf(device, &memory) {
            Ok(registered) => (registered, Registration::DmaBuf),
            Err(dma_buf_error) => {
                let to_failure = |error| {
                    let reason = format!(
                        "GPU memory cannot be registered by dma-buf ({dma_buf_error}), \
                         nor through nvidia-peermem (ibv_reg_mr failed: {error})"
                    );
                    GpuFailure::new(GpuRequirement::Registration, reason)
                };
                (config.register_address(device, memory.start).map_err(to_failure)?, Registration::Peermem)
            }
        };
        Ok((Self::from_registered(device, config, registered, Buffer(Storage::Gpu(memory))), registration))
    }

    fn from_registered(
        device: &Rc<Device>,
        config: RegionConfig,
        registered: Registered,
        buffer: Buffer,
    ) -> Rc<Self> {
        let (region, relaxed_ordering) = registered;
        Rc::new(Self { region, relaxed_ordering, buffer, length: config.length, device: device.clone() })
    }

    pub fn address(&self, offset: usize) -> u64 {
        self.entry(offset, 0).addr
    }

    pub fn remote_key(&self) -> u32 {
        // SAFETY: the region is registered.
        unsafe { self.region.as_ref().rkey }
    }

    pub(super) fn entry(&self, offset: usize, length: u32) -> ibv_sge {
        assert!(offset + length as usize <= self.length, "outside the region");
        // SAFETY: the region is registered.
        let lkey = unsafe { self.region.as_ref().lkey };
        ibv_sge { addr: self.buffer.start() + offset as u64, length, lkey }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: deregistered once. A request that still names it fails in the adapter and touches no memory.
        unsafe { self.device.verbs.ibv_dereg_mr(self.region.as_ptr()) };
    }
}
