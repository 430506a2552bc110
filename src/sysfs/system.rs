//! The kernel, its modules, the CPUs and the PCI bus.

use std::collections::BTreeSet;

use super::Tree;
use super::files::{Folder, field};
use crate::model::{BareFunction, Family, IdentityHints, System, identify};

pub(super) fn read(tree: &Tree) -> System {
    let cpus = tree.sys.join("devices/system/cpu");
    let mut scaled = cpus.names();
    scaled.retain(|name| name.strip_prefix("cpu").is_some_and(|number| number.parse::<u16>().is_ok()));
    let scaling =
        |file: &'static str| scaled.iter().filter_map(|cpu| cpus.join(cpu).join("cpufreq").text(file)).fuse();
    let kernel = tree.root.text("proc/sys/kernel/osrelease");
    let memory_kib =
        tree.root.text("proc/meminfo").and_then(|text| field(&text, "MemTotal")?.parse::<u64>().ok());
    System {
        from_sysfs: true,
        libibverbs: libibverbs(&tree.root),
        virtual_machine: is_virtual_machine(tree),
        governors: scaling("scaling_governor").collect::<BTreeSet<_>>().into_iter().collect(),
        scaling_driver: scaling("scaling_driver").next(),
        idle_exit_us: deepest_idle_state(tree).map(|(_, exit_us)| exit_us),
        memory_bytes: memory_kib.and_then(|kib| kib.checked_mul(1024)),
        mlx4_registrable_bytes: mlx4_registrable_bytes(tree),
        bare_functions: bare_functions(tree),
        gpudirect: gpudirect(tree, kernel.as_deref()),
        kernel,
        ..System::default()
    }
}

fn libibverbs(root: &Folder) -> Option<String> {
    let multiarch = ["x86_64", "aarch64", "powerpc64le"].map(|arch| format!("usr/lib/{arch}-linux-gnu"));
    let mut folders = ["usr/lib64", "usr/lib"].into_iter().chain(multiarch.iter().map(String::as_str));
    let file = folders.find_map(|folder| root.join(folder).link_name("libibverbs.so.1"))?;
    Some(file.strip_prefix("libibverbs.so.")?.to_owned())
}

/// By the firmware's tables, since `/proc/cpuinfo` takes long on a large host.
fn is_virtual_machine(tree: &Tree) -> bool {
    const SIGNS: [&str; 8] = [
        "QEMU",
        "KVM",
        "VMware",
        "Xen",
        "Virtual Machine",
        "OpenStack",
        "Google Compute Engine",
        "VirtualBox",
    ];
    let names = ["sys_vendor", "product_name"].map(|file| tree.class.join("dmi/id").text(file));
    tree.sys.has("hypervisor/type")
        || names.iter().flatten().any(|name| SIGNS.iter().any(|sign| name.contains(sign)))
}

/// Of the first core, with its exit latency in microseconds.
pub(super) fn deepest_idle_state(tree: &Tree) -> Option<(Folder, u32)> {
    let idle = tree.sys.join("devices/system/cpu/cpu0/cpuidle");
    let enabled = idle
        .names()
        .into_iter()
        .map(|name| idle.join(name))
        .filter(|state| state.parsed("disable") == Some(0));
    enabled
        .filter_map(|state| state.parsed("latency").map(|exit_us| (state, exit_us)))
        .max_by_key(|(_, exit_us)| *exit_us)
}

fn mlx4_registrable_bytes(tree: &Tree) -> Option<u64> {
    let parameters = tree.sys.join("module/mlx4_core/parameters");
    // At 0 the driver sizes the table itself.
    let segments = parameters.parsed::<u8>("log_num_mtt").filter(|&log| log > 0)?;
    let pages =
        1u64.checked_shl(u32::from(segments) + u32::from(parameters.parsed::<u8>("log_mtts_per_seg")?))?;
    pages.checked_mul(if tree.is_live { rustix::param::page_size() as u64 } else { 4096 })
}

fn bare_functions(tree: &Tree) -> Vec<BareFunction> {
    let bus = tree.sys.join("bus/pci/devices");
    let bare = |pci_address: String| {
        let function = bus.join(&pci_address);
        // Ethernet cards are left out, since many run with RDMA off on purpose.
        let is_fabric = match function.hex::<u32>("class")? >> 8 {
            0x0207 | 0x0208 | 0x0c06 => true,
            0x0280 => function.hex("vendor") == Some(0x15b3u32),
            _ => false,
        };
        let is_for_guests = || {
            function.has("physfn")
                || function
                    .link_name("driver")
                    .is_some_and(|name| name.contains("vfio") || name == "pci-stub")
        };
        if !is_fabric || function.has("infiniband") || is_for_guests() {
            return None;
        }
        let clues = IdentityHints {
            pci_vendor: function.hex("vendor"),
            pci_device: function.hex("device"),
            ..IdentityHints::default()
        };
        let identity = identify(&clues);
        Some(BareFunction {
            pci_address,
            model: identity.model,
            module: identity.family.and_then(module).map(str::to_owned),
        })
    };
    bus.names().into_iter().filter_map(bare).collect()
}

fn module(family: Family) -> Option<&'static str> {
    match family {
        Family::Mthca => Some("ib_mthca"),
        Family::Mlx4 => Some("mlx4_ib"),
        Family::Mlx5 => Some("mlx5_ib"),
        Family::Qib => Some("ib_qib"),
        Family::Hfi1 => Some("hfi1"),
        _ => None,
    }
}

fn gpudirect(tree: &Tree, kernel: Option<&str>) -> Option<bool> {
    let driver = tree.root.text("proc/driver/nvidia/version")?;
    let mut numbers = kernel?.split(['.', '-']).map(|number| number.parse::<u32>().unwrap_or(0));
    // The open driver needs no module where RDMA can register a DMA-BUF, as it can since Linux 5.12.
    let has_dma_buf = driver.contains("Open Kernel Module") && (numbers.next()?, numbers.next()?) >= (5, 12);
    Some(has_dma_buf || tree.sys.has("module/nvidia_peermem") || tree.sys.has("module/nv_peer_mem"))
}
