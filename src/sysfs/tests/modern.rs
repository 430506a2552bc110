//! Bonds, GPU hosts and the limits of batch jobs.

use rustix::process::Rlimit;

use super::*;
use crate::model::{Memlock, Netdev};

/// A VLAN on a bond of two 100 GbE links.
fn bonded(bond_mbps: u32) -> Copy {
    let copy = Copy::one_card();
    copy.port("link_layer=Ethernet; gids/0=::ffff:192.0.2.5; gid_attrs/ndevs/0=bond0.7")
        .write("sys/class/net", &format!("bond0.7/speed={bond_mbps}; bond0/bonding/slaves=ens1 ens2"))
        .link("sys/class/net/bond0.7/lower_bond0", "sys/class/net/bond0");
    for member in ["ens1", "ens2"] {
        copy.write(
            &format!("sys/class/net/{member}"),
            "speed=100000; operstate=up; statistics/rx_crc_errors=5",
        );
    }
    copy
}

#[test]
fn a_bond_is_as_many_links_as_make_up_its_rate() {
    for (mbps, expected) in [(200_000, (2, 16)), (100_000, (1, 1))] {
        let port = &bonded(mbps).read().adapters[0].ports[0];
        assert_eq!((port.bonded_links(), port.queue_pairs_to_fill()), expected);
        assert_eq!(port.single_link_gbps(), Some(100.0));
    }
}

#[test]
fn damaged_frames_are_counted_on_the_interfaces_with_a_cable() {
    let copy = bonded(200_000);
    let mut host = copy.read();
    copy.write("sys/class/net/ens2", "statistics/rx_crc_errors=45");
    host.set_counters_after(read_counters(copy.0.path(), &host), 1.0);
    assert_eq!(host.adapters[0].ports[0].get_counter_delta("rx_crc_errors"), Some(40));
}

#[test]
fn counters_are_first_read_once_the_adapters_have_been_probed() {
    let copy = Copy::one_card();
    copy.port("counters/port_xmit_data=1");
    let host = read_host_and(copy.0.path(), |_| _ = copy.port("counters/port_xmit_data=900"));
    assert_eq!(host.adapters[0].ports[0].counters["port_xmit_data"], 900);
}

#[test]
fn the_nvlink_bridge_and_management_devices_are_no_ports_of_the_fabric() {
    let (copy, bridge) = (Copy::one_card(), format!("{ROOT_PORT}/0000:05:00.0"));
    copy.card("smi0", &format!("{ROOT_PORT}/0000:04:00.0"))
        .write("sys/class/infiniband_verbs/uverbs0", "ibdev=mlx5_0; abi_version=1")
        .card("mlx5_1", &bridge)
        .write(&bridge, "current_link_speed=16.0 GT/s PCIe; current_link_width=2; vpd=MN=MLNX:SMDL=SW_MNG")
        .card("mlx5_2", &format!("{ROOT_PORT}/0000:06:00.0"))
        .write("sys/class/infiniband", "mlx5_1/board_id=NVD0000009999; mlx5_2/board_id=MT_0000001121");
    let host = copy.read();
    assert_eq!(host.fabric_ports().map(|(adapter, _)| &adapter.name).collect::<Vec<_>>(), ["mlx5_0"]);
}

#[test]
fn an_empty_file_shows_that_no_class_is_forced() {
    let copy = Copy::one_card();
    assert!(!copy.read().adapters[0].ports[0].can_force_class);
    let port = &copy.write("sys/class/infiniband/mlx5_0", "tc/1/traffic_class=").read().adapters[0].ports[0];
    assert_eq!((port.can_force_class, port.traffic_class), (true, None));
}

#[test]
fn trust_and_flow_control_are_what_all_members_have() {
    let member = |pfc, table: &[(u16, u8)]| dcb::Dcb {
        pfc_priorities: Some(pfc),
        priority_by_dscp: table.iter().copied().collect(),
    };
    let read = |members: &[dcb::Dcb], is_mlx5| {
        let mut interface = Netdev::default();
        netdev::add_priorities(&mut interface, members, Some(106), is_mlx5);
        (interface.pfc_priorities, interface.trust, interface.priority_of_class)
    };
    assert_eq!(read(&[member(8, &[(26, 3)])], true), (Some(8), Some("dscp".into()), Some(3)));
    assert_eq!(read(&[member(0, &[]), member(8, &[(26, 3)])], true), (Some(0), Some("pcp".into()), None));
    assert_eq!(read(&[member(8, &[])], false), (Some(8), None, None));
    assert_eq!(read(&[], true), (None, None, None));
}

#[test]
fn the_soft_limit_counts_unless_a_real_capability_lifts_it() {
    let of_a_job = Rlimit { current: Some(65_536), maximum: None };
    let read = |capabilities, map| process::memlock(of_a_job, &format!("CapEff:\t{capabilities}"), Some(map));
    assert_eq!(read("0000", "0 0 4294967295"), (Memlock::Unlimited, Some(65_536)));
    assert_eq!(read("4000", "0 0 4294967295"), (Memlock::Unlimited, None));
    assert_eq!(read("4000", "0 1000 1\n1 100000 65536"), (Memlock::Unlimited, Some(65_536)));
}

#[test]
fn a_limit_stands_only_if_it_binds() {
    for (most, expected) in [(8 << 20, Memlock::Bytes(8 << 20)), (usize::MAX, Memlock::Unlimited)] {
        let mut host = Host { memlock: Some(Memlock::Bytes(8 << 20)), ..Copy::one_card().read() };
        confirm_memlock(&mut host, |_, bytes| bytes <= most);
        assert_eq!(host.memlock, Some(expected));
    }
}

#[test]
fn partitions_and_built_in_ports_have_their_chips_names() {
    for (ids, model) in
        [("vendor=0x14e4; device=0x1804", "BCM57504"), ("vendor=0x8086; device=0x188a", "E823")]
    {
        let host = Copy::one_card().write("sys/class/infiniband/mlx5_0/device", ids).read();
        assert_eq!(host.adapters[0].model.as_deref(), Some(model));
    }
}
