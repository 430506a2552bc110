//! Maps vendor and part ids to chips.

use super::Family;

pub(super) const MELLANOX: u32 = 0x15b3;
pub(super) const CORNELIS: u32 = 0x434e;
const QLOGIC: u32 = 0x1077;
const INTEL: u32 = 0x8086;

/// Mellanox's own, and those that resellers put in its firmware.
const MELLANOX_OUIS: [u32; 31] = [
    0x0002c9, 0x00258b, 0x043f72, 0x08c0eb, 0x0c42a1, 0x1070fd, 0x1c34da, 0x248a07, 0x506b4b, 0x58a2e1,
    0x7cfe90, 0x900a84, 0x946dae, 0x98039b, 0x9c0591, 0x9c63c0, 0xa088c2, 0xb83fd2, 0xb8599f, 0xb8cef6,
    0xe41d2d, 0xe8ebd3, 0xec0d9a, 0xf45214, 0x0005ad, 0x00066a, 0x0008f1, 0x001708, 0x0003ba, 0x00119f,
    0x001867,
];

/// Returns the PCI vendor id for the verbs vendor `id`, which is an OUI on some drivers.
pub(super) fn get_pci_vendor(id: u32, part: Option<u32>) -> u32 {
    match id {
        _ if MELLANOX_OUIS.contains(&id) => MELLANOX,
        0x1175 if matches!(part, Some(0x24f0 | 0x24f1)) => INTEL,
        0x1175 | 0x1fc1 => QLOGIC,
        0xd0066a => CORNELIS,
        _ => id,
    }
}

/// Returns the vendor that registered `oui`, the first three bytes of a GUID.
pub(super) fn get_vendor_by_oui(oui: u32) -> Option<&'static str> {
    // A GUID made from a MAC address has this bit inverted.
    [oui, oui ^ 0x02_0000].into_iter().find_map(|oui| match oui {
        _ if MELLANOX_OUIS.contains(&oui) => Some("Mellanox"),
        0x001175 => Some("QLogic"),
        0xd0066a => Some("Cornelis"),
        0x000e1e | 0x001b32 | 0x0024ff | 0x00c0dd | 0x00e08b | 0xf4e9d4 => Some("Marvell"),
        0x005076 | 0x000255 => Some("IBM"),
        0x000743 => Some("Chelsio"),
        0x001018 | 0x000af7 => Some("Broadcom"),
        0x00aecd | 0x049081 => Some("AMD"),
        0x0090fa => Some("Emulex"),
        _ => None,
    })
}

/// Returns the family of `part`, or the only family of `vendor`.
pub(super) fn get_family(vendor: u32, part: Option<u32>) -> Option<Family> {
    Some(match (vendor, part) {
        (MELLANOX, Some(0x5a44 | 0x5e8c | 0x6274 | 0x6278 | 0x6282)) => Family::Mthca,
        (MELLANOX, Some(0x1002..=0x1010 | 0x6340..=0x6372 | 0x6732..=0x6778)) => Family::Mlx4,
        (MELLANOX, Some(0x1011..=0x10ff | 0xa2d2..=0xa2ff)) => Family::Mlx5,
        (QLOGIC, Some(0x000d | 0x0010 | 0x7220 | 0x7322)) => Family::Qib,
        (QLOGIC, Some(_)) => Family::Qedr,
        (INTEL, Some(0x24f0 | 0x24f1)) | (CORNELIS, _) => Family::Hfi1,
        (INTEL, _) => Family::Irdma,
        (0x14e4, _) => Family::BnxtRe,
        (0x1425, _) => Family::Cxgb4,
        (0x1d0f, _) => Family::Efa,
        (0x5076, _) => Family::Ehca,
        (0x19e5, _) => Family::Hns,
        (0x1ded, _) => Family::Erdma,
        (0x1414, _) => Family::Mana,
        (0x1dd8, _) => Family::Ionic,
        (0x10df, _) => Family::Ocrdma,
        (0x1137, _) => Family::Usnic,
        (0x15ad, _) => Family::Pvrdma,
        (0xffffff, _) => Family::Rxe,
        (0x626d74, _) => Family::Siw,
        _ => return None,
    })
}

