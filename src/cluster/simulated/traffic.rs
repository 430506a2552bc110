//! A simulated job's figures: the path's truth, and seeded noise.

use std::collections::HashSet;
use std::time::Duration;

use fabscope_kernels::{
    Budget, Failure, Kernel, Latencies, Link, Operation, Statistics, StepTimes, Workload,
};
use fastrand::Rng;
use itertools::Itertools;

use super::inventory;
use super::path::{End, Path, time_us};
use super::scenario::Scenario;
use super::sharing::Flow;
use super::tree::Tree;
use crate::cluster::{Breakdown, EndFacts, Job, Measured, Report};

/// A disturbed connection is up to this many times slower.
const MAX_SETBACK: f64 = 5.0;
/// A stream sends its window of 128 messages, and repeats it seven times, before it fails.
const FAILED_MESSAGE_COUNT: f64 = 1024.0;

struct Member<'a> {
    end: End<'a>,
    /// For each link: the way out, and the way back.
    paths: Vec<[Path; 2]>,
    /// The factor by which this connection is slower than the truth.
    luck: f64,
    is_incast_receiver: bool,
}

/// A job that is connected, with what it has measured so far.
pub(super) struct Running<'a> {
    job: &'a Job<'a>,
    members: Vec<Member<'a>>,
    /// The traffic that keeps cables between switches busy: a member, its link, and which of that link's two ways.
    streams: Vec<(usize, usize, usize)>,
    pub report: Report,
}

impl<'a> Running<'a> {
    pub fn start(job: &'a Job, ends: &[End<'a>], scenario: &Scenario, rng: &mut Rng) -> Self {
        let is_left_open = scenario
            .trees
            .iter()
            .any(|tree| tree.is_hashed() && (job.flow_label == 0 || tree.ignores_flow_labels()));
        let label = if is_left_open { rng.u32(..) } else { job.flow_label };
        let members: Vec<Member> =
            (0..ends.len()).map(|index| Member::new(job, index, ends, scenario, label, rng)).collect();
        let mut streams = Vec::new();
        for (index, (member, planned)) in members.iter().zip(&job.members).enumerate() {
            let spec = member.end.spec;
            let fills = matches!(spec.kernel, Kernel::Stream { .. } | Kernel::Fanout | Kernel::Exchange);
            if fills && planned.drives && !planned.paces {
                let way = usize::from(spec.operation == Operation::Read);
                let links = member.paths.iter().positions(|ways| !ways[way].route.paths.is_empty());
                streams.extend(links.map(|link| (index, link, way)));
            }
        }
        let report = Report { ends: members.iter().map(Member::facts).collect(), ..Report::default() };
        Self { job, members, streams, report }
    }

    /// `None` once all have passed, or if the next breaks down.
    pub fn next_workload(&mut self) -> Option<Workload> {
        let workload = *self.job.workloads.get(self.report.passed.len())?;
        if self.report.breakdown.is_none() {
            self.report.breakdown = breakdown(self.job, &self.members, workload.size);
        }
        self.report.breakdown.is_none().then_some(workload)
    }

    pub fn flows(&self, size: u32) -> impl Iterator<Item = Flow<'_>> {
        self.streams.iter().map(move |&(member, link, way)| {
            let member = &self.members[member];
            let path = &member.paths[link][way];
            Flow {
                paths: &path.route.paths,
                demand_gbps: f64::from(size) * 8e-3 / member.turn_us(path, size),
            }
        })
    }

    /// Counts the data that its streams send before they give up, if it has failed.
    pub fn count_failed_traffic(&self, trees: &[Tree], now: f64) {
        for &(member, link, way) in self.streams.iter().filter(|_| self.report.breakdown.is_some()) {
            let (member, paths) = (&self.members[member], &self.members[member].paths[link][way].route.paths);
            let bytes =
                FAILED_MESSAGE_COUNT * f64::from(member.end.spec.max_message_bytes) / paths.len() as f64;
            paths.iter().for_each(|path| trees[member.end.rail_index].count_failed(path, bytes, now));
        }
    }

    /// For each of its flows, the bytes of the last workload.
    pub fn list_sent_bytes(&self, size: u32) -> impl Iterator<Item = f64> {
        let get_count =
            move |member: usize| self.report.passed.last().map_or(0, |members| members[member].figures.sent);
        self.streams.iter().map(move |&(member, ..)| get_count(member) as f64 * f64::from(size))
    }

    /// Takes a rate for each of its flows.
    pub fn take_shares(&mut self, gbps: &mut impl Iterator<Item = f64>, congested: &HashSet<usize>) {
        for (&(member, link, way), gbps) in self.streams.iter().zip(gbps) {
            self.members[member].paths[link][way].share_gbps = gbps;
            let peer = self.job.members[member].peers[link];
            if let Some(back) = self.job.link_between(peer, member) {
                self.members[peer].paths[back][1 - way].share_gbps = gbps;
            }
        }
        for path in self.members.iter_mut().flat_map(|member| &mut member.paths).flatten() {
            path.queue_behind(congested);
        }
    }

    pub fn finish(&mut self, workload: &Workload) {
        let job = self.job;
        let figures: Vec<Statistics> = self.members.iter().map(|member| member.figures(workload)).collect();
        let measured = |(index, member): (usize, &crate::cluster::Member)| Measured {
            figures: if member.drives { figures[index].clone() } else { Statistics::default() },
            received: member
                .peers
                .iter()
                .filter(|&&peer| job.members[peer].drives)
                .map(|&peer| figures[peer].sent)
                .sum(),
            cpu_pct: None,
        };
        self.report.passed.push(job.members.iter().enumerate().map(measured).collect());
    }
}

