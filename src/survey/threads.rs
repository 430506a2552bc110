//! `bw --threads`: a job with a connection of its own for each thread.

use super::agree::Refusal;
use super::site::Site;
use crate::base::prose::counted;
use crate::cluster::Measured;
use crate::model::{Status, TrafficSpec};

/// The members are a source and a target for each thread.
pub(super) fn by_end(members: &[Measured]) -> [Measured; 2] {
    [0, 1].map(|end| {
        members.iter().skip(end).step_by(2).cloned().reduce(Measured::together).unwrap_or_default()
    })
}

/// Threads that share a core would measure that core.
pub(super) fn has_cores(site: &Site, spec: TrafficSpec) -> Result<(), Refusal> {
    let (cores, threads) = (site.allowed_cpus.len(), spec.thread_count());
    if cores == 0 || threads <= cores {
        return Ok(());
    }
    let reason =
        format!("{} has {} for fabscope, too few for {threads} threads", site.name(), counted(cores, "core"));
    Err(Refusal { status: Status::Unsupported, reason })
}
