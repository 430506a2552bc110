//! Verdicts on traffic that failed.

use std::sync::Arc;

use fabscope::base::units::Bytes;
use fabscope::model::{AnalysisConfig, Endpoint, Row, Run, Settings, Status, Test, TrafficSpec};

use super::analyze;

/// Hosts are named by their class's letter and a number. Each pair is probed at rising sizes until one fails.
fn probed(hosts: &str, fails: impl Fn(&str, &str, u64) -> bool) -> Run {
    let end = |host: &str| {
        Arc::new(Endpoint { host: host.into(), vendor: Some(host[..1].into()), ..Endpoint::default() })
    };
    let hosts: Vec<&str> = hosts.split(' ').collect();
    let mut run = Run::default();
    for (a, b) in
        hosts.iter().enumerate().flat_map(|(index, a)| hosts[index + 1..].iter().map(move |b| (a, b)))
    {
        for size in [2, 1024, 2048, 8192, 1 << 20] {
            let status = if fails(a, b, size) || fails(b, a, size) { Status::Failed } else { Status::Ok };
            let settings = Settings { mtu: Some(4096), ..Settings::default() }.into();
            run.rows.push(Row {
                size: Some(Bytes(size)),
                status,
                settings,
                ..Row::new(TrafficSpec::new(Test::Pingpong), end(a), end(b))
            });
            if status != Status::Ok {
                break;
            }
        }
    }
    run
}

fn verdicts(run: &Run) -> Vec<String> {
    analyze(run, &AnalysisConfig::default())
        .findings
        .iter()
        .filter(|finding| finding.is_serious())
        .map(|finding| format!("{} {}", finding.id, finding.hosts.join(",")))
        .collect()
}

const SIX: &str = "a1 a2 a3 b1 b2 b3";

#[test]
fn blame_goes_to_what_the_failing_pairs_have_in_common() {
    let blamed = |fails: fn(&str, &str) -> bool| verdicts(&probed(SIX, |a, b, _| fails(a, b)));
    assert_eq!(blamed(|_, _| false), [""; 0]);
    assert_eq!(blamed(|a, _| a.starts_with('b')), ["class-broken b1,b2,b3"]);
    assert_eq!(blamed(|a, b| a[..1] != b[..1]), ["mix-broken a1,a2,a3,b1,b2,b3"]);
    assert_eq!(blamed(|a, _| a == "a2" || a == "b1"), ["host-broken a2", "host-broken b1"]);
    assert_eq!(blamed(|a, b| (a, b) == ("a1", "b2")), ["path-broken a1,b2"]);
    assert_eq!(blamed(|a, b| a == "a1" && b.starts_with('b')), ["path-broken a1,b1,b2,b3"]);
    assert_eq!(blamed(|a, b| a == "a3" || a[..1] != b[..1]), ["host-broken a3", "mix-broken a1,a2,b1,b2,b3"]);
}

#[test]
fn no_host_is_blamed_without_a_pair_that_works() {
    assert_eq!(verdicts(&probed(SIX, |_, _, _| true)), ["path-broken a1,a2,a3,b1,b2,b3"]);
    let two = analyze(&probed("a1 a2", |_, _, _| true), &AnalysisConfig::default()).findings;
    assert_eq!(two[0].id, "path-broken");
    assert!(two[0].evidence.iter().any(|line| line.contains("add a third")));
}

#[test]
fn a_size_limit_is_a_hang_unless_a_smaller_mtu_cures_it() {
    let hang = probed(SIX, |a, _, size| a == "b2" && size > 8192);
    assert_eq!(verdicts(&hang), ["hang-at-large-size b2"]);
    assert_eq!(analyze(&hang, &AnalysisConfig::default()).findings[0].size_bytes, Some(Bytes::mib(1)));

    let mut run = probed(SIX, |a, _, size| a == "b2" && size > 1024);
    assert_eq!(verdicts(&run), ["host-broken b2"], "nothing tells the MTU from the size yet");
    let settings = Arc::new(Settings { mtu: Some(1024), ..Settings::default() });
    let failed = run.rows.iter().filter(|row| row.status != Status::Ok);
    let cured: Vec<Row> =
        failed.map(|row| Row { status: Status::Ok, settings: settings.clone(), ..row.clone() }).collect();
    run.rows.extend(cured);
    assert_eq!(verdicts(&run), ["path-mtu-black-hole b2"]);
}

#[test]
fn a_failure_that_does_not_repeat_is_called_intermittent() {
    let mut run = probed(SIX, |_, _, _| false);
    run.rows.push(Row { status: Status::Timeout, ..run.rows[0].clone() });
    let findings = analyze(&run, &AnalysisConfig::default()).findings;
    assert_eq!(findings[0].summary, "Traffic fails at times between a1 and a2");
}

#[test]
fn names_from_a_file_stay_text_in_the_commands() {
    let findings = analyze(&probed("a;reboot b$(x)", |_, _, _| true), &AnalysisConfig::default()).findings;
    let words = |line: usize| shlex::split(&findings[0].reproduce[line]).unwrap();
    assert_eq!(words(0)[..4], ["fabscope", "pingpong", "-w", "a;reboot,b$(x)"]);
    assert_eq!(words(1)[..3], ["ssh", "--", "b$(x)"]);
    assert_eq!(shlex::split(&words(2)[5]).unwrap().last().unwrap(), "b$(x)");
    assert!(findings[0].reproduce[2].contains("'a;reboot'"));
}

#[test]
fn a_fabric_in_two_halves_has_them_named() {
    let run = probed("a1 a2 a3 a4 a5 a6", |a, b, _| a < "a4" && b >= "a4");
    let findings = analyze(&run, &AnalysisConfig::default()).findings;
    assert_eq!(findings[0].summary, "Traffic fails on 9 paths between a[1-3] and a[4-6]");
}