/// A virtual function has the model of its physical function, so that both are in one class.
pub(super) fn get_model(family: Family, part: u32) -> Option<&'static str> {
    Some(match (family, part) {
        (Family::Mthca, 0x5a44) => "InfiniHost",
        (Family::Mthca, 0x6278 | 0x6282) => "InfiniHost III Ex",
        (Family::Mthca, 0x5e8c | 0x6274) => "InfiniHost III Lx",
        (Family::Mlx4, 0x6340 | 0x634a | 0x6354) => "ConnectX",
        (Family::Mlx4, 0x6368 | 0x6372) => "ConnectX EN",
        (Family::Mlx4, 0x6732 | 0x673c | 0x6746 | 0x6778 | 0x1002) => "ConnectX-2",
        (Family::Mlx4, 0x6750 | 0x675a | 0x6764 | 0x676e) => "ConnectX-2 EN",
        (Family::Mlx4, 0x1003 | 0x1004) => "ConnectX-3",
        (Family::Mlx4, 0x1007) => "ConnectX-3 Pro",
        (Family::Mlx5, 0x1011 | 0x1012) => "Connect-IB",
        (Family::Mlx5, 0x1013 | 0x1014) => "ConnectX-4",
        (Family::Mlx5, 0x1015 | 0x1016) => "ConnectX-4 Lx",
        (Family::Mlx5, 0x1017 | 0x1018) => "ConnectX-5",
        (Family::Mlx5, 0x1019 | 0x101a) => "ConnectX-5 Ex",
        (Family::Mlx5, 0x101b | 0x101c) => "ConnectX-6",
        (Family::Mlx5, 0x101d) => "ConnectX-6 Dx",
        (Family::Mlx5, 0x101f) => "ConnectX-6 Lx",
        (Family::Mlx5, 0x1021) => "ConnectX-7",
        (Family::Mlx5, 0x1023) => "ConnectX-8",
        (Family::Mlx5, 0x1025) => "ConnectX-9",
        (Family::Mlx5, 0x1027) => "ConnectX-10",
        (Family::Mlx5, 0xa2d2 | 0xa2d3) => "BlueField",
        (Family::Mlx5, 0xa2d6) => "BlueField-2",
        (Family::Mlx5, 0xa2d9) => "BlueField-3 Lx",
        (Family::Mlx5, 0xa2dc) => "BlueField-3",
        (Family::Mlx5, 0xa2df) => "BlueField-4",
        (Family::Qib, 0x000d) => "QHT7140",
        (Family::Qib, 0x0010) => "QLE7140",
        (Family::Qib, 0x7220) => "QLE7240",
        (Family::Qib, 0x7322) => "QLE7340",
        (Family::Hfi1, 0x24f0 | 0x24f1) => "Omni-Path 100",
        (Family::Hfi1, 1) => "CN5000",
        (Family::Hfi1, 2) => "CN6000",
        (Family::Irdma, 0x37cc..=0x37d4) => "X722",
        (Family::Irdma, 0x1591..=0x1593 | 0x1599..=0x159b) => "E810",
        (Family::Irdma, 0x1890..=0x189a) => "E822",
        (Family::Irdma, 0x124c..=0x124f | 0x151d | 0x188a..=0x188e) => "E823",
        (Family::Irdma, 0x12d1..=0x12de) => "E830",
        (Family::Irdma, 0x1248..=0x124a | 0x1261..=0x1267) => "E835",
        (Family::Irdma, 0x1889) => "Adaptive VF",
        (Family::Irdma, 0x1452 | 0x145c) => "IPU",
        (Family::BnxtRe, 0x16ce) => "BCM57311",
        (Family::BnxtRe, 0x16cf) => "BCM57312",
        (Family::BnxtRe, 0x16df) => "BCM57314",
        (Family::BnxtRe, 0x16d6 | 0x16eb) => "BCM57412",
        (Family::BnxtRe, 0x16d7 | 0x16ed) => "BCM57414",
        (Family::BnxtRe, 0x16d8 | 0x16e3 | 0x16ef) => "BCM57416",
        (Family::BnxtRe, 0x16d9 | 0x16e2 | 0x16c0) => "BCM57417",
        (Family::BnxtRe, 0x16f1) => "BCM57452",
        (Family::BnxtRe, 0x1614 | 0x1605) => "BCM57454",
        (Family::BnxtRe, 0x1752 | 0x1803) => "BCM57502",
        (Family::BnxtRe, 0x1751 | 0x1804) => "BCM57504",
        (Family::BnxtRe, 0x1750 | 0x1805) => "BCM57508",
        (Family::BnxtRe, 0x1760) => "BCM57608",
        (Family::BnxtRe, 0xd800 | 0xd802 | 0xd804) => "BCM588xx",
        (Family::BnxtRe, _) if is_virtual_function(family, part) => "NetXtreme-E VF",
        (Family::Cxgb4, 0x4000..=0x4fff | 0xa000..=0xafff) => "T4",
        (Family::Cxgb4, 0x5000..=0x5fff | 0xb000..=0xbfff) => "T5",
        (Family::Cxgb4, 0x6000..=0x6fff) => "T6",
        (Family::Qedr, 0x1634 | 0x1644 | 0x1654 | 0x1656 | 0x1664) => "QL45000",
        (Family::Qedr, 0x8070 | 0x8090) => "QL41000",
        (Family::Ehca, 0) => "eHCA",
        (Family::Ehca, 1) => "eHCA-2",
        (Family::Hns, 0xa222..=0xa22f) => "HNS",
        (Family::Ionic, 0x1002 | 0x1003) => "Pensando DSC",
        _ => return None,
    })
}

