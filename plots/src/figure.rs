//! A chart with the words that let it stand alone.

use crate::canvas::{Canvas, LEFT, Pen, RIGHT};
use crate::palette::{GRID, INK, MUTED, NOTICE};
use crate::render::{self, Error, Format};
use crate::{Bars, HeatMap, Lines, Scatter, Strips, Tiles, Timeline, Tree, text};

#[derive(Clone, Debug)]
pub struct Figure {
    /// States the result.
    pub title: String,
    /// Says what is drawn.
    pub subtitle: String,
    /// What a reader must not miss, on a banner above the title.
    pub notice: Option<String>,
    pub footer: String,
    pub chart: Chart,
}

#[derive(Clone, Debug)]
pub enum Chart {
    HeatMap(HeatMap),
    Lines(Lines),
    Strips(Strips),
    Bars(Bars),
    Scatter(Scatter),
    Tree(Tree),
    Tiles(Tiles),
    Timeline(Timeline),
}

impl Figure {
    pub fn svg(&self) -> Result<String, Error> {
        render::svg(&self.lay_out())
    }

    pub fn encode(&self, format: Format) -> Result<Vec<u8>, Error> {
        match format {
            Format::Png => render::png(&self.lay_out()),
            Format::Svg => self.svg().map(String::into_bytes),
        }
    }

