//! The width and speed of the way between the adapter and memory.

use std::collections::HashMap;

use super::{Rule, rule, unreadable};
use crate::base::text::shell_word;
use crate::checks::builder::Notes;
use crate::checks::fleet::Fleet;
use crate::checks::link::{Link, gbps, source};
use crate::checks::needs::Need;
use crate::model::Severity::{self, Error, Info, Warning};
use crate::model::{DeviceLocation, FindingId, PcieLink, Port, PortState};

pub(super) const RULES: &[Rule] = &[
    rule(FindingId::PcieWidthDegraded, &[Need::Pcie], width_degraded),
    rule(FindingId::PcieSpeedDegraded, &[Need::Pcie], speed_degraded),
    rule(FindingId::PcieBelowLinkRate, &[Need::Pcie], below_link_rate),
    rule(FindingId::PcieMaxreadreqSmall, &[Need::PcieConfig], unreadable),
];

/// What packet headers usually leave of a PCIe link.
const USUAL_PAYLOAD: f64 = 0.85;
/// Cards are commonly built with a slot that is about as fast as the port, such as QDR on Gen2 x8.
const BALANCED: f64 = 0.9;

#[derive(Clone, Copy)]
struct Card<'a> {
    link: Link<'a>,
    now: PcieLink,
    best: PcieLink,
    /// Of its fastest port.
    port_gbps: f64,
}

impl Card<'_> {
    fn limits_port(self) -> bool {
        USUAL_PAYLOAD * self.now.data_gbps() < self.port_gbps
    }

    fn reading(self) -> String {
        format!("{} ({}) for a port of {}", self.now, gbps(self.now.data_gbps()), gbps(self.port_gbps))
    }

    fn address(self) -> String {
        shell_word(self.link.adapter.pci_address.as_deref().unwrap_or("ADDRESS"))
    }
}

/// The adapters in use whose PCIe link is real and their own.
fn cards<'a>(fleet: &Fleet<'a>) -> impl Iterator<Item = Card<'a>> {
    let is_real = |link: &Link| !link.host.system.virtual_machine && !link.adapter.virtual_function;
    fleet.cards().filter(is_real).filter(|&link| !is_socket_direct(link)).filter_map(|link| {
        let now = link.adapter.pcie.current?;
        // A bond's members count as the same two ports would by themselves.
        let port_gbps = Link { port: link.adapter.default_port()?, ..link }.single_gbps()?;
        Some(Card { link, now, best: link.adapter.pcie.card_max.unwrap_or(now), port_gbps })
    })
}

/// One card in two slots, each of which carries half.
fn is_socket_direct(link: Link) -> bool {
    let is_other_half = |other: Link| {
        other.adapter.system_guid == link.adapter.system_guid
            && other.adapter.pcie.current == link.adapter.pcie.current
            && !other.shares_card(link)
    };
    link.adapter.system_guid.is_some_and(|guid| guid.0 != 0) && Link::all_of(link.host).any(is_other_half)
}

fn width_degraded<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    note_unrated(fleet, notes, |now, best| {
        (now.lanes < best.lanes).then(|| (Warning, lanes_lost(now, best)))
    });
    for card in cards(fleet).filter(|card| card.now.lanes < card.best.lanes) {
        let narrow_slot = card.link.adapter.pcie.slot_max.is_some_and(|slot| slot.lanes <= card.now.lanes);
        let what = lanes_lost(card.now, card.best);
        notes
            .add(if card.limits_port() { Error } else { Info }, card.link.card(), what)
            .saw(
                card.reading(),
                card.link.adapter_file("device/current_link_width"),
                format!("x{}", card.best.lanes),
            )
            .remark_if((!card.limits_port()).then_some("That is still enough for the port."))
            .fix(if narrow_slot {
                format!(
                    "The slot has no more lanes. Move the card to an x{} slot, \
                     or turn off bifurcation in the BIOS.",
                    card.best.lanes
                )
            } else {
                format!(
                    "Reseat the card and its riser, then look at LnkSta in `lspci -vv -s {}`.",
                    card.address()
                )
            });
    }
}

