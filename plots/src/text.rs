//! Measuring, shortening and wrapping text in the embedded font.

use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, Glyph, OutlinedGlyph, ScaleFont, point};

/// An SVG names these for its viewer. The later ones are no wider than the first, which sets the layout.
pub(crate) const FAMILY: &str = "DejaVu Sans, Verdana, Arial, sans-serif";

static FONT: LazyLock<FontRef> =
    LazyLock::new(|| FontRef::try_from_slice(dejavu::sans::regular()).expect("the embedded font is a font"));

pub(crate) const TITLE: f64 = 21.0;
pub(crate) const BODY: f64 = 13.0;
pub(crate) const SMALL: f64 = 11.0;

/// The glyphs along a baseline from the origin, and where they end. `size` is the em, in pixels.
fn set(text: &str, size: f64) -> (Vec<Glyph>, f64) {
    let em = FONT.units_per_em().unwrap_or(1.0);
    let font = FONT.as_scaled(size as f32 * FONT.height_unscaled() / em);
    let (mut glyphs, mut x) = (Vec::<Glyph>::new(), 0.0);
    for id in text.chars().map(|c| font.glyph_id(c)) {
        x += glyphs.last().map_or(0.0, |last| font.kern(last.id, id));
        glyphs.push(id.with_scale_and_position(font.scale(), point(x, 0.0)));
        x += font.h_advance(id);
    }
    (glyphs, f64::from(x))
}

pub(crate) fn outlines(text: &str, size: f64) -> impl Iterator<Item = OutlinedGlyph> {
    set(text, size).0.into_iter().filter_map(|glyph| FONT.outline_glyph(glyph))
}

/// Replaces what XML cannot hold, and what would reorder the text around it.
pub(crate) fn printable(text: &str) -> String {
    let replace = |c: char| match c {
        _ if c.is_whitespace() => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => '\u{fffd}',
        _ if c.is_control() => '\u{fffd}',
        _ => c,
    };
    text.chars().map(replace).collect()
}

pub(crate) fn width(text: &str, size: f64) -> f64 {
    set(&printable(text), size).1.ceil()
}

pub(crate) fn widest<'a>(texts: impl IntoIterator<Item = &'a str>, size: f64) -> f64 {
    texts.into_iter().map(|text| width(text, size)).fold(0.0, f64::max)
}

/// Cuts from the middle, because names that share a beginning differ at the end.
pub(crate) fn shorten(text: &str, size: f64, room: f64) -> String {
    let full = width(text, size);
    if full <= room {
        return text.to_owned();
    }
    let chars: Vec<char> = text.chars().collect();
    let likely = (chars.len() as f64 * room / full) as usize;
    let keeping = |count: usize| {
        let (head, tail) = (&chars[..count / 2], &chars[chars.len() - count.div_ceil(2)..]);
        head.iter().chain(&['…']).chain(tail).collect::<String>()
    };
    (1..=likely.min(300)).rev().map(keeping).find(|short| width(short, size) <= room).unwrap_or_default()
}

pub(crate) fn wrap(text: &str, size: f64, room: f64, most_lines: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        let is_last = lines.len() == most_lines;
        match lines.last_mut() {
            Some(line) if is_last || width(&format!("{line} {word}"), size) <= room => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines.iter().map(|line| shorten(line, size, room)).collect()
}

/// Like `wrap`, for a name that may have no spaces: a line also ends after punctuation, or else where it is full.
pub(crate) fn break_name(name: &str, size: f64, room: f64, most_lines: usize) -> Vec<String> {
    let (mut lines, mut rest) = (Vec::new(), name);
    while lines.len() + 1 < most_lines && width(rest, size) > room {
        let ends = rest.char_indices().skip(1).map(|(at, _)| at);
        let Some(full) = ends.take_while(|at| width(&rest[..*at], size) <= room).last() else { break };
        let pause = rest[..full].rfind([' ', '-', '_', '/', ':', ';', ',']).filter(|at| 2 * at >= full);
        let (line, after) = rest.split_at(pause.map_or(full, |at| at + 1));
        lines.push(line.trim_end().to_owned());
        rest = after.trim_start();
    }
    lines.push(shorten(rest, size, room));
    lines
}

/// Three significant digits, or all whole ones if there are more.
pub(crate) fn number(value: f64) -> String {
    let magnitude = if value.is_normal() { (value.abs() * 1.0005).log10().floor() } else { 2.0 };
    format!("{value:.*}", (2.0 - magnitude).clamp(0.0, 9.0) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortened_names_keep_both_ends() {
        let short = shorten("compute-node-in-the-far-rack-0417", BODY, 120.0);
        assert!(short.starts_with("comp") && short.ends_with("0417") && short.contains('…'), "{short}");
        assert!(width(&short, BODY) <= 120.0);
    }

    #[test]
    fn wrapped_text_fits_its_room() {
        let lines = wrap(&"many words ".repeat(200), BODY, 300.0, 3);
        assert_eq!(lines.len(), 3);
        assert!(lines.iter().all(|line| width(line, BODY) <= 300.0));
    }
}
