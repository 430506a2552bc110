//! The messages of findings about traffic that fails.

use itertools::Itertools;

use super::components::{describe_link_fix, format_component, format_hosts, format_switches};
use super::gpus;
use super::phrases::format_endpoint;
use super::traffic::{feature_name, test_name};
use crate::analysis::failures::{FailureMode, Feature, PairFailure};
use crate::analysis::findings::outage::Outage;
use crate::analysis::localization::channel::Source;
use crate::base::groups::sorted_groups;
use crate::base::hostlist::fold;
use crate::base::prose::{capital, counted};
use crate::base::units::Bytes;
use crate::checks::Library;
use crate::model::{
    Component, Endpoint, EndpointId, Fact, FindingId, Message, Row, RunIndex, Scope, Test, TrafficSpec,
};

const MAX_LISTED_PAIRS: usize = 6;

pub(super) fn build_message(index: &RunIndex, fact: &Fact, outage: &Outage) -> Message {
    let context = Context { index, fact, outage, example: &outage.example };
    match outage.source {
        Source::GpuFailure(_) => gpus::build_failure_message(index, fact, outage),
        _ => Message::new(
            format!("{} {}", context.format_symptom(), context.format_extent()),
            context.build_evidence(),
            context.build_fix(),
        ),
    }
}

pub(super) fn build_mismatch_message(row: &Row) -> Message {
    Message::new(
        "The far end was started with other flags, so the test says nothing about the fabric",
        Vec::from_iter(row.error.as_deref().map(|error| capital(error) + ".")),
        "Start both ends with the same size, number of iterations and MTU (-s, -n and -m of ibv_rc_pingpong).",
    )
}

struct Context<'a> {
    index: &'a RunIndex<'a>,
    fact: &'a Fact,
    outage: &'a Outage<'a>,
    example: &'a PairFailure<'a>,
}

/// Such as ` with 256 connections`, or ` at 64 KiB`.
fn format_demand(row: &Row) -> String {
    match (row.spec.test, row.spec.queue_pairs, row.size) {
        (Test::Connrate, Some(count), _) => format!(" with {}", counted(count as usize, "connection")),
        (_, _, Some(size)) => format!(" at {size}"),
        _ => String::new(),
    }
}

