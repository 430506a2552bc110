//! A few lines at the foot of the terminal that say how a watch stands. Events scroll by above them, and stay.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::Terminal;
use super::style::Style;

/// It shows only on a terminal, and goes away when dropped.
pub struct LiveView {
    bar: ProgressBar,
    style: Style,
}

impl Terminal {
    /// With a bar, if the watch has a set length.
    pub fn live_view(&self, length: Option<Duration>) -> LiveView {
        let template = if length.is_some() { "\n{msg}\n[{wide_bar}] {percent:>3}%" } else { "\n{msg}" };
        let style =
            ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ");
        let bar = ProgressBar::new(length.unwrap_or_default().as_millis() as u64);
        let bar = self.bars.add(bar).with_style(style).with_finish(ProgressFinish::AndClear);
        bar.set_message("Reaching the hosts.");
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(500));
        }
        LiveView { bar, style: self.message_style }
    }
}

impl LiveView {
    pub fn show(&self, done: Duration, lines: &[String]) {
        if self.bar.is_hidden() {
            return;
        }
        let columns =
            crossterm::terminal::size().ok().filter(|size| size.0 > 0).map_or(80, |size| usize::from(size.0));
        let fitted =
            |line: &String| console::truncate_str(&self.style.text(line), columns - 1, "...").into_owned();
        self.bar.set_position(done.as_millis() as u64);
        self.bar.set_message(Vec::from_iter(lines.iter().map(fitted)).join("\n"));
    }
}
