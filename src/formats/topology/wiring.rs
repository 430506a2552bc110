//! The nodes and cables of all files as one fabric, before the nodes have names.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::listing::{Key, Line, Listing, Rate, Sighting};
use crate::model::topology::Node;

/// A place in `Wiring::nodes`, and a port.
pub(super) type End = (usize, u8);

/// No adapter has more.
const MAX_ADAPTER_PORTS: u8 = 4;

pub(super) struct Draft {
    pub node: Node,
    pub port: u8,
    stated_kind: Option<bool>,
    has_several_ports: bool,
    /// Some file lists all of its ports.
    pub is_whole: bool,
}

impl Draft {
    /// Where no file says, a switch is known by its ports, which all share its GUID and LID.
    pub fn is_switch(&self) -> bool {
        let is_managed = self.node.description.as_ref().is_some_and(|text| text.starts_with("MF0;"));
        self.stated_kind.unwrap_or(self.has_several_ports || self.port > MAX_ADAPTER_PORTS || is_managed)
    }
}

#[derive(Default)]
pub(super) struct Wiring {
    pub nodes: Vec<Draft>,
    places: HashMap<Key, usize>,
    /// Each cable from both of its ends.
    pub cables: HashMap<End, (End, Rate)>,
    /// The file in hand has contradicted what was known.
    has_changed: bool,
}

/// Plain `iblinkinfo` gives a far end only this.
type Address = (Option<u16>, Option<String>);

impl Wiring {
    pub fn of(listings: Vec<Listing>, notes: &mut Vec<String>) -> Self {
        let (mut wiring, mut loose) = (Self::default(), Vec::new());
        for listing in listings.into_iter().filter(|listing| !listing.is_empty()) {
            let (source, had_cables) = (listing.source.clone(), !wiring.cables.is_empty());
            wiring.has_changed = false;
            if !wiring.add(listing, &mut loose) {
                notes.push(format!(
                    "{source} is cut off or damaged, or shows only a part of the fabric. The cables that it lists are used; \
                     save all of the output to have every switch checked."
                ));
            }
            if had_cables && wiring.has_changed {
                notes.push(format!(
                    "{source} differs from an earlier file in its cables, rates or LIDs, so one of them is stale. The \
                     later file counts."
                ));
            }
        }
        let addresses = wiring.addresses(0..wiring.nodes.len());
        for (near, far, rate) in loose {
            if !wiring.cables.contains_key(&near) {
                let address = (far.node.lid, far.node.description.clone());
                let own =
                    far.node.lid.map_or(Key::Beyond(near.0, near.1), |lid| Key::Lid(lid, address.1.clone()));
                let port = far.port;
                let place = addresses.get(&address).copied().unwrap_or_else(|| wiring.note_as(own, far));
                wiring.connect(near, (place, port), rate);
            }
        }
        wiring
    }

    /// Whether the listing is whole. Cables whose far end it does not identify are put in `loose`.
    fn add(&mut self, listing: Listing, loose: &mut Vec<(End, Sighting, Rate)>) -> bool {
        let mut headed = Vec::new();
        for node in listing.nodes {
            let is_whole = listing.is_saved && !node.node.partly_known;
            let Some(place) = self.note(node) else { continue };
            self.nodes[place].is_whole |= is_whole;
            headed.push(place);
        }
        let noted = |Line { near, far }| {
            let port = near.port;
            Some(((self.note(near)?, port), far))
        };
        let lines = listing.lines.into_iter().filter_map(noted).collect_vec();
        let listed: HashSet<End> = lines.iter().map(|(near, _)| *near).collect();
        let last = lines.last().map(|(near, _)| near.0);
        let addresses = self.addresses(listed.iter().map(|end| end.0).unique());

        let (mut reached, mut unknown) = (HashSet::new(), Vec::new());
        for (near, far) in lines {
            let Some((far, rate)) = far else {
                self.unplug(near);
                continue;
            };
            let place = match far.key() {
                Some(key) => Some(self.note_as(key, far.clone())),
                None => addresses.get(&(far.node.lid, far.node.description.clone())).copied(),
            };
            match place {
                Some(place) => {
                    reached.insert((place, far.port));
                    self.connect(near, (place, far.port), rate);
                }
                None => unknown.push((near, far, rate)),
            }
        }
        // A whole dump lists every cable from both ends.
        let lacking: HashSet<usize> = reached.difference(&listed).map(|end| end.0).collect();
        let is_whole = lacking.is_empty()
            && !listing.is_damaged
            && unknown.iter().all(|(near, ..)| reached.contains(near))
            && headed.last().is_none_or(|place| listed.iter().any(|end| end.0 == *place));
        // What did not answer may be a switch, so its neighbour may have one more uplink than is listed.
        let unsure: HashSet<usize> =
            listing.unanswered.into_iter().filter_map(|near| self.note(near)).collect();
        let is_sure = |end: &&End| !listing.is_saved && !listing.is_damaged && !unsure.contains(&end.0);
        for (place, _) in listed.iter().filter(is_sure) {
            self.nodes[*place].is_whole |= is_whole || !(lacking.contains(place) || Some(*place) == last);
        }
        loose.extend(unknown);
        is_whole || listing.is_saved
    }

