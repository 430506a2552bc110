//! nccl-tests and rccl-tests. Their bus bandwidth is what each rank's link carried, whatever the collective.

mod lines;
mod rows;
mod sweep;

use std::collections::{BTreeMap, BTreeSet};

use self::lines::{Stage, Timing};
use self::sweep::Sweep;
use super::lines::Line;
use super::paste::excerpt;
use super::paste::word_after;
use super::trial::Trial;
use super::{Parsed, Tool, ToolOutput};
use crate::base::units::Bytes;
use crate::model::{Memory, Mode, Origin, Status, Test, TrafficSpec};

pub(super) const TOOL: Tool =
    Tool { claims: |line| Stage::of(line).is_some() || lines::failed_host(line).is_some(), read };

/// More than any row has, so that stray numbers cannot pile up.
const MAX_WORDS: usize = 40;

pub(super) fn is_failure(line: &str) -> bool {
    lines::failed_host(line).or(lines::traced_host(line)).is_some()
}

fn collective(program: &str) -> Option<Mode> {
    let name = program.rsplit('/').next()?.split_once("_perf")?.0;
    let name = name.replace("all_", "all").replace('_', "-").replace("broadcast", "bcast");
    Some(Mode::named(&name).unwrap_or(Mode::Collective))
}

fn read(output: &ToolOutput, parsed: &mut Parsed) {
    let mut job = Job::new(output.command);
    for line in output.lines {
        let stage = Stage::of(line).or_else(|| lines::begins_row(line).then_some(Stage::Rows));
        if job.is_over_at(stage, line) {
            std::mem::replace(&mut job, Job::new(output.command)).finish(parsed);
        }
        job.stage = stage.unwrap_or(job.stage);
        if stage == Some(Stage::Rows) {
            job.end_row();
            job.row_line = Some(*line);
        } else if stage.is_none()
            && job.pending.is_empty()
            && job.stage >= Stage::Header
            && lines::resembles_row(line)
        {
            job.unread.push(*line);
        }
        job.line(line, stage);
    }
    job.finish(parsed);
}

/// One run of one collective.
struct Job<'a> {
    trial: Trial,
    stage: Stage,
    sweep: Sweep,
    header: String,
    /// Each rank's host and GPU.
    ranks: Vec<(String, String)>,
    /// The groups that NCCL_TESTS_SPLIT divides the ranks into. Each runs a collective of its own.
    groups: BTreeSet<String>,
    /// Hosts that wrote an error or a debug message, with the order in which they first did.
    speakers: BTreeMap<String, usize>,
    /// The row that is being printed.
    pending: Vec<String>,
    /// Where that began.
    row_line: Option<Line<'a>>,
    unread: Vec<Line<'a>>,
    timings: Vec<(u64, Timing)>,
    warning: Option<String>,
    is_out_of_bounds: bool,
}

