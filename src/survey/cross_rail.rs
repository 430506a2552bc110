//! Whether different rails reach each other. Either is a valid design, so the result is a note and gives no rows.

use itertools::Itertools;

use super::defaults::list_passed_pairs;
use super::pairs::{Pair, by_rail};
use super::plan::Plan;
use super::runner::Runner;
use crate::model::Tuning;

const MAX_PAIRS: usize = 2;

impl Plan<'_> {
    /// Separate InfiniBand subnets use the same LIDs, so a message for one would go to a third host.
    fn is_in_separate_subnets(&self, pair @ [a, b]: Pair) -> bool {
        let is_unconnected =
            self.routes.switches(pair).is_some() && self.routes.map.get_distance(a, b).is_none();
        !self.sites[a].speaks_roce()
            && (self.sites[a].port.subnet() != self.sites[b].port.subnet() || is_unconnected)
    }
}

impl Runner<'_> {
    pub(super) fn try_across_rails(&mut self) {
        let plan @ Plan { sites, .. } = self.plan;
        let mut has_passed = vec![false; sites.len()];
        list_passed_pairs(plan, self.run).into_iter().flatten().for_each(|site| has_passed[site] = true);
        let select_pair = |(first, second): (Vec<usize>, Vec<usize>)| {
            let source = first.into_iter().find(|&site| has_passed[site])?;
            let fits = |&site: &usize| {
                has_passed[site]
                    && sites[site].host != sites[source].host
                    && sites[site].port.link_layer == sites[source].port.link_layer
            };
            Some([source, second.into_iter().find(fits)?])
        };
        let pairs =
            by_rail(sites).into_iter().tuple_windows().filter_map(select_pair).take(MAX_PAIRS).collect_vec();
        let try_pair = |pair: Pair| {
            let tuning = Tuning { gid_index: None, ..plan.options.tuning };
            Some((
                if plan.is_in_separate_subnets(pair) { false } else { self.try_connection(pair, tuning)? },
                pair,
            ))
        };
        let outcomes = pairs.into_iter().filter_map(try_pair).collect_vec();
        let Some(&(_, example)) = outcomes.iter().min() else { return };
        let example = example
            .map(|site| {
                format!(
                    "{} {}",
                    sites[site].name(),
                    sites[site].endpoint.device.as_deref().unwrap_or_default()
                )
            })
            .join(" to ");
        self.add_note(match outcomes.iter().map(|(has_reached, _)| has_reached).all_equal_value() {
            Ok(true) => format!("Different rails reach each other, as from {example}."),
            Ok(false) => format!("Different rails do not reach each other, as from {example}. Jobs must keep to like rails, as with NCCL_CROSS_NIC=0."),
            Err(_) => format!("Only some different rails reach each other, and not {example}. Jobs must keep to like rails, as with NCCL_CROSS_NIC=0."),
        });
    }
}
