//! Queue pairs, and the steps that connect them.

use std::io;
use std::ptr::{NonNull, null_mut};
use std::rc::Rc;

use ibverbs_sys::{
    ibv_access_flags, ibv_ah, ibv_ah_attr, ibv_qp, ibv_qp_attr, ibv_qp_attr_mask as Mask, ibv_qp_cap,
    ibv_qp_init_attr, ibv_qp_state, ibv_qp_type, ibv_recv_wr,
};

use super::requests::{Post, PostSend};
use super::{
    CmId, CompletionQueue, Device, ReceiveChain, SendChain, SharedReceiveQueue, check_pointer,
    check_pointer_with_errno_reset, check_status, map_call_error,
};
use crate::failure::Result;
use crate::gpu::with_scatter_to_cqe_setting;
use crate::{Address, Link, Transport};

pub(super) const QKEY: u32 = 0x1fab_5c0e;
/// 4.096 µs × 2¹⁴ is 67 ms. These three are perftest's values too.
const ACK_TIMEOUT: u8 = 14;
pub(super) const RETRIES: u8 = 7;
/// 0.64 ms.
const MIN_RNR_TIMER: u8 = 12;
/// Enough for a routed fabric.
const HOP_LIMIT: u8 = 64;
/// Limits of known adapters, to step down through.
const INLINE_STEPS: [u32; 5] = [128, 96, 64, 32, 0];

pub(crate) struct QueuePairConfig {
    pub transport: Transport,
    pub completions: Rc<CompletionQueue>,
    pub shared_receives: Option<Rc<SharedReceiveQueue>>,
    pub send_depth: u32,
    pub receive_depth: u32,
    /// Lowered to what the adapter grants.
    pub inline_bytes: u32,
    pub on_gpu: bool,
}

/// From a port to a peer.
pub(crate) struct Route<'a> {
    pub port: u8,
    pub link: &'a Link,
    pub local: &'a Address,
    pub peer: &'a Address,
    pub flow_label: u32,
}

impl Route<'_> {
    fn attributes(&self) -> ibv_ah_attr {
        let Self { port, link, local, peer, flow_label } = *self;
        let mut route =
            ibv_ah_attr { dlid: peer.lid, sl: link.service_level, port_num: port, ..Default::default() };
        // A port that requires a GID needs one for every peer, including a peer that uses LIDs.
        let gid = if peer.gid == [0; 16] && local.gid != [0; 16] { peer.fallback_gid } else { peer.gid };
        if gid != [0; 16] {
            route.is_global = 1;
            route.grh.dgid.raw = gid;
            route.grh.sgid_index = link.gid_index.unwrap_or(0);
            route.grh.hop_limit = HOP_LIMIT;
            route.grh.traffic_class = link.traffic_class;
            route.grh.flow_label = flow_label;
        }
        route
    }
}

pub(crate) struct QueuePair {
    pair: NonNull<ibv_qp>,
    post_send: PostSend,
    post_receive: unsafe extern "C" fn(*mut ibv_qp, *mut ibv_recv_wr, *mut *mut ibv_recv_wr) -> i32,
    transport: Transport,
    id: Option<Rc<CmId>>,
    _shared_receives: Option<Rc<SharedReceiveQueue>>,
    completions: Rc<CompletionQueue>,
}

impl QueuePair {
    /// No attribute gives an adapter's inline limit, so this lowers `config.inline_bytes` until creation succeeds.
    pub fn new(config: &mut QueuePairConfig, id: Option<&Rc<CmId>>) -> io::Result<Self> {
        loop {
            let attempt = Self::create(config, id);
            match INLINE_STEPS.into_iter().find(|&step| step < config.inline_bytes) {
                Some(step) if attempt.is_err() => config.inline_bytes = step,
                _ => return attempt,
            }
        }
    }

