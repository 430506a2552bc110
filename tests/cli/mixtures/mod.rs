//! Diagnoses random clusters with random mixtures of faults, and compares each answer with the planted faults.
//!
//! A seed determines the cluster and its faults. The scenario of a failed trial is kept in `target/tmp/mixtures`.
//! To print the rates over 200 seeds:
//!
//! ```sh
//! cargo test --release --test cli mixtures -- --ignored --nocapture
//! ```

mod cluster;
mod faults;
mod oracle;
mod scenario;
mod trial;

use std::collections::BTreeMap;

use itertools::Itertools;

use trial::{Trial, run_trials};

#[derive(Default)]
struct Counts {
    trials: usize,
    wholly_right: usize,
    false_all_clears: usize,
    false_blames: usize,
}

fn count_outcomes<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> Counts {
    let mut counts = Counts::default();
    for Trial { mistakes, .. } in trials {
        counts.trials += 1;
        counts.wholly_right += usize::from(mistakes.is_empty());
        counts.false_all_clears += usize::from(mistakes.contains(&oracle::Mistake::FalseAllClear));
        counts.false_blames += usize::from(mistakes.iter().any(oracle::Mistake::is_false_blame));
    }
    counts
}

fn print_failed_trials(trials: &[Trial]) {
    for trial in trials.iter().filter(|trial| !trial.mistakes.is_empty()) {
        println!("{trial}");
    }
}

fn print_rate_table(trials: &[Trial]) {
    let mut trials_by_trait = BTreeMap::<_, Vec<_>>::new();
    for trial in trials {
        for cluster_trait in trial.list_traits().into_iter().enumerate() {
            trials_by_trait.entry(cluster_trait).or_default().push(trial);
        }
    }
    println!("| Clusters | Trials | Wholly right | False all-clear | False blame |\n|---|--:|--:|--:|--:|");
    let rows = trials_by_trait.into_iter().map(|((_, label), trials)| (label, count_outcomes(trials)));
    for (label, counts) in rows.chain([("All", count_outcomes(trials))]) {
        let rates = [counts.wholly_right, counts.false_all_clears, counts.false_blames]
            .map(|count| format!("{:.1}%", 100.0 * count as f64 / counts.trials as f64));
        println!("| {label} | {} | {} |", counts.trials, rates.iter().join(" | "));
    }
}

#[test]
fn planted_faults_are_found_and_nothing_else_is_blamed() {
    let trials = run_trials(0..40);
    print_failed_trials(&trials);
    let Counts { wholly_right, false_all_clears, false_blames, .. } = count_outcomes(&trials);
    assert!(
        false_all_clears == 0 && false_blames == 0 && wholly_right >= 39,
        "{wholly_right} of 40 wholly right, {false_all_clears} false all-clears, {false_blames} false blames"
    );
}

#[test]
#[ignore = "prints the table in docs/method.md; use --release"]
fn no_faulty_cluster_of_200_passes() {
    let trials = run_trials(0..200);
    print_failed_trials(&trials);
    print_rate_table(&trials);
    assert_eq!(count_outcomes(&trials).false_all_clears, 0);
}
