//! The line that shows how far a run is, how long it has left, and whom it is waiting for.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use fabscope::app::Pulse;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use super::style::Style;

/// A working host is heard from every second.
const SILENT_FROM: Duration = Duration::from_secs(3);
/// The plan's own pace counts as much as this much of the run, so that one slow start does not swing the estimate.
const TRUST_IN_THE_PLAN_S: f64 = 5.0;
const STEPS: u64 = 1000;

/// It shows only on a terminal, and goes away when dropped.
#[derive(Clone)]
pub struct ProgressLine {
    bar: ProgressBar,
    style: Style,
    state: Arc<Mutex<State>>,
}

struct State {
    stage: &'static str,
    /// When the traffic began, and when the last round ended.
    began: Instant,
    advanced: Instant,
    forecast: Forecast,
}

/// In seconds of the plan, which knows nothing of connecting, failures or retests.
#[derive(Clone, Copy, Default)]
struct Forecast {
    total: f64,
    done: f64,
    /// Of the round that is running.
    round: f64,
}

impl Forecast {
    /// The share that is done and the seconds left, by the pace of the `past` rounds and the time in this one.
    fn at(self, past_s: f64, in_round_s: f64) -> Option<(f64, f64)> {
        let pace = (past_s + TRUST_IN_THE_PLAN_S) / (self.done + TRUST_IN_THE_PLAN_S);
        let total = self.total.max(self.done + self.round);
        let done = self.done + (in_round_s / pace).min(self.round);
        (total > 0.0).then(|| (done / total, (total - done) * pace))
    }
}

impl ProgressLine {
    pub(super) fn new(bars: &MultiProgress, style: Style, stage: &'static str) -> Self {
        let look = ProgressStyle::with_template("[{bar:16}] {percent:>3}%  {wide_msg}")
            .expect("the template is valid");
        let bar = ProgressBar::new(STEPS).with_style(look.progress_chars("=> "));
        let bar = bars.add(bar).with_finish(ProgressFinish::AndClear);
        let now = Instant::now();
        let state = State { stage, began: now, advanced: now, forecast: Forecast::default() };
        let line = Self { bar, style, state: Arc::new(Mutex::new(state)) };
        line.draw(&[]);
        line
    }

    pub fn plan(&self, total: Duration) {
        let now = Instant::now();
        self.change(|state| {
            (state.began, state.advanced, state.forecast.total) = (now, now, total.as_secs_f64())
        });
    }

    pub fn begin(&self, stage: &'static str, round: Duration) {
        self.change(|state| (state.stage, state.forecast.round) = (stage, round.as_secs_f64()));
    }

    pub fn advance(&self, done: Duration) {
        self.change(|state| {
            state.advanced = Instant::now();
            state.forecast = Forecast { done: done.as_secs_f64(), round: 0.0, ..state.forecast };
        });
    }

    /// What keeps the line moving. `None` if nobody sees it.
    pub fn pulse(&self) -> Option<Pulse> {
        let line = self.clone();
        (!self.bar.is_hidden()).then(|| Box::new(move |awaited: &[_]| line.draw(awaited)) as Pulse)
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        change(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn draw(&self, awaited: &[(String, Duration)]) {
        let (stage, estimate) = self.change(|State { stage, began, advanced, forecast }| {
            (*stage, forecast.at((*advanced - *began).as_secs_f64(), advanced.elapsed().as_secs_f64()))
        });
        let (share, left) = estimate.unzip();
        // It is never full while there is still something to wait for.
        self.bar.set_position((share.unwrap_or(0.0).min(0.99) * STEPS as f64) as u64);
        self.bar.set_message(self.style.text(&message(stage, left, awaited)));
    }
}

fn message(stage: &str, left_s: Option<f64>, awaited: &[(String, Duration)]) -> String {
    let silent: Vec<_> = awaited.iter().filter(|(_, silence)| *silence >= SILENT_FROM).collect();
    match (&silent[..], left_s) {
        ([(host, silence), others @ ..], _) => {
            let others =
                if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            format!("waiting for {host}{others}, silent for {}", clock(silence.as_secs()))
        }
        ([], Some(left)) if left >= 0.5 => format!("{} left, {stage}", clock(left.ceil() as u64)),
        ([], _) => stage.to_owned(),
    }
}

fn clock(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds} s"),
        60..3600 => format!("{} min {:02} s", seconds / 60, seconds % 60),
        _ => format!("{} h {:02} min", seconds / 3600, seconds / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_long_round_counts_down_and_never_runs_past_its_end() {
        let forecast = Forecast { total: 120.0, done: 0.0, round: 60.0 };
        let seen = [0.0, 30.0, 500.0].map(|seconds| forecast.at(0.0, seconds).unwrap());
        assert_eq!(seen, [(0.0, 120.0), (0.25, 90.0), (0.5, 60.0)]);
    }

    #[test]
    fn a_run_at_half_the_planned_pace_has_twice_as_long_left() {
        assert_eq!(Forecast { total: 190.0, done: 95.0, round: 0.0 }.at(195.0, 0.0), Some((0.5, 190.0)));
    }

    #[test]
    fn only_a_host_that_has_fallen_silent_is_named() {
        let awaited = |seconds: [u64; 3]| {
            let hosts = ["n03", "n01", "n02"].map(str::to_owned).into_iter();
            message("bandwidth", Some(64.2), &Vec::from_iter(hosts.zip(seconds.map(Duration::from_secs))))
        };
        assert_eq!(awaited([1, 1, 0]), "1 min 05 s left, bandwidth");
        assert_eq!(awaited([9, 4, 0]), "waiting for n03 and 1 more, silent for 9 s");
    }
}
