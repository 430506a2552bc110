//! Identifies an adapter's vendor and model from the available attributes.

use super::models::{self, CORNELIS, MELLANOX, MLX5_SHARED_VF};
use super::{Family, Guid, Protocol};

/// All fields are optional. Ids take precedence over names, which resellers and udev change.
#[derive(Clone, Copy, Debug, Default)]
pub struct IdentityHints<'a> {
    pub pci_vendor: Option<u32>,
    pub pci_device: Option<u32>,
    /// As reported by verbs: an OUI on some drivers, a PCI vendor id on others.
    pub vendor_id: Option<u32>,
    pub part_id: Option<u32>,
    /// The kernel driver, such as `mlx5_core`.
    pub driver: Option<&'a str>,
    /// The device name, such as `mlx5_0`.
    pub name: Option<&'a str>,
    /// `hca_type` in sysfs, such as `MT4099`.
    pub ca_type: Option<&'a str>,
    pub board_id: Option<&'a str>,
    pub firmware: Option<&'a str>,
    /// `node_desc` in sysfs.
    pub description: Option<&'a str>,
    pub node_guid: Option<Guid>,
    pub system_guid: Option<Guid>,
    /// 1 for InfiniBand and RoCE, 4 for iWARP, 5 or 6 for usNIC, 7 for EFA.
    pub node_type: Option<u8>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub vendor: Option<String>,
    /// For an unknown part, its ids: `15b3:6408`.
    pub model: Option<String>,
    pub protocol: Option<Protocol>,
    pub family: Option<Family>,
    pub virtual_function: bool,
}

pub fn identify(hints: &IdentityHints) -> Identity {
    let (vendor_id, part) = get_pci_ids(hints);
    let family = detect_software_family(hints)
        .or_else(|| hints.driver.and_then(Family::from_name))
        .or_else(|| models::get_family(vendor_id?, part))
        .or_else(|| get_qib_board(hints).map(|_| Family::Qib))
        .or_else(|| detect_family_by_name(hints, vendor_id));
    let by_ids = || Some(format!("{:04x}:{:04x}", vendor_id?, part?));
    Identity {
        vendor: detect_vendor(hints, family, vendor_id),
        model: family.and_then(|family| detect_model(hints, family, part)).map(str::to_owned).or_else(by_ids),
        protocol: detect_protocol(hints, family, part),
        family,
        virtual_function: family
            .zip(part)
            .is_some_and(|(family, part)| models::is_virtual_function(family, part)),
    }
}

/// Returns the PCI vendor id and the part id.
fn get_pci_ids(hints: &IdentityHints) -> (Option<u32>, Option<u32>) {
    let from_ca_type =
        hints.ca_type.and_then(|text| text.strip_prefix("MT")?.split(' ').next()?.parse().ok());
    let part = hints.pci_device.or(hints.part_id).or(from_ca_type);
    let vendor = [hints.pci_vendor, hints.vendor_id, from_ca_type.map(|_| MELLANOX)];
    (vendor.into_iter().flatten().find(|&id| id != 0).map(|id| models::get_pci_vendor(id, part)), part)
}

/// Checked first, because some kernels give a software device the PCI parent of the underlying NIC.
fn detect_software_family(hints: &IdentityHints) -> Option<Family> {
    let described = match hints.description {
        Some("rxe") => Some(Family::Rxe),
        Some("Software iWARP stack") => Some(Family::Siw),
        _ => None,
    };
    let by_id = hints.vendor_id.and_then(|id| models::get_family(id, None));
    let candidates = [described, by_id, hints.name.and_then(Family::from_name)];
    candidates.into_iter().flatten().find(|family| matches!(family, Family::Rxe | Family::Siw))
}

/// The name is ignored if `vendor_id` belongs to another vendor.
fn detect_family_by_name(hints: &IdentityHints, vendor_id: Option<u32>) -> Option<Family> {
    let family = [hints.name, hints.ca_type].into_iter().flatten().find_map(Family::from_name)?;
    (vendor_id != Some(MELLANOX) || family.vendor() == "Mellanox").then_some(family)
}

fn detect_vendor(hints: &IdentityHints, family: Option<Family>, vendor_id: Option<u32>) -> Option<String> {
    let known = match (family, vendor_id) {
        (Some(Family::Hfi1), Some(CORNELIS)) => Some("Cornelis"),
        (Some(family), _) => Some(family.vendor()),
        (None, Some(MELLANOX)) => Some("Mellanox"),
        (None, Some(id)) => return Some(format!("{id:#06x}")),
        // A hypervisor replaces the node GUID of a virtual function, and leaves the system's.
        (None, None) => [hints.system_guid, hints.node_guid]
            .into_iter()
            .flatten()
            .find_map(|guid| models::get_vendor_by_oui((guid.0 >> 40) as u32)),
    };
    known.map(str::to_owned)
}

