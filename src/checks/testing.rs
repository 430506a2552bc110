//! Healthy clusters for tests to spoil. Hosts are `n1`, `n2` and so on.

use std::cmp::Reverse;
use std::net::Ipv4Addr;
use std::sync::Arc;

use super::{Checked, NotChecked};
use crate::base::hostlist;
use crate::base::units::Bytes;
use crate::model::{Row, Run, Status, Test, TrafficSpec};

pub use crate::model::*;

pub struct Cluster(pub Run);

/// ConnectX-3 at FDR.
pub fn infiniband(hosts: u16) -> Cluster {
    Cluster::of(hosts, |number| card(number, 0, false))
}

/// ConnectX-5 at 100 GbE.
pub fn roce(hosts: u16) -> Cluster {
    Cluster::of(hosts, |number| card(number, 0, true))
}

fn guid(host: u16, rail: u8) -> Guid {
    Guid(0x0002_c903 << 32 | u64::from(host) << 8 | u64::from(rail))
}

fn card(host: u16, rail: u8, is_roce: bool) -> Adapter {
    let (family, part, firmware) =
        if is_roce { ("mlx5", 4119, "16.35.3006") } else { ("mlx4", 4099, "2.42.5000") };
    let mut adapter = Adapter {
        name: format!("{family}_{rail}"),
        firmware: Some(firmware.into()),
        node_guid: Some(guid(host, rail)),
        pci_address: Some(format!("0000:{rail:02x}:00.0")),
        uverbs: node(Access::Granted),
        verbs: Some(VerbsAccess::Opened),
        capabilities: Some(Capabilities {
            max_qp: 131_000,
            max_qp_wr: 16_351,
            max_srq: 65_472,
            max_qp_rd_atom: 16,
            max_qp_init_rd_atom: 128,
            atomics: true,
            max_inline_bytes: Some(220),
            ..Capabilities::default()
        }),
        ports: vec![if is_roce { roce_port(host, rail) } else { infiniband_port(host, rail) }],
        ..Adapter::default()
    };
    model(0x15b3, part)(&mut adapter);
    pcie(3, if is_roce { 16 } else { 8 })(&mut adapter);
    adapter
}

fn active_port(link_layer: LinkLayer, rate: &str) -> Port {
    let mut port =
        Port { port: 1, state: Some(PortState::Active), link_layer: Some(link_layer), ..Port::default() };
    (port.active_mtu, port.max_mtu, port.pkeys) = (Some(4096), Some(4096), vec![0xffff]);
    port.set_rate(rate);
    port
}

fn link_local(guid: Guid) -> std::net::Ipv6Addr {
    (0xfe80 << 112 | u128::from(guid.0)).into()
}

fn infiniband_port(host: u16, rail: u8) -> Port {
    Port {
        lid: Some(host + 256 * u16::from(rail)),
        sm_lid: Some(1),
        guid: Some(guid(host, rail)),
        gids: vec![Gid { index: 0, address: link_local(guid(host, rail)), kind: None, netdev: None }],
        umad: node(Access::Granted),
        ..active_port(LinkLayer::InfiniBand, "56 Gb/sec (4X FDR)")
    }
}

pub fn roce_port(host: u16, rail: u8) -> Port {
    let addresses = [link_local(guid(host, rail)), Ipv4Addr::new(198, 18, rail, host as u8).to_ipv6_mapped()];
    let gid = |index: u16| Gid {
        index,
        address: addresses[usize::from(index / 2)],
        kind: Some(GidType::ALL[usize::from(index % 2)]),
        netdev: Some(format!("eth{rail}")),
    };
    Port {
        gids: (0..4).map(gid).collect(),
        netdev: Some(Netdev { name: format!("eth{rail}"), mtu: Some(9000), ..Netdev::default() }),
        ..active_port(LinkLayer::Ethernet, "100 Gb/sec (4X EDR)")
    }
}

impl Cluster {
    fn of(hosts: u16, adapter: impl Fn(u16) -> Adapter) -> Self {
        let host = |number| Host {
            name: format!("n{number}"),
            adapters: vec![adapter(number)],
            boot_id: Some(number.to_string()),
            memlock: Some(Memlock::Unlimited),
            system: System { from_sysfs: true, governors: vec!["performance".into()], ..System::default() },
            ..Host::default()
        };
        Self(Run { hosts: (1..=hosts).map(host).collect(), ..Run::default() })
    }

    pub fn rails(mut self, count: u8) -> Self {
        for (number, host) in (1..).zip(&mut self.0.hosts) {
            let is_roce = host.adapters[0].ports[0].link_layer == Some(LinkLayer::Ethernet);
            host.adapters.extend((1..count).map(|rail| card(number, rail, is_roce)));
        }
        self
    }

    pub fn run(mut self, change: impl FnOnce(&mut Run)) -> Self {
        change(&mut self.0);
        self
    }

    /// Sets a variable where fabscope is run.
    pub fn with(self, name: &str, value: &str) -> Self {
        self.run(|run| _ = run.about.environment.insert(name.into(), value.into()))
    }

    pub fn host(self, number: usize, change: impl FnOnce(&mut Host)) -> Self {
        self.run(|run| change(&mut run.hosts[number - 1]))
    }

    /// Changes the first adapter of one host.
    pub fn adapter(self, host: usize, change: impl FnOnce(&mut Adapter)) -> Self {
        self.host(host, |host| change(&mut host.adapters[0]))
    }

    /// Changes the first port of one host.
    pub fn port(self, host: usize, change: impl FnOnce(&mut Port)) -> Self {
        self.adapter(host, |adapter| change(&mut adapter.ports[0]))
    }

