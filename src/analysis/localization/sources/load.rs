//! Observations from tests of many connections at once: `alltoall`, `connrate`, `bisection` and incasts.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::failures::FailureDetails;
use super::uplinks;
use crate::analysis::failures::{FailureMode, PairFailure};
use crate::analysis::load::allowance::{Stream, compute_streams};
use crate::analysis::load::incast::{self, ReceiverLoad};
use crate::analysis::load::leaves::{LoadBalance, classify_balance, group_by_leaves};
use crate::analysis::load::{LoadBound, bisection, is_cpu_starved, shares_cores};
use crate::analysis::localization::channel::{Channel, Source};
use crate::analysis::localization::observation::{ExpectedValue, Observation, ReferenceSource, Sampling};
use crate::analysis::localization::parameters::{
    INCAST_OVERHEAD_US, MIN_COLLIDING_FAIR_SHARE, MIN_INCAST_SHARE, MIN_ROUTED_FAIR_SHARE,
    MIN_UNROUTED_FAIR_SHARE, PRIOR_DISTURBANCE_RATE,
};
use crate::analysis::localization::peers::estimate_std_dev;
use crate::analysis::localization::problem::Problem;
use crate::analysis::localization::thresholds::Thresholds;
use crate::base::groups::{sorted_groups, unordered};
use crate::base::stats::median;
use crate::base::units::Metric;
use crate::model::{
    EndpointId, LARGE_MESSAGE, Phase, Routing, Row, RunIndex, Sample, SampleSet, Settings, Status, Test,
    Traffic,
};

/// Call it after the failures of single pairs have been added.
pub fn collect_observations<'a>(
    problem: &mut Problem,
    index: &RunIndex<'a>,
    details: &mut FailureDetails<'a>,
) {
    add_failures(problem, index, details);
    let is_exchange = |set: &&SampleSet| {
        set.spec.test == Test::Alltoall
            && set.spec.mode.is_none()
            && set.host_set == Some(Settings::ALL_HOSTS)
    };
    for set in index.sets.iter().filter(is_exchange).filter(|set| !shares_cores(index, &set.samples)) {
        add_exchange(problem, index, set);
    }
    let can_fill_links =
        |set: &&SampleSet| set.size >= Some(LARGE_MESSAGE) && !shares_cores(index, &set.samples);
    for set in bisection::list_sets(index).filter(can_fill_links) {
        let rounds = compute_streams(index, set);
        let groups = group_by_leaves(index, &rounds);
        let has_collisions = index.switches.get_routing() == Routing::Hashed
            || classify_balance(&groups) == LoadBalance::Colliding;
        uplinks::collect_observations(problem, index, set, groups, has_collisions);
        let streams = rounds.iter().flatten().filter(|_| set.spec.mode.is_none());
        problem.add_channel(
            Channel::new(Source::Bisection, set.get_traffic(Metric::Bandwidth)),
            streams.filter_map(|stream| observe_stream(index, stream, has_collisions)),
        );
    }
    for set in incast::list_sets(index).filter(can_fill_links) {
        let observations = incast::compute_receiver_loads(index, set)
            .iter()
            .filter_map(observe_receiver)
            .flatten()
            .collect_vec();
        problem.add_channel(
            Channel::new(Source::Incast, set.get_traffic(Metric::Bandwidth)),
            observations.into_iter(),
        );
    }
}

