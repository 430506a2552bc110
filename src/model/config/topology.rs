//! The source of the switch topology.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The value of `--topology`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TopologyConfig {
    /// The topology that a live run discovers, or that was saved with the results.
    #[default]
    Automatic,
    None,
    /// `files` are added to the saved topology, or replace it if `alone` is set.
    Files {
        files: Vec<InputFile>,
        alone: bool,
    },
}

impl TopologyConfig {
    /// The value `none` disables other sources. A file of that name can be given as `./none`.
    pub fn from_files(values: Vec<InputFile>) -> Self {
        let (disabling, files): (Vec<_>, Vec<_>) =
            values.into_iter().partition(|file| file.path == Path::new("none"));
        match (files.is_empty(), !disabling.is_empty()) {
            (true, false) => Self::Automatic,
            (true, true) => Self::None,
            (false, alone) => Self::Files { files, alone },
        }
    }
}

/// A path, with the labels of the `A:B=FILE` syntax.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputFile {
    pub path: PathBuf,
    pub labels: Option<[String; 2]>,
}
