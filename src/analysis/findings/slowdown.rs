//! Findings about traffic that is slower than expected.

use std::collections::HashSet;

use itertools::Itertools;

use super::Subject;
use super::finding_id::select_finding_id;
use crate::analysis::localization::channel::Source;
use crate::analysis::localization::layout::IndexedComponent;
use crate::analysis::localization::observation::{
    ExpectedValue, Observation, Outcome, ReferenceSource, Sampling,
};
use crate::analysis::localization::parameters::{PAYLOAD_SHARE, SEVERE_LOSS_PCT};
use crate::analysis::localization::thresholds::is_severe_shortfall;
use crate::analysis::localization::verdict::{Asymmetry, Confidence, Effect};
use crate::analysis::run_localization::RunLocalization;
use crate::analysis::speed::baseline::SetupChanges;
use crate::analysis::stats::Estimate;
use crate::analysis::{DraftFinding, Evidence, MIN_CORE_SHARE_PCT};
use crate::base::groups::{if_any, unordered};
use crate::base::stats::{median, quantile};
use crate::model::{Component, EndpointId, Fact, FindingId, Mode, Sample, Severity, SizeRange, Traffic};

/// Many healthy hosts lose a little on the path to their GPUs, so one GPU must lose this many times `min_effect`.
const MIN_GPU_EFFECT_RATIO: f64 = 1.5;
/// Losing a share of its core slows a rate by that share. This allows for the cost of the context switches.
const CONTEXT_SWITCH_FACTOR: f64 = 1.5;
/// More unconfirmed paths with a latency of hop size are the steps that every fabric of several switches has.
const MAX_HOP_SIZED_PATHS: usize = 3;

/// An effect, in the terms that a message needs.
#[derive(Clone)]
pub(crate) struct SlowEffect {
    pub traffic: Traffic,
    pub expected: ExpectedValue,
    pub estimate: Estimate,
    pub asymmetry: Asymmetry,
    /// The most typical source and target, with the flow label that was slow.
    pub example: [EndpointId; 2],
    pub flow_label: Option<u32>,
    /// It shows in some connections of pairs whose other connections take other ECMP paths.
    pub is_hashed: bool,
    pub pair_count: usize,
    pub row_count: u32,
    pub is_confirmed: bool,
    /// It shows between two endpoints of one switch.
    pub is_local: bool,
    /// For a partial effect, the slow connections and all that can cross the component.
    pub connection_counts: Option<[usize; 2]>,
}

pub(crate) struct Slowdown {
    pub component: IndexedComponent,
    pub source: Source,
    /// The endpoints that belong to the component or are attached to it.
    pub members: Vec<EndpointId>,
    pub rail_count: usize,
    /// The most significant effect of each sweep, or of each path. The first is the headline.
    pub effects: Vec<SlowEffect>,
    /// An endpoint of the same model that is in no fault, to compare with.
    pub healthy_peer: Option<EndpointId>,
    /// The share of its core that the host got, if that explains the effect.
    pub core_share_pct: Option<f64>,
    /// For a regression.
    pub setup_changes: Option<SetupChanges>,
}

impl SlowEffect {
    fn new(localization: &RunLocalization, effect: &Effect) -> Self {
        let problem = &localization.problem;
        let (example, pair_count) = (&problem.observations[effect.support[0]], effect.count_pairs(problem));
        let row_count = effect.iter_support(problem).map(|observation| observation.sampling.row_count).sum();
        // The expected value rests on the other pairs, and one row says nothing of how it would repeat.
        let other_count =
            (problem.get_range(effect.channel).len() - effect.support.len()).div_ceil(2).max(1) as f64;
        let variance = effect.expected.std_dev.powi(2) * ((pair_count as f64).recip() + other_count.recip());
        let dof = if row_count == 1 { 0.0 } else { other_count + f64::from(row_count) - 2.0 };
        let count_support = |predicate: fn(&Sampling) -> bool| {
            effect.iter_support(problem).filter(|observation| predicate(&observation.sampling)).count()
        };
        let is_repeatable =
            count_support(Sampling::is_confirmed) >= count_support(|sampling| sampling.is_unrepeatable);
        Self {
            traffic: problem.channels[effect.channel].traffic,
            expected: effect.expected,
            estimate: Estimate { residual: effect.residual, variance, dof },
            asymmetry: effect.asymmetry,
            example: example.pair,
            flow_label: example.sampling.flow_label.filter(|_| effect.is_partial && is_repeatable),
            is_hashed: effect.is_partial && example.sampling.flow_label.is_some(),
            pair_count,
            row_count,
            is_confirmed: effect.is_confirmed(problem) && is_repeatable,
            is_local: effect
                .iter_support(problem)
                .any(|observation| problem.layout.is_local(observation.pair)),
            connection_counts: effect.is_partial.then_some(effect.connection_counts),
        }
    }

