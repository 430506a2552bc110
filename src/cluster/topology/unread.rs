//! Why a part of the topology could not be read, and how to supply it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Tool;
use super::process::MAX_OUTPUT_BYTES;
use crate::base::text::printable;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unread {
    pub tool: Tool,
    /// Where it was tried. `None` if no host could try.
    pub host: Option<String>,
    pub why: Why,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Why {
    Missing,
    /// No agent may open a UMAD device.
    NoAccess,
    /// In the tool's own words.
    Refused(String),
    TimedOut(Duration),
    TooLong,
    /// It ran, and told nothing of the switches, or not all.
    Incomplete,
    /// The run was interrupted, or the agent was lost.
    Stopped,
}

fn to_one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

impl Unread {
    /// `is_partial` where other rails, switches or sources did answer.
    pub(crate) fn note(&self, is_partial: bool) -> String {
        let (part, commands) = match self.tool {
            Tool::Perfquery => return self.describe_missing_data_counters(),
            Tool::Ibnetdiscover => ("cabling", "`(ibnetdiscover; dump_fts) >fabric.txt` as root on one host"),
            Tool::Ibroute => ("routes", "`(ibnetdiscover; dump_fts) >fabric.txt` as root on one host"),
            Tool::Ibqueryerrors => (
                "error counters",
                "`(ibnetdiscover; dump_fts; ibqueryerrors; sleep 60; ibqueryerrors) >fabric.txt` as root on one host",
            ),
            Tool::Lldpctl => ("names", "`lldpctl -f json >HOST.json` as root on each host"),
        };
        let files = if self.tool == Tool::Lldpctl { "each file" } else { "the file" };
        let extent = if is_partial { " in full" } else { "" };
        let note = format!(
            "The switches' {part} could not be read{extent}, as {}. Run {commands}, and pass {files} to --topology.",
            self.cause()
        );
        to_one_line(&note)
    }

    fn describe_missing_data_counters(&self) -> String {
        to_one_line(&format!(
            "The switches' data counters could not be read, as {}, so a bad uplink can be traced only to its switch. Run fabscope as root, with infiniband-diags on one host.",
            self.cause()
        ))
    }

    fn cause(&self) -> String {
        let tool = self.tool;
        let ran = self.host.as_ref().map_or_else(|| tool.to_string(), |host| format!("{tool} on {host}"));
        match &self.why {
            Why::Missing if self.host.is_none() => format!("no host that could run {tool} has it"),
            Why::Missing => format!("{ran} is not installed"),
            Why::NoAccess => "you may not open /dev/infiniband/umad* on any host".to_owned(),
            Why::Refused(words) => format!("{ran} failed ({words})"),
            Why::TimedOut(limit) => format!("{ran} took over {} s", limit.as_secs()),
            Why::TooLong => format!("{ran} printed over {} MiB", MAX_OUTPUT_BYTES >> 20),
            Why::Incomplete => format!("{ran} did not list them all"),
            Why::Stopped => format!("{ran} was stopped"),
        }
    }
}
