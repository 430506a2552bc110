//! The input of the solver: what was measured, what was expected, and which components each measurement crossed.

use super::parameters::MIN_OUTLIER_PROBABILITY;
use crate::model::EndpointId;
use crate::model::topology::Hop;

/// The residual that stands for a failure. Any value far above every threshold gives the same result.
const FAILURE_RESIDUAL: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Measured {
        log_cost: f64,
    },
    Passed,
    Failed,
    /// Events such as slow tests or link flaps. The expected log cost is ln(events per trial).
    Counted {
        event_count: u64,
        trial_count: u64,
    },
}

/// Where an expected value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ReferenceSource {
    /// Healthy pairs with the same adapters at the same distance.
    Peers,
    /// What the links and the PCIe slots allow.
    LinkRate,
    /// The latency limit of the adapter model.
    LatencyLimit,
    Baseline,
    /// The same pair in host memory, for a measurement in GPU memory.
    HostMemory,
    /// The max-min fair share of the links, for a stream that ran together with others.
    FairShare,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExpectedValue {
    pub log_cost: f64,
    /// Of healthy measurements around `log_cost`.
    pub std_dev: f64,
    /// The smallest effect that is reported, however well it is measured.
    pub min_effect: f64,
    /// The smallest residual at which one observation is anomalous: `min_effect`, or more in noisy data.
    pub threshold: f64,
    pub source: ReferenceSource,
}

impl ExpectedValue {
    /// For outcomes that are not `Outcome::Measured`.
    pub const PASS: Self =
        Self { log_cost: 0.0, std_dev: 0.1, min_effect: 1.0, threshold: 1.0, source: ReferenceSource::Peers };

    /// For a limit that healthy results stay within `tolerance` of, which is a residual.
    pub fn from_limit(source: ReferenceSource, log_cost: f64, tolerance: f64) -> Self {
        Self { log_cost, std_dev: tolerance / 4.0, min_effect: tolerance, threshold: tolerance, source }
    }

    pub fn is_exceeded_by(&self, log_cost: f64) -> bool {
        log_cost - self.log_cost >= self.threshold
    }
}

/// How the effects of several faults on one measurement combine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Combination {
    /// The worst one determines the result: rates, the latency of large messages, and failures.
    Bottleneck,
    /// Each adds time: the latency of small messages.
    Additive,
}

/// The rows behind an observation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampling {
    /// Includes the retests.
    pub row_count: u32,
    pub retest_count: u16,
    /// Rows whose round had no other traffic on their links.
    pub isolated_count: u16,
    /// Rows that are recorded to have run together with other pairs.
    pub concurrent_count: u16,
    /// The route is unknown, so concurrent rows can have shared a link.
    pub may_share_links: bool,
    /// The flow label, where it selects one of several ECMP paths.
    pub flow_label: Option<u32>,
    /// It was slow with its uplinks to itself, and its flow label was healthy on another connection. So it was disturbed,
    /// or the label does not select the route.
    pub is_unrepeatable: bool,
    /// It has a flow label, and had its uplinks to itself only after an earlier row. That selects the slow connections.
    pub is_selected: bool,
}

impl Sampling {
    /// Whether it was retested, and has had its links to itself at least twice.
    pub fn is_confirmed(&self) -> bool {
        self.retest_count > 0 && (self.isolated_count > 1 || (!self.may_share_links && self.retest_count > 1))
    }

    /// Whether it is a random sample of its routes.
    pub fn is_unbiased(&self) -> bool {
        !self.is_selected && !self.may_have_collided()
    }

    /// Whether fabscope's own concurrent streams can have slowed any of its rows.
    pub fn has_shared_rows(&self) -> bool {
        self.may_share_links && self.concurrent_count > 0
    }

    /// Whether they can explain a low result.
    pub fn may_have_collided(&self) -> bool {
        self.has_shared_rows() && self.isolated_count == 0
    }
}

/// The result of one connection, or of all repeats of a pair whose route does not vary.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    /// An index into the problem's channels. A fault has a separate effect in each channel.
    pub channel: usize,
    /// The source and the target.
    pub pair: [EndpointId; 2],
    pub rail: u32,
    /// The link that it was counted on, if it comes from a switch's counters.
    pub link: Option<Hop>,
    pub outcome: Outcome,
    pub expected: ExpectedValue,
    pub combination: Combination,
    /// The probability that noise alone makes a result this slow.
    pub outlier_probability: f64,
    pub sampling: Sampling,
}

