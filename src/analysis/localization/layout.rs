//! The host, class, rail and switch of each endpoint, as indices.

use std::collections::HashMap;
use std::hash::Hash;

use itertools::Itertools;

use crate::base::groups::{commonest, components, sorted_groups};
use crate::model::topology::{CableId, SwitchId, SwitchMap};
use crate::model::{AnalysisConfig, Component, DeviceLocation, Endpoint, EndpointId, Grouping, RunIndex};

pub type IndexedComponent = Component<EndpointId, CableId, usize>;

#[derive(Clone, Copy)]
pub struct Site {
    pub host: usize,
    pub class: usize,
    /// Shared by endpoints that are expected to perform alike.
    pub peer_group: usize,
    /// Shared by endpoints that measured pairs connect.
    pub rail: usize,
    /// A `SwitchId`, or above those the index of a group of hosts.
    pub switch: Option<usize>,
}

pub struct Layout<'a> {
    pub switches: &'a SwitchMap<'a>,
    /// By `EndpointId`. Hosts with adjacent names are adjacent.
    pub sites: Vec<Site>,
    pub locations: Vec<DeviceLocation>,
    pub host_endpoints: Vec<Vec<EndpointId>>,
    pub rail_endpoints: Vec<Vec<EndpointId>>,
    pub class_names: Vec<String>,
    pub class_host_counts: Vec<usize>,
    pub switch_names: Vec<String>,
}

/// Replaces each key by the index of its first occurrence among the distinct keys.
fn assign_indices<K: Hash + Eq>(keys: impl Iterator<Item = K>) -> Vec<usize> {
    let mut indices = HashMap::new();
    let get_index = |key: K| {
        let next = indices.len();
        *indices.entry(key).or_insert(next)
    };
    keys.map(get_index).collect()
}

impl<'a> Layout<'a> {
    pub fn from_index(index: &'a RunIndex) -> Self {
        let endpoints = index.endpoints.iter().map(|indexed| &*indexed.endpoint).collect_vec();
        Self::new(&endpoints, index.samples().map(|sample| sample.pair), &index.switches, index.config)
    }

    /// `pairs` and `switches` refer to `endpoints` by index.
    pub fn new(
        endpoints: &[&Endpoint],
        pairs: impl Iterator<Item = [EndpointId; 2]>,
        switches: &'a SwitchMap<'a>,
        config: &AnalysisConfig,
    ) -> Self {
        let classes = endpoints.iter().map(|endpoint| config.by.get_class(endpoint)).collect_vec();
        let class_names = classes.iter().cloned().sorted().dedup().collect_vec();
        let hosts = assign_indices(endpoints.iter().map(|endpoint| &endpoint.host));
        let rails = assign_indices(components(endpoints.len(), pairs).into_iter());
        let peer_groups = assign_indices(
            classes.iter().zip(endpoints.iter().map(|endpoint| Grouping::Model.get_class(endpoint))),
        );
        let host_groups = config.host_groups();
        let known_switches = switches.graph().switches().map(|switch| switches.get_switch_name(switch));
        let switch_names =
            known_switches.chain(host_groups.values().copied().sorted()).unique().collect_vec();
        let switch_indices: HashMap<&str, usize> = switch_names.iter().copied().zip(0..).collect();
        let create_site = |id: EndpointId| {
            let group = || Some(switch_indices[host_groups.get(endpoints[id].host.as_str())?]);
            Site {
                host: hosts[id],
                class: class_names.partition_point(|name| *name < classes[id]),
                peer_group: peer_groups[id],
                rail: rails[id],
                switch: switches.get_switch(id).map(|switch| switch.0).or_else(group),
            }
        };
        let sites = (0..endpoints.len()).map(create_site).collect_vec();
        let by_class = sorted_groups(&sites, |site| site.class);
        Self {
            switches,
            locations: endpoints.iter().map(|endpoint| DeviceLocation::from_endpoint(endpoint)).collect(),
            host_endpoints: sorted_groups(0..sites.len(), |&id| hosts[id]).collect(),
            rail_endpoints: sorted_groups(0..sites.len(), |&id| rails[id]).collect(),
            class_host_counts: by_class
                .map(|class| class.iter().map(|site| site.host).unique().count())
                .collect(),
            class_names,
            switch_names: switch_names.into_iter().map(str::to_owned).collect(),
            sites,
        }
    }

