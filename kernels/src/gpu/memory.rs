//! A GPU, and memory on it that only the driver's copies and the adapter ever touch.

use std::collections::BTreeMap;
use std::ffi::{CString, c_int, c_uint, c_void};
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::driver::{
    DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, Driver, HANDLE_TYPE_DMA_BUF_FD, POINTER_ATTRIBUTE_SYNC_MEMOPS,
};
use super::{GpuFailure, GpuRequirement};
use crate::Control;

type Result<T> = std::result::Result<T, GpuFailure>;

/// Adapters pin GPU memory in pages of this size, and no host has larger ones.
const PAGE_BYTES: usize = 64 << 10;
/// Without persistence mode, the driver takes seconds to start on each GPU.
const START_TIMEOUT: Duration = Duration::from_mins(2);
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub(crate) struct Gpu {
    driver: &'static Driver,
    /// The address of its primary context, which any thread may use. It is kept until the process ends.
    context: usize,
    has_dma_buf: bool,
}

impl Gpu {
    /// Starts the driver on another thread, so that this one keeps its heartbeat and can time out.
    pub fn open(pci_address: &str, control: &Control) -> crate::failure::Result<Result<Self>> {
        static STARTED: Mutex<BTreeMap<String, Result<Gpu>>> = Mutex::new(BTreeMap::new());
        let started = || STARTED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cached) = started().get(pci_address) {
            return Ok(cached.clone());
        }
        let ((done, outcome), address, since) = (channel(), pci_address.to_owned(), Instant::now());
        std::thread::Builder::new()
            .spawn(move || done.send(Self::start(&address)).is_ok())
            .map_err(|error| crate::Failure::from_call("starting a thread", &error))?;
        let gpu = loop {
            control.check_running()?;
            match outcome.recv_timeout(HEARTBEAT_INTERVAL) {
                Ok(gpu) => break gpu,
                Err(RecvTimeoutError::Timeout) if since.elapsed() < START_TIMEOUT => {}
                Err(_) => {
                    break Err(GpuFailure::new(
                        GpuRequirement::Driver,
                        "the CUDA driver timed out during initialization",
                    ));
                }
            }
        };
        started().insert(pci_address.to_owned(), gpu.clone());
        Ok(gpu)
    }

    fn start(pci_address: &str) -> Result<Self> {
        let driver = Driver::get()?;
        let address = CString::new(pci_address).unwrap_or_default();
        let (mut device, mut context, mut has_dma_buf) = (0, std::ptr::null_mut(), 0);
        // SAFETY: each call gets a pointer that is valid for writes, and the address ends in a zero.
        unsafe {
            let status = (driver.device_at)(&mut device, address.as_ptr());
            driver.check_status("cuDeviceGetByPCIBusId", status, GpuRequirement::Permission)?;
            let status = (driver.retain_context)(&mut context, device);
            driver.check_status("cuDevicePrimaryCtxRetain", status, GpuRequirement::Memory)?;
            // A driver that does not know the attribute fails, and leaves the 0.
            (driver.device_attribute)(&mut has_dma_buf, DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, device);
        }
        Ok(Self { driver, context: context.expose_provenance(), has_dma_buf: has_dma_buf != 0 })
    }

    /// Makes a call in this GPU's context, and waits until the GPU has carried it out.
    fn call(&self, name: &str, call: impl FnOnce(&Driver) -> c_uint) -> Result<()> {
        let (driver, context) = (self.driver, std::ptr::with_exposed_provenance_mut(self.context));
        // SAFETY: the context is never released.
        let status = unsafe { (driver.enter_context)(context) };
        driver.check_status("cuCtxSetCurrent", status, GpuRequirement::Memory)?;
        driver.check_status(name, call(driver), GpuRequirement::Memory)?;
        // SAFETY: it has no preconditions.
        driver.check_status("cuCtxSynchronize", unsafe { (driver.synchronize)() }, GpuRequirement::Memory)
    }
}

pub(crate) struct GpuMemory {
    gpu: Gpu,
    allocation: u64,
    /// Whole pages within the allocation, which the driver aligns to less.
    pub start: u64,
    length: usize,
}

