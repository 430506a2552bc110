//! The observations of one run or one moment, with the cluster that they were made on.

use std::ops::Range;

use itertools::Itertools;

use super::channel::Channel;
use super::layout::Layout;
use super::observation::Observation;

pub struct Problem<'a> {
    pub layout: &'a Layout<'a>,
    pub channels: Vec<Channel>,
    /// Sorted by channel.
    pub observations: Vec<Observation>,
}

impl<'a> Problem<'a> {
    pub fn new(layout: &'a Layout<'a>) -> Self {
        Self { layout, channels: Vec::new(), observations: Vec::new() }
    }

    /// Sets the `channel`, `rail` and `combination` of each observation. A channel in which all are healthy cannot affect the
    /// result, and is left out.
    pub fn add_channel(&mut self, channel: Channel, observations: impl Iterator<Item = Observation> + Clone) {
        if observations
            .clone()
            .all(|observation| observation.get_residual() < observation.expected.min_effect)
        {
            return;
        }
        let (index, combination) = (self.channels.len(), channel.get_combination());
        self.observations.extend(observations.map(|observation| Observation {
            channel: index,
            rail: self.layout.sites[observation.pair[0]].rail as u32,
            combination,
            ..observation
        }));
        self.channels.push(channel);
    }

    /// The indices of the observations of `channel`.
    pub fn get_range(&self, channel: usize) -> Range<usize> {
        let [start, end] = [channel, channel + 1]
            .map(|first| self.observations.partition_point(|other| other.channel < first));
        start..end
    }

    pub fn get_observations(&self, channel: usize) -> &[Observation] {
        &self.observations[self.get_range(channel)]
    }

    /// By endpoint, the indices of its observations.
    pub fn index_by_endpoint(&self) -> Vec<Vec<u32>> {
        let mut by_endpoint = vec![Vec::new(); self.layout.sites.len()];
        for (observation, index) in self.observations.iter().zip(0..) {
            observation.pair.into_iter().dedup().for_each(|id| by_endpoint[id].push(index));
        }
        by_endpoint
    }

    /// By endpoint, the best expected log cost of its observations in `channel`. A slower partner hides a fault.
    pub fn compute_best_expected(&self, channel: usize) -> Vec<f64> {
        let mut best = vec![f64::INFINITY; self.layout.sites.len()];
        for observation in self.get_observations(channel) {
            observation
                .pair
                .into_iter()
                .for_each(|id| best[id] = best[id].min(observation.expected.log_cost));
        }
        best
    }

    /// By endpoint, whether it is healthy in `channel` with a partner that would show a fault.
    pub fn find_cleared_endpoints(&self, channel: usize) -> Vec<bool> {
        let (best, mut is_cleared) =
            (self.compute_best_expected(channel), vec![false; self.layout.sites.len()]);
        for observation in
            self.get_observations(channel).iter().filter(|observation| observation.is_healthy())
        {
            observation.pair.into_iter().for_each(|id| is_cleared[id] |= observation.is_sensitive(best[id]));
        }
        is_cleared
    }
}
