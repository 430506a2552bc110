//! Compares the pairs of each two classes with the same pairs in the baseline.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::{Baseline, SetupChanges};
use crate::analysis::figures::{Change, Verdict};
use crate::analysis::run_localization::RunLocalization;
use crate::analysis::speed::classes::HealthyPairs;
use crate::analysis::speed::repeats::Pair;
use crate::analysis::speed::series::{Series, SeriesSet};
use crate::analysis::stats::{Estimate, apply_holm, select_most_significant};
use crate::analysis::{AnalysisResult, DraftFinding, Evidence, Note};
use crate::base::groups::{if_any, sorted_groups, unordered};
use crate::base::stats::{mean, median, squares};
use crate::model::{Component, EndpointId, Fact, FindingId, RunIndex, Severity, SizeRange, Traffic};

/// The number of pairs that must have become worse, for their classes to have changed as a whole.
const MIN_PAIR_COUNT: usize = 3;

/// The pairs of two classes have become worse as a whole.
pub(crate) struct ClassRegression {
    pub classes: [usize; 2],
    pub traffic: Traffic,
    pub baseline_log_cost: f64,
    pub estimate: Estimate,
}

/// The change of one pair.
struct Shift {
    endpoints: [EndpointId; 2],
    baseline_log_cost: f64,
    residual: f64,
    variance: f64,
    repeat_dof: usize,
    /// No localized fault affects the pair.
    is_healthy: bool,
}

/// The pairs of two classes in one series.
struct Cell {
    traffic: Traffic,
    classes: [usize; 2],
    shifts: Vec<Shift>,
    estimate: Estimate,
}

/// Call it once `result` has the findings of the localized faults. Returns the notes on what was not compared.
pub(crate) fn compare_with_baseline(
    localization: &RunLocalization,
    healthy: &HealthyPairs,
    result: &mut AnalysisResult,
) -> Vec<Note> {
    let (index, now) = (localization.index, localization.series_set);
    let Some(baseline) = localization.baseline else { return Vec::new() };
    let medians = now.series.iter().filter(|series| !series.traffic.is_tail());
    let cells = medians
        .flat_map(|series| build_cells(index, series.traffic, compute_shifts(series, baseline, healthy)))
        .collect_vec();
    let p_values =
        cells.iter().map(|cell| (cell.estimate.dof >= 1.0).then(|| cell.estimate.p_value())).collect_vec();
    let regressed = result
        .findings
        .iter()
        .map(|finding| &finding.fact)
        .filter(|fact| fact.id == FindingId::Regression)
        .collect_vec();
    let mut worse = Vec::new();
    for (cell, is_significant) in cells.iter().zip(apply_holm(&p_values, index.config.alpha())) {
        // A localized regression that takes in all of a cell's pairs already reports it.
        let is_reported =
            regressed.iter().any(|fact| fact.shows_in(cell.traffic) && cell.is_within(index, fact));
        let is_worse = is_significant && cell.is_worse_as_a_whole(index.config.threshold_pct);
        worse.extend(
            (is_worse && !is_reported && cell.shifts.iter().any(|shift| shift.is_healthy)).then_some(cell),
        );
        result.changes.push(cell.to_change(index, is_worse || is_reported));
    }
    let is_open = |change: &&Change| matches!(change.verdict, Verdict::Inconclusive | Verdict::NotATest);
    let open = result.changes.iter().filter(is_open).cloned().collect_vec();
    if cells.is_empty() || (worse.is_empty() && regressed.is_empty() && !open.is_empty()) {
        let fact = Fact::new(FindingId::Inconclusive, Severity::Info, Vec::new());
        result.findings.push(DraftFinding::new(fact, Evidence::OpenChanges(open)));
    }
    let class_pair_count = cells.iter().map(|cell| cell.classes).unique().count();
    for sweep in sorted_groups(worse, |cell| cell.traffic.sweep()) {
        let by_classes = sorted_groups(sweep, |cell| cell.classes).collect_vec();
        let groups =
            if by_classes.len() == class_pair_count { vec![by_classes.concat()] } else { by_classes };
        let is_whole_fabric = groups.len() == 1
            && groups[0].iter().map(|cell| cell.classes).unique().count() == class_pair_count;
        result.findings.extend(
            groups.iter().filter_map(|cells| build_finding(localization, baseline, cells, is_whole_fabric)),
        );
    }
    describe_unmatched(now, baseline, &cells)
}

