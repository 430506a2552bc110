//! Slow hosts, paths and groups.

use std::sync::Arc;

use fabscope::analysis::plan_retests;
use fabscope::base::units::Metric;
use fabscope::model::{AnalysisConfig, LatencySpread, Run};

use super::cluster::{Cluster, INTEL, MELLANOX, QLOGIC};
use super::{Findings, analyze, assert_near, assert_says, judged};

const QUIET: f64 = 0.2;

fn alike(hosts: usize, seed: u64) -> Cluster {
    Cluster::new(&[(MELLANOX, hosts)], QUIET, seed)
}

fn blamed(run: &Run) -> Vec<String> {
    judged(run).alarms().into_iter().filter(|alarm| !alarm.starts_with("slow-class q0")).collect()
}

#[test]
fn one_slow_host_is_found_among_as_few_as_three() {
    for (hosts, seed) in (3..=8).zip(0..) {
        assert_eq!(
            blamed(&alike(hosts, seed).slowed("m1", 0.0, 0.5).run()),
            ["slow-host m1"],
            "{hosts} hosts"
        );
    }
}

#[test]
fn several_slow_hosts_do_not_mask_each_other() {
    for (hosts, seed) in (4..=7).flat_map(|hosts| (0..5).map(move |seed| (hosts, seed))) {
        let run = alike(hosts, seed).slowed("m1", 0.0, 0.25).slowed("m3", 0.0, 0.5).run();
        assert_eq!(blamed(&run), ["slow-host m1", "slow-host m3"], "{hosts} hosts, seed {seed}");
    }
}

#[test]
fn most_of_a_class_can_be_slow() {
    let run = alike(7, 1)
        .slowed("m0", 0.0, 0.3)
        .slowed("m1", 0.0, 0.4)
        .slowed("m2", 0.0, 0.5)
        .slowed("m3", 0.0, 0.6)
        .run();
    assert_eq!(blamed(&run), ["slow-host m0", "slow-host m1", "slow-host m2", "slow-host m3"]);
}

#[test]
fn a_slow_host_convicts_no_class_whichever_it_is_in() {
    for seed in 0..10 {
        for (host, more_us, factor) in
            [("m0", 2.0, 0.25), ("q0", 3.0, 0.5), ("m0", 0.0, 0.7), ("q1", 0.0, 0.8), ("m2", 1.0, 1.0)]
        {
            let run =
                Cluster::new(&[(MELLANOX, 3), (QLOGIC, 3)], QUIET, seed).slowed(host, more_us, factor).run();
            assert_eq!(blamed(&run), [format!("slow-host {host}")], "{more_us} µs, {factor}, seed {seed}");
        }
    }
}

#[test]
fn a_host_gets_one_finding_for_all_its_metrics() {
    let answer = judged(&alike(6, 1).slowed("m2", 1.4, 0.25).run());
    let finding = answer.only("slow-host");
    assert_eq!(finding.metric, Some(Metric::Bandwidth));
    assert_near(finding.effect_pct, 75.0, 1.0);
    assert_says(&finding.summary, "m2 has 75% less write bandwidth at 64 KiB than other Mellanox hosts");
    assert_says(&finding.evidence.join(" "), "higher send latency at 2 B");
}

#[test]
fn one_bad_rail_is_named_by_its_device() {
    let mut run = Run::default();
    for rail in 0..3 {
        let cluster = alike(4, rail).described(|end| end.device = Some(format!("mlx5_{rail}:1")));
        run.rows.extend(cluster.slowed("m2", 0.0, if rail == 2 { 0.6 } else { 1.0 }).run().rows);
    }
    let answer = judged(&run);
    assert_eq!(answer.alarms(), ["slow-host m2"]);
    assert_eq!(answer.findings[0].devices, ["m2:mlx5_2:1"]);
    assert_says(&answer.findings[0].summary, "m2 (mlx5_2:1)");
    let again = plan_retests(&run, &AnalysisConfig::default());
    assert!(!again.is_empty());
    assert!(
        again
            .iter()
            .flat_map(|retest| [&retest.source, &retest.target])
            .all(|end| end.device.as_deref() == Some("mlx5_2:1"))
    );
}

