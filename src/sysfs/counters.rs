//! Counters of ports, PCIe functions and the scheduler.

use std::path::Path;

use fabscope_kernels::read_interface_statistics;

use super::files::{Folder, field};
use super::{Tree, netdev, process, system};
use crate::model::{Adapter, CounterReading, Counters, Host, LinkLayer, Port, PortState, statistics};

/// Reads again the counters that `read_host` found.
pub fn read_counters(root: &Path, host: &Host) -> CounterReading {
    let tree = Tree::at(root);
    let ports = host.ports().map(|(adapter, port)| {
        (format!("{}:{}", adapter.name, port.port), of_port(&tree, &adapter.name, port))
    });
    CounterReading {
        host: of_host(&tree),
        adapters: host
            .adapters
            .iter()
            .map(|adapter| (adapter.name.clone(), of_adapter(&tree, adapter)))
            .collect(),
        ports: ports.collect(),
    }
}

pub(super) fn read_first(tree: &Tree, host: &mut Host) {
    host.counters = of_host(tree);
    for adapter in &mut host.adapters {
        adapter.counters = of_adapter(tree, adapter);
        for port in &mut adapter.ports {
            port.counters = of_port(tree, &adapter.name, port);
        }
    }
}

fn of_host(tree: &Tree) -> Counters {
    let throttled =
        process::cgroup(tree).and_then(|group| field(&group.text("cpu.stat")?, "nr_throttled")?.parse().ok());
    let deep_idle = system::deepest_idle_state(tree).and_then(|(state, _)| state.parsed("usage"));
    let counts = [("nr_throttled", throttled), ("deep_idle_usage", deep_idle)];
    counts.into_iter().filter_map(|(name, count)| Some((name.to_owned(), count?))).collect()
}

fn of_adapter(tree: &Tree, adapter: &Adapter) -> Counters {
    let function = tree.infiniband.join(&adapter.name).join("device");
    let totals = [
        ("aer_dev_correctable", "TOTAL_ERR_COR"),
        ("aer_dev_nonfatal", "TOTAL_ERR_NONFATAL"),
        ("aer_dev_fatal", "TOTAL_ERR_FATAL"),
    ];
    let total = |(file, line): (&str, &str)| {
        Some((file.to_owned(), field(&function.text(file)?, line)?.parse().ok()?))
    };
    totals.into_iter().filter(|_| !adapter.is_software()).filter_map(total).collect()
}

fn of_port(tree: &Tree, device: &str, port: &Port) -> Counters {
    if port.state == Some(PortState::Down) {
        return Counters::new();
    }
    let adapter = tree.infiniband.join(device);
    let folder = adapter.join(format!("ports/{}", port.port));
    // Old mlx4 stacks count transport errors for the whole card.
    let folders = [adapter.join("diag_counters"), folder.join("counters"), folder.join("hw_counters")];
    let mut counters: Counters = folders.iter().flat_map(numbers).collect();
    counters.remove("lifespan");
    let cabled = port.netdev.iter().flat_map(|interface| netdev::cabled(tree, &adapter, &interface.name).0);
    for name in cabled {
        let interface = netdev::folder(tree, &adapter, &name);
        // In a container, an interface that sits on one outside never sees a damaged frame.
        let is_stacked = interface.text("iflink").is_some_and(|link| Some(link) != interface.text("ifindex"));
        let sees_frames = port.link_layer == Some(LinkLayer::Ethernet) && !is_stacked;
        let damaged = interface.parsed::<u64>("statistics/rx_crc_errors").filter(|_| sees_frames);
        let from_files =
            [("carrier_changes", interface.parsed("carrier_changes")), ("rx_crc_errors", damaged)];
        let from_files = from_files.into_iter().filter_map(|(name, count)| Some((name.to_owned(), count?)));
        let from_driver = tree.is_live.then(|| read_interface_statistics(&name).ok()).flatten();
        let from_driver = from_driver.into_iter().flatten().filter(|(name, _)| statistics::is_relevant(name));
        for (name, count) in from_files.chain(from_driver) {
            let total = counters.entry(name).or_default();
            *total = total.saturating_add(count);
        }
    }
    counters
}

fn numbers(folder: &Folder) -> impl Iterator<Item = (String, u64)> {
    folder.names().into_iter().filter_map(|name| folder.parsed(&name).map(|value| (name, value)))
}
