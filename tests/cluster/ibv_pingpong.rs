//! A stock `ibv_rc_pingpong` at the far end, in both roles.

use crate::lab::{Outcome, like_hosts, on_model, scenario};
use crate::support::has_tools;

/// `meet NAME HOST FLAGS…` keeps `NAME-connect` and `NAME-listen`. A stock end that has lost its peer waits for ever.
const MEET: &str = r#"
is_listening() { ssh "$1" ss -ltn | grep -q ":$port"; }
own() { keep "$1" ssh n01 "$PWD/bin/fabscope" pingpong -p $port --timeout 3s "${@:2}"; }
dismiss() { kill "$1" 2>/dev/null; wait "$1"; }
port=19000
meet() {
    ((port++)); ssh "$2" ibv_rc_pingpong -p $port "${@:3}" >/dev/null 2>&1 & stock=$!
    await is_listening "$2"; own "$1-connect" --connect "$2"; dismiss $stock
    ((port++)); own "$1-listen" --listen & listener=$!
    await is_listening n01; ssh "$2" ibv_rc_pingpong -p $port "${@:3}" n01 >/dev/null 2>&1 & stock=$!
    wait $listener; dismiss $stock
}
"#;

fn meet(scenario: &str, script: &str) -> Option<Outcome> {
    has_tools(&["ibv_rc_pingpong", "ss"]).then(|| on_model(scenario, &format!("{MEET}{script}")))?
}

#[track_caller]
fn assert_mismatched(lab: &Outcome, name: &str, flag: &str) {
    let answer = lab.kept(name, 1);
    let error = answer.errors().concat();
    let (cause, command) = error.split_once("must run: ").unwrap_or_else(|| panic!("{name}: {error}"));
    assert_eq!(answer.values("status"), ["mismatched"], "{name}");
    assert!(cause.contains(flag) && command.contains("-s 4096 -m 1024 -n 1000"), "{name}: {error}");
    assert_eq!(command.ends_with(" n01"), name.ends_with("listen"), "{command}");
    assert!(answer.findings("path-broken").is_empty(), "{name}");
}

#[test]
fn other_flags_are_named_and_are_no_fault_of_the_path() {
    let cases = [("-s", 100), ("-s", 8192), ("-m", 512), ("-m", 2048), ("-n", 1), ("-n", 200), ("-n", 2000)];
    let script = cases.map(|(flag, value)| format!("meet {value} n02 {flag} {value}\n")).concat();
    let Some(lab) = meet(&like_hosts(2, ""), &(script + "meet same n02")) else { return };
    for role in ["connect", "listen"] {
        lab.passed(&format!("same-{role}"));
        for (flag, value) in cases {
            assert_mismatched(&lab, &format!("{value}-{role}"), flag);
        }
    }
}

#[test]
fn a_missing_gid_is_named() {
    let Some(lab) = meet(&scenario("roce-three-vendors"), "meet none n02; meet same n02 -g 5") else {
        return;
    };
    assert_mismatched(&lab, "none-listen", "-g");
    assert!(lab.file("none-connect.err").contains("-g 5"));
    lab.passed("same-connect");
    lab.passed("same-listen");
}

#[test]
fn a_dead_path_stays_a_fault() {
    let paths = "[[paths]]\nbetween = ['n01', 'n02']\nfault = 'drops'\n\
        [[paths]]\nbetween = ['n01', 'n03']\nfault = 'drops'\none_way = true";
    let Some(lab) = meet(&like_hosts(3, paths), "meet both n02; meet one n03") else { return };
    for name in ["both-connect", "both-listen", "one-connect", "one-listen"] {
        assert_eq!(lab.kept(name, 1).findings("path-broken").len(), 1, "{name}");
    }
}
