//! A file for each subcommand.

pub mod agent;
pub mod alltoall;
pub mod bisection;
pub mod bw;
pub mod check;
pub mod completions;
pub mod connrate;
pub mod diagnose;
pub mod diff;
pub mod import;
pub mod latency;
pub mod pingpong;
pub mod plot;
pub mod report;
pub mod serve;
pub mod watch;
