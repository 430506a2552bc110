//! Penalties, slow classes, and what cannot be decided.

use std::sync::Arc;

use fabscope::analysis::Verdict;
use fabscope::analysis::plan_retests;
use fabscope::base::units::{Bytes, Metric};
use fabscope::model::{
    AnalysisConfig, Endpoint, LatencySpread, Operation, Origin, Phase, Row, Run, Severity, Status, Test,
    TrafficSpec,
};
use proptest::prelude::*;

use super::cluster::{BROADCOM, Cluster, INTEL, MELLANOX, QLOGIC};
use super::{Findings, analyze, assert_near, assert_says, judged};
use crate::seeded;

fn mixed(hosts: [usize; 2]) -> Cluster {
    Cluster::new(&[(MELLANOX, hosts[0]), (QLOGIC, hosts[1])], 0.1, 1)
}

fn is_mixed(row: &Row) -> bool {
    row.source.vendor != row.target.vendor
}

fn grouped(groups: &[(&str, &[&str])]) -> AnalysisConfig {
    let hosts = groups
        .iter()
        .flat_map(|(group, hosts)| hosts.iter().map(|host| (host.to_string(), group.to_string())));
    AnalysisConfig {
        placements: fabscope::model::Topology::from_host_groups(hosts.collect()),
        ..AnalysisConfig::default()
    }
}

#[test]
fn a_slower_class_is_no_penalty() {
    let answer = judged(&mixed([3, 3]).run());
    assert_eq!(answer.alarms(), ["slow-class q0,q1,q2"; 2]);
    let latency = &answer.comparisons[0];
    assert_eq!(
        (latency.classes.clone(), latency.verdict),
        (["Mellanox", "QLogic"].map(String::from), Verdict::NoDifference)
    );
    assert_near(latency.predicted_ab, 3.2, 0.02);
    assert_near(latency.plain_pct, 128.6, 1.5);
    assert_says(&latency.conclusion, "no difference larger than");
}

#[test]
fn a_penalty_is_split_from_the_slower_class() {
    let answer = judged(&mixed([3, 3]).with_penalty(0.11).run());
    let penalties = answer.all("cross-vendor-penalty");
    assert_eq!(
        penalties.iter().map(|penalty| penalty.metric.unwrap()).collect::<Vec<_>>(),
        [Metric::Latency, Metric::Bandwidth]
    );
    penalties.iter().for_each(|penalty| assert_near(penalty.effect_pct, 11.0, 0.5));
    assert_says(
        &penalties[1].evidence[0],
        "Mixed pairs measure 20.5 Gb/s, and Mellanox pairs 26.0 Gb/s. QLogic being slower would by itself make that 23.0",
    );
    assert_says(&penalties[1].evidence.join(" "), "slow uplink looks the same");
    assert_says(&penalties[1].fix, "within m[0-2] or q[0-2]");
}

#[test]
fn disturbed_repeats_in_a_small_cell_do_not_hide_a_penalty() {
    let mut run = mixed([3, 3]).with_penalty(0.11).run();
    for row in run.rows.iter_mut().filter(|row| !is_mixed(row) && row.source.host.starts_with('q')) {
        if row.repeat == Some(2) && row.source.host != "q2" {
            row.latency_us = row.latency_us.map(|us| 4.0 * us);
        }
    }
    let latency = &judged(&run).comparisons[0];
    assert_eq!(latency.verdict, Verdict::Worse);
    assert_near(latency.effect_pct, 11.0, 0.5);
}

#[test]
fn threshold_and_confidence_are_the_users() {
    let run = mixed([3, 3]).with_penalty(0.11).run();
    let strict = analyze(
        &run,
        &AnalysisConfig { threshold_pct: 15.0, confidence_pct: 99.0, ..AnalysisConfig::default() },
    );
    assert!(strict.all("cross-vendor-penalty").is_empty());
    let [usual, wide] = [&judged(&run), &strict]
        .map(|answer| answer.comparisons[0].interval_pct.map(|[low, high]| high - low).unwrap());
    // Student's t for eight degrees of freedom: 3.355 against 2.306.
    assert_near(Some(wide / usual), 1.455, 0.01);
}

#[test]
fn two_models_of_one_vendor_have_their_own_id() {
    let rename = |end: &mut Endpoint| end.model = end.vendor.replace("Mellanox".into());
    let answer = judged(
        &mixed([3, 3]).described(rename).worse(0.11, |a, b| a.endpoint.model != b.endpoint.model).run(),
    );
    assert_eq!((answer.all("cross-model-penalty").len(), answer.all("cross-vendor-penalty").len()), (2, 0));
}

