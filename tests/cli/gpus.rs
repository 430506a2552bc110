//! GPU memory and threads on simulated fabrics, and GPU memory in other tools' rows.

use std::fs;

use itertools::Itertools;
use serde_json::Value;

use crate::support::{BINARY, Ran, command, fabscope, project, run_with_input};

const DIAGNOSE: &str = "diagnose --memory gpu";

/// Six hosts with GPUs, and then changes to some of them.
fn cluster(changes: &[(&str, &str)]) -> String {
    let entries = [("n[1-6]", "adapter = 'connectx6'\ngpudirect = 'dmabuf'")].iter().chain(changes);
    entries.map(|(names, settings)| format!("[[hosts]]\nnames = '{names}'\n{settings}\n")).join("")
}

fn simulate(scenario: &str, words: &str) -> Ran {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, scenario).unwrap();
    fabscope(words.split(' ').chain(["--format", "json", "--simulate", file.path().to_str().unwrap()]))
}

/// Each warning and error as its id, its hosts and its culprits.
fn verdicts(ran: &Ran) -> Vec<String> {
    let names = |list: &Value| list.as_array().unwrap().iter().map(|name| name.as_str().unwrap()).join(",");
    let answer = ran.json();
    let serious = answer["findings"].as_array().unwrap().iter().filter(|it| it["severity"] != "info");
    let line = |it: &Value| {
        format!("{} {} [{}]", it["id"].as_str().unwrap(), names(&it["hosts"]), names(&it["culprits"]))
    };
    let lines = serious.map(line).sorted().collect_vec();
    assert_eq!(ran.status, Some((!lines.is_empty()).into()), "{lines:?}");
    lines
}

#[test]
fn a_slow_way_to_the_gpu_is_told_from_a_slow_host_and_a_slow_fabric() {
    let slow = |host: usize| format!("slow-gpu-path n{host} [n{host}]");
    let (half, all) = ("gpu_bandwidth = 0.5", "slow-gpu-path n1,n2,n3,n4,n5,n6 []".to_owned());
    let path = "[[paths]]\nbetween = ['n1', 'n2']\nbandwidth = 0.6";
    for (changes, expected) in [
        (vec![], vec![]),
        (vec![("n[1-6]", "gpu_bandwidth = 0.87")], vec![]),
        (vec![("n2", "gpu_bandwidth = 0.85")], vec![slow(2)]),
        (vec![("n2", half), ("n5", "gpu_bandwidth = 0.2")], vec![slow(2), slow(5)]),
        (vec![("n[1-4]", half)], (1..=4).map(slow).collect()),
        (vec![("n[1-6]", half)], vec![all]),
        (vec![("n3", "efficiency = 0.5")], vec!["slow-host n3 [n3]".to_owned()]),
        (vec![("n3", "efficiency = 0.5"), ("n3", half)], vec![slow(3), "slow-host n3 [n3]".to_owned()]),
        (vec![("n[1-6]", "efficiency = 0.4")], vec!["slow-fabric n1,n2,n3,n4,n5,n6 []".to_owned()]),
        (vec![("n1", half), ("n1", path)], vec![slow(1), "slow-path n1,n2 []".to_owned()]),
    ] {
        assert_eq!(verdicts(&simulate(&cluster(&changes), DIAGNOSE)), expected, "{changes:?}");
    }
}

#[test]
fn a_class_whose_gpus_are_slow_is_no_slow_class_and_one_rail_is_named_as_such() {
    let others = "[[hosts]]\nnames = 'x[1-3]'\nadapter = 'connectx6'\npart_id = 4129\ngpudirect = 'peermem'\ngpu_bandwidth = 0.5";
    let found = verdicts(&simulate(&(cluster(&[]) + others), DIAGNOSE));
    assert_eq!(found, ["slow-gpu-path x1,x2,x3 []"]);

    let rails = cluster(&[("n[1-6]", "count = 2"), ("n4", "rails = { 1 = { gpu_bandwidth = 0.3 } }")]);
    let answer = simulate(&rails, "diagnose --quick --memory gpu -d all").json();
    let finding = &answer["findings"][0];
    assert_eq!(finding["devices"][0], "n4:mlx5_1:1", "{finding:#}");
    assert!((finding["effect_pct"].as_f64().unwrap() - 70.0).abs() < 1.0, "{finding:#}");
    assert!(finding["reproduce"][0].as_str().unwrap().contains("--memory gpu"));
    assert_eq!(verdicts(&simulate(&rails, "diagnose --quick --gpu 0 -d all")), [""; 0]);
}

#[test]
fn what_host_memory_shows_of_classes_is_not_told_again() {
    let mixed = fs::read_to_string(project("scenarios/mixed-penalty.toml")).unwrap();
    let mixed = mixed + "[[hosts]]\nnames = 'n[01-06]'\ngpudirect = 'dmabuf'";
    assert_eq!(verdicts(&simulate(&mixed, DIAGNOSE)), verdicts(&simulate(&mixed, "diagnose")));
}

