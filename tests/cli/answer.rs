//! The forms of the answer: one screen, the work list, grades, and the lines for cron, Slurm and Prometheus.

use std::collections::HashMap;

use crate::support::{BINARY, Folder, command, fabscope, has_tools, run, run_with_input};

/// Twelve hosts with a narrow link each, one with a slow slot, and one that is slow for no visible reason.
const MANY: &str = r#"hosts = [
    { names = "n[001-200]", adapter = "connectx3" },
    { names = "n[011-022]", lanes = 1 },
    { names = "n050", pcie_now = [3, 4] },
    { names = "n150", efficiency = 0.6 },
]"#;

fn simulated(scenario: &str, words: &str) -> crate::support::Ran {
    fabscope(["diagnose", "--simulate", scenario].into_iter().chain(words.split_whitespace()))
}

fn records(csv: &str) -> Vec<HashMap<String, String>> {
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
}

fn cells(records: &[HashMap<String, String>], columns: &str) -> Vec<String> {
    let line = |record: &HashMap<_, String>| {
        columns.split(' ').map(|name| &*record[name]).collect::<Vec<_>>().join("|")
    };
    records.iter().map(line).collect()
}

#[test]
fn every_scenario_fits_a_screen_and_begins_with_its_verdict() {
    for name in fabscope::cluster::built_in_scenarios() {
        let ran =
            run(command(BINARY).env("COLUMNS", "80").args(["diagnose", "--simulate", name, "-d", "all"]));
        let lines: Vec<_> = ran.stdout.lines().collect();
        assert!(lines.len() <= 50, "{name}: {} lines", lines.len());
        assert!(lines[2].starts_with(if ran.status == Some(0) { "No" } else { "Found" }), "{}", ran.stdout);
    }
}

#[test]
fn like_faults_fold_and_hide_no_other_culprit() {
    let folder = Folder::with(&[("many.toml", MANY)]);
    let ran = folder.run("diagnose --simulate many.toml --quick").exits(1);
    assert!(ran.stdout.lines().count() <= 50, "{}", ran.stdout);
    let at = |words: &str| ran.stdout.find(words).unwrap_or_else(|| panic!("no {words} in {}", ran.stdout));
    assert!(
        at("[link-width-degraded]") < at("n050 (mlx4_0:1) has")
            && at("n050 (mlx4_0:1) has") < at("n150 (mlx4_0:1) has")
    );
    ran.prints("14 hosts are at fault: n[011-022,050,150].").prints("11 more hosts");
}

#[test]
fn a_cause_sits_under_its_effect() {
    simulated("bad-hosts", "")
        .exits(1)
        .prints("[slow-host] Cause: The link uses 1 of its 4 lanes [link-width-degraded]");
    simulated("tree-bad-cables", "")
        .exits(1)
        .prints("Cause: The cable from leaf1 port 23 to spine3 port 1 runs at 1X");
}

#[test]
fn less_bandwidth_has_a_minus_sign_and_mixing_one_figure() {
    let ran = simulated("mixed-penalty", "-v").exits(1).prints("effect of mixing +10.8% -10.9%");
    assert!(!ran.stdout.contains("points"));
}

#[test]
fn the_work_list_has_a_line_for_each_thing_with_its_own_fix() {
    let actions = records(&simulated("bad-hosts", "--table actions").exits(1).stdout);
    assert_eq!(
        cells(&actions, "host device pci_address findings"),
        [
            "n02|mlx4_0:1|0000:04:00.0|slow-host link-width-degraded",
            "n04|mlx4_0:1|0000:04:00.0|slow-host pcie-width-degraded",
            "n05|mlx4_0:1|0000:04:00.0|physical-errors",
            "n06|||cpu-governor-powersave",
            "n06|mlx4_0|0000:04:00.0|firmware-skew",
        ]
    );
    assert!(
        actions[0]["confirm"].contains("fabscope bw -w") && actions[0]["confirm"].contains("about 51.9 Gb/s")
    );
    let of_cables = records(&simulated("tree-slow-cable", "--table actions").exits(1).stdout);
    assert_eq!(cells(&of_cables, "host switch port far_switch far_port"), ["|leaf2|22|spine2|2"]);

    let rails = r#"hosts = [{ names = "n[1-6]", adapter = "connectx5", count = 2 },
        { names = "n2", rails = { 0 = { lanes = 1 } } }, { names = "n3", rails = { 1 = { lanes = 1 } } }]"#;
    let actions =
        records(&Folder::with(&[("s.toml", rails)]).run("check --simulate s.toml --table actions").stdout);
    assert_eq!(cells(&actions, "host device"), ["n2|mlx5_0:1", "n3|mlx5_1:1"]);
    assert!(actions[1]["action"].contains("-C mlx5_1") && !actions[1]["action"].contains("adapt"));
}

