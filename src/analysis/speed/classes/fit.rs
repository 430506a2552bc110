//! Fits a level for each endpoint, a cost for each distance and a penalty for each two classes, by least squares over pairs.

use std::collections::BTreeMap;
use std::f64::consts::PI;

use super::model::Model;
use super::solve::{Jacobian, Slopes};
use crate::analysis::speed::repeats::Pair;
use crate::analysis::speed::series::Series;
use crate::analysis::stats::Estimate;
use crate::base::stats::{mean, quantile};
use crate::model::{EndpointId, RunIndex};

/// Gauss-Newton settles in a few steps. This only ends a search in which pairs keep changing their slower end.
const MAX_STEPS: usize = 20;
/// Up to this many pairs, one bad host can mislead a cell's median, and a second start costs nothing.
const FEW_PAIRS: usize = 300;
/// Beyond this many, every pass over the pairs is felt, and each host has so many that the start is already close.
const MANY_PAIRS: usize = 40_000;
const NO_COLUMN: u32 = u32::MAX;
/// Indices of an observation's columns.
const MIXING: usize = 2;
const CROSSING: usize = 3;

/// One series, with what is needed to make sense of it.
#[derive(Clone)]
pub(crate) struct FitInput<'a> {
    pub index: &'a RunIndex<'a>,
    pub series: &'a Series,
    pub model: Model,
}

impl<'a> FitInput<'a> {
    pub fn pair(&self, point: &Point) -> &'a Pair {
        &self.series.pairs[point.pair]
    }
}

/// A pair that takes part in a fit.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub pair: usize,
    /// Its distance, unless it is among the nearest of the fit.
    pub crossing: Option<u8>,
}

/// A cost that some pairs carry on top of their ends' levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Term {
    /// Multiplies a pair's figure.
    Mixing([usize; 2]),
    /// Adds to a latency, and multiplies a rate.
    Crossing(u8),
}

struct Observation {
    ends: [EndpointId; 2],
    /// Of the two levels, the mixing term and the crossing term.
    columns: [u32; 4],
    cost: f64,
    variance: f64,
}

pub(crate) struct Fit {
    model: Model,
    observations: Vec<Observation>,
    /// The endpoints that take part, by column.
    pub members: Vec<EndpointId>,
    column_of: Vec<u32>,
    terms: BTreeMap<Term, u32>,
    parameters: Vec<f64>,
    /// The residual sum of squares.
    pub rss: f64,
    pub dof: f64,
    /// The mean variance that repeats give a pair.
    pub within: f64,
}

impl Fit {
    pub fn new(input: &FitInput, points: &[Point]) -> Self {
        let mut fit = Self::unsolved(input, points);
        let tries_twice =
            fit.model.hides_the_faster_end() && points.len() <= FEW_PAIRS && !fit.terms.is_empty();
        for &share in if tries_twice { &[0.5, 0.2][..] } else { &[0.5] } {
            let start = fit.start(input.index, share);
            fit.descend(start);
        }
        fit
    }

    fn unsolved(input: &FitInput, points: &[Point]) -> Self {
        let (mut members, mut column_of) = (Vec::new(), vec![NO_COLUMN; input.index.endpoints.len()]);
        for id in points.iter().flat_map(|point| input.pair(point).endpoints) {
            if column_of[id] == NO_COLUMN {
                column_of[id] = members.len() as u32;
                members.push(id);
            }
        }
        let mut terms = BTreeMap::new();
        let observe = |point: &Point| {
            let &Pair { endpoints: ends, log_cost: cost, variance, .. } = input.pair(point);
            let [mixing, crossing] = terms_of(input.index, ends, point.crossing).map(|term| {
                let next = (members.len() + terms.len()) as u32;
                term.map_or(NO_COLUMN, |term| *terms.entry(term).or_insert(next))
            });
            Observation {
                ends,
                columns: [column_of[ends[0]], column_of[ends[1]], mixing, crossing],
                cost,
                variance,
            }
        };
        let observations: Vec<_> = points.iter().map(observe).collect();
        let columns = members.len() + terms.len();
        Self {
            model: input.model.clone(),
            dof: points.len() as f64 - columns as f64,
            within: mean(observations.iter().map(|observation| observation.variance)).unwrap_or_default(),
            parameters: vec![0.0; columns],
            rss: f64::INFINITY,
            observations,
            members,
            column_of,
            terms,
        }
    }

