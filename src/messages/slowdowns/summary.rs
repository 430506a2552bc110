//! The sentence that says what is slow, by how much, and compared with what.

use itertools::Itertools;

use crate::analysis::findings::slowdown::{SlowEffect, Slowdown};
use crate::analysis::localization::channel::Source;
use crate::analysis::localization::observation::{Direction, ReferenceSource};
use crate::analysis::localization::parameters::PAYLOAD_SHARE;
use crate::analysis::localization::verdict::Asymmetry;
use crate::base::groups::unordered;
use crate::base::prose::{capital, counted, host_list};
use crate::base::units::Metric;
use crate::messages::components::{format_hosts, format_switches, format_traffic};
use crate::messages::phrases::{
    format_certainty, format_device, format_effect, format_endpoint, format_log_cost, format_percent,
    format_sizes, get_peer_name,
};
use crate::messages::traffic::at_size;
use crate::model::{Component, EndpointId, Fact, RunIndex};

/// A longer list of the hosts on the far side of a partition is replaced by "the other hosts".
const MAX_FAR_SIDE_LENGTH: usize = 24;

/// Such as `13.2 Gb/s against 52.9 Gb/s`.
pub(super) fn format_values(effect: &SlowEffect) -> String {
    let [measured, expected] = [effect.estimate.residual, 0.0]
        .map(|residual| format_log_cost(effect.traffic.metric, effect.expected.log_cost + residual));
    format!("{measured} against {expected}")
}

/// `peers` names the reference if that is `ReferenceSource::Peers`.
pub(super) fn format_statement(subject: &str, verb: &str, peers: &str, effect: &SlowEffect) -> String {
    let (traffic, residual) = (effect.traffic, effect.estimate.residual);
    let [measured, expected] =
        [residual, 0.0].map(|residual| traffic.metric.to_value(effect.expected.log_cost + residual));
    let format_share = |allowed: f64, what: &str| {
        let [own, limit] = [measured, allowed].map(|gbps| Metric::Bandwidth.show(gbps));
        format!(
            "{subject} {verb} only {:.0}% of the {} that {what} allow: {own} of {limit}",
            100.0 * measured / allowed,
            at_size(traffic)
        )
    };
    let reference = match effect.expected.source {
        ReferenceSource::LinkRate => return format_share(expected / PAYLOAD_SHARE, "link and PCIe slot"),
        ReferenceSource::FairShare => return format_share(expected, "the cables"),
        ReferenceSource::HostMemory => {
            let loss = format_percent(traffic.metric.to_percent(residual));
            return format!(
                "{subject} {verb} {loss}% less bandwidth to GPU memory than to host memory: {}",
                format_values(effect)
            );
        }
        ReferenceSource::Peers => peers,
        ReferenceSource::LatencyLimit => "the limit for these adapters",
        ReferenceSource::Baseline => "in the baseline",
    };
    format!(
        "{subject} {verb} {} than {reference}: {}",
        format_effect(traffic, residual),
        format_values(effect)
    )
}

pub(super) fn build_summary(index: &RunIndex, fact: &Fact, slowdown: &Slowdown) -> String {
    let effect = &slowdown.effects[0];
    let subject = format_subject(index, fact, slowdown);
    let subject = match slowdown.source {
        Source::Bisection => format!("With all hosts sending, {subject}"),
        _ if slowdown.component.is_on_hosts() || matches!(slowdown.component, Component::Class(_)) => subject,
        _ => capital(&subject),
    };
    let other_hosts = || match slowdown.members.first().and_then(|&id| get_peer_name(index, id)) {
        Some(model) => format!("other {model} hosts"),
        None => "the other hosts".to_owned(),
    };
    let direction = match effect.asymmetry {
        Asymmetry::None => "",
        Asymmetry::Only(Direction::Inbound) | Asymmetry::Mostly(Direction::Inbound) => " when it receives",
        Asymmetry::Only(_) | Asymmetry::Mostly(_) => " when it sends",
    };
    let statement = match slowdown.component {
        Component::Endpoint(_) | Component::Host(_) | Component::GpuPath(_) => {
            format_statement(&subject, "has", &(other_hosts() + direction), effect)
        }
        Component::HostGroup(_) | Component::Class(_) => {
            format_statement(&subject, "have", &other_hosts(), effect)
        }
        Component::Rail(_) => format_statement(&subject, "has", "the other rails", effect),
        Component::Paths => format_statement(&subject, "have", "the other pairs", effect),
        Component::Fabric if index.endpoints.len() > 2 => {
            format_statement(&subject, "have", "they should", effect)
        }
        _ if effect.connection_counts.is_some() && !matches!(slowdown.component, Component::Path(_)) => {
            format_statement(&subject, "have", "the rest", effect)
        }
        _ => format_statement(&subject, "has", "it should", effect),
    };
    statement
        + &if effect.expected.source == ReferenceSource::Baseline {
            format_certainty(index, fact)
        } else {
            format_sizes(fact)
        }
}

