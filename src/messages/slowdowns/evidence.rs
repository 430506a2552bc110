//! The lines that say where a slowdown shows, and how sure it is.

use super::summary::format_values;
use crate::analysis::findings::slowdown::{SlowEffect, Slowdown};
use crate::analysis::localization::channel::Source;
use crate::analysis::localization::observation::ReferenceSource;
use crate::analysis::localization::verdict::Asymmetry;
use crate::base::prose::{counted, first_few};
use crate::messages::components::describe_cable_rates;
use crate::messages::phrases::{describe_missing_interval, format_effect, format_endpoint};
use crate::model::{Component, Fact, RunIndex};

pub(super) fn build_evidence(index: &RunIndex, fact: &Fact, slowdown: &Slowdown) -> Vec<String> {
    let (first, is_of_paths) = (&slowdown.effects[0], slowdown.component == Component::Paths);
    let mut evidence = Vec::from_iter(describe_cable_rates(fact, &index.run.topology.cables));
    evidence.push(
        describe_extent(index, fact, slowdown)
            + describe_asymmetry(first.asymmetry).filter(|_| !is_of_paths).unwrap_or_default(),
    );
    if slowdown.rail_count > 1 && !slowdown.component.is_on_hosts() {
        evidence.push(format!("It shows on {} rails.", slowdown.rail_count));
    }
    if slowdown.effects.iter().any(|effect| effect.is_confirmed) {
        evidence.push("A retest without competing traffic gave the same result.".to_owned());
    } else if is_of_paths {
        evidence.push("These pairs were not retested, and concurrent pairs can share a link. `fabscope diagnose` retests each in isolation.".to_owned());
    }
    if slowdown.effects.iter().all(|effect| effect.row_count == 1) {
        evidence.extend(describe_missing_interval(fact));
    }
    let describe_other = |effect: &SlowEffect| {
        format!(
            "It also has {}: {}.",
            format_effect(effect.traffic, effect.estimate.residual),
            format_values(effect)
        )
    };
    let describe_path = |effect: &SlowEffect| {
        format!(
            "From {}: {}.",
            effect.example.map(|id| format_endpoint(index, id)).join(" to "),
            format_values(effect)
        )
    };
    match is_of_paths {
        true => evidence.extend(first_few(slowdown.effects.iter().map(describe_path), "like these")),
        false => evidence.extend(slowdown.effects[1..].iter().map(describe_other)),
    }
    evidence
}

fn describe_asymmetry(asymmetry: Asymmetry) -> Option<&'static str> {
    match asymmetry {
        Asymmetry::None => None,
        Asymmetry::Only(_) => Some(" The other direction is healthy."),
        Asymmetry::Mostly(_) => Some(" The other direction is slow too, but far less so."),
    }
}

fn describe_extent(index: &RunIndex, fact: &Fact, slowdown: &Slowdown) -> String {
    let effect = &slowdown.effects[0];
    let pairs = counted(effect.pair_count, "pair");
    match slowdown.component {
        _ if slowdown.source == Source::Bisection => format!("It shows in {} of the pairings.", counted(effect.row_count as usize, "stream")),
        _ if slowdown.source == Source::Exchange => format!("It holds up the exchange with {} in every repeat.", counted(effect.pair_count, "host")),
        _ if slowdown.source == Source::GpuSpeed => format!("It shows in {pairs}, and not in host memory on the same pairs."),
        Component::Endpoint(_) | Component::Host(_) | Component::GpuPath(_) => {
            let local = if effect.is_local { ", on its own switch too" } else { "" };
            let excluded = if index.classes.len() > 1 { ", so it is left out of the comparison of classes" } else { "" };
            format!("It shows in {pairs}{local}{excluded}.")
        }
        Component::Rail(_) => format!("It shows in all {pairs} of that rail. That fits its switches, or a slot or setting that is the same in every host."),
        Component::Fabric | Component::Class(_) => {
            let limit = if effect.expected.source == ReferenceSource::LinkRate { " Healthy hosts reach 85% or more." } else { "" };
            match index.endpoints.len() {
                ..=2 => format!("Either host can be the cause, or the path between them.{limit}"),
                _ => format!("It shows in all {pairs}, so look at what these hosts have in common.{limit}"),
            }
        }
        Component::HostGroup(_) => format!("It shows in {pairs}, with healthy partners too."),
        Component::Uplinks(_) if let Some([slow_count, count]) = effect.connection_counts => match effect.flow_label {
            Some(label) => format!(
                "{slow_count} of {count} connections were slow, such as {} with flow label {label}. The same pairs are healthy with other labels, by which switches choose an ECMP path.",
                effect.example.map(|id| format_endpoint(index, id)).join(" to ")
            ),
            None if effect.is_hashed => format!(
                "{slow_count} of {count} connections were slow. Their flow labels did not reproduce it, as when the adapters or the switches hash the queue pair number. Other jobs' traffic on these uplinks would look the same."
            ),
            None => format!("{slow_count} of {count} routes were slow, which fits some of its uplinks. With the routing tables (dump_fts, given to --topology), fabscope names the cable."),
        },
        Component::Links(_) | Component::Switch(_) => format!("It shows in all {pairs} that were routed that way, and not on other routes."),
        Component::Path(_) => {
            let hosts = if fact.alternatives.iter().any(Component::is_on_hosts) { "" } else { ", and no host explains it" };
            format!("It shows in {}{hosts}.", counted(effect.row_count as usize, "measurement"))
        }
        Component::Paths if index.switches.has_tables() => {
            "No cable is slow for all that the routing tables send over it. The tables may be older than the results, routing may be adaptive, or these pairs shared cables with others.".to_owned()
        }
        Component::Paths => "No host is slow with all its partners.".to_owned(),
        _ => "These hosts are healthy otherwise. That fits a slow or oversubscribed uplink.".to_owned(),
    }
}
