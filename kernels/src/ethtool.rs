//! An interface's driver statistics, as `ethtool -S` reads them. `linux/ethtool.h` defines the requests, which need no privilege.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

const ETHTOOL_GSTRINGS: u32 = 0x1b;
const ETHTOOL_GSTATS: u32 = 0x1d;
const ETHTOOL_GSSET_INFO: u32 = 0x37;
const ETH_SS_STATS: u32 = 1;
const ETH_GSTRING_LEN: usize = 32;
/// Older kernels ignore the size of the buffer, and the number of statistics grows if channels are added between two
/// requests. This leaves room for the most channels that a driver has.
const MAX_ADDED_COUNT: usize = 1 << 15;

/// The names and values of the statistics of `interface`. A driver can issue firmware commands for this, so keep it out of
/// timed loops.
pub fn read_interface_statistics(interface: &str) -> io::Result<Vec<(String, u64)>> {
    let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    let get_length = |reply: &[u8], offset: usize| u32::from_ne_bytes(reply[offset..].as_chunks().0[0]);
    // `struct ethtool_sset_info` has a 64-bit mask at offset 8, and the length of each selected set after it.
    let header =
        [&ETHTOOL_GSSET_INFO.to_ne_bytes()[..], &[0; 4], &(1u64 << ETH_SS_STATS).to_ne_bytes()].concat();
    // SAFETY: the mask selects one set, whose length takes 4 bytes.
    let count = get_length(&unsafe { send_request(&socket, interface, &header, 4) }?, header.len());
    if count == 0 {
        return Ok(Vec::new());
    }
    let capacity = count as usize + MAX_ADDED_COUNT;
    let strings_header = [ETHTOOL_GSTRINGS, ETH_SS_STATS, count].map(u32::to_ne_bytes).concat();
    // SAFETY: there is room for `capacity` names, and the driver has fewer.
    let strings = unsafe { send_request(&socket, interface, &strings_header, capacity * ETH_GSTRING_LEN) }?;
    let values_header = [ETHTOOL_GSTATS, count].map(u32::to_ne_bytes).concat();
    // SAFETY: the same holds for their values.
    let values = unsafe { send_request(&socket, interface, &values_header, capacity * size_of::<u64>()) }?;
    if [get_length(&strings, 8), get_length(&values, 4)] != [count; 2] {
        return Err(io::Error::other("the set of statistics changed while it was read"));
    }
    let names = strings[strings_header.len()..].as_chunks::<ETH_GSTRING_LEN>().0.iter().map(|name| {
        String::from_utf8_lossy(CStr::from_bytes_until_nul(name).map_or(&name[..], CStr::to_bytes))
            .into_owned()
    });
    let values = values[values_header.len()..].as_chunks().0.iter().copied().map(u64::from_ne_bytes);
    Ok(names.zip(values).take(count as usize).collect())
}

/// Returns the reply, which begins with the updated `header`.
///
/// # Safety
///
/// The kernel must write at most `payload_size` bytes after `header`.
unsafe fn send_request(
    socket: &OwnedFd,
    interface: &str,
    header: &[u8],
    payload_size: usize,
) -> io::Result<Vec<u8>> {
    if interface.len() >= libc::IFNAMSIZ {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut buffer = vec![0; header.len() + payload_size];
    buffer[..header.len()].copy_from_slice(header);
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name.iter_mut().zip(interface.bytes()).for_each(|(target, byte)| *target = byte as libc::c_char);
    // SAFETY: zeros are a valid `ifreq`. Its name is terminated, and `buffer` outlives the call and holds the reply.
    let status = unsafe {
        let mut request = libc::ifreq { ifr_name, ..std::mem::zeroed() };
        request.ifr_ifru.ifru_data = buffer.as_mut_ptr().cast();
        libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &mut request)
    };
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(buffer) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interface_without_statistics_has_none_and_an_unknown_one_is_an_error() {
        assert_eq!(read_interface_statistics("lo").unwrap(), []);
        assert!(read_interface_statistics("no-such-if").is_err());
        assert!(read_interface_statistics("a-name-that-is-too-long").is_err());
    }
}
