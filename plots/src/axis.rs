//! Scales, ticks and the frame around a chart.

use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;

use crate::canvas::{Canvas, LEFT, Pen, Xy};
use crate::palette::{GRID, INK, MUTED, RULE};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    Linear,
    FromZero,
    Log,
}

#[derive(Clone, Debug)]
pub struct Axis {
    /// With the unit.
    pub label: String,
    pub scale: Scale,
    /// In rising order; thinned where they would collide. If empty, round numbers are chosen.
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    pub fn new(label: impl Into<String>, scale: Scale) -> Self {
        Self { label: label.into(), scale, ticks: Vec::new() }
    }
}

/// An axis spans at least this share of its values, so that a small scatter looks small.
const LEAST_SPAN: f64 = 0.2;
/// Values are held within these, so that no arithmetic on them overflows.
const SMALLEST: f64 = 1e-9;
const LARGEST: f64 = 1e15;

/// An axis fitted to its values and to a stretch of the page.
pub(crate) struct Ruler<'a> {
    axis: &'a Axis,
    range: [f64; 2],
    pub pixels: [f64; 2],
}

impl<'a> Ruler<'a> {
    pub(crate) fn new(axis: &'a Axis, values: impl IntoIterator<Item = f64>, pixels: [f64; 2]) -> Self {
        let mut ruler = Self { axis, range: [0.0, 1.0], pixels };
        let along = values.into_iter().filter(|value| ruler.shows(*value)).map(|value| ruler.along(value));
        let extremes = along.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = extremes.unwrap_or((0.0, 1.0));
        let least = if axis.scale == Scale::Log { LEAST_SPAN } else { (high * LEAST_SPAN).max(SMALLEST) };
        let margin = ((high - low) * 0.04).max((least - (high - low)) / 2.0);
        ruler.range = match axis.scale {
            Scale::Linear => [(low - margin).max(0.0), high + margin],
            Scale::FromZero => [0.0, (high * 1.06).max(SMALLEST)],
            Scale::Log => [low - margin, high + margin],
        };
        ruler
    }

    pub(crate) fn shows(&self, value: f64) -> bool {
        value.is_finite() && if self.axis.scale == Scale::Log { value > 0.0 } else { value >= 0.0 }
    }

    fn along(&self, value: f64) -> f64 {
        if self.axis.scale == Scale::Log { value.clamp(SMALLEST, LARGEST).ln() } else { value.min(LARGEST) }
    }

    pub(crate) fn ends(&self) -> [f64; 2] {
        if self.axis.scale == Scale::Log { self.range.map(f64::exp) } else { self.range }
    }