fn detect_model<'a>(hints: &IdentityHints<'a>, family: Family, part: Option<u32>) -> Option<&'a str> {
    let by_part = || models::get_model(family, part?);
    match family {
        Family::Qib => get_qib_board(hints).or_else(by_part),
        Family::Mlx5 if part.is_none_or(|part| part == MLX5_SHARED_VF) => {
            models::get_mlx5_model_by_firmware(hints.firmware?)
        }
        Family::Hfi1 if part.is_none() => Some("Omni-Path"),
        Family::Irdma if is_i40iw(hints) => Some("X722"),
        _ => models::get_only_model(family).or_else(by_part),
    }
}

fn get_qib_board<'a>(hints: &IdentityHints<'a>) -> Option<&'a str> {
    let mut names = [hints.ca_type, hints.board_id].into_iter().flatten();
    names.find_map(|name| name.strip_prefix("InfiniPath_")).filter(|board| !board.is_empty())
}

fn is_i40iw(hints: &IdentityHints) -> bool {
    [hints.name, hints.driver].into_iter().flatten().any(|name| name.starts_with("i40"))
}

fn detect_protocol(hints: &IdentityHints, family: Option<Family>, part: Option<u32>) -> Option<Protocol> {
    let is_x722 = family == Some(Family::Irdma)
        && (is_i40iw(hints) || part.and_then(|part| models::get_model(Family::Irdma, part)) == Some("X722"));
    match hints.node_type {
        Some(4) => Some(Protocol::Iwarp),
        Some(5 | 6) => Some(Protocol::Usnic),
        Some(7) => Some(Protocol::Efa),
        Some(1) => family.and_then(Family::protocol).or(Some(Protocol::InfiniBand)),
        _ if is_x722 || hints.name.is_some_and(|name| name.starts_with("iwp")) => Some(Protocol::Iwarp),
        _ => family.and_then(Family::protocol),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(hints: IdentityHints) -> String {
        let identity = identify(&hints);
        [identity.vendor, identity.model].map(|name| name.unwrap_or("?".into())).join(" / ")
    }

    fn verbs(vendor_id: u32, part_id: u32) -> IdentityHints<'static> {
        IdentityHints { vendor_id: Some(vendor_id), part_id: Some(part_id), ..IdentityHints::default() }
    }

    fn pci(vendor: u32, device: u32) -> IdentityHints<'static> {
        IdentityHints { pci_vendor: Some(vendor), pci_device: Some(device), ..IdentityHints::default() }
    }

    #[test]
    fn a_resellers_card_is_still_mellanox() {
        assert_eq!(named(verbs(0x05ad, 26428)), "Mellanox / ConnectX-2");
        assert_eq!(named(pci(0x1867, 0x5a44)), "Mellanox / InfiniHost");
    }

    #[test]
    fn the_part_tells_apart_families_that_share_a_vendor_id() {
        assert_eq!(named(verbs(0x1175, 0x7322)), "QLogic / QLE7340");
        assert_eq!(named(verbs(0x1175, 0x24f0)), "Intel / Omni-Path 100");
        assert_eq!(named(pci(0x1077, 0x8070)), "Marvell / QL41000");
        assert_eq!(named(pci(0x8086, 0x1593)), "Intel / E810");
        assert_eq!(identify(&pci(0x8086, 0x24f0)).protocol, Some(Protocol::OmniPath));
        assert_eq!(identify(&pci(0x8086, 0x37d0)).protocol, Some(Protocol::Iwarp));
    }

    #[test]
    fn a_virtual_function_has_the_model_of_its_card() {
        let hints = IdentityHints { firmware: Some("28.41.1000"), ..pci(0x15b3, 0x101e) };
        assert_eq!(named(hints), "Mellanox / ConnectX-7");
        assert!(identify(&hints).virtual_function);
    }

    #[test]
    fn an_unknown_adapter_is_shown_by_its_ids() {
        assert_eq!(named(pci(0xabcd, 0x12)), "0xabcd / abcd:0012");
        assert_eq!(named(verbs(0x02c9, 0x7777)), "Mellanox / 15b3:7777");
        assert_eq!(named(IdentityHints::default()), "? / ?");
    }

    #[test]
    fn names_and_guids_serve_when_there_are_no_ids() {
        let device = |name| IdentityHints { name: Some(name), ..IdentityHints::default() };
        assert_eq!(named(device("efa_0")), "Amazon / EFA");
        assert_eq!(named(device("mlx4")), "Mellanox / ?");
        assert_eq!(named(device("manager")), "? / ?");
        assert_eq!(
            named(IdentityHints { ca_type: Some("MT4124"), ..device("ibp3s0") }),
            "Mellanox / ConnectX-6"
        );
        assert_eq!(
            named(IdentityHints { ca_type: Some("InfiniPath_QLE7342"), ..device("x") }),
            "QLogic / QLE7342"
        );
        assert_eq!(
            named(IdentityHints { node_guid: Some(Guid(0x020a_f7ff_fe00_0001)), ..device("x") }),
            "Broadcom / ?"
        );
    }

    #[test]
    fn a_software_device_is_not_the_card_under_it() {
        let hints =
            IdentityHints { description: Some("rxe"), driver: Some("mlx5_core"), ..pci(0x15b3, 0x1017) };
        assert_eq!(named(hints), "software / Soft-RoCE");
        assert_eq!(named(IdentityHints { name: Some("rxe0"), ..verbs(0, 0) }), "software / Soft-RoCE");
    }
}
