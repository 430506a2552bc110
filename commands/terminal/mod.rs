//! Where a command's words go: data to standard output, all else to standard error.

mod document;
mod live;
mod matrix;
mod page;
mod progress;
mod stdout;
mod style;
mod table;
mod wrap;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use clap::ColorChoice;
use fabscope::output::tables::Tone;
use indicatif::{MultiProgress, ProgressDrawTarget};

pub use self::live::LiveView;
pub use self::page::Page;
pub use self::progress::ProgressLine;
pub use self::stdout::Stdout;
use self::style::Style;

pub struct Terminal {
    output_style: Style,
    message_style: Style,
    quiet: bool,
    verbose: bool,
    bars: MultiProgress,
    output_closed: AtomicBool,
}

impl Terminal {
    pub fn new(color: ColorChoice, quiet: bool, verbose: bool) -> Self {
        let target = if quiet { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr_with_hz(4) };
        Self {
            output_style: Style::detect(color, &io::stdout()),
            message_style: Style::detect(color, &io::stderr()),
            quiet,
            verbose,
            bars: MultiProgress::with_draw_target(target),
            output_closed: AtomicBool::new(false),
        }
    }

    /// Standard output, for data. Flush it, or a full disk goes unnoticed. A closed pipe is not an error.
    pub fn output(&self) -> BufWriter<Stdout<'_>> {
        BufWriter::with_capacity(1 << 16, Stdout::new(&self.output_closed, &self.bars))
    }

    pub fn output_is_terminal(&self) -> bool {
        io::stdout().is_terminal()
    }

    /// Whoever read standard output has left, as `head` does, so more work for it is wasted.
    pub fn output_closed(&self) -> bool {
        self.output_closed.load(Ordering::Relaxed)
    }

    /// Prints text on standard output as it is laid out, made safe for this terminal, and ends the line.
    pub fn print(&self, text: &str) -> anyhow::Result<()> {
        self.print_verbatim(&text.lines().map(|line| self.output_style.text(line) + "\n").collect::<String>())
    }

    /// For text that holds nothing from hosts or files, or is safe already.
    pub fn print_verbatim(&self, text: &str) -> anyhow::Result<()> {
        let mut out = self.output();
        out.write_all(text.as_bytes())?;
        Ok(out.flush()?)
    }

    pub fn is_quiet(&self) -> bool {
        self.quiet
    }

    pub fn is_verbose(&self) -> bool {
        self.verbose
    }

    /// Lays text out for standard output and prints it.
    pub fn print_page(&self, write: impl FnOnce(&mut Page)) -> anyhow::Result<()> {
        let mut page = Page::new(self.output_style);
        write(&mut page);
        self.print_verbatim(page.as_str())
    }

    /// The same on standard error.
    pub fn warn_page(&self, write: impl FnOnce(&mut Page)) {
        let mut page = Page::new(self.message_style);
        write(&mut page);
        self.write_message(page.as_str());
    }

    pub fn progress(&self, stage: &'static str) -> ProgressLine {
        ProgressLine::new(&self.bars, self.message_style, stage)
    }

    /// A remark on standard error, unless `--quiet`.
    pub fn note(&self, text: &str) {
        if !self.quiet {
            self.say("", text);
        }
    }

    /// A message on standard error that `--quiet` does not hide.
    pub fn warn(&self, text: &str) {
        self.say("", text);
    }

    pub fn error(&self, error: &anyhow::Error) {
        self.say(&self.message_style.emphasise("error: ", Tone::Bad), &format!("{error:#}"));
    }

    fn say(&self, label: &str, text: &str) {
        let lines: Vec<_> = text.lines().map(|line| self.message_style.text(line)).collect();
        self.write_message(&format!("{label}{}\n", lines.join("\n")));
    }

    fn write_message(&self, text: &str) {
        // With standard error gone there is nowhere left to complain.
        self.bars.suspend(|| io::stderr().write_all(text.as_bytes())).ok();
    }
}