    /// Leaves out an address that several nodes have.
    fn addresses(&self, places: impl Iterator<Item = usize>) -> HashMap<Address, usize> {
        let address =
            |place: &usize| (self.nodes[*place].node.lid, self.nodes[*place].node.description.clone());
        let groups = places.into_group_map_by(address).into_iter();
        groups
            .filter_map(|(address, places)| Some((address, places.into_iter().exactly_one().ok()?)))
            .collect()
    }

    pub fn find(&self, key: &Key) -> Option<usize> {
        self.places.get(key).copied()
    }

    /// Adds a node, or adds to what is known of it.
    pub fn note(&mut self, sighting: Sighting) -> Option<usize> {
        Some(self.note_as(sighting.key()?, sighting))
    }

    fn note_as(&mut self, key: Key, Sighting { node, port, is_switch }: Sighting) -> usize {
        let place = *self.places.entry(key).or_insert(self.nodes.len());
        let Some(draft) = self.nodes.get_mut(place) else {
            self.nodes.push(Draft {
                node,
                port,
                stated_kind: is_switch,
                has_several_ports: false,
                is_whole: false,
            });
            return place;
        };
        draft.stated_kind = draft.stated_kind.or(is_switch);
        draft.has_several_ports |= port != draft.port;
        let known = &mut draft.node;
        self.has_changed |= known.lid.zip(node.lid).is_some_and(|(old, new)| old != new);
        known.guid = node.guid.or(known.guid);
        known.lid = node.lid.or(known.lid);
        known.device_id = node.device_id.or(known.device_id);
        known.description = node.description.or(known.description.take());
        known.counters.extend(node.counters);
        known.phy.extend(node.phy);
        known.data_counters.extend(node.data_counters);
        if !node.name.is_empty() {
            known.name = node.name;
        }
        if !node.table.is_empty() {
            known.table = node.table;
        }
        place
    }

    fn connect(&mut self, near: End, far: End, mut rate: Rate) {
        match self.cables.get(&near).copied() {
            Some((known, old)) if known == far => {
                rate = rate.or(old);
                self.has_changed |= old.or(rate) != rate;
            }
            _ if near == far => return,
            _ => [near, far].into_iter().for_each(|end| self.unplug(end)),
        }
        self.cables.extend([(near, (far, rate)), (far, (near, rate))]);
    }

    fn unplug(&mut self, end: End) {
        if let Some((far, _)) = self.cables.remove(&end) {
            self.cables.remove(&far);
            self.has_changed = true;
        }
    }

    /// Whether cables join all of the cabled switches.
    pub fn is_one_fabric(&self) -> bool {
        let neighbours = self.cables.iter().map(|(near, (far, _))| (near.0, far.0)).into_group_map();
        let mut open = neighbours.keys().copied().take(1).collect_vec();
        let mut seen: HashSet<usize> = open.iter().copied().collect();
        while let Some(place) = open.pop() {
            open.extend(neighbours[&place].iter().filter(|next| seen.insert(**next)));
        }
        seen.len() == neighbours.len()
    }
}
