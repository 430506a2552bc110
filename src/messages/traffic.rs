//! The one namer of traffic, for findings, tables and charts alike.

use itertools::Itertools;

use crate::analysis::failures::Feature;
use crate::base::prose::counted;
use crate::base::units::{Bytes, Metric};
use crate::model::{Memory, Mode, Operation, Origin, Test, Traffic, TrafficSpec, Transport};

/// What sets a kind apart from one reliable connection that fabscope measured.
struct Variant {
    tool: Option<&'static str>,
    both_ways: Option<&'static str>,
    operation: Option<&'static str>,
    transport: Option<String>,
    queue_pairs: Option<String>,
    memory: Option<&'static str>,
    gpus: Option<String>,
    threads: Option<String>,
}

fn variant(spec: TrafficSpec) -> Variant {
    let tool = match spec.origin {
        Origin::Osu => "OSU",
        Origin::Imb => "IMB",
        other => other.name(),
    };
    Variant {
        tool: spec.is_imported().then_some(tool),
        both_ways: spec.bidirectional.then_some("bidirectional"),
        memory: (spec.memory == Memory::Gpu && spec.gpus_per_host.is_none()).then_some("GPU memory"),
        gpus: spec.gpus_per_host.map(|count| counted(count.into(), "GPU") + " a host"),
        threads: spec.threads.map(|count| counted(count.into(), "thread")),
        operation: spec.operation.map(Operation::name),
        transport: spec
            .transport
            .filter(|&used| used != Transport::Rc)
            .map(|used| used.name().to_uppercase()),
        queue_pairs: spec
            .queue_pairs
            .filter(|&count| count > 1)
            .map(|count| counted(count as usize, "queue pair")),
    }
}

fn test(spec: TrafficSpec) -> &'static str {
    match (spec.test, spec.mode) {
        (Test::Bw, _) => "bandwidth",
        (_, Some(Mode::Setup)) => "connection set-up",
        (_, Some(Mode::Cm)) => "connection set-up through rdma_cm",
        (_, Some(Mode::Fanout)) => "fan-out",
        (_, Some(Mode::Incast)) => "incast",
        (_, Some(Mode::Leaf)) => "load on one leaf",
        (Test::Latency, Some(Mode::Idle)) => "latency before an incast",
        (Test::Latency, Some(Mode::Loaded)) => "latency during an incast",
        (_, Some(Mode::Idle)) => "latency before a bisection",
        (_, Some(Mode::Loaded)) => "latency during a bisection",
        (Test::Bisection, _) => "bisection",
        // perftest has no ping-pong: such a row is a failure that does not say which test it ended.
        (Test::Pingpong, _) if spec.origin == Origin::Perftest => "a test",
        (Test::Pingpong, _) => "ping-pong",
        (Test::Alltoall, _) => "all-to-all",
        (Test::Latency, _) => "latency",
        (Test::Connrate, _) => "connection rate",
    }
}

fn protocol(spec: TrafficSpec) -> Option<&'static str> {
    spec.mode.filter(|mode| mode.is_imported()).map(Mode::name)
}

/// For a sentence or an axis: `write bandwidth`, or `send latency over UD`.
pub(crate) fn traffic_name(Traffic { metric, spec, .. }: Traffic) -> String {
    let Variant { tool, both_ways, operation, transport, queue_pairs, memory, gpus, threads } = variant(spec);
    let (what, figure) = match (spec.test, metric) {
        (_, Metric::ConnectionRate) if spec.mode == Some(Mode::Cm) => {
            return "connection rate through rdma_cm".to_owned();
        }
        (_, Metric::ConnectionRate) => return metric.label().to_owned(),
        (Test::Connrate, _) => return metric.label().to_owned(),
        (Test::Alltoall, Metric::Latency) => (Some(test(spec)), "exchange time"),
        (Test::Alltoall, Metric::Bandwidth) => (Some(test(spec)), "bandwidth per pair"),
        (Test::Latency, _) if spec.is_latency_of_load_test() => (spec.mode.map(Mode::name), metric.label()),
        (Test::Bisection, _) => (Some(spec.mode.map_or(test(spec), Mode::name)), metric.label()),
        (Test::Pingpong, _) => ((spec.origin != Origin::IbvPingpong).then(|| test(spec)), metric.label()),
        _ => (operation, metric.label()),
    };
    let before =
        [tool, both_ways, protocol(spec), what, Some(figure)].into_iter().flatten().map(str::to_owned);
    let after = [
        transport.map(|name| format!("over {name}")),
        spec.srq.then(|| "with an SRQ".to_owned()),
        queue_pairs.map(|count| format!("on {count}")),
        threads.map(|count| format!("from {count}")),
        memory.map(|memory| format!("to {memory}")),
        gpus.map(|gpus| format!("with {gpus}")),
    ];
    before.chain(after.into_iter().flatten()).join(" ")
}

/// Such as `write bandwidth at 64 KiB`. The one message that proves a new connection is no part of what is measured.
pub(crate) fn at_size(traffic: Traffic) -> String {
    let size = traffic.size.filter(|_| traffic.metric != Metric::ConnectionRate);
    size.map_or_else(|| traffic_name(traffic), |size| format!("{} at {size}", traffic_name(traffic)))
}

fn qualifiers(spec: TrafficSpec) -> Vec<String> {
    let Variant { tool, both_ways, operation, transport, queue_pairs, memory, gpus, threads } = variant(spec);
    let owned = |word: Option<&str>| word.map(str::to_owned);
    let words = [
        owned(protocol(spec)),
        owned(operation),
        transport,
        owned(both_ways),
        owned(spec.srq.then_some("SRQ")),
        queue_pairs,
        threads,
        owned(memory),
        gpus,
        tool.map(|tool| format!("from {tool}")),
    ];
    words.into_iter().flatten().collect()
}

pub(crate) fn qualified(name: &str, qualifiers: &[String]) -> String {
    if qualifiers.is_empty() { name.to_owned() } else { format!("{name} ({})", qualifiers.join(", ")) }
}

/// For a table's title: `latency (send, UD)`.
pub(crate) fn test_name(spec: TrafficSpec) -> String {
    qualified(test(spec), &qualifiers(spec))
}

/// What tells this traffic from other traffic with the same metric.
pub(crate) fn conditions(spec: TrafficSpec, size: Option<Bytes>) -> Vec<String> {
    let test = (!matches!(spec.test, Test::Latency | Test::Bw)).then(|| test(spec).to_owned());
    test.into_iter().chain(qualifiers(spec)).chain(size.map(|size| size.to_string())).collect()
}

/// With the usual choices spelt out too: `bandwidth, write, RC, 1 queue pair`.
pub(crate) fn in_full(spec: TrafficSpec) -> String {
    let usual =
        [(spec.transport == Some(Transport::Rc), "RC"), (spec.queue_pairs == Some(1), "1 queue pair")];
    let usual = usual.into_iter().filter(|(is_said, _)| *is_said).map(|(_, word)| word.to_owned());
    [test(spec).to_owned()].into_iter().chain(qualifiers(spec)).chain(usual).join(", ")
}

/// As a plural: `UD sends`, or `sends into a shared receive queue (SRQ)`.
pub(crate) fn feature_name(Feature { cm, transport, srq, operation }: Feature) -> String {
    let transport = (transport != Transport::Rc).then(|| transport.name().to_uppercase() + " ");
    let (srq, cm) = (
        if srq { " into a shared receive queue (SRQ)" } else { "" },
        if cm { " through rdma_cm" } else { "" },
    );
    format!("{}{}s{srq}{cm}", transport.unwrap_or_default(), operation.name())
}
