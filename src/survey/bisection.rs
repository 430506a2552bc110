//! Every host sends across the fabric at once, while a few measure latency.

use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;

use super::diagnose::{SMALL, reliable};
use super::known::Known;
use super::pairs::{Pair, by_rail};
use super::plan::{Plan, Step};
use super::runner::Runner;
use super::task::Task;
use super::{Length, Stage, SurveyError};
use crate::base::groups::grouped;
use crate::base::text::natural_order;
use crate::base::units::Bytes;
use crate::model::{Mode, Operation, Phase, Row, Test, TrafficSpec};

pub(super) const DEFAULT_PAIRINGS: u32 = 5;
/// Long against the time in which the streams start, and enough for queues to fill.
const LOAD_TIME: Duration = Duration::from_secs(1);
const MAX_LATENCY_PAIRS: usize = 8;
const HOSTS_FOR_A_LATENCY_PAIR: usize = 8;
const STAGE: &str = "bisection";

/// One pairing of the rails that run at once.
pub(super) struct Load {
    rails: Vec<Vec<usize>>,
    size: Bytes,
    time: Duration,
    repeat: u32,
}

struct Tasks {
    streams: Vec<Task>,
    round_trips: Vec<Task>,
}

impl Plan<'_> {
    /// There are none without two hosts on a rail.
    pub(super) fn loads(&self, sizes: &[Bytes], length: Length, loads_all_rails: bool) -> Vec<Step<'static>> {
        let time = if let Length::Duration(time) = length { time } else { LOAD_TIME };
        let rails = by_rail(&self.sites).into_iter().filter(|rail| rail.len() > 1).collect_vec();
        let at_once = if loads_all_rails || self.options.runs_all_rails_concurrently() {
            rails.len().max(1)
        } else {
            1
        };
        let repeats = 1..=self.options.repeats.unwrap_or(DEFAULT_PAIRINGS);
        let each = itertools::iproduct!(repeats, sizes, rails.chunks(at_once));
        each.map(|(repeat, &size, rails)| Step::Load(Load { rails: rails.to_vec(), size, time, repeat }))
            .collect()
    }

    pub(super) fn bisecting(
        &self,
        sizes: &[Bytes],
        length: Length,
    ) -> Result<Vec<Step<'static>>, SurveyError> {
        let steps = self.loads(sizes, length, false);
        if steps.is_empty() && !self.pairs.is_empty() {
            return Err(SurveyError("bisection needs at least two hosts; name them with -w".to_owned()));
        }
        let is_loadable = self.find_loadable_sites(&Known::default(), SMALL);
        let has_loadable_pair = by_rail(&self.sites)
            .iter()
            .any(|rail| rail.iter().filter(|&&site| is_loadable[site]).count() > 1);
        match self.describe_busy_uplinks(&self.busy_uplinks).filter(|_| !has_loadable_pair) {
            Some(reason) => Err(SurveyError(format!("bisection has no hosts to run on. {reason}"))),
            None => Ok(steps),
        }
    }

    /// Each site sends to the one half-way round, with those of a switch side by side. The first order is by name.
    pub(super) fn across(&self, mut sites: Vec<usize>, repeat: u32, rng: &mut Rng) -> Vec<Pair> {
        match repeat {
            1 => sites.sort_by_cached_key(|&site| natural_order(self.sites[site].name())),
            _ => rng.shuffle(&mut sites),
        }
        let racks = grouped(sites, |&site| self.routes.map.get_switch(site).ok_or(site));
        let order = racks.into_iter().flat_map(|(_, rack)| rack).collect_vec();
        let opposite = order.iter().cycle().skip(order.len() / 2);
        order
            .iter()
            .zip(opposite)
            .map(|(&source, &target)| [source, target])
            .filter(|[a, b]| a != b)
            .collect()
    }

    fn load_tasks(&self, load: &Load, known: &Known, rng: &mut Rng) -> Tasks {
        let is_loadable = self.find_loadable_sites(known, load.size);
        let task = |pair, spec, size: Bytes, time| {
            let first = self.task(pair, spec, &[size].into(), Length::Duration(time), Phase::Survey);
            self.repeated(&first, load.repeat)
        };
        let (mut streams, mut round_trips) = (Vec::new(), Vec::new());
        for rail in &load.rails {
            let pairs = self.across(
                rail.iter().copied().filter(|&site| is_loadable[site]).collect(),
                load.repeat,
                rng,
            );
            streams.extend(
                pairs.iter().map(|&pair| task(pair, self.stream(Operation::Write), load.size, load.time)),
            );
            // Those of the first half have no host in common, and their round trips end well before the load does.
            let count = (pairs.len() / HOSTS_FOR_A_LATENCY_PAIR).clamp(1, MAX_LATENCY_PAIRS);
            let timed = rng.choose_multiple(pairs[..pairs.len() / 2].iter().copied(), count).into_iter();
            round_trips.extend(
                timed.map(|pair| task(pair, reliable(Test::Latency, Operation::Send), SMALL, load.time / 2)),
            );
        }
        Tasks { streams, round_trips }
    }

    /// Its stage and its pairs, drawn as the run will draw them.
    pub(super) fn rehearse(&self, load: &Load, rng: &mut Rng) -> (Stage, Vec<Pair>) {
        let Tasks { streams, round_trips } = self.load_tasks(load, &Known::default(), rng);
        let idle = self.rounds(vec![round_trips.iter().map(idle).collect()], usize::MAX, rng);
        let stage = Stage {
            name: STAGE,
            connections: streams.len() + 2 * round_trips.len(),
            rounds: idle.len() + 1,
            expected: idle.iter().chain([&streams]).map(|round| self.expected_time(round)).sum(),
        };
        (stage, streams.iter().map(|task| task.pair).collect())
    }
}

fn idle(task: &Task) -> Task {
    Task { length: Length::Automatic(2), ..task.clone() }
}

impl Runner<'_> {
    pub(super) fn load(&mut self, load: &Load) {
        self.find_busy_uplinks();
        let Tasks { mut streams, mut round_trips } = self.plan.load_tasks(load, &self.known, &mut self.rng);
        if streams.is_empty() {
            return;
        }
        for round in self.plan.rounds(vec![round_trips.iter().map(idle).collect()], usize::MAX, &mut self.rng)
        {
            self.run_for_bisection(&round, Mode::Idle);
        }
        streams.append(&mut round_trips);
        let sites = streams.iter().flat_map(|task| task.pair).unique().collect_vec();
        self.measure_congestion(&sites, |runner| runner.run_for_bisection(&streams, Mode::Loaded));
    }

    /// The tasks are those of `bw` and `latency`, and only their rows are set apart.
    fn run_for_bisection(&mut self, round: &[Task], of_latency: Mode) {
        let set_apart = |row: Row| {
            let mode = (row.spec.test == Test::Latency).then_some(of_latency);
            Row { spec: TrafficSpec { test: Test::Bisection, mode, ..row.spec }, ..row }
        };
        self.run_in_step(STAGE, round, set_apart);
    }
}
