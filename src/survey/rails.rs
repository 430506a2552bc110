//! Which ports take part, and which of them reach each other. Device names say nothing about that.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::site::Site;
use crate::checks::fleet::Fleet;
use crate::model::{Adapter, DeviceChoice, Host, LinkLayer, NamedPort, Port, Protocol};

/// Ports of different fabrics can never talk. Software devices are kept apart from hardware, which they would slow.
type Fabric = (bool, Option<Protocol>, Option<LinkLayer>);

#[derive(Clone, Copy)]
struct Candidate<'a> {
    host: usize,
    adapter: &'a Adapter,
    port: &'a Port,
}

impl Candidate<'_> {
    fn fabric(&self) -> Fabric {
        fabric_of(self.adapter, self.port)
    }

    fn gbps(&self) -> f64 {
        self.port.single_link_gbps().unwrap_or(0.0)
    }

    fn subnet(&self) -> Option<String> {
        self.port.subnet()
    }

    fn is_among(&self, others: &[Candidate]) -> bool {
        others.iter().any(|other| std::ptr::eq(other.port, self.port))
    }
}

fn fabric_of(adapter: &Adapter, port: &Port) -> Fabric {
    (adapter.is_software(), Some(adapter.protocol.unwrap_or(Protocol::InfiniBand)), port.link_layer)
}

/// In the order of the hosts.
pub(super) fn choose_sites(hosts: &[Host], choice: &DeviceChoice) -> Vec<Site> {
    let mut rails = select_rails(hosts, choice);
    // With nothing else to talk to, a software device may as well try the hardware that speaks its protocol.
    let speaks = |rail: &[Candidate]| (rail[0].fabric().1, rail[0].fabric().2);
    if let [first, second] = &mut rails[..]
        && speaks(first) == speaks(second)
        && first.iter().all(|a| second.iter().all(|b| a.host != b.host))
    {
        first.append(second);
    }
    let numbered =
        rails.iter().enumerate().flat_map(|(rail, ports)| ports.iter().map(move |port| (rail, port)));
    let mut sites: Vec<Site> =
        numbered.map(|(rail, at)| Site::new(at.host, &hosts[at.host], at.adapter, at.port, rail)).collect();
    sites.sort_by_key(|site| (site.host, site.rail));
    sites
}

fn select_rails<'a>(hosts: &'a [Host], choice: &DeviceChoice) -> Vec<Vec<Candidate<'a>>> {
    let candidates = list_candidates(hosts);
    match choice {
        DeviceChoice::Unspecified | DeviceChoice::Fastest => {
            one_port_each(group_into_rails(hosts, candidates))
        }
        DeviceChoice::Compute { min_rail_count } => select_compute_rails(hosts, *min_rail_count),
        DeviceChoice::All => group_into_rails(hosts, candidates),
        DeviceChoice::Baseline { ports, default } => select_baseline_rails(hosts, ports, default),
        DeviceChoice::Named(names) => {
            let is_named = |it: &Candidate| {
                names.iter().any(|name| name.matches(&hosts[it.host].name, &it.adapter.name, it.port.port))
            };
            group_into_rails(hosts, candidates.filter(is_named))
        }
    }
}

/// Returns every working port, in host order and within a host in PCI order.
fn list_candidates(hosts: &[Host]) -> impl Iterator<Item = Candidate<'_>> {
    hosts.iter().enumerate().flat_map(|(index, host)| {
        host.working_ports().map(move |(adapter, port)| Candidate { host: index, adapter, port })
    })
}

fn group_into_rails<'a>(
    hosts: &[Host],
    candidates: impl Iterator<Item = Candidate<'a>>,
) -> Vec<Vec<Candidate<'a>>> {
    let mut fabrics = BTreeMap::<Fabric, Vec<Candidate>>::new();
    for candidate in candidates {
        fabrics.entry(candidate.fabric()).or_default().push(candidate);
    }
    fabrics.values().flat_map(|ports| split_into_rails(hosts, ports)).collect()
}

/// Groups the ports in `selected`, which is indexed by host, regardless of their order there.
fn group_selection<'a>(hosts: &'a [Host], selected: &[Vec<Candidate>]) -> Vec<Vec<Candidate<'a>>> {
    let mut rails =
        group_into_rails(hosts, list_candidates(hosts).filter(|it| it.is_among(&selected[it.host])));
    // An additional port that no other host has cannot be paired.
    let mut port_counts = selected.iter().map(Vec::len).collect_vec();
    rails.retain(|rail| match rail[..] {
        [only] if hosts.len() > 1 && port_counts[only.host] > 1 => {
            port_counts[only.host] -= 1;
            false
        }
        _ => true,
    });
    rails
}

