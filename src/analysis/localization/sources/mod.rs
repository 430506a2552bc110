//! One adapter for each source of observations.

pub mod counters;
pub mod failures;
pub mod load;
pub mod logs;
pub mod speed;
mod uplinks;
pub mod windows;
