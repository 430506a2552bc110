//! One message at a time. All bookkeeping happens after a message has left, while it is on the wire.

pub(super) mod external_peer;
mod fast_path;

use std::time::{Duration, Instant};

use super::{TARGET_TIMEOUT_FACTOR, WARM_UP, repeat_until_stopped};
use crate::clock::Clock;
use crate::control::{Control, WaitTimer};
use crate::failure::{Failure, FailureKind, Result};
use crate::queues::{Completion, Queues};
use crate::spec::{Budget, Kernel, Workload};
use crate::statistics::{Samples, Statistics};
use crate::verbs::{Post, SendChain};
use crate::{Operation, Transport};

/// A send queue holds this many batches of unsignalled messages, each ended by a signalled one.
const MAX_PENDING_SIGNALS: u32 = 2;
/// On an unreliable transport, this many consecutive losses fail the test.
const MAX_CONSECUTIVE_LOSSES: u32 = 5;
/// On an unreliable transport, a reply counts as lost after the timeout divided by this.
const LOSS_TIMEOUT_DIVISOR: u32 = 25;

struct PingPong<'a> {
    queues: &'a mut Queues,
    control: &'a Control,
    /// For each queue pair: the message unsignalled, and signalled.
    messages: Vec<[SendChain; 2]>,
    queue_pair_index: usize,
    signal_interval: u32,
    operation: Operation,
    size: usize,
    /// The last byte of a write, which distinguishes consecutive writes.
    marker: u8,
    /// The pool and length of each completed receive that has not been reposted.
    pending_receives: Vec<(usize, usize)>,
    /// The first verification failure. The loop continues, so that the peer does not time out.
    integrity: Result<()>,
}

impl<'a> PingPong<'a> {
    /// A previous run may have filled the first send queue, so call `wait_for_send_capacity` before sending.
    fn new(queues: &'a mut Queues, size: u32, control: &'a Control) -> Self {
        let operation = queues.spec.operation;
        let build_messages =
            |pair| [false, true].map(|signalled| queues.build_single_send(pair, operation, size, signalled));
        Self {
            messages: (0..queues.queue_pairs.len()).map(build_messages).collect(),
            queue_pair_index: 0,
            signal_interval: if operation.is_fetch() {
                1
            } else {
                (queues.layout.send_depth / MAX_PENDING_SIGNALS).max(1)
            },
            operation,
            size: size as usize,
            marker: 0,
            pending_receives: Vec::with_capacity(queues.layout.completion_count()),
            integrity: Ok(()),
            queues,
            control,
        }
    }

    fn send(&mut self) -> Result<()> {
        if self.operation == Operation::Write {
            self.queues.region.buffer.byte(self.size - 1).set(self.marker);
        }
        self.prepare_post().send().map(|()| self.count_sent())
    }

    #[inline(always)]
    fn is_signalled(&self) -> bool {
        self.queues.send_states[self.queue_pair_index].unsignalled_count + 1 >= self.signal_interval
    }

