//! Follows a host's ports from one reading to the next, so that only what has changed needs to travel.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::model::{Counters, Host, PortChange, StateTransition};
use crate::sysfs;

/// How often an agent looks at its ports between two readings. It goes on looking while nobody can reach it.
pub(super) const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// A link that turns more often between two readings has made its point.
const MAX_TURNS: usize = 64;

pub(super) struct LinkMonitor {
    host: Host,
    ports: BTreeMap<String, Followed>,
    read: Instant,
}

struct Followed {
    is_active: bool,
    turns: Vec<(Instant, bool)>,
    counters: Counters,
}

impl LinkMonitor {
    /// Starts from the host as it was `described`.
    pub fn new(host: Host, described: Instant) -> Self {
        let ports = host.ports().map(|(adapter, port)| {
            let followed =
                Followed { is_active: port.is_active(), turns: Vec::new(), counters: port.counters.clone() };
            (format!("{}:{}", adapter.name, port.port), followed)
        });
        Self { ports: ports.collect(), host, read: described }
    }

    pub fn look(&mut self, root: &Path) {
        for (adapter, port) in self.host.adapters.iter_mut().flat_map(|adapter| {
            let name = &adapter.name;
            adapter.ports.iter_mut().map(move |port| (name, port))
        }) {
            port.state = sysfs::read_state(root, adapter, port.port);
            let Some(followed) = self.ports.get_mut(&format!("{adapter}:{}", port.port)) else { continue };
            if std::mem::replace(&mut followed.is_active, port.is_active()) != port.is_active() {
                // Two at a time, so that the last one still tells the present state.
                if followed.turns.len() >= MAX_TURNS {
                    followed.turns.truncate(MAX_TURNS - 2);
                }
                followed.turns.push((Instant::now(), port.is_active()));
            }
        }
    }

    pub fn changes(&mut self, root: &Path) -> Vec<PortChange> {
        self.look(root);
        let mut readings = sysfs::read_counters(root, &self.host).ports;
        let seconds = std::mem::replace(&mut self.read, Instant::now()).elapsed().as_secs_f64();
        let change = |(device, followed): (&String, &mut Followed)| {
            let rise = |(name, now): (String, u64)| {
                let before = followed.counters.insert(name.clone(), now)?;
                (now > before).then(|| (name, now - before))
            };
            let rises = readings.remove(device).into_iter().flatten().filter_map(rise).collect();
            let turn = |(when, is_active): (Instant, bool)| StateTransition {
                seconds_ago: when.elapsed().as_secs_f64(),
                is_active,
            };
            PortChange {
                device: device.clone(),
                seconds,
                transitions: followed.turns.drain(..).map(turn).collect(),
                counter_deltas: rises,
            }
        };
        self.ports.iter_mut().map(change).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn turns_and_rises_are_told_once_and_a_cleared_counter_is_no_rise() {
        let root = tempfile::tempdir().unwrap();
        let port = root.path().join("sys/class/infiniband/mlx5_0/ports/1");
        fs::create_dir_all(port.join("counters")).unwrap();
        let set = |file: &str, text: &str| fs::write(port.join(file), text).unwrap();
        set("state", "4: ACTIVE\n");
        set("counters/symbol_error", "500\n");
        let mut monitor = LinkMonitor::new(sysfs::read_host(root.path()), Instant::now());
        set("state", "1: DOWN\n");
        monitor.look(root.path());
        set("state", "4: ACTIVE\n");

        let mut after = |errors: &str| {
            set("counters/symbol_error", errors);
            let PortChange { transitions: turns, counter_deltas: rises, .. } =
                monitor.changes(root.path()).remove(0);
            (Vec::from_iter(turns.iter().map(|turn| turn.is_active)), rises.get("symbol_error").copied())
        };
        assert_eq!(after("507"), (vec![false, true], Some(7)));
        assert_eq!(after("0"), (vec![], None));
        assert_eq!(after("2"), (vec![], Some(2)));
    }
}
