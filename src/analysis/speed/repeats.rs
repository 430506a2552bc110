//! Reduces a pair's repeats to one cost and its variance. Interference only ever slows a repeat, so the undisturbed
//! ones are those near the lower quartile.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;

use super::series::Series;
use crate::analysis::localization::observation::Sampling;
use crate::analysis::stats::{MIN_STD_DEV, MIN_VARIANCE};
use crate::base::groups::sorted_groups;
use crate::base::stats::{mean, median, quantile, squares};
use crate::model::{EndpointId, Routing, RunIndex, Traffic};

/// The median distance between two normal draws is 0.954 standard deviations.
const STD_DEV_PER_MEDIAN_STEP: f64 = 1.048;
/// A repeat further than this many standard deviations from the lower quartile was disturbed.
const MAX_KEPT_STD_DEVS: f64 = 5.0;
/// Two disturbed repeats can carry the median of fewer steps than this, and then pass as normal themselves…
const MIN_OWN_STEP_COUNT: usize = 24;
/// …so such a cell is taken to be at most this many times as noisy as all cells together.
const MAX_OVER_ALL_CELLS: f64 = 3.0;
/// A cell with fewer degrees of freedom borrows the variance of all cells.
const MIN_OWN_DOF: f64 = 5.0;

/// A step this large between two repeats is no noise, however often it occurs. Pairs that share a cable take turns at it.
const MAX_WINDOW: f64 = 0.3;

#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub ends: [EndpointId; 2],
    pub cost: f64,
    /// From the second end to the first.
    pub backward: bool,
    pub is_retest: bool,
    /// No other pair ran at the same time; `None` if that was not recorded.
    pub is_alone: Option<bool>,
    pub flow_label: Option<u32>,
}

/// The rows of one direction of a pair, or of both if the traffic is symmetric.
pub(crate) struct DirectedPair {
    /// The source and the target.
    pub endpoints: [EndpointId; 2],
    /// The mean of the undisturbed rows.
    pub log_cost: f64,
    /// The same without retests. `None` if it has only retests.
    pub survey_log_cost: Option<f64>,
    /// How much lower its log cost was in isolation than together with other pairs.
    pub isolation_gain: Option<f32>,
    /// The mean of its undisturbed isolated rows.
    pub isolated_log_cost: Option<f32>,
    /// An index into `Series::pairs`.
    pub pair_index: u32,
    pub disturbed_count: u32,
    pub sampling: Sampling,
}

impl DirectedPair {
    /// Rows whose cost is more than `window` above the lower quartile count as disturbed.
    fn new(
        readings: &[Reading],
        pair_index: usize,
        window: f64,
        may_share_links: bool,
        scratch: &mut Vec<f64>,
    ) -> Option<Self> {
        let count = |is_counted: fn(&&Reading) -> bool| readings.iter().filter(is_counted).count() as u16;
        let (kept, retest_count) = (Kept::of(readings, window, scratch)?, count(|reading| reading.is_retest));
        let survey_log_cost = match retest_count {
            0 => Some(kept.mean),
            _ => Kept::of(
                &readings.iter().copied().filter(|reading| !reading.is_retest).collect_vec(),
                window,
                scratch,
            )
            .map(|kept| kept.mean),
        };
        let get_mean = |is_isolated: bool| {
            let alike = readings.iter().filter(|reading| reading.is_alone == Some(is_isolated));
            mean(alike.map(|reading| reading.cost).filter(|cost| cost - kept.mean <= window))
        };
        let ([a, b], isolated_log_cost) = (readings[0].ends, get_mean(true));
        Some(Self {
            endpoints: if readings.iter().all(|reading| reading.backward) { [b, a] } else { [a, b] },
            // Collisions that are within `window` must not offset a healthy retest.
            log_cost: isolated_log_cost
                .filter(|_| may_share_links && retest_count > 0)
                .map_or(kept.mean, |isolated| isolated.min(kept.mean)),
            survey_log_cost,
            isolation_gain: isolated_log_cost
                .map(|isolated| (get_mean(false).unwrap_or(isolated) - isolated) as f32),
            isolated_log_cost: isolated_log_cost.map(|isolated| isolated as f32),
            pair_index: pair_index as u32,
            disturbed_count: kept.dropped as u32,
            sampling: Sampling {
                row_count: readings.len() as u32,
                retest_count,
                isolated_count: count(|reading| reading.is_alone == Some(true)),
                concurrent_count: count(|reading| reading.is_alone == Some(false)),
                may_share_links,
                ..Sampling::default()
            },
        })
    }

