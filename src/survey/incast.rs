//! Many hosts send to one, which tests PFC and ECN. Each receiver has its turn, with latency and counters beside it.

use std::time::Duration;

use itertools::{Itertools, iproduct};

use super::alltoall::{AllToAll, HostSet};
use super::diagnose::{SMALL, reliable};
use super::exchange::Exchange;
use super::known::Known;
use super::measure::DEFAULT_REPEATS;
use super::pairs::by_rail;
use super::plan::{Plan, Step};
use super::runner::Runner;
use super::task::Task;
use super::{Length, Measurement, Sizes};
use crate::model::{LARGE_MESSAGE, Mode, Operation, Phase, Row, Settings, Test, TrafficSpec};

/// Congestion control settles within a few milliseconds.
const DEFAULT_TIME: Duration = Duration::from_millis(100);
/// Of one rail. It bounds the number of rows, which is the receivers times the senders.
pub(super) const MAX_RECEIVERS: usize = 32;
/// The limits for each rail in `diagnose`, whose tests of pairs have already covered every host.
const MAX_DIAGNOSIS_HOSTS: usize = 32;
const MAX_DIAGNOSIS_RECEIVERS: usize = 4;

/// At most `count` of `sites`, evenly spaced, so that they are on different switches.
fn select_evenly(sites: &[usize], count: usize) -> Vec<usize> {
    (0..count).map(|index| sites[index * sites.len() / count]).dedup().collect()
}

impl Plan<'_> {
    /// The first site of each step's set is its receiver.
    pub(super) fn list_incasts(
        &self,
        request: &AllToAll,
        rails: &[Vec<usize>],
        max_receivers: usize,
        repeats: u32,
    ) -> Vec<Step<'static>> {
        let mut request = request.clone();
        if let Length::Automatic(_) = request.measurement.length {
            request.measurement.length = Length::Duration(DEFAULT_TIME);
        }
        let rails = rails.iter().filter(|rail| rail.len() > 1);
        let turns = rails
            .flat_map(|rail| {
                select_evenly(rail, max_receivers).into_iter().map(move |receiver| (rail, receiver))
            })
            .collect_vec();
        let create_step = |(repeat, &(rail, receiver)): (u32, &(&Vec<usize>, usize))| {
            let sites =
                [receiver].into_iter().chain(rail.iter().copied().filter(|&site| site != receiver)).collect();
            Step::Exchange {
                wanted: request.clone(),
                set: HostSet { name: Settings::ALL_HOSTS.to_owned(), sites },
                repeat,
            }
        };
        iproduct!(1..=repeats, &turns).map(create_step).collect()
    }

    /// For `diagnose`, on each RoCE rail without a failing pair. One such pair would stop the whole exchange.
    pub(super) fn list_diagnosis_incasts(&self, known: &Known) -> Vec<Step<'static>> {
        let is_loadable = self.find_loadable_sites(known, LARGE_MESSAGE);
        let failing_rails =
            known.dead.keys().map(|(pair, ..)| self.sites[pair[0]].rail).unique().collect_vec();
        let is_usable = |&site: &usize| {
            is_loadable[site]
                && self.sites[site].speaks_roce()
                && !self.options.tuning.cm
                && !failing_rails.contains(&self.sites[site].rail)
        };
        let rails =
            by_rail(&self.sites).into_iter().map(|rail| rail.into_iter().filter(is_usable).collect_vec());
        let rails = rails
            .filter(|rail| rail.len() > 2)
            .map(|rail| select_evenly(&rail, MAX_DIAGNOSIS_HOSTS))
            .collect_vec();
        let spec = TrafficSpec { mode: Some(Mode::Incast), ..reliable(Test::Alltoall, Operation::Send) };
        let measurement =
            Measurement { spec, sizes: Sizes::one(LARGE_MESSAGE), length: Length::Automatic(1) };
        self.list_incasts(
            &AllToAll { measurement, ranks_per_host: 1 },
            &rails,
            MAX_DIAGNOSIS_RECEIVERS,
            DEFAULT_REPEATS,
        )
    }

    /// Round trips from one sender to the receiver, which wait in the same queue as the incast. They take half its time.
    fn create_incast_latency_task(&self, request: &AllToAll, set: &HostSet, repeat: u32) -> Option<Task> {
        let Length::Duration(time) = request.measurement.length else { return None };
        let length = Length::Duration(time * request.measurement.sizes.0.len() as u32 / 2);
        let pair = [set.sites[1 + (repeat as usize - 1) % (set.sites.len() - 1)], set.sites[0]];
        Some(self.repeated(
            &self.task(
                pair,
                reliable(Test::Latency, Operation::Send),
                &[SMALL].into(),
                length,
                Phase::Survey,
            ),
            repeat,
        ))
    }
}

impl Runner<'_> {
    pub(super) fn run_incast(&mut self, request: &AllToAll, set: &HostSet, repeat: u32) {
        let (plan, stage) = (self.plan, request.stage(set));
        let set_mode =
            |mode: Mode| move |row: Row| Row { spec: TrafficSpec { mode: Some(mode), ..row.spec }, ..row };
        let loaded = Vec::from_iter(plan.create_incast_latency_task(request, set, repeat));
        if let [task] = &loaded[..]
            && repeat == 1
        {
            self.run_in_step(
                stage.name,
                &[Task { length: Length::Automatic(1), ..task.clone() }],
                set_mode(Mode::Idle),
            );
        }
        // The round trips get the cores after those of the ranks.
        let ranks = set.sites.iter().flat_map(|&site| std::iter::repeat_n(site, request.ranks_per_host));
        let cpus = plan.cores.assign(
            &ranks
                .chain(loaded.iter().flat_map(|task| task.pair))
                .map(|site| &plan.sites[site])
                .collect_vec(),
        );
        self.observer.begin(stage.name, stage.expected);
        let deltas = self.measure_congestion(&set.sites, |runner| {
            let mut rows = Vec::new();
            let (latency_rows, _) =
                runner.attempt(&loaded, &cpus[cpus.len() - 2 * loaded.len()..], |cluster, jobs| {
                    let reports;
                    (rows, reports) = Exchange::new(plan, cluster, request, set, repeat).run(jobs);
                    reports
                });
            rows.extend(latency_rows.into_iter().map(set_mode(Mode::Loaded)));
            runner.record(stage.name, stage.expected, rows);
        });
        if let Some(port) = plan.sites[set.sites[0]].port_in(self.run) {
            deltas
                .into_iter()
                .for_each(|(name, delta)| *port.incast_counters.entry(name).or_default() += delta);
        }
    }
}
