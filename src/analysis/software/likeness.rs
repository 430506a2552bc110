//! What a slow figure of MPI, UCX or NCCL looks like.

use std::ops::RangeInclusive;

use super::SoftwareRun;
use super::links::list_fastest_rails;
use crate::base::units::Metric;
use crate::model::{Adapter, Memory, Port, Protocol};

/// Software that fills a link gets about this share of it.
const FILLS: RangeInclusive<f64> = 0.75..=1.05;
/// TCP seldom gets more from one connection, and NCCL from its few.
const MAX_BY_TCP_GBPS: f64 = 30.0;

#[derive(Clone, Copy)]
pub(crate) enum Likeness<'a> {
    Tcp,
    SlowerPort(&'a Adapter, &'a Port),
    /// So many of those that it should use.
    FewRails(usize),
    /// With whether the inventory shows that it is missing.
    NoGpudirect(bool),
    /// One member of a bond.
    BondMember,
    /// Verbs on Omni-Path, where MPI should use PSM2.
    OmniPathVerbs,
    Nothing,
}

impl<'a> Likeness<'a> {
    pub(super) fn of(run: &SoftwareRun<'a>, has_bond: bool) -> Self {
        let spec = run.traffic.spec;
        let Some(rail_gbps) = run.per_rail.filter(|_| run.traffic.metric == Metric::Bandwidth) else {
            return Self::Tcp;
        };
        let fills = |gbps: f64| FILLS.contains(&(run.value / gbps));
        let mut ports = run.hosts.iter().flat_map(|host| host.ports()).filter(|(_, port)| port.is_active());
        let slower = ports.find(|(card, port)| {
            card.get_link_gbps(port)
                .is_some_and(|gbps| gbps < rail_gbps * FILLS.start() && fills(gbps * spec.direction_count()))
        });
        let few = (1..run.rails as usize).find(|&count| spec.is_nccl() && fills(count as f64 * rail_gbps));
        let lacks_gpudirect = run.hosts.iter().any(|host| host.system.gpudirect == Some(false));
        let is_gpu = spec.is_nccl() || spec.memory == Memory::Gpu;
        let mut adapters = run.hosts.iter().flat_map(|host| &host.adapters);
        match (slower, few) {
            _ if !spec.is_nccl() && adapters.any(|adapter| adapter.protocol == Some(Protocol::OmniPath)) => {
                Self::OmniPathVerbs
            }
            (Some((card, port)), _) => Self::SlowerPort(card, port),
            _ if run.value / spec.direction_count() <= MAX_BY_TCP_GBPS.min(rail_gbps / 3.0) => Self::Tcp,
            _ if is_gpu && lacks_gpudirect => Self::NoGpudirect(true),
            _ if has_bond && run.value >= 0.4 * run.rails * rail_gbps => Self::BondMember,
            (_, Some(count)) => Self::FewRails(count),
            _ if is_gpu => Self::NoGpudirect(false),
            _ => Self::Nothing,
        }
    }
}

impl SoftwareRun<'_> {
    /// The rails of the first host, such as `mlx5_0:1`.
    pub fn devices(&self) -> Vec<String> {
        let rails = self.hosts.first().map(|host| list_fastest_rails(host)).unwrap_or_default();
        rails.iter().map(|(card, port)| format!("{}:{}", card.name, port.port)).collect()
    }
}
