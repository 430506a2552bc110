//! How many queue pairs a stream gets when the user does not say.

use std::sync::Arc;

use super::plan::Plan;
use super::session::Work;
use super::site::Site;
use crate::base::prose::counted;
use crate::model::{Phase, Run, Test, TrafficSpec};

/// One number for all pairs, since figures on different numbers of queue pairs are never compared.
pub(super) fn queue_pairs_to_fill(sites: &[Site]) -> u32 {
    let hardware = sites.iter().filter(|site| !site.adapter.is_software());
    hardware.map(|site| site.port.queue_pairs_to_fill()).max().unwrap_or(1)
}

impl Plan<'_> {
    /// The kind with the plan's number of queue pairs, if it is a stream that leaves that open.
    pub(super) fn filling(&self, kind: TrafficSpec) -> TrafficSpec {
        TrafficSpec {
            queue_pairs: kind.queue_pairs.or((kind.test == Test::Bw).then_some(self.queue_pairs)),
            ..kind
        }
    }

    /// Keeps to a baseline's single queue pair, and says so. A bond is then held to what so few can reach.
    pub(super) fn settle_streams(&mut self, work: &Work, baseline: Option<&Run>) -> Option<String> {
        let kind = work.measurement().map(|measurement| measurement.spec);
        if kind.is_some_and(|kind| !matches!(kind.test, Test::Bw | Test::Bisection)) {
            return None;
        }
        let (asked, needed) = (kind.and_then(|kind| kind.queue_pairs), self.queue_pairs);
        let has = |count| {
            let mut kinds = baseline
                .iter()
                .flat_map(|run| &run.rows)
                .filter(|row| row.phase == Phase::Survey)
                .map(|row| row.spec);
            kinds.any(|kind| kind.test == Test::Bw && !kind.is_imported() && kind.queue_pairs == Some(count))
        };
        let follows_baseline = asked.is_none() && has(1) && !has(needed);
        if follows_baseline {
            self.queue_pairs = 1;
        }
        let used = asked.unwrap_or(self.queue_pairs);
        for site in self.sites.iter_mut().filter(|site| site.port.bonded_links() > used) {
            let reached = site.port.single_link_gbps().map(|gbps| gbps * f64::from(used));
            let limit = &mut Arc::make_mut(&mut site.endpoint).limit_gbps;
            *limit = limit.zip(reached).map(|(limit, reached)| limit.min(reached));
        }
        let needed = counted(needed as usize, "queue pair");
        follows_baseline.then(|| {
            format!(
                "Bandwidth was measured on one queue pair, as in the baseline. It takes {needed} to fill \
                 these links, and a new baseline would use them."
            )
        })
    }
}
