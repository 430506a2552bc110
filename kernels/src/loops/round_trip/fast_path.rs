//! The path from the arrival of one message to the post of the next. Each instruction on it adds to the latency,
//! so the post is prepared before the wait, and the arrival is recorded after the post.

use std::mem::MaybeUninit;
use std::time::Duration;

use super::PingPong;
use crate::Operation;
use crate::control::WaitTimer;
use crate::failure::Result;
use crate::queues::{Completion, is_successful_receive};
use crate::verbs::{Post, SharedByte};

impl PingPong<'_> {
    pub(super) fn wait_for_reply(&mut self, timeout: Duration) -> Result<()> {
        match self.operation {
            Operation::Send => self.poll_until(timeout, |ping_pong| !ping_pong.pending_receives.is_empty()),
            Operation::Write => {
                let sent = self.advance_marker();
                self.wait_for_write(timeout, |marker| marker == sent, |_, _| Ok(())).map(drop)
            }
            Operation::Read | Operation::Atomic => {
                self.wait_for_signals(1).map(|()| self.advance_queue_pair())
            }
        }
    }

    /// Combines `wait_for_reply` and `send` for the source.
    #[inline(always)]
    pub(super) fn send_on_reply(&mut self, timeout: Duration) -> Result<()> {
        match self.operation {
            Operation::Send => self.send_on_receive(timeout),
            Operation::Write => {
                let (sent, next) = (self.advance_marker(), self.marker);
                self.write_on_write(timeout, |marker| marker == sent, |_| next).map(drop)
            }
            Operation::Read | Operation::Atomic => self.wait_for_reply(timeout).and_then(|()| self.send()),
        }
    }

    /// Waits for a message and replies, for the target. A write's marker is echoed unchanged.
    #[inline(always)]
    pub(super) fn reply_to_next(&mut self, timeout: Duration) -> Result<()> {
        if self.operation != Operation::Write {
            return self.send_on_receive(timeout);
        }
        let answered = self.marker;
        self.marker = self.write_on_write(timeout, |marker| marker != answered, |marker| marker)?;
        Ok(())
    }

    /// Increments `marker`, skipping 0, and returns its previous value.
    #[inline(always)]
    fn advance_marker(&mut self) -> u8 {
        let next = self.marker % u8::MAX + 1;
        std::mem::replace(&mut self.marker, next)
    }

    #[inline(always)]
    fn send_on_receive(&mut self, timeout: Duration) -> Result<()> {
        let (mut timer, mut entries_buffer) =
            (WaitTimer::new(self.control, timeout), [MaybeUninit::uninit()]);
        // The message may have arrived during `wait_for_send_capacity`.
        while self.pending_receives.is_empty() {
            let (post, completions) = (self.prepare_post(), &*self.queues.config.completions);
            let entry = loop {
                match completions.poll(&mut entries_buffer)?.first() {
                    Some(entry) => break entry,
                    None => _ = timer.count_empty_poll()?,
                }
            };
            let sent = is_successful_receive(entry).then(|| post.send());
            match self.queues.decode_completion(entry)? {
                Completion::Sent { id } => self.queues.send_states[id].pending_signal_count -= 1,
                Completion::Received { pool, bytes, .. } => self.pending_receives.push((pool, bytes)),
            }
            if let Some(sent) = sent {
                return sent.map(|()| self.count_sent());
            }
        }
        self.send()
    }

    #[inline(always)]
    fn write_on_write(
        &mut self,
        timeout: Duration,
        is_new: impl Fn(u8) -> bool,
        get_reply_marker: impl Fn(u8) -> u8,
    ) -> Result<u8> {
        let send = |(send_buffer, post): PreparedWrite, marker| {
            send_buffer.set(get_reply_marker(marker));
            post.send()
        };
        self.wait_for_write(timeout, is_new, send).inspect(|_| self.count_sent())
    }

    /// Polls the last byte of the receive buffer. Completions are polled only at each deadline check.
    #[inline(always)]
    fn wait_for_write(
        &mut self,
        timeout: Duration,
        is_new: impl Fn(u8) -> bool,
        on_arrival: impl Fn(PreparedWrite, u8) -> Result<()>,
    ) -> Result<u8> {
        let mut timer = WaitTimer::new(self.control, timeout).with_rare_checks();
        loop {
            let (buffer, last) = (&self.queues.region.buffer, self.size - 1);
            let receive_buffer = buffer.byte(self.queues.layout.get_slot_offset(0) + last);
            let prepared = (buffer.byte(last), self.prepare_post());
            loop {
                let marker = receive_buffer.get();
                if is_new(marker) {
                    return on_arrival(prepared, marker).map(|()| marker);
                }
                if timer.count_empty_poll()? {
                    break;
                }
            }
            self.poll()?;
        }
    }
}

/// The last byte of the send buffer, and the write that carries it.
type PreparedWrite<'a> = (SharedByte<'a>, Post<'a>);
