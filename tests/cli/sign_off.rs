//! Targets for the fabric, the soak, and the sign-off that states them.

use serde_json::{Value, json};

use crate::support::Folder;

const TREE: &str = r#"
[tree]
speed = "NDR"
spines = 2
leaves = { leaf1 = "n[1-4]", leaf2 = "n[5-8]" }
[[hosts]]
names = "n[1-8]"
adapter = "connectx7"
"#;

fn create_files(addition: &str) -> Folder {
    Folder::with(&[("tree.toml", &format!("{TREE}{addition}"))])
}

fn list_failed_criteria(answer: &Value) -> Vec<&str> {
    let criteria = answer["criteria"].as_array().unwrap().iter();
    criteria.filter(|it| it["passed"] != true).map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn fabric_targets_fail_the_fabric_and_no_host() {
    let files = create_files("");
    files
        .run("diagnose --quick --simulate tree.toml --max-oversubscription 2:1 --min-bisection 40% -o run")
        .exits(0);
    let answer = files.json("diff run --max-oversubscription 1 --min-bisection 60% --expect-rate NDR");
    assert_eq!(list_failed_criteria(&answer), ["oversubscription", "bisection bandwidth", "faults"]);
    assert!(
        answer["faults"]
            .as_array()
            .unwrap()
            .iter()
            .all(|fault| fault["host"].is_null() && fault["drain"] == false)
    );
    files
        .run("report run --min-bandwidth 83%")
        .exits(0)
        .prints("at least 83% of the link")
        .prints("8 of 8 hosts")
        .prints("--soak adds that");
    files.run("diff run --topology none").exits(1).prints("oversubscription could not be compared");
}

#[test]
fn the_expected_rate_applies_to_uplinks() {
    let files = Folder::with(&[("tree.toml", &TREE.replace("NDR", "EDR"))]);
    let answer = files.json("check --simulate tree.toml --expect-rate NDR");
    assert_eq!(list_failed_criteria(&answer), ["rate of cables between switches", "faults"]);
}

#[test]
fn a_soak_names_a_cable_that_slows_down_and_passes_before_that() {
    let files = create_files("[[cables]]\nat = \"leaf2:21\"\nbandwidth = 0.4\nfrom_s = 300\nfor_s = 60\n");
    files.run("diagnose --quick --simulate tree.toml --soak 4m").exits(0).prints("under load");
    // Between two leaves, the same pairs cross both cables of a spine.
    let answer = files.json("diagnose --quick --simulate tree.toml --soak 8m -o run");
    assert_eq!(
        answer["actions"].as_array().unwrap().iter().map(|it| &it["id"]).collect::<Vec<_>>(),
        [&json!("cable:leaf1:21+leaf2:21")]
    );
    assert_eq!(files.json("diff run")["criteria"], answer["criteria"]);
}

#[test]
fn a_soak_reports_a_flap_once() {
    let files = create_files("[[hosts]]\nnames = \"n3\"\nlink_down = { from_s = 100, for_s = 3 }\n");
    let answer = files.json("diagnose --quick --simulate tree.toml --soak 4m");
    let serious =
        answer["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] != "info");
    assert_eq!(
        serious.map(|it| json!([it["id"], it["culprits"]])).collect::<Vec<_>>(),
        [json!(["link-flapping", ["n3"]])]
    );
}

#[test]
fn thorough_includes_gpu_memory_unless_host_memory_is_requested() {
    let files = Folder::with(&[]);
    let has_gpu_rows = |option: &str| {
        let answer = files.json(&format!("diagnose --simulate gpu-paths --thorough --repeats 1 {option}"));
        answer["coverage"]["gpus"]["tested"] != 0
    };
    assert_eq!(["", "--memory host"].map(has_gpu_rows), [true, false]);
}
