//! Horizontal bars, each made of parts.

use crate::axis::{Axis, Ruler, Scale};
use crate::canvas::{Canvas, LEFT, Pen, RIGHT};
use crate::legend::{self, Key};
use crate::palette::{self, PAPER};
use crate::{caption, text};

#[derive(Clone, Debug)]
pub struct Bars {
    pub axis_label: String,
    /// The names of every bar's parts, in order.
    pub parts: Vec<String>,
    pub bars: Vec<Bar>,
}

#[derive(Clone, Debug)]
pub struct Bar {
    pub name: String,
    /// Up to two lines under the name.
    pub note: String,
    pub parts: Vec<f64>,
}

const ROW: f64 = 58.0;
const HALF_BAR: f64 = 16.0;

impl Bars {
    pub(crate) fn draw(&self, canvas: &mut Canvas) {
        let room = caption::room(self.bars.iter().map(|bar| (&*bar.name, &*bar.note)));
        let axis = Axis::new(&self.axis_label, Scale::FromZero);
        let totals = self.bars.iter().map(|bar| bar.drawable().map(|(_, length)| length).sum());
        let ruler = Ruler::new(&axis, totals, [LEFT + room + 16.0, RIGHT - 8.0]);
        let top = canvas.bottom;
        ruler.draw_below(canvas, top, top + ROW * self.bars.len() as f64);
        for (row, bar) in self.bars.iter().enumerate() {
            let y = top + ROW * (row as f64 + 0.5);
            caption::draw(canvas, &bar.name, &bar.note, room, y);
            bar.draw(canvas, &ruler, y);
        }
        let keys = self.parts.iter().enumerate();
        legend::draw(canvas, keys.map(|(part, name)| (Key::Swatch(palette::series(part)), name.as_str())));
    }
}

impl Bar {
    fn drawable(&self) -> impl Iterator<Item = (usize, f64)> {
        self.parts.iter().copied().enumerate().filter(|(_, length)| length.is_finite() && *length > 0.0)
    }

    fn draw(&self, canvas: &mut Canvas, ruler: &Ruler, y: f64) {
        let mut sum = 0.0;
        for (part, length) in self.drawable() {
            let (left, right) = (ruler.place(sum), ruler.place(sum + length));
            let color = palette::series(part);
            canvas.rect((left, y - HALF_BAR), (right, y + HALF_BAR), color);
            canvas.line((right, y - HALF_BAR), (right, y + HALF_BAR), PAPER, 1.0);
            let figure = text::number(length);
            if text::width(&figure, text::SMALL) + 6.0 < right - left {
                let pen = Pen::new(text::SMALL, palette::ink_on(color)).centered();
                canvas.text(&figure, ((left + right) / 2.0, y), pen);
            }
            sum += length;
        }
    }
}