fn compute_shifts(series: &Series, baseline: &Baseline, healthy: &HealthyPairs) -> Vec<Shift> {
    let Some(position) = baseline.series_set.find_series(series.traffic) else { return Vec::new() };
    let (earlier, healthy) = (&baseline.series_set.series[position], healthy.list(series));
    let compute_shift = |(position, pair): (usize, &Pair)| {
        let [a, b] = pair.endpoints.map(|id| baseline.counterparts[id]);
        let old = &earlier.pairs[earlier.find_pair(baseline.series_set.index.order_pair([a?, b?]))?];
        Some(Shift {
            endpoints: pair.endpoints,
            baseline_log_cost: old.log_cost,
            residual: pair.log_cost - old.log_cost,
            // A side without repeats is as noisy as one repeat of the other.
            variance: match [old, pair].map(|side| side.get_row_count() == 1) {
                [true, false] => pair.variance * (1 + pair.get_row_count()) as f64,
                [false, true] => old.variance * (1 + old.get_row_count()) as f64,
                _ => old.variance + pair.variance,
            },
            repeat_dof: old.get_row_count() + pair.get_row_count() - 2,
            is_healthy: healthy.binary_search(&position).is_ok(),
        })
    };
    series.pairs.iter().enumerate().filter_map(compute_shift).collect()
}

fn build_cells(index: &RunIndex, traffic: Traffic, shifts: Vec<Shift>) -> Vec<Cell> {
    let repeat_dof: usize = shifts.iter().map(|shift| shift.repeat_dof).sum();
    let mut groups = sorted_groups(shifts, |shift| index.get_class_pair(shift.endpoints)).collect_vec();
    for group in groups.iter_mut().filter(|group| group.iter().any(|shift| shift.is_healthy)) {
        group.retain(|shift| shift.is_healthy);
    }
    let get_residuals = |shifts: &[Shift]| shifts.iter().map(|shift| shift.residual).collect_vec();
    let between_dof = groups.iter().map(|group| group.len() - 1).sum::<usize>() as f64;
    let pooled_variance =
        groups.iter().map(|group| squares(&get_residuals(group))).sum::<f64>() / between_dof.max(1.0);
    let build_cell = |shifts: Vec<Shift>| {
        let repeat_variance = mean(shifts.iter().map(|shift| shift.variance)).unwrap_or_default();
        // Pairs that share a host change together, so a cell has no more independent pairs than hosts.
        let endpoint_count = shifts.iter().flat_map(|shift| shift.endpoints).unique().count();
        let estimate = Estimate {
            residual: median(get_residuals(&shifts)).unwrap_or_default(),
            variance: pooled_variance.max(repeat_variance) / shifts.len().min(endpoint_count) as f64,
            dof: if between_dof >= 1.0 { between_dof } else { repeat_dof as f64 },
        };
        Cell { traffic, classes: index.get_class_pair(shifts[0].endpoints), shifts, estimate }
    };
    groups.into_iter().map(build_cell).collect()
}

fn build_finding<'r>(
    localization: &RunLocalization,
    baseline: &Baseline,
    cells: &[&Cell],
    is_whole_fabric: bool,
) -> Option<DraftFinding<'r>> {
    let index = localization.index;
    let select_size = |sizes: Vec<&&'_ Cell>| {
        let (cell, estimate) = select_most_significant(sizes.into_iter().map(|cell| (cell, cell.estimate)))?;
        Some(ClassRegression {
            classes: cell.classes,
            traffic: cell.traffic,
            baseline_log_cost: cell.get_baseline_log_cost(),
            estimate,
        })
    };
    let regressions = sorted_groups(cells, |cell| cell.classes).filter_map(select_size);
    let regressions =
        regressions.sorted_by(|a, b| b.estimate.residual.total_cmp(&a.estimate.residual)).collect_vec();
    let ClassRegression { classes, traffic, baseline_log_cost, estimate } = *regressions.first()?;
    let members = cells.iter().flat_map(|cell| &cell.shifts).flat_map(|shift| shift.endpoints).collect();
    let [first, second] = classes.map(|class| index.classes[class].clone());
    let changes: SetupChanges = baseline.find_setup_changes(index, &members);
    let fact = Fact {
        component: Some(match first == second {
            _ if is_whole_fabric => Component::Fabric,
            true => Component::Class(first),
            false => Component::ClassPair([first, second]),
        }),
        sizes: SizeRange::new(
            cells.iter().map(|cell| cell.traffic),
            localization.series_set.list_sweep(traffic),
        ),
        expected: Some(traffic.metric.to_value(baseline_log_cost)),
        ..estimate.build_fact(FindingId::Regression, index, members, traffic)
    };
    let example = cells.iter().find(|cell| cell.classes == classes)?.shifts[0].endpoints;
    Some(DraftFinding::new(fact, Evidence::ClassRegressions(regressions, changes)).with_examples([example]))
}

