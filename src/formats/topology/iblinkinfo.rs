//! `iblinkinfo`, under headings or with `-l` a whole line for each port.

use super::listing::{Line, Listing, Rate, Sighting};
use super::pattern;
use crate::formats::Problem;
use crate::formats::parser::{Parsed, Parser, ToolOutput};
use crate::model::LaneSpeed;

pattern!(SWITCH = r"^Switch:?\s+0x([[:xdigit:]]{16})\s*(.*):$");
pattern!(ADAPTER = r"^(?:CA|Router|RT):\s(.*):$");
pattern!(NEAR = r#"^(?:0x([[:xdigit:]]{16})\s+)?(?:"(.*)"\s+)?(\d+)\s+(\d+)\[[\s\d]*\]\s*==\("#);
pattern!(FAR = r#"^\s*(?:0x([[:xdigit:]]{16})\s+)?(\d+)\s+(\d+)\[[\s\d]*\]\s*"(.*)""#);
// Older releases print an empty far end.
pattern!(NO_FAR = r#"^\s*(?:"Port not available"|\[\s*\]\s*"")"#);

/// As the tool prints one lane's signalling rate, in Gb/s.
const SPEEDS: [(f64, LaneSpeed); 8] = [
    (2.5, LaneSpeed::Sdr),
    (5.0, LaneSpeed::Ddr),
    (10.0, LaneSpeed::Qdr),
    (14.0625, LaneSpeed::Fdr),
    (25.78125, LaneSpeed::Edr),
    (53.125, LaneSpeed::Hdr),
    (106.25, LaneSpeed::Ndr),
    (212.5, LaneSpeed::Xdr),
];

#[derive(Default)]
pub(super) struct Reader {
    node: Option<Sighting>,
}

impl Parser for Reader {
    fn parse(&mut self, output: &ToolOutput, parsed: &mut Parsed) -> Result<usize, Problem> {
        Ok(self.take(&output.lines[0], &mut parsed.listing).into())
    }
}

impl Reader {
    fn take(&mut self, line: &str, listing: &mut Listing) -> bool {
        if let Some((_, [guid, description])) = SWITCH.captures(line).map(|found| found.extract()) {
            self.node = Some(Sighting::new(Some(true), guid.parse().ok(), description));
            listing.nodes.extend(self.node.clone());
        } else if let Some(found) = ADAPTER.captures(line) {
            self.node = Some(Sighting::new(Some(false), None, &found[1]));
        } else {
            return self.port(line, listing).is_some();
        }
        true
    }

    fn port(&self, line: &str, listing: &mut Listing) -> Option<()> {
        let found = NEAR.captures(line)?;
        let guid = found.get(1).and_then(|guid| guid.as_str().parse().ok());
        let mut near = match found.get(2) {
            Some(description) => Sighting::new(None, guid, description.as_str()),
            None => self.node.clone()?,
        };
        near.node.port_guid = Some(guid.or(near.node.port_guid)?);
        let near = near.at(&found[3], &found[4])?;
        let (state, rest) = line[found[0].len()..].split_once(")==>")?;
        if let Some(found) = FAR.captures(rest) {
            let guid = found.get(1).and_then(|guid| guid.as_str().parse().ok());
            let far = Sighting::new(None, guid, &found[4]).at(&found[2], &found[3])?;
            listing.lines.push(Line { near, far: Some((far, rate(state))) });
        } else if state.contains("Down/") {
            listing.lines.push(Line { near, far: None });
        } else {
            NO_FAR.is_match(rest).then(|| listing.unanswered.push(near))?;
        }
        Some(())
    }
}

/// From text such as `4X 10.0 Gbps (FDR10) Active/ LinkUp`.
fn rate(state: &str) -> Rate {
    let mut words = state.split_whitespace();
    let lanes = words.next().unwrap_or_default().trim_end_matches('X');
    let gbps = words.next().and_then(|word| word.parse::<f64>().ok());
    let speed = SPEEDS.iter().find(|(known, _)| gbps.is_some_and(|gbps| (gbps / known - 1.0).abs() < 0.07));
    Rate::new(lanes, if state.contains("FDR10") { Some(LaneSpeed::Fdr10) } else { speed.map(|it| it.1) })
}
