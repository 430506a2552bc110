//! The data counters of a tree's switch ports.

use itertools::Itertools;

use super::{Cable, Tree};
use crate::base::parallel::lock;
use crate::cluster::simulated::scenario::ModelHost;
use crate::cluster::simulated::sharing::Link;
use crate::model::topology::PortData;

/// The unit of a host's `port_xmit_data`.
const BYTES_PER_WORD: f64 = 4.0;

impl Tree {
    /// The rail, and so the tree, that a link of any tree belongs to.
    pub(in crate::cluster::simulated) fn get_rail_of(&self, link_id: usize) -> usize {
        link_id / 2 / self.cables.len()
    }

    /// Each working cable of the link, with its index in `data_bytes`.
    fn list_counters(&self, link_id: usize) -> impl Iterator<Item = (usize, &Cable)> + Clone {
        self.list_group(link_id / 2 % self.cables.len())
            .map(move |(index, cable)| (2 * index + link_id % 2, cable))
    }

    /// Counts `bytes` that crossed a link at a rate of `gbps`. Its cables take equal shares, as far as each can.
    pub(in crate::cluster::simulated) fn count_delivered(
        &self,
        link_id: usize,
        gbps: f64,
        bytes: f64,
        now: f64,
    ) {
        let cables = self
            .list_counters(link_id)
            .map(|(index, cable)| (index, cable.gbps(now)))
            .sorted_by(|a, b| a.1.total_cmp(&b.1));
        let (mut data_bytes, mut remaining_gbps, count) = (lock(&self.data_bytes), gbps, cables.len());
        for (rank, (index, cable_gbps)) in cables.enumerate() {
            let own_gbps = cable_gbps.min(remaining_gbps / (count - rank) as f64);
            remaining_gbps -= own_gbps;
            data_bytes[index].iter_mut().for_each(|counter| *counter += bytes * own_gbps / gbps);
        }
    }

    /// Counts the `bytes` of a failing connection along `path`. They end at the cables that drop them.
    pub(in crate::cluster::simulated) fn count_failed(&self, path: &[Link], mut bytes: f64, now: f64) {
        let mut data_bytes = lock(&self.data_bytes);
        for link in path {
            let cables = self.list_counters(link.id);
            let sent_bytes = std::mem::take(&mut bytes) / cables.clone().count() as f64;
            for (index, cable) in cables {
                let arrived_bytes = if cable.drops(now) { 0.0 } else { sent_bytes };
                data_bytes[index] = [data_bytes[index][0] + sent_bytes, data_bytes[index][1] + arrived_bytes];
                bytes += arrived_bytes;
            }
        }
    }

    /// As from `perfquery -x`. The traffic of jobs on a leaf's hosts leaves it evenly by its uplinks.
    pub(in crate::cluster::simulated) fn read_data_counters(
        &self,
        switch: usize,
        port: u8,
        hosts: &[ModelHost],
        now: f64,
    ) -> Option<PortData> {
        let own = &self.switches[switch];
        let exit = own.exits.iter().find(|exit| exit.port == port)?;
        let get_job_rate = |&(host, _): &(usize, u8)| {
            hosts[host].rails[usize::from(self.rail)].counters_per_second.get("port_xmit_data")
        };
        let job_words: f64 =
            own.hosts.iter().filter_map(get_job_rate).map(|&per_second| per_second as f64 * now).sum();
        let (data_bytes, is_upwards) = (lock(&self.data_bytes), usize::from(switch < exit.to));
        Some(PortData {
            sent_bytes: (data_bytes[2 * exit.cable + is_upwards][0]
                + job_words * BYTES_PER_WORD / own.exits.len() as f64) as u64,
            received_bytes: data_bytes[2 * exit.cable + 1 - is_upwards][1] as u64,
        })
    }
}
