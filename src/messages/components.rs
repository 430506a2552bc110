//! The names of components, within a sentence.

use itertools::Itertools;

use super::cabling::from_to;
use super::phrases::format_device;
use crate::base::groups::distinct;
use crate::base::prose::{host_list, listed};
use crate::model::{Component, DeviceLocation, Fact};

/// More switches or alternatives than this are counted, and not listed.
const MAX_LISTED_COUNT: usize = 4;

pub(crate) fn format_hosts(locations: &[DeviceLocation]) -> String {
    host_list(&distinct(locations.iter().map(|location| &location.host)))
}

pub(super) fn format_switches(names: &[String]) -> String {
    match names.len() {
        ..=MAX_LISTED_COUNT => listed(names),
        count => format!("{} and {} more switches", names[..2].join(", "), count - 2),
    }
}

pub(crate) fn format_component(component: &Component) -> String {
    match component {
        Component::Endpoint(location) => format_device(&location.host, location.device()),
        Component::GpuPath(location) => {
            format!("the GPU path of {}", format_device(&location.host, location.device()))
        }
        Component::Host(name) | Component::Switch(name) => name.clone(),
        Component::Path([a, b]) => format!("the path between {} and {}", a.host, b.host),
        Component::Links(cables) => {
            cables.iter().map(|cable| format!("the cable {}", from_to(cable))).join(" or ")
        }
        Component::Uplinks(switches) if switches.is_empty() => "the links between switches".to_owned(),
        Component::Uplinks(switches) => format!("the uplinks of {}", format_switches(switches)),
        Component::Fabric => "the whole fabric".to_owned(),
        Component::Rail(device) => format!("the rail of {device}"),
        Component::Class(name) => format!("the {name} hosts"),
        Component::ClassPair([a, b]) => format!("the mixing of {a} and {b}"),
        Component::HostGroup(members) => format_hosts(members),
        Component::Partition(groups) => format!("the links to {}", format_hosts(&groups.concat())),
        Component::Paths => "several paths".to_owned(),
        Component::Setting(id) => id.name().to_owned(),
    }
}

/// The traffic that crosses `component`.
pub(super) fn format_traffic(component: &Component) -> String {
    match component {
        Component::Path([a, b]) => format!("traffic between {} and {}", a.host, b.host),
        Component::ClassPair([a, b]) => format!("traffic between {a} and {b} hosts"),
        Component::Fabric => "all traffic".to_owned(),
        Component::Switch(name) => format!("traffic through {name}"),
        Component::Rail(_) | Component::Paths => format!("traffic on {}", format_component(component)),
        Component::Links(_) | Component::Uplinks(_) | Component::Partition(_) => {
            format!("traffic over {}", format_component(component))
        }
        _ => format!("traffic with {}", format_component(component)),
    }
}

/// A line of evidence that lists what else could be at fault.
pub(super) fn describe_alternatives(fact: &Fact) -> Option<String> {
    let names = fact.alternatives.iter().map(format_component).unique().collect_vec();
    let rest = names.len().saturating_sub(MAX_LISTED_COUNT);
    let rest = if rest > 0 { format!(" or {rest} more") } else { String::new() };
    (!names.is_empty()).then(|| {
        format!(
            "The measurements cannot rule out {}{rest} as the cause instead.",
            names.iter().take(MAX_LISTED_COUNT).join(" or ")
        )
    })
}

/// A line of evidence on the rates at which the cables of `fact` have trained, if they differ from the fabric's usual rate.
pub(super) fn describe_cable_rates(fact: &Fact, all_cables: &[crate::model::Cable]) -> Option<String> {
    let best = all_cables.iter().filter_map(|cable| cable.data_gbps()).reduce(f64::max)?;
    let slowest = fact.cables.iter().min_by_key(|cable| cable.data_gbps().map_or(u64::MAX, f64::to_bits))?;
    let (gbps, lanes, speed) = (slowest.data_gbps()?, slowest.lanes?, slowest.speed?);
    let count = fact.cables.iter().filter(|cable| cable.data_gbps() == Some(gbps)).count();
    let subject = if fact.cables.len() == 1 {
        "It runs".to_owned()
    } else {
        format!("{count} of its {} cables run", fact.cables.len())
    };
    (gbps < best).then(|| {
        format!("{subject} at {lanes}X {speed} ({gbps:.0} Gb/s), where other cables reach {best:.0} Gb/s.")
    })
}

/// What to do about the cables or the switch of `fact`.
pub(super) fn describe_link_fix(fact: &Fact) -> String {
    match &fact.component {
        Some(Component::Switch(name)) => {
            format!("Leave the hosts alone, and look at {name}: its ports' rates, its log, temperature and firmware. Restart or replace it.")
        }
        Some(Component::Uplinks(_)) if !fact.switches.is_empty() => format!(
            "Leave the hosts alone, and check the uplinks of {} for number, width, speed and errors (iblinkinfo, ibqueryerrors, or the switch's counters).",
            format_switches(&fact.switches)
        ),
        Some(Component::Links(_)) if fact.alternatives.is_empty() => {
            "Leave the hosts alone. Reseat or replace the cable; if that does not help, move it to other ports. Until then, disabling one of its ports makes the subnet manager route round it.".to_owned()
        }
        Some(Component::Links(_)) => {
            "Replace nothing yet: read the error counters of each candidate (ibqueryerrors), or disable one at a time and measure again.".to_owned()
        }
        _ => "Leave the adapters alone and look between them: trace the route (ibtracert, or traceroute on RoCE), then check each link on it for width, speed and errors (iblinkinfo, ibqueryerrors, or the switches' counters).".to_owned(),
    }
}