    /// The same effect relative to the baseline, if the baseline was clearly better.
    fn compare_with_baseline(&self, localization: &RunLocalization, effect: &Effect) -> Option<Self> {
        let expectations = localization.find_expectations(self.traffic)?;
        let get_baseline = |observation: &Observation| {
            expectations.get_baseline_value(
                expectations.get_series().find_directed_pair(localization.index, observation.pair)?,
            )
        };
        let sensitive = || {
            effect
                .iter_support(&localization.problem)
                .filter(|observation| observation.is_sensitive(effect.expected.log_cost))
        };
        let expected = sensitive().find_map(get_baseline)?;
        let get_shift = |observation: &Observation| match observation.outcome {
            Outcome::Measured { .. } => {
                Some(observation.expected.log_cost - get_baseline(observation)?.log_cost)
            }
            _ => None,
        };
        let shift = median(sensitive().filter_map(get_shift))?;
        let expected = ExpectedValue { log_cost: self.expected.log_cost - shift, ..expected };
        let estimate = Estimate { residual: self.estimate.residual + shift, ..self.estimate };
        (estimate.residual >= expected.min_effect).then(|| Self { expected, estimate, ..self.clone() })
    }

    /// Users think of a link in bandwidth, although the latency of large messages shows the same.
    fn get_priority(&self) -> (bool, i64) {
        let restates_bandwidth = self.traffic.metric.lower_is_better() && !self.traffic.is_delay();
        (restates_bandwidth, -(1e6 * self.estimate.get_lower_bound()) as i64)
    }

    fn get_severity(&self, component: &IndexedComponent) -> Severity {
        let residual = self.estimate.residual;
        let is_serious = match (self.expected.source, component) {
            (ReferenceSource::LinkRate, _) => is_severe_shortfall(residual),
            (_, Component::GpuPath(_) | Component::Host(_)) if self.traffic.spec.is_gpu_verbs() => {
                residual >= MIN_GPU_EFFECT_RATIO * self.expected.min_effect
            }
            (ReferenceSource::HostMemory, _) => self.traffic.metric.to_percent(residual) >= SEVERE_LOSS_PCT,
            _ => true,
        };
        if is_serious { Severity::Warning } else { Severity::Info }
    }
}

/// A finding against the peers or the limits, and a `regression` if the baseline was better.
pub(super) fn build_findings<'r>(localization: &RunLocalization, subject: &Subject) -> Vec<DraftFinding<'r>> {
    let source = localization.problem.channels[subject.effects[0].channel].source;
    // In an exchange, links are shared by design.
    if source == Source::Exchange && !(subject.component.is_on_hosts() && subject.alternatives.is_empty()) {
        return Vec::new();
    }
    let all =
        subject.effects.iter().map(|&effect| (effect, SlowEffect::new(localization, effect))).collect_vec();
    let compared = all
        .iter()
        .filter_map(|(effect, slow)| Some((*effect, slow.compare_with_baseline(localization, effect)?)));
    let regressed = compared.filter(|_| matches!(source, Source::PairSpeed | Source::GpuSpeed)).collect_vec();
    let slow = all
        .into_iter()
        .filter(|(effect, _)| effect.expected.source != ReferenceSource::Baseline)
        .collect_vec();
    let groups = [(None, slow), (Some(FindingId::Regression), regressed)].into_iter();
    groups.filter_map(|(id, effects)| build_finding(localization, subject, id, effects)).collect()
}

