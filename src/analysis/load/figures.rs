//! The figures of `bisection` and of incasts, for tables and JSON. Rates are payload in Gb/s, averaged over the pairings.

use serde::Serialize;

use crate::base::keyword_enum::keyword_enum;
use crate::base::units::Bytes;

keyword_enum! {
    /// What the allowed rates rest on. The later ones say less.
    pub enum LoadBound {
        /// Fair shares of each cable on the known routes.
        Routes = "routes",
        /// Fair shares of the sum of each switch's uplinks.
        Uplinks = "uplinks",
        /// Fair shares of what the best leaves were seen to carry, where the cables are unknown.
        Peers = "peers",
        /// Some traffic crossed cables that are not known.
        Unknown = "unknown",
    }
}

/// What hosts got while all sent at once.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Bisection {
    pub size_bytes: Option<Bytes>,
    pub pairings: usize,
    pub bound: LoadBound,
    /// Some hosts are on one machine, so their rates get no verdict.
    pub shares_cores: bool,
    /// How many ran at once: one from each host, on one rail or on all.
    pub streams: usize,
    /// Of those together.
    pub total_gbps: f64,
    pub allowed_gbps: Option<f64>,
    pub hosts: Vec<HostLoad>,
    pub switches: Vec<SwitchLoad>,
    pub idle: Option<LoadLatency>,
    pub loaded: Option<LoadLatency>,
}

/// What one endpoint sent.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HostLoad {
    pub host: String,
    pub device: Option<String>,
    pub switch: Option<String>,
    pub bandwidth_gbps: f64,
    /// In its worst pairing.
    pub least_gbps: f64,
    pub allowed_gbps: Option<f64>,
    /// What its link and PCIe slot allow.
    pub limit_gbps: Option<f64>,
    /// It is among the hosts of `poor-bisection`.
    pub poor: bool,
}

/// What the hosts of one switch sent to other switches.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SwitchLoad {
    pub switch: String,
    pub hosts: usize,
    pub bandwidth_gbps: f64,
    pub allowed_gbps: Option<f64>,
    /// The sum of its cables to other switches.
    pub uplinks_gbps: Option<f64>,
}

/// What one endpoint got while the others sent to it, in its best repeat.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Incast {
    pub host: String,
    pub device: Option<String>,
    pub size_bytes: Option<Bytes>,
    pub senders: usize,
    /// Until one message of each sender has arrived.
    pub exchange_us: f64,
    pub received_gbps: f64,
    pub allowed_gbps: Option<f64>,
    pub idle: Option<LoadLatency>,
    pub loaded: Option<LoadLatency>,
    /// These are counter deltas of all participants, over all repeats and sizes. `None` if no driver counts them.
    pub ecn_marks: Option<u64>,
    pub cnps: Option<u64>,
    pub retransmissions: Option<u64>,
    pub pauses_sent: Option<u64>,
    pub pauses_received: Option<u64>,
    pub drops: Option<u64>,
}

/// Medians over the pairs that measured it, one way.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct LoadLatency {
    pub median_us: f64,
    pub p99_us: Option<f64>,
}
