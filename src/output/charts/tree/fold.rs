//! Folds any number of switches into rows of a few boxes.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Thing;
use crate::base::groups::{components, sorted_groups};
use crate::base::text::natural_order;
use crate::model::topology::{Graph, SwitchId};

/// In one row. More would leave no room for their names.
pub(super) const MAX_BOXES: usize = 10;

/// From the leaves up: each row's boxes, and each box's switches. A `named` switch has a box of its own.
pub(super) fn rows(graph: &Graph, tiers: &[usize], named: &BTreeSet<Thing>) -> Vec<Vec<Vec<SwitchId>>> {
    let by_name =
        graph.switches().sorted_by_cached_key(|switch| natural_order(&graph.get_switch(*switch).name));
    let by_name = by_name.collect_vec();
    let is_named = |switch: &SwitchId| named.contains(&Thing::Switch(*switch));
    let row = |tier: usize| {
        let pods = pods(graph, tiers, tier.saturating_sub(1));
        let own = by_name.iter().copied().filter(|switch| tiers[switch.0] == tier).collect_vec();
        let troubled: BTreeSet<_> = own.iter().filter(|it| is_named(it)).map(|it| pods[it.0]).collect();
        // Each way gives a switch its stack, or none, and folds more than the one before.
        let ways: [&dyn Fn(SwitchId) -> Option<usize>; 4] = [
            &|_| None,
            &|switch| Some(pods[switch.0]),
            &|switch| Some(if troubled.contains(&pods[switch.0]) { pods[switch.0] } else { usize::MAX }),
            &|_| Some(usize::MAX),
        ];
        let boxes = |stack: &dyn Fn(SwitchId) -> Option<usize>| {
            let key =
                |&(place, switch): &(usize, SwitchId)| match stack(switch).filter(|_| !is_named(&switch)) {
                    Some(stack) => (stack, usize::MAX),
                    None => (pods[switch.0], place),
                };
            let boxes = sorted_groups(own.iter().copied().enumerate(), key);
            boxes.map(|members| members.into_iter().map(|(_, switch)| switch).collect_vec()).collect_vec()
        };
        ways.into_iter().map(boxes).find_or_last(|boxes| boxes.len() <= MAX_BOXES).unwrap_or_default()
    };
    (0..=tiers.iter().copied().max().unwrap_or(0)).map(row).collect()
}

/// For each switch, a number shared by those that the cables from this tier to the next hold together.
fn pods(graph: &Graph, tiers: &[usize], lower: usize) -> Vec<usize> {
    let links = graph.switches().filter(|switch| tiers[switch.0] == lower).flat_map(|switch| {
        let up = graph.get_egresses(switch).iter().filter(|exit| tiers[exit.to.0] > lower);
        up.map(move |exit| [switch.0, exit.to.0])
    });
    components(tiers.len(), links)
}
