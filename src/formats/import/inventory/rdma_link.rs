//! `rdma link` of iproute2: a line for each port, with its state and no rate.

use super::{Parsed, Tool, ToolOutput, adapters};
use crate::formats::import::paste::{excerpt, integer, word_after};
use crate::model::{Adapter, IdentityHints, LinkLayer, Netdev, Port};

pub(super) const TOOL: Tool = Tool { claims: |line| device(line).is_some(), read };

/// From `link mlx5_0/1 state …`, or in early releases `1/1: mlx5_0/1: state …`.
fn device(line: &str) -> Option<(&str, u8)> {
    let (first, rest) = line.split_once(' ')?;
    let is_start = first == "link" || (first.ends_with(':') && first.contains('/'));
    let (device, rest) = rest.split_once(' ').filter(|_| is_start)?;
    let (name, port) = device.trim_end_matches(':').split_once('/')?;
    let is_link = ["state ", "subnet_prefix ", "lid "].iter().any(|key| rest.starts_with(key));
    Some((name, port.parse().ok().filter(|_| is_link)?))
}

fn read(output: &ToolOutput, parsed: &mut Parsed) {
    for (index, line) in output.lines.iter().enumerate() {
        let Some((name, number)) = device(line) else { continue };
        // An InfiniBand port's line is long enough for mail to wrap it.
        let next = output.lines.get(index + 1).filter(|next| device(next).is_none());
        let is_whole = word_after(line, " physical_state ").is_some();
        let line = format!("{} {}", line.text, next.filter(|_| !is_whole).map_or_default(|next| next.text));
        let value = |key: &str| word_after(&line, &format!(" {key} "));
        let netdev = value("netdev").map(|name| Netdev { name: excerpt(name), ..Netdev::default() });
        // The kernel gives LIDs for InfiniBand ports alone.
        let layer = if value("lid").is_some() { LinkLayer::InfiniBand } else { LinkLayer::Ethernet };
        let port = Port {
            lid: value("lid").and_then(integer),
            sm_lid: value("sm_lid").and_then(integer),
            link_layer: Some(layer),
            netdev,
            ..adapters::port(number, value("state"), value("physical_state"), None)
        };
        let clues = IdentityHints { name: Some(&excerpt(name)), ..IdentityHints::default() };
        parsed.adapters.push(Adapter { ports: vec![port], ..Adapter::from_hints(&clues) });
    }
}
