use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::support::{BINARY, Ran, command, run};

const DUMP: &str = "\
SW 1 3 0x00000000000000a0 4x EDR - CA 2 1 0x00000000000000b1 ( 'MF0;leaf1:MSB7800/U1' - 'n1 HCA-1' )
CA 2 1 0x00000000000000b1 4x EDR - SW 1 3 0x00000000000000a0 ( 'n1 HCA-1' - 'MF0;leaf1:MSB7800/U1' )
";
const IBSTATUS: &str =
    "Infiniband device 'mlx5_0' port 1 status:\n\tstate:\t\t 4: ACTIVE\n\trate:\t\t 100 Gb/sec (4X EDR)\n";
const LLDP: &str = r#"{"lldp": {"interface": {"eth2": {"chassis": {"tor": {"id": {"value": "aa"}}},
    "port": {"id": {"type": "ifname", "value": "swp7"}}}}}}"#;

fn with_files(files: &[(&str, &str)], arguments: &str) -> Ran {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    run(command(BINARY).current_dir(&folder).args(arguments.split(' ')).args(["--format", "json"]))
}

#[test]
fn a_dump_alone_is_checked_and_its_json_is_read_back() {
    let answer = with_files(&[("dump", DUMP)], "check dump").exits(0).json();
    let ends = json!([{"node": "leaf1", "port": 3}, {"node": "n1 HCA-1", "port": 1}]);
    assert_eq!(answer["topology"]["cables"], json!([{"ends": ends, "lanes": 4, "speed": "EDR"}]));
    assert_eq!(answer["topology"]["switches"][0]["guid"], "0000:0000:0000:00a0");
    let again = with_files(&[("run.json", &answer.to_string())], "check run.json").exits(0).json();
    assert_eq!(again["topology"], answer["topology"]);
}

#[test]
fn a_paste_may_hold_a_dump_beside_another_tools_output() {
    let answer = with_files(&[("paste", &format!("{IBSTATUS}\n{DUMP}"))], "import paste").exits(0).json();
    assert_eq!(answer["hosts"][0]["adapters"][0]["name"], "mlx5_0");
    assert_eq!(answer["topology"]["switches"][0]["name"], "leaf1");
}

#[test]
fn lldp_takes_its_host_from_the_files_name_or_label() {
    let answer = with_files(&[("n1.json", LLDP), ("other", LLDP)], "check n1.json n2=other").exits(0).json();
    let on_tor = |host| json!({"host": host, "device": "eth2", "switch": "tor", "port": "swp7"});
    assert_eq!(answer["topology"]["placements"], json!([on_tor("n1"), on_tor("n2")]));
}

#[test]
fn a_file_that_means_nothing_alone_says_what_to_add() {
    with_files(&[("map", "0xa0 \"leaf\"\n")], "check map").exits(2).says("add the output of ibnetdiscover");
}
