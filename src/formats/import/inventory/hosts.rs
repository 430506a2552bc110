//! Gathers a paste's adapters into hosts.

use std::collections::HashMap;

use crate::formats::read::{shared_ports, update};
use crate::model::{Adapter, Host, Port};

/// Hosts in the order met.
#[derive(Default)]
pub(in crate::formats::import) struct Hosts {
    hosts: Vec<Host>,
    /// By the name in the paste: the latest host of that name, and how many there have been.
    places: HashMap<String, (usize, usize)>,
}

/// More than a host has, virtual functions included.
const MAX_ADAPTERS: usize = 1024;
/// A banner multiplies adapters by hosts.
const MAX_COPIES: usize = 1_000_000;

impl Hosts {
    pub fn add(&mut self, names: &[String], adapters: Vec<Adapter>, notes: &mut Vec<String>) {
        // Words such as "on the server" may be about the host that was listed without any.
        let unlabelled = self.places.get("").map(|(place, _)| &self.hosts[*place].adapters);
        let is_listed = |new: &Adapter| {
            let guid = new.node_guid.filter(|guid| guid.0 != 0);
            guid.is_some() && unlabelled.into_iter().flatten().any(|known| known.node_guid == guid)
        };
        let is_role = names.first().is_some_and(|name| name.starts_with('#'));
        let names = if is_role && adapters.iter().any(is_listed) { &[] } else { names };
        let folded = [crate::base::hostlist::fold(names)];
        let names =
            if names.is_empty() || names.len() * adapters.len() > MAX_COPIES { &folded } else { names };
        for name in names {
            notes.extend(adapters.iter().filter_map(|adapter| self.add_one(name, adapter.clone())));
        }
    }

    /// A second tool adds to an adapter. Another GUID under the same name is another host's, `NAME#2`.
    fn add_one(&mut self, name: &str, mut adapter: Adapter) -> Option<String> {
        let is_named = !name.is_empty() && !name.starts_with('#');
        let fits = |host: &Host| {
            host.adapters.len() < MAX_ADAPTERS
                && !host.adapters.iter().any(|known| is_rival(known, &adapter, is_named))
        };
        let place = match self.places.get(name).copied() {
            Some((place, _)) if fits(&self.hosts[place]) => place,
            earlier => {
                let count = earlier.map_or(1, |(_, count)| count + 1);
                self.places.insert(name.to_owned(), (self.hosts.len(), count));
                let name = if count == 1 { name.to_owned() } else { format!("{name}#{count}") };
                self.hosts.push(Host { name, ..Host::default() });
                self.hosts.len() - 1
            }
        };
        let adapters = &mut self.hosts[place].adapters;
        // Two readings of an unnamed link may be of two links, and the later must not replace the earlier.
        let is_unnamed_link = |other: &Adapter| {
            other.name.starts_with(Adapter::UNNAMED) && other.ports.iter().any(|port| !port.phy.is_empty())
        };
        if is_unnamed_link(&adapter)
            && let count @ 1.. = adapters.iter().filter(|known| is_unnamed_link(known)).count()
        {
            adapter.name = format!("{}{}", Adapter::UNNAMED, count + 1);
        }
        match adapters.iter_mut().find(|known| known.name == adapter.name) {
            Some(known) => return update(known, adapter),
            None => adapters.push(adapter),
        }
        None
    }

    /// A lone host needs no role to tell it from others.
    pub fn finish(mut self) -> Vec<Host> {
        if let [only] = &mut self.hosts[..]
            && only.name.starts_with('#')
        {
            only.name.clear();
        }
        self.hosts
    }
}

/// Whether two adapters of one name are two adapters. Without GUIDs, any difference in their ports says so, except that
/// the port of a host that `is_named` can have changed its state.
fn is_rival(one: &Adapter, other: &Adapter, is_named: bool) -> bool {
    if one.name != other.name {
        return false;
    }
    let of_ports = shared_ports(one, other).map(|(a, b)| (a.guid, b.guid));
    let mut guids = [(one.node_guid, other.node_guid)]
        .into_iter()
        .chain(of_ports)
        .filter_map(|(a, b)| a.zip(b))
        .peekable();
    if guids.peek().is_some() {
        return guids.any(|(a, b)| a != b);
    }
    one.pcie.current.zip(other.pcie.current).is_some_and(|(a, b)| a != b)
        || shared_ports(one, other)
            .any(|(a, b)| differ(a, b) || (!is_named && a.state.zip(b.state).is_some_and(|(a, b)| a != b)))
}

fn differ(one: &Port, other: &Port) -> bool {
    let addresses: HashMap<_, _> = one.gids.iter().map(|gid| (gid.index, gid.address)).collect();
    let is_apart = !other.gids.is_empty()
        && !one.gids.is_empty()
        && !other.gids.iter().any(|gid| addresses.get(&gid.index) == Some(&gid.address));
    is_apart || one.lid.zip(other.lid).is_some_and(|(a, b)| a != b)
}
