//! Faults that come and go: their findings, and the events of a watch.

pub(crate) mod events;
pub(super) mod intermittent;
pub(super) mod links;

use itertools::Itertools;

use crate::analysis::time::EpisodeSummary;
use crate::base::prose::{counted, listed};
use crate::model::history::{Episode, Time, WatchSummary, to_system_time};

/// More times than this are not read.
const LISTED_SPELLS: usize = 8;

/// Such as `2026-03-01 14:05:09`, in UTC.
pub(crate) fn date_and_time(time: Time) -> String {
    humantime::format_rfc3339_seconds(to_system_time(time)).to_string().replace('T', " ").replace('Z', "")
}

/// Such as `0.8 s`, `12 min` or `3.5 h`.
pub(crate) fn span(seconds: f64) -> String {
    let units = [(172_800.0, 86_400.0, "days"), (5400.0, 3600.0, "h"), (120.0, 60.0, "min")];
    let (_, size, unit) = units.into_iter().find(|(from, ..)| seconds >= *from).unwrap_or((0.0, 1.0, "s"));
    let count = seconds / size;
    let digits = format!("{count:.*}", if count < 0.095 { 2 } else { usize::from(count < 9.95) });
    format!("{} {unit}", digits.trim_end_matches(".0"))
}

fn how_often(count: u64) -> String {
    match count {
        1 => "once".to_owned(),
        2 => "twice".to_owned(),
        _ => format!("{count} times"),
    }
}

/// A sentence with the latest times.
fn times(spells: &EpisodeSummary) -> String {
    let (latest, mut day) =
        (&spells.latest[spells.latest.len().saturating_sub(LISTED_SPELLS)..], String::new());
    let told = |spell: &Episode| {
        let start = date_and_time(spell.from);
        let (date, clock) = start.split_once(' ').unwrap_or_default();
        let start = if std::mem::replace(&mut day, date.to_owned()) == date { clock } else { &start };
        match spell.to.map(|to| to - spell.from) {
            Some(0.0) => start.to_owned(),
            Some(seconds) => format!("{start} for {}", span(seconds)),
            None => format!("{start} until the end"),
        }
    };
    let list = listed(&latest.iter().map(told).collect_vec());
    match spells.count > latest.len() as u64 {
        true => format!("First at {} UTC, and last at {list}.", date_and_time(spells.first)),
        false => format!("Times, in UTC: {list}."),
    }
}

fn rises(counters: &[(String, u64)]) -> String {
    counters.iter().map(|(name, rise)| format!("{name} +{rise}")).join(", ")
}

pub(super) fn remark(watched: WatchSummary, lone: u64) -> String {
    let mut text = format!(
        "Watched for {} up to {} UTC, every {}, with {}.",
        span(watched.seconds),
        date_and_time(watched.to),
        span(watched.every_s),
        counted(watched.tests as usize, "test")
    );
    if let Some(loaded_s) = watched.loaded_s {
        text = format!(
            "Soaked for {} up to {} UTC, with {} under load and {}.",
            span(watched.seconds),
            date_and_time(watched.to),
            span(loaded_s),
            counted(watched.tests as usize, "test")
        );
    }
    if lone > 0 {
        text += &format!(" Slow or failed by themselves, which is no event: {lone}.");
    }
    if watched.starved > 0 {
        text += &format!(" Left out, because a host was short of processor time: {}.", watched.starved);
    }
    text
}
