//! Rows of points along one axis, each with its median and perhaps a prediction and an interval.

use std::collections::HashMap;

use plotters::style::Color;

use crate::axis::{Axis, Ruler};
use crate::canvas::{Canvas, LEFT, RIGHT, Xy};
use crate::caption;
use crate::legend::{self, Key};
use crate::palette::{self, GRID, INK, MUTED};

#[derive(Clone, Debug)]
pub struct Strips {
    pub axis: Axis,
    pub strips: Vec<Strip>,
    pub predicted_label: String,
    pub interval_label: String,
}

#[derive(Clone, Debug, Default)]
pub struct Strip {
    pub name: String,
    /// Up to two lines under the name.
    pub note: String,
    /// Chooses the colour and the marker.
    pub series: usize,
    pub values: Vec<f64>,
    pub median: Option<f64>,
    pub predicted: Option<f64>,
    pub interval: Option<[f64; 2]>,
}

const ROW: f64 = 76.0;
/// Points that would cover each other take these heights in turn. Further ones add nothing to see.
const STACK: [f64; 7] = [0.0, -6.0, 6.0, -12.0, 12.0, -18.0, 18.0];
const STACK_WIDTH: f64 = 6.0;

impl Strips {
    pub(crate) fn draw(&self, canvas: &mut Canvas) {
        let room = caption::room(self.strips.iter().map(|strip| (&*strip.name, &*strip.note)));
        let values = self.strips.iter().flat_map(Strip::extent);
        let ruler = Ruler::new(&self.axis, values, [LEFT + room + 16.0, RIGHT - 8.0]);
        let top = canvas.bottom;
        ruler.draw_below(canvas, top, top + ROW * self.strips.len() as f64);
        for (row, strip) in self.strips.iter().enumerate() {
            let y = top + ROW * (row as f64 + 0.5);
            canvas.line((LEFT, y - ROW / 2.0), (ruler.pixels[1], y - ROW / 2.0), GRID, 1.0);
            caption::draw(canvas, &strip.name, &strip.note, room, y);
            strip.draw(canvas, &ruler, y);
        }
        legend::draw(canvas, self.keys());
    }

    fn keys(&self) -> Vec<(Key, &str)> {
        let mut keys = vec![(Key::Own(|canvas, at| median(canvas, at, 8.0)), "median")];
        if self.strips.iter().any(|strip| strip.predicted.is_some()) {
            keys.push((Key::Own(|canvas, at| prediction(canvas, at, 8.0)), &self.predicted_label));
        }
        if self.strips.iter().any(|strip| strip.interval.is_some()) {
            let key = Key::Own(|canvas, (x, y)| interval(canvas, [x - 10.0, x + 10.0], y));
            keys.push((key, &self.interval_label));
        }
        keys
    }
}

impl Strip {
    fn extent(&self) -> impl Iterator<Item = f64> {
        let marks = self.median.into_iter().chain(self.predicted).chain(self.interval.into_iter().flatten());
        self.values.iter().copied().chain(marks)
    }

    fn draw(&self, canvas: &mut Canvas, ruler: &Ruler, y: f64) {
        let mut heights: HashMap<i64, usize> = HashMap::new();
        for x in self.values.iter().filter(|value| ruler.shows(**value)).map(|value| ruler.place(*value)) {
            let height = heights.entry((x / STACK_WIDTH) as i64).or_default();
            if let Some(lift) = STACK.get(*height) {
                canvas.marker(self.series, (x, y - 4.0 + lift), 4.0, palette::series(self.series).mix(0.75));
                *height += 1;
            }
        }
        let place = |value: Option<f64>| value.filter(|value| ruler.shows(*value)).map(|v| ruler.place(v));
        if let Some(x) = place(self.median) {
            median(canvas, (x, y - 4.0), 24.0);
        }
        if let Some(x) = place(self.predicted) {
            prediction(canvas, (x, y), 32.0);
        }
        if let Some(ends) = self.interval {
            interval(canvas, ends.map(|end| ruler.place(end)), y + 28.0);
        }
    }
}

fn median(canvas: &mut Canvas, (x, y): Xy, reach: f64) {
    canvas.line((x, y - reach), (x, y + reach), INK, 2.0);
}

fn prediction(canvas: &mut Canvas, (x, y): Xy, reach: f64) {
    canvas.dashes((x, y - reach), (x, y + reach), MUTED, 2.0);
}

fn interval(canvas: &mut Canvas, [from, to]: [f64; 2], y: f64) {
    canvas.line((from, y), (to, y), INK, 2.0);
    for x in [from, to] {
        canvas.line((x, y - 4.0), (x, y + 4.0), INK, 1.0);
    }
}
