//! What HTML and Markdown both do with a sentence before they escape it.

pub(super) enum Span<'a> {
    Words(&'a str),
    /// Holds no backtick, and is never empty.
    Code(&'a str),
}

/// Findings quote commands between backticks. Where those do not pair up, they are only characters.
pub(super) fn spans(text: &str) -> Vec<Span<'_>> {
    if text.matches('`').count() % 2 == 1 || text.contains("``") {
        return vec![Span::Words(text)];
    }
    let span = |(index, part)| if index % 2 == 0 { Span::Words(part) } else { Span::Code(part) };
    text.split('`').enumerate().map(span).collect()
}
