//! Counters that have risen since the baseline.

use itertools::Itertools;

use super::cabling::from_to;
use crate::analysis::link_trends::{Link, LinkTrend, LinkTrends};
use crate::base::prose::{capital, counted, first_few};
use crate::model::{DeviceLocation, Fact, FindingId, Message};

pub(super) fn words(fact: &Fact, LinkTrends { links, hours }: &LinkTrends) -> Message {
    let name = |worn: &LinkTrend| match &worn.link {
        Link::Port(place) => format!("the link of {}", DeviceLocation::format_names([place].into_iter())),
        Link::Cable(cable) => format!("the cable {}", from_to(cable)),
    };
    let (who, has, up_to) = match &links[..] {
        [only] => (name(only), "has", ""),
        _ if fact.locations.is_empty() => (counted(links.len(), "cable"), "have", "up to "),
        _ => (
            format!("the links of {}", DeviceLocation::format_names(fact.locations.iter())),
            "have",
            "up to ",
        ),
    };
    let has_flapped = links[0].flap_count > 0 && fact.id != FindingId::PhysicalErrors;
    let what = match has_flapped {
        true => format!("gone down or retrained {up_to}{}", counted(links[0].flap_count as usize, "time")),
        false => format!(
            "gathered {up_to}{}",
            counted(links.iter().map(|it| it.error_count).max().unwrap_or(0) as usize, "error")
        ),
    };
    let age = hours
        .filter(|hours| *hours >= 1.0)
        .map(|hours| format!(", {} ago", counted(hours.round() as usize, "hour")));
    let line = |worn: &LinkTrend| {
        format!(
            "{}: {}.",
            capital(&name(worn)),
            worn.counter_deltas.iter().map(|(name, rise)| format!("{name} +{rise}")).join(", ")
        )
    };
    let fix = match (fact.is_serious(), has_flapped) {
        (true, true) => {
            "Replace the cable or transceiver, and check that it is not running hot. If someone has unplugged it on purpose, save a new baseline."
        }
        (true, false) => "Clean, reseat or replace the cable, and then save a new baseline.",
        (false, true) => "Most links beside these did the same, so look in the switch's log for a restart.",
        (false, false) => "That is too few to act on. `fabscope watch` tells whether they come in bursts.",
    };
    let summary = format!("{} {has} {what} since the baseline{}", capital(&who), age.unwrap_or_default());
    Message::new(summary, first_few(links.iter().map(line), "links"), fix)
}