#[test]
fn a_host_that_is_slow_one_way_is_said_to_be() {
    let run = alike(6, 1).with_paths(|source, _| [1.0, if source.is(&["m4"]) { 0.84 } else { 1.0 }]).run();
    let answer = judged(&run);
    assert_says(&answer.only("slow-host").summary, "Mellanox hosts when it sends");
    assert_near(answer.findings[0].effect_pct, 16.0, 1.5);
}

#[test]
fn a_slow_path_is_found_among_as_few_as_four() {
    for (hosts, seed) in (4..=8).flat_map(|hosts| (0..4).map(move |seed| (hosts, seed))) {
        let answer = judged(&alike(hosts, seed).between(0.36, &["m0"], &["m3"]).run());
        assert_eq!(answer.alarms(), ["slow-path m0,m3"], "{hosts} hosts, seed {seed}");
        assert_near(answer.findings[0].effect_pct, 36.0, 2.0);
    }
}

#[test]
fn two_slow_paths_from_one_host_do_not_convict_it() {
    let mut alarms = blamed(&alike(7, 1).between(0.4, &["m0"], &["m3", "m4"]).run());
    alarms.sort();
    assert_eq!(alarms, ["slow-path m0,m3", "slow-path m0,m4"]);
}

#[test]
fn a_path_that_is_slow_one_way_is_said_to_be() {
    let run = alike(5, 1)
        .with_paths(|source, target| [1.0, if source.is(&["m3"]) && target.is(&["m1"]) { 0.7 } else { 1.0 }])
        .run();
    let answer = judged(&run);
    assert_says(&answer.only("slow-path").summary, "The path from m3 to m1");
    assert_near(answer.findings[0].effect_pct, 30.0, 2.0);
}

#[test]
fn two_groups_make_one_finding() {
    for seed in 0..5 {
        let answer = judged(&alike(6, seed).between(0.4, &["m0", "m1", "m2"], &["m3", "m4", "m5"]).run());
        assert_says(&answer.only("slow-path").summary, "Traffic between m[0-2] and m[3-5]");
        assert_near(answer.findings[0].effect_pct, 40.0, 2.0);
        assert_eq!(
            blamed(&alike(8, seed).between(0.4, &["m0", "m1"], &["m5", "m6"]).run()),
            ["slow-path m0,m1,m5,m6"]
        );
        assert_eq!(
            blamed(&alike(4, seed).between(0.5, &["m0", "m1"], &["m2", "m3"]).run()),
            ["slow-path m0,m1,m2,m3"]
        );
    }
}

#[test]
fn an_uplink_across_two_classes_convicts_neither() {
    for seed in 0..5 {
        let cluster = Cluster::new(&[(MELLANOX, 4), (QLOGIC, 4)], QUIET, seed);
        let run = cluster.between(0.3, &["m0", "m1", "m2", "q0"], &["m3", "q1", "q2", "q3"]).run();
        assert_eq!(blamed(&run), ["slow-path m0,m1,m2,m3,q0,q1,q2,q3"], "seed {seed}");
    }
}

#[test]
fn a_retest_confirms_or_clears() {
    let config = AnalysisConfig::default();
    let faults: [fn(Cluster) -> Cluster; 3] = [
        |cluster| cluster.between(0.4, &["m0"], &["m3"]),
        |cluster| cluster.between(0.4, &["m0"], &["m1", "m2", "m3", "m4", "m5"]),
        |cluster| cluster.between(0.4, &["m0", "m1", "m2"], &["m3", "m4", "m5"]),
    ];
    for fault in faults {
        let mut cluster = fault(alike(6, 1));
        let (mut confirmed, mut cleared) = Some(cluster.run()).map(|run| (run.clone(), run)).unwrap();
        cluster.follow_up(&mut confirmed, &config);
        cluster.without_paths().follow_up(&mut cleared, &config);

        let answer = analyze(&confirmed, &config);
        assert_eq!(answer.alarms().len(), 1);
        assert_says(&answer.findings[0].evidence.join(" "), "A retest without competing traffic");
        assert_eq!(plan_retests(&confirmed, &config), []);
        let answer = analyze(&cleared, &config);
        assert_eq!(answer.alarms(), [""; 0]);
        assert_says(&answer.details.remarks.join(" "), "not when measured again");
    }
}

