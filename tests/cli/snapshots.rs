//! Whole outputs, so that a change to any of them is seen. `INSTA_UPDATE=always` records new ones.

use std::path::Path;

use crate::support::{BINARY, command, run};

/// The status and both streams of a command, without the time of day.
fn transcript(folder: &Path, words: &str) -> String {
    let ran = run(command(BINARY).current_dir(folder).args(words.split(' ')));
    let is_timeless = |line: &&str| !line.contains(" UTC") && !line.contains("\"started\"");
    let lines = ran.stdout.lines().chain(ran.stderr.lines()).filter(is_timeless);
    let text: String = lines.map(|line| format!("{line}\n")).collect();
    let text = regex::Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z").unwrap().replace_all(&text, "TIME");
    format!("$ fabscope {words}\n{text}[status {}]\n\n", ran.status.unwrap())
}

fn transcripts(commands: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    commands.iter().map(|words| transcript(folder.path(), words)).collect()
}

#[test]
fn the_text_of_every_built_in_scenario() {
    for name in fabscope::cluster::built_in_scenarios() {
        insta::assert_snapshot!(
            name,
            transcripts(&[
                &format!("diagnose --simulate {name} -d all"),
                &format!("diagnose --simulate {name} -d all -v")
            ])
        );
    }
}

#[test]
fn a_saved_run_as_json_csv_and_markdown() {
    for name in ["mixed-penalty", "bad-hosts", "silent-faults"] {
        let folder = tempfile::tempdir().unwrap();
        transcript(folder.path(), &format!("diagnose --simulate {name} -o run"));
        let json = transcript(folder.path(), "diff run --format json");
        // The inventory that follows is long, and has tests of its own.
        let (answer, _) = json.split_once("\n\"hosts\": [").unwrap();
        let others = ["diff run --table comparisons", "diff run --table findings", "report run"];
        let others = others.map(|words| transcript(folder.path(), words)).concat();
        insta::assert_snapshot!(format!("saved-{name}"), format!("{answer}\n\n{others}"));
    }
}

#[test]
fn the_single_tests() {
    insta::assert_snapshot!(
        "single-tests",
        transcripts(&[
            "bw --simulate slow-path -w n01,n04 --repeats 1 --format csv",
            "bw --simulate slow-path --bidirectional --format table",
            "bw --simulate bad-hosts --size 4K..64K --min-bandwidth 85% --format table",
            "latency --simulate slower-vendor --op read --format table",
            "pingpong --simulate large-messages --size 1M..4M -w n01,n04 --format table",
            "alltoall --simulate mixed-penalty --format table",
            "connrate --simulate many-peers --mode fanout --format table",
            "check --simulate bad-hosts",
            "diagnose --simulate healthy --dry-run",
        ])
    );
}