#[test]
fn among_three_classes_only_the_guilty_two_are_named() {
    let cluster = Cluster::new(&[(MELLANOX, 3), (QLOGIC, 3), (INTEL, 3)], 0.1, 1);
    let answer = judged(&cluster.between(0.1, &["q0", "q1", "q2"], &["i0", "i1", "i2"]).run());
    assert_eq!(answer.comparisons.len(), 6);
    let mut alarms = answer.alarms();
    alarms.dedup();
    assert_eq!(
        alarms,
        ["cross-vendor-penalty i0,i1,i2,q0,q1,q2", "slow-class i0,i1,i2", "slow-class q0,q1,q2"]
    );
}

#[test]
fn each_class_is_slow_only_in_the_metric_where_it_is() {
    let answer = judged(&Cluster::new(&[(MELLANOX, 3), (("QLogic", 2.5, 40.0), 3)], 0.1, 1).run());
    let slow: Vec<_> =
        answer.findings.iter().map(|finding| (finding.hosts[0].as_str(), finding.metric.unwrap())).collect();
    assert_eq!(slow, [("m0", Metric::Bandwidth), ("q0", Metric::Latency)]);
    assert_says(&answer.findings[1].evidence.join(" "), "QLogic is the faster of the two in write bandwidth");
}

#[test]
fn a_slower_link_is_only_worth_a_remark() {
    for (gbps, severity) in [(13.0, Severity::Info), (9.0, Severity::Warning)] {
        let link =
            |end: &mut Endpoint| end.link_gbps = Some(if end.host.starts_with('m') { 32.0 } else { 16.0 });
        let run = Cluster::new(&[(MELLANOX, 3), (("QLogic", 0.7, gbps), 3)], 0.1, 1).described(link).run();
        assert_eq!(judged(&run).only("slow-class").severity, severity);
    }
}

#[test]
fn too_few_hosts_give_figures_and_no_verdict() {
    for hosts in [[2, 2], [2, 1], [5, 1]] {
        let answer = judged(&mixed(hosts).with_penalty(0.3).run());
        assert!(answer.alarms().is_empty() && answer.all("inconclusive").len() == 1, "{hosts:?}");
        assert!(
            answer
                .comparisons
                .iter()
                .all(|comparison| comparison.verdict == Verdict::NotATest && comparison.median_ab.is_some())
        );
    }
    assert_near(judged(&mixed([2, 2]).with_penalty(0.3).run()).comparisons[0].effect_pct, 30.0, 1.0);
    let three = Cluster::new(&[(MELLANOX, 2), (QLOGIC, 2), (INTEL, 2)], 0.1, 1).with_penalty(0.3).run();
    assert!(judged(&three).alarms().is_empty());
}

#[test]
fn classes_that_never_met_have_no_interval() {
    let mut run = mixed([3, 3]).run();
    run.rows.iter_mut().filter(|row| is_mixed(row)).for_each(|row| row.status = Status::Timeout);
    let answer = judged(&run);
    assert_eq!((answer.comparisons[0].effect_pct, answer.comparisons[0].interval_pct), (None, None));
    assert_says(&answer.comparisons[0].conclusion, "No Mellanox – QLogic pair");
    assert_eq!(answer.all("slow-class").len(), 2);
}

#[test]
fn large_messages_are_predicted_from_the_slower_wire() {
    let sweep = |penalty_from: u64| {
        let mut cluster = Cluster::new(&[(MELLANOX, 3), (("QLogic", 2.5, 12.0), 3)], 0.1, 1);
        cluster.latency_sizes = vec![2, 64, 1024, 4096, 65536, 1 << 20];
        let mut run = cluster.run();
        for row in run.rows.iter_mut().filter(|row| is_mixed(row) && row.size >= Some(Bytes(penalty_from))) {
            row.latency_us = row.latency_us.map(|us| us * 1.1);
        }
        judged(&run)
    };
    sweep(u64::MAX).comparisons.iter().for_each(|comparison| assert_near(comparison.effect_pct, 0.0, 0.7));
    let answer = sweep(4096);
    assert_says(&answer.only("cross-vendor-penalty").summary, "it shows from 4 KiB to 1 MiB");
    assert_near(answer.only("cross-vendor-penalty").effect_pct, 10.0, 0.7);
}

