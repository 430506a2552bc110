//! The library behind `fabscope`. It prints nothing and holds no unsafe code.
//!
//! The modules are layers, and each uses only lower ones; `docs/architecture.md` has their order.

pub mod analysis;
pub mod answer;
pub mod app;
pub mod base;
pub mod checks;
pub mod cluster;
pub mod formats;
pub mod messages;
pub mod model;
pub mod output;
pub mod survey;
pub mod sysfs;
