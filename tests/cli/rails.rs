//! Which rails each command measures by default.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::Folder;

const FOUR_RAILS: &str = "[[hosts]]\nnames = 'n[1-4]'\nadapter = 'connectx6'\ncount = 4\n";

fn list_measured_devices(json: &Value) -> Vec<&str> {
    let rows = json["results"].as_array().unwrap();
    Vec::from_iter(rows.iter().map(|row| row["source_device"].as_str().unwrap()).collect::<BTreeSet<_>>())
}

#[test]
fn diagnose_and_watch_cover_every_rail_by_default() {
    let scenario = format!("{FOUR_RAILS}[[hosts]]\nnames = 'n3'\nrails = {{ 2 = {{ efficiency = 0.1 }} }}");
    let directory = Folder::with(&[("s.toml", &*scenario)]);
    for command in ["diagnose --quick", "watch --for 5m"] {
        directory
            .run(&format!("{command} --simulate s.toml --format brief"))
            .exits(1)
            .prints("n3 (mlx5_2:1)");
        directory.run(&format!("{command} --simulate s.toml --device fastest")).exits(0);
    }
    assert_eq!(list_measured_devices(&directory.json("bw --simulate s.toml")), ["mlx5_0:1"]);
    directory.run("bw --simulate s.toml --device fastest --ib-port 1").exits(2).says("leave out --ib-port");
}

#[test]
fn the_round_count_does_not_grow_with_the_rail_count() {
    let directory = Folder::with(&[("s.toml", FOUR_RAILS)]);
    let count_rounds = |options: &str| {
        let json = directory.json(&format!("diagnose --simulate s.toml --quick --seed 1{options}"));
        let rows = json["results"].as_array().unwrap().iter().filter(|row| row["phase"] == "survey");
        rows.map(|row| row["round"].as_u64()).collect::<BTreeSet<_>>().len()
    };
    let single_rail_count = count_rounds(" --device fastest");
    assert_eq!(count_rounds(""), single_rail_count);
    assert_eq!(count_rounds(" --rails-in-turn"), 4 * single_rail_count);
}

#[test]
fn a_management_port_is_listed_and_not_measured() {
    let scenario =
        format!("{FOUR_RAILS}rails = {{ 3 = {{ link_layer = 'Ethernet', lanes = 1, efficiency = 0.1 }} }}");
    let directory = Folder::with(&[("s.toml", &*scenario)]);
    let json = directory.run("diagnose --simulate s.toml --quick --format json").exits(0).json();
    assert_eq!(list_measured_devices(&json), ["mlx5_0:1", "mlx5_1:1", "mlx5_2:1"]);
    assert!(json["about"]["notes"].to_string().contains("outside the compute rails: mlx5_3:1 on n[1-4]."));
    assert_eq!(list_measured_devices(&directory.json("diagnose --simulate s.toml --quick -d all")).len(), 4);
}
