//! A matrix of members against members, in groups.

mod grid;
mod key;
mod labels;
mod tiles;

use plotters::style::RGBColor;

use crate::canvas::{Canvas, Pen, Xy};
use crate::palette::{self, GRID, INK, MUTED, PAPER};
use crate::text;
use grid::Grid;
use key::{Key, Reference};
pub use tiles::{TileRow, Tiles};

#[derive(Clone, Debug)]
pub struct HeatMap {
    /// The rows, and also the columns. Members of a group stand together.
    pub members: Vec<Member>,
    /// Row, column and content. What is left out is shown as not measured.
    pub cells: Vec<(usize, usize, Cell)>,
    pub lower_is_better: bool,
    /// With the unit.
    pub value_label: String,
    pub row_label: String,
    pub column_label: String,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub group: String,
    /// Named even where there is no room to name every member.
    pub flagged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    /// Coloured against the best values of its chart.
    Value(f64),
    Failed,
    /// Coloured against what is expected of this very cell.
    Against {
        value: f64,
        expected: f64,
    },
}

impl Cell {
    pub fn value(self) -> Option<f64> {
        match self {
            Self::Value(value) | Self::Against { value, .. } => Some(value),
            Self::Failed => None,
        }
    }

    fn is_drawable(self) -> bool {
        self.value().is_none_or(|value| value.is_finite() && value >= 0.0)
    }
}

const LARGEST_SIDE: f64 = 456.0;
const LARGEST_CELL: f64 = 56.0;
const KEY_WIDTH: f64 = 190.0;
const FAILED: RGBColor = RGBColor(0, 0, 0);

/// Where the matrix lies on the page.
#[derive(Clone, Copy)]
struct Area {
    left: f64,
    top: f64,
    cell: f64,
    side: f64,
}

impl Area {
    fn corner(self, row: usize, column: usize) -> (f64, f64) {
        (self.left + self.cell * column as f64, self.top + self.cell * row as f64)
    }

    fn center(self, row: usize, column: usize) -> (f64, f64) {
        let (x, y) = self.corner(row, column);
        (x + self.cell / 2.0, y + self.cell / 2.0)
    }
}

impl HeatMap {
    pub(crate) fn draw(&self, canvas: &mut Canvas) {
        let reference = self.reference();
        let grid = Grid::of(self, &reference);
        let left = labels::gutter(self);
        let count = grid.blocks.len().max(1) as f64;
        let room = (crate::canvas::RIGHT - KEY_WIDTH - left).min(LARGEST_SIDE);
        // Whole pixels, or the cells of an SVG would differ in size.
        let cell = (room / count).min(LARGEST_CELL).floor();
        let area = Area { left, top: canvas.bottom + 20.0, cell, side: cell * count };

        paint(canvas, &grid, &reference, area);
        rule(canvas, &grid, area);
        annotate_all(canvas, &grid, &reference, area);
        let below_labels = labels::draw(canvas, self, &grid, area);
        let note = match grid.members_per_block() {
            1 => String::new(),
            width => format!("Each square shows the worst of up to {width} × {width} pairs."),
        };
        let shown = grid.rows().flatten().copied().collect();
        let key = Key { label: &self.value_label, reference: &reference, shown, frame: None, note };
        canvas.bottom = below_labels.max(key.draw(canvas, (left + area.side + 24.0, area.top)));
    }

    fn reference(&self) -> Reference {
        Reference::of(self.cells.iter().map(|(_, _, cell)| *cell), self.lower_is_better)
    }
}

fn paint(canvas: &mut Canvas, grid: &Grid, reference: &Reference, area: Area) {
    for (row, cells) in grid.rows().enumerate() {
        let colors: Vec<_> = cells.iter().map(|cell| cell.map(|cell| reference.color(cell))).collect();
        let mut column = 0;
        for run in colors.chunk_by(PartialEq::eq) {
            if let Some(color) = run[0] {
                canvas.rect(area.corner(row, column), area.corner(row + 1, column + run.len()), color);
            }
            column += run.len();
        }
    }
}

fn rule(canvas: &mut Canvas, grid: &Grid, area: Area) {
    let count = grid.blocks.len();
    let mut both_ways = |index: usize, color: RGBColor| {
        canvas.line(area.corner(index, 0), area.corner(index, count), color, 1.0);
        canvas.line(area.corner(0, index), area.corner(count, index), color, 1.0);
    };
    if area.cell >= 12.0 {
        (1..count).for_each(|index| both_ways(index, GRID));
    }
    grid.groups.iter().map(|group| group.start).chain([count]).for_each(|index| both_ways(index, MUTED));
}

