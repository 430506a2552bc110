//! Which of a RoCE port's GIDs can be routed, and whether one index serves many ports.

use super::fleet::Fleet;
use super::link::{Fabric, Link};
use super::traffic::ByPort;
use crate::model::{Gid, GidType, Row};

fn is_good(gid: &Gid) -> bool {
    gid.is_routable() && gid.kind == Some(GidType::V2)
}

impl<'a> Link<'a> {
    pub(super) fn gid(self, index: u16) -> Option<&'a Gid> {
        self.port.gids.iter().find(|gid| gid.index == index)
    }

    pub(super) fn has_good_gid_at(self, index: u16) -> bool {
        self.gid(index).is_some_and(is_good)
    }

    /// Of its RoCE v2 addresses: those of IPv4, or else of IPv6.
    pub(super) fn best_indexes(self) -> impl Iterator<Item = u16> + Clone + use<'a> {
        let good = self.port.gids.iter().filter(|gid| is_good(gid));
        let is_ipv4 = |gid: &Gid| gid.address.to_ipv4_mapped().is_some();
        let has_ipv4 = good.clone().any(is_ipv4);
        good.filter(move |gid| is_ipv4(gid) == has_ipv4).map(|gid| gid.index)
    }

    /// Such as `index 0 holds a link-local GID`.
    pub(super) fn gid_content(self, index: u16) -> String {
        let content = match self.gid(index) {
            None => "is empty",
            Some(gid) if is_good(gid) => "holds another RoCE v2 address",
            Some(gid) if gid.is_routable() => "holds a RoCE v1 GID",
            Some(_) => "holds a link-local GID",
        };
        format!("index {index} {content}")
    }
}

impl<'a> Fleet<'a> {
    /// The rails that have a RoCE v2 address.
    pub fn addressed_rails(&self) -> impl Iterator<Item = Link<'a>> {
        let rails = self.members.iter().flat_map(|member| member.rails.iter().copied());
        rails.filter(|link| link.fabric() == Fabric::Roce && link.best_indexes().next().is_some())
    }

    /// The indexes that hold such an address on all of them.
    pub fn common_indexes(&self) -> Vec<u16> {
        let first = self.addressed_rails().take(1).flat_map(Link::best_indexes);
        // A port with only a RoCE v1 address takes part too, and has none of these indexes.
        let rails = || self.members.iter().flat_map(|member| member.rails.iter().copied());
        let in_use = || {
            rails()
                .filter(|link| link.fabric() == Fabric::Roce && link.port.gids.iter().any(Gid::is_routable))
        };
        first.filter(|&index| in_use().all(|link| link.best_indexes().any(|own| own == index))).collect()
    }
}

/// The index that each port used in the first of these rows.
pub(super) fn indexes_used<'a>(rows: impl Iterator<Item = &'a Row>) -> ByPort<'a, Option<u16>> {
    ByPort::gather(
        rows.filter(|row| row.settings.gid_index != [None; 2]),
        |row, index: &mut Option<u16>, far| {
            *index = index.or(row.settings.gid_index[usize::from(std::ptr::eq(far, &*row.source))]);
        },
    )
}
