//! Runs that go wrong half-way must end, name the host and keep every other result.

use crate::lab::{like_hosts, on_model};

#[test]
fn an_agent_killed_or_frozen_in_a_kernel_costs_only_its_host() {
    for (signal, words) in [("KILL", "ended in the middle"), ("STOP", "stopped answering")] {
        let script = format!(
            "keep run fabscope bw --op send -w $HOSTS --duration 100ms --repeats 3 --timeout 1s -o saved &
            await has_rows saved/results.csv; kill -{signal} $(agent_on n02); wait $!; agents >left"
        );
        let Some(lab) = on_model(&like_hosts(3, ""), &script) else { return };
        let answer = lab.kept("run", 1);
        assert_eq!(answer.faults(), ["host-unreachable n02"], "{signal}");
        answer.mentions("host-unreachable", words);
        let others = answer.rows().into_iter().filter(|row| row["source"] != "n02" && row["target"] != "n02");
        assert_eq!(Vec::from_iter(others.map(|row| &row["status"])), ["ok"; 6]);
        assert_eq!((answer.rows().len(), lab.file("left").as_str()), (18, ""));
    }
}

#[test]
fn ctrl_c_prints_and_saves_what_was_measured() {
    let script = "fabscope latency -w $HOSTS --duration 200ms --repeats 1000 -o saved --format json >run.json 2>run.err &
        await has_rows saved/results.csv 2; kill -INT $!; wait $!; echo $? >run.status
        fabscope diff saved >again; agents >left";
    let Some(lab) = on_model(&like_hosts(2, ""), script) else { return };
    let answer = lab.passed("run");
    assert_eq!((&answer.0["about"]["partial"], lab.file("run.status").trim()), (&true.into(), "1"));
    assert_eq!(lab.file("saved/results.csv").lines().count(), 1 + answer.get_all_rows().len());
    assert!(lab.file("again").to_lowercase().contains("partial"));
    assert_eq!(lab.file("left"), "");
}

#[test]
fn a_killed_coordinator_leaves_no_agent_and_readable_rows() {
    let script = "fabscope latency -w $HOSTS --size 2,4 --iters 10 --repeats 10000 -o saved >/dev/null &
        await has_rows saved/results.csv 4; kill -KILL $!
        fabscope latency -w $HOSTS --duration 10m & await agent_on n02; sleep 2; kill -KILL $!
        for _ in {1..50}; do agents >left || break; sleep 0.1; done; keep rows fabscope import saved/results.csv";
    let Some(lab) = on_model(&like_hosts(2, ""), script) else { return };
    assert_eq!(lab.file("left"), "");
    assert!(lab.passed("rows").rows().len() >= 4);
}

#[test]
fn a_full_disk_loses_no_result_and_a_saved_run_is_not_overwritten() {
    let script = "mkdir small; mount -t tmpfs -o size=24k tmpfs small
        keep full fabscope latency -w $HOSTS --size 2..1K --iters 5 --repeats 40 -o small
        fabscope pingpong -w $HOSTS -o saved >/dev/null; cp saved/results.csv first
        fabscope pingpong -w $HOSTS -o saved 2>refusal; cp saved/results.csv second
        keep forced fabscope bw -w $HOSTS -o saved --force
        fabscope pingpong -w $HOSTS >/dev/full 2>no-room; echo $? >>no-room";
    let Some(lab) = on_model(&like_hosts(2, ""), script) else { return };
    assert_eq!(lab.kept("full", 2).rows().len(), 400);
    assert!(lab.file("full.err").contains("the disk is full"));
    assert!(lab.file("refusal").contains("--force") && lab.file("first") == lab.file("second"));
    assert_eq!(lab.passed("forced").get_all_rows().len() + 1, lab.file("saved/results.csv").lines().count());
    assert!(lab.file("no-room").ends_with("\n2\n"));
}

#[test]
fn a_closed_pipe_ends_the_run_silently_with_status_1() {
    let script = "fabscope latency -w $HOSTS --repeats 10000 2>errors | head -n 2 >rows; echo ${PIPESTATUS[0]} >status";
    let Some(lab) = on_model(&like_hosts(2, ""), script) else { return };
    assert_eq!([lab.file("errors"), lab.file("status")], ["", "1\n"]);
    assert_eq!(lab.file("rows").lines().count(), 2);
}
