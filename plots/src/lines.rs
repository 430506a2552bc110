//! Lines with a band around each.

use plotters::style::{Color, RGBColor};

use crate::axis::{Axis, Frame, Ruler};
use crate::canvas::{Canvas, RIGHT};
use crate::legend::{self, Key};
use crate::palette::{self, MUTED};

#[derive(Clone, Debug)]
pub struct Lines {
    pub x: Axis,
    pub y: Axis,
    pub lines: Vec<Line>,
    pub levels: Vec<Level>,
}

#[derive(Clone, Debug)]
pub struct Line {
    pub name: String,
    /// In rising order of x.
    pub points: Vec<Point>,
    /// Marked in a lane above the chart, so that a failure is never read as a low value.
    pub failed_at: Vec<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    pub band: Option<[f64; 2]>,
}

/// A dashed line across the chart, such as a limit.
#[derive(Clone, Debug)]
pub struct Level {
    pub name: String,
    pub value: f64,
    /// The place of the line that it belongs to, whose colour it takes.
    pub line: Option<usize>,
}

impl Level {
    fn color(&self) -> RGBColor {
        self.line.map_or(MUTED, palette::series)
    }
}

const HEIGHT: f64 = 380.0;
const LANE: f64 = 14.0;

impl Lines {
    pub(crate) fn draw(&self, canvas: &mut Canvas) {
        let failing: Vec<_> =
            self.lines.iter().enumerate().filter(|(_, line)| !line.failed_at.is_empty()).collect();
        let lanes_top = canvas.bottom;
        let frame = self.frame(lanes_top + LANE * failing.len() as f64);
        frame.draw(canvas);
        for level in self.levels.iter().filter(|level| frame.y.shows(level.value)) {
            let y = frame.y.place(level.value);
            canvas.dashes((frame.x.pixels[0], y), (frame.x.pixels[1], y), level.color(), 1.0);
        }
        for (series, line) in self.lines.iter().enumerate() {
            line.draw_band(canvas, &frame, series);
        }
        for (series, line) in self.lines.iter().enumerate() {
            line.draw(canvas, &frame, series);
        }
        for (lane, (series, line)) in failing.iter().enumerate() {
            for x in line.failed_at.iter().filter(|x| frame.x.shows(**x)) {
                let y = lanes_top + LANE * lane as f64 + 4.0;
                canvas.cross((frame.x.place(*x), y), 4.0, palette::series(*series));
            }
        }
        let lines =
            self.lines.iter().enumerate().map(|(series, line)| (Key::Line(series), line.name.as_str()));
        let levels = self.levels.iter().map(|level| (Key::Dashes(level.color()), level.name.as_str()));
        let failures = (!failing.is_empty()).then_some((Key::Cross, "failures (above the chart)"));
        legend::draw(canvas, lines.chain(levels).chain(failures));
    }

    fn frame(&self, top: f64) -> Frame<'_> {
        let points = || self.lines.iter().flat_map(|line| &line.points);
        let ys = points().flat_map(|point| point.band.into_iter().flatten().chain([point.y]));
        let y =
            Ruler::new(&self.y, ys.chain(self.levels.iter().map(|level| level.value)), [top + HEIGHT, top]);
        let failures = self.lines.iter().flat_map(|line| line.failed_at.iter().copied());
        let x = Ruler::new(&self.x, points().map(|point| point.x).chain(failures), [y.gutter(), RIGHT - 8.0]);
        Frame { x, y }
    }
}

impl Line {
    fn shown(&self, frame: &Frame) -> Vec<Point> {
        self.points.iter().copied().filter(|point| frame.shows((point.x, point.y))).collect()
    }

    fn draw_band(&self, canvas: &mut Canvas, frame: &Frame, series: usize) {
        let points = self.shown(frame);
        let edge = |side: usize| points.iter().filter_map(move |p| Some(frame.place((p.x, p.band?[side]))));
        let outline: Vec<_> = edge(0).chain(edge(1).rev()).collect();
        let color = palette::series(series).mix(0.18);
        match outline[..] {
            [] => {}
            [low, high] => canvas.rect((high.0 - 6.0, high.1), (low.0 + 6.0, low.1), color),
            _ => canvas.polygon(outline, color),
        }
    }

    fn draw(&self, canvas: &mut Canvas, frame: &Frame, series: usize) {
        let placed: Vec<_> = self.shown(frame).iter().map(|point| frame.place((point.x, point.y))).collect();
        canvas.path(placed.clone(), palette::series(series), 2.0);
        for at in placed {
            canvas.marker(series, at, 4.0, palette::series(series));
        }
    }
}
