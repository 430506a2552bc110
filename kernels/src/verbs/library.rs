//! libibverbs and librdmacm, each loaded at its first use.

use std::sync::LazyLock;

use crate::failure::{Failure, FailureKind, Result};

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, dead_code)]
mod verbs_table {
    use ibverbs_sys::*;
    include!(concat!(env!("OUT_DIR"), "/verbs.rs"));
}

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, dead_code, nonstandard_style)]
pub(super) mod cm_table {
    include!(concat!(env!("OUT_DIR"), "/cm.rs"));
}

pub(super) use cm_table::Cm;
pub(super) use verbs_table::Verbs;

/// Calling an absent entry would panic, so a table is refused unless it has all of these.
macro_rules! load {
    ($table:ty, $file:literal, [$($function:ident),+]) => {{
        // SAFETY: the library's initialisers have no preconditions, and the table is made from its own header.
        let table = unsafe { <$table>::new($file) }.map_err(|error| error.to_string());
        table
            .and_then(|table| {
                $(table.$function.as_ref().map_err(|error| error.to_string())?;)+
                Ok(table)
            })
            .map_err(|reason| Failure::new(FailureKind::Unsupported, format!("cannot load {}: {reason}", $file)))
    }};
}

pub(super) fn verbs() -> Result<&'static Verbs> {
    #[rustfmt::skip]
    static TABLE: LazyLock<Result<Verbs>> = LazyLock::new(|| load!(Verbs, "libibverbs.so.1", [
        ibv_get_device_list, ibv_free_device_list, ibv_get_device_name, ibv_open_device, ibv_close_device,
        ibv_query_device, ibv_query_port, ibv_query_gid, ibv_query_qp, ibv_alloc_pd, ibv_dealloc_pd, ibv_reg_mr,
        ibv_dereg_mr, ibv_create_cq, ibv_destroy_cq, ibv_create_srq, ibv_destroy_srq, ibv_create_qp,
        ibv_destroy_qp, ibv_create_ah, ibv_destroy_ah, ibv_modify_qp, ibv_get_async_event, ibv_ack_async_event
    ]));
    TABLE.as_ref().map_err(Clone::clone)
}

pub(super) fn cm() -> Result<&'static Cm> {
    #[rustfmt::skip]
    static TABLE: LazyLock<Result<Cm>> = LazyLock::new(|| load!(Cm, "librdmacm.so.1", [
        rdma_get_devices, rdma_free_devices, rdma_create_event_channel, rdma_destroy_event_channel,
        rdma_create_id, rdma_destroy_id, rdma_create_qp, rdma_destroy_qp, rdma_bind_addr, rdma_listen,
        rdma_get_src_port, rdma_resolve_addr, rdma_resolve_route, rdma_connect, rdma_accept, rdma_reject,
        rdma_disconnect, rdma_get_cm_event, rdma_ack_cm_event, rdma_set_option
    ]));
    TABLE.as_ref().map_err(Clone::clone)
}
