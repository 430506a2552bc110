//! Where hosts are plugged in, and where the topology does not fit them.

use itertools::Itertools;

use super::phrases::format_device;
use crate::analysis::TestedCount;
use crate::base::prose::{counted, host_list, listed};
use crate::checks::cabling::Mismatch;
use crate::model::topology::Attachment;
use crate::model::{Routing, RunIndex, Test, Topology};

const MAX_ATTACHMENTS: usize = 6;

/// One line of evidence, or none.
pub(super) fn attachments(all: &[Attachment]) -> Option<String> {
    let each = all.iter().take(MAX_ATTACHMENTS).enumerate().map(
        |(at, Attachment { location: place, switch, port })| {
            // Without a port, the source may have spoken of the host as a whole.
            let has_several = all.iter().filter(|other| other.location.host == place.host).count() > 1;
            let end = format_device(&place.host, place.device().filter(|_| port.is_some() || has_several));
            let port = port.as_ref().map_or_else(String::new, |port| format!(" port {port}"));
            format!("{end} {}on {switch}{port}", if at == 0 { "is " } else { "" })
        },
    );
    let rest = all.len().checked_sub(MAX_ATTACHMENTS).filter(|rest| *rest > 0);
    let parts = each.chain(rest.map(|rest| format!("{rest} more on other ports"))).collect_vec();
    (!parts.is_empty()).then(|| format!("{}.", listed(&parts)))
}

pub(super) fn ungrouped(topology: &Topology, hosts: &[String]) -> String {
    let source =
        if topology.is_only_groups() { "--groups does not list" } else { "The topology does not place" };
    format!("{source} {}, so an uplink cannot be ruled out for them.", host_list(hosts))
}

/// What the run says about `cables`, which are those between switches.
pub(super) fn describe_routing(index: &RunIndex, routing: Routing, cables: TestedCount) -> String {
    let all = format!("the {} between switches", counted(cables.known, "cable"));
    let has_loads = index.sets.iter().any(|set| set.spec.test == Test::Bisection);
    let adaptive = "Routing is adaptive, so a slow uplink shows only when its leaf is fully loaded.";
    match routing {
        Routing::Adaptive if index.run.topology.switches.is_empty() => {
            format!(
                "{adaptive} No uplink was tested, since the switches are unknown; `fabscope diagnose` tests them as root, or with --topology."
            )
        }
        Routing::Adaptive if cables.known == 0 && has_loads => {
            format!(
                "{adaptive} The cables are unknown, so leaves were compared with each other. A slow spine that they all share would not show."
            )
        }
        Routing::Adaptive if cables.known == 0 => format!("{adaptive} No uplink was tested."),
        Routing::Adaptive if has_loads => format!("{adaptive} The loads tested {} of {all}.", cables.tested),
        Routing::Adaptive => format!("{adaptive} None of {all} was tested."),
        Routing::Hashed => format!("Routes are hashed, so it is unknown which of {all} were crossed."),
        Routing::Fixed | Routing::Unknown => {
            format!("Routing may be adaptive, so it is unknown which of {all} were crossed.")
        }
    }
}

pub(super) fn mismatch(mismatch: &Mismatch) -> String {
    const AFRESH: &str = "Run ibnetdiscover again, and dump_fts if you gave its tables.";
    match mismatch {
        Mismatch::Missing(hosts) => format!(
            "The topology has no switch for a port of {}. It may be stale, or of another subnet, or have other \
             names for the hosts.",
            host_list(hosts)
        ),
        Mismatch::Ambiguous(hosts) => format!(
            "The topology has several switches for {}, and nothing says which was used; name each row's device, or \
             add the hosts' ibstat.",
            host_list(hosts)
        ),
        Mismatch::LidChanged(hosts, [dumped, now]) => format!(
            "The dump is stale: it has other LIDs for {} ({} had {dumped} and has {now}), so its routes to them are \
             not used. {AFRESH}",
            host_list(hosts),
            hosts[0]
        ),
        Mismatch::OtherCard(hosts) => {
            format!(
                "The dump is stale: it has another card under the name or LID of {}. {AFRESH}",
                host_list(hosts)
            )
        }
    }
}
