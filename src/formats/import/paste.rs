//! Picks words and meanings out of one tidy line.

pub(in crate::formats) use super::tidy::line;

/// `n01: text`, where the name is a host, a list of hosts or, after `srun --label`, a rank.
pub(in crate::formats) fn prefix(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.split_once(": ").or_else(|| Some((line.strip_suffix(':')?, "")))?;
    let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-[,]".contains(c));
    is_name.then_some((name, rest))
}

/// In lower case, and without the spaces, `#` and separators that archives, forums and spreadsheets change at will.
pub(super) fn compact(line: &str) -> String {
    line.chars()
        .filter(|c| !matches!(c, ' ' | '#' | ',' | ';' | '|'))
        .map(|c| c.to_ascii_lowercase())
        .collect()
}

/// Whether the compact line would begin with this compact text. Cheap enough to ask of every line.
pub(super) fn begins(line: &str, start: &str) -> bool {
    let mut letters = line.bytes().filter(|byte| !matches!(byte, b' ' | b'#' | b',' | b';' | b'|'));
    start.bytes().all(|wanted| letters.next().is_some_and(|byte| byte.to_ascii_lowercase() == wanted))
}

/// The word that follows a marker, without its punctuation.
pub(super) fn word_after<'a>(line: &'a str, marker: &str) -> Option<&'a str> {
    let rest = line.split_once(marker)?.1.trim_start_matches([' ', ':', '=']);
    rest.split([' ', ',']).next().filter(|word| !word.is_empty())
}

/// Like a row of a benchmark's table: a whole number, then mostly numbers, some of them with decimals.
pub(super) fn is_figures(line: &str) -> bool {
    let Some((_, rest)) = line.split_once(' ').filter(|cut| cut.0.parse::<u64>().is_ok()) else {
        return false;
    };
    let numbers = || rest.split(' ').filter(|word| word.parse::<f64>().is_ok());
    2 * numbers().count() > rest.split(' ').count() && numbers().any(|number| number.contains('.'))
}

/// What people put where they have cut lines out.
pub(super) fn is_elision(line: &str) -> bool {
    let inner = line.trim_matches(|c: char| "[]()<>-.… ".contains(c));
    (inner.is_empty() && line.contains(['.', '…']))
        || ["snip", "snipped", "cut", "truncated", "omitted"]
            .iter()
            .any(|word| inner.eq_ignore_ascii_case(word))
}

/// Decimal, or hexadecimal after `0x`.
pub(in crate::formats) fn integer<T: TryFrom<u64>>(word: &str) -> Option<T> {
    let number =
        word.strip_prefix("0x").map_or_else(|| word.parse(), |digits| u64::from_str_radix(digits, 16));
    number.ok()?.try_into().ok()
}

/// A bit error rate such as `3E-9`. The tools write zero as `15E-255`.
pub(in crate::formats) fn parse_ber(word: &str) -> Option<f64> {
    let ber = word.parse().ok().filter(|ber| (0.0..=1.0).contains(ber))?;
    Some(if ber < 1e-200 { 0.0 } else { ber })
}

/// A part or serial number, unless `text` is a placeholder.
pub(in crate::formats) fn parse_identifier(text: &str) -> Option<String> {
    let text = text.trim();
    (!["", "N/A", "NA"].contains(&text)).then(|| excerpt(text))
}

/// A program's own report of a failure. Sentences about one seldom begin in these ways.
pub(super) fn is_error(line: &str) -> bool {
    const STARTS: [&str; 11] = [
        "couldn't",
        "could not ",
        "failed ",
        "unable to ",
        "problems with warm up",
        "did not get message",
        "did not detect devices",
        "poll cq failed",
        "error:",
        "ibpanic",
        "no ib devices found",
    ];
    const ANYWHERE: [&str; 15] = [
        "retry count exceeded",
        "retry counter exceeded",
        "completion failed",
        "completion with error",
        "abort:",
        "fatal event",
        "fatal error",
        "collective abort",
        "mpi_abort",
        "job to be terminated",
        "exited on signal",
        "bad termination",
        "segmentation fault",
        "retry exceeded",
        "due to time limit",
    ];
    let line = line.to_ascii_lowercase();
    STARTS.iter().any(|start| line.starts_with(start)) || ANYWHERE.iter().any(|words| line.contains(words))
}

/// Enough of a line to recognise it in a message.
pub(super) fn excerpt(line: &str) -> String {
    line.chars().take(160).collect()
}
