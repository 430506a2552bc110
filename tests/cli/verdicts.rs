//! Whom `diagnose` blames on simulated fabrics that have switches, rails or many faults.

use std::fs;

use itertools::Itertools;
use serde_json::Value;

use crate::support::fabscope;

const SIXTEEN: &str = "[[hosts]]\nnames = 'n[01-16]'\nadapter = 'connectx6'\n";
const LEAVES: &str =
    "leaves = { leaf1 = 'n[01-04]', leaf2 = 'n[05-08]', leaf3 = 'n[09-12]', leaf4 = 'n[13-16]' }\n";

/// The warnings and errors.
fn serious(scenario: &str, command: &str) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fabric.toml");
    fs::write(&path, scenario).unwrap();
    let ran = fabscope(command.split(' ').chain(["--format", "json", "--simulate", path.to_str().unwrap()]));
    let mut findings = ran.json()["findings"].as_array().unwrap().clone();
    findings.retain(|finding| finding["severity"] != "info");
    ran.exits((!findings.is_empty()).into());
    findings
}

fn words(list: &Value) -> String {
    list.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).join(",")
}

#[track_caller]
fn only(scenario: &str, command: &str, id: &str, says: &str) -> Value {
    let [finding] = &serious(scenario, command)[..] else { panic!("{:#?}", serious(scenario, command)) };
    assert!(finding["id"] == id && finding["summary"].as_str().unwrap().contains(says), "{finding:#}");
    finding.clone()
}

fn tree(speed: &str, cables: &[&str], fault: &str) -> String {
    let cables = cables.iter().map(|at| format!("[[cables]]\nat = '{at}'\n{fault}\n")).join("");
    format!("{SIXTEEN}[tree]\nspeed = '{speed}'\nspines = 4\n{LEAVES}{cables}")
}

#[test]
fn one_cable_is_named_whether_it_is_slow_or_dead() {
    for (fault, id) in [("bandwidth = 0.6", "slow-cable"), ("fault = 'drops'", "cable-broken")] {
        let finding =
            only(&tree("HDR", &["leaf3:22"], fault), "diagnose", id, "from leaf3 port 22 to spine2 port 3");
        assert_eq!(
            (words(&finding["culprits"]), finding["cables"].as_array().unwrap().len()),
            (String::new(), 1)
        );
    }
}

#[test]
fn a_bad_spine_is_one_finding() {
    for (fault, id) in [("bandwidth = 0.4", "slow-cable"), ("fault = 'drops'", "cable-broken")] {
        only(
            &tree("HDR", &["leaf1:21", "leaf2:21", "leaf3:21", "leaf4:21"], fault),
            "diagnose",
            id,
            "through spine1",
        );
    }
}

#[test]
fn without_the_topology_a_slow_cable_leaves_its_pairs_and_no_culprit() {
    let findings = serious(&tree("HDR", &["leaf3:22"], "bandwidth = 0.5"), "diagnose --topology none");
    assert!(!findings.is_empty());
    for finding in findings {
        assert!(words(&finding["culprits"]).is_empty() && finding["pairs"][0].is_array(), "{finding:#}");
    }
}

#[test]
fn uplinks_that_were_built_slower_are_no_fault_until_one_falls_short_of_that() {
    assert_eq!(serious(&tree("EDR", &[], ""), "diagnose"), [Value::Null; 0]);
    only(&tree("EDR", &["leaf2:23"], "bandwidth = 0.5"), "diagnose", "slow-cable", "leaf2 port 23");
}

#[test]
fn one_slow_route_of_many_names_its_switch_and_its_share() {
    let roce = tree("HDR", &["leaf2:23"], "bandwidth = 0.4")
        .replace("[tree]\n", "link_layer = 'Ethernet'\n[tree]\nrouting = 'ecmp'\n");
    for hash in ["flow-label", "queue-pair"] {
        let roce = roce.replace("[tree]\n", &format!("[tree]\nhash = '{hash}'\n"));
        let get_share_pct = |seed: u32| {
            let command = format!("diagnose --seed {seed}");
            let finding = only(&roce, &command, "unequal-routes", "leaf2 (n[05-08]) have 60% less");
            assert!(
                hash != "flow-label" || finding["reproduce"][0].as_str().unwrap().contains("--flow-label")
            );
            finding["summary"].as_str().unwrap()["About ".len()..]
                .split('%')
                .next()
                .unwrap()
                .parse::<u32>()
                .unwrap()
        };
        // Each run samples about 64 connections, of which a quarter are slow.
        let mean_pct = (1..=4).map(get_share_pct).sum::<u32>() / 4;
        assert!((18..=32).contains(&mean_pct), "{hash}: {mean_pct}");
    }
}

#[test]
fn a_few_good_hosts_set_the_level_for_many_slow_ones() {
    let scenario = format!("{SIXTEEN}[[hosts]]\nnames = 'n[01-13]'\nefficiency = 0.4\n");
    let finding = only(&scenario, "diagnose", "slow-group", "13 hosts");
    assert!(words(&finding["culprits"]).ends_with("n13"));
}

#[test]
fn one_pattern_on_two_rails_is_one_finding() {
    let scenario =
        format!("{SIXTEEN}count = 2\n[[paths]]\nbetween = ['n[01-06]', 'n[07-16]']\nbandwidth = 0.5\n");
    let finding = only(&scenario, "diagnose -d all", "slow-path", "between n[01-06] and n[07-16]");
    assert!(words(&finding["evidence"]).contains("2 rails"));
}

#[test]
fn a_rail_that_is_slow_everywhere_is_named_and_drains_no_host() {
    let scenario = format!("{SIXTEEN}count = 3\nrails = {{ 2 = {{ efficiency = 0.4 }} }}\n");
    assert_eq!(
        words(&only(&scenario, "diagnose -d all", "slow-group", "whole rail of mlx5_2:1")["culprits"]),
        ""
    );
}

#[test]
fn with_half_of_a_sampled_survey_dead_those_are_named_and_no_other() {
    let scenario = "[[hosts]]\nnames = 'n[001-120]'\nadapter = 'connectx5'\n\
        [[paths]]\nbetween = ['n[001-060]', 'connectx5']\nfault = 'drops'\n";
    let findings = serious(scenario, "diagnose");
    let mut found = Vec::from_iter(
        findings.iter().map(|finding| format!("{} {}", finding["id"], words(&finding["culprits"]))),
    );
    found.sort();
    assert_eq!(found, Vec::from_iter((1..=60).map(|host| format!("\"host-broken\" n{host:03}"))));
}

#[test]
fn a_link_at_half_the_rate_of_its_twins_fails_the_check_and_their_target() {
    let scenario = format!("{SIXTEEN}[[hosts]]\nnames = 'n03'\nlanes = 2\n");
    only(&scenario, "check", "link-width-degraded", "n03");
    let findings = serious(&scenario, "diagnose --min-bandwidth 85%");
    assert_eq!(words(&findings.iter().find(|it| it["id"] == "below-target").unwrap()["hosts"]), "n03");
}

#[test]
fn generations_a_little_apart_in_latency_raise_no_warning() {
    let newer = "[[hosts]]\nnames = 'm[01-08]'\nadapter = 'connectx6'\npart_id = 4129\nlatency_us = 0.35\n";
    assert_eq!(serious(&format!("{SIXTEEN}{newer}"), "diagnose"), [Value::Null; 0]);
}
