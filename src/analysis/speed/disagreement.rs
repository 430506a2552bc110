//! `runs-disagree`: pasted runs of one test between the same ends, too far apart to be repeats of each other.

use itertools::Itertools;

use crate::analysis::draft::{DraftFinding, Evidence};
use crate::base::groups::sorted_groups;
use crate::base::stats::median;
use crate::model::{EndpointId, Fact, FindingId, Row, RunIndex, Sample, Severity, Traffic};

/// Small messages vary from run to run, so it takes this many sizes if the most significant one agrees.
const ENOUGH_SIZES: usize = 3;

pub(crate) struct Disagreement {
    pub ends: [EndpointId; 2],
    pub traffic: Traffic,
    /// The median of each group of runs that agree, with their count, from the best to the worst.
    pub levels: Vec<(f64, usize)>,
}

pub(crate) fn find_disagreements<'a>(index: &RunIndex) -> Vec<DraftFinding<'a>> {
    let mut sizes = Vec::new();
    for set in index.sets.iter().filter(|set| set.spec.is_imported()) {
        let traffic = set.get_traffic(set.spec.main_metric());
        let pairs = set.samples.chunk_by(|a, b| a.pair == b.pair).collect_vec();
        for pair in pairs.iter().filter(|_| pairs.len() <= Row::MAX_PAIRS_TO_SPLIT) {
            // More ranks share a link, and are expected to get other figures.
            let alike = sorted_groups(pair.iter(), |sample| sample.row.settings.ranks);
            sizes.extend(alike.filter(|runs| runs.len() > 1).map(|runs| group_runs(traffic, &runs)));
        }
    }
    let sweeps = sorted_groups(sizes, |size| (size.traffic.spec, size.ends));
    sweeps.filter_map(select_size).map(|found| build_finding(index, found)).collect()
}

fn group_runs(traffic: Traffic, runs: &[&Sample]) -> Disagreement {
    let level = |rows: Vec<&Row>| {
        let figures = rows.iter().filter_map(|row| row.get_valid_value(|row| row.get_value(traffic.metric)));
        Some((median(figures.clone())?, figures.count()))
    };
    let groups = Row::split_by_speed(runs.iter().map(|sample| sample.row).collect());
    Disagreement { ends: runs[0].pair, traffic, levels: groups.into_iter().filter_map(level).collect() }
}

/// The smallest size of a latency, and the largest of a bandwidth.
fn select_size(mut sweep: Vec<Disagreement>) -> Option<Disagreement> {
    sweep.sort_by_key(|size| size.traffic.size);
    if !sweep[0].traffic.metric.lower_is_better() {
        sweep.reverse();
    }
    let differs = |size: &Disagreement| size.levels.len() > 1;
    let counts = differs(&sweep[0]) || sweep.iter().filter(|size| differs(size)).count() >= ENOUGH_SIZES;
    sweep.into_iter().find(differs).filter(|_| counts)
}

fn build_finding<'a>(index: &RunIndex, found: Disagreement) -> DraftFinding<'a> {
    let is_lone = matches!(found.levels[..], [(_, 3..), (_, 1)]);
    let severity = if is_lone { Severity::Info } else { Severity::Warning };
    let fact =
        Fact::new(FindingId::RunsDisagree, severity, index.get_locations(found.ends)).seen_in(found.traffic);
    DraftFinding::new(fact, Evidence::Disagreement(found))
}
