//! A channel is a set of observations in which a fault has one effect: one metric of one traffic, or one failure mode.

use super::observation::Combination;
use crate::analysis::failures::FailureMode;
use crate::model::{Mode, Operation, Test, Traffic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    /// The speed of single pairs.
    PairSpeed,
    /// The same in GPU memory, relative to host memory.
    GpuSpeed,
    /// The bandwidth of each pair in an `alltoall`.
    Exchange,
    /// The share of the data sent into an uplink that arrived, by the data counters at its ends.
    UplinkLoss,
    /// The rate of each uplink of a loaded leaf, by its data counters.
    UplinkRate,
    /// The rate of all streams from one leaf to another.
    LeafRate,
    /// The bandwidth of each stream in a `bisection`.
    Bisection,
    /// What the receiver of an incast got.
    Incast,
    Failure(FailureMode),
    /// A failure in GPU memory, of a pair that passes in host memory.
    GpuFailure(FailureMode),
    /// A failure in `alltoall`, `connrate` or `bisection`.
    LoadFailure(Test),
    /// Whether, or how often, a pair was slow during some time.
    TimeWindow,
    /// Whether a pair failed during some time.
    TimeWindowFailure,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Channel {
    pub source: Source,
    /// For a failure, the least demanding traffic that failed.
    pub traffic: Traffic,
    /// The index of its message size among those of its sweep, and their number.
    pub size_index: usize,
    pub size_count: usize,
}

impl Channel {
    /// A channel that is not part of a sweep over message sizes.
    pub fn new(source: Source, traffic: Traffic) -> Self {
        Self { source, traffic, size_index: 0, size_count: 1 }
    }

    /// Shared by the sizes of one sweep.
    pub fn get_sweep(&self) -> (Source, Traffic) {
        (self.source, self.traffic.sweep())
    }

    pub fn is_failure(&self) -> bool {
        matches!(
            self.source,
            Source::Failure(_) | Source::GpuFailure(_) | Source::LoadFailure(_) | Source::TimeWindowFailure
        )
    }

    pub fn is_load_test(&self) -> bool {
        self.is_between_leaves()
            || matches!(
                self.source,
                Source::Exchange | Source::Bisection | Source::Incast | Source::LoadFailure(_)
            )
    }

    /// Whether the endpoints of its observations only stand for their leaves.
    pub fn is_between_leaves(&self) -> bool {
        matches!(self.source, Source::UplinkLoss | Source::UplinkRate | Source::LeafRate)
    }

    /// Whether a whole rail was sending, so that a fault anywhere on it can slow all traffic.
    pub fn loads_whole_rail(&self) -> bool {
        matches!(self.source, Source::Bisection | Source::LeafRate | Source::Incast)
            && self.traffic.spec.mode != Some(Mode::Leaf)
    }

    /// Whether a live run can repeat its observations, or make others like them.
    pub fn can_be_retested(&self) -> bool {
        !self.is_load_test()
            || (matches!(self.source, Source::UplinkRate | Source::LeafRate) && !self.loads_whole_rail())
    }

    pub fn is_gpu(&self) -> bool {
        matches!(self.source, Source::GpuSpeed | Source::GpuFailure(_))
    }

    /// Whether a switch or a link between switches can cause it. They do not distinguish operations or queue types.
    pub fn depends_on_route(&self) -> bool {
        match self.source {
            Source::Failure(mode) => matches!(mode, FailureMode::Broken(None) | FailureMode::NoValue),
            _ => !self.is_gpu(),
        }
    }

    /// Whether a result depends on both directions. A failure does, because acknowledgements return.
    pub fn is_bidirectional(&self) -> bool {
        self.is_failure() || self.traffic.spec.is_symmetric()
    }

    /// Whether the data flows from the target to the source, as for a read.
    pub fn is_reversed(&self) -> bool {
        !self.is_bidirectional() && self.traffic.spec.operation.is_some_and(Operation::is_fetch)
    }

    pub fn get_combination(&self) -> Combination {
        let is_latency =
            matches!(self.source, Source::PairSpeed | Source::GpuSpeed) && self.traffic.is_delay();
        if is_latency { Combination::Additive } else { Combination::Bottleneck }
    }
}
