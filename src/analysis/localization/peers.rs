//! The peer level: what healthy pairs with the same adapters, at the same distance, measure.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, Normal};

use super::observation::{ExpectedValue, ReferenceSource};
use super::parameters::{MIN_GROUP_HOST_COUNT, MIN_MINORITY_LEAD_PCT, MIN_PEER_SHARE, PAYLOAD_SHARE};
use super::thresholds::{Thresholds, fits_hops, is_proven_by_one_run};
use crate::analysis::modes::find_modes;
use crate::analysis::speed::distances::{CABLES_PER_STEP, MAX_STEP_US};
use crate::analysis::speed::repeats::DirectedPair;
use crate::analysis::speed::series::{Series, SeriesSet};
use crate::analysis::stats::{MIN_STD_DEV, STD_DEV_PER_MEDIAN_DEVIATION};
use crate::base::groups::unordered;
use crate::base::stats::median;
use crate::base::units::Metric;
use crate::model::{EndpointId, LARGE_MESSAGE, Traffic};

/// Costs that are severely worse than this quantile are dropped first, so that a wide scatter cannot hide the level.
const ANCHOR_QUANTILE: f64 = 0.1;
/// Two endpoints can be faster than the rest by chance.
const MIN_MINORITY_SIZE: usize = 3;

/// Directed pairs that are expected to perform alike.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stratum {
    peer_groups: [usize; 2],
    /// The rate of uplinks that are slower than the endpoints by design.
    uplink_gbps: Option<u16>,
    distance: Option<u8>,
}

/// The vectors are indexed like `Series::directed_pairs`.
pub struct PeerLevels<'a> {
    pub series: &'a Series,
    pub thresholds: Thresholds,
    /// Of healthy directed pairs around their level.
    pub std_dev: f64,
    /// The residual that noise is expected to reach somewhere in the series.
    pub noise_limit: f64,
    pub strata: Vec<Stratum>,
    pub log_costs: Vec<f64>,
    /// False where a pair is alone in its stratum, and so is its own level.
    pub has_peers: Vec<bool>,
}

impl<'a> PeerLevels<'a> {
    pub fn new(set: &SeriesSet, series: &'a Series) -> Self {
        let (pairs, thresholds) = (&series.directed_pairs, Thresholds::new(set.index.config, series.traffic));
        let strata = assign_strata(set, series);
        let members = (0..pairs.len()).into_group_map_by(|&pair| strata[pair]);
        let row_count = median(pairs.iter().map(|pair| f64::from(pair.sampling.row_count))).unwrap_or(1.0);
        let standard_error = series.repeat_std_dev / row_count.sqrt();
        let find_level = |own: &[usize]| {
            find_healthy_level(own.iter().map(|&pair| &pairs[pair]), thresholds, standard_error)
        };
        let levels: BTreeMap<Stratum, f64> =
            members.iter().map(|(&stratum, own)| (stratum, find_level(own))).collect();
        let (mut log_costs, mut has_peers) = (vec![0.0; pairs.len()], vec![true; pairs.len()]);
        for (&stratum, own) in &members {
            let is_one_class = set.index.get_class_pair(pairs[own[0]].endpoints).iter().all_equal();
            let level = levels[&stratum].min(compute_upper_bound(
                &levels,
                stratum,
                is_one_class,
                series.traffic,
                thresholds,
            ));
            let is_alone = level == levels[&stratum]
                && own.iter().map(|&pair| pairs[pair].pair_index).all_equal()
                && own.iter().all(|&pair| pairs[pair].log_cost - level < thresholds.severe);
            own.iter().for_each(|&pair| (log_costs[pair], has_peers[pair]) = (level, !is_alone));
        }
        let residuals = pairs.iter().zip(&log_costs).map(|(pair, level)| pair.log_cost - level);
        let std_dev = estimate_std_dev(residuals).max(standard_error);
        // Each level is itself an estimate, at worst from a quarter of its stratum.
        let inflation = (1.0 + 4.0 * members.len() as f64 / pairs.len() as f64).sqrt();
        let noise_limit =
            -Normal::standard().inverse_cdf(set.get_alpha() / pairs.len() as f64) * std_dev * inflation;
        Self { series, thresholds, std_dev, noise_limit, strata, log_costs, has_peers }
    }

