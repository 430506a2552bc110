//! One series made ready for comparing classes: its healthy pairs, and the model that suits its traffic.

use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;

use super::fit::{Fit, FitInput, Point};
use super::healthy_pairs::HealthyPairs;
use super::model::Model;
use crate::analysis::speed::series::{Series, SeriesSet};
use crate::base::stats::median;
use crate::base::units::Bytes;
use crate::model::{EndpointId, RunIndex, Traffic};

/// With no small size to go by, the ends' shares are taken to outweigh the wire up to here.
const MOSTLY_SHARES: Bytes = Bytes::kib(8);

pub(super) struct Fitted<'a> {
    pub survey: &'a SeriesSet<'a>,
    pub input: FitInput<'a>,
    /// The pairs that speak for their classes, with their distances.
    pub points: Vec<Point>,
    /// Latency at a size where the wire matters, with no small size to tell the wire from the ends.
    pub lacks_small_size: bool,
}

impl<'a> Fitted<'a> {
    pub fn all(survey: &'a SeriesSet, healthy: &HealthyPairs) -> impl Iterator<Item = Self> {
        let points = move |series: &Series| {
            let point =
                |pair: usize| Point { pair, crossing: survey.get_distance(series.pairs[pair].endpoints) };
            healthy.list(series).into_iter().map(point).collect_vec()
        };
        let mut shares: HashMap<Traffic, Option<Rc<[f64]>>> = HashMap::new();
        survey.series.iter().map(move |series| {
            let (index, traffic) = (survey.index, series.traffic);
            let small_shares = || {
                let is_small = |other: &&Series| {
                    other.traffic.sweep() == traffic.sweep()
                        && other.traffic.size.is_some()
                        && other.traffic.is_delay()
                };
                let series = survey.series.iter().find(is_small)?;
                let input = FitInput { index, series, model: Model::Sum };
                shares_of(index, &Fit::new(&input, &beyond_the_nearest(points(series))))
            };
            let (model, lacks_small_size) = match traffic.metric.lower_is_better() {
                false => (Model::Slower, false),
                true if traffic.is_delay() => (Model::Sum, false),
                true => match shares.entry(traffic.sweep()).or_insert_with(small_shares) {
                    Some(shares) => (Model::Growth(Rc::clone(shares)), false),
                    None if traffic.size <= Some(MOSTLY_SHARES) => (Model::Sum, true),
                    None => (Model::Growth(vec![0.0; index.endpoints.len()].into()), true),
                },
            };
            Self {
                survey,
                input: FitInput { index, series, model },
                points: points(series),
                lacks_small_size,
            }
        })
    }
}

/// The nearest pairs set the ends' levels, so only the others carry a cost for their distance.
pub(super) fn beyond_the_nearest(mut points: Vec<Point>) -> Vec<Point> {
    let nearest = points.iter().filter_map(|point| point.crossing).min();
    points.iter_mut().for_each(|point| point.crossing = point.crossing.filter(|_| point.crossing != nearest));
    points
}

/// Each endpoint's share of a latency, or its class's where it has none of its own.
fn shares_of(index: &RunIndex, fit: &Fit) -> Option<Rc<[f64]>> {
    let levels = fit
        .members
        .iter()
        .filter_map(|&id| Some((index.endpoints[id].class, fit.level(id)?)))
        .into_group_map();
    let overall = median(levels.values().flatten().copied())?;
    let typical: HashMap<_, _> = levels.into_iter().map(|(class, levels)| (class, median(levels))).collect();
    let share = |id: EndpointId| {
        fit.level(id).or_else(|| *typical.get(&index.endpoints[id].class)?).unwrap_or(overall)
    };
    Some((0..index.endpoints.len()).map(share).collect())
}
