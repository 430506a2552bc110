//! Measurements that gave no figure, in words, with those alike folded together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Summary, Tone};
use crate::base::hostlist;
use crate::base::prose::{capital, counted};
use crate::messages::traffic::test_name;
use crate::model::{Phase, Sample, Status, TrafficSpec};

const MAX_GROUPS: usize = 10;

impl Summary<'_> {
    /// A sentence for each way in which survey rows failed or were unsupported, the commonest failure first.
    pub fn failures(&self) -> Vec<(Tone, String)> {
        let mut groups = BTreeMap::<_, Vec<Sample>>::new();
        for sample in
            self.index.samples().filter(|it| it.row.phase == Phase::Survey && it.row.status != Status::Ok)
        {
            let (row, spec) = (sample.row, TrafficSpec { queue_pairs: None, ..sample.row.spec });
            groups.entry((spec, row.status, row.error.as_deref())).or_default().push(sample);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|((_, status, _), rows)| {
            (!status.is_failure(), *status == Status::Skipped, Reverse(rows.len()))
        });
        let mut sentences: Vec<_> = (groups.iter().take(MAX_GROUPS))
            .map(|((spec, status, error), rows)| {
                let tone = if status.is_failure() { Tone::Bad } else { Tone::Plain };
                let cause =
                    error.map(|error| format!(": {}", error.trim_end_matches('.'))).unwrap_or_default();
                let what = format!("{} {}", capital(&test_name(*spec)), verb(*status));
                (tone, format!("{what}{}{}{cause}.", sizes(rows), self.whereabouts(rows)))
            })
            .collect();
        let others: usize = groups.iter().skip(MAX_GROUPS).map(|(_, rows)| rows.len()).sum();
        if others > 0 {
            let rest = format!(
                "{} gave no figure; --format csv has the reasons.",
                counted(others, "other measurement")
            );
            sentences.push((Tone::Plain, rest));
        }
        sentences
    }

    fn whereabouts(&self, rows: &[Sample]) -> String {
        if !rows.iter().flat_map(|it| it.pair).all(|id| self.index.is_named(id)) {
            return String::new();
        }
        let pairs: BTreeSet<_> = rows.iter().map(|it| it.pair).collect();
        let hosts = |side: usize| {
            hostlist::fold(pairs.iter().map(|ends| &self.index.endpoints[ends[side]].endpoint.host))
        };
        let unordered: BTreeSet<_> = pairs.iter().map(|&[a, b]| [a.min(b), a.max(b)]).collect();
        let label = |end: usize| self.label(end);
        // A host common to every pair is the likeliest cause, and a list of both sides would hide it.
        let mut candidates = unordered.first().into_iter().flatten();
        let common = candidates.find(|end| unordered.iter().all(|ends| ends.contains(end)));
        match (pairs.first(), common) {
            (Some(&[source, target]), _) if pairs.len() == 1 => {
                format!(" from {} to {}", label(source), label(target))
            }
            (_, Some(&common)) if unordered.len() < pairs.len() || hosts(0) == hosts(1) => {
                let partners = unordered.iter().flatten().filter(|end| **end != common);
                let partners = hostlist::fold(partners.map(|end| &self.index.endpoints[*end].endpoint.host));
                format!(" between {} and {partners}", label(common))
            }
            _ if hosts(0) == hosts(1) => {
                format!(" on {} among {}", counted(unordered.len(), "pair"), hosts(0))
            }
            _ => format!(" on {} from {} to {}", counted(unordered.len(), "pair"), hosts(0), hosts(1)),
        }
    }
}

fn verb(status: Status) -> &'static str {
    match status {
        Status::Ok => "passed",
        Status::Unsupported => "is not supported",
        Status::Skipped => "was skipped",
        Status::SetupFailed => "could not be set up",
        Status::Failed => "failed",
        Status::Timeout => "timed out",
        Status::Corrupted => "delivered corrupted data",
        Status::Unreachable => "lost an agent",
        Status::Incomplete => "stopped early",
        Status::Mismatched => "met other settings at the far end",
    }
}

fn sizes(rows: &[Sample]) -> String {
    let sizes = || rows.iter().filter_map(|it| it.row.size);
    match (sizes().min(), sizes().max()) {
        (Some(least), Some(most)) if least < most => format!(" at {least} to {most}"),
        (Some(size), _) => format!(" at {size}"),
        _ => String::new(),
    }
}
