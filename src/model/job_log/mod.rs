//! What jobs' logs, and other pasted text, say about the network.

mod catalogue;

use serde::{Deserialize, Serialize};

pub(crate) use catalogue::{LogSymptom, Role};

/// The lines with one symptom and the same captures.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct LogEvent {
    /// The id of a symptom.
    pub symptom: String,
    /// The host that wrote it.
    pub host: Option<String>,
    /// A host name or an address.
    pub peer: Option<String>,
    pub device: Option<String>,
    /// An address of `host`.
    pub gid: Option<String>,
    /// The status of a work completion.
    pub status: Option<u32>,
    pub value: Option<String>,
    /// The first of these lines, and its number.
    pub text: String,
    pub line: u64,
    pub count: u64,
}

impl LogEvent {
    /// A symptom of a newer release counts as an unknown error.
    pub(crate) fn get_symptom(&self) -> &'static LogSymptom {
        LogSymptom::find(&self.symptom).or_else(|| LogSymptom::find("unknown")).expect("the catalogue has it")
    }
}

impl super::Run {
    /// Whether a job, and not only a shell, wrote some of the text that was read.
    pub(crate) fn has_job_log(&self) -> bool {
        self.log_events.iter().any(|event| event.get_symptom().role != Role::Paste)
    }

    pub(crate) fn list_log_events(&self, symptom: &str) -> impl Iterator<Item = &LogEvent> {
        self.log_events.iter().filter(move |event| event.symptom == symptom)
    }
}