fn measured_once(cluster: &mut Cluster) -> Run {
    cluster.repeats = 1;
    let mut run = cluster.run();
    run.rows.retain(|row| row.source.host < row.target.host);
    run
}

#[test]
fn one_measurement_names_a_mildly_slow_path_only_when_it_is_retested() {
    let mut cluster = alike(7, 3).between(0.18, &["m0"], &["m3"]);
    let mut run = measured_once(&mut cluster);
    let answer = judged(&run);
    assert!(answer.alarms().is_empty());
    assert_says(&answer.only("inconclusive").evidence.join(" "), "between m0 and m3");
    cluster.follow_up(&mut run, &AnalysisConfig::default());
    assert_eq!(blamed(&run), ["slow-path m0,m3"]);
}

#[test]
fn a_gross_difference_is_a_finding_from_one_run_and_has_no_interval() {
    let mut cluster = Cluster::new(&[(MELLANOX, 4)], 0.0, 2).between(0.6, &["m0"], &["m3"]);
    let answer = judged(&measured_once(&mut cluster));
    assert_eq!(answer.alarms(), ["slow-path m0,m3"]);
    assert_eq!(answer.findings[0].interval_pct, None);
    assert_says(&answer.findings[0].evidence.join(" "), "too few runs for an interval");
}

#[test]
fn tails_blame_no_host() {
    let mut run = alike(6, 1).run();
    for row in &mut run.rows {
        let factor = if [&row.source, &row.target].iter().any(|end| end.host == "m0") { 50.0 } else { 1.2 };
        row.spread = row
            .latency_us
            .map(|us| Box::new(LatencySpread { p99_us: Some(us * factor), ..LatencySpread::default() }));
    }
    assert_eq!(judged(&run).findings, []);
}

#[test]
fn a_slower_model_is_no_slow_host_when_classes_are_vendors() {
    let cluster = alike(8, 1).slowed("m6", 0.5, 0.5).slowed("m7", 0.5, 0.5);
    let run = cluster
        .described(|end| end.model = Some(if end.host.as_str() < "m6" { "new" } else { "old" }.into()))
        .run();
    assert_eq!(
        analyze(&run, &AnalysisConfig { by: "vendor".parse().unwrap(), ..AnalysisConfig::default() })
            .findings,
        []
    );
}

#[test]
fn a_sampled_survey_finds_the_planted_faults_and_no_others() {
    let mut cluster =
        Cluster::sampled(&[(MELLANOX, 200), (QLOGIC, 200), (INTEL, 200)], 0.5, 1).with_penalty(0.05);
    let [a, b] = cluster.pairs[1500].map(|end| Arc::clone(&cluster.nodes[end].endpoint));
    let mut expected =
        vec![format!("slow-path {}", [a.host.as_str().min(&b.host), a.host.as_str().max(&b.host)].join(","))];
    cluster = cluster.worse(0.4, move |near, far| near.endpoint == a && far.endpoint == b);
    for (host, more_us, factor) in
        [("m7", 0.0, 0.5), ("m90", 1.0, 1.0), ("q3", 0.0, 0.7), ("q150", 2.0, 0.25), ("i20", 0.0, 0.8)]
    {
        cluster = cluster.slowed(host, more_us, factor);
        expected.push(format!("slow-host {host}"));
    }
    let answer = judged(&cluster.run());
    let mut alarms = answer.alarms();
    alarms.retain(|alarm| alarm.starts_with("slow-host") || alarm.starts_with("slow-path"));
    alarms.sort();
    expected.sort();
    assert_eq!(alarms, expected);
    let penalties = answer.all("cross-vendor-penalty");
    assert_eq!(penalties.len(), 6);
    penalties.iter().for_each(|penalty| assert_near(penalty.effect_pct, 5.0, 0.5));
}

#[test]
fn a_slow_uplink_is_one_finding_in_a_sampled_survey() {
    let is_behind = |node: &super::cluster::Node| node.endpoint.host.len() < 4;
    let mut cluster = Cluster::sampled(&[(MELLANOX, 200), (QLOGIC, 200), (INTEL, 200)], 0.5, 1);
    cluster = cluster.worse(0.4, move |a, b| is_behind(a) && !is_behind(b));
    let answer = judged(&cluster.run());
    assert_near(answer.only("slow-path").effect_pct, 40.0, 1.0);
}
