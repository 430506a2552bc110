//! Firmware and software that differ among like hosts.

use std::hash::Hash;

use super::{Rule, rule};
use crate::base::groups::{commonest, distinct, grouped};
use crate::base::text::shell_word;
use crate::checks::builder::Notes;
use crate::checks::fleet::Fleet;
use crate::checks::link::{Link, source};
use crate::checks::needs::Need;
use crate::checks::outliers::as_on;
use crate::model::Severity::Warning;
use crate::model::{Family, FindingId};

pub(super) const RULES: &[Rule] = &[
    rule(FindingId::FirmwareSkew, &[Need::Peer, Need::Firmware], firmware_skew),
    rule(FindingId::SoftwareStackSkew, &[Need::Peer, Need::Kernel], software_stack_skew),
];

struct Skew<'a> {
    link: Link<'a>,
    seen: &'a str,
    usual: &'a str,
    as_usual: String,
}

/// The ports whose version is not the commonest among their like, by its first `fields` numbers.
fn skewed<'a, K: Hash + Eq + Clone>(
    links: impl Iterator<Item = Link<'a>>,
    like: impl Fn(Link<'a>) -> K,
    version: impl Fn(Link<'a>) -> Option<&'a str>,
    fields: usize,
) -> Vec<Skew<'a>> {
    let versions = links.filter_map(|link| {
        let text = version(link)?;
        let numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|field| field.parse::<u64>().ok());
        let numbers: Vec<_> = numbers.take(fields).collect();
        // Adapters with no firmware report zeros.
        numbers.iter().any(|&number| number != 0).then_some((link, text, numbers))
    });
    let mut skewed = Vec::new();
    for (_, group) in grouped(versions, |(link, ..)| like(*link)) {
        let Some((norm, _)) = commonest(group.iter().map(|(.., numbers)| numbers)) else { continue };
        let (usual, odd): (Vec<_>, Vec<_>) = group.iter().partition(|(.., numbers)| numbers == norm);
        let hosts = distinct(usual.iter().map(|(link, ..)| &link.host.name));
        let as_usual = as_on(hosts[0], hosts.len());
        skewed.extend(odd.iter().map(|&&(link, seen, _)| Skew {
            link,
            seen,
            usual: usual[0].1,
            as_usual: as_usual.clone(),
        }));
    }
    skewed
}

fn firmware_skew<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    let cards = fleet.cards().filter(|link| link.is_hardware() && link.adapter.model.is_some());
    let like = |link: Link<'a>| (link.model(), &link.adapter.board_id);
    for Skew { link, seen, usual, as_usual } in
        skewed(cards, like, |link| link.adapter.firmware.as_deref(), usize::MAX)
    {
        let look = match (link.adapter.family, &link.adapter.pci_address) {
            (Some(Family::Mlx4 | Family::Mlx5 | Family::Mthca), Some(address)) => {
                format!(" `mstflint -d {} query` names the image.", shell_word(address))
            }
            _ => String::new(),
        };
        notes
            .add(
                Warning,
                link.card(),
                format!("the {} has firmware {seen} where like cards have {usual}", link.model()),
            )
            .saw(seen, link.adapter_file("fw_ver"), format!("{usual}, {as_usual}"))
            .remark("A difference in firmware is a lead, not a proven cause.")
            .fix(format!("Bring these adapters to one release, then reset them.{look}"));
    }
}

fn software_stack_skew<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    let kernels = skewed(fleet.mains(), |_| (), |link| link.host.system.kernel.as_deref(), 2);
    // The third number of libibverbs' version is rdma-core's release.
    let libraries = skewed(fleet.mains(), |_| (), |link| link.host.system.libibverbs.as_deref(), 3);
    let drivers =
        skewed(fleet.mains(), |link| link.adapter.family, |link| link.adapter.driver_version.as_deref(), 2);
    for (part, file, skews) in [
        ("the kernel", "/proc/sys/kernel/osrelease", kernels),
        ("libibverbs", "the file name of libibverbs.so.1", libraries),
        ("the driver", "its module's version in /sys", drivers),
    ] {
        for Skew { link, seen, usual, as_usual } in skews {
            notes
                .add(Warning, link.host, format!("{part} is {seen} where others have {usual}"))
                .saw(seen, source(link.host, file), format!("{usual}, {as_usual}"))
                .fix("Boot all hosts from one image.");
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::checks::testing::*;

    fn firmware(version: &'static str) -> impl Fn(&mut Adapter) {
        move |adapter| adapter.firmware = Some(version.into())
    }

    #[test]
    fn the_rarer_firmware_is_odd_and_in_a_tie_the_older() {
        infiniband(3).adapter(2, firmware("2.43.7010")).finds(["warning firmware-skew n2"]);
        infiniband(2).adapter(2, firmware("2.9.1000")).finds(["warning firmware-skew n2"]);
        infiniband(3).adapter(2, firmware("2.042.5000")).finds([]);
    }

    #[test]
    fn other_boards_and_models_have_other_firmware() {
        let other = || infiniband(3).adapter(2, firmware("2.9.1000"));
        other().adapter(2, |adapter| adapter.board_id = Some("HP_0280210019".into())).finds([]);
        other().adapter(2, model(0x15b3, 0x1007)).finds(["info vendor-mix n[1-3]"]);
    }

    #[test]
    fn software_may_differ_by_a_patch_level() {
        let kernel = |release: &'static str| move |host: &mut Host| host.system.kernel = Some(release.into());
        let library =
            |version: &'static str| move |host: &mut Host| host.system.libibverbs = Some(version.into());
        let hosts = || infiniband(3).hosts(kernel("6.1.0-18-amd64")).hosts(library("1.14.44.0"));
        hosts().host(2, kernel("5.10.0-9-amd64")).finds(["warning software-stack-skew n2"]);
        hosts().host(2, library("1.14.39.0")).finds(["warning software-stack-skew n2"]);
        hosts().host(2, kernel("6.1.0-21-amd64")).host(3, library("1.14.44.2")).finds([]);
    }
}
