//! Ports' error and data counters, from `ibqueryerrors` and `perfquery`.

use super::listing::Sighting;
use super::pattern;
use crate::formats::Problem;
use crate::formats::parser::{Parsed, Parser, ToolOutput};
use crate::model::topology::{DataCounters, PortData};
use crate::model::{Counters, Guid};

pattern!(NODE = r#"^Errors for (?:0x([[:xdigit:]]{1,16})\s+)?"(.*)"$"#);
pattern!(PORT = r"^GUID 0x([[:xdigit:]]{1,16}) port (ALL|\d+):(.*)");
pattern!(VALUE = r"\[(\w+) ==? (\d+)[^\]]*\]");
pattern!(SUMMARY = r"^## Summary: (\d+) nodes checked");
pattern!(FAILURES = r"^##\s+(\d+) PMA query failures");
pattern!(QUERIED = r"^# Port (?:extended )?counters: Lid (\d+) port (\d+)(?:\s|$)");
pattern!(DOTTED = r"^(\w+):\.+(\d+)$");

/// The names that releases before 2011 gave.
const OLD_NAMES: [(&str, &str); 5] = [
    ("SymbolErrors", "SymbolErrorCounter"),
    ("LinkRecovers", "LinkErrorRecoveryCounter"),
    ("LinkDowned", "LinkDownedCounter"),
    ("RcvErrors", "PortRcvErrors"),
    ("LinkIntegrityErrors", "LocalLinkIntegrityErrors"),
];
/// What `perfquery -a` calls the sum of a switch's ports.
const ALL_PORTS: u8 = 255;

/// One run of one of the tools.
#[derive(Default)]
pub(super) struct Reading {
    pub source: String,
    pub ports: Vec<(Sighting, Counters)>,
    /// Only a run of `ibqueryerrors` that is whole says this. It leaves out whatever has no errors.
    pub nodes_checked: Option<u64>,
    /// The most that a counter can have been without being shown, where that is not zero.
    pub hidden_up_to: Counters,
    /// So many queries got no answer. The run does not say which, and leaves their ports out as it does clean ones.
    pub unanswered: u64,
    pub is_perfquery: bool,
    /// With `--counters`, the tool shows no errors, and still ends with its summary.
    pub is_of_traffic: bool,
}

#[derive(Default)]
pub(super) struct Reader {
    readings: Vec<Reading>,
    node: Sighting,
    /// The counters of the port that was listed last, whose line mail may have wrapped.
    values: Option<String>,
}

impl Parser for Reader {
    fn parse(&mut self, output: &ToolOutput, _: &mut Parsed) -> Result<usize, Problem> {
        Ok(self.take(&output.lines[0], output.may_be_truncated).into())
    }
}

impl Reader {
    pub fn has_found_any(&self) -> bool {
        !self.readings.is_empty()
    }

    pub fn finish(mut self, source: &str) -> Vec<Reading> {
        self.readings.retain(|reading| !reading.is_of_traffic);
        for reading in &mut self.readings {
            reading.source = source.to_owned();
            // Where some did not answer, only being listed shows that a port had no errors.
            let keeps_clean = reading.unanswered > 0;
            reading
                .ports
                .retain(|(port, counters)| port.port != ALL_PORTS && (keeps_clean || !counters.is_empty()));
        }
        self.readings
    }

    fn take(&mut self, line: &str, may_be_cut: bool) -> bool {
        let values = self.values.take();
        let known = self.ibqueryerrors(line).or_else(|| self.perfquery(line, may_be_cut));
        known.or_else(|| self.continued(&values?, line)).is_some()
    }

    fn continued(&mut self, values: &str, line: &str) -> Option<()> {
        let open = values.rfind(']').map_or(values, |end| &values[end + 1..]);
        let is_more = open.len() < 100 && (open.contains('[') || line.starts_with('['));
        let (_, counters) = self.readings.last_mut().filter(|_| is_more)?.ports.last_mut()?;
        counters.extend(errors(self.values.insert(format!("{open} {line}"))));
        Some(())
    }

    /// The run of `ibqueryerrors` that has not reached its summary yet.
    fn open(&mut self) -> Option<&mut Reading> {
        if self.readings.last().is_none_or(|last| last.is_perfquery || last.nodes_checked.is_some()) {
            self.readings.push(Reading::default());
        }
        self.readings.last_mut()
    }

    fn ibqueryerrors(&mut self, line: &str) -> Option<()> {
        if let Some(found) = NODE.captures(line) {
            self.node = Sighting::new(None, None, &found[2]);
            self.node.node.guid = found.get(1).and_then(|guid| guid.as_str().parse().ok());
            self.open()?;
        } else if line.starts_with("Data Counters for") {
            self.node = Sighting::default();
            self.open()?.is_of_traffic = true;
        } else if let Some((_, [guid, port, values])) = PORT.captures(line).map(|found| found.extract()) {
            let guid: Guid = guid.parse().ok()?;
            let mut node = self.node.clone();
            node.node.port_guid = Some(guid);
            match node.at("", port) {
                Some(node) => {
                    self.open()?.ports.push((node, errors(values)));
                    self.values = Some(values.to_owned());
                }
                None => self.node.is_switch = Some(true),
            }
        } else if let Some(found) = SUMMARY.captures(line) {
            self.open()?.nodes_checked = found[1].parse().ok();
        } else if let Some(found) = FAILURES.captures(line) {
            self.readings.last_mut()?.unanswered = found[1].parse().ok()?;
        } else if let Some(values) = line.strip_prefix("## Thresholds:") {
            self.readings.last_mut()?.hidden_up_to.extend(errors(values));
        } else {
            let names = line.strip_prefix("## Suppressed:")?.split_whitespace().filter_map(error_counter);
            self.readings.last_mut()?.hidden_up_to.extend(names.map(|name| (name, u64::MAX)));
        }
        Some(())
    }

    fn perfquery(&mut self, line: &str, may_be_cut: bool) -> Option<()> {
        if let Some(found) = QUERIED.captures(line) {
            let ports = Sighting::default().at(&found[1], &found[2]).map(|port| (port, Counters::new()));
            self.readings.push(Reading {
                ports: Vec::from_iter(ports),
                is_perfquery: true,
                ..Reading::default()
            });
            return Some(());
        }
        let (_, counters) = self.readings.last_mut().filter(|last| last.is_perfquery)?.ports.last_mut()?;
        let found = DOTTED.captures(line)?;
        // A number that lost its last digits would seem to rise by the next reading.
        counters.extend(error_counter(&found[1]).zip(found[2].parse().ok()).filter(|_| !may_be_cut));
        Some(())
    }
}

/// Reads the output of `perfquery -x` for the ports of one switch. A port that lacks either counter is left out.
pub(crate) fn parse_data_counters(output: &str) -> DataCounters {
    const BYTES_PER_UNIT: u64 = 4;
    let parse_port = |section: &str| {
        let port = QUERIED.captures(&format!("#{section}"))?[2].parse().ok()?;
        let get_bytes = |name: &str| {
            let counter = section
                .lines()
                .filter_map(|line| DOTTED.captures(line))
                .find(|counter| &counter[1] == name)?;
            counter[2].parse::<u64>().ok()?.checked_mul(BYTES_PER_UNIT)
        };
        Some((
            port,
            PortData { sent_bytes: get_bytes("PortXmitData")?, received_bytes: get_bytes("PortRcvData")? },
        ))
    };
    output.split('#').filter_map(parse_port).collect()
}

fn errors(text: &str) -> Counters {
    VALUE
        .captures_iter(text)
        .filter_map(|found| error_counter(&found[1]).zip(found[2].parse().ok()))
        .collect()
}

/// Its present name, unless it only counts traffic.
fn error_counter(name: &str) -> Option<String> {
    let is_traffic = ["Data", "Pkts", "Select", "Wait"].iter().any(|part| name.contains(part));
    let renamed = OLD_NAMES.iter().find(|(old, _)| *old == name).map_or(name, |(_, new)| new);
    (!is_traffic).then(|| renamed.to_owned())
}
