//! What traffic between two sites crosses on its way, as far as that is known.

use std::collections::HashSet;

use itertools::Itertools;

use super::pairs::Pair;
use super::site::Site;
use super::task::Task;
use crate::base::groups::grouped;
use crate::model::topology::{Hop, SwitchId, SwitchMap};
use crate::model::{Host, Topology};

/// A switch with at most this many pairs out of it can let them take turns, at little cost in time.
const FEW_PAIRS_OUT: usize = 32;

pub(super) enum Way {
    /// The cables between switches, of which there are none within one switch.
    Known(Vec<Hop>),
    /// From one switch to another, by cables that are not known.
    Between([SwitchId; 2]),
    Unknown,
}

/// Numbers what traffic can have to share: one direction of a cable, or of all the uplinks of a switch.
pub(super) type Stretch = usize;

/// Its ends are the plan's sites.
pub(super) struct Routes<'t> {
    pub map: SwitchMap<'t>,
    /// By switch: how many streams whose routes are unknown may leave it at once, and how many enter.
    most_at_once: Vec<Option<usize>>,
}

impl<'t> Routes<'t> {
    pub fn new(topology: &'t Topology, hosts: &[Host], sites: &[Site]) -> Self {
        let map = SwitchMap::new(topology, hosts, &sites.iter().map(|site| &*site.endpoint).collect_vec());
        let uplinks = |switch| {
            let graph = map.graph();
            let are_listed = graph.get_egresses(switch).iter().all(|exit| exit.link.is_some());
            Some(map.count_uplinks(switch))
                .filter(|&count| count > 0 && are_listed && !graph.get_switch(switch).partly_known)
        };
        Self { most_at_once: map.graph().switches().map(uplinks).collect(), map }
    }

    /// Streams with unknown routes may collide however few they are, so they take turns wherever that is cheap.
    pub fn take_turns_where_few(&mut self, pairs: &[Pair]) {
        let ends = pairs.iter().filter_map(|&pair| self.switches(pair)).filter(|[a, b]| a != b).flatten();
        for (switch, _) in ends.counts().into_iter().filter(|(_, count)| *count <= FEW_PAIRS_OUT) {
            self.most_at_once[switch.0] = Some(1);
        }
    }

    pub fn switches(&self, [source, target]: Pair) -> Option<[SwitchId; 2]> {
        Some([self.map.get_switch(source)?, self.map.get_switch(target)?])
    }

    pub fn way(&self, pair: Pair) -> Way {
        match self.switches(pair) {
            _ if pair[0] == pair[1] => Way::Known(Vec::new()),
            Some(switches) => {
                self.map.find_route(pair[0], pair[1]).map_or(Way::Between(switches), Way::Known)
            }
            None => Way::Unknown,
        }
    }

    pub fn has_known_route(&self, pair: Pair) -> bool {
        matches!(self.way(pair), Way::Known(_))
    }

    /// The sites of each switch, in the order of their first. Those on no known switch are left out.
    pub fn by_switch(&self, sites: &[usize]) -> Vec<Vec<usize>> {
        let groups = grouped(sites.iter().copied(), |&site| self.map.get_switch(site));
        groups.into_iter().filter_map(|(switch, sites)| switch.map(|_| sites)).collect()
    }

    pub fn cables_between_switches(&self) -> usize {
        let graph = self.map.graph();
        graph
            .switches()
            .flat_map(|switch| graph.get_egresses(switch))
            .filter(|exit| exit.link.is_some())
            .count()
            / 2
    }

    /// The stretches below this are cables.
    pub fn cable_stretches(&self) -> usize {
        2 * self.map.graph().topology.cables.len()
    }

    pub fn stretch_count(&self) -> usize {
        self.cable_stretches() + 2 * self.most_at_once.len()
    }

    pub fn stretches(&self, pair: Pair) -> Vec<Stretch> {
        match self.way(pair) {
            Way::Known(hops) => {
                hops.into_iter().map(|hop| 2 * hop.cable.0 + usize::from(hop.forward)).collect()
            }
            Way::Between([from, to]) => {
                vec![self.cable_stretches() + 2 * from.0, self.cable_stretches() + 2 * to.0 + 1]
            }
            Way::Unknown => Vec::new(),
        }
    }

    /// How many streams it takes at once, if that is known.
    pub fn room(&self, stretch: Stretch) -> Option<usize> {
        stretch.checked_sub(self.cable_stretches()).map_or(Some(1), |uplinks| self.most_at_once[uplinks / 2])
    }

    /// Whether two tasks of a round that has been packed with these routes may still have met on a cable.
    pub fn may_share(&self, round: &[Task]) -> bool {
        let (mut crossing, mut are_known, mut are_apart, mut taken) = (0, true, true, HashSet::new());
        for task in round {
            let mut crosses = false;
            for pair in task.streams() {
                let way = self.way(pair);
                if matches!(&way, Way::Known(hops) if hops.is_empty()) {
                    continue;
                }
                crosses = true;
                are_known &= matches!(way, Way::Known(_));
                // With one switch between them, every cable on the way begins at the first or ends at the last.
                let is_short = self.map.get_distance(pair[0], pair[1]).is_some_and(|cables| cables <= 2);
                let is_first =
                    |[from, to]: [SwitchId; 2]| taken.insert((from, true)) && taken.insert((to, false));
                are_apart &= is_short && self.switches(pair).is_some_and(is_first);
            }
            crossing += usize::from(crosses);
        }
        crossing > 1 && !are_known && !are_apart
    }
}