/// Without `id`, it follows from the component.
fn build_finding<'r>(
    localization: &RunLocalization,
    subject: &Subject,
    id: Option<FindingId>,
    mut effects: Vec<(&Effect, SlowEffect)>,
) -> Option<DraftFinding<'r>> {
    let (index, problem) = (localization.index, &localization.problem);
    effects.sort_by_key(|(_, slow)| {
        (std::cmp::Reverse(slow.get_severity(&subject.component)), slow.get_priority())
    });
    let headline = effects.first()?.1.clone();
    let subject = Subject { effects: effects.iter().map(|(effect, _)| *effect).collect(), ..subject.clone() };
    let traffic = headline.traffic;
    let core_share_pct =
        find_core_share(localization, &subject.component, &headline).filter(|_| id.is_none());
    let id = id
        .or(core_share_pct.map(|_| FindingId::CpuStarved))
        .unwrap_or_else(|| select_finding_id(problem, &subject));
    // fabscope's round trips start from either endpoint.
    let has_reverse = traffic.spec.is_symmetric() && !traffic.spec.is_imported();
    let pairs = subject
        .list_pairs(localization)
        .into_iter()
        .flat_map(|[a, b]| [[a, b], [b, a]].into_iter().take(1 + usize::from(has_reverse)));
    let same_sweep =
        effects.iter().map(|(_, slow)| slow.traffic).filter(|other| other.sweep() == traffic.sweep());
    let mut fact = Fact {
        sizes: SizeRange::new(same_sweep, localization.series_set.list_sweep(traffic)),
        effect_pct: Some(traffic.metric.to_percent(headline.estimate.residual)),
        interval_pct: headline
            .estimate
            .interval_pct(traffic.metric, index.config.confidence_pct)
            .filter(|_| subject.component != Component::Paths),
        expected: Some(traffic.metric.to_value(headline.expected.log_cost)),
        ..subject
            .build_fact(
                localization,
                id,
                if id.is_failure() { Severity::Error } else { headline.get_severity(&subject.component) },
                &pairs.collect_vec(),
            )
            .seen_in(traffic)
    };
    if headline.expected.source == ReferenceSource::LinkRate && id == FindingId::SlowFabric {
        // `slow-fabric` gives the shortfall from the whole link.
        (fact.effect_pct, fact.interval_pct) =
            (Some(traffic.metric.to_percent(headline.estimate.residual - PAYLOAD_SHARE.ln())), None);
    }
    let members = problem.layout.get_members(&subject.component);
    let is_of_paths = matches!(subject.component, Component::Paths);
    let involved = || members.iter().copied().chain(headline.example).collect();
    let slowdown = Slowdown {
        source: problem.channels[subject.effects[0].channel].source,
        effects: effects
            .into_iter()
            .map(|(_, slow)| slow)
            .unique_by(|slow| {
                (is_of_paths.then(|| unordered(slow.example)), (!is_of_paths).then(|| slow.traffic.sweep()))
            })
            .collect(),
        healthy_peer: members.first().and_then(|&id| find_healthy_peer(localization, id)),
        rail_count: subject
            .list_pairs(localization)
            .iter()
            .map(|pair| problem.layout.sites[pair[0]].rail)
            .unique()
            .count(),
        core_share_pct,
        setup_changes: localization
            .baseline
            .filter(|_| id == FindingId::Regression)
            .map(|baseline| baseline.find_setup_changes(index, &involved())),
        component: subject.component,
        members,
    };
    let is_of_pairs = matches!(slowdown.source, Source::PairSpeed | Source::GpuSpeed);
    // No command loads only two leaves.
    let has_command = traffic.spec.mode != Some(Mode::Leaf);
    let example = if is_of_pairs {
        headline.example.to_vec()
    } else {
        problem.layout.rail_endpoints[problem.layout.sites[headline.example[0]].rail].clone()
    };
    Some(
        DraftFinding::new(fact, Evidence::Slowdown(Box::new(slowdown)))
            .with_examples(has_command.then_some(example)),
    )
}

