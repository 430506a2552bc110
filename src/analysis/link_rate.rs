//! `--expect-rate`: the rails whose links have trained below the rate that the user asks for.

use itertools::Itertools;

use super::draft::{DraftFinding, Evidence};
use crate::base::groups::{commonest, if_any};
use crate::model::{
    Adapter, AnalysisConfig, Component, DeviceLocation, Fact, FindingId, Host, LinkLayer, Port, Run, Severity,
};

pub(crate) struct SlowLinks {
    pub expected_gbps: f64,
    /// Each with its rate, if that is known.
    pub links: Vec<(DeviceLocation, Option<f64>)>,
}

/// Beside this many ports on one network, a smaller number on another is for storage.
const MIN_MAJORITY_COUNT: usize = 4;

/// An InfiniBand subnet is known by its manager. On Ethernet, only the model of the adapter tells networks apart.
fn get_network<'a>((adapter, port): (&'a Adapter, &Port)) -> (Option<u16>, Option<&'a str>) {
    match port.link_layer {
        Some(LinkLayer::Ethernet) => (None, adapter.model.as_deref()),
        _ => (port.sm_lid, None),
    }
}

/// The working ports that count as rails. Where a rate is expected, a slower port on another kind of card than the
/// fastest is for storage or management.
pub(crate) fn list_rails(host: &Host, expected_gbps: Option<f64>) -> impl Iterator<Item = (&Adapter, &Port)> {
    let fastest = host.fastest_port();
    let compute_network = commonest(host.working_ports().map(get_network))
        .filter(|&(_, count)| count >= MIN_MAJORITY_COUNT && 2 * count > host.working_ports().count());
    let rails = host
        .working_ports()
        .filter(move |&port| compute_network.is_none_or(|(network, _)| network == get_network(port)));
    rails.filter(move |&(adapter, port)| {
        let is_like_the_fastest = fastest.is_some_and(|(card, link)| {
            (&card.model, &card.board_id, link.link_layer)
                == (&adapter.model, &adapter.board_id, port.link_layer)
        });
        expected_gbps.is_none_or(|gbps| is_like_the_fastest || reaches_rate(port, gbps))
    })
}

fn reaches_rate(port: &Port, gbps: f64) -> bool {
    port.rate_gbps >= Some(gbps)
}

pub(crate) fn find_slow_links<'a>(run: &Run, config: &AnalysisConfig) -> Option<DraftFinding<'a>> {
    let expected_gbps = config.expected_rate_gbps?;
    let of_host = |host: &Host| {
        let (good, slow): (Vec<_>, Vec<_>) =
            list_rails(host, Some(expected_gbps)).partition(|(_, port)| reaches_rate(port, expected_gbps));
        // With all the rails that it should have, any further port is no rail.
        let has_enough = config.targets.rails.is_some_and(|expected| good.len() >= expected);
        let slow = slow.into_iter().filter(|_| !has_enough);
        slow.map(|(adapter, port)| {
            (DeviceLocation::from_endpoint(&host.build_endpoint(adapter, port)), port.rate_gbps)
        })
        .collect_vec()
    };
    let links = if_any(run.hosts.iter().flat_map(of_host).collect())?;
    let locations = links.iter().map(|(location, _)| location.clone()).collect();
    let fact = Fact {
        component: links
            .iter()
            .all(|(_, gbps)| gbps.is_none())
            .then_some(Component::Setting(FindingId::BelowTarget)),
        ..Fact::new(FindingId::BelowTarget, Severity::Warning, locations)
    };
    Some(DraftFinding::new(fact, Evidence::SlowLinks(SlowLinks { expected_gbps, links })))
}
