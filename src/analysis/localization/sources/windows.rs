//! Observations of whether pairs were slow or failing during one window of time.

use crate::analysis::localization::channel::{Channel, Source};
use crate::analysis::localization::layout::Layout;
use crate::analysis::localization::observation::Observation;
use crate::analysis::localization::problem::Problem;
use crate::base::units::Metric;
use crate::model::history::Symptom;
use crate::model::{EndpointId, Test, Traffic, TrafficSpec};

/// The channel of the tests of `metric`, as they show `symptom`.
pub fn create_channel(symptom: Symptom, metric: Metric) -> Channel {
    let source = if symptom == Symptom::Failing { Source::TimeWindowFailure } else { Source::TimeWindow };
    let spec = TrafficSpec::new(if metric.lower_is_better() { Test::Latency } else { Test::Bw });
    Channel::new(source, Traffic { metric, spec, size: None })
}

/// `tests` are sources and targets, each with whether it showed the symptom. The observations keep their order.
pub fn create_problem<'a>(
    layout: &'a Layout,
    channel: Channel,
    tests: impl Iterator<Item = ([EndpointId; 2], bool)> + Clone,
) -> Problem<'a> {
    let mut problem = Problem::new(layout);
    problem.add_channel(
        channel,
        tests.map(|(pair, shows_symptom)| Observation::from_status(pair, shows_symptom)),
    );
    problem
}
