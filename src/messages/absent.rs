//! Hosts that took no part.

use crate::base::hostlist::fold;
use crate::base::units::three_digits;
use crate::model::{Absence, AbsentHost, Message};

const MAX_EVIDENCE: usize = 8;

pub(super) fn words(hosts: &[&AbsentHost]) -> Message {
    let names = fold(hosts.iter().map(|host| &host.name));
    let evidence = |host: &&AbsentHost| match &host.why {
        Absence::Unreachable { reason, .. } => format!("{}: {reason}.", host.name),
        Absence::Busy { device, gbps } => {
            format!("{}: {device} was already carrying {} Gb/s.", host.name, three_digits(*gbps))
        }
    };
    let was = if hosts.len() == 1 { "was" } else { "were" };
    let (summary, fix) = match &hosts[0].why {
        Absence::Unreachable { fix, .. } => {
            (format!("{names} could not be reached, or {was} lost during the run"), fix.as_str())
        }
        Absence::Busy { .. } => (
            format!("{names} {was} in use, and left out"),
            "Drain the host or wait for its job to end. --allow-busy measures it anyway, and slows both that job and the test.",
        ),
    };
    Message::new(summary, hosts.iter().take(MAX_EVIDENCE).map(evidence).collect(), fix)
}
