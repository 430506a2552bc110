//! The time of a watch, real or simulated, and when that is over.

use std::time::{Duration, Instant, SystemTime};

use crate::cluster::{Backend, Interrupt};
use crate::model::history::{Time, to_unix_time};

/// How often a wait looks up for an interrupt.
const NAP: Duration = Duration::from_millis(100);

/// It counts on from the time of day at its start, so setting the system's clock cannot put events out of order.
#[derive(Clone, Copy)]
pub(super) struct Clock<'a> {
    cluster: &'a dyn Backend,
    interrupt: &'a Interrupt,
    started: Instant,
    origin: Time,
    end: Time,
}

impl<'a> Clock<'a> {
    pub fn start(
        cluster: &'a dyn Backend,
        earliest: Option<Time>,
        length: Option<Duration>,
        interrupt: &'a Interrupt,
    ) -> Self {
        // In whole seconds, so that a simulation's times round alike in every run.
        let now = to_unix_time(SystemTime::now());
        let now = if cluster.simulated_time().is_some() { now.floor() } else { now };
        let start = earliest.into_iter().fold(now, f64::max);
        let end = length.map_or(f64::INFINITY, |length| start + length.as_secs_f64());
        // A soak begins when a simulation's time has already advanced.
        let origin = start - cluster.simulated_time().unwrap_or_default().as_secs_f64();
        Self { cluster, interrupt, started: Instant::now(), origin, end }
    }

    pub fn elapsed_s(self) -> f64 {
        self.cluster.simulated_time().unwrap_or_else(|| self.started.elapsed()).as_secs_f64()
    }

    pub fn now(self) -> Time {
        self.origin + self.elapsed_s()
    }

    pub fn get_remaining_s(self) -> f64 {
        self.end - self.now()
    }

    pub fn is_interrupted(self) -> bool {
        self.interrupt.is_raised()
    }

    pub fn is_over(self) -> bool {
        self.is_interrupted() || self.now() >= self.end
    }

    /// Or until the watch is over.
    pub fn wait_until(self, time: Time) {
        while !self.is_over() && self.now() < time {
            let left = Duration::from_secs_f64((time.min(self.end) - self.now()).max(1e-6));
            match self.cluster.simulated_time() {
                Some(_) => self.cluster.pass_simulated_time(left),
                None => std::thread::sleep(left.min(NAP)),
            }
        }
    }
}
