//! The OSU micro-benchmarks. Their MB is 10⁶ bytes, and their latencies are one way already.

use super::lines::Line;
use super::paste::{begins, compact, integer, word_after};
use super::table::{Figures, Style, Table};
use super::trial::{MEGABYTES, Trial, has_option};
use super::{Parsed, Tool, ToolOutput};
use crate::base::units::Bytes;
use crate::model::{LatencySpread, Memory, Mode, Operation, Origin, Row, Status, Test, TrafficSpec};

pub(super) const TOOL: Tool = Tool { claims: |line| is_title(line) || is_header(line), read };

const STYLE: Style = Style {
    words: &["size", "mb/s", "messages/s", "iterations", "validation"],
    endings: &[")"],
    starts: &[
        "avg",
        "min",
        "max",
        "latency",
        "bandwidth",
        "p50",
        "p9",
        "iterations",
        "messages",
        "validation",
    ],
};

pub(super) fn is_title(line: &str) -> bool {
    // A heading such as `# OSU results` is somebody's own.
    begins(line, "osu")
        && (line.contains("Test v")
            || (line.starts_with('#') && line.contains("Test"))
            || (line.contains("OSU MPI") && line.ends_with("Test")))
}

fn is_header(line: &str) -> bool {
    let starts =
        ["sizelatency(", "sizeavglatency(", "sizebandwidth(", "sizebi-bandwidth(", "sizemb/s", "avglatency("];
    starts.iter().any(|start| begins(line, start))
}

/// From a title, or failing that a header. `None` for what fabscope has no row for.
fn kind_of(words: &str) -> Option<TrafficSpec> {
    let words = compact(words).replace(['-', '_'], "");
    let has = |part: &str| words.contains(part);
    if ["nonblocking", "neighbor", "init", "hello", "reducescatter", "allv", "allw", "erv"]
        .into_iter()
        .any(has)
    {
        return None;
    }
    let kind = TrafficSpec { origin: Origin::Osu, ..TrafficSpec::new(Test::Alltoall) };
    let collective = Mode::COLLECTIVES
        .into_iter()
        .find(|mode| has(mode.name()))
        .or(has("broadcast").then_some(Mode::Bcast));
    if has("alltoall") || collective.is_some() {
        return Some(TrafficSpec { mode: collective, ..kind });
    }
    let one_sided = [
        ("accumulate", Operation::Atomic),
        ("fetchandop", Operation::Atomic),
        ("compareandswap", Operation::Atomic),
        ("put", Operation::Write),
        ("get", Operation::Read),
    ];
    let operation =
        one_sided.into_iter().find(|(word, _)| has(word)).map_or(Operation::Send, |parsed| parsed.1);
    Some(TrafficSpec {
        test: if has("bandwidth") || has("mb/s") { Test::Bw } else { Test::Latency },
        mode: (has("multiple") || has("multilatency") || has("messages/s")).then_some(Mode::MultiPair),
        operation: Some(operation),
        bidirectional: has("bidirectional") || has("bibandwidth"),
        ..kind
    })
}

fn read(output: &ToolOutput, parsed: &mut Parsed) {
    // A header begins a run unless it is the first under a title.
    let mut awaits_header = false;
    let mut starts = Vec::new();
    for (index, line) in output.lines.iter().enumerate().filter(|(_, line)| is_title(line) || is_header(line))
    {
        starts.extend((is_title(line) || !awaits_header).then_some(index));
        awaits_header = is_title(line);
    }
    let ends = starts.iter().skip(1).copied().chain([output.lines.len()]);
    for (&start, end) in starts.iter().zip(ends) {
        read_run(&output.lines[start..end], output.command, parsed);
    }
}

fn read_run(lines: &[Line], command: &str, parsed: &mut Parsed) {
    let program = command.split([' ', '/']).find(|word| word.starts_with("osu_")).unwrap_or_default();
    let first = &lines[0];
    let Some(mut kind) =
        kind_of(&if is_title(first) { first.to_string() } else { format!("{program} {}", first.text) })
    else {
        let name = super::paste::excerpt(first.trim_start_matches(['#', ' ']));
        return parsed.notes.push(format!("{name} was left out, as no row can hold its figures."));
    };
    kind.bidirectional |= !is_title(first) && program.contains("bibw");
    if !is_title(first) && program.is_empty() {
        parsed.notes.push("an OSU table has no title, so its test is taken from its header.".into());
    }
    kind.memory = commanded_memory(command, first, kind.test);
    let mut trial = Trial::new(kind);
    let mut table = Table::new(if kind.test == Test::Bw { "Size MB/s" } else { "Size Latency(us)" }, &STYLE);
    for line in lines {
        if is_header(line) {
            table = Table::new(&line.replace("/sec", "/s"), &STYLE);
            continue;
        }
        if let Some(pairs) = word_after(line, "[ pairs").and_then(integer::<u32>) {
            trial.settings.ranks = pairs.checked_mul(2);
        }
        if line.contains(" Buffer on ") {
            let is_on_gpu = line.contains("DEVICE") || line.contains("MANAGED");
            trial.spec.memory = if is_on_gpu { Memory::Gpu } else { Memory::Host };
        }
        trial.notice_error(line);
        for figures in table.feed(line, &mut trial) {
            let row = row(&trial, &figures);
            let corrupted =
                || trial.failure(row.size, Status::Corrupted, "OSU's validation of the payload failed");
            trial.push(if line.ends_with(" Fail") { corrupted() } else { row });
        }
    }
    // A hang leaves no message. Collectives are exempt, as memory often limits their sizes, and so are
    // the tests of other libraries, which end sooner.
    let is_limited = kind.test == Test::Alltoall
        || ["SHMEM", "UPC"].iter().any(|library| first.contains(library))
        || has_option(command, &["-m", "--message-size"]);
    let missing = trial.next_of_sweep(1, Bytes::mib(4).0).filter(|_| !is_limited);
    trial.finish(missing, table.is_cut(), parsed);
}

/// For output with no line on its buffers. Collectives have none, and name the GPU's library only when they use it.
fn commanded_memory(command: &str, title: &str, test: Test) -> Memory {
    let mut arguments = command.split(' ').skip_while(|word| !word.contains("osu_"));
    let names_gpu = ["-CUDA", "-ROCM", "-OPENACC", "-SYCL"].iter().any(|library| title.contains(library));
    let is_on_gpu = (test == Test::Alltoall && names_gpu)
        || arguments.any(|word| match test {
            Test::Alltoall => matches!(word, "cuda" | "rocm" | "managed" | "openacc" | "sycl"),
            _ => matches!(word, "D" | "M" | "MD" | "MH"),
        });
    if is_on_gpu { Memory::Gpu } else { Memory::Host }
}

fn row(trial: &Trial, figures: &Figures) -> Row {
    Row {
        latency_us: figures.get(&["latency", "avglatency"]),
        bandwidth_gbps: figures.get(&["bandwidth", "bi-bandwidth", "mb/s"]).map(|figure| figure * MEGABYTES),
        message_rate_mps: figures.get(&["messages/s"]).map(|rate| rate / 1e6),
        iterations: figures.count(&["iterations"]),
        spread: Some(Box::new(LatencySpread {
            min_us: figures.get(&["minlatency"]),
            max_us: figures.get(&["maxlatency"]),
            p99_us: figures.get(&["p99taillat"]),
            ..LatencySpread::default()
        })),
        ..trial.row(figures.count(&["size"]))
    }
}