/// The model of a family that is sold under one name.
pub(super) fn get_only_model(family: Family) -> Option<&'static str> {
    Some(match family {
        Family::Efa => "EFA",
        Family::Erdma => "eRDMA",
        Family::Mana => "MANA",
        Family::Usnic => "usNIC",
        Family::Pvrdma => "PVRDMA",
        Family::Rxe => "Soft-RoCE",
        Family::Siw => "Soft-iWARP",
        _ => return None,
    })
}

/// Later mlx5 chips share one id for their virtual functions, but each has its own series of firmware.
pub(super) fn get_mlx5_model_by_firmware(firmware: &str) -> Option<&'static str> {
    let part = match firmware.split('.').next()? {
        "10" => 0x1011,
        "12" => 0x1013,
        "14" => 0x1015,
        "16" => 0x1017,
        "18" => 0xa2d2,
        "20" => 0x101b,
        "22" => 0x101d,
        "24" => 0xa2d6,
        "26" => 0x101f,
        "28" => 0x1021,
        "32" => 0xa2dc,
        "40" => 0x1023,
        _ => return None,
    };
    get_model(Family::Mlx5, part)
}

pub(super) const MLX5_SHARED_VF: u32 = 0x101e;

pub(super) fn is_virtual_function(family: Family, part: u32) -> bool {
    match family {
        Family::Mlx4 => matches!(part, 0x1002 | 0x1004),
        Family::Mlx5 => matches!(part, 0x1012 | 0x1014 | 0x1016 | 0x1018 | 0x101a | 0x101c | 0x101e | 0xa2d3),
        Family::Irdma => matches!(part, 0x1889 | 0x37cd),
        Family::BnxtRe => matches!(part, 0x1606 | 0x16c1 | 0x16e5 | 0x1807 | 0x1809 | 0x1819 | 0xd800),
        Family::Qedr => matches!(part, 0x1664 | 0x8090),
        Family::Hns => part == 0xa22f,
        Family::Mana => part == 0x00ba,
        Family::Ionic => part == 0x1003,
        _ => false,
    }
}
