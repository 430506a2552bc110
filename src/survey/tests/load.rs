use super::*;
use crate::analysis::load::LoadBound;
use crate::answer::{Answer, analyze_run};
use crate::base::units::Bytes;
use crate::model::{Mode, Operation, Status, Test, TrafficSpec};
use crate::survey::diagnose::reliable;

fn work(test: Test) -> Work {
    let (spec, size) = match test {
        Test::Connrate => {
            (TrafficSpec { mode: Some(Mode::Setup), ..reliable(test, Operation::Write) }, Bytes(8))
        }
        Test::Alltoall => (reliable(test, Operation::Send), Bytes::kib(64)),
        _ => (reliable(test, Operation::Write), Bytes::kib(64)),
    };
    let measurement = Measurement { spec, sizes: Sizes::one(size), length: Length::Automatic(1) };
    match test {
        Test::Alltoall => Work::AllToAll(AllToAll { measurement, ranks_per_host: 1 }),
        _ => Work::Measure(measurement),
    }
}

fn run(test: Test, text: &str) -> Run {
    Setting::default().perform(text, &work(test))
}

fn answer(run: &Run) -> Answer {
    let mut run = run.clone();
    run.about.analysis =
        Some(crate::model::AnalysisConfig { scope: crate::model::Scope::Measurements, ..Default::default() });
    analyze_run(&run)
}

/// Each as its id, its hosts and its number of culprits.
fn findings(run: &Run) -> Vec<String> {
    let serious = answer(run).findings.into_iter().filter(|it| it.is_serious());
    serious
        .map(|it| format!("{} {} {}", it.id, crate::base::hostlist::fold(&it.hosts), it.culprits.len()))
        .collect()
}

/// Four leaves, each with eight hosts on two uplinks.
fn oversubscribed(more: &str) -> String {
    tree(4, 8, "InfiniBand", more)
}

fn slow_down(run: &mut Run, is_slow: impl Fn([usize; 2]) -> bool) {
    for row in run.rows.iter_mut().filter(|row| is_slow(ends(row))) {
        row.bandwidth_gbps = row.bandwidth_gbps.map(|gbps| gbps / 4.0);
        row.latency_us = row.latency_us.map(|us| us * 4.0);
    }
}

#[test]
fn in_each_pairing_every_host_sends_and_receives_once_across_the_switches() {
    let run = run(Test::Bisection, &tree(3, 5, "InfiniBand", ""));
    let rounds = run.rows.iter().filter(|row| row.spec.mode.is_none()).into_group_map_by(|row| row.round);
    let pairings = rounds.values().map(|rows| rows.iter().map(|row| ends(row)).sorted().collect_vec());
    assert_eq!(pairings.clone().unique().count(), 5);
    for pairs in pairings {
        assert!([0, 1].iter().all(|&side| pairs.iter().map(|pair| pair[side]).sorted().eq(0..15)));
        assert!(pairs.iter().all(|[a, b]| a / 5 != b / 5));
    }
}

#[test]
fn planned_oversubscription_is_allowed_for_as_far_as_it_is_known() {
    let mut run = run(Test::Bisection, &oversubscribed(""));
    let everything: fn(&mut Run) = |_| ();
    let nothing: fn(&mut Run) = |run| run.topology = Default::default();
    let stages = [
        (everything, LoadBound::Routes, Some(800.0)),
        (forget_tables, LoadBound::Uplinks, Some(800.0)),
        (nothing, LoadBound::Unknown, None),
    ];
    for (forget, bound, allowed) in stages {
        forget(&mut run);
        let figures = answer(&run).details.bisections.remove(0);
        assert_eq!((figures.bound, figures.allowed_gbps.map(f64::round)), (bound, allowed));
        assert!((760.0..800.0).contains(&figures.total_gbps) && findings(&run).is_empty());
        assert!(figures.loaded.unwrap().median_us > 2.0 * figures.idle.unwrap().median_us);
    }
}

