//! What the commands make of a dump of the switches.

use std::fmt::Write;
use std::fs;

use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use crate::support::Folder;

/// Leaves with the hosts `orion11`, `orion12` and `orion13` and so on, and two cables to each of two spines.
fn dump(leaves: usize) -> String {
    let mut text = String::new();
    let mut cable = |one: [String; 2], other: [String; 2]| {
        for ([near, name], [far, far_name]) in [(&one, &other), (&other, &one)] {
            writeln!(text, "{near} 4x EDR - {far} ( '{name}' - '{far_name}' )").unwrap();
        }
    };
    let end = |kind, lid: usize, port: usize, name| {
        [format!("{kind} {lid} {port} {:#018x}", 0x0002_c903_00a0_0000 + lid), name]
    };
    let leaf = |leaf: usize, port| end("SW", 1000 + leaf, port, format!("acme-leaf{leaf}"));
    for (at, host) in iproduct!(1..=leaves, 1..=3) {
        cable(leaf(at, host), end("CA", 10 * at + host, 1, format!("orion{at}{host} mlx5_0")));
    }
    for (at, spine, twin) in iproduct!(1..=leaves, 1..=2, 0..2) {
        cable(
            leaf(at, 10 * spine + twin),
            end("SW", 2000 + spine, 2 * at + twin, format!("acme-spine{spine}")),
        );
    }
    text
}

/// Changes both lines of the cable at a leaf's port. An empty rate pulls the cable.
fn with_cable(dump: &str, leaf: usize, port: usize, rate: &str) -> String {
    let end = format!("SW {} {port} ", 1000 + leaf);
    let line = |line: &str| match line.contains(&end) {
        true => (!rate.is_empty()).then(|| line.replace("4x EDR", rate) + "\n"),
        false => Some(format!("{line}\n")),
    };
    dump.lines().filter_map(line).collect()
}

/// A narrow uplink, a narrow cable to orion21 and a missing uplink.
fn faulty() -> String {
    with_cable(&with_cable(&with_cable(&dump(4), 1, 10, "1x EDR"), 2, 1, "2x EDR"), 3, 20, "")
}

/// Every pair of the hosts on these leaves, of which orion22 is slow.
fn results(leaves: usize) -> String {
    let hosts = iproduct!(1..=leaves, 1..=3).map(|(leaf, host)| format!("orion{leaf}{host}")).collect_vec();
    let rows = iproduct!(&hosts, &hosts, 1..=3).filter(|(a, b, _)| a != b).enumerate().map(
        |(at, (a, b, repeat))| {
            let gbps = if [a, b].contains(&&"orion22".to_owned()) { 40.0 } else { 95.0 };
            format!("{a},{b},{repeat},{}\n", gbps + (at % 7) as f64 / 20.0)
        },
    );
    format!("source,target,repeat,bandwidth_gbps\n{}", rows.collect::<String>())
}

fn ibstat(lid: usize, guid: usize, rate: u32) -> String {
    format!(
        "CA 'mlx5_0'\n\tCA type: MT4115\n\tPort 1:\n\t\tState: Active\n\t\tPhysical state: LinkUp\n\t\tRate: {rate}\n\
         \t\tBase lid: {lid}\n\t\tPort GUID: {:#018x}\n\t\tLink layer: InfiniBand\n",
        0x0002_c903_00a0_0000 + guid
    )
}

fn counters(errors: u32) -> String {
    format!(
        "Errors for 0x2c90300a003e9 \"acme-leaf1\"\n   GUID 0x2c90300a003e9 port 11: [SymbolErrorCounter == {errors}]\n\n\
         ## Summary: 18 nodes checked, 1 bad nodes found\n##          56 ports checked, 1 ports have errors beyond threshold\n"
    )
}

impl Folder {
    /// What the command writes to a file with this ending.
    fn written(&self, arguments: &str, ending: &str) -> String {
        self.run(&format!("{arguments} --force -o out.{ending}")).exits(0);
        fs::read_to_string(self.0.path().join(format!("out.{ending}"))).unwrap()
    }
}

fn each(answer: &Value, list: &str, member: &str) -> Value {
    answer[list].as_array().unwrap().iter().map(|item| item[member].clone()).collect()
}

#[test]
fn faults_name_their_cables_and_only_a_hosts_own_cable_blames_it() {
    let folder = Folder::with(&[("dump", &faulty())]);
    let answer = folder.json("check dump");
    assert_eq!(
        each(&answer, "findings", "id"),
        json!(["cable-degraded", "cable-degraded", "uplink-missing"])
    );
    assert_eq!(each(&answer, "findings", "culprits"), json!([[], ["orion21"], []]));
    assert_eq!(answer["findings"][0]["cables"][0]["ends"][0], json!({"node": "acme-leaf1", "port": 10}));
    for command in ["check dump", "diff dump"] {
        let ran = folder.run(command).exits(1).prints("leaf 4X EDR 4 3 3 to 4 acme-leaf[1-4]");
        ran.prints("Found 3 faults among 6 switches and 27 cables.");
    }
    folder.run("import dump --format table").exits(0).prints("acme-spine[1-2]");
}

