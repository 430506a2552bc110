//! What a live command measures next.

use std::sync::Arc;

use super::localization::probe_planner::{Probe, plan_probes};
use super::run_localization::with_localization;
use super::speed::{classes, fanout};
use crate::base::units::Bytes;
use crate::model::{AnalysisConfig, Endpoint, EndpointId, Phase, Run, RunIndex, TrafficSpec};

/// One direction of one pair to measure.
#[derive(Clone, Debug, PartialEq)]
pub struct Retest {
    pub spec: TrafficSpec,
    pub size: Option<Bytes>,
    pub source: Arc<Endpoint>,
    pub target: Arc<Endpoint>,
    /// `Probe` if it only asks whether the traffic arrives.
    pub phase: Phase,
    /// Keeps the connection on the ECMP path that was slow.
    pub flow_label: Option<u32>,
    /// It must be the only traffic of its round.
    pub needs_isolation: bool,
}

impl Retest {
    pub(super) fn new(
        index: &RunIndex,
        spec: TrafficSpec,
        size: Option<Bytes>,
        pair: [EndpointId; 2],
    ) -> Self {
        let [source, target] = pair.map(|id| Arc::clone(&index.endpoints[id].endpoint));
        Self { spec, size, source, target, phase: Phase::Retest, flow_label: None, needs_isolation: true }
    }
}

/// The most informative first. Their results can raise new questions, so call it again until it returns none.
pub fn plan_retests(run: &Run, config: &AnalysisConfig) -> Vec<Retest> {
    let index = RunIndex::new(run, config);
    with_localization(&index, |localization| {
        let create_retest = |Probe { channel, pair, flow_label, needs_isolation }| {
            let channel = localization.problem.channels[channel];
            let phase = if channel.is_failure() { Phase::Probe } else { Phase::Retest };
            Retest {
                phase,
                flow_label,
                needs_isolation,
                ..Retest::new(&index, channel.traffic.spec, channel.traffic.size, pair)
            }
        };
        let probes =
            plan_probes(&localization.problem, &localization.faults, None).into_iter().map(create_retest);
        fanout::plan_retests(&index)
            .into_iter()
            .chain(classes::plan_retests(localization))
            .chain(probes)
            .collect()
    })
}
