//! Finds the InfiniBand subnets that the hosts are on, and for each a host that can read it.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::Agents;
use crate::cluster::topology::{Query, Tool, Unread, Via, Why};
use crate::formats::topology::parse;
use crate::model::{Access, Guid, Host, LinkLayer, Protocol, Topology};

/// Of each device name. What stops two hosts from reading a rail will stop the rest.
const TRIES: usize = 2;
const MAX_SUBNETS: usize = 32;
/// After this no more subnets are begun.
const TIME_LIMIT: Duration = Duration::from_mins(1);

pub(super) struct Subnet {
    pub host: String,
    pub via: Via,
    pub cabling: Topology,
    /// What `ibqueryerrors` printed, and when it began.
    pub first_reading: Option<(String, Instant)>,
}

/// A port whose UMAD device its agent may open.
struct Door<'a> {
    host: &'a str,
    via: Via,
    guid: Option<Guid>,
}

fn doors(host: &Host) -> impl Iterator<Item = Door<'_>> {
    // Omni-Path calls its link layer InfiniBand too, and a virtual function may not talk to switches.
    let adapters =
        host.adapters.iter().filter(|it| it.protocol != Some(Protocol::OmniPath) && !it.virtual_function);
    adapters.filter(|adapter| !host.is_nvlink_bridge(adapter)).flat_map(move |adapter| {
        let open = adapter.ports.iter().filter(|port| {
            let may_open = port.umad.as_ref().is_some_and(|umad| umad.access == Access::Granted);
            may_open && port.is_active() && port.link_layer == Some(LinkLayer::InfiniBand)
        });
        let via = |port| Via { device: adapter.name.clone(), port };
        open.map(move |port| Door { host: &host.name, via: via(port.port), guid: port.guid })
    })
}

impl Agents {
    /// Subnets may share a prefix and LIDs, so only a port's absence from all dumps so far shows that it is on another.
    pub(super) fn discover(&self, hosts: &[Host]) -> (Vec<Subnet>, Vec<Unread>) {
        let nowhere = |why| (Vec::new(), vec![Unread { tool: Tool::Ibnetdiscover, host: None, why }]);
        let allowed: Vec<&Host> = hosts.iter().filter(|host| doors(host).next().is_some()).collect();
        if allowed.is_empty() {
            return nowhere(Why::NoAccess);
        }
        let able = self.having(Tool::Ibnetdiscover, allowed);
        if able.is_empty() {
            return nowhere(Why::Missing);
        }
        let (mut subnets, mut failures) = (Vec::new(), Vec::new());
        let (mut seen, mut misses, started) = (HashSet::new(), HashMap::<Via, usize>::new(), Instant::now());
        for door in able.into_iter().flat_map(doors) {
            let is_seen = door.guid.is_some_and(|guid| seen.contains(&guid));
            if is_seen || misses.get(&door.via).is_some_and(|&count| count >= TRIES) {
                continue;
            }
            if subnets.len() == MAX_SUBNETS || started.elapsed() > TIME_LIMIT {
                let unread = Unread { tool: Tool::Ibnetdiscover, host: None, why: Why::Incomplete };
                failures.push((None, unread));
                break;
            }
            match self.read_subnet(&door) {
                Ok(subnet) if !guids(&subnet.cabling).any(|guid| seen.contains(&guid)) => {
                    seen.extend(guids(&subnet.cabling));
                    subnets.push(subnet);
                }
                outcome => {
                    // Waiting once is enough.
                    let hangs = matches!(outcome, Err(Unread { why: Why::TimedOut(_), .. }));
                    *misses.entry(door.via).or_default() += if hangs { TRIES } else { 1 };
                    failures.extend(outcome.err().map(|unread| (door.guid, unread)));
                }
            }
        }
        // Another host may have read that port's subnet since.
        failures.retain(|(port, _)| !port.is_some_and(|guid| seen.contains(&guid)));
        (subnets, failures.into_iter().map(|(_, unread)| unread).collect())
    }

    fn read_subnet(&self, door: &Door) -> Result<Subnet, Unread> {
        let (host, via) = (door.host.to_owned(), door.via.clone());
        let output = self.run_tool(&host, Query::Cabling(via.clone()))?;
        match parse(&output, &host) {
            Ok((cabling, _)) if !cabling.is_empty() => Ok(Subnet { host, via, cabling, first_reading: None }),
            _ => Err(Unread { tool: Tool::Ibnetdiscover, host: Some(host), why: Why::Incomplete }),
        }
    }
}

fn guids(cabling: &Topology) -> impl Iterator<Item = Guid> {
    let switches = cabling.switches.iter().filter_map(|switch| switch.guid);
    switches.chain(cabling.adapters.iter().filter_map(|adapter| adapter.port_guid))
}
