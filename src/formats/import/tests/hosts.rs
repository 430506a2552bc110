//! Which host and which adapter each listing is about.

use super::inventory::{IBSTAT, host_names};
use super::read;
use crate::formats::parse;
use crate::model::{Adapter, GidType, LinkLayer, PcieLink, PhysicalState, PortState};

pub const RDMA_LINK: &str = "\
link mlx5_0/1 subnet_prefix fe80:0000:0000:0000 lid 7 sm_lid 1 lmc 0 state ACTIVE physical_state LINK_UP
link mlx5_1/1 state DOWN physical_state DISABLED netdev eth2
";

pub const SHOW_GIDS: &str = "\
DEV\tPORT\tINDEX\tGID\t\t\t\t\tIPv4  \t\tVER\tDEV
---\t----\t-----\t---\t\t\t\t\t------------  \t---\t---
mlx5_4\t1\t0\tfe80:0000:0000:0000:0000:00ff:fe00:0001\t\t\tv1\teth0
mlx5_4\t1\t3\t0000:0000:0000:0000:0000:ffff:c000:0209\t192.0.2.9  \tv2\teth0
mlx5_5\t1\t0\tfe80:0000:0000:0000:0002:c903:0000:0001\t\t\tv1\t
n_gids_found=3
";

pub const LSPCI: &str = "\
00:03.0 PCI bridge: Intel Corporation Root Port
\tBus: primary=00, secondary=05, subordinate=05, sec-latency=0
\t\tLnkCap:\tPort #3, Speed 8GT/s, Width x4, ASPM L1
\t\tLnkSta:\tSpeed 8GT/s, Width x4, TrErr- Train-
05:00.0 Network controller: Mellanox Technologies MT27500 Family [ConnectX-3]
\t\tLnkCap:\tPort #8, Speed 8GT/s, Width x8, ASPM L0s
\t\tLnkSta:\tSpeed 5GT/s (downgraded), Width x4 (downgraded)
06:00.0 Non-Volatile memory controller: Some Disk
\t\tLnkCap:\tPort #0, Speed 8GT/s, Width x4
\t\tLnkSta:\tSpeed 8GT/s, Width x1 (downgraded)
";

fn adapters(text: &str) -> Vec<Adapter> {
    parse(text.as_bytes()).unwrap().hosts.remove(0).adapters
}

#[test]
fn rdma_link_gives_states_and_link_layers() {
    let [up, down] = [0, 1].map(|index| adapters(RDMA_LINK)[index].ports[0].clone());
    assert_eq!(
        (up.state, up.lid, up.link_layer),
        (Some(PortState::Active), Some(7), Some(LinkLayer::InfiniBand))
    );
    assert_eq!(
        (down.physical_state, down.link_layer),
        (Some(PhysicalState::Disabled), Some(LinkLayer::Ethernet))
    );
    assert_eq!(read(&RDMA_LINK.replace(" state ACTIVE", "\nstate ACTIVE")), read(RDMA_LINK));
    assert_eq!(host_names(&format!("{RDMA_LINK}{}", RDMA_LINK.replace("lid 7", "lid 8"))), ["", "#2"]);
}

#[test]
fn show_gids_gives_each_ports_table() {
    let [roce, other] = [0, 1].map(|index| adapters(SHOW_GIDS)[index].ports[0].clone());
    let gid = &roce.gids[1];
    assert_eq!(
        (gid.index, gid.kind, gid.address.to_string()),
        (3, Some(GidType::V2), "::ffff:192.0.2.9".into())
    );
    assert_eq!((roce.link_layer, roce.state, other.link_layer), (Some(LinkLayer::Ethernet), None, None));
    assert_eq!(read(&SHOW_GIDS.replace("c000:0209", "xxxx:xxxx")), read(SHOW_GIDS));
    assert_eq!(
        host_names(&format!("a@n1:~$ show_gids\n{SHOW_GIDS}a@n2:~$ show_gids\n{SHOW_GIDS}")),
        ["n1", "n2"]
    );
}

#[test]
fn a_card_of_lspci_joins_its_adapter_only_where_that_is_certain() {
    let link = |generation, lanes| Some(PcieLink { generation, lanes });
    let [adapter] = &adapters(&format!("{LSPCI}{IBSTAT}"))[..] else { panic!("one adapter") };
    let pcie = &adapter.pcie;
    assert_eq!((pcie.current, pcie.card_max, pcie.slot_max), (link(2, 4), link(3, 8), link(3, 4)));
    assert_eq!((&*adapter.name, adapter.pci_address.as_deref()), ("ibp4s0", Some("0000:05:00.0")));
    let has_link = |second: &str| {
        let text = format!("{LSPCI}{IBSTAT}{}", IBSTAT.replace("ibp4s0", second).replace("0a1", "0c1"));
        adapters(&text).iter().map(|adapter| adapter.pcie.current.is_some()).collect::<Vec<_>>()
    };
    assert_eq!(has_link("ibp5s0"), [false, true]);
    assert_eq!(has_link("mlx4_1"), [false, false, true]);
    let picked =
        "# lspci -s 05:00.0 -vv | grep Lnk\nLnkCap: Speed 8GT/s, Width x8\nLnkSta: Speed 8GT/s, Width x2";
    assert_eq!(adapters(picked)[0].pcie.current, link(3, 2));
}

#[test]
fn words_above_a_listing_begin_another_host() {
    let other = IBSTAT.replace("ibp4s0", "mlx4_2").replace("0a1", "0c1");
    for (first, second, names) in [
        ("server:", "client:", ["#server", "#client"]),
        ("**Node A**", "**Node B**\n$ ibstat", ["#node-a", "#node-b"]),
        ("gpu01:", "gpu02:", ["gpu01", "gpu02"]),
        ("", "and this is what I see on the other machine:", ["", "#other-machine"]),
    ] {
        assert_eq!(host_names(&format!("{first}\n{IBSTAT}{second}\n{other}")), names);
    }
    for between in ["mlx4_2:", "and the second card:", "..."] {
        assert_eq!(host_names(&format!("On my server:\n{IBSTAT}{between}\n{other}")), [""], "{between}");
    }
}

#[test]
fn listings_that_disagree_are_noted() {
    let devinfo = "hca_id: ibp4s0\nport: 1\nactive_width: 4X (2)\nactive_speed: 5.0 Gbps (2)\n";
    let ibstat = IBSTAT.replace("40 (FDR10)", "17");
    for text in [format!("{devinfo}{ibstat}"), format!("{ibstat}{devinfo}")] {
        assert_eq!(adapters(&text)[0].ports[0].rate_gbps, Some(20.0));
        assert!(read(&text).about.notes[0].contains("disagree on the rate"));
    }
    let again = read(&format!("{IBSTAT}{}", IBSTAT.replace("Initializing", "Down")));
    assert_eq!(again.hosts[0].adapters[0].ports[0].state, Some(PortState::Down));
    assert!(again.about.notes[0].contains("the later one counts"));
}
