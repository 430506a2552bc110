//! RoCE's quality of service, as far as the hosts show it. The switches' side cannot be seen.

use itertools::Itertools;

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
    rule(FindingId::RocePfcMismatch, &[Need::Pfc, Need::Peer], pfc_mismatch),
    rule(FindingId::RoceTrustMismatch, &[Need::Trust, Need::Peer], trust_mismatch),
    rule(FindingId::RoceTrafficClassMismatch, &[Need::ForcedClass], traffic_class_mismatch),
    rule(FindingId::RoceEcnOff, &[Need::Ecn], ecn_off),
];

fn pfc(link: Link) -> Option<u8> {
    link.port.netdev.as_ref()?.pfc_priorities
}

fn pfc_state(bits: u8) -> String {
    match (0..8).filter(|priority| bits >> priority & 1 == 1).join(", ") {
        _ if bits == 0 => "off".to_owned(),
        one if bits.is_power_of_two() => format!("on for priority {one}"),
        several => format!("on for priorities {several}"),
    }
}

/// These settings belong to the card's own interfaces, and not to a bond above them.
fn on_each_member(link: Link, command: impl Fn(&str) -> String) -> String {
    let members = link.port.netdev.iter().flat_map(|netdev| &netdev.bond).map(|member| member.name.as_str());
    let names = members.pad_using(1, |_| link.interface());
    names.map(|name| command(&shell_word(name))).join("; ")
}

fn pfc_mismatch<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    let fix = |link: Link, bits: u8| {
        let on: String = (0..8)
            .filter(|at| bits >> at & 1 == 1)
            .map(|at| [" ", &at.to_string(), ":on"].concat())
            .collect();
        let command = on_each_member(link, |name| format!("dcb pfc set dev {name} prio-pfc all:off{on}"));
        format!("Run `{command}`, if that is what the switches have.")
    };
    let odd = odd_ports(fleet.on(Fabric::Roce), |_| (), pfc, Tie::Neither);
    for odd in &odd {
        let [seen, usual] = [odd.seen, odd.usual].map(pfc_state);
        notes
            .add(Warning, odd.link, format!("flow control (PFC) is {seen}, while its peers have it {usual}"))
            .saw(seen, source(odd.link.host, "DCB netlink"), format!("{usual}, {}", odd.as_usual()))
            .remark("One pair may be fine, while traffic from many senders is dropped.")
            .fix(fix(odd.link, odd.usual));
    }
    // With none at all, the fabric is lossy by design.
    for link in fleet.on(Fabric::Roce).filter(|_| odd.is_empty()) {
        let priority =
            link.port.netdev.as_ref().and_then(|netdev| netdev.priority_of_class).filter(|at| *at < 8);
        let Some((bits, priority)) = pfc(link).zip(priority) else { continue };
        if bits != 0 && bits >> priority & 1 == 0 {
            notes
                .add(
                    Warning,
                    link,
                    format!("RoCE travels at priority {priority}, which has no flow control (PFC)"),
                )
                .saw(pfc_state(bits), source(link.host, "DCB netlink"), pfc_state(1 << priority))
                .fix(fix(link, bits | 1 << priority));
        }
    }
}

fn trust<'a>(link: Link<'a>) -> Option<&'a str> {
    link.port.netdev.as_ref()?.trust.as_deref()
}

fn trust_mismatch<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for odd in odd_ports(fleet.on(Fabric::Roce), |_| (), trust, Tie::Neither) {
        notes
            .add(
                Warning,
                odd.link,
                format!("priorities are taken from {} where its peers use {}", odd.seen, odd.usual),
            )
            .saw(odd.seen, source(odd.link.host, "DCB netlink"), format!("{}, {}", odd.usual, odd.as_usual()))
            .remark("RoCE can then land in a queue that drops packets.")
            .fix(format!(
                "Run `{}`.",
                on_each_member(odd.link, |name| format!(
                    "mlnx_qos -i {name} --trust {}",
                    shell_word(odd.usual)
                ))
            ));
    }
}

fn traffic_class_mismatch<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    let file = |link: Link| format!("tc/{}/traffic_class", link.port.port);
    // That no class is forced is known only on the stack that has the file.
    let class = |link: Link| {
        (link.port.can_force_class || link.port.traffic_class.is_some()).then_some(link.port.traffic_class)
    };
    for odd in odd_ports(fleet.on(Fabric::Roce), |_| (), class, Tie::Higher) {
        let [seen, usual] =
            [odd.seen, odd.usual].map(|class| class.map_or("not set".to_owned(), |class| class.to_string()));
        let path = format!("/sys/class/infiniband/{}/{}", odd.link.adapter.name, file(odd.link));
        notes
            .add(Warning, odd.link, format!("the traffic class is {seen} where its peers' is {usual}"))
            .saw(seen, odd.link.adapter_file(&file(odd.link)), format!("{usual}, {}", odd.as_usual()))
            .fix(format!("Run `echo {} > {}`.", odd.usual.map_or(-1, i16::from), shell_word(&path)));
    }
    for (link, forced) in fleet.on(Fabric::Roce).filter_map(|link| Some((link, link.port.traffic_class?))) {
        for variable in ["NCCL_IB_TC", "UCX_IB_TRAFFIC_CLASS"] {
            let asked =
                fleet.run.get_variable(link.host, variable).and_then(|value| value.parse::<u8>().ok());
            // The two lowest bits are ECN's, and select no queue.
            if let Some(asked) = asked.filter(|asked| asked >> 2 != forced >> 2) {
                notes
                    .add(
                        Warning,
                        link,
                        format!("{variable} asks for traffic class {asked}, but {forced} is forced"),
                    )
                    .saw(forced, link.adapter_file(&file(link)), asked)
                    .fix(format!("If {forced} is the site's class, run `export {variable}={forced}`."));
            }
        }
    }
}