impl Job<'_> {
    fn new(command: &str) -> Self {
        let origin = if command.contains("rccl-tests") { Origin::RcclTests } else { Origin::NcclTests };
        let mode = command.split(' ').find_map(collective);
        Self {
            trial: Trial::new(TrafficSpec {
                mode,
                origin,
                memory: Memory::Gpu,
                ..TrafficSpec::new(Test::Bw)
            }),
            stage: Stage::Unbegun,
            sweep: Sweep::default(),
            header: String::new(),
            ranks: Vec::new(),
            groups: BTreeSet::new(),
            speakers: BTreeMap::new(),
            pending: Vec::new(),
            row_line: None,
            unread: Vec::new(),
            timings: Vec::new(),
            warning: None,
            is_out_of_bounds: false,
        }
    }

    fn is_over_at(&self, next: Option<Stage>, line: &str) -> bool {
        match next {
            Some(next @ (Stage::Ranks | Stage::Rows | Stage::Summary)) => next < self.stage,
            Some(next) => {
                next <= self.stage
                    || (next <= Stage::Options && self.trial.has_failed() && !self.speakers.is_empty())
            }
            // A run can fail before it prints anything else.
            None => {
                self.stage == Stage::Summary && !self.is_out_of_bounds && lines::failed_host(line).is_some()
            }
        }
    }

    fn line(&mut self, line: &str, stage: Option<Stage>) {
        if ["rccl-tests", "RCCL version", "Test HIP", "] AMD "].iter().any(|sign| line.contains(sign)) {
            self.trial.spec.origin = Origin::RcclTests;
        }
        match stage {
            Some(Stage::Name) => self.trial.spec.mode = line.split([' ', ':']).find_map(collective),
            Some(Stage::Options) => self.sweep = Sweep::of(line),
            Some(Stage::Ranks) => {
                self.groups.extend(word_after(line, "Group ").map(excerpt));
                self.ranks.extend(lines::rank(line).map(|(host, gpu)| (excerpt(host), excerpt(gpu))))
            }
            Some(Stage::Header) => self.header = excerpt(line),
            Some(Stage::Summary) => {
                self.is_out_of_bounds |= line.contains("bounds") && line.contains("FAILED")
            }
            Some(Stage::Rows) => self.continue_row(line),
            _ if self.stage == Stage::Ranks && lines::is_end_of_model(line) => {
                if let Some((_, gpu)) = self.ranks.last_mut() {
                    *gpu = excerpt(format!("{gpu} {line}").trim_start());
                }
            }
            _ if line.contains("Reducing maxBytes") => self.sweep.reduce(line),
            _ if self.stage == Stage::Header && line.contains("busbw") && self.header.len() < 300 => {
                self.header += &excerpt(line)
            }
            _ if !self.pending.is_empty()
                && line
                    .split(' ')
                    .next()
                    .is_some_and(|word| word == "N/A" || word.parse::<f64>().is_ok()) =>
            {
                self.continue_row(line);
            }
            _ => {}
        }
        if self.stage < Stage::Summary {
            self.notice_trouble(line);
        }
    }

    fn notice_trouble(&mut self, line: &str) {
        let debugged = lines::debug_message(line).filter(|(text, _)| text.is_empty()).map(|parsed| parsed.1);
        if let Some(host) = lines::failed_host(line).or(lines::traced_host(line)).or(debugged) {
            let place = self.speakers.len();
            self.speakers.entry(excerpt(host)).or_insert(place);
        }
        if lines::failed_host(line).is_some() || (is_failure(line) && !self.trial.has_failed()) {
            self.trial.fail(line);
        } else if debugged.is_none() {
            self.trial.notice_error(line);
        }
        self.warning = self.warning.take().or_else(|| lines::warning(line));
    }

    fn continue_row(&mut self, line: &str) {
        let cut = lines::debug_message(line).map(|parsed| parsed.0);
        // The message's first word may have swallowed the row's last.
        let words = cut.unwrap_or(line).split(' ').chain(cut.map(|_| "N/A"));
        self.pending.extend(words.take(MAX_WORDS.saturating_sub(self.pending.len())).map(str::to_owned));
        if lines::timings(&self.pending).len() >= self.timings_in_row() {
            self.end_row();
        }
    }

    fn timings_in_row(&self) -> usize {
        Some(self.header.matches("busbw").count()).filter(|count| *count > 0).unwrap_or(2)
    }

    fn end_row(&mut self) {
        let words = std::mem::take(&mut self.pending);
        if let Some(size) = words.first().and_then(|size| size.parse().ok()) {
            let timings = lines::timings(&words);
            // A run that hangs has printed the start of its row, or the first half of it.
            if words.len() >= lines::WHOLE_ROW && timings.len() < self.timings_in_row() {
                self.unread.extend(self.row_line.filter(|line| lines::debug_message(line).is_none()));
            }
            self.timings.extend(timings.into_iter().map(|timing| (size, timing)));
            self.warning = None;
        }
    }

    fn finish(mut self, parsed: &mut Parsed) {
        let is_whole = self.stage == Stage::Summary;
        let (cut_size, warning) =
            (self.pending.first().and_then(|size| size.parse().ok()).map(Bytes), self.warning.take());
        self.end_row();
        // Only all-reduce sends its data round twice, so only its bus bandwidth can exceed the algorithm's.
        if self.timings.iter().any(|(_, timing)| timing.bus_rate > timing.algorithm_rate) {
            self.trial.spec.mode.get_or_insert(Mode::Allreduce);
        }
        if self.trial.spec.mode.is_none_or(|mode| mode == Mode::Collective) {
            self.trial.spec.mode = Some(Mode::Collective);
            parsed.notes.extend((!self.timings.is_empty()).then(|| {
                "a run does not say which collective it is; paste its command line above it, so that it is judged by the right limit.".into()
            }));
        }
        self.place(is_whole);
        let errors = self.trial.take_errors();
        self.rows().into_iter().for_each(|row| self.trial.rows.push(self.trial.checked(row)));
        for line in &self.unread {
            if self.row_line.is_none_or(|last| last.number <= line.number) {
                self.trial.leave_out(line);
            } else {
                self.trial
                    .note(|| format!("{} cannot be read whole, so its figures are missing.", line.named()));
            }
        }
        if self.is_out_of_bounds && self.trial.rows.iter().all(|row| row.status != Status::Corrupted) {
            let row = self.trial.failure(
                None,
                Status::Corrupted,
                "the test's own check found values out of bounds",
            );
            self.trial.push(row);
        }
        if !is_whole && !errors.is_empty() {
            errors
                .iter()
                .take(1)
                .chain(&warning)
                .chain(&errors[1..])
                .for_each(|error| self.trial.fail(error));
        }
        let missing =
            cut_size.or(self.sweep.after(self.timings.last().map(|last| last.0))).filter(|_| !is_whole);
        self.trial.finish(missing, false, parsed);
    }
}
