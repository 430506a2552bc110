//! What a finding says, and whether its commands do what it promises.

use std::fs;

use crate::support::{BINARY, Ran, command, fabscope, run, run_with_input};

fn line(words: &str) -> Ran {
    fabscope(words.split(' '))
}

fn own_commands(ran: &Ran) -> Vec<&str> {
    let lines = ran.stdout.lines().map(str::trim).filter(|line| line.contains(" -w "));
    lines.filter_map(|line| line.strip_prefix("fabscope ")).collect()
}

#[test]
fn the_commands_of_a_simulated_finding_run_on_its_fabric() {
    for scenario in ["mixed-penalty", "many-peers", "slow-path", "bad-hosts", "silent-faults"] {
        let ran = line(&format!("diagnose -v --simulate {scenario}"));
        assert!(!own_commands(&ran).is_empty(), "{}", ran.stdout);
        for words in own_commands(&ran) {
            assert!(words.contains(&format!("--simulate {scenario}")), "{words}");
            // Whether two hosts alone show the fault depends on their link rate, so only a usage error is wrong.
            let ran = line(words);
            let always_shows = ["many-peers", "silent-faults"].contains(&scenario);
            assert!(
                ran.status == Some(1) || (ran.status == Some(0) && !always_shows),
                "{words}: {}",
                ran.stderr
            );
        }
    }
}

#[test]
fn the_command_keeps_the_port_and_service_level_that_were_chosen() {
    let ran = line("diagnose --simulate one-bad-rail --device mlx5_2 --sl 3 -v");
    let words = own_commands(&ran)[0];
    assert!(words.contains("n03=mlx5_2:1") && words.contains("--sl 3"), "{words}");
    let again = line(&format!("{words} --format json")).json();
    assert!(again["results"][0]["bandwidth_gbps"].as_f64().unwrap() < 30.0);
}

#[test]
fn simulated_rows_without_their_scenario_send_nobody_to_real_hosts() {
    let csv = line("bw --simulate slow-path").stdout;
    let ran = run_with_input(command(BINARY).args(["diff", "-v", "-"]), csv).prints("[slow-path]");
    assert!(own_commands(&ran).is_empty() && !ran.stdout.contains("unnamed"), "{}", ran.stdout);
}

#[test]
fn corruption_is_not_left_to_tools_that_would_miss_it() {
    let answer = line("diagnose --simulate silent-faults --format json").json();
    let corruption =
        answer["findings"].as_array().unwrap().iter().find(|f| f["id"] == "data-corruption").unwrap();
    assert_eq!(corruption["reproduce"].as_array().unwrap().len(), 1);
}

#[test]
fn each_simulated_finding_says_so_once_and_repeats_nothing() {
    let text = line("diagnose --simulate mixed-penalty --quiet -v").stdout;
    assert_eq!(text.matches("[simulated]").count(), text.matches("\nwarning ").count(), "{text}");
    assert_eq!(text.matches("--groups FILE").count(), 1, "{text}");
    assert!(!text.contains("simulated send"), "{text}");
    let open = line("diagnose --simulate large-messages -v").prints("[inconclusive]").stdout;
    assert_eq!(open.matches("Mixed pairs measure").count(), 2, "{open}");
}

#[test]
fn a_connection_rate_is_called_that() {
    line("connrate --simulate slower-vendor --format table").prints("% lower connection rate than Mellanox");
}

#[test]
fn a_sweep_of_exchanges_gives_the_ranks_of_every_set() {
    let folder = tempfile::tempdir().unwrap();
    let words = "alltoall --simulate mixed-penalty --size 1K,4K --plot a.svg";
    run(command(BINARY).current_dir(&folder).args(words.split(' ')));
    assert!(fs::read_to_string(folder.path().join("a.svg")).unwrap().contains("3/6"));
}

#[test]
fn an_option_that_can_do_nothing_is_refused_before_any_traffic() {
    assert_eq!(
        line("diagnose --simulate slow-path --by vender").exits(2).says("model, vendor or firmware").stdout,
        ""
    );
    let with_input =
        |words: &str, input| run_with_input(command(BINARY).args(words.split(' ')), input).exits(2);
    let other_test = line("latency --simulate healthy").stdout;
    assert_eq!(
        with_input("bw --simulate healthy --baseline -", other_test).says("nothing was compared").stdout,
        ""
    );
    assert_eq!(
        with_input("bw --simulate healthy --groups -", "x1,leaf1\n".into())
            .says("lists none of the hosts")
            .stdout,
        ""
    );
}

#[test]
fn a_harmless_option_that_does_nothing_is_warned_of() {
    for option in ["--exclude n99", "--cpu 999", "--read-depth 2", "--traffic-class 8", "--rails-at-once"] {
        let name = option.split(' ').next().unwrap();
        line(&format!("bw --simulate healthy --dry-run {option}"))
            .exits(0)
            .says(&format!("{name} does nothing"));
    }
}

#[test]
fn the_command_keeps_every_option_that_shaped_the_traffic() {
    let options = "--mtu 256 --no-inline --no-relaxed-ordering --timeout 2s --parallel 1 --iters 50";
    for (test, scenario) in [
        ("bw --qps 2 --bidirectional", "slow-path"),
        ("bw --size 8M --qps 2 --bidirectional", "large-messages"),
    ] {
        let ran = line(&format!("{test} --simulate {scenario} {options} --format table")).exits(1);
        let words = own_commands(&ran)[0];
        assert!(words.contains("--qps 2 --bidirectional") && words.ends_with(options), "{words}");
    }
}

fn diagnose_four_hosts(all: &str, last: &str) -> Ran {
    let hosts =
        |names, more| format!("[[hosts]]\nnames = [\"{names}\"]\nadapter = \"connectx5\"\n{all}\n{more}\n");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, hosts("n[1-3]", "") + &hosts("n4", last)).unwrap();
    run(command(BINARY).args(["diagnose", "--simulate"]).arg(file.path()))
}

#[test]
fn a_cable_is_suspected_for_lost_bandwidth_and_not_for_a_delay() {
    diagnose_four_hosts("", "efficiency = 0.5").prints("swap its cable");
    diagnose_four_hosts("", "latency_us = 1.5").prints("points to the host before its cable");
}

#[test]
fn a_fabric_that_is_slow_all_over_is_not_called_healthy() {
    diagnose_four_hosts("efficiency = 0.4", "")
        .exits(1)
        .prints("[slow-fabric]")
        .prints("only 40% of the write bandwidth");
    diagnose_four_hosts("efficiency = 0.78", "")
        .exits(0)
        .prints("but bandwidth is only 7")
        .prints("relaxed ordering");
    diagnose_four_hosts("", "").exits(0).prints("Nothing wrong found");
}

#[test]
fn a_report_gives_each_fault_with_its_cost_and_its_fix_once() {
    let saved = line("diagnose --simulate bad-hosts --format json").stdout;
    let text = run_with_input(command(BINARY).args(["report", "-"]), saved).stdout;
    let verdict = text.split_once("## Evidence").unwrap().0;
    assert!(verdict.contains("75% less") && verdict.contains("50% less"), "{verdict}");
    assert_eq!(verdict.matches("ibportstate").count(), 1, "{verdict}");
}
