//! Observations from traffic that failed, with one channel for each failure mode.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use crate::analysis::failures::{FailureMode, Feature, PairFailure, find_pair_failures, has_value, is_blank};
use crate::analysis::localization::channel::{Channel, Source};
use crate::analysis::localization::observation::Observation;
use crate::analysis::localization::problem::Problem;
use crate::base::groups::{sorted_groups, unordered};
use crate::model::{EndpointId, Memory, Row, RunIndex, Sample, Status, Test, Traffic, TrafficSpec};

/// By source and unordered pair, what failed there.
pub type FailureDetails<'a> = HashMap<(Source, [EndpointId; 2]), PairFailure<'a>>;

/// The rows of one unordered pair.
struct PairRows<'a> {
    pair: [EndpointId; 2],
    samples: Vec<Sample<'a>>,
    /// For each flow label on which nothing arrived while another label passed the same traffic, its rows.
    dead_connections: Vec<Vec<Sample<'a>>>,
    /// If not, each round has made a connection on a new path.
    labels_select_paths: bool,
}

pub fn collect_observations<'a>(problem: &mut Problem, index: &RunIndex<'a>) -> FailureDetails<'a> {
    let (rows, mut details) = (&index.run.rows, FailureDetails::new());
    if !rows.iter().any(|row| row.status.is_pair_fault() || row.status == Status::Incomplete || is_blank(row))
    {
        return details;
    }
    let is_measured = |row: &&Row| has_value(row) || row.get_value(row.spec.main_metric()) == Some(0.0);
    let measured_specs: HashSet<TrafficSpec> = rows.iter().filter(is_measured).map(|row| row.spec).collect();
    let (mut on_fabric, mut on_gpus) = (Vec::new(), Vec::new());
    let by_pair = sorted_groups(index.samples().filter(|sample| is_about_its_pair(sample.row)), |sample| {
        unordered(sample.pair)
    })
    .collect_vec();
    let labels_select_paths = do_labels_select_paths(index, &by_pair);
    for samples in by_pair {
        let pair = unordered(samples[0].pair);
        let (in_gpu_memory, others): (Vec<Sample>, Vec<Sample>) =
            samples.iter().partition(|sample| sample.row.spec.is_gpu_verbs());
        // Host memory tests the fabric. If it passes, a failure in GPU memory is on the path to a GPU.
        let has_both =
            !in_gpu_memory.is_empty() && others.iter().any(|sample| sample.row.spec.memory == Memory::Host);
        if has_both && others.iter().all(|sample| sample.row.status == Status::Ok) {
            on_gpus.push(PairRows {
                pair,
                samples: in_gpu_memory,
                dead_connections: Vec::new(),
                labels_select_paths,
            });
        }
        on_fabric.push(PairRows::split(pair, if has_both { others } else { samples }, labels_select_paths));
    }
    // A flapping link fails a flow label once, and a dead path fails it again.
    if labels_select_paths
        && on_fabric.iter().flat_map(|rows| &rows.dead_connections).all(|connection| connection.len() == 1)
    {
        on_fabric.iter_mut().for_each(|rows| rows.samples.extend(rows.dead_connections.drain(..).flatten()));
    }
    add_channels(problem, index, &on_fabric, &measured_specs, Source::Failure, &mut details);
    add_channels(problem, index, &on_gpus, &measured_specs, Source::GpuFailure, &mut details);
    details
}

/// A failure among many connections is not specific to its pair, unless it names the corrupted payload.
fn is_about_its_pair(row: &Row) -> bool {
    let is_load_test = matches!(row.spec.test, Test::Alltoall | Test::Connrate | Test::Bisection);
    let is_evidence =
        row.status == Status::Ok || row.status == Status::Incomplete || row.status.is_pair_fault();
    let is_named = !row.source.host.is_empty() && !row.target.host.is_empty();
    is_evidence && is_named && (!is_load_test || row.status == Status::Corrupted)
}

/// False if one flow label both passed and failed the same traffic, only between switches and on pairs with no common
/// endpoint. A flapping host link does so on pairs of one endpoint.
fn do_labels_select_paths(index: &RunIndex, by_pair: &[Vec<Sample>]) -> bool {
    let is_inconsistent = |samples: &&Vec<Sample>| {
        let mut failed = samples
            .iter()
            .map(|sample| sample.row)
            .filter(|row| row.status.is_loss() && row.settings.flow_label.is_some());
        failed.any(|failed| {
            samples.iter().any(|Sample { row, .. }| {
                row.settings.flow_label == failed.settings.flow_label && passes_same_traffic(row, failed)
            })
        })
    };
    let pairs = by_pair.iter().filter(is_inconsistent).map(|samples| samples[0].pair).collect_vec();
    let has_common_endpoint =
        pairs.first().is_none_or(|first| first.iter().any(|id| pairs.iter().all(|pair| pair.contains(id))));
    has_common_endpoint || !pairs.iter().all(|&pair| index.may_share_links(pair))
}

