//! Links that use fewer lanes than they should.

use itertools::Itertools;

use super::{Rule, rule};
use crate::base::text::shell_word;
use crate::checks::builder::Notes;
use crate::checks::fleet::Fleet;
use crate::checks::link::{Link, gbps};
use crate::checks::needs::Need;
use crate::checks::outliers::{Odd, Tie, odd_ports};
use crate::model::Severity::{Error, Warning};
use crate::model::{FindingId, LaneSpeed};

pub(super) const RULES: &[Rule] = &[rule(FindingId::LinkWidthDegraded, &[Need::Width], link_width_degraded)];

/// Splitter cables give two lanes from HDR on, and one from XDR on.
fn is_split(link: Link) -> bool {
    match link.port.lanes {
        Some(1) => link.port.speed >= Some(LaneSpeed::Xdr),
        _ => link.port.speed >= Some(LaneSpeed::Hdr),
    }
}

/// Each with the lanes that it should have.
pub(super) fn narrow<'a>(fleet: &Fleet<'a>) -> Vec<(Link<'a>, u8)> {
    let links = || fleet.links().filter(|link| link.fabric().is_managed());
    let odd = odd_ports(links(), Link::class, |link| link.port.lanes, Tie::HigherOrOwnPorts).into_iter();
    let odd = odd.filter(|odd| odd.seen < odd.usual).collect_vec();
    // A splitter serves two hosts or more, so a few split links among many whole ones are no design.
    let split_hosts = odd.iter().filter(|odd| is_split(odd.link)).counts_by(|odd| odd.link.class());
    let is_by_design = |odd: &Odd<'a, u8>| {
        is_split(odd.link)
            && (split_hosts[&odd.link.class()] * 3 > odd.usual_hosts.max(3)
                || odd.link.mbps() >= odd.twin.mbps())
    };
    let below_twins = odd.iter().filter(|odd| (odd.seen != 1 || is_split(odd.link)) && !is_by_design(odd));
    let single = links().filter(|&link| link.port.lanes == Some(1) && !is_split(link)).map(|link| (link, 4));
    single.chain(below_twins.map(|odd| (odd.link, odd.usual))).collect()
}

fn link_width_degraded<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for (link, expected) in narrow(fleet) {
        let (device, port) = (shell_word(&link.adapter.name), link.port.port);
        notes
            .add(
                if is_split(link) { Warning } else { Error },
                link,
                format!("the link uses {} of its {expected} lanes", link.port.lanes.unwrap_or(0)),
            )
            .saw(with_data_rate(link), link.file("rate"), format!("{expected}X"))
            .fix(format!(
                "Reseat, clean or replace the cable, then retrain the link: \
                 `ibportstate -C {device} -P {port} -D 0 {port} reset`."
            ));
    }
}

pub(super) fn with_data_rate(link: Link) -> String {
    match link.gbps().map(gbps) {
        Some(data) if data != link.rate() => format!("{} ({data} of data)", link.rate()),
        _ => link.rate(),
    }
}

#[cfg(test)]
mod tests {
    use crate::checks::testing::*;

    #[test]
    fn a_narrow_link_is_the_only_finding_on_its_host() {
        infiniband(3).port(2, rate("14 Gb/sec (1X FDR)")).finds(["error link-width-degraded n2"]);
        infiniband(3).port(2, rate("28 Gb/sec (2X FDR)")).finds(["error link-width-degraded n2"]);
        let one_rail = infiniband(3).rails(3).port(2, rate("14 Gb/sec (1X FDR)"));
        one_rail.finds(["error link-width-degraded n2"]).names(["n2:mlx4_0:1"]);
    }

    #[test]
    fn splitter_cables_and_ethernet_are_not_narrow_but_a_lone_half_link_is() {
        let hdr = || infiniband(5).ports(rate("200 Gb/sec (4X HDR)")).adapters(pcie(4, 16));
        let half = || rate("100 Gb/sec (2X HDR)");
        hdr().port(2, half()).finds(["warning link-width-degraded n2"]);
        hdr().port(2, half()).port(3, half()).finds(["info link-rate-mismatch n[2-3]"]);
        roce(3).ports(rate("25 Gb/sec (1X EDR)")).finds([]);
    }
}
