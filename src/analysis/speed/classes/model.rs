//! What a pair should cost, given a level for each of its ends.

use std::rc::Rc;

use crate::model::EndpointId;

#[derive(Clone)]
pub(crate) enum Model {
    /// Small-message latency: each end adds its share, in microseconds.
    Sum,
    /// Bandwidth and rates: the slower end sets the pace. Levels are costs.
    Slower,
    /// Large-message latency: both ends' small-message shares, given here, plus the slower end's growth.
    Growth(Rc<[f64]>),
}

impl Model {
    pub fn cost(&self, ends: [EndpointId; 2], levels: [f64; 2]) -> f64 {
        self.cost_of(self.total(ends, levels))
    }

    pub fn cost_of(&self, total: f64) -> f64 {
        if let Self::Slower = self { total } else { total.max(f64::MIN_POSITIVE).ln() }
    }

    pub fn total_of(&self, cost: f64) -> f64 {
        if let Self::Slower = self { cost } else { cost.exp() }
    }

    /// The pair's figure on the scale of the levels.
    pub fn total(&self, ends: [EndpointId; 2], [a, b]: [f64; 2]) -> f64 {
        match self {
            Self::Sum => a + b,
            Self::Slower => a.max(b),
            Self::Growth(shares) => shares[ends[0]] + shares[ends[1]] + a.max(b),
        }
    }

    /// How the cost moves with each level, and with anything else that is added to this total.
    pub fn slopes(&self, total: f64, levels: [f64; 2]) -> [f64; 3] {
        let slope = if let Self::Slower = self { 1.0 } else { 1.0 / total };
        match self {
            Self::Sum => [slope; 3],
            _ if levels[0] >= levels[1] => [slope, 0.0, slope],
            _ => [0.0, slope, slope],
        }
    }

    /// The level that gives this total when both ends have it.
    pub fn level(&self, ends: [EndpointId; 2], total: f64) -> f64 {
        match self {
            Self::Sum => total / 2.0,
            Self::Slower => total,
            Self::Growth(shares) => total - shares[ends[0]] - shares[ends[1]],
        }
    }

    /// Whether a pair shows only its slower end.
    pub fn hides_the_faster_end(&self) -> bool {
        !matches!(self, Self::Sum)
    }
}