    pub fn hosts(self, change: impl Fn(&mut Host)) -> Self {
        self.run(|run| run.hosts.iter_mut().for_each(change))
    }

    pub fn adapters(self, change: impl Fn(&mut Adapter)) -> Self {
        self.hosts(|host| host.adapters.iter_mut().for_each(&change))
    }

    pub fn ports(self, change: impl Fn(&mut Port)) -> Self {
        self.adapters(|adapter| adapter.ports.iter_mut().for_each(&change))
    }

    fn row(mut self, ends: [usize; 2], change: impl FnOnce(&mut Row)) -> Self {
        let [source, target] = ends.map(|number| {
            let host = &mut self.0.hosts[number - 1];
            host.adapters[0].ports[0].measured = true;
            Arc::new(host.build_endpoint(&host.adapters[0], &host.adapters[0].ports[0]))
        });
        let mut row =
            Row { size: Some(Bytes::kib(64)), ..Row::new(TrafficSpec::new(Test::Bw), source, target) };
        change(&mut row);
        self.run(|run| run.rows.push(row))
    }

    pub fn bandwidth(self, source: usize, target: usize, gbps: f64) -> Self {
        self.row([source, target], |row| row.bandwidth_gbps = Some(gbps))
    }

    pub fn failure(self, source: usize, target: usize, error: &str) -> Self {
        self.row([source, target], |row| (row.status, row.error) = (Status::SetupFailed, Some(error.into())))
    }

    /// Asserts all the findings, most serious first, each as `severity id hosts`.
    #[track_caller]
    pub fn finds<const N: usize>(self, expected: [&str; N]) -> Found {
        let Checked { findings, not_checked, exports } = super::check(&self.0, &Default::default());
        let mut findings: Vec<_> =
            findings.into_iter().map(|(fact, words)| Finding::new(fact, words)).collect();
        findings.sort_by_key(|finding| Reverse(finding.severity));
        let lines =
            findings.iter().map(|it| format!("{} {} {}", it.severity, it.id, hostlist::fold(&it.hosts)));
        assert_eq!(lines.collect::<Vec<_>>(), expected, "{findings:#?}");
        for finding in &findings {
            assert!(!finding.fix.is_empty() && !finding.evidence.is_empty(), "{finding:#?}");
        }
        Found { findings, not_checked, exports }
    }
}

pub struct Found {
    pub findings: Vec<Finding>,
    pub not_checked: Vec<NotChecked>,
    pub exports: Vec<String>,
}

impl Found {
    #[track_caller]
    pub fn names<const N: usize>(self, devices: [&str; N]) -> Self {
        assert_eq!(self.findings[0].devices, devices);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let texts = self.findings.iter().flat_map(|it| it.evidence.iter().chain([&it.summary, &it.fix]));
        assert!(texts.into_iter().any(|text| text.contains(words)), "no {words:?} in {:#?}", self.findings);
        self
    }
}

pub fn node(access: Access) -> Option<DeviceNode> {
    Some(DeviceNode { path: "/dev/infiniband/node0".into(), access })
}

pub fn down(port: &mut Port) {
    (port.state, port.physical_state) = (Some(PortState::Down), Some(PhysicalState::Polling));
    port.set_rate("10 Gb/sec (4X SDR)");
}

pub fn uncabled(number: u8) -> Port {
    let mut port = Port { port: number, link_layer: Some(LinkLayer::InfiniBand), ..Port::default() };
    down(&mut port);
    port
}

pub fn rate(text: &'static str) -> impl Fn(&mut Port) {
    move |port| port.set_rate(text)
}

pub fn rising(counter: &'static str, rise: u64) -> impl Fn(&mut Port) {
    move |port| {
        port.counters.insert(counter.into(), 3);
        port.counters_after.insert(counter.into(), 3 + rise);
    }
}

pub fn netdev(port: &mut Port) -> &mut Netdev {
    port.netdev.get_or_insert_default()
}

pub fn capabilities(adapter: &mut Adapter) -> &mut Capabilities {
    adapter.capabilities.get_or_insert_default()
}

pub fn model(vendor: u32, part: u32) -> impl Fn(&mut Adapter) {
    move |adapter| {
        let named = identify(&IdentityHints {
            vendor_id: Some(vendor),
            part_id: Some(part),
            ..IdentityHints::default()
        });
        (adapter.vendor, adapter.model, adapter.family, adapter.protocol) =
            (named.vendor, named.model, named.family, named.protocol);
    }
}

pub fn qlogic(adapter: &mut Adapter) {
    model(0x1175, 0x7322)(adapter);
}

/// A card that is built for this link and has it.
pub fn pcie(generation: u8, lanes: u8) -> impl Fn(&mut Adapter) {
    let link = Some(PcieLink { generation, lanes });
    move |adapter| adapter.pcie = Pcie { current: link, card_max: link, ..Pcie::default() }
}

/// A slow Ethernet port for management, with small frames.
pub fn add_onboard(host: &mut Host) {
    let mut adapter = Adapter { name: "irdma0".into(), ..card(200, 9, true) };
    model(0x8086, 0x1593)(&mut adapter);
    adapter.ports[0].set_rate("10 Gb/sec (1X FDR10)");
    adapter.ports[0].active_mtu = Some(1024);
    host.adapters.push(adapter);
}

pub fn variable(name: &'static str, value: &'static str) -> impl Fn(&mut Host) {
    move |host| _ = host.system.environment.insert(name.into(), value.into())
}

/// Two links of 100 GbE.
pub fn bond(port: &mut Port) {
    let member = |name: &str| BondMember { name: name.into(), is_down: false, speed_mbps: Some(100_000) };
    (netdev(port).speed_mbps, netdev(port).bond) = (Some(200_000), vec![member("ens0"), member("ens1")]);
}
