//! Each kernel, through the verbs interface.

use crate::lab::{every_kind_of_traffic, like_hosts, on_model, on_model_with, scenario};

#[test]
fn every_kind_of_traffic_passes_between_unlike_adapters() {
    let kinds = every_kind_of_traffic();
    let script: String = kinds
        .iter()
        .map(|(name, kind)| format!("keep {name} fabscope {kind} -w n01,n04 --repeats 1 --allow-busy\n"))
        .collect();
    let Some(lab) = on_model(&scenario("slower-vendor"), &script) else { return };
    for (name, kind) in kinds {
        let answer = lab.passed(&name);
        assert_eq!(answer.values("mtu"), ["2048"], "{kind}");
        let metric = match kind.split(' ').next() {
            Some("latency" | "pingpong") => "latency_us",
            _ if kind.starts_with("connrate --connections") => "connections_per_s",
            _ => "message_rate_mps",
        };
        assert!(answer.rows().into_iter().all(|row| row[metric].as_f64().unwrap() > 0.0), "{kind}");
    }
}

/// With so many sizes, some end just as a send queue is full.
#[test]
fn a_sweep_of_round_trips_never_overfills_a_send_queue() {
    let script = "for pairs in 1 3; do
        keep $pairs fabscope latency -w $HOSTS --op write --qps $pairs --size $(seq -s, 150) --iters 7 --repeats 1
    done";
    let Some(lab) = on_model(&like_hosts(2, ""), script) else { return };
    assert_eq!(["1", "3"].map(|name| lab.passed(name).rows().len()), [150; 2]);
}

#[test]
#[ignore = "takes minutes; run it after changing unsafe code"]
fn every_kernel_is_clean_under_valgrind() {
    let mut kinds = every_kind_of_traffic();
    kinds.push(("alltoall".to_owned(), "alltoall --srq --iters 3".to_owned()));
    let mut script = r#"options="-q --leak-check=full --show-leak-kinds=definite --fair-sched=yes --log-file=$PWD/log.%p"
        printf '#!/bin/sh\nexec valgrind %s %s "$@"\n' "$options" "$PWD/bin/fabscope" >checked; chmod +x checked
        "#
    .to_owned();
    for (name, kind) in &kinds {
        script += &format!(
            "keep {name} fabscope {kind} -w $HOSTS --repeats 1 --timeout 60s --remote-binary $PWD/checked\n"
        );
    }
    let options = ["--gibibytes=16", "--seconds=1800"];
    let Some(lab) = on_model_with(&options, &like_hosts(2, ""), &(script + "cat log.*")) else { return };
    for (name, _) in kinds {
        lab.passed(&name);
    }
    assert_eq!(lab.ran.stdout, "");
}

#[test]
fn iterations_are_exact_and_a_sweep_reaches_8_mib() {
    let script = "keep bw fabscope bw -w $HOSTS --size 8,64K --iters 1001 --repeats 1
        keep latency fabscope latency -w $HOSTS --size 2..8M --iters 3 --repeats 1";
    let Some(lab) = on_model(&like_hosts(2, ""), script) else { return };
    assert_eq!(lab.passed("bw").values("iterations"), ["1001"]);
    let latency = lab.passed("latency");
    assert_eq!((latency.values("iterations"), latency.rows().len()), (vec!["3".to_owned()], 23));
    assert_eq!(latency.values("latency_p99_us"), ["null"], "three samples have no p99");
}

#[test]
fn each_thread_sends_its_share_and_needs_a_core() {
    let script = r#"keep two fabscope bw -w $HOSTS --threads 2 --op send --size 8,64K --iters 300 --repeats 1
        printf '#!/bin/sh\nexec taskset -c %s %s "$@"\n' "$(python3 -c 'import os; print(min(os.sched_getaffinity(0)))')" "$PWD/bin/fabscope" >confined
        chmod +x confined; fabscope bw -w $HOSTS --threads 2 --remote-binary "$PWD/confined" 2>confined.err"#;
    let Some(lab) = on_model(&like_hosts(2, ""), script) else { return };
    let two = lab.passed("two");
    assert_eq!([two.values("threads"), two.values("iterations")], [["2"], ["600"]]);
    assert!(lab.file("confined.err").contains("1 core for fabscope"), "{}", lab.file("confined.err"));
}

#[test]
fn overrides_are_used_and_recorded() {
    let script = "keep set fabscope bw -w n01,n02 --op read --mtu 512 --read-depth 2 --sl 3 --traffic-class 106 -g 5 -d mlx5_0:1 --pkey ffff
        keep link-local fabscope pingpong -w n01,n02 --gid-index 1";
    let Some(lab) = on_model(&scenario("roce-three-vendors"), script) else { return };
    let set = lab.passed("set");
    let columns = ["mtu", "reads_in_flight", "service_level", "traffic_class", "source_gid_index"];
    assert_eq!(columns.map(|column| set.values(column).concat()), ["512", "2", "3", "106", "5"]);
    assert!(lab.kept("link-local", 1).errors()[0].contains("status 12, RETRY_EXC_ERR"));
}

#[test]
fn what_an_adapter_cannot_do_is_a_row_that_says_so() {
    let script = "keep atomic fabscope latency -w n01,n02,n03 --op atomic --repeats 1
        keep datagram fabscope pingpong -w n01,n06 --transport ud --size 1K,2K
        fabscope connrate -w n01,n02 --mode cm 2>cm.err; echo $? >cm.status";
    let Some(lab) = on_model(&scenario("roce-three-vendors"), script) else { return };
    let atomic = lab.kept("atomic", 0);
    assert_eq!(atomic.measured_pairs(), ["n01-n02"]);
    assert!(atomic.errors().concat().contains("has no atomic operations"));
    assert_eq!(lab.kept("datagram", 0).errors(), ["a datagram cannot be larger than the MTU of 1024"]);
    assert_eq!(lab.file("cm.status").trim(), "2");
    assert!(lab.file("cm.err").contains("no rdma_cm"));
}

