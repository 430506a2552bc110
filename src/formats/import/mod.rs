//! Other tools' output, as people paste it.

mod command;
mod ends;
mod failure;
mod ibv_pingpong;
mod imb;
mod inventory;
mod lines;
mod nccl;
mod osu;
pub(super) mod paste;
mod pattern;
mod perftest;
mod qperf;
mod repeats;
mod sections;
mod shells;
mod stray;
mod table;
#[cfg(test)]
mod tests;
mod tidy;
mod trial;
mod ucx;

use std::path::Path;

use itertools::Itertools;

use super::Problem;
use super::parser::{Parsed, Parser, ToolOutput, dispatch};
use crate::model::Run;
use ends::Namer;
pub(super) use lines::Line;
pub use pattern::EndsPattern;
use repeats::Repeats;
use sections::Section;

/// A tool whose output is parsed as a whole.
struct Tool {
    /// Whether only this tool prints such a line.
    claims: fn(&str) -> bool,
    read: fn(&ToolOutput, &mut Parsed),
}

const BENCHMARKS: [Tool; 7] =
    [nccl::TOOL, perftest::TOOL, osu::TOOL, imb::TOOL, qperf::TOOL, ibv_pingpong::TOOL, ucx::TOOL];

/// A damaged file could have a note for each line.
const MAX_NOTES: usize = 100;

fn list_tools() -> impl Iterator<Item = &'static Tool> {
    static TOOLS: [&[Tool]; 2] = [&BENCHMARKS, &inventory::TOOLS];
    TOOLS.into_iter().flatten()
}

fn claimant(line: &str) -> Option<&'static Tool> {
    // No tool is known by numbers alone, which most lines are.
    let has_words = line.len() > 4 && line.bytes().any(|byte| byte.is_ascii_alphabetic());
    has_words.then(|| list_tools().find(|tool| (tool.claims)(line))).flatten()
}

/// A line belongs to the tool that last claimed one, and the lines before any claim to the first.
impl Parser for &'static Tool {
    fn parse(&mut self, output: &ToolOutput, parsed: &mut Parsed) -> Result<usize, Problem> {
        let lines = output.lines.iter().enumerate();
        let mut claims =
            lines.filter_map(|(index, line)| Some((index, std::ptr::eq(claimant(line)?, *self))));
        let Some((first, true)) = claims.next() else { return Ok(0) };
        let end = claims.find(|(_, is_own)| !is_own).map_or(output.lines.len(), |(index, _)| index);
        stray::note_figures(&output.lines[..first], parsed);
        (self.read)(&ToolOutput { lines: &output.lines[..end], ..*output }, parsed);
        Ok(end)
    }
}

/// The first line of a run, where the tool prints one.
fn opens_run(line: &str) -> bool {
    osu::is_title(line) || imb::is_banner(line) || perftest::opens_run(line)
}

/// Reads the files of one command, so that a pair's repeats are numbered through all of them.
#[derive(Default)]
pub(crate) struct Importer {
    /// `--ends` has matched in some file or its name.
    pub has_matched: bool,
    repeats: Repeats,
}

impl Importer {
    /// A host that nothing names has an empty name. Fails with what the text shows in place of a tool's output.
    pub fn parse(
        &mut self,
        text: String,
        ends: Option<(&EndsPattern, &Path)>,
    ) -> Result<Run, Option<String>> {
        let tidy = tidy::text(&text);
        drop(text);
        self.repeats.begin_file(tidy.lines().count());
        let (mut run, mut hosts, mut is_known) = (Run::default(), inventory::Hosts::default(), false);
        let from_file_name = ends.and_then(|(pattern, path)| pattern.find_in_path(path));
        self.has_matched |= from_file_name.is_some();
        let (mut namer, mut unanswered, mut notes) = (Namer::new(from_file_name), None, Vec::new());
        let no_run = |[a, b]: [String; 2]| {
            format!("no run follows the line that names {a} and {b}; see whether it failed to start.")
        };
        for section in sections::split(lines::of(&tidy), ends.map(|ends| ends.0)) {
            namer.enter(&section);
            if let Some(ends) = &section.matched {
                notes.extend(unanswered.replace(ends.clone()).filter(|last| last != ends).map(no_run));
            }
            // A million rows must not be held twice, so each section adds to the same ones.
            let mut found = Parsed { rows: std::mem::take(&mut run.rows), ..Parsed::default() };
            let earlier = found.rows.len();
            if read_section(&section, &mut found) || found.rows.len() > earlier {
                (is_known, unanswered) = (true, None);
                namer.name(&section, &mut found, earlier);
            } else {
                notes.extend(section.complaint());
            }
            notes.append(&mut found.notes);
            hosts.add(&section.hosts, found.adapters, &mut notes);
            run.rows = found.rows;
            self.repeats.take(&mut run.rows, earlier);
        }
        if !is_known {
            return Err(notes.into_iter().next());
        }
        notes.extend(unanswered.map(no_run));
        self.has_matched |= namer.has_matched;
        run.hosts = hosts.finish();
        let mut notes = self.repeats.note().into_iter().chain(notes).unique();
        run.about.notes.extend(notes.by_ref().take(MAX_NOTES));
        let more = Some(notes.count()).filter(|count| *count > 0);
        run.about.notes.extend(more.map(|count| format!("{count} further notes on it are not shown.")));
        Ok(run)
    }
}

/// Tells a paste from junk by its start, before the whole of it is held.
pub(super) fn recognises(start: &str) -> bool {
    let tidy = tidy::text(start);
    tidy.lines().filter(|line| line.len() > 4).any(|line| {
        let unmarked = line.trim_start_matches(|c: char| !c.is_alphanumeric());
        [
            Some(line),
            Some(unmarked).filter(|text| text.len() < line.len()),
            paste::prefix(unmarked).map(|cut| cut.1),
        ]
        .into_iter()
        .flatten()
        .any(|text| claimant(text).is_some())
    })
}

/// Returns whether `section` has any tool's output.
fn read_section(section: &Section, parsed: &mut Parsed) -> bool {
    let mut output = ToolOutput {
        lines: &section.lines,
        host: section.host(),
        command: &section.command,
        may_be_truncated: false,
    };
    if section.lines.iter().all(|line| claimant(line).is_none()) {
        stray::note_figures(&section.lines, parsed);
        stray::read_failure(&output, parsed);
        return false;
    }
    let mut tools = list_tools().collect_vec();
    while let Ok(count @ 1..) =
        dispatch(tools.iter_mut().map(|tool| tool as &mut dyn Parser), &output, parsed)
    {
        output.lines = &output.lines[count..];
    }
    true
}
