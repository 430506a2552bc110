//! A collective of NCCL against an earlier log of the same hosts. It has no pairs, so no component can be localized.

use std::collections::HashMap;

use itertools::Itertools;

use crate::analysis::{AnalysisResult, Change, DraftFinding, Evidence, Note, Verdict};
use crate::base::groups::sorted_groups;
use crate::base::hostlist;
use crate::base::stats::median;
use crate::base::units::{Bytes, Metric};
use crate::model::{
    Component, DeviceLocation, Fact, FindingId, Run, RunIndex, Severity, Test, Traffic, TrafficSpec,
};

/// One log has no repeats, so this many of its largest sizes must all be slower.
const SIZE_COUNT: usize = 3;
/// Repeated runs of a collective differ by a few percent.
const MIN_LOSS_PCT: f64 = 10.0;

/// The test, its hosts and its number of ranks.
type Collective<'a> = (TrafficSpec, &'a str, Option<u32>);

fn compute_medians(run: &Run) -> HashMap<(Collective<'_>, Bytes), f64> {
    let rows = run.rows.iter().filter(|row| row.spec.is_nccl() && row.spec.test == Test::Alltoall);
    let values = rows.filter_map(|row| {
        let collective = (row.spec, row.settings.host_set.as_deref()?, row.settings.ranks);
        Some((
            (collective, row.size?),
            row.get_valid_value(|row| row.bandwidth_gbps).filter(|gbps| *gbps > 0.0)?,
        ))
    });
    values.into_group_map().into_iter().filter_map(|(key, values)| Some((key, median(values)?))).collect()
}

pub(super) fn compare_collectives(index: &RunIndex, result: &mut AnalysisResult) {
    let Some(baseline) = &index.config.baseline else { return };
    let before = compute_medians(baseline);
    let common = compute_medians(index.run)
        .into_iter()
        .filter_map(|(key, after)| Some((key, [*before.get(&key)?, after])));
    let get_loss_pct = |[before, after]: [f64; 2]| 100.0 * (1.0 - after / before);
    let had_changes = !result.changes.is_empty();
    for sizes in sorted_groups(common, |((collective, _), _)| *collective) {
        let largest = sizes.into_iter().k_largest_by_key(SIZE_COUNT, |((_, size), _)| *size).collect_vec();
        let (((spec, hosts, _), size), values) = largest[0];
        let is_worse = largest
            .iter()
            .all(|(_, values)| get_loss_pct(*values) >= MIN_LOSS_PCT.max(index.config.threshold_pct));
        let change = Change {
            classes: [hosts; 2].map(str::to_owned),
            metric: Metric::Bandwidth,
            spec,
            size_bytes: Some(size),
            pairs: 0,
            median_before: values[0],
            median_after: values[1],
            effect_pct: get_loss_pct(values),
            interval_pct: None,
            p_value: None,
            verdict: if is_worse { Verdict::Worse } else { Verdict::NotATest },
        };
        if is_worse {
            let locations = hostlist::expand(hosts)
                .unwrap_or_default()
                .iter()
                .map(|host| DeviceLocation::for_host(host))
                .collect();
            let fact = Fact {
                component: Some(Component::Fabric),
                effect_pct: Some(change.effect_pct),
                ..Fact::new(FindingId::Regression, Severity::Warning, locations)
            };
            let traffic = Traffic { metric: Metric::Bandwidth, spec, size: Some(size) };
            result.findings.push(DraftFinding::new(
                fact.seen_in(traffic),
                Evidence::CollectiveRegression(traffic, values),
            ));
        }
        result.changes.push(change);
    }
    if !had_changes && !result.changes.is_empty() {
        result
            .findings
            .retain(|finding| !matches!(&finding.evidence, Evidence::OpenChanges(open) if open.is_empty()));
        result.notes.retain(|note| !matches!(note, Note::BaselineNotOfPairs));
    }
}