#[test]
fn a_large_size_alone_does_not_pass_the_wire_off_as_a_penalty() {
    for size in [4096, 1 << 20] {
        let mut cluster = Cluster::new(&[(MELLANOX, 3), (("QLogic", 0.7, 8.0), 3)], 0.1, 1);
        cluster.latency_sizes = vec![size];
        assert!(judged(&cluster.run()).all("cross-vendor-penalty").is_empty(), "{size}");
    }
}

#[test]
fn bandwidth_and_message_rate_are_one_fact() {
    let mut run = mixed([3, 3]).with_penalty(0.11).run();
    run.rows.retain(|row| row.spec.test == Test::Bw);
    run.rows.extend(run.rows.clone().into_iter().map(|row| Row { size: Some(Bytes(8)), ..row }));
    run.rows.iter_mut().for_each(|row| row.message_rate_mps = row.bandwidth_gbps.map(|gbps| gbps / 7.0));
    let answer = judged(&run);
    let compared: Vec<_> = answer
        .comparisons
        .iter()
        .map(|comparison| (comparison.metric, comparison.size_bytes.unwrap().0))
        .collect();
    assert_eq!(compared, [(Metric::Bandwidth, 65536), (Metric::MessageRate, 8)]);
    assert_says(&answer.only("cross-vendor-penalty").summary, "from 8 B to 64 KiB");
}

#[test]
fn a_tail_is_a_penalty_only_when_it_is_far_worse() {
    for (factor, found) in [(1.15, 0), (3.0, 1)] {
        let mut run = mixed([3, 3]).run();
        for row in &mut run.rows {
            let p99_us = row.latency_us.map(|us| 1.5 * us * if is_mixed(row) { factor } else { 1.0 });
            row.spread = Some(Box::new(LatencySpread { p99_us, ..LatencySpread::default() }));
        }
        let answer = judged(&run);
        assert_near(answer.comparisons[1].effect_pct, 100.0 * (factor - 1.0), 1.0);
        assert_eq!((answer.all("cross-vendor-penalty").len(), answer.all("slow-class").len()), (found, 2));
    }
}

#[test]
fn groups_tell_an_uplink_from_a_vendor() {
    let racks: [(&str, &[&str]); 2] =
        [("left", &["m0", "m1", "m2", "m3", "b0"]), ("right", &["b1", "b2", "b3"])];
    let cluster = || Cluster::new(&[(MELLANOX, 4), (BROADCOM, 4)], 0.1, 1);
    let uplink = |share| analyze(&cluster().between(share, racks[0].1, racks[1].1).run(), &grouped(&racks));
    assert!(uplink(0.07).alarms().is_empty());
    assert_says(&uplink(0.2).only("slow-path").summary, "between left (b0,m[0-3]) and right (b[1-3])");
    assert_eq!(uplink(0.2).alarms().len(), 1);

    let run = cluster().with_penalty(0.1).run();
    let evidence = |config| analyze(&run, &config).all("cross-vendor-penalty")[0].evidence.join(" ");
    assert_says(&evidence(grouped(&racks)), "It is not the switches");
    let by_vendor = grouped(&[("left", &["m0", "m1", "m2", "m3"]), ("right", &["b0", "b1", "b2", "b3"])]);
    assert_says(&evidence(by_vendor), "Each class sits on switches of its own");
}

#[test]
fn unlike_traffic_is_kept_apart_and_said_to_be() {
    type Change = fn(&mut Row);
    let changes: [(Change, &str); 4] = [
        (|row| row.spec.operation = Some(Operation::Read), "read latency"),
        (|row| row.spec.origin = Origin::Simulated, "measured send latency and simulated send latency"),
        (|row| row.spec.bidirectional = true, "bidirectional"),
        (|row| row.size = Some(Bytes(8)), "send latency at 2 B and send latency at 8 B"),
    ];
    for (change, words) in changes {
        let mut run = mixed([3, 3]).with_penalty(0.5).run();
        run.rows.iter_mut().filter(|row| is_mixed(row)).for_each(change);
        let answer = judged(&run);
        assert!(answer.comparisons.iter().all(|comparison| comparison.effect_pct.is_none()));
        assert_says(&answer.details.remarks.join(" "), words);
    }
}

