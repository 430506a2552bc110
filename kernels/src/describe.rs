//! Adapter attributes that are available only through libibverbs.

use std::rc::Rc;

use ibverbs_sys::{IBV_ATOMIC_NONE, ibv_access_flags};
use serde::{Deserialize, Serialize};

use crate::Transport;
use crate::failure::Result;
use crate::verbs::{CompletionQueue, Device, DeviceList, QueuePair, QueuePairConfig, Region, RegionConfig};

pub struct DeviceReport {
    pub name: String,
    /// The error is the `errno` from opening the device.
    pub limits: std::result::Result<DeviceLimits, i32>,
}

pub struct DeviceLimits {
    pub vendor_id: u32,
    pub part_id: u32,
    pub firmware: String,
    pub capabilities: Capabilities,
    pub ports: Vec<PortReport>,
}

/// From `ibv_query_device`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Capabilities {
    pub max_qp: u32,
    pub max_qp_wr: u32,
    pub max_cq: u32,
    pub max_cqe: u32,
    pub max_mr: u32,
    pub max_sge: u32,
    pub max_srq: u32,
    pub max_srq_wr: u32,
    /// Maximum outstanding reads as the responder.
    pub max_qp_rd_atom: u32,
    /// Maximum outstanding reads as the initiator.
    pub max_qp_init_rd_atom: u32,
    pub atomics: bool,
    /// The inline size granted to a probe queue pair that requested 220 bytes, the most that any kernel uses.
    pub max_inline_bytes: Option<u32>,
    /// Transports for which creating a queue pair failed as unsupported, rather than for lack of memory.
    pub missing_transports: Vec<Transport>,
}

pub struct PortReport {
    pub port: u8,
    pub active_mtu: Option<u32>,
    pub max_mtu: Option<u32>,
    pub max_message_bytes: u32,
    /// Bit n is set if InfiniBand service level n is routed adaptively. `None` if that is unknown.
    pub adaptive_service_levels: Option<u16>,
}

/// Fails only if libibverbs cannot be loaded.
pub fn describe_devices() -> Result<Vec<DeviceReport>> {
    let list = DeviceList::get()?;
    let describe = |name: String| {
        let device = list.open(&name).map_err(|error| error.raw_os_error().unwrap_or(libc::EIO));
        let limits = device.and_then(|device| query_limits(&list, &name, &device).map_err(|_| libc::EIO));
        DeviceReport { name, limits }
    };
    Ok(list.names().into_iter().map(describe).collect())
}

/// Returns whether this process can currently register `length` bytes on `device`.
pub fn can_register(device: &str, length: usize) -> bool {
    let config = RegionConfig { length, remote: ibv_access_flags::IBV_ACCESS_LOCAL_WRITE, relaxed: false };
    DeviceList::get()
        .is_ok_and(|list| list.open(device).is_ok_and(|device| Region::new(&device, config).is_ok()))
}

fn query_limits(list: &DeviceList, name: &str, device: &Rc<Device>) -> Result<DeviceLimits> {
    let attributes = device.attributes()?;
    let to_count = |value: i32| u32::try_from(value).unwrap_or(0);
    let decode_mtu = |code: u32| (1..=5).contains(&code).then(|| 128 << code);
    let port = |port| {
        let attributes = device.port(port).ok()?;
        let (active_mtu, max_mtu) = (decode_mtu(attributes.active_mtu), decode_mtu(attributes.max_mtu));
        // Only InfiniBand ports have a LID.
        let adaptive_service_levels =
            (attributes.lid != 0).then(|| list.query_adaptive_service_levels(name, port)).flatten();
        Some(PortReport {
            port,
            active_mtu,
            max_mtu,
            max_message_bytes: attributes.max_msg_sz,
            adaptive_service_levels,
        })
    };
    let is_unsupported = |transport: &Transport| {
        let errno = try_queue_pair(device, *transport, 0).err().and_then(|error| error.raw_os_error());
        matches!(errno, Some(libc::EOPNOTSUPP | libc::ENOSYS | libc::EINVAL))
    };
    Ok(DeviceLimits {
        vendor_id: attributes.vendor_id,
        part_id: attributes.vendor_part_id,
        firmware: attributes
            .fw_ver
            .iter()
            .take_while(|&&c| c != 0)
            .map(|&c| char::from(c.to_ne_bytes()[0]))
            .collect(),
        capabilities: Capabilities {
            max_qp: to_count(attributes.max_qp),
            max_qp_wr: to_count(attributes.max_qp_wr),
            max_cq: to_count(attributes.max_cq),
            max_cqe: to_count(attributes.max_cqe),
            max_mr: to_count(attributes.max_mr),
            max_sge: to_count(attributes.max_sge),
            max_srq: to_count(attributes.max_srq),
            max_srq_wr: to_count(attributes.max_srq_wr),
            max_qp_rd_atom: to_count(attributes.max_qp_rd_atom),
            max_qp_init_rd_atom: to_count(attributes.max_qp_init_rd_atom),
            atomics: attributes.atomic_cap != IBV_ATOMIC_NONE,
            max_inline_bytes: try_queue_pair(device, Transport::Rc, 220).ok(),
            missing_transports: Transport::ALL.into_iter().filter(is_unsupported).collect(),
        },
        ports: (1..=attributes.phys_port_cnt).filter_map(port).collect(),
    })
}

fn try_queue_pair(device: &Rc<Device>, transport: Transport, inline_bytes: u32) -> std::io::Result<u32> {
    let completions = CompletionQueue::new(device, 16)?;
    let mut config = QueuePairConfig {
        transport,
        completions,
        shared_receives: None,
        send_depth: 8,
        receive_depth: 8,
        inline_bytes,
        on_gpu: false,
    };
    QueuePair::new(&mut config, None).map(|_| config.inline_bytes)
}