    /// One for each flow label of `readings`, where the labels can select different ECMP paths.
    fn split_by_flow_label(&self, readings: &[Reading], window: f64, scratch: &mut Vec<f64>) -> Vec<Self> {
        if readings.iter().all(|reading| reading.flow_label.is_none()) {
            return Vec::new();
        }
        let (mut connections, pair_index) = (Vec::new(), self.pair_index as usize);
        for own in sorted_groups(readings.iter().copied(), |reading| reading.flow_label) {
            let Some(mut connection) = Self::new(&own, pair_index, window, true, scratch) else { continue };
            let (log_cost, flow_label) = (connection.log_cost, own[0].flow_label);
            // A healthy row does not clear one that cannot have collided, since it may have taken another path.
            let is_unrepeatable =
                |reading: &Reading| reading.is_alone == Some(true) && reading.cost - log_cost > window;
            for index in own.iter().positions(is_unrepeatable) {
                let Some(mut single) = Self::new(&own[index..=index], pair_index, window, true, scratch)
                else {
                    continue;
                };
                // Only the label's first row was measured before anything was known of its route.
                single.sampling =
                    Sampling { flow_label, is_unrepeatable: true, is_selected: index > 0, ..single.sampling };
                connections.push(single);
                // A row with another result does not confirm this one.
                connection.sampling.isolated_count -= 1;
            }
            let is_selected = own[0].is_alone == Some(false) || is_unrepeatable(&own[0]);
            connection.sampling = Sampling { flow_label, is_selected, ..connection.sampling };
            connections.push(connection);
        }
        connections
    }
}

pub(crate) struct Pair {
    pub endpoints: [EndpointId; 2],
    /// The mean of the two directions.
    pub log_cost: f64,
    pub variance: f64,
    /// How much more than `cost` the forward direction costs; zero unless both have repeats of their own.
    pub asymmetry: f64,
    /// Where its rows are among the series' costs: forward, then backward.
    pub rows: [Range<usize>; 2],
}

impl Pair {
    pub fn get_row_count(&self) -> usize {
        self.rows[0].len() + self.rows[1].len()
    }
}

#[derive(Default)]
struct Cell {
    steps: Vec<f64>,
    window: f64,
    squares: f64,
    dof: f64,
}

