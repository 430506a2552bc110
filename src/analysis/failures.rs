//! The smallest failing condition of one pair.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use crate::base::groups::if_any;
use crate::base::units::{Bytes, Metric};
use crate::model::{EndpointId, Operation, Phase, Row, Sample, Status, Test, TrafficSpec, Transport};

const MIN_MTU: Bytes = Bytes(256);
const MAX_MTU: Bytes = Bytes(4096);

/// What can fail by itself while other traffic works. The plainest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Feature {
    pub cm: bool,
    pub transport: Transport,
    pub srq: bool,
    pub operation: Operation,
}

impl Feature {
    pub fn from_row(row: &Row) -> Self {
        Self {
            cm: row.settings.cm == Some(true),
            transport: row.spec.transport.unwrap_or(Transport::Rc),
            srq: row.spec.srq,
            operation: row.spec.operation.unwrap_or(Operation::Send),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum FailureMode {
    /// With nothing known to work, or only this traffic while other traffic works.
    Broken(Option<Feature>),
    /// The very same traffic has also passed.
    Intermittent,
    Hang,
    BlackHole,
    Corruption,
    /// The rows say ok, and their figures are zero or missing.
    NoValue,
    /// Another tool's run broke off.
    Unfinished,
}

impl FailureMode {
    /// Whether a pair has passed the kind of test that shows this symptom, which shows from size `from`.
    pub fn is_ruled_out_by(self, samples: &[Sample], from: Option<Bytes>) -> bool {
        samples.iter().map(|sample| sample.row).filter(|row| row.status == Status::Ok).any(|row| match self {
            Self::Broken(only) => only.is_none_or(|traffic| Feature::from_row(row) == traffic),
            Self::Intermittent | Self::Unfinished => true,
            Self::NoValue => has_value(row),
            Self::Hang | Self::BlackHole | Self::Corruption => row.size >= from,
        })
    }
}

#[derive(Clone)]
pub(crate) struct PairFailure<'a> {
    pub mode: FailureMode,
    /// At the smallest size that failed.
    pub row: &'a Row,
    /// The source and target of that.
    pub pair: [EndpointId; 2],
    pub largest_passed: Option<Bytes>,
    /// What failed, passing with another MTU or GID.
    pub workaround: Option<&'a Row>,
    /// The other traffic that was tried, and whether all of it passed.
    pub others: Vec<(Feature, bool)>,
}

impl<'a> PairFailure<'a> {
    /// With nothing known about other sizes or settings.
    pub fn new(mode: FailureMode, Sample { pair, row }: Sample<'a>) -> Self {
        Self { mode, row, pair, largest_passed: None, workaround: None, others: Vec::new() }
    }
}

pub(super) fn has_value(row: &Row) -> bool {
    Metric::ALL.iter().any(|metric| row.get_value(*metric).is_some_and(|value| value > 0.0))
}

/// At most one for lost traffic, since one cause usually breaks several kinds, and one for damaged traffic.
/// Traffic of the `measured` kinds has figures where it is well.
pub(crate) fn find_pair_failures<'a>(
    samples: &[Sample<'a>],
    measured: &HashSet<TrafficSpec>,
) -> Vec<PairFailure<'a>> {
    let first = |damaged: bool| {
        let is_fault =
            |it: &&Sample| it.row.status.is_pair_fault() && (it.row.status == Status::Corrupted) == damaged;
        samples.iter().filter(is_fault).min_by_key(|it| (it.row.size, Feature::from_row(it.row)))
    };
    let rows = || samples.iter().map(|sample| sample.row).collect_vec();
    let lost = [false, true]
        .into_iter()
        .filter_map(first)
        .map(|&failure| classify_failure(failure, &rows()))
        .collect();
    // A tool may round the smallest sizes of a sweep to zero, so it takes a whole direction without a figure.
    let lacks_figures = |it: &&Sample| {
        let mut alike = samples.iter().filter(|other| other.pair == it.pair && other.row.spec == it.row.spec);
        is_blank(it.row) && measured.contains(&it.row.spec) && !alike.any(|other| has_value(other.row))
    };
    let blank = || samples.iter().find(lacks_figures).map(|it| PairFailure::new(FailureMode::NoValue, *it));
    let unfinished = || {
        samples
            .iter()
            .find(|it| it.row.status == Status::Incomplete)
            .map(|it| PairFailure::new(FailureMode::Unfinished, *it))
    };
    if_any(lost).unwrap_or_else(|| Vec::from_iter(blank().or_else(unfinished)))
}

pub(super) fn is_blank(row: &Row) -> bool {
    row.status == Status::Ok && row.phase != Phase::Probe && !row.is_loopback() && !has_value(row)
}

fn classify_failure<'a>(
    Sample { pair: ends, row: failure }: Sample<'a>,
    rows: &[&'a Row],
) -> PairFailure<'a> {
    let traffic = Feature::from_row(failure);
    let passed =
        || rows.iter().copied().filter(|row| row.status == Status::Ok && Feature::from_row(row) == traffic);
    let passed_as_large = || passed().filter(|row| row.size >= failure.size);
    let largest_passed = passed().filter_map(|row| row.size).filter(|&size| Some(size) < failure.size).max();
    let smaller_mtu =
        passed_as_large().find(|row| row.settings.mtu.is_some() && row.settings.mtu < failure.settings.mtu);
    let other_gid = passed_as_large().find(|row| get_gid_indices(row) != get_gid_indices(failure));
    let same_again = passed_as_large().any(|row| {
        let same_way =
            row.source == failure.source || matches!(row.spec.test, Test::Pingpong | Test::Latency);
        same_way
            && get_gid_indices(row) == get_gid_indices(failure)
            && row.settings.mtu == failure.settings.mtu
    });
    let mut others = BTreeMap::<Feature, bool>::new();
    for row in rows.iter().filter(|row| Feature::from_row(row) != traffic) {
        *others.entry(Feature::from_row(row)).or_insert(true) &= row.status == Status::Ok;
    }
    // The MTU is not to blame if a full packet has arrived, smaller ones fared no better, or none are smaller.
    let spans_packets = |size: Bytes| size >= failure.settings.mtu.map_or(MAX_MTU, |mtu| Bytes(mtu.into()));
    let fails_at_smaller_mtu = rows.iter().any(|row| {
        row.status.is_pair_fault() && row.settings.mtu.is_some() && row.settings.mtu < failure.settings.mtu
    });
    let symptom = match largest_passed {
        _ if failure.status == Status::Corrupted => FailureMode::Corruption,
        _ if same_again => FailureMode::Intermittent,
        _ if smaller_mtu.is_some() => FailureMode::BlackHole,
        Some(size) if spans_packets(size) || fails_at_smaller_mtu || failure.size <= Some(MIN_MTU) => {
            FailureMode::Hang
        }
        _ => FailureMode::Broken(
            others.iter().any(|(&other, &works)| works && other < traffic).then_some(traffic),
        ),
    };
    PairFailure {
        mode: symptom,
        row: failure,
        pair: ends,
        largest_passed,
        workaround: smaller_mtu.or(other_gid),
        others: others.into_iter().collect(),
    }
}

fn get_gid_indices(row: &Row) -> [Option<u16>; 2] {
    let [source, target] = row.settings.gid_index;
    [source.min(target), source.max(target)]
}
