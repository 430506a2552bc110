//! What the analysis concludes, without its message.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::component::Component;
use super::finding::Severity;
use super::finding_id::FindingId;
use super::row::{Endpoint, TrafficSpec};
use super::topology::{Attachment, Cable};
use super::traffic::Traffic;
use crate::base::groups::distinct;
use crate::base::prose::host_list;
use crate::base::units::{Bytes, Metric};

/// A host, one of its adapters, or one port of that.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct DeviceLocation {
    pub host: String,
    pub adapter: Option<String>,
    pub port: Option<u8>,
}

impl DeviceLocation {
    pub fn for_host(name: &str) -> Self {
        Self { host: name.to_owned(), adapter: None, port: None }
    }

    pub fn from_endpoint(endpoint: &Endpoint) -> Self {
        let (adapter, port) = endpoint.adapter_and_port().unzip();
        Self { host: endpoint.host.clone(), adapter: adapter.map(str::to_owned), port: port.flatten() }
    }

    /// Such as `mlx5_0` or `mlx5_0:1`.
    pub fn device(&self) -> Option<String> {
        let adapter = self.adapter.as_ref()?;
        Some(self.port.map_or_else(|| adapter.clone(), |port| format!("{adapter}:{port}")))
    }

    /// The hosts, and their devices if every place names one.
    pub fn format_names<'a>(locations: impl Iterator<Item = &'a Self> + Clone) -> String {
        let hosts = host_list(&distinct(locations.clone().map(|location| &location.host)));
        match locations.map(Self::device).collect::<Option<Vec<_>>>().map(distinct).as_deref() {
            None | Some([]) => hosts,
            Some(devices @ ([_] | [_, _])) => format!("{hosts} ({})", devices.join(", ")),
            Some(devices) => format!("{hosts} ({} and {} more)", devices[0], devices.len() - 1),
        }
    }

    /// A host takes in all of its adapters, and an adapter all of its ports.
    pub fn overlaps(&self, other: &Self) -> bool {
        let same_adapter = self.adapter.as_ref().zip(other.adapter.as_ref()).is_none_or(|(a, b)| a == b);
        self.host == other.host && same_adapter && self.port.zip(other.port).is_none_or(|(a, b)| a == b)
    }
}

/// The part of a sweep in which a fault shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SizeRange {
    pub first: Bytes,
    pub last: Bytes,
    pub affected: usize,
    /// How many sizes were measured from the first to the last.
    pub measured: usize,
}

impl SizeRange {
    /// `None` unless several sizes are affected.
    pub fn new(
        affected: impl Iterator<Item = Traffic>,
        measured: impl Iterator<Item = Traffic>,
    ) -> Option<Self> {
        let affected: BTreeSet<_> = affected.filter_map(|traffic| traffic.size).collect();
        let (&first, &last) = affected.first().zip(affected.last()).filter(|_| affected.len() > 1)?;
        let measured =
            measured.filter_map(|traffic| traffic.size).filter(|size| (first..=last).contains(size));
        Some(Self { first, last, affected: affected.len(), measured: measured.unique().count() })
    }
}

/// What is wrong, where, in which traffic and by how much. Later stages read this, and never a finding's message.
#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    pub(crate) id: FindingId,
    pub(crate) severity: Severity,
    pub(crate) locations: Vec<DeviceLocation>,
    /// What is at fault, if that is one component. Otherwise see `list_components`.
    pub(crate) component: Option<Component>,
    /// Other components that fit the evidence equally well.
    pub(crate) alternatives: Vec<Component>,
    /// The slow or failed pairs, source first.
    pub(crate) pairs: Vec<[DeviceLocation; 2]>,
    pub(crate) cables: Vec<Cable>,
    /// The switches at fault, where no cable can be named.
    pub(crate) switches: Vec<String>,
    /// Pairs of switches that lack a cable.
    pub(crate) gaps: Vec<[String; 2]>,
    /// The cables that the baseline or the cabling plan has, and this run lacks.
    pub(crate) missing_cables: Vec<Cable>,
    /// Where the locations are plugged in, in a fact about hosts' links.
    pub(crate) attachments: Vec<Attachment>,
    /// The classes that it compares.
    pub(crate) classes: Vec<String>,
    pub(crate) spec: Option<TrafficSpec>,
    pub(crate) metric: Option<Metric>,
    pub(crate) size: Option<Bytes>,
    pub(crate) sizes: Option<SizeRange>,
    /// Positive when worse.
    pub(crate) effect_pct: Option<f64>,
    pub(crate) interval_pct: Option<[f64; 2]>,
    /// The value that its traffic would give without the fault.
    pub(crate) expected: Option<f64>,
    /// The cause whose fix also fixes this.
    pub(crate) fixed_with: Option<FindingId>,
}

