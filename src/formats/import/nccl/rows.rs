//! From a run's ranks and timings to its ends and rows.

use itertools::Itertools;

use super::Job;
use super::lines::Timing;
use crate::base::hostlist;
use crate::base::units::Bytes;
use crate::formats::import::paste::begins;
use crate::formats::import::trial::Trial;
use crate::model::{Endpoint, Mode, Row, Status, Test};

impl Job<'_> {
    /// Sets the kind and the ends by who took part.
    pub(super) fn place(&mut self, is_whole: bool) {
        let gpus = self.ranks.iter().map(|rank| &rank.0).counts();
        let mut hosts = self.ranks.iter().map(|rank| &rank.0).unique().collect_vec();
        if !is_whole && (hosts.is_empty() || (hosts.len() == 1 && self.header.is_empty())) {
            let speakers = self.speakers.iter().sorted_by_key(|speaker| speaker.1).map(|speaker| speaker.0);
            hosts = hosts.into_iter().chain(speakers).unique().collect();
        } else if let [only] = hosts[..] {
            hosts.push(only);
        }
        let group_count = self.groups.len().max(1);
        let Trial { spec, ends, settings, .. } = &mut self.trial;
        spec.gpus_per_host = gpus.values().max().and_then(|&most| most.div_ceil(group_count).try_into().ok());
        settings.ranks = self.ranks.len().div_ceil(group_count).try_into().ok().filter(|ranks| *ranks > 0);
        if hosts.len() > 2 {
            (spec.test, spec.mode) = (Test::Alltoall, spec.mode.filter(|mode| *mode != Mode::Alltoall));
            settings.host_set = Some(hostlist::fold(hosts));
            return;
        }
        // Which GPU a job gets changes from run to run, so only its model is kept, and it is no device.
        for (end, host) in ends.iter_mut().zip(hosts) {
            let gpu = self.ranks.iter().find(|rank| rank.0 == *host && !rank.1.is_empty());
            let labels = gpu.map(|rank| ("gpu".to_owned(), rank.1.clone())).into_iter().collect();
            *end = Endpoint { host: host.clone(), labels, ..Endpoint::default() };
        }
    }

    pub(super) fn rows(&self) -> Vec<Row> {
        let fastest = self
            .timings
            .iter()
            .map(|found| &found.1)
            .max_by(|a, b| a.algorithm_rate.total_cmp(&b.algorithm_rate));
        let bus_factor =
            fastest.filter(|best| best.algorithm_rate >= 1.0).map(|best| best.bus_rate / best.algorithm_rate);
        let microseconds = if begins(&self.header, "bytes") { 1000.0 } else { 1.0 };
        let counts_wrong = self.header.contains("wrong");
        let is_pair = self.trial.spec.test == Test::Bw;
        let row = |(size, timing): &(u64, Timing)| {
            if let Some(wrong) = timing.check.filter(|&wrong| wrong >= 1.0 && counts_wrong) {
                let why = format!("the test's own check found wrong values: {wrong}");
                return self.trial.failure(Some(Bytes(*size)), Status::Corrupted, &why);
            }
            // Two decimals make a small message's rate 0, or twice its neighbour's. Its time has more digits.
            let time_us = timing.time * microseconds;
            let worked_out = bus_factor
                .filter(|_| timing.bus_rate < 1.0 && time_us > 0.0)
                .map(|factor| factor * *size as f64 / time_us / 1000.0);
            Row {
                bandwidth_gbps: (*size > 0).then(|| 8.0 * worked_out.unwrap_or(timing.bus_rate)),
                latency_us: (!is_pair).then_some(time_us),
                ..self.trial.row(Some(*size))
            }
        };
        self.timings.iter().filter(|(size, _)| *size > 0 || !is_pair).map(row).collect()
    }
}
