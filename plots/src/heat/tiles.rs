//! Many rows of a few cells each, coloured like a heat map and set in panels side by side.

use super::key::{Key, Reference};
use super::{Cell, KEY_WIDTH, annotate, ink};
use crate::canvas::{Canvas, LEFT, Pen, RIGHT, Xy};
use crate::palette::{GRID, INK, MUTED};
use crate::text::{self, BODY, SMALL};

#[derive(Clone, Debug, Default)]
pub struct Tiles {
    pub columns: Vec<String>,
    pub rows: Vec<TileRow>,
    pub lower_is_better: bool,
    /// With the unit.
    pub value_label: String,
    /// What a frame around a cell means.
    pub frame_label: String,
    /// Under the key.
    pub note: String,
}

#[derive(Clone, Debug, Default)]
pub struct TileRow {
    pub name: String,
    /// Column and content. Of several in one column the worst is shown, and of none that it was not measured.
    pub cells: Vec<(usize, Cell)>,
    /// The columns whose cells get a frame.
    pub framed: Vec<usize>,
}

const ROOM: f64 = RIGHT - KEY_WIDTH - LEFT;
const GAP: f64 = 12.0;
const MOST_NAME_ROOM: f64 = 150.0;
const WIDEST_CELL: f64 = 76.0;
const NARROWEST_CELL: f64 = 12.0;
/// A longer panel is continued beside itself, if there is room.
const ROWS_OF_A_PANEL: usize = 20;

/// The sizes that all panels share.
struct Panel {
    rows: usize,
    names: f64,
    cell: Xy,
    width: f64,
}

impl Tiles {
    pub(crate) fn draw(&self, canvas: &mut Canvas) {
        let all = self.rows.iter().flat_map(|row| &row.cells).map(|(_, cell)| *cell);
        let reference = Reference::of(all, self.lower_is_better);
        let shown: Vec<_> = self.rows.iter().map(|row| self.cells_of(row, &reference)).collect();
        let panel = self.panel();
        let heads: Vec<_> = self.columns.iter().map(|name| text::shorten(name, SMALL, WIDEST_CELL)).collect();
        let widest = text::widest(heads.iter().map(String::as_str), SMALL);
        let is_level = widest + 4.0 <= panel.cell.0;
        let top = canvas.bottom + if is_level { 20.0 } else { widest + 8.0 }.max(20.0);

        let mut right = LEFT;
        for (rows, shown) in self.rows.chunks(panel.rows).zip(shown.chunks(panel.rows)) {
            let left = right + panel.names;
            for (column, head) in heads.iter().enumerate() {
                let x = left + panel.cell.0 * (column as f64 + 0.5);
                match is_level {
                    true => canvas.text(head, (x, top - 12.0), ink(SMALL).centered()),
                    false => canvas.text(head, (x, top - 5.0), ink(SMALL).upward()),
                }
            }
            panel.draw(canvas, rows, shown, &reference, (left, top));
            right += panel.width + GAP;
        }
        let key = Key {
            label: &self.value_label,
            reference: &reference,
            shown: shown.concat(),
            frame: self.rows.iter().any(|row| !row.framed.is_empty()).then_some(&self.frame_label),
            note: self.note.clone(),
        };
        canvas.bottom =
            key.draw(canvas, (right + GAP, top)).max(top + panel.cell.1 * panel.rows as f64 + 4.0);
    }

    fn cells_of(&self, row: &TileRow, reference: &Reference) -> Vec<Option<Cell>> {
        let mut cells = vec![None; self.columns.len()];
        for (column, cell) in row.cells.iter().filter(|(column, _)| *column < self.columns.len()) {
            reference.keep_worse(&mut cells[*column], *cell);
        }
        cells
    }

    fn panel(&self) -> Panel {
        let names =
            text::widest(self.rows.iter().map(|row| row.name.as_str()), SMALL).min(MOST_NAME_ROOM) + 8.0;
        let columns = self.columns.len().max(1) as f64;
        let most = (ROOM / (names + NARROWEST_CELL * columns + GAP)) as usize;
        let panels = self.rows.len().div_ceil(ROWS_OF_A_PANEL).min(most).max(1);
        let rows = self.rows.len().div_ceil(panels).max(1);
        // Whole pixels, or the cells of an SVG would differ in size.
        let width = ((ROOM / panels as f64 - GAP - names) / columns).min(WIDEST_CELL).floor();
        let height = (400.0 / rows as f64).clamp(13.0, 36.0).floor();
        Panel { rows, names, cell: (width, height), width: names + width * columns }
    }
}

impl Panel {
    fn draw(
        &self,
        canvas: &mut Canvas,
        rows: &[TileRow],
        shown: &[Vec<Option<Cell>>],
        reference: &Reference,
        (left, top): Xy,
    ) {
        let (width, height) = self.cell;
        let corner = |row: usize, column: usize| (left + width * column as f64, top + height * row as f64);
        let columns = shown.first().map_or(0, Vec::len);
        let size = if width >= 50.0 && height >= 20.0 { BODY } else { 10.0 };
        for (at, (row, cells)) in rows.iter().zip(shown).enumerate() {
            let pen = Pen::new(SMALL, if row.framed.is_empty() { MUTED } else { INK }).right();
            let middle = corner(at, 0).1 + height / 2.0;
            canvas.text(&text::shorten(&row.name, SMALL, self.names - 8.0), (left - 6.0, middle), pen);
            for (column, cell) in
                cells.iter().enumerate().filter_map(|(column, cell)| Some((column, (*cell)?)))
            {
                canvas.rect(corner(at, column), corner(at + 1, column + 1), reference.color(cell));
                let center = (corner(at, column).0 + width / 2.0, middle);
                annotate(canvas, cell, reference, center, width.min(height), (width >= 34.0).then_some(size));
            }
        }
        (1..rows.len()).for_each(|row| canvas.line(corner(row, 0), corner(row, columns), GRID, 1.0));
        (1..columns).for_each(|column| canvas.line(corner(0, column), corner(rows.len(), column), GRID, 1.0));
        canvas.outline(corner(0, 0), corner(rows.len(), columns), MUTED);
        for (at, row) in rows.iter().enumerate() {
            for column in row.framed.iter().filter(|column| **column < columns) {
                frame(canvas, corner(at, *column), corner(at + 1, column + 1));
            }
        }
    }
}

pub(super) fn frame(canvas: &mut Canvas, (left, top): Xy, (right, bottom): Xy) {
    canvas.outline((left, top), (right, bottom), INK);
    canvas.outline((left + 1.0, top + 1.0), (right - 1.0, bottom - 1.0), INK);
}