impl Cell {
    fn get_baseline_log_cost(&self) -> f64 {
        median(self.shifts.iter().map(|shift| shift.baseline_log_cost)).unwrap_or_default()
    }

    /// Whether the component of `fact` affects every pair of the cell.
    fn is_within(&self, index: &RunIndex, fact: &Fact) -> bool {
        let names = self.classes.map(|class| &index.classes[class]);
        match &fact.component {
            Some(Component::Fabric) => true,
            Some(Component::Class(name)) => names.contains(&name),
            Some(Component::ClassPair(pair)) => unordered(pair.each_ref()) == unordered(names),
            _ => self.shifts.iter().all(|shift| !shift.is_healthy),
        }
    }

    /// Three quarters of the pairs must show at least a third of the median change.
    fn is_worse_as_a_whole(&self, threshold_pct: f64) -> bool {
        let residual = self.estimate.residual;
        let worse_count = self.shifts.iter().filter(|shift| shift.residual >= residual / 3.0).count();
        let is_large = residual > 0.0 && residual >= self.traffic.metric.to_residual(threshold_pct);
        is_large && worse_count >= MIN_PAIR_COUNT && 4 * worse_count >= 3 * self.shifts.len()
    }

    fn to_change(&self, index: &RunIndex, is_worse: bool) -> Change {
        let (Traffic { metric, spec, size }, config) = (self.traffic, index.config);
        let effect_pct = metric.to_percent(self.estimate.residual);
        let interval_pct = self.estimate.interval_pct(metric, config.confidence_pct);
        let log_cost = median(self.shifts.iter().map(|shift| shift.baseline_log_cost + shift.residual))
            .unwrap_or_default();
        Change {
            classes: self.classes.map(|class| index.classes[class].clone()),
            metric,
            spec,
            size_bytes: size,
            pairs: self.shifts.len(),
            median_before: metric.to_value(self.get_baseline_log_cost()),
            median_after: metric.to_value(log_cost),
            effect_pct,
            interval_pct,
            p_value: interval_pct.map(|_| self.estimate.p_value()),
            verdict: match interval_pct {
                _ if is_worse && effect_pct > config.threshold_pct => Verdict::Worse,
                None => Verdict::NotATest,
                Some(_) if effect_pct > config.threshold_pct => Verdict::Inconclusive,
                Some(_) => Verdict::NoDifference,
            },
        }
    }
}

/// What either run holds that the other lacks.
fn describe_unmatched(now: &SeriesSet, baseline: &Baseline, cells: &[Cell]) -> Vec<Note> {
    let before = &baseline.series_set;
    let matched: HashSet<Traffic> = cells.iter().map(|cell| cell.traffic).collect();
    let list_unmatched = |set: &SeriesSet| {
        if_any(
            set.series
                .iter()
                .map(|series| series.traffic)
                .filter(|traffic| !traffic.is_tail() && !matched.contains(traffic))
                .collect(),
        )
    };
    let present: BTreeMap<EndpointId, EndpointId> =
        baseline.counterparts.iter().zip(0..).filter_map(|(&old, new)| Some((old?, new))).collect();
    let gone =
        before.index.get_hosts((0..before.index.endpoints.len()).filter(|id| !present.contains_key(id)));
    let count_lost_pairs = |old: &Series| {
        let new = &now.series[now.find_series(old.traffic).filter(|_| matched.contains(&old.traffic))?];
        let find = |pair: &Pair| {
            new.find_pair(
                now.index.order_pair([*present.get(&pair.endpoints[0])?, *present.get(&pair.endpoints[1])?]),
            )
        };
        Some(old.pairs.iter().filter(|pair| find(pair).is_none()).count())
    };
    let notes = [
        list_unmatched(before).map(Note::OnlyInBaseline),
        list_unmatched(now).map(Note::OnlyInNewResults),
        if_any(gone).map(Note::GoneSinceBaseline),
        before
            .series
            .iter()
            .filter_map(count_lost_pairs)
            .max()
            .filter(|&count| count > 0)
            .map(Note::PairsGoneSinceBaseline),
        before.index.sets.iter().any(|set| !set.spec.is_pairwise()).then_some(Note::BaselineNotOfPairs),
    ];
    notes.into_iter().flatten().collect()
}