pub(super) fn format_subject(index: &RunIndex, fact: &Fact, slowdown: &Slowdown) -> String {
    let (effect, hosts) = (&slowdown.effects[0], format_hosts(&fact.locations));
    let member_hosts = || host_list(&index.get_hosts(slowdown.members.iter().copied()));
    match &slowdown.component {
        Component::Endpoint(id) | Component::GpuPath(id) => {
            format_device(&index.get_endpoint(*id).host, index.get_endpoint(*id).device.as_ref())
        }
        Component::Host(_) => format_device(&hosts, Some(counted(fact.locations.len(), "rail"))),
        Component::HostGroup(_) => format!("{}, {hosts},", counted(fact.hosts().len(), "host")),
        Component::Class(_) => format!("{} hosts ({hosts})", fact.classes.join(" and ")),
        Component::Rail(_) => {
            let devices = fact.locations.iter().filter_map(|location| location.device()).unique().join(", ");
            format!("the whole rail of {devices} on {hosts}")
        }
        Component::Fabric if index.endpoints.len() > 2 => "all pairs".to_owned(),
        Component::Fabric if hosts.is_empty() => "this run".to_owned(),
        Component::Fabric => {
            format!("the pair of {}", effect.example.map(|id| format_endpoint(index, id)).join(" and "))
        }
        Component::Switch(_) if !slowdown.members.is_empty() => {
            format!("all traffic of {} ({hosts})", fact.switches[0])
        }
        Component::Uplinks(switches) if let Some([slow_count, count]) = effect.connection_counts => {
            let share = format!("about {:.0}% of the connections", 100.0 * slow_count as f64 / count as f64);
            match switches.len() {
                0 => format!("{share} between switches"),
                1 if fact.switches.len() == 1 => {
                    format!("{share} from and to {} ({})", fact.switches[0], member_hosts())
                }
                1 => format!("{share} between {}", format_switches(&fact.switches)),
                _ => format!("{share} from and to {}", format_switches(&fact.switches)),
            }
        }
        Component::Uplinks(switches) if switches.len() == 1 => format_between(
            "traffic",
            [
                format!("{} ({})", fact.switches[0], member_hosts()),
                match &fact.switches[..] {
                    [_, other] => format!("{other} ({})", format_far_side(index, fact, &slowdown.members)),
                    _ => format_far_side(index, fact, &slowdown.members),
                },
            ],
            effect,
        ),
        Component::Partition(groups) => format_partition(index, fact, groups, effect),
        Component::ClassPair(classes) => {
            let format_class = |class: usize| {
                let members =
                    slowdown.members.iter().copied().filter(|&id| index.endpoints[id].class == class);
                format!("{} ({})", index.classes[class], host_list(&index.get_hosts(members)))
            };
            format_between("traffic", classes.map(format_class), effect)
        }
        Component::Path(pair) => {
            format_between("the path", pair.map(|id| format_endpoint(index, id)), effect)
        }
        Component::Paths => {
            counted(fact.pairs.iter().map(|pair| unordered(pair.each_ref())).unique().count(), "pair")
        }
        _ => fact.component.as_ref().map(format_traffic).unwrap_or_default(),
    }
}

/// `sides[0]` is the side that `effect.asymmetry` refers to.
fn format_between(noun: &str, [near, far]: [String; 2], effect: &SlowEffect) -> String {
    match effect.asymmetry {
        Asymmetry::Only(Direction::Outbound) => format!("{noun} from {near} to {far}"),
        Asymmetry::Only(Direction::Inbound) => format!("{noun} from {far} to {near}"),
        _ => format!("{noun} between {near} and {far}"),
    }
}

/// The affected hosts that are not among `members`.
fn format_far_side(index: &RunIndex, fact: &Fact, members: &[EndpointId]) -> String {
    let near = index.get_hosts(members.iter().copied());
    let far = fact.hosts().into_iter().filter(|host| !near.contains(host)).collect_vec();
    Some(host_list(&far))
        .filter(|list| list.len() <= MAX_FAR_SIDE_LENGTH)
        .unwrap_or_else(|| "the other hosts".to_owned())
}

fn format_partition(
    index: &RunIndex,
    fact: &Fact,
    groups: &[Vec<EndpointId>],
    effect: &SlowEffect,
) -> String {
    let format_group = |group: &[EndpointId]| host_list(&index.get_hosts(group.iter().copied()));
    let members = groups.concat();
    let has_rest = index.get_hosts(members.iter().copied()).len() < fact.hosts().len();
    match groups {
        [only] => {
            // Of two equal sides, neither is the one that is cut off.
            let sides = [format_group(only), format_far_side(index, fact, only)];
            let is_even = 2 * index.get_hosts(only.iter().copied()).len() == fact.hosts().len()
                && effect.asymmetry == Asymmetry::None;
            format_between("traffic", if is_even { unordered(sides) } else { sides }, effect)
        }
        [near, far] if !has_rest => {
            format!("traffic between {} and {}", format_group(near), format_group(far))
        }
        _ => format!("traffic that leaves any of {} groups within {}", groups.len(), format_group(&members)),
    }
}
