//! The pairs that represent their classes. One faulty host or cable must not make a class look slow.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::analysis::localization::channel::Source;
use crate::analysis::localization::verdict::{Confidence, LocalizedFault};
use crate::analysis::run_localization::RunLocalization;
use crate::analysis::speed::series::Series;
use crate::base::groups::unordered;
use crate::base::units::Metric;
use crate::model::{Component, EndpointId, Traffic};

pub(crate) struct HealthyPairs<'a> {
    localization: &'a RunLocalization<'a, 'a>,
    /// By endpoint. A proven faulty host leaves every series.
    is_faulty: Vec<bool>,
    /// By traffic, the unordered pairs that a fault slows.
    affected: HashMap<Traffic, HashSet<[EndpointId; 2]>>,
}

/// Whether the class contrast is the test for this fault, which then needs its pairs.
fn is_of_classes(fault: &LocalizedFault) -> bool {
    match fault.component {
        Component::Fabric | Component::Class(_) => true,
        Component::ClassPair(_) => fault.alternatives.is_empty(),
        _ => false,
    }
}

impl<'a> HealthyPairs<'a> {
    pub fn new(localization: &'a RunLocalization<'a, 'a>) -> Self {
        let problem = &localization.problem;
        let (mut is_faulty, mut affected) =
            (vec![false; problem.layout.sites.len()], HashMap::<_, HashSet<_>>::new());
        for fault in localization.faults.iter().filter(|fault| !is_of_classes(fault)) {
            for effect in
                fault.effects.iter().filter(|effect| effect.confidence != Confidence::BelowThreshold)
            {
                let channel = problem.channels[effect.channel];
                if !matches!(channel.source, Source::PairSpeed | Source::GpuSpeed) {
                    continue;
                }
                if fault.component.is_on_hosts()
                    && effect.confidence == Confidence::Proven
                    && !channel.is_gpu()
                {
                    problem
                        .layout
                        .get_members(&fault.component)
                        .into_iter()
                        .for_each(|id| is_faulty[id] = true);
                }
                // The estimate of a pair already leaves out its slow connections, if it has a healthy one.
                let expectations = localization.find_expectations(channel.traffic);
                let is_slow = |pair: &[EndpointId; 2]| {
                    let position = expectations.and_then(|it| {
                        Some((it, it.get_series().find_directed_pair(localization.index, *pair)?))
                    });
                    !effect.is_partial
                        || position.is_none_or(|(it, at)| {
                            it.get_expected_value(at)
                                .is_exceeded_by(it.get_series().directed_pairs[at].log_cost)
                        })
                };
                let pairs =
                    effect.affected.iter().map(|&index| problem.observations[index].pair).filter(is_slow);
                affected.entry(channel.traffic).or_default().extend(pairs.map(unordered));
            }
        }
        Self { localization, is_faulty, affected }
    }

    /// Indices into `series.pairs`.
    pub fn list(&self, series: &Series) -> Vec<usize> {
        // A tail latency follows its median.
        let traffic = if series.traffic.is_tail() {
            Traffic { metric: Metric::Latency, ..series.traffic }
        } else {
            series.traffic
        };
        let (affected, uplinks) = (self.affected.get(&traffic), &self.localization.series_set.uplinks);
        let is_healthy = |pair: [EndpointId; 2]| {
            !pair.iter().any(|&id| self.is_faulty[id])
                && affected.is_none_or(|affected| !affected.contains(&unordered(pair)))
                && uplinks.get_limit_gbps(traffic, pair).is_none()
        };
        series.pairs.iter().positions(|pair| is_healthy(pair.endpoints)).collect()
    }
}