#[test]
fn counters_are_checked_only_by_two_readings() {
    let (old, more) = (counters(7), counters(90));
    let folder = Folder::with(&[("dump", &dump(4)), ("first", &old), ("same", &old), ("more", &more)]);
    folder.run("check dump").exits(0).prints("were not read").prints("1 check could not be made");
    folder.run("check dump first").exits(0).prints("read only once").prints("1 check could not be made");
    folder.run("check dump first more").exits(1).prints("SymbolErrorCounter +83");
    folder.write("saved.json", &folder.json("check dump first same").to_string());
    folder.run("check saved.json").exits(0).prints("Nothing wrong found among 6 switches and 28 cables.");
}

#[test]
fn slurms_tree_alone_is_not_called_healthy() {
    let folder = Folder::with(&[("conf", "SwitchName=a Nodes=n[1-2]\nSwitchName=top Switches=a\n")]);
    folder.run("check conf").exits(0).prints("No cable was checked");
    folder.run("report conf").exits(0).prints("the topology lists no cables");
}

#[test]
fn what_a_hosts_port_shows_is_not_said_twice() {
    let ibstatus = |host: usize, rate| {
        format!(
            "Infiniband device 'mlx5_0' port 1 status:\n\tbase lid:\t {host:#x}\n\tstate:\t\t 4: ACTIVE\n\
             \trate:\t\t {rate}\n\tlink_layer:\t InfiniBand\n"
        )
    };
    let (wide, narrow) = ("100 Gb/sec (4X EDR)", "25 Gb/sec (1X EDR)");
    let folder = Folder::with(&[("dump", &with_cable(&dump(4), 2, 1, "1x EDR"))]);
    [(21, narrow), (22, wide), (23, wide)]
        .iter()
        .for_each(|(at, rate)| folder.write(&format!("orion{at}"), &ibstatus(*at, rate)));
    let answer = folder.json("check dump orion21 orion22 orion23");
    assert_eq!(each(&answer, "findings", "id"), json!(["link-width-degraded"]));
    assert_eq!(answer["findings"][0]["cables"][0]["lanes"], 1);
    folder.run("check dump orion21 orion22 orion23").prints("orion21 (mlx5_0:1) is on acme-leaf2 port 1.");
}

#[test]
fn a_slow_host_is_told_its_port_and_its_cable_is_not_blamed() {
    let folder = Folder::with(&[("dump", &dump(4)), ("rows.csv", &results(4))]);
    folder.run("diff rows.csv --topology dump").exits(1).prints("orion22 is on acme-leaf2 port 2.");
    assert_eq!(each(&folder.json("diff rows.csv dump"), "findings", "cables"), json!([[]]));
}

#[test]
fn hosts_that_do_not_fit_the_dump_are_named() {
    let hosts = [
        ("orion11", ibstat(77, 11, 100)),
        ("orion12", ibstat(12, 999, 100)),
        ("vega", ibstat(500, 500, 100)),
    ];
    let folder = Folder::with(&[("dump", &dump(4)), ("rows.csv", &results(5))]);
    hosts.iter().for_each(|(name, text)| folder.write(name, text));
    (folder.run("check dump orion11 orion12 vega"))
        .prints("stale: it has other LIDs for orion11 (orion11 had 11 and has 77)")
        .prints("another card under the name or LID of orion12.")
        .prints("no switch for a port of vega.");
    let ran = folder.run("diff rows.csv dump").prints("The topology does not place orion[51-53]");
    assert!(!ran.stdout.contains("--groups") && !ran.stdout.contains("no switch for"), "{}", ran.stdout);
}

#[test]
fn given_files_are_added_to_a_saved_topology_unless_none_drops_it() {
    let folder =
        Folder::with(&[("dump", &dump(2)), ("rows.csv", &results(2)), ("conf", "SwitchName=far Nodes=x1\n")]);
    folder.write("run.json", &folder.json("import rows.csv dump").to_string());
    let switches =
        |options: &str| each(&folder.json(&format!("diff {options}"))["topology"], "switches", "name");
    assert_eq!(switches("run.json --topology conf").as_array().unwrap().len(), 5);
    assert_eq!(switches("run.json --topology none --topology conf"), json!(["far"]));
    assert_eq!(switches("run.json --topology none"), json!([]));
    assert_eq!(switches("rows.csv --topology run.json"), switches("run.json"));
    folder.run("diff run.json --topology rows.csv").exits(2).says("describes no switches");
    folder.run("check dump --topology none").exits(2).says("--topology none");
}