fn select_compute_rails(hosts: &[Host], min_rail_count: usize) -> Vec<Vec<Candidate<'_>>> {
    let mut selected = find_compute_ports(hosts);
    // A host without a compute port is still tested, so that its fault is reported.
    for candidate in select_rails(hosts, &DeviceChoice::Fastest).into_iter().flatten() {
        if selected[candidate.host].is_empty() {
            selected[candidate.host].push(candidate);
        }
    }
    // Compared for the whole cluster, so that a management port does not replace one host's failed rail.
    let missing_count = min_rail_count.saturating_sub(selected.iter().map(Vec::len).max().unwrap_or(0));
    let others = list_candidates(hosts).filter(|it| !it.is_among(&selected[it.host]));
    for (host, mut others) in others.into_group_map_by(|it| it.host) {
        others.sort_by(|a, b| b.gbps().total_cmp(&a.gbps()));
        selected[host].extend(others.into_iter().take(missing_count));
    }
    group_selection(hosts, &selected)
}

fn select_baseline_rails<'a>(
    hosts: &'a [Host],
    baseline_ports: &BTreeMap<String, Vec<NamedPort>>,
    default: &DeviceChoice,
) -> Vec<Vec<Candidate<'a>>> {
    let get_names = |it: &Candidate| baseline_ports.get(&hosts[it.host].name);
    let is_in_baseline = |it: &Candidate| {
        let mut names = get_names(it).into_iter().flatten();
        names.any(|name| name.matches(&hosts[it.host].name, &it.adapter.name, it.port.port))
    };
    let default_rails = select_rails(hosts, default);
    let baseline_count = list_candidates(hosts).filter(is_in_baseline).count();
    if default_rails.iter().flatten().copied().filter(is_in_baseline).count() == baseline_count {
        return default_rails;
    }
    let mut selected = vec![Vec::new(); hosts.len()];
    // A host that is not in the baseline joins the rails that the others were measured on.
    for rail in select_rails(hosts, &DeviceChoice::All).iter().filter(|rail| rail.iter().any(is_in_baseline))
    {
        for candidate in rail.iter().filter(|it| is_in_baseline(it) || get_names(it).is_none()) {
            selected[candidate.host].push(*candidate);
        }
    }
    for candidate in default_rails.into_iter().flatten() {
        let ports = &mut selected[candidate.host];
        if ports.is_empty() || !(default.is_single_rail() || candidate.is_among(ports)) {
            ports.push(candidate);
        }
    }
    group_selection(hosts, &selected)
}

/// Returns, by host, the ports that jobs use. Hosts with the same port layout decide by majority for each PCI
/// address, so that a replaced or miscabled adapter remains selected and a management port does not.
fn find_compute_ports(hosts: &[Host]) -> Vec<Vec<Candidate<'_>>> {
    let members = Fleet::build_members(hosts);
    let port_counts = hosts.iter().map(|host| host.fabric_ports().count()).collect_vec();
    let get_position = |it: &Candidate| {
        let address = it.adapter.pci_address.as_ref().unwrap_or(&it.adapter.name);
        (port_counts[it.host], it.fabric(), address.clone(), it.port.port)
    };
    let mut votes = HashMap::<_, i64>::new();
    for candidate in list_candidates(hosts) {
        let is_job_rail =
            members[candidate.host].rails.iter().any(|rail| std::ptr::eq(rail.port, candidate.port));
        *votes.entry(get_position(&candidate)).or_default() += if is_job_rail { 1 } else { -1 };
    }
    let mut selected = vec![Vec::new(); hosts.len()];
    for candidate in list_candidates(hosts).filter(|it| votes[&get_position(it)] >= 0) {
        selected[candidate.host].push(candidate);
    }
    selected
}

