//! `plot` and `report`, from a file to a file.

use std::fs;

use tempfile::TempDir;

use crate::support::{BINARY, Ran, command, run};

/// Four like hosts, of which orion3 is at half speed.
fn folder() -> TempDir {
    let mut csv = "test,source,target,source_vendor,target_vendor,size_bytes,bandwidth_gbps\n".to_owned();
    for (source, target) in (1..=4).flat_map(|a| (1..=4).map(move |b| (a, b))).filter(|(a, b)| a != b) {
        let gbps = if source == 3 || target == 3 { 12.5 } else { 25.0 };
        csv += &format!("bw,orion{source},orion{target},Acme,Acme,65536,{gbps}\n");
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("run.csv"), csv).unwrap();
    folder
}

fn within(folder: &TempDir, line: &str) -> Ran {
    run(command(BINARY).current_dir(folder).args(line.split(' ')))
}

fn read(folder: &TempDir, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(folder.path().join(name)).unwrap()).into_owned()
}

#[test]
fn the_files_name_chooses_the_format() {
    let folder = folder();
    for (subcommand, name, start) in [
        ("plot", "a.PNG", "\u{fffd}PNG"),
        ("plot", "a.svg", "<svg"),
        ("report", "a.html", "<!DOCTYPE html>"),
        ("report", "a.md", "# Fabric report: orion[1-4]"),
    ] {
        within(&folder, &format!("{subcommand} run.csv -o {name}")).exits(0);
        assert!(read(&folder, name).starts_with(start), "{name}");
    }
    within(&folder, "report run.csv").exits(0).prints("# Fabric report");
    within(&folder, "plot run.csv -o a.jpg").exits(2).says(".png or .svg");
    within(&folder, "report run.csv -o a.pdf").exits(2).says(".html or .md");
}

#[test]
fn a_file_is_replaced_only_by_force() {
    let folder = folder();
    for (subcommand, name) in [("plot", "a.svg"), ("report", "a.md")] {
        fs::write(folder.path().join(name), "mine").unwrap();
        within(&folder, &format!("{subcommand} run.csv -o {name}")).exits(2).says("--force");
        assert_eq!(read(&folder, name), "mine");
        within(&folder, &format!("{subcommand} run.csv -o {name} --force")).exits(0);
        assert!(read(&folder, name).contains("orion3"));
    }
}

#[test]
fn anonymizing_reaches_plots_and_reports() {
    let folder = folder();
    for (subcommand, name) in [("plot", "a.svg"), ("report", "a.html"), ("report", "a.md")] {
        within(&folder, &format!("{subcommand} run.csv --anonymize -o {name}")).exits(0);
        assert!(read(&folder, name).contains("host03") && !read(&folder, name).contains("orion"), "{name}");
    }
}

#[test]
fn an_anonymous_report_names_no_file_or_folder() {
    let folder = folder();
    let write = |name: &str, text: &str| fs::write(folder.path().join("my zebra").join(name), text).unwrap();
    fs::create_dir(folder.path().join("my zebra")).unwrap();
    write(
        "okapi",
        "[[hosts]]\nnames = \"n[1-4]\"\nadapter = \"connectx5\"\n[[hosts]]\nnames = \"n2\"\nlanes = 1\n",
    );
    write("tapir runs", "source,target,latency_ms,bandwidth_gbps\nn1,n3,1,20\n");
    write("tapir racks", "n1,gnu\nn2,gnu\nn3,yak\nn4,yak\n");
    let fabscope = |words: &[&str]| run(command(BINARY).current_dir(&folder).args(words));
    fabscope(&[
        "diagnose",
        "--simulate",
        "my zebra/okapi",
        "--groups",
        "my zebra/tapir racks",
        "-o",
        "my zebra/run",
    ])
    .exits(1);
    let words =
        ["report", "my zebra/run", "my zebra/tapir runs", "--baseline", "my zebra/run", "--anonymize"];
    let [plain, anonymous] = [5, 6].map(|count| fabscope(&words[..count]).exits(0).stdout);
    for secret in ["zebra", "okapi", "tapir", "gnu"] {
        assert!(plain.contains(secret) && !anonymous.contains(secret), "{secret} in {anonymous}");
    }
}

#[test]
fn a_kind_that_the_data_cannot_give_leaves_no_file() {
    let folder = folder();
    within(&folder, "plot run.csv --kind fanout -o a.svg").exits(2).says("connrate -w HOSTS --mode fanout");
    within(&folder, "plot run.csv --metric latency -o a.svg").exits(2).says("bandwidth at 64K");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}
