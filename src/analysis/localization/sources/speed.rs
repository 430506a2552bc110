//! Observations from the latency and bandwidth of single pairs, in host or GPU memory.

use std::collections::HashSet;

use itertools::Itertools;

use crate::analysis::localization::channel::{Channel, Source};
use crate::analysis::localization::expectation::Expectations;
use crate::analysis::localization::observation::{ExpectedValue, Observation, ReferenceSource};
use crate::analysis::localization::parameters::{MAX_DISTURBANCE_FACTOR, PRIOR_DISTURBANCE_RATE};
use crate::analysis::localization::problem::Problem;
use crate::analysis::localization::thresholds::is_proven_by_one_run;
use crate::analysis::speed::repeats::DirectedPair;
use crate::analysis::speed::series::Series;
use crate::model::{EndpointId, Traffic};

/// The directed pairs that were slow in the survey and healthy in a retest, with the sweep of that retest.
pub fn find_cleared_pairs(all: &[Expectations]) -> HashSet<(Traffic, [EndpointId; 2])> {
    let mut cleared = HashSet::new();
    for expectations in all {
        let pairs = expectations.get_series().directed_pairs.iter().enumerate();
        for (index, pair) in pairs.filter(|(_, pair)| pair.sampling.retest_count > 0) {
            let expected = expectations.get_expected_value(index);
            if pair.survey_log_cost.is_some_and(|cost| expected.is_exceeded_by(cost))
                && !expected.is_exceeded_by(pair.log_cost)
            {
                cleared.insert((expectations.get_traffic().sweep(), pair.endpoints));
            }
        }
    }
    cleared
}

pub fn collect_observations(problem: &mut Problem, all: &[Expectations]) {
    let (layout, cleared) = (problem.layout, find_cleared_pairs(all));
    for expectations in all {
        let (series, traffic) = (expectations.get_series(), expectations.get_traffic());
        let sweep =
            all.iter().map(Expectations::get_traffic).filter(|other| other.sweep() == traffic.sweep());
        let sizes = sweep.map(|other| other.size).sorted().dedup().collect_vec();
        let channel = Channel {
            source: if expectations.is_relative_to_host_memory() {
                Source::GpuSpeed
            } else {
                Source::PairSpeed
            },
            traffic,
            size_index: sizes.partition_point(|size| *size < traffic.size),
            size_count: sizes.len(),
        };
        let disturbance_rates =
            [false, true].map(|may_have_collided| estimate_disturbance_rate(series, may_have_collided));
        let create_observation = |(index, connection): (usize, &DirectedPair)| {
            let (mut expected, sampling) = (expectations.get_expected_value(index), connection.sampling);
            // A pair without peers is still evidence that its links can be filled.
            if !expectations.peers.has_peers[index]
                && expected.source == ReferenceSource::Peers
                && !expectations.is_relative_to_host_memory()
            {
                expected = expectations
                    .get_link_reference(index)
                    .filter(|link| connection.log_cost - link.log_cost < link.threshold / 2.0)
                    .unwrap_or(expected);
            }
            // Only one size of a sweep is retested, and what that clears is clear at the others.
            let is_cleared = sampling.retest_count == 0
                && sampling.flow_label.is_none()
                && cleared.contains(&(traffic.sweep(), connection.endpoints));
            let log_cost =
                if is_cleared { connection.log_cost.min(expected.log_cost) } else { connection.log_cost };
            let is_comparable = connection.endpoints.iter().all(|&id| layout.is_named(id))
                && (expectations.peers.has_peers[index] || expected.is_exceeded_by(log_cost));
            let disturbance_rate = disturbance_rates[usize::from(sampling.may_have_collided())];
            (is_comparable || expected.source != ReferenceSource::Peers).then(|| {
                let outlier_probability =
                    compute_outlier_probability(traffic, connection, expected, disturbance_rate);
                Observation::from_measurement(
                    connection.endpoints,
                    log_cost,
                    expected,
                    outlier_probability,
                    sampling,
                )
            })
        };
        problem.add_channel(channel, series.iter_connections().filter_map(create_observation));
    }
}

/// The share of rows that were far slower than other rows of their connection.
fn estimate_disturbance_rate(series: &Series, may_have_collided: bool) -> f64 {
    // Between switches, a slow path is not told from a disturbance, so pairs within a switch are preferred.
    let has_local_pairs = series.directed_pairs.iter().any(|pair| !pair.sampling.may_share_links);
    let connections = series.iter_connections().map(|(_, connection)| connection).filter(|connection| {
        let sampling = connection.sampling;
        (sampling.may_share_links && (has_local_pairs || sampling.concurrent_count > 0)) == may_have_collided
            && (sampling.row_count > 1 || sampling.flow_label.is_some())
    });
    let (disturbed_count, row_count) =
        connections.fold((1.0, PRIOR_DISTURBANCE_RATE.recip()), |(disturbed, rows), connection| {
            (
                disturbed + f64::from(connection.disturbed_count),
                rows + f64::from(connection.sampling.row_count),
            )
        });
    disturbed_count / row_count
}

/// Every row must have been disturbed. A residual beyond the usual size of a disturbance counts as one more row.
fn compute_outlier_probability(
    traffic: Traffic,
    connection: &DirectedPair,
    expected: ExpectedValue,
    disturbance_rate: f64,
) -> f64 {
    let (residual, sampling) = (connection.log_cost - expected.log_cost, connection.sampling);
    let is_extreme = residual >= MAX_DISTURBANCE_FACTOR.ln()
        || is_proven_by_one_run(traffic.metric, expected.log_cost, residual);
    let exponent = sampling.row_count + u32::from(is_extreme && !sampling.may_have_collided());
    disturbance_rate.powf(exponent.into())
}
