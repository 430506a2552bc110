//! Boxes in levels and the lines between them, with numbered marks on what is at fault.

use plotters::style::RGBColor;

use crate::canvas::{Canvas, LEFT, Pen, RIGHT, Xy};
use crate::legend::{self, Key};
use crate::palette::{FAINT_RULE, FAULT, FAULT_FILL, INK, MUTED, PAPER, RULE, SOUND_FILL};
use crate::text;

#[derive(Clone, Debug, Default)]
pub struct Tree {
    /// From the bottom up.
    pub tiers: Vec<Tier>,
    pub branches: Vec<Branch>,
    /// What each mark means. They are numbered from 1.
    pub marks: Vec<String>,
    /// The legend's words for a sound, a faulty and a missing branch.
    pub legend: [String; 3],
}

#[derive(Clone, Debug, Default)]
pub struct Tier {
    pub name: String,
    /// From left to right. Up to ten are legible.
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub name: String,
    pub note: String,
    /// It stands for several, and is drawn as a stack.
    pub is_folded: bool,
    /// Places in `Tree::marks`.
    pub marks: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Branch {
    /// Each is a tier, and a place in it.
    pub ends: [(usize, usize); 2],
    pub state: BranchState,
    pub marks: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BranchState {
    Sound,
    Missing,
    Faulty,
}

const GUTTER: f64 = 26.0;
const WIDEST_BOX: f64 = 150.0;
const BOX_HEIGHT: f64 = 54.0;
const GAP: f64 = 96.0;
/// How high a branch within a tier rises.
const ARCH: f64 = 30.0;
const BADGE: f64 = 9.0;

#[derive(Clone, Copy)]
struct Frame {
    center: Xy,
    width: f64,
}

impl Tree {
    pub(crate) fn draw(&self, canvas: &mut Canvas) {
        let has = |state| self.branches.iter().any(|branch| branch.state == state);
        let keys = [
            (BranchState::Sound, Key::Own(|on, (x, y)| on.line((x - 13.0, y), (x + 13.0, y), RULE, 1.0))),
            (BranchState::Faulty, Key::Own(|on, (x, y)| on.line((x - 13.0, y), (x + 13.0, y), FAULT, 3.0))),
            (
                BranchState::Missing,
                Key::Own(|on, (x, y)| on.dashes((x - 13.0, y), (x + 13.0, y), FAULT, 3.0)),
            ),
        ];
        let used = keys.into_iter().zip(&self.legend).filter(|((state, _), _)| has(*state));
        legend::draw(canvas, used.map(|((_, key), words)| (key, words.as_str())));

        let is_on_top = |branch: &Branch| branch.ends.iter().all(|end| end.0 + 1 == self.tiers.len());
        let top = canvas.bottom + 16.0 + if self.branches.iter().any(is_on_top) { ARCH } else { 0.0 };
        let frames = self.frames(top);
        let badges = self.draw_branches(canvas, &frames);
        for (tier, frames) in self.tiers.iter().zip(&frames) {
            if let Some(Frame { center: (_, y), .. }) = frames.first() {
                let name = text::shorten(&tier.name, text::BODY, BOX_HEIGHT + 24.0);
                canvas.text(&name, (LEFT + 6.0, *y), Pen::new(text::BODY, MUTED).centered().upward());
            }
            tier.nodes.iter().zip(frames).for_each(|(node, frame)| node.draw(canvas, *frame));
        }
        badges.into_iter().for_each(|(at, marks)| badge(canvas, at, marks));
        canvas.bottom = top + (self.tiers.len() as f64 * (BOX_HEIGHT + GAP) - GAP).max(0.0) + 18.0;
        self.draw_marks(canvas);
    }

    fn frames(&self, top: f64) -> Vec<Vec<Frame>> {
        let of_tier = |(at, tier): (usize, &Tier)| {
            let y = top + (self.tiers.len() - 1 - at) as f64 * (BOX_HEIGHT + GAP) + BOX_HEIGHT / 2.0;
            let slot = (RIGHT - LEFT - GUTTER) / tier.nodes.len().max(1) as f64;
            let frame = |place: usize| Frame {
                center: ((LEFT + GUTTER + slot * (place as f64 + 0.5)).round(), y),
                width: (slot * 0.88).min(WIDEST_BOX).round(),
            };
            (0..tier.nodes.len()).map(frame).collect()
        };
        self.tiers.iter().enumerate().map(of_tier).collect()
    }

    /// Gives back where their marks go, since those lie over everything else.
    fn draw_branches(&self, canvas: &mut Canvas, frames: &[Vec<Frame>]) -> Vec<(Xy, &[usize])> {
        let mut branches: Vec<_> = self.branches.iter().collect();
        branches.sort_by_key(|branch| branch.state);
        // Many lines must stay a background to the few that matter.
        let sound = if branches.len() > 50 { FAINT_RULE } else { RULE };
        let mut badges: Vec<(Xy, &[usize])> = Vec::new();
        for branch in branches {
            let [Some(one), Some(other)] = branch.ends.map(|(tier, place)| frames.get(tier)?.get(place))
            else {
                continue;
            };
            let along = |share: f64| point_between(one.center, other.center, share);
            let steps = if one.center.1 == other.center.1 { 12 } else { 1 };
            let points: Vec<_> = (0..=steps).map(|step| along(f64::from(step) / f64::from(steps))).collect();
            match branch.state {
                BranchState::Sound => canvas.path(points, sound, 1.0),
                BranchState::Faulty => canvas.path(points, FAULT, 3.0),
                BranchState::Missing if steps == 1 => canvas.dashes(points[0], points[1], FAULT, 3.0),
                BranchState::Missing => {
                    points.as_chunks().0.iter().for_each(|&[from, to]| canvas.line(from, to, FAULT, 3.0))
                }
            }
            if !branch.marks.is_empty() {
                let is_free = |(x, y): &Xy| {
                    badges.iter().all(|((a, b), _)| (a - x).abs() > 36.0 || (b - y).abs() > 19.0)
                };
                let free = [0.5, 0.28, 0.72, 0.14, 0.86].map(along).into_iter().find(is_free);
                badges.push((free.unwrap_or(along(0.5)), &branch.marks));
            }
        }
        badges
    }

    fn draw_marks(&self, canvas: &mut Canvas) {
        for (at, words) in self.marks.iter().enumerate() {
            badge(canvas, (LEFT + 12.0, canvas.bottom + 10.0), &[at]);
            for line in text::wrap(words, text::BODY, RIGHT - LEFT - 32.0, 3) {
                canvas.text(&line, (LEFT + 32.0, canvas.bottom + 10.0), Pen::new(text::BODY, INK));
                canvas.bottom += 18.0;
            }
            canvas.bottom += 6.0;
        }
    }
}

/// On the way from the edge of one box to that of another.
fn point_between(one: Xy, other: Xy, share: f64) -> Xy {
    let (x, half) = (one.0 + (other.0 - one.0) * share, BOX_HEIGHT / 2.0);
    if one.1 == other.1 {
        return (x, one.1 - half - 4.0 * ARCH * share * (1.0 - share));
    }
    let inset = half.copysign(other.1 - one.1);
    (x, one.1 + inset + (other.1 - one.1 - 2.0 * inset) * share)
}

impl Node {
    fn draw(&self, canvas: &mut Canvas, Frame { center: (x, y), width }: Frame) {
        let (fill, edge): (RGBColor, _) =
            if self.marks.is_empty() { (SOUND_FILL, MUTED) } else { (FAULT_FILL, FAULT) };
        let (left, top, right, bottom) =
            (x - width / 2.0, y - BOX_HEIGHT / 2.0, x + width / 2.0, y + BOX_HEIGHT / 2.0);
        for shift in if self.is_folded { &[4.0, 2.0, 0.0][..] } else { &[0.0] } {
            canvas.rect((left + shift, top + shift), (right + shift, bottom + shift), fill);
            canvas.outline((left + shift, top + shift), (right + shift, bottom + shift), edge);
        }
        let room = width - 6.0;
        let size = if text::width(&self.name, text::BODY) <= room { text::BODY } else { 10.0 };
        let name =
            text::break_name(&self.name, size, room, 3).into_iter().map(|line| (line, Pen::new(size, INK)));
        let small = if text::width(&self.note, 10.0) <= room { 10.0 } else { 8.5 };
        let note = Some(text::shorten(&self.note, small, room)).filter(|note| !note.is_empty());
        let lines: Vec<_> = name.chain(note.map(|note| (note, Pen::new(small, MUTED)))).collect();
        for (at, (line, pen)) in lines.iter().enumerate() {
            let down = (at as f64 - (lines.len() - 1) as f64 / 2.0) * (size + 2.0);
            canvas.text(line, (x, y + down), pen.centered());
        }
        if !self.marks.is_empty() {
            badge(canvas, (right - 6.0, top - 3.0), &self.marks);
        }
    }
}

fn badge(canvas: &mut Canvas, (x, y): Xy, marks: &[usize]) {
    let numbers: Vec<_> = marks.iter().map(|mark| (mark + 1).to_string()).collect();
    let label = text::shorten(&numbers.join(","), text::SMALL, 40.0);
    let reach = ((text::width(&label, text::SMALL) - BADGE) / 2.0).max(0.0);
    canvas.rect((x - reach, y - BADGE), (x + reach, y + BADGE), FAULT);
    [x - reach, x + reach].into_iter().for_each(|x| canvas.marker(0, (x, y), BADGE, FAULT));
    canvas.text(&label, (x, y), Pen::new(text::SMALL, PAPER).centered());
}
