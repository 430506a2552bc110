//! Cancellation and heartbeat of a loop from another thread, and the timeout of a busy wait.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::failure::{Failure, Result};

#[derive(Default)]
pub struct Control {
    stopped: AtomicBool,
    heartbeat: AtomicBool,
    sleep_lock: Mutex<()>,
    wake: Condvar,
}

impl Control {
    pub fn stop(&self) {
        let _guard = self.sleep_lock.lock();
        self.stopped.store(true, Relaxed);
        self.wake.notify_all();
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Returns whether the loop has run since the last call. A loop that is blocked in a driver has not.
    pub fn take_heartbeat(&self) -> bool {
        self.heartbeat.swap(false, Relaxed)
    }

    #[inline(always)]
    pub(crate) fn check_running(&self) -> Result<()> {
        self.heartbeat.store(true, Relaxed);
        if self.stopped.load(Relaxed) { Err(Failure::stopped()) } else { Ok(()) }
    }

    pub(crate) fn sleep_until_stopped(&self, limit: Duration) -> Result<()> {
        let started = Instant::now();
        let mut guard = self.sleep_lock.lock().unwrap_or_else(PoisonError::into_inner);
        while self.check_running().is_ok() {
            if started.elapsed() > limit {
                return Err(Failure::timeout(limit));
            }
            let woken = self.wake.wait_timeout(guard, Duration::from_millis(500));
            guard = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        Ok(())
    }
}

/// The timeout of a busy wait. It costs one decrement per poll, and reads the clock every `polls_per_check` polls.
pub(crate) struct WaitTimer<'a> {
    control: &'a Control,
    timeout: Duration,
    polls_per_check: u32,
    polls_left: u32,
    wait_start: Option<Instant>,
}

impl<'a> WaitTimer<'a> {
    /// After this long, a system call's cost is negligible, and the peer may be waiting for this CPU.
    const YIELD_AFTER: Duration = Duration::from_millis(2);

    #[inline(always)]
    pub fn new(control: &'a Control, timeout: Duration) -> Self {
        Self { control, timeout, polls_per_check: 512, polls_left: 512, wait_start: None }
    }

    /// For polling memory, where a poll takes a fraction of a nanosecond.
    #[inline(always)]
    pub fn with_rare_checks(self) -> Self {
        Self { polls_per_check: 1 << 15, polls_left: 1 << 15, ..self }
    }

    /// Returns whether this poll checked the deadline. Fails on timeout or stop.
    #[inline(always)]
    pub fn count_empty_poll(&mut self) -> Result<bool> {
        self.polls_left -= 1;
        if self.polls_left == 0 { self.check_deadline().map(|()| true) } else { Ok(false) }
    }

    #[cold]
    fn check_deadline(&mut self) -> Result<()> {
        self.polls_left = self.polls_per_check;
        self.control.check_running()?;
        let waited = self.wait_start.get_or_insert_with(Instant::now).elapsed();
        if waited > self.timeout {
            return Err(Failure::timeout(self.timeout));
        }
        if waited > Self::YIELD_AFTER {
            std::thread::yield_now();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FailureKind;

    fn wait_until_failure(control: &Control, timeout: Duration) -> FailureKind {
        let mut timer = WaitTimer::new(control, timeout);
        std::iter::repeat_with(|| timer.count_empty_poll()).find_map(Result::err).unwrap().kind
    }

    #[test]
    fn a_wait_ends_on_timeout_or_stop() {
        let control = Control::default();
        assert_eq!(wait_until_failure(&control, Duration::ZERO), FailureKind::Timeout);
        assert!(control.take_heartbeat() && !control.take_heartbeat());
        control.stop();
        assert_eq!(wait_until_failure(&control, Duration::MAX), FailureKind::Stopped);
        assert_eq!(control.sleep_until_stopped(Duration::MAX), Ok(()));
    }
}
