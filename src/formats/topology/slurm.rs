//! Slurm's `topology.conf` and `scontrol show topology`. A block is an NVLink domain, and says nothing about switches.

use std::collections::HashSet;

use itertools::Itertools;

use super::listing::cleaned;
use super::pattern;
use crate::base::hostlist;
use crate::base::prose::counted;
use crate::formats::Problem;
use crate::formats::parser::{Parsed, Parser, ToolOutput};
use crate::model::Topology;
use crate::model::topology::Node;

pattern!(START = r"(?i)^(?:Switch|Block)Name\s*=");
pattern!(INCLUDE = r"(?i)^Include [^ ]*[./][^ ]*$");
pattern!(SETTING = r#"(\w+)\s*=\s*"?([^\s"]*)"?"#);
pattern!(KNOWN_KEY = r"(?i)^(?:SwitchName|Nodes|Switches|LinkSpeed|Level)$");

/// Far more than any cluster has. Each list has a limit of its own.
pub(super) const MAX_NAMES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Reader {
    pub topology: Topology,
    /// The lines so far that ended in a backslash.
    continued: String,
    was_cut: bool,
    has_blocks: bool,
    /// The first line that names another file.
    include: Option<u64>,
}

impl Parser for Reader {
    fn parse(&mut self, output: &ToolOutput, _: &mut Parsed) -> Result<usize, Problem> {
        let line = output.lines[0];
        Ok(self.take(&line, line.number.into(), output.may_be_truncated)?.into())
    }
}

impl Reader {
    pub fn has_found_any(&self) -> bool {
        !self.topology.is_empty() || self.has_blocks || !self.continued.is_empty()
    }

    fn take(&mut self, line: &str, number: u64, may_be_cut: bool) -> Result<bool, Problem> {
        if INCLUDE.is_match(line.split(" #").next().unwrap_or(line)) {
            self.include = self.include.or(Some(number));
        }
        if self.continued.is_empty() && !START.is_match(line) {
            return Ok(false);
        }
        let line = line.split('#').next().unwrap_or(line).trim_end();
        if !self.continued.ends_with([',', '=']) {
            self.continued.push(' ');
        }
        self.continued.push_str(line.trim_end_matches('\\').trim_end());
        if !line.ends_with('\\') {
            match self.end(number) {
                Err(_) if may_be_cut && !self.topology.is_empty() => self.was_cut = true,
                other => other?,
            }
        }
        Ok(true)
    }

    /// Takes what has been gathered as one switch.
    pub fn end(&mut self, number: u64) -> Result<(), Problem> {
        let text = std::mem::take(&mut self.continued);
        if text.is_empty() { Ok(()) } else { self.add(&text).map_err(|cause| Problem::at(number, cause)) }
    }

    fn add(&mut self, text: &str) -> Result<(), String> {
        let setting = |key: &str| {
            let mut settings = SETTING.captures_iter(text).map(|found| found.extract().1);
            let [_, value] = settings.find(|[name, _]| name.eq_ignore_ascii_case(key))?;
            Some(value).filter(|value| !["", "(null)"].contains(value))
        };
        if setting("BlockName").is_some() {
            self.has_blocks = true;
            return Ok(());
        }
        let name = setting("SwitchName").and_then(cleaned);
        let name = name.ok_or("it names no switch; write it like SwitchName=leaf1 Nodes=n[01-16]")?;
        if let Some(word) = SETTING.replace_all(text, " ").split_whitespace().next().and_then(cleaned) {
            return Err(format!(
                "{word:?} belongs to no setting; write a list without spaces, like Nodes=n1,n2"
            ));
        }
        let mut keys = SETTING.captures_iter(text).map(|found| found.extract::<2>().1[0]);
        let has_list = setting("Switches").or(setting("Nodes")).is_some();
        if let Some(key) = keys.find(|key| !has_list && !KNOWN_KEY.is_match(key)).and_then(cleaned) {
            return Err(format!(
                "{key:?} is not a setting; list the hosts in Nodes=, or the switches in Switches="
            ));
        }
        let names = |list: &str| hostlist::expand(list).map_err(|error| error.to_string());
        // For an upper switch, `scontrol` also lists all the hosts below it.
        if let Some(list) = setting("Switches") {
            names(list)?.iter().for_each(|lower| self.topology.add_join(lower, &name));
        } else if let Some(list) = setting("Nodes") {
            names(list)?.iter().for_each(|host| self.topology.add_placement(host, None, &name));
        }
        self.topology.add(Node::switch(&name));
        let is_too_long = self.topology.placements.len() + self.topology.joins.len() > MAX_NAMES;
        if is_too_long { Err(format!("it lists more than {MAX_NAMES} hosts and switches")) } else { Ok(()) }
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let defined: HashSet<&String> = self.topology.switches.iter().map(|switch| &switch.name).collect();
        let lower = self.topology.joins.iter().map(|[lower, _]| lower);
        let count = lower.filter(|name| !defined.contains(name)).unique().count();
        let undefined = (count > 0).then(|| {
            format!("{} in Switches= cannot be found, so some hosts have no switch.", counted(count, "name"))
        });
        let include = self.include.filter(|_| !self.topology.is_empty()).map(|line| {
            format!(
                "Include lines, such as line {line}, are not followed; name those files too, or give the output of \
                 `scontrol show topology`."
            )
        });
        undefined
            .into_iter()
            .chain(include)
            .chain(self.has_blocks.then(|| "Slurm's blocks are NVLink domains and not switches, so they place no host. Give the output of ibnetdiscover or lldpctl.".into()))
            .chain(self.was_cut.then(|| "the last line is cut off, and is left out.".into()))
    }
}
