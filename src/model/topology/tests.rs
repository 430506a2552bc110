use itertools::Itertools;

use super::*;
use crate::model::{Adapter, Endpoint, Guid, Host, LinkLayer, Netdev, Port, PortState};

/// Each endpoint is written as `host` or `host/device`.
fn build_map<'a>(topology: &'a Topology, hosts: &[Host], ends: &str) -> SwitchMap<'a> {
    let end = |text: &str| {
        let (host, device) = text.split_once('/').map_or((text, None), |(host, it)| (host, Some(it.into())));
        Endpoint { host: host.into(), device, ..Endpoint::default() }
    };
    SwitchMap::new(topology, hosts, &ends.split(' ').map(end).collect_vec().iter().collect_vec())
}

fn format_attachments(topology: &Topology, hosts: &[Host], ends: &str) -> String {
    let map = build_map(topology, hosts, ends);
    let place = |end| match map.get_attachment(end) {
        Some((switch, Some(port))) => format!("{}:{port}", map.get_switch_name(switch)),
        Some((switch, None)) => map.get_switch_name(switch).to_owned(),
        None => "-".into(),
    };
    (0..ends.split(' ').count()).map(place).join(" ")
}

fn format_route(map: &SwitchMap, from: usize, to: usize) -> Option<String> {
    let reached = |hop: &Hop| map.get_cable(hop.cable).ends[usize::from(hop.forward)].node.clone();
    Some(map.find_route(from, to)?.iter().map(reached).join(" "))
}

fn build_host(name: &str, port: Port) -> Host {
    let ports = vec![Port { port: 1, state: Some(PortState::Active), ..port }];
    let adapters = vec![Adapter { name: "mlx5_0".into(), ports, ..Adapter::default() }];
    Host { name: name.into(), adapters, ..Host::default() }
}

#[test]
fn routes_follow_the_tables_and_need_not_be_the_same_both_ways() {
    let tree = Topology::tree(2, 2, 2, 1).with_routes();
    let map = build_map(&tree, &[], "n101 n102 n201 n202");
    assert_eq!((format_route(&map, 0, 1).unwrap(), map.get_distance(0, 1)), (String::new(), Some(0)));
    assert_eq!(format_route(&map, 0, 2).unwrap(), "spine2 leaf2");
    assert_eq!(format_route(&map, 0, 3).unwrap(), "spine1 leaf2");
    assert_eq!(format_route(&map, 2, 0).unwrap(), "spine1 leaf1");
    let hops = map.find_route(0, 2).unwrap();
    assert_eq!(hops.iter().map(|hop| hop.forward).collect_vec(), [true, false]);
    assert_eq!(map.get_cable(hops[0].cable).ends[0], CableEnd { node: "leaf1".into(), port: 4 });
}

#[test]
fn a_detour_counts_and_a_loop_or_a_gap_gives_no_route() {
    let mut ring = Topology::tree(3, 1, 0, 0);
    [("leaf1", "leaf2"), ("leaf2", "leaf3"), ("leaf1", "leaf3")]
        .iter()
        .for_each(|(a, b)| ring.link_switches(a, b, 1));
    let mut ring = ring.with_routes();
    let lid = ring.get_node_mut("n301 mlx5_0").lid.unwrap();
    let first_to_third = |ring: &Topology| {
        let map = build_map(ring, &[], "n101 n301");
        (format_route(&map, 0, 1), map.get_distance(0, 1))
    };
    ring.get_node_mut("leaf1").table.set(lid, 2);
    assert_eq!(first_to_third(&ring), (Some("leaf2 leaf3".into()), Some(2)));
    ring.get_node_mut("leaf2").table.set(lid, 2);
    assert_eq!(first_to_third(&ring), (None, Some(1)));
    ring.get_node_mut("leaf2").table = [(1, 1)].into_iter().collect();
    assert_eq!(first_to_third(&ring), (None, Some(1)));
}

#[test]
fn without_tables_only_a_lone_shortest_way_is_a_route() {
    let (thin, wide) = (Topology::tree(2, 1, 1, 1), Topology::tree(3, 1, 3, 2));
    assert_eq!(format_route(&build_map(&thin, &[], "n101 n201"), 0, 1).unwrap(), "spine1 leaf2");
    let map = build_map(&wide, &[], "n101 n201");
    assert_eq!((map.find_route(0, 1), map.get_distance(0, 1)), (None, Some(2)));
    assert_eq!(map.count_uplinks(map.get_switch(0).unwrap()), 6);
    assert_eq!(map.count_uplinks(map.graph().find_switch("spine1").unwrap()), 0);
}

#[test]
fn names_match_across_domains_and_spellings_of_the_device() {
    let mut fabric = Topology::default();
    for (description, switch) in [
        ("n1.a.org HCA-1", "a"),
        ("n1.a.org HCA-2", "b"),
        ("N2 mlx5_0", "a"),
        ("n3 HCA-1", "b"),
        ("n4 mlx5_0", "b"),
        ("n4 mlx5_1", "b"),
    ] {
        fabric.attach_adapter(description, switch);
    }
    assert_eq!(format_attachments(&fabric, &[], "n1/mlx5_1:1 n2.a.org n3/ibp5s0 n4"), "b:1 a:2 b:2 b");
    let ends = "n1 n1.b.org/mlx5_0 n2/mlx5_1 n9";
    assert_eq!(format_attachments(&fabric, &[], ends), "- - - -");
    let map = build_map(&fabric, &[], ends);
    assert_eq!(map.unmatched()[0], (0, MatchIssue::Ambiguous { switches: vec![SwitchId(0), SwitchId(1)] }));
    assert_eq!(map.unmatched()[1..], [1, 2, 3].map(|end| (end, MatchIssue::Missing)));
}