/// The ports of one fabric, which are in host order and within a host in PCI order.
fn split_into_rails<'a>(hosts: &[Host], ports: &[Candidate<'a>]) -> Vec<Vec<Candidate<'a>>> {
    let by_host = || ports.chunk_by(|a, b| a.host == b.host);
    let Some(fullest) = by_host().rev().max_by_key(|own| own.len()).filter(|own| own.len() > 1) else {
        return vec![ports.to_vec()];
    };
    let subnets: Vec<Option<String>> = fullest.iter().map(Candidate::subnet).collect();
    let by_subnet = |own: &[Candidate]| -> Option<Vec<usize>> {
        let rail =
            |port: &Candidate| subnets.iter().position(|subnet| subnet.is_some() && *subnet == port.subnet());
        distinct(own.iter().map(rail).collect::<Option<_>>()?)
    };
    // A card that is missing or down must not shift the ones after it.
    let by_slot = |own: &[Candidate]| -> Option<Vec<usize>> {
        let is_same = |a: &Candidate, b: &Candidate| {
            a.adapter.pci_address == b.adapter.pci_address && a.port.port == b.port.port
        };
        let rails = own
            .iter()
            .map(|port| fullest.iter().position(|other| is_same(port, other)))
            .collect::<Option<_>>()?;
        distinct(rails).filter(|_| own[0].adapter.pci_address.is_some())
    };
    let by_location = |own: &[Candidate]| -> Option<Vec<usize>> {
        let place = |port: &Candidate| {
            let mut all = hosts[port.host]
                .fabric_ports()
                .filter(|(adapter, other)| fabric_of(adapter, other) == port.fabric());
            all.position(|(_, other)| std::ptr::eq(other, port.port))
        };
        distinct(
            own.iter()
                .map(|port| fullest.iter().position(|other| place(other) == place(port)))
                .collect::<Option<_>>()?,
        )
    };
    let subnets_tell_apart = by_subnet(fullest).is_some();
    let mut rails = vec![Vec::new(); fullest.len()];
    for own in by_host() {
        let places = (by_subnet(own).filter(|_| subnets_tell_apart))
            .or_else(|| {
                (own.len() < fullest.len()).then(|| by_slot(own).or_else(|| by_location(own))).flatten()
            })
            .unwrap_or_else(|| (0..own.len()).collect());
        own.iter().zip(places).for_each(|(port, rail)| rails[rail].push(*port));
    }
    rails
}

fn distinct(rails: Vec<usize>) -> Option<Vec<usize>> {
    (rails.iter().collect::<BTreeSet<_>>().len() == rails.len()).then_some(rails)
}