#[test]
fn only_sound_survey_rows_count() {
    let mut run = mixed([3, 3]).run();
    let expected = judged(&run).comparisons;
    let slow = Row { latency_us: Some(900.0), ..run.rows[0].clone() };
    for _ in 0..10 {
        run.rows.push(Row { phase: Phase::Probe, ..slow.clone() });
        run.rows.extend([
            Row { status: Status::Failed, ..slow.clone() },
            Row { target: slow.source.clone(), ..slow.clone() },
        ]);
        run.rows.extend(
            [0.0, -1.0, f64::NAN, f64::INFINITY].map(|us| Row { latency_us: Some(us), ..slow.clone() }),
        );
    }
    let answer = judged(&run);
    assert_eq!(answer.comparisons, expected);
    assert_says(&answer.details.remarks.join(" "), "40 rows");
}

fn paste(classes: [&str; 2], size: u64, latency_us: f64) -> Row {
    let [source, target] =
        classes.map(|class| Arc::new(Endpoint { model: Some(class.into()), ..Endpoint::default() }));
    let spec = TrafficSpec { origin: Origin::IbvPingpong, ..TrafficSpec::new(Test::Pingpong) };
    let bandwidth_gbps = Some(size as f64 * 8e-3 / latency_us);
    Row {
        size: Some(Bytes(size)),
        latency_us: Some(latency_us),
        bandwidth_gbps,
        ..Row::new(spec, source, target)
    }
}

#[test]
fn three_pastes_give_an_effect_and_no_interval() {
    let round_trips = [(["mlx4", "mlx4"], 9.20), (["mlx4", "qib"], 14.35), (["qib", "qib"], 20.33)];
    let answer = judged(&Run {
        rows: round_trips.map(|(classes, us)| paste(classes, 4096, us / 2.0)).into(),
        ..Run::default()
    });
    let [comparison] = &answer.comparisons[..] else { panic!("{:?}", answer.comparisons) };
    assert_near(comparison.effect_pct, -2.81, 0.01);
    assert_eq!((comparison.interval_pct, comparison.p_value), (None, None));
    assert_eq!(
        comparison.conclusion,
        "Mixed pairs measure 7.17 µs, and mlx4 pairs 4.60 µs. That is about what qib being slower explains (7.38 µs). \
         From single runs, chance cannot be ruled out."
    );
    assert!(answer.alarms().is_empty());
}

#[test]
fn an_impossible_result_is_named_and_its_whole_sweep_left_out() {
    let pastes = [(["mlx4", "mlx4"], 1.62), (["mlx4", "qib"], 3.81), (["qib", "qib"], 0.29)];
    let rows =
        pastes.into_iter().flat_map(|(classes, us)| [paste(classes, 0, us), paste(classes, 64, us + 0.3)]);
    let answer = judged(&Run { rows: rows.collect(), ..Run::default() });
    assert_says(&answer.only("implausible-result").summary, "0.290 µs between two qib hosts");
    assert!(answer.comparisons.iter().all(|comparison| comparison.median_bb.is_none()));

    let slow_link = |end: &mut Endpoint| end.link_gbps = Some(if end.host == "q2" { 16.0 } else { 32.0 });
    assert_says(
        &judged(&mixed([3, 3]).described(slow_link).run()).only("implausible-result").summary,
        "their 16.0 Gb/s link",
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn any_rows_give_finite_figures(
        rows in prop::collection::vec((0..7usize, 0..7usize, 0..3usize, prop_oneof![4 => 0.5..3.0, 1 => any::<f64>(), 1 => 1e-11..1e11, 1 => Just(1.0)]), 0..120),
    ) {
        let nodes = Cluster::new(&[(MELLANOX, 3), (QLOGIC, 3), (INTEL, 1)], 1.0, 1).nodes;
        let row = |&(a, b, size, value): &(usize, usize, usize, f64)| Row {
            size: Some(Bytes([2, 4096, 1 << 20][size])),
            latency_us: Some(value),
            bandwidth_gbps: Some(value),
            ..Row::new(TrafficSpec::new(Test::Latency), nodes[a].endpoint.clone(), nodes[b].endpoint.clone())
        };
        let run = Run { rows: rows.iter().map(row).collect(), ..Run::default() };
        let baseline = Some(Arc::new(Run { rows: run.rows.iter().step_by(2).cloned().collect(), ..Run::default() }));
        let config = AnalysisConfig { baseline, ..grouped(&[("a", &["m0", "q0"]), ("b", &["m1", "m2", "q1", "q2"])]) };
        let text = format!("{:?} {:?}", analyze(&run, &config), plan_retests(&run, &config).len());
        prop_assert!(!["NaN", "(inf", " inf", "-inf", "[inf"].iter().any(|word| text.contains(word)), "{text}");
    }
}
