//! The analysis as a whole, on generated clusters whose truth is known.

mod baseline;
mod blame;
mod classes;
mod cluster;
mod failures;
mod noisy_imports;
mod nothing_left_over;
mod other_rows;
mod rates;
mod switches;
mod targets;

use fabscope::answer::{Answer, analyze_run};
use fabscope::checks::catalogue;
use fabscope::model::{AnalysisConfig, Finding, Run};

fn judged(run: &Run) -> Answer {
    analyze(run, &AnalysisConfig::default())
}

/// Without the misconfigurations, which these made-up hosts have no use for.
fn analyze(run: &Run, config: &AnalysisConfig) -> Answer {
    let verdicts = catalogue::subjects().iter().find(|subject| subject.name.starts_with("Verdicts")).unwrap();
    let mut run = run.clone();
    run.about.analysis = Some(config.clone());
    let mut answer = analyze_run(&run);
    answer.findings.retain(|finding| verdicts.entries.iter().any(|entry| entry.id == finding.id));
    answer
}

/// The same cases in every run of a property test.
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

trait Findings {
    fn alarms(&self) -> Vec<String>;
    fn all(&self, id: &str) -> Vec<&Finding>;
    fn only(&self, id: &str) -> &Finding;
}

impl Findings for Answer {
    /// Each finding of warning or worse, as its id and its hosts.
    fn alarms(&self) -> Vec<String> {
        let serious = self.findings.iter().filter(|finding| finding.is_serious());
        let alarm = |finding: &Finding| {
            assert!(!finding.fix.is_empty(), "{finding:?}");
            format!("{} {}", finding.id, finding.hosts.join(","))
        };
        serious.map(alarm).collect()
    }

    fn all(&self, id: &str) -> Vec<&Finding> {
        self.findings.iter().filter(|finding| finding.id == id).collect()
    }

    #[track_caller]
    fn only(&self, id: &str) -> &Finding {
        let found = self.all(id);
        assert_eq!(found.len(), 1, "{id} in {:#?}", self.findings);
        found[0]
    }
}

#[track_caller]
fn assert_near(found: Option<f64>, expected: f64, within: f64) {
    assert!(
        found.is_some_and(|found| (found - expected).abs() <= within),
        "{found:?} is not {expected} ± {within}"
    );
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in {text:?}");
}
