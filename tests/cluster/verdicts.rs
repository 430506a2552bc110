//! `diagnose` on clusters with known faults. Verdicts on speed are tested on the simulation, which keeps no time.

use crate::lab::{Answer, like_hosts, on_model, scenario};

fn diagnose(scenario: &str, options: &str) -> Option<Answer> {
    Some(on_model(scenario, &format!("keep run fabscope diagnose -w $HOSTS {options}"))?.kept("run", 1))
}

#[test]
fn a_mixed_cluster_is_measured_whole_and_its_saved_run_gives_the_same_answer() {
    let script =
        "keep run fabscope diagnose -w $HOSTS -o saved; keep again fabscope diff saved; ls saved >files";
    let Some(lab) = on_model(&scenario("mixed-penalty"), script) else { return };
    let (run, again) = (lab.passed("run"), lab.kept("again", 1));
    assert_eq!(run.measured_pairs().len(), 15);
    assert_eq!(run.values("source_model"), ["ConnectX-2", "QLE7340"]);
    assert_eq!(run.hosts_with("vendor-mix").len(), 6);
    assert!(run.0["comparisons"][0]["interval_pct"].is_array());
    assert_eq!((&run.0["findings"], &run.0["comparisons"]), (&again.0["findings"], &again.0["comparisons"]));
    assert_eq!(lab.file("files"), "findings.json\ninventory.json\npairs.csv\nreport.html\nresults.csv\n");
}

#[test]
fn the_perftest_commands_of_a_finding_run_as_they_are_printed() {
    // The finding comes from a simulation of the same hosts, so that it does not depend on this machine's timing.
    let hosts = like_hosts(4, "[[hosts]]\nnames = ['n02']\nlatency_us = 9");
    let script = "keep run fabscope latency --op read --simulate scenario.toml";
    let Some(simulated) = on_model(&hosts, script) else { return };
    let lines = simulated.kept("run", 1).0["findings"][0]["perftest"].take();
    let lines: Vec<String> = serde_json::from_value(lines).unwrap();
    let Some(lab) = on_model(&hosts, &format!("{}\nwait", lines.join("\n"))) else { return };
    let is_result = |line: &&str| line.split_whitespace().take(2).eq(["2", "10000"]);
    assert_eq!(lab.ran.stdout.lines().filter(is_result).count(), 2, "{}", lab.ran.stdout);
}

#[test]
fn one_vendor_broken_is_not_blamed_on_mixing() {
    let Some(answer) = diagnose(&scenario("vendor-broken"), "--quick") else { return };
    assert_eq!(answer.faults(), ["class-broken n03,n04"]);
    assert_eq!(answer.measured_pairs(), ["n01-n02"]);
    answer.mentions("class-broken", "ibv_rc_pingpong -d qib0");
}

#[test]
fn two_generations_fail_together_and_only_with_an_srq() {
    let Some(answer) = diagnose(&scenario("two-generations"), "--quick") else { return };
    assert_eq!(answer.faults(), ["mix-broken n01,n02,n03,n04"]);
    answer.mentions("mix-broken", "event 3, QP_ACCESS_ERR");
    answer.mentions("mix-broken", "--srq");
    assert_eq!(answer.measured_pairs().len(), 6);
}

#[test]
fn the_size_that_hangs_is_found() {
    let Some(answer) = diagnose(&scenario("large-messages"), "--quick") else { return };
    assert_eq!(answer.faults(), ["hang-at-large-size n01,n02,n03,n04"]);
    assert_eq!(answer.findings("hang-at-large-size")[0]["size_bytes"], 2 << 20);
}

#[test]
fn faults_that_only_traffic_shows_are_told_apart() {
    let Some(answer) = diagnose(&scenario("silent-faults"), "--quick") else { return };
    assert_eq!(answer.faults(), ["data-corruption n01,n02", "path-mtu-black-hole n04"]);
    answer.mentions("path-mtu-black-hole", "above 1024 bytes");
}

#[test]
fn a_path_that_drops_one_way_is_blamed_and_its_hosts_are_not() {
    let one_way = like_hosts(4, "[[paths]]\nbetween = ['n03', 'n01']\nfault = 'drops'\none_way = true");
    let Some(answer) = diagnose(&one_way, "--quick") else { return };
    assert_eq!(answer.faults(), ["path-broken n01,n03"]);
}

#[test]
fn unequal_adapters_agree_before_they_connect() {
    for name in ["unequal-capabilities", "roce-three-vendors"] {
        let Some(answer) = diagnose(&scenario(name), "--quick") else { return };
        assert_eq!((answer.faults(), answer.measured_pairs().len()), (vec![], 15), "{name}");
        assert_eq!(answer.values("status"), ["ok", "unsupported"]);
    }
}

#[test]
fn rails_are_matched_whatever_their_names() {
    let script = "keep run fabscope pingpong -w $HOSTS --device all --rails-at-once";
    let Some(lab) = on_model(&scenario("one-bad-rail"), script) else { return };
    assert_eq!(lab.passed("run").rows().len(), 3 * 6);
}

#[test]
fn what_other_programs_would_trip_over_is_told_and_no_row_fails() {
    let hosts = "[[hosts]]\nnames = ['n01', 'n02']\nadapter = 'connectx5'\nlink_layer = 'Ethernet'\ncount = 2\n\
        [[hosts]]\nnames = ['n02']\ngid_index = 5\nrails = { 0 = { device = 'mlx5_1' }, 1 = { device = 'mlx5_0' } }";
    let script = "NCCL_IB_GID_INDEX=3 keep run fabscope diagnose -w $HOSTS --quick";
    let Some(lab) = on_model(hosts, script) else { return };
    let answer = lab.passed("run");
    assert_eq!(answer.hosts_with("gid-index-drift"), ["n02"]);
    assert_eq!(answer.hosts_with("rail-order-mismatch"), ["n02"]);
    answer.mentions("default-gid-fails", "chose GID index 5");
}

#[test]
fn each_unusable_host_costs_only_itself() {
    let Some(answer) = diagnose(&scenario("unusable-hosts"), "--quick --connect-timeout 8s") else { return };
    assert_eq!(answer.hosts_with("host-unreachable"), ["n04", "n05"]);
    for (id, host) in [
        ("host-busy", "n09"),
        ("memlock-low", "n06"),
        ("uverbs-inaccessible", "n07"),
        ("no-subnet-manager", "n08"),
    ] {
        assert_eq!(answer.hosts_with(id), [host], "{id}");
    }
    assert_eq!(answer.measured_pairs(), ["n01-n02", "n01-n03", "n01-n06", "n02-n03", "n02-n06", "n03-n06"]);
}
