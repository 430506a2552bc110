use itertools::Itertools;

use super::{Tool, printed, read};
use crate::model::Topology;
use crate::model::topology::CountersRead;

/// A whole run of `ibqueryerrors`, from the LID, the port and the counters of each line.
pub(super) fn run(ports: &[(u64, u8, &str)]) -> String {
    let lines = ports.iter().map(|(lid, port, counters)| {
        let guid = 0x0002_c903_0000_0000 + 16 * lid;
        format!("Errors for {guid:#x} \"sw{lid}\"\n   GUID {guid:#x} port ALL: {counters}\n   GUID {guid:#x} port {port}: {counters}\n")
    });
    lines.collect::<String>() + "\n## Summary: 6 nodes checked, 1 bad nodes found\n"
}

fn rises(files: &[&str]) -> Vec<String> {
    let cabling = printed(Tool::Discover, &Topology::tree(2, 1, 2, 1));
    let topology = read(&[files, &[&cabling]].concat()).0;
    let ports = topology
        .switches
        .iter()
        .chain(&topology.adapters)
        .flat_map(|node| node.counters.iter().map(move |it| (node, it)));
    let all = ports.flat_map(|(node, (port, it))| {
        it.counter_deltas().map(move |(name, by)| format!("{}:{port} {name} {by}", node.name))
    });
    all.collect_vec()
}

const OLD: (u64, u8, &str) = (1, 2, "[LinkDownedCounter == 2] [PortXmitData == 99 (396.000B)]");

#[test]
fn a_port_or_counter_that_a_whole_run_left_out_was_zero() {
    let later =
        run(&[(1, 2, "[LinkDownedCounter == 2] [PortRcvErrors == 4]"), (3, 1, "[SymbolErrorCounter == 30]")]);
    let expected = ["leaf1:2 PortRcvErrors 4", "spine1:1 SymbolErrorCounter 30"];
    assert_eq!(rises(&[&run(&[OLD]), &later]), expected);
    assert_eq!(rises(&[&(run(&[OLD]) + &later)]), expected);
    assert_eq!(rises(&[&run(&[]), &run(&[OLD])]), ["leaf1:2 LinkDownedCounter 2"]);
    assert_eq!(rises(&[&later, &run(&[OLD])]), [""; 0]);
}

#[test]
fn what_the_first_run_could_not_show_has_not_risen() {
    let later = run(&[(1, 2, "[LinkDownedCounter == 2] [PortRcvErrors == 12]")]);
    for first in [
        run(&[OLD]).split("##").next().unwrap().to_owned(),
        run(&[OLD]) + "## Suppressed: PortRcvErrors\n",
        run(&[(3, 1, "[PortRcvErrors == 1]")]),
        run(&[]).replace("6 nodes", "1 nodes"),
        later.replace("[PortRcvErrors ==", "[PortRcvErrors\n=="),
    ] {
        assert_eq!(rises(&[&first, &later]), [""; 0], "{first}");
    }
    let with_threshold = run(&[OLD]) + "## Thresholds: [PortRcvErrors = 10]\n";
    assert_eq!(rises(&[&with_threshold, &later]), ["leaf1:2 PortRcvErrors 2"]);
}

#[test]
fn perfquery_finds_its_node_by_lid() {
    let query = |lid, count| {
        format!("# Port counters: Lid {lid} port 1 (CapMask: 0x1200)\nSymbolErrors:....{count}\n")
    };
    assert_eq!(
        rises(&[&query(2, 0), &query(2, 5), &query(2, 125)]),
        ["n101 mlx5_0:1 SymbolErrorCounter 125"]
    );
    assert_eq!(rises(&[query(2, 125).trim_end_matches("5\n"), &query(2, 125)]), [""; 0]);
    assert!(read(&[&query(77, 1)]).1[0].contains("add the output of ibnetdiscover"));
    assert!(read(&[&run(&[OLD])]).1[0].contains("add a second reading"));
}

#[test]
fn a_port_that_may_not_have_answered_has_not_risen_and_is_not_counted_as_checked() {
    let failed = |ports| run(ports) + "## Thresholds: \n##          41 PMA query failures\n## Suppressed:\n";
    let later = run(&[(1, 2, "[PortRcvErrors == 4]"), (3, 1, "[SymbolErrorCounter == 30]")]);
    let first = failed(&[(1, 2, "[PortXmitWait == 9]")]);
    assert_eq!(rises(&[&first, &later]), ["leaf1:2 PortRcvErrors 4"]);
    for files in [[&first, &later], [&run(&[]), &failed(&[])]] {
        let (topology, notes) = read(&files.map(String::as_str));
        assert_eq!(topology.counters_read, CountersRead::SomeTwice);
        assert!(notes[0].contains("no answer to 41 of its queries"));
    }
}

#[test]
fn a_run_for_traffic_alone_is_no_reading_of_errors() {
    let traffic =
        run(&[(1, 2, "[PortXmitData == 99 (396.000B)]")]).replace("Errors for", "Data Counters for");
    assert_eq!(rises(&[&traffic, &run(&[OLD])]), [""; 0]);
    assert_eq!(read(&[&traffic, &traffic]).0.counters_read, CountersRead::Never);
}
