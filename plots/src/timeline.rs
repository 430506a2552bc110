//! Figures over time, under a lane for each thing that went wrong.

use plotters::style::Color;

use crate::axis::{Axis, Frame, Ruler};
use crate::canvas::{Canvas, Pen, RIGHT};
use crate::legend::{self, Key};
use crate::palette::{self, FAULT, GRID, INK};
use crate::text;

#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub name: String,
    /// The line is broken between these. Each is in rising order of x.
    pub stretches: Vec<Vec<(f64, f64)>>,
}

#[derive(Clone, Debug)]
pub struct Timeline {
    pub x: Axis,
    pub y: Axis,
    /// The x at which it ends. It begins at 0.
    pub end: f64,
    pub traces: Vec<Trace>,
    /// Each with its name, and the x at which each of its spells begins and ends.
    pub lanes: Vec<(String, Vec<[f64; 2]>)>,
}

const HEIGHT: f64 = 280.0;
const LANE_BAR: f64 = 10.0;
/// The shortest spell must still be seen.
const LEAST_WIDTH: f64 = 2.0;

impl Timeline {
    pub fn new(x: Axis, y: Axis, end: f64) -> Self {
        Self { x, y, end, traces: Vec::new(), lanes: Vec::new() }
    }

    pub fn add_trace(&mut self, name: String, stretches: Vec<Vec<(f64, f64)>>) {
        self.traces.push(Trace { name, stretches });
    }

    pub(crate) fn draw(&self, canvas: &mut Canvas) {
        let (lane_height, lanes_top) = (text::BODY * 1.4 + LANE_BAR + 6.0, canvas.bottom);
        let top = lanes_top + lane_height * self.lanes.len() as f64 + 6.0;
        let points = self.traces.iter().flat_map(|trace| &trace.stretches).flatten();
        let y = Ruler::new(&self.y, points.map(|point| point.1), [top + HEIGHT, top]);
        let frame = Frame { x: Ruler::new(&self.x, [0.0, self.end], [y.gutter(), RIGHT - 24.0]), y };
        frame.draw(canvas);

        let [left, right] = [0.0, self.end].map(|x| frame.x.place(x));
        for (lane, (name, spells)) in self.lanes.iter().enumerate() {
            let bottom = lanes_top + lane_height * (lane + 1) as f64 - 6.0;
            let name = text::shorten(name, text::BODY, RIGHT - left);
            canvas.text(&name, (left, bottom - LANE_BAR - text::BODY * 0.7), Pen::new(text::BODY, INK));
            canvas.rect((left, bottom - LANE_BAR), (right, bottom), GRID);
            for [from, to] in spells.iter().map(|spell| spell.map(|x| frame.x.place(x))) {
                let to = to.max(from + LEAST_WIDTH);
                canvas.rect((from, bottom - LANE_BAR), (to, bottom), FAULT);
                canvas.rect((from, top), (to, top + HEIGHT), FAULT.mix(0.08));
            }
        }
        for (series, trace) in self.traces.iter().enumerate() {
            for stretch in &trace.stretches {
                let shown = stretch.iter().filter(|point| frame.shows(**point));
                match &Vec::from_iter(shown.map(|point| frame.place(*point)))[..] {
                    [] => {}
                    [only] => canvas.marker(0, *only, 2.0, palette::series(series)),
                    placed => canvas.path(placed.to_vec(), palette::series(series), 1.5),
                }
            }
        }
        let traces = self.traces.iter().enumerate();
        legend::draw(
            canvas,
            traces.map(|(series, trace)| (Key::Swatch(palette::series(series)), trace.name.as_str())),
        );
    }
}
