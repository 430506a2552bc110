//! What fabscope concludes, whether from configuration or from traffic.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::fact::{DeviceLocation, Fact};
use super::topology::Cable;
use crate::base::keyword_enum::keyword_enum;
use crate::base::units::{Bytes, Metric};

keyword_enum! {
    pub enum Severity {
        Info = "info",
        Warning = "warning",
        Error = "error",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub id: &'static str,
    pub severity: Severity,
    pub hosts: Vec<String>,
    /// Each as `host:device` or `host:device:port`, such as `n03:mlx5_2:1`.
    pub devices: Vec<String>,
    /// One sentence that stands alone.
    pub summary: String,
    pub evidence: Vec<String>,
    /// What to do, as a command where there is one. Never empty above `Info`.
    pub fix: String,
    /// Shell commands that show the fault again.
    pub reproduce: Vec<String>,
    pub metric: Option<Metric>,
    pub size_bytes: Option<Bytes>,
    /// Positive when worse.
    pub effect_pct: Option<f64>,
    pub interval_pct: Option<[f64; 2]>,
    /// The ids of the findings that explain this one.
    pub causes: Vec<&'static str>,
    /// The hosts that are themselves at fault. Those of a cable, a path, a class or a mix are only affected.
    pub culprits: Vec<String>,
    /// The sources and targets that are slow or failed, in a finding about paths and pairs.
    pub pairs: Vec<[String; 2]>,
    /// The cables at fault.
    pub cables: Vec<Cable>,
    /// For a finding about speed, lines of shell that measure the same with perftest.
    pub perftest: Vec<String>,
    #[serde(skip)]
    pub fact: Fact,
    #[serde(skip)]
    pub by_location: Option<ByLocation>,
}

/// What a misconfiguration says of each of its places alone.
#[derive(Clone, Debug, PartialEq)]
pub struct ByLocation {
    /// A statement that can follow `On HOSTS, `.
    pub(crate) what: String,
    pub(crate) fixes: BTreeMap<DeviceLocation, String>,
}

/// The English of a finding.
#[derive(Clone, Debug, Default)]
pub(crate) struct Message {
    pub summary: String,
    pub evidence: Vec<String>,
    pub fix: String,
    pub by_location: Option<ByLocation>,
}

impl Message {
    pub fn new(summary: impl Into<String>, evidence: Vec<String>, fix: impl Into<String>) -> Self {
        Self { summary: summary.into(), evidence, fix: fix.into(), by_location: None }
    }
}

impl Finding {
    pub(crate) fn new(fact: Fact, Message { summary, evidence, fix, by_location }: Message) -> Self {
        let device = |location: &DeviceLocation| Some(format!("{}:{}", location.host, location.device()?));
        let pairs = fact.pairs.iter().map(|pair| pair.each_ref().map(|location| &location.host)).unique();
        Self {
            id: fact.id.name(),
            severity: fact.severity,
            hosts: fact.hosts(),
            devices: fact.locations.iter().filter_map(device).unique().collect(),
            summary,
            evidence,
            fix,
            reproduce: Vec::new(),
            perftest: Vec::new(),
            metric: fact.metric,
            size_bytes: fact.size,
            effect_pct: fact.effect_pct,
            interval_pct: fact.interval_pct,
            causes: Vec::new(),
            culprits: if fact.blames_its_locations() { fact.hosts() } else { Vec::new() },
            pairs: pairs.map(|hosts| hosts.map(String::clone)).collect(),
            cables: fact.cables.clone(),
            fact,
            by_location,
        }
    }

    pub fn is_serious(&self) -> bool {
        self.severity > Severity::Info
    }
}
