//! Text being laid out for one terminal, in blocks with a blank line between them.

use fabscope::output::tables::Tone;

use super::style::Style;
use super::wrap::wrap;

/// Longer lines of prose are hard to follow.
const PROSE_WIDTH: usize = 100;

pub struct Page {
    pub(super) style: Style,
    text: String,
}

impl Page {
    pub(super) fn new(style: Style) -> Self {
        Self { style, text: String::new() }
    }

    pub fn heading(&mut self, text: &str, tone: Tone) {
        self.gap();
        for line in self.wrapped(text, 0) {
            self.line(&self.style.emphasise(&line, tone));
        }
    }

    /// A block of sentences, each starting a line. With none, nothing is added.
    pub fn sentences(&mut self, title: &str, sentences: impl IntoIterator<Item = (Tone, String)>) {
        for (index, (tone, sentence)) in sentences.into_iter().enumerate() {
            if index == 0 {
                self.heading(title, Tone::Plain);
            }
            self.hanging("- ", 2, &sentence, tone);
        }
    }

    /// Wraps text behind `lead`, which is painted already and `indent` columns wide.
    pub(super) fn hanging(&mut self, lead: &str, indent: usize, text: &str, tone: Tone) {
        let margin = " ".repeat(indent);
        let lines: Vec<_> = text.lines().flat_map(|paragraph| self.wrapped(paragraph, indent)).collect();
        for (index, line) in lines.iter().enumerate() {
            self.line(&format!(
                "{}{}",
                if index == 0 { lead } else { &margin },
                self.style.paint(line, tone)
            ));
        }
    }

    pub(super) fn wrapped(&self, text: &str, indent: usize) -> Vec<String> {
        wrap(&self.style.text(text), self.style.width.min(PROSE_WIDTH) - indent)
    }

    /// Adds a line that is safe and painted already.
    pub(super) fn line(&mut self, line: &str) {
        self.text += line.trim_end();
        self.text.push('\n');
    }

    pub(super) fn gap(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    pub(super) fn as_str(&self) -> &str {
        &self.text
    }
}
