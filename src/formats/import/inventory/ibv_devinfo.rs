//! `ibv_devinfo`. Only `-v` gives the link's rate and the adapter's limits.

use super::adapters::{self, Block};
use super::{Parsed, Tool, ToolOutput};
use crate::model::{Adapter, Capabilities, Gid, GidType, IdentityHints, LaneSpeed, Port};

pub(super) const TOOL: Tool = Tool { claims: |line| line.starts_with("hca_id:"), read };

fn read(output: &ToolOutput, parsed: &mut Parsed) {
    for block in
        adapters::blocks(output, parsed, |line| line.strip_prefix("hca_id:")?.trim().split(' ').next())
    {
        let (own, ports) = block.split_ports(|key, value| value.parse().ok().filter(|_| key == "port"));
        let transport = own.text("transport").unwrap_or_default();
        let node_types = [("InfiniBand", 1), ("iWARP", 4), ("usNIC", 5)];
        let mut adapter = Adapter::from_hints(&IdentityHints {
            name: Some(&own.name),
            vendor_id: own.integer("vendor_id"),
            part_id: own.integer("vendor_part_id"),
            board_id: own.text("board_id"),
            firmware: own.text("fw_ver"),
            node_guid: own.word("node_guid").and_then(|guid| guid.parse().ok()),
            system_guid: own.word("sys_image_guid").and_then(|guid| guid.parse().ok()),
            node_type: node_types
                .into_iter()
                .find(|(name, _)| transport.starts_with(name))
                .map(|parsed| parsed.1),
            ..IdentityHints::default()
        });
        adapter.capabilities = capabilities(&own);
        adapter.ports = ports.iter().map(|(number, block)| port(*number, block)).collect();
        adapters::add(parsed, adapter, own.integer("phys_port_cnt"));
    }
}

fn capabilities(block: &Block) -> Option<Capabilities> {
    Some(Capabilities {
        max_qp: block.integer("max_qp")?,
        max_qp_wr: block.integer("max_qp_wr")?,
        max_cq: block.integer("max_cq")?,
        max_cqe: block.integer("max_cqe")?,
        max_mr: block.integer("max_mr")?,
        max_sge: block.integer("max_sge")?,
        max_srq: block.integer("max_srq")?,
        max_srq_wr: block.integer("max_srq_wr").unwrap_or(0),
        max_qp_rd_atom: block.integer("max_qp_rd_atom")?,
        max_qp_init_rd_atom: block.integer("max_qp_init_rd_atom")?,
        atomics: block.word("atomic_cap")? != "ATOMIC_NONE",
        ..Capabilities::default()
    })
}

fn port(number: u8, block: &Block) -> Port {
    let lanes: Option<u8> =
        block.word("active_width").and_then(|width| width.strip_suffix('X')?.parse().ok());
    let lane_gbps = block
        .word("active_speed")
        .and_then(|speed| speed.parse::<f64>().ok())
        .filter(|gbps| gbps.is_finite());
    // QDR and FDR10 both read 10.0 Gbps; the code in brackets tells them apart.
    let is_fdr10 = block.text("active_speed").is_some_and(|speed| speed.ends_with("(8)"));
    let by_rate = LaneSpeed::ALL.iter().copied().find(|speed| Some(speed.nominal_gbps()) == lane_gbps);
    Port {
        active_mtu: block.integer("active_mtu"),
        max_mtu: block.integer("max_mtu"),
        max_message_bytes: block.integer("max_msg_sz"),
        lid: block.integer("port_lid"),
        sm_lid: block.integer("sm_lid"),
        rate_gbps: lanes.zip(lane_gbps).map(|(lanes, gbps)| f64::from(lanes) * gbps),
        lanes,
        speed: if is_fdr10 { Some(LaneSpeed::Fdr10) } else { by_rate },
        gids: block.pairs.iter().filter_map(|(key, value)| gid(key, value)).collect(),
        ..adapters::port(number, block.text("state"), block.text("phys_state"), block.word("link_layer"))
    }
}

/// `GID[ 1]: ::ffff:192.0.2.1, RoCE v2`
fn gid(key: &str, value: &str) -> Option<Gid> {
    let index = key.strip_circumfix("gid[", ']')?.trim().parse().ok()?;
    let (address, version) = value.split_once(',').unwrap_or((value, ""));
    let kind = [("v1", GidType::V1), ("v2", GidType::V2)].into_iter().find(|(end, _)| version.ends_with(end));
    Some(Gid { index, address: address.parse().ok()?, kind: kind.map(|parsed| parsed.1), netdev: None })
}
