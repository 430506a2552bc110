//! Generates tables of the functions that are looked up in libibverbs and librdmacm at first use.
//! Linking to either would keep the binary from starting on a machine without them.

use std::error::Error;
use std::path::PathBuf;

const VERBS: &str = "ibv_(get_device_list|free_device_list|get_device_name|open_device|close_device\
    |query_(device|port|gid|qp)|(alloc|dealloc)_pd|reg_mr|reg_mr_iova2|reg_dmabuf_mr|dereg_mr\
    |(create|destroy)_(cq|srq|qp|ah)|modify_qp|(get|ack)_async_event)";

const CM: &str = "rdma_((get|free)_devices|(create|destroy)_(event_channel|id|qp)|bind_addr|listen\
    |get_src_port|resolve_(addr|route)|connect|accept|reject|disconnect|(get|ack)_cm_event|set_option)";

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    let table = |header: &str, name: &str, functions: &str| {
        bindgen::builder()
            .header_contents("table.h", &format!("#include <{header}>"))
            .dynamic_library_name(name)
            .allowlist_function(functions)
            .wrap_unsafe_ops(true)
            .generate_comments(false)
    };
    let missing = |error| format!("{error}; install libibverbs-dev and librdmacm-dev, or rdma-core-devel");
    // Headers before rdma-core 34 lack this call, and a binary that was built with them may run on a newer library.
    let dma_buf = "#include <infiniband/verbs.h>\n\
        struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int);";
    table("infiniband/verbs.h", "Verbs", VERBS)
        .header_contents("dma_buf.h", dma_buf)
        .allowlist_recursively(false)
        .generate()
        .map_err(missing)?
        .write_to_file(out.join("verbs.rs"))?;
    table("rdma/rdma_cma.h", "Cm", CM)
        .opaque_type("ibv_.*")
        .allowlist_item("RDMA_OPTION_.*")
        .derive_default(true)
        .derive_debug(false)
        .prepend_enum_name(false)
        .generate()
        .map_err(missing)?
        .write_to_file(out.join("cm.rs"))?;
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
