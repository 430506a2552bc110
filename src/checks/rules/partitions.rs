//! InfiniBand's partitions.

use itertools::Itertools;

use super::{Rule, rule};
use crate::base::groups::grouped;
use crate::checks::builder::Notes;
use crate::checks::fleet::Fleet;
use crate::checks::link::{Fabric, Link};
use crate::checks::needs::Need;
use crate::checks::outliers::{Tie, odd_ports};
use crate::checks::traffic;
use crate::model::FindingId;
use crate::model::Severity::{Error, Warning};

pub(super) const RULES: &[Rule] = &[
    rule(FindingId::PkeyNoCommonPartition, &[Need::Peer, Need::Pkeys], pkey_no_common_partition),
    rule(FindingId::PkeyNotAtIndex0, &[Need::Peer, Need::Pkeys], pkey_not_at_index_0),
];

const FULL_MEMBER: u16 = 0x8000;

/// Two ends can talk if they share a partition of which at least one is a full member.
fn can_talk(ours: &[u16], theirs: &[u16]) -> bool {
    let pair =
        |a: u16, b: u16| a & !FULL_MEMBER != 0 && (a ^ b) & !FULL_MEMBER == 0 && (a | b) & FULL_MEMBER != 0;
    ours.iter().any(|&a| theirs.iter().any(|&b| pair(a, b)))
}

struct Clash<'a> {
    link: Link<'a>,
    peer: Link<'a>,
}

/// The ports that cannot talk to the usual host, or to others like themselves, by these of their keys.
fn clashes<'a>(fleet: &Fleet<'a>, keys: fn(&[u16]) -> &[u16]) -> Vec<Clash<'a>> {
    let table =
        |link: Link<'a>| Some(&link.port.pkeys).filter(|table| !table.is_empty()).map(|table| keys(table));
    let mut odd = odd_ports(fleet.on(Fabric::InfiniBand), |_| (), table, Tie::Neither);
    odd.retain(|odd| !can_talk(odd.seen, odd.usual));
    let mut clashes: Vec<_> = odd.iter().map(|odd| Clash { link: odd.link, peer: odd.twin }).collect();
    for (table, links) in grouped(fleet.on(Fabric::InfiniBand), |&link| table(link)) {
        let other = links.iter().find(|link| !std::ptr::eq(link.host, links[0].host));
        if let Some(&other) = other.filter(|_| table.is_some_and(|table| !can_talk(table, table))) {
            let peer = |link: Link| if std::ptr::eq(link.host, other.host) { links[0] } else { other };
            clashes.extend(links.iter().map(|&link| Clash { link, peer: peer(link) }));
        }
    }
    clashes
}

fn keys(link: Link) -> String {
    let filled = link.port.pkeys.iter().enumerate().filter(|(_, key)| *key & !FULL_MEMBER != 0);
    filled.map(|(index, key)| format!("{key:#06x} at index {index}")).join(", ")
}

fn pkey_no_common_partition<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    let clashes = clashes(fleet, |table| table);
    if clashes.is_empty() {
        return;
    }
    let partners = traffic::partners(fleet.run);
    for Clash { link, peer } in clashes {
        if !partners.get(link).is_some_and(|hosts| hosts.contains(peer.host.name.as_str())) {
            notes
                .add(Error, link, "the port shares no usable partition with its peers")
                .saw(keys(link), link.file("pkeys"), format!("a key that pairs with {}", keys(peer)))
                .remark("Two ends need the same low 15 bits, and bit 0x8000 (full member) on at least one.")
                .fix(
                    "Unless they are separated on purpose, make the ports full members of one partition \
                     in partitions.conf, then run `pkill -HUP opensm` on the manager's host.",
                );
        }
    }
}

fn pkey_not_at_index_0<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for Clash { link, peer } in clashes(fleet, |table| &table[..1]) {
        let mut own = link.port.pkeys.iter().enumerate();
        if let Some((index, key)) = own.find(|(_, key)| can_talk(&[**key], &peer.port.pkeys)) {
            notes
                .add(
                    Warning,
                    link,
                    "the first P_Key, which much software assumes, does not pair with the peers' first",
                )
                .saw(
                    keys(link),
                    link.file("pkeys"),
                    format!("a key at index 0 that pairs with {}", keys(peer)),
                )
                .fix(format!(
                    "Name the partition: `export UCX_IB_PKEY={:#06x} \
                     NCCL_IB_PKEY={index}`, and `--pkey_index={index}` for perftest.",
                    key & !FULL_MEMBER
                ));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::checks::testing::*;

    fn pkeys(keys: &'static [u16]) -> impl Fn(&mut Port) {
        move |port| port.pkeys = keys.to_vec()
    }

    #[test]
    fn a_partition_needs_one_full_member() {
        infiniband(3).port(2, pkeys(&[0x8001])).finds(["error pkey-no-common-partition n2"]);
        infiniband(3).ports(pkeys(&[0x7fff])).finds(["error pkey-no-common-partition n[1-3]"]);
        infiniband(3).port(2, pkeys(&[0x7fff])).finds([]);
    }

    #[test]
    fn the_usable_key_should_come_first() {
        let behind = infiniband(2).ports(pkeys(&[0x7fff, 0, 0x8001]));
        behind.finds(["warning pkey-not-at-index-0 n[1-2]"]).says("UCX_IB_PKEY=0x0001 NCCL_IB_PKEY=2");
        infiniband(3).port(2, pkeys(&[0x8001, 0xffff])).finds(["warning pkey-not-at-index-0 n2"]);
        infiniband(2).ports(pkeys(&[0x8001, 0x7fff])).finds([]);
    }
}
