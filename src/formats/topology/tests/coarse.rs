use itertools::Itertools;

use super::read;
use crate::formats::SmallTable;
use crate::formats::topology::groups::HOST_HEADINGS;
use crate::formats::topology::{groups, parse};
use crate::model::Topology;

fn placed(topology: &Topology) -> String {
    let each = topology.placements.iter().map(|it| {
        let port = it.port.iter().map(|port| format!(":{port}")).join("");
        format!("{}={}{port}", [&it.host].into_iter().chain(&it.device).join("/"), it.switch)
    });
    each.collect_vec().join(" ")
}

#[test]
fn slurms_file_and_its_listing_agree() {
    let file = "# Racks\nswitchname=s0 Nodes=n1,\\\n  n2 # old\nSwitchName=s1 Nodes=n3\nSwitchName=top Switches=s[0-1]";
    let listing = "SwitchName=s0 Level=0 LinkSpeed=1 Nodes=n[1-2]\nSwitchName=s1 Level=0 Nodes=n3 Switches=(null)\n\
        SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-3] Switches=s[0-1]\n";
    let (tree, notes) = read(&[file]);
    assert_eq!((placed(&tree).as_str(), tree.switches.len(), tree.joins.len()), ("n1=s0 n2=s0 n3=s1", 3, 2));
    assert_eq!(read(&[listing]), (tree, notes));
    assert_eq!(placed(&read(&["BlockName=b1 Nodes=n[1-2]\nBlockSizes=2,4\n"]).0), "");
}

#[test]
fn slurms_mistakes_are_named() {
    let problem = parse("SwitchName=a Nodes=n1\nSwitchName=b Nodes=n[2-\n", "conf").unwrap_err();
    assert_eq!(problem.line, Some(2));
    let (tree, notes) =
        read(&["SwitchName=top Switches=a,b\nSwitchName=a Nodes=n1\nSwitchName=b Nodes=n[2-"]);
    assert_eq!(placed(&tree), "n1=a");
    assert!(notes[0].contains("1 name in Switches=") && notes[1].contains("cut off"), "{notes:?}");
    assert!(
        parse("ibwarn: can't open UMAD port", "live").unwrap_err().cause.contains("describes no switches")
    );
}

#[test]
fn lldp_gives_switches_in_both_of_its_layouts_and_leaves_out_the_host_itself() {
    let link = |interface, name, id, port| {
        format!(
            r#"{{"{interface}": {{"chassis": {{"{name}": {{"id": {{"type": "mac", "value": "{id}"}},
            "capability": {{"type": "Bridge", "enabled": true}}}}}}, "port": {{"id": {{"type": "ifname", "value": "{port}"}}}}}}}}"#
        )
    };
    let file = |interfaces: String| format!(r#"{{"lldp": {{"interface": {interfaces}}}}}"#);
    let links =
        [link("eth1", "leaf", "aa", "swp1"), link("vf", "n1", "cc", "rep"), link("rep", "n1", "cc", "vf")];
    let json0 = r#"{"lldp": [{"interface": [{"name": "eth1",
        "chassis": [{"id": [{"type": "mac", "value": "aa"}], "name": [{"value": "leaf"}]}],
        "port": [{"id": [{"type": "mac", "value": "dd"}], "descr": [{"value": "swp2"}]}]}]}]}"#;
    let found =
        read(&[&file(format!("[{}]", links.join(","))), json0, &file(link("eth1", "leaf", "bb", "swp1"))]).0;
    assert_eq!(placed(&found), "n1/eth1=leaf:swp1 n2/eth1=leaf:swp2 n3/eth1=leaf (bb):swp1");
    assert!(parse(&json0[..90], "n1").unwrap_err().cause.contains("cut short"));
}

#[test]
fn groups_may_give_a_switch_for_each_rail() {
    let of = |text| groups::topology_of(&SmallTable::parse(text, &HOST_HEADINGS).unwrap());
    for text in [
        "n1,a,mlx5_0\nn1,b,mlx5_1\nn2,a",
        "n1:mlx5_0 a\nn1:mlx5_1 b\nn2 a",
        "```\nn1,\x1b[1ma\x1b[0m,mlx5_0\n\u{200b}n1,b\0,mlx5_1\nn2,a\n```",
        "Host;Device;Switch\nn1;mlx5_0;a\nn1;mlx5_1;b\nn2;;a",
    ] {
        assert_eq!(placed(&of(text).unwrap()), "n1/mlx5_0=a n1/mlx5_1=b n2=a", "{text}");
    }
    assert!(of("n1,n2,leaf1").unwrap_err().cause.starts_with("expected"));
    assert!(of("n1,a,mlx5_0\nn1,b,mlx5_0").unwrap_err().cause.starts_with("\"n1:mlx5_0\" is in both"));
}

#[test]
fn an_include_line_is_noted() {
    let run = crate::formats::parse(b"SwitchName=s1 Nodes=n[1-2]\ninclude /etc/slurm/rack2.conf\n").unwrap();
    assert!(run.about.notes[0].contains("Include lines, such as line 2, are not followed"));
}
