//! What one reading of the switches' ports shows: old totals, saturated counters, bit error rates and optical power.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Fabric, PortFault, PortReading};
use crate::base::groups::grouped;
use crate::base::stats::median;
use crate::checks::error_limits::{
    ErrorTotals, assess_bit_errors, assess_light, format_totals, list_saturated,
};
use crate::checks::rules::phy::{BIT_ERROR_FIX, LIGHT_FIX};
use crate::model::topology::{CableEnd, CableId, Node};
use crate::model::{FindingId, Severity};

pub(super) fn find_port_faults(fabric: &Fabric) -> Vec<PortFault> {
    let mut faults = find_phy_faults(fabric);
    faults.extend(find_counter_faults(fabric));
    faults
}

fn list_nodes<'a>(fabric: &Fabric<'a>) -> impl Iterator<Item = &'a Node> + use<'a> {
    fabric.graph.topology.switches.iter().chain(&fabric.graph.topology.adapters)
}

fn create_end(node: &Node, port: u8) -> CableEnd {
    CableEnd { node: node.name.clone(), port }
}

fn create_reading(fabric: &Fabric, end: CableEnd, text: String) -> PortReading {
    PortReading { cable: fabric.find_cable(&end).map(|id| fabric.map.get_cable(id)), end, text }
}

fn find_phy_faults(fabric: &Fabric) -> Vec<PortFault> {
    let ports = list_nodes(fabric)
        .flat_map(|node| node.phy.iter().map(move |(&port, phy)| (create_end(node, port), phy)));
    let get_speed = |end: &CableEnd| fabric.graph.topology.cables[fabric.find_cable(end)?.0].speed;
    let mut faults = Vec::new();
    for (_, peers) in grouped(ports, |(end, _)| get_speed(end)) {
        let typical = median(peers.iter().filter_map(|(_, phy)| phy.raw_ber)).filter(|_| peers.len() >= 3);
        for (end, phy) in peers {
            let violations = [
                (FindingId::BitErrors, assess_bit_errors(phy, typical), BIT_ERROR_FIX),
                // An unused port receives no light.
                (FindingId::WeakLight, fabric.find_cable(&end).and_then(|_| assess_light(phy)), LIGHT_FIX),
            ];
            faults.extend(violations.into_iter().filter_map(|(id, violation, fix)| {
                let violation = violation?;
                let text = format!("{}; expected {}", violation.measured, violation.expected);
                Some(PortFault {
                    id,
                    severity: violation.severity,
                    host: fabric.find_cable(&end).and_then(|id| fabric.host_on(id)),
                    ports: vec![create_reading(fabric, end.clone(), text)],
                    problem: violation.problem,
                    fix,
                })
            }));
        }
    }
    let (serious, leads): (Vec<_>, Vec<_>) =
        faults.into_iter().partition(|fault| fault.severity > Severity::Info);
    let merged = leads.into_iter().reduce(|mut all, mut next| {
        all.ports.append(&mut next.ports);
        PortFault { host: None, ..all }
    });
    serious.into_iter().chain(merged).collect()
}

fn find_counter_faults(fabric: &Fabric) -> Vec<PortFault> {
    // A switch's port 0 is its own processor.
    let ports = list_nodes(fabric).flat_map(|node| {
        node.counters
            .iter()
            .filter(|(port, _)| **port > 0)
            .map(move |(&port, readings)| (create_end(node, port), readings))
    });
    let ports = ports.collect_vec();
    // Hosts' cables also count reboots, so they are compared among themselves. Tools omit a port without errors.
    let is_host_cable = |id: CableId| fabric.hosts.contains_key(&id);
    let first_readings: HashMap<_, _> = ports.iter().map(|(end, readings)| (end, &readings.first)).collect();
    let typical = [false, true].map(|of_hosts| {
        let cables = fabric.graph.topology.cables.iter().zip((0..).map(CableId));
        let peers = cables.filter(|(_, id)| is_host_cable(*id) == of_hosts).map(|(cable, _)| {
            first_readings.get(&cable.ends[0]).map(|counters| ErrorTotals::new(counters)).unwrap_or_default()
        });
        ErrorTotals::compute_typical(&peers.collect_vec())
    });
    let (mut saturated, mut excessive) = (Vec::new(), Vec::new());
    for (end, readings) in &ports {
        let at_ceiling = list_saturated(readings.second.as_ref().unwrap_or(&readings.first));
        let typical = typical[usize::from(fabric.find_cable(end).is_some_and(is_host_cable))];
        let totals = ErrorTotals::new(&readings.first);
        if !at_ceiling.is_empty() {
            saturated.push(create_reading(fabric, end.clone(), at_ceiling.join(", ")));
        } else if totals.has_excess_flaps(typical) || totals.has_excess_errors(typical) {
            excessive.push(create_reading(fabric, end.clone(), format_totals(&readings.first)));
        }
    }
    let faults = [
        PortFault {
            id: FindingId::CounterSaturated,
            severity: Severity::Warning,
            host: None,
            ports: saturated,
            problem: "an error counter has stopped at its ceiling, and hides any further errors",
            fix: "Save the output of `ibqueryerrors`. As root, clear these ports with `perfquery -R LID PORT`, and check again",
        },
        PortFault {
            id: FindingId::CableErrors,
            severity: Severity::Info,
            host: None,
            ports: excessive,
            problem: "the link has counted far more flaps or errors than its peers",
            fix: "These are totals of an unknown time. Run `ibqueryerrors` again after an hour, and give both outputs to `fabscope check`",
        },
    ];
    faults.into_iter().filter(|fault| !fault.ports.is_empty()).collect()
}
