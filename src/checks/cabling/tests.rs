use itertools::{Itertools, iproduct};

use super::*;
use crate::messages::cabling::words;
use crate::model::LaneSpeed::{self, Edr, Fdr, Hdr};
use crate::model::Topology;
use crate::model::topology::{CounterReadings, NameKind, Node};

fn said(topology: &Topology) -> Vec<String> {
    let run = Run { topology: topology.clone(), ..Run::default() };
    faults(&run).iter().map(|fault| words(fault).summary).collect()
}

#[track_caller]
fn assert_fine(topology: &Topology) {
    assert_eq!(said(topology), [""; 0]);
}

fn train(topology: &mut Topology, [one, other]: [&str; 2], count: usize, lanes: u8, speed: LaneSpeed) {
    topology
        .get_cables_mut(one, other)
        .take(count)
        .for_each(|it| (it.lanes, it.speed) = (Some(lanes), Some(speed)));
}

const ALL: usize = usize::MAX;

/// Pods of three leaves and three middle switches. Each middle switch has three cores of its own plane.
fn three_levels(pods: usize) -> Topology {
    let mut tree = Topology::default();
    for (pod, one, other) in iproduct!(1..=pods, 1..=3, 1..=3) {
        tree.attach_adapter(&format!("n{pod}{one}{other} mlx5_0"), &format!("leaf{pod}{one}"));
        tree.link_switches(&format!("leaf{pod}{one}"), &format!("mid{pod}{other}"), 1);
        tree.link_switches(&format!("mid{pod}{one}"), &format!("core{one}{other}"), 1);
    }
    tree
}

#[test]
fn any_one_bad_uplink_of_any_tree_is_the_only_fault() {
    let flat = iproduct!(2..=4, 1..=3, 1..=2)
        .map(|(leaves, spines, cables)| Topology::tree(leaves, 2, spines, cables));
    for tree in flat.chain([2, 4].map(three_levels)) {
        assert_fine(&tree);
        let is_redundant = tree.cables.iter().filter(|it| it.ends[0].node == "leaf1").count() != 3;
        for (at, cable) in tree.cables.iter().enumerate().filter(|(_, it)| !it.ends[1].node.starts_with('n'))
        {
            let mut run = Run { topology: tree.clone(), ..Run::default() };
            run.topology.cables[at].lanes = Some(2);
            let found = faults(&run);
            assert_eq!(found.iter().flat_map(CablingFault::cables).collect_vec(), [&run.topology.cables[at]]);

            run.topology.cables.remove(at);
            let gaps = faults(&run).into_iter().map(|fault| match fault {
                CablingFault::UplinkMissing(it) => {
                    [it.switch, it.shortfalls.iter().map(|it| &it.neighbour).join(" ")]
                }
                other => panic!("{other:?}"),
            });
            let expected = is_redundant.then(|| cable.ends.clone().map(|end| end.node));
            assert_eq!(gaps.collect_vec(), Vec::from_iter(expected), "{} switches", tree.switches.len());
        }
    }
}

#[test]
fn a_hosts_cable_is_held_against_like_adapters() {
    let mut tree = Topology::tree(2, 4, 2, 1);
    train(&mut tree, ["leaf2", "n203"], 1, 4, Edr);
    let summary =
        "The cable from leaf2 port 3 to n203 mlx5_0 port 1 runs at 4X EDR, where like cables run at 4X HDR.";
    assert_eq!(said(&tree), [summary]);
    assert_eq!(faults(&Run { topology: tree.clone(), ..Run::default() })[0].host(), Some("n203"));
    tree.get_node_mut("n203 mlx5_0").device_id = Some(0x1013);
    assert_fine(&tree);
}

#[test]
fn cheaper_cards_and_older_switches_are_at_their_best() {
    let mut tree = Topology::tree(4, 6, 2, 2);
    ["store1 mlx5_0", "store2 mlx5_0", "login mlx5_0"]
        .iter()
        .for_each(|host| tree.attach_adapter(host, "leaf1"));
    train(&mut tree, ["leaf1", "store"], ALL, 2, Hdr);
    train(&mut tree, ["leaf1", "login"], ALL, 4, Edr);
    train(&mut tree, ["leaf2", ""], ALL, 4, Edr);
    train(&mut tree, ["leaf3", "n"], ALL, 2, Hdr);
    assert_fine(&tree);
    let mut count = 0;
    assert_fine(&tree.clone().with_names(|of, name| {
        count += 1;
        if of == NameKind::Host { format!("host{count}") } else { name.to_owned() }
    }));
    train(&mut tree, ["leaf1", "login"], 1, 1, Edr);
    train(&mut tree, ["leaf2", "spine1"], 1, 4, Fdr);
    assert_eq!(said(&tree).len(), 2);
}

#[test]
fn a_lone_cable_between_two_switches_is_degraded_only_at_one_lane() {
    let mut pair = Topology::tree(2, 2, 0, 0);
    pair.link_switches("leaf1", "leaf2", 1);
    train(&mut pair, ["leaf1", "leaf2"], 1, 4, Edr);
    assert_fine(&pair);
    train(&mut pair, ["leaf1", "leaf2"], 1, 1, Hdr);
    assert_eq!(said(&pair).len(), 1);
}

