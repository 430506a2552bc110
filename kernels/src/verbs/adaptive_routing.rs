//! The service levels that the subnet manager routes adaptively, read with mlx5 firmware commands that any user may send.
//!
//! The offsets are those of the firmware interface, `mlx5_ifc.h`.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use ibverbs_sys::{ibv_context, ibv_device};
use libloading::os::unix::Library;

use super::library::Verbs;

const QUERY_HCA_CAP: u16 = 0x100;
/// The `op_mod` for the current general capabilities.
const CURRENT_GENERAL_CAPS: u8 = 1;
const CAPS_REPLY_BYTES: usize = 16 + 4096;
/// The capability `ooo_sl_mask` is the highest bit of this byte.
const MASK_CAPABILITY_OFFSET: usize = 16 + 0x138 / 8;
const QUERY_HCA_VPORT_CONTEXT: u16 = 0x762;
const VPORT_REPLY_BYTES: usize = 524;
const MASK_OFFSET: usize = 98;
const DEVX_FLAG: u32 = 1;

/// `struct mlx5dv_context_attr`
#[repr(C)]
struct ContextAttributes {
    flags: u32,
    comp_mask: u64,
}

type OpenDevice = unsafe extern "C" fn(*mut ibv_device, *mut ContextAttributes) -> *mut ibv_context;
type GeneralCommand =
    unsafe extern "C" fn(*mut ibv_context, *const c_void, usize, *mut c_void, usize) -> c_int;

/// Bit n is set if service level n is routed adaptively. `None` for another vendor's adapter, and on any failure.
///
/// # Safety
/// `device` must be in a live device list of `verbs`.
pub(super) unsafe fn query_service_level_mask(
    verbs: &Verbs,
    device: *mut ibv_device,
    port: u8,
) -> Option<u16> {
    // SAFETY: with `RTLD_NOLOAD` no initialiser runs. libibverbs has loaded this provider if it lists an mlx5 device.
    let library = unsafe { Library::open(Some("libmlx5.so.1"), libc::RTLD_NOW | libc::RTLD_NOLOAD) }.ok()?;
    // SAFETY: the types are those of `mlx5dv.h`, and `library` outlives every call.
    let (open_device, general_command) = unsafe {
        (
            *library.get::<OpenDevice>(b"mlx5dv_open_device").ok()?,
            *library.get::<GeneralCommand>(b"mlx5dv_devx_general_cmd").ok()?,
        )
    };
    // SAFETY: `device` is listed, and the call refuses a device of another provider.
    let context = NonNull::new(unsafe {
        open_device(device, &mut ContextAttributes { flags: DEVX_FLAG, comp_mask: 0 })
    })?;
    let mask = read_mask(port, |command, reply| {
        // SAFETY: the context is open, and each buffer is valid for its length.
        unsafe {
            general_command(
                context.as_ptr(),
                command.as_ptr().cast(),
                command.len(),
                reply.as_mut_ptr().cast(),
                reply.len(),
            ) == 0
        }
    });
    // SAFETY: nothing was created on the context, and it is closed once.
    unsafe { verbs.ibv_close_device(context.as_ptr()) };
    mask
}

/// `execute` sends a command, fills in its reply, and returns whether it succeeded.
fn read_mask(port: u8, mut execute: impl FnMut(&[u8; 16], &mut [u8]) -> bool) -> Option<u16> {
    let mut query = |opcode: u16, (offset, value): (usize, u8), reply_bytes: usize| {
        let (mut command, mut reply) = ([0; 16], vec![0; reply_bytes]);
        command[..2].copy_from_slice(&opcode.to_be_bytes());
        command[offset] = value;
        execute(&command, &mut reply).then_some(reply)
    };
    query(QUERY_HCA_CAP, (7, CURRENT_GENERAL_CAPS), CAPS_REPLY_BYTES)
        .filter(|caps| caps[MASK_CAPABILITY_OFFSET] & 0x80 != 0)?;
    let context = query(QUERY_HCA_VPORT_CONTEXT, (9, port & 0xf), VPORT_REPLY_BYTES)?;
    Some(u16::from_be_bytes([context[MASK_OFFSET], context[MASK_OFFSET + 1]]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mask_is_read_only_if_the_adapter_has_the_capability() {
        let read_with_capability = |capability_byte: u8| {
            read_mask(2, |command, reply| {
                match command {
                    [1, 0, 0, 0, 0, 0, 0, 1, ..] => reply[55] = capability_byte,
                    [7, 0x62, 0, 0, 0, 0, 0, 0, 0, 2, ..] => reply[98..100].copy_from_slice(&[0x80, 0x03]),
                    _ => return false,
                }
                true
            })
        };
        assert_eq!([0x80, 0x7f].map(read_with_capability), [Some(0x8003), None]);
        assert_eq!(read_mask(1, |_, _| false), None);
    }
}
