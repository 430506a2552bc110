//! Formats a cluster and its faults as a scenario file, as specified in `scenarios/README.md`.

use itertools::Itertools;

use super::cluster::{Cluster, Fabric};
use super::faults::{CableDefect, Fault, HostDefect, Scope};

pub fn format_scenario(cluster: &Cluster, faults: &[Fault]) -> String {
    let fault_tables = faults.iter().map(|fault| format_fault(cluster, fault));
    [format_hosts(cluster), format_tree(cluster)].into_iter().chain(fault_tables).join("\n")
}

fn format_hosts(cluster: &Cluster) -> String {
    let mut settings = format!("count = {}\n", cluster.rail_count);
    settings += match cluster.fabric {
        Fabric::InfiniBand => "",
        Fabric::InfiniBandWithoutSwitchAccess => "denied = ['umad']\n",
        Fabric::Roce => "link_layer = 'Ethernet'\n",
    };
    if let Some(noise) = &cluster.noise {
        settings += &format!("jitter = {:.3}\ndisturbed = {:.3}\n", noise.jitter, noise.disturbed_fraction);
    }
    let tables = [cluster.newer_adapter, cluster.older_adapter].into_iter().filter_map(|adapter| {
        let names = cluster.list_host_names(|host| host.adapter == adapter);
        (!names.is_empty())
            .then(|| format!("[[hosts]]\nnames = {names:?}\nadapter = '{}'\n{settings}", adapter.name))
    });
    Vec::from_iter(tables).join("\n")
}

fn format_tree(cluster: &Cluster) -> String {
    let Cluster { spines_per_pod, uplink_count, rail_count, pod_size, .. } = cluster;
    let speed = cluster.newer_adapter.link_speed;
    let routing = if cluster.fabric == Fabric::Roce { "routing = 'ecmp'\nhop_us = 0.5\n" } else { "" };
    let leaves = (0..cluster.leaf_count)
        .map(|leaf| format!("leaf{} = {:?}\n", leaf + 1, cluster.list_host_names(|host| host.leaf == leaf)))
        .join("");
    format!(
        "[tree]\nspeed = '{speed}'\nspines = {spines_per_pod}\nuplinks = {uplink_count}\nrails = {rail_count}\n\
         pod_size = {pod_size}\n{routing}\n[tree.leaves]\n{leaves}"
    )
}

fn format_fault(cluster: &Cluster, fault: &Fault) -> String {
    match fault {
        Fault::Host { host, defect } => format_host_defect(cluster, host, *defect),
        Fault::Cable { port, defect, .. } => format_cable_defect(port, *defect),
        Fault::Leaf { ports, defect, .. } | Fault::Spine { ports, defect, .. } => {
            ports.iter().map(|port| format_cable_defect(port, *defect)).join("\n")
        }
        Fault::Widespread { scope, hosts, efficiency_pct } => {
            let rail = if let Scope::Rail(rail) = scope { format!("rails.{rail}.") } else { String::new() };
            format!("[[hosts]]\nnames = {hosts:?}\n{rail}efficiency = {}\n", to_factor(*efficiency_pct))
        }
        Fault::MixingPenalty { penalty_pct } => format!(
            "[[paths]]\nbetween = {:?}\nbandwidth = {}\nlatency = {}\n",
            [cluster.newer_adapter.name, cluster.older_adapter.name],
            to_factor(100 - penalty_pct),
            to_factor(100 + penalty_pct)
        ),
    }
}

fn format_host_defect(cluster: &Cluster, name: &str, defect: HostDefect) -> String {
    let format_host = |setting: String| format!("[[hosts]]\nnames = '{name}'\n{setting}\n");
    let format_paths = |setting: String| {
        let peers = cluster.list_host_names(|host| host.name != name);
        format!("[[paths]]\nbetween = ['{name}', {peers:?}]\n{setting}\n")
    };
    match defect {
        HostDefect::Slow { efficiency_pct } => {
            format_host(format!("efficiency = {}", to_factor(efficiency_pct)))
        }
        HostDefect::SlowAdapter { rail, efficiency_pct } => {
            format_host(format!("rails.{rail}.efficiency = {}", to_factor(efficiency_pct)))
        }
        HostDefect::SlowSender { bandwidth_pct } => {
            format_paths(format!("bandwidth = {}\none_way = true", to_factor(bandwidth_pct)))
        }
        HostDefect::HighLatency { latency_us } => format_host(format!("latency_us = {latency_us}.0")),
        HostDefect::NarrowLink { rail } => format_host(format!("rails.{rail}.lanes = 1")),
        HostDefect::NarrowPcieSlot { rail } => {
            let host = cluster.hosts.iter().find(|host| host.name == name).unwrap();
            format_host(format!("rails.{rail}.pcie_now = [{}, 4]", host.adapter.pcie_generation))
        }
        HostDefect::PortDown { rail } => format_host(format!("rails.{rail}.state = 'DOWN'")),
        HostDefect::DropsTraffic => format_paths("fault = 'drops'".into()),
        HostDefect::SshRefused => format_host("ssh = 'refused'".into()),
    }
}

fn format_cable_defect(port: &str, defect: CableDefect) -> String {
    let setting = match defect {
        CableDefect::Slow { bandwidth_pct } => format!("bandwidth = {}", to_factor(bandwidth_pct)),
        CableDefect::DropsTraffic => "fault = 'drops'".into(),
        CableDefect::Narrow => "lanes = 1".into(),
        CableDefect::SymbolErrors { per_second } => {
            format!("counters_per_second.SymbolErrorCounter = {per_second}")
        }
        CableDefect::Down => "down = true".into(),
    };
    format!("[[cables]]\nat = '{port}'\n{setting}\n")
}

fn to_factor(percentage: u8) -> f64 {
    f64::from(percentage) / 100.0
}
