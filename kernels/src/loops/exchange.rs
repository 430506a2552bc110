//! All to all: send to every peer, and wait for a message from every peer.

use std::time::Instant;

use crate::Operation;
use crate::clock::Clock;
use crate::control::{Control, WaitTimer};
use crate::failure::{Failure, FailureKind, Result};
use crate::queues::{Completion, Queues};
use crate::spec::{Budget, Workload};
use crate::statistics::{Samples, Statistics};
use crate::verbs::SendChain;

/// The first round synchronizes the members, and the second warms them up.
const WARM_UP_ROUNDS: u64 = 2;

struct Exchange<'a> {
    queues: &'a mut Queues,
    control: &'a Control,
    clock: Clock,
    messages: Vec<SendChain>,
    /// Sorted, since a shared receive queue names the sender only by the queue pair's number.
    peer_by_number: Vec<(u32, usize)>,
    /// By peer. One may be a round ahead.
    received: Vec<u64>,
    acknowledged_after: Vec<u64>,
    /// By pool: the peer index and length of the last message.
    last_arrivals: Vec<Option<(usize, usize)>>,
}

impl Exchange<'_> {
    /// Returns the round's duration in ticks.
    fn run_round(&mut self, round: u64) -> Result<u64> {
        let Self { queues, clock, received, acknowledged_after, last_arrivals, peer_by_number, .. } = self;
        let (peers, started) = (self.messages.len(), clock.ticks());
        // Rotates the send order, so that it favours no peer.
        for peer in (0..peers).map(|index| (index + round as usize) % peers) {
            queues.queue_pairs[peer].send(&self.messages[peer], 1)?;
        }
        let mut pending_count = peers + received.iter().filter(|&&count| count <= round).count();
        while pending_count > 0 {
            let mut timer = WaitTimer::new(self.control, queues.spec.timeout);
            let mut handle = |queues: &mut Queues, completion| match completion {
                Completion::Sent { id: queue_pair } => {
                    acknowledged_after[queue_pair] += clock.ticks().wrapping_sub(started);
                    pending_count -= 1;
                    Ok(())
                }
                Completion::Received { pool, bytes, queue_pair_number } => {
                    let index = peer_by_number.partition_point(|&(number, _)| number < queue_pair_number);
                    let peer = peer_by_number[index.min(peers - 1)].1;
                    pending_count -= usize::from(received[peer] == round);
                    received[peer] += 1;
                    last_arrivals[pool] = Some((peer, bytes));
                    queues.release(pool)
                }
            };
            while queues.poll::<32>(&mut handle)? == 0 {
                timer.count_empty_poll()?;
            }
        }
        self.control.check_running().map(|()| clock.ticks().wrapping_sub(started))
    }

    /// The slots hold the last two rounds' payloads, and nobody sends any more.
    fn verify(&self) -> Result<()> {
        let arrivals =
            self.last_arrivals.iter().enumerate().filter_map(|(pool, arrival)| Some((pool, (*arrival)?)));
        let results = arrivals.map(|(pool, (peer, bytes))| {
            self.queues
                .verify(self.queues.get_pool_slot(pool), bytes)
                .map_err(|failure| failure.with_link(Some(peer)))
        });
        results.fold(Ok(()), Result::and)
    }
}

pub(crate) fn time_exchanges(
    queues: &mut Queues,
    workload: &Workload,
    control: &Control,
) -> Result<Statistics> {
    let Budget::Iterations(rounds @ 1..) = workload.budget else {
        return Err(Failure::new(FailureKind::Unsupported, "an exchange needs a number of rounds"));
    };
    let peers = queues.queue_pairs.len();
    let mut peer_by_number: Vec<_> = queues.queue_pairs.iter().map(|pair| pair.number()).zip(0..).collect();
    peer_by_number.sort_unstable();
    let mut exchange = Exchange {
        messages: (0..peers)
            .map(|peer| queues.build_single_send(peer, Operation::Send, workload.size, true))
            .collect(),
        peer_by_number,
        received: vec![0; peers],
        acknowledged_after: vec![0; peers],
        last_arrivals: vec![None; queues.layout.slot_count()],
        clock: Clock::start(),
        queues,
        control,
    };
    let mut samples = Samples::new();
    (0..WARM_UP_ROUNDS).try_for_each(|round| exchange.run_round(round).map(drop))?;
    exchange.acknowledged_after.fill(0);
    let started = Instant::now();
    for round in 0..rounds {
        samples.record(exchange.run_round(WARM_UP_ROUNDS + round)?);
    }
    let seconds = started.elapsed().as_secs_f64();
    exchange.verify()?;
    let scale = exchange.clock.calibrate_microseconds_per_tick() / rounds as f64;
    Ok(Statistics {
        iterations: rounds,
        seconds,
        latencies: samples.summarize(&exchange.clock, 1.0),
        link_us: exchange.acknowledged_after.iter().map(|&ticks| ticks as f64 * scale).collect(),
        ..Statistics::default()
    })
}
