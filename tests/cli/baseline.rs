//! `--baseline` on a live run: the same pairs again, and what has changed since.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::Folder;

fn hosts(count: usize, more: &str) -> String {
    format!(r#"hosts = [{{ names = "n[01-{count:02}]", adapter = "connectx5" }}, {more}]"#)
}

#[test]
fn a_sample_is_the_baselines_own_with_partners_for_new_hosts() {
    let folder = Folder::with(&[("old.toml", &*hosts(60, "")), ("new.toml", &hosts(61, ""))]);
    let pairs = |words: &str| -> BTreeSet<[String; 2]> {
        let json = folder.run(&format!("bw --repeats 1 --format json {words}")).exits(0).json();
        let ends = |row: &Value| ["source", "target"].map(|end| row[end].as_str().unwrap().to_owned());
        json["results"].as_array().unwrap().iter().map(ends).collect()
    };
    let before = pairs("--simulate old.toml --seed 1 -o before");
    let after = pairs("--simulate new.toml --seed 2 --baseline before");
    assert!(before.is_subset(&after));
    let added: Vec<_> = after.difference(&before).collect();
    assert!(added.len() == 8 && added.iter().all(|pair| pair.contains(&"n61".to_owned())), "{added:?}");
}

#[test]
fn a_regression_says_what_has_changed() {
    let updated = hosts(6, r#"{ names = "n[01-06]", firmware = "16.99.1", efficiency = 0.85 }"#);
    let folder = Folder::with(&[("old.toml", &*hosts(6, "")), ("new.toml", &updated)]);
    folder.run("diagnose --simulate old.toml -o before").exits(0);
    let ran = folder.run("diagnose --simulate new.toml --baseline before").exits(1);
    ran.prints("On n[01-06] (mlx5_0:1), the firmware has changed from").prints("to 16.99.1.");
}

#[test]
fn counters_that_rose_blame_a_link_unless_they_are_few_or_all_links_share_them() {
    let folder =
        Folder::with(&[("old.toml", &*hosts(6, r#"{ names = "n02", counters = { symbol_error = 9000 } }"#))]);
    folder.run("diagnose --simulate old.toml --quick -o before").exits(0);
    let found = |changes: &str| {
        folder.write("new.toml", &hosts(6, changes));
        let json = folder.json("diagnose --simulate new.toml --quick --baseline before");
        let line =
            |it: &Value| format!("{} {} {}", it["severity"], it["id"], it["culprits"]).replace('"', "");
        json["findings"].as_array().unwrap().iter().map(line).collect::<Vec<_>>()
    };
    let flaps = r#"{ names = "n05", counters = { link_downed = 3, symbol_error = 800 } }"#;
    assert_eq!(found(flaps), ["warning link-flapping [n05]"]);
    assert_eq!(
        found(r#"{ names = "n02", counters = { symbol_error = 9500 } }"#),
        ["warning physical-errors [n02]"]
    );
    assert_eq!(
        found(r#"{ names = "n02", counters = { symbol_error = 9005 } }"#),
        ["info physical-errors []"]
    );
    assert_eq!(
        found(r#"{ names = "n[01,03-06]", counters = { link_downed = 1 } }"#),
        ["info link-flapping []"]
    );
    assert!(found("").is_empty(), "a cleared counter is no fault");
}

#[test]
fn a_cable_between_switches_is_followed_from_the_baseline_too() {
    let tree = "\n[tree]\nspeed = \"EDR\"\nspines = 3\nleaves = { a = \"n[01-02]\", b = \"n[03-04]\", c = \"n[05-06]\" }\n";
    let (old, cables) =
        (hosts(6, "") + tree, "[[cables]]\nat = \"b:22\"\ncounters = { LinkDownedCounter = 7 }\n");
    let folder = Folder::with(&[("old.toml", &*old), ("new.toml", &(old.clone() + cables))]);
    folder.run("diagnose --simulate old.toml --quick -o before").exits(0);
    let ran = folder.run("diagnose --simulate new.toml --quick --baseline before").exits(1);
    ran.prints(
        "The cable from b port 22 to spine2 port 2 has gone down or retrained 7 times since the baseline",
    );
}

#[test]
fn a_baseline_of_several_rails_is_held_against_them_all() {
    let rails = |more| format!("[[hosts]]\nnames = 'n[1-4]'\nadapter = 'connectx5'\ncount = 4\n{more}");
    let slow = rails("[[hosts]]\nnames = 'n3'\nadapter = 'connectx5'\nrails = { 2 = { efficiency = 0.4 } }");
    let folder = Folder::with(&[("old.toml", &*rails("")), ("new.toml", &slow)]);
    folder.run("diagnose --simulate old.toml --quick -d all -o before").exits(0);
    folder
        .run("diagnose --simulate new.toml --quick --baseline before --format brief")
        .exits(1)
        .prints("n3 (mlx5_2:1)");
    folder.run("diagnose --simulate new.toml --quick --baseline before -d mlx5_0").exits(0);
}

#[test]
fn the_screen_says_what_changed_on_a_host_that_is_now_slow_on_all_rails() {
    let good = r#"hosts = [{ names = "g[1-6]", adapter = "connectx6", count = 3 }]"#;
    let bad = good.replace("}]", r#"}, { names = "g6", efficiency = 0.5, firmware = "20.40.1000" }]"#);
    let folder = Folder::with(&[("good.toml", good), ("bad.toml", &bad)]);
    folder.run("diagnose --simulate good.toml -d all -o before").exits(0);
    let screen = folder.run("diagnose --simulate bad.toml --baseline before").exits(1);
    screen
        .prints("Found 1 fault")
        .prints("g6 (3 rails) has 48% less")
        .prints("has changed from 20.39.1002 to 20.40.1000");
}

/// Returns the distinct values of `column` in the survey rows of `json`.
fn list_survey_values(json: &Value, column: &str) -> Vec<String> {
    let rows = json["results"].as_array().unwrap().iter().filter(|row| row["phase"] == "survey");
    Vec::from_iter(rows.map(|row| row[column].to_string().replace('"', "")).collect::<BTreeSet<_>>())
}

#[test]
fn gpu_memory_of_the_baseline_is_measured_again() {
    let good = "[[hosts]]\nnames = 'n[1-5]'\nadapter = 'connectx6'\ngpudirect = 'dmabuf'\n";
    let bad = format!("{good}[[hosts]]\nnames = 'n3'\ngpu_bandwidth = 0.5");
    let directory = Folder::with(&[("good.toml", good), ("bad.toml", &bad)]);
    directory.run("diagnose --simulate good.toml --quick --memory gpu -o both").exits(0);
    directory.run("bw --simulate good.toml --memory gpu -o gpu").exits(0);
    for (command, expected_status, expected_memory) in [
        ("diagnose --quick --baseline both", 1, "gpu host"),
        ("diagnose --quick --baseline both --memory host", 0, "host"),
        ("bw --baseline both", 1, "gpu host"),
        ("bw --baseline gpu", 1, "gpu"),
    ] {
        let json = directory
            .run(&format!("{command} --simulate bad.toml --format json"))
            .exits(expected_status)
            .json();
        assert_eq!(list_survey_values(&json, "memory").join(" "), expected_memory, "{command}");
    }
}

#[test]
fn ports_of_the_baseline_are_measured_again() {
    let scenario = "[[hosts]]\nnames = 'n[1-4]'\nadapter = 'connectx6'\ncount = 3\n\
                    rails = { 2 = { link_layer = 'Ethernet', lanes = 1 } }";
    let directory = Folder::with(&[("s.toml", scenario)]);
    for (baseline_options, command, expected_devices) in [
        ("-d mlx5_1 --exclude n4", "bw", "mlx5_1:1"),
        ("-d compute", "bw", "mlx5_0:1 mlx5_1:1"),
        ("-d fastest", "diagnose --quick", "mlx5_0:1 mlx5_1:1"),
        ("-d mlx5_2", "diagnose --quick", "mlx5_0:1 mlx5_1:1 mlx5_2:1"),
        ("-d all", "diagnose --quick -d fastest", "mlx5_0:1"),
    ] {
        directory.run(&format!("bw --simulate s.toml {baseline_options} -o before --force")).exits(0);
        let json = directory.json(&format!("{command} --simulate s.toml --baseline before"));
        assert_eq!(
            list_survey_values(&json, "source_device").join(" "),
            expected_devices,
            "{baseline_options}"
        );
    }
}

#[test]
fn traffic_of_the_baseline_is_measured_again_except_under_quick() {
    let directory = Folder::with(&[("s.toml", &*hosts(3, ""))]);
    directory.run("bw --simulate s.toml --op read --size 4K,1M -o before").exits(0);
    let json = directory.run("diagnose --simulate s.toml --baseline before --format json").exits(0).json();
    assert_eq!(list_survey_values(&json, "size_bytes"), ["1048576", "2", "4096", "65536", "8"]);
    let json = directory.json("diagnose --simulate s.toml --baseline before --quick");
    assert_eq!(list_survey_values(&json, "size_bytes"), ["2", "65536"]);
}
