//! A report as text to paste. It reads as well unrendered, so only what would act is escaped.

use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::document::{Block, Card, Document};
use super::text::{Span, spans};
use crate::base::prose::capital;
use crate::base::text::printable;
use crate::output::tables::{Align, Cell, Table};

/// One long cell does not widen every line of its table.
const MAX_PADDING: usize = 32;

pub(super) fn render(document: &Document) -> String {
    let head = [format!("# {}", escape(&document.title)), escape(&document.byline)];
    head.into_iter().chain(all(&document.blocks)).join("\n\n") + "\n"
}

fn all(blocks: &[Block]) -> impl Iterator<Item = String> {
    blocks.iter().map(block).filter(|text| !text.is_empty())
}

fn block(block: &Block) -> String {
    match block {
        Block::Caveat(text) | Block::Outcome(_, text) => format!("**{}**", escape(text)),
        Block::Section(heading) => format!("## {heading}"),
        Block::Finding(card) => finding(card),
        Block::Text(text) => paragraph(text),
        Block::List(_, items) => list(items.iter().map(|(_, item)| paragraph(item))),
        Block::Table(content) => table(content),
        Block::Work(content) => work_list(content),
        Block::Folded(_, blocks) => all(blocks).join("\n\n"),
        Block::Figure(_) | Block::Matrix(_) => String::new(),
        Block::Commands(commands) => fenced(&commands.join("\n")),
    }
}

fn finding(card: &Card) -> String {
    let severity = card.severity.name().to_uppercase();
    let head = |summary: &String| format!("**{severity}: {}** ({})", prose(summary), card.tag());
    let head = card.summaries.iter().map(head).join("  \n");
    let facts = card.facts.iter().map(|(label, text)| format!("{label}: {}", lines(text)));
    let items = list(card.evidence.iter().map(|line| paragraph(line)).chain(facts));
    let commands = if card.commands.is_empty() { String::new() } else { fenced(&card.commands.join("\n")) };
    [head, items, commands].into_iter().filter(|part| !part.is_empty()).join("\n\n")
}

/// A list, since a table of sentences cannot be read unrendered.
fn work_list(table: &Table) -> String {
    let item = |row: &Vec<Cell>| {
        let filled = row.iter().zip(&table.columns).filter(|(cell, _)| !cell.text.is_empty());
        let parts =
            filled.map(|(cell, column)| format!("{}: {}", capital(&column.heading), lines(&cell.text)));
        format!("- {}", parts.collect_vec().join("  \n  "))
    };
    let notes = table.notes.iter().map(|note| paragraph(note));
    [format!("## {}", escape(&table.title))]
        .into_iter()
        .chain(table.rows.iter().map(item))
        .chain(notes)
        .join("\n\n")
}

/// A fix may hold a command on each line.
fn lines(text: &str) -> String {
    text.lines().map(paragraph).filter(|line| !line.is_empty()).join("  \n  ")
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!("- {item}")).join("\n")
}

fn table(table: &Table) -> String {
    let heads = table.columns.iter().map(|column| escape(&format!("{} {}", column.heading, column.detail)));
    let mut rows: Vec<Vec<String>> = vec![heads.collect()];
    rows.extend(table.rows.iter().map(|row| row.iter().map(|cell| escape(&cell.text)).collect()));
    let width = |at: usize| rows.iter().map(|row| row[at].width()).max().unwrap_or(0).clamp(3, MAX_PADDING);
    let columns: Vec<_> = table.columns.iter().enumerate().map(|(at, c)| (width(at), c.align)).collect();
    let rule = columns.iter().map(|(width, align)| match align {
        Align::Left => "-".repeat(*width),
        Align::Right => "-".repeat(width - 1) + ":",
    });
    rows.insert(1, rule.collect());
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&columns).map(|(text, (width, align))| match align {
            Align::Left => format!("{text:<width$}"),
            Align::Right => format!("{text:>width$}"),
        });
        format!("| {} |", cells.collect::<Vec<_>>().join(" | "))
    };
    let parts = [format!("### {}", escape(&table.title)), rows.iter().map(line).join("\n")];
    parts.into_iter().chain(table.notes.iter().map(|note| paragraph(note))).join("\n\n")
}

fn fenced(text: &str) -> String {
    let text = printable(text);
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}sh\n{text}\n{fence}")
}

/// Text that begins a line, where more characters have a meaning.
fn paragraph(text: &str) -> String {
    let mut text = prose(text);
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let is_marker = match &text.as_bytes()[digits..] {
        [b'.' | b')'] | [b'.' | b')', b' ', ..] => digits > 0,
        [b'#' | b'-' | b'+' | b'=' | b'>', ..] => digits == 0,
        _ => false,
    };
    if is_marker {
        text.insert(digits, '\\');
    }
    text
}

fn one_line(text: &str) -> String {
    printable(text.trim()).replace(['\n', '\t'], " ")
}

/// Text that may quote commands, which must stay fit to copy.
fn prose(text: &str) -> String {
    let span = |span| match span {
        Span::Words(words) => disarm(words),
        Span::Code(code) => format!("`{code}`"),
    };
    spans(&one_line(text)).into_iter().map(span).collect()
}

fn escape(text: &str) -> String {
    disarm(&one_line(text))
}

/// `mlx5_0` and `n[01-03]` mean nothing to Markdown, and stay as they are.
fn disarm(text: &str) -> String {
    let chars: Vec<char> = text.chars().collect();
    let mut escaped = String::with_capacity(chars.len());
    for (at, c) in chars.iter().enumerate() {
        let (before, after) = (at.checked_sub(1).map(|at| chars[at]), chars.get(at + 1).copied());
        let acts = match c {
            '\\' | '`' | '*' | '<' | '|' | '~' | '$' => true,
            '&' => after.is_some_and(|c| c.is_alphanumeric() || c == '#'),
            '_' => !(before.is_some_and(char::is_alphanumeric) && after.is_some_and(char::is_alphanumeric)),
            '(' | '[' => before == Some(']'),
            ':' => after == Some('/') || before == Some(']'),
            _ => false,
        };
        escaped.extend(acts.then_some('\\').into_iter().chain([*c]));
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_text_is_left_alone() {
        let text = "11.0% less on n[01-03], mlx5_0:1 (95% interval 10.2 to 11.8) & so run `ls *`";
        assert_eq!(paragraph(text), text);
    }

    #[test]
    fn markup_is_disarmed() {
        for (text, escaped) in [
            ("![x](http://y)", r"![x]\(http\://y)"),
            ("[x]: y", r"[x]\: y"),
            ("<b> | _a_ *b* `c &lt;", r"\<b> \| \_a\_ \*b\* \`c \&lt;"),
            ("# one\n# two", r"\# one # two"),
            ("1. item", r"1\. item"),
        ] {
            assert_eq!(paragraph(text), escaped);
        }
        assert_eq!(fenced("a\n```\nb"), "````sh\na\n```\nb\n````");
    }
}