/// Each host takes the best rail that it is on. The fleet ranks the rails, so that one bad link does not move
/// its host to a rail that the others are not using. Hosts of one fabric are then all tried against each other.
fn one_port_each(mut rails: Vec<Vec<Candidate>>) -> Vec<Vec<Candidate>> {
    let typical_gbps = |rail: &[Candidate]| {
        let mut rates: Vec<f64> = rail.iter().map(Candidate::gbps).collect();
        rates.sort_by(f64::total_cmp);
        rates[rates.len() / 2]
    };
    let has_peers = rails.iter().any(|rail| rail.len() > 1);
    let better = |a: &Vec<Candidate>, b: &Vec<Candidate>| -> Ordering {
        let handicaps = |rail: &[Candidate]| {
            let lacks_addresses = rail.iter().all(|it| it.port.lacks_address());
            (has_peers && rail.len() == 1, rail[0].adapter.is_software(), lacks_addresses)
        };
        handicaps(a)
            .cmp(&handicaps(b))
            .then(typical_gbps(b).total_cmp(&typical_gbps(a)))
            .then(b.len().cmp(&a.len()))
    };
    rails.sort_by(better);
    let (mut taken, mut fabrics) = (BTreeSet::new(), BTreeMap::<Fabric, Vec<Candidate>>::new());
    for port in rails.into_iter().flatten().filter(|port| taken.insert(port.host)) {
        fabrics.entry(port.fabric()).or_default().push(port);
    }
    fabrics.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing::{bond, netdev};
    use crate::cluster::Scenario;
    use crate::model::PortState;

    /// Four hosts with three RoCE rails each. n02 has the names of its first two devices swapped.
    fn hosts() -> Vec<Host> {
        let scenario = Scenario::load("one-bad-rail").unwrap();
        let names = scenario.host_names();
        scenario.simulate(&names, 0).unwrap().0.describe()
    }

    fn chosen(hosts: &[Host], choice: &str, rail: usize) -> Vec<String> {
        let choice = if choice.is_empty() { DeviceChoice::Fastest } else { choice.parse().unwrap() };
        let sites = choose_sites(hosts, &choice);
        sites.iter().filter(|site| site.rail == rail).map(|site| site.adapter.name.clone()).collect()
    }

    #[test]
    fn subnets_outrank_pci_order_and_names() {
        let mut hosts = hosts();
        hosts[3].adapters.reverse();
        assert_eq!(chosen(&hosts, "all", 0), ["mlx5_0", "mlx5_1", "mlx5_0", "mlx5_0"]);
    }

    #[test]
    fn without_subnets_a_missing_or_dead_card_does_not_shift_the_rest() {
        let mut hosts = hosts();
        hosts
            .iter_mut()
            .flat_map(|host| &mut host.adapters)
            .for_each(|adapter| adapter.ports[0].gids.clear());
        hosts[2].adapters.remove(0);
        hosts[3].adapters[0].ports[0].state = Some(PortState::Down);
        hosts[3].adapters.iter_mut().for_each(|adapter| adapter.pci_address = None);
        assert_eq!(chosen(&hosts, "all", 2), ["mlx5_2"; 4]);
    }

    #[test]
    fn a_slow_link_does_not_move_its_host_to_another_rail() {
        let mut hosts = hosts();
        hosts[2].adapters[0].ports[0].rate_gbps = Some(10.0);
        assert_eq!(chosen(&hosts, "", 0), ["mlx5_0", "mlx5_1", "mlx5_0", "mlx5_0"]);
    }

    #[test]
    fn devices_can_be_named_host_by_host() {
        assert_eq!(chosen(&hosts(), "n01=mlx5_1,n02=mlx5_0:1,n03=mlx5_0:2", 0), ["mlx5_1", "mlx5_0"]);
    }

    #[test]
    fn a_port_that_cannot_carry_a_job_is_not_the_default() {
        let without_gids: fn(&mut Adapter) = |adapter| adapter.ports[0].gids.clear();
        let without_address: fn(&mut Adapter) = |adapter| adapter.ports[0].gids.truncate(1);
        let bridge: fn(&mut Adapter) = |adapter| adapter.board_id = Some("MT_0000001121".into());
        for (spoil, rails) in [(without_gids, 2), (without_address, 3), (bridge, 2)] {
            let mut hosts = hosts();
            hosts.iter_mut().for_each(|host| spoil(&mut host.adapters[0]));
            assert_eq!(chosen(&hosts, "", 0), ["mlx5_1", "mlx5_0", "mlx5_1", "mlx5_1"]);
            assert_eq!(choose_sites(&hosts, &DeviceChoice::All).len(), 4 * rails);
        }
    }

    #[test]
    fn compute_rails_include_a_degraded_port_and_exclude_a_management_port() {
        let set_speed = |adapter: &mut Adapter, mbps| netdev(&mut adapter.ports[0]).speed_mbps = Some(mbps);
        let mut hosts = hosts();
        hosts.iter_mut().for_each(|host| set_speed(&mut host.adapters[2], 25_000));
        hosts[2].adapters[..2].iter_mut().for_each(|adapter| set_speed(adapter, 10_000));
        assert_eq!(chosen(&hosts, "compute", 0), ["mlx5_0", "mlx5_1", "mlx5_0", "mlx5_0"]);
        assert_eq!(chosen(&hosts, "compute", 1), ["mlx5_1", "mlx5_0", "mlx5_1", "mlx5_1"]);
        assert!(chosen(&hosts, "compute", 2).is_empty());
        assert_eq!(choose_sites(&hosts, &DeviceChoice::Compute { min_rail_count: 3 }).len(), 12);
    }

    #[test]
    fn compute_rails_exclude_a_port_without_a_peer() {
        let mut hosts = hosts();
        hosts[1..].iter_mut().for_each(|host| host.adapters.truncate(2));
        assert_eq!(choose_sites(&hosts, &"compute".parse().unwrap()).len(), 8);
    }

    #[test]
    fn a_bond_ranks_by_one_member() {
        let mut hosts = hosts();
        for host in &mut hosts {
            netdev(&mut host.adapters[0].ports[0]).speed_mbps = Some(200_000);
            host.adapters.swap(0, 2);
            bond(&mut host.adapters[0].ports[0]);
        }
        assert_eq!(chosen(&hosts, "", 0), ["mlx5_0", "mlx5_1", "mlx5_0", "mlx5_0"]);
    }
}
