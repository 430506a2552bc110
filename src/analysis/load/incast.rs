//! `alltoall --incast`: what each receiver got, and what it could have got.

use itertools::Itertools;

use super::allowance::IsolatedRates;
use super::{Incast, is_cpu_starved, summarize_latency};
use crate::base::groups::sorted_groups;
use crate::checks::{CNPS_SENT, ECN_MARKS, RESENT};
use crate::model::statistics::{is_drop, is_pause_frame_count};
use crate::model::{EndpointId, Mode, RunIndex, Sample, SampleSet, Status, Test};

/// The incasts into one receiver at one size.
pub(crate) struct ReceiverLoad<'a> {
    /// The rows of the best repeat, one for each sender.
    pub samples: Vec<Sample<'a>>,
    /// The repeats in which no endpoint was short of CPU time.
    pub valid_count: u32,
    pub exchange_us: f64,
    pub received_gbps: f64,
    pub allowed_gbps: Option<f64>,
}

pub(crate) fn list_sets<'i, 'a>(index: &'i RunIndex<'a>) -> impl Iterator<Item = &'i SampleSet<'a>> {
    index.sets.iter().filter(|set| set.spec.mode == Some(Mode::Incast))
}

pub(crate) fn compute_receiver_loads<'a>(index: &RunIndex, set: &SampleSet<'a>) -> Vec<ReceiverLoad<'a>> {
    let isolated = IsolatedRates::new(index, set);
    let sum_gbps =
        |samples: &[Sample]| samples.iter().filter_map(|sample| sample.row.bandwidth_gbps).sum::<f64>();
    let compute_load = |samples: Vec<Sample<'a>>| {
        let repeats = sorted_groups(samples, |sample| (sample.row.round, sample.row.repeat));
        let repeats = repeats
            .filter(|repeat| repeat.iter().all(|sample| sample.row.status == Status::Ok))
            .collect_vec();
        let valid_count = repeats.iter().filter(|repeat| !repeat.iter().any(is_cpu_starved)).count() as u32;
        let samples = repeats.into_iter().max_by(|a, b| sum_gbps(a).total_cmp(&sum_gbps(b)))?;
        // Every sender has one message in each exchange, so the slowest sets the pace of all.
        let by_senders = samples
            .iter()
            .filter_map(|&sample| isolated.get_gbps(sample, 0))
            .reduce(f64::min)
            .map(|gbps| gbps * samples.len() as f64);
        Some(ReceiverLoad {
            valid_count,
            exchange_us: samples.iter().filter_map(|sample| sample.row.latency_us).reduce(f64::max)?,
            received_gbps: sum_gbps(&samples),
            allowed_gbps: isolated
                .get_gbps(samples[0], 1)
                .map(|gbps| by_senders.map_or(gbps, |limit| limit.min(gbps))),
            samples,
        })
    };
    sorted_groups(set.samples.iter().copied(), |sample| sample.pair[1]).filter_map(compute_load).collect()
}

pub(crate) fn summarize_incasts(index: &RunIndex) -> Vec<Incast> {
    list_sets(index)
        .flat_map(|set| compute_receiver_loads(index, set))
        .map(|load| summarize_receiver(index, &load))
        .collect()
}

fn summarize_receiver(index: &RunIndex, load: &ReceiverLoad) -> Incast {
    let (receiver, row): (EndpointId, _) = (load.samples[0].pair[1], load.samples[0].row);
    let mut ports =
        index.run.hosts.iter().filter(|host| host.name == row.target.host).flat_map(|host| host.ports());
    let port =
        ports.find(|(adapter, port)| row.target.adapter_and_port() == Some((&adapter.name, Some(port.port))));
    let list_deltas = |names: &[&str]| {
        names.iter().filter_map(|name| port?.1.incast_counters.get(*name).copied()).collect_vec()
    };
    // Drivers count one event for the port and for its priority or queue.
    let get_max_delta = |is_selected: &dyn Fn(&str) -> bool| {
        port?.1.incast_counters.iter().filter(|(name, _)| is_selected(name)).map(|(_, delta)| *delta).max()
    };
    let get_latency =
        |mode: Mode| summarize_latency(index, Test::Latency, mode, |sample| sample.pair[1] == receiver);
    Incast {
        host: row.target.host.clone(),
        device: row.target.device.clone(),
        size_bytes: row.size,
        senders: load.samples.len(),
        exchange_us: load.exchange_us,
        received_gbps: load.received_gbps,
        allowed_gbps: load.allowed_gbps,
        idle: get_latency(Mode::Idle),
        loaded: get_latency(Mode::Loaded),
        ecn_marks: list_deltas(ECN_MARKS).into_iter().sum1(),
        cnps: list_deltas(CNPS_SENT).into_iter().sum1(),
        // One retransmission raises several of these counters.
        retransmissions: list_deltas(RESENT).into_iter().max(),
        pauses_sent: get_max_delta(&|name| is_pause_frame_count(name, "tx")),
        pauses_received: get_max_delta(&|name| is_pause_frame_count(name, "rx")),
        drops: get_max_delta(&is_drop),
    }
}
