//! The measuring commands on simulated fabrics, whose true figures are known and do not depend on this machine.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::support::{BINARY, command, fabscope, project, run};

fn answer(arguments: &str) -> Value {
    fabscope(arguments.split(' ').chain(["--format", "json"])).json()
}

fn hosts_of(findings: &[&Value]) -> BTreeSet<String> {
    findings
        .iter()
        .flat_map(|finding| finding["hosts"].as_array().unwrap())
        .map(|host| host.as_str().unwrap().to_owned())
        .collect()
}

fn findings<'a>(answer: &'a Value, id: &str) -> Vec<&'a Value> {
    answer["findings"].as_array().unwrap().iter().filter(|finding| finding["id"] == id).collect()
}

#[test]
fn each_built_in_scenario_gives_what_it_expects_and_no_other_verdict() {
    for name in fabscope::cluster::built_in_scenarios() {
        let text = fs::read_to_string(project(&format!("scenarios/{name}.toml"))).unwrap();
        let scenario: Value = toml::from_str(&text).unwrap();
        let list = |key: &str| scenario[key].as_array().cloned().unwrap_or_default();
        let options: String =
            list("options").iter().map(|word| format!(" {}", word.as_str().unwrap())).collect();
        // The lab writes that file, and the simulation knows its own switches.
        let options = options.replace(" --topology /run/model-cluster/tree/topology.conf", "");
        let answer = answer(&format!("diagnose --simulate {name}{options}"));
        for expected in list("expect") {
            let mut found = findings(&answer, expected["id"].as_str().unwrap());
            found.retain(|finding| expected["metric"].is_null() || finding["metric"] == expected["metric"]);
            found.retain(|finding| {
                expected["cause"].is_null()
                    || finding["causes"].as_array().unwrap().contains(&expected["cause"])
            });
            assert!(!found.is_empty(), "{name} lacks {expected}");
            assert!(
                expected["hosts"].is_null() || hosts_of(&found) == hosts_of(&[&expected]),
                "{name}: {found:?}"
            );
            for key in ["effect_pct", "size_bytes"].into_iter().filter(|key| !expected[key].is_null()) {
                let [value, low, high] = [&found[0][key], &expected[key][0], &expected[key][1]]
                    .map(|number| number.as_f64().unwrap());
                assert!((low..=high).contains(&value), "{name}: {key} is {value}");
            }
        }
        let true_of_any_mix = ["software-verbs-adapter", "mtu-mismatch", "srq-mismatch"].map(Value::from);
        let expected = list("expect")
            .into_iter()
            .flat_map(|expected| [expected["id"].clone(), expected["cause"].clone()]);
        let foreseen: Vec<Value> = expected.chain(list("tolerated")).chain(true_of_any_mix).collect();
        for finding in answer["findings"].as_array().unwrap() {
            assert!(finding["severity"] == "info" || foreseen.contains(&finding["id"]), "{name}: {finding}");
        }
    }
}

#[test]
fn every_measuring_command_gives_the_scenarios_truth() {
    for (arguments, column, truth) in [
        ("pingpong", "latency_us", 1.4 + 4096.0 * 8e-3 / 26.384),
        ("latency", "latency_us", 1.4),
        ("latency --op read", "latency_us", 2.8),
        ("bw", "bandwidth_gbps", 26.384),
        ("bw --bidirectional", "bandwidth_gbps", 2.0 * 26.384),
        ("bw --size 8", "message_rate_mps", 2.0),
        ("connrate", "connections_per_s", 1e6 / (5.0 * 20.0 + 2.8)),
        ("connrate --mode fanout", "message_rate_mps", 2.0),
        ("alltoall", "latency_us", 2.8 + 65536.0 * 8e-3 / 26.384),
    ] {
        let answer = answer(&format!("{arguments} --simulate mixed-penalty -w n01,n02"));
        let rows = answer["results"].as_array().unwrap();
        assert!(!rows.is_empty());
        for row in rows {
            assert!((row[column].as_f64().unwrap() / truth - 1.0).abs() < 0.02, "{arguments}: {row}");
            assert_eq!(row["origin"], "simulated");
        }
    }
}

#[test]
fn pingpong_passes_a_fabric_that_works_however_slowly() {
    fabscope("pingpong --simulate mixed-penalty".split(' ')).exits(0);
    fabscope("pingpong --simulate vendor-broken".split(' ')).exits(1).says("class-broken");
}

