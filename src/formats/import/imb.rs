//! The Intel MPI Benchmarks.

use itertools::Itertools;

use super::lines::Line;
use super::paste::{begins, compact, excerpt, integer, word_after};
use super::table::{Figures, Style, Table, mended};
use super::trial::{MEBIBYTES, MEGABYTES, Trial};
use super::{Parsed, Tool, ToolOutput};
use crate::base::units::Bytes;
use crate::model::{LatencySpread, Mode, Operation, Origin, Row, Status, Test, TrafficSpec};

pub(super) const TOOL: Tool =
    Tool { claims: |line| is_banner(line) || benchmark(line).is_some() || is_header(line), read };

const STYLE: Style = Style {
    words: &["group", "bytes", "repetitions", "defects"],
    endings: &["]", "/sec"],
    starts: &["repetitions", "t[", "t_", "mbytes", "msg", "defects"],
};

pub(super) fn is_banner(line: &str) -> bool {
    begins(line, "intel(r)mpibenchmark") && (line.starts_with('#') || line.ends_with(" part"))
}

fn benchmark(line: &str) -> Option<&str> {
    let is_title = begins(line, "benchmarking") && line.split(' ').count() <= 3;
    let name = is_title.then(|| word_after(line, "Benchmarking"))??;
    (line.starts_with('#') || kind_of(name).is_some()).then_some(name)
}

fn is_header(line: &str) -> bool {
    ["bytesrepetitions", "groupbytesrepetitions", "repetitionst"].iter().any(|start| begins(line, start))
        || mended_header(line).is_some()
}

fn mended_header(line: &str) -> Option<String> {
    mended(line, &["bytesrepetitions"], &["t[usec]", "t_min[usec]"])
}

/// `None` for what fabscope has no row for.
fn kind_of(name: &str) -> Option<TrafficSpec> {
    let name = name.to_ascii_lowercase();
    let (name, in_groups) = name.strip_prefix("multi-").map_or((name.as_str(), false), |name| (name, true));
    let (test, mode, bidirectional) = match name {
        "pingpong" | "pingponganysource" | "pingpongspecificsource" => {
            (Test::Pingpong, in_groups.then_some(Mode::MultiPair), false)
        }
        "pingping" => (Test::Pingpong, Some(Mode::Pingping), false),
        "sendrecv" => (Test::Bw, Some(Mode::Sendrecv), true),
        "exchange" => (Test::Bw, Some(Mode::Exchange), true),
        "uniband" | "biband" => (Test::Bw, Some(Mode::MultiPair), name == "biband"),
        "alltoall" => (Test::Alltoall, None, false),
        _ => (Test::Alltoall, Some(Mode::COLLECTIVES.into_iter().find(|mode| mode.name() == name)?), false),
    };
    let operation = (test != Test::Alltoall).then_some(Operation::Send);
    Some(TrafficSpec { mode, operation, bidirectional, origin: Origin::Imb, ..TrafficSpec::new(test) })
}

/// What the banner said, for all the benchmarks under it.
#[derive(Default)]
struct Job {
    largest_size: Option<u64>,
    is_before_2017: bool,
}

