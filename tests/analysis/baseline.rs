//! Before against after.

use std::sync::Arc;

use fabscope::analysis::Verdict;
use fabscope::answer::Answer;
use fabscope::model::{AnalysisConfig, Origin, Run};

use super::cluster::{Cluster, MELLANOX, QLOGIC};
use super::{Findings, analyze, assert_near, assert_says};

fn against(baseline: Run, now: &Run) -> Answer {
    analyze(now, &AnalysisConfig { baseline: Some(Arc::new(baseline)), ..AnalysisConfig::default() })
}

/// The same hosts measured twice, with `change` between.
fn after(noise: f64, seed: u64, change: impl Fn(Cluster) -> Cluster) -> Answer {
    let mut cluster = Cluster::new(&[(MELLANOX, 3), (QLOGIC, 3)], noise, seed);
    against(cluster.run(), &change(cluster).run())
}

fn regressed(answer: &Answer) -> Vec<String> {
    let mut hosts: Vec<_> = answer.all("regression").iter().map(|finding| finding.hosts.join(",")).collect();
    hosts.dedup();
    hosts
}

#[test]
fn noise_is_seldom_a_regression_and_a_gain_never() {
    let alarms = (0..100).filter(|&seed| !regressed(&after(1.0, seed, |cluster| cluster)).is_empty()).count();
    assert!(alarms <= 5, "{alarms}");
    assert!(regressed(&after(1.0, 1, |cluster| cluster.worse(-0.2, |_, _| true))).is_empty());
}

#[test]
fn a_regression_names_those_affected() {
    for seed in 0..10 {
        assert_eq!(
            regressed(&after(0.5, seed, |cluster| cluster.worse(0.1, |_, _| true))),
            ["m0,m1,m2,q0,q1,q2"]
        );
        assert_eq!(regressed(&after(0.5, seed, |cluster| cluster.slowed("q1", 0.0, 0.7))), ["q1"]);
        assert_eq!(regressed(&after(0.5, seed, |cluster| cluster.slowed("m1", 1.0, 0.5))), ["m1"]);
        assert_eq!(regressed(&after(0.5, seed, |cluster| cluster.between(0.3, &["m0"], &["q2"]))), ["m0,q2"]);
    }
}

#[test]
fn a_change_has_both_figures() {
    let answer = after(0.1, 1, |cluster| cluster.with_penalty(0.08));
    let worse: Vec<_> =
        answer.details.changes.iter().filter(|change| change.verdict == Verdict::Worse).collect();
    assert_eq!((answer.details.changes.len(), worse.len(), worse[1].pairs), (6, 2, 9));
    assert_near(Some(worse[1].median_before), 23.0, 0.1);
    assert_near(Some(worse[1].effect_pct), 8.0, 0.5);
    assert_says(&answer.all("regression")[1].summary, "Mellanox – QLogic pairs have");
}

#[test]
fn one_pair_is_enough_if_it_has_repeats_and_its_device_may_be_renamed() {
    let pair = |device: &'static str| {
        Cluster::new(&[(MELLANOX, 2)], 0.3, 1).described(move |end| end.device = Some(device.into()))
    };
    let answer = against(pair("mlx5_0:1").run(), &pair("ibp59s0:1").worse(0.25, |_, _| true).run());
    assert_eq!(regressed(&answer), ["m0,m1"]);

    let [mut before, mut now] = [pair("a").run(), pair("a").worse(0.25, |_, _| true).run()];
    before.rows.truncate(1);
    now.rows.truncate(1);
    assert_says(&against(before, &now).only("inconclusive").evidence[0], "single runs give no interval");
}

#[test]
fn a_simulated_baseline_is_not_compared_with_measurements() {
    let mut cluster = Cluster::new(&[(MELLANOX, 4)], 0.1, 1);
    let mut baseline = cluster.run();
    baseline.rows.iter_mut().for_each(|row| row.spec.origin = Origin::Simulated);
    let answer = against(baseline, &cluster.worse(0.5, |_, _| true).run());
    assert_says(&answer.only("inconclusive").summary, "no pair in common");
    assert_says(&answer.details.remarks.join(" "), "simulated send latency");
}

#[test]
fn a_gross_fall_is_a_regression_from_one_run_a_side() {
    let one_run = |share: f64| {
        let mut run = Cluster::new(&[(MELLANOX, 2)], 0.0, 1).slowed("m0", 0.0, share).run();
        run.rows.truncate(2);
        run
    };
    assert!(regressed(&against(one_run(1.0), &one_run(0.8))).is_empty());
    let answer = against(one_run(1.0), &one_run(0.05));
    assert_near(answer.only("regression").effect_pct, 95.0, 0.01);
    assert_eq!(answer.only("regression").interval_pct, None);
}