fn slow_cards<'a>(fleet: &Fleet<'a>) -> Vec<Card<'a>> {
    let mut newest = HashMap::new();
    for card in cards(fleet) {
        let generation = newest.entry(card.link.model()).or_insert(0);
        *generation = card.now.generation.max(*generation);
    }
    let matters = |card: &Card| {
        let lags_twins = card.now.generation < newest[card.link.model()];
        card.now.data_gbps() < card.port_gbps || (card.limits_port() && lags_twins)
    };
    cards(fleet).filter(|card| card.now.generation < card.best.generation).filter(matters).collect()
}

fn speed_degraded<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    // A slot one generation older than its card is common, and often enough.
    note_unrated(fleet, notes, |now, best| match best.generation.saturating_sub(now.generation) {
        0 => None,
        behind => Some((if behind == 1 { Info } else { Warning }, generation_lost(now, best))),
    });
    for card in slow_cards(fleet) {
        let (now, best) = (card.now.generation, card.best.generation);
        let old_slot = card.link.adapter.pcie.slot_max.is_some_and(|slot| slot.generation <= now);
        notes
            .add(Warning, card.link.card(), generation_lost(card.now, card.best))
            .saw(card.reading(), card.link.adapter_file("device/current_link_speed"), format!("Gen{best}"))
            .fix(if old_slot {
                format!(
                    "The slot offers no more. Raise its generation in the BIOS, \
                     or move the card to a Gen{best} slot."
                )
            } else {
                format!(
                    "Reseat the card and its riser, then look at LnkSta in `lspci -vv -s {}` under load.",
                    card.address()
                )
            });
    }
}

fn below_link_rate<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for card in cards(fleet) {
        let Card { link, now, best, port_gbps } = card;
        // On a GPU host, traffic may turn round in the switch and never climb to the CPU.
        let upstream =
            link.adapter.pcie.upstream.as_ref().filter(|(_, above)| {
                link.host.system.gpudirect.is_none() && above.data_gbps() < now.data_gbps()
            });
        let (slowest, file) = match upstream {
            Some((bridge, above)) => (*above, format!("/sys/bus/pci/devices/{bridge}/current_link_*")),
            // A link that trained below the card's best has its own finding.
            None if now != best && card.limits_port() => continue,
            None => (now, link.adapter_file("device/current_link_*")),
        };
        let ports = Link::all_of(link.host).filter(|other| other.port.is_active() && other.shares_card(link));
        let together: f64 =
            ports.filter(|other| other.fabric() == link.fabric()).filter_map(Link::gbps).sum();
        let (severity, whose, needed) = match slowest.data_gbps() / BALANCED {
            enough if enough < port_gbps => (Warning, "the port's", port_gbps),
            enough if enough < together => (Info, "both ports'", together),
            _ => continue,
        };
        let what = format!("PCIe carries {} of {whose} {}", gbps(slowest.data_gbps()), gbps(needed));
        notes
            .add(severity, link.card(), what)
            .saw(slowest, file, format!("at least {}", gbps(needed)))
            .remark_if((severity == Info).then_some("That does not matter if the second port is a spare."))
            .fix(
                "Move the card to a faster slot if it can use one. Otherwise \
                 expect about 85% of the PCIe figure.",
            );
    }
}

/// A card whose ports' rates are not given, as by `lspci` alone. Whether its link holds them back is then unknown.
fn note_unrated<'a>(
    fleet: &Fleet<'a>,
    notes: &mut Notes,
    fault: impl Fn(PcieLink, PcieLink) -> Option<(Severity, String)>,
) {
    let hosts = fleet.run.hosts.iter().filter(|host| !host.system.virtual_machine);
    for (host, card) in hosts.flat_map(|host| host.adapters.iter().map(move |card| (host, card))) {
        let is_unrated = |port: &Port| port.rate_gbps.is_none() && port.state != Some(PortState::Down);
        let Some((now, best)) = card.pcie.current.zip(card.pcie.card_max) else { continue };
        if let Some((severity, what)) = fault(now, best).filter(|_| card.ports.iter().all(is_unrated)) {
            notes
                .add(severity, DeviceLocation { adapter: Some(card.name.clone()), ..host.into() }, what)
                .saw(format!("{now} ({})", gbps(now.data_gbps())), source(host, "/sys/bus/pci/devices"), best)
                .remark("The port's rate is not given; `ibstat` beside this would show whether the link limits it.")
                .fix(format!("Reseat the card and its riser, or move it to a {best} slot."));
        }
    }
}

