//! Forwarding tables, from `ibroute`, `dump_fts` and OpenSM's own dump.

use std::collections::HashSet;

use super::listing::{Key, Sighting};
use super::pattern;
use super::wiring::Wiring;
use crate::base::prose::counted;
use crate::formats::Problem;
use crate::formats::parser::{Parsed, Parser, ToolOutput};
use crate::model::Guid;
use crate::model::topology::{ForwardingTable, is_unicast};

pattern!(
    HEADING = r"^Unicast lids \[[^\]]*\] of switch (?:Lid (\d+)|[^(]*?) guid 0x([[:xdigit:]]{16})\s*\('?(.*?)'?\):$"
);
pattern!(OWNER = r"(?:Adapter|Switch|Router) portguid 0x([[:xdigit:]]{16})");

/// Each takes up to 48 KiB, however short its text is.
const MAX_TABLES: usize = 16_384;
/// A directed route and a description are at their longest well below this.
const MAX_HEADING_BYTES: usize = 400;

/// Those of one file.
#[derive(Default)]
pub(super) struct Tables {
    pub source: String,
    switches: Vec<Sighting>,
    is_open: bool,
    closed: usize,
    left_out: usize,
    /// A heading is long, so it is often wrapped.
    unfinished: Option<String>,
    unreadable: usize,
    /// Whose each LID was when the tables were read. The inner `None` is an entry that does not say.
    owners: Vec<Option<Option<Guid>>>,
}

impl Parser for Tables {
    fn parse(&mut self, output: &ToolOutput, _: &mut Parsed) -> Result<usize, Problem> {
        Ok(self.take(&output.lines[0]).into())
    }
}

impl Tables {
    pub fn is_empty(&self) -> bool {
        self.switches.is_empty()
    }

    pub fn take_entry(&mut self, line: &str) -> bool {
        self.is_open && self.entry(line).is_some()
    }

    fn take(&mut self, line: &str) -> bool {
        if self.take_entry(line) {
            return true;
        }
        let start = self.unfinished.take();
        if line.starts_with("Unicast lids") {
            self.unreadable += 1;
            self.unfinished = self.open(line).is_none().then(|| line.to_owned());
        } else if line.starts_with("Multicast mlids") {
            self.is_open = false;
        } else if let Some(start) = start {
            let joined = format!("{start} {line}");
            if self.open(&joined).or_else(|| self.open(&format!("{start}{line}"))).is_none() {
                self.unfinished = (joined.len() < MAX_HEADING_BYTES).then_some(joined);
                return false;
            }
        } else if self.is_open && line.ends_with("lids dumped") {
            self.is_open = false;
            self.closed += 1;
        } else {
            return false;
        }
        true
    }

    fn open(&mut self, line: &str) -> Option<()> {
        self.is_open = false;
        let switch = heading(line)?;
        self.unreadable -= 1;
        self.is_open = self.switches.len() < MAX_TABLES;
        self.left_out += usize::from(!self.is_open);
        self.switches.extend(self.is_open.then_some(switch));
        Some(())
    }

    /// The port has three digits, so one that was cut short is not taken for another.
    fn entry(&mut self, line: &str) -> Option<()> {
        let (lid, rest) = line.strip_prefix("0x")?.split_at_checked(4)?;
        let lid = u16::from_str_radix(lid, 16).ok().filter(|lid| is_unicast(*lid))?;
        let (port, rest) = rest.strip_prefix(char::is_whitespace)?.trim_start().split_at_checked(3)?;
        self.switches.last_mut()?.node.table.set(lid, port.parse().ok()?);
        let lid = usize::from(lid);
        self.owners.resize(self.owners.len().max(lid + 1), None);
        self.owners[lid].get_or_insert_with(|| OWNER.captures(rest)?[1].parse().ok());
        Some(())
    }

    pub fn add_to(self, wiring: &mut Wiring, notes: &mut Vec<String>) {
        let Self { source, switches, closed, left_out, unreadable, owners, .. } = self;
        // An entry under a LID that has changed hands would be the route to another host.
        let moved: HashSet<u16> = (0..=u16::MAX)
            .zip(owners)
            .filter_map(|(lid, owner)| {
                let place = wiring.find(&Key::Guid(owner??))?;
                wiring.nodes[place].node.lid.filter(|cabled| *cabled != lid)
            })
            .collect();
        let (count, mut strangers) = (switches.len(), 0);
        for switch in switches {
            let known = switch.key().and_then(|key| wiring.find(&key));
            strangers += usize::from(known.is_none());
            let table = switch.node.table.clone();
            let is_wanted = wiring.cables.is_empty();
            let Some(place) = known.or_else(|| is_wanted.then(|| wiring.note(switch)).flatten()) else {
                continue;
            };
            let all = &mut wiring.nodes[place].node.table;
            // `ibroute` can list a range of LIDs, so a second table adds to the first.
            let entries = all
                .entries()
                .chain(table.entries())
                .filter(|(lid, _)| moved.is_empty() || !moved.contains(lid));
            *all = entries.collect::<ForwardingTable>();
        }
        let mut note =
            |applies: bool, text: String| notes.extend(applies.then(|| format!("{source}: {text}")));
        let cut = counted(count - closed, "forwarding table");
        note(closed < count, format!("the end of {cut} is missing. The routes that are listed are used."));
        note(left_out > 0, format!("only the first {MAX_TABLES} forwarding tables are used."));
        let lost = counted(unreadable, "forwarding table");
        note(
            unreadable > 0,
            format!("the heading of {lost} is damaged, so those routes are left out; run dump_fts again."),
        );
        let moved_ports = counted(moved.len(), "port");
        note(
            !moved.is_empty(),
            format!(
                "the tables and the cabling give different LIDs for {moved_ports}, so one of them is stale. Routes \
                 to those ports are left out; run ibnetdiscover and dump_fts again."
            ),
        );
        let advice = if wiring.cables.is_empty() {
            "forwarding tables show no cables; add the output of ibnetdiscover.".into()
        } else {
            format!(
                "the cabling has no switch for {}; run ibnetdiscover again.",
                counted(strangers, "forwarding table")
            )
        };
        note(strangers > 0, advice);
    }
}

fn heading(line: &str) -> Option<Sighting> {
    let found = HEADING.captures(line)?;
    Sighting::new(Some(true), found[2].parse().ok(), &found[3])
        .at(found.get(1).map_or_default(|lid| lid.as_str()), "0")
}
