//! Text from hosts and files, made safe to show and put in order.

use std::borrow::Cow;

use itertools::Itertools;

/// A column's name without its letter case and punctuation: `Source Vendor` is `source_vendor`.
pub(crate) fn heading(cell: &str) -> String {
    let words = cell.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

/// A terminal would obey it, or it would reorder the text around it. Tabs and line breaks do neither.
pub(crate) fn is_command(c: char) -> bool {
    let reorders =
        matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (c.is_control() && !matches!(c, '\n' | '\t'))
}

/// Without the control characters that a terminal would obey.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    if !is_plain && text.contains(is_command) {
        text.replace(is_command, "\u{fffd}").into()
    } else {
        text.into()
    }
}

/// The same for a line that a script or a shell comment must take whole.
pub(crate) fn one_line(text: &str) -> String {
    printable(text).split_whitespace().join(" ")
}

/// A key that sorts n2 before n10.
pub(crate) fn natural_order(name: &str) -> Vec<(usize, &[u8])> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run)).collect()
}

/// Any text as one word for a shell. Commas are safe there, and quoting them would only make it harder to read.
pub(crate) fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || ",=:._-/@".contains(c));
    // zsh takes a word that begins with `=` for the name of a command.
    if is_plain && !text.is_empty() && !text.starts_with('=') {
        return text.to_owned();
    }
    // Only a NUL cannot be quoted.
    shlex::try_quote(&text.replace(char::is_control, "?")).unwrap_or_default().into_owned()
}

pub fn shell_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| shell_word(word.as_ref())).join(" ")
}

/// An option for ssh: `KEY=VALUE` as for `ssh -o`, or whole options that begin with `-`.
pub(crate) fn ssh_words(option: &str) -> Vec<String> {
    shlex::split(option)
        .filter(|_| option.starts_with('-'))
        .unwrap_or_else(|| vec!["-o".to_owned(), option.to_owned()])
}