fn add_failures<'a>(problem: &mut Problem, index: &RunIndex<'a>, details: &mut FailureDetails<'a>) {
    // A corrupted payload names its pair, and is localized with the tests of single pairs.
    let has_failed =
        |sample: &Sample| sample.row.status.is_pair_fault() && sample.row.status != Status::Corrupted;
    let is_load_test = |Sample { pair, row }: &Sample| {
        matches!(row.spec.test, Test::Alltoall | Test::Connrate | Test::Bisection)
            && row.phase != Phase::Probe
            && pair.iter().all(|&id| index.is_named(id))
    };
    if !index.samples().any(|sample| is_load_test(&sample) && has_failed(&sample)) {
        return;
    }
    let get_demand = |row: &Row| (row.spec.queue_pairs, row.size);
    let sites = &problem.layout.sites;
    let failing_rails = details.keys().map(|(_, pair)| sites[pair[0]].rail).unique().collect_vec();
    for mut samples in sorted_groups(index.samples().filter(is_load_test), |sample| sample.row.spec.test) {
        // One failing pair can stop a whole exchange, and then its rows do not say which.
        let test = samples[0].row.spec.test;
        samples
            .retain(|sample| test != Test::Alltoall || !failing_rails.contains(&sites[sample.pair[0]].rail));
        let Some(smallest) = samples
            .iter()
            .filter(|sample| has_failed(sample))
            .map(|sample| sample.row)
            .min_by_key(|row| get_demand(row))
        else {
            continue;
        };
        let (source, mut observations) = (Source::LoadFailure(test), Vec::new());
        for own in sorted_groups(samples, |sample| unordered(sample.pair)) {
            let pair = unordered(own[0].pair);
            let passed = || own.iter().map(|sample| sample.row).filter(|row| row.status == Status::Ok);
            let failure =
                own.iter().filter(|sample| has_failed(sample)).min_by_key(|sample| get_demand(sample.row));
            if let Some(&sample) = failure {
                let workaround = passed()
                    .filter(|row| get_demand(row) < get_demand(sample.row))
                    .max_by_key(|row| get_demand(row));
                details.insert(
                    (source, pair),
                    PairFailure { workaround, ..PairFailure::new(FailureMode::Broken(None), sample) },
                );
            }
            // What already fails with one connection says nothing about many.
            let fails_alone = details.contains_key(&(Source::Failure(FailureMode::Broken(None)), pair));
            // An exchange skips the pairs that were still working when another failed.
            let was_working =
                test == Test::Alltoall && own.iter().any(|sample| sample.row.status == Status::Skipped);
            if !fails_alone
                && (failure.is_some()
                    || was_working
                    || passed().any(|row| get_demand(row) >= get_demand(smallest)))
            {
                let mut observation = Observation::from_status(pair, failure.is_some());
                observation.sampling.may_share_links = index.may_share_links(pair);
                observations.push(observation);
            }
        }
        let traffic =
            Traffic { metric: smallest.spec.main_metric(), spec: smallest.spec, size: smallest.size };
        problem.add_channel(Channel::new(source, traffic), observations.into_iter());
    }
}

/// Every host waits for the slowest, so the exchange times are alike. The bandwidth of each pair shows who is slow.
fn add_exchange(problem: &mut Problem, index: &RunIndex, set: &SampleSet) {
    let (layout, metric) = (problem.layout, Metric::Bandwidth);
    let get_best_repeat = |repeats: &[Sample]| {
        let valid = repeats.iter().filter(|sample| !is_cpu_starved(sample));
        let costs = valid
            .filter_map(|sample| metric.to_log_cost(sample.row.get_valid_value(|row| row.bandwidth_gbps)?))
            .collect_vec();
        (costs.len() > 1).then(|| {
            (repeats[0].pair, costs.iter().copied().fold(f64::INFINITY, f64::min), costs.len() as u32)
        })
    };
    let pairs = set.samples.chunk_by(|a, b| a.pair == b.pair).filter_map(get_best_repeat).collect_vec();
    let get_stratum = |pair: [EndpointId; 2]| {
        (pair.map(|id| layout.sites[id].peer_group), index.switches.get_distance(pair[0], pair[1]))
    };
    let by_stratum: BTreeMap<_, _> =
        pairs.iter().map(|&(pair, cost, _)| (get_stratum(pair), cost)).into_group_map().into_iter().collect();
    let levels: HashMap<_, _> =
        by_stratum.into_iter().filter_map(|(stratum, costs)| Some((stratum, median(costs)?))).collect();
    let std_dev = estimate_std_dev(pairs.iter().map(|&(pair, cost, _)| cost - levels[&get_stratum(pair)]));
    let thresholds = Thresholds::new(index.config, set.get_traffic(metric));
    let observe = |&(pair, log_cost, row_count): &([EndpointId; 2], f64, u32)| {
        let expected = thresholds.create_expected_value(
            ReferenceSource::Peers,
            levels[&get_stratum(pair)],
            std_dev,
            4.0 * std_dev,
        );
        let sampling =
            Sampling { row_count, may_share_links: index.may_share_links(pair), ..Sampling::default() };
        Observation::from_measurement(
            pair,
            log_cost,
            expected,
            PRIOR_DISTURBANCE_RATE.powi(row_count as i32),
            sampling,
        )
    };
    // A sender waits for its slowest peer. If one is far slower than the rest, the rest are slow because of it.
    let observe_sender = |own: &[([EndpointId; 2], f64, u32)]| {
        let typical = median(own.iter().map(|(_, cost, _)| *cost)).unwrap_or_default();
        let is_outlier = |cost: f64| cost - typical >= thresholds.severe;
        let is_waiting = own.iter().any(|(_, cost, _)| is_outlier(*cost));
        let observations = own.iter().map(|pair| (is_outlier(pair.1), observe(pair)));
        observations
            .filter(|(is_outlier, observation)| *is_outlier || !is_waiting || observation.is_healthy())
            .map(|(_, observation)| observation)
            .collect_vec()
    };
    let observations = pairs.chunk_by(|a, b| a.0[0] == b.0[0]).flat_map(observe_sender);
    problem.add_channel(Channel::new(Source::Exchange, set.get_traffic(metric)), observations);
}

