//! Max-min fair shares of cables, as when switches serve their inputs in turn.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

/// Rounding must not make a cable that is exactly full seem overfull.
const SLACK: f64 = 1.0 + 1e-9;

#[derive(Clone, Copy)]
pub(crate) struct Hop {
    /// Tells one direction of one cable from all others.
    pub id: usize,
    pub gbps: f64,
}

pub(crate) struct Flow<'a> {
    pub hops: &'a [Hop],
    /// What it would carry if it had the cables to itself.
    pub demand_gbps: f64,
}

/// A cable in one direction, or what one flow's own ends can do.
struct Limit {
    left_gbps: f64,
    flows: Vec<usize>,
    unsettled: usize,
}

impl Limit {
    fn get_share(&self) -> f64 {
        self.left_gbps / self.unsettled as f64
    }
}

/// The limit with the smallest share settles its flows, which leaves more for the others elsewhere.
pub(crate) fn compute_max_min_shares(flows: &[Flow]) -> Vec<f64> {
    let (mut limits, limits_of) = limits(flows);
    let mut settled: Vec<Option<f64>> = vec![None; flows.len()];
    // The bits of positive numbers are in their order.
    let entry = |limit: &Limit, index: usize| Reverse((limit.get_share().to_bits(), index));
    let mut queue: BinaryHeap<_> = limits.iter().zip(0..).map(|(limit, index)| entry(limit, index)).collect();
    while let Some(popped @ Reverse((_, index))) = queue.pop() {
        let limit = &mut limits[index];
        if limit.unsettled == 0 {
            continue;
        }
        if entry(limit, index) != popped {
            queue.push(entry(limit, index));
            continue;
        }
        let share = limit.get_share();
        for flow in std::mem::take(&mut limit.flows) {
            if settled[flow].is_none() {
                settled[flow] = Some(share);
                for &other in &limits_of[flow] {
                    limits[other].left_gbps -= share;
                    limits[other].unsettled -= 1;
                }
            }
        }
    }
    settled.iter().zip(flows).map(|(share, flow)| share.unwrap_or(flow.demand_gbps)).collect()
}

/// Those of the overfull cables and of the flows that cross them, and for each flow which are its.
fn limits(flows: &[Flow]) -> (Vec<Limit>, Vec<Vec<usize>>) {
    let mut offered: HashMap<usize, f64> = HashMap::new();
    for flow in flows {
        flow.hops.iter().for_each(|hop| *offered.entry(hop.id).or_default() += flow.demand_gbps);
    }
    let (mut limits, mut by_hop) = (Vec::new(), HashMap::new());
    let mut limits_of = vec![Vec::new(); flows.len()];
    for ((index, flow), own) in flows.iter().enumerate().zip(&mut limits_of) {
        let mut add = |left_gbps| {
            limits.push(Limit { left_gbps, flows: Vec::new(), unsettled: 0 });
            limits.len() - 1
        };
        for hop in flow.hops.iter().filter(|hop| offered[&hop.id] > hop.gbps * SLACK) {
            own.push(*by_hop.entry(hop.id).or_insert_with(|| add(hop.gbps)));
        }
        if !own.is_empty() {
            own.push(add(flow.demand_gbps));
        }
        for &limit in own.iter() {
            limits[limit].flows.push(index);
            limits[limit].unsettled += 1;
        }
    }
    (limits, limits_of)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_one_flow_cannot_use_goes_to_the_others() {
        let (wide, narrow) = (Hop { id: 0, gbps: 100.0 }, Hop { id: 1, gbps: 10.0 });
        let (both, one) = ([wide, narrow], [wide]);
        let flows = [(&both[..], 100.0), (&one, 100.0), (&one, 100.0), (&one, 20.0), (&[], 7.0)];
        let shares = compute_max_min_shares(&flows.map(|(hops, demand_gbps)| Flow { hops, demand_gbps }));
        assert_eq!(shares, [10.0, 35.0, 35.0, 20.0, 7.0]);
    }

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn no_cable_is_overfull_and_a_flow_is_held_back_only_by_a_full_one(
            plans in prop::collection::vec((prop::collection::btree_set(0..6usize, 0..4), 1.0..100.0), 1..20),
        ) {
            let hop = |&id: &usize| Hop { id, gbps: 20.0 * (id + 1) as f64 };
            let routes: Vec<Vec<Hop>> = plans.iter().map(|(ids, _)| ids.iter().map(hop).collect()).collect();
            let flows = Vec::from_iter(routes.iter().zip(&plans).map(|(hops, plan)| Flow { hops, demand_gbps: plan.1 }));
            let gbps = compute_max_min_shares(&flows);
            let on = |id: usize| plans.iter().zip(&gbps).filter(move |(plan, _)| plan.0.contains(&id)).map(|(_, gbps)| *gbps);
            for (flow, &own) in flows.iter().zip(&gbps) {
                let spare = |hop: &Hop| hop.gbps - on(hop.id).sum::<f64>();
                let holds_back = |hop: &Hop| spare(hop) < 1e-6 && on(hop.id).all(|other| other < own + 1e-6);
                prop_assert!(flow.hops.iter().all(|hop| spare(hop) > -1e-6) && own < flow.demand_gbps + 1e-6);
                prop_assert!(own > flow.demand_gbps - 1e-6 || flow.hops.iter().any(holds_back));
            }
        }
    }
}