fn ecn_off<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    let priority = |link: Link| {
        let mapped =
            link.port.netdev.as_ref().and_then(|netdev| netdev.priority_of_class).filter(|at| *at < 8);
        mapped.or(link.port.traffic_class.map(|class| class >> 5))
    };
    let is_on = |link: Link| {
        let enabled = link.port.netdev.as_ref()?.ecn_priorities?;
        Some(priority(link).map_or(enabled != 0, |priority| enabled >> priority & 1 == 1))
    };
    let is_on_elsewhere = fleet.on(Fabric::Roce).any(|link| is_on(link) == Some(true));
    for link in fleet.on(Fabric::Roce) {
        let ignored = link.port.get_counter_delta("rp_cnp_ignored").filter(|&count| count > 0);
        if is_on(link) != Some(false) && ignored.is_none() {
            continue;
        }
        // Off everywhere, with no notices arriving, may be a site with its own congestion control.
        let severity = if is_on_elsewhere || ignored.is_some() { Warning } else { Info };
        let note = notes.add(severity, link, "the adapter does not slow down when the network is congested");
        match ignored {
            Some(count) => {
                note.saw(format!("{count} congestion notices ignored"), link.file("hw_counters"), "none")
            }
            None => note.saw("ECN off", link.interface_file("ecn"), "on for RoCE's priority"),
        };
        let priority = priority(link).map_or("*".to_owned(), |priority| priority.to_string());
        note.fix(format!(
            "Turn on ECN marking in the switches. On NVIDIA's stack, run `echo 1 | tee \
             /sys/class/net/{}/ecn/roce_?p/enable/{priority}`.",
            shell_word(link.interface())
        ));
    }
}

#[cfg(test)]
mod tests {
    use crate::checks::testing::*;

    fn trust(mode: &'static str) -> impl Fn(&mut Port) {
        move |port| netdev(port).trust = Some(mode.into())
    }

    fn class(class: Option<u8>) -> impl Fn(&mut Port) {
        move |port| (port.can_force_class, port.traffic_class) = (true, class)
    }

    #[test]
    fn hosts_should_trust_the_same_field() {
        roce(3).ports(trust("dscp")).port(2, trust("pcp")).finds(["warning roce-trust-mismatch n2"]);
        roce(3).port(2, trust("pcp")).finds([]);
    }

    #[test]
    fn one_traffic_class_should_hold_throughout() {
        let site = || roce(3).ports(class(Some(106)));
        site().port(2, class(None)).finds(["warning roce-traffic-class-mismatch n2"]);
        site().host(2, variable("NCCL_IB_TC", "160")).finds(["warning roce-traffic-class-mismatch n2"]);
        site().hosts(variable("NCCL_IB_TC", "104")).finds([]);
    }

    #[test]
    fn ecn_matters_on_the_priority_of_roce() {
        let ecn = |bits| move |port: &mut Port| netdev(port).ecn_priorities = Some(bits);
        let site = || roce(3).ports(class(Some(106))).ports(ecn(0xff));
        site().port(2, ecn(0xf7)).finds(["warning roce-ecn-off n2"]);
        roce(3).port(2, rising("rp_cnp_ignored", 40)).finds(["warning roce-ecn-off n2"]);
        site().port(2, ecn(0x08)).finds([]);
    }

    #[test]
    fn flow_control_should_agree_and_cover_the_priority_of_roce() {
        let pfc = |bits| move |port: &mut Port| netdev(port).pfc_priorities = Some(bits);
        let site = |bits| roce(3).ports(pfc(bits)).ports(|port| netdev(port).priority_of_class = Some(3));
        site(0x08).port(2, pfc(0)).finds(["warning roce-pfc-mismatch n2"]).says("eth0 prio-pfc all:off 3:on");
        site(0x10).finds(["warning roce-pfc-mismatch n[1-3]"]).says("priority 3");
        site(0).finds([]);
        assert!(site(0x08).finds([]).not_checked.iter().all(|check| check.id != "roce-pfc-mismatch"));
    }
}
