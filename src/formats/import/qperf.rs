//! qperf. Each value has its own unit, in powers of 1000, and letter case tells bytes from bits.

use super::lines::Line;
use super::paste::excerpt;
use super::trial::{Trial, has_option};
use super::{Parsed, Tool, ToolOutput};
use crate::model::{Mode, Operation, Origin, Test, TrafficSpec, Transport};

pub(super) const TOOL: Tool = Tool { claims: |line| line == "conf:" || test(line).is_some(), read };

/// `rc_rdma_write_bw:`, and whatever shares its line.
fn test(line: &str) -> Option<(TrafficSpec, &str)> {
    let (name, rest) = line.split_once(':').filter(|(name, _)| name.len() < 32 && !name.contains(' '))?;
    let (protocol, traffic) = name.split_once('_')?;
    let transport = Transport::ALL.into_iter().find(|transport| transport.name() == protocol);
    let mode = [Mode::Tcp, Mode::Udp, Mode::Sdp, Mode::Sctp, Mode::Rds, Mode::Xrc]
        .into_iter()
        .find(|mode| mode.name() == protocol);
    let (test, operation) = match traffic {
        "lat" => (Test::Latency, Operation::Send),
        "bw" | "bi_bw" => (Test::Bw, Operation::Send),
        "rdma_write_lat" | "rdma_write_poll_lat" => (Test::Latency, Operation::Write),
        "rdma_write_bw" => (Test::Bw, Operation::Write),
        "rdma_read_lat" => (Test::Latency, Operation::Read),
        "rdma_read_bw" => (Test::Bw, Operation::Read),
        "compare_swap_mr" | "fetch_add_mr" => (Test::Bw, Operation::Atomic),
        _ => return None,
    };
    let spec = TrafficSpec {
        // Spinning on the buffer is several times quicker than waiting for a completion.
        mode: mode.or(traffic.contains("poll").then_some(Mode::Poll)),
        operation: Some(operation),
        transport,
        bidirectional: traffic == "bi_bw",
        origin: Origin::Qperf,
        ..TrafficSpec::new(test)
    };
    (transport.is_some() || mode.is_some()).then_some((spec, rest))
}

fn read(output: &ToolOutput, parsed: &mut Parsed) {
    let starts: Vec<_> =
        output.lines.iter().enumerate().filter_map(|(index, line)| Some((index, test(line)?))).collect();
    let hosts = ["loc_node", "rem_node"].map(|key| value(output.lines.iter().map(|line| line.text), key));
    // `-oo msg_size:…` repeats a test at sizes that it does not print.
    let repeats = starts.array_windows().any(|[first, second]| first.1.0 == second.1.0);
    let has_default_sizes = !repeats && !has_option(output.command, &["-m", "--msg_size", "-oo", "--loop"]);
    let ends = starts.iter().skip(1).map(|(start, _)| *start).chain([output.lines.len()]);
    for (&(start, (spec, rest)), end) in starts.iter().zip(ends) {
        let lines = || [rest].into_iter().chain(output.lines[start + 1..end].iter().map(|line| line.text));
        let mut trial = Trial::local(spec, output);
        for (end, host) in trial.ends.iter_mut().zip(hosts) {
            host.into_iter().for_each(|host| end.host = excerpt(host));
        }
        let printed = value(lines(), "msg_size").and_then(size);
        let assumed = default_size(spec).filter(|_| has_default_sizes && printed.is_none());
        let mut row = trial.row(printed.or(assumed));
        row.latency_us = value(lines(), "latency").and_then(microseconds);
        // On an unreliable transport, only what arrived counts.
        row.bandwidth_gbps = value(lines(), "recv_bw").or_else(|| value(lines(), "bw")).and_then(gbps);
        row.message_rate_mps =
            value(lines(), "msg_rate").and_then(millions).filter(|_| spec.test == Test::Bw);
        if row.latency_us.or(row.bandwidth_gbps).or(row.message_rate_mps).is_some() {
            parsed.notes.extend(
                assumed
                    .map(|_| "qperf printed no sizes, so its defaults are assumed; -vu prints them.".into()),
            );
            trial.push(row);
        } else {
            let is_result =
                |line: &&Line| ["latency =", "bw =", "recv_bw ="].iter().any(|key| line.starts_with(key));
            output.lines[start + 1..end].iter().filter(is_result).for_each(|line| trial.leave_out(line));
            lines().for_each(|line| trial.notice_error(line.trim().trim_start_matches("server: ")));
        }
        trial.finish(None, false, parsed);
    }
}

fn default_size(spec: TrafficSpec) -> Option<u64> {
    match (spec.test, spec.operation, spec.transport) {
        (_, Some(Operation::Atomic), _) => Some(8),
        (Test::Latency, ..) => Some(1),
        (_, _, Some(Transport::Rc)) => Some(64 << 10),
        _ => None,
    }
}

fn value<'a>(lines: impl Iterator<Item = &'a str>, key: &str) -> Option<&'a str> {
    lines.filter_map(|line| line.split_once('=')).find(|pair| pair.0.trim() == key).map(|pair| pair.1.trim())
}

/// Large numbers have commas between their thousands.
fn quantity(text: &str) -> Option<(f64, &str)> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.' && c != ',')?);
    Some((number.replace(',', "").parse().ok()?, unit.trim_start().split(' ').next()?))
}

fn prefixed(unit: &str) -> (f64, &str) {
    let prefixes = [('K', 1e3), ('M', 1e6), ('G', 1e9), ('T', 1e12)];
    prefixes
        .into_iter()
        .find_map(|(prefix, factor)| Some((factor, unit.strip_prefix(prefix)?)))
        .unwrap_or((1.0, unit))
}

fn microseconds(text: &str) -> Option<f64> {
    let (number, unit) = quantity(text)?;
    let factors = [("ns", 1e-3), ("us", 1.0), ("ms", 1e3), ("sec", 1e6)];
    factors.into_iter().find(|(name, _)| *name == unit).map(|(_, factor)| number * factor)
}

fn gbps(text: &str) -> Option<f64> {
    let (number, unit) = quantity(text)?;
    match prefixed(unit) {
        (factor, "B/sec" | "bytes/sec") => Some(number * factor * 8e-9),
        (factor, "b/sec" | "bits/sec") => Some(number * factor * 1e-9),
        _ => None,
    }
}

fn millions(text: &str) -> Option<f64> {
    let (number, unit) = quantity(text)?;
    let (factor, per) = prefixed(unit);
    (per == "/sec").then_some(number * factor / 1e6)
}

/// `64 KiB (65,536)`, `1 bytes` or `1.5 KB`.
fn size(text: &str) -> Option<u64> {
    if let Some((_, exact)) = text.split_once('(') {
        return exact.replace([',', ')'], "").parse().ok();
    }
    let (number, unit) = quantity(text)?;
    let factor = match prefixed(unit) {
        (factor, "iB") => 1024_f64.powf((factor.log10() / 3.0).round()),
        (factor, _) => factor,
    };
    Some((number * factor).round() as u64)
}
