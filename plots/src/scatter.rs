//! One value against another on the same scale, around the line where they are equal.

use std::collections::HashSet;

use plotters::style::Color;

use crate::axis::{Axis, Frame, Ruler, Scale};
use crate::canvas::{Canvas, RIGHT};
use crate::legend::{self, Key};
use crate::palette::{self, GRID, MUTED};

#[derive(Clone, Debug)]
pub struct Scatter {
    pub x_label: String,
    pub y_label: String,
    pub scale: Scale,
    /// The share by which y may differ from x and stay in the shaded band.
    pub tolerance: f64,
    pub clouds: Vec<Cloud>,
}

#[derive(Clone, Debug)]
pub struct Cloud {
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

const HEIGHT: f64 = 440.0;
/// Of a cloud's points within this many pixels, one is drawn.
const GRAIN: f64 = 4.0;

impl Scatter {
    pub(crate) fn draw(&self, canvas: &mut Canvas) {
        let axes = [&self.x_label, &self.y_label].map(|label| Axis::new(label, self.scale));
        let values = || self.clouds.iter().flat_map(|cloud| &cloud.points).flat_map(|(x, y)| [*x, *y]);
        let y = Ruler::new(&axes[1], values(), [canvas.bottom + HEIGHT, canvas.bottom]);
        let frame = Frame { x: Ruler::new(&axes[0], values(), [y.gutter(), RIGHT - 8.0]), y };
        self.draw_equality(canvas, &frame);
        frame.draw(canvas);
        for (series, cloud) in self.clouds.iter().enumerate() {
            let mut taken = HashSet::new();
            for (x, y) in cloud.points.iter().filter(|point| frame.shows(**point)).map(|p| frame.place(*p)) {
                if taken.insert(((x / GRAIN) as i64, (y / GRAIN) as i64)) {
                    canvas.marker(series, (x, y), 4.0, palette::series(series).mix(0.75));
                }
            }
        }
        let within = format!("within {:.0}%", self.tolerance * 100.0);
        let clouds =
            self.clouds.iter().enumerate().map(|(series, cloud)| (Key::Marker(series), &*cloud.name));
        legend::draw(canvas, clouds.chain([(Key::Dashes(MUTED), "no change"), (Key::Swatch(GRID), &within)]));
    }

    fn draw_equality(&self, canvas: &mut Canvas, frame: &Frame) {
        let [low, high] = frame.x.ends();
        let (above, below) = (1.0 + self.tolerance, 1.0 - self.tolerance);
        let band = [
            (low, low),
            (low, low * above),
            (high / above, high),
            (high, high),
            (high, high * below),
            (low / below, low),
        ];
        canvas.polygon(band.map(|corner| frame.place(corner)).to_vec(), GRID);
        canvas.dashes(frame.place((low, low)), frame.place((high, high)), MUTED, 1.0);
    }
}
