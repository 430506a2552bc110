//! The stock tools that an agent may be asked to run. There are no others, and all of these only read.

use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Why, process};
use crate::base::keyword_enum::keyword_enum;
use crate::model::topology::is_unicast;
use crate::model::{Host, LinkLayer};

keyword_enum! {
    pub enum Tool {
        Ibnetdiscover = "ibnetdiscover",
        Ibroute = "ibroute",
        Ibqueryerrors = "ibqueryerrors",
        Perfquery = "perfquery",
        Lldpctl = "lldpctl",
    }
}

impl Tool {
    pub fn installed() -> Vec<Self> {
        Self::ALL.iter().copied().filter(|tool| process::find(tool.name()).is_some()).collect()
    }

    pub fn time_limit(self) -> Duration {
        Duration::from_secs(match self {
            // Each of these walks the whole subnet.
            Self::Ibnetdiscover | Self::Ibqueryerrors => 30,
            Self::Ibroute | Self::Perfquery | Self::Lldpctl => 5,
        })
    }
}

/// The port of the agent's host through which a subnet is read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Via {
    pub device: String,
    pub port: u8,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Query {
    Cabling(Via),
    /// One switch's forwarding table, from the first of the LIDs to the second.
    Table {
        via: Via,
        switch_lid: u16,
        lids: [u16; 2],
    },
    Errors(Via),
    /// The 64-bit data counters of some ports of one switch.
    Data {
        via: Via,
        switch_lid: u16,
        ports: Vec<u8>,
    },
    Neighbours,
}

impl Query {
    pub fn tool(&self) -> Tool {
        match self {
            Self::Cabling(_) => Tool::Ibnetdiscover,
            Self::Table { .. } => Tool::Ibroute,
            Self::Errors(_) => Tool::Ibqueryerrors,
            Self::Data { .. } => Tool::Perfquery,
            Self::Neighbours => Tool::Lldpctl,
        }
    }

    /// `host` is this one, as the agent itself read it.
    pub fn run(&self, host: &Host, is_stopped: impl Fn() -> bool) -> Result<String, Why> {
        let (tool, arguments) = (self.tool(), self.arguments(host)?);
        let program = process::find(tool.name()).ok_or(Why::Missing)?;
        let ended = process::run(&program, &arguments, tool.time_limit(), is_stopped)?;
        let found_errors = tool == Tool::Ibqueryerrors && ended.status.code() == Some(1);
        if (ended.status.success() || found_errors) && !ended.output.trim().is_empty() {
            Ok(ended.output)
        } else {
            Err(ended.refusal())
        }
    }

    /// A query comes from another process, so only numbers and this host's own device names get from it to a tool.
    fn arguments(&self, host: &Host) -> Result<Vec<String>, Why> {
        let (via, own) = match self {
            Self::Neighbours => (None, "-f json".to_owned()),
            Self::Cabling(via) => (Some(via), String::new()),
            // A site's thresholds would hide a low first reading, and the second would then seem a steep rise.
            Self::Errors(via) => (Some(via), "--switch --skip-sl --threshold-file /dev/null".to_owned()),
            Self::Data { via, switch_lid, ports } if is_unicast(*switch_lid) && !ports.is_empty() => {
                (Some(via), format!("-x {switch_lid} {}", ports.iter().join(",")))
            }
            Self::Data { .. } => {
                return Err(Why::Refused("it takes a LID from 1 to 49,151, and a port".to_owned()));
            }
            Self::Table { via, switch_lid, lids: [first, last] } => {
                if ![switch_lid, first, last].iter().all(|lid| is_unicast(**lid)) {
                    return Err(Why::Refused("a LID is from 1 to 49,151".to_owned()));
                }
                // The tool reads blocks of 64, and misses the last block if the range ends on its first LID.
                let last = last + u16::from(last % 64 == 0);
                (Some(via), format!("-n {switch_lid} {first} {last}"))
            }
        };
        let port = via.map(|via| via.arguments(host)).transpose()?.unwrap_or_default();
        Ok(port.into_iter().chain(own.split_whitespace().map(str::to_owned)).collect())
    }
}

impl Via {
    fn arguments(&self, host: &Host) -> Result<Vec<String>, Why> {
        let ports =
            host.adapters.iter().flat_map(|adapter| adapter.ports.iter().map(move |port| (adapter, port)));
        let active: Vec<_> = ports.filter(|(_, port)| port.is_active()).collect();
        let is_own = active.iter().any(|(adapter, port)| {
            adapter.name == self.device
                && port.port == self.port
                && port.link_layer == Some(LinkLayer::InfiniBand)
        });
        match active.len() {
            _ if !is_own => Err(Why::Refused("the host has no such active InfiniBand port".to_owned())),
            // The tools find the only one by themselves.
            1 => Ok(Vec::new()),
            _ => Ok(vec!["-C".to_owned(), self.device.clone(), "-P".to_owned(), self.port.to_string()]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::topology::tests::{cluster, two_leaves};

    fn words(rails: u8, query: Query) -> Result<String, Why> {
        let hosts = cluster(&two_leaves(&format!("count = {rails}"), "")).0.describe();
        query.arguments(&hosts[0]).map(|words| words.join(" "))
    }

    fn via(device: &str, port: u8) -> Via {
        Via { device: device.to_owned(), port }
    }

    #[test]
    fn the_port_is_named_where_there_is_a_choice() {
        assert_eq!(words(1, Query::Cabling(via("mlx5_0", 1))).unwrap(), "");
        let table = Query::Table { via: via("mlx5_1", 1), switch_lid: 9, lids: [2, 5] };
        assert_eq!(words(2, table).unwrap(), "-C mlx5_1 -P 1 -n 9 2 5");
    }

    #[test]
    fn a_range_never_ends_on_the_first_lid_of_a_block() {
        let table = Query::Table { via: via("mlx5_0", 1), switch_lid: 9, lids: [2, 128] };
        assert_eq!(words(1, table).unwrap(), "-n 9 2 129");
    }

    #[test]
    fn a_port_that_the_host_lacks_and_a_lid_out_of_range_are_refused() {
        let table = |switch_lid| Query::Table { via: via("mlx5_0", 1), switch_lid, lids: [2, 5] };
        for query in [Query::Errors(via("-k", 1)), Query::Errors(via("mlx5_0", 2)), table(0), table(0xc000)] {
            std::assert_matches!(words(2, query), Err(Why::Refused(_)));
        }
    }
}
