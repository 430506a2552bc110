//! Round trips with a peer that negotiates nothing, such as a stock `ibv_rc_pingpong`.

use std::time::Duration;

use super::PingPong;
use crate::failure::Result;
use crate::queues::Queues;
use crate::statistics::{Samples, Statistics};
use crate::{Budget, Control, CpuUsage};

/// How long to wait for a message after the last round trip, to detect a peer with a higher iteration count.
const CONTINUATION_TIMEOUT: Duration = Duration::from_millis(250);

/// The result of a run with an external peer.
#[derive(Clone, Debug, PartialEq)]
pub struct PeerResult {
    pub outcome: Result<Statistics>,
    /// Round trips that the peer is known to have completed.
    pub round_trips: u64,
    /// The length of the peer's first message, if the peer is the initiator.
    pub first_message_bytes: Option<usize>,
    /// The peer sent another message after the last round trip.
    pub peer_continued: bool,
    pub cpu_pct: Option<u8>,
}

/// Runs exactly `count` round trips. This endpoint sends first if `is_initiator`.
pub(crate) fn run_with_external_peer(
    queues: &mut Queues,
    size: u32,
    count: u64,
    is_initiator: bool,
    control: &Control,
) -> PeerResult {
    let (mut ping_pong, mut samples) = (PingPong::new(queues, size, control), Samples::new());
    let (mut first_message_bytes, mut cpu_pct) = (None, None);
    let mut run_round_trips = || {
        if !is_initiator {
            ping_pong.wait_for_reply(ping_pong.queues.spec.timeout)?;
            first_message_bytes = ping_pong.pending_receives.first().map(|&(_, bytes)| bytes);
            // Signalling the first reply distinguishes a peer that exited after it from one that never received it.
            ping_pong.queues.send_states[0].unsignalled_count = ping_pong.signal_interval;
        }
        // Each reply except the last starts a round trip, so the responder can also measure latency.
        let (timed_count, cpu_usage) = (count.saturating_sub(u64::from(!is_initiator)), CpuUsage::start());
        let statistics = if timed_count > 0 {
            ping_pong.measure(Budget::Iterations(timed_count), &mut samples)?
        } else {
            Statistics::default()
        };
        cpu_pct = cpu_usage.percent();
        if !is_initiator {
            // The queue pair must outlive the last reply.
            ping_pong.signal_interval = 1;
            ping_pong.repost_receives()?;
            ping_pong.send()?;
            ping_pong.wait_for_signals(1)?;
        }
        Ok(statistics)
    };
    let outcome = run_round_trips();
    let is_answered = first_message_bytes.is_some()
        && (samples.count() > 0 || ping_pong.queues.send_states[0].pending_signal_count == 0);
    let peer_continued = outcome.is_ok() && ping_pong.wait_for_extra_round_trip(is_initiator).is_ok();
    PeerResult {
        outcome,
        round_trips: samples.count() + u64::from(is_answered),
        first_message_bytes,
        peer_continued,
        cpu_pct,
    }
}

impl PingPong<'_> {
    /// Succeeds if the peer takes part in one more round trip within `CONTINUATION_TIMEOUT`.
    fn wait_for_extra_round_trip(&mut self, is_initiator: bool) -> Result<()> {
        if is_initiator {
            self.send()?;
        }
        self.wait_for_reply(CONTINUATION_TIMEOUT)
    }
}