#[test]
fn a_straggler_has_the_smallest_share_of_an_exchange() {
    let answer = answer("alltoall --simulate slow-path --repeats 1");
    let from_n01 = answer["results"].as_array().unwrap().iter().filter(|row| row["source"] == "n01");
    let share = |row: &&Value| row["bandwidth_gbps"].as_f64().unwrap();
    assert_eq!(from_n01.min_by(|a, b| share(a).total_cmp(&share(b))).unwrap()["target"], "n04");
}

#[test]
fn pairs_can_be_chosen() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("pairs.txt");
    fs::write(&file, "# rack 1\r\nn01 n03\r\nn05 n02\r\n").unwrap();
    for (which, count) in
        [("all", 10), ("ring", 5), ("star:n02", 4), ("sample:2", 5), (file.to_str().unwrap(), 2)]
    {
        let answer = answer(&format!("pingpong --simulate healthy --pairs {which}"));
        assert_eq!(answer["results"].as_array().unwrap().len(), count, "{which}");
    }
    fabscope("pingpong --simulate healthy --pairs star:n99".split(' '))
        .exits(2)
        .says("n99, which is not among the hosts");
}

#[test]
fn a_large_cluster_takes_no_more_rounds_and_its_slow_hosts_are_found() {
    let folder = tempfile::tempdir().unwrap();
    let scenario = |each: usize| {
        let class = |(letter, adapter)| {
            format!("[[hosts]]\nnames = '{letter}[001-{each:03}]'\nadapter = '{adapter}'\n")
        };
        let faults = "[[hosts]]\nnames = 'a007,b030'\nefficiency = 0.6\n[[paths]]\nbetween = ['connectx2', 'qle7340']\nbandwidth = 0.95";
        let path = folder.path().join(format!("{each}.toml"));
        fs::write(&path, [("a", "connectx2"), ("b", "qle7340")].map(class).concat() + faults).unwrap();
        path.to_str().unwrap().to_owned()
    };
    let rounds = |each| {
        let plan = fabscope(["latency", "--repeats", "1", "--dry-run", "--simulate", &scenario(each)])
            .exits(0)
            .stdout;
        plan.lines()
            .find_map(|line| line.strip_prefix("latency")?.split_whitespace().nth(1)?.parse::<usize>().ok())
            .unwrap()
    };
    assert!(rounds(40) <= 15 && rounds(250) <= 15, "each host has eight partners");
    let answer = answer(&format!("diagnose --simulate {}", scenario(40)));
    assert_eq!(Vec::from_iter(hosts_of(&findings(&answer, "slow-host"))), ["a007", "b030"]);
    assert!((findings(&answer, "cross-vendor-penalty")[0]["effect_pct"].as_f64().unwrap() - 5.0).abs() < 0.5);
}

#[test]
fn without_an_output_folder_no_file_is_left() {
    let folder = tempfile::tempdir().unwrap();
    let mut diagnose = command(BINARY);
    diagnose
        .args(["diagnose", "--simulate", "healthy"])
        .current_dir(&folder)
        .envs(["HOME", "TMPDIR"].map(|name| (name, folder.path())));
    run(&mut diagnose).exits(0).prints("Simulated");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn mistakes_are_refused_with_the_next_step() {
    for (arguments, words) in [
        ("diagnose --simulate mixed", "Choose from: bad-hosts"),
        ("diagnose --simulate healthy -w n09", "its hosts are n[01-05]"),
        ("bw --simulate healthy --exclude n[01-05]", "no host is left"),
        ("bw --simulate healthy --device mlx9", "choose from mlx4_0"),
        ("bw --simulate healthy --transport ud --op read", "UD has no read operation"),
        ("bw --simulate healthy --op write --srq", "use --op send"),
        ("latency --simulate healthy --op atomic --size 4K", "always 8 bytes"),
        ("latency --simulate roce-three-vendors -w n03,n04 --op atomic", "has no atomic operations"),
        ("alltoall --simulate healthy -w n01", "at least two hosts"),
        ("pingpong --hosts=-oProxyCommand=x", "-oProxyCommand"),
        ("pingpong -w n01;reboot", "n01;reboot"),
        ("pingpong -w fabscope://1234@n01:1", "paste the whole line"),
    ] {
        fabscope(arguments.split(' ')).exits(2).says(words);
    }
}