#[test]
fn a_gpu_that_cannot_be_used_does_not_condemn_the_fabric() {
    for (settings, says) in [
        ("gpudirect = 'unusable'", "modprobe nvidia-peermem"),
        ("gpudirect = 'blocked'", "although host memory works"),
        ("gpudirect = 'none'", "no GPU is on its PCI bus"),
        ("gpu_vendor = 0x1002", "from AMD"),
    ] {
        for link in ["link_layer = 'InfiniBand'", "link_layer = 'Ethernet'"] {
            let ran = simulate(&cluster(&[("n[1-6]", link), ("n3", settings)]), DIAGNOSE).prints(says);
            assert_eq!(verdicts(&ran), ["gpudirect-unavailable n3 [n3]"], "{settings} {link}");
        }
    }
    let unusable = cluster(&[("n3", "gpudirect = 'unusable'")]);
    assert_eq!(verdicts(&simulate(&unusable, "bw --memory gpu")), ["gpudirect-unavailable n3 [n3]"]);
    assert_eq!(verdicts(&simulate(&unusable, "diagnose")), [""; 0]);
}

#[test]
fn what_no_host_could_do_is_refused_at_once() {
    let refused = |settings, words| simulate(&cluster(&[("n[1-6]", settings)]), words).exits(2);
    refused("gpu_vendor = 0x1002", DIAGNOSE).says("from AMD");
    refused("gpudirect = 'none'", "bw --memory gpu --dry-run").says("no GPU");
    refused("", "bw --gpu 1").says("1 NVIDIA GPU, and no GPU 1");
    refused("", "latency --op write --memory gpu").says("use --op send");
    refused("", "bw --gpu 0 --memory host").says("leave out --memory host");
}

#[test]
fn perftest_rows_in_both_memories_name_the_host_and_gpu_rows_alone_leave_it_open() {
    let judged = |hosts: usize, memories: &[&str]| {
        let rows = (1..=hosts).array_combinations().cartesian_product(memories).map(|([a, b], &memory)| {
            let gbps = if memory == "gpu" && (a == 2 || b == 2) { 80 } else { 190 + a };
            format!("bw,write,perftest,n{a},n{b},65536,{memory},{gbps}\n")
        });
        let head = "test,operation,origin,source,target,size_bytes,memory,bandwidth_gbps\n".to_owned();
        run_with_input(
            command(BINARY).args(["diff", "-", "--format", "json"]),
            head + &rows.collect::<String>(),
        )
    };
    assert_eq!(verdicts(&judged(4, &["host", "gpu"])), ["slow-gpu-path n2 [n2]"]);
    assert_eq!(verdicts(&judged(2, &["host", "gpu"])), ["slow-gpu-path n1,n2 []"]);
    assert_eq!(verdicts(&judged(4, &["gpu"]).prints("Only GPU memory was measured")), ["slow-host n2 [n2]"]);
}

#[test]
fn the_leads_come_from_the_saved_inventory() {
    let mut saved = simulate(&cluster(&[("n2", "gpu_bandwidth = 0.5")]), DIAGNOSE).json();
    let host = &mut saved["hosts"][1];
    (host["adapters"][0]["iommu"], host["adapters"][0]["numa_node"]) = ("DMA-FQ".into(), 0.into());
    host["system"]["gpus"][0]["numa_node"] = 1.into();
    host["system"]["gpus"][0]["pci_bridges"] = vec!["pci0000:80"].into();
    let again = run_with_input(command(BINARY).args(["diff", "-", "--format", "json"]), saved.to_string());
    let again =
        again.prints("On n2, the GPU is on another socket").prints("On n2, the IOMMU translates").json();
    assert!(again["findings"][0]["fix"].as_str().unwrap().contains("nearest to each GPU"));
    assert_eq!(again["findings"][0]["causes"][0], "iommu-translating");
}

#[test]
fn threads_add_their_rates_up_to_what_the_adapter_and_the_link_carry() {
    let scenario = cluster(&[("n[1-6]", "core_rate = 2.0")]);
    for (words, column, truth) in [
        ("--size 8", "message_rate_mps", 2.0),
        ("--size 8 --threads 2", "message_rate_mps", 4.0),
        ("--size 8 --threads 8", "message_rate_mps", 6.0),
        ("--threads 4", "bandwidth_gbps", 194.0),
        ("--threads 4 --bidirectional", "bandwidth_gbps", 388.0),
    ] {
        let answer = simulate(&scenario, &format!("bw -w n1,n2 {words}")).json();
        let row = &answer["results"][0];
        assert!((row[column].as_f64().unwrap() / truth - 1.0).abs() < 0.03, "{words}: {row}");
        assert_eq!(row["threads"].is_null(), !words.contains("--threads"));
    }
}
