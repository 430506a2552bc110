//! What to do about a slow component.

use itertools::Itertools;

use crate::analysis::findings::slowdown::Slowdown;
use crate::analysis::localization::channel::Source;
use crate::analysis::localization::observation::ReferenceSource;
use crate::base::prose::listed;
use crate::base::text::shell_word;
use crate::messages::components::{describe_link_fix, format_component, format_switches};
use crate::model::{Component, Fact, RunIndex, Test};

const BELOW_LINK_FIX: &str = "Check, in this order: PCIe relaxed ordering in the adapter (`mlxconfig q PCI_WR_ORDERING`) and the BIOS; \
    MaxReadReq and ACS in `lspci -vv`; the IOMMU; the MTU; and on RoCE, flow control. If `fabscope bw --qps 8` fills the link, one \
    connection is the limit and the fabric is fine.";
const ABOVE_LATENCY_LIMIT_FIX: &str = "Check what these hosts share: the CPU governor and C-states, the NUMA node that the test ran on, \
    the IOMMU and the firmware, and whether other traffic was loading the fabric.";
const SHARED_CHANGE_FIX: &str = "Look at what changed for all of these hosts: firmware, driver, kernel, BIOS or switch settings. \
    fabscope check shows them as they are now.";

pub(super) fn build_fix(index: &RunIndex, fact: &Fact, slowdown: &Slowdown) -> String {
    let effect = &slowdown.effects[0];
    let check_command = || {
        let hosts = slowdown
            .members
            .first()
            .copied()
            .into_iter()
            .chain(slowdown.healthy_peer)
            .map(|id| &index.get_endpoint(id).host);
        format!("`fabscope check -w {}`", shell_word(&hosts.format(",").to_string()))
    };
    let ambiguous_hosts =
        fact.alternatives.iter().filter(|other| other.is_on_hosts()).map(format_component).collect_vec();
    match slowdown.component {
        _ if slowdown.source == Source::Bisection => describe_bisection_fix(index),
        _ if slowdown.source == Source::Exchange => {
            "Run `fabscope diagnose` on it and a few peers, to see whether its link, its slot or its cores are the cause.".to_owned()
        }
        Component::Endpoint(_) | Component::Host(_) | Component::GpuPath(_) => {
            format!("Keep jobs off it, and check it: {}. {}", check_command(), describe_host_steps(fact, slowdown))
        }
        Component::Fabric | Component::Class(_) => match effect.expected.source {
            ReferenceSource::LinkRate => BELOW_LINK_FIX.to_owned(),
            ReferenceSource::LatencyLimit => ABOVE_LATENCY_LIMIT_FIX.to_owned(),
            _ => SHARED_CHANGE_FIX.to_owned(),
        },
        Component::HostGroup(_) | Component::Rail(_) | Component::Switch(_) if !slowdown.members.is_empty() => format!(
            "Swap no cables yet: so many hosts share one cause. Look at what they have in common, such as {}, a batch of hardware, or BIOS and power settings, and compare one with a healthy host: {}.",
            fact.switches.first().map_or("a switch", String::as_str),
            check_command()
        ),
        Component::Uplinks(ref switches) if effect.is_hashed => format!(
            "Leave the hosts alone, and compare {}: their speeds, their error and drop counters, and which of them carries the slow connections. Take the bad one out of the ECMP group until it is repaired.",
            match switches.len() {
                0 => "the links between the switches".to_owned(),
                1 => format!("the uplinks of {}", format_switches(&fact.switches)),
                _ => "the spines above these switches".to_owned(),
            }
        ),
        Component::Path(_) if !ambiguous_hosts.is_empty() => format!(
            "Measure {} with another host before you touch anything: an adapter or its slot can be the cause as well as the path. `fabscope diagnose` on three hosts or more tells which.",
            listed(&ambiguous_hosts)
        ),
        Component::Paths if !index.switches.has_tables() => {
            describe_link_fix(fact) + " With the routing tables (dump_fts, given to --topology), fabscope names the cable that they share."
        }
        _ => describe_link_fix(fact),
    }
}

fn describe_host_steps(fact: &Fact, slowdown: &Slowdown) -> &'static str {
    if slowdown.effects.iter().all(|effect| effect.traffic.is_delay()) {
        "A delay to small messages points to the host before its cable: look for other load on it, and compare its power settings in the BIOS, and its hops to the others, with a good host's."
    } else if fact.locations.len() > 2 {
        "So many rails seldom have a bad cable each: compare its BIOS settings, its memory and its other load with a good host's."
    } else {
        "If its link and slot are in order, swap its cable and switch port with a good host's, and replace the adapter only if the fault stays with this host."
    }
}

pub(super) fn describe_bisection_fix(index: &RunIndex) -> String {
    let first = match index.sets.iter().any(|set| set.spec.test == Test::Bw) {
        true => "One pair at a time does not show this.",
        false => {
            "Run `fabscope diagnose` on the same hosts, which names a slow cable or host. If it finds none, the load is the cause."
        }
    };
    format!(
        "{first} On the switches, look for ports that wait for credits (PortXmitWait), or on Ethernet for pause frames and drops; then check congestion control, and whether other jobs were using the uplinks."
    )
}
