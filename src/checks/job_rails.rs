//! The ports that a job should use, as against those for storage or management.

use std::collections::HashMap;
use std::hash::Hash;

use super::fleet::Member;
use super::link::{Fabric, Link};
use crate::base::groups::commonest;

type Slot<'a> = ((&'a str, Fabric), &'a str, u8);

fn slot<'a>(link: Link<'a>) -> Slot<'a> {
    (link.class(), link.adapter.pci_address.as_ref().unwrap_or(&link.adapter.name), link.port.port)
}

/// The best that any host has in one slot. A port that is spoiled on a few hosts is a rail all the same.
#[derive(Clone, Copy, Default)]
struct Best {
    gbps: f64,
    has_address: bool,
}

pub(super) fn mark(members: &mut [Member]) {
    let mut best = HashMap::<Slot, Best>::new();
    for link in members.iter().flat_map(Member::active) {
        let known = best.entry(slot(link)).or_default();
        known.gbps = known.gbps.max(link.single_gbps().unwrap_or(0.0));
        known.has_address |= link.port.gids.iter().any(|gid| gid.is_routable());
    }
    let is_alone = members.len() == 1;
    for member in members.iter_mut().filter(|member| member.main.is_some()) {
        let Some(first) = member.favourite else { continue };
        let is_fast = |link: &Link| {
            let is_twin = link.class() == first.class() && link.adapter.board_id == first.adapter.board_id;
            best[&slot(*link)].gbps >= first.single_gbps().unwrap_or(0.0) || (is_alone && is_twin)
        };
        let mut rails: Vec<_> =
            member.active().filter(|link| link.fabric() == first.fabric()).filter(is_fast).collect();
        keep_majority(&mut rails, Link::model);
        if first.fabric().is_managed() {
            keep_majority(&mut rails, |link| link.port.sm_lid);
        } else if rails.iter().any(|&link| best[&slot(link)].has_address) {
            rails.retain(|&link| best[&slot(link)].has_address);
        }
        member.rails = rails;
    }
}

/// Beside four or more alike, a few others that are just as fast are for storage.
fn keep_majority<'a, V: Hash + Ord>(rails: &mut Vec<Link<'a>>, value: impl Fn(Link<'a>) -> V) {
    let majority = commonest(rails.iter().map(|&link| value(link)));
    if let Some((usual, _)) = majority.filter(|&(_, count)| count >= 4 && 2 * count > rails.len()) {
        rails.retain(|&link| value(link) == usual);
    }
}

impl<'a> Member<'a> {
    /// Every port that a library would find and could use, the NVLink bridge's too.
    pub fn offered(&self) -> impl Iterator<Item = Link<'a>> + use<'a> {
        let host = self.host;
        let links = host.ports().map(move |(adapter, port)| Link { host, adapter, port });
        links.filter(|link| link.may_be_up() && link.adapter.is_usable() && !host.is_smi(link.adapter))
    }

    /// Those of them that are no rail.
    pub fn others(&self) -> impl Iterator<Item = Link<'a>> {
        self.offered().filter(|&link| !self.rails.iter().any(|rail| rail.is(link)))
    }

    /// NCCL and UCX choose among such ports. Other fabrics have libraries of their own.
    pub fn is_steered(&self) -> bool {
        self.rails.first().is_some_and(|rail| matches!(rail.fabric(), Fabric::InfiniBand | Fabric::Roce))
    }
}
