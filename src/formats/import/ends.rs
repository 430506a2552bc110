//! Names the two hosts of runs that do not print them: by `--ends`, the command line, or the file's name.

use std::collections::HashMap;
use std::sync::Arc;

use super::Parsed;
use super::command::Placement;
use super::sections::Section;
use crate::model::{Endpoint, Row, Status, Test, TrafficSpec};

/// The latest match of `--ends`, and the runs that it has named.
struct Match {
    ends: [String; 2],
    /// For each kind, the remark above its first run.
    remarks: HashMap<TrafficSpec, Option<String>>,
    /// What the command line of its first run said.
    placement: Option<Placement>,
}

impl Match {
    /// A script may run several benchmarks under one heading, or repeat one. It has moved on once a command names
    /// other hosts, or a benchmark comes again under another remark.
    fn covers(&mut self, spec: TrafficSpec, section: &Section) -> bool {
        if self.remarks.is_empty() {
            self.placement.clone_from(&section.placement);
        }
        let first = self.remarks.entry(spec).or_insert_with(|| section.remark.clone());
        (section.remark.is_none() || *first == section.remark)
            && (section.placement.is_none() || self.placement == section.placement)
    }
}

/// Goes through one file's sections in order.
pub(super) struct Namer {
    latest: Option<Match>,
    /// `--ends` has matched in the text.
    pub has_matched: bool,
    from_file_name: Option<[String; 2]>,
}

impl Namer {
    pub fn new(from_file_name: Option<[String; 2]>) -> Self {
        Self { latest: None, has_matched: false, from_file_name }
    }

    /// To be called for each section before `name`, whether or not it holds a run.
    pub fn enter(&mut self, section: &Section) {
        if let Some(ends) = &section.matched {
            self.latest = Some(Match { ends: ends.clone(), remarks: HashMap::new(), placement: None });
            self.has_matched = true;
        }
    }

    /// The first `earlier` rows are of other sections.
    pub fn name(&mut self, section: &Section, parsed: &mut Parsed, earlier: usize) {
        let is_same_run = |a: &Row, b: &Row| Arc::ptr_eq(&a.source, &b.source);
        for run in parsed.rows[earlier..].chunk_by_mut(is_same_run) {
            let first = &run[0];
            let is_pair = first.spec.test != Test::Alltoall;
            self.latest.take_if(|latest| !is_pair || !latest.covers(first.spec, section));
            if !is_pair {
                continue;
            }
            let ends = (self.latest.as_ref().map(|latest| latest.ends.clone()))
                .or_else(|| section.placement.as_ref()?.ends_of(first))
                .or_else(|| self.from_file_name.clone());
            match ends {
                Some(ends) => fill(run, ends),
                None if self.has_matched && first.target.host.is_empty() => parsed
                    .notes
                    .push("a run has no match of --ends of its own, so its hosts are not named.".into()),
                None => {}
            }
        }
        if self.has_matched {
            leave_out_collectives(parsed, earlier);
        }
    }
}

/// What the run itself printed stands.
fn fill(run: &mut [Row], mut names: [String; 2]) {
    let known = [&run[0].source, &run[0].target];
    if [0, 1].into_iter().any(|end| !known[end].host.is_empty() && known[end].host == names[1 - end]) {
        names.reverse();
    }
    let [source, target] = [0, 1].map(|end| match known[end] {
        known if known.host.is_empty() => {
            Arc::new(Endpoint { host: names[end].clone(), ..Endpoint::clone(known) })
        }
        known => known.clone(),
    });
    for row in run {
        (row.source, row.target) = (source.clone(), target.clone());
    }
}

/// `--ends` asks for a table of pairs. A failure is kept all the same.
fn leave_out_collectives(parsed: &mut Parsed, earlier: usize) {
    let is_collective = |row: &mut Row| row.spec.test == Test::Alltoall && row.status == Status::Ok;
    if parsed.rows.extract_if(earlier.., is_collective).count() > 0 {
        parsed
            .notes
            .push("collectives have no two ends and were left out; to read them, leave out --ends.".into());
    }
}
