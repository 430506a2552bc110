//! What a heat map's colours mean.

use plotters::style::RGBColor;

use super::{Cell, FAILED, KEY_WIDTH, ink};
use crate::canvas::{Canvas, Pen, Xy};
use crate::palette::{self, HEAT, MUTED, PAPER, RULE, SHADES_PER_STOP};
use crate::text;

/// The value that colours are measured from, in cells that bring none of their own.
pub(super) struct Reference {
    value: Option<f64>,
    lower_is_better: bool,
}

impl Reference {
    /// A good value and not the best, which is luck; but near enough the top that a few fast cells set it.
    pub(super) fn of(cells: impl Iterator<Item = Cell>, lower_is_better: bool) -> Self {
        let value = |cell: Cell| match cell {
            Cell::Value(value) if cell.is_drawable() && value > 0.0 => Some(value),
            _ => None,
        };
        let mut values: Vec<f64> = cells.filter_map(value).collect();
        let from_best = values.len() / 20;
        let rank = if lower_is_better { from_best } else { values.len().saturating_sub(from_best + 1) };
        let value = (!values.is_empty()).then(|| *values.select_nth_unstable_by(rank, f64::total_cmp).1);
        Self { value, lower_is_better }
    }

    /// How many times worse it is than it should be.
    pub(super) fn ratio(&self, cell: Cell) -> f64 {
        let (value, reference) = match cell {
            Cell::Value(value) => (value, self.value.unwrap_or(value)),
            Cell::Against { value, expected } => (value, expected),
            Cell::Failed => return f64::INFINITY,
        };
        let ratio = if self.lower_is_better { value / reference } else { reference / value };
        if ratio.is_nan() { 1.0 } else { ratio.min(f64::MAX) }
    }

    /// Folded cells show their worst, because an average would hide the one that matters.
    pub(super) fn keep_worse(&self, shown: &mut Option<Cell>, cell: Cell) {
        if cell.is_drawable() && shown.is_none_or(|shown| self.ratio(cell) > self.ratio(shown)) {
            *shown = Some(cell);
        }
    }

    pub(super) fn color(&self, cell: Cell) -> RGBColor {
        if cell == Cell::Failed { FAILED } else { palette::shade(palette::shade_of(self.ratio(cell))) }
    }

    fn stop_label(&self, ratio: f64) -> String {
        let change = match ratio {
            1.0 if self.value.is_some() => "or better".to_owned(),
            1.0 => "as expected".to_owned(),
            2.0.. if self.lower_is_better => format!("{ratio} times as high"),
            _ if self.lower_is_better => format!("{:.0}% higher", (ratio - 1.0) * 100.0),
            _ => format!("{:.0}% less", (1.0 - 1.0 / ratio) * 100.0),
        };
        let value = self.value.map(|it| if self.lower_is_better { it * ratio } else { it / ratio });
        let label = value.map_or(change.clone(), |value| format!("{} ({change})", text::number(value)));
        text::shorten(&label, text::SMALL, TEXT_ROOM - 28.0)
    }
}

const TEXT_ROOM: f64 = KEY_WIDTH - 24.0;
const SHADE_HEIGHT: f64 = 8.0;
/// The key reaches at least this stop, to show how far a calm picture is from trouble.
const LEAST_STOPS: usize = 4;

pub(super) struct Key<'a> {
    pub label: &'a str,
    pub reference: &'a Reference,
    /// The cells that were drawn.
    pub shown: Vec<Option<Cell>>,
    /// What a framed cell means, if there is one.
    pub frame: Option<&'a str>,
    pub note: String,
}

impl Key<'_> {
    /// Returns where it ends.
    pub(super) fn draw(&self, canvas: &mut Canvas, (x, top): Xy) -> f64 {
        canvas.text(&text::shorten(self.label, text::BODY, TEXT_ROOM), (x, top - 12.0), ink(text::BODY));
        let mut y = self.draw_scale(canvas, (x, top + 8.0)) - 6.0;
        let mut entry = |canvas: &mut Canvas, meaning: &str| {
            y += 26.0;
            canvas.text(
                &text::shorten(meaning, text::SMALL, TEXT_ROOM - 28.0),
                (x + 28.0, y + 9.0),
                ink(text::SMALL),
            );
            [(x, y), (x + 18.0, y + 18.0)]
        };
        if self.shown.contains(&Some(Cell::Failed)) {
            let [from, to] = entry(canvas, "failed");
            canvas.rect(from, to, FAILED);
            canvas.cross((from.0 + 9.0, from.1 + 9.0), 4.0, PAPER);
        }
        if self.shown.contains(&None) {
            let [from, to] = entry(canvas, "not measured");
            canvas.outline(from, to, RULE);
        }
        if let Some(meaning) = self.frame {
            let [from, to] = entry(canvas, meaning);
            super::tiles::frame(canvas, from, to);
        }
        y += 26.0;
        for line in text::wrap(&self.note, text::SMALL, TEXT_ROOM, 4) {
            y += 15.0;
            canvas.text(&line, (x, y), Pen::new(text::SMALL, MUTED));
        }
        y + 8.0
    }

    fn draw_scale(&self, canvas: &mut Canvas, (x, top): Xy) -> f64 {
        let measured = self.shown.iter().flatten().filter(|cell| **cell != Cell::Failed);
        let Some(worst) = measured.map(|cell| palette::shade_of(self.reference.ratio(*cell))).max() else {
            return top;
        };
        let stops = (worst / SHADES_PER_STOP + 1).clamp(LEAST_STOPS, HEAT.len() - 1);
        let y = |shade: usize| top + SHADE_HEIGHT * shade as f64;
        for shade in 0..=stops * SHADES_PER_STOP {
            canvas.rect((x, y(shade)), (x + 18.0, y(shade + 1)), palette::shade(shade));
        }
        for (stop, (ratio, _)) in HEAT.iter().enumerate().take(stops + 1) {
            let y = y(stop * SHADES_PER_STOP);
            canvas.line((x + 18.0, y), (x + 23.0, y), MUTED, 1.0);
            canvas.text(&self.reference.stop_label(*ratio), (x + 28.0, y), ink(text::SMALL));
        }
        y(stops * SHADES_PER_STOP + 1)
    }
}
