//! What some adapters of a fleet can do and others cannot.

use super::{Rule, rule};
use crate::base::groups::grouped;
use crate::checks::builder::Notes;
use crate::checks::fleet::Fleet;
use crate::checks::link::{Fabric, Link, source};
use crate::checks::needs::Need;
use crate::model::Severity::{Error, Info, Warning};
use crate::model::{Capabilities, FindingId};

pub(super) const RULES: &[Rule] = &[
    rule(FindingId::SrqMismatch, &[Need::Peer, Need::Capabilities], srq_mismatch),
    rule(FindingId::RdAtomicMismatch, &[Need::Peer, Need::Capabilities], rd_atomic_mismatch),
    rule(FindingId::AtomicsMismatch, &[Need::Peer, Need::Capabilities], atomics_mismatch),
    rule(
        FindingId::InlineOrQueueLimitMismatch,
        &[Need::Peer, Need::Capabilities],
        inline_or_queue_limit_mismatch,
    ),
    rule(FindingId::TransportUnsupported, &[], transport_unsupported),
];

/// The adapters that offer less than the best on their fabric, each with its own value and that best.
fn lesser<'a>(fleet: &Fleet<'a>, value: fn(&Capabilities) -> Option<u32>) -> Vec<(Link<'a>, u32, u32)> {
    let values = fleet.mains().filter_map(|link| Some((link, value(link.adapter.capabilities.as_ref()?)?)));
    let mut lesser = Vec::new();
    for (_, peers) in grouped(values, |(link, _)| link.fabric()) {
        let best = peers.iter().map(|&(_, value)| value).max().unwrap_or(0);
        lesser.extend(
            peers.into_iter().filter(|&(_, value)| value < best).map(|(link, value)| (link, value, best)),
        );
    }
    lesser
}

fn query(link: Link) -> String {
    source(link.host, "ibv_query_device")
}

fn srq_mismatch<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for (link, ..) in lesser(fleet, |can| Some(u32::from(can.max_srq > 0))) {
        notes
            .add(
                Warning,
                link.card(),
                format!("the {} has no shared receive queues, unlike its peers", link.model()),
            )
            .saw("max_srq is 0", query(link), "support on all hosts or on none")
            .remark("An MPI that creates one before it has asked every host hangs or aborts at start-up.")
            .fix(
                "For mixed jobs, run MVAPICH2 with `MV2_USE_SRQ=0`, or Open MPI with \
                 `--mca btl_openib_receive_queues P,65536,256,192,128`.",
            );
    }
}

fn rd_atomic_mismatch<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    let depths =
        lesser(fleet, |can| Some(can.max_qp_rd_atom.min(can.max_qp_init_rd_atom)).filter(|&depth| depth > 0));
    let least = depths.iter().map(|&(_, own, _)| own).min().unwrap_or(0);
    for (link, own, best) in depths {
        notes
            .add(Info, link.card(), "the adapter allows fewer RDMA reads in flight than its peers")
            .saw(own, query(link), format!("{best}, as on others"))
            .remark(
                "fabscope agrees on the smaller number. Software that does \
                 not fails on reads, while writes work.",
            )
            .fix(format!("Give both ends the smaller number, as with `ib_read_bw -o {least}`."));
    }
}

fn atomics_mismatch<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for (link, ..) in lesser(fleet, |can| Some(can.atomics.into())) {
        notes
            .add(
                Info,
                link.card(),
                format!("the {} has no atomic operations, unlike its peers", link.model()),
            )
            .saw("atomic_cap is none", query(link), "support on all hosts or on none")
            .fix(
                "For one-sided MPI or SHMEM across these hosts, use software \
                 atomics: `export UCX_ATOMIC_MODE=cpu`.",
            );
    }
}

/// These limits are local, so a mere difference is harmless. One that common defaults exceed is not.
fn inline_or_queue_limit_mismatch<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    const USUAL_QUEUE_DEPTH: u32 = 512;
    for (link, _, best) in
        lesser(fleet, |can| can.max_inline_bytes).into_iter().filter(|&(_, own, _)| own == 0)
    {
        notes
            .add(Info, link.card(), "the adapter sends no data inline, unlike its peers")
            .saw("0 bytes", source(link.host, "ibv_create_qp"), format!("up to {best}, as on others"))
            .fix(
                "For a like-for-like comparison of latency, turn inline data \
                 off everywhere: `ib_send_lat -I 0`.",
            );
    }
    for (link, own, _) in lesser(fleet, |can| Some(can.max_qp_wr).filter(|&depth| depth > 0)) {
        if own < USUAL_QUEUE_DEPTH {
            notes
                .add(Info, link.card(), "the adapter's queues are shorter than software commonly asks for")
                .saw(format!("max_qp_wr is {own}"), query(link), format!("at least {USUAL_QUEUE_DEPTH}"))
                .fix(format!("Ask for no more, as with `ib_send_bw -t {own} -r {own}`."));
        }
    }
}

fn transport_unsupported<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for link in fleet.mains() {
        let (severity, limit, fix) = match link.fabric() {
            Fabric::Iwarp => {
                (Info, "connects only through rdma_cm", "fabscope does so by itself; give perftest `-R`.")
            }
            Fabric::Efa => (
                Info,
                "has no reliable connections",
                "Measure it with libfabric's tools, such as `fi_pingpong -p efa`.",
            ),
            Fabric::Usnic => (
                Error,
                "has no verbs provider",
                "Measure it with libfabric's tools, such as `fi_pingpong -p usnic`.",
            ),
            _ => continue,
        };
        notes
            .add(severity, link.card(), format!("{} {limit}", link.fabric()))
            .remark("The adapter is healthy; this limits the tools.")
            .fix(fix);
    }
}

#[cfg(test)]
mod tests {
    use crate::checks::testing::*;

    #[test]
    fn a_capability_matters_when_only_some_lack_it() {
        type Change = fn(&mut Capabilities);
        let changes: [(Change, &str); 5] = [
            (|can| can.max_srq = 0, "warning srq-mismatch n2"),
            (|can| can.max_qp_rd_atom = 4, "info rd-atomic-mismatch n2"),
            (|can| can.atomics = false, "info atomics-mismatch n2"),
            (|can| can.max_inline_bytes = Some(0), "info inline-or-queue-limit-mismatch n2"),
            (|can| can.max_qp_wr = 64, "info inline-or-queue-limit-mismatch n2"),
        ];
        for (change, finding) in changes {
            infiniband(2).adapter(2, |adapter| change(capabilities(adapter))).finds([finding]);
            infiniband(2).adapters(|adapter| change(capabilities(adapter))).finds([]);
        }
    }

    #[test]
    fn different_local_limits_are_harmless() {
        let smaller = |adapter: &mut Adapter| {
            let can = capabilities(adapter);
            (can.max_srq, can.max_inline_bytes, can.max_qp_wr) = (1024, Some(96), 8192);
        };
        infiniband(2).adapter(2, smaller).finds([]);
    }

    #[test]
    fn an_adapter_without_rc_is_a_limit_of_the_tools() {
        roce(1)
            .adapters(model(0x1d0f, 0xefa1))
            .finds(["info transport-unsupported n1"])
            .says("fi_pingpong -p efa");
        roce(1).adapters(model(0x1137, 0xcf)).finds(["error transport-unsupported n1"]);
    }
}