    #[inline(always)]
    fn prepare_post(&self) -> Post<'_> {
        self.queues.queue_pairs[self.queue_pair_index]
            .prepare_post(&self.messages[self.queue_pair_index][usize::from(self.is_signalled())], 1)
    }

    #[inline(always)]
    fn count_sent(&mut self) {
        let signalled = self.is_signalled();
        let send_state = &mut self.queues.send_states[self.queue_pair_index];
        send_state.unsignalled_count = if signalled { 0 } else { send_state.unsignalled_count + 1 };
        send_state.pending_signal_count += u32::from(signalled);
    }

    /// Reposts receives and frees send queue capacity while the last message is in flight.
    #[inline(always)]
    fn prepare_next_send(&mut self) -> Result<()> {
        self.repost_receives()?;
        if self.operation.is_fetch() {
            return Ok(());
        }
        self.advance_queue_pair();
        self.wait_for_send_capacity()
    }

    #[inline(always)]
    fn wait_for_send_capacity(&mut self) -> Result<()> {
        self.wait_for_signals(MAX_PENDING_SIGNALS)
    }

    #[inline(always)]
    fn advance_queue_pair(&mut self) {
        self.queue_pair_index =
            if self.queue_pair_index + 1 == self.messages.len() { 0 } else { self.queue_pair_index + 1 };
    }

    #[inline(always)]
    fn repost_receives(&mut self) -> Result<()> {
        while let Some((pool, bytes)) = self.pending_receives.pop() {
            if self.queues.spec.kernel == Kernel::Pingpong {
                self.verify(pool, bytes);
            }
            self.queues.release(pool)?;
        }
        Ok(())
    }

    fn verify(&mut self, pool: usize, bytes: usize) {
        let result = if bytes == self.size {
            self.queues.verify(self.queues.get_pool_slot(pool), bytes)
        } else {
            Err(Failure::new(
                FailureKind::Corruption,
                format!("{} bytes were sent and {bytes} arrived", self.size),
            ))
        };
        if self.integrity.is_ok() {
            self.integrity = result;
        }
    }

    /// One completion at a time: asking for a second would delay the reply to the first.
    #[inline(always)]
    fn poll(&mut self) -> Result<usize> {
        let pending_receives = &mut self.pending_receives;
        self.queues.poll::<1>(|queues, completion| {
            match completion {
                Completion::Sent { id } => queues.send_states[id].pending_signal_count -= 1,
                Completion::Received { pool, bytes, .. } => pending_receives.push((pool, bytes)),
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn poll_until(&mut self, timeout: Duration, done: impl Fn(&Self) -> bool) -> Result<()> {
        let mut timer = WaitTimer::new(self.control, timeout);
        while !done(self) {
            if self.poll()? == 0 {
                timer.count_empty_poll()?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn wait_for_signals(&mut self, fewer_than: u32) -> Result<()> {
        self.poll_until(self.queues.spec.timeout, |ping_pong| {
            ping_pong.queues.send_states[ping_pong.queue_pair_index].pending_signal_count < fewer_than
        })
    }

    /// Runs round trips within `budget`, passes each duration in ticks to `record`, and returns the number lost.
    fn run(&mut self, budget: Budget, clock: &Clock, mut record: impl FnMut(u64)) -> Result<u64> {
        let reliable = self.queues.spec.transport == Transport::Rc;
        let verifies = self.queues.spec.kernel == Kernel::Pingpong;
        let timeout = self.queues.spec.timeout / if reliable { 1 } else { LOSS_TIMEOUT_DIVISOR };
        let (started, mut done, mut lost, mut is_last) = (Instant::now(), 0, 0, false);
        while !is_last {
            // A sample runs from the end of one post to the end of the next, so the clock delays no message. No post
            // follows the last reply, and the time of the first post completes that sample.
            let before = clock.ticks();
            self.send()?;
            let mut posted_at = clock.ticks();
            let first_post = posted_at.wrapping_sub(before);
            let outcome = loop {
                done += 1;
                is_last = budget.count_allowed(1, done, started) == 0;
                self.control.check_running()?;
                self.prepare_next_send()?;
                if is_last || verifies {
                    break self.wait_for_reply(timeout);
                }
                if let Err(failure) = self.send_on_reply(timeout) {
                    break Err(failure);
                }
                let now = clock.ticks();
                record(now.wrapping_sub(std::mem::replace(&mut posted_at, now)));
            };
            match outcome {
                Ok(()) => record(clock.ticks().wrapping_sub(posted_at).saturating_add(first_post)),
                Err(failure) if failure.kind == FailureKind::Timeout && !reliable => {
                    lost += self.recover_from_loss(timeout)?
                }
                Err(failure) => return Err(failure),
            }
            self.repost_receives()?;
        }
        Ok(lost)
    }

    /// Resends until a reply arrives, then drains late replies so that none is timed as a fast one. Returns the number lost.
    #[cold]
    fn recover_from_loss(&mut self, timeout: Duration) -> Result<u64> {
        let timed_out = |result: Result<()>| match result {
            Err(failure) if failure.kind != FailureKind::Timeout => Err(failure),
            result => Ok(result.is_err()),
        };
        for lost in 1..MAX_CONSECUTIVE_LOSSES {
            self.send()?;
            self.prepare_next_send()?;
            if !timed_out(self.wait_for_reply(timeout))? {
                self.repost_receives()?;
                timed_out(self.poll_until(timeout / 10, |_| false))?;
                return self.repost_receives().map(|()| lost.into());
            }
        }
        Err(Failure::new(
            FailureKind::Timeout,
            format!("{MAX_CONSECUTIVE_LOSSES} messages in a row were lost"),
        ))
    }

    fn measure(&mut self, budget: Budget, samples: &mut Samples) -> Result<Statistics> {
        let (clock, started) = (Clock::start(), Instant::now());
        let lost = self.run(budget, &clock, |ticks| samples.record(ticks))?;
        let seconds = started.elapsed().as_secs_f64();
        let latencies = samples.summarize(&clock, if self.operation.is_fetch() { 1.0 } else { 2.0 });
        Ok(Statistics { iterations: samples.count(), seconds, latencies, lost, ..Statistics::default() })
    }
}

pub(crate) fn time_round_trips(
    queues: &mut Queues,
    workload: &Workload,
    control: &Control,
) -> Result<Statistics> {
    let mut ping_pong = PingPong::new(queues, workload.size, control);
    ping_pong.marker = 1;
    ping_pong.wait_for_send_capacity()?;
    if workload.warm_up {
        ping_pong.run(WARM_UP, &Clock::start(), drop)?;
    }
    let statistics = ping_pong.measure(workload.budget, &mut Samples::new())?;
    ping_pong.integrity?;
    if queues.spec.operation == Operation::Read {
        queues.verify(0, workload.size as usize)?;
    }
    Ok(statistics)
}

/// The target's loop, which posts each reply immediately.
pub(super) fn serve_round_trips(queues: &mut Queues, size: u32, control: &Control) -> Result<()> {
    let timeout = queues.spec.timeout * TARGET_TIMEOUT_FACTOR;
    let mut ping_pong = PingPong::new(queues, size, control);
    repeat_until_stopped(|| {
        ping_pong.wait_for_send_capacity()?;
        ping_pong.reply_to_next(timeout)?;
        control.check_running()?;
        ping_pong.prepare_next_send()
    })?;
    // A stop right after the last reply leaves its receive unverified, and missing at the next size.
    ping_pong.repost_receives()?;
    ping_pong.integrity
}
