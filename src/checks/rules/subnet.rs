//! InfiniBand's subnets and addresses.

use std::collections::HashSet;

use super::{Rule, rule};
use crate::base::groups::{distinct, grouped};
use crate::base::prose::host_list;
use crate::base::text::shell_word;
use crate::checks::builder::Notes;
use crate::checks::fleet::Fleet;
use crate::checks::link::{Fabric, Link};
use crate::checks::needs::Need;
use crate::checks::outliers::{Odd, Tie, odd_ports};
use crate::checks::traffic;
use crate::model::Severity::{Error, Info};
use crate::model::{FindingId, Guid};

pub(super) const RULES: &[Rule] = &[
    rule(FindingId::DifferentSubnets, &[Need::Peer, Need::Subnet], different_subnets),
    rule(FindingId::DefaultPrefixOnTwoFabrics, &[Need::Subnet], default_prefix_on_two_fabrics),
    rule(FindingId::DuplicateLidOrGuid, &[Need::Peer, Need::Subnet], duplicate_lid_or_guid),
];

const DEFAULT_PREFIX: u64 = 0xfe80 << 48;

fn prefix(link: Link) -> Option<u64> {
    link.port.gids.first().map(|gid| (gid.address.to_bits() >> 64) as u64)
}

fn manager(link: Link) -> Option<u64> {
    link.port.sm_lid.filter(|&lid| lid != 0).map(u64::from)
}

/// Drops the ports whose traffic did reach a host of the other kind, as through a router or after a failover.
fn cut_off<'a, V: Eq + std::hash::Hash + Clone>(fleet: &Fleet<'a>, odd: Vec<Odd<'a, V>>) -> Vec<Odd<'a, V>> {
    if odd.is_empty() {
        return odd;
    }
    let partners = traffic::partners(fleet.run);
    let alike: HashSet<_> = odd.iter().map(|odd| (odd.link.host.name.as_str(), odd.seen.clone())).collect();
    let crossed = |odd: &Odd<V>| {
        let mut hosts = partners.get(odd.link).into_iter().flatten();
        hosts.any(|&host| !alike.contains(&(host, odd.seen.clone())))
    };
    odd.into_iter().filter(|odd| !crossed(odd)).collect()
}

fn strays<'a>(fleet: &Fleet<'a>, value: fn(Link) -> Option<u64>) -> Vec<Odd<'a, u64>> {
    cut_off(fleet, odd_ports(fleet.on(Fabric::InfiniBand), |_| (), value, Tie::Neither))
}

fn different_subnets<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    let by_manager = strays(fleet, manager).into_iter().map(|odd| {
        (format!("the manager has LID {}", odd.seen), "sm_lid", format!("LID {}", odd.usual), odd)
    });
    let by_prefix = strays(fleet, prefix)
        .into_iter()
        .map(|odd| (format!("the prefix is {}", Guid(odd.seen)), "gids/0", Guid(odd.usual).to_string(), odd));
    for (seen, file, usual, odd) in by_manager.chain(by_prefix) {
        notes
            .add(Error, odd.link, "the port is in another subnet than its peers")
            .saw(seen, odd.link.file(file), format!("{usual}, {}", odd.as_usual()))
            .fix(format!(
                "Compare `sminfo -C {} -P {}` on both sides. Move the cable to the right \
                 fabric, or repair the link between the switches.",
                shell_word(&odd.link.adapter.name),
                odd.link.port.port
            ));
    }
}

fn default_prefix_on_two_fabrics<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    // A stray cable is the cause there, and has its own finding.
    let strays: HashSet<_> = strays(fleet, manager).iter().map(|odd| &odd.link.host.name).collect();
    for member in fleet.members.iter().filter(|member| !strays.contains(&member.host.name)) {
        let is_default =
            |link: &Link| link.fabric() == Fabric::InfiniBand && prefix(*link) == Some(DEFAULT_PREFIX);
        let links: Vec<_> =
            member.active().filter(is_default).filter(|&link| manager(link).is_some()).collect();
        if let Some(other) = links.iter().find(|&&link| manager(link) != manager(links[0])) {
            let seen = format!(
                "{} and {} have different managers and one prefix",
                links[0].device(),
                other.device()
            );
            notes
                .add(Info, member.host, "two separate fabrics share the default subnet prefix")
                .saw(seen, other.file("gids/0"), "a prefix for each fabric")
                .remark("MPI then takes them for one, and may pair ports that cannot reach each other.")
                .fix(
                    "Name one fabric's ports in UCX_NET_DEVICES and NCCL_IB_HCA. A job that needs both \
                     also needs a `subnet_prefix` for each in opensm.conf.",
                );
        }
    }
}

