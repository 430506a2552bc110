//! Puts the first and the last reading of each port's counters on its node.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::counters::Reading;
use super::listing::{Key, Sighting};
use super::wiring::{End, Wiring};
use crate::base::prose::counted;
use crate::model::topology::{CounterReadings, CountersRead};
use crate::model::{Counters, PhyReading};

pub(super) fn add(
    readings: &[Reading],
    seconds: Option<f64>,
    wiring: &mut Wiring,
    notes: &mut Vec<String>,
) -> CountersRead {
    if readings.is_empty() {
        return CountersRead::Never;
    }
    let (index, is_one_fabric) = (Index::of(wiring), wiring.is_one_fabric());
    let mut histories = BTreeMap::<End, Vec<(usize, &Counters)>>::new();
    let (mut nodes, mut strangers) = (vec![HashSet::new(); readings.len()], Vec::new());
    for (at, reading) in readings.iter().enumerate() {
        for (port, counters) in &reading.ports {
            // `ibqueryerrors` describes a node well enough to stand without the cabling.
            let Some(place) = index.find(port, wiring).or_else(|| wiring.note(port.clone())) else {
                strangers.push(&reading.source);
                continue;
            };
            nodes[at].insert(place);
            histories.entry((place, port.port)).or_default().push((at, counters));
        }
    }
    for (count, source) in strangers.into_iter().dedup_with_count() {
        notes.push(format!(
            "{source}: the counters of {} are left out, as no single node is known by that LID; add the output \
             of ibnetdiscover for that subnet.",
            counted(count, "port")
        ));
    }

    // A port that a whole run leaves out had no errors then, if that run covered the same part of the fabric.
    let covers = |earlier: usize, later: usize| {
        let sizes = readings[earlier].nodes_checked.zip(readings[later].nodes_checked);
        sizes.is_some_and(|(one, other)| one.abs_diff(other) <= other / 10)
            && if nodes[earlier].is_empty() {
                is_one_fabric
            } else {
                !nodes[earlier].is_disjoint(&nodes[later])
            }
    };
    let ended = readings.iter().positions(|reading| reading.nodes_checked.is_some()).collect_vec();
    let whole = ended.iter().copied().filter(|at| readings[*at].unanswered == 0).collect_vec();
    for Reading { source, unanswered, .. } in readings.iter().filter(|reading| reading.unanswered > 0) {
        notes.push(format!(
            "{source}: ibqueryerrors got no answer to {unanswered} of its queries, so a port that it leaves out \
             may have had errors. Its warnings name the nodes that did not answer."
        ));
    }
    let (mut clean_before, none) = (HashMap::new(), Counters::new());
    let (has_any, mut has_pair) = (!histories.is_empty() || !ended.is_empty(), ended.len() > 1);
    for ((place, port), mut history) in histories {
        let since = history[0].0;
        let find_clean = || whole.iter().copied().find(|earlier| *earlier < since && covers(*earlier, since));
        if let Some(earlier) = *clean_before.entry(since).or_insert_with(find_clean) {
            history.insert(0, (earlier, &none));
        }
        let (at, first) = history[0];
        let last = history[1..].last().map(|(_, counters)| *counters);
        has_pair |= last.is_some();
        let pair = paired(&readings[at], first, last, seconds);
        if !pair.first.is_empty() || pair.counter_deltas().next().is_some() {
            wiring.nodes[place].node.counters.insert(port, pair);
        }
    }
    let read = match (whole.len(), has_pair, has_any) {
        (2.., ..) => CountersRead::Twice,
        (_, true, _) => CountersRead::SomeTwice,
        (_, _, true) => CountersRead::Once,
        _ => CountersRead::Never,
    };
    if read == CountersRead::Once {
        let note = "The switches' counters were read once, so they show only past errors; add a second reading, taken \
            a minute or more later.";
        notes.push(note.into());
    }
    read
}

pub(super) fn add_phy_readings(readings: Vec<(Sighting, PhyReading)>, wiring: &mut Wiring) {
    let index = Index::of(wiring);
    for (port, reading) in readings {
        if let Some(node) = index.find(&port, wiring).or_else(|| wiring.note(port.clone())) {
            wiring.nodes[node].node.phy.entry(port.port).or_default().update(reading);
        }
    }
}

/// A counter that the first reading does not show is given the most that it can have been.
fn paired(
    reading: &Reading,
    first: &Counters,
    last: Option<&Counters>,
    seconds: Option<f64>,
) -> CounterReadings {
    let mut first = first.clone();
    for (name, value) in last.into_iter().flatten() {
        let most = reading.nodes_checked.map(|_| reading.hidden_up_to.get(name).copied().unwrap_or(0));
        first.entry(name.clone()).or_insert(most.unwrap_or(u64::MAX).min(*value));
    }
    let without_zeros = |counters: Counters| counters.into_iter().filter(|(_, value)| *value > 0).collect();
    CounterReadings {
        first: without_zeros(first),
        second: last.cloned().map(without_zeros),
        seconds: last.and(seconds),
    }
}

/// The ways to a node other than its key.
struct Index {
    by_lid: HashMap<u16, Vec<usize>>,
    by_node_guid: HashMap<Key, usize>,
}

impl Index {
    fn of(wiring: &Wiring) -> Self {
        let nodes = || wiring.nodes.iter().enumerate();
        Self {
            by_lid: nodes().filter_map(|(at, draft)| Some((draft.node.lid?, at))).into_group_map(),
            by_node_guid: nodes()
                .filter_map(|(at, it)| Some((Key::PortOf(it.node.guid?, it.port), at)))
                .collect(),
        }
    }

    fn find(&self, port: &Sighting, wiring: &Wiring) -> Option<usize> {
        if let Some(lid) = port.node.lid {
            return self.by_lid.get(&lid)?.iter().copied().exactly_one().ok();
        }
        // Some releases print the node's GUID where others print the port's.
        let guids = || port.node.port_guid.into_iter().chain(port.node.guid);
        let by_node = guids().find_map(|guid| self.by_node_guid.get(&Key::PortOf(guid, port.port)).copied());
        by_node.or_else(|| guids().find_map(|guid| wiring.find(&Key::Guid(guid))))
    }
}
