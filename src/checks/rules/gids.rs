//! RoCE's addresses.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Rule, rule};
use crate::base::text::shell_word;
use crate::checks::builder::Notes;
use crate::checks::fleet::Fleet;
use crate::checks::link::{Fabric, Link, source};
use crate::checks::needs::Need;
use crate::checks::outliers::{Tie, odd_ports};
use crate::checks::traffic::{self, ByPort};
use crate::model::Severity::{Error, Info, Warning};
use crate::model::{FindingId, Gid, GidType, Phase, Row, Status};

pub(super) const RULES: &[Rule] = &[
    rule(FindingId::RoceNoUsableGid, &[Need::Gids], no_usable_gid),
    rule(FindingId::RoceGidTypeMismatch, &[Need::Peer, Need::Gids], gid_type_mismatch),
    rule(FindingId::RocePeerUnreachable, &[], peer_unreachable),
    rule(FindingId::RoceArpFlux, &[], arp_flux),
];

fn routable<'a>(link: Link<'a>) -> impl Iterator<Item = &'a Gid> {
    link.port.gids.iter().filter(|gid| gid.is_routable())
}

fn no_usable_gid<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    // An empty table is a fact only where it was read on the host; a copy may just lack it.
    let was_read = |link: &Link| !link.port.gids.is_empty() || link.adapter.uverbs.is_some();
    let bare: Vec<_> =
        fleet.on(Fabric::Roce).filter(was_read).filter(|&link| routable(link).next().is_none()).collect();
    if bare.is_empty() {
        return;
    }
    let has_address = |link: Link| Some(routable(link).next().is_some());
    let odd = odd_ports(fleet.on(Fabric::Roce).filter(was_read), |_| (), has_address, Tie::Higher);
    let odd: BTreeSet<_> = odd.iter().map(|odd| (&odd.link.host.name, odd.link.device())).collect();
    let partners = traffic::partners(fleet.run);
    for link in bare {
        let is_empty = link.port.gids.is_empty();
        let is_spare =
            Link::all_of(link.host).any(|other| other.may_be_up() && routable(other).next().is_some());
        let is_odd = odd.contains(&(&link.host.name, link.device()));
        // Link-local GIDs work on one flat segment, if every end uses them.
        let is_harmless = partners.get(link).is_some() || (!is_odd && (is_spare || !is_empty));
        let seen = if is_empty { "no GID" } else { "only link-local GIDs" };
        notes
            .add(if is_harmless { Info } else { Error }, link, format!("the RoCE port has {seen}"))
            .saw(seen, link.file("gids"), "one made from an IP address")
            .fix(format!(
                "Give the interface an address: `ip addr add ADDRESS/LENGTH dev {}`. \
                 A container needs an interface of this card.",
                shell_word(link.interface())
            ));
    }
}

fn gid_type_mismatch<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    let kinds = |link| {
        let kinds = routable(link).map(|gid| Some((gid.kind?, gid.address.to_ipv4_mapped().is_some())));
        kinds.collect::<Option<BTreeSet<_>>>().filter(|kinds| !kinds.is_empty())
    };
    let named = |kinds: &BTreeSet<(GidType, bool)>| {
        let names = kinds.iter().map(|&(kind, is_ipv4)| {
            format!(
                "RoCE v{} over IPv{}",
                if kind == GidType::V1 { 1 } else { 2 },
                if is_ipv4 { 4 } else { 6 }
            )
        });
        names.collect::<Vec<_>>().join(" and ")
    };
    for odd in odd_ports(fleet.on(Fabric::Roce), |_| (), kinds, Tie::Neither) {
        if odd.seen.is_disjoint(&odd.usual) {
            notes
                .add(Error, odd.link, "the port has no kind of GID in common with its peers")
                .saw(
                    named(&odd.seen),
                    odd.link.file("gid_attrs/types"),
                    format!("{}, {}", named(&odd.usual), odd.as_usual()),
                )
                .fix(
                    "Give both ends an address of the same IP version. If their RoCE \
                     versions differ, keep these adapters in separate jobs.",
                );
        }
    }
    let has_v2 = |kinds: &BTreeSet<(GidType, bool)>| kinds.iter().any(|(kind, _)| *kind != GidType::V1);
    let ports: Vec<_> = fleet.on(Fabric::Roce).filter_map(|link| Some((link, kinds(link)?))).collect();
    let v2_kinds: BTreeSet<_> = ports.iter().map(|(_, kinds)| kinds).filter(|kinds| has_v2(kinds)).collect();
    for (link, own) in
        ports.iter().filter(|(_, own)| !has_v2(own) && v2_kinds.iter().any(|other| !own.is_disjoint(other)))
    {
        notes
            .add(Warning, *link, "the port has only RoCE v1, and libraries select v2 on its peers")
            .saw(named(own), link.file("gid_attrs/types"), "RoCE v2 too")
            .fix("Enable RoCE v2 on this adapter, or select each host's own index of a RoCE v1 GID for the job.");
    }
}

/// The kernel looks up the peer's MAC address on the way to RTR, and fails with one of these.
fn is_unresolved(row: &Row) -> bool {
    const SIGNS: [&str; 3] = ["ETIMEDOUT", "ENETUNREACH", "address did not resolve"];
    (row.status, row.phase) == (Status::SetupFailed, Phase::Survey)
        && row
            .error
            .as_ref()
            .is_some_and(|error| error.contains("RTR") && SIGNS.iter().any(|sign| error.contains(sign)))
}