fn annotate_all(canvas: &mut Canvas, grid: &Grid, reference: &Reference, area: Area) {
    let size = if area.cell >= 50.0 { text::BODY } else { 10.0 };
    let mut values = grid.rows().flatten().filter_map(|cell| (*cell)?.value());
    let figures_fit = values.all(|value| text::width(&text::number(value), size) + 4.0 <= area.cell);
    for (row, cells) in grid.rows().enumerate() {
        for (column, cell) in cells.iter().enumerate().filter_map(|(column, cell)| Some((column, (*cell)?))) {
            annotate(
                canvas,
                cell,
                reference,
                area.center(row, column),
                area.cell,
                figures_fit.then_some(size),
            );
        }
    }
}

/// Crosses a failed cell whose shorter `side` has room for that, and writes a figure in this `size`, if any.
fn annotate(canvas: &mut Canvas, cell: Cell, reference: &Reference, at: Xy, side: f64, size: Option<f64>) {
    match (cell.value(), size) {
        (None, _) if side >= 10.0 => canvas.cross(at, (side * 0.25).min(9.0), PAPER),
        (Some(value), Some(size)) => {
            canvas.text(
                &text::number(value),
                at,
                Pen::new(size, palette::ink_on(reference.color(cell))).centered(),
            );
        }
        _ => {}
    }
}

fn ink(size: f64) -> Pen {
    Pen::new(size, INK)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::canvas::Shape;
    use crate::{Chart, Figure};

    fn full(count: usize, cell: impl Fn(usize, usize) -> Cell) -> HeatMap {
        let member = |index| Member {
            name: format!("m{index:04}"),
            group: if index < count / 3 { "first" } else { "second" }.to_owned(),
            flagged: index == 617,
        };
        let pairs = (0..count).flat_map(|row| (0..count).map(move |column| (row, column)));
        HeatMap {
            members: (0..count).map(member).collect(),
            cells: pairs.map(|(row, column)| (row, column, cell(row, column))).collect(),
            lower_is_better: false,
            value_label: String::new(),
            row_label: String::new(),
            column_label: String::new(),
        }
    }

    fn scatter(row: usize, column: usize) -> Cell {
        Cell::Value(99.0 + ((row * 31 + column * 17) % 21) as f64 / 10.0)
    }

    #[test]
    fn small_scatter_stays_blue() {
        let map = full(12, scatter);
        let mut canvas = Canvas::default();
        let area = Area { left: 0.0, top: 0.0, cell: 10.0, side: 120.0 };
        paint(&mut canvas, &Grid::of(&map, &map.reference()), &map.reference(), area);
        assert!(!canvas.shapes.is_empty());
        assert!(
            canvas.shapes.iter().all(|shape| matches!(shape, Shape::Rect { color, .. } if color.2 > color.0))
        );
    }

    #[test]
    fn a_block_shows_its_worst_cell_and_holds_one_group() {
        let map = full(1000, |row, column| match (row, column) {
            (0, 1) => Cell::Value(10.0),
            (999, 1) => Cell::Failed,
            _ => Cell::Value(100.0),
        });
        let grid = Grid::of(&map, &map.reference());
        let first_column: Vec<_> = grid.rows().map(|row| row[0]).collect();
        assert_eq!(first_column[..2], [Some(Cell::Value(10.0)), Some(Cell::Value(100.0))]);
        assert_eq!(first_column.last(), Some(&Some(Cell::Failed)));
        assert!(grid.blocks.iter().any(|block| block.start == 333));
    }

    #[test]
    fn a_block_shows_the_cell_that_is_furthest_below_its_own_expectation() {
        let slow = Cell::Against { value: 200.0, expected: 400.0 };
        let map = full(200, |row, column| match (row, column) {
            (0, 1) => slow,
            _ => Cell::Against { value: 50.0, expected: 50.0 },
        });
        assert_eq!(Grid::of(&map, &map.reference()).rows().next().unwrap()[0], Some(slow));
    }

    #[test]
    fn a_thousand_members_make_a_small_file_that_names_the_flagged_one() {
        let chart = Chart::HeatMap(full(1000, scatter));
        let words = String::new;
        let figure = Figure { title: words(), subtitle: words(), notice: None, footer: words(), chart };
        let svg = figure.svg().unwrap();
        assert!(svg.len() < 300_000, "{} bytes", svg.len());
        assert!(svg.contains("m0617"));
    }
}
