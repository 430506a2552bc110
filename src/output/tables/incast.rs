//! Each receiver of an incast: its rate beside what is allowed, its latency under load, and the congestion counters.

use itertools::Itertools;

use super::{Cell, Column, Summary, Table, cells};
use crate::analysis::load::Incast;

const MAX_LINES: usize = 32;

impl Summary<'_> {
    pub(super) fn build_incast_table(&self) -> Option<Table> {
        let incasts = &self.answer.details.incasts;
        let has_rails = !incasts.iter().map(|incast| (&incast.host, incast.size_bytes)).all_unique();
        let columns = vec![
            Column::words("receiver"),
            Column::words("device"),
            Column::figures("size", ""),
            Column::figures("exchange", "µs"),
            Column::figures("received", "Gb/s"),
            Column::figures("allowed", "Gb/s"),
            Column::figures("idle", "µs"),
            Column::figures("loaded", "µs"),
            Column::figures("ECN marks", ""),
            Column::figures("CNPs", ""),
            Column::figures("resent", ""),
            Column::figures("pauses", "sent"),
            Column::figures("pauses", "received"),
            Column::figures("drops", ""),
        ];
        let build_row = |incast: &Incast| {
            let names = [
                incast.host.as_str().into(),
                incast.device.as_deref().filter(|_| has_rails).into(),
                cells::size(incast.size_bytes),
            ];
            let latencies =
                [incast.idle, incast.loaded].map(|latency| latency.map(|latency| latency.median_us));
            let values = [Some(incast.exchange_us), Some(incast.received_gbps), incast.allowed_gbps]
                .into_iter()
                .chain(latencies);
            let counts = [
                incast.ecn_marks,
                incast.cnps,
                incast.retransmissions,
                incast.pauses_sent,
                incast.pauses_received,
                incast.drops,
            ]
            .map(|count| Cell::from(count.map(|count| count.to_string())));
            names.into_iter().chain(values.map(cells::figure)).chain(counts).collect()
        };
        let get_share = |incast: &Incast| incast.received_gbps / incast.allowed_gbps.unwrap_or(1.0);
        let shown = incasts.iter().sorted_by(|a, b| {
            if incasts.len() > MAX_LINES {
                get_share(a).total_cmp(&get_share(b))
            } else {
                std::cmp::Ordering::Equal
            }
        });
        let counters = match incasts
            .iter()
            .any(|incast| incast.cnps.or(incast.retransmissions).or(incast.pauses_sent).is_some())
        {
            true => "The counters are the deltas of all hosts during its incasts.",
            false => "These hosts count no CNPs, ECN marks, retransmissions or pauses.",
        };
        let senders = incasts.iter().map(|incast| incast.senders).max()?;
        Table::new(format!("Incast (from {senders} to 1, best repeat)"), columns, shown.map(build_row))
            .noting(["Idle and loaded are the latency of small messages to the receiver.", counters])
            .cut_to(MAX_LINES)
            .if_filled()
    }
}
