//! One connection among some endpoints, the traffic to run on it, and what came of that.

use fabscope_kernels::{
    Failure, FailureKind, GpuFailure, Registration, Spec, Statistics, StepTimes, Workload,
};
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub(crate) struct Job<'a> {
    pub members: Vec<Member<'a>>,
    /// Run in order, until one fails.
    pub workloads: Vec<Workload>,
    /// Picks among a RoCE fabric's equal routes, for all members alike. 0 leaves it to each new connection.
    pub flow_label: u32,
}

#[derive(Clone)]
pub(crate) struct Member<'a> {
    pub host: &'a str,
    pub spec: Spec,
    /// The PCI address of the GPU that has its buffers.
    pub gpu: Option<&'a str>,
    /// For each of the spec's links, the member at its far end. In rising order.
    pub peers: Vec<usize>,
    pub drives: bool,
    pub serves: bool,
    /// Sends single bytes whatever the size: the target of an incast, which only keeps its senders in step.
    pub paces: bool,
}

/// An adapter, and the PCI address of the GPU that it is to reach.
pub(crate) struct GpuUse<'a> {
    pub host: &'a str,
    pub device: &'a str,
    pub gpu: &'a str,
}

pub(crate) type GpuOutcome = Result<Registration, GpuFailure>;

impl Job<'_> {
    /// Which of `to`'s links leads back to `from`.
    pub fn link_between(&self, to: usize, from: usize) -> Option<usize> {
        self.members[to].peers.binary_search(&from).ok()
    }
}

#[derive(Default)]
pub(crate) struct Report {
    /// By member; empty if the connection was never made.
    pub ends: Vec<EndFacts>,
    /// For each workload that passed, by member.
    pub passed: Vec<Vec<Measured>>,
    /// What ended the workload after those.
    pub breakdown: Option<Breakdown>,
}

/// What an end turned out to use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct EndFacts {
    pub cpu: Option<u16>,
    /// `None` where it was asked for, and the kernel may have ignored that.
    pub relaxed_ordering: Option<bool>,
    pub inline_bytes: u32,
    pub chosen_mtu: Option<u32>,
    /// Known once the end is torn down.
    pub steps: Option<StepTimes>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Measured {
    pub figures: Statistics,
    pub received: u64,
    /// How much of its core it got while it polled.
    pub cpu_pct: Option<u8>,
}

impl Measured {
    /// The streams of one host's threads, from the first one's start to the last one's end. Adding their rates would
    /// count the link twice for the time in which some were not running.
    pub fn together(self, other: Self) -> Self {
        let (a, b) = (&self.figures, &other.figures);
        let started_s = a.started_s.min(b.started_s);
        let figures = Statistics {
            iterations: a.iterations + b.iterations,
            sent: a.sent + b.sent,
            seconds: (a.started_s + a.seconds).max(b.started_s + b.seconds) - started_s,
            started_s,
            ..Statistics::default()
        };
        let cpu_pct = self.cpu_pct.into_iter().chain(other.cpu_pct).min();
        Self { figures, received: self.received + other.received, cpu_pct }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Breakdown {
    /// By member, the cause first. Never empty.
    Failed(Vec<(usize, Failure)>),
    Lost {
        member: usize,
    },
    Interrupted,
}

impl Breakdown {
    /// Keeps the first real error and the events that go with it, and drops what merely followed from them.
    pub fn of(mut failures: Vec<(usize, Failure)>) -> Option<Self> {
        failures.retain(|(_, failure)| failure.kind != FailureKind::Stopped);
        failures.sort_by_key(|(_, failure)| failure.kind);
        let cause = failures.first()?.1.kind;
        let tells_more = |kind| kind == cause || kind == FailureKind::Event;
        failures.retain(|(_, failure)| tells_more(failure.kind));
        Some(Self::Failed(failures))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_take_turns_do_not_add_their_rates() {
        let stream = |started_s| Measured {
            figures: Statistics { iterations: 100, seconds: 2.0, started_s, ..Statistics::default() },
            ..Measured::default()
        };
        let rate = |Measured { figures, .. }| figures.iterations as f64 / figures.seconds;
        assert_eq!([5.0, 7.0].map(|second| rate(stream(5.0).together(stream(second)))), [100.0, 50.0]);
    }

    #[test]
    fn the_first_real_error_is_kept_and_not_the_flushes_after_it() {
        let (denied, event) = (Failure::from_completion(10, 0), Failure::from_event(3).unwrap());
        let all = vec![
            (1, Failure::from_completion(5, 0)),
            (1, event.clone()),
            (1, Failure::corruption(0, 8, 1, 0)),
            (0, denied.clone()),
        ];
        assert_eq!(Breakdown::of(all), Some(Breakdown::Failed(vec![(0, denied), (1, event)])));
        assert_eq!(Breakdown::of(vec![(0, Failure::new(FailureKind::Stopped, ""))]), None);
    }
}