#[test]
fn a_dead_pair_costs_one_time_out_and_unreliable_traffic_does_not_hang() {
    let script = "keep rc fabscope latency -w n01,n03 --repeats 5
        keep ud fabscope latency -w n01,n03 --transport ud --repeats 1
        keep uc fabscope bw -w n01,n03 --transport uc --repeats 1";
    let Some(lab) = on_model(&scenario("vendor-broken"), script) else { return };
    let rc = lab.kept("rc", 1);
    assert_eq!(
        Vec::from_iter(rc.rows().into_iter().map(|row| &row["status"])),
        ["failed", "failed", "skipped", "skipped", "skipped"]
    );
    assert_eq!(rc.values("latency_us"), ["null"]);
    assert!(lab.kept("ud", 1).errors()[0].contains("5 messages in a row were lost"));
    assert!(lab.kept("uc", 1).errors()[0].contains("messages arrived"));
}

#[test]
fn alltoall_runs_each_class_and_a_mixed_set_and_keeps_within_locked_memory() {
    let limited = format!("{}[[hosts]]\nnames = ['n06']\nmemlock_kib = 1024", scenario("slower-vendor"));
    let script =
        "keep sets fabscope alltoall -w 'n[01-05]' --srq --ranks-per-host 2 --size 8,8K --iters 3 --repeats 1
        keep incast fabscope alltoall -w 'n[01-04]' --incast --duration 20ms --repeats 1
        keep limit fabscope alltoall -w 'n[04-06]' --size 4K,1M --iters 3 --repeats 1";
    let Some(lab) = on_model(&limited, script) else { return };
    let sets = lab.passed("sets");
    assert_eq!(sets.values("host_set"), ["ConnectX-2", "QLE7340", "all", "mixed"]);
    assert_eq!(sets.rows().len(), 2 * (5 * 4 + 3 * 2));
    let incast = lab.passed("incast");
    assert_eq!(incast.values("target"), ["n01", "n02", "n03", "n04"]);
    assert_eq!(incast.values("mode"), ["idle", "incast", "loaded"]);
    assert_eq!(incast.rows().iter().filter(|row| row["mode"] == "incast").count(), 4 * 3);
    let limit = lab.kept("limit", 0);
    assert_eq!(limit.values("status"), ["ok", "unsupported"]);
    assert!(limit.errors()[0].contains("locked memory on n06"));
}

#[test]
fn every_kernel_notices_a_damaged_payload() {
    let kinds = ["pingpong", "bw", "bw --op send", "alltoall"];
    let script: String = (0..)
        .zip(kinds)
        .map(|(n, kind)| format!("keep {n} fabscope {kind} -w n01,n02 --repeats 1\n"))
        .collect();
    let Some(lab) = on_model(&scenario("silent-faults"), &script) else { return };
    for (n, kind) in kinds.iter().enumerate() {
        let answer = lab.kept(&n.to_string(), 1);
        assert_eq!(
            (answer.values("status").concat(), answer.faults().concat()),
            ("corrupted".into(), "data-corruption n01,n02".into()),
            "{kind}"
        );
    }
}

#[test]
fn ten_thousand_connections_leave_nothing_behind_in_an_agent() {
    // The model keeps each queue pair on the agent's heap, so a leaked one shows as memory.
    let script = r#"fabscope connrate -w $HOSTS --connections 5 --repeats 1300 >rows.csv &
        look() { await has_rows rows.csv "$1"; agent=$(agent_on n01); echo "$(awk '/RssAnon/ {print $2}' /proc/$agent/status) $(ls /proc/$agent/fd | wc -l)"; }
        look 200 >before; look 2200 >after; wait $!"#;
    let Some(lab) = on_model(&like_hosts(2, ""), script) else { return };
    let figures =
        |name| Vec::from_iter(lab.file(name).split_whitespace().map(|word| word.parse::<i64>().unwrap()));
    let (before, after) = (figures("before"), figures("after"));
    assert!(after[0] - before[0] < 128, "KiB of memory: {before:?} then {after:?}");
    assert_eq!(before[1], after[1], "descriptors");
    assert_eq!(lab.file("rows.csv").matches(",ok,").count(), 2600);
}

#[test]
fn an_end_that_shares_its_core_says_so_and_one_that_sleeps_says_nothing() {
    // The model chooses the ends' cores itself, so each core gets its rivals.
    let script = r#"measure() { keep "$1" fabscope bw -w n01,n02 --op "$2" --duration 200ms --repeats 1 --allow-busy; }
        for core in $(python3 -c 'import os; print(*os.sched_getaffinity(0))'); do
            for _ in 1 2 3; do taskset -c "$core" bash -c 'while :; do :; done' & rivals+=($!); done
        done
        measure shared send; kill "${rivals[@]}"; wait; measure passive write"#;
    let Some(lab) = on_model(&like_hosts(2, ""), script) else { return };
    for row in lab.passed("shared").rows() {
        assert!(
            ["source_cpu_pct", "target_cpu_pct"].iter().all(|end| row[end].as_u64().unwrap() < 60),
            "{row}"
        );
    }
    for row in lab.passed("passive").rows() {
        assert!(row["source_cpu_pct"].as_u64().unwrap() > 0 && row["target_cpu_pct"].is_null(), "{row}");
    }
}
