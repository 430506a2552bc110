//! What slows a card whose links are whole: the IOMMU, errors on PCIe, and heat.

use std::collections::HashMap;

use super::{Rule, rule};
use crate::checks::builder::Notes;
use crate::checks::fleet::Fleet;
use crate::checks::link::gbps;
use crate::checks::needs::Need;
use crate::checks::traffic;
use crate::model::FindingId;
use crate::model::Severity::{Info, Warning};

pub(super) const RULES: &[Rule] = &[
    rule(FindingId::IommuTranslating, &[], iommu_translating),
    rule(FindingId::PcieErrors, &[Need::PcieErrors], pcie_errors),
    rule(FindingId::AdapterThrottled, &[], adapter_throttled),
];

fn iommu_translating<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for link in fleet.cards().filter(|link| !link.host.system.virtual_machine) {
        if let Some(mode) = link.adapter.iommu.as_ref().filter(|mode| mode.starts_with("DMA")) {
            notes
                .add(Info, link.card(), "the IOMMU translates every transfer")
                .saw(mode, link.adapter_file("device/iommu_group/type"), "identity")
                .remark("This can cost bandwidth and message rate, and break GPUDirect.")
                .fix(
                    "Boot with `iommu=pt`, or on Arm hosts such as Grace with `iommu.passthrough=1`, \
                     if the site's security policy allows it.",
                );
        }
    }
}

fn pcie_errors<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for link in fleet.cards() {
        for (file, before) in &link.adapter.counters {
            let after = link.adapter.counters_after.get(file);
            if let Some(rise) = after.and_then(|after| after.checked_sub(*before)).filter(|&rise| rise > 0) {
                notes
                    .add(Warning, link.card(), "PCIe errors are occurring")
                    .saw(format!("{rise} more"), link.adapter_file(&format!("device/{file}")), "no change")
                    .fix(
                        "Reseat the card and its riser. If that does not help, update \
                         the BIOS and the adapter's firmware.",
                    );
            }
        }
    }
}

/// An inference from what is left over, so it explains a slow host and raises no alarm of its own.
fn adapter_throttled<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    if fleet.members.len() < 3 {
        return;
    }
    let bandwidths = traffic::bandwidths(fleet.run);
    let measured = || fleet.links().filter_map(|link| Some((link, bandwidths.get(link)?)));
    let fillers: HashMap<_, _> = measured()
        .filter(|(_, seen)| seen.best_share > 0.6)
        .map(|(link, seen)| (link.class(), (link, seen)))
        .collect();
    for (link, seen) in measured().filter(|(_, seen)| seen.best_share < 0.3 && seen.partners.len() > 1) {
        let has_errors = super::counters::has_trouble(link);
        if let Some((twin, usual)) = fillers.get(&link.class()).filter(|_| !has_errors) {
            let best = format!("at best {} with {} partners", gbps(seen.best_gbps), seen.partners.len());
            notes
                .add(
                    Info,
                    link,
                    "bandwidth is a fraction of what link and slot allow, with no errors counted",
                )
                .saw(
                    best,
                    "the measurements",
                    format!("about {}, as on {}", gbps(usual.best_gbps), twin.host.name),
                )
                .fix(
                    "Look for heat or power warnings with `dmesg | grep -iE \
                     'temperature|power'`, check cooling, and power the host fully off once.",
                );
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::checks::testing::*;

    #[test]
    fn a_translating_iommu_is_worth_knowing() {
        let iommu = |mode: &'static str| move |adapter: &mut Adapter| adapter.iommu = Some(mode.into());
        infiniband(2)
            .adapters(iommu("identity"))
            .adapter(2, iommu("DMA-FQ"))
            .finds(["info iommu-translating n2"])
            .says("iommu.passthrough=1");
    }

    #[test]
    fn only_new_pcie_errors_count() {
        let errors = |after| {
            move |adapter: &mut Adapter| {
                adapter.counters.insert("aer_dev_correctable".into(), 3);
                adapter.counters_after.insert("aer_dev_correctable".into(), after);
            }
        };
        infiniband(2).adapters(errors(3)).adapter(2, errors(90)).finds(["warning pcie-errors n2"]);
    }

    #[test]
    fn an_adapter_is_throttled_if_it_alone_is_slow_with_everyone() {
        let slow_n2 = || infiniband(3).bandwidth(1, 2, 9.0).bandwidth(2, 3, 9.0);
        slow_n2().bandwidth(1, 3, 50.0).finds(["info adapter-throttled n2"]);
        slow_n2().bandwidth(1, 3, 9.0).finds([]);
    }
}
