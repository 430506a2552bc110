//! An application's run times on different groups of hosts: each against the fastest, and a mixed one against all.

use itertools::{Itertools, izip};

use crate::analysis::AnalysisResult;
use crate::analysis::draft::{DraftFinding, Evidence};
use crate::analysis::figures::{RuntimeComparison, Verdict};
use crate::analysis::stats::{Estimate, apply_holm};
use crate::base::groups::sorted_groups;
use crate::base::stats::mean;
use crate::base::text::heading;
use crate::base::units::Metric;
use crate::model::{AnalysisConfig, Fact, FindingId, Runtime, Severity};

/// Run times are worse when longer, as latencies are.
const TIME: Metric = Metric::Latency;
/// For advice on how many runs to make, before there are enough to see their spread.
pub(crate) const USUAL_SPREAD_PCT: f64 = 2.0;
const MAX_RUNS_ADVISED: usize = 100;
/// Beyond these, groups are held against the fastest only.
const MAX_COMPARISONS: usize = 100;
const MIXED: [&str; 4] = ["_mix", "_both_", "_hybrid", "_hetero"];

#[derive(Clone)]
pub(crate) struct RuntimeContrast {
    /// Its conclusion is yet to be worded.
    pub comparison: RuntimeComparison,
    pub runs_to_settle: Option<usize>,
}

struct Group<'a> {
    name: &'a str,
    costs: Vec<f64>,
    mean: f64,
}

pub(super) fn compare(runtimes: &[Runtime], config: &AnalysisConfig, result: &mut AnalysisResult) {
    let mut groups: Vec<Group> =
        sorted_groups(runtimes.iter(), |run| &run.group).filter_map(Group::of).collect();
    groups.sort_by(|a, b| a.mean.total_cmp(&b.mean));
    let is_mixed = groups.iter().map(|group| group.is_mix_of(&groups)).collect_vec();
    let is_compared = |&[faster, slower]: &[usize; 2]| faster == 0 || is_mixed[faster] || is_mixed[slower];
    let pairs =
        (0..groups.len()).array_combinations().filter(is_compared).map(|[a, b]| [&groups[a], &groups[b]]);
    let pairs = pairs.take(MAX_COMPARISONS.max(groups.len())).collect_vec();
    let estimates =
        pairs.iter().map(|[faster, slower]| Estimate::from_means(&faster.costs, &slower.costs)).collect_vec();
    // The fastest was picked by these same figures, so every two groups count as a test.
    let tests_per_pair = (groups.len() * groups.len().saturating_sub(1) / 2) as f64 / pairs.len() as f64;
    let p_values =
        estimates.iter().map(|estimate| estimate.map(|e| e.p_value() * tests_per_pair)).collect_vec();
    let each = izip!(pairs, estimates, apply_holm(&p_values, config.alpha()));
    result.runtimes = each
        .map(|(pair, estimate, is_significant)| comparison(pair, estimate, is_significant, config))
        .collect();
    result.findings.extend(result.runtimes.iter().filter_map(build_finding));
}

impl<'a> Group<'a> {
    fn of(runs: Vec<&'a Runtime>) -> Option<Self> {
        let costs: Vec<f64> = runs.iter().filter_map(|run| TIME.to_log_cost(run.seconds)).collect();
        Some(Self { name: &runs.first()?.group, mean: mean(costs.iter().copied())?, costs })
    }

    /// Its name says so, or holds the names of two others.
    fn is_mix_of(&self, all: &[Self]) -> bool {
        let words = format!("_{}_", heading(self.name));
        let is_within =
            |other: &&Self| other.name != self.name && words.contains(&format!("_{}_", heading(other.name)));
        MIXED.iter().any(|word| words.contains(word))
            || all.iter().take(MAX_COMPARISONS).filter(is_within).count() >= 2
    }
}

fn comparison(
    groups: [&Group; 2],
    estimate: Option<Estimate>,
    is_significant: bool,
    config: &AnalysisConfig,
) -> RuntimeContrast {
    let [fast, slow] = groups;
    let (excess, seconds) = (slow.mean - fast.mean, groups.map(|group| TIME.to_value(group.mean)));
    let effect_pct = TIME.to_percent(excess);
    let interval_pct = estimate.and_then(|estimate| estimate.interval_pct(TIME, config.confidence_pct));
    let verdict = match interval_pct {
        None => Verdict::NotATest,
        Some(_) if effect_pct < config.threshold_pct => Verdict::NoDifference,
        Some(_) if is_significant => Verdict::Worse,
        Some(_) => Verdict::Inconclusive,
    };
    let weight: f64 = groups.iter().map(|group| 1.0 / group.costs.len() as f64).sum();
    let variance_of_one =
        estimate.map_or(TIME.to_residual(USUAL_SPREAD_PCT).powi(2), |estimate| estimate.variance / weight);
    let comparison = RuntimeComparison {
        groups: groups.map(|group| group.name.to_owned()),
        runs: groups.map(|group| group.costs.len()),
        seconds,
        effect_pct,
        interval_pct,
        p_value: estimate.map(Estimate::p_value),
        verdict,
        conclusion: String::new(),
    };
    RuntimeContrast { comparison, runs_to_settle: runs_to_settle(excess, variance_of_one, config) }
}

/// The fewest runs of each group at which half this excess would be significant, so that all of it nearly always is.
fn runs_to_settle(excess: f64, variance_of_one: f64, config: &AnalysisConfig) -> Option<usize> {
    (2..=MAX_RUNS_ADVISED).find(|&runs| {
        let (variance, dof) = (2.0 * variance_of_one / runs as f64, (2 * runs - 2) as f64);
        Estimate { residual: excess / 2.0, variance, dof }.p_value() < config.alpha()
    })
}

fn build_finding<'a>(contrast: &RuntimeContrast) -> Option<DraftFinding<'a>> {
    let RuntimeComparison { effect_pct, interval_pct, verdict, .. } = contrast.comparison;
    let (id, severity) = match verdict {
        Verdict::NoDifference => return None,
        Verdict::Worse => (FindingId::SlowRuntime, Severity::Warning),
        Verdict::Inconclusive | Verdict::NotATest => (FindingId::Inconclusive, Severity::Info),
    };
    let fact = Fact { effect_pct: Some(effect_pct), interval_pct, ..Fact::new(id, severity, Vec::new()) };
    Some(DraftFinding::new(fact, Evidence::Runtime(contrast.clone())))
}