    /// Penalties from a quantile of each cell, and levels from the better of each endpoint's pairs.
    fn start(&self, index: &RunIndex, share: f64) -> Vec<f64> {
        let mut cells: BTreeMap<[usize; 2], [Vec<f64>; 2]> = BTreeMap::new();
        for seen in &self.observations {
            cells.entry(index.get_class_pair(seen.ends)).or_default()
                [usize::from(seen.columns[CROSSING] != NO_COLUMN)]
            .push(seen.cost);
        }
        let typical =
            |[near, far]: &mut [Vec<f64>; 2]| quantile(far, share).or_else(|| quantile(near, share));
        let cells: BTreeMap<_, _> =
            cells.iter_mut().filter_map(|(&cell, costs)| Some((cell, typical(costs)?))).collect();

        let mut parameters = vec![0.0; self.parameters.len()];
        for (&term, &column) in &self.terms {
            let Term::Mixing([a, b]) = term else { continue };
            parameters[column as usize] = match (cells.get(&[a, a]), cells.get(&[b, b])) {
                (Some(&a_a), Some(&b_b)) if self.model.hides_the_faster_end() => {
                    cells[&[a, b]] - a_a.max(b_b)
                }
                (Some(a_a), Some(b_b)) => cells[&[a, b]] - f64::midpoint(a_a.exp(), b_b.exp()).ln(),
                _ => 0.0,
            };
        }

        let mut hints = vec![[Vec::new(), Vec::new()]; self.members.len()];
        for seen in &self.observations {
            let level = self.own_level(seen, &parameters);
            for &column in &seen.columns[..2] {
                hints[column as usize][usize::from(seen.columns[MIXING] != NO_COLUMN)].push(level);
            }
        }
        for (parameter, [own_class, others]) in parameters.iter_mut().zip(&mut hints) {
            let among_its_own = quantile(own_class, 0.25).unwrap_or(f64::INFINITY);
            others.append(own_class);
            let with_all = quantile(others, 0.25).unwrap_or_default();
            let shares_add = !self.model.hides_the_faster_end() && among_its_own.is_finite();
            *parameter = if shares_add { among_its_own } else { among_its_own.min(with_all) };
        }
        parameters
    }

    /// Takes Gauss-Newton steps, and keeps the best parameters met. Where pairs change owner, a step may do harm.
    fn descend(&mut self, mut parameters: Vec<f64>) {
        let (mut lowest, mut idle_steps) = (f64::INFINITY, 0);
        let (max_idle_steps, progress, tolerance) = match self.observations.len() {
            pairs if pairs > MANY_PAIRS => (1, 0.98, 1e-4),
            pairs if pairs <= FEW_PAIRS && self.model.hides_the_faster_end() => (4, 0.999, 1e-8),
            _ => (2, 0.999, 1e-8),
        };
        for _ in 0..MAX_STEPS {
            let residuals: Vec<f64> =
                self.observations.iter().map(|seen| self.residual(seen, &parameters)).collect();
            let rss: f64 = residuals.iter().map(|residual| residual * residual).sum();
            idle_steps = if rss < lowest * progress { 0 } else { idle_steps + 1 };
            lowest = lowest.min(rss);
            if rss < self.rss {
                (self.rss, self.parameters) = (rss, parameters.clone());
            }
            if idle_steps == max_idle_steps {
                break;
            }
            let step = self.jacobian(&parameters).step(residuals.into_iter(), tolerance);
            let length = self.safe_length(&parameters, &step);
            parameters.iter_mut().zip(step).for_each(|(parameter, change)| *parameter += length * change);
            self.place_hidden_ends(&mut parameters);
        }
    }

    /// The share of a step that at most halves any pair's latency, which keeps its logarithm defined.
    fn safe_length(&self, parameters: &[f64], step: &[f64]) -> f64 {
        if let Model::Slower = self.model {
            return 1.0;
        }
        let limit = |seen: &Observation| {
            let (now, change) = (levels(seen, parameters), levels(seen, step));
            let before = self.total(seen, parameters);
            let after = self.model.total(seen.ends, [now[0] + change[0], now[1] + change[1]]);
            let fall = before - after - term(seen, CROSSING, parameters) - term(seen, CROSSING, step);
            if fall > before / 2.0 { before / 2.0 / fall } else { 1.0 }
        };
        self.observations.iter().map(limit).fold(1.0, f64::min)
    }

