//! The file of `--groups` as a topology. A line may name one rail of its hosts.

use std::collections::HashMap;
use std::path::Path;

use itertools::Itertools;

use super::listing::cleaned;
use super::pattern;
use super::slurm::MAX_NAMES;
use crate::base::hostlist::{self, expand::is_ipv6};
use crate::formats::cell::{TOTAL_ROW, is_total};
use crate::formats::{FileError, Problem, SmallRow, SmallTable};
use crate::model::Topology;
use crate::model::topology::Node;

pub(super) const HOST_HEADINGS: [&str; 6] = ["host", "hosts", "hostname", "host_name", "node", "nodes"];
const GROUP_HEADINGS: [&str; 4] = ["group", "switch", "leaf", "rack"];
const DEVICE_HEADINGS: [&str; 5] = ["device", "rail", "adapter", "hca", "interface"];
// Without a header, `n1,n2,leaf1` would otherwise pass for a host, a switch and a device.
pattern!(
    DEVICE =
        r"^(?:mlx\d_|hfi1_|mthca|qib|ib|roce|rdma|irdma|bnxt_re|qedr|ionic|rxe|siw|eth|en|bond|HCA-)\S*\d$"
);

/// Reads lines such as `n[01-16],leaf1`, `n[01-16],leaf1,mlx5_0` and `n[01-16]:mlx5_0,leaf1`.
pub(crate) fn read_group_topology(path: &Path) -> Result<Topology, FileError> {
    topology_of(&SmallTable::read(path, &HOST_HEADINGS)?).map_err(|problem| problem.in_file(path))
}

pub(super) fn topology_of(table: &SmallTable) -> Result<Topology, Problem> {
    let (mut topology, mut known) = (Topology::default(), HashMap::new());
    for row in &table.rows {
        let fault = |cause: String| Problem::at(row.line, cause);
        if is_total(row.cell(0)) {
            return Err(fault(TOTAL_ROW.into()));
        }
        let (hosts, device, switch) = cells(table, row).ok_or_else(|| {
            fault("expected hosts, their switch and perhaps a device, such as n[01-16],leaf1,mlx5_0".into())
        })?;
        for host in hostlist::expand(hosts).map_err(|error| fault(error.to_string()))? {
            match known.insert((host.clone(), device.clone()), switch.clone()) {
                None => topology.add_placement(&host, device.as_deref(), &switch),
                Some(earlier) if earlier == switch => {}
                Some(earlier) => {
                    let end = [host].into_iter().chain(device).join(":");
                    return Err(fault(format!(
                        "{end:?} is in both {earlier:?} and {switch:?}; list it once"
                    )));
                }
            }
        }
        if known.len() > MAX_NAMES {
            return Err(fault(format!("it lists more than {MAX_NAMES} hosts")));
        }
    }
    topology.placements.iter_mut().for_each(|placement| placement.from_groups = true);
    topology.switches =
        topology.placements.iter().map(|it| &it.switch).unique().map(|it| Node::switch(it)).collect();
    if topology.is_empty() {
        return Err(Problem::new("it lists no hosts; write lines such as n[01-16],rack1"));
    }
    Ok(topology)
}

/// The hosts, the device and the switch.
fn cells<'a>(table: &SmallTable, row: &'a SmallRow) -> Option<(&'a str, Option<String>, String)> {
    let (hosts_at, device_at) = (table.column(&HOST_HEADINGS).unwrap_or(0), table.column(&DEVICE_HEADINGS));
    let first_other = || (0..).find(|at| *at != hosts_at && Some(*at) != device_at);
    let switch = row.cell(table.column(&GROUP_HEADINGS).or_else(first_other)?);
    let device = device_at.or(table.header.is_empty().then_some(2)).map_or_default(|at| row.cell(at));
    let is_unclear = starts_with_a_host(switch)
        || !(device.is_empty() || DEVICE.is_match(device))
        || row.cells.iter().skip(3).any(|cell| !cell.is_empty());
    if table.header.is_empty() && is_unclear {
        return None;
    }
    let hosts = row.cell(hosts_at);
    let with_device = hosts.split_once(':').filter(|_| device.is_empty() && !is_ipv6(hosts));
    let (hosts, device) = with_device.unwrap_or((hosts, device));
    (!hosts.is_empty() && !device.contains(',')).then_some((hosts, cleaned(device), cleaned(switch)?))
}

/// `n1,n2 leaf1` splits at its comma, and would put n1 in a group "n2 leaf1".
fn starts_with_a_host(group: &str) -> bool {
    group.split_once(' ').is_some_and(|(word, _)| word.ends_with(|c: char| c.is_ascii_digit() || c == ']'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Vec<String>, String> {
        let groups = topology_of(&SmallTable::parse(text, &HOST_HEADINGS).unwrap())
            .map_err(|problem| problem.to_string())?;
        Ok(groups
            .placements
            .iter()
            .map(|placement| format!("{}={}", placement.host, placement.switch))
            .collect())
    }

    #[test]
    fn columns_are_found_by_heading_or_by_place() {
        for text in [
            "n[1-2],a\nn3,b",
            "n[1-2] a\nn3 b",
            "Rack;Host\na;n[1,2]\nb;n3",
            "host,slot,switch\nn1,7,a\nn2,8,a\nn3,1,b",
        ] {
            assert_eq!(parse(text).unwrap(), ["n1=a", "n2=a", "n3=b"], "{text}");
        }
    }

    #[test]
    fn mistakes_name_their_line() {
        assert!(parse("n1,a\nn[1-2],b").unwrap_err().starts_with("line 2: \"n1\" is in both"));
        assert!(parse("host,rack\nn1,").unwrap_err().starts_with("line 2: expected"));
        assert!(parse("n1,n2,a").unwrap_err().starts_with("line 1: expected"));
        assert!(parse("n1,n2 a").unwrap_err().starts_with("line 1: expected"));
        assert!(parse("# nothing").unwrap_err().contains("no hosts"));
    }
}
