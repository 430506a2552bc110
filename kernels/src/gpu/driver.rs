//! The few calls that are needed of the CUDA driver, which is loaded at its first use.
//!
//! They are declared here because `cuda.h` may not be passed on, and the crates that bind it panic where the library or
//! a call is missing. The lab's stand-in is compiled against the real header, which holds these names and numbers to it.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

use libloading::Library;

use super::{GpuFailure, GpuRequirement, scatter};

const FILE: &str = "libcuda.so.1";

pub(super) const ERROR_NO_DEVICE: Status = 100;
pub(super) const DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED: c_uint = 124;
pub(super) const POINTER_ATTRIBUTE_SYNC_MEMOPS: c_uint = 6;
pub(super) const HANDLE_TYPE_DMA_BUF_FD: c_uint = 1;

type Status = c_uint;
type Export = unsafe extern "C" fn(*mut c_void, u64, usize, c_uint, u64) -> Status;

macro_rules! driver {
    ($($field:ident = $symbol:ident($($argument:ty),*);)+) => {
        pub(super) struct Driver {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> Status,)+
            /// Only drivers for CUDA 11.7 and later have it.
            pub export: Option<Export>,
            _library: Library,
        }

        impl Driver {
            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: the library's initialisers have no preconditions, and each type is the one in `cuda.h`.
                unsafe {
                    let library = Library::new(FILE)?;
                    Ok(Self {
                        $($field: *library.get(stringify!($symbol).as_bytes())?,)+
                        export: library.get(b"cuMemGetHandleForAddressRange").ok().map(|symbol| *symbol),
                        _library: library,
                    })
                }
            }
        }
    };
}

driver! {
    error_name = cuGetErrorName(Status, *mut *const c_char);
    init = cuInit(c_uint);
    device_at = cuDeviceGetByPCIBusId(*mut c_int, *const c_char);
    device_attribute = cuDeviceGetAttribute(*mut c_int, c_uint, c_int);
    retain_context = cuDevicePrimaryCtxRetain(*mut *mut c_void, c_int);
    enter_context = cuCtxSetCurrent(*mut c_void);
    synchronize = cuCtxSynchronize();
    allocate = cuMemAlloc_v2(*mut u64, usize);
    free = cuMemFree_v2(u64);
    set_pointer_attribute = cuPointerSetAttribute(*const c_void, c_uint, u64);
    fill = cuMemsetD8_v2(u64, u8, usize);
    copy_in = cuMemcpyHtoD_v2(u64, *const c_void, usize);
    copy_out = cuMemcpyDtoH_v2(*mut c_void, u64, usize);
}

impl Driver {
    pub fn get() -> Result<&'static Self, GpuFailure> {
        static DRIVER: LazyLock<Result<Driver, GpuFailure>> = LazyLock::new(|| {
            scatter::define_variable();
            let driver = Driver::load().map_err(|error| {
                GpuFailure::new(GpuRequirement::Library, format!("cannot load {FILE}: {error}"))
            })?;
            // SAFETY: the flags must be 0.
            let status = unsafe { (driver.init)(0) };
            let unmet_requirement =
                if status == ERROR_NO_DEVICE { GpuRequirement::Permission } else { GpuRequirement::Driver };
            driver.check_status("cuInit", status, unmet_requirement).map(|()| driver)
        });
        DRIVER.as_ref().map_err(Clone::clone)
    }

    pub fn check_status(
        &self,
        call: &str,
        status: Status,
        unmet_requirement: GpuRequirement,
    ) -> Result<(), GpuFailure> {
        if status == 0 {
            return Ok(());
        }
        let mut name = std::ptr::null();
        // SAFETY: the driver leaves the pointer null, or points it to a constant string.
        let name = unsafe {
            (self.error_name)(status, &mut name);
            if name.is_null() { c"unknown" } else { CStr::from_ptr(name) }
        };
        Err(GpuFailure::new(
            unmet_requirement,
            format!("{call} failed (error {status}, {})", name.to_string_lossy()),
        ))
    }
}
