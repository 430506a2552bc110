//! What an agent on a scenario's host would report.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::scenario::ModelHost;
use super::settings::{Rail, State};
use super::tree::Tree;
use crate::model::statistics::{CORRECTED_BITS, UNCORRECTED_SYMBOLS};
use crate::model::{
    Access, Adapter, Capabilities, Counters, DeviceNode, Gid, GidType, Guid, Host, IdentityHints, LinkLayer,
    Memlock, Netdev, Pcie, PcieLink, PhysicalState, Port, PortState, System, VerbsAccess,
};

const COUNTERS: &str = "symbol_error link_error_recovery link_downed port_rcv_errors port_xmit_discards port_xmit_wait \
                        local_link_integrity_errors port_xmit_data port_rcv_data";
const HEALTHY_RAW_BER: f64 = 1e-9;
const UNICAST_LIDS: u32 = 0xbfff;

pub(super) fn describe(model: &ModelHost, trees: &[Tree]) -> Host {
    let first = &model.rails[0];
    Host {
        name: model.name.clone(),
        adapters: model
            .rails
            .iter()
            .zip(0..)
            .map(|(rail, index)| {
                add_adaptive_mask(adapter(rail, model.number, index), rail, trees.get(usize::from(index)))
            })
            .collect(),
        memlock: Some(if first.memlock_kib == 0 {
            Memlock::Unlimited
        } else {
            Memlock::Bytes(u64::from(first.memlock_kib) << 10)
        }),
        system: System {
            from_sysfs: true,
            governors: vec![first.governor.clone()],
            rdma_cm: Some(node(first, "rdma_cm", "")),
            ..System::default()
        },
        ..Host::default()
    }
}

/// As on real hosts, only mlx5 adapters on InfiniBand report it.
fn add_adaptive_mask(mut adapter: Adapter, rail: &Rail, tree: Option<&Tree>) -> Adapter {
    let is_readable = rail.driver.starts_with("mlx5")
        && rail.link_layer == LinkLayer::InfiniBand
        && rail.denied.iter().all(|denied| denied != "devx" && denied != "uverbs");
    let mask = tree
        .filter(|tree| is_readable && !tree.is_hashed())
        .map(|tree| if tree.is_adaptive() { u16::MAX } else { 0 });
    adapter
        .ports
        .iter_mut()
        .filter(|port| port.is_active())
        .for_each(|port| port.adaptive_service_levels = mask);
    adapter
}

fn node(rail: &Rail, kind: &str, suffix: &str) -> DeviceNode {
    let access =
        if rail.denied.iter().any(|denied| denied == kind) { Access::Denied } else { Access::Granted };
    DeviceNode { path: format!("/dev/infiniband/{kind}{suffix}"), access }
}

/// Of the adapter. Its ports' follow it.
pub(super) fn guid(rail: &Rail, number: u32, index: u8) -> u64 {
    u64::from(rail.guid_oui) << 40 | u64::from(number) << 16 | u64::from(index) << 8
}

pub(super) fn lid(number: u32, index: u8) -> u16 {
    (1 + (number + u32::from(index) * 8192) % UNICAST_LIDS) as u16
}

fn adapter(rail: &Rail, number: u32, index: u8) -> Adapter {
    let guid = guid(rail, number, index);
    let on_pci = rail.pci_vendor != 0;
    let link = |[generation, lanes]: [u8; 2]| on_pci.then_some(PcieLink { generation, lanes });
    let uverbs = node(rail, "uverbs", &index.to_string());
    let opens = uverbs.access == Access::Granted;
    Adapter {
        pci_address: on_pci.then(|| format!("0000:{:02x}:00.0", index + 4)),
        pcie: Pcie {
            current: link(rail.pcie_now.unwrap_or(rail.pcie)),
            card_max: link(rail.pcie),
            slot_max: link(rail.pcie),
            upstream: None,
        },
        uverbs: Some(uverbs),
        verbs: Some(if opens {
            VerbsAccess::Opened
        } else {
            VerbsAccess::OpenFailed { errno: rustix::io::Errno::ACCESS.raw_os_error() }
        }),
        capabilities: opens.then(|| capabilities(rail)),
        ports: (1..=rail.ports)
            .map(|port| self::port(rail, number, index, port, guid + u64::from(port)))
            .collect(),
        ..Adapter::from_hints(&IdentityHints {
            pci_vendor: on_pci.then_some(rail.pci_vendor),
            vendor_id: Some(rail.vendor_id),
            part_id: Some(rail.part_id),
            driver: Some(&rail.driver),
            name: Some(&rail.device),
            firmware: Some(&rail.firmware),
            node_guid: Some(Guid(guid)),
            system_guid: Some(Guid(guid)),
            ..IdentityHints::default()
        })
    }
}

