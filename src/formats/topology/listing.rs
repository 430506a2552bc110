//! The cables of one file, as its lines give them.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::base::text::printable;
use crate::model::topology::{CableEnd, Node, is_unicast};
use crate::model::{Guid, LaneSpeed, Topology};

/// What tells one node from another across lines and files.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// Of a switch, or of an adapter's port.
    Guid(Guid),
    PortOf(Guid, u8),
    Name(String, Option<u8>),
    Lid(u16, Option<String>),
    /// Whatever is plugged into this port of that node.
    Beyond(usize, u8),
}

/// One mention of a node's port.
#[derive(Clone, Debug, Default)]
pub(super) struct Sighting {
    pub node: Node,
    pub port: u8,
    /// `iblinkinfo -l` does not say.
    pub is_switch: Option<bool>,
}

impl Sighting {
    /// For the tools that give a switch's GUID or an adapter port's in the same column.
    pub fn new(is_switch: Option<bool>, guid: Option<Guid>, description: &str) -> Self {
        let node = Node { port_guid: guid, description: cleaned(description), ..Node::default() };
        Self { node, port: 0, is_switch }
    }

    pub fn at(mut self, lid: &str, port: &str) -> Option<Self> {
        self.node.lid = lid.parse().ok().filter(|lid| is_unicast(*lid)).or(self.node.lid);
        Some(Self { port: port.parse().ok()?, ..self })
    }

    pub fn key(&self) -> Option<Key> {
        let Node { name, guid, port_guid, port, .. } = &self.node;
        let by_node =
            |guid| if self.is_switch == Some(true) { Key::Guid(guid) } else { Key::PortOf(guid, self.port) };
        let by_name = || (!name.is_empty()).then(|| Key::Name(name.clone(), *port));
        port_guid.map(Key::Guid).or(guid.map(by_node)).or_else(by_name)
    }
}

/// A node chooses its own description, so it may hold anything.
pub(super) fn cleaned(text: &str) -> Option<String> {
    Some(printable(&text.split_whitespace().join(" ")).chars().take(200).collect())
        .filter(|it: &String| !it.is_empty())
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Rate {
    pub lanes: Option<u8>,
    pub speed: Option<LaneSpeed>,
}

impl Rate {
    pub fn new(lanes: &str, speed: Option<LaneSpeed>) -> Self {
        Self { lanes: lanes.parse().ok().filter(|lanes| *lanes > 0), speed }
    }

    pub fn or(self, other: Self) -> Self {
        Self { lanes: self.lanes.or(other.lanes), speed: self.speed.or(other.speed) }
    }
}

/// A port, and what is plugged into it if its link is up.
pub(super) struct Line {
    pub near: Sighting,
    pub far: Option<(Sighting, Rate)>,
}

#[derive(Default)]
pub(in crate::formats) struct Listing {
    /// The file's name in notes.
    pub source: String,
    /// Those that have a heading of their own.
    pub(super) nodes: Vec<Sighting>,
    pub(super) lines: Vec<Line>,
    /// Nodes with a link that is up, and whose far end did not answer.
    pub(super) unanswered: Vec<Sighting>,
    /// It comes from a saved run, which lists each cable once and says itself what is missing.
    pub is_saved: bool,
    /// A port's line in the middle could not be read, so any switch may have more cables.
    pub is_damaged: bool,
}

impl Listing {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.lines.is_empty()
    }

    pub fn saved(topology: &Topology) -> Self {
        let sighting = |node: Node| Sighting {
            port: node.port.unwrap_or(0),
            is_switch: Some(node.port.is_none()),
            node,
        };
        let all = || topology.switches.iter().chain(&topology.adapters);
        let by_name: HashMap<_, _> = all().map(|node| ((node.name.as_str(), node.port), node)).collect();
        let end = |CableEnd { node, port }: &CableEnd| {
            let node = by_name.get(&(node.as_str(), None)).or(by_name.get(&(node.as_str(), Some(*port))))?;
            let Node { name, guid, port_guid, .. } = node;
            let bare = Node { guid: *guid, port_guid: *port_guid, port: node.port, ..Node::switch(name) };
            Some(Sighting { port: *port, ..sighting(bare) })
        };
        let lines = topology.cables.iter().filter_map(|cable| {
            let rate = Rate { lanes: cable.lanes, speed: cable.speed };
            Some(Line { near: end(&cable.ends[0])?, far: Some((end(&cable.ends[1])?, rate)) })
        });
        // A switch that is only a name, as from Slurm, must not become a second one beside a dump's.
        let cabled: HashSet<_> =
            topology.cables.iter().flat_map(|it| &it.ends).map(|end| &end.node).collect();
        let is_real = |node: &&Node| node.guid.or(node.port_guid).is_some() || cabled.contains(&node.name);
        let nodes = all().filter(is_real).cloned().map(sighting).collect();
        Self {
            source: "the saved run".into(),
            nodes,
            lines: lines.collect(),
            is_saved: true,
            ..Self::default()
        }
    }
}