    pub fn is_named(&self, id: EndpointId) -> bool {
        !self.locations[id].host.is_empty()
    }

    pub fn has_other_rails(&self, id: EndpointId) -> bool {
        self.is_named(id) && self.host_endpoints[self.sites[id].host].len() > 1
    }

    /// Whether both endpoints are known to be on one switch.
    pub fn is_local(&self, [a, b]: [EndpointId; 2]) -> bool {
        self.sites[a].switch.is_some() && self.sites[a].switch == self.sites[b].switch
    }

    /// Whether the switch of most endpoints is known.
    pub fn has_switches(&self) -> bool {
        2 * self.sites.iter().filter(|site| site.switch.is_some()).count() > self.sites.len()
    }

    /// The cables from `switch` to other switches, as far as they are known.
    pub fn get_switch_links(&self, switch: usize) -> Vec<CableId> {
        let graph = self.switches.graph();
        let egresses =
            if switch < graph.topology.switches.len() { graph.get_egresses(SwitchId(switch)) } else { &[] };
        egresses.iter().filter_map(|egress| Some(egress.link?.1.cable)).collect()
    }

    /// The endpoints that belong to `component`, or are attached to it.
    pub fn get_members(&self, component: &IndexedComponent) -> Vec<EndpointId> {
        let select = |is_member: &dyn Fn(&Site) -> bool| self.sites.iter().positions(is_member).collect_vec();
        match component {
            Component::Endpoint(id) | Component::GpuPath(id) => vec![*id],
            Component::Path(pair) => pair.to_vec(),
            Component::Host(host) => self.host_endpoints[*host].clone(),
            Component::Rail(rail) => self.rail_endpoints[*rail].clone(),
            Component::HostGroup(members) => members.clone(),
            Component::Partition(groups) => groups.concat(),
            Component::Switch(switch) => select(&|site| site.switch == Some(*switch)),
            Component::Uplinks(switches) => {
                select(&|site| site.switch.is_some_and(|switch| switches.contains(&switch)))
            }
            Component::Class(class) => select(&|site| site.class == *class),
            Component::ClassPair(classes) => select(&|site| classes.contains(&site.class)),
            Component::Fabric => select(&|_| true),
            Component::Links(_) | Component::Paths | Component::Setting(_) => Vec::new(),
        }
    }

    /// The same component, by names in place of indices.
    pub fn resolve_names(&self, component: &IndexedComponent) -> Component {
        let get_location = |&id: &EndpointId| self.locations[id].clone();
        let get_locations = |ids: &Vec<EndpointId>| ids.iter().map(get_location).collect_vec();
        let get_switch = |&switch: &usize| self.switch_names[switch].clone();
        let get_class = |&class: &usize| self.class_names[class].clone();
        match component {
            Component::Endpoint(id) => Component::Endpoint(get_location(id)),
            Component::GpuPath(id) => Component::GpuPath(get_location(id)),
            Component::Path(pair) => {
                Component::Path(crate::base::groups::unordered(pair.each_ref().map(get_location)))
            }
            Component::Host(host) => {
                Component::Host(self.locations[self.host_endpoints[*host][0]].host.clone())
            }
            Component::Links(cables) => {
                Component::Links(cables.iter().map(|&cable| self.switches.get_cable(cable)).collect())
            }
            Component::Uplinks(switches) => Component::Uplinks(switches.iter().map(get_switch).collect()),
            Component::Switch(switch) => Component::Switch(get_switch(switch)),
            Component::Rail(rail) => {
                let devices = self.rail_endpoints[*rail].iter().filter_map(|&id| self.locations[id].device());
                Component::Rail(commonest(devices).map(|(device, _)| device).unwrap_or_default())
            }
            Component::Class(class) => Component::Class(get_class(class)),
            Component::ClassPair(classes) => Component::ClassPair(classes.each_ref().map(get_class)),
            Component::HostGroup(members) => Component::HostGroup(get_locations(members)),
            Component::Partition(groups) => Component::Partition(groups.iter().map(get_locations).collect()),
            Component::Fabric => Component::Fabric,
            Component::Paths => Component::Paths,
            Component::Setting(id) => Component::Setting(*id),
        }
    }
}
