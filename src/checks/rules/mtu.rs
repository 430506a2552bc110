//! Packet sizes.

use std::collections::HashSet;

use super::{Rule, rule};
use crate::base::text::shell_word;
use crate::checks::builder::Notes;
use crate::checks::fleet::Fleet;
use crate::checks::link::{Fabric, Link, source};
use crate::checks::needs::Need;
use crate::checks::outliers::{Tie, odd_ports};
use crate::model::FindingId;
use crate::model::Severity::{Info, Warning};

pub(super) const RULES: &[Rule] = &[
    rule(FindingId::MtuMismatch, &[Need::Peer, Need::Mtu], mtu_mismatch),
    rule(FindingId::RoceMtuSmall, &[Need::RoceMtu], roce_mtu_small),
    rule(FindingId::IbMtuBelowMax, &[Need::Peer, Need::Mtu], ib_mtu_below_max),
    rule(FindingId::IpoibModeMismatch, &[Need::Peer], ipoib_mode_mismatch),
];

/// What the kernel takes off an Ethernet interface's MTU before it rounds down.
const ROCE_HEADERS: u32 = 96;
const LARGEST_MTU: u32 = 4096;

fn mtu(link: Link) -> Option<u32> {
    link.port.active_mtu.or_else(|| {
        let interface = link.port.netdev.as_ref().filter(|_| link.fabric() == Fabric::Roce)?.mtu?;
        Some((1 << interface.checked_sub(ROCE_HEADERS)?.checked_ilog2()?).min(LARGEST_MTU))
    })
}

fn is_small_roce(link: Link) -> bool {
    link.fabric() == Fabric::Roce
        && link.is_hardware()
        && mtu(link).is_some_and(|mtu| mtu < link.port.max_mtu.unwrap_or(LARGEST_MTU))
}

fn mtu_mismatch<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    let links = fleet.links().filter(|link| matches!(link.fabric(), Fabric::InfiniBand | Fabric::Roce));
    for odd in odd_ports(links, Link::fabric, mtu, Tie::Higher) {
        let smaller = odd.seen.min(odd.usual);
        // A small RoCE MTU is the cause then, and has its own finding.
        if !is_small_roce(if odd.seen < odd.usual { odd.link } else { odd.twin }) {
            notes
                .add(Warning, odd.link, format!("the MTU is {} where its peers have {}", odd.seen, odd.usual))
                .saw(
                    odd.seen,
                    source(odd.link.host, "ibv_query_port"),
                    format!("{}, {}", odd.usual, odd.as_usual()),
                )
                .remark(
                    "fabscope agrees on the smaller value. Software that keeps its own \
                     will fail once a message fills a packet.",
                )
                .fix(format!(
                    "Make the ports' MTUs equal if the adapters allow it. Otherwise give every job \
                     the smaller: `export UCX_IB_PATH_MTU={smaller}`, and `-m {smaller}` for \
                     perftest."
                ));
        }
    }
}

fn roce_mtu_small<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    let links = || fleet.on(Fabric::Roce).filter(|link| link.is_hardware());
    let odd = odd_ports(links(), |_| (), mtu, Tie::Higher);
    let odd: HashSet<_> = odd.iter().map(|odd| (&odd.link.host.name, odd.link.device())).collect();
    let largest = links().filter_map(mtu).max();
    for member in &fleet.members {
        let lags = member.in_use.iter().filter_map(|&link| mtu(link)).max() < largest;
        for &link in member.in_use.iter().filter(|&&link| is_small_roce(link)) {
            // The same small MTU on every host is the site's choice.
            let severity =
                if lags || odd.contains(&(&link.host.name, link.device())) { Warning } else { Info };
            let (own, most) = (mtu(link).unwrap_or(0), link.port.max_mtu.unwrap_or(LARGEST_MTU));
            let note = notes.add(severity, link, format!("RoCE packets hold {own} bytes instead of {most}"));
            match link.port.netdev.as_ref().and_then(|netdev| netdev.mtu) {
                Some(seen) => note.saw(
                    seen,
                    link.interface_file("mtu"),
                    format!("at least {}", most.saturating_add(ROCE_HEADERS)),
                ),
                None => note.saw(own, source(link.host, "ibv_query_port"), most),
            };
            note.remark(
                "Smaller packets lose more of the link to headers, and every \
                 pair with this port must use them.",
            )
            .fix(format!(
                "Allow jumbo frames on the switches, then run `ip link set {} mtu 9000`.",
                shell_word(link.interface())
            ));
        }
    }
}

