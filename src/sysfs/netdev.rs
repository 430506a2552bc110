//! The network interface on a port.

use std::net::Ipv4Addr;

use itertools::Itertools;

use super::files::Folder;
use super::{Tree, dcb};
use crate::model::{BondMember, LinkLayer, Netdev, Port};

pub(super) fn read(tree: &Tree, adapter: &Folder, port: &Port) -> Option<Netdev> {
    let name = name(adapter, port)?;
    let folder = folder(tree, adapter, &name);
    let arp_ignore =
        |interface: &str| tree.root.parsed::<u8>(&format!("proc/sys/net/ipv4/conf/{interface}/arp_ignore"));
    let (cabled, is_bond) = cabled(tree, adapter, &name);
    let member = |name: &String| {
        let member = self::folder(tree, adapter, name);
        let is_down = member.text("operstate").is_some_and(|state| state.ends_with("down"));
        BondMember { name: name.clone(), is_down, speed_mbps: speed_mbps(&member) }
    };
    let mut netdev = Netdev {
        mtu: folder.parsed("mtu"),
        speed_mbps: speed_mbps(&folder),
        bond: cabled.iter().filter(|_| is_bond).map(member).collect(),
        ipoib_mode: folder.text("mode"),
        master: folder.link_name("master"),
        subnets: subnets(&tree.root.text("proc/net/route").unwrap_or_default(), &name),
        arp_ignore: arp_ignore(&name).max(arp_ignore("all")),
        ecn_priorities: ecn_priorities(&self::folder(tree, adapter, &cabled[0])),
        name,
        ..Netdev::default()
    };
    if tree.is_live && port.link_layer == Some(LinkLayer::Ethernet) {
        let is_mlx5 = adapter.link_name("device/driver").is_some_and(|driver| driver.starts_with("mlx5"));
        let each: Option<Vec<_>> = cabled.iter().map(|name| dcb::ask(name)).collect();
        add_priorities(&mut netdev, &each.unwrap_or_default(), port.traffic_class, is_mlx5);
    }
    Some(netdev)
}

/// A bond has only what all of its members have.
pub(super) fn add_priorities(netdev: &mut Netdev, each: &[dcb::Dcb], class: Option<u8>, is_mlx5: bool) {
    let Some(first) = each.first() else { return };
    netdev.pfc_priorities = each.iter().try_fold(u8::MAX, |bits, dcb| Some(bits & dcb.pfc_priorities?));
    // mlx5 lists DSCP entries exactly while it trusts them. Other cards may have some in their firmware.
    let has_table = each.iter().all(|dcb| !dcb.priority_by_dscp.is_empty());
    let trusts_pcp = is_mlx5 && netdev.pfc_priorities.is_some();
    netdev.trust = if has_table { Some("dscp") } else { trusts_pcp.then_some("pcp") }.map(str::to_owned);
    netdev.priority_of_class =
        class.and_then(|class| first.priority_by_dscp.get(&(class >> 2).into()).copied());
}

/// An unknown speed reads -1, or that number without its sign on old kernels.
fn speed_mbps(interface: &Folder) -> Option<u32> {
    interface.parsed("speed").filter(|mbps| (1..u32::MAX).contains(mbps))
}

/// The interfaces with a cable under any VLANs and bond, at least one, and whether they are a bond's members.
pub(super) fn cabled(tree: &Tree, adapter: &Folder, name: &str) -> (Vec<String>, bool) {
    /// The kernel stacks no deeper, and a copied tree may have a loop.
    const DEEPEST: usize = 8;
    let mut name = name.to_owned();
    for _ in 0..DEEPEST {
        let interface = folder(tree, adapter, &name);
        if let Some(members) = interface.text("bonding/slaves").filter(|members| !members.contains('/')) {
            return (members.split_whitespace().map(str::to_owned).collect(), true);
        }
        let entries = interface.names();
        let Ok(lower) = entries.iter().filter_map(|entry| entry.strip_prefix("lower_")).exactly_one() else {
            break;
        };
        name = lower.to_owned();
    }
    (vec![name], false)
}

pub(super) fn folder(tree: &Tree, adapter: &Folder, name: &str) -> Folder {
    let class = tree.class.join("net");
    if class.has(name) { class.join(name) } else { adapter.join("device/net").join(name) }
}

/// The interface that RoCE traffic would use, which may be a VLAN or a bond; else the card's own.
fn name(adapter: &Folder, port: &Port) -> Option<String> {
    let by_gid = port.gids.iter().filter(|gid| gid.netdev.is_some()).min_by_key(|gid| !gid.is_routable());
    let name = by_gid.and_then(|gid| gid.netdev.clone()).or_else(|| {
        let interfaces = adapter.join("device/net");
        interfaces.names().into_iter().find(|name| {
            let interface = interfaces.join(name);
            let index = interface.parsed::<u8>("dev_port").max(interface.hex("dev_id"));
            index.unwrap_or(0).checked_add(1) == Some(port.port) && !interface.has("parent")
        })
    });
    name.filter(|name| !name.contains('/'))
}

/// From `/proc/net/route`, whose addresses are in the byte order of the host.
fn subnets(routes: &str, interface: &str) -> Vec<String> {
    let on_link = routes.lines().filter_map(|line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let number = |index: usize| u32::from_str_radix(fields.get(index)?, 16).ok();
        let (network, gateway, mask) = (Ipv4Addr::from(number(1)?.to_ne_bytes()), number(2)?, number(7)?);
        let wanted = fields[0] == interface && gateway == 0 && mask != 0 && !network.is_link_local();
        wanted.then(|| format!("{network}/{}", mask.count_ones()))
    });
    on_link.collect()
}

fn ecn_priorities(interface: &Folder) -> Option<u8> {
    (0..8).try_fold(0, |bits, priority| {
        let enabled = |role: &str| interface.parsed::<u8>(&format!("ecn/{role}/enable/{priority}"));
        Some(bits | u8::from(enabled("roce_np")? != 0 && enabled("roce_rp")? != 0) << priority)
    })
}
