//! A cluster that answers from a scenario, at once and with no hardware.

mod gpus;
mod inventory;
mod keys;
mod path;
mod round;
mod scenario;
mod settings;
mod sharing;
mod switches;
mod time;
mod traffic;
mod tree;

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;

use self::path::End;
use self::scenario::ModelHost;
use self::settings::Login;
use super::{Backend, Cluster, ClusterError, GpuOutcome, GpuUse, Job, Member, PortChange, Report, Source};
use crate::base::hostlist;
use crate::base::parallel::lock;
use crate::model::{Absence, AbsentHost, Host};

pub use scenario::{Scenario, built_in_scenarios};

struct Simulated {
    scenario: Scenario,
    /// The hosts that were asked for, in that order.
    chosen: Vec<usize>,
    by_name: HashMap<String, usize>,
    noise: Mutex<Rng>,
    /// By host of the scenario: the second at which its ports were last read.
    last_read: Mutex<Vec<f64>>,
}

impl Scenario {
    /// A cluster of some of the scenario's hosts. One seed always gives the same figures.
    pub fn simulate(self, hosts: &[String], seed: u64) -> Result<Cluster, ClusterError> {
        let by_name: HashMap<String, usize> = self.host_names().into_iter().zip(0..).collect();
        let unknown: HashSet<&String> = hosts.iter().filter(|host| !by_name.contains_key(*host)).collect();
        if !unknown.is_empty() {
            let (unknown, known) = (hostlist::fold(unknown), hostlist::fold(by_name.keys()));
            return Err(ClusterError(format!("{} has no host {unknown}; its hosts are {known}", self.name)));
        }
        let chosen = hosts.iter().map(|host| by_name[host]).collect();
        Ok(Cluster(Box::new(Simulated {
            last_read: Mutex::new(vec![0.0; self.hosts.len()]),
            scenario: self,
            chosen,
            by_name,
            noise: Mutex::new(Rng::with_seed(seed)),
        })))
    }
}

impl Simulated {
    fn hosts(&self) -> impl Iterator<Item = &ModelHost> {
        self.chosen.iter().map(|&index| &self.scenario.hosts[index])
    }

    fn end_of<'a>(&'a self, member: &'a Member) -> End<'a> {
        let place = self.by_name[member.host];
        let rails = &self.scenario.hosts[place].rails;
        let rail_index = rails.iter().position(|rail| rail.device == member.spec.device).unwrap_or_default();
        let gpu = member.gpu.and_then(|gpu| gpus::rail_of(rails, gpu));
        End {
            host: member.host,
            place,
            rail_index,
            rail: &rails[rail_index],
            gpu,
            threads: 1.0,
            spec: &member.spec,
        }
    }
}

fn absence(host: &ModelHost) -> Option<Absence> {
    let reason = match host.rails[0].ssh {
        Login::Ok | Login::Chatty => return None,
        Login::Refused => "it refused the connection",
        Login::Hangs => "it did not answer in time",
    };
    Some(Absence::Unreachable {
        reason: reason.to_owned(),
        fix: "Check that the host is up and lets you log in.".to_owned(),
    })
}

impl Backend for Simulated {
    fn describe(&self) -> Vec<Host> {
        self.hosts()
            .filter(|host| absence(host).is_none())
            .map(|host| gpus::add_to(inventory::describe(host, &self.scenario.trees), &host.rails))
            .collect()
    }

    fn update_counters(&self, hosts: &mut [Host], _pause: Duration) {
        for host in hosts {
            let seconds = (host.counter_interval_s.unwrap_or(0.0) + 1.0).max(self.scenario.clock.seconds());
            host.counter_interval_s = Some(seconds);
            for (adapter, rail) in
                host.adapters.iter_mut().zip(&self.scenario.hosts[self.by_name[&host.name]].rails)
            {
                for port in adapter.ports.iter_mut().filter(|port| !port.counters.is_empty()) {
                    port.counters_after = inventory::counters(rail, seconds);
                }
            }
        }
    }

    fn port_changes(&self, hosts: &[&str]) -> Vec<Option<Vec<PortChange>>> {
        let (now, mut last_read) = (self.scenario.clock.seconds(), lock(&self.last_read));
        let changes = |host: &&str| {
            let place = self.by_name[*host];
            let (host, since) = (&self.scenario.hosts[place], std::mem::replace(&mut last_read[place], now));
            absence(host)
                .is_none()
                .then(|| host.rails.iter().filter_map(|rail| rail.change(since, now)).collect())
        };
        hosts.iter().map(changes).collect()
    }

    fn simulated_time(&self) -> Option<Duration> {
        Some(self.scenario.clock.now())
    }

    fn pass_simulated_time(&self, time: Duration) {
        self.scenario.clock.advance(time);
    }

    fn try_gpus(&self, uses: &[GpuUse]) -> Vec<Option<GpuOutcome>> {
        let rail = |it: &GpuUse| gpus::rail_of(&self.scenario.hosts[self.by_name[it.host]].rails, it.gpu);
        uses.iter().map(|it| Some(rail(it)?.gpudirect.registration())).collect()
    }

    fn run(&self, job: &Job) -> Report {
        self.run_round(std::slice::from_ref(job)).pop().unwrap_or_default()
    }

    fn run_round(&self, jobs: &[Job]) -> Vec<Report> {
        round::run(jobs, |member| self.end_of(member), &self.scenario, &mut lock(&self.noise))
    }

    fn absent(&self) -> Vec<AbsentHost> {
        self.hosts()
            .filter_map(|host| Some(AbsentHost { name: host.name.clone(), why: absence(host)? }))
            .collect()
    }

    fn source(&self) -> Source {
        Source::Scenario(self.scenario.name.clone())
    }
}
