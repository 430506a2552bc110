//! ibdiagnet's files: counters, modules and routing from `db_csv`, bit error rates from `net_dump_ext`, and counters from `pm`.
//!
//! Their columns differ between releases, so they are found by their headings.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::counters::Reading;
use super::listing::Sighting;
use super::pattern;
use crate::formats::import::paste::{integer, parse_ber, parse_identifier};
use crate::formats::parser::{Parsed, Parser, ToolOutput};
use crate::formats::{Problem, sheet};
use crate::model::{Counters, Guid, PhyReading};

pattern!(SECTION_START = r"^START_([A-Z][A-Z0-9_]*)$");
pattern!(PM_HEADING = r"^Port=(\d+) Lid=0x[[:xdigit:]]+ GUID=(0x[[:xdigit:]]+) .*?Name=(.*)$");
pattern!(PM_VALUE = r"^(\w+)=(\w+)$");

/// The sections that are parsed.
const SECTIONS: [&str; 5] = ["NODES", "PORTS", "EXTENDED_PORT_INFO", "PM_INFO", "CABLE_INFO"];
/// These come first, and so identify a file whose other sections are far from its start.
const LEADING_SECTIONS: [&str; 2] = ["INDEX_TABLE", "RUN_INFO"];
/// The start of a counter's name in lower case without underscores, and its name in `perfquery`.
const COUNTER_NAMES: [(&str, &str); 5] = [
    ("symbolerror", "SymbolErrorCounter"),
    ("linkdown", "LinkDownedCounter"),
    ("linkerrorrecovery", "LinkErrorRecoveryCounter"),
    ("portrcverrors", "PortRcvErrors"),
    ("locallinkintegrityerrors", "LocalLinkIntegrityErrors"),
];
const SWITCH_NODE_TYPE: &str = "2";

/// The files to read in `directory`. Of those that hold the same data, only the first that exists is listed.
pub(in crate::formats) fn list_ibdiagnet_files(directory: &Path) -> Vec<PathBuf> {
    let alternatives: [&[&str]; _] = [&["ibnetdiscover", "iblinkinfo"], &["db_csv", "pm"], &["net_dump_ext"]];
    let find_first = |extensions: &[&str]| {
        extensions
            .iter()
            .map(|extension| directory.join(format!("ibdiagnet2.{extension}")))
            .find(|path| path.is_file())
    };
    alternatives.into_iter().filter_map(find_first).collect()
}

#[derive(Default)]
pub(super) struct Diagnostics {
    pub counters: Option<Reading>,
    pub phy_readings: Vec<(Sighting, PhyReading)>,
    pub adaptive_service_levels: Option<u16>,
    pub notes: Vec<String>,
}

#[derive(Default)]
pub(super) struct Reader {
    is_database: bool,
    open_section: Option<String>,
    /// By name, the CSV text of those in `SECTIONS`.
    sections: HashMap<String, String>,
    /// The headings of `net_dump_ext`.
    port_table_headings: Vec<String>,
    /// XDR has a row for each plane of a port. The worst one is kept.
    port_table: BTreeMap<(Guid, u8), (Sighting, PhyReading)>,
    pm_ports: Vec<(Sighting, Counters)>,
}

impl Parser for Reader {
    fn parse(&mut self, output: &ToolOutput, _: &mut Parsed) -> Result<usize, Problem> {
        let (line, is_whole) = (output.lines[0].text, !output.may_be_truncated);
        let result = self
            .parse_database_line(line, is_whole)
            .or_else(|| self.parse_port_table_line(line))
            .or_else(|| self.parse_pm_line(line, is_whole));
        Ok(result.is_some().into())
    }
}

impl Reader {
    pub fn has_found_any(&self) -> bool {
        self.is_database || !self.port_table_headings.is_empty() || !self.pm_ports.is_empty()
    }

    fn parse_database_line(&mut self, line: &str, is_whole: bool) -> Option<()> {
        match &self.open_section {
            Some(name) if line.strip_prefix("END_") == Some(name) => self.open_section = None,
            Some(name) => {
                if let Some(text) = self.sections.get_mut(name).filter(|_| is_whole) {
                    text.extend([line, "\n"]);
                }
            }
            None => {
                let (_, [name]) = SECTION_START.captures(line)?.extract();
                self.is_database |= SECTIONS.contains(&name) || LEADING_SECTIONS.contains(&name);
                self.open_section = Some(self.is_database.then(|| name.to_owned())?);
                self.sections.extend(SECTIONS.contains(&name).then(|| (name.to_owned(), String::new())));
            }
        }
        Some(())
    }

    fn parse_port_table_line(&mut self, line: &str) -> Option<()> {
        if line.starts_with("Ty") && line.contains("Raw BER") {
            self.port_table_headings = line.split(':').map(|heading| heading.trim().to_lowercase()).collect();
            return Some(());
        }
        // The last column is a description, which can hold colons.
        let cells = line.splitn(self.port_table_headings.len(), ':').map(str::trim);
        let row = Record(self.port_table_headings.iter().map(String::as_str).zip(cells).collect());
        let (guid, number): (Guid, _) = (row.get(&["guid"])?.parse().ok()?, row.get(&["#ib", "#"])?);
        let description = row.get(&["node desc"])?.trim_matches('"');
        let mut port =
            Sighting::new(Some(row.get(&["ty"]) == Some("SW")), None, description).at("", number)?;
        port.node.guid = Some(guid);
        // A port that is down keeps the rates of its last attempt to train.
        if row.get(&["sta"]).is_none_or(|state| state.starts_with("ACT")) {
            let (_, phy) = self.port_table.entry((guid, port.port)).or_insert((port, PhyReading::default()));
            for (heading, ber) in [
                ("raw ber", &mut phy.raw_ber),
                ("effective ber", &mut phy.effective_ber),
                ("symbol ber", &mut phy.symbol_ber),
            ] {
                *ber = row.get(&[heading]).and_then(parse_ber).into_iter().chain(*ber).reduce(f64::max);
            }
            phy.has_retransmission = row.get(&["rtr"]).map(|mode| mode.contains("PLR"));
        }
        Some(())
    }

