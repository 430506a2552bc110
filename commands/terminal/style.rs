//! What a terminal can show, and how any text is made safe for it.

use std::env;
use std::io::IsTerminal;

use clap::ColorChoice;
use crossterm::style::{Attribute, Color, ContentStyle};
use fabscope::output::tables::Tone;

const USUAL_WIDTH: usize = 80;

#[derive(Clone, Copy, Debug)]
pub struct Style {
    pub color: bool,
    pub unicode: bool,
    pub width: usize,
}

impl Style {
    pub fn detect(choice: ColorChoice, stream: &impl IsTerminal) -> Self {
        let setting = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let color = match choice {
            ColorChoice::Always => true,
            ColorChoice::Never => false,
            ColorChoice::Auto => {
                stream.is_terminal()
                    && setting("NO_COLOR").is_none()
                    && setting("TERM").as_deref() != Some("dumb")
            }
        };
        // crossterm would otherwise let NO_COLOR overrule --color always.
        crossterm::style::force_color_output(true);
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(setting).unwrap_or_default();
        let window = stream.is_terminal().then(crossterm::terminal::window_size).and_then(Result::ok);
        let columns = window.map(|window| usize::from(window.columns)).filter(|columns| *columns > 0);
        Self {
            color,
            unicode: locale.to_ascii_lowercase().replace('-', "").contains("utf8"),
            width: columns.map_or(USUAL_WIDTH, |columns| columns.clamp(40, 120)),
        }
    }

    /// One line that cannot move the cursor, reorder its neighbours or come out as mojibake.
    pub fn text(self, text: &str) -> String {
        let mut safe = String::with_capacity(text.len());
        for letter in text.chars() {
            match letter {
                '\t' | '\n' | '\r' | '\u{2028}' | '\u{2029}' => safe.push(' '),
                '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                    safe.extend(letter.escape_default());
                }
                _ if letter.is_control() => safe.extend(letter.escape_default()),
                _ if self.unicode || letter.is_ascii() => safe.push(letter),
                _ => safe.push_str(in_ascii(letter)),
            }
        }
        safe
    }

    /// Colours text that is already safe.
    pub fn paint(self, text: &str, tone: Tone) -> String {
        self.styled(text, look_of(tone))
    }

    pub fn emphasise(self, text: &str, tone: Tone) -> String {
        let mut look = look_of(tone);
        look.attributes.set(Attribute::Bold);
        self.styled(text, look)
    }

    fn styled(self, text: &str, look: ContentStyle) -> String {
        if self.color && !text.is_empty() { look.apply(text).to_string() } else { text.to_owned() }
    }
}

/// The terminal's own first eight colours, which its theme keeps legible on its background.
fn look_of(tone: Tone) -> ContentStyle {
    let colored = |color| ContentStyle { foreground_color: Some(color), ..ContentStyle::new() };
    match tone {
        Tone::Faint => ContentStyle { attributes: Attribute::Dim.into(), ..ContentStyle::new() },
        Tone::Plain => ContentStyle::new(),
        Tone::Good => colored(Color::DarkGreen),
        Tone::Warning => colored(Color::DarkYellow),
        Tone::Bad => colored(Color::DarkRed),
    }
}

fn in_ascii(letter: char) -> &'static str {
    match letter {
        'µ' | 'μ' => "u",
        '–' | '—' | '−' => "-",
        '→' => "->",
        '←' => "<-",
        '↔' => "<->",
        '≤' => "<=",
        '≥' => ">=",
        '±' => "+/-",
        '≈' => "~",
        '×' => "x",
        '·' => ".",
        '…' => "...",
        '‘' | '’' => "'",
        '“' | '”' => "\"",
        '\u{a0}' | '\u{202f}' => " ",
        _ => "?",
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub const PLAIN: Style = Style { color: false, unicode: true, width: 80 };

    #[test]
    fn control_characters_are_shown_and_not_obeyed() {
        assert_eq!(PLAIN.text("a\x1b[2Jb\u{9b}c\rd\u{202e}"), "a\\u{1b}[2Jb\\u{9b}c d\\u{202e}");
    }

    #[test]
    fn other_locales_get_ascii() {
        let ascii = Style { unicode: false, ..PLAIN };
        assert_eq!(ascii.text("a → b – 1.5 µs ±2% é"), "a -> b - 1.5 us +/-2% ?");
    }
}
