//! What was left out or kept apart.

use std::collections::BTreeSet;

use super::classes::Contrast;
use super::repeats::DirectedPair;
use super::series::{Series, SeriesSet};
use crate::analysis::draft::Note;
use crate::analysis::localization::thresholds::Thresholds;
use crate::base::groups::{commonest, if_any, sorted_groups};
use crate::model::{EndpointId, Traffic, UNKNOWN_CLASS};

pub(super) fn collect_notes(survey: &SeriesSet, contrasts: &[Contrast]) -> Vec<Note> {
    let index = survey.index;
    let medians = survey.series.iter().map(|series| series.traffic).filter(|traffic| !traffic.is_tail());
    // GPU memory is compared with host memory.
    let medians = medians
        .filter(|&traffic| traffic.to_host_memory().and_then(|twin| survey.find_series(twin)).is_none());
    let has_gaps = |traffic: &Traffic| {
        let mut own = contrasts.iter().filter(|contrast| contrast.traffic == *traffic).peekable();
        (own.peek().is_none() && index.classes.len() > 1) || own.any(|contrast| contrast.effect().is_none())
    };
    let unlike =
        |alike: Vec<Traffic>| match alike.iter().map(|traffic| traffic.sweep()).collect::<BTreeSet<_>>() {
            kinds if kinds.len() > 1 => Some(Note::UnlikeKinds(kinds)),
            _ => ((2..=6).contains(&alike.len()) && alike.iter().all(has_gaps))
                .then_some(Note::UnlikeSizes(alike)),
        };
    let hosts = |is_meant: &dyn Fn(EndpointId) -> bool| {
        if_any(index.get_hosts((0..index.endpoints.len()).filter(|&id| is_meant(id))))
    };
    let others = [
        count_slow_repeats(survey),
        (survey.unusable_count > 0).then_some(Note::RowsWithoutFigure(survey.unusable_count)),
        hosts(&|id| index.get_class_name(id) == UNKNOWN_CLASS && index.classes.len() > 1)
            .map(Note::UnknownClass),
        hosts(&|id| index.endpoints[id].group.is_none() && !index.groups.is_empty()).map(Note::Ungrouped),
    ];
    sorted_groups(medians, |traffic| traffic.sweep().metric).map(unlike).chain(others).flatten().collect()
}

/// They leave the estimate of a level, and must not leave the report with it.
fn count_slow_repeats(survey: &SeriesSet) -> Option<Note> {
    let (mut slow, mut all) = (Vec::new(), 0);
    for series in survey.series.iter().filter(|series| !series.traffic.is_tail()) {
        all += series.costs.len();
        slow.extend(
            find_slow_rows(survey, series)
                .flat_map(|(directed, costs)| costs.into_iter().map(|_| directed.endpoints)),
        );
    }
    let (host, count) = commonest(slow.iter().flatten().copied())?;
    let hub = (slow.len() > 2 && 2 * count > slow.len() && survey.index.endpoints.len() > 4)
        .then_some((host, count));
    Some(Note::SlowRepeats { slow: slow.len(), all, hub })
}

/// Each directed pair, with the costs of its rows that were severely slower than its others.
pub(crate) fn find_slow_rows<'a>(
    survey: &SeriesSet,
    series: &'a Series,
) -> impl Iterator<Item = (&'a DirectedPair, Vec<f64>)> {
    let severe = Thresholds::new(survey.index.config, series.traffic).severe;
    // What a retest cleared has a remark of its own.
    series.directed_pairs.iter().filter(|directed| directed.sampling.retest_count == 0).map(move |directed| {
        let pair = &series.pairs[directed.pair_index as usize];
        let [out, back] = pair.rows.clone();
        let rows = match directed.endpoints == pair.endpoints {
            _ if series.traffic.spec.is_symmetric() => out.start..back.end,
            true => out,
            false => back,
        };
        (
            directed,
            series.costs[rows].iter().copied().filter(|cost| cost - directed.log_cost >= severe).collect(),
        )
    })
}