    fn parse_pm_line(&mut self, line: &str, is_whole: bool) -> Option<()> {
        if let Some((_, [number, guid, name])) = PM_HEADING.captures(line).map(|captures| captures.extract())
        {
            let description = name.rsplit_once("/P").map_or(name, |(node, _)| node);
            let port = Sighting::new(None, guid.parse().ok(), description).at("", number)?;
            self.pm_ports.push((port, Counters::new()));
        } else {
            let (_, counters) = self.pm_ports.last_mut()?;
            let (_, [name, value]) = PM_VALUE.captures(line).filter(|_| is_whole)?.extract();
            add_counter(counters, name, value);
        }
        Some(())
    }

    /// Calls `visit` with each row of the section `name`.
    fn visit_rows(&self, name: &str, mut visit: impl FnMut(Record)) {
        let text = self.sections.get(name).map_or_default(String::as_bytes);
        let mut rows = sheet::reader(text, b',').into_records().flatten();
        let headings = rows.next().iter().flatten().map(str::to_lowercase).collect_vec();
        rows.for_each(|row| visit(Record(headings.iter().map(String::as_str).zip(&row).collect())));
    }

    /// Notes call the file `source`.
    pub fn finish(mut self, source: &str) -> Diagnostics {
        let mut nodes = HashMap::new();
        self.visit_rows("NODES", |row| {
            let is_switch = row.get(&["nodetype"]).map(|node_type| node_type == SWITCH_NODE_TYPE);
            let node = Sighting::new(is_switch, None, row.get(&["nodedesc"]).unwrap_or_default());
            nodes.extend(row.get_node_guid().map(|guid| (guid, node)));
        });
        let find_port = |row: &Record| {
            let guid = row.get_node_guid()?;
            let mut port =
                nodes.get(&guid).cloned().unwrap_or_default().at("", row.get(&["portnum", "portnumber"])?)?;
            port.node.guid = Some(guid);
            Some(port)
        };
        let (mut diagnostics, mut ports) = (Diagnostics::default(), std::mem::take(&mut self.pm_ports));
        for section in ["PORTS", "EXTENDED_PORT_INFO"] {
            self.visit_rows(section, |row| {
                if let Some(mask) = row.get(&["oooslmask"]).and_then(integer::<u16>) {
                    *diagnostics.adaptive_service_levels.get_or_insert(0) |= mask;
                }
            });
        }
        self.visit_rows("PM_INFO", |row| {
            let mut counters = Counters::new();
            row.0.iter().for_each(|(name, value)| add_counter(&mut counters, name, value));
            ports.extend(find_port(&row).map(|port| (port, counters)));
        });
        self.visit_rows("CABLE_INFO", |row| {
            let [part_number, serial_number] =
                ["pn", "sn"].map(|heading| parse_identifier(row.get(&[heading])?));
            let module = PhyReading { part_number, serial_number, ..PhyReading::default() };
            diagnostics
                .phy_readings
                .extend(find_port(&row).filter(|_| !module.is_empty()).map(|port| (port, module)));
        });
        let is_complete = self.sections.contains_key("PM_INFO") && self.open_section.is_none();
        let nodes_checked = is_complete.then_some(nodes.len() as u64);
        diagnostics.counters = (!ports.is_empty()).then(|| Reading {
            source: source.to_owned(),
            ports,
            nodes_checked,
            ..Reading::default()
        });
        diagnostics.notes.extend(
            self.open_section.map(|name| format!("{source} is cut off or damaged in its section {name}.")),
        );
        diagnostics.phy_readings.extend(self.port_table.into_values());
        diagnostics
    }
}

/// The cells of a row, each with its heading in lower case.
struct Record<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Record<'a> {
    /// The cell under the first of `headings` that the table has.
    fn get(&self, headings: &[&str]) -> Option<&'a str> {
        headings.iter().find_map(|expected| Some(self.0.iter().find(|(heading, _)| heading == expected)?.1))
    }

    fn get_node_guid(&self) -> Option<Guid> {
        self.get(&["nodeguid"])?.parse().ok()
    }
}

/// An extended counter goes on where the plain one saturates, so the larger of the two counts.
fn add_counter(counters: &mut Counters, name: &str, value: &str) {
    let name = name.to_lowercase().replace('_', "");
    let known = COUNTER_NAMES.iter().find(|(start, _)| name.starts_with(start));
    // All ones stands for a counter that the port does not support.
    if let Some(((_, name), value)) = known.zip(integer::<u64>(value).filter(|value| *value < u64::MAX - 1)) {
        let count = counters.entry((*name).to_owned()).or_default();
        *count = value.max(*count);
    }
}
