//! How results reach a terminal, a pipe or a file.

use std::fmt::Write;
use std::fs::{self, File};
use std::process::{Command, Stdio};

use crate::support::{BINARY, Ran, command, has_tools, run, run_with_input};
use crate::tmux::Window;

/// Every pair of two classes of hosts, of which the mixed ones get 20% less bandwidth than either class.
fn survey(hosts: usize, name: impl Fn(usize) -> String) -> String {
    let mut csv =
        "test,source,target,source_vendor,target_vendor,size_bytes,latency_us,bandwidth_gbps\n".to_owned();
    let vendor = |host: usize| if host < hosts / 2 { "Mellanox" } else { "QLogic" };
    let mut noise = fastrand::Rng::with_seed(1);
    for (source, target) in (0..hosts).flat_map(|a| (0..hosts).map(move |b| (a, b))).filter(|(a, b)| a != b) {
        let ends = format!("{},{},{},{}", name(source), name(target), vendor(source), vendor(target));
        let gbps = if vendor(source) == vendor(target) { 25.0 } else { 20.0 };
        writeln!(csv, "latency,{ends},2,{},", 2.0 + 0.01 * noise.f64()).unwrap();
        writeln!(csv, "bw,{ends},65536,,{}", gbps + 0.1 * noise.f64()).unwrap();
    }
    csv
}

fn six_hosts() -> String {
    survey(6, |host| format!("n{:02}", host + 1))
}

fn reading(arguments: &[&str]) -> Command {
    let mut fabscope = command(BINARY);
    fabscope.args(arguments).arg("-");
    fabscope
}

fn on(csv: &str, arguments: &[&str]) -> Ran {
    run_with_input(&mut reading(arguments), csv)
}

#[test]
fn the_full_text_shows_classes_then_figures_then_findings_and_ends_plainly() {
    let ran = on(&six_hosts(), &["diff", "-v"]).exits(1);
    let parts = ["n[04-06]", "Mellanox – QLogic", "expected from the two", "effect of mixing", "Fix:"];
    let places =
        parts.map(|part| ran.stdout.find(part).unwrap_or_else(|| panic!("no {part}:\n{}", ran.stdout)));
    assert!(places.is_sorted(), "{}", ran.stdout);
    assert!(
        ran.stdout.ends_with("Found 1 warning (cross-vendor-penalty) among 6 hosts.\n"),
        "{}",
        ran.stdout
    );
}

#[test]
fn text_fits_80_columns_whatever_the_cluster() {
    let long_names = survey(8, |host| format!("rack{host}-compute.hpc.example.org"));
    for csv in [six_hosts(), long_names, survey(30, |host| format!("n{}", 3 * host))] {
        for arguments in [["diff", "--format", "table"], ["import", "--format", "table"]] {
            let text = on(&csv, &arguments).stdout;
            assert!(text.contains("bandwidth"), "{text}");
            let is_command = |line: &str| line.trim_start().starts_with("fabscope ");
            let too_long = text.lines().find(|line| line.chars().count() > 80 && !is_command(line));
            assert_eq!(too_long, None, "{text}");
        }
    }
}

#[test]
fn a_large_cluster_is_summed_up_unless_every_pair_is_asked_for() {
    let csv = survey(60, |host| format!("n{host:02}"));
    let summary = on(&csv, &["import", "--format", "table"]).prints("The worst pairs");
    assert!(summary.stdout.lines().count() < 100, "{}", summary.stdout);
    let listing = on(&csv, &["import", "--format", "table", "--table", "rows"]).stdout;
    assert_eq!(listing.matches('→').count(), 60 * 59);
}

#[test]
fn a_locale_without_utf8_gets_ascii() {
    let ran = run_with_input(reading(&["diff"]).env("LC_ALL", "C"), six_hosts());
    assert!(ran.prints("Mellanox - QLogic 2.0").prints(" us ").stdout.is_ascii());
}