impl Fact {
    pub(crate) fn new(id: FindingId, severity: Severity, locations: Vec<DeviceLocation>) -> Self {
        Self {
            id,
            severity,
            locations,
            component: None,
            alternatives: Vec::new(),
            pairs: Vec::new(),
            cables: Vec::new(),
            switches: Vec::new(),
            gaps: Vec::new(),
            missing_cables: Vec::new(),
            attachments: Vec::new(),
            classes: Vec::new(),
            spec: None,
            metric: None,
            size: None,
            sizes: None,
            effect_pct: None,
            interval_pct: None,
            expected: None,
            fixed_with: None,
        }
    }

    pub(crate) fn seen_in(self, traffic: Traffic) -> Self {
        Self { spec: Some(traffic.spec), metric: Some(traffic.metric), size: traffic.size, ..self }
    }

    /// Whether it was seen in this traffic. Traffic without a size stands for the whole sweep.
    pub(crate) fn shows_in(&self, traffic: Traffic) -> bool {
        // Tables and plots show how the fabric usually is.
        if self.id == FindingId::IntermittentSlowdown {
            return false;
        }
        let Some((spec, metric)) = self.spec.zip(self.metric) else { return false };
        let in_range = self
            .sizes
            .zip(traffic.size)
            .is_some_and(|(range, size)| (range.first..=range.last).contains(&size));
        let same_size = in_range || traffic.size.is_none() || traffic.size == self.size;
        same_size && Traffic { metric, spec, size: None }.sweep() == traffic.sweep()
    }

    pub(crate) fn is_serious(&self) -> bool {
        self.severity > Severity::Info
    }

    pub(crate) fn hosts(&self) -> Vec<String> {
        self.locations.iter().map(|location| &location.host).unique().cloned().collect()
    }

    /// Whether each of its locations has this fault by itself.
    pub(crate) fn is_about_each_location(&self) -> bool {
        self.component.is_none() && self.id.is_about_hosts() && !self.locations.is_empty()
    }

    /// Whether its locations are proven to be at fault, and not only affected.
    pub(crate) fn blames_its_locations(&self) -> bool {
        let is_on_hosts = self.component.as_ref().is_none_or(Component::is_on_hosts);
        // An agent that does not answer proves nothing about its host.
        self.is_serious()
            && self.id.is_about_hosts()
            && self.id != FindingId::HostUnreachable
            && is_on_hosts
            && self.alternatives.is_empty()
    }

    /// What there is to touch. Never empty.
    pub(crate) fn list_components(&self) -> Vec<Component> {
        match (&self.component, &self.classes[..]) {
            (Some(component), _) => vec![component.clone()],
            _ if self.is_about_each_location() => {
                self.locations.iter().map(Component::from_location).collect()
            }
            _ if !self.switches.is_empty() => vec![Component::Uplinks(self.switches.clone())],
            _ if !self.cables.is_empty() => {
                self.cables.iter().map(|cable| Component::Links(vec![cable.clone()])).collect()
            }
            (_, [a, b]) if self.id.is_penalty() => vec![Component::ClassPair([a.clone(), b.clone()])],
            _ => vec![Component::Setting(self.id)],
        }
    }
}
