//! Charts from plain series, as PNG or SVG. Knows nothing of verbs or hosts.
//!
//! A chart lays itself out as a list of shapes, which plotters then draws in either format.

mod axis;
mod bars;
mod canvas;
mod caption;
mod figure;
mod heat;
mod legend;
mod lines;
mod palette;
mod render;
mod scatter;
mod strips;
mod text;
mod timeline;
mod tree;

pub use axis::{Axis, Scale};
pub use bars::{Bar, Bars};
pub use figure::{Chart, Figure};
pub use heat::{Cell, HeatMap, Member, TileRow, Tiles};
pub use lines::{Level, Line, Lines, Point};
pub use render::{Error, Format};
pub use scatter::{Cloud, Scatter};
pub use strips::{Strip, Strips};
pub use timeline::{Timeline, Trace};
pub use tree::{Branch, BranchState, Node, Tier, Tree};
