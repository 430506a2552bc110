//! Lines that no tool's reader takes, and that must not be lost without a word.

use super::failure::Cause;
use super::lines::Line;
use super::paste::is_figures;
use super::trial::Trial;
use super::{Parsed, ToolOutput, command, perftest};
use crate::model::{Origin, Test, TrafficSpec};

/// For figures above every header.
pub(super) fn note_figures(lines: &[Line], parsed: &mut Parsed) {
    let mut figures = lines.iter().filter(|line| is_figures(line));
    if let Some(first) = figures.next() {
        let more = Some(figures.count())
            .filter(|count| *count > 0)
            .map(|count| format!(" with {count} more like it"));
        parsed.notes.push(format!(
            "{} was left out{}, as no header above it says what its figures are.",
            first.named(),
            more.unwrap_or_default()
        ));
    }
}

/// A benchmark that failed before it printed anything of its own is known by its command line.
pub(super) fn read_failure(output: &ToolOutput, parsed: &mut Parsed) {
    if let Some(kind) = command::benchmark(output.command).map(|program| kind_of(program, output.command)) {
        let mut trial = Trial::new(kind);
        output.lines.iter().for_each(|line| trial.notice_error(line));
        if trial.has_failed() {
            return trial.finish(None, false, parsed);
        }
    }
    parsed.notes.extend(failure_in(output.lines));
}

fn failure_in(lines: &[Line]) -> Option<String> {
    let mut cause = Cause::default();
    lines.iter().for_each(|line| cause.notice(line));
    Some(format!("it shows a failure outside any benchmark that fabscope reads: {}.", cause.words()?))
}

fn kind_of(program: &str, command: &str) -> TrafficSpec {
    let (origin, test) = match program {
        _ if program.starts_with("ib_") => {
            return TrafficSpec {
                test: perftest::hinted_test(command).unwrap_or(Test::Bw),
                ..perftest::commanded(command)
            };
        }
        _ if program.starts_with("ibv_") => (Origin::IbvPingpong, Test::Pingpong),
        _ if program.starts_with("IMB-") => (Origin::Imb, Test::Pingpong),
        _ if program.ends_with("_perf") => (Origin::NcclTests, Test::Bw),
        "qperf" | "ucx_perftest" => (
            if program == "qperf" { Origin::Qperf } else { Origin::UcxPerftest },
            if command.contains("_lat") { Test::Latency } else { Test::Bw },
        ),
        _ if program.contains("bw") => (Origin::Osu, Test::Bw),
        _ if program.contains("lat") => (Origin::Osu, Test::Latency),
        _ => (Origin::Osu, Test::Alltoall),
    };
    TrafficSpec { origin, ..TrafficSpec::new(test) }
}
