//! Runs the probes that the analysis asks for, before any component is named.

use std::collections::HashMap;

use itertools::Itertools;

use super::measure::Length;
use super::runner::Runner;
use super::task::Task;
use crate::analysis::{Retest, plan_retests};
use crate::model::{AnalysisConfig, DeviceLocation, Mode, Origin, Phase, TrafficSpec};

/// Each wave can raise new questions: a host that is cleared leaves its uplink in doubt.
const MAX_WAVE_COUNT: u32 = 8;
/// The rounds that a wave has for its concurrent probes, and again for its isolated ones, however many there are.
const MAX_ROUND_COUNT: usize = 48;

impl Runner<'_> {
    pub fn run_retests(&mut self, analysis: &AnalysisConfig, length: Length) {
        let sites: HashMap<DeviceLocation, usize> = self
            .plan
            .sites
            .iter()
            .map(|site| DeviceLocation::from_endpoint(&site.endpoint))
            .zip(0..)
            .collect();
        let mut attempt_counts = HashMap::new();
        for _ in 0..MAX_WAVE_COUNT {
            let create_task = |retest: Retest| {
                let [source, target] = [&retest.source, &retest.target]
                    .map(|endpoint| sites.get(&DeviceLocation::from_endpoint(endpoint)));
                let spec = TrafficSpec { origin: Origin::Measured, ..retest.spec };
                let length = if retest.phase == Phase::Probe { Length::Automatic(1) } else { length };
                let task =
                    self.plan.task([*source?, *target?], spec, &[retest.size?].into(), length, retest.phase);
                let task = Task { flow_label: retest.flow_label.or(task.flow_label), ..task };
                self.known.dead_from(&task).is_none().then_some((retest.needs_isolation, task))
            };
            let tasks = plan_retests(self.run, analysis).into_iter().filter_map(create_task).collect_vec();
            if tasks.is_empty() || self.is_interrupted() {
                return;
            }
            let (loads, tasks): (Vec<_>, Vec<_>) =
                tasks.into_iter().partition(|(_, task)| task.spec.mode == Some(Mode::Leaf));
            self.retest_leaves(&loads.iter().map(|(_, task)| task.pair).take(MAX_ROUND_COUNT).collect_vec());
            let (mut isolated, mut concurrent) = (Vec::new(), Vec::new());
            for (needs_isolation, mut task) in tasks
                .into_iter()
                .unique_by(|(_, task)| (task.pair, task.spec, task.sizes[0], task.flow_label))
            {
                if needs_isolation && isolated.len() == MAX_ROUND_COUNT {
                    continue;
                }
                let attempt_count = attempt_counts.entry((task.pair, task.spec, task.sizes[0])).or_insert(0);
                *attempt_count += 1;
                task.repeat = *attempt_count;
                if needs_isolation { &mut isolated } else { &mut concurrent }.push(task);
            }
            // Probes do not disturb each other's result, and each can cost a timeout.
            let (probes, concurrent): (Vec<_>, Vec<_>) =
                concurrent.into_iter().partition(|task| task.phase == Phase::Probe);
            self.run_passes("narrowing down", vec![probes], usize::MAX);
            let concurrency = concurrent.len().div_ceil(MAX_ROUND_COUNT).max(1);
            self.run_passes("retesting", vec![concurrent], concurrency);
            self.run_passes("retesting", vec![isolated], 1);
        }
    }
}
