//! The CPU's timestamp counter, calibrated against the monotonic clock over the run that it times.
//! This needs no calibration delay and no nominal frequency.

use std::sync::LazyLock;
use std::time::Instant;

pub(crate) struct Clock {
    counter_is_invariant: bool,
    started: Instant,
    started_ticks: u64,
}

impl Clock {
    pub fn start() -> Self {
        static IS_INVARIANT: LazyLock<bool> = LazyLock::new(counter::is_invariant);
        let mut clock =
            Self { counter_is_invariant: *IS_INVARIANT, started: Instant::now(), started_ticks: 0 };
        if clock.counter_is_invariant {
            (clock.started, clock.started_ticks) = clock.read_both_clocks();
        }
        clock
    }

    #[inline(always)]
    pub fn ticks(&self) -> u64 {
        if self.counter_is_invariant { counter::read() } else { self.started.elapsed().as_nanos() as u64 }
    }

    pub fn calibrate_microseconds_per_tick(&self) -> f64 {
        if !self.counter_is_invariant {
            return 1e-3;
        }
        let (now, ticks) = self.read_both_clocks();
        (now - self.started).as_secs_f64() * 1e6 / ticks.wrapping_sub(self.started_ticks).max(1) as f64
    }

    /// Returns a simultaneous reading of both clocks: the tightest of three attempts, since an interrupt can separate them.
    fn read_both_clocks(&self) -> (Instant, u64) {
        let attempt = || {
            let (before, now, after) = (self.ticks(), Instant::now(), self.ticks());
            (after.wrapping_sub(before), now, before.midpoint(after))
        };
        let (_, now, ticks) = attempt().min(attempt()).min(attempt());
        (now, ticks)
    }
}

#[cfg(target_arch = "x86_64")]
mod counter {
    /// Whether the TSC is the kernel's clock source, or the CPU reports a constant TSC rate.
    pub fn is_invariant() -> bool {
        let file_contains_word = |path: &str, word: &str| {
            std::fs::read_to_string(path).is_ok_and(|text| text.split_whitespace().any(|token| token == word))
        };
        file_contains_word("/sys/devices/system/clocksource/clocksource0/current_clocksource", "tsc")
            || file_contains_word("/proc/cpuinfo", "nonstop_tsc")
    }

    #[inline(always)]
    pub fn read() -> u64 {
        // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
        unsafe { std::arch::x86_64::_rdtsc() }
    }
}

/// Other architectures' counters often tick too slowly to gain anything on the monotonic clock.
#[cfg(not(target_arch = "x86_64"))]
mod counter {
    pub fn is_invariant() -> bool {
        false
    }

    pub fn read() -> u64 {
        0
    }
}
