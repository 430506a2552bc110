//! Assigns switches to the tiers of a fat tree.

use std::collections::BTreeSet;

use super::{Graph, SwitchId};

impl Graph<'_> {
    pub fn get_neighbours(&self, switch: SwitchId) -> BTreeSet<SwitchId> {
        self.get_egresses(switch).iter().map(|egress| egress.to).collect()
    }

    /// Returns the tier of each switch: 0 for a leaf, 1 for the switches above the leaves, and so on.
    ///
    /// Unlike `get_level`, it handles a spine with a few hosts and a leaf with none.
    pub fn compute_tiers(&self) -> Vec<usize> {
        let neighbours: Vec<_> = self.switches().map(|switch| self.get_neighbours(switch)).collect();
        let is_leaf = |switch: &SwitchId| {
            let (hosts, near) = (self.get_host_count(*switch), &neighbours[switch.0]);
            let fuller = near.iter().filter(|other| self.get_host_count(**other) > hosts).count();
            hosts > 0 && (fuller < 2 || 2 * fuller <= near.len())
        };
        let leaves: BTreeSet<_> = self.switches().filter(is_leaf).collect();
        let is_cabled_like_a_leaf = |switch: &SwitchId| {
            let near = &neighbours[switch.0];
            let mut mates = near.first().into_iter().flat_map(|first| &neighbours[first.0]);
            near.is_disjoint(&leaves)
                && near.len() > 1
                && mates.any(|mate| leaves.contains(mate) && near.is_subset(&neighbours[mate.0]))
        };
        let lowest =
            self.switches().filter(|switch| leaves.contains(switch) || is_cabled_like_a_leaf(switch));
        let tier = |steps: u8| if steps == u8::MAX { 0 } else { usize::from(steps) };
        self.compute_distances(lowest).into_iter().map(tier).collect()
    }
}
