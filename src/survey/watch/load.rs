//! The load of a soak: every rail sends across the fabric in each period, in a few pairings that take turns.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;

use super::bench::Bench;
use super::tracker::{TestRunner, Tracker};
use crate::analysis::localization::layout::Layout;
use crate::analysis::localization::solve_problem;
use crate::analysis::localization::sources::windows::{create_channel, create_problem};
use crate::analysis::time::IncidentLog;
use crate::base::units::Metric;
use crate::model::history::Symptom;
use crate::model::{Component, LARGE_MESSAGE, Operation, Phase, Row, Test, TrafficSpec};
use crate::survey::Length;
use crate::survey::known::Known;
use crate::survey::pairs::{Pair, by_rail};
use crate::survey::plan::Plan;

pub(in crate::survey) const SOAK_STAGE: &str = "soak";
/// The load, and then the readings and the light tests.
pub(in crate::survey) const SOAK_PERIOD: Duration = Duration::from_secs(10);
const LOAD_TIME: Duration = Duration::from_millis(9500);
const PAIRING_COUNT: u32 = 4;
/// A stream's reference is the lowest of its first rates.
const REFERENCE_COUNT: usize = 3;
const SLOW_RATIO: f64 = 0.94;
/// A stream must be slow in this many consecutive turns to count without a test in isolation.
const MIN_SLOW_COUNT: usize = 3;
/// Collisions that differ from turn to turn make rates unrepeatable, and then only tests in isolation are evidence.
const MIN_REPEATABLE_SHARE: f64 = 0.95;
const MAX_FOLLOW_UP_COUNT: usize = 8;
const MAX_FAILED_ROW_COUNT: usize = 64;
const SYMPTOM: Symptom = Symptom::Slow(Metric::Bandwidth);

#[derive(Default)]
struct Stream {
    first_gbps: Vec<f64>,
    latest_gbps: f64,
    slow_count: usize,
}

impl Stream {
    fn get_reference_gbps(&self) -> f64 {
        self.first_gbps.iter().copied().fold(f64::INFINITY, f64::min)
    }

    fn is_repeatable(&self) -> bool {
        self.first_gbps.len() == REFERENCE_COUNT
            && self.first_gbps.iter().all(|gbps| self.get_reference_gbps() >= SLOW_RATIO * gbps)
    }

    /// Returns whether `gbps` is slower than the reference so far.
    fn add_rate(&mut self, gbps: f64) -> bool {
        let is_slow = !self.first_gbps.is_empty() && gbps < SLOW_RATIO * self.get_reference_gbps();
        (self.latest_gbps, self.slow_count) = (gbps, if is_slow { self.slow_count + 1 } else { 0 });
        if self.first_gbps.len() < REFERENCE_COUNT {
            self.first_gbps.push(gbps);
            self.slow_count = 0;
        }
        is_slow
    }
}

pub(super) struct SoakLoad {
    pairings: Vec<Vec<(Pair, Stream)>>,
    period_count: usize,
    /// The components whose episodes only the load shows.
    open_subjects: Vec<Component>,
    pub failed_rows: Vec<Row>,
}

impl SoakLoad {
    pub fn new(plan: &Plan, known: &Known) -> Self {
        let (is_loadable, mut rng) = (plan.find_loadable_sites(known, LARGE_MESSAGE), plan.rng.clone());
        let mut rails = by_rail(&plan.sites);
        rails.iter_mut().for_each(|rail| rail.retain(|&site| is_loadable[site]));
        let create_pairing = |repeat| {
            let pairs = rails.iter().flat_map(|rail| plan.across(rail.clone(), repeat, &mut rng));
            let pairs = pairs.filter(|&pair| !known.is_dead(pair, None, LARGE_MESSAGE));
            pairs.map(|pair| (pair, Stream::default())).collect()
        };
        let pairings = (1..=PAIRING_COUNT).map(create_pairing).collect();
        Self { pairings, period_count: 0, open_subjects: Vec::new(), failed_rows: Vec::new() }
    }

    pub fn list_pairs(&self) -> impl Iterator<Item = Pair> {
        self.pairings.iter().flatten().map(|(pair, _)| *pair)
    }