fn ib_mtu_below_max<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for odd in odd_ports(fleet.on(Fabric::InfiniBand), Link::class, mtu, Tie::Higher) {
        if odd.seen < odd.usual && odd.link.port.max_mtu > Some(odd.seen) {
            notes
                .add(
                    Info,
                    odd.link,
                    format!("the adapter supports an MTU of {} but was given {}", odd.usual, odd.seen),
                )
                .saw(
                    odd.seen,
                    source(odd.link.host, "ibv_query_port"),
                    format!("{}, {}", odd.usual, odd.as_usual()),
                )
                .fix("Enable the larger MTU on its switch port and in the subnet manager.");
        }
    }
}

fn ipoib_mode_mismatch<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    let setting = |link: Link<'a>| {
        let netdev = link.port.netdev.as_ref()?;
        Some((netdev.ipoib_mode.as_deref()?, netdev.mtu?))
    };
    for odd in odd_ports(fleet.on(Fabric::InfiniBand), |_| (), setting, Tie::Higher) {
        let [seen, usual] = [odd.seen, odd.usual].map(|(mode, mtu)| format!("{mode} mode with MTU {mtu}"));
        notes
            .add(Info, odd.link, format!("IPoIB is in {seen}, unlike its peers"))
            .saw(&seen, odd.link.interface_file("mode"), format!("{usual}, {}", odd.as_usual()))
            .remark("This affects TCP over the fabric, and not verbs.")
            .fix(format!(
                "Run `ip link set {0} type ipoib mode {1} && ip link set {0} mtu {2}`.",
                shell_word(odd.link.interface()),
                shell_word(odd.usual.0),
                odd.usual.1
            ));
    }
}

#[cfg(test)]
mod tests {
    use crate::checks::testing::*;

    fn frames(mtu: u32) -> impl Fn(&mut Port) {
        move |port| {
            port.active_mtu = None;
            netdev(port).mtu = Some(mtu);
        }
    }

    #[test]
    fn infiniband_ends_should_have_one_mtu() {
        let small = |port: &mut Port| port.active_mtu = Some(2048);
        infiniband(3).port(2, small).finds(["warning mtu-mismatch n2", "info ib-mtu-below-max n2"]);
        infiniband(3)
            .port(2, small)
            .port(2, |port| port.max_mtu = Some(2048))
            .finds(["warning mtu-mismatch n2"]);
        infiniband(3).ports(small).finds([]);
    }

    #[test]
    fn a_small_roce_mtu_is_reported_once() {
        roce(3).port(2, frames(1500)).finds(["warning roce-mtu-small n2"]).says("ip link set eth0 mtu 9000");
        roce(3).rails(2).port(2, frames(4191)).finds(["warning roce-mtu-small n2"]).names(["n2:mlx5_0:1"]);
        roce(3).port(1, frames(1500)).port(2, frames(1500)).finds(["warning roce-mtu-small n[1-2]"]);
        roce(3).port(2, frames(4192)).finds([]);
    }

    #[test]
    fn a_site_may_run_small_frames_throughout() {
        roce(3).ports(frames(1500)).finds(["info roce-mtu-small n[1-3]"]);
        roce(3).host(2, add_onboard).finds(["info wrong-device-chosen n2"]);
    }

    #[test]
    fn ipoib_should_have_one_mode() {
        let mode = |mode: &'static str| {
            move |port: &mut Port| {
                *netdev(port) = Netdev {
                    name: "ib0".into(),
                    mtu: Some(2044),
                    ipoib_mode: Some(mode.into()),
                    ..Netdev::default()
                };
            }
        };
        infiniband(3)
            .ports(mode("datagram"))
            .port(2, mode("connected"))
            .finds(["info ipoib-mode-mismatch n2"]);
        infiniband(3).ports(mode("datagram")).finds([]);
    }
}
