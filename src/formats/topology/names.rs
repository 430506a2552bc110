//! A name of its own for every node, from its description or from a node-name map.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::listing::cleaned;
use super::pattern;
use super::wiring::{Draft, Wiring};
use crate::formats::Problem;
use crate::formats::parser::{Parsed, Parser, ToolOutput};
use crate::model::topology::{Cable, CableEnd, Node};
use crate::model::{Guid, Topology};

pattern!(ENTRY = r#"^0[xX]([[:xdigit:]]{1,16})\s+"([^"]*)"\s*(?:#.*)?$"#);
// The tools need no quotes. Without them, only a whole GUID and one word are taken, as much else begins with `0x`.
pattern!(BARE_ENTRY = r"^0[xX]([[:xdigit:]]{16})\s+([[:alpha:]][\w./-]*)\s*(?:#.*)?$");
pattern!(MANAGED = r"^MF\d;([^:]+):[^/]*(.*)$");

/// The device id of the part of a switch that does reductions.
const AGGREGATION_NODE: u16 = 0xcf09;

pub(super) struct NameMap;

impl Parser for NameMap {
    fn parse(&mut self, output: &ToolOutput, parsed: &mut Parsed) -> Result<usize, Problem> {
        let entry =
            parse_entry(&output.lines[0]).map(|(guid, name)| parsed.node_names.entry(guid).or_insert(name));
        Ok(entry.is_some().into())
    }
}

/// A line of a node-name map.
fn parse_entry(line: &str) -> Option<(Guid, String)> {
    let (_, [guid, name]) = ENTRY.captures(line).or_else(|| BARE_ENTRY.captures(line))?.extract();
    Some((guid.parse().ok()?, cleaned(name)?))
}

/// `MF0;leaf2:SX6036/U1` is `leaf2`, and a director's `MF0;core:CS7500/L03/U1` is `core/L03`.
fn switch_name(description: &str) -> String {
    MANAGED.captures(description).map_or_else(
        || description.to_owned(),
        |found| format!("{}{}", &found[1], found[2].strip_suffix("/U1").unwrap_or(&found[2])),
    )
}

/// The node with the name that it would have if no other wanted the same.
fn finished(draft: Draft, map: &HashMap<Guid, String>) -> Node {
    let is_switch = draft.is_switch();
    let mut node = draft.node;
    let description = node.description.as_deref();
    if is_switch {
        (node.guid, node.port_guid) = (node.guid.or(node.port_guid), None);
        node.partly_known = !draft.is_whole;
    } else {
        node.port = Some(draft.port);
        node.aggregation_node |= description.is_some_and(|text| text.contains("Aggregation Node"))
            || node.device_id == Some(AGGREGATION_NODE);
    }
    let guids = || node.guid.into_iter().chain(node.port_guid);
    let mapped = guids().find_map(|guid| map.get(&guid).cloned());
    let saved = Some(node.name.clone()).filter(|name| !name.is_empty());
    let described = description.map(|text| if is_switch { switch_name(text) } else { text.to_owned() });
    node.name = mapped.or(saved).or(described).unwrap_or_else(|| mark(&node));
    node
}

/// What tells a node from others of its name, spelt as the tools take it.
fn mark(node: &Node) -> String {
    match (node.guid.or(node.port_guid), node.lid) {
        (Some(guid), _) => format!("{:#018x}", guid.0),
        (None, Some(lid)) => format!("{lid:#06x}"),
        (None, None) => "(none)".into(),
    }
}

/// The result is sorted, so that it does not depend on the order of the files.
pub(super) fn named(wiring: Wiring, map: &HashMap<Guid, String>) -> Topology {
    let mut nodes = wiring.nodes.into_iter().map(|draft| finished(draft, map)).collect_vec();
    let wanted = nodes.iter().counts_by(|node| (node.name.clone(), node.port));
    let mut taken = HashSet::new();
    for node in nodes.iter_mut().sorted_by_key(|node| node.port.is_some()) {
        let is_a_switchs = node.port.is_some() && wanted.contains_key(&(node.name.clone(), None));
        if is_a_switchs || wanted[&(node.name.clone(), node.port)] > 1 {
            node.name = format!("{} ({})", node.name, mark(node));
        }
        while taken.contains(&(node.name.clone(), None)) || !taken.insert((node.name.clone(), node.port)) {
            node.name = format!("{} ({})", node.name, taken.len());
        }
    }

    let rank = |(place, port): (usize, u8)| (nodes[place].port.is_some(), &nodes[place].name, port);
    let once = wiring.cables.into_iter().filter(|(near, (far, _))| rank(*near) < rank(*far));
    let cables = once.map(|(near, (far, rate))| Cable {
        ends: [near, far].map(|(place, port)| CableEnd { node: nodes[place].name.clone(), port }),
        lanes: rate.lanes,
        speed: rate.speed,
    });
    let cables = cables.sorted().collect();
    nodes.sort_by(|a, b| (&a.name, a.port).cmp(&(&b.name, b.port)));
    let (adapters, switches) = nodes.into_iter().partition(|node| node.port.is_some());
    Topology { switches, adapters, cables, ..Topology::default() }
}
