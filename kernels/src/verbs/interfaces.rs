//! This host's IP addresses, and their C form.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ptr::null_mut;

/// Returns the routable addresses, IPv4 first.
pub(super) fn list_local_addresses() -> Vec<IpAddr> {
    let (mut first, mut addresses) = (null_mut(), Vec::new());
    // SAFETY: the list is walked before it is freed, and each address is read as the family that it names.
    unsafe {
        if libc::getifaddrs(&mut first) != 0 {
            return addresses;
        }
        for entry in std::iter::successors(first.as_ref(), |entry| entry.ifa_next.as_ref()) {
            match entry.ifa_addr.as_ref().map(|address| i32::from(address.sa_family)) {
                Some(libc::AF_INET) => {
                    let address = entry.ifa_addr.cast::<libc::sockaddr_in>().read_unaligned().sin_addr;
                    addresses.push(Ipv4Addr::from(u32::from_be(address.s_addr)).into());
                }
                Some(libc::AF_INET6) => {
                    let address = entry.ifa_addr.cast::<libc::sockaddr_in6>().read_unaligned().sin6_addr;
                    addresses.push(Ipv6Addr::from(address.s6_addr).into());
                }
                _ => {}
            }
        }
        libc::freeifaddrs(first);
    }
    addresses.retain(|address| is_routable(*address));
    addresses.sort_by_key(IpAddr::is_ipv6);
    addresses
}

pub(super) fn is_routable(address: IpAddr) -> bool {
    let link_local = matches!(address, IpAddr::V6(address) if address.is_unicast_link_local());
    !(address.is_loopback() || address.is_unspecified() || link_local)
}

pub(super) fn to_sockaddr(address: SocketAddr) -> libc::sockaddr_storage {
    // SAFETY: zeros are a valid value, and the storage is large and aligned enough for either family.
    unsafe {
        let mut storage: libc::sockaddr_storage = std::mem::zeroed();
        match address.ip() {
            IpAddr::V4(ip) => {
                let view = &mut *(&raw mut storage).cast::<libc::sockaddr_in>();
                (view.sin_family, view.sin_port) = (libc::AF_INET as _, address.port().to_be());
                view.sin_addr.s_addr = ip.to_bits().to_be();
            }
            IpAddr::V6(ip) => {
                let view = &mut *(&raw mut storage).cast::<libc::sockaddr_in6>();
                (view.sin6_family, view.sin6_port) = (libc::AF_INET6 as _, address.port().to_be());
                view.sin6_addr.s6_addr = ip.octets();
            }
        }
        storage
    }
}
