//! Accepting a new rack.

use fabscope::answer::Answer;
use fabscope::model::{Absence, AbsentHost, AnalysisConfig, MinBandwidth, Run, Status, Targets};

use super::cluster::{Cluster, MELLANOX};
use super::{Findings, analyze, assert_near, assert_says};

fn rack() -> Cluster {
    Cluster::new(&[(MELLANOX, 4)], 0.1, 1)
        .described(|end| (end.device, end.link_gbps) = (Some("mlx5_0:1".into()), Some(32.0)))
}

fn graded(run: &Run, targets: Targets) -> (Vec<String>, Answer) {
    let answer = analyze(run, &AnalysisConfig { targets, ..AnalysisConfig::default() });
    (
        answer.details.grades.iter().filter(|grade| !grade.passed).map(|grade| grade.host.clone()).collect(),
        answer,
    )
}

fn at_least(target: MinBandwidth) -> Targets {
    Targets { min_bandwidth: Some(target), ..Targets::default() }
}

#[test]
fn a_slow_endpoint_fails_and_its_partners_pass() {
    let run = rack().slowed("m1", 1.0, 0.5).run();
    let latency = Targets { max_latency_us: Some(2.0), ..Targets::default() };
    for targets in [at_least(MinBandwidth::Gbps(24.0)), at_least(MinBandwidth::PercentOfLink(75.0)), latency]
    {
        let (failed, answer) = graded(&run, targets);
        assert_eq!((failed, answer.details.grades.len()), (vec!["m1".to_owned()], 4));
        assert_eq!(answer.only("below-target").devices, ["m1:mlx5_0:1"]);
        assert_near(answer.details.grades[1].bandwidth_gbps, 13.0, 0.2);
    }
    assert_eq!(graded(&run, Targets::default()).1.details.grades, []);
}

#[test]
fn both_directions_must_pass() {
    let run = rack().with_paths(|_, target| [1.0, if target.is(&["m2"]) { 0.88 } else { 1.0 }]).run();
    assert_eq!(graded(&run, at_least(MinBandwidth::Gbps(24.0))).0, ["m2"]);
}

#[test]
fn what_could_not_be_measured_does_not_pass() {
    let mut run = rack().run();
    run.rows
        .iter_mut()
        .filter(|row| row.source.host == "m3" || row.target.host == "m3")
        .for_each(|row| row.status = Status::Timeout);
    run.absent
        .push(AbsentHost { name: "m9".into(), why: Absence::Busy { device: "mlx5_0:1".into(), gbps: 20.0 } });
    let (failed, answer) = graded(&run, at_least(MinBandwidth::Gbps(1.0)));
    assert_eq!(failed, ["m3", "m9"]);
    assert_says(&answer.only("below-target").summary, "not a pass");

    let unknown_links = rack().described(|end| end.link_gbps = None).run();
    assert_eq!(graded(&unknown_links, at_least(MinBandwidth::PercentOfLink(1.0))).0.len(), 4);
}

#[test]
fn a_host_short_of_rails_fails() {
    let mut run = rack().run();
    let second = rack().described(|end| end.device = Some("mlx5_1:1".into())).run().rows;
    run.rows.extend(second.into_iter().filter(|row| row.source.host != "m0" && row.target.host != "m0"));
    let (failed, answer) = graded(&run, Targets { rails: Some(2), ..Targets::default() });
    assert_eq!(failed, ["m0"]);
    assert_eq!(answer.only("below-target").summary, "m0 did not have 2 working rails");
}