    fn create(config: &mut QueuePairConfig, id: Option<&Rc<CmId>>) -> io::Result<Self> {
        let device = &config.completions.device;
        let (post_send, post_receive) =
            device.get_data_path_function(|ops| ops.post_send.zip(ops.post_recv))?;
        let has_receive_queue = u32::from(config.shared_receives.is_none());
        let mut init_attributes = ibv_qp_init_attr {
            send_cq: config.completions.queue.as_ptr(),
            recv_cq: config.completions.queue.as_ptr(),
            srq: config.shared_receives.as_ref().map_or(null_mut(), |shared| shared.queue.as_ptr()),
            cap: ibv_qp_cap {
                max_send_wr: config.send_depth,
                // Some drivers refuse an empty receive queue.
                max_recv_wr: config.receive_depth.max(1) * has_receive_queue,
                max_send_sge: 1,
                max_recv_sge: has_receive_queue,
                max_inline_data: config.inline_bytes,
            },
            qp_type: match config.transport {
                Transport::Rc => ibv_qp_type::IBV_QPT_RC,
                Transport::Uc => ibv_qp_type::IBV_QPT_UC,
                Transport::Ud => ibv_qp_type::IBV_QPT_UD,
            },
            ..Default::default()
        };
        let pair = with_scatter_to_cqe_setting(config.on_gpu, || match id {
            Some(id) => id.create_queue_pair(device, &mut init_attributes),
            None => check_pointer_with_errno_reset(|| {
                // SAFETY: the domain and the queues in `init_attributes` are alive, and this value will hold them.
                unsafe { device.verbs.ibv_create_qp(device.domain.as_ptr(), &mut init_attributes) }
            }),
        })?;
        config.inline_bytes = config.inline_bytes.min(init_attributes.cap.max_inline_data);
        Ok(Self {
            pair,
            post_send,
            post_receive,
            transport: config.transport,
            id: id.cloned(),
            _shared_receives: config.shared_receives.clone(),
            completions: config.completions.clone(),
        })
    }

    pub fn number(&self) -> u32 {
        // SAFETY: the queue pair is alive.
        unsafe { self.pair.as_ref().qp_num }
    }

    fn modify(&self, step: &str, mut attributes: ibv_qp_attr, mask: Mask) -> Result<()> {
        let (verbs, mask) = (self.completions.device.verbs, mask | Mask::IBV_QP_STATE);
        // SAFETY: the queue pair is alive and `attributes` is initialised.
        check_status(step, unsafe { verbs.ibv_modify_qp(self.pair.as_ptr(), &mut attributes, mask.0 as i32) })
    }

    pub fn modify_to_init(&self, port: u8, link: &Link, remote: ibv_access_flags) -> Result<()> {
        let attributes = ibv_qp_attr {
            qp_state: ibv_qp_state::IBV_QPS_INIT,
            pkey_index: link.pkey_index,
            port_num: port,
            qkey: QKEY,
            qp_access_flags: remote.0,
            ..Default::default()
        };
        let access_mask =
            if self.transport == Transport::Ud { Mask::IBV_QP_QKEY } else { Mask::IBV_QP_ACCESS_FLAGS };
        self.modify(
            "ibv_modify_qp to INIT",
            attributes,
            Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | access_mask,
        )
    }

    pub fn modify_to_rtr(&self, route: &Route, peer_number: u32, reads_accepted: u8) -> Result<()> {
        let attributes = ibv_qp_attr {
            qp_state: ibv_qp_state::IBV_QPS_RTR,
            ah_attr: route.attributes(),
            path_mtu: route.link.mtu.ilog2() - 7,
            dest_qp_num: peer_number,
            rq_psn: route.peer.initial_psn,
            max_dest_rd_atomic: reads_accepted,
            min_rnr_timer: MIN_RNR_TIMER,
            ..Default::default()
        };
        let path = Mask::IBV_QP_AV | Mask::IBV_QP_PATH_MTU | Mask::IBV_QP_DEST_QPN | Mask::IBV_QP_RQ_PSN;
        let mask = match self.transport {
            Transport::Rc => path | Mask::IBV_QP_MAX_DEST_RD_ATOMIC | Mask::IBV_QP_MIN_RNR_TIMER,
            Transport::Uc => path,
            Transport::Ud => Mask(0),
        };
        self.modify("ibv_modify_qp to RTR", attributes, mask)
    }

    pub fn modify_to_rts(&self, link: &Link, initial_psn: u32) -> Result<()> {
        let attributes = ibv_qp_attr {
            qp_state: ibv_qp_state::IBV_QPS_RTS,
            sq_psn: initial_psn,
            timeout: ACK_TIMEOUT,
            retry_cnt: RETRIES,
            rnr_retry: RETRIES,
            max_rd_atomic: link.reads_in_flight,
            ..Default::default()
        };
        let reliable = Mask::IBV_QP_TIMEOUT
            | Mask::IBV_QP_RETRY_CNT
            | Mask::IBV_QP_RNR_RETRY
            | Mask::IBV_QP_MAX_QP_RD_ATOMIC;
        let mask = if self.transport == Transport::Rc { reliable } else { Mask(0) };
        self.modify("ibv_modify_qp to RTS", attributes, Mask::IBV_QP_SQ_PSN | mask)
    }

