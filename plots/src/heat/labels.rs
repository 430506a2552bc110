//! The names around a heat map: all of them where they fit, else the flagged ones and then a regular few.

use super::grid::Grid;
use super::{Area, HeatMap, ink};
use crate::canvas::{Canvas, LEFT, Pen};
use crate::palette::{INK, MUTED};
use crate::text;

const NAME_ROOM: f64 = 190.0;
const LINE: f64 = 11.0;
/// Among more members than this, flagged neighbours share a label.
const NAMED_ONE_BY_ONE: usize = 48;
const FLAG: &str = "▶ ";

struct Label {
    block: usize,
    text: String,
    flagged: bool,
}

/// Where the matrix must begin to leave room for the row names.
pub(super) fn gutter(map: &HeatMap) -> f64 {
    let longest = map.members.iter().map(|member| member.name.as_str()).max_by_key(|name| name.len());
    let flag = match map.members.iter().filter(|member| member.flagged).count() {
        0 => 6.0,
        2.. if map.members.len() > NAMED_ONE_BY_ONE => 80.0,
        _ => 20.0,
    };
    LEFT + 48.0 + (text::widest(longest, text::SMALL) + flag).min(NAME_ROOM)
}

/// Returns where they end.
pub(super) fn draw(canvas: &mut Canvas, map: &HeatMap, grid: &Grid, area: Area) -> f64 {
    let labels = choose(map, grid, area);
    let widest = text::widest(labels.iter().map(|label| label.text.as_str()), text::SMALL);
    let level = widest + 6.0 <= area.cell;
    let bottom = area.top + area.side;
    for label in &labels {
        let pen = Pen::new(text::SMALL, if label.flagged { INK } else { MUTED });
        let (x, y) = area.center(label.block, label.block);
        canvas.text(&label.text, (area.left - 6.0, y), pen.right());
        match level {
            true => canvas.text(&label.text, (x, bottom + 12.0), pen.centered()),
            false => canvas.text(&label.text, (x, bottom + 6.0), pen.right().upward()),
        }
    }
    draw_groups(canvas, map, grid, area);
    let (below, half) = (bottom + if level { 34.0 } else { widest + 22.0 }, area.side / 2.0);
    let [row, column] = [&map.row_label, &map.column_label].map(|l| text::shorten(l, text::BODY, area.side));
    canvas.text(&row, (LEFT + 6.0, area.top + half), ink(text::BODY).centered().upward());
    canvas.text(&column, (area.left + half, below), ink(text::BODY).centered());
    below + 10.0
}

fn draw_groups(canvas: &mut Canvas, map: &HeatMap, grid: &Grid, area: Area) {
    for group in &grid.groups {
        let members = &map.members[grid.blocks[group.start].start..grid.blocks[group.end - 1].end];
        let name = &members[0].group;
        let length = area.cell * group.len() as f64;
        let has_room = length >= 30.0 || text::width(name, 10.0) + 2.0 <= length;
        if !has_room || members.iter().any(|member| member.group != *name) {
            continue;
        }
        let size = if text::width(name, text::BODY) < length { text::BODY } else { 10.0 };
        let name = text::shorten(name, size, length - 2.0);
        let (left, top) = area.corner(group.start, group.start);
        canvas.text(&name, (left + length / 2.0, area.top - 12.0), ink(size).centered());
        canvas.text(&name, (LEFT + 28.0, top + length / 2.0), ink(size).centered().upward());
    }
}

fn choose(map: &HeatMap, grid: &Grid, area: Area) -> Vec<Label> {
    let apart = (LINE / area.cell).ceil() as usize;
    let shorten = |text: &str| text::shorten(text, text::SMALL, area.left - LEFT - 46.0);
    let mut chosen: Vec<Label> = Vec::new();
    for (block, names) in flagged(map, grid, apart) {
        let others = if names.len() > 1 { format!(" & {} more", names.len() - 1) } else { String::new() };
        chosen.push(Label { block, text: shorten(&format!("{FLAG}{}{others}", names[0])), flagged: true });
    }
    let clearance = if apart == 1 { 1 } else { 2 * apart };
    for (block, members) in grid.blocks.iter().enumerate() {
        if chosen.iter().all(|other| other.block.abs_diff(block) >= clearance) {
            chosen.push(Label { block, text: shorten(&map.members[members.start].name), flagged: false });
        }
    }
    chosen
}

/// The flagged names by block. Those too near the one before are counted with it.
fn flagged<'a>(map: &'a HeatMap, grid: &Grid, apart: usize) -> Vec<(usize, Vec<&'a str>)> {
    let mut found: Vec<(usize, Vec<&str>)> = Vec::new();
    for (block, members) in grid.blocks.iter().enumerate() {
        for member in map.members[members.clone()].iter().filter(|member| member.flagged) {
            match found.last_mut() {
                Some((last, names)) if block - *last < apart => names.push(&member.name),
                _ => found.push((block, vec![&member.name])),
            }
        }
    }
    found
}
