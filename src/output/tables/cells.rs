//! Cells that several tables share.

use super::{Cell, Tone};
use crate::analysis::Verdict;
use crate::base::units::{Bytes, Metric, three_digits};
use crate::model::UNKNOWN_CLASS;

pub(super) fn class_pair([a, b]: [&str; 2]) -> String {
    if [a, b] == [UNKNOWN_CLASS; 2] { "any hosts".to_owned() } else { format!("{a} – {b}") }
}

pub(super) fn figure(value: Option<f64>) -> Cell {
    value.map(three_digits).into()
}

pub(super) fn size(size: Option<Bytes>) -> Cell {
    size.map(|size| size.to_string()).into()
}

/// With the sign of the figure's own change, so that less bandwidth is never shown with a plus.
fn signed(metric: Metric, worse_pct: f64) -> String {
    let percent = if metric.lower_is_better() { worse_pct } else { -worse_pct };
    match percent.abs() {
        ..0.05 => "0.0".to_owned(),
        ..99.95 => format!("{percent:+.1}"),
        _ => format!("{percent:+.0}"),
    }
}

pub(super) fn interval(metric: Metric, worse_pct: Option<[f64; 2]>) -> Cell {
    // An interval that holds zero reads from minus to plus.
    let in_order = |[least, most]: [f64; 2]| {
        if least < 0.0 && !metric.lower_is_better() { [most, least] } else { [least, most] }
    };
    worse_pct
        .map(in_order)
        .map(|[from, to]| format!("{} to {}", signed(metric, from), signed(metric, to)))
        .into()
}

/// Only a difference that the test upholds is highlighted.
pub(super) fn effect(metric: Metric, worse_pct: Option<f64>, verdict: Verdict) -> Cell {
    let tone = if verdict == Verdict::Worse { Tone::Warning } else { Tone::Plain };
    worse_pct.map(|percent| Cell::toned(format!("{}%", signed(metric, percent)), tone)).into()
}
