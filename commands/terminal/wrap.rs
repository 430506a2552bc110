//! Breaking text into lines.

use unicode_width::UnicodeWidthStr;

const UNITS: [&str; 8] = ["B", "KiB", "MiB", "GiB", "µs", "us", "Gb/s", "Mmsg/s"];

/// Breaks at spaces, and inside a word too long for any line after its commas, as in a host list.
/// A command in backticks is never broken, so that it can be pasted.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    if text.width() <= width {
        return vec![text.to_owned()];
    }
    let mut lines = Vec::new();
    let mut line = " ".repeat(text.len() - text.trim_start_matches(' ').len());
    for word in words(text) {
        let is_breakable = word.width() > width && !word.contains('`');
        for (index, piece) in word.split_inclusive(|letter| is_breakable && letter == ',').enumerate() {
            let is_started = !line.trim_start().is_empty();
            let gap = if is_started && index == 0 { " " } else { "" };
            if is_started && line.width() + gap.len() + piece.width() > width {
                lines.push(std::mem::take(&mut line));
            } else {
                line += gap;
            }
            line += piece;
        }
    }
    lines.push(line);
    lines
}

/// The least width at which `wrap` keeps within it.
pub fn narrowest(text: &str) -> usize {
    words(text).flat_map(|word| word.split_inclusive(',')).map(UnicodeWidthStr::width).max().unwrap_or(0)
}

/// A quoted command is one word, and so is a number with its unit.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let quotes_pair_up = text.matches('`').count().is_multiple_of(2);
    let (mut is_quoted, mut start, mut words) = (false, 0, Vec::new());
    for (index, letter) in text.char_indices() {
        is_quoted ^= letter == '`' && quotes_pair_up;
        if letter == ' ' && !is_quoted && !is_quantity(&text[..index], &text[index + 1..]) {
            words.push(&text[start..index]);
            start = index + 1;
        }
    }
    words.into_iter().chain([&text[start..]]).filter(|word| !word.is_empty())
}

fn is_quantity(before: &str, after: &str) -> bool {
    let unit = after.split([' ', ',', '.', ':', ';', ')']).next().unwrap_or_default();
    before.ends_with(|letter: char| letter.is_ascii_digit()) && UNITS.contains(&unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_break_at_spaces_and_in_long_host_lists() {
        assert_eq!(wrap("one two three four", 9), ["one two", "three", "four"]);
        assert_eq!(wrap("on n[01,03,05,07,09]", 10), ["on n[01,", "03,05,07,", "09]"]);
        assert_eq!(wrap("fails at 64 KiB.", 12), ["fails at", "64 KiB."]);
        assert_eq!(wrap("up to 1,024", 8), ["up to", "1,024"]);
    }

    #[test]
    fn a_quoted_command_stays_whole() {
        assert_eq!(
            wrap("Run `ibportstate -D 0 1,2 reset` now", 12),
            ["Run", "`ibportstate -D 0 1,2 reset`", "now"]
        );
        assert_eq!(wrap("a stray ` is no quote", 10), ["a stray `", "is no", "quote"]);
    }
}
