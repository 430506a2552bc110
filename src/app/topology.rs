//! Where the switches come from.

use std::path::Path;

use anyhow::ensure;

use crate::formats::{FileError, Input, load_with_switches, read_topology};
use crate::model::{Argument, Run, Topology, TopologyConfig};
use crate::survey::Switches;

impl TopologyConfig {
    pub(super) fn files(&self) -> Vec<Input> {
        match self {
            Self::Files { files, .. } => files.iter().cloned().map(Input::from).collect(),
            Self::Automatic | Self::None => Vec::new(),
        }
    }

    /// For a live run: the switches in the files, with the notes on them. Without files it is empty.
    pub fn read(&self) -> Result<(Topology, Vec<String>), FileError> {
        read_topology(&self.files())
    }

    /// The files are read before any host is reached, so that a mistake in them costs no time.
    pub(super) fn for_live_run(&self) -> Result<Switches, FileError> {
        if *self == Self::Automatic {
            return Ok(Switches::Live);
        }
        self.read().map(|(topology, notes)| Switches::Given(topology, notes))
    }

    /// The options that would give these switches again. Standard input cannot be read twice.
    pub(super) fn arguments(&self) -> Vec<Argument> {
        let files = self
            .files()
            .into_iter()
            .filter(|file| file.path() != Path::new("-"))
            .map(|file| file.to_string());
        let values = files.chain((*self == Self::None).then(|| "none".to_owned()));
        values.filter_map(|value| Argument::with_value("topology", Some(value))).collect()
    }

    /// Reads results, and gives them these switches.
    pub(super) fn load(&self, inputs: &[Input]) -> anyhow::Result<Run> {
        let keeps_own = matches!(self, Self::Automatic | Self::Files { alone: false, .. });
        let run = load_with_switches(inputs, &self.files(), keeps_own)?;
        let is_bare =
            run.rows.is_empty() && run.runtimes.is_empty() && run.hosts.is_empty() && run.absent.is_empty();
        ensure!(
            !(is_bare && *self == Self::None && !inputs.is_empty()),
            "these files hold only switches, and --topology none leaves those out"
        );
        Ok(run)
    }
}
