//! Reads the data counters of leaves' uplinks around a round of traffic.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::runner::Runner;
use super::task::Task;
use crate::model::Row;
use crate::model::topology::{DataCounters, SwitchId};

pub(super) type PortSelection = BTreeMap<SwitchId, BTreeSet<u8>>;
pub(super) type Readings = BTreeMap<SwitchId, DataCounters>;

/// The deltas of the ports that both readings have.
pub(super) fn subtract_readings(after: Readings, before: &Readings) -> Readings {
    let subtract_switch = |(switch, ports): (SwitchId, DataCounters)| {
        let earlier = before.get(&switch)?;
        Some((
            switch,
            ports
                .into_iter()
                .filter_map(|(port, data)| Some((port, data.subtract(*earlier.get(&port)?)?)))
                .collect(),
        ))
    };
    after.into_iter().filter_map(subtract_switch).collect()
}

impl Runner<'_> {
    /// The ports at both ends of the uplinks of `leaves`.
    pub(super) fn select_uplink_ports(&self, leaves: &[SwitchId]) -> PortSelection {
        let (graph, mut selection) = (self.plan.routes.map.graph(), PortSelection::new());
        for &leaf in leaves {
            for (far_switch, (port, hop)) in
                graph.get_egresses(leaf).iter().filter_map(|egress| Some((egress.to, egress.link?)))
            {
                selection.entry(leaf).or_default().insert(port);
                selection.entry(far_switch).or_default().insert(graph.get_ingress_port(hop));
            }
        }
        selection
    }

    /// Leaves out the switches that cannot be read. If none can, that is noted and none is asked again.
    pub(super) fn read_data_counters(&mut self, selection: &PortSelection) -> Readings {
        if !self.can_read_data_counters() || selection.is_empty() {
            return Readings::new();
        }
        let graph = self.plan.routes.map.graph();
        let ports = selection
            .iter()
            .map(|(&switch, ports)| (graph.get_switch(switch), ports.iter().copied().collect()))
            .collect_vec();
        let results = selection.keys().zip(self.cluster.read_data_counters(&ports));
        let (readings, errors): (Readings, Vec<_>) =
            results.map(|(&switch, result)| result.map(|counters| (switch, counters))).partition_result();
        self.known.has_unreadable_counters = readings.is_empty();
        if let Some(error) = errors.first().filter(|_| !self.is_interrupted()) {
            self.add_note(error.note(true));
        }
        readings
    }

    pub(super) fn can_read_data_counters(&self) -> bool {
        self.plan.can_read_switches && !self.known.has_unreadable_counters
    }

    /// Runs `tasks` in step, and saves what the uplinks of `leaves` carried meanwhile. Returns the number of the round.
    pub(super) fn run_counted_round(
        &mut self,
        stage: &'static str,
        tasks: &[Task],
        leaves: &[SwitchId],
        convert_row: impl Fn(Row) -> Row,
    ) -> u32 {
        let selection = self.select_uplink_ports(leaves);
        let before = self.read_data_counters(&selection);
        let round = self.run_in_step(stage, tasks, convert_row);
        for (switch, deltas) in subtract_readings(self.read_data_counters(&selection), &before) {
            self.run.topology.switches[switch.0].data_counters.insert(round, deltas);
        }
        round
    }
}