/// Box and Muller's transform.
fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

fn breakdown(job: &Job, members: &[Member], size: u32) -> Option<Breakdown> {
    let mut failures = Vec::new();
    for (index, (member, planned)) in members.iter().zip(&job.members).enumerate() {
        let spec = member.end.spec;
        let replies = matches!(spec.kernel, Kernel::Pingpong | Kernel::Latency) && !spec.operation.is_fetch();
        if !(planned.drives || (replies && failures.is_empty())) {
            continue;
        }
        let size = if planned.paces { 1 } else { size };
        for (link, &peer) in planned.peers.iter().enumerate() {
            let [own, far] = member.paths[link][0].failures(spec, &spec.links[link], size);
            failures.extend(own.map(|failure| (index, Failure { link: Some(link), ..failure })));
            failures.extend(
                far.map(|failure| (peer, Failure { link: job.link_between(peer, index), ..failure })),
            );
        }
    }
    Breakdown::of(failures)
}

impl<'a> Member<'a> {
    fn new(
        job: &Job,
        index: usize,
        ends: &[End<'a>],
        scenario: &Scenario,
        label: u32,
        rng: &mut Rng,
    ) -> Self {
        let end = ends[index];
        let there_and_back = |(out, &peer): (&Link, &usize)| {
            let back = &ends[peer].spec.links[job.link_between(peer, index).unwrap_or_default()];
            Path::both_ways([end, ends[peer]], [out, back], scenario, label)
        };
        let paths = end.spec.links.iter().zip(&job.members[index].peers).map(there_and_back).collect();
        let is_disturbed = end.rail.disturbed > 0.0 && rng.f64() < end.rail.disturbed;
        let setback = if is_disturbed { MAX_SETBACK.powf(rng.f64()) } else { 1.0 };
        Self {
            end,
            paths,
            luck: setback * (end.rail.jitter * normal(rng)).exp(),
            is_incast_receiver: job.members[index].paces,
        }
    }

    fn facts(&self) -> EndFacts {
        let spec = self.end.spec;
        let step =
            Duration::from_secs_f64(self.end.rail.modify_us * 1e-6 * self.luck) * spec.queue_pairs_per_link;
        let steps = match spec.cm {
            None => StepTimes {
                create: step,
                init: step,
                rtr: step,
                rts: step,
                destroy: step,
                ..StepTimes::default()
            },
            Some(_) => StepTimes {
                resolve: step,
                create: step,
                connect: 6 * step,
                destroy: step,
                ..StepTimes::default()
            },
        };
        EndFacts {
            inline_bytes: if spec.inline && self.end.gpu.is_none() { self.end.rail.max_inline } else { 0 },
            steps: Some(steps),
            relaxed_ordering: Some(false),
            ..EndFacts::default()
        }
    }

    /// From one message on a path to the next, if no cable is shared. In an exchange, the links take turns.
    fn turn_us(&self, path: &Path, size: u32) -> f64 {
        let links = if self.end.spec.kernel == Kernel::Exchange { self.paths.len() as f64 } else { 1.0 };
        (links * path.sending_us(size).max(self.end.gap_us())).max(path.wire_us(size))
    }

    fn figures(&self, workload: &Workload) -> Statistics {
        let (spec, size) = (self.end.spec, workload.size);
        let [out, back] = &self.paths[0];
        let data = if spec.operation == Operation::Read { back } else { out };
        let both_ways = out.latency_us + back.latency_us + out.queue_us + back.queue_us;
        let shared_turn_us = |path: &Path| self.turn_us(path, size).max(path.shared_us(size));
        let (each_us, latency_us, link_us) = match spec.kernel {
            Kernel::Stream { .. } | Kernel::Fanout => (shared_turn_us(data), None, Vec::new()),
            Kernel::Setup => (both_ways, None, Vec::new()),
            Kernel::Pingpong | Kernel::Latency if spec.operation.is_fetch() => {
                (both_ways + data.wire_us(size), Some(both_ways + data.wire_us(size)), Vec::new())
            }
            Kernel::Pingpong | Kernel::Latency => {
                let round_trip = both_ways + out.wire_us(size) + back.wire_us(size);
                (round_trip, Some(round_trip / 2.0), Vec::new())
            }
            Kernel::Exchange => {
                let through = |path: &Path| 2.0 * path.latency_us + shared_turn_us(path);
                let link_us: Vec<f64> = self.paths.iter().map(|[out, _]| through(out)).collect();
                // A sender of an incast has one link. Only the receiver takes turns, at its own rate.
                let slowest = if self.is_incast_receiver {
                    let inbound = || self.paths.iter().map(|[_, back]| back);
                    let turn_us =
                        inbound().map(|path| self.turn_us(path, size)).fold(f64::INFINITY, f64::min);
                    let arrival_us = |path: &Path| {
                        2.0 * path.latency_us + turn_us.max(path.wire_us(size)).max(path.shared_us(size))
                    };
                    inbound().map(arrival_us).fold(0.0, f64::max)
                } else {
                    self.paths.iter().flatten().map(through).fold(0.0, f64::max)
                };
                (slowest, Some(slowest), link_us)
            }
        };
        // Noise cannot make a stream faster than its link.
        let link_gbps = inventory::link(self.end.rail).data_gbps().unwrap_or(f64::INFINITY);
        let noisy_us = (each_us * self.luck).max(each_us.min(time_us(size, link_gbps)));
        let fitting = |duration: Duration| (duration.as_secs_f64() * 1e6 / each_us).ceil() as u64;
        let iterations = match workload.budget {
            _ if spec.kernel == Kernel::Setup => spec.queue_pairs_per_link.into(),
            Budget::Iterations(count) => count,
            Budget::Duration(duration) => fitting(duration),
            Budget::Both { iterations, duration, limit } => {
                fitting(duration).max(iterations).min(fitting(limit))
            }
        };
        let spread = |median: f64| Latencies {
            min: 0.97 * median,
            median,
            mean: 1.01 * median,
            p99: (iterations >= 100).then_some(1.15 * median),
            p999: (iterations >= 1000).then_some(1.4 * median),
            max: 2.0 * median,
        };
        Statistics {
            iterations,
            seconds: iterations as f64 * noisy_us * 1e-6,
            latencies: latency_us.map(|us| spread(us * self.luck)),
            sent: iterations,
            lost: 0,
            link_us,
            started_s: 0.0,
        }
    }
}
