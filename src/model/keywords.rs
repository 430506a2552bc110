//! The enumerated values of a row's columns.

use crate::base::keyword_enum::keyword_enum;

keyword_enum! {
    pub enum Test {
        Pingpong = "pingpong",
        Latency = "latency",
        Bw = "bw",
        Alltoall = "alltoall",
        Connrate = "connrate",
        Bisection = "bisection",
    }
}

keyword_enum! {
    /// The variant of a test.
    pub enum Mode {
        Setup = "setup",
        Cm = "cm",
        Fanout = "fanout",
        Incast = "incast",
        // The remaining modes come from other tools, and separate their rows from those of plain verbs.
        Tcp = "tcp",
        Udp = "udp",
        Sdp = "sdp",
        Sctp = "sctp",
        Rds = "rds",
        Xrc = "xrc",
        Poll = "poll",
        /// Several concurrent pairs of ranks, with their rates summed.
        MultiPair = "multi-pair",
        Pingping = "pingping",
        Sendrecv = "sendrecv",
        Exchange = "exchange",
        Allgather = "allgather",
        Allreduce = "allreduce",
        Barrier = "barrier",
        Bcast = "bcast",
        Gather = "gather",
        Reduce = "reduce",
        Scatter = "scatter",
        /// A `bw` row between two hosts. With more hosts, the test is `alltoall` and there is no mode.
        Alltoall = "alltoall",
        ReduceScatter = "reduce-scatter",
        Hypercube = "hypercube",
        /// A collective that the output does not identify.
        Collective = "collective",
        /// The streams of a `bisection` from all hosts of one leaf switch to those of another.
        Leaf = "leaf",
        /// The latency in a `bisection` or beside an incast: `Idle` before the load starts, `Loaded` while it runs.
        Idle = "idle",
        Loaded = "loaded",
    }
}

impl Mode {
    /// The modes for which an `alltoall` row measures that MPI collective.
    pub(crate) const COLLECTIVES: [Self; 7] = [
        Self::Allgather,
        Self::Allreduce,
        Self::Barrier,
        Self::Bcast,
        Self::Gather,
        Self::Reduce,
        Self::Scatter,
    ];

    /// Whether only other tools produce this mode.
    pub(crate) fn is_imported(self) -> bool {
        !matches!(
            self,
            Self::Setup | Self::Cm | Self::Fanout | Self::Incast | Self::Leaf | Self::Idle | Self::Loaded
        )
    }
}

keyword_enum! {
    pub enum Phase {
        /// The planned measurements. Only these enter the comparison of classes.
        Survey = "survey",
        /// A repeated measurement of a candidate, with no concurrent traffic.
        Retest = "retest",
        /// A functional test, whose speed is not evaluated.
        Probe = "probe",
    }
}

keyword_enum! {
    pub enum Status {
        Ok = "ok",
        /// An endpoint lacks the capability; nothing was created. Not a fabric fault.
        Unsupported = "unsupported",
        /// Not attempted, because the same traffic had already failed on this pair.
        Skipped = "skipped",
        /// A verbs object could not be created or connected.
        SetupFailed = "setup-failed",
        /// A completion or an asynchronous event reported an error.
        Failed = "failed",
        /// Nothing arrived before the deadline.
        Timeout = "timeout",
        /// A payload failed verification.
        Corrupted = "corrupted",
        /// The connection to an endpoint's agent was lost.
        Unreachable = "unreachable",
        /// Another tool's output is truncated.
        Incomplete = "incomplete",
        /// The remote endpoint was started with different settings. Not a fabric fault.
        Mismatched = "mismatched",
    }
}

impl Status {
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Ok | Self::Unsupported)
    }

    /// Whether the connection was established but its traffic did not arrive.
    pub(crate) fn is_loss(self) -> bool {
        matches!(self, Self::Failed | Self::Timeout)
    }

    /// Whether setup or traffic was attempted on this pair, and failed or was corrupted.
    pub(crate) fn is_pair_fault(self) -> bool {
        matches!(self, Self::SetupFailed | Self::Failed | Self::Timeout | Self::Corrupted)
    }
}

keyword_enum! {
    /// The tool that produced a row.
    pub enum Origin {
        Measured = "measured",
        Simulated = "simulated",
        Perftest = "perftest",
        Osu = "osu",
        Imb = "imb",
        Qperf = "qperf",
        IbvPingpong = "ibv_pingpong",
        NcclTests = "nccl-tests",
        RcclTests = "rccl-tests",
        UcxPerftest = "ucx_perftest",
    }
}

keyword_enum! {
    /// The location of the buffers.
    #[derive(Default)]
    pub enum Memory {
        #[default]
        Host = "host",
        /// At one endpoint or at both.
        Gpu = "gpu",
    }
}