#[test]
fn grades_fail_culprits_and_unknowns_and_pass_bystanders() {
    let failed = |scenario| {
        let grades = records(&simulated(scenario, "--table grades").stdout);
        let all = grades.len();
        let failed: Vec<_> = grades.into_iter().filter(|grade| grade["result"] == "fail").collect();
        (cells(&failed, "host").join(" "), all)
    };
    assert_eq!(failed("bad-hosts"), ("n02 n04 n05 n06".to_owned(), 7));
    assert_eq!(failed("tree-slow-cable"), (String::new(), 9));
    assert_eq!(failed("vendor-broken").0, "n03 n04");
    assert_eq!(failed("unusable-hosts").0, "n04 n05 n06 n07 n08 n09");
}

#[test]
fn the_brief_form_is_silent_or_has_a_line_for_each_fault() {
    let quiet = Folder::with(&[]).run("diagnose --simulate healthy --format brief -o run").exits(0);
    assert_eq!((&*quiet.stdout, &*quiet.stderr), ("", ""));
    let ran = fabscope("check --simulate bad-hosts --format brief --pause 0".split(' ')).exits(1);
    let line = "error: On n02 (mlx4_0:1), the link uses 1 of its 4 lanes [link-width-degraded] (simulated)";
    assert!(ran.stdout.lines().any(|own| own == line), "{}", ran.stdout);
}

#[test]
fn check_holds_rails_to_a_number_and_a_rate() {
    let scenario = r#"hosts = [{ names = "n1", adapter = "connectx5", count = 2 }]"#;
    let folder = Folder::with(&[("s.toml", scenario)]);
    let check = |words: &str| folder.run(&format!("check --simulate s.toml --format brief {words}"));
    check("--expect-rails 2 --expect-rate EDR").exits(0);
    check("--expect-rails 3").exits(1).prints("n1 did not have 3 working rails");
    check("--expect-rate 200").exits(1).prints("runs at 100 Gb/s, where 200 Gb/s is expected");
    check("--expect-rate fast").exits(2).says("such as HDR");
}

#[test]
fn an_exception_holds_for_its_hosts_only_and_is_saved() {
    let folder = Folder::with(&[("many.toml", MANY)]);
    let hosts_of = |json: serde_json::Value, id: &str| {
        let findings = json["findings"].as_array().unwrap().iter().filter(|finding| finding["id"] == id);
        let hosts = findings
            .flat_map(|finding| finding["hosts"].as_array().unwrap())
            .map(|host| host.as_str().unwrap());
        fabscope::base::hostlist::fold(hosts)
    };
    let ignore = "--ignore link-width-degraded:n[011-020],n022,slow-host:n[011-050]";
    folder.run(&format!("diagnose --simulate many.toml --quick -o run {ignore}"));
    let saved = folder.run("diff run --format json").json();
    assert_eq!(hosts_of(saved.clone(), "link-width-degraded"), "n021");
    assert_eq!(hosts_of(saved, "slow-host"), "n150");
    assert!(!folder.run("report run --anonymize").stdout.contains("n022"));
    simulated("slow-path", "--ignore slow-path:n04").exits(0);
    simulated("slow-path", "--ignore slow-path:n02").exits(1);
}