    /// An end that is the faster one in all its pairs is known only to be as good as the best of them.
    fn place_hidden_ends(&self, parameters: &mut [f64]) {
        if !self.model.hides_the_faster_end() {
            return;
        }
        let mut hidden = vec![Some(f64::INFINITY); self.members.len()];
        for seen in &self.observations {
            let [a, b] = levels(seen, parameters);
            let [owner, other] = if a >= b { [0, 1] } else { [1, 0] }.map(|end| seen.columns[end] as usize);
            hidden[owner] = None;
            if let Some(best) = &mut hidden[other] {
                *best = best.min(self.own_level(seen, parameters));
            }
        }
        for (parameter, best) in parameters.iter_mut().zip(hidden) {
            *parameter = best.unwrap_or(*parameter);
        }
    }

    fn own_level(&self, seen: &Observation, parameters: &[f64]) -> f64 {
        let total = self.model.total_of(seen.cost - term(seen, MIXING, parameters));
        self.model.level(seen.ends, total - term(seen, CROSSING, parameters))
    }

    fn total(&self, seen: &Observation, parameters: &[f64]) -> f64 {
        self.model.total(seen.ends, levels(seen, parameters)) + term(seen, CROSSING, parameters)
    }

    fn residual(&self, seen: &Observation, parameters: &[f64]) -> f64 {
        seen.cost - self.model.cost_of(self.total(seen, parameters)) - term(seen, MIXING, parameters)
    }

    fn jacobian(&self, parameters: &[f64]) -> Jacobian {
        let row = |seen: &Observation| {
            let [a, b, added] = self.model.slopes(self.total(seen, parameters), levels(seen, parameters));
            let [mixing, crossing] =
                [MIXING, CROSSING].map(|term| f32::from(seen.columns[term] != NO_COLUMN));
            let columns =
                seen.columns.map(|column| if column == NO_COLUMN { seen.columns[0] } else { column });
            Slopes { columns, values: [a as f32, b as f32, mixing, crossing * added as f32] }
        };
        Jacobian::new(self.observations.iter().map(row).collect(), parameters.len())
    }

    /// The variance between pairs that neither their ends nor their repeats explain.
    pub fn between(&self) -> f64 {
        if self.dof < 1.0 { 0.0 } else { (self.rss / self.dof - self.within).max(0.0) }
    }

    /// The whole variance of a typical pair about the model.
    pub fn noise(&self) -> f64 {
        self.between() + self.within
    }

    pub fn level(&self, id: EndpointId) -> Option<f64> {
        self.members.get(self.column_of[id] as usize).map(|_| self.parameters[self.column_of[id] as usize])
    }

    /// A term with its variance, or `None` if these pairs cannot tell it from the rest.
    pub fn estimate(&self, term: Term) -> Option<Estimate> {
        let column = *self.terms.get(&term)?;
        let (jacobian, between) = (self.jacobian(&self.parameters), self.between());
        let weighted = jacobian.weights(column as usize)?.zip(&self.observations);
        let mut variance: f64 =
            weighted.map(|(weight, seen)| weight * weight * (between + seen.variance)).sum();
        if self.model.hides_the_faster_end() {
            // The worse of two equal levels, each with noise σ, is σ/√π too high on average
            // (the mean of the larger of two normal draws). More hosts do not cure that, so its square is added, with σ² the
            // variance of one pair divided by the pairs that each level rests on.
            let carries = |seen: &&Observation| seen.columns[MIXING..].contains(&column);
            let owner = |seen: &Observation| {
                let [a, b] = levels(seen, &self.parameters);
                seen.columns[usize::from(a < b)]
            };
            let mut owners: Vec<u32> = self.observations.iter().filter(carries).map(owner).collect();
            let pairs = owners.len() as f64;
            owners.sort_unstable();
            owners.dedup();
            variance += self.noise() * owners.len() as f64 / (PI * pairs);
        }
        let excess = self.parameters[column as usize];
        (excess + variance).is_finite().then_some(Estimate { residual: excess, variance, dof: self.dof })
    }
}

fn terms_of(index: &RunIndex, ends: [EndpointId; 2], crossing: Option<u8>) -> [Option<Term>; 2] {
    let [a, b] = index.get_class_pair(ends);
    [(a != b).then_some(Term::Mixing([a, b])), crossing.map(Term::Crossing)]
}

fn levels(seen: &Observation, parameters: &[f64]) -> [f64; 2] {
    [0, 1].map(|end| parameters[seen.columns[end] as usize])
}

fn term(seen: &Observation, which: usize, parameters: &[f64]) -> f64 {
    parameters.get(seen.columns[which] as usize).copied().unwrap_or_default()
}