fn passes_same_traffic(row: &Row, failed: &Row) -> bool {
    let has_same_settings = row.settings.mtu == failed.settings.mtu
        && unordered(row.settings.gid_index) == unordered(failed.settings.gid_index);
    row.status == Status::Ok
        && row.size >= failed.size
        && has_same_settings
        && Feature::from_row(row) == Feature::from_row(failed)
}

/// Equal for the rows that took one path.
fn get_path_key(row: &Row, labels_select_paths: bool) -> (Option<u32>, Option<u32>) {
    (row.settings.flow_label, row.round.filter(|_| !labels_select_paths))
}

impl<'a> PairRows<'a> {
    fn split(pair: [EndpointId; 2], samples: Vec<Sample<'a>>, labels_select_paths: bool) -> Self {
        if !samples.iter().any(|sample| sample.row.status.is_loss()) {
            return Self { pair, samples, dead_connections: Vec::new(), labels_select_paths };
        }
        // A new connection can take a dead path twice, whatever its traffic.
        let passes_elsewhere = |failed: &Row| {
            samples.iter().any(|Sample { row, .. }| {
                if labels_select_paths { passes_same_traffic(row, failed) } else { row.status == Status::Ok }
            })
        };
        let is_dead = |connection: &Vec<Sample>| {
            connection[0].row.settings.flow_label.is_some()
                && connection.iter().all(|sample| sample.row.status.is_loss())
                && connection.iter().any(|sample| passes_elsewhere(sample.row))
        };
        let connections =
            sorted_groups(samples.iter().copied(), |sample| get_path_key(sample.row, labels_select_paths));
        let (dead_connections, others): (Vec<_>, Vec<_>) = connections.partition(is_dead);
        Self { pair, samples: others.concat(), dead_connections, labels_select_paths }
    }
}

fn add_channels<'a>(
    problem: &mut Problem,
    index: &RunIndex,
    pairs: &[PairRows<'a>],
    measured_specs: &HashSet<TrafficSpec>,
    get_source: fn(FailureMode) -> Source,
    details: &mut FailureDetails<'a>,
) {
    const DEAD: FailureMode = FailureMode::Broken(None);
    let mut by_mode = BTreeMap::<FailureMode, HashMap<[EndpointId; 2], PairFailure>>::new();
    let mut failing = HashSet::new();
    for rows in pairs {
        let of_connection = rows.dead_connections.first().map(|samples| PairFailure::new(DEAD, samples[0]));
        let of_pair = find_pair_failures(&rows.samples, measured_specs);
        failing.extend(of_pair.iter().map(|failure| (failure.mode, rows.pair)));
        for failure in of_connection.into_iter().chain(of_pair) {
            by_mode.entry(failure.mode).or_default().insert(rows.pair, failure);
        }
    }
    for (mode, failures) in by_mode {
        let Some(smallest) =
            failures.values().map(|failure| failure.row).min_by_key(|row| (row.size, row.spec))
        else {
            continue;
        };
        let channel = Channel::new(
            get_source(mode),
            Traffic { metric: smallest.spec.main_metric(), spec: smallest.spec, size: smallest.size },
        );
        let mut observations = Vec::new();
        for PairRows { pair, samples, dead_connections, labels_select_paths } in pairs {
            let may_share_links = index.may_share_links(*pair);
            let mut add = |has_failed: bool, flow_label: Option<u32>| {
                let mut observation = Observation::from_status(*pair, has_failed);
                (observation.sampling.may_share_links, observation.sampling.flow_label) =
                    (may_share_links, flow_label);
                observations.push(observation);
            };
            let has_failed = failing.contains(&(mode, *pair));
            // Each flow label is a separate draw among the ECMP paths.
            let get_key = |sample: &Sample| {
                (may_share_links && mode == DEAD).then(|| get_path_key(sample.row, *labels_select_paths))
            };
            for connection in sorted_groups(samples.iter().copied(), get_key) {
                if has_failed || mode.is_ruled_out_by(&connection, smallest.size) {
                    add(has_failed, get_key(&connection[0]).and_then(|(flow_label, _)| flow_label));
                }
            }
            dead_connections
                .iter()
                .filter(|_| mode == DEAD)
                .for_each(|connection| add(true, connection[0].row.settings.flow_label));
        }
        // Without one complete run, nothing shows that the others were cut short.
        if mode != FailureMode::Unfinished || observations.iter().any(Observation::is_healthy) {
            problem.add_channel(channel, observations.into_iter());
            details.extend(failures.into_iter().map(|(pair, failure)| ((channel.source, pair), failure)));
        }
    }
}
