//! The tools that describe a host's adapters.

mod adapters;
mod ethtool;
mod hosts;
mod hw_counters;
mod ibstat;
mod ibstatus;
mod ibv_devinfo;
pub(super) mod label;
mod lspci;
mod mlxlink;
mod rdma_link;
mod show_gids;

use super::{Parsed, Tool, ToolOutput};
pub(super) use hosts::Hosts;

pub(super) const TOOLS: [Tool; 9] = [
    ibv_devinfo::TOOL,
    ibstat::TOOL,
    ibstatus::TOOL,
    rdma_link::TOOL,
    show_gids::TOOL,
    lspci::TOOL,
    mlxlink::TOOL,
    ethtool::TOOL,
    hw_counters::TOOL,
];

pub(super) fn claims(line: &str) -> bool {
    TOOLS.iter().any(|tool| (tool.claims)(line))
}

pub(super) fn is_program(word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or(word);
    ["ibstat", "ibstatus", "ibv_devinfo", "rdma", "show_gids", "lspci", "mlxlink", "mstlink", "ethtool"]
        .contains(&name.trim_end_matches(".sh"))
}
