//! Probes of an endpoint with its neighbours, which tell its own fault from one of its links or partners.

use std::collections::HashSet;

use itertools::Itertools;

use super::Planner;
use crate::analysis::localization::observation::{Direction, Observation};
use crate::analysis::localization::verdict::{Asymmetry, Effect, LocalizedFault};
use crate::base::groups::{if_any, unordered};
use crate::model::{Component, EndpointId};

impl Planner<'_> {
    /// The peers of `id` that satisfy `accept`, nearest first: on its switch, or else one on each side of it by name,
    /// since hosts are usually racked in that order.
    fn find_neighbours(
        &self,
        channel: usize,
        id: EndpointId,
        accept: impl Fn(EndpointId) -> bool,
    ) -> Vec<EndpointId> {
        let layout = self.problem.layout;
        let (site, rail) = (layout.sites[id], &layout.rail_endpoints[layout.sites[id].rail]);
        let (before, after) = rail.split_at(rail.partition_point(|&other| other < id));
        let search = |must_be_peer: bool, must_be_local: bool| {
            let fits = |other: &&EndpointId| {
                (!must_be_local || layout.is_local([id, **other]))
                    && (!must_be_peer || layout.sites[**other].peer_group == site.peer_group)
                    && accept(**other)
                    && self.is_usable(channel, [id, **other])
            };
            let found = before
                .iter()
                .rev()
                .find(fits)
                .into_iter()
                .chain(after.iter().find(fits))
                .copied()
                .collect_vec();
            (!found.is_empty()).then_some(found)
        };
        let search_locally = |must_be_peer: bool| site.switch.and_then(|_| search(must_be_peer, true));
        // A slower model on the same switch can hide a fault, so a distant peer is added to it.
        let search_widely =
            || if_any([search_locally(false), search(true, false)].into_iter().flatten().concat());
        search_locally(true).or_else(search_widely).or_else(|| search(false, false)).unwrap_or_default()
    }

    /// The unmeasured directions between `id` and each of `partners`.
    fn connect(
        &self,
        channel: usize,
        id: EndpointId,
        partners: Vec<EndpointId>,
        asymmetry: Asymmetry,
    ) -> Vec<[EndpointId; 2]> {
        let get_directions = |partner: EndpointId| match asymmetry {
            _ if self.problem.channels[channel].is_bidirectional() => vec![unordered([id, partner])],
            Asymmetry::Only(direction)
                if (direction == Direction::Outbound) != self.problem.channels[channel].is_reversed() =>
            {
                vec![[id, partner]]
            }
            Asymmetry::Only(_) => vec![[partner, id]],
            _ => vec![[id, partner], [partner, id]],
        };
        partners
            .into_iter()
            .flat_map(get_directions)
            .filter(|&pair| !self.is_measured(channel, pair))
            .collect()
    }

    /// A link that is not in the topology can cut an endpoint off from all but its neighbours.
    pub(super) fn test_with_neighbours(
        &self,
        fault: &LocalizedFault,
        effect: &Effect,
    ) -> Vec<[EndpointId; 2]> {
        let (layout, channel) = (self.problem.layout, effect.channel);
        let example = self.problem.observations[effect.support[0]].pair;
        let endpoints = match &fault.component {
            Component::Partition(groups) => groups.concat(),
            // Collisions on shared uplinks can make a healthy host look like a member.
            Component::HostGroup(members) => {
                let is_unshared = |observation: &&Observation| !observation.sampling.may_have_collided();
                let with_others =
                    effect.iter_support(self.problem).filter(is_unshared).filter_map(|observation| {
                        observation
                            .pair
                            .into_iter()
                            .filter(|id| members.binary_search(id).is_ok())
                            .exactly_one()
                            .ok()
                    });
                let proven: HashSet<EndpointId> = with_others.collect();
                let get_pairs = |&id: &EndpointId| {
                    self.connect(
                        channel,
                        id,
                        self.find_neighbours(channel, id, |other| self.is_control(channel, other)),
                        Asymmetry::None,
                    )
                };
                return members.iter().filter(|id| !proven.contains(id)).flat_map(get_pairs).collect();
            }
            Component::Endpoint(_) | Component::GpuPath(_) | Component::Host(_) => {
                let is_shown_locally =
                    effect.iter_support(self.problem).any(|observation| layout.is_local(observation.pair));
                layout
                    .get_members(&fault.component)
                    .into_iter()
                    .filter(|id| !is_shown_locally && example.contains(id))
                    .collect()
            }
            _ => Vec::new(),
        };
        let test_endpoint = |id: EndpointId| {
            // A neighbour can be suspected for the same wrong reason.
            let partners = [
                self.find_neighbours(channel, id, |_| true),
                self.find_neighbours(channel, id, |other| self.is_control(channel, other)),
            ];
            self.connect(
                channel,
                id,
                partners.concat(),
                if fault.component.is_on_hosts() { effect.asymmetry } else { Asymmetry::None },
            )
        };
        endpoints.into_iter().flat_map(test_endpoint).collect()
    }

    /// Tests those `affected` endpoints whose own state is unknown, because all their partners or routes were faulty.
    pub(super) fn test_masked_endpoints(
        &self,
        channel: usize,
        affected: impl Iterator<Item = EndpointId>,
    ) -> Vec<[EndpointId; 2]> {
        let is_cleared = &self.states[&channel].is_cleared;
        let masked = affected.filter(|&id| !is_cleared[id] && !self.is_faulty[id]).sorted_unstable().dedup();
        let test_endpoint = |id: EndpointId| {
            let peer_group = self.problem.layout.sites[id].peer_group;
            let is_control = |other: EndpointId| {
                is_cleared[other] && self.problem.layout.sites[other].peer_group == peer_group
            };
            self.connect(channel, id, self.find_neighbours(channel, id, is_control), Asymmetry::None)
        };
        masked.flat_map(test_endpoint).collect()
    }
}