#[test]
fn a_file_cannot_send_commands_to_the_terminal() {
    let run = r#"{"schema": 1, "hosts": [{"name": "n\u001b]0;title\u0007", "adapters": [
        {"name": "mlx\u009b2J", "model": "\u001b[2J", "ports": [{"port": 1, "state": "down"}]}]}]}"#;
    for arguments in [&["check"][..], &["import", "--format", "table"], &["check", "--table", "rows"]] {
        let ran = on(run, arguments);
        let text = ran.stdout + &ran.stderr;
        assert!(text.contains("title") && !text.contains(['\x1b', '\x07', '\u{9b}']), "{text:?}");
    }
}

#[test]
fn colour_in_a_pipe_comes_only_when_asked_for() {
    assert!(!on(&six_hosts(), &["diff"]).stdout.contains('\x1b'));
    let forced = run_with_input(reading(&["diff", "--color", "always"]).env("NO_COLOR", "1"), six_hosts());
    assert!(forced.stdout.contains("\x1b["));
}

#[test]
fn on_a_terminal_import_is_a_table_in_colour_unless_no_color_is_set() {
    if !has_tools(&["tmux"]) {
        return;
    }
    for (setting, has_colour) in [("", true), ("NO_COLOR=1", false)] {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join("run.csv"), six_hosts()).unwrap();
        let window =
            Window::open(home.path(), &format!("{setting} fabscope import run.csv; echo ended; cat"));
        let screen = window.wait_for("the end", |screen| screen.contains("ended"));
        assert!(screen.contains("n01 → n02"), "{screen}");
        assert_eq!(screen.contains('\x1b'), has_colour, "{screen}");
    }
}

#[test]
fn csv_is_the_table_that_suits_the_command_with_warnings_beside_it() {
    let header = |arguments| on(&six_hosts(), arguments).stdout.lines().next().unwrap().to_owned();
    assert!(header(&["import"]).starts_with("test,"));
    assert!(header(&["import", "--dialect", "semicolon"]).contains("test;"));
    assert!(header(&["diff", "--format", "csv"]).contains("median_ab"));
    assert!(header(&["diff", "--table", "findings"]).contains("severity"));
    on(&six_hosts(), &["diff", "--format", "csv"]).exits(1).says("[cross-vendor-penalty]");
    on(&six_hosts(), &["diff", "--format", "json", "--table", "rows"]).exits(2).says("leave out --table");
}

#[test]
fn quiet_keeps_warnings_and_drops_information() {
    on(&six_hosts(), &["diff"]).prints("[vendor-mix]");
    let quiet = on(&six_hosts(), &["diff", "--quiet"]).exits(1).prints("[cross-vendor-penalty]");
    assert!(!quiet.stdout.contains("[vendor-mix]"), "{}", quiet.stdout);
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.csv");
    fs::write(&file, six_hosts()).unwrap();
    for format in ["table", "csv", "json"] {
        let import_into = |stdout: Stdio| {
            let ended =
                command(BINARY).args(["import", "--format", format]).arg(&file).stdout(stdout).output();
            ended.map(|ended| (ended.status.code(), String::from_utf8(ended.stderr).unwrap())).unwrap()
        };
        let (_, no_reader) = std::io::pipe().map(|(reader, writer)| (drop(reader), writer)).unwrap();
        assert_eq!(import_into(no_reader.into()), (Some(0), String::new()), "{format}");
        let (status, message) = import_into(File::create("/dev/full").unwrap().into());
        assert!(
            status == Some(2) && message.contains("cannot write to standard output"),
            "{format}: {message}"
        );
    }
}

#[test]
fn an_error_is_one_message_on_standard_error() {
    let ran =
        run(command(BINARY).args(["diff", "/no/such\x1b[2J.csv"])).exits(2).says("error: ").says("/no/such");
    assert!(ran.stdout.is_empty() && !ran.stderr.contains('\x1b'), "{ran:?}");
}