#[test]
fn hosts_far_below_their_share_are_affected_unless_that_cannot_be_judged() {
    let mut run = run(Test::Bisection, &oversubscribed(""));
    slow_down(&mut run, |[source, _]| source < 2);
    let expected = ["poor-bisection n1 0", "poor-bisection n2 0"];
    assert_eq!(findings(&run), expected);
    let poor = answer(&run).details.bisections.remove(0).hosts.into_iter().filter(|it| it.poor);
    assert_eq!(poor.map(|it| it.host).collect_vec(), ["n1", "n2"]);

    let with = |change: fn(&mut Run)| {
        let mut run = run.clone();
        change(&mut run);
        findings(&run)
    };
    // Without the tables, four streams on one cable would get as little.
    assert!(with(forget_tables).is_empty());
    assert_eq!(with(|run| run.topology.routing = crate::model::Routing::Adaptive), expected);
    assert!(with(|run| run.topology = Default::default()).is_empty());
    assert!(with(|run| run.hosts.iter_mut().for_each(|host| host.boot_id = Some("one".into()))).is_empty());
    assert!(with(|run| run.rows.retain(|row| row.repeat == Some(1))).is_empty());
}

#[test]
fn a_thorough_diagnosis_names_a_slow_host_once() {
    let text = tree(2, 4, "InfiniBand", "spines = 4\n[[paths]]\nbetween = ['n1', 'n[2-8]']\nbandwidth = 0.3");
    let run = Setting::default().perform(&text, &Work::Diagnose(Depth::Thorough, Default::default()));
    assert_eq!(answer(&run).details.bisections.len(), 1);
    assert_eq!(findings(&run).into_iter().dedup().collect_vec(), ["slow-host n1 1"]);
}

#[test]
fn a_failure_of_many_connections_is_laid_at_its_host_or_its_pair() {
    let dropping =
        |between| tree(2, 3, "InfiniBand", &format!("[[paths]]\nbetween = {between}\nfault = 'drops'"));
    for test in [Test::Alltoall, Test::Connrate] {
        assert_eq!(findings(&run(test, &dropping("['n2', 'n[1,3-6]']"))), ["host-broken n2 1"]);
        assert_eq!(findings(&run(test, &dropping("['n2', 'n5']"))), ["path-broken n[2,5] 0"]);
    }
}

#[test]
fn a_host_behind_a_dead_cable_is_no_culprit() {
    let run = run(Test::Bisection, include_str!("../../../scenarios/tree-dead-cable.toml"));
    assert!(run.rows.iter().any(|row| row.status == Status::Failed));
    let found = answer(&run).findings.into_iter().exactly_one().unwrap();
    assert_eq!((found.id, found.culprits.len()), ("cable-broken", 0));
    assert!(found.summary.contains("leaf3 port 22"), "{found:?}");
}

#[test]
fn a_host_that_straggles_in_every_exchange_is_slow_and_the_ends_of_a_slow_route_are_not() {
    let healthy = run(Test::Alltoall, &tree(2, 4, "InfiniBand", "spines = 4"));
    let mut late = healthy.clone();
    slow_down(&mut late, |[source, _]| source == 2);
    assert_eq!(findings(&late), ["slow-host n3 1"]);

    let mut twice = late.clone();
    twice.rows.retain(|row| row.repeat != Some(3));
    twice.rows.extend(healthy.rows.iter().filter(|row| row.repeat == Some(3)).cloned());
    late.hosts.iter_mut().for_each(|host| host.boot_id = Some("one".into()));
    let route = tree(2, 4, "InfiniBand", "spines = 4\n[[paths]]\nbetween = ['n2', 'n7']\nbandwidth = 0.05");
    let route = run(Test::Alltoall, &route);
    assert_eq!(answer(&route).details.stragglers.len(), 2);
    assert_eq!([twice, late, route].each_ref().map(findings), [[""; 0]; 3]);
}

#[test]
fn a_plan_counts_the_pairs_that_its_work_measures() {
    let cluster = simulate(&oversubscribed(""));
    for (test, expected) in [(Test::Bisection, 17..=80), (Test::Alltoall, 496..=496)] {
        let (work, mut observer) = (work(test), Silent);
        let (run, topology) = (Session::read_hosts(&cluster, &options()), Topology::default());
        let footing = Footing { topology: &topology, is_live: false };
        let session = Session::of(&cluster, run, options(), footing, &Interrupt::default()).unwrap();
        let planned = session.pairs_met_in(&work).unwrap();
        let rows = session.perform(&work, &mut observer).unwrap().rows;
        let measured = rows.iter().map(|row| crate::base::groups::unordered(ends(row))).unique().count();
        assert!(planned == measured && expected.contains(&planned), "{planned} and {measured}");
    }
}
