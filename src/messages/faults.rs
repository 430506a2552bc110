//! A fault in a line, and what to do about it.

use itertools::Itertools;

use super::cabling::from_to;
use super::phrases::{format_effect_pct, format_percent};
use crate::base::groups::{distinct, if_any};
use crate::base::prose::{capital, counted, host_list, hosts_within, listed};
use crate::messages::fault_groups::FaultGroup;
use crate::model::{Component, DeviceLocation, Fact, Finding, FindingId, Traffic};

const MAX_BESIDE: usize = 3;

/// The finding's summary, of this fault's locations only where the finding has more.
pub(crate) fn summary(fault: &FaultGroup, finding: &Finding) -> String {
    let own = own_places(fault, finding);
    match &finding.by_location {
        Some(words) if !own.is_empty() => {
            format!("On {}, {}", DeviceLocation::format_names(own.into_iter()), words.what)
        }
        _ => finding.summary.trim_end_matches('.').to_owned(),
    }
}

/// The same without its locations, where the effect has just named them.
pub(crate) fn aside(fault: &FaultGroup, finding: &Finding) -> String {
    let is_named = fault.culprits().count() == 1 && fault.lead().fact.locations.len() == 1;
    match &finding.by_location {
        Some(words) if is_named => capital(&words.what),
        _ => summary(fault, finding),
    }
}

/// What else the fault does, and where else it is.
pub(crate) fn also(fault: &FaultGroup) -> Vec<String> {
    let lead = fault.lead();
    let is_there = |other: &&Finding| {
        other.fact.locations == lead.fact.locations
            && other.fact.classes.iter().sorted().eq(lead.fact.classes.iter().sorted())
            && other.cables == lead.cables
            && other.fact.switches == lead.fact.switches
    };
    let others = fault.effects[1..].iter().copied();
    let (here, elsewhere): (Vec<_>, Vec<_>) = others.partition(|other| {
        is_there(other) || other.id != lead.id || other.fact.component == Some(Component::Fabric)
    });
    let in_short = |other: &Finding| match other.fact {
        Fact { spec: Some(spec), metric: Some(metric), effect_pct: Some(pct), size, .. }
            if other.id == lead.id =>
        {
            format_effect_pct(Traffic { metric, spec, size }, &format!("{pct:.1}"))
        }
        Fact { id: FindingId::BelowTarget, .. } if other.hosts.len() > 1 => {
            format!("a missed target [{}]", other.id)
        }
        _ => format!("{} [{}]", aside(fault, other), other.id),
    };
    let here =
        here.into_iter().unique_by(|it| (it.id, it.metric, it.fact.spec.is_none().then_some(&it.summary)));
    let here = here.map(in_short).unique().take(MAX_BESIDE);
    let elsewhere = elsewhere.into_iter().filter(|other| !is_on_another_rail(lead, other)).collect();
    other_rails(fault)
        .into_iter()
        .chain(here)
        .chain(if_any(elsewhere).map(|alike| like_ones(&alike)))
        .collect()
}

fn is_on_another_rail(lead: &Finding, other: &Finding) -> bool {
    let is_same_host = lead.culprits.len() == 1 && other.culprits == lead.culprits;
    other.id == lead.id && is_same_host && other.fact.locations != lead.fact.locations
}

fn other_rails(fault: &FaultGroup) -> Option<String> {
    let others = fault.effects.iter().filter(|other| is_on_another_rail(fault.lead(), other));
    let places = if_any(others.flat_map(|other| &other.fact.locations).collect())?;
    Some(format!("the same on {}", DeviceLocation::format_names(places.into_iter())))
}

/// Findings of one id at other locations.
fn like_ones(alike: &[&Finding]) -> String {
    let place = |finding: &Finding| match (&finding.cables[..], &finding.fact.switches[..]) {
        _ if !finding.culprits.is_empty() => host_list(&finding.culprits),
        (_, [switch, ..]) => switch.clone(),
        ([cable, ..], _) => format!("the cable {}", from_to(cable)),
        _ if !finding.fact.classes.is_empty() => finding.fact.classes.join(" and "),
        _ => host_list(&finding.hosts),
    };
    let with_loss = |finding: &&Finding| {
        place(finding)
            + &finding.effect_pct.map(|pct| format!(" ({}%)", format_percent(pct))).unwrap_or_default()
    };
    let culprits = distinct(alike.iter().flat_map(|finding| &finding.culprits));
    match alike.iter().unique_by(|finding| place(finding)).map(with_loss).collect_vec() {
        few if few.len() <= MAX_BESIDE + 1 => listed(&few),
        _ if !culprits.is_empty() => {
            format!("{}, {}", counted(culprits.len(), "more host"), hosts_within(&culprits, 120))
        }
        many => format!("{} and {} more", many[..MAX_BESIDE].join(", "), many.len() - MAX_BESIDE),
    }
}

/// The first effect of each id, and then the causes.
pub(crate) fn sentences(fault: &FaultGroup) -> String {
    let others =
        fault.findings().unique_by(|finding| finding.id).skip(1).map(|finding| aside(fault, finding));
    let rails = other_rails(fault).map(|rails| capital(&rails));
    [summary(fault, fault.lead())].into_iter().chain(rails).chain(others).join(". ")
}

pub(crate) fn fix(fault: &FaultGroup) -> String {
    let causes = fault.causes.iter().filter(|cause| cause.is_serious());
    // An effect that has a finding of its own beside it, such as a missed target, is fixed with that.
    let effects = fault.effects.iter().filter(|effect| {
        let leads = std::ptr::eq(**effect, fault.lead());
        (leads && !fault.is_settled()) || (!leads && effect.by_location.is_some())
    });
    let fixes = effects.chain(causes).unique_by(|finding| finding.id).map(|finding| own_fix(fault, finding));
    let fixes = fixes.filter(|fix| !fix.is_empty()).unique().collect_vec();
    let is_in_another =
        |fix: &String| fixes.iter().any(|other| other != fix && other.starts_with(fix.trim_end_matches('.')));
    fixes.iter().filter(|fix| !is_in_another(fix)).join(" ")
}

fn own_fix(fault: &FaultGroup, finding: &Finding) -> String {
    let own = own_places(fault, finding);
    let fixes = finding.by_location.iter().flat_map(|words| own.iter().map(|place| &words.fixes[place]));
    match fixes.unique().collect_vec()[..] {
        [] => finding.fix.clone(),
        [only] => only.clone(),
        [first, ..] => format!(
            "{first} That is for {}; adapt it for the others.",
            DeviceLocation::format_names(own[..1].iter().copied())
        ),
    }
}

fn own_places<'a>(fault: &FaultGroup<'a>, finding: &Finding) -> Vec<&'a DeviceLocation> {
    let is_named = |place: &&DeviceLocation| {
        finding.by_location.as_ref().is_some_and(|words| words.fixes.contains_key(place))
    };
    fault.culprits().filter(is_named).collect()
}