impl Context<'_> {
    fn is_load_test(&self) -> bool {
        matches!(self.outage.source, Source::LoadFailure(_))
    }

    fn get_working_mtu(&self) -> u32 {
        self.example.workaround.and_then(|row| row.settings.mtu).unwrap_or_default()
    }

    fn format_symptom(&self) -> String {
        let row = self.example.row;
        let size = row.size.unwrap_or(Bytes(0));
        match self.example.mode {
            _ if self.is_load_test() => {
                format!(
                    "{} fails{}",
                    capital(&test_name(TrafficSpec { operation: None, queue_pairs: None, ..row.spec })),
                    format_demand(row)
                )
            }
            FailureMode::Broken(None) if self.example.largest_passed.is_some() => {
                format!("Messages of {size} fail")
            }
            FailureMode::Broken(None) => "Traffic fails".to_owned(),
            FailureMode::Broken(Some(feature)) => format!("Only {} fail", feature_name(feature)),
            FailureMode::Intermittent => "Traffic fails at times".to_owned(),
            FailureMode::Hang => format!("Messages of {size} and more never arrive"),
            FailureMode::BlackHole => format!("Packets above {} bytes are lost", self.get_working_mtu()),
            FailureMode::NoValue => format!("There is no {} above zero", row.spec.main_metric().label()),
            FailureMode::Unfinished => "Runs stopped early".to_owned(),
            FailureMode::Corruption => "Payloads arrive changed".to_owned(),
        }
    }

    fn format_extent(&self) -> String {
        let (index, pairs, hosts) = (self.index, &self.outage.pairs, format_hosts(&self.fact.locations));
        let fold_hosts = |ids: &[EndpointId]| fold(index.get_hosts(ids.iter().copied()));
        let involved = pairs.iter().flatten().copied().sorted().dedup().collect_vec();
        let format_classes = |classes: &[usize]| {
            let by_class = sorted_groups(involved.iter().copied(), |&id| index.endpoints[id].class);
            let named = by_class.filter(|ids| classes.contains(&index.endpoints[ids[0]].class));
            named.map(|ids| format!("{} ({})", index.get_class_name(ids[0]), fold_hosts(&ids))).join(" and ")
        };
        match &self.outage.component {
            Component::Class(class) => {
                format!("between {} and every partner, its own kind included", format_classes(&[*class]))
            }
            Component::ClassPair(classes) => {
                format!("between {}, though each works with its own kind", format_classes(classes))
            }
            Component::Endpoint(id) => format!("between {} and every partner", format_endpoint(index, *id)),
            Component::Host(_) => format!(
                "between {hosts} and every partner, on {}",
                counted(self.fact.locations.len(), "rail")
            ),
            Component::Fabric => format!("between every two of {hosts}"),
            Component::Path([a, b]) if a == b => format!("in loopback on {}", format_endpoint(index, *a)),
            Component::Path(pair) => {
                format!("between {}", pair.map(|id| format_endpoint(index, id)).join(" and "))
            }
            Component::Partition(groups) if groups.len() <= 2 => {
                let far = involved.iter().copied().filter(|id| !groups[0].contains(id)).collect_vec();
                let sides = [&groups[0], &far].into_iter().sorted_by_key(|side| (side.len(), *side));
                format!(
                    "on {} between {}",
                    counted(pairs.len(), "path"),
                    sides.map(|side| fold_hosts(side)).join(" and ")
                )
            }
            Component::Uplinks(switches) if self.outage.is_partial => {
                let [failed_count, count] = self.outage.connection_counts;
                let place = if switches.is_empty() {
                    "between switches".to_owned()
                } else {
                    format!("from and to {}", format_switches(&self.fact.switches))
                };
                format!(
                    "on about {:.0}% of the connections {place}",
                    100.0 * failed_count as f64 / count as f64
                )
            }
            Component::Links(_) | Component::Uplinks(_) => {
                format!("over {}", self.fact.component.as_ref().map_or_default(format_component))
            }
            Component::Switch(_) => format!("through {}", self.fact.switches[0]),
            Component::Rail(_) => {
                format!("on {}, among {hosts}", self.fact.component.as_ref().map_or_default(format_component))
            }
            _ => format!("on {} among {hosts}", counted(pairs.len(), "path")),
        }
    }

    fn build_evidence(&self) -> Vec<String> {
        let (example, row) = (self.example, self.example.row);
        let size = row.size.map_or_default(|size| format!(" of {size}"));
        let status =
            if example.mode == FailureMode::NoValue { "zero, or no value" } else { row.status.name() };
        let list_others = |passes: bool| {
            let others = example.others.iter().filter(|(_, has_passed)| *has_passed == passes);
            Some(others.map(|(other, _)| feature_name(*other)).join(", "))
                .filter(|names| !names.is_empty() && matches!(example.mode, FailureMode::Broken(_)))
        };
        let workaround = example.workaround.map(|passed| match (example.mode, passed.settings.gid_index, row.settings.mtu) {
            _ if self.is_load_test() => format!("That pair passes{}.", format_demand(passed)),
            (FailureMode::BlackHole, _, Some(mtu)) => {
                format!("Both ports say that their MTU is at least {mtu}, yet messages pass only with an MTU of {}.", self.get_working_mtu())
            }
            (_, [Some(source), Some(target)], _) => {
                format!("The same passes with GID index {source} on {} and {target} on {}.", passed.source.host, passed.target.host)
            }
            _ => "The same passes with other settings.".to_owned(),
        });
        let [failed_count, count] = self.outage.connection_counts;
        let lines = [
            Some(format!("{} to {}, {}{size}: {}.", row.source.host, row.target.host, feature_name(Feature::from_row(row)), row.error.as_deref().unwrap_or(status))),
            example.largest_passed.map(|size| format!("The largest size that passed there is {size}.")),
            workaround,
            (example.mode == FailureMode::Intermittent).then(|| "The same traffic passed at another moment of the run.".to_owned()),
            (self.fact.id == FindingId::UnequalRoutes).then(|| {
                format!("{failed_count} of {count} connections failed. The same pairs pass on other connections, for which switches choose other ECMP paths.")
            }),
            self.outage.is_shown_by_counters.then(|| "The switches' data counters show more sent into it than received from it.".to_owned()),
            self.describe_different_rails(),
            list_others(true).map(|names| format!("These pass on that pair: {names}.")),
            list_others(false).map(|names| format!("These fail there too: {names}.")),
            Some(self.describe_pairs()),
            self.describe_caveat(),
        ];
        lines.into_iter().flatten().collect()
    }

    /// If the example's endpoints are on different rails, as when `--device` names a port for each host.
    fn describe_different_rails(&self) -> Option<String> {
        let Row { source, target, .. } = self.example.row;
        let find_port = |endpoint: &Endpoint| {
            let host = self.index.run.hosts.iter().find(|host| host.name == endpoint.host)?;
            let ports = host.working_ports().collect_vec();
            let position = ports.iter().position(|(adapter, port)| {
                endpoint.adapter_and_port() == Some((&adapter.name, Some(port.port)))
            })?;
            (ports.len() > 1).then(|| (position, ports[position].1.subnet()))
        };
        let ((source_position, source_subnet), (target_position, target_subnet)) =
            (find_port(source)?, find_port(target)?);
        let reason = if source_subnet == target_subnet {
            "have different positions in their hosts"
        } else {
            "are in different subnets"
        };
        (source_position != target_position && self.outage.passing_count == 0).then(|| {
            let ports = self.example.pair.map(|id| format!("{} of {}", self.index.get_endpoint(id).device.as_deref().unwrap_or_default(), self.index.get_endpoint(id).host));
            format!("{} {reason}, so they are probably on different rails, which many fabrics do not connect. Try the same rail at both ends.", ports.join(" and "))
        })
    }

    fn describe_pairs(&self) -> String {
        let pairs = self
            .outage
            .pairs
            .iter()
            .map(|pair| pair.map(|id| &self.index.get_endpoint(id).host))
            .unique()
            .collect_vec();
        let listed = pairs.iter().take(MAX_LISTED_PAIRS).map(|pair| pair.iter().join("–")).join(", ");
        let rest = pairs
            .len()
            .checked_sub(MAX_LISTED_PAIRS)
            .filter(|count| *count > 0)
            .map_or_default(|count| format!(" and {count} more"));
        format!(
            "Pairs affected: {listed}{rest}. Pairs that pass the same test: {}.",
            self.outage.passing_count
        )
    }

    fn describe_caveat(&self) -> Option<String> {
        let index = self.index;
        let caveat = match self.outage.component {
            _ if self.example.row.spec.test == Test::Alltoall => {
                "An exchange stops at its first failure, so more may be broken."
            }
            Component::Fabric => {
                "With no pair that works, a switch or a setting that all share is as likely as the adapters."
            }
            Component::Path([a, b]) if self.outage.passing_count == 0 && a != b => {
                "Two hosts cannot tell which end is at fault; add a third."
            }
            // Nothing on the wire tells a switch which receive queue a message is for.
            Component::Class(_) | Component::ClassPair(_)
                if !matches!(self.example.mode, FailureMode::Broken(Some(Feature { srq: true, .. }))) =>
            {
                "If each kind sits behind a switch of its own, a fault in a switch would look the same."
            }
            Component::Endpoint(id)
                if index
                    .endpoints
                    .iter()
                    .filter(|other| other.class == index.endpoints[id].class)
                    .count()
                    == 1 =>
            {
                return Some(format!(
                    "It is the only {} here, so the fault can be that kind's as well as this host's.",
                    index.get_class_name(id)
                ));
            }
            _ => return None,
        };
        Some(caveat.to_owned())
    }

    fn build_fix(&self) -> String {
        const KEEP_APART: &str = "keep each job within one kind, for example with Slurm features";
        let (spec, library) = (self.example.row.spec, Library::steering(self.example.row.spec));
        match (self.example.mode, &self.outage.component) {
            (_, Component::Links(_) | Component::Switch(_)) => describe_link_fix(self.fact),
            _ if self.is_load_test() => format!(
                "{}, {}.",
                match self.index.config.scope {
                    Scope::Everything => "If no other finding explains it",
                    Scope::Measurements => "Run `fabscope diagnose` on the same hosts, which tries one connection at a time. If that works",
                },
                match spec.test {
                    Test::Connrate => "look at the limits on queue pairs and locked memory in `fabscope check`, and at `dmesg` on both ends",
                    _ => "the load is the cause: look for drops and pause frames on the switches, and for retransmissions on the hosts",
                }
            ),
            (FailureMode::Corruption, _) => "Drain these hosts and distrust results computed across them. RDMA's checksums cover the wire, \
                so look at adapters, firmware, PCIe and memory, and at any device that rewrites packets.".into(),
            (FailureMode::BlackHole, _) => format!(
                "Raise the MTU of every switch port on the way; on Ethernet, `ping -M do -s 4200 PEER` confirms it. Until then use an MTU of {}.",
                self.get_working_mtu()
            ),
            (FailureMode::Hang, Component::ClassPair(_)) => format!("Bring both kinds' drivers and firmware up to date and send the vendors the output of `fabscope report`. Until then, {KEEP_APART}."),
            (FailureMode::Hang, _) => "Check the adapter's firmware and kernel log, and the error counters along the path; until then keep messages smaller.".into(),
            (FailureMode::Unfinished, _) => "Run these pairs again. If the logs are whole, the runs hung or were killed: look at their last lines.".into(),
            (FailureMode::Intermittent, _) => "Look for a flapping or lossy link: watch the counters with fabscope check, and run again with --thorough.".into(),
            (FailureMode::Broken(_), _) if self.example.workaround.is_some() => "Make applications use the GID index that works, or repair the route for the other.".into(),
            (_, Component::Uplinks(switches)) if switches.len() > 1 => "Leave the hosts alone, and look for a spine above these switches that drops traffic. Take it out of the ECMP group until it is repaired.".into(),
            (_, Component::Uplinks(_)) => describe_link_fix(self.fact),
            (FailureMode::Broken(Some(Feature { srq: true, .. })), _) => format!(
                "Turn shared receive queues off (`MV2_USE_SRQ=0`, or for Open MPI `--mca btl_openib_receive_queues P,65536,256,192,128`), or {KEEP_APART}. \
                 Send the vendor the output of `fabscope report`."
            ),
            (FailureMode::Broken(_), _) if self.outage.verbs_pass => format!(
                "Verbs pass between these hosts, so the software may have taken another device or GID. Set {} and {} to those that work. \
                 `fabscope diagnose` tries every rail, and prints the values.",
                library.device_variable(),
                library.gid_variable()
            ),
            (FailureMode::Broken(Some(feature)), _) => format!("Keep applications off {}, and send the vendor the output of `fabscope report`.", feature_name(feature)),
            (_, Component::Class(_)) => "Mixing is not to blame: repair that kind's driver, provider or firmware, starting with two of its own hosts.".into(),
            (_, Component::ClassPair(_)) => format!("Check that both kinds are on one subnet and partition, and update their firmware. Until then, {KEEP_APART}."),
            (_, Component::Endpoint(_) | Component::Host(_)) => "Drain the host. Check its cable, its switch port, its address or partition, and its kernel log.".into(),
            (_, Component::Fabric | Component::Rail(_)) => "Check the subnet manager or the switches' routes and VLANs, and that the ports chosen are on one fabric.".into(),
            _ => "Follow the route between the ends (ibtracert LID LID, or traceroute on RoCE), and check its links and access rules.".into(),
        }
    }
}
