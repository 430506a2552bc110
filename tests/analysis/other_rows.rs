//! Fan-out, `alltoall` and run times, which are not figures of one pair.

use std::sync::Arc;

use fabscope::analysis::Verdict;
use fabscope::analysis::plan_retests;
use fabscope::model::{
    AnalysisConfig, Endpoint, Host, Mode, Phase, Row, Run, Runtime, Settings, Test, TrafficSpec,
};

use super::cluster::{Cluster, MELLANOX, QLOGIC};
use super::{Findings, assert_near, assert_says, judged};

fn endpoints() -> Vec<Arc<Endpoint>> {
    Cluster::new(&[(MELLANOX, 2), (QLOGIC, 2)], 0.0, 1).nodes.into_iter().map(|node| node.endpoint).collect()
}

/// The rates of m0, m1, q0 and q1 at 1, 2, 4… connections.
fn fanout(rates: [&[f64]; 4]) -> Run {
    let ends = endpoints();
    let row = |sender: usize, step: usize| {
        let spec = TrafficSpec {
            mode: Some(Mode::Fanout),
            queue_pairs: Some(1 << step),
            ..TrafficSpec::new(Test::Connrate)
        };
        Row {
            message_rate_mps: Some(rates[sender][step]),
            ..Row::new(spec, ends[sender].clone(), ends[sender ^ 1].clone())
        }
    };
    let rows = (0..4).flat_map(|sender| (0..rates[sender].len()).map(move |step| (sender, step)));
    Run { rows: rows.map(|(sender, step)| row(sender, step)).collect(), ..Run::default() }
}

const FLAT: &[f64] = &[0.8; 6];

#[test]
fn a_collapse_names_its_senders_and_its_knee() {
    let falling = &[1.9, 2.0, 2.0, 1.2, 0.4, 0.1];
    let answer = judged(&fanout([falling, falling, FLAT, FLAT]));
    assert_eq!(answer.alarms(), ["fanout-collapse m0,m1"]);
    assert_says(&answer.findings[0].summary, "beyond 4 connections: from 2.00 Mmsg/s to 0.100 Mmsg/s at 32");
    assert!(answer.findings[0].reproduce[0].contains("--mode fanout --connections"));
    assert_eq!(
        answer.details.fanouts.iter().map(|curve| curve.knee).collect::<Vec<_>>(),
        [Some(4), Some(4), None, None]
    );
    assert_eq!(answer.comparisons, []);
}

#[test]
fn one_low_step_is_no_collapse_unless_it_comes_again() {
    let (dip, last) = (&[2.0, 2.0, 0.3, 2.0, 2.0, 2.0], &[2.0, 2.0, 2.0, 2.0, 2.0, 0.3]);
    let run = fanout([dip, last, FLAT, FLAT]);
    assert_eq!(judged(&run).findings, []);
    assert_eq!(judged(&fanout([last, last, FLAT, FLAT])).alarms(), ["fanout-collapse m0,m1"]);

    let [again] = &plan_retests(&run, &AnalysisConfig::default())[..] else { panic!() };
    for (rate, alarms) in [(0.3, 1), (1.9, 0)] {
        let mut run = run.clone();
        let row = Row::new(again.spec, again.source.clone(), again.target.clone());
        run.rows.push(Row { phase: Phase::Retest, message_rate_mps: Some(rate), ..row });
        assert_eq!(judged(&run).alarms().len(), alarms);
    }
}

fn alltoall(mixed_us: f64) -> Run {
    let ends = endpoints();
    let mut rows = Vec::new();
    for (set, [a, b], us) in
        [("Mellanox", [0, 1], 20.0), ("QLogic", [2, 3], 40.0), ("mixed", [0, 2], mixed_us)]
    {
        let settings =
            Arc::new(Settings { host_set: Some(set.into()), ranks: Some(2), ..Settings::default() });
        for (repeat, drift) in [(1, 1.0), (2, 1.01), (3, 0.99)] {
            for ([source, target], share) in [([a, b], 1.0), ([b, a], 0.9)] {
                let row =
                    Row::new(TrafficSpec::new(Test::Alltoall), ends[source].clone(), ends[target].clone());
                rows.push(Row {
                    repeat: Some(repeat),
                    latency_us: Some(us * drift * share),
                    settings: settings.clone(),
                    ..row
                });
            }
        }
    }
    Run { rows, ..Run::default() }
}

#[test]
fn a_mixed_exchange_is_held_to_its_slowest_class() {
    let answer = judged(&alltoall(40.0));
    assert_eq!((answer.details.exchanges[0].verdict, answer.findings.len()), (Verdict::NoDifference, 0));
    assert_near(judged(&alltoall(52.0)).only("cross-vendor-penalty").effect_pct, 30.0, 0.01);
}

#[test]
fn an_exchange_on_shared_cores_has_no_verdict() {
    let host =
        |end: &Arc<Endpoint>| Host { name: end.host.clone(), boot_id: Some("one".into()), ..Host::default() };
    let answer = judged(&Run { hosts: endpoints().iter().map(host).collect(), ..alltoall(80.0) });
    assert_eq!(answer.findings, []);
    assert_says(&answer.details.exchanges[0].conclusion, "function and not speed");
}

fn timed(runs: &[(&str, f64)]) -> Run {
    Run {
        runtimes: runs.iter().map(|&(group, seconds)| Runtime { group: group.into(), seconds }).collect(),
        ..Run::default()
    }
}

#[test]
fn single_run_times_give_a_difference_and_advice() {
    let answer = judged(&timed(&[("mixed", 380.0), ("mlx4", 330.0)]));
    let conclusion = &answer.details.runtimes[0].conclusion;
    assert_says(
        conclusion,
        "mixed takes 15.2% longer than mlx4: 380 s against 330 s. With one run each there is no interval. 2 runs",
    );
    assert_eq!(answer.only("inconclusive").interval_pct, None);
}

#[test]
fn repeated_run_times_give_a_verdict() {
    let runs = |slow: [f64; 3]| {
        judged(&timed(&[[330.0, 333.0, 327.0].map(|s| ("a", s)), slow.map(|s| ("b", s))].concat()))
    };
    assert_near(runs([380.0, 384.0, 376.0]).only("slow-runtime").effect_pct, 15.15, 0.05);
    assert_eq!(runs([331.0, 335.0, 329.0]).findings, []);
    assert_eq!(runs([300.0, 380.0, 460.0]).details.runtimes[0].verdict, Verdict::Inconclusive);
}
