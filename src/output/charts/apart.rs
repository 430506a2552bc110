//! Sorting pairs into a chart's lines. Those at fault get their own, or their class's median would hide them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::data::{ClassPair, Data, Pair};
use super::words;
use crate::base::groups::unordered;
use crate::base::prose::hosts_within;
use crate::model::{DeviceLocation, Finding, FindingId, Row, SampleSet};

/// With more hosts at fault than this, they share a line.
const MAX_NAMED: usize = 3;

/// Where a line stands in the legend, and its name.
pub(super) type LineName = (Option<(bool, ClassPair)>, String);

pub(super) struct Apart<'a> {
    data: &'a Data<'a>,
    /// By end.
    culprits: HashMap<usize, String>,
    slow_pairs: BTreeSet<Pair>,
    /// The findings that these lines show.
    pub findings: Vec<&'a Finding>,
}

impl<'a> Apart<'a> {
    pub(super) fn of(data: &'a Data<'a>, findings: impl Iterator<Item = &'a Finding>) -> Self {
        let findings = findings.filter(|finding| finding.is_serious()).collect_vec();
        let ids: HashMap<DeviceLocation, usize> =
            (0..data.endpoints.len()).map(|end| (data.get_location(end), end)).collect();
        let facts = || findings.iter().map(|finding| &finding.fact);
        let blamed = facts().filter(|fact| fact.blames_its_locations() && fact.id != FindingId::BelowTarget);
        let ends: BTreeSet<usize> =
            blamed.flat_map(|fact| &fact.locations).filter_map(|it| ids.get(it).copied()).collect();
        let hosts = data.get_hosts(ends.iter().copied());
        let name = |end: usize| match hosts.len() {
            ..=MAX_NAMED => format!("pairs with {}", data.get_endpoint(end).host),
            _ => format!("pairs with {}", hosts_within(&hosts, 30)),
        };
        let pairs = facts().filter(|fact| !fact.id.is_failure()).flat_map(|fact| &fact.pairs);
        Self {
            culprits: ends.into_iter().map(|end| (end, name(end))).collect(),
            slow_pairs: pairs.filter_map(|[a, b]| Some(unordered([*ids.get(a)?, *ids.get(b)?]))).collect(),
            data,
            findings,
        }
    }

    pub(super) fn line(&self, ends: Pair) -> LineName {
        // Before the mixed pairs, which are the first to go where there are too many lines.
        const AFTER_OWN_KINDS: Option<(bool, ClassPair)> = Some((false, [usize::MAX; 2]));
        let classes = self.data.get_class_pair(ends);
        // A slower kind of partner would pull a culprit's line down further than its fault does.
        match unordered(ends)
            .iter()
            .find_map(|end| self.culprits.get(end))
            .filter(|_| classes[0] == classes[1])
        {
            Some(name) => (AFTER_OWN_KINDS, name.clone()),
            None if self.slow_pairs.contains(&unordered(ends)) => {
                (AFTER_OWN_KINDS, "the slow pairs".to_owned())
            }
            None => (Some(words::own_kind_first(classes)), self.data.class_pair_name(classes)),
        }
    }

    /// The values of a set's pairs, both directions as one.
    pub(super) fn values(
        &self,
        set: &SampleSet,
        value: impl Fn(&Row) -> Option<f64>,
    ) -> BTreeMap<LineName, Vec<f64>> {
        self.data.by_pair(set, value, |ends| self.line(ends))
    }
}