    /// rdma_cm leaves a sender to wait 655 ms whenever no receive is posted.
    pub fn set_min_rnr_timer(&self) -> Result<()> {
        let attributes = ibv_qp_attr {
            qp_state: ibv_qp_state::IBV_QPS_RTS,
            min_rnr_timer: MIN_RNR_TIMER,
            ..Default::default()
        };
        self.modify("ibv_modify_qp in RTS", attributes, Mask::IBV_QP_MIN_RNR_TIMER)
    }

    /// Returns the path MTU in bytes, if the driver reports it.
    pub fn path_mtu(&self) -> Option<u32> {
        let (mut attributes, mut created_with) = (ibv_qp_attr::default(), ibv_qp_init_attr::default());
        let (verbs, mask) = (self.completions.device.verbs, Mask::IBV_QP_PATH_MTU.0 as i32);
        // SAFETY: the queue pair is alive and both structures are valid for writes.
        let status =
            unsafe { verbs.ibv_query_qp(self.pair.as_ptr(), &mut attributes, mask, &mut created_with) };
        (status == 0 && (1..=5).contains(&attributes.path_mtu)).then(|| 128 << attributes.path_mtu)
    }

    /// Posts the last `count` requests of the chain, with one doorbell.
    #[inline(always)]
    pub fn send(&self, chain: &SendChain, count: usize) -> Result<()> {
        self.prepare_post(chain, count).send()
    }

    #[inline(always)]
    pub fn prepare_post<'a>(&'a self, chain: &'a SendChain, count: usize) -> Post<'a> {
        Post::new(self.post_send, &self.pair, chain, count)
    }

    #[inline(always)]
    pub fn receive(&self, chain: &ReceiveChain, count: usize) -> Result<()> {
        // SAFETY: as for a send.
        check_status("ibv_post_recv", unsafe {
            (self.post_receive)(self.pair.as_ptr(), chain.last(count), &mut null_mut())
        })
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        match &self.id {
            Some(id) => id.destroy_queue_pair(),
            // SAFETY: destroyed once, before the queues that it uses.
            None => _ = unsafe { self.completions.device.verbs.ibv_destroy_qp(self.pair.as_ptr()) },
        }
    }
}

pub(crate) struct AddressHandle {
    handle: NonNull<ibv_ah>,
    device: Rc<Device>,
}

impl AddressHandle {
    pub fn new(device: &Rc<Device>, route: &Route) -> Result<Rc<Self>> {
        // SAFETY: the domain is alive and the attributes are initialised.
        let handle = unsafe { device.verbs.ibv_create_ah(device.domain.as_ptr(), &mut route.attributes()) };
        Ok(Rc::new(Self {
            handle: check_pointer(handle).map_err(map_call_error("ibv_create_ah"))?,
            device: device.clone(),
        }))
    }

    pub(super) fn pointer(&self) -> *mut ibv_ah {
        self.handle.as_ptr()
    }
}

impl Drop for AddressHandle {
    fn drop(&mut self) {
        // SAFETY: destroyed once. Its owner declares it after the queue pairs, so no request still uses it.
        unsafe { self.device.verbs.ibv_destroy_ah(self.handle.as_ptr()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_endpoints_route_by_gid_if_either_requires_it() {
        let link = Link {
            gid_index: None,
            pkey_index: 0,
            mtu: 4096,
            reads_in_flight: 1,
            service_level: 0,
            traffic_class: 0,
        };
        let uses_lid = Address { fallback_gid: [1; 16], ..Address::default() };
        let requires_gid = Address { gid: [2; 16], ..Address::default() };
        let gid_used = |local, peer| {
            let route = Route { port: 1, link: &link, local, peer, flow_label: 0 }.attributes();
            // SAFETY: both views of the union are plain bytes.
            (route.is_global == 1).then_some(unsafe { route.grh.dgid.raw })
        };
        assert_eq!(gid_used(&uses_lid, &uses_lid), None);
        assert_eq!(gid_used(&uses_lid, &requires_gid), Some([2; 16]));
        assert_eq!(gid_used(&requires_gid, &uses_lid), Some([1; 16]));
    }
}