impl GpuMemory {
    /// Filled with zeros.
    pub fn new(gpu: Gpu, length: usize) -> Result<Self> {
        let (length, mut allocation) = (length.next_multiple_of(PAGE_BYTES), 0);
        // SAFETY: `allocation` is valid for writes.
        gpu.call("cuMemAlloc", |driver| unsafe { (driver.allocate)(&mut allocation, length + PAGE_BYTES) })?;
        let memory = Self { gpu, allocation, start: allocation.next_multiple_of(PAGE_BYTES as u64), length };
        // NVIDIA asks for this on memory that an adapter shares, so that no copy outlasts its call.
        let enabled: c_uint = 1;
        // SAFETY: the attribute is a flag of this type.
        gpu.call("cuPointerSetAttribute", |driver| unsafe {
            (driver.set_pointer_attribute)(
                (&raw const enabled).cast(),
                POINTER_ATTRIBUTE_SYNC_MEMOPS,
                allocation,
            )
        })?;
        memory.clear(0, length).map(|()| memory)
    }

    fn get_address(&self, offset: usize, length: usize) -> u64 {
        assert!(offset + length <= self.length, "outside the GPU's buffer");
        self.start + offset as u64
    }

    pub fn clear(&self, offset: usize, length: usize) -> Result<()> {
        // SAFETY: inside the allocation.
        self.gpu.call("cuMemsetD8", |driver| unsafe {
            (driver.fill)(self.get_address(offset, length), 0, length)
        })
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let to = self.get_address(offset, bytes.len());
        // SAFETY: both spans are of this length.
        self.gpu.call("cuMemcpyHtoD", |driver| unsafe {
            (driver.copy_in)(to, bytes.as_ptr().cast(), bytes.len())
        })
    }

    /// A copy that begins after a completion was seen also sees what the adapter wrote before it.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let (from, length) = (self.get_address(offset, bytes.len()), bytes.len());
        // SAFETY: both spans are of this length.
        self.gpu.call("cuMemcpyDtoH", |driver| unsafe {
            (driver.copy_out)(bytes.as_mut_ptr().cast(), from, length)
        })
    }

    /// Returns a dma-buf that begins at `start`, or the reason why none is available.
    pub fn export(&self) -> std::result::Result<OwnedFd, String> {
        let export = self.gpu.driver.export.filter(|_| self.gpu.has_dma_buf);
        let export = export.ok_or("the GPU or its driver does not offer it")?;
        let mut file: c_int = -1;
        let handle = (&raw mut file).cast::<c_void>();
        // SAFETY: this type of handle is an `int`, and the span is whole pages of the allocation.
        let call = |_: &Driver| unsafe { export(handle, self.start, self.length, HANDLE_TYPE_DMA_BUF_FD, 0) };
        self.gpu.call("cuMemGetHandleForAddressRange", call).map_err(|failure| failure.reason)?;
        // SAFETY: the call has opened it, and left it to the caller.
        Ok(unsafe { OwnedFd::from_raw_fd(file) })
    }
}

impl Drop for GpuMemory {
    fn drop(&mut self) {
        // SAFETY: freed once, after the region on it has been deregistered.
        let _ = self.gpu.call("cuMemFree", |driver| unsafe { (driver.free)(self.allocation) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs an NVIDIA GPU, whose PCI address is in FABSCOPE_TEST_GPU"]
    fn a_real_gpu_allocates_copies_and_exports() {
        let address = std::env::var("FABSCOPE_TEST_GPU").unwrap();
        let gpu = Gpu::open(&address, &Control::default()).unwrap().unwrap();
        for length in [100, 3 * PAGE_BYTES + 5, 64 << 20] {
            let memory = GpuMemory::new(gpu, length).unwrap();
            let mut actual = vec![1; length];
            memory.read(0, &mut actual).unwrap();
            assert!(actual.iter().all(|byte| *byte == 0));

            let mut expected: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
            memory.write(0, &expected).unwrap();
            memory.clear(10, 20).unwrap();
            expected[10..30].fill(0);
            memory.read(0, &mut actual).unwrap();
            assert!(actual == expected);

            let exported = memory.export();
            println!(
                "{length} bytes: copies match; dma-buf offered: {}; export: {exported:?}",
                gpu.has_dma_buf
            );
            assert_eq!(exported.is_ok(), gpu.has_dma_buf);
        }
    }
}
