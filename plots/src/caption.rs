//! The name and note at the left of a row.

use crate::canvas::{Canvas, LEFT, Pen};
use crate::palette::{INK, MUTED};
use crate::text::{self, BODY, SMALL};

const MOST_ROOM: f64 = 360.0;
const LINE: f64 = 15.0;

pub(crate) fn room<'a>(captions: impl Iterator<Item = (&'a str, &'a str)>) -> f64 {
    let widths = captions.map(|(name, note)| text::width(name, BODY).max(text::widest(note.lines(), SMALL)));
    widths.fold(0.0, f64::max).min(MOST_ROOM)
}

pub(crate) fn draw(canvas: &mut Canvas, name: &str, note: &str, room: f64, middle: f64) {
    let notes: Vec<&str> = note.lines().take(2).collect();
    let top = middle - 1.0 - LINE * notes.len() as f64 / 2.0;
    canvas.text(&text::shorten(name, BODY, room), (LEFT, top), Pen::new(BODY, INK));
    for (index, note) in notes.iter().enumerate() {
        let y = top + 2.0 + LINE * (index + 1) as f64;
        canvas.text(&text::shorten(note, SMALL, room), (LEFT, y), Pen::new(SMALL, MUTED));
    }
}