fn read(output: &ToolOutput, parsed: &mut Parsed) {
    let (mut job, mut current) = (Job::default(), None::<Benchmark>);
    let mut is_left_out = false;
    // Stands for a job that ends before its first benchmark.
    let mut unbegun =
        Some(Trial::new(TrafficSpec { origin: Origin::Imb, ..TrafficSpec::new(Test::Pingpong) }));
    for (index, line) in output.lines.iter().enumerate() {
        let is_untitled =
            is_header(line) && !is_left_out && current.as_ref().is_none_or(|run| run.table.is_some());
        let name = benchmark(line).or_else(|| is_untitled.then(|| guessed_name(output, index, parsed)));
        if name.is_some() || is_banner(line) {
            current.take().into_iter().for_each(|run| run.finish(&job, benchmark(line).is_some(), parsed));
        }
        if let Some(name) = name {
            (current, unbegun) = (kind_of(name).map(Benchmark::new), None);
            is_left_out = current.is_none();
            parsed.notes.extend(
                is_left_out.then(|| {
                    format!("IMB's {} was left out, as no row can hold its figures.", excerpt(name))
                }),
            );
        }
        if is_banner(line) {
            let is_before_2017 =
                ["suitev", "benchmarks3", "benchmarks4"].iter().any(|old| compact(line).contains(old));
            job = Job { largest_size: None, is_before_2017 };
        } else if let Some(size) = word_after(line, "Maximum message length in bytes") {
            job.largest_size = integer(size);
        } else if let Some(run) = &mut current {
            run.line(line);
        } else if let Some(trial) = &mut unbegun {
            trial.notice_error(line);
        }
    }
    current.into_iter().for_each(|run| run.finish(&job, false, parsed));
    unbegun.into_iter().for_each(|trial| trial.finish(None, false, parsed));
}

/// For the header at `index`, by the words above it or else by its columns.
fn guessed_name<'a>(output: &ToolOutput<'a>, index: usize, parsed: &mut Parsed) -> &'a str {
    let (above, below) = output.lines.split_at(index);
    let header = &below[0];
    let by_columns = match (header.contains("t_min"), header.contains("Mbytes"), header.contains("usec")) {
        (true, true, _) if is_exchange(below) => "Exchange",
        (true, true, _) => "Sendrecv",
        (true, false, _) => "Alltoall",
        (false, true, false) => "Uniband",
        (false, ..) => "PingPong",
    };
    let fits = |name: &&str| {
        let kinds = kind_of(name).zip(kind_of(by_columns));
        kinds.is_some_and(|(named, seen)| {
            named.test == seen.test && (named.test != Test::Bw || named.mode == seen.mode)
        })
    };
    let label = above.last().filter(|line| line.len() < 40).map_or_default(|line| line.text);
    let words = [label, output.command].into_iter().flat_map(|text| text.split([' ', ':']));
    let name = words.filter(fits).unique_by(|name| name.to_lowercase()).exactly_one().unwrap_or(by_columns);
    parsed
        .notes
        .push(format!("the IMB table at line {} has no title; it is taken for {name}.", header.number));
    name
}

/// Exchange counts each message four times in its bandwidth, and Sendrecv twice. `lines` begin with the header.
fn is_exchange(lines: &[Line]) -> bool {
    let (mut table, mut scratch) = (Table::new(&lines[0], &STYLE), Trial::new(TrafficSpec::new(Test::Bw)));
    let own = lines[1..].iter().take_while(|line| !is_header(line) && benchmark(line).is_none());
    let last = own.flat_map(|line| table.feed(line, &mut scratch)).last();
    let times = |row: Figures| Some(row.get(&["mbytes/sec"])? * row.get(&["t_max"])? / row.get(&["bytes"])?);
    last.and_then(times).is_some_and(|times| times > 3.0)
}

struct Benchmark<'a> {
    trial: Trial,
    table: Option<Table<'a>>,
    clues: Vec<UnitClue>,
    is_finalized: bool,
}

impl<'a> Benchmark<'a> {
    fn new(kind: TrafficSpec) -> Self {
        Self { trial: Trial::new(kind), table: None, clues: Vec::new(), is_finalized: false }
    }

    fn line(&mut self, line: &Line<'a>) {
        self.is_finalized |= line.contains("entering MPI_Finalize");
        if is_header(line) {
            self.table = Some(Table::new(mended_header(line).as_deref().unwrap_or(line), &STYLE));
        } else if let Some(count) = word_after(line, "processes").filter(|_| begins(line, "processes=")) {
            self.trial.settings.ranks = integer(count);
        } else if let Some(row) = self.refused_size(line) {
            self.trial.push(row);
        } else {
            self.trial.notice_error(line);
            for figures in Table::feed_if_any(&mut self.table, line, &mut self.trial) {
                self.clues.extend(UnitClue::of(&figures));
                self.trial.push(row(&self.trial, &figures));
            }
        }
    }