/// `None` where the fair share of `stream` is unknown.
fn observe_stream(index: &RunIndex, stream: &Stream, has_collisions: bool) -> Option<Observation> {
    let pair = stream.sample.pair;
    let min_share = match stream.bound {
        LoadBound::Routes => MIN_ROUTED_FAIR_SHARE,
        // A longer route also crosses links above the uplinks, which can be fewer by design.
        LoadBound::Uplinks if index.switches.get_distance(pair[0], pair[1])? <= 2 => {
            match index.switches.get_routing() {
                Routing::Adaptive => MIN_ROUTED_FAIR_SHARE,
                _ if has_collisions => MIN_COLLIDING_FAIR_SHARE,
                _ => MIN_UNROUTED_FAIR_SHARE,
            }
        }
        LoadBound::Uplinks | LoadBound::Peers | LoadBound::Unknown => return None,
    };
    let [log_cost, fair_log_cost] =
        [stream.gbps, stream.allowed_gbps?].map(|gbps| Metric::Bandwidth.to_log_cost(gbps));
    let expected = ExpectedValue::from_limit(ReferenceSource::FairShare, fair_log_cost?, -min_share.ln());
    let sampling =
        Sampling { row_count: 1, may_share_links: stream.bound != LoadBound::Routes, ..Sampling::default() };
    (!is_cpu_starved(&stream.sample)).then_some(Observation::from_measurement(
        pair,
        log_cost?,
        expected,
        PRIOR_DISTURBANCE_RATE,
        sampling,
    ))
}

/// One for each sender, all with the receiver's total rate. The senders compete, and the one that loses is not at fault.
fn observe_receiver(load: &ReceiverLoad) -> Option<Vec<Observation>> {
    let allowed_gbps = load.allowed_gbps.filter(|_| load.valid_count > 0)?;
    let wire_us = load.exchange_us * load.received_gbps / allowed_gbps;
    let tolerance = -(MIN_INCAST_SHARE * wire_us / (wire_us + INCAST_OVERHEAD_US)).ln();
    let expected = ExpectedValue::from_limit(
        ReferenceSource::FairShare,
        Metric::Bandwidth.to_log_cost(allowed_gbps)?,
        tolerance,
    );
    let (log_cost, sampling) = (
        Metric::Bandwidth.to_log_cost(load.received_gbps)?,
        Sampling { row_count: load.valid_count, ..Sampling::default() },
    );
    let outlier_probability = PRIOR_DISTURBANCE_RATE.powi(load.valid_count as i32);
    Some(
        load.samples
            .iter()
            .map(|sample| {
                Observation::from_measurement(sample.pair, log_cost, expected, outlier_probability, sampling)
            })
            .collect(),
    )
}
