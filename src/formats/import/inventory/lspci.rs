//! `lspci -vv`. It knows a card by its address alone, which names the card until its adapter is found.

use std::collections::HashMap;

use super::{Parsed, Tool, ToolOutput};
use crate::formats::import::lines::Line;
use crate::formats::import::paste::{excerpt, word_after};
use crate::model::{Adapter, IdentityHints, Pcie, PcieLink, identify};

pub(super) const TOOL: Tool = Tool {
    claims: |line| line.starts_with("LnkCap:") || line.starts_with("LnkSta:") || heading(line).is_some(),
    read,
};

/// Words of the network cards that can do RDMA, each with its maker.
const CARDS: [(&str, &str); 9] = [
    ("Mellanox", "Mellanox"),
    ("QLogic", "QLogic"),
    ("Omni-Path", "Intel"),
    ("E810", "Intel"),
    ("Cornelis", "Cornelis"),
    ("Chelsio", "Chelsio"),
    ("NetXtreme-E", "Broadcom"),
    ("BCM576", "Broadcom"),
    ("Pensando", "AMD"),
];

/// From `3b:00.0 Ethernet controller: Mellanox …`, the whole address and the rest.
fn heading(line: &str) -> Option<(String, &str)> {
    let (word, rest) = line.split_once(' ')?;
    (rest.starts_with(char::is_uppercase) && rest.contains(": ")).then_some((address(word)?, rest))
}

fn address(word: &str) -> Option<String> {
    let (slot, function) = word.split_once('.').filter(|cut| cut.1.len() == 1)?;
    let is_hex = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let lengths: Vec<_> = slot.split(':').map(|part| if is_hex(part) { part.len() } else { 0 }).collect();
    match lengths[..] {
        [2, 2] if is_hex(function) => Some(format!("0000:{word}")),
        [4..=8, 2, 2] if is_hex(function) => Some(word.to_owned()),
        _ => None,
    }
}

/// `LnkSta: Speed 8GT/s (downgraded), Width x8 (downgraded)`
fn link(lines: &[Line], key: &str) -> Option<PcieLink> {
    let line = lines.iter().find(|line| line.starts_with(key))?;
    let transfers = word_after(line, "Speed ")?.split("GT/s").next()?.parse().ok()?;
    PcieLink::new(transfers, word_after(line, "Width x")?.parse().ok()?)
}

fn read(output: &ToolOutput, parsed: &mut Parsed) {
    let is_new = |line: &Line| heading(line).is_some();
    // The output of `grep Lnk` has no headings.
    let has_headings = output.lines.iter().any(is_new);
    let devices =
        output.lines.chunk_by(|_, next| !is_new(next) && (has_headings || !next.starts_with("LnkCap:")));
    let (mut slots, mut cards, mut has_links) = (HashMap::new(), Vec::new(), false);
    for lines in devices {
        let pcie =
            Pcie { current: link(lines, "LnkSta:"), card_max: link(lines, "LnkCap:"), ..Pcie::default() };
        has_links |= pcie.current.is_some();
        if let Some(bus) = lines.iter().find_map(|line| word_after(line, "secondary=")) {
            let domain = heading(&lines[0]).and_then(|parsed| Some(parsed.0.split(':').next()?.to_owned()));
            slots.insert(format!("{}:{bus}", domain.unwrap_or_default()), pcie.card_max);
        } else if pcie.current.is_some() {
            cards.extend(card(lines, output.command, has_headings).map(|card| Adapter { pcie, ..card }));
        }
    }
    if !has_links {
        parsed
            .notes
            .push("lspci shows no PCIe link here; run `sudo lspci -vv`, and keep LnkCap and LnkSta.".into());
    } else if cards.is_empty() {
        parsed
            .notes
            .push("lspci's links are of no RDMA card that the paste names, and were left out.".into());
    }
    for mut card in cards {
        let bus = card.name.rsplit_once(':').map(|cut| cut.0);
        card.pcie.slot_max = bus.and_then(|bus| *slots.get(bus)?);
        parsed.adapters.push(card);
    }
}

fn card(lines: &[Line], command: &str, has_headings: bool) -> Option<Adapter> {
    let Some((name, words)) = heading(&lines[0]) else {
        // Links without a heading are of the card that the command line picks.
        let picked = command.split(' ').find_map(|word| address(word.trim_start_matches("-s")));
        let name = picked.filter(|_| !has_headings)?;
        return Some(Adapter { pci_address: Some(name.clone()), name, ..Adapter::default() });
    };
    let (class, words) = words.split_once(": ")?;
    let maker = CARDS.iter().find(|(sign, _)| words.contains(sign)).map(|parsed| parsed.1);
    let is_network = ["Ethernet", "Network", "Fabric"].iter().any(|start| class.starts_with(start));
    if !(class.to_lowercase().starts_with("infiniband") || (is_network && maker.is_some()))
        || words.contains("Virtual")
    {
        return None;
    }
    let bracketed = || words.split('[').skip(1).filter_map(|rest| Some(rest.split_once(']')?.0));
    // `-nn` adds the ids.
    let ids = bracketed().find_map(|ids| {
        let (vendor, device) = ids.split_once(':')?;
        u32::from_str_radix(vendor, 16).ok().zip(u32::from_str_radix(device, 16).ok())
    });
    let (pci_vendor, pci_device) = ids.unzip();
    let known = identify(&IdentityHints { pci_vendor, pci_device, ..IdentityHints::default() });
    let model = bracketed().find(|name| name.starts_with("ConnectX-")).map(excerpt);
    Some(Adapter {
        pci_address: Some(name.clone()),
        name,
        vendor: known.vendor.or(maker.map(str::to_owned)),
        model: known.model.or(model),
        numa_node: lines.iter().find_map(|line| line.strip_prefix("NUMA node: ")?.parse().ok()),
        ..Adapter::default()
    })
}
