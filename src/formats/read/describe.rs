//! One adapter from what several pasted tools say of it.

use std::collections::HashSet;

use itertools::Itertools;

use super::merge::complete;
use crate::model::{Adapter, Host, Port, PortState};

/// Adds a later description. Where the two disagree, it gives the sentence that says what counts.
pub(crate) fn update(known: &mut Adapter, mut later: Adapter) -> Option<String> {
    fn differ<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
        one.zip(other).is_some_and(|(one, other)| one != other)
    }
    for port in &mut later.ports {
        if let Some(same) = known.ports.iter_mut().find(|same| same.port == port.port) {
            merge_readings(same, port);
        }
    }
    let disputed = shared_ports(known, &later).find_map(|(one, other)| {
        let facts = [
            ("state", differ(one.state, other.state)),
            ("rate", differ(one.rate_gbps, other.rate_gbps)),
            ("MTU", differ(one.active_mtu, other.active_mtu)),
        ];
        facts.into_iter().find(|fact| fact.1).map(|fact| fact.0)
    });
    let disputed = disputed.or(differ(known.pcie.current, later.pcie.current).then_some("PCIe link"));
    if disputed.is_some() {
        std::mem::swap(known, &mut later);
    }
    complete(known, later);
    known.ports.sort_by_key(|port| port.port);
    let mut rule = "the later one counts";
    // Old drivers print rates that no link has.
    for port in known.ports.iter_mut().filter(|_| disputed == Some("rate")) {
        if let Some((lanes, speed)) = port.lanes.zip(port.speed) {
            (port.rate_gbps, rule) =
                (Some(f64::from(lanes) * speed.nominal_gbps()), "width times speed counts");
        }
    }
    let has_decreased =
        |port: &Port| port.counters_after.keys().any(|name| port.get_counter_delta(name).is_none());
    let reset = known.ports.iter().any(has_decreased).then(|| {
        format!(
            "some counters of {} decreased, and are left out; give the earlier reading first.",
            known.name
        )
    });
    disputed.map(|what| format!("two listings disagree on the {what} of {}; {rule}.", known.name)).or(reset)
}

/// Gives both listings of one port the readings of both. A counter's earlier value is its first reading.
fn merge_readings(earlier: &mut Port, later: &mut Port) {
    for (name, value) in
        std::mem::take(&mut later.counters).into_iter().chain(std::mem::take(&mut later.counters_after))
    {
        let reading = if earlier.counters.contains_key(&name) {
            &mut earlier.counters_after
        } else {
            &mut earlier.counters
        };
        reading.insert(name, value);
    }
    earlier.phy.update(std::mem::take(&mut later.phy));
    let states = [earlier.state, later.state];
    earlier.has_changed_state |= later.has_changed_state
        || (states.contains(&Some(PortState::Down)) && states.contains(&Some(PortState::Active)));
    (later.counters, later.counters_after) = (earlier.counters.clone(), earlier.counters_after.clone());
    (later.phy, later.has_changed_state) = (earlier.phy.clone(), earlier.has_changed_state);
}

/// Gives what `ethtool` printed for an interface to the port that has this interface.
pub(super) fn join_interfaces(host: &mut Host) {
    let has_interface =
        |port: &Port, name: &str| port.netdev.as_ref().is_some_and(|netdev| netdev.name == name);
    let is_interface = |adapter: &mut Adapter| {
        adapter.ports.iter().any(|port| port.state.is_none() && has_interface(port, &adapter.name))
    };
    for mut interface in host.adapters.extract_if(.., is_interface).collect_vec() {
        let mut ports = host.adapters.iter_mut().flat_map(|adapter| &mut adapter.ports);
        match ports.find(|port| has_interface(port, &interface.name)) {
            Some(port) => merge_readings(port, &mut interface.ports[0]),
            None => host.adapters.push(interface),
        }
    }
}

pub(crate) fn shared_ports<'a>(
    one: &'a Adapter,
    other: &'a Adapter,
) -> impl Iterator<Item = (&'a Port, &'a Port)> {
    one.ports.iter().filter_map(|port| Some((port, other.ports.iter().find(|same| same.port == port.port)?)))
}

/// Gives each card of `lspci` to the adapter that it is. One that could be several stays an adapter of its own.
pub(super) fn join_cards(host: &mut Host) {
    if !host.adapters.iter().any(Adapter::is_bare_adapter) {
        return;
    }
    let (mut cards, mut adapters): (Vec<_>, Vec<_>) =
        host.adapters.drain(..).partition(Adapter::is_bare_adapter);
    cards.sort_by(|a, b| a.name.cmp(&b.name));
    cards.retain(|card| {
        let named = adapters.iter_mut().find(|adapter| is_named_after(adapter, card));
        named.map(|adapter| fit(adapter, card)).is_none()
    });
    for model in cards.iter().map(|card| (card.vendor.clone(), card.model.clone())).unique().collect_vec() {
        let is_alike = |card: &Adapter| (&card.vendor, &card.model) == (&model.0, &model.1);
        let alike = cards.iter().filter(|card| is_alike(card)).collect_vec();
        let may_be = |adapter: &&mut Adapter| {
            let agree = |one: &Option<String>, other: &Option<String>| {
                one.is_none() || other.is_none() || one == other
            };
            adapter.pcie.current.is_none()
                && !adapter.is_software()
                && !adapter.virtual_function
                && agree(&adapter.vendor, &model.0)
                && agree(&adapter.model, &model.1)
        };
        // The kernel numbers the devices of a driver in the order of their addresses.
        let own = adapters
            .iter_mut()
            .filter(may_be)
            .sorted_by_key(|it| (it.name.len(), it.name.clone()))
            .collect_vec();
        let guids: HashSet<_> = own.iter().map(|adapter| adapter.system_guid).collect();
        let is_one_card = (own.len() == 1 || (guids.len() == 1 && !guids.contains(&None)))
            && alike.iter().map(|card| card.name.split('.').next()).all_equal();
        if own.len() == alike.len() || is_one_card {
            own.into_iter().zip(alike.iter().cycle()).for_each(|(adapter, card)| fit(adapter, card));
            cards.retain(|card| !is_alike(card));
        }
    }
    host.adapters = adapters.into_iter().chain(cards).collect();
}

/// udev names the device at `0000:3b:00.1` `ibp59s0f1` or `rocep59s0f1`.
fn is_named_after(adapter: &Adapter, card: &Adapter) -> bool {
    let numbers = card.name.split([':', '.']).filter_map(|part| u32::from_str_radix(part, 16).ok());
    let Some((_, bus, slot, function)) = numbers.collect_tuple() else { return false };
    let stem = format!("p{bus}s{slot}");
    adapter.name.ends_with(&format!("{stem}f{function}")) || (function == 0 && adapter.name.ends_with(&stem))
}

fn fit(adapter: &mut Adapter, card: &Adapter) {
    complete(adapter, card.clone());
}
