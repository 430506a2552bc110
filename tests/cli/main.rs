//! Tests of the binary that need no cluster. They are one crate, because each crate costs a link.

mod answer;
mod baseline;
mod cabling;
mod check;
mod completions;
mod diff;
mod findings;
mod gpus;
mod import;
mod layers;
mod rails;
mod reports;
mod saved;
mod simulate;
mod snapshots;
mod software;
mod steering;
mod support;
mod terminal;
mod times;
mod tmux;
mod topology;
mod unmeasured;
mod usage;
mod verdicts;
mod watch;