#[test]
fn only_physical_errors_that_rose_count_and_both_ends_make_one_fault() {
    let mut tree = Topology::tree(2, 1, 2, 1);
    let mut read = |node: &str, port, name: &str, first, second: Option<u64>| {
        let counters = |value| [(name.to_owned(), value)].into();
        let readings =
            CounterReadings { first: counters(first), second: second.map(counters), seconds: Some(2.0) };
        tree.get_node_mut(node).counters.insert(port, readings);
    };
    read("leaf1", 1, "SymbolErrorCounter", 900, None);
    read("leaf1", 2, "LinkDownedCounter", 7, Some(7));
    read("leaf1", 3, "PortXmitDiscards", 0, Some(50));
    read("leaf2", 1, "PortRcvErrors", 50, Some(3));
    read("leaf2", 2, "PortRcvErrors", 1, Some(4));
    read("spine1", 2, "SymbolErrorCounter", 0, Some(300));
    let found = faults(&Run { topology: tree, ..Run::default() }).iter().map(words).exactly_one().unwrap();
    assert_eq!(found.summary, "The cable from leaf2 port 2 to spine1 port 2 is gathering errors.");
    let evidence = [
        "At leaf2 port 2: PortRcvErrors +3 in 2.0 s.",
        "At spine1 port 2: SymbolErrorCounter +300 in 2.0 s.",
    ];
    assert_eq!(found.evidence, evidence);
}

#[test]
fn a_switch_with_several_gaps_is_one_fault_even_beside_hosts_on_a_spine() {
    let mut tree = Topology::tree(4, 4, 3, 1);
    tree.attach_adapter("manager mlx5_0", "spine1");
    assert_fine(&tree);
    ["spine1", "spine3"].iter().for_each(|spine| tree.remove_cable("leaf2", spine));
    assert_eq!(said(&tree), ["leaf2 has no cable to spine1 or spine3, where like switches have 1 to each."]);
    tree.get_node_mut("leaf2").partly_known = true;
    assert_fine(&tree);
}

#[test]
fn uneven_designs_lack_no_uplink() {
    let mut small_leaves = Topology::tree(4, 4, 6, 2);
    ["store", "login"].iter().for_each(|leaf| small_leaves.attach_adapter(&format!("{leaf}1 mlx5_0"), leaf));
    (1..=6).for_each(|spine| small_leaves.link_switches("store", &format!("spine{spine}"), 1));
    (1..=2).for_each(|spine| small_leaves.link_switches("login", &format!("spine{spine}"), 2));
    assert_fine(&small_leaves);

    let mut dealt_out = Topology::tree(8, 2, 0, 0);
    for (leaf, spine) in iproduct!(1..=8, 1..=4) {
        dealt_out.link_switches(
            &format!("leaf{leaf}"),
            &format!("spine{spine}"),
            if leaf % 4 == spine % 4 { 1 } else { 2 },
        );
    }
    assert_fine(&dealt_out);

    for (rows, columns, wraps) in
        [(1, 4, false), (1, 6, true), (3, 3, false), (4, 5, false), (4, 4, true), (2, 3, false)]
    {
        let mut grid = Topology::tree(rows * columns, 2, 0, 0);
        let name = |row: usize, column: usize| format!("leaf{}", row % rows * columns + column % columns + 1);
        for (row, column) in iproduct!(0..rows, 0..columns) {
            grid.link_switches(
                &name(row, column),
                &name(row, column + 1),
                usize::from(wraps || column + 1 < columns),
            );
            grid.link_switches(
                &name(row, column),
                &name(row + 1, column),
                usize::from(rows > 1 && (wraps || row + 1 < rows)),
            );
        }
        assert_fine(&grid);
        let mut random = fastrand::Rng::with_seed(1);
        for host in 0..60 {
            grid.attach_adapter(
                &format!("more{host} mlx5_0"),
                &name(random.usize(..rows), random.usize(..columns)),
            );
            assert_fine(&grid);
        }
    }
}

/// Each line is a host and the switch of each of its rails, a letter each.
fn railed(hosts: &[&str]) -> Topology {
    let mut fabric = Topology::default();
    for (number, switches) in hosts.iter().enumerate() {
        for (rail, switch) in switches.chars().enumerate() {
            fabric.attach_adapter(&format!("n{} mlx5_{rail}", number + 1), &switch.to_string());
        }
    }
    fabric
}

#[test]
fn swapped_and_stray_rails_name_their_host() {
    let swapped = "On n3, mlx5_0 and mlx5_1 go to b and a, where those of its neighbours go to a and b.";
    assert_eq!(said(&railed(&["ab", "ab", "ba"])), [swapped]);
    let stray = "On n3, mlx5_3 goes to h, where that of its neighbours goes to d.";
    assert_eq!(said(&railed(&["abcd", "abcd", "abch", "efgh", "efgh"])), [stray]);
    assert_eq!(said(&railed(&["abcd", "abcd", "abcd", "abcd", "abdc", "abdc"])).len(), 2);

    let mut groups = Topology::default();
    groups.switches.extend(["a", "b"].map(Node::switch));
    for (host, rail) in iproduct!(1..=3, 0..2) {
        groups.add_placement(
            &format!("n{host}"),
            Some(&format!("mlx5_{rail}")),
            ["a", "b"][(rail + host / 3) % 2],
        );
    }
    assert_eq!(said(&groups), [swapped]);
}

#[test]
fn other_ways_to_cable_rails_are_fine() {
    for hosts in [
        &["ab", "ba"][..],
        &["ab", "ab", "ba", "ba"],
        &["aaaa", "aaaa", "aabb", "bbbb", "bbbb"],
        &["ax", "ax", "ax", "ax", "ay", "ay", "by", "by", "by", "by"],
        &["abcd", "abcd", "cd"],
    ] {
        assert_fine(&railed(hosts));
    }
}