impl Observation {
    /// `Problem::add_channel` sets `channel`, `rail` and `combination`, here and in the other constructors.
    pub fn from_measurement(
        pair: [EndpointId; 2],
        log_cost: f64,
        expected: ExpectedValue,
        outlier_probability: f64,
        sampling: Sampling,
    ) -> Self {
        let outlier_probability = outlier_probability.max(MIN_OUTLIER_PROBABILITY);
        Self {
            channel: 0,
            pair,
            rail: 0,
            link: None,
            outcome: Outcome::Measured { log_cost },
            expected,
            combination: Combination::Bottleneck,
            outlier_probability,
            sampling,
        }
    }

    pub fn from_status(pair: [EndpointId; 2], has_failed: bool) -> Self {
        let outcome = if has_failed { Outcome::Failed } else { Outcome::Passed };
        Self {
            outcome,
            ..Self::from_measurement(
                pair,
                0.0,
                ExpectedValue::PASS,
                0.0,
                Sampling { row_count: 1, ..Sampling::default() },
            )
        }
    }

    /// `expected_rate` is in events per trial.
    pub fn from_count(pair: [EndpointId; 2], event_count: u64, trial_count: u64, expected_rate: f64) -> Self {
        let expected = ExpectedValue { log_cost: expected_rate.ln(), ..ExpectedValue::PASS };
        Self {
            outcome: Outcome::Counted { event_count, trial_count },
            expected,
            ..Self::from_status(pair, false)
        }
    }

    /// The measured log cost minus the expected one, or zero for a better result.
    pub fn get_residual(&self) -> f64 {
        let log_cost = match self.outcome {
            Outcome::Measured { log_cost } => log_cost,
            Outcome::Passed => return 0.0,
            Outcome::Failed => return FAILURE_RESIDUAL,
            Outcome::Counted { event_count, trial_count } => (event_count as f64 / trial_count as f64).ln(),
        };
        (log_cost - self.expected.log_cost).max(0.0)
    }

    pub fn is_anomalous(&self) -> bool {
        self.get_residual() >= self.expected.threshold
    }

    /// Whether a fault shows here as clearly as where `best_log_cost` is expected. A slower partner hides a bottleneck.
    pub fn is_sensitive(&self, best_log_cost: f64) -> bool {
        self.combination == Combination::Additive || self.is_expected_near(best_log_cost)
    }

    pub fn is_expected_near(&self, best_log_cost: f64) -> bool {
        self.expected.log_cost <= best_log_cost + self.expected.min_effect / 2.0
    }

    /// A result between half the threshold and the threshold is neither healthy nor anomalous.
    pub fn is_healthy(&self) -> bool {
        self.get_residual() < self.expected.threshold / 2.0
    }
}

/// The direction of the data, seen from a component. For a link, `Outbound` is from its first end to its second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Direction {
    Both,
    Outbound,
    Inbound,
}

/// How much of an observation's traffic crosses a component.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weight {
    /// All of it: an endpoint, or a link of a fixed route.
    Certain,
    /// All of it or none, as under ECMP. The value is the probability for one of the component's links. The solver fits
    /// a higher one if several are faulty.
    RouteProbability(f32),
    /// This share of it, as under adaptive routing, which dilutes the effect.
    TrafficShare(f32),
}

impl Weight {
    pub fn is_uncertain(self) -> bool {
        matches!(self, Self::RouteProbability(_))
    }
}

/// One observation that crosses a candidate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coverage {
    pub observation: u32,
    pub direction: Direction,
    pub weight: Weight,
}

impl Coverage {
    /// A candidate has one effect for each key.
    pub fn get_effect_key(
        &self,
        observations: &[Observation],
        is_fitted_by_rail: bool,
    ) -> (usize, Direction, Option<u32>) {
        let observation = &observations[self.observation as usize];
        (observation.channel, self.direction, is_fitted_by_rail.then_some(observation.rail))
    }
}