pub(crate) fn summarise(traffic: Traffic, mut readings: Vec<Reading>, index: &RunIndex) -> Series {
    readings.sort_by_key(|reading| (reading.ends, reading.backward));
    let mut pairs = split_by_pair(&readings);
    let by_direction = directions_have_repeats(&pairs);
    let runs = |pair: &Pair| {
        let [forward, backward] = pair.rows.clone();
        let runs = if by_direction { [forward, backward] } else { [forward.start..backward.end, 0..0] };
        runs.map(|rows| &readings[rows])
    };

    let mut cells: BTreeMap<[usize; 2], Cell> = BTreeMap::new();
    for pair in &pairs {
        let steps = runs(pair)
            .into_iter()
            .flat_map(|run| run.windows(2))
            .map(|two| (two[1].cost - two[0].cost).abs())
            .filter(|step| *step < MAX_WINDOW);
        cells.entry(index.get_class_pair(pair.endpoints)).or_default().steps.extend(steps);
    }
    let overall_step = median(cells.values().flat_map(|cell| cell.steps.iter().copied()));
    for cell in cells.values_mut() {
        let overall = overall_step.unwrap_or_default();
        let max_step =
            if cell.steps.len() < MIN_OWN_STEP_COUNT { MAX_OVER_ALL_CELLS * overall } else { f64::INFINITY };
        let step = median(cell.steps.drain(..)).unwrap_or_default().clamp(overall, max_step);
        cell.window = (MAX_KEPT_STD_DEVS * (STD_DEV_PER_MEDIAN_STEP * step).max(MIN_STD_DEV)).min(MAX_WINDOW);
    }

    let (mut directed_pairs, mut connections, mut scratch) =
        (Vec::with_capacity(2 * pairs.len()), Vec::new(), Vec::new());
    for (pair_index, pair) in pairs.iter_mut().enumerate() {
        let cell = cells.entry(index.get_class_pair(pair.endpoints)).or_default();
        let [out, back] = pair.rows.clone();
        let directions = if traffic.spec.is_symmetric() { [out.start..back.end, 0..0] } else { [out, back] };
        let may_share_links = index.may_share_links(pair.endpoints);
        for own in directions.map(|rows| &readings[rows]) {
            let Some(directed) =
                DirectedPair::new(own, pair_index, cell.window, may_share_links, &mut scratch)
            else {
                continue;
            };
            if may_share_links && index.switches.get_routing() != Routing::Adaptive {
                let by_label = directed.split_by_flow_label(own, cell.window, &mut scratch);
                connections.extend(by_label.into_iter().map(|connection| (directed_pairs.len(), connection)));
            }
            directed_pairs.push(directed);
        }
        let kept = runs(pair).map(|run| Kept::of(run, cell.window, &mut scratch));
        for side in kept.iter().flatten() {
            cell.squares += side.squares;
            cell.dof += side.count - 1.0;
        }
        // The variance is in units of one repeat's until the cell's is known.
        match kept {
            [Some(forward), Some(backward)] => {
                pair.log_cost = f64::midpoint(forward.mean, backward.mean);
                pair.variance = (1.0 / forward.count + 1.0 / backward.count) / 4.0;
                pair.asymmetry = forward.mean - pair.log_cost;
            }
            [Some(only), None] | [None, Some(only)] => {
                (pair.log_cost, pair.variance) = (only.mean, 1.0 / only.count)
            }
            [None, None] => {}
        }
    }
    let repeat_std_dev = scale_by_cell(&mut pairs, &cells, index).sqrt();

    let costs = readings.iter().map(|reading| reading.cost).collect();
    Series { traffic, pairs, directed_pairs, connections, costs, repeat_std_dev }
}

fn split_by_pair(readings: &[Reading]) -> Vec<Pair> {
    let mut start = 0;
    let pairs = readings.chunk_by(|a, b| a.ends == b.ends).map(|own| {
        let (turn, end) = (start + own.partition_point(|reading| !reading.backward), start + own.len());
        let rows = [start..turn, turn..end];
        start = end;
        Pair { endpoints: own[0].ends, log_cost: 0.0, variance: 0.0, asymmetry: 0.0, rows }
    });
    pairs.collect()
}

/// Otherwise a disturbed row would have nothing to be told from, and the directions serve as repeats.
fn directions_have_repeats(pairs: &[Pair]) -> bool {
    let lengths = || pairs.iter().flat_map(|pair| &pair.rows).map(Range::len);
    lengths().filter(|&rows| rows > 1).count() > 2 * lengths().filter(|&rows| rows == 1).count()
}

/// Returns the variance of one repeat, over all cells.
fn scale_by_cell(pairs: &mut [Pair], cells: &BTreeMap<[usize; 2], Cell>, index: &RunIndex) -> f64 {
    let dof: f64 = cells.values().map(|cell| cell.dof).sum();
    let overall = cells.values().map(|cell| cell.squares).sum::<f64>() / dof.max(1.0);
    for pair in pairs {
        let cell = &cells[&index.get_class_pair(pair.endpoints)];
        let of_one = if cell.dof < MIN_OWN_DOF { overall } else { cell.squares / cell.dof };
        pair.variance = (pair.variance * of_one).max(MIN_VARIANCE);
    }
    overall
}

/// The undisturbed repeats of one run.
struct Kept {
    mean: f64,
    count: f64,
    squares: f64,
    dropped: usize,
}

impl Kept {
    fn of(run: &[Reading], window: f64, scratch: &mut Vec<f64>) -> Option<Self> {
        scratch.clear();
        scratch.extend(run.iter().map(|reading| reading.cost));
        // One good retest outweighs any number of slow rows of the survey.
        let retests = run.iter().filter(|reading| reading.is_retest).map(|reading| reading.cost);
        let anchor = retests.fold(quantile(scratch, 0.25)?, f64::min);
        scratch.retain(|cost| (cost - anchor).abs() <= window);
        Some(Self {
            mean: mean(scratch.iter().copied())?,
            count: scratch.len() as f64,
            squares: squares(scratch),
            dropped: run.len() - scratch.len(),
        })
    }
}
