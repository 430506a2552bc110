//! Trees of switches: the simulation against the lab's OpenSM, and the topology that agents read there.

use std::collections::{BTreeMap, HashMap};
use std::fs;

use itertools::Itertools;
use serde_json::Value;

use crate::lab::{like_hosts, on_model, scenario};
use crate::support::{self, fabscope, has_tools};

/// Leaves of unequal sizes, out of the order of their names. Each slow cable has a rate of its own, which shows the routes.
const UNEVEN: &str = "[tree]\nspeed = 'FDR'\nspines = 2\nuplinks = 2\nhop_us = 0.3\n[tree.leaves]\n\
    west = ['n02', 'n01']\neast = ['n03', 'n04', 'n05', 'n06', 'n07']\nnorth = ['n08', 'n09', 'n10']\n\
    [[cables]]\nat = 'north:22'\ndown = true\n";

fn has_switch_tools() -> bool {
    has_tools(&["ibsim", "opensm", "ibnetdiscover"])
}

fn uneven() -> String {
    let ends = ["west", "east", "north"].into_iter().cartesian_product(21..=24);
    let slow = |((leaf, port), step)| {
        format!("[[cables]]\nat = '{leaf}:{port}'\nbandwidth = {}\n", 0.9f64.powi(step))
    };
    like_hosts(10, UNEVEN) + &ends.zip(1..).map(slow).join("")
}

/// By source and target. A pair that failed has no figure.
fn simulated(file: &str, test: &str, column: &str) -> HashMap<[String; 2], Option<f64>> {
    let hosts = fabscope(["check", "--simulate", file, "--format", "json"]).json()["hosts"].clone();
    let names = hosts.as_array().unwrap().iter().map(|host| host["name"].as_str().unwrap());
    let mut figures = HashMap::new();
    for pairs in [names.clone().join(","), names.rev().join(",")] {
        let options = ["-w", &pairs, "--parallel", "1", "--repeats", "1", "--format", "json"];
        for row in fabscope([test, "--simulate", file].into_iter().chain(options)).json()["results"]
            .as_array()
            .unwrap()
        {
            figures.insert(
                ["source", "target"].map(|end| row[end].as_str().unwrap().to_owned()),
                row[column].as_f64(),
            );
        }
    }
    figures
}

#[test]
fn the_simulation_gives_the_labs_truth_for_every_pair() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tree.toml").display().to_string();
    let named = ["tree-bad-cables", "tree-dead-cable", "tree-penalty", "tree-slow-cable"].map(scenario);
    for text in named.into_iter().chain([uneven()]) {
        let Some(mut lab) = support::model_cluster().filter(|_| has_switch_tools()) else { return };
        fs::write(&file, &text).unwrap();
        let table = support::run(lab.arg(&file)).exits(0).stdout;
        let rows: Vec<HashMap<String, String>> =
            csv::Reader::from_reader(table.as_bytes()).deserialize().try_collect().unwrap();
        let truth: HashMap<_, _> =
            rows.iter().map(|row| ([row["source"].clone(), row["target"].clone()], row)).collect();
        for (test, column) in [("bw", "bandwidth_gbps"), ("latency", "latency_us")] {
            let figures = simulated(&file, test, column);
            assert_eq!(figures.len(), truth.len());
            for (pair @ [source, target], figure) in &figures {
                let is_cut = [pair, &[target.clone(), source.clone()]]
                    .iter()
                    .any(|way| truth[*way]["fault"] == "drops");
                let ratio = figure.map(|figure| figure / truth[pair][column].parse::<f64>().unwrap());
                let agrees = ratio.map_or(is_cut, |ratio| !is_cut && (ratio - 1.0).abs() < 0.025);
                assert!(agrees, "{figure:?} against {:?} in\n{text}", truth[pair]);
            }
        }
    }
}

/// Each switch's value of a field, by its name.
fn of_switches<'a>(topology: &'a Value, field: &str) -> BTreeMap<&'a str, &'a Value> {
    let switches = topology["switches"].as_array().unwrap().iter();
    switches
        .map(|it| (it["name"].as_str().unwrap(), &it[field]))
        .filter(|(_, value)| !value.is_null())
        .collect()
}

