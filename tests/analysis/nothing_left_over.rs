//! Whatever is far below its healthy level is in some finding, and a healthy fabric has none.

use std::collections::BTreeSet;

use fabscope::answer::{Answer, analyze_run};
use fabscope::model::{Run, Status, Test};
use proptest::prelude::*;

use super::cluster::{Cluster, MELLANOX};
use super::{Findings, assert_says, judged, seeded};

fn covers(answer: &Answer, [source, target]: [&String; 2]) -> bool {
    answer.findings.iter().filter(|finding| finding.is_serious()).any(|finding| {
        match finding.pairs.is_empty() {
            true => finding.hosts.contains(source) || finding.hosts.contains(target),
            false => finding.pairs.iter().any(|[a, b]| (a, b) == (source, target)),
        }
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_pair_that_stays_30_percent_below_its_level_is_in_some_finding(
        hosts in 4..14usize,
        on_a_switch in 2..14usize,
        seed in any::<u64>(),
        slow_hosts in prop::collection::vec((0..14usize, 0.05..0.68), 0..4),
        slow_legs in prop::collection::vec((0..14usize, 0..14usize, 0.05..0.68), 0..40),
    ) {
        let mut cluster = Cluster::new(&[(MELLANOX, hosts)], 0.3, seed).racked(on_a_switch);
        let mut run = cluster.run();
        let name = |host: usize| format!("m{}", host % hosts);
        // At most a quarter of the hosts and a quarter of the directions are spoilt, which leaves a level to go by.
        let (slow_hosts, mut slow) = (&slow_hosts[..slow_hosts.len().min(hosts / 4)], BTreeSet::new());
        let slow_legs = &slow_legs[..slow_legs.len().min(hosts * (hosts - 1) / 4)];
        for row in run.rows.iter_mut().filter(|row| row.spec.test == Test::Bw) {
            let ends = [row.source.host.clone(), row.target.host.clone()];
            let of_hosts = slow_hosts.iter().filter(|(host, _)| ends.contains(&name(*host))).map(|it| it.1);
            let of_legs = slow_legs.iter().filter(|(a, b, _)| ends == [name(*a), name(*b)]).map(|it| it.2);
            if let Some(share) = of_hosts.chain(of_legs).reduce(f64::min) {
                row.bandwidth_gbps = row.bandwidth_gbps.map(|gbps| gbps * share);
                slow.insert(ends);
            }
        }
        let answer = judged(&run);
        for ends in &slow {
            prop_assert!(covers(&answer, ends.each_ref()), "{ends:?} in {:?}", answer.alarms());
        }
    }

    #[test]
    fn a_healthy_fabric_with_noise_raises_no_alarm(
        hosts in 3..16usize,
        on_a_switch in 1..16usize,
        noise in 0.0..1.0,
        seed in any::<u64>(),
    ) {
        let mut cluster = Cluster::new(&[(MELLANOX, hosts)], noise, seed).racked(on_a_switch);
        let mut run = cluster.run();
        cluster.follow_up(&mut run, &Default::default());
        prop_assert_eq!(judged(&run).alarms(), [""; 0]);
    }
}

fn quiet(hosts: usize) -> Cluster {
    Cluster::new(&[(MELLANOX, hosts)], 0.2, 1)
}

fn changed(
    mut run: Run,
    ends: impl Fn(&str, &str) -> bool,
    change: impl Fn(&mut fabscope::model::Row),
) -> Run {
    let rows = run.rows.iter_mut().filter(|row| row.spec.test == Test::Bw);
    rows.filter(|row| ends(&row.source.host, &row.target.host)).for_each(change);
    run
}

#[test]
fn scattered_slow_directions_are_one_finding_that_lists_them() {
    let is_slow = |a: &str, b: &str| (a.as_bytes()[1] * 2 + b.as_bytes()[1]).is_multiple_of(7);
    let run = changed(quiet(9).run(), is_slow, |row| {
        row.bandwidth_gbps = row.bandwidth_gbps.map(|gbps| gbps / 2.0)
    });
    let answer = judged(&run);
    let finding = answer.only("slow-pairs");
    assert_eq!((answer.alarms().len(), finding.culprits.len(), finding.pairs.len()), (1, 0, 10));
    assert!(finding.pairs.iter().all(|[a, b]| is_slow(a, b)));
}

#[test]
fn two_hosts_that_differ_grossly_by_direction_are_a_finding() {
    let run = changed(quiet(2).run(), |a, _| a == "m1", |row| row.bandwidth_gbps = Some(5.0));
    assert_says(&judged(&run).only("slow-path").summary, "from m1 to m0");
}

#[test]
fn a_host_with_zero_or_no_bandwidth_has_failed() {
    for figure in [Some(0.0), None] {
        let run = changed(quiet(5).run(), |a, b| a == "m2" || b == "m2", |row| row.bandwidth_gbps = figure);
        let answer = judged(&run);
        assert_eq!(answer.alarms(), ["host-broken m2"]);
        assert_eq!(answer.findings[0].culprits, ["m2"]);
    }
}

#[test]
fn runs_that_stopped_early_are_listed() {
    let run = changed(quiet(5).run(), |a, b| (a, b) == ("m1", "m3"), |row| row.status = Status::Incomplete);
    let answer = judged(&run);
    assert_eq!(answer.only("path-broken").pairs, [["m1", "m3"]]);
    assert_says(&answer.findings[0].summary, "stopped early");
}

#[test]
fn a_far_end_with_other_flags_is_no_broken_path() {
    let mut run = quiet(2).run();
    run.rows.truncate(1);
    run.rows[0].status = Status::Mismatched;
    assert_eq!(judged(&run).alarms(), ["pingpong-mismatch m0,m1"]);
}

#[test]
fn many_hosts_that_are_slow_alike_are_one_finding() {
    let slowed = |more_us, share| {
        (0..8).fold(quiet(16), |all, host| all.slowed(&format!("m{host}"), more_us, share)).run()
    };
    for run in [slowed(0.0, 0.8), slowed(0.15, 1.0)] {
        assert_eq!(judged(&run).alarms(), ["slow-group m0,m1,m2,m3,m4,m5,m6,m7"]);
    }
}

#[test]
fn a_few_hosts_that_do_a_little_better_convict_nobody() {
    let run = quiet(8).slowed("m0", 0.0, 1.2).slowed("m1", 0.0, 1.2).run();
    assert_eq!(judged(&run).alarms(), [""; 0]);
}

#[test]
fn a_host_that_was_short_of_its_core_is_not_sent_for_a_new_cable() {
    let alarms = |share: u8| {
        let mut run = quiet(5).slowed("m2", 0.0, 0.5).run();
        for row in &mut run.rows {
            row.cpu_pct =
                [&row.source, &row.target].map(|end| Some(if end.host == "m2" { share } else { 99 }));
        }
        let findings = analyze_run(&run).findings;
        findings.iter().filter(|it| it.is_serious()).map(|it| (it.id, it.hosts.join(","))).collect::<Vec<_>>()
    };
    assert_eq!(alarms(48), [("cpu-starved", "m2".to_owned())]);
    assert_eq!(alarms(95), [("slow-host", "m2".to_owned())]);
}

#[test]
fn a_lone_slow_size_is_at_most_info() {
    let alarms = |slow: &[u64]| {
        let mut cluster = quiet(5);
        cluster.latency_sizes = vec![2, 4, 8, 16, 32, 64, 128];
        let mut run = cluster.run();
        for row in run.rows.iter_mut().filter(|row| slow.contains(&row.size.unwrap().0)) {
            let is_hit = [&row.source, &row.target].iter().all(|end| end.host.as_str() < "m2");
            row.latency_us = row.latency_us.map(|us| if is_hit { us * 9.0 } else { us });
        }
        judged(&run).alarms()
    };
    assert_eq!(alarms(&[16]), [""; 0]);
    assert_eq!(alarms(&[8, 16, 32]), ["slow-path m0,m1"]);
}

#[test]
fn slow_repeats_leave_the_level_and_stay_in_the_report() {
    let mut run = quiet(6).run();
    let slow = run.rows.iter_mut().filter(|row| row.repeat == Some(2) && row.source.host == "m3");
    slow.for_each(|row| row.bandwidth_gbps = row.bandwidth_gbps.map(|gbps| gbps / 5.0));
    let answer = judged(&run);
    assert_eq!(answer.alarms(), [""; 0]);
    assert_says(&answer.details.remarks.join(" "), "of them with m3");
}

#[test]
fn a_late_pair_whose_ends_are_both_near_a_third_is_no_matter_of_hops() {
    let late =
        |a: &super::cluster::Node, b: &super::cluster::Node| a.is(&["m0", "m4"]) && b.is(&["m0", "m4"]);
    let run = quiet(6).with_paths(move |a, b| [if late(a, b) { 2.5 } else { 1.0 }, 1.0]).run();
    assert_eq!(judged(&run).alarms(), ["slow-path m0,m4"]);
}
