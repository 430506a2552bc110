//! `ibstat`. It gives a link's rate, and neither its width nor its MTU.

use super::adapters::{self, Block};
use super::{Parsed, Tool, ToolOutput};
use crate::model::{Adapter, Guid, IdentityHints, LaneSpeed, Port};

pub(super) const TOOL: Tool = Tool { claims: |line| device(line).is_some(), read };

/// `CA 'mlx5_0'`, with a colon when one port was asked for.
fn device(line: &str) -> Option<&str> {
    let quoted = ["CA", "RNIC", "iWARP RNIC"].iter().find_map(|kind| line.strip_prefix(kind))?;
    quoted.trim_start_matches([':', ' ']).strip_prefix('\'')?.split_once('\'').map(|cut| cut.0)
}

fn read(output: &ToolOutput, parsed: &mut Parsed) {
    for block in adapters::blocks(output, parsed, device) {
        let (own, ports) = block.split_ports(|key, _| key.strip_prefix("port")?.trim().parse().ok());
        let mut adapter = Adapter::from_hints(&IdentityHints {
            name: Some(&own.name),
            ca_type: own.text("ca type"),
            firmware: own.text("firmware version"),
            node_guid: guid(&own, "node guid"),
            system_guid: guid(&own, "system image guid"),
            ..IdentityHints::default()
        });
        adapter.ports = ports.iter().map(|(number, block)| port(*number, block)).collect();
        adapters::add(parsed, adapter, own.integer("number of ports"));
    }
}

fn guid(block: &Block, key: &str) -> Option<Guid> {
    block.word(key)?.parse().ok()
}

fn port(number: u8, block: &Block) -> Port {
    let rate_gbps =
        block.word("rate").and_then(|rate| rate.parse::<f64>().ok()).filter(|rate| rate.is_finite());
    let is_fdr10 = block.text("rate").is_some_and(|rate| rate.contains("FDR10"));
    Port {
        rate_gbps,
        lanes: rate_gbps.filter(|_| is_fdr10).map(|rate| (rate / LaneSpeed::Fdr10.nominal_gbps()) as u8),
        speed: is_fdr10.then_some(LaneSpeed::Fdr10),
        lid: block.integer("base lid"),
        sm_lid: block.integer("sm lid"),
        guid: guid(block, "port guid"),
        ..adapters::port(number, block.text("state"), block.text("physical state"), block.word("link layer"))
    }
}