#[test]
fn a_guid_beats_a_lid_and_a_name_and_shows_a_stale_dump() {
    let mut tree = Topology::tree(2, 2, 2, 1).with_routes();
    let [first, last] = ["n101 mlx5_0", "n202 mlx5_0"].map(|name| tree.get_node_mut(name).clone());
    let hosts = [
        build_host("n101", Port { guid: last.port_guid, lid: first.lid, ..Port::default() }),
        build_host("by-lid", Port { lid: first.lid, ..Port::default() }),
        build_host("n102", Port { guid: Some(Guid(7)), ..Port::default() }),
        build_host("new", Port { guid: Some(Guid(8)), lid: last.lid, ..Port::default() }),
    ];
    let ends = "n101 by-lid n102 new";
    assert_eq!(format_attachments(&tree, &hosts, ends), "leaf2:2 leaf1:1 leaf1:2 -");
    let replaced = tree.get_node_mut("n102 mlx5_0").port_guid.unwrap();
    let map = build_map(&tree, &hosts, ends);
    let stale = [
        (0, MatchIssue::LidChanged { dumped: last.lid.unwrap(), now: first.lid.unwrap() }),
        (2, MatchIssue::OtherAdapter { dumped: replaced }),
        (3, MatchIssue::OtherAdapter { dumped: last.port_guid.unwrap() }),
    ];
    assert_eq!(map.unmatched(), stale);
    assert_eq!((map.find_route(1, 0), map.find_route(0, 1).map(|hops| hops.len())), (None, Some(2)));
}

#[test]
fn coarse_sources_give_switches_and_distances_but_no_cables() {
    let mut slurm = Topology::default();
    slurm.switches.extend(["a", "b", "top", "apart"].map(Node::switch));
    ["a", "b"].into_iter().for_each(|leaf| slurm.add_join(leaf, "top"));
    slurm.add_placement("n1", None, "a");
    slurm.add_placement("n1", Some("mlx5_1"), "b");
    slurm.add_placement("n2", None, "apart");
    let ends = "n1/mlx5_0:1 n1/mlx5_1:1 n2";
    assert_eq!(format_attachments(&slurm, &[], ends), "a b apart");
    let map = build_map(&slurm, &[], ends);
    assert_eq!((map.get_distance(0, 1), map.find_route(0, 1), map.get_distance(0, 2)), (Some(2), None, None));
}

#[test]
fn lldp_is_tied_to_a_device_by_its_interface() {
    let mut lldp = Topology::default();
    for (interface, switch) in [("eno1", "management"), ("ens2", "leaf")] {
        lldp.add(Node::switch(switch));
        lldp.add_placement("n1", Some(interface), switch);
    }
    lldp.placements.iter_mut().for_each(|it| it.port = Some(SwitchPort::Name("swp3".into())));
    let with = |name: &str, link_layer| {
        let netdev = Some(Netdev { name: name.into(), ..Netdev::default() });
        [build_host("n1", Port { netdev, link_layer: Some(link_layer), ..Port::default() })]
    };
    assert_eq!(format_attachments(&lldp, &with("ens2", LinkLayer::Ethernet), "n1/mlx5_0:1"), "leaf:swp3");
    assert_eq!(format_attachments(&lldp, &with("ib0", LinkLayer::InfiniBand), "n1/mlx5_0:1"), "-");
    assert_eq!(format_attachments(&lldp, &[], "n1/mlx5_0:1"), "-");
}

#[test]
fn tables_are_saved_small_and_read_back() {
    let table: ForwardingTable = (1..9000).map(|lid| (lid, 17 + (lid % 16) as u8)).collect();
    let json = serde_json::to_string(&table).unwrap();
    assert!(json.len() < 500, "{}", json.len());
    assert_eq!(serde_json::from_str::<ForwardingTable>(&json).unwrap(), table);
    assert!(serde_json::from_str::<ForwardingTable>("\"AAAA\"").unwrap_err().to_string().contains("damaged"));
}

#[test]
fn renaming_leaves_no_name_or_guid_and_keeps_the_routes() {
    let mut tree = Topology::tree(2, 2, 2, 1).with_routes();
    tree.add_placement("n101", None, "leaf1");
    tree.add_join("leaf1", "spine1");
    let hide = |of, name: &str| if of == NameKind::Device { name.to_owned() } else { name.to_uppercase() };
    let hidden = tree.with_names(hide).with_guids(|guid| Guid(guid.0 & 0xffff));
    let json = serde_json::to_string(&hidden).unwrap();
    assert_eq!(["leaf", "spine", "n10", "n20", "c903"].iter().find(|word| json.contains(**word)), None);
    assert_eq!(format_route(&build_map(&hidden, &[], "N101 N201"), 0, 1).unwrap(), "SPINE2 LEAF2");
}

#[test]
fn a_spine_with_a_host_and_a_leaf_with_none_keep_their_tiers() {
    let mut tree = Topology::tree(3, 4, 2, 1);
    tree.attach_adapter("manager mlx5_0", "spine1");
    ["spine1", "spine2"].into_iter().for_each(|spine| tree.link_switches("spare", spine, 1));
    let graph = Graph::new(&tree);
    let tier = |name| graph.compute_tiers()[graph.find_switch(name).unwrap().0];
    assert_eq!(["leaf1", "spare", "spine1", "spine2"].map(tier), [0, 0, 1, 1]);
}
