//! `ibnetdiscover`, in records or with `-p` a line for each port.
//!
//! A terminal's log may lose every tab, so no white space is relied on.

use super::listing::{Line, Listing, Rate, Sighting};
use super::pattern;
use super::scan::MAX_WRAPPED_BYTES;
use crate::formats::Problem;
use crate::formats::parser::{Parsed, Parser, ToolOutput};
use crate::model::LaneSpeed;

pattern!(HEADING = r#"^(Switch|Ca|Rt)\s*\d+\s*"[SHR]-([[:xdigit:]]{16})"\s*(?:#\s*"(.*)"(.*))?"#);
// A director's ports also have the number on its panel, as in `[13][ext 6]`. ibdiagnet adds a label, as in `[2](1/1/2)`.
pattern!(
    PORT = r#"^\[(\d+)\](?:\[ext \d+\]|\([^()]*[^()[:xdigit:]][^()]*\))?\s*(?:\(([[:xdigit:]]+)\))?\s*"#,
    r#""([SHR])-([[:xdigit:]]{16})"\[(\d+)\](?:\[ext \d+\]|\([^()]*[^()[:xdigit:]][^()]*\))?"#,
    r#"\s*(?:\(([[:xdigit:]]+)\))?\s*#"#
);
pattern!(FAR = r"^\s*lid\s+(\d+)\s+(?:(\d+)[xX]\s*([[:alnum:]]*))?");
pattern!(TAIL = r"^(?:(?:enhanced|base|port|lid|lmc|\d+)(?: |$))*(?:\d+[xX].*)?$");
pattern!(OWN_LID = r"lid\s+(\d+)\s+lmc");
pattern!(ROW = r"^(SW|CA|RT)\s+(\d+)\s+(\d+)\s+0x([[:xdigit:]]{16})\s+(\S+)\s+(\S+)\s+");
pattern!(ROW_FAR = r"^-\s+(SW|CA|RT)\s+(\d+)\s+(\d+)\s+0x([[:xdigit:]]{16})\s+\(\s*'");

#[derive(Default)]
pub(super) struct Reader {
    device_id: Option<u16>,
    node: Option<Sighting>,
    /// The line before, which could be read but may have been wrapped before its LID or its rate.
    last: Option<String>,
}

impl Parser for Reader {
    fn parse(&mut self, output: &ToolOutput, parsed: &mut Parsed) -> Result<usize, Problem> {
        Ok(self.take(&output.lines[0], output.may_be_truncated, &mut parsed.listing).into())
    }
}

impl Reader {
    fn take(&mut self, line: &str, may_be_cut: bool, listing: &mut Listing) -> bool {
        let last = self.last.take().filter(|last| last.len() < MAX_WRAPPED_BYTES && TAIL.is_match(line));
        let Some(last) = last else { return self.take_whole(line, may_be_cut, listing) };
        if last.starts_with('[') {
            listing.lines.pop();
        } else {
            self.device_id = listing.nodes.pop().and_then(|switch| switch.node.device_id);
        }
        self.take_whole(&format!("{last} {line}"), may_be_cut, listing)
    }

    fn take_whole(&mut self, line: &str, may_be_cut: bool, listing: &mut Listing) -> bool {
        if let Some(id) = line.strip_prefix("devid=0x") {
            self.device_id = u16::from_str_radix(id, 16).ok().filter(|id| *id != 0);
            self.node = None;
        } else if line.starts_with('[') {
            // The end of a line may have been `FDR10`.
            let line = line.strip_suffix("FDR").filter(|_| may_be_cut).unwrap_or(line);
            let Some(port) = self.port(line) else { return false };
            self.last =
                port.far.as_ref().is_some_and(|(_, rate)| rate.lanes.is_none()).then(|| line.to_owned());
            listing.lines.push(port);
        } else if let Some(node) = self.heading(line) {
            if node.is_switch == Some(true) {
                self.last = node.node.lid.is_none().then(|| line.to_owned());
                listing.nodes.push(node.clone());
            }
            self.node = Some(node);
        } else {
            return row(line).map(|port| listing.lines.push(port)).is_some();
        }
        true
    }

    fn heading(&mut self, line: &str) -> Option<Sighting> {
        let found = HEADING.captures(line)?;
        let text = |group| found.get(group).map_or_default(|it| it.as_str());
        let mut node = Sighting::new(Some(text(1) == "Switch"), None, text(3)).at(own_lid(text(4)), "0")?;
        (node.node.guid, node.node.device_id) = (text(2).parse().ok(), self.device_id.take());
        Some(node)
    }

    fn port(&self, line: &str) -> Option<Line> {
        let found = PORT.captures(line)?;
        let text = |group| found.get(group).map_or_default(|it| it.as_str());
        let (before, rest) = line[text(0).len()..].split_once('"')?;
        let (description, after) = rest.rsplit_once('"')?;
        let link = FAR.captures(after);
        let of_link = |group| link.as_ref().and_then(|link| link.get(group)).map_or_default(|it| it.as_str());

        let mut near = self.node.clone()?.at(own_lid(before), text(1))?;
        near.node.port_guid = text(2).parse().ok();
        let mut far =
            Sighting::new(Some(text(3) == "S"), text(6).parse().ok(), description).at(of_link(1), text(5))?;
        far.node.guid = text(4).parse().ok();
        Some(Line { near, far: Some((far, Rate::new(of_link(2), LaneSpeed::named(of_link(3))))) })
    }
}

fn own_lid(text: &str) -> &str {
    OWN_LID.captures(text).map_or_default(|found| found.extract::<1>().1[0])
}

/// A port with no cable still shows a rate, which means nothing.
fn row(line: &str) -> Option<Line> {
    let (start, [kind, lid, port, guid, lanes, speed]) = ROW.captures(line)?.extract();
    let near = |description| Sighting::new(Some(kind == "SW"), guid.parse().ok(), description).at(lid, port);
    let rest = &line[start.len()..];
    if let Some(description) = rest.strip_prefix('\'') {
        return Some(Line { near: near(description.strip_suffix('\'')?)?, far: None });
    }
    let (start, [kind, lid, port, guid]) = ROW_FAR.captures(rest)?.extract();
    let descriptions = rest[start.len()..].strip_suffix(')')?.trim_end().strip_suffix('\'')?;
    let (own, other) = descriptions.split_once("' - '")?;
    let far = Sighting::new(Some(kind == "SW"), guid.parse().ok(), other).at(lid, port)?;
    let rate = Rate::new(lanes.trim_end_matches(['x', 'X']), LaneSpeed::named(speed));
    Some(Line { near: near(own)?, far: Some((far, rate)) })
}
