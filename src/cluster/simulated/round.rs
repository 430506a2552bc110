//! Jobs that run at once. Their first workloads meet on the cables, then their second, and so on.

use std::collections::HashMap;

use fabscope_kernels::Kernel;
use fastrand::Rng;

use super::path::End;
use super::scenario::Scenario;
use super::sharing::{Flow, allocate_rates};
use super::traffic::Running;
use crate::cluster::{Job, Member, Report};

/// The jobs draw their noise in turn, which keeps it in the order of its seed.
pub(super) fn run<'a>(
    jobs: &'a [Job<'a>],
    end_of: impl Fn(&'a Member<'a>) -> End<'a>,
    scenario: &Scenario,
    rng: &mut Rng,
) -> Vec<Report> {
    let ends = |job: &'a Job<'a>| {
        // Only threads give a stream more than two members.
        let is_stream = matches!(job.members[0].spec.kernel, Kernel::Stream { .. });
        let threads = if is_stream { (job.members.len() / 2).max(1) as f64 } else { 1.0 };
        Vec::from_iter(job.members.iter().map(|member| End { threads, ..end_of(member) }))
    };
    let mut all: Vec<Running> =
        jobs.iter().map(|job| Running::start(job, &ends(job), scenario, rng)).collect();
    let (trees, now) = (&scenario.trees, scenario.clock.seconds());
    loop {
        let mut busy: Vec<_> = all.iter_mut().filter_map(|job| Some((job.next_workload()?, job))).collect();
        if busy.is_empty() {
            all.iter().for_each(|job| job.count_failed_traffic(trees, now));
            return all.into_iter().map(|job| job.report).collect();
        }
        let flows: Vec<Flow> = busy.iter().flat_map(|(workload, job)| job.flows(workload.size)).collect();
        let allocation = allocate_rates(&flows);
        let mut gbps = allocation.gbps.iter().map(|by_path| by_path.iter().sum());
        for (workload, job) in &mut busy {
            job.take_shares(&mut gbps, &allocation.congested);
            job.finish(workload);
        }
        let sent = busy
            .iter()
            .flat_map(|(workload, job)| job.flows(workload.size).zip(job.list_sent_bytes(workload.size)));
        for (link_id, [gbps, bytes]) in sum_by_link(sent, &allocation.gbps) {
            trees[trees[0].get_rail_of(link_id)].count_delivered(link_id, gbps, bytes, now);
        }
    }
}

/// The rate and the bytes on each link. `flows` have their bytes, and `gbps` has their rates by path.
fn sum_by_link<'a>(
    flows: impl Iterator<Item = (Flow<'a>, f64)>,
    gbps: &[Vec<f64>],
) -> HashMap<usize, [f64; 2]> {
    let mut sums = HashMap::<_, [f64; 2]>::new();
    for ((flow, bytes), path_gbps) in flows.zip(gbps) {
        let total_gbps: f64 = path_gbps.iter().sum();
        for (path, &gbps) in flow.paths.iter().zip(path_gbps).filter(|(_, gbps)| **gbps > 0.0) {
            for link in path {
                let sum = sums.entry(link.id).or_default();
                *sum = [sum[0] + gbps, sum[1] + bytes * gbps / total_gbps];
            }
        }
    }
    sums
}
