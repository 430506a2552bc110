//! Chains of identical work requests, built before the clock starts and posted repeatedly.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};
use std::rc::Rc;

use ibverbs_sys::{ibv_qp, ibv_recv_wr, ibv_send_flags, ibv_send_wr, ibv_sge, ibv_wr_opcode};

use super::queue_pair::QKEY;
use super::{AddressHandle, Region, check_status};
use crate::failure::Result;

#[derive(Clone)]
pub(crate) enum Destination {
    Send,
    Datagram { handle: Rc<AddressHandle>, queue_pair: u32 },
    Write { address: u64, key: u32, immediate: bool },
    Read { address: u64, key: u32 },
    FetchAdd { address: u64, key: u32 },
}

pub(crate) struct Message {
    pub id: u64,
    pub offset: usize,
    pub length: u32,
    pub inline: bool,
    pub to: Destination,
}

/// Requests that point to each other, and each to a scatter entry. `Rc` keeps all of them in place when it moves.
struct Chain<Request> {
    requests: Rc<[Cell<Request>]>,
    _entries: Rc<[Cell<ibv_sge>]>,
    _region: Rc<Region>,
}

impl<Request: Copy + Default> Chain<Request> {
    /// `request` is given its index, its entry and the next request.
    fn new(
        region: &Rc<Region>,
        entries: impl Iterator<Item = ibv_sge>,
        request: impl Fn(usize, *mut ibv_sge, *mut Request) -> Request,
    ) -> Self {
        let entries: Rc<[Cell<ibv_sge>]> = entries.map(Cell::new).collect();
        let requests: Rc<[Cell<Request>]> = entries.iter().map(|_| Cell::default()).collect();
        for (index, cell) in requests.iter().enumerate() {
            let next = requests.get(index + 1).map_or(null_mut(), Cell::as_ptr);
            cell.set(request(index, entries[index].as_ptr(), next));
        }
        Self { requests, _entries: entries, _region: region.clone() }
    }

    #[inline(always)]
    fn last(&self, count: usize) -> *mut Request {
        self.requests[self.requests.len() - count].as_ptr()
    }
}

/// Only its last request can be signalled, so any tail of it gives at most one completion.
pub(crate) struct SendChain {
    chain: Chain<ibv_send_wr>,
    _destination: Destination,
}

impl SendChain {
    /// Builds one request per entry of `offsets`, which is added to both the local and the remote address.
    pub fn new(region: &Rc<Region>, message: Message, offsets: &[usize], signalled: bool) -> Self {
        let flag = |set: bool, flag: ibv_send_flags| if set { flag.0 } else { 0 };
        let entries = offsets.iter().map(|offset| region.entry(message.offset + offset, message.length));
        let chain = Chain::new(region, entries, |index, sg_list, next: *mut ibv_send_wr| {
            let send_flags = flag(message.inline, ibv_send_flags::IBV_SEND_INLINE)
                | flag(signalled && next.is_null(), ibv_send_flags::IBV_SEND_SIGNALED);
            let request = ibv_send_wr {
                wr_id: message.id,
                next,
                sg_list,
                num_sge: 1,
                send_flags,
                ..Default::default()
            };
            set_destination(request, &message.to, offsets[index] as u64)
        });
        Self { chain, _destination: message.to }
    }
}

pub(super) type PostSend = unsafe extern "C" fn(*mut ibv_qp, *mut ibv_send_wr, *mut *mut ibv_send_wr) -> i32;

/// A call to the provider with its arguments looked up, so that it can follow a completion at once.
pub(crate) struct Post<'a> {
    call: PostSend,
    pair: *mut ibv_qp,
    first: *mut ibv_send_wr,
    _alive: PhantomData<&'a SendChain>,
}

impl<'a> Post<'a> {
    #[inline(always)]
    pub(super) fn new(call: PostSend, pair: &'a NonNull<ibv_qp>, chain: &'a SendChain, count: usize) -> Self {
        Self { call, pair: pair.as_ptr(), first: chain.chain.last(count), _alive: PhantomData }
    }

    #[inline(always)]
    pub fn send(self) -> Result<()> {
        // SAFETY: the chain is well formed and holds what it points to, and the provider copies it.
        check_status("ibv_post_send", unsafe { (self.call)(self.pair, self.first, &mut null_mut()) })
    }
}

fn set_destination(mut request: ibv_send_wr, to: &Destination, offset: u64) -> ibv_send_wr {
    request.opcode = match *to {
        Destination::Send | Destination::Datagram { .. } => ibv_wr_opcode::IBV_WR_SEND,
        Destination::Write { immediate: false, .. } => ibv_wr_opcode::IBV_WR_RDMA_WRITE,
        Destination::Write { immediate: true, .. } => ibv_wr_opcode::IBV_WR_RDMA_WRITE_WITH_IMM,
        Destination::Read { .. } => ibv_wr_opcode::IBV_WR_RDMA_READ,
        Destination::FetchAdd { .. } => ibv_wr_opcode::IBV_WR_ATOMIC_FETCH_AND_ADD,
    };
    match *to {
        Destination::Send => {}
        Destination::Datagram { ref handle, queue_pair } => {
            request.wr.ud.ah = handle.pointer();
            request.wr.ud.remote_qpn = queue_pair;
            request.wr.ud.remote_qkey = QKEY;
        }
        Destination::Write { address, key, .. } | Destination::Read { address, key } => {
            request.wr.rdma.remote_addr = address.wrapping_add(offset);
            request.wr.rdma.rkey = key;
        }
        Destination::FetchAdd { address, key } => {
            request.wr.atomic.remote_addr = address.wrapping_add(offset);
            request.wr.atomic.rkey = key;
            request.wr.atomic.compare_add = 1;
        }
    }
    request
}

pub(crate) struct ReceiveChain(Chain<ibv_recv_wr>);

impl ReceiveChain {
    pub fn new(region: &Rc<Region>, id: u64, offset: usize, bytes: u32, length: usize) -> Self {
        let request = |_, sg_list, next| ibv_recv_wr { wr_id: id, next, sg_list, num_sge: 1 };
        Self(Chain::new(region, std::iter::repeat_n(region.entry(offset, bytes), length), request))
    }

    #[inline(always)]
    pub(super) fn last(&self, count: usize) -> *mut ibv_recv_wr {
        self.0.last(count)
    }
}
