//! The statistics of speed. `docs/method.md` explains the method.
//!
//! Rows become `series` of pairs (`repeats`), which are the input of fault localization. `classes` compares the pairs that
//! no fault affects, at equal `distances`.

pub(crate) mod baseline;
pub(crate) mod classes;
pub(crate) mod disagreement;
pub(crate) mod distances;
pub(crate) mod exchange;
pub(crate) mod expected;
pub(crate) mod fanout;
pub(crate) mod implausible;
mod notes;
pub(crate) mod repeats;
pub(crate) mod runtimes;
pub(crate) mod series;
pub(crate) mod targets;
pub(crate) mod uplinks;

use itertools::Itertools;

use self::classes::HealthyPairs;
use super::localization::sources::speed::find_cleared_pairs;
use super::run_localization::RunLocalization;
use super::{AnalysisResult, Note};
use crate::base::groups::{if_any, unordered};
use crate::model::FindingId;
pub(crate) use notes::find_slow_rows;

/// Call it once `result` has the findings of the localized faults.
pub(super) fn analyze(localization: &RunLocalization, result: &mut AnalysisResult) {
    let (index, series_set) = (localization.index, localization.series_set);
    result.findings.extend(implausible::build_finding(index, &series_set.implausible));
    result.findings.extend(disagreement::find_disagreements(index));
    result.findings.extend(uplinks::build_finding(series_set));
    let healthy = HealthyPairs::new(localization);
    let baseline_notes = baseline::changes::compare_with_baseline(localization, &healthy, result);
    classes::compare(series_set, &healthy, result);
    exchange::analyze(index, result);
    fanout::analyze(index, result);
    targets::analyze(series_set, result);
    runtimes::compare(&index.run.runtimes, index.config, result);

    let are_repeats_explained = result
        .findings
        .iter()
        .any(|finding| matches!(finding.fact.id, FindingId::UnequalRoutes | FindingId::RunsDisagree));
    result.notes = notes::collect_notes(series_set, &result.contrasts);
    result.notes.retain(|note| !(are_repeats_explained && matches!(note, Note::SlowRepeats { .. })));
    let cleared = find_cleared_pairs(localization.expectations).into_iter().map(|(_, pair)| unordered(pair));
    result.notes.extend(
        if_any(cleared.sorted().dedup().collect()).map(Note::Cleared).into_iter().chain(baseline_notes),
    );
}