    pub(crate) fn lay_out(&self) -> Canvas {
        let mut canvas = Canvas { bottom: 18.0, ..Canvas::default() };
        if let Some(notice) = &self.notice {
            canvas.rect((LEFT, 14.0), (RIGHT, 38.0), NOTICE);
            let notice = text::shorten(notice, text::BODY, RIGHT - LEFT - 16.0);
            canvas.text(&notice, (LEFT + 8.0, 26.0), Pen::new(text::BODY, INK));
            canvas.bottom = 46.0;
        }
        canvas.paragraph(&self.title, Pen::new(text::TITLE, INK), 3);
        canvas.bottom += 2.0;
        canvas.paragraph(&self.subtitle, Pen::new(text::BODY, MUTED), 4);
        canvas.bottom += 14.0;
        match &self.chart {
            Chart::HeatMap(chart) => chart.draw(&mut canvas),
            Chart::Lines(chart) => chart.draw(&mut canvas),
            Chart::Strips(chart) => chart.draw(&mut canvas),
            Chart::Bars(chart) => chart.draw(&mut canvas),
            Chart::Scatter(chart) => chart.draw(&mut canvas),
            Chart::Timeline(chart) => chart.draw(&mut canvas),
            Chart::Tree(chart) => chart.draw(&mut canvas),
            Chart::Tiles(chart) => chart.draw(&mut canvas),
        }
        canvas.line((LEFT, canvas.bottom + 10.0), (RIGHT, canvas.bottom + 10.0), GRID, 1.0);
        canvas.bottom += 16.0;
        canvas.paragraph(&self.footer, Pen::new(text::SMALL, MUTED), 2);
        canvas.bottom += 10.0;
        canvas
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::canvas::{Shape, WIDTH};
    use crate::{
        Axis, Bar, Branch, BranchState, Cell, Cloud, Level, Line, Member, Node, Point, Scale, Strip, Tier,
        TileRow,
    };

    /// One chart of each kind, all with this name wherever there is text and with these values.
    fn figures(name: &str, values: &[f64], scale: Scale) -> [Figure; 7] {
        let name = || name.to_owned();
        let axis = || Axis::new(name(), scale);
        let each = || values.iter().copied();
        let member = Member { name: name(), group: name(), flagged: true };
        let node = Node { name: name(), note: name(), is_folded: true, marks: vec![0] };
        let charts = [
            Chart::HeatMap(HeatMap {
                members: vec![member; values.len()],
                cells: each().enumerate().map(|(row, value)| (row, 0, Cell::Value(value))).collect(),
                lower_is_better: true,
                value_label: name(),
                row_label: name(),
                column_label: name(),
            }),
            Chart::Tiles(Tiles {
                columns: vec![name(); values.len()],
                rows: each()
                    .map(|value| TileRow {
                        name: name(),
                        cells: vec![
                            (0, Cell::Against { value, expected: 2.0 }),
                            (1, Cell::Failed),
                            (9, Cell::Failed),
                        ],
                        framed: vec![0, 9],
                    })
                    .collect(),
                lower_is_better: false,
                value_label: name(),
                frame_label: name(),
                note: name(),
            }),
            Chart::Lines(Lines {
                x: axis(),
                y: axis(),
                lines: vec![Line {
                    name: name(),
                    points: each().map(|v| Point { x: v, y: v, band: Some([v, v]) }).collect(),
                    failed_at: values.to_vec(),
                }],
                levels: each().map(|value| Level { name: name(), value, line: None }).collect(),
            }),
            Chart::Strips(Strips {
                axis: axis(),
                strips: vec![Strip {
                    name: name(),
                    note: name(),
                    values: values.to_vec(),
                    median: values.first().copied(),
                    predicted: values.last().copied(),
                    interval: values.first().map(|low| [*low; 2]),
                    ..Strip::default()
                }],
                predicted_label: name(),
                interval_label: name(),
            }),
            Chart::Bars(Bars {
                axis_label: name(),
                parts: vec![name(); values.len()],
                bars: vec![Bar { name: name(), note: name(), parts: values.to_vec() }],
            }),
            Chart::Scatter(Scatter {
                x_label: name(),
                y_label: name(),
                scale,
                tolerance: 0.1,
                clouds: vec![Cloud { name: name(), points: each().map(|v| (v, v)).collect() }],
            }),
            Chart::Tree(Tree {
                tiers: vec![Tier { name: name(), nodes: vec![node; values.len()] }; 2],
                branches: vec![
                    Branch { ends: [(0, 0), (1, 1)], state: BranchState::Missing, marks: vec![0] },
                    Branch { ends: [(1, 0), (1, 1)], state: BranchState::Faulty, marks: vec![0; 30] },
                ],
                marks: vec![name()],
                legend: [name(), name(), name()],
            }),
        ];
        charts.map(|chart| Figure {
            title: name(),
            subtitle: name(),
            notice: Some(name()),
            footer: name(),
            chart,
        })
    }

    #[test]
    fn hostile_text_stays_text() {
        for figure in figures("<script>&\u{1b}\0\u{202e}", &[1.0, 2.0], Scale::Linear) {
            let svg = figure.svg().unwrap();
            assert!(svg.contains("&lt;script&gt;&amp;\u{fffd}"));
            assert!(!svg.contains("<script") && !svg.contains(['\u{1b}', '\0', '\u{202e}']));
        }
    }

    #[test]
    fn odd_values_and_long_names_stay_on_the_page() {
        let odd: [&[f64]; 6] = [
            &[],
            &[0.0],
            &[5.0, 5.0],
            &[f64::NAN, f64::INFINITY, -1.0, 2.0],
            &[f64::MIN_POSITIVE, f64::MAX],
            &[1.0, 1.0 + f64::EPSILON],
        ];
        let name = "long".repeat(60);
        for (values, scale) in
            odd.iter().flat_map(|v| [Scale::Linear, Scale::FromZero, Scale::Log].map(|s| (v, s)))
        {
            for canvas in figures(&name, values, scale).iter().map(Figure::lay_out) {
                let points = canvas.shapes.iter().flat_map(|shape| match shape {
                    Shape::Rect { corners, .. } => corners.to_vec(),
                    Shape::Path { points, .. } | Shape::Polygon { points, .. } => points.clone(),
                    Shape::Disc { center: at, .. } | Shape::Text { at, .. } => vec![*at],
                });
                for (x, y) in points {
                    let on_page = (0.0..=WIDTH).contains(&x) && (0.0..=canvas.bottom).contains(&y);
                    assert!(on_page, "({x}, {y}) from {values:?} on {scale:?}");
                }
            }
        }
    }

    #[test]
    fn every_chart_makes_a_png_with_ink_on_it() {
        for figure in figures("name", &[1.0, 1.0, 2.0], Scale::Log) {
            let file = figure.encode(Format::Png).unwrap();
            let mut reader = png::Decoder::new(std::io::Cursor::new(file)).read_info().unwrap();
            let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
            assert_eq!(reader.next_frame(&mut pixels).unwrap().width, 1440);
            assert!(pixels.chunks(3).any(|pixel| pixel == [INK.0, INK.1, INK.2]));
        }
    }
}
