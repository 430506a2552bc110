//! Giving a live run its topology: from files, or from the cluster itself.

use std::time::Duration;

use itertools::Itertools;

use super::inspect::begin;
use super::job_settings::apply_job_settings;
use super::rails::choose_sites;
use super::routing::read_routing;
use crate::cluster::Cluster;
use crate::cluster::topology::Fetched;
use crate::model::{DeviceChoice, Routing, Run, SurveyConfig, Topology};

pub(crate) enum Switches {
    Live,
    /// With the notes on the files. The cluster is not asked, even if this is empty.
    Given(Topology, Vec<String>),
}

impl Switches {
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Live)
    }

    /// The cabling, and if it is read live, a first reading of the counters.
    fn add_cabling(self, run: &mut Run, cluster: &Cluster) {
        match self {
            Self::Live => keep(cluster.topology(&run.hosts), run),
            Self::Given(topology, mut notes) => {
                run.topology = topology;
                run.about.notes.append(&mut notes);
            }
        }
    }

    /// The same, with the routing and the tables that the routes between the chosen ports need. Routing depends on the
    /// service level, so this first gives `options` that of the jobs.
    pub fn add_with_routes(self, run: &mut Run, cluster: &Cluster, options: &mut SurveyConfig) {
        let (is_live, sites) = (self.is_live(), choose_sites(&run.hosts, &options.devices));
        apply_job_settings(&mut options.tuning, run, &sites);
        self.add_cabling(run, cluster);
        run.topology.switches.iter_mut().for_each(|switch| switch.data_counters.clear());
        run.topology.routing = read_routing(&run.topology, &sites, options.tuning.service_level.unwrap_or(0));
        if is_live
            && !run.topology.cables.is_empty()
            && run.hosts.len() > 1
            && run.topology.routing != Routing::Adaptive
        {
            let ports = sites.iter().filter_map(|site| site.port.guid).collect_vec();
            keep(cluster.0.routes(std::mem::take(&mut run.topology), &ports), run);
        }
    }

    /// The hosts and the switches, with the counters of both read across one pause. Sends no traffic.
    pub fn inspect(self, cluster: &Cluster, pause: Duration) -> Run {
        let (mut run, is_live) = (begin(cluster), self.is_live());
        self.add_cabling(&mut run, cluster);
        let service_level = run.find_job_service_level().map_or(0, |(_, level)| level);
        run.topology.routing =
            read_routing(&run.topology, &choose_sites(&run.hosts, &DeviceChoice::All), service_level);
        cluster.0.update_counters(&mut run.hosts, pause);
        if is_live {
            read_counters_again(&mut run, cluster);
        }
        Run { absent: cluster.0.absent(), ..run }
    }
}

pub(super) fn read_counters_again(run: &mut Run, cluster: &Cluster) {
    if !run.topology.cables.is_empty() {
        keep(cluster.0.second_reading(std::mem::take(&mut run.topology)), run);
    }
}

/// Whoever looks at one host has not asked about the fabric, and is not told what is missing.
fn keep(fetched: Fetched, run: &mut Run) {
    let is_news = |note: &String| run.hosts.len() > 1 && !run.about.notes.contains(note);
    let note = fetched.note().filter(is_news);
    run.about.notes.extend(note);
    run.topology = fetched.topology;
}
