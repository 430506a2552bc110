//! Results that must be right without any option, on simulated fabrics.

use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use crate::support::Folder;

const HOSTS: &str = "[[hosts]]\nnames = 'n[01-12]'\nadapter = 'connectx6'\n";
const TREE: &str = "[tree]\nspeed = 'HDR'\nspines = 2\nuplinks = 2\n\
    leaves = { leaf1 = 'n[01-04]', leaf2 = 'n[05-08]', leaf3 = 'n[09-12]' }\n";

fn simulate(scenario: &str, command: &str) -> Value {
    Folder::with(&[("s.toml", scenario)]).run(&format!("{command} --simulate s.toml --format json")).json()
}

/// The id of each fault, followed by `drain` if its host is drained.
fn list_faults(answer: &Value) -> Vec<String> {
    let format_fault = |fault: &Value| {
        format!("{}{}", fault["id"].as_str().unwrap(), if fault["drain"] == true { " drain" } else { "" })
    };
    answer["faults"].as_array().unwrap().iter().map(format_fault).sorted().collect()
}

#[test]
fn a_dead_leaf_drains_none_of_its_hosts() {
    let scenario = format!("{HOSTS}{TREE}[[paths]]\nbetween = ['n[05-08]', 'n[01-12]']\nfault = 'drops'\n");
    assert_eq!(list_faults(&simulate(&scenario, "diagnose")), ["switch:leaf2"]);
}

#[test]
fn a_fault_that_all_hosts_share_is_a_finding() {
    for setting in ["latency_us = 12.0", "efficiency = 0.7"] {
        assert_eq!(
            list_faults(&simulate(&format!("{HOSTS}{setting}\n"), "diagnose")),
            ["fabric"],
            "{setting}"
        );
    }
}

#[test]
fn a_newer_class_at_the_rate_of_an_older_one_is_named() {
    let older = "[[hosts]]\nnames = 'x[1-6]'\nadapter = 'connectx5'\n";
    let faults = list_faults(&simulate(&format!("{HOSTS}efficiency = 0.48\n{older}"), "diagnose"));
    assert!(
        faults.contains(&"class:ConnectX-6".to_owned()) && !faults.contains(&"fabric".to_owned()),
        "{faults:?}"
    );
}

#[test]
fn healthy_neighbours_clear_the_hosts_behind_a_slow_cable_without_a_topology() {
    let tree = "[tree]\nspeed = 'HDR'\nspines = 2\nleaves = { leaf1 = 'n[01-14]', leaf2 = 'n[15-28]', leaf3 = 'n[29-30]' }\n";
    let scenario =
        format!("{}{tree}[[cables]]\nat = 'leaf3:21'\nbandwidth = 0.2\n", HOSTS.replace("12", "30"));
    let faults = list_faults(&simulate(&scenario, "diagnose --quick --topology none"));
    assert!(!faults.is_empty() && faults.iter().all(|fault| !fault.starts_with("endpoint")), "{faults:?}");
}

#[test]
fn uplinks_that_are_slower_than_the_hosts_are_information() {
    let answer = simulate(&format!("{HOSTS}{}", TREE.replace("HDR", "EDR")), "diagnose");
    let finding = answer["findings"].as_array().unwrap().iter().exactly_one().unwrap();
    assert_eq!([&finding["id"], &finding["severity"]], ["slow-fabric", "info"]);
    let equal = format!("{HOSTS}{TREE}").replace("HDR", "FDR").replace("connectx6", "connectx3");
    assert_eq!(simulate(&equal, "diagnose --quick")["findings"], json!([]));
}

#[test]
fn collisions_on_shared_uplinks_add_no_fault_and_lower_no_figure() {
    let roce = format!(
        "{HOSTS}link_layer = 'Ethernet'\ncount = 2\n{}",
        TREE.replace("uplinks = 2", "routing = 'ecmp'")
    );
    let slow_host = format!("{roce}[[hosts]]\nnames = 'n07'\nefficiency = 0.6\n");
    assert_eq!(list_faults(&simulate(&slow_host, "diagnose --seed 1")), ["host:n07 drain"]);
    Folder::with(&[("s.toml", &roce)]).run("diagnose --simulate s.toml --seed 1").exits(0).prints("Gb/s 97%");
}

#[test]
fn a_baseline_reports_a_switch_that_has_gone() {
    let cables = iproduct!(1..=3, [23, 24])
        .map(|(leaf, port)| format!("[[cables]]\nat = 'leaf{leaf}:{port}'\ndown = true\n"));
    let before = format!("{HOSTS}{TREE}");
    let directory = Folder::with(&[
        ("before.toml", &before),
        ("after.toml", &(before.clone() + &cables.collect::<String>())),
    ]);
    directory.run("diagnose --quick --simulate before.toml -o baseline").exits(0);
    let answer = directory
        .run("diagnose --quick --simulate after.toml --baseline baseline --format json")
        .exits(1)
        .json();
    assert_eq!(list_faults(&answer), ["switch:spine2"]);
}

#[test]
fn bw_retests_before_it_names_a_host() {
    let answer = simulate(&format!("{HOSTS}[[hosts]]\nnames = 'n03'\nefficiency = 0.5\n"), "bw");
    assert_eq!(list_faults(&answer), ["endpoint:n03:mlx5_0 drain"]);
    assert!(answer["results"].as_array().unwrap().iter().any(|row| row["phase"] == "retest"));
    let noisy = simulate(&format!("{HOSTS}disturbed = 0.2\n"), "bw --repeats 1 --seed 1");
    assert_eq!(list_faults(&noisy), [""; 0]);
}

#[test]
fn coverage_counts_only_what_was_tested() {
    let answer = simulate(
        &format!("{HOSTS}count = 2\n[[hosts]]\nnames = 'n12'\nssh = 'refused'\n"),
        "diagnose --quick -d mlx5_0",
    );
    assert_eq!(answer["coverage"]["hosts"], json!({ "known": 12, "tested": 11 }));
    assert_eq!(answer["coverage"]["endpoints"], json!({ "known": 22, "tested": 11 }));
    assert_eq!(list_faults(&answer), ["host:n12"]);
}

#[test]
fn a_watch_does_not_take_several_slow_hosts_for_the_whole_fabric() {
    let scenario = "[[hosts]]\nnames = 'n[01-64]'\nadapter = 'connectx6'\n\
        [[hosts]]\nnames = 'n[05,13,21,29,37,45,53,61]'\nefficiency = 0.3\n";
    let expected = ["group:n[05,13,21,29,37,45,53,61] drain"];
    assert_eq!(list_faults(&simulate(scenario, "watch --for 5m --seed 1")), expected);
}