#[test]
fn groups_place_what_no_dump_does_and_replace_earlier_groups() {
    let groups = "orion[11-13],rackA\norion[21-23],rackB\norion[31-33],rackC\n";
    let folder = Folder::with(&[("dump", &dump(2)), ("rows.csv", &results(3)), ("racks", groups)]);
    let placed = |options: &str| folder.json(options)["topology"]["placements"].clone();
    let on_c =
        |host| json!({"host": host, "device": null, "switch": "rackC", "port": null, "from_groups": true});
    assert_eq!(
        placed("diff rows.csv dump --groups racks"),
        json!(["orion31", "orion32", "orion33"].map(on_c))
    );

    folder.write("racks", "n[01-06],one\n");
    folder.write("rails", "n[01-03],left,mlx4_0\nn[04-06],right,mlx4_0\n");
    folder.run("bw --simulate healthy --groups racks -o run").exits(0);
    let switches = |options: &str| each(&folder.json(options)["topology"], "switches", "name");
    assert_eq!(switches("diff run"), json!(["one"]));
    assert_eq!(switches("diff run --groups rails"), json!(["left", "right"]));
    assert_eq!(switches("diff run --afresh"), json!([]));
    folder.run("diff rows.csv --groups rails").exits(2).says("lists none of the hosts");
}

#[test]
fn aliases_hide_the_switches_and_keep_the_findings() {
    let described = faulty()
        .replace("orion41 mlx5_0", "orion41.acme.example acme-card")
        .replace("orion42 mlx5_0", "Mellanox at acme");
    let (rows, groups) = (results(3).replace("orion33", "orion99"), "orion99,acme-hall\n");
    let folder = Folder::with(&[
        ("dump", &with_cable(&described, 4, 1, "1x EDR")),
        ("rows.csv", &rows),
        ("racks", groups),
    ]);
    let verdict = |text: &str| text.split("Found ").nth(1).unwrap().split('.').next().unwrap().to_owned();
    for files in ["dump", "rows.csv dump --groups racks"] {
        let [open, hidden] =
            ["", " --anonymize"].map(|option| folder.written(&format!("report {files}{option}"), "html"));
        assert_eq!(verdict(&hidden), verdict(&open));
        assert!(hidden.contains("switch01 port") || hidden.contains("switch02 port"), "{hidden}");
        for secret in ["acme", "orion", "c903"] {
            assert!(!hidden.contains(secret), "{secret} in {hidden}");
        }
    }
}

#[test]
fn a_single_test_leaves_out_faults_that_explain_nothing() {
    let folder = Folder::with(&[("dump", &faulty())]);
    folder.run("bw --simulate healthy -o run").exits(0);
    assert_eq!(folder.json("diff run --topology dump")["findings"], json!([]));
    folder.run("check run --topology dump").exits(1).prints("uplink-missing");
}

#[test]
fn hostile_names_of_switches_stay_text() {
    let dump = faulty()
        .replace("acme-leaf1", "=cmd|<script>\u{1b}[2J\u{202e}[a](http://b)")
        .replace("acme-leaf3", "@x<img src=y>");
    let folder = Folder::with(&[("dump", &dump), ("rows.csv", &results(4))]);
    let pages = [
        ("plot dump", "svg"),
        ("plot dump rows.csv --kind heatmap", "svg"),
        ("report dump rows.csv", "html"),
    ];
    for page in pages.map(|(command, ending)| folder.written(command, ending)) {
        assert!(page.contains("&lt;") && !page.contains("<script") && !page.contains("<img src=y"), "{page}");
        assert!(!page.contains(['\u{1b}', '\u{202e}']));
    }
    let [text, csv, markdown] =
        ["check dump", "check dump --format csv", "report dump"].map(|it| folder.run(it).stdout);
    assert!(
        [&text, &csv, &markdown].iter().all(|it| it.contains("cmd") && !it.contains(['\u{1b}', '\u{202e}']))
    );
    assert!(![",=", ",@", "\"=", "\"@"].iter().any(|formula| csv.contains(formula)), "{csv}");
    let unescaped = markdown.replace("\\<", "").replace("\\]", "").replace("\\[", "");
    assert!(!["<script", "<img", "[a]("].iter().any(|markup| unescaped.contains(markup)), "{markdown}");
}

#[test]
fn the_tree_comes_first_for_a_cable_and_folds_what_is_healthy() {
    let folder =
        Folder::with(&[("dump", &with_cable(&dump(40), 17, 10, "1x EDR")), ("rows.csv", &results(3))]);
    for files in ["dump", "rows.csv dump"] {
        let svg = folder.written(&format!("plot {files}"), "svg");
        assert!(svg.contains("acme-leaf17 port 10") && svg.contains("a cable at fault"), "{svg}");
        assert!(!svg.contains("acme-leaf25"), "{svg}");
    }
    assert!(folder.written("report dump", "html").contains("a cable at fault"));
    folder.run("plot rows.csv --kind tree -o none.svg").exits(2).says("--topology");
}

#[test]
fn a_heat_map_is_in_the_order_of_the_switches() {
    let groups = "orion[11,21,31],west\norion[12,22,32],east\norion[13,23,33],north\n";
    let folder = Folder::with(&[("rows.csv", &results(3)), ("racks", groups)]);
    let svg = folder.written("plot rows.csv --groups racks --kind heatmap", "svg");
    let names = ["orion12", "orion32", "orion13", "orion33", "orion11", "orion31", "east", "north", "west"];
    assert!(names.map(|name| svg.find(&format!("\n{name}\n")).unwrap()).is_sorted(), "{svg}");
}
