//! `cross-vendor-penalty` and `cross-model-penalty`.

use std::collections::BTreeSet;

use super::contrast::Contrast;
use crate::analysis::draft::{DraftFinding, Evidence};
use crate::analysis::figures::Verdict;
use crate::analysis::speed::series::SeriesSet;
use crate::analysis::stats::{Estimate, select_most_significant};
use crate::base::groups::sorted_groups;
use crate::base::units::Metric;
use crate::model::{Endpoint, Fact, FindingId, RunIndex, SizeRange, Traffic};

pub(super) fn find_penalties<'a>(survey: &SeriesSet, contrasts: &[Contrast]) -> Vec<DraftFinding<'a>> {
    let key = |contrast: &Contrast| (contrast.couple(), contrast.traffic.sweep());
    let is_worse = |contrast: &&Contrast| contrast.verdict == Verdict::Worse;
    let found: BTreeSet<_> = contrasts.iter().filter(is_worse).map(key).collect();
    // A slower median takes its tail along, which is no news.
    let follows_its_median = |contrast: &Contrast| {
        let medians = Traffic { metric: Metric::Latency, ..contrast.traffic.sweep() };
        contrast.traffic.is_tail() && found.contains(&(contrast.couple(), medians))
    };
    let sweeps =
        sorted_groups(contrasts.iter().filter(|contrast| !follows_its_median(contrast)), |contrast| {
            key(contrast)
        });
    sweeps.filter_map(|sweep| build_finding(survey.index, &sweep)).collect()
}

/// The id for a penalty between these endpoints.
pub(crate) fn select_penalty_id<'a>(endpoints: impl IntoIterator<Item = &'a Endpoint>) -> FindingId {
    let vendors: BTreeSet<_> = endpoints.into_iter().map(|endpoint| &endpoint.vendor).collect();
    if vendors.len() == 1 && !vendors.contains(&None) {
        FindingId::CrossModelPenalty
    } else {
        FindingId::CrossVendorPenalty
    }
}

fn build_finding<'a>(index: &RunIndex, sweep: &[&Contrast]) -> Option<DraftFinding<'a>> {
    let worse = || sweep.iter().copied().filter(|contrast| contrast.verdict == Verdict::Worse);
    let (contrast, penalty) = select_most_significant(worse().filter_map(|contrast| {
        Some((contrast, contrast.tested_penalty().or(contrast.effect().map(Estimate::untested))?))
    }))?;
    let members = || contrast.sides.iter().flat_map(|side| side.members.iter().copied());
    let fact = Fact {
        sizes: SizeRange::new(worse().map(|it| it.traffic), sweep.iter().map(|it| it.traffic)),
        ..penalty.build_fact(
            select_penalty_id(members().map(|id| index.get_endpoint(id))),
            index,
            members(),
            contrast.traffic,
        )
    };
    let examples = [contrast.mixed, contrast.sides[0].own, contrast.sides[1].own]
        .into_iter()
        .filter_map(|cell| cell.example);
    Some(
        DraftFinding::new(contrast.about_classes(index, fact), Evidence::Penalty(contrast.clone().into()))
            .with_examples(examples),
    )
}
