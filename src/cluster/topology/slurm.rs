//! Slurm's view of the switches, as the coordinator's host has it.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use super::process;
use crate::formats::{read_text, topology};
use crate::model::Topology;

/// With its controller down, `scontrol` would retry for much longer.
const TIME_LIMIT: Duration = Duration::from_secs(3);
/// The last is where a node without files of its own keeps the controller's.
const FOLDERS: [&str; 3] = ["/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf"];

/// The controller's own view comes first, as a file may have been edited since it was loaded.
pub(in crate::cluster) fn slurm_topology() -> Topology {
    let parsed =
        |text: String| Some(topology::parse(&text, "Slurm").ok()?.0).filter(|found| !found.is_empty());
    // Slurm ignores topology.conf beside a topology.yaml, so it may be stale.
    let in_file = |directory: PathBuf| {
        parsed(
            read_text(&directory.join("topology.conf"))
                .ok()
                .filter(|_| !directory.join("topology.yaml").exists())?,
        )
    };
    let from_files = || match env::var_os("SLURM_CONF") {
        Some(file) => in_file(PathBuf::from(file).parent()?.to_owned()),
        None => FOLDERS.map(PathBuf::from).into_iter().find_map(in_file),
    };
    scontrol(&["show", "topology"]).and_then(parsed).or_else(from_files).unwrap_or_default()
}

pub(in crate::cluster) fn scontrol(words: &[&str]) -> Option<String> {
    let arguments: Vec<_> = words.iter().map(|word| word.to_string()).collect();
    let ended = process::run(&process::find("scontrol")?, &arguments, TIME_LIMIT, || false).ok()?;
    ended.status.success().then_some(ended.output)
}
