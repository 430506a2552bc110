//! One pass over a file, which hands each line to the reader that knows it.
//!
//! The tables of a large fabric take hundreds of megabytes, so the text is never held whole.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};

use super::names::NameMap;
use super::{counters, ibdiagnet, iblinkinfo, ibnetdiscover, pattern, slurm, tables};
use crate::formats::Problem;
use crate::formats::import::paste;
use crate::formats::parser::{Line, Parsed, Parser, ToolOutput, dispatch};
use crate::formats::text::Lines;

/// Of the lines that are kept for the readers of other tools.
const MAX_OTHER_BYTES: usize = 64 << 20;
/// Blanks keep those lines' numbers, which is not worth it after millions of routes.
const MAX_BLANKS: u64 = 100_000;
pub(super) const MAX_WRAPPED_BYTES: usize = 1000;

pattern!(PORT_START = r#"^(?:\[\d+\]|(?:SW|CA|RT)\s+\d+\s+\d+\s+0x|0x[[:xdigit:]]{16}\s|\d+\s+\d+\[)"#);
// The signs that serve for benchmarks would take `SwitchName=A01` and `LinkSpeed=20` for mail's escapes.
pattern!(ESCAPED = r"(?m)(?:Nodes|Switches|vendid)=3D|=3D=3D|^(?:Unicast lids|0x|SW |CA ).*[^=\n]=$");

#[derive(Default)]
pub(super) struct Scan {
    pub parsed: Parsed,
    pub tables: tables::Tables,
    pub counters: counters::Reader,
    pub slurm: slurm::Reader,
    pub ibdiagnet: ibdiagnet::Reader,
    /// The file with a blank for each line that was understood.
    pub rest: String,
    ibnetdiscover: ibnetdiscover::Reader,
    iblinkinfo: iblinkinfo::Reader,
    line_number: u64,
    /// The start of a port's line that mail or a terminal may have wrapped.
    unfinished: Option<String>,
    /// Such a start was never finished. At the end of a file, that is only where it was cut.
    has_lost_port: bool,
    /// The hosts whose names a cluster shell put before lines that are read here, and when each first came.
    speakers: HashMap<String, usize>,
}

pub(super) fn recognises(start: &str) -> bool {
    let mut scan = Scan::default();
    let start = decoded(start.as_bytes(), ESCAPED.is_match(start));
    start.lines().any(|line| scan.take(line, false).is_err() || scan.has_found_any())
}

fn decoded(bytes: &[u8], is_escaped: bool) -> Cow<'_, str> {
    match is_escaped.then(|| quoted_printable::decode(bytes, quoted_printable::ParseMode::Robust)) {
        Some(Ok(plain)) => format!("{}\n", String::from_utf8_lossy(&plain).trim_end()).into(),
        _ => String::from_utf8_lossy(bytes),
    }
}

impl Scan {
    /// `start` shows whether mail has escaped the text.
    pub fn of(text: impl Read, start: &str) -> Result<Self, Problem> {
        let mut text = BufReader::with_capacity(64 << 10, Lines::new(text));
        let (mut scan, mut bytes, is_escaped) = (Self::default(), Vec::new(), ESCAPED.is_match(start));
        while text.read_until(b'\n', &mut bytes)? > 0 {
            let goes_on = is_escaped && bytes.ends_with(b"=\n") && bytes.len() < MAX_OTHER_BYTES;
            if goes_on && !text.fill_buf()?.is_empty() {
                scan.line_number += 1;
                continue;
            }
            let line = decoded(&bytes, is_escaped);
            let is_known = scan.take(&line, text.get_ref().lacked_last_end())?;
            let is_kept = !is_known || scan.line_number < MAX_BLANKS;
            if is_kept && scan.rest.len() < MAX_OTHER_BYTES {
                scan.rest.push_str(if is_known { "\n" } else { &line });
            }
            bytes.clear();
        }
        scan.slurm.end(scan.line_number)?;
        Ok(scan)
    }

    fn has_found_any(&self) -> bool {
        !(self.parsed.listing.is_empty() && self.tables.is_empty() && self.parsed.node_names.is_empty())
            || self.ibdiagnet.has_found_any()
            || self.counters.has_found_any()
            || self.slurm.has_found_any()
    }

    /// Whether a reader knew the line. `may_be_cut` is for a last line with no end.
    fn take(&mut self, line: &str, may_be_cut: bool) -> Result<bool, Problem> {
        self.line_number += 1;
        // Routes are nearly all of a large file, and seldom need tidying.
        if line.is_ascii() && self.tables.take_entry(line) {
            return Ok(true);
        }
        let line = paste::line(line);
        let is_read = |rest| Self::default().take_tidy(rest, false).unwrap_or(true);
        let prefixed =
            paste::prefix(&line).filter(|(host, rest)| self.speakers.contains_key(*host) || is_read(rest));
        let Some((host, rest)) = prefixed else { return self.take_tidy(&line, may_be_cut) };
        let count = self.speakers.len();
        let has_returned = *self.speakers.entry(host.to_owned()).or_insert(count) + 1 < count;
        let is_known = self.take_tidy(rest, may_be_cut)?;
        // A line would be put under another host's heading.
        if is_known && has_returned {
            let cause = "the lines of several hosts are mixed; sort them by host with `dshbak` or `clubak`";
            return Err(Problem::at(self.line_number, cause));
        }
        Ok(is_known)
    }

    fn take_tidy(&mut self, line: &str, may_be_cut: bool) -> Result<bool, Problem> {
        if line.is_empty() {
            return Ok(false);
        }
        let (start, ports) = (self.unfinished.take(), self.parsed.listing.lines.len());
        let parsers: [&mut dyn Parser; _] = [
            &mut self.ibdiagnet,
            &mut self.tables,
            &mut self.ibnetdiscover,
            &mut self.iblinkinfo,
            &mut self.counters,
            &mut NameMap,
            &mut self.slurm,
        ];
        let lines = &[Line { text: line, number: self.line_number as u32 }];
        let output = ToolOutput { lines, may_be_truncated: may_be_cut, ..ToolOutput::default() };
        let is_known = dispatch(parsers, &output, &mut self.parsed)? > 0;
        let joined = start.as_ref().filter(|_| !is_known).map(|start| format!("{start} {line}"));
        // Mail breaks a line between words, and a terminal anywhere.
        let is_joined = start.as_ref().zip(joined.as_ref()).is_some_and(|(start, joined)| {
            self.take_cabling(joined, may_be_cut) || self.take_cabling(&format!("{start}{line}"), may_be_cut)
        });
        if !is_known && !is_joined {
            let own = || PORT_START.is_match(line).then(|| line.to_owned());
            self.unfinished = joined.filter(|joined| joined.len() < MAX_WRAPPED_BYTES).or_else(own);
        }
        self.has_lost_port |= start.is_some() && !is_joined && self.unfinished.is_none() && ports > 0;
        self.parsed.listing.is_damaged |= self.has_lost_port && self.parsed.listing.lines.len() > ports;
        Ok(is_known || is_joined)
    }

    fn take_cabling(&mut self, line: &str, may_be_cut: bool) -> bool {
        let parsers: [&mut dyn Parser; _] = [&mut self.ibnetdiscover, &mut self.iblinkinfo];
        let lines = &[Line { text: line, number: self.line_number as u32 }];
        let output = ToolOutput { lines, may_be_truncated: may_be_cut, ..ToolOutput::default() };
        dispatch(parsers, &output, &mut self.parsed) == Ok(1)
    }
}
