//! One endpoint's queues and buffers, with the operations of the loops: post, poll and repost.

use std::mem::MaybeUninit;
use std::rc::Rc;

use ibverbs_sys::{ibv_access_flags, ibv_wc};

use crate::failure::{Failure, Result};
use crate::gpu::Gpu;
use crate::layout::QueueLayout;
use crate::spec::{Address, Kernel, Spec};
use crate::verbs::{
    AddressHandle, CmId, CompletionQueue, Destination, Device, Message, QueuePair, QueuePairConfig,
    ReceiveChain, Region, RegionConfig, SendChain, SharedReceiveQueue,
};
use crate::{Operation, Transport};

/// The bit that marks a receive's `wr_id`. The other bits are its pool index, or the id that a loop gave a send.
const RECEIVE: u64 = 1 << 63;

pub(crate) enum Completion {
    Sent { id: usize },
    Received { pool: usize, bytes: usize, queue_pair_number: u32 },
}

/// Receives that share a slot and a queue. They are reposted one chain at a time.
struct Pool {
    chain: ReceiveChain,
    queue_pair: usize,
    slot: usize,
    used: usize,
}

/// Counts the requests that still occupy a queue pair's send queue.
#[derive(Clone, Copy, Default)]
pub(crate) struct SendQueueState {
    pub unsignalled_count: u32,
    pub pending_signal_count: u32,
}

/// The fields are in the order of teardown.
pub(crate) struct Queues {
    pub queue_pairs: Vec<QueuePair>,
    pub handles: Vec<Rc<AddressHandle>>,
    pools: Vec<Pool>,
    pub config: QueuePairConfig,
    pub region: Rc<Region>,
    pub send_states: Vec<SendQueueState>,
    pub peers: Vec<Address>,
    pub spec: Spec,
    pub layout: QueueLayout,
    repost_batch: usize,
    /// Messages received since `serve` last returned.
    pub received: u64,
}

impl Queues {
    /// Creates everything except the queue pairs, which `add_queue_pair` adds.
    pub fn new(device: &Rc<Device>, spec: Spec, gpu: Option<Gpu>) -> Result<Self> {
        let limits = device.attributes()?;
        let mut layout = QueueLayout::new(&spec, limits.max_qp_wr.max(4) as u32);
        if spec.srq && !layout.has_private_slots {
            layout.receive_depth =
                layout.receive_depth.min((limits.max_srq_wr as u32 / layout.queue_pairs as u32).max(1));
        }
        // A loop that polls memory for a write relies on the order in which bytes arrive.
        let relaxed = spec.relaxed_ordering && spec.kernel != Kernel::Latency;
        let mut access = get_remote_access(&spec);
        if spec.operation == Operation::Read && device.is_iwarp() {
            // On iWARP, a read response arrives as a write from the peer.
            access |= ibv_access_flags::IBV_ACCESS_REMOTE_WRITE;
        }
        let requested = RegionConfig { length: layout.region_bytes(), remote: access, relaxed };
        let region = match gpu {
            Some(gpu) => Region::on_gpu(device, requested, gpu)?.0,
            None => Region::new(device, requested)?,
        };
        region.buffer.fill_with_pattern(layout.slot_bytes)?;
        let completions =
            CompletionQueue::new(device, layout.completion_count().min(limits.max_cqe as usize) as i32)
                .map_err(|error| Failure::from_call("ibv_create_cq", &error))?;
        let shared_depth = layout.receive_depth.max(1) * layout.queue_pairs as u32;
        let shared_receives = (spec.srq.then(|| SharedReceiveQueue::new(device, shared_depth)).transpose())
            .map_err(|error| Failure::from_call("ibv_create_srq", &error))?;
        let config = QueuePairConfig {
            transport: spec.transport,
            completions,
            shared_receives,
            send_depth: layout.send_depth,
            receive_depth: layout.receive_depth,
            inline_bytes: layout.requested_inline_bytes,
            on_gpu: region.buffer.is_on_gpu(),
        };
        let repost_batch =
            if layout.has_private_slots { 1 } else { (layout.receive_depth as usize / 16).max(1) };
        let send_states = vec![SendQueueState::default(); layout.queue_pairs];
        let (queue_pairs, handles, pools, peers) = Default::default();
        Ok(Self {
            queue_pairs,
            handles,
            pools,
            config,
            region,
            send_states,
            peers,
            spec,
            layout,
            repost_batch,
            received: 0,
        })
    }

    pub fn add_queue_pair(&mut self, id: Option<&Rc<CmId>>) -> Result<()> {
        let pair = QueuePair::new(&mut self.config, id)
            .map_err(|error| Failure::from_call("ibv_create_qp", &error))?;
        self.queue_pairs.push(pair);
        Ok(())
    }

