//! How simulated flows share links. The analysis has a model of its own, so that the two share no assumption.
//!
//! All flows grow at the same rate. A flow spreads its growth evenly over those of its paths that have spare capacity, and
//! stops at its demand or when no such path is left.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

/// Rates that differ by less than this are equal.
const TOLERANCE_GBPS: f64 = 1e-7;

/// One direction of a cable, or under adaptive routing of a group of parallel cables.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub id: usize,
    pub gbps: f64,
}

pub(super) struct Flow<'a> {
    /// Never empty.
    pub paths: &'a [Vec<Link>],
    /// What its endpoints could carry.
    pub demand_gbps: f64,
}

pub(super) struct Allocation {
    /// By flow and path.
    pub gbps: Vec<Vec<f64>>,
    /// The ids of the links that limit some flow, and so have a queue.
    pub congested: HashSet<usize>,
}

pub(super) fn allocate_rates(flows: &[Flow]) -> Allocation {
    let (mut indices, mut spare_gbps) = (HashMap::new(), Vec::new());
    let mut get_index = |link: &Link| {
        *indices.entry(link.id).or_insert_with(|| {
            spare_gbps.push(link.gbps);
            spare_gbps.len() - 1
        })
    };
    let paths: Vec<Vec<Vec<usize>>> = flows
        .iter()
        .map(|flow| flow.paths.iter().map(|path| path.iter().map(&mut get_index).collect()).collect())
        .collect();
    let mut gbps = flows.iter().map(|flow| vec![0.0; flow.paths.len()]).collect_vec();
    let (mut growing, mut level_gbps) = ((0..flows.len()).collect_vec(), 0.0);
    while !growing.is_empty() {
        // Each entry is a flow, one of its open paths, and that path's share of the flow's growth.
        let (mut shares, mut slopes) = (Vec::new(), vec![0.0; spare_gbps.len()]);
        growing.retain(|&flow| {
            let open = || {
                paths[flow]
                    .iter()
                    .positions(|path| path.iter().all(|&link| spare_gbps[link] > TOLERANCE_GBPS))
            };
            let open_count =
                if flows[flow].demand_gbps - level_gbps > TOLERANCE_GBPS { open().count() } else { 0 };
            shares.extend(open().take(open_count).map(|path| (flow, path, (open_count as f64).recip())));
            open_count > 0
        });
        for &(flow, path, share) in &shares {
            paths[flow][path].iter().for_each(|&link| slopes[link] += share);
        }
        let until_full = slopes
            .iter()
            .zip(&spare_gbps)
            .filter(|(slope, _)| **slope > 0.0)
            .map(|(slope, spare)| spare / slope);
        let until_satisfied = growing.iter().map(|&flow| flows[flow].demand_gbps - level_gbps);
        let step = until_full.chain(until_satisfied).reduce(f64::min).unwrap_or_default();
        shares.into_iter().for_each(|(flow, path, share)| gbps[flow][path] += step * share);
        spare_gbps.iter_mut().zip(slopes).for_each(|(spare, slope)| *spare -= step * slope);
        level_gbps += step;
    }
    let limited = flows
        .iter()
        .zip(&gbps)
        .filter(|(flow, own)| flow.demand_gbps - own.iter().sum::<f64>() > 2.0 * TOLERANCE_GBPS);
    let crossed = limited.flat_map(|(flow, _)| flow.paths.iter().flatten()).map(|link| link.id);
    let congested = crossed.filter(|id| spare_gbps[indices[id]] <= TOLERANCE_GBPS).collect();
    Allocation { gbps, congested }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIDE: Link = Link { id: 0, gbps: 100.0 };
    const NARROW: Link = Link { id: 1, gbps: 10.0 };

    #[test]
    fn what_one_flow_cannot_use_goes_to_the_others() {
        let (both, one) = ([vec![WIDE, NARROW]], [vec![WIDE]]);
        let flows = [(&both, 100.0), (&one, 100.0), (&one, 100.0), (&one, 20.0)];
        let allocation = allocate_rates(&flows.map(|(paths, demand_gbps)| Flow { paths, demand_gbps }));
        assert_eq!(allocation.gbps.concat(), [10.0, 35.0, 35.0, 20.0]);
        assert_eq!(allocation.congested, HashSet::from([0, 1]));
    }

    #[test]
    fn a_flow_overflows_from_a_full_path_to_one_with_spare_capacity() {
        let allocation = allocate_rates(&[Flow { paths: &[vec![WIDE], vec![NARROW]], demand_gbps: 60.0 }]);
        assert_eq!((allocation.gbps, allocation.congested.len()), (vec![vec![50.0, 10.0]], 0));
    }
}
