//! A run that was cut short, lost rows or measured nothing does not exit with status 0.

use std::fs;

use itertools::Itertools;

use crate::support::{BINARY, Folder, command, project};

fn read_fixture(name: &str) -> String {
    fs::read_to_string(project(&format!("tests/data/{name}"))).unwrap()
}

fn build_scenario(busy_hosts: &str) -> String {
    format!(
        "[[hosts]]\nnames = 'n[1-4]'\nadapter = 'connectx5'\n[[hosts]]\nnames = '{busy_hosts}'\ncounters_per_second = {{ port_xmit_data = 700_000_000, port_rcv_data = 700_000_000 }}"
    )
}

#[test]
fn a_closed_pipe_gives_status_1_and_no_message() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command(BINARY).args(["bw", "--simulate", "slow-path"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8(output.stderr).unwrap()), (Some(1), String::new()));
}

#[test]
fn a_finished_run_with_missing_rows_is_partial() {
    let directory = Folder::with(&[]);
    let json = directory.run("bw --simulate healthy --repeats 1 -o run --format json").exits(0).json();
    assert_eq!(json["about"]["row_count"], 20);
    let csv = directory.run("diff run --table rows").exits(0).stdout;
    directory.write("run/results.csv", &(csv.lines().take(20).join("\n") + "\n"));
    directory.run("diff run").exits(1).prints("run/results.csv has 19 of the run's 20 result rows.");
    directory.run("diff run/results.csv").exits(0);
}

#[test]
fn json_without_its_rows_is_partial() {
    let directory = Folder::with(&[]);
    directory.run("bw --simulate healthy --repeats 1 -o run").exits(0);
    directory.write("diff.json", &directory.run("diff run --format json").exits(0).stdout);
    for file in ["run/findings.json", "diff.json"] {
        directory.run(&format!("diff {file}")).exits(1).prints("has 0 of the run's 20 result rows.");
    }
    directory.run("diff run/findings.json run/results.csv").exits(0);
    directory.run("check run/inventory.json").exits(0);
    directory.write("old.json", &read_fixture("saved-0.2/run/findings.json"));
    directory.run("diff old.json").exits(1).prints("has none of the run's result rows.");
}

#[test]
fn runs_of_earlier_releases_are_complete() {
    let directory = Folder::with(&[]);
    for name in ["saved-0.1/run", "saved-0.1/results.json", "saved-0.2/run", "saved-0.2/watch"] {
        let json = directory.json(&format!("diff {}", project(&format!("tests/data/{name}")).display()));
        assert_eq!(json["about"]["partial"], false, "{name}");
    }
}

#[test]
fn an_interrupted_run_of_release_0_1_has_status_1() {
    let inventory = read_fixture("saved-0.1/run/inventory.json");
    let directory = Folder::with(&[("results.csv", &*read_fixture("saved-0.1/run/results.csv"))]);
    for (is_partial, expected_status) in [(false, 0), (true, 1)] {
        directory.write(
            "inventory.json",
            &inventory.replace(r#""partial": false"#, &format!(r#""partial": {is_partial}"#)),
        );
        directory.run("diff . --ignore mtu-mismatch,software-verbs-adapter").exits(expected_status);
    }
}

#[test]
fn an_ignored_busy_host_is_named_in_a_note() {
    let directory = Folder::with(&[("s.toml", &*build_scenario("n3"))]);
    let arguments = "diagnose --simulate s.toml --quick --ignore host-busy";
    directory.run(arguments).exits(0).prints("Not measured, because of other traffic on a port: n3.");
    assert_eq!(directory.run(&format!("{arguments} --format brief")).exits(0).stdout, "");
}

#[test]
fn a_run_with_only_busy_hosts_gives_the_reason_and_no_verdict() {
    let directory = Folder::with(&[("s.toml", &*build_scenario("n[1-4]"))]);
    for format in ["table", "brief", "prometheus"] {
        let arguments =
            format!("diagnose --simulate s.toml --ignore host-busy -o run --force --format {format}");
        let result = directory.run(&arguments).exits(2).says("other traffic on a port: n[1-4].");
        assert_eq!(result.stdout, "", "{format}");
    }
    directory.run("diff run").exits(1);
}
