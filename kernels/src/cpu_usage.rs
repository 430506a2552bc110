//! The CPU usage of a polling thread. Another process on its CPU slows a test as a bad cable would.

use std::time::{Duration, Instant};

/// Measures the thread that starts it. Each reading is a system call, so both stay outside the timed loops.
pub struct CpuUsage {
    started: Instant,
    cpu_time: Option<Duration>,
}

impl CpuUsage {
    /// Over a shorter time, one interrupt would look like CPU contention.
    const MIN_ELAPSED: Duration = Duration::from_millis(2);

    pub fn start() -> Self {
        Self { cpu_time: read_thread_cpu_time(), started: Instant::now() }
    }

    /// Returns the thread's CPU time as a percentage of the elapsed time, or `None` before `MIN_ELAPSED`.
    pub fn percent(&self) -> Option<u8> {
        let elapsed = self.started.elapsed();
        Self::compute_percent(read_thread_cpu_time()?.checked_sub(self.cpu_time?)?, elapsed)
    }

    fn compute_percent(cpu_time: Duration, elapsed: Duration) -> Option<u8> {
        (elapsed >= Self::MIN_ELAPSED)
            .then(|| (100.0 * cpu_time.div_duration_f64(elapsed)).round().min(100.0) as u8)
    }
}

fn read_thread_cpu_time() -> Option<Duration> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only to `time`, which outlives it.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    (status == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_is_capped_at_100_and_needs_a_minimum_elapsed_time() {
        let percent = |cpu_time, elapsed| {
            CpuUsage::compute_percent(Duration::from_micros(cpu_time), Duration::from_micros(elapsed))
        };
        assert_eq!(
            [percent(5000, 20_000), percent(20_300, 20_000), percent(900, 1000)],
            [Some(25), Some(100), None]
        );
    }
}