    /// Fills the receive queue of a queue pair that has left the reset state.
    pub fn post_receives(&mut self, queue_pair: usize) -> Result<()> {
        let (depth, batch) = (self.layout.receive_depth as usize, self.repost_batch);
        let (pools, chains) =
            if self.layout.has_private_slots { (depth, 1) } else { (depth.min(1), depth / batch) };
        let bytes = self.spec.max_message_bytes + self.layout.header_bytes as u32;
        for _ in 0..pools {
            let pool = self.pools.len();
            let slot = if self.layout.has_private_slots { pool } else { 0 };
            let chain = ReceiveChain::new(
                &self.region,
                RECEIVE | pool as u64,
                self.layout.get_slot_offset(slot),
                bytes,
                batch,
            );
            self.pools.push(Pool { chain, queue_pair, slot, used: 0 });
            (0..chains).try_for_each(|_| self.post_pool(pool))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn post_pool(&self, pool: usize) -> Result<()> {
        let Pool { chain, queue_pair, .. } = &self.pools[pool];
        match &self.config.shared_receives {
            Some(shared) => shared.post(chain, self.repost_batch),
            None => self.queue_pairs[*queue_pair].receive(chain, self.repost_batch),
        }
    }

    /// Marks one receive of `pool` as consumed, and reposts after `repost_batch` of them.
    #[inline(always)]
    pub fn release(&mut self, pool: usize) -> Result<()> {
        let used = &mut self.pools[pool].used;
        *used += 1;
        if *used < self.repost_batch {
            return Ok(());
        }
        *used = 0;
        self.post_pool(pool)
    }

    /// Verifies `length` bytes at the start of `slot`, and then clears them and the cycle buffer.
    pub fn verify(&self, slot: usize, length: usize) -> Result<()> {
        let (buffer, offset) =
            (&self.region.buffer, self.layout.get_slot_offset(slot) + self.layout.header_bytes);
        let result = buffer.verify(offset, length);
        result.and(buffer.clear(offset, length.max(self.layout.cycle_bytes)))
    }

    pub fn get_pool_slot(&self, pool: usize) -> usize {
        self.pools[pool].slot
    }

    pub fn inline_bytes(&self) -> u32 {
        self.config.inline_bytes
    }

    pub fn find_link_index(&self, queue_pair_number: u32) -> Option<usize> {
        let index = self.queue_pairs.iter().position(|pair| pair.number() == queue_pair_number)?;
        Some(index / self.spec.queue_pairs_per_link as usize)
    }

    /// Builds one request whose `wr_id` is `queue_pair`.
    pub fn build_single_send(
        &self,
        queue_pair: usize,
        operation: Operation,
        size: u32,
        signalled: bool,
    ) -> SendChain {
        SendChain::new(&self.region, self.build_message(queue_pair, operation, size), &[0], signalled)
    }

    pub fn build_message(&self, queue_pair: usize, operation: Operation, size: u32) -> Message {
        let per_link = self.spec.queue_pairs_per_link as usize;
        let (link, receive_buffer) = (queue_pair / per_link, self.layout.get_slot_offset(0));
        let (peer, key) = (&self.peers[link], self.peers[link].remote_key);
        let (offset, to) = match operation {
            Operation::Send if self.spec.transport == Transport::Ud => {
                let handle = self.handles[link].clone();
                (0, Destination::Datagram { handle, queue_pair: peer.queue_pairs[queue_pair % per_link] })
            }
            Operation::Send => (0, Destination::Send),
            Operation::Write => (
                0,
                Destination::Write {
                    address: peer.receive_buffer,
                    key,
                    immediate: QueueLayout::counts_writes(&self.spec),
                },
            ),
            Operation::Read => (receive_buffer, Destination::Read { address: peer.send_buffer, key }),
            // The old value goes to the send buffer, away from the cache lines that the peer adds to.
            Operation::Atomic => (0, Destination::FetchAdd { address: peer.receive_buffer, key }),
        };
        let inline = !operation.is_fetch() && size <= self.inline_bytes();
        Message { id: queue_pair as u64, offset, length: size, inline, to }
    }

    /// Calls `handle` for up to `BATCH` completions, and returns their count.
    #[inline(always)]
    pub fn poll<const BATCH: usize>(
        &mut self,
        mut handle: impl FnMut(&mut Self, Completion) -> Result<()>,
    ) -> Result<usize> {
        let mut entries_buffer = [MaybeUninit::<ibv_wc>::uninit(); BATCH];
        let entries = self.config.completions.poll(&mut entries_buffer)?;
        for entry in entries {
            let completion = self.decode_completion(entry)?;
            handle(self, completion)?;
        }
        Ok(entries.len())
    }

    #[inline(always)]
    pub fn decode_completion(&self, entry: &ibv_wc) -> Result<Completion> {
        if let Some((status, vendor_error)) = entry.error() {
            return Err(self.build_failure(status, vendor_error, entry.qp_num));
        }
        let index = (entry.wr_id() & !RECEIVE) as usize;
        Ok(if entry.wr_id() & RECEIVE == 0 {
            Completion::Sent { id: index }
        } else {
            let bytes = entry.len().saturating_sub(self.layout.header_bytes);
            Completion::Received { pool: index, bytes, queue_pair_number: entry.qp_num }
        })
    }

    #[cold]
    fn build_failure(&self, status: u32, vendor_error: u32, queue_pair_number: u32) -> Failure {
        Failure::from_completion(status, vendor_error).with_link(self.find_link_index(queue_pair_number))
    }
}

#[inline(always)]
pub(crate) fn is_successful_receive(entry: &ibv_wc) -> bool {
    entry.is_valid() && entry.wr_id() & RECEIVE != 0
}

/// Returns the minimal remote access for `spec.operation`. Sends need none.
pub(crate) fn get_remote_access(spec: &Spec) -> ibv_access_flags {
    match spec.operation {
        Operation::Send => ibv_access_flags(0),
        Operation::Write => ibv_access_flags::IBV_ACCESS_REMOTE_WRITE,
        Operation::Read => ibv_access_flags::IBV_ACCESS_REMOTE_READ,
        Operation::Atomic => ibv_access_flags::IBV_ACCESS_REMOTE_ATOMIC,
    }
}
