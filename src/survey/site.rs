//! An endpoint that takes part in a survey, with all that is needed to plan for it.

use std::sync::Arc;

use crate::model::{Adapter, Endpoint, Grouping, Host, Memlock, Port, Run};

pub(super) struct Site {
    pub endpoint: Arc<Endpoint>,
    pub adapter: Adapter,
    pub port: Port,
    pub class: String,
    /// Only sites of one rail are paired.
    pub rail: usize,
    /// The index of its host in the run.
    pub host: usize,
    pub memlock: Option<Memlock>,
    /// The boot id of its host. Containers on one machine have the same, and share its cores.
    pub machine: String,
    pub allowed_cpus: Vec<u16>,
    pub good_cpus: Vec<u16>,
}

impl Site {
    pub fn new(host_index: usize, host: &Host, adapter: &Adapter, port: &Port, rail: usize) -> Self {
        let endpoint = host.build_endpoint(adapter, port);
        Self {
            class: Grouping::Model.get_class(&endpoint),
            endpoint: Arc::new(endpoint),
            adapter: Adapter { ports: Vec::new(), ..adapter.clone() },
            port: port.clone(),
            rail,
            host: host_index,
            memlock: host.memlock,
            machine: host.boot_id.clone().unwrap_or_else(|| host.name.clone()),
            good_cpus: good_cpus(&host.allowed_cpus, adapter),
            allowed_cpus: host.allowed_cpus.clone(),
        }
    }

    /// Puts its rail and its switch into the rows that it will have.
    pub fn label(&mut self, switch: Option<&str>) {
        let labels = &mut Arc::make_mut(&mut self.endpoint).labels;
        labels.insert(Endpoint::RAIL.to_owned(), self.rail.to_string());
        labels.extend(switch.map(|switch| (Endpoint::SWITCH.to_owned(), switch.to_owned())));
    }

    /// The run's own record of its port.
    pub fn port_in<'r>(&self, run: &'r mut Run) -> Option<&'r mut Port> {
        let adapter =
            run.hosts[self.host].adapters.iter_mut().find(|adapter| adapter.name == self.adapter.name)?;
        adapter.ports.iter_mut().find(|port| port.port == self.port.port)
    }

    pub fn name(&self) -> &str {
        &self.endpoint.host
    }
}

/// Those near the adapter if any is allowed, and not core 0, which takes most interrupts, if others are to spare.
fn good_cpus(allowed: &[u16], adapter: &Adapter) -> Vec<u16> {
    let near: Vec<u16> = allowed.iter().copied().filter(|cpu| adapter.local_cpus.contains(cpu)).collect();
    let mut cpus = if near.is_empty() { allowed.to_vec() } else { near };
    if cpus.len() > 2 {
        cpus.retain(|&cpu| cpu != 0);
    }
    cpus
}
