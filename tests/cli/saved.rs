//! A saved run keeps its verdict.

use std::fs;

use tempfile::TempDir;

use crate::support::{BINARY, Ran, command, run};

fn within(folder: &TempDir, words: &str) -> Ran {
    run(command(BINARY).current_dir(folder).args(words.split(' ')))
}

#[test]
fn a_run_read_again_has_the_findings_and_status_that_it_had_live() {
    for (words, status) in [
        ("diagnose --simulate healthy --min-bandwidth 999", 1),
        ("diagnose --simulate healthy --expect-rails 2 --max-latency 0.1", 1),
        ("pingpong --simulate mixed-penalty", 0),
        ("diagnose --simulate slow-path --ignore slow-path", 0),
        ("bw --simulate mixed-penalty --threshold 30 --by vendor --confidence 99", 0),
        ("bw --simulate bad-hosts --groups racks.csv --mtu 512", 1),
    ] {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("racks.csv"), "n[01-03],a\nn[04-07],b\n").unwrap();
        let live = within(&folder, &format!("{words} -o run --format json")).exits(status);
        fs::write(folder.path().join("run.json"), &live.stdout).unwrap();
        fs::remove_file(folder.path().join("racks.csv")).unwrap();
        for saved in ["run", "run.json"] {
            let again = within(&folder, &format!("diff {saved} --format json")).exits(status);
            assert_eq!(again.json()["findings"], live.json()["findings"], "{words}");
        }
    }
}

#[test]
fn options_overrule_what_was_saved() {
    let folder = TempDir::new().unwrap();
    within(&folder, "diagnose --simulate healthy --min-bandwidth 999 -o run").exits(1);
    within(&folder, "report run").prints("below-target");
    within(&folder, "report run --anonymize").prints("below-target");
    within(&folder, "report run --ignore below-target").prints("Nothing wrong found");
    within(&folder, "plot run --ignore below-target -o run.svg").exits(0);
    for options in ["--min-bandwidth 1", "--ignore below-target", "--afresh"] {
        within(&folder, &format!("diff run {options}")).exits(0);
    }
}

#[test]
fn a_regression_outlives_its_baseline() {
    let folder = TempDir::new().unwrap();
    within(&folder, "bw --simulate healthy -o before").exits(0);
    fs::write(
        folder.path().join("slower.toml"),
        "[[hosts]]\nnames = \"n[01-05]\"\nadapter = \"connectx3\"\nefficiency = 0.85\n",
    )
    .unwrap();
    within(&folder, "bw --simulate slower.toml --baseline before -o after").exits(1);
    fs::remove_dir_all(folder.path().join("before")).unwrap();
    within(&folder, "diff after").exits(1).prints("[regression]").prints("Against the baseline");
}

#[test]
fn run_times_come_back_from_json() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("times.csv"), "group,runtime\na,100\na,101\na,99\nb,120\nb,121\nb,119\n")
        .unwrap();
    fs::write(folder.path().join("t.json"), within(&folder, "diff times.csv --format json").exits(1).stdout)
        .unwrap();
    within(&folder, "diff t.json").exits(1).prints("20.0% longer on b");
}
