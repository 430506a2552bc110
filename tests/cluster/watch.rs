//! `watch` with real agents.

use serde_json::Value;

use crate::lab::{like_hosts, on_model, on_vms};

/// Of this id, each as its event and its hosts.
fn events(lines: &str, id: &str) -> Vec<String> {
    let lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines
        .filter(|line| line["id"] == id)
        .map(|line| format!("{} {}", line["event"], line["hosts"]).replace('"', ""))
        .collect()
}

#[test]
fn a_link_that_goes_down_and_comes_back_gives_both_events() {
    let script = r#"
        fabscope watch -w node1,node2 --every 1s --timeout 30s --connect-timeout 60s --format jsonl -o night >events &
        watch=$!; await test -e night/inventory.json; sleep 2
        ssh -f node2 'ip link set eth0 down; sleep 3; ip link set eth0 up' >/dev/null 2>&1
        await grep -q 'is up again' events; kill -TERM $watch; wait $watch; echo $? >status"#;
    let Some(lab) = on_vms(2, script) else { return };
    let lines = lab.file("events");
    assert_eq!(events(&lines, "link-flapping"), ["began [node2]", "cleared [node2]"], "{lines}");
    assert!(lines.contains("went down or retrained once") && lab.file("status") == "1\n", "{lines}");
}

#[test]
fn a_lost_host_is_told_once_and_comes_back() {
    let script = r#"
        fabscope watch -w 'n[01-03]' --every 500ms --format jsonl -o night >events &
        watch=$!; await test -e night/inventory.json; kill -KILL $(agent_on n02)
        await grep -q 'answers again' events; kill -TERM $watch; wait $watch"#;
    let Some(lab) = on_model(&like_hosts(3, ""), script) else { return };
    let lines = lab.file("events");
    assert_eq!(events(&lines, "host-unreachable"), ["began [n02]", "cleared [n02]"], "{lines}");
    assert!(lines.contains("n02 stopped answering once, and came back"), "{lines}");
}