fn peer_unreachable<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    if !fleet.run.rows.iter().any(is_unresolved) {
        return;
    }
    let failed = fleet.run.rows.iter().filter(|row| is_unresolved(row));
    let lost = ByPort::gather(failed, |_, hosts: &mut BTreeSet<&str>, far| _ = hosts.insert(&far.host));
    let partners = traffic::partners(fleet.run);
    let ends: Vec<_> = fleet.on(Fabric::Roce).filter_map(|link| Some((link, lost.get(link)?))).collect();
    let isolated = ends.iter().filter(|(link, _)| partners.get(*link).is_none());
    let isolated: BTreeSet<_> = isolated.map(|(link, _)| link.host.name.as_str()).collect();
    for (link, peers) in ends {
        // A port that works with others is not to blame for a peer that works with none.
        let is_isolated = isolated.contains(link.host.name.as_str());
        if let Some(peer) = peers.iter().find(|peer| is_isolated || !isolated.contains(*peer)) {
            notes
                .add(Error, link, "a peer's IP address cannot be resolved or routed to")
                .saw(
                    format!("no way to {peer}"),
                    "the error of ibv_modify_qp",
                    "an answer to ARP or neighbour discovery",
                )
                .fix(format!(
                    "Compare address, VLAN and routes on both ends, and test with `ping -I {} PEER_ADDRESS`.",
                    shell_word(link.interface())
                ));
        }
    }
}

fn arp_flux<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for member in &fleet.members {
        let roce = member.in_use.iter().filter(|link| link.fabric() == Fabric::Roce && link.is_hardware());
        // A table of GIDs has addresses and no masks.
        let unmasked = roce.clone().filter(|link| !link.host.system.from_sysfs && link.port.state.is_none());
        let prefixes =
            unmasked.filter_map(|link| link.port.gids.iter().find_map(|gid| gid.address.to_ipv4_mapped()));
        if !prefixes.map(|address| address.to_bits() >> 8).all_unique() {
            notes
                .add(Info, member.host, "several RoCE ports seem to be in one subnet, where they answer ARP for each other")
                .saw("addresses that differ only in their last byte", "the table of GIDs", "a subnet for each port")
                .fix("See the masks with `ip -br address`. In one subnet, set arp_ignore to 2 and add a routing rule for each address.");
        }
        let netdevs = roce.filter_map(|link| link.port.netdev.as_ref());
        let open: Vec<_> =
            netdevs.filter(|netdev| netdev.master.is_none() && netdev.arp_ignore == Some(0)).collect();
        let mut pairs =
            open.iter().flat_map(|a| open.iter().filter(|b| a.name < b.name).map(move |b| (a, b)));
        let shared = pairs
            .find_map(|(a, b)| Some((a, b, a.subnets.iter().find(|subnet| b.subnets.contains(subnet))?)));
        if let Some((a, b, subnet)) = shared {
            let seen = format!("arp_ignore is 0, and {} and {} are both in {subnet}", a.name, b.name);
            notes
                .add(Warning, member.host, "two RoCE interfaces in one subnet answer ARP for each other")
                .saw(seen, source(member.host, "/proc/sys/net/ipv4/conf"), "arp_ignore 1 or 2")
                .fix(
                    "Give each port its own subnet, or run `sysctl -w net.ipv4.conf.all.arp_ignore=2 \
                     net.ipv4.conf.all.arp_announce=2` and add a routing rule for each source address.",
                );
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::checks::testing::*;

    fn unaddressed(port: &mut Port) {
        port.gids.retain(|gid| !gid.is_routable());
    }

    #[test]
    fn a_port_needs_an_address_if_its_peers_have_one() {
        roce(3).port(2, unaddressed).finds(["error roce-no-usable-gid n2"]);
        roce(1).ports(|port| port.gids.clear()).finds(["error roce-no-usable-gid n1"]);
        roce(3).ports(unaddressed).finds(["info roce-no-usable-gid n[1-3]"]);
        roce(1).ports(|port| port.gids.clear()).adapters(|adapter| adapter.uverbs = None).finds([]);
    }

    #[test]
    fn ends_need_one_kind_of_gid_in_common() {
        let only = |kind| move |port: &mut Port| port.gids.retain(|gid| gid.kind == Some(kind));
        roce(3).port(2, only(GidType::V2)).finds([]);
        let apart = roce(3).port(1, only(GidType::V2)).port(3, only(GidType::V2)).port(2, only(GidType::V1));
        apart.finds(["error roce-gid-type-mismatch n2"]);
    }

    #[test]
    fn an_unresolved_peer_is_blamed_on_the_end_that_reaches_nobody() {
        let failing = |error| roce(3).bandwidth(1, 3, 90.0).failure(1, 2, error).failure(3, 2, error);
        failing("the move to RTR failed: ETIMEDOUT").finds(["error roce-peer-unreachable n2"]);
        failing("ibv_reg_mr failed: ENOMEM").finds([]);
    }

    #[test]
    fn ports_in_one_subnet_must_not_answer_for_each_other() {
        let shared = |arp_ignore| {
            move |port: &mut Port| {
                netdev(port).subnets = vec!["192.0.2.0/24".into()];
                netdev(port).arp_ignore = Some(arp_ignore);
            }
        };
        roce(1).rails(2).ports(shared(0)).finds(["warning roce-arp-flux n1"]);
        roce(1).rails(2).ports(shared(2)).finds([]);
        roce(1).rails(2).ports(shared(0)).ports(|port| netdev(port).master = Some("bond0".into())).finds([]);
    }
}
