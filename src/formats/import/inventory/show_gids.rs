//! `show_gids` of NVIDIA's stack: the filled slots of every port's GID table. It does not say which ports are up.

use std::net::Ipv4Addr;

use itertools::Itertools;

use super::{Parsed, Tool, ToolOutput};
use crate::formats::import::paste::{begins, excerpt};
use crate::model::{Adapter, Gid, GidType, IdentityHints, LinkLayer, Netdev, Port};

pub(super) const TOOL: Tool =
    Tool { claims: |line| begins(line, "devportindexgid") || entry(line).is_some(), read };

/// The start of `mlx5_0 1 3 0000:…:c000:0201 192.0.2.1 v2 eth0`, up to its GID, and the words after.
fn slot(line: &str) -> Option<(&str, u8, u16, &str, impl Iterator<Item = &str>)> {
    let mut words = line.split(' ');
    let (name, port, index, gid) = words.next_tuple()?;
    (name.starts_with(char::is_alphabetic) && gid.matches(':').count() > 1).then_some(())?;
    Some((name, port.parse().ok()?, index.parse().ok()?, gid, words))
}

fn entry(line: &str) -> Option<(&str, u8, Gid)> {
    let (name, port, index, address, rest) = slot(line)?;
    let mut rest = rest.skip_while(|word| !["v1", "v2"].contains(word) && word.contains('.')).peekable();
    let kind = rest.next_if(|word| ["v1", "v2"].contains(word));
    let kind = kind.map(|word| if word == "v1" { GidType::V1 } else { GidType::V2 });
    let netdev = rest.next().filter(|word| word.starts_with(char::is_alphabetic)).map(excerpt);
    // People blank out a part of the GID, and leave the address beside it.
    let from_ipv4 =
        || line.split(' ').find_map(|word| word.parse::<Ipv4Addr>().ok()).map(|it| it.to_ipv6_mapped());
    Some((name, port, Gid { index, address: address.parse().ok().or_else(from_ipv4)?, kind, netdev }))
}

fn read(output: &ToolOutput, parsed: &mut Parsed) {
    let unread = output.lines.iter().filter(|line| slot(line).is_some() && entry(line).is_none());
    parsed.notes.extend(
        unread.map(|line| format!("{} has no GID that can be read, and was left out.", line.named())),
    );
    let entries = output.lines.iter().filter_map(|line| entry(line)).collect_vec();
    // The shell sorts index 10 before 2. An index that comes again begins another host's table.
    for own in entries.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let first = own[0].2.index;
        for table in own.chunk_by(|_, next| next.2.index != first) {
            let gids = table.iter().map(|entry| entry.2.clone()).sorted_by_key(|gid| gid.index).collect();
            let clues = IdentityHints { name: Some(&excerpt(own[0].0)), ..IdentityHints::default() };
            parsed
                .adapters
                .push(Adapter { ports: vec![port(own[0].1, gids)], ..Adapter::from_hints(&clues) });
        }
    }
}

/// An InfiniBand port shows `v1` too, but no interface.
fn port(number: u8, gids: Vec<Gid>) -> Port {
    let interface = gids.iter().find_map(|gid| gid.netdev.clone());
    let is_roce =
        gids.iter().any(|gid| gid.kind == Some(GidType::V2) || gid.address.to_ipv4_mapped().is_some())
            || interface.as_ref().is_some_and(|name| !name.starts_with("ib"));
    Port {
        port: number,
        link_layer: is_roce.then_some(LinkLayer::Ethernet),
        netdev: interface.map(|name| Netdev { name, ..Netdev::default() }),
        gids,
        ..Port::default()
    }
}