#[test]
fn agents_read_the_cabling_the_tables_that_are_needed_and_the_counters() {
    let text = scenario("tree-bad-cables") + "[[hosts]]\nnames = ['n01']\ndenied = ['umad']";
    let script = "keep run fabscope diagnose --quick -w n01,n04";
    let Some(lab) = has_switch_tools().then(|| on_model(&text, script)).flatten() else { return };
    let topology = &lab.passed("run").0["topology"];
    assert_eq!(topology["cables"].as_array().unwrap().len(), 9 + 9);
    assert_eq!(of_switches(topology, "table").into_keys().collect_vec(), ["leaf1", "leaf2", "spine1"]);
    let counters = of_switches(topology, "counters");
    let readings = |switch, port| {
        ["first", "second"].map(|it| counters[switch][port][it]["SymbolErrorCounter"].as_u64())
    };
    assert_eq!(readings("leaf2", "22"), [Some(7); 2]);
    assert!(matches!(readings("spine1", "3"), [first, second] if second > first));
    // The lab's data counters do not count its traffic, so the probe that reads them decides nothing.
    let rounds = of_switches(topology, "data_counters")["leaf1"].as_object().unwrap();
    assert!(rounds.values().next().unwrap()["21"]["sent_bytes"].is_u64(), "{rounds:?}");
    assert_eq!(topology["routing"], "unknown");
}

#[test]
fn a_tool_that_fails_costs_only_the_topology_and_slurm_stands_in() {
    let script = r#"
        printf '#!/bin/sh\necho "no way" >&2; exit 255\n' >/run/model-cluster/bin/ibnetdiscover
        printf '#!/bin/sh\ncat /run/model-cluster/tree/topology.conf\n' >bin/scontrol; chmod +x bin/scontrol
        keep run fabscope diagnose --quick -w n01,n02"#;
    let Some(lab) = has_switch_tools().then(|| on_model(&scenario("tree-healthy"), script)).flatten() else {
        return;
    };
    let run = lab.passed("run").0;
    assert_eq!(run["topology"]["placements"].as_array().unwrap().len(), 6);
    assert!(run.to_string().contains("ibnetdiscover on n01 failed (no way)"));
}

#[test]
fn on_ethernet_the_hosts_name_their_switches_by_lldp() {
    let script = r#"
        printf '#!/bin/sh\nexit 1\n' >bin/scontrol
        cat >/run/model-cluster/bin/lldpctl <<'END'
#!/bin/sh
echo '{"lldp": {"interface": {"eth0": {"chassis": {"above-'$(hostname)'": {"id": {"type": "local", "value": "1"}}},
    "port": {"id": {"type": "ifname", "value": "swp7"}}}}}}'
END
        chmod +x bin/scontrol /run/model-cluster/bin/lldpctl
        keep run env SLURM_CONF="$PWD/slurm.conf" fabscope diagnose --quick -w n01,n02"#;
    let Some(lab) = on_model(&like_hosts(2, "link_layer = 'Ethernet'"), script) else { return };
    let topology = &lab.passed("run").0["topology"];
    assert_eq!(of_switches(topology, "name").into_keys().collect_vec(), ["above-n01", "above-n02"]);
    assert_eq!(topology["placements"][1]["port"], "swp7");
}

#[test]
fn bisection_sends_across_the_switches_all_at_once_although_the_hosts_share_cores() {
    let script = "keep run fabscope bisection -w $HOSTS --repeats 2 --duration 100ms";
    let Some(lab) = has_switch_tools().then(|| on_model(&scenario("tree-healthy"), script)).flatten() else {
        return;
    };
    let run = lab.passed("run").0;
    let figures = &run["bisections"][0];
    assert_eq!([&figures["streams"], &figures["pairings"]], [6, 2]);
    assert_eq!((figures["bound"].as_str(), figures["shares_cores"].as_bool()), (Some("routes"), Some(true)));
    assert_eq!(figures["switches"].as_array().unwrap().iter().map(|it| &it["hosts"]).collect_vec(), [3, 3]);
    assert!(figures["idle"]["median_us"].is_f64() && figures["loaded"]["median_us"].is_f64());
}

#[test]
fn a_dead_route_fails_again_on_its_flow_label_and_on_no_label_that_passed() {
    let text = scenario("tree-roce-one-route").replace("bandwidth = 0.1", "fault = 'drops'");
    let script = r#"
        keep run fabscope pingpong -w n01,n03 --repeats 8 --seed 1 --timeout 1s
        for status in failed ok; do
            label=$(jq "first(.results[] | select(.status == \"$status\")).flow_label" run.json)
            keep $status fabscope pingpong -w n01,n03 --repeats 2 --flow-label $label --timeout 1s
        done"#;
    let Some(lab) = has_tools(&["jq"]).then(|| on_model(&text, script)).flatten() else { return };
    assert_eq!(lab.kept("failed", 1).values("status"), ["failed"]);
    assert_eq!(lab.passed("ok").values("status"), ["ok"]);
}