    fn refused_size(&self, line: &str) -> Option<Row> {
        let (size, rest) = line.split_once(' ')?;
        let (_, status, why) = [
            (
                "out-of-mem",
                Status::Unsupported,
                "IMB's memory limit is too low for this size; raise it with -mem",
            ),
            ("int-overflow", Status::Unsupported, "this size overflows MPI's counts"),
            ("time-out", Status::Incomplete, "IMB ran out of time at this size; raise its limit with -time"),
        ]
        .into_iter()
        .find(|(word, ..)| rest.starts_with(word))?;
        Some(self.trial.failure(Some(Bytes(integer(size)?)), status, why))
    }

    fn finish(mut self, job: &Job, is_followed: bool, parsed: &mut Parsed) {
        let best = self.clues.iter().max_by(|a, b| a.exactness.total_cmp(&b.exactness));
        let in_mebibytes = best.map_or(job.is_before_2017, |clue| clue.is_mebibytes);
        for rate in self.trial.rows.iter_mut().filter_map(|row| row.bandwidth_gbps.as_mut()) {
            *rate *= if in_mebibytes { MEBIBYTES } else { MEGABYTES };
        }
        let is_whole = is_followed || self.is_finalized;
        let largest =
            job.largest_size.or(self.trial.has_failed().then_some(Bytes::mib(4).0)).filter(|_| !is_whole);
        let missing = largest.and_then(|largest| self.trial.next_of_sweep(largest, largest));
        self.trial.finish(missing, !is_whole && self.table.is_some_and(|table| table.is_cut()), parsed);
    }
}

/// The bandwidth is as printed, until the whole table has told its unit.
fn row(trial: &Trial, figures: &Figures) -> Row {
    if figures.get(&["defects"]).is_some_and(|defects| defects > 0.0) {
        return trial.failure(
            figures.count(&["bytes"]).map(Bytes),
            Status::Corrupted,
            "IMB's check found defects",
        );
    }
    Row {
        iterations: figures.count(&["repetitions"]),
        latency_us: figures.get(&["t[", "t_avg"]),
        bandwidth_gbps: figures.get(&["mbytes/sec"]),
        message_rate_mps: figures.get(&["msg/sec"]).map(|rate| rate / 1e6),
        spread: Some(Box::new(LatencySpread {
            min_us: figures.get(&["t_min"]),
            max_us: figures.get(&["t_max"]),
            ..LatencySpread::default()
        })),
        ..trial.row(figures.count(&["bytes"]))
    }
}

/// IMB changed its MB from 2²⁰ to 10⁶ bytes and kept the heading, so only the figures can tell.
struct UnitClue {
    /// The smaller of two figures that both have two decimals.
    exactness: f64,
    is_mebibytes: bool,
}

impl UnitClue {
    /// In the right unit, the rate is a whole multiple of size over time.
    fn of(figures: &Figures) -> Option<Self> {
        let (rate, size) = (figures.get(&["mbytes/sec"])?, figures.get(&["bytes"])?);
        let time_us = figures.get(&["t_max", "t["]);
        let megabytes = size * figures.get(&["msg/sec"]).map(|rate| rate / 1e6).or(time_us.map(f64::recip))?;
        let multiples = [1.0, MEBIBYTES / MEGABYTES].map(|unit| rate * unit / megabytes);
        let [mega, mebi] = multiples.map(|multiple| (multiple / multiple.round() - 1.0).abs());
        let exactness = rate.min(time_us.unwrap_or(rate));
        (exactness >= 0.5).then_some(Self { exactness, is_mebibytes: mebi < mega })
    }
}
