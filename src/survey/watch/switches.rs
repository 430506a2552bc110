//! Reads the switches' error counters now and then. That asks every switch, so it is done seldom.

use std::collections::{HashMap, HashSet};

use super::clock::Clock;
use crate::analysis::time::IncidentLog;
use crate::cluster::Cluster;
use crate::model::Component;
use crate::model::history::Time;
use crate::model::topology::CountersRead;
use crate::model::{Counters, Topology};

const EVERY_S: f64 = 300.0;

pub(super) struct SwitchReader {
    /// Its first readings are the latest.
    topology: Topology,
    read: Time,
}

impl SwitchReader {
    /// `None` where the cables are not known.
    pub fn of(topology: &Topology, now: Time) -> Option<Self> {
        (!topology.cables.is_empty()).then(|| Self { topology: topology.clone(), read: now })
    }

    pub fn read_if_due(&mut self, cluster: &Cluster, clock: Clock, log: &mut IncidentLog) {
        if clock.is_interrupted() || (clock.now() - self.read < EVERY_S && !clock.is_over()) {
            return;
        }
        self.topology = cluster.0.second_reading(std::mem::take(&mut self.topology)).topology;
        self.read = clock.now();
        log.get_summary_mut().has_read_switches |= self.topology.counters_read > CountersRead::Once;
        let Topology { switches, cables, .. } = &mut self.topology;
        let mut by_end = HashMap::<(&str, u8), Counters>::new();
        let names: HashSet<String> = switches.iter().map(|switch| switch.name.clone()).collect();
        for switch in switches {
            for (&port, readings) in &mut switch.counters {
                by_end.insert(
                    (&switch.name, port),
                    readings.counter_deltas().map(|(name, rise)| (name.to_owned(), rise)).collect(),
                );
                if let Some(latest) = readings.second.take() {
                    readings.first = latest;
                }
            }
        }
        for cable in cables.iter() {
            let mut rises = Counters::new();
            // Both ends count one flap.
            for (name, rise) in
                cable.ends.iter().filter_map(|end| by_end.remove(&(&end.node, end.port))).flatten()
            {
                rises.entry(name).and_modify(|most| *most = rise.max(*most)).or_insert(rise);
            }
            // A host's link also goes down when the host is rebooted, and only its agent can tell the two apart.
            let is_between_switches = cable.ends.iter().all(|end| names.contains(&end.node));
            if !rises.is_empty() {
                log.add_counter_deltas(
                    &Component::Links(vec![cable.clone()]),
                    &rises,
                    self.read,
                    is_between_switches,
                );
            }
        }
        log.end_quiet_errors(|link| matches!(link, Component::Links(_)), self.read, EVERY_S);
    }
}
