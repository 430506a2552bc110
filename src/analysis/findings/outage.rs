//! Findings about traffic that fails.

use itertools::Itertools;

use super::Subject;
use super::finding_id::select_finding_id;
use crate::analysis::failures::{FailureMode, PairFailure, has_value};
use crate::analysis::localization::channel::Source;
use crate::analysis::localization::layout::IndexedComponent;
use crate::analysis::run_localization::RunLocalization;
use crate::analysis::{DraftFinding, Evidence};
use crate::base::groups::unordered;
use crate::model::{EndpointId, Fact, FindingId, Row, RunIndex, Severity};

/// One component with one failure mode.
pub(crate) struct Outage<'a> {
    pub component: IndexedComponent,
    pub source: Source,
    /// Each failing pair once, with the lower endpoint first.
    pub pairs: Vec<[EndpointId; 2]>,
    /// The number of pairs that pass the same test.
    pub passing_count: usize,
    /// The connections that failed, and all that can cross the component.
    pub connection_counts: [usize; 2],
    /// Only some of the connections that can cross the component fail.
    pub is_partial: bool,
    pub example: PairFailure<'a>,
    /// What fails is MPI, UCX or NCCL, between two hosts on which verbs pass.
    pub verbs_pass: bool,
    /// The switches' data counters show that the component loses what is sent into it.
    pub is_shown_by_counters: bool,
}

pub(super) fn build_finding<'r>(
    localization: &RunLocalization<'_, 'r>,
    subject: &Subject,
) -> Option<DraftFinding<'r>> {
    let (index, problem, effect) = (localization.index, &localization.problem, subject.effects[0]);
    let source = problem.channels[effect.channel].source;
    // A pair with a second faulty component belongs to this finding only if it has no other.
    let support = subject.effects.iter().flat_map(|effect| effect.iter_support(problem));
    let own_pairs = support.map(|observation| observation.pair).sorted_unstable().dedup().collect_vec();
    let pairs =
        if subject.component.is_on_hosts() { subject.list_pairs(localization) } else { own_pairs.clone() };
    let failures = |pairs: &[[EndpointId; 2]]| {
        pairs.iter().filter_map(|&pair| localization.failures.get(&(source, pair))).collect_vec()
    };
    // The example has the smallest failing size, and preferably a workaround, one class and other traffic beside it.
    let example = failures(&own_pairs).into_iter().min_by_key(|failure| {
        let is_mixed = !index.get_class_pair(failure.pair).iter().all_equal();
        (
            failure.row.spec.queue_pairs,
            failure.row.size,
            failure.workaround.is_none(),
            is_mixed,
            failure.others.is_empty(),
        )
    })?;
    let id = select_finding_id(problem, subject);
    // A log that was cut short when it was copied looks the same as a run that stopped early.
    let severity = if example.mode == FailureMode::Unfinished { Severity::Warning } else { Severity::Error };
    let directed_pairs =
        failures(&subject.list_pairs(localization)).iter().map(|failure| failure.pair).collect_vec();
    let mut fact = Fact {
        spec: Some(example.row.spec),
        size: example.row.size,
        ..subject.build_fact(localization, id, severity, &directed_pairs)
    };
    fact.effect_pct = (id == FindingId::UnequalRoutes).then_some(100.0);
    let passing =
        problem.get_observations(effect.channel).iter().filter(|observation| observation.is_healthy());
    let outage = Outage {
        component: subject.component.clone(),
        source,
        pairs,
        passing_count: passing.map(|observation| observation.pair).dedup().count(),
        connection_counts: effect.connection_counts,
        is_partial: effect.is_partial,
        verbs_pass: do_verbs_pass(index, example.row),
        is_shown_by_counters: localization
            .faults
            .iter()
            .filter(|fault| fault.component == subject.component)
            .flat_map(|fault| &fault.effects)
            .any(|effect| problem.channels[effect.channel].source == Source::UplinkLoss),
        example: example.clone(),
    };
    Some(DraftFinding::new(fact, Evidence::Outage(Box::new(outage))))
}

fn do_verbs_pass(index: &RunIndex, failed: &Row) -> bool {
    let hosts = unordered([&failed.source.host, &failed.target.host]);
    let mut verbs = index.run.rows.iter().filter(|row| !row.spec.is_above_verbs() && has_value(row));
    failed.spec.is_above_verbs() && verbs.any(|row| unordered([&row.source.host, &row.target.host]) == hosts)
}
