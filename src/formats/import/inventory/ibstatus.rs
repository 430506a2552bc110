//! `ibstatus`. It prints a block for each port, and nothing of the adapter but its name.

use std::net::Ipv6Addr;

use super::{Parsed, Tool, ToolOutput, adapters};
use crate::model::{Adapter, Guid, IdentityHints, LinkLayer, Port, identify};

pub(super) const TOOL: Tool = Tool { claims: |line| heading(line).is_some(), read };

/// From `Infiniband device 'mlx5_0' port 1 status:`, the part from the name on.
fn heading(line: &str) -> Option<&str> {
    line.strip_prefix("Infiniband device '").filter(|rest| rest.contains("' port "))
}

fn read(output: &ToolOutput, parsed: &mut Parsed) {
    for block in adapters::blocks(output, parsed, heading) {
        let Some((name, rest)) = block.name.split_once("' port ") else { continue };
        let Some(number) = rest.split(' ').next().and_then(|number| number.parse().ok()) else { continue };
        let mut port = Port {
            lid: block.integer("base lid"),
            sm_lid: block.integer("sm lid"),
            ..adapters::port(number, block.text("state"), block.text("phys state"), block.word("link_layer"))
        };
        port.set_rate(block.text("rate").unwrap_or_default());
        let gid = block.word("default gid").and_then(|gid| gid.parse::<Ipv6Addr>().ok());
        let guid = gid.map(|gid| Guid(gid.to_bits() as u64)).filter(|guid| guid.0 != 0);
        // On Ethernet it comes from the MAC address, and need not be the port's GUID.
        port.guid = guid.filter(|_| port.link_layer != Some(LinkLayer::Ethernet));
        let clues = IdentityHints { name: Some(name), ..IdentityHints::default() };
        // A maker's own prefix is the only clue to a device that udev has renamed.
        let vendor = identify(&IdentityHints { node_guid: port.guid, ..clues }).vendor;
        parsed.adapters.push(Adapter { vendor, ports: vec![port], ..Adapter::from_hints(&clues) });
    }
}
