//! Results that cannot be retested, with a wide scatter.

use fabscope::model::{Origin, Run, Test};

use super::cluster::{Cluster, MELLANOX};
use super::{Findings, judged};

/// One OSU row of `test` for each pair, with `compute_value` of the two host indices.
fn import(host_count: usize, test: Test, mut compute_value: impl FnMut([usize; 2]) -> f64) -> Run {
    let mut run = Cluster::new(&[(MELLANOX, host_count)], 0.1, 1).run();
    run.rows
        .retain(|row| row.spec.test == test && row.repeat == Some(1) && row.source.host < row.target.host);
    for row in &mut run.rows {
        let value =
            compute_value([&row.source, &row.target].map(|endpoint| endpoint.host[1..].parse().unwrap()));
        *(if test == Test::Bw { &mut row.bandwidth_gbps } else { &mut row.latency_us }) = Some(value);
        row.spec.origin = Origin::Osu;
    }
    run
}

#[test]
fn erratic_results_name_no_host() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let answer = judged(&import(8, Test::Bw, |_| 25.0 * (-2.5 * rng.f64()).exp()));
        assert!(
            answer.findings.iter().all(|finding| finding.culprits.is_empty()),
            "seed {seed}: {:?}",
            answer.alarms()
        );
        assert!(!answer.alarms().is_empty(), "seed {seed}");
    }
}

#[test]
fn two_populations_that_overlap_as_pairs_are_one_group() {
    let mut rng = fastrand::Rng::with_seed(1);
    let run = import(32, Test::Latency, |pair| {
        6.7 + pair.iter().filter(|&&host| host >= 16).count() as f64 + 1.2 * (rng.f64() - 0.5)
    });
    let answer = judged(&run);
    let hosts = answer.only("slow-group").hosts.clone();
    assert_eq!(hosts, Vec::from_iter((16..32).map(|host| format!("m{host}"))));
}
