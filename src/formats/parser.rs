//! The interface of every other tool's parser, and the dispatcher that selects among them.
//!
//! Dumps of a fabric can be too large to hold, so `topology` offers them one line at a time. `import` first splits a paste by
//! host, and offers the rest of a section.

use std::collections::HashMap;

use super::Problem;
pub(super) use super::import::Line;
use super::topology::Listing;
use crate::model::{Adapter, Guid, Row};

/// Lines that were printed on one host, with single spaces between their words.
#[derive(Clone, Copy, Default)]
pub(super) struct ToolOutput<'a> {
    /// Never empty.
    pub lines: &'a [Line<'a>],
    /// Empty if nothing names it.
    pub host: &'a str,
    /// The command line, if the paste shows it.
    pub command: &'a str,
    /// The last line has no line ending, and may have lost its end.
    pub may_be_truncated: bool,
}

/// The results that several tools contribute to.
#[derive(Default)]
pub(super) struct Parsed {
    pub rows: Vec<Row>,
    pub adapters: Vec<Adapter>,
    pub listing: Listing,
    pub node_names: HashMap<Guid, String>,
    pub notes: Vec<String>,
}

pub(super) trait Parser {
    /// Parses the start of `output` if it is this tool's. Returns the number of lines consumed, which is 0 otherwise.
    fn parse(&mut self, output: &ToolOutput, parsed: &mut Parsed) -> Result<usize, Problem>;
}

/// Offers `output` to each of `parsers` until one consumes a line. Returns the number of lines consumed.
pub(super) fn dispatch<'p>(
    parsers: impl IntoIterator<Item = &'p mut dyn Parser>,
    output: &ToolOutput,
    parsed: &mut Parsed,
) -> Result<usize, Problem> {
    let mut counts = parsers.into_iter().map(|parser| parser.parse(output, parsed));
    counts.find(|count| *count != Ok(0)).unwrap_or(Ok(0))
}
