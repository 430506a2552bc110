//! Undoes what mail, terminals, logs and web pages do to a program's output.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Of HTML, of forums' BBCode, and of Jira.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    let html = "</?(?:[biu]|em|strong|code|pre|tt|span|font|p|div|br|mark|blockquote)(?: [^<>]*|/)?>";
    let forums = r"\[/?(?:[biu]|code|quote|color|font|size)(?:=[^\]]*)?\]|\{(?:code|noformat|quote|color)(?::[^}]*)?\}";
    Regex::new(&format!("(?i){html}|{forums}")).expect("it is a valid pattern")
});

/// The same lines, each trimmed, unquoted and with single spaces between its words.
pub(super) fn text(text: &str) -> String {
    let mut tidied = String::new();
    for line in without_mail_escapes(text).lines() {
        // A web page's source may hold a whole output on one line.
        for part in
            line.split("<br>").flat_map(|part| part.split("<br />")).flat_map(|part| part.split("<br/>"))
        {
            push_line(&mut tidied, part);
            tidied.push('\n');
        }
        if line.ends_with("<br>") || line.ends_with("<br />") || line.ends_with("<br/>") {
            tidied.pop();
        }
    }
    tidied
}

/// One line as `text` gives it, for a file that is too large to hold.
pub(in crate::formats) fn line(line: &str) -> String {
    let mut tidied = String::new();
    push_line(&mut tidied, line);
    tidied
}

fn without_mail_escapes(text: &str) -> Cow<'_, str> {
    // `--size=2048` holds `=20` too, but not before white space or another escape.
    let signs = ["=20\n", "=20 ", "=20=", "=09\t", "=09=", "=3D", "=A0"];
    if !signs.iter().any(|sign| text.contains(sign)) {
        return text.into();
    }
    // Rules of equals signs are common in these outputs, and their last one is no soft line break.
    match quoted_printable::decode(text.replace("==\n", "==3D\n"), quoted_printable::ParseMode::Robust) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).replace('\u{fffd}', " ").into(),
        Err(_) => text.into(),
    }
}

fn push_line(tidied: &mut String, line: &str) {
    let is_plain = line.bytes().all(|byte| byte.is_ascii() && !b"\x1b&\\<[{`".contains(&byte));
    let line = if is_plain { Cow::from(line) } else { without_markup(line).into() };
    let line = line.trim_start_matches(|c: char| c == '>' || c.is_whitespace()).trim_end();
    // Bars at both ends frame the cells of a table, and a bar at the start alone quotes.
    let is_framed = line.starts_with('|') && line.ends_with('|');
    let line = line.trim_start_matches(|c: char| c == '>' || c == '|' || c.is_whitespace());
    let words = line.split(|c: char| c.is_whitespace() || c.is_control() || (is_framed && c == '|'));
    let words = words.map(without_emphasis).filter(|word| !word.is_empty());
    for (index, word) in words.skip_while(|word| is_timestamp(word)).enumerate() {
        tidied.extend([if index == 0 { "" } else { " " }, word]);
    }
}

fn without_markup(line: &str) -> String {
    const ESCAPES: [(&str, &str); 14] = [
        ("&amp;", "&"),
        ("&gt;", ">"),
        ("&lt;", "<"),
        ("&nbsp;", " "),
        ("&#160;", " "),
        ("&quot;", "\""),
        ("&#39;", "'"),
        ("&#x27;", "'"),
        ("\\#", "#"),
        ("\\_", "_"),
        ("\\*", "*"),
        ("\\-", "-"),
        ("\\[", "["),
        ("\\]", "]"),
    ];
    let line = console::strip_ansi_codes(line);
    // perftest's `4096[B]` is a unit, and loses nothing by being taken for a tag.
    let line = TAG.replace_all(&line, "").into_owned();
    let escapes = if line.contains(['&', '\\']) { &ESCAPES[..] } else { &[] };
    let line = escapes.iter().fold(line, |line, (escape, meant)| line.replace(escape, meant));
    // `mpirun --tag-output` puts these before a line.
    let tagged = line.split_once("<stdout>:").or_else(|| line.split_once("<stderr>:"));
    let plain = |letter| match letter {
        '‘' | '’' => Some('\''),
        '“' | '”' => Some('"'),
        '│' => Some('|'),
        '\u{feff}' | '\u{200b}' | '`' => None,
        other => Some(other),
    };
    tagged.map_or(&*line, |cut| cut.1).chars().filter_map(plain).collect()
}

/// A row of stars is a rule. Underscores belong to names, so they are emphasis only round a number.
fn without_emphasis(word: &str) -> &str {
    if !word.starts_with(['*', '_']) && !word.ends_with(['*', '_']) {
        return word;
    }
    match (word.trim_matches(['*', '_']), word.trim_matches('*')) {
        (number, _) if number.parse::<f64>().is_ok() => number,
        (_, "") if word != "**" => word,
        (_, plain) => plain,
    }
}

/// `2024-05-01`, `12:00:03.25`, or both with a `T` between, perhaps in brackets.
fn is_timestamp(word: &str) -> bool {
    let word = word.trim_matches(['[', ']']).as_bytes();
    let fits = |shape: &[u8], next: &[u8]| {
        let is_like =
            |(wanted, byte): (&u8, &u8)| wanted == byte || (*wanted == b'0' && byte.is_ascii_digit());
        word.len() >= shape.len()
            && shape.iter().zip(word).all(is_like)
            && word.get(shape.len()).is_none_or(|byte| next.contains(byte))
    };
    // An address such as `00:00:00:00` begins like a time.
    fits(b"0000-00-00", b"T") || fits(b"00:00:00", b".") || fits(b"00:00:00:", b"")
}
