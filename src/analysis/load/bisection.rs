//! `bisection`: each host's bandwidth under load, and its fair share.

use std::collections::HashSet;

use itertools::Itertools;

use super::allowance::{Stream, compute_streams};
use super::{Bisection, HostLoad, SwitchLoad, shares_cores, summarize_latency};
use crate::analysis::DraftFinding;
use crate::base::groups::sorted_groups;
use crate::base::stats::mean;
use crate::base::text::natural_order;
use crate::model::{EndpointId, FindingId, Mode, RunIndex, SampleSet, Test};

/// The sets of rows that hold the streams of a `bisection`, or of the loads of single leaves.
pub(crate) fn list_sets<'i, 'a>(index: &'i RunIndex<'a>) -> impl Iterator<Item = &'i SampleSet<'a>> {
    index.sets.iter().filter(|set| set.spec.test == Test::Bisection && !set.spec.is_latency_of_load_test())
}

/// `findings` say which hosts are `poor`.
pub(crate) fn summarize_bisections(index: &RunIndex, findings: &[DraftFinding]) -> Vec<Bisection> {
    let poor = findings.iter().filter(|finding| finding.fact.id == FindingId::PoorBisection);
    let poor: HashSet<_> = poor
        .flat_map(|finding| &finding.fact.locations)
        .map(|location| (&location.host, location.device()))
        .collect();
    let mut bisections = list_sets(index)
        .filter(|set| set.spec.mode.is_none())
        .filter_map(|set| summarize_set(index, set, &compute_streams(index, set)))
        .collect_vec();
    for load in bisections.iter_mut().flat_map(|bisection| &mut bisection.hosts) {
        load.poor = poor.contains(&(&load.host, load.device.clone()));
    }
    bisections
}

/// What some streams got together and were allowed together, on average over the rounds that have any.
fn sum_streams<'s>(rounds: impl Iterator<Item = Vec<&'s Stream<'s>>>) -> Option<(f64, Option<f64>)> {
    let sums = |round: Vec<&Stream>| {
        (
            round.iter().map(|it| it.gbps).sum::<f64>(),
            round.iter().map(|it| it.allowed_gbps).sum::<Option<f64>>(),
        )
    };
    let (got, allowed): (Vec<_>, Vec<_>) = rounds.map(sums).unzip();
    Some((mean(got)?, allowed.into_iter().collect::<Option<Vec<_>>>().and_then(mean)))
}

fn summarize_set(index: &RunIndex, set: &SampleSet, rounds: &[Vec<Stream>]) -> Option<Bisection> {
    let switch_of = |id: EndpointId| index.switches.get_switch(id);
    let (total_gbps, allowed_gbps) = sum_streams(rounds.iter().map(|round| round.iter().collect()))?;
    let by_sender = sorted_groups(rounds.iter().flatten(), |stream| stream.sample.pair[0]).collect_vec();
    let host = |own: &Vec<&Stream>| {
        let (id, (bandwidth_gbps, allowed_gbps)) =
            (own[0].sample.pair[0], sum_streams(own.iter().map(|&it| vec![it]))?);
        let end = index.get_endpoint(id);
        Some(HostLoad {
            host: end.host.clone(),
            device: end.device.clone(),
            switch: switch_of(id).map(|switch| index.switches.get_switch_name(switch).to_owned()),
            bandwidth_gbps,
            least_gbps: own.iter().map(|it| it.gbps).reduce(f64::min)?,
            allowed_gbps,
            limit_gbps: end.limit_gbps,
            poor: false,
        })
    };
    let numbered = rounds.iter().enumerate().flat_map(|(round, own)| own.iter().map(move |it| (round, it)));
    let leaving = numbered.filter(|(_, it)| !it.sample.pair.map(switch_of).iter().all_equal());
    let switch = |own: Vec<(usize, &Stream)>| {
        let switch = switch_of(own[0].1.sample.pair[0])?;
        let rounds = own.chunk_by(|a, b| a.0 == b.0).map(|round| round.iter().map(|(_, it)| *it).collect());
        let (bandwidth_gbps, allowed_gbps) = sum_streams(rounds)?;
        Some(SwitchLoad {
            switch: index.switches.get_switch_name(switch).to_owned(),
            hosts: own.iter().map(|(_, it)| it.sample.pair[0]).unique().count(),
            bandwidth_gbps,
            allowed_gbps,
            uplinks_gbps: index.switches.graph().sum_uplink_gbps(switch),
        })
    };
    let switches = sorted_groups(leaving, |(_, it)| switch_of(it.sample.pair[0])).filter_map(switch);
    Some(Bisection {
        size_bytes: set.size,
        pairings: by_sender.iter().map(Vec::len).max()?,
        bound: rounds.iter().flatten().map(|stream| stream.bound).max()?,
        shares_cores: shares_cores(index, &set.samples),
        streams: rounds.iter().map(Vec::len).max()?,
        total_gbps,
        allowed_gbps,
        hosts: by_sender.iter().filter_map(host).collect(),
        switches: switches
            .sorted_by(|a, b| natural_order(&a.switch).cmp(&natural_order(&b.switch)))
            .collect(),
        idle: summarize_latency(index, Test::Bisection, Mode::Idle, |_| true),
        loaded: summarize_latency(index, Test::Bisection, Mode::Loaded, |_| true),
    })
}