#[test]
fn slurm_lines_drain_culprits_only() {
    let drained = |ran: crate::support::Ran| {
        let lines = ran.stdout.lines().filter(|line| line.contains("State=DRAIN"));
        lines.map(|line| shlex::split(line).unwrap()[2].clone()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(drained(simulated("bad-hosts", "--format slurm")), "NodeName=n02 NodeName=n04 NodeName=n05");
    assert_eq!(drained(simulated("tree-slow-cable", "--format slurm")), "");
    let everywhere = r#"hosts = [{ names = "n[1-4]", adapter = "connectx5", memlock_kib = 64 }]"#;
    let ran = Folder::with(&[("s.toml", everywhere)]).run("check --simulate s.toml --format slurm");
    assert_eq!(drained(ran.exits(1).prints("memlock-low")), "");
}

#[test]
fn a_name_from_a_file_is_no_command_and_no_list_of_nodes() {
    let hosts = ["a", "b", "c", "d", "e", "$(reboot)", "ALL"];
    let mut csv = "source,target,bandwidth_gbps\n".to_owned();
    for (at, a) in hosts.iter().enumerate() {
        for (other, b) in hosts.iter().enumerate().skip(at + 1) {
            csv += &format!("{a},{b},{}\n", if other >= 5 { 20 } else { 95 }).repeat(3);
        }
    }
    let ran = run_with_input(command(BINARY).args(["diff", "-", "--format", "slurm"]), csv).exits(1);
    assert!(ran.stdout.lines().all(|line| line.is_empty() || line.starts_with('#')), "{}", ran.stdout);
    ran.prints("\"ALL\" is at fault too");
}

#[test]
fn metrics_pass_promtool_and_grow_with_the_hosts() {
    let ran = simulated("bad-hosts", "--format prometheus").exits(1);
    let ran = ran.prints(
        r#"fabscope_fault{device="mlx4_0:1",host="n02",id="slow-host",place="",severity="warning"} 1"#,
    );
    let ran =
        ran.prints("fabscope_passed 0").prints(r#"fabscope_endpoint_passed{device="mlx4_0:1",host="n01"} 1"#);
    let folder = Folder::with(&[("many.toml", MANY)]);
    let series = folder.run("bw --simulate many.toml --format prometheus").stdout.lines().count();
    assert!((400..600).contains(&series), "{series}");
    if has_tools(&["promtool"]) {
        run_with_input(command("promtool").args(["check", "metrics"]), ran.stdout).exits(0);
    }
}

#[test]
fn mixed_run_times_are_held_against_each_other_group() {
    let times = [("mlx", 100.0), ("qlogic", 104.0), ("mixed", 115.0)];
    let lines = times
        .map(|(group, time)| [-0.2, 0.0, 0.2].map(|noise| format!("{group},{}\n", time + noise)).concat());
    let ran =
        run_with_input(command(BINARY).args(["diff", "-"]), format!("group,runtime\n{}", lines.concat()));
    ran.exits(1).prints("mixed takes 15.0% longer than mlx").prints("mixed takes 10.6% longer than qlogic");
}

#[test]
fn a_difference_between_hosts_is_confirmed_with_hosts_of_both_sides() {
    let answer = fabscope("check --simulate mixed-penalty --format json".split(' ')).json();
    let action =
        answer["actions"].as_array().unwrap().iter().find(|it| it["findings"][0] == "mtu-mismatch").unwrap();
    assert!(action["confirm"].as_str().unwrap().contains("n[01-02,04-06]"), "{action}");
}

#[test]
fn a_host_that_is_slow_on_all_rails_is_one_fault_and_one_cable_does_not_explain_it() {
    let scenario = r#"hosts = [
        { names = "g[1-6]", adapter = "connectx6", count = 4, gpudirect = "dmabuf" },
        { names = "g2", efficiency = 0.6, rails = { 1 = { counters_per_second = { symbol_error = 50 } } } },
        { names = "g4", gpu_bandwidth = 0.3, rails = { 1 = { lanes = 2 } } },
    ]"#;
    let folder = Folder::with(&[("s.toml", scenario)]);
    let screen = folder.run("diagnose --simulate s.toml -d all --memory gpu -o run");
    screen.prints("Found 4 faults").prints("g2 (4 rails) has 38% less");
    let work = records(&folder.run("diff run --table actions --format csv").stdout);
    let mut lines = cells(&work, "host device findings");
    lines.sort();
    assert_eq!(
        lines,
        [
            "g2|mlx5_1:1|physical-errors",
            "g2||slow-host",
            "g4|mlx5_1:1|slow-host link-width-degraded",
            "g4||slow-gpu-path"
        ]
    );
    let of_the_host = work.iter().find(|line| line["host"] == "g2" && line["device"].is_empty()).unwrap();
    assert!(of_the_host["action"].contains("BIOS") && !of_the_host["action"].contains("mlxlink"));
}

#[test]
fn a_host_that_is_dead_on_all_rails_is_one_fault_with_the_targets_that_it_misses() {
    let scenario = r#"hosts = [{ names = "g[1-5]", adapter = "connectx6", count = 3 }]
        paths = [{ between = ["g2", "connectx6"], fault = "drops" }]"#;
    let folder = Folder::with(&[("s.toml", scenario)]);
    let screen = folder.run("diagnose --simulate s.toml -d all --expect-rails 3 --min-bandwidth 85% -o run");
    screen.prints("Found 1 fault").prints("between g2 and every partner, on 3 rails");
    let work = records(&folder.run("diff run --table actions --format csv").stdout);
    assert_eq!(cells(&work, "host device findings"), ["g2||host-broken below-target"]);
}

#[test]
fn on_a_full_screen_a_host_gets_its_fix_before_a_class_does() {
    let scenario = r#"hosts = [
        { names = "a[01-60]", adapter = "connectx5" },
        { names = "b[01-40]", adapter = "connectx6" },
        { names = "c[01-60]", adapter = "qle7340" },
        { names = "a[10-19]", firmware = "16.27.1016" },
        { names = "a30", lanes = 1 },
        { names = "b07", efficiency = 0.5 },
        { names = "b[30-31]", ssh = "refused" },
        { names = "a[50-52]", governor = "powersave" },
    ]
    paths = [{ between = ["connectx5", "qle7340"], bandwidth = 0.85 }]"#;
    let screen = Folder::with(&[("s.toml", scenario)]).run("diagnose --simulate s.toml");
    screen.prints("[link-width-degraded]").prints("Keep jobs off it");
}