    /// Runs the next pairing for at most `remaining_s`, and tests its slowest streams in isolation.
    pub fn run_period(
        &mut self,
        remaining_s: f64,
        bench: &mut Bench,
        tracker: &mut Tracker,
        log: &mut IncidentLog,
    ) {
        let (plan, index) = (bench.runner.plan, self.period_count % self.pairings.len());
        self.period_count += 1;
        let duration = LOAD_TIME.min(Duration::from_secs_f64(remaining_s.max(0.0)));
        let usable = self.pairings[index].iter_mut();
        let usable = usable
            .filter(|(pair, _)| bench.can_test(*pair) && !tracker.is_failing(*pair, Metric::Bandwidth))
            .collect_vec();
        let (spec, sizes) = (plan.stream(Operation::Write), [LARGE_MESSAGE].into());
        let tasks = usable
            .iter()
            .map(|(pair, _)| plan.task(*pair, spec, &sizes, Length::Duration(duration), Phase::Survey));
        let rows = bench.run_load(&tasks.collect_vec(), duration);
        if rows.iter().any(|row| row.bandwidth_gbps.is_some()) {
            *log.get_summary_mut().loaded_s.get_or_insert_default() += duration.as_secs_f64();
        }
        let mut suspects = Vec::new();
        for ((pair, stream), row) in usable.into_iter().zip(rows) {
            if row.status.is_pair_fault() {
                suspects.push((*pair, 0.0));
                // A link that went down explains the failure, and has its own incident.
                if self.failed_rows.len() < MAX_FAILED_ROW_COUNT && bench.are_undisturbed(*pair) {
                    self.failed_rows
                        .push(Row { spec: TrafficSpec { test: Test::Bisection, ..row.spec }, ..row });
                }
            } else if let Some(gbps) = row.bandwidth_gbps.filter(|_| duration == LOAD_TIME) {
                let ratio = gbps / stream.get_reference_gbps();
                suspects.extend(stream.add_rate(gbps).then_some((*pair, ratio)));
            }
        }
        for (pair, _) in suspects.into_iter().k_smallest_by(MAX_FOLLOW_UP_COUNT, |a, b| a.1.total_cmp(&b.1)) {
            if let Some(row) = bench.run_test(pair, Metric::Bandwidth) {
                tracker.add_test(pair, Metric::Bandwidth, row, bench, log);
            }
        }
    }

    /// Opens and closes the episodes of components that are slow only under load.
    pub fn update_episodes(&mut self, layout: &Layout, tracker: &Tracker, now: f64, log: &mut IncidentLog) {
        // The streams change together, so they are compared after each full turn.
        if !self.period_count.is_multiple_of(self.pairings.len()) {
            return;
        }
        let streams = self
            .pairings
            .iter()
            .flatten()
            .filter(|(_, stream)| stream.first_gbps.len() == REFERENCE_COUNT)
            .collect_vec();
        let repeatable_count = streams.iter().filter(|(_, stream)| stream.is_repeatable()).count();
        let is_evidence = |(pair, stream): &&(Pair, Stream)| {
            stream.is_repeatable()
                && !(1..MIN_SLOW_COUNT).contains(&stream.slow_count)
                && !tracker.is_in_episode(*pair, Metric::Bandwidth)
        };
        let evidence = streams.iter().copied().filter(is_evidence).collect_vec();
        let mut subjects = HashMap::new();
        if repeatable_count as f64 >= MIN_REPEATABLE_SHARE * streams.len() as f64
            && evidence.iter().any(|(_, stream)| stream.slow_count > 0)
        {
            let tests = evidence.iter().map(|(pair, stream)| (*pair, stream.slow_count > 0));
            for fault in
                solve_problem(&mut create_problem(layout, create_channel(SYMPTOM, Metric::Bandwidth), tests))
            {
                let affected =
                    fault.effects.iter().flat_map(|effect| &effect.affected).map(|&index| evidence[index]);
                subjects.insert(fault.get_subject(layout), affected.collect_vec());
            }
        }
        for ended in self.open_subjects.extract_if(.., |subject| !subjects.contains_key(subject)) {
            log.end_episode(&ended, SYMPTOM, now);
        }
        for (subject, affected) in subjects.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
            let incident = log.history.get_or_insert_incident(&subject, SYMPTOM);
            for (pair, stream) in affected {
                incident.add_pair(pair.map(|id| layout.locations[id].clone()));
                incident.update_means([stream.get_reference_gbps(), stream.latest_gbps]);
            }
            incident.periods += self.pairings.len() as u64;
            if !incident.is_ongoing() {
                let slow_s = (MIN_SLOW_COUNT * self.pairings.len()) as f64 * SOAK_PERIOD.as_secs_f64();
                log.begin_episode(&subject, SYMPTOM, now - slow_s);
                self.open_subjects.push(subject);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_compared_with_the_lowest_of_its_first_rates() {
        let mut stream = Stream::default();
        let are_slow = [100.0, 98.0, 99.0, 93.0, 80.0, 80.0].map(|gbps| stream.add_rate(gbps));
        assert_eq!(are_slow, [false, false, false, false, true, true]);
        assert_eq!((stream.slow_count, stream.is_repeatable()), (2, true));
    }
}
