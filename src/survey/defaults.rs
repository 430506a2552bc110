//! fabscope chooses a rail and a GID that work, which would hide why other programs fail.
//! So it says what it chose, and tries the GIDs that those would take.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use itertools::Itertools;

use super::agree::gid_choices;
use super::diagnose::{PLAIN, SMALL};
use super::pairs::Pair;
use super::plan::Plan;
use super::runner::Runner;
use super::task::Task;
use crate::base::prose::{host_list, listed};
use crate::model::{Endpoint, LinkLayer, Row, Run, Status, Tuning};

const PAIRS_TRIED: usize = 2;
/// The same pair has just answered in microseconds, and the wait is spent on every routed fabric.
const TRIAL_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_CHOICES_TOLD: usize = 4;

fn key(end: &Endpoint) -> (&str, Option<&str>) {
    (&end.host, end.device.as_deref())
}

impl Plan<'_> {
    /// A sentence for each thing that fabscope chose among several.
    pub(super) fn choices_made(&self, run: &Run) -> Vec<String> {
        let has_several = |host: usize| run.hosts[host].working_ports().nth(1).is_some();
        let chose_port =
            self.options.devices.is_single_rail() && self.sites.iter().any(|site| has_several(site.host));
        let ports = self
            .sites
            .iter()
            .filter(|_| chose_port)
            .filter_map(|site| Some((site.endpoint.device.clone()?, site.name())));
        let is_chosen = |row: &&Row| {
            row.status == Status::Ok
                && row.source.link_layer == Some(LinkLayer::Ethernet)
                && self.options.tuning.gid_index.is_none()
        };
        let ends = run
            .rows
            .iter()
            .filter(is_chosen)
            .flat_map(|row| [&row.source, &row.target].into_iter().zip(row.settings.gid_index));
        let gids = ends.filter_map(|(end, index)| Some((index?, end.host.as_str()))).unique();
        let sentences = [
            on_hosts(ports)
                .map(|ports| format!("fabscope chose the port {ports}; --device all measures every rail.")),
            on_hosts(gids).map(|gids| format!("fabscope chose GID index {gids}.")),
        ];
        sentences.into_iter().flatten().collect()
    }

    /// Among those that work, the farthest apart, since only a router stops a link-local GID.
    fn pairs_for_trials(&self, run: &Run) -> Vec<Pair> {
        let subnets = self.sites.iter().map(|site| site.port.subnet()).collect_vec();
        let nearness = |&[a, b]: &Pair| {
            (subnets[a] == subnets[b], self.routes.switches([a, b]).is_none_or(|[a, b]| a == b))
        };
        list_passed_pairs(self, run)
            .into_iter()
            .filter(|pair| self.sites[pair[0]].speaks_roce())
            .k_smallest_by_key(PAIRS_TRIED, |pair| (nearness(pair), *pair))
            .collect()
    }
}

/// The pairs of two hosts whose probe has passed.
pub(super) fn list_passed_pairs(plan: &Plan, run: &Run) -> Vec<Pair> {
    let passed = run
        .rows
        .iter()
        .filter(|row| row.spec.test == PLAIN.test && row.status == Status::Ok && !row.is_loopback());
    let passed: HashSet<_> = passed.map(|row| [key(&row.source), key(&row.target)]).collect();
    plan.pairs
        .iter()
        .copied()
        .filter(|pair| passed.contains(&pair.map(|site| key(&plan.sites[site].endpoint))))
        .collect()
}

/// Such as `3`, or `3 on n[01-02] and 5 on n03`.
pub(super) fn on_hosts<'a, V: Ord + ToString>(choices: impl Iterator<Item = (V, &'a str)>) -> Option<String> {
    let mut hosts = BTreeMap::<V, Vec<&str>>::new();
    choices.for_each(|(value, host)| hosts.entry(value).or_default().push(host));
    if hosts.len() < 2 {
        return hosts.keys().next().map(V::to_string);
    }
    let each = hosts.iter().map(|(value, hosts)| format!("{} on {}", value.to_string(), host_list(hosts)));
    let rest = (hosts.len() > MAX_CHOICES_TOLD).then(|| "others elsewhere".to_owned());
    Some(listed(&each.take(MAX_CHOICES_TOLD).chain(rest).collect_vec()))
}

impl Runner<'_> {
    /// Tries index 0, and any that a variable fixes. The ports keep the outcome: as rows, it would count against the fabric.
    pub(super) fn try_default_gids(&mut self) {
        let Plan { sites, options, .. } = self.plan;
        if options.tuning.cm
            || options.tuning.gid_index.is_some()
            || !sites.iter().any(|site| site.speaks_roce())
        {
            return;
        }
        for pair in self.plan.pairs_for_trials(self.run) {
            let fixed = |variable| {
                self.run.get_variable(&self.run.hosts[sites[pair[0]].host], variable)?.parse().ok()
            };
            let indexes: BTreeSet<u8> =
                ["NCCL_IB_GID_INDEX", "UCX_IB_GID_INDEX"].into_iter().filter_map(fixed).chain([0]).collect();
            let chosen = gid_choices(pair.map(|site| &sites[site])).first().copied();
            for index in indexes.into_iter().filter(|&index| chosen != Some([index; 2])) {
                self.try_gid(pair, index);
            }
        }
    }

    fn try_gid(&mut self, pair: Pair, index: u8) {
        let Some(has_passed) =
            self.try_connection(pair, Tuning { gid_index: Some([index; 2]), ..self.plan.options.tuning })
        else {
            return;
        };
        for site in pair.map(|site| &self.plan.sites[site]) {
            if let Some(port) = site.port_in(self.run) {
                *port.gid_trials.entry(index.into()).or_insert(true) &= has_passed;
            }
        }
    }

    /// Whether a round trip passes, with a short timeout and without a row. `None` if it could not be attempted.
    pub(super) fn try_connection(&mut self, pair: Pair, tuning: Tuning) -> Option<bool> {
        let tuning = Tuning { timeout: tuning.timeout.min(TRIAL_TIMEOUT), ..tuning };
        let task = Task { tuning, ..self.plan.probe(pair, PLAIN, &[SMALL].into()) };
        let (rows, _) = self.attempt(&[task], &[None; 2], |cluster, jobs| cluster.run_round(jobs));
        let status = rows.first()?.status;
        (status == Status::Ok || status.is_pair_fault()).then_some(status == Status::Ok)
    }
}
