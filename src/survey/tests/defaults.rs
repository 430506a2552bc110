//! What fabscope chose, and what other programs would get.

use super::*;
use crate::answer::analyze_run;
use crate::model::Status;

fn roce(more: &str) -> String {
    format!("[[hosts]]\nnames = 'n[1-3]'\nadapter = 'connectx5'\nlink_layer = 'Ethernet'\n{more}")
}

fn summaries(run: &Run) -> Vec<String> {
    analyze_run(run).findings.iter().map(|it| format!("{} {}: {}", it.severity, it.id, it.summary)).collect()
}

#[test]
fn the_default_gid_is_tried_and_its_failure_is_no_fault_of_the_fabric() {
    let run = Setting::default().diagnose(&roce(""));
    assert!(run.rows.iter().all(|row| row.status == Status::Ok));
    let [only] = &summaries(&run)[..] else { panic!("{:?}", summaries(&run)) };
    assert!(
        only.starts_with("info default-gid-fails") && only.contains("chose GID index 3; index 0"),
        "{only}"
    );
    assert!(summaries(&Setting::default().diagnose(&roce("gid_index = 0"))).is_empty());
}

#[test]
fn the_port_and_the_gid_are_told_where_there_was_a_choice() {
    let run = Setting::default().diagnose(&roce("count = 2\n[[hosts]]\nnames = 'n3'\ngid_index = 5"));
    let notes = run.about.notes.join(" ");
    assert!(
        notes.contains("chose the port mlx5_0:1;") && notes.contains("index 3 on n[1-2] and 5 on n3."),
        "{notes}"
    );
    let run = Setting::default().diagnose("[[hosts]]\nnames = 'n[1-2]'\nadapter = 'connectx5'");
    assert!(!run.about.notes.join(" ").contains("chose"));
}
