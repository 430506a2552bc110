//! Replacement of the names and GUIDs in a topology, for anonymization.

use std::collections::{HashMap, HashSet};

use super::Topology;
use crate::model::Guid;

/// The kind of object that a name refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NameKind {
    Switch,
    /// As spelled by the source, with or without its domain.
    Host,
    /// Such as `mlx5_0`, `HCA-1` or `eth2`.
    Device,
    /// An adapter description without a host name.
    Adapter,
    /// The name of an Ethernet switch port, which may be free text.
    Port,
}

impl Topology {
    /// `rename` must map distinct switches to distinct names. A switch's description is set to its new name.
    pub(crate) fn with_names(mut self, mut rename: impl FnMut(NameKind, &str) -> String) -> Self {
        let (mut names, series) = (HashMap::new(), self.host_series());
        for switch in &mut self.switches {
            let name = rename(NameKind::Switch, &switch.name);
            switch.description = switch.description.as_ref().map(|_| name.clone());
            names.insert(std::mem::replace(&mut switch.name, name.clone()), name);
        }
        let mut taken: HashSet<String> = names.values().cloned().collect();
        for (adapter, series) in self.adapters.iter_mut().zip(series) {
            let description = match adapter.host_and_device() {
                Some((host, "")) => rename(NameKind::Host, host),
                Some((host, device)) => {
                    format!("{} {}", rename(NameKind::Host, host), rename(NameKind::Device, device))
                }
                None => rename(NameKind::Adapter, adapter.description.as_deref().unwrap_or("localhost")),
            };
            let name = names.entry(std::mem::take(&mut adapter.name)).or_insert_with(|| {
                let is_free = taken.insert(description.clone());
                let name =
                    if is_free { description.clone() } else { format!("{description} ({})", taken.len()) };
                taken.insert(name.clone());
                name
            });
            (adapter.name, adapter.description, adapter.series) =
                (name.clone(), Some(description), Some(series));
        }
        for placement in &mut self.placements {
            placement.host = rename(NameKind::Host, &placement.host);
            placement.device = placement.device.as_deref().map(|device| rename(NameKind::Device, device));
            if let Some(super::SwitchPort::Name(port)) = &mut placement.port {
                *port = rename(NameKind::Port, port);
            }
        }
        let ends = self.cables.iter_mut().flat_map(|cable| &mut cable.ends).map(|end| &mut end.node);
        let placed = self.placements.iter_mut().map(|placement| &mut placement.switch);
        for name in ends.chain(placed).chain(self.joins.iter_mut().flatten()) {
            *name = names.get(name).cloned().unwrap_or_else(|| rename(NameKind::Switch, name));
        }
        self
    }

    /// Call this after the analysis, because matching and the checks compare GUIDs.
    pub(crate) fn with_guids(mut self, mut replace: impl FnMut(Guid) -> Guid) -> Self {
        for node in self.switches.iter_mut().chain(&mut self.adapters) {
            (node.guid, node.port_guid) = (node.guid.map(&mut replace), node.port_guid.map(&mut replace));
        }
        self
    }
}
