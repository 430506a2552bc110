//! Sets a document for a terminal.

use fabscope::model::Severity;
use fabscope::output::document::{Block, Card, Document};
use fabscope::output::tables::Tone;
use unicode_width::UnicodeWidthStr;

use super::Page;

const MARGIN: &str = "         ";

impl Page {
    pub fn document(&mut self, document: Document) {
        let mut follows_outcome = false;
        for block in document.blocks {
            let is_outcome = matches!(block, Block::Outcome(..));
            match block {
                Block::Caveat(text) => self.heading(&text, Tone::Warning),
                Block::Section(heading) => self.heading(heading, Tone::Plain),
                Block::Outcome(tone, text) => self.heading(&text, tone),
                Block::Finding(card) => self.finding(&card),
                Block::Text(text) => {
                    if !follows_outcome {
                        self.gap();
                    }
                    self.hanging("", 0, &text, Tone::Plain);
                }
                Block::List(title, sentences) => self.sentences(title, sentences),
                Block::Table(table) => self.tables([table]),
                Block::Matrix(matrix) => self.matrix(&matrix),
                Block::Commands(commands) => self.commands("  ", &commands),
                Block::Figure(_) | Block::Work(_) | Block::Folded(..) => {}
            }
            follows_outcome = is_outcome;
        }
    }

    fn finding(&mut self, card: &Card) {
        card.summaries.iter().for_each(|summary| self.headline(card.severity, summary, card.id, card.mark));
        card.evidence.iter().for_each(|evidence| self.labelled("- ", evidence));
        card.facts.iter().for_each(|(label, text)| self.labelled(&format!("{label}: "), text));
        if !card.commands.is_empty() {
            self.line(&format!("{MARGIN}{}", self.style.emphasise("To see it again:", Tone::Plain)));
        }
        self.commands(&format!("{MARGIN}  "), &card.commands);
    }

    fn commands(&mut self, margin: &str, commands: &[String]) {
        for command in commands.iter().flat_map(|command| command.lines()) {
            self.line(&format!("{margin}{}", self.style.text(command)));
        }
    }

    fn headline(&mut self, severity: Severity, summary: &str, id: &str, mark: Option<&str>) {
        let tone = match severity {
            Severity::Info => Tone::Plain,
            Severity::Warning => Tone::Warning,
            Severity::Error => Tone::Bad,
        };
        self.gap();
        let label = self.style.emphasise(&format!("{severity:0$}", MARGIN.len()), tone);
        let tag = format!("[{id}]");
        let mark = mark.map(|mark| format!(" [{mark}]")).unwrap_or_default();
        for (index, line) in self.wrapped(&format!("{summary}{mark} {tag}"), MARGIN.len()).iter().enumerate()
        {
            let (words, tag) = line.strip_suffix(&tag).map_or((line.as_str(), ""), |words| (words, &tag));
            let (words, tag) = (self.style.emphasise(words, Tone::Plain), self.style.paint(tag, Tone::Faint));
            self.line(&format!("{}{words}{tag}", if index == 0 { &label } else { MARGIN }));
        }
    }

    fn labelled(&mut self, label: &str, text: &str) {
        let lead = format!("{MARGIN}{}", self.style.emphasise(label, Tone::Plain));
        self.hanging(&lead, MARGIN.len() + label.width(), text, Tone::Plain);
    }
}