    pub fn get_expected_value(&self, pair: usize) -> ExpectedValue {
        self.create_expected_value(ReferenceSource::Peers, self.log_costs[pair])
    }

    /// With the noise of this series.
    pub fn create_expected_value(&self, source: ReferenceSource, log_cost: f64) -> ExpectedValue {
        self.thresholds.create_expected_value(source, log_cost, self.std_dev, self.noise_limit)
    }

    /// By stratum, the median of `values`, which are indexed like the directed pairs.
    pub fn compute_stratum_medians(&self, values: &[Option<f64>]) -> HashMap<Stratum, f64> {
        let known = self.strata.iter().zip(values).filter_map(|(&stratum, &value)| Some((stratum, value?)));
        known
            .into_group_map()
            .into_iter()
            .filter_map(|(stratum, values)| Some((stratum, median(values)?)))
            .collect()
    }
}

/// Faults only add to a cost, so the negative residuals show the noise alone.
pub fn estimate_std_dev(residuals: impl Iterator<Item = f64>) -> f64 {
    let negative = residuals.filter(|residual| *residual < 0.0).collect_vec();
    let deviation = median(negative.iter().map(|residual| -residual)).filter(|_| negative.len() >= 3);
    (STD_DEV_PER_MEDIAN_DEVIATION * deviation.unwrap_or_default()).max(MIN_STD_DEV)
}

fn assign_strata(set: &SeriesSet, series: &Series) -> Vec<Stratum> {
    let get_peer_group = |id: EndpointId| set.index.endpoints[id].peer_group;
    let group_sizes = (0..set.index.endpoints.len()).counts_by(get_peer_group);
    // The rate of large messages does not depend on the length of the route.
    let depends_on_distance = series.traffic.metric.lower_is_better()
        || series.traffic.size.is_some_and(|size| size < LARGE_MESSAGE);
    let get_stratum = |pair: &DirectedPair| {
        let groups = pair.endpoints.map(get_peer_group);
        // Two models can differ by direction, but a host without peers cannot show that its model does.
        let is_directed =
            !series.traffic.spec.is_symmetric() && groups.iter().all(|group| group_sizes[group] > 1);
        Stratum {
            peer_groups: if is_directed { groups } else { unordered(groups) },
            uplink_gbps: set.uplinks.get_limit_gbps(series.traffic, pair.endpoints).map(|gbps| gbps as u16),
            distance: depends_on_distance.then(|| set.get_distance(pair.endpoints)).flatten(),
        }
    };
    series.directed_pairs.iter().map(get_stratum).collect()
}

/// The median of the best mode that enough of `pairs` reach. Each cost is uncertain by `standard_error`.
fn find_healthy_level<'p>(
    pairs: impl Iterator<Item = &'p DirectedPair>,
    thresholds: Thresholds,
    standard_error: f64,
) -> f64 {
    let pairs = pairs.sorted_unstable_by(|a, b| a.log_cost.total_cmp(&b.log_cost)).collect_vec();
    let (all_costs, metric) = (pairs.iter().map(|pair| pair.log_cost).collect_vec(), thresholds.metric);
    let min_step = 0.8 * thresholds.min_effect + 2.5 * standard_error;
    let get_median = |mode: Range<usize>| median(all_costs[mode].iter().copied());

    let anchor = all_costs[(ANCHOR_QUANTILE * (all_costs.len() - 1) as f64) as usize];
    // Noise cannot raise a rate, so two results that are far ahead of all others show what the hardware can do.
    let is_far_ahead =
        |best: &f64| !metric.lower_is_better() && is_proven_by_one_run(metric, *best, anchor - best);
    let anchor = all_costs.get(1).copied().filter(is_far_ahead).unwrap_or(anchor);
    let costs = &all_costs[..all_costs.partition_point(|cost| cost - anchor <= thresholds.severe)];
    let modes = find_modes(costs, min_step);
    let is_large = |mode: &Range<usize>| {
        mode.end as f64 >= MIN_PEER_SHARE * costs.len() as f64 && (mode.end > 1 || costs.len() <= 3)
    };
    let main_mode = modes.iter().find(|mode| is_large(mode)).cloned().unwrap_or_default();
    let level = get_median(main_mode.clone()).unwrap_or(anchor);
    if modes.len() == 1 && costs[costs.len() - 1] - costs[0] > 2.0 * thresholds.min_effect {
        return find_best_host_level(&pairs, thresholds)
            .filter(|best| level - best >= thresholds.min_effect / 2.0)
            .unwrap_or(level);
    }

    // With two thirds of the hosts slow, only a ninth of the pairs are healthy.
    let count_endpoints =
        |pairs: &[&DirectedPair]| pairs.iter().flat_map(|pair| pair.endpoints).unique().count();
    let is_clear_lead = |best: &f64| match metric.lower_is_better() {
        true => is_proven_by_one_run(metric, *best, level - best),
        false => metric.to_percent(level - best) >= MIN_MINORITY_LEAD_PCT,
    };
    let is_enough = |_: &f64| {
        let count = count_endpoints(&pairs[..main_mode.start]);
        count >= MIN_MINORITY_SIZE && count as f64 >= MIN_PEER_SHARE * count_endpoints(&pairs) as f64
    };
    get_median(0..main_mode.start).filter(is_clear_lead).filter(is_enough).unwrap_or(level)
}