fn capabilities(rail: &Rail) -> Capabilities {
    Capabilities {
        max_qp: 1 << 16,
        max_qp_wr: rail.max_wr,
        max_cq: 1 << 16,
        max_cqe: 1 << 20,
        max_mr: 1 << 16,
        max_sge: 4,
        max_srq: rail.max_srq,
        max_srq_wr: if rail.max_srq > 0 { rail.max_wr } else { 0 },
        max_qp_rd_atom: rail.max_reads,
        max_qp_init_rd_atom: rail.max_reads,
        atomics: rail.atomics,
        max_inline_bytes: Some(rail.max_inline),
        ..Capabilities::default()
    }
}

/// The cabled port, without its addresses.
pub(super) fn link(rail: &Rail) -> Port {
    Port {
        link_layer: Some(rail.link_layer),
        rate_gbps: Some(f64::from(rail.lanes) * rail.speed.nominal_gbps()),
        lanes: Some(rail.lanes),
        speed: Some(rail.speed),
        active_mtu: Some(rail.mtu),
        max_mtu: Some(4096),
        ..Port::default()
    }
}

fn port(rail: &Rail, number: u32, index: u8, port: u8, guid: u64) -> Port {
    let (state, physical_state) = match if port == rail.cabled_port { rail.state } else { State::Down } {
        State::Active => (PortState::Active, PhysicalState::LinkUp),
        State::Init => (PortState::Init, PhysicalState::LinkUp),
        State::Down => (PortState::Down, PhysicalState::Polling),
    };
    let on_ethernet = rail.link_layer == LinkLayer::Ethernet;
    let has_lid = u16::from(state == PortState::Active && !on_ethernet);
    let netdev = on_ethernet.then(|| format!("eth{index}"));
    let gid = |index, address, kind| Gid { index, address, kind: Some(kind), netdev: netdev.clone() };
    let link_local = Ipv6Addr::from(0xfe80 << 112 | u128::from(guid));
    let gids = if on_ethernet {
        let address = Ipv4Addr::from(10 << 24 | u32::from(index) << 16 | number).to_ipv6_mapped();
        let routable = gid(rail.gid_index.into(), address, GidType::V2);
        (rail.gid_index > 0).then(|| gid(0, link_local, GidType::V2)).into_iter().chain([routable]).collect()
    } else {
        vec![gid(0, link_local, GidType::V1)]
    };
    Port {
        port,
        state: Some(state),
        physical_state: Some(physical_state),
        lid: Some(lid(number, index) * has_lid),
        sm_lid: Some(rail.sm_lid * has_lid),
        guid: Some(Guid(guid)),
        gids,
        pkeys: vec![rail.pkey],
        netdev: netdev.map(|name| Netdev {
            name,
            mtu: Some(if rail.mtu == 4096 { 9000 } else { rail.mtu + 476 }),
            subnets: vec![format!("10.{index}.0.0/16")],
            ..Netdev::default()
        }),
        umad: Some(node(rail, "umad", &index.to_string())),
        counters: if state == PortState::Down { Counters::new() } else { counters(rail, 0.0) },
        ..link(rail)
    }
}

pub(super) fn counters(rail: &Rail, seconds: f64) -> Counters {
    let of_ethernet = (rail.link_layer == LinkLayer::Ethernet).then_some("rx_crc_errors");
    let at_rest = COUNTERS.split(' ').chain(of_ethernet).map(|name| (name.to_owned(), 0));
    // As on real hosts, only mlx5 counts them.
    let raw_ber = rail.raw_ber.or(rail.driver.starts_with("mlx5").then_some(HEALTHY_RAW_BER));
    let of_phy = raw_ber.into_iter().flat_map(|ber| {
        let corrected_count = ber * link(rail).count_line_bits(seconds).unwrap_or(0.0);
        [(CORRECTED_BITS.to_owned(), corrected_count as u64), (UNCORRECTED_SYMBOLS.to_owned(), 0)]
    });
    let mut counters: Counters =
        at_rest.chain(of_phy).chain(grown(&rail.counters, &rail.counters_per_second, seconds)).collect();
    let flap_count = counters.entry("link_downed".to_owned()).or_default();
    *flap_count = flap_count.saturating_add(rail.count_flaps_before(seconds));
    counters
}

pub(super) fn grown(start: &Counters, per_second: &Counters, seconds: f64) -> Counters {
    let value = |name: &String| {
        let [start, rate] = [start, per_second].map(|values| values.get(name).copied().unwrap_or(0));
        (name.clone(), start.saturating_add((rate as f64 * seconds) as u64))
    };
    start.keys().chain(per_second.keys()).map(value).collect()
}
