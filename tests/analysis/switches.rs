//! Hops, uplinks and shared cables, where little or nothing is known of the switches.

use fabscope::analysis::Verdict;
use fabscope::base::units::Metric;
use fabscope::model::{AnalysisConfig, Test};

use super::cluster::{BROADCOM, Cluster, MELLANOX};
use super::{Findings, analyze, assert_near, assert_says, judged};

fn racked_apart(hosts: usize, on_a_switch: usize) -> Cluster {
    Cluster::new(&[(MELLANOX, hosts), (BROADCOM, hosts)], 0.3, 1).racked(on_a_switch)
}

#[test]
fn steps_of_hop_size_are_no_finding() {
    for on_a_switch in 2..6 {
        let answer = judged(&Cluster::new(&[(MELLANOX, 12)], 0.3, 1).racked(on_a_switch).run());
        assert_eq!(answer.findings, [], "{on_a_switch} on a switch");
    }
}

#[test]
fn a_host_on_a_switch_of_its_own_is_not_blamed() {
    let answer = judged(&Cluster::new(&[(MELLANOX, 7)], 0.3, 1).racked(6).run());
    assert_eq!(answer.alarms(), [""; 0]);
    assert_says(&answer.only("inconclusive").evidence.join(" "), "Further switches");
}

#[test]
fn classes_are_compared_at_like_distances() {
    for (penalty, is_told) in [(0.0, false), (0.0, true), (0.11, false), (0.11, true)] {
        let mut cluster = racked_apart(8, 4).with_penalty(penalty);
        let config = if is_told { cluster.groups() } else { AnalysisConfig::default() };
        let answer = analyze(&cluster.run(), &config);
        answer.comparisons.iter().for_each(|it| assert_near(it.effect_pct, 100.0 * penalty, 1.0));
        assert_eq!(answer.alarms().len(), if penalty > 0.0 { 2 } else { 0 });
    }
}

#[test]
fn where_only_mixed_pairs_cross_a_penalty_in_latency_is_left_open() {
    let latency = |penalty: f64, is_told: bool| {
        let mut cluster = racked_apart(4, 4).with_penalty(penalty);
        let config = if is_told { cluster.groups() } else { AnalysisConfig::default() };
        let answer = analyze(&cluster.run(), &config);
        answer.comparisons.into_iter().find(|it| it.metric == Metric::Latency).unwrap()
    };
    assert_says(&latency(0.0, true).conclusion, "Only mixed pairs cross");
    assert_says(&latency(0.0, false).conclusion, "Bandwidth shows no penalty");
    assert_eq!(
        [true, false].map(|is_told| latency(0.11, is_told).verdict),
        [Verdict::Inconclusive, Verdict::Worse]
    );
}

#[test]
fn one_bad_leaf_is_one_finding_and_its_hosts_are_no_culprits() {
    for (is_told, is_retested) in [(false, false), (false, true), (true, false), (true, true)] {
        let cluster = Cluster::sampled(&[(MELLANOX, 128)], 0.3, 1).racked(16).slowed("m7", 0.0, 0.3);
        let mut cluster = cluster.worse(0.4, |a, b| a.switch == 3 && b.switch != 3);
        let config = if is_told { cluster.groups() } else { AnalysisConfig::default() };
        let mut run = cluster.run();
        if is_retested {
            cluster.follow_up(&mut run, &config);
        }
        let answer = analyze(&run, &config);
        let serious = || answer.findings.iter().filter(|finding| finding.is_serious());
        assert_eq!(serious().count(), 2, "{:?}", answer.alarms());
        assert_eq!(serious().flat_map(|finding| &finding.culprits).collect::<Vec<_>>(), ["m7"]);
        assert_eq!(serious().any(|finding| finding.summary.contains("leaf3")), is_told);
    }
}

#[test]
fn a_penalty_that_comes_from_sharing_an_uplink_is_not_reported() {
    let mut cluster = racked_apart(4, 4);
    cluster.sharing = 1.0;
    let mut run = cluster.run();
    run.rows.iter_mut().for_each(|row| {
        row.round = row.repeat.map(|repeat| 2 * repeat + u32::from(row.spec.test == Test::Bw))
    });
    let answer = judged(&run);
    assert_eq!(answer.alarms(), [""; 0]);
    assert_says(&answer.only("inconclusive").evidence.join(" "), "only ran beside others");

    cluster.follow_up(&mut run, &AnalysisConfig::default());
    let answer = judged(&run);
    assert_eq!(answer.alarms(), [""; 0]);
    let bandwidth = answer.comparisons.iter().find(|it| it.metric == Metric::Bandwidth).unwrap();
    assert_eq!(bandwidth.verdict, Verdict::NoDifference);
}