fn find_healthy_peer(localization: &RunLocalization, id: EndpointId) -> Option<EndpointId> {
    let sites = &localization.problem.layout.sites;
    let is_peer = |other: &EndpointId| {
        sites[*other].peer_group == sites[id].peer_group && sites[*other].host != sites[id].host
    };
    (0..sites.len()).filter(is_peer).find(|&other| !localization.faulty_hosts.contains(&sites[other].host))
}

/// The share of its core that a slow endpoint got, if that is well below the others' and explains `effect`.
fn find_core_share(
    localization: &RunLocalization,
    component: &IndexedComponent,
    effect: &SlowEffect,
) -> Option<f64> {
    let (Component::Endpoint(_) | Component::Host(_)) = component else { return None };
    let members = localization.problem.layout.get_members(component);
    let set = localization
        .index
        .sets
        .iter()
        .find(|set| (set.spec, set.size) == (effect.traffic.spec, effect.traffic.size))?;
    // The partners of the example stand for the other hosts.
    let samples = [effect.example, [effect.example[1], effect.example[0]]]
        .into_iter()
        .flat_map(|pair| set.get_samples(pair));
    let shares = samples
        .flat_map(|Sample { pair, row }| pair.iter().zip(row.cpu_pct))
        .filter_map(|(id, share)| Some((members.contains(id), f64::from(share?))));
    let mut by_side = shares.into_group_map();
    let [own, others] = [true, false].map(|is_own| quantile(by_side.get_mut(&is_own)?, 0.75));
    let (own, others) = own.zip(others)?;
    // One wait for the core can add any latency.
    let fits = effect.traffic.metric.lower_is_better()
        || effect.estimate.residual <= CONTEXT_SWITCH_FACTOR * (others / own).ln();
    (own < f64::from(MIN_CORE_SHARE_PCT) * others / 100.0 && fits).then_some(own)
}

/// One finding for all faults whose best effect has this `confidence`.
pub(super) fn build_inconclusive<'r>(
    localization: &RunLocalization,
    confidence: Confidence,
) -> Option<DraftFinding<'r>> {
    let problem = &localization.problem;
    let proven_pairs = localization
        .faults
        .iter()
        .flat_map(|fault| fault.iter_proven_effects())
        .flat_map(|effect| &effect.affected);
    let proven_pairs: HashSet<_> =
        proven_pairs.map(|&index| unordered(problem.observations[index].pair)).collect();
    let open = localization.faults.iter().filter(|fault| !fault.is_proven()).filter_map(|fault| {
        let is_open = |effect: &&Effect| {
            // The comparison with the baseline has a finding of its own for what it cannot decide.
            effect.confidence == confidence
                && !problem.channels[effect.channel].is_load_test()
                && (effect.expected.source != ReferenceSource::Baseline || problem.layout.sites.len() > 2)
        };
        let effects =
            fault.effects.iter().filter(is_open).map(|effect| SlowEffect::new(localization, effect));
        Some((problem.layout.resolve_names(&fault.component), effects.min_by_key(SlowEffect::get_priority)?))
    });
    let mut open =
        open.filter(|(_, effect)| !proven_pairs.contains(&unordered(effect.example))).collect_vec();
    if confidence == Confidence::FitsHops {
        let is_path = |component: &Component| matches!(component, Component::Path(_));
        let has_few_paths =
            open.iter().filter(|(component, effect)| is_path(component) && effect.row_count > 1).count()
                <= MAX_HOP_SIZED_PATHS;
        open.retain(|(component, effect)| match component {
            Component::Path(_) => has_few_paths && effect.row_count > 1,
            _ => matches!(component, Component::Endpoint(_) | Component::Host(_) | Component::Links(_)),
        });
    }
    open.sort_by_key(|(_, effect)| effect.get_priority());
    let fact = Fact::new(FindingId::Inconclusive, Severity::Info, Vec::new());
    Some(DraftFinding::new(fact, Evidence::Unproven(confidence, if_any(open)?)))
}