fn duplicate_lid_or_guid<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    duplicate_lids(fleet, notes);
    let with_guid =
        fleet.on(Fabric::InfiniBand).filter(|link| link.port.guid.is_some_and(|guid| guid.0 != 0));
    for (guid, links) in grouped(with_guid, |link| link.port.guid.unwrap_or(Guid(0))) {
        // Under one kernel, or in two pastes, it may be one port seen twice.
        if distinct(links.iter().filter_map(|link| link.host.boot_id.as_ref())).len() > 1 {
            for link in links {
                notes
                    .add(Error, link, "a port GUID is in use twice")
                    .saw(guid, link.file("gids/0"), "a GUID of its own")
                    .fix(GUID_FIX);
            }
        }
    }
    let unused = fleet
        .members
        .iter()
        .filter(|member| member.main.is_none())
        .flat_map(|member| Link::all_of(member.host));
    for link in fleet.links().chain(unused).filter(|link| link.lacks_guid()) {
        let what = if link.adapter.virtual_function { "a virtual function" } else { "the port" };
        notes
            .add(Error, link, format!("{what} has no GUID, so no subnet manager can bring it up"))
            .saw(Guid(0), link.file("gids/0"), "a GUID of its own")
            .fix(GUID_FIX);
    }
}

pub(super) const GUID_FIX: &str = "Give each port its own GUID. For a virtual function, on the hypervisor: `ip link \
    set INTERFACE vf NUMBER node_guid GUID port_guid GUID`.";

/// Each rail hands out its own LIDs, so only ports in the same place of like hosts are compared.
fn duplicate_lids<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    let addressed = fleet.members.iter().flat_map(|member| {
        let rails = member.in_use.iter().copied().enumerate();
        rails
            .filter(|(_, link)| link.fabric() == Fabric::InfiniBand && !link.adapter.virtual_function)
            .filter_map(|(rail, link)| {
                let lid = link.port.lid.filter(|lid| (1..0xc000).contains(lid))?;
                let place = (member.in_use.len() > 1).then_some((rail, &link.adapter.pci_address));
                Some(((lid, place, manager(link), prefix(link)), link))
            })
    });
    for ((lid, ..), ports) in grouped(addressed, |(key, _)| *key) {
        if distinct(ports.iter().filter_map(|(_, link)| link.adapter.node_guid)).len() > 1 {
            let hosts = host_list(&ports.iter().map(|(_, link)| &link.host.name).collect::<Vec<_>>());
            for (_, link) in ports {
                notes
                    .add(
                        Error,
                        link,
                        "a LID is in use twice, so the fabric is split or has two master managers",
                    )
                    .saw(format!("LID {lid}, shared by {hosts}"), link.file("lid"), "a LID of its own")
                    .fix("Compare `sminfo` on these hosts, and join them under one master subnet manager.");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::checks::testing::*;

    fn manager(lid: u16) -> impl Fn(&mut Port) {
        move |port| port.sm_lid = Some(lid)
    }

    fn second_fabric(prefix: u16) -> impl Fn(&mut Host) {
        move |host| {
            let port = &mut host.adapters[1].ports[0];
            port.sm_lid = Some(7);
            port.gids[0].address = (port.gids[0].address.to_bits() | u128::from(prefix) << 64).into();
        }
    }

    #[test]
    fn the_minority_is_in_another_subnet() {
        infiniband(3).port(2, manager(9)).finds(["error different-subnets n2"]);
        infiniband(2).port(2, manager(9)).finds(["error different-subnets n[1-2]"]);
        infiniband(2).rails(3).port(2, manager(9)).finds(["error different-subnets n2"]);
    }

    #[test]
    fn rails_and_routed_subnets_are_no_strays() {
        infiniband(3).rails(2).hosts(second_fabric(1)).host(2, |host| host.adapters.reverse()).finds([]);
        infiniband(3).port(2, manager(9)).bandwidth(1, 2, 50.0).finds([]);
    }

    #[test]
    fn two_fabrics_need_two_prefixes() {
        infiniband(1).rails(2).hosts(second_fabric(0)).finds(["info default-prefix-on-two-fabrics n1"]);
        infiniband(1).rails(2).finds([]);
    }

    #[test]
    fn lids_are_unique_within_a_rail_only() {
        let lid = |lid| move |port: &mut Port| port.lid = Some(lid);
        infiniband(3).port(2, lid(1)).finds(["error duplicate-lid-or-guid n[1-2]"]);
        infiniband(3).rails(2).port(2, lid(257)).finds([]);
        infiniband(3).adapters(|adapter| adapter.virtual_function = true).ports(lid(5)).finds([]);
    }

    #[test]
    fn a_guid_may_repeat_only_under_one_kernel() {
        let cloned = || infiniband(2).ports(|port| port.guid = Some(Guid(5)));
        cloned().finds(["error duplicate-lid-or-guid n[1-2]"]);
        cloned().hosts(|host| host.boot_id = Some("one".into())).finds([]);
    }

    #[test]
    fn a_function_without_a_guid_is_told_that_and_nothing_else() {
        for state in [PortState::Down, PortState::Init] {
            let blank = |port: &mut Port| (port.state, port.guid) = (Some(state), Some(Guid(0)));
            let guests = || infiniband(2).adapters(|adapter| adapter.virtual_function = true);
            guests().port(2, blank).finds(["error duplicate-lid-or-guid n2"]).says("no GUID");
        }
    }
}