    pub(crate) fn place(&self, value: f64) -> f64 {
        let share = (self.along(value) - self.range[0]) / (self.range[1] - self.range[0]);
        let share = if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) };
        self.pixels[0] + share * (self.pixels[1] - self.pixels[0])
    }

    fn ticks(&self) -> Vec<(f64, String)> {
        let [low, high] = self.ends();
        let mut ticks = self.axis.ticks.clone();
        if ticks.is_empty() {
            ticks = self.round_numbers().into_iter().map(|value| (value, plain(value))).collect();
        }
        ticks.retain(|(value, _)| (low..=high).contains(value));
        ticks
    }

    fn round_numbers(&self) -> Vec<f64> {
        let [low, high] = self.ends();
        if self.axis.scale != Scale::Log || high < low * 8.0 {
            return RangedCoordf64::from(low..high).key_points(9_usize);
        }
        let steps: &[f64] = if high < low * 3000.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let decades = low.log10().floor() as i32..=high.log10().ceil() as i32;
        decades.flat_map(|decade| steps.iter().map(move |step| step * 10_f64.powi(decade))).collect()
    }

    /// Every first, second or later tick: the most that leave each `room` pixels.
    fn ticks_apart(&self, room: f64) -> Vec<(f64, String)> {
        let ticks = self.ticks();
        let length = (self.pixels[1] - self.pixels[0]).abs();
        let stride = ((ticks.len().saturating_sub(1)) as f64 * room / (length * 0.92)).ceil().max(1.0);
        let mut last = f64::NEG_INFINITY;
        let placed =
            ticks.into_iter().step_by(stride as usize).map(|(value, name)| (self.place(value), name));
        let clear = placed.filter(|(at, _)| {
            let is_clear = (at - last).abs() >= room;
            last = if is_clear { *at } else { last };
            is_clear
        });
        clear.collect()
    }

    fn label(&self) -> String {
        let note =
            if self.axis.scale == Scale::Log && self.axis.ticks.is_empty() { ", log scale" } else { "" };
        let room = (self.pixels[1] - self.pixels[0]).abs();
        text::shorten(&format!("{}{note}", self.axis.label), text::BODY, room)
    }

    /// Draws it below a chart that lies between `top` and `bottom`, and moves the canvas on.
    pub(crate) fn draw_below(&self, canvas: &mut Canvas, top: f64, bottom: f64) {
        let room = text::widest(self.ticks().iter().map(|(_, name)| name.as_str()), text::BODY) + 12.0;
        for (x, name) in self.ticks_apart(room) {
            canvas.line((x, top), (x, bottom), GRID, 1.0);
            canvas.text(&name, (x, bottom + 15.0), Pen::new(text::BODY, MUTED).centered());
        }
        let [left, right] = self.pixels;
        canvas.line((left, bottom), (right, bottom), RULE, 1.0);
        canvas.text(
            &self.label(),
            ((left + right) / 2.0, bottom + 38.0),
            Pen::new(text::BODY, INK).centered(),
        );
        canvas.bottom = bottom + 52.0;
    }

    pub(crate) fn draw_beside(&self, canvas: &mut Canvas, left: f64, right: f64) {
        for (y, name) in self.ticks_apart(20.0) {
            canvas.line((left, y), (right, y), GRID, 1.0);
            canvas.text(&name, (left - 8.0, y), Pen::new(text::BODY, MUTED).right());
        }
        let [bottom, top] = self.pixels;
        canvas.line((left, top), (left, bottom), RULE, 1.0);
        let pen = Pen::new(text::BODY, INK).centered().upward();
        canvas.text(&self.label(), (LEFT + 6.0, (top + bottom) / 2.0), pen);
    }

    /// Where a chart must begin to leave this axis room on its left.
    pub(crate) fn gutter(&self) -> f64 {
        LEFT + 32.0 + text::widest(self.ticks().iter().map(|(_, name)| name.as_str()), text::BODY)
    }
}

/// Two rulers at right angles.
pub(crate) struct Frame<'a> {
    pub x: Ruler<'a>,
    pub y: Ruler<'a>,
}

impl Frame<'_> {
    pub(crate) fn draw(&self, canvas: &mut Canvas) {
        self.y.draw_beside(canvas, self.x.pixels[0], self.x.pixels[1]);
        self.x.draw_below(canvas, self.y.pixels[1], self.y.pixels[0]);
    }

    pub(crate) fn shows(&self, (x, y): Xy) -> bool {
        self.x.shows(x) && self.y.shows(y)
    }

    pub(crate) fn place(&self, (x, y): Xy) -> Xy {
        (self.x.place(x), self.y.place(y))
    }
}

fn plain(value: f64) -> String {
    format!("{value:.9}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tick_names(scale: Scale, values: [f64; 2]) -> Vec<String> {
        let axis = Axis::new("", scale);
        Ruler::new(&axis, values, [0.0, 800.0]).ticks().into_iter().map(|(_, name)| name).collect()
    }

    #[test]
    fn ticks_are_round_numbers() {
        assert_eq!(tick_names(Scale::FromZero, [20.0, 26.4]), ["0", "5", "10", "15", "20", "25"]);
        assert_eq!(tick_names(Scale::Log, [0.9, 60.0]), ["1", "2", "5", "10", "20", "50"]);
    }

    #[test]
    fn a_small_scatter_takes_a_small_part_of_the_axis() {
        let axis = Axis::new("", Scale::Linear);
        let ruler = Ruler::new(&axis, [99.5, 100.5], [0.0, 800.0]);
        assert!(ruler.place(100.5) - ruler.place(99.5) < 50.0);
    }
}
