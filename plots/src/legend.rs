//! A legend on lines of its own, where it can cover no data.

use plotters::style::RGBColor;

use crate::canvas::{Canvas, LEFT, Pen, RIGHT, Xy};
use crate::palette::{self, INK};
use crate::text;

#[derive(Clone, Copy)]
pub(crate) enum Key {
    Line(usize),
    Marker(usize),
    Swatch(RGBColor),
    Dashes(RGBColor),
    Cross,
    /// Draws itself around a centre.
    Own(fn(&mut Canvas, Xy)),
}

const KEY_WIDTH: f64 = 32.0;
const LINE_HEIGHT: f64 = 21.0;

pub(crate) fn draw<'a>(canvas: &mut Canvas, entries: impl IntoIterator<Item = (Key, &'a str)>) {
    let mut x = LEFT;
    for (key, name) in entries {
        let name = text::shorten(name, text::BODY, 600.0);
        let width = KEY_WIDTH + text::width(&name, text::BODY);
        if x + width > RIGHT {
            (x, canvas.bottom) = (LEFT, canvas.bottom + LINE_HEIGHT);
        }
        let y = canvas.bottom + LINE_HEIGHT / 2.0;
        key.draw(canvas, (x + 13.0, y));
        canvas.text(&name, (x + KEY_WIDTH, y), Pen::new(text::BODY, INK));
        x += width + 20.0;
    }
    canvas.bottom += LINE_HEIGHT;
}

impl Key {
    fn draw(self, canvas: &mut Canvas, (x, y): Xy) {
        match self {
            Self::Line(series) => {
                canvas.line((x - 13.0, y), (x + 13.0, y), palette::series(series), 2.0);
                canvas.marker(series, (x, y), 4.0, palette::series(series));
            }
            Self::Marker(series) => canvas.marker(series, (x, y), 4.0, palette::series(series)),
            Self::Swatch(color) => canvas.rect((x - 10.0, y - 7.0), (x + 10.0, y + 7.0), color),
            Self::Dashes(color) => canvas.dashes((x - 13.0, y), (x + 13.0, y), color, 1.0),
            Self::Cross => canvas.cross((x, y), 5.0, INK),
            Self::Own(draw) => draw(canvas, (x, y)),
        }
    }
}