fn lanes_lost(now: PcieLink, best: PcieLink) -> String {
    format!("the card uses {} of its {} PCIe lanes", now.lanes, best.lanes)
}

fn generation_lost(now: PcieLink, best: PcieLink) -> String {
    format!("the card runs at PCIe Gen{} instead of Gen{}", now.generation, best.generation)
}

#[cfg(test)]
mod tests {
    use crate::checks::testing::*;

    fn trained(generation: u8, lanes: u8) -> impl Fn(&mut Adapter) {
        move |adapter| adapter.pcie.current = Some(PcieLink { generation, lanes })
    }

    #[test]
    fn lost_lanes_are_an_error_if_they_hold_the_port_back() {
        infiniband(3).adapter(2, trained(3, 4)).finds(["error pcie-width-degraded n2"]).names(["n2:mlx4_0"]);
        roce(1)
            .ports(rate("25 Gb/sec (1X EDR)"))
            .adapters(trained(3, 8))
            .finds(["info pcie-width-degraded n1"]);
    }

    #[test]
    fn guests_and_socket_direct_cards_have_no_lanes_to_lose() {
        infiniband(1).adapters(trained(3, 4)).hosts(|host| host.system.virtual_machine = true).finds([]);
        roce(1)
            .rails(2)
            .adapters(trained(3, 8))
            .adapters(|adapter| adapter.system_guid = Some(Guid(9)))
            .finds([]);
    }

    #[test]
    fn an_older_generation_matters_if_it_holds_the_port_back() {
        infiniband(3).adapter(2, trained(2, 8)).finds(["warning pcie-speed-degraded n2"]);
        roce(3).adapters(pcie(4, 16)).adapter(2, trained(3, 16)).finds([]);
        let qdr = || infiniband(3).ports(rate("40 Gb/sec (4X QDR)"));
        qdr().adapter(2, trained(2, 8)).finds(["warning pcie-speed-degraded n2"]);
        qdr().adapters(trained(2, 8)).finds([]);
    }

    #[test]
    fn the_slowest_link_on_the_way_must_carry_the_port() {
        let bridge = |adapter: &mut Adapter| {
            adapter.pcie.upstream = Some(("0000:01:00.0".into(), PcieLink { generation: 3, lanes: 8 }));
        };
        roce(1).adapters(pcie(3, 8)).finds(["warning pcie-below-link-rate n1"]);
        roce(1).adapters(bridge).finds(["warning pcie-below-link-rate n1"]).says("0000:01:00.0");
        infiniband(1).ports(rate("40 Gb/sec (4X QDR)")).adapters(pcie(2, 8)).finds([]);
    }

    #[test]
    fn a_second_port_may_be_a_spare() {
        let both = |adapter: &mut Adapter| adapter.ports.push(Port { port: 2, ..adapter.ports[0].clone() });
        infiniband(1).adapters(both).finds(["info pcie-below-link-rate n1"]);
        roce(1).ports(bond).finds(["info pcie-below-link-rate n1"]);
    }

    #[test]
    fn a_card_without_its_ports_is_judged_by_its_link_alone() {
        let alone = |generation, lanes| {
            roce(1).adapters(|card| card.ports.clear()).adapters(trained(generation, lanes))
        };
        alone(3, 8).finds(["warning pcie-width-degraded n1"]);
        alone(2, 16).finds(["info pcie-speed-degraded n1"]);
        alone(1, 16).finds(["warning pcie-speed-degraded n1"]);
        alone(3, 16).finds([]);
    }
}
