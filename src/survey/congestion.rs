//! Separates the congestion that fabscope's own load tests cause from what the hosts' counters say about the fabric.

use std::collections::HashMap;

use itertools::Itertools;

use super::runner::Runner;
use crate::checks::is_congestion_counter;
use crate::model::Counters;

impl Runner<'_> {
    /// Calls `run_load`, and returns the deltas of the congestion counters of `sites` meanwhile, summed by name. They are
    /// also added to each port's first reading, so that no check reports them.
    pub(super) fn measure_congestion(
        &mut self,
        sites: &[usize],
        run_load: impl FnOnce(&mut Self),
    ) -> Counters {
        let sites = sites.iter().map(|&site| &self.plan.sites[site]).collect_vec();
        let hosts = sites.iter().map(|site| site.name()).unique().collect_vec();
        self.cluster.port_changes(&hosts);
        run_load(self);
        let changes = hosts.iter().copied().zip(self.cluster.port_changes(&hosts)).collect::<HashMap<_, _>>();
        let mut sums = Counters::new();
        for site in sites {
            let (Some(changes), Some(port)) = (&changes[site.name()], site.port_in(self.run)) else {
                continue;
            };
            let change = changes.iter().find(|change| Some(&change.device) == site.endpoint.device.as_ref());
            for (name, first_reading) in
                port.counters.iter_mut().filter(|(name, _)| is_congestion_counter(name))
            {
                let delta = change.and_then(|change| change.counter_deltas.get(name)).copied().unwrap_or(0);
                *first_reading = first_reading.saturating_add(delta);
                *sums.entry(name.clone()).or_default() += delta;
            }
        }
        sums
    }
}