/// The median among the best mode of endpoints. An endpoint's median is less noisy than a pair, so populations that
/// overlap as pairs can be distinct as endpoints.
fn find_best_host_level(pairs: &[&DirectedPair], thresholds: Thresholds) -> Option<f64> {
    let by_endpoint =
        pairs.iter().flat_map(|pair| pair.endpoints.map(|id| (id, pair.log_cost))).into_group_map();
    let medians = by_endpoint.into_iter().filter_map(|(id, costs)| Some((median(costs)?, id)));
    let (levels, ids): (Vec<f64>, Vec<EndpointId>) =
        medians.sorted_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))).unzip();
    let is_large = |mode: &Range<usize>| {
        mode.len() >= MIN_GROUP_HOST_COUNT && mode.len() as f64 >= MIN_PEER_SHARE * ids.len() as f64
    };
    let (best, _) =
        find_modes(&levels, thresholds.min_effect / 3.0).into_iter().filter(is_large).next_tuple()?;
    let members: HashSet<&EndpointId> = ids[..best.end].iter().collect();
    median(
        pairs
            .iter()
            .filter(|pair| pair.endpoints.iter().all(|id| members.contains(id)))
            .map(|pair| pair.log_cost),
    )
}

/// The highest cost that the other strata allow for `stratum`. Without it, a stratum that is slow as a whole would be its
/// own level.
fn compute_upper_bound(
    levels: &BTreeMap<Stratum, f64>,
    stratum: Stratum,
    is_one_class: bool,
    traffic: Traffic,
    thresholds: Thresholds,
) -> f64 {
    let own = levels[&stratum];
    let nearer = levels.range(Stratum { distance: Some(0), ..stratum }.min(stratum)..stratum).next();
    let by_distance = nearer.filter(|(near, level)| {
        let step_count = stratum
            .distance
            .zip(near.distance)
            .map_or(1, |(far, near)| (far - near).div_ceil(CABLES_PER_STEP));
        match traffic.metric.lower_is_better() {
            true => !fits_hops(traffic, **level, own - **level, f64::from(step_count) * MAX_STEP_US),
            false => own - **level > 2.0 * thresholds.severe,
        }
    });
    // Between two classes, the class contrast makes this comparison.
    let [first, second] =
        stratum.peer_groups.map(|group| levels.get(&Stratum { peer_groups: [group; 2], ..stratum }));
    let by_slower_group = first
        .zip(second)
        .map(|(a, b)| a.max(*b))
        .filter(|slower| is_one_class && own - slower > thresholds.severe);
    // Behind slower uplinks, the expected rate is the lower of their payload rate and that of same-switch pairs.
    let local =
        levels.get(&Stratum { uplink_gbps: None, ..stratum }).filter(|_| traffic.metric == Metric::Bandwidth);
    let uplink =
        stratum.uplink_gbps.and_then(|gbps| traffic.metric.to_log_cost(PAYLOAD_SHARE * f64::from(gbps)));
    let by_uplinks = local
        .zip(uplink)
        .map(|(local, uplink)| local.max(uplink))
        .filter(|bound| own - bound > thresholds.severe);
    by_distance
        .map(|(_, level)| *level)
        .into_iter()
        .chain(by_slower_group)
        .chain(by_uplinks)
        .fold(f64::INFINITY, f64::min)
}
