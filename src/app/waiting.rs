//! Telling a listener, while work goes on, whom it is waiting for.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::cluster::Cluster;

const BEAT: Duration = Duration::from_millis(250);

/// Called on a thread of its own, with the hosts that owe an answer and how long each has been silent, the longest first.
pub type Pulse = Box<dyn Fn(&[(String, Duration)]) + Send>;

pub(super) fn with_pulse<T>(cluster: &Cluster, pulse: Option<Pulse>, work: impl FnOnce() -> T) -> T {
    let Some(pulse) = pulse else { return work() };
    thread::scope(|scope| {
        // Dropped when the work ends or panics, which ends the thread.
        let (_working, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                pulse(&cluster.0.awaited());
            }
        });
        work()
    })
}
