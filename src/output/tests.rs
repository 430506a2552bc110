use std::sync::Arc;

use super::fixtures::{bandwidth, endpoint, penalised, run_of, six_hosts};
use super::*;
use crate::answer::analyze_run;
use crate::model::{Endpoint, Fact, Finding, FindingId, Message, Settings, Severity, Status};

fn both(run: &Run, answer: &Answer) -> [String; 2] {
    [
        html(run, answer, &AnalysisConfig::default()).unwrap(),
        markdown(run, answer, &AnalysisConfig::default()),
    ]
}

fn judged(run: &Run) -> [String; 2] {
    both(run, &analyze_run(run))
}

#[test]
fn the_verdict_comes_first_and_the_rest_in_order() {
    let mut run = run_of(bandwidth(&six_hosts(), 65536, penalised));
    run.about.command = Some("fabscope diagnose --repeats 3".to_owned());
    for report in judged(&run) {
        assert!(report.rfind("diagnose --repeats 3") > report.find("How it was measured"));
        let parts = [
            "Mixing",
            "looks the same",
            "Work list",
            "Evidence",
            "ib_write_bw",
            "Inventory",
            "Not checked",
            "How it was measured",
        ];
        let places = parts.map(|part| report.find(part).unwrap_or_else(|| panic!("no {part} in {report}")));
        assert!(places.is_sorted(), "{places:?}");
    }
}

#[test]
fn the_page_holds_its_plots_and_refers_to_nothing() {
    let [page, _] = judged(&run_of(bandwidth(&six_hosts(), 65536, penalised)));
    assert_eq!(page.matches("<svg").count(), 2);
    let page = page.replace("xmlns=\"http://www.w3.org/2000/svg\"", "");
    for reference in ["<script", "<link", "src=", "href=", "url(", "@import", "://"] {
        assert!(!page.contains(reference), "{reference}");
    }
}

#[test]
fn hostile_text_stays_text() {
    const HOSTILE: &str = "\"><img src=x>\n\n# h\n```\n[a](b)\u{1b}[2J|";
    let ends = [endpoint(HOSTILE, HOSTILE), endpoint("n1", "A"), endpoint("n2", "A")];
    let mut run = run_of(bandwidth(&ends, 65536, penalised));
    (run.rows[0].status, run.rows[0].error) = (Status::Failed, Some(HOSTILE.into()));
    (run.about.simulated, run.about.notes) = (Some(HOSTILE.into()), vec![HOSTILE.into()]);
    let mut answer = analyze_run(&run);
    let finding = Finding::new(
        Fact::new(FindingId::HostBroken, Severity::Error, Vec::new()),
        Message::new(HOSTILE, Vec::new(), ""),
    );
    answer.findings.insert(0, Finding { fix: HOSTILE.into(), evidence: vec![HOSTILE.into()], ..finding });

    let [page, text] = both(&run, &answer);
    assert!(page.contains("&quot;&gt;&lt;img") && !page.contains("<img") && !page.contains('\u{1b}'));
    let prose: String = text.split("````").step_by(2).collect();
    assert_eq!(prose.matches("<img").count(), prose.matches("\\<img").count());
    assert!(!prose.contains("](") && !prose.contains('\u{1b}') && !prose.contains("```\n[a"));
    assert!(!prose.lines().any(|line| line.trim().starts_with("# h")));
}

#[test]
fn a_flood_of_findings_keeps_the_verdict_short_and_loses_no_host() {
    let slow = |n: u32| Finding {
        hosts: vec![format!("n{n:03}")],
        ..Finding::new(
            Fact::new(FindingId::SlowHost, Severity::Warning, Vec::new()),
            Message::new(format!("n{n:03} is slow."), Vec::new(), ""),
        )
    };
    let answer = Answer { findings: (1..=300).map(slow).collect(), ..Answer::default() };
    let [page, _] = both(&Run::default(), &answer);
    assert_eq!(page.matches("<article").count(), 12, "those of the evidence");
    assert!(page.contains("And 288 more of slow-host, on n[013-300]"));
}

fn with_slow_hosts(count: usize, slow: usize) -> Run {
    let ends = Vec::from_iter((1..=count).map(|n| endpoint(&format!("n{n:02}"), "A")));
    let gbps =
        |end: &Arc<Endpoint>| ends[..slow].iter().position(|it| it == end).map_or(25.0, |at| 5.0 + at as f64);
    run_of(bandwidth(&ends, 65536, |row| gbps(&row.source).min(gbps(&row.target))))
}

#[test]
fn a_slow_host_has_perftest_commands_for_a_slow_pair_and_a_healthy_one() {
    let mut run = with_slow_hosts(6, 1);
    let settings = Settings {
        gid_index: [Some(3), Some(5)],
        mtu: Some(1024),
        service_level: Some(2),
        ..Settings::default()
    };
    run.rows.iter_mut().for_each(|row| row.settings = Arc::new(settings.clone()));
    let answer = analyze_run(&run);
    let [slow, server, client, healthy, ..] = &answer.findings[0].perftest[..] else { panic!("{answer:?}") };
    assert!(slow.contains("n01") && !healthy.contains("n01") && healthy.starts_with("# From "));
    let settings = "-s 65536 -m 1024 -S 2 -D 5 -F --report_gbits";
    assert!(server.contains("'ib_write_bw ") && server.ends_with(&format!("-x 5 {settings}' &")), "{server}");
    let target = server.split(' ').nth(2).unwrap();
    assert!(client.ends_with(&format!("-x 3 {settings} {target}'")), "{client}");
}

#[test]
fn what_the_page_folds_away_is_still_in_both_reports() {
    let run = with_slow_hosts(60, 7);
    let answer = analyze_run(&run);
    let [page, text] = both(&run, &answer);
    let (printed, _) = page.split_once("<details>").unwrap();
    assert!((1..answer.findings.len()).contains(&printed.matches("<article").count()), "{text}");
    assert_eq!(printed.matches("<li><dl>").count(), 7);
    for line in answer.findings.iter().flat_map(|finding| &finding.perftest).filter(|it| it.starts_with('#'))
    {
        assert!(page.contains(line) && text.contains(line), "{line}");
    }
}
