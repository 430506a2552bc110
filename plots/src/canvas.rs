//! A picture as a list of shapes, in the pixels of its SVG.

use plotters::style::text_anchor::HPos;
use plotters::style::{Color, RGBAColor, RGBColor};

use crate::text;

pub(crate) const WIDTH: f64 = 960.0;
pub(crate) const LEFT: f64 = 24.0;
pub(crate) const RIGHT: f64 = WIDTH - LEFT;

pub(crate) type Xy = (f64, f64);

pub(crate) enum Shape {
    Rect { corners: [Xy; 2], color: RGBAColor },
    Path { points: Vec<Xy>, color: RGBAColor, width: f64 },
    Polygon { points: Vec<Xy>, color: RGBAColor },
    Disc { center: Xy, radius: f64, color: RGBAColor },
    Text { text: String, at: Xy, pen: Pen },
}

/// How text is set. Its position is halfway up the capitals.
#[derive(Clone, Copy)]
pub(crate) struct Pen {
    pub size: f64,
    pub color: RGBColor,
    pub align: HPos,
    pub upward: bool,
}

impl Pen {
    pub(crate) fn new(size: f64, color: RGBColor) -> Self {
        Self { size, color, align: HPos::Left, upward: false }
    }

    pub(crate) fn centered(self) -> Self {
        Self { align: HPos::Center, ..self }
    }

    pub(crate) fn right(self) -> Self {
        Self { align: HPos::Right, ..self }
    }

    pub(crate) fn upward(self) -> Self {
        Self { upward: true, ..self }
    }
}

/// Filled from the top down: each part draws below `bottom` and then moves it.
#[derive(Default)]
pub(crate) struct Canvas {
    pub shapes: Vec<Shape>,
    pub bottom: f64,
}

impl Canvas {
    pub(crate) fn rect(&mut self, top_left: Xy, bottom_right: Xy, color: impl Color) {
        self.shapes.push(Shape::Rect { corners: [top_left, bottom_right], color: color.to_rgba() });
    }

    pub(crate) fn outline(&mut self, (left, top): Xy, (right, bottom): Xy, color: impl Color) {
        self.path(vec![(left, top), (right, top), (right, bottom), (left, bottom), (left, top)], color, 1.0);
    }

    pub(crate) fn path(&mut self, points: Vec<Xy>, color: impl Color, width: f64) {
        self.shapes.push(Shape::Path { points, color: color.to_rgba(), width });
    }

    pub(crate) fn line(&mut self, from: Xy, to: Xy, color: impl Color, width: f64) {
        self.path(vec![from, to], color, width);
    }

    pub(crate) fn dashes(&mut self, from: Xy, to: Xy, color: RGBColor, width: f64) {
        let steps = 2 * ((to.0 - from.0).hypot(to.1 - from.1) / 10.0) as usize + 1;
        let at = |step: usize| {
            let share = step as f64 / steps as f64;
            (from.0 + (to.0 - from.0) * share, from.1 + (to.1 - from.1) * share)
        };
        for step in (0..steps).step_by(2) {
            self.line(at(step), at(step + 1), color, width);
        }
    }

    pub(crate) fn cross(&mut self, (x, y): Xy, reach: f64, color: RGBColor) {
        let width = if reach < 4.0 { 1.0 } else { 2.0 };
        self.line((x - reach, y - reach), (x + reach, y + reach), color, width);
        self.line((x - reach, y + reach), (x + reach, y - reach), color, width);
    }

    pub(crate) fn polygon(&mut self, points: Vec<Xy>, color: impl Color) {
        self.shapes.push(Shape::Polygon { points, color: color.to_rgba() });
    }

    /// Each series has a shape as well as a colour, so that it can be told apart in grey.
    pub(crate) fn marker(&mut self, series: usize, center: Xy, radius: f64, color: impl Color) {
        let corners: &[Xy] = match series % 5 {
            0 => return self.shapes.push(Shape::Disc { center, radius, color: color.to_rgba() }),
            1 => &[(0.0, -1.3), (1.3, 0.0), (0.0, 1.3), (-1.3, 0.0)],
            2 => &[(-0.9, -0.9), (0.9, -0.9), (0.9, 0.9), (-0.9, 0.9)],
            3 => &[(0.0, -1.3), (1.2, 0.9), (-1.2, 0.9)],
            _ => &[(0.0, 1.3), (1.2, -0.9), (-1.2, -0.9)],
        };
        let (x, y) = (center.0.round(), center.1.round());
        self.polygon(corners.iter().map(|(dx, dy)| (x + dx * radius, y + dy * radius)).collect(), color);
    }

    pub(crate) fn text(&mut self, text: &str, at: Xy, pen: Pen) {
        if !text.is_empty() {
            self.shapes.push(Shape::Text { text: text::printable(text), at, pen });
        }
    }

    pub(crate) fn paragraph(&mut self, text: &str, pen: Pen, most_lines: usize) {
        for line in text::wrap(text, pen.size, RIGHT - LEFT, most_lines) {
            self.text(&line, (LEFT, self.bottom + pen.size * 0.7), pen);
            self.bottom += pen.size * 1.4;
        }
    }
}
