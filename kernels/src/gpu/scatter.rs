//! mlx5 delivers a small payload inside its completion, and has the CPU copy it to the buffer. That is quicker for host
//! memory, and a crash for GPU memory. The provider reads a variable as each queue pair is made, also through rdma_cm.

use std::ffi::OsString;
use std::sync::{OnceLock, PoisonError, RwLock};

const VARIABLE: &str = "MLX5_SCATTER_TO_CQE";

/// Write-locked while the variable has a temporary value.
static VARIABLE_LOCK: RwLock<()> = RwLock::new(());
static HOST_MEMORY_VALUE: OnceLock<OsString> = OnceLock::new();

/// Defines the variable with its default value, before the CUDA driver starts its threads.
pub(super) fn define_variable() {
    let _write_guard = VARIABLE_LOCK.write().unwrap_or_else(PoisonError::into_inner);
    let host_memory_value =
        HOST_MEMORY_VALUE.get_or_init(|| std::env::var_os(VARIABLE).unwrap_or_else(|| "1".into()));
    // SAFETY: Rust's readers take a lock. C code runs only in other connections, and `Connection::open_on_gpu` and
    // `Devices::probe_gpu` come here before they open anything; GPUs are tried before any traffic starts.
    unsafe { std::env::set_var(VARIABLE, host_memory_value) };
}

pub(crate) fn with_scatter_to_cqe_setting<T>(on_gpu: bool, create: impl FnOnce() -> T) -> T {
    let Some(host_memory_value) = HOST_MEMORY_VALUE.get().filter(|_| on_gpu) else {
        let _read_guard = VARIABLE_LOCK.read().unwrap_or_else(PoisonError::into_inner);
        return create();
    };
    let _write_guard = VARIABLE_LOCK.write().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the variable exists, so the C library swaps one pointer and frees nothing that a reader may hold.
    let set = |value: &std::ffi::OsStr| unsafe { std::env::set_var(VARIABLE, value) };
    set("0".as_ref());
    let queue_pair = create();
    set(host_memory_value);
    queue_pair
}
