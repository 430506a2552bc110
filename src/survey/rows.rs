//! From what the ends of a connection report to the figures, or the words, of a row.

use std::time::Duration;

use fabscope_kernels::{FailureKind, Latencies, Statistics};
use itertools::Itertools;

use super::agree::Refusal;
use crate::cluster::{Breakdown, EndFacts, Job, Measured};
use crate::model::{LatencySpread, Mode, Row, SetupTimes, Status, Test, Transport};

pub(super) fn refused(row: Row, refusal: &Refusal) -> Row {
    Row { status: refusal.status, error: Some(refusal.reason.as_str().into()), ..row }
}

/// `None` after an interrupt, which is no result at all.
pub(super) fn explain(job: &Job, breakdown: &Breakdown) -> Option<Refusal> {
    const MAX_TOLD: usize = 3;
    let failures = match breakdown {
        Breakdown::Interrupted => return None,
        Breakdown::Lost { member } => {
            return Some(Refusal {
                status: Status::Unreachable,
                reason: format!("{} was lost", job.members[*member].host),
            });
        }
        Breakdown::Failed(failures) => failures,
    };
    let status = match failures.first()?.1.kind {
        FailureKind::Unsupported => Status::Unsupported,
        FailureKind::Setup => Status::SetupFailed,
        FailureKind::Completion | FailureKind::Event | FailureKind::Flush => Status::Failed,
        FailureKind::Timeout | FailureKind::Stopped => Status::Timeout,
        FailureKind::Corruption => Status::Corrupted,
    };
    let told =
        failures.iter().map(|(member, failure)| format!("at {}, {failure}", job.members[*member].host));
    Some(Refusal { status, reason: told.unique().take(MAX_TOLD).join("; ") })
}

/// `ends` are the source and the target.
pub(super) fn measured(row: Row, ends: &[Measured], source: &EndFacts) -> Row {
    let (figures, row) = (&ends[0].figures, Row { cpu_pct: [ends[0].cpu_pct, ends[1].cpu_pct], ..row });
    match (row.spec.test, row.spec.mode) {
        (Test::Connrate, Some(Mode::Setup | Mode::Cm)) => set_up(row, figures, source),
        (Test::Bw | Test::Connrate, _) => streamed(row, ends),
        _ => Row { lost_messages: is_unreliable(&row).then_some(figures.lost), ..timed(row, figures) },
    }
}

fn is_unreliable(row: &Row) -> bool {
    row.spec.transport.is_some_and(|transport| transport != Transport::Rc)
}

pub(super) fn timed(row: Row, figures: &Statistics) -> Row {
    let Some(Latencies { min, median, mean, p99, p999, max }) = figures.latencies else {
        return refused(
            row,
            &Refusal { status: Status::Timeout, reason: "no round trip could be timed".to_owned() },
        );
    };
    let spread = LatencySpread {
        min_us: Some(min),
        mean_us: Some(mean),
        p99_us: p99,
        p999_us: p999,
        max_us: Some(max),
    };
    Row {
        latency_us: Some(median),
        spread: Some(Box::new(spread)),
        iterations: Some(figures.iterations),
        ..row
    }
}

/// An unreliable sender cannot tell what arrived, so its rate is scaled by what the other end counted.
fn streamed(row: Row, ends: &[Measured]) -> Row {
    let directions = [(&ends[0].figures, ends[1].received), (&ends[1].figures, ends[0].received)];
    let (mut per_second, mut iterations, mut lost) = (0.0, 0, 0);
    for (figures, received) in directions.into_iter().filter(|(figures, _)| figures.sent > 0) {
        let arrived = if is_unreliable(&row) { received.min(figures.sent) } else { figures.sent };
        if arrived == 0 {
            let reason = format!("none of {} messages arrived", figures.sent);
            return Row {
                lost_messages: Some(figures.sent),
                ..refused(row, &Refusal { status: Status::Timeout, reason })
            };
        }
        per_second += figures.iterations as f64 / figures.seconds * arrived as f64 / figures.sent as f64;
        iterations += figures.iterations;
        lost += figures.sent - arrived;
    }
    Row {
        bandwidth_gbps: row
            .size
            .filter(|_| row.spec.test == Test::Bw)
            .map(|size| per_second * size.0 as f64 * 8e-9),
        message_rate_mps: Some(per_second * 1e-6),
        iterations: Some(iterations),
        lost_messages: is_unreliable(&row).then_some(lost),
        ..row
    }
}

/// The source's own time. Swapping addresses by hand is not counted: every application does that its own way.
fn set_up(row: Row, first_messages: &Statistics, source: &EndFacts) -> Row {
    let Some(steps) = source.steps else {
        return refused(
            row,
            &Refusal { status: Status::Unreachable, reason: "the source was lost".to_owned() },
        );
    };
    let count = first_messages.iterations as f64;
    let each = |total: Duration| (!total.is_zero()).then(|| total.as_secs_f64() * 1e6 / count);
    let times = SetupTimes {
        resolve_us: each(steps.resolve),
        create_us: each(steps.create),
        init_us: each(steps.init),
        rtr_us: each(steps.rtr),
        rts_us: each(steps.rts),
        connect_us: each(steps.connect),
        first_message_us: Some(first_messages.seconds * 1e6 / count),
        destroy_us: each(steps.destroy),
    };
    let total =
        steps.resolve + steps.create + steps.init + steps.rtr + steps.rts + steps.connect + steps.destroy;
    let connections_per_s = Some(count / (total.as_secs_f64() + first_messages.seconds));
    Row {
        connections_per_s,
        setup: Some(Box::new(times)),
        iterations: Some(first_messages.iterations),
        ..row
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::units::Bytes;
    use crate::model::TrafficSpec;

    fn stream(transport: Transport, received: u64) -> Row {
        let kind = TrafficSpec { transport: Some(transport), ..TrafficSpec::new(Test::Bw) };
        let row = Row { size: Some(Bytes(1000)), ..Row::new(kind, Default::default(), Default::default()) };
        let figures =
            Statistics { iterations: 1_000_000, seconds: 0.5, sent: 1_200_000, ..Statistics::default() };
        streamed(
            row,
            &[Measured { figures, ..Measured::default() }, Measured { received, ..Measured::default() }],
        )
        .rounded()
    }

    #[test]
    fn only_what_arrived_counts() {
        let figures = |row: Row| (row.status, row.bandwidth_gbps, row.lost_messages);
        assert_eq!(figures(stream(Transport::Rc, 0)), (Status::Ok, Some(16.0), None));
        assert_eq!(figures(stream(Transport::Ud, 900_000)), (Status::Ok, Some(12.0), Some(300_000)));
        assert_eq!(figures(stream(Transport::Ud, 0)), (Status::Timeout, None, Some(1_200_000)));
    }
}
