//! A report as one page.

use super::DrawError;
use super::document::{Block, Card, Document};
use super::text::{Span, spans};
use crate::base::prose::capital;
use crate::base::text::printable;
use crate::output::tables::{Align, Cell, Column, Table, Tone};

const STYLE: &str = include_str!("report.css");
/// Makes the browser itself refuse every script and request.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub(super) fn render(document: &Document) -> Result<String, DrawError> {
    let (title, byline) = (escape(&document.title), escape(&document.byline));
    let body = all(&document.blocks)?;
    Ok(format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style>\n</head>\n<body>\n\
         <header><h1>{title}</h1><p>{byline}</p></header>\n<main>\n{body}\n</main>\n</body>\n</html>\n"
    ))
}

fn all(blocks: &[Block]) -> Result<String, DrawError> {
    Ok(blocks.iter().map(block).collect::<Result<Vec<_>, _>>()?.join("\n"))
}

fn block(block: &Block) -> Result<String, DrawError> {
    Ok(match block {
        Block::Caveat(text) => element("p", "caveat", text),
        Block::Section(heading) => element("h2", "", heading),
        Block::Outcome(tone, text) => element("p", &format!("outcome {}", class(*tone)), text),
        Block::Finding(card) => finding(card),
        Block::Text(text) => prose("p", "", text),
        Block::List(_, items) => list(items.iter().map(|(_, item)| item)),
        Block::Matrix(_) => String::new(),
        Block::Table(content) => table(content),
        Block::Work(content) => work_list(content),
        Block::Folded(title, blocks) => {
            format!("<details>{}\n{}</details>", element("summary", "", title), all(blocks)?)
        }
        Block::Figure(figure) => {
            format!(
                "<figure role=\"img\" aria-label=\"{}\">\n{}</figure>",
                escape(&figure.title),
                figure.svg()?
            )
        }
        Block::Commands(commands) => element("pre", "", &commands.join("\n")),
    })
}

fn finding(card: &Card) -> String {
    let fact = |(label, text): &(&str, String)| element("dt", "", label) + &prose("dd", "", text);
    let facts: String = card.facts.iter().map(fact).collect();
    format!(
        "<article class=\"{severity}{leads}\"><p class=\"tag\"><b>{severity}</b> {}</p>{}{}{}{}</article>",
        escape(&card.tag()),
        card.summaries.iter().map(|summary| prose("p", "summary", summary)).collect::<String>(),
        list(&card.evidence),
        if facts.is_empty() { facts } else { format!("<dl>{facts}</dl>") },
        if card.commands.is_empty() { String::new() } else { element("pre", "", &card.commands.join("\n")) },
        severity = card.severity,
        leads = if card.leads { " leads" } else { "" },
    )
}

fn list<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    let items: String = items.into_iter().map(|item| prose("li", "", item)).collect();
    if items.is_empty() { items } else { format!("<ul>{items}</ul>") }
}

/// A line's sentences stand under each other, since side by side they would wrap to twice the height.
fn work_list(table: &Table) -> String {
    let line = |row: &Vec<Cell>| {
        let filled = row.iter().zip(&table.columns).filter(|(cell, _)| !cell.text.is_empty());
        let part = |(cell, column): (&Cell, &Column)| {
            element("dt", "", &capital(&column.heading)) + &prose("dd", "", &cell.text)
        };
        format!("<li><dl>{}</dl></li>\n", filled.map(part).collect::<String>())
    };
    let lines: String = table.rows.iter().map(line).collect();
    let notes: String = table.notes.iter().map(|note| element("p", "note", note)).collect();
    format!("{}<ul class=\"work\">\n{lines}</ul>{notes}", element("h3", "", &table.title))
}

fn table(table: &Table) -> String {
    let side = |align: Align| if align == Align::Right { "figure" } else { "" };
    let mut html = format!("<section>{}<table><thead><tr>", element("h3", "", &table.title));
    for column in &table.columns {
        html += &element("th", side(column.align), format!("{}\n{}", column.heading, column.detail).trim());
    }
    html += "</tr></thead><tbody>\n";
    for row in &table.rows {
        html += "<tr>";
        for (cell, column) in row.iter().zip(&table.columns) {
            let under = if cell.text.starts_with(' ') { "under" } else { "" };
            let long = if cell.text.split(' ').any(|word| word.len() > 24) { "long" } else { "" };
            html += &element(
                "td",
                &[side(column.align), class(cell.tone), under, long].join(" "),
                cell.text.trim(),
            );
        }
        html += "</tr>\n";
    }
    html += "</tbody></table>";
    html.extend(table.notes.iter().map(|note| element("p", "note", note)));
    html + "</section>"
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Faint => "faint",
        Tone::Plain => "",
        Tone::Good => "good",
        Tone::Warning => "warning",
        Tone::Bad => "error",
    }
}

fn element(tag: &str, classes: &str, text: &str) -> String {
    enclose(tag, classes, &escape(text))
}

/// An element whose text may quote commands.
fn prose(tag: &str, classes: &str, text: &str) -> String {
    let span = |span| match span {
        Span::Words(words) => escape(words),
        Span::Code(code) => element("code", "", code),
    };
    enclose(tag, classes, &spans(text).into_iter().map(span).collect::<String>())
}

fn enclose(tag: &str, classes: &str, html: &str) -> String {
    match classes.trim() {
        "" => format!("<{tag}>{html}</{tag}>"),
        classes => format!("<{tag} class=\"{classes}\">{html}</{tag}>"),
    }
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in printable(text).chars() {
        match c {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            _ => escaped.push(c),
        }
    }
    escaped
}
