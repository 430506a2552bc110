//! Adds what only libibverbs knows to a host that was read from its files.

use fabscope_kernels::{DeviceLimits, DeviceReport, Failure};

use crate::model::{Adapter, Host, IdentityHints, Memlock, VerbsAccess, identify};

pub(crate) fn add_verbs_facts(host: &mut Host, reports: Result<Vec<DeviceReport>, Failure>) {
    for adapter in &mut host.adapters {
        let report =
            reports.as_ref().map(|reports| reports.iter().find(|report| report.name == adapter.name));
        adapter.verbs = Some(match report.map(|report| report.map(|report| &report.limits)) {
            Err(failure) => VerbsAccess::NoLibrary { reason: failure.to_string() },
            Ok(None) => VerbsAccess::NotListed,
            Ok(Some(Err(errno))) => VerbsAccess::OpenFailed { errno: *errno },
            Ok(Some(Ok(limits))) => {
                add_limits(adapter, limits);
                VerbsAccess::Opened
            }
        });
    }
}

/// Whether a limit binds depends on namespaces and sandboxes, so one that a registration gets past does not count.
pub(crate) fn confirm_memlock(host: &mut Host, can_register: impl Fn(&str, usize) -> bool) {
    const MAX_TRIED: u64 = 64 << 20;
    let Some(Memlock::Bytes(limit @ ..=MAX_TRIED)) = host.memlock else { return };
    if host.fastest_port().is_some_and(|(adapter, _)| can_register(&adapter.name, limit as usize + (1 << 20)))
    {
        (host.memlock, host.memlock_soft) = (Some(Memlock::Unlimited), None);
    }
}

fn add_limits(adapter: &mut Adapter, limits: &DeviceLimits) {
    adapter.capabilities = Some(limits.capabilities.clone());
    for report in &limits.ports {
        if let Some(port) = adapter.ports.iter_mut().find(|port| port.port == report.port) {
            (port.active_mtu, port.max_mtu) = (report.active_mtu, report.max_mtu);
            port.max_message_bytes = Some(report.max_message_bytes).filter(|&bytes| bytes > 0);
            port.adaptive_service_levels = report.adaptive_service_levels;
        }
    }
    // An adapter that is not on PCI has no other ids than these.
    if adapter.model.is_none() {
        let identity = identify(&IdentityHints {
            vendor_id: Some(limits.vendor_id),
            part_id: Some(limits.part_id),
            name: Some(&adapter.name),
            firmware: Some(&limits.firmware),
            ..IdentityHints::default()
        });
        adapter.model = identity.model;
        adapter.vendor = adapter.vendor.take().or(identity.vendor);
        adapter.family = adapter.family.or(identity.family);
        adapter.protocol = adapter.protocol.or(identity.protocol);
    }
}
