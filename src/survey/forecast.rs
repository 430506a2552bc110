//! What a plan would take if nothing fails: its stages, and the pairs that meet.

use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;

use super::known::Known;
use super::plan::{Plan, Step};
use super::task::Task;
use crate::base::groups::unordered;

/// A part of the plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub name: &'static str,
    pub connections: usize,
    /// Of connections that run at once.
    pub rounds: usize,
    pub expected: Duration,
}

impl Stage {
    fn followed_by(self, next: &Self) -> Self {
        Self {
            connections: self.connections + next.connections,
            rounds: self.rounds + next.rounds,
            expected: self.expected.saturating_add(next.expected),
            ..self
        }
    }
}

impl Plan<'_> {
    pub(super) fn stages(&self, steps: &[Step]) -> Vec<Stage> {
        let (mut rng, mut stages, mut first_repeat) = (self.rng.clone(), Vec::<Stage>::new(), None);
        for step in steps {
            let stage = match step {
                Step::Exchange { wanted, set, .. } => Some(wanted.stage(set)),
                Step::Incasts => self.stages(&self.list_diagnosis_incasts(&Known::default())).pop(),
                Step::Load(load) => {
                    Some(self.rehearse(load, &mut rng).0).filter(|stage| stage.connections > 0)
                }
                Step::LoadUplinks => self.forecast_leaf_loads(),
                // The repeats differ only in their order, so one is packed for all.
                Step::Measure { .. } => {
                    first_repeat.get_or_insert_with(|| self.stage(step, &mut rng)).clone()
                }
                _ => self.stage(step, &mut rng),
            };
            stages.extend(stage);
        }
        let join = |a: Stage, b: Stage| if a.name == b.name { Ok(a.followed_by(&b)) } else { Err((a, b)) };
        stages.into_iter().coalesce(join).collect()
    }

    fn stage(&self, step: &Step, rng: &mut Rng) -> Option<Stage> {
        let (name, passes) = self.passes(step, &Known::default(), rng);
        let of_round = |round: Vec<Task>| Stage {
            name,
            connections: round.len(),
            rounds: 1,
            expected: self.expected_time(&round),
        };
        self.rounds(passes, usize::MAX, rng).into_iter().map(of_round).reduce(|a, b| a.followed_by(&b))
    }

    /// For work that runs all at once, which makes its own pairs. The two directions count as one.
    pub(super) fn pairs_met_in(&self, steps: &[Step]) -> usize {
        let mut rng = self.rng.clone();
        let pairs = steps.iter().flat_map(|step| match step {
            Step::Exchange { wanted, set, .. } => wanted.pairs(set),
            Step::Load(load) => self.rehearse(load, &mut rng).1,
            _ => Vec::new(),
        });
        pairs.map(unordered).unique().count()
    }
}
