//! `slow-class`: one class is slower than another, also among its own.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::contrast::{Contrast, Side};
use crate::analysis::draft::{DraftFinding, Evidence};
use crate::analysis::speed::series::SeriesSet;
use crate::analysis::stats::select_most_significant;
use crate::base::groups::sorted_groups;
use crate::base::stats::median;
use crate::base::units::Metric;
use crate::model::{Component, Endpoint, Fact, FindingId, RunIndex, Severity, SizeRange, Traffic};

/// Headers, and a slot that only just keeps up, make two healthy classes use their links this unequally.
const EFFICIENCY_SLACK: f64 = 0.1;
/// Healthy adapters of different generations differ by up to this much latency.
const GENERATIONS_APART_US: f64 = 0.5;
/// Those of different makes differ by up to this factor, which it takes a test to tell from a slow host.
const VENDORS_APART: f64 = 4.0;

pub(crate) struct Gap {
    pub contrast: Contrast,
    /// The faster class's link rate and the slower's, if those alone explain it.
    pub links_gbps: Option<[f64; 2]>,
    /// Traffic in which the slower class is the faster one.
    pub faster_in: Option<Traffic>,
}

pub(super) fn find_slow_classes<'a>(survey: &SeriesSet, contrasts: &[Contrast]) -> Vec<DraftFinding<'a>> {
    let key = |contrast: &Contrast| (contrast.sides[1].class, contrast.traffic.sweep());
    let is_news = |it: &&Contrast| {
        let is_usual = it.traffic.metric.lower_is_better()
            && it.shown_gap().is_some_and(|gap| gap.residual < VENDORS_APART.ln());
        it.has_enough_hosts() || !(is_usual || explaining_links(survey.index, it).is_some())
    };
    let slower = || contrasts.iter().filter(|contrast| contrast.is_slower).filter(is_news);
    let found: BTreeSet<_> = slower().map(key).collect();
    let follows_its_median = |contrast: &Contrast| {
        let medians = Traffic { metric: Metric::Latency, ..contrast.traffic.sweep() };
        contrast.traffic.is_tail() && found.contains(&(contrast.sides[1].class, medians))
    };
    let sweeps =
        sorted_groups(slower().filter(|contrast| !follows_its_median(contrast)), |contrast| key(contrast));
    sweeps.filter_map(|slower| build_finding(survey, &slower, contrasts)).collect()
}

fn build_finding<'a>(survey: &SeriesSet, slower: &[&Contrast], all: &[Contrast]) -> Option<DraftFinding<'a>> {
    let index = survey.index;
    // What the links do not explain comes first, so that a warning is not hidden behind a larger, expected gap.
    let unexplained = slower
        .iter()
        .copied()
        .filter(|contrast| explaining_links(index, contrast).is_none() && !is_slight(contrast))
        .collect_vec();
    let shown = if unexplained.is_empty() { slower } else { &unexplained };
    let (contrast, gap) = select_most_significant(
        shown.iter().filter_map(|&contrast| Some((contrast, contrast.shown_gap()?))),
    )?;
    let ([fast, slow], links_gbps) = (&contrast.sides, explaining_links(index, contrast));
    let fact = Fact {
        severity: if links_gbps.is_some() || is_slight(contrast) {
            Severity::Info
        } else {
            Severity::Warning
        },
        component: Some(Component::Class(index.classes[slow.class].clone())),
        sizes: SizeRange::new(slower.iter().map(|it| it.traffic), survey.list_sweep(contrast.traffic)),
        ..gap.build_fact(FindingId::SlowClass, index, slow.members.to_vec(), contrast.traffic)
    };
    let is_reversed = |other: &&Contrast| {
        other.is_slower && other.couple() == contrast.couple() && other.sides[0].class == slow.class
    };
    let gap = Gap {
        contrast: contrast.clone(),
        links_gbps,
        faster_in: all.iter().find(is_reversed).map(|it| it.traffic),
    };
    let examples = [slow.own.example, fast.own.example].into_iter().flatten();
    Some(
        DraftFinding::new(contrast.about_classes(index, fact), Evidence::SlowClass(gap.into()))
            .with_examples(examples),
    )
}

/// The two classes' link rates, if those alone explain the gap.
fn explaining_links(index: &RunIndex, contrast: &Contrast) -> Option<[f64; 2]> {
    let typical = |side: &Side, rate: fn(&Endpoint) -> Option<f64>| {
        median(
            side.members
                .iter()
                .filter_map(|&id| rate(index.get_endpoint(id)))
                .filter(|gbps| gbps.is_normal() && *gbps > 0.0),
        )
    };
    let [fast, slow] = &contrast.sides;
    let links = [typical(fast, |end| end.link_gbps)?, typical(slow, |end| end.link_gbps)?];
    let explained = match contrast.traffic.metric {
        Metric::Bandwidth => (links[0] / links[1]).ln(),
        Metric::Latency | Metric::TailLatency => {
            let longer_on_the_wire_us =
                contrast.traffic.size?.0 as f64 * 8e-3 * (1.0 / links[1] - 1.0 / links[0]);
            (longer_on_the_wire_us / fast.own.median?.exp()).ln_1p()
        }
        Metric::MessageRate | Metric::ConnectionRate => return None,
    };
    let gap = contrast.shown_gap()?.residual;
    (explained >= gap / 2.0 && gap - explained <= EFFICIENCY_SLACK).then_some(links)
}

fn is_slight(contrast: &Contrast) -> bool {
    let medians = contrast.sides[0].own.median.zip(contrast.slower_median());
    contrast.traffic.metric.lower_is_better()
        && medians.is_some_and(|(fast, slow)| slow.exp() - fast.exp() < GENERATIONS_APART_US)
}
