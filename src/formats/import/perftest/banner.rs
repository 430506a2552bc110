//! What perftest says of a run before its figures.

use super::UNKNOWN;
use crate::formats::import::paste::{compact, integer};
use crate::formats::import::trial::{Trial, has_option};
use crate::model::{LinkLayer, Memory, Operation, Origin, Test, TrafficSpec, Transport};

/// `RDMA_Write Bidirectional BW Test`, or in JSON the same with underscores.
pub(super) fn title(line: &str) -> Option<TrafficSpec> {
    if line.len() > 80 || !line.ends_with("Test") {
        return None;
    }
    let words = compact(line).replace('_', "");
    let operations = [
        ("rdmawrite", Operation::Write),
        ("rdmaread", Operation::Read),
        ("send", Operation::Send),
        ("atomic", Operation::Atomic),
    ];
    let (_, operation) = operations.into_iter().find(|(start, _)| words.starts_with(start))?;
    let test = [("bwtest", Test::Bw), ("latencytest", Test::Latency)]
        .into_iter()
        .find(|(end, _)| words.ends_with(end))?
        .1;
    Some(TrafficSpec {
        operation: Some(operation),
        bidirectional: words.contains("bidirectional"),
        ..kind(test)
    })
}

pub(super) fn kind(test: Test) -> TrafficSpec {
    TrafficSpec { origin: Origin::Perftest, ..TrafficSpec::new(test) }
}

/// What a command line tells of a table that has lost its banner.
pub(in crate::formats::import) fn commanded(command: &str) -> TrafficSpec {
    let operation =
        Operation::ALL.into_iter().find(|operation| command.contains(&format!("ib_{}_", operation.name())));
    TrafficSpec {
        operation,
        bidirectional: operation.is_some() && has_option(command, &["-b", "--bidir"]),
        ..kind(UNKNOWN)
    }
}

/// By the name of the program, or of the function that gave up.
pub(in crate::formats::import) fn hinted_test(line: &str) -> Option<Test> {
    let name =
        line.split([' ', '/']).find(|word| word.starts_with("ib_") || word.starts_with("run_iter_"))?;
    let tests = [("_bw", Test::Bw), ("_bi", Test::Bw), ("_lat", Test::Latency)];
    tests.into_iter().find(|(part, _)| name.contains(part)).map(|found| found.1)
}

/// A line holds one or two `key : value` pairs, and a value is one word.
pub(super) fn settings(line: &str, trial: &mut Trial) {
    let mut pieces = line.split(':').map(str::trim);
    let mut key = pieces.next().unwrap_or_default();
    for piece in pieces {
        let (value, next_key) = piece.split_once(' ').unwrap_or((piece, ""));
        setting(trial, key, value);
        key = next_key;
    }
    if let Some(link) = line.strip_prefix("Link type is ") {
        setting(trial, "Link type", link);
    }
}

pub(super) fn setting(trial: &mut Trial, key: &str, value: &str) {
    let Trial { spec: kind, ends, settings, .. } = trial;
    let (value, is_on) = (value.trim_end_matches(','), value.starts_with("ON"));
    match compact(key).replace('_', "").as_str() {
        // The far end is not described, and one known vendor would make every pair look mixed.
        "device" if !value.is_empty() => ends[0].device = Some(value.trim_matches('"').to_owned()),
        "linktype" => {
            let layer = if value == "IB" { Some(LinkLayer::InfiniBand) } else { LinkLayer::named(value) };
            ends.iter_mut().for_each(|end| end.link_layer = layer);
        }
        "connectiontype" => {
            kind.transport = Transport::ALL.into_iter().find(|known| value.eq_ignore_ascii_case(known.name()))
        }
        "numberofqps" => kind.queue_pairs = integer(value),
        "userocmmemory" | "usecudamemory" if is_on => kind.memory = Memory::Gpu,
        "cudadevice" if integer::<u32>(value).is_some() => kind.memory = Memory::Gpu,
        "usingsrq" => kind.srq = is_on,
        "mtu" => settings.mtu = integer(value),
        "gidindex" => settings.gid_index[0] = integer(value),
        "maxinlinedata" => settings.inline_bytes[0] = integer(value),
        "outstandreads" => settings.reads_in_flight = integer(value),
        "rdmacmqps" => settings.cm = Some(is_on),
        "pcierelaxorder" => settings.relaxed_ordering = Some(is_on),
        _ => {}
    }
}
