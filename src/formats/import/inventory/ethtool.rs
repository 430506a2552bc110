//! `ethtool -S` and `ethtool -m`: an interface's driver statistics, and its module.

use super::adapters::{create_adapter, split_records};
use super::{Parsed, Tool, ToolOutput};
use crate::formats::import::paste::parse_identifier;
use crate::model::{Adapter, LinkLayer, Netdev, PhyReading, Port, statistics};

pub(super) const TOOL: Tool = Tool { claims, read };

/// The starts of the fields of SFP modules, and of modules with several lanes.
const RX_POWER: [&str; 2] = ["Receiver signal", "Rcvr signal"];
const TX_POWER: [&str; 2] = ["Laser output power :", "Transmit avg optical power"];

fn claims(line: &str) -> bool {
    line == "NIC statistics:"
        || line.starts_with("Identifier : 0x")
        || (RX_POWER.iter().any(|field| line.starts_with(field)) && line.ends_with("dBm"))
        || parse_statistic(line).is_some()
}

fn parse_statistic(line: &str) -> Option<(String, u64)> {
    let (name, value) = line.split_once(": ")?;
    let value = value.parse().ok().filter(|_| !name.contains(' '))?;
    (statistics::is_relevant(name) || name == "rx_crc_errors_phy")
        .then(|| (name.replace("crc_errors_phy", "crc_errors"), value))
}

fn read(output: &ToolOutput, parsed: &mut Parsed) {
    let mut arguments = output.command.split(' ').skip_while(|word| !word.ends_with("ethtool")).skip(1);
    let interface = arguments.find(|word| !word.starts_with('-'));
    let lines = output.lines.iter().map(|line| line.text).collect::<Vec<_>>();
    let modules = lines.chunk_by(|_, next| !next.starts_with("Identifier :")).map(parse_module);
    let modules =
        modules.filter(|phy| !phy.is_empty()).map(|phy| Port { phy, ..Port::default() }).collect::<Vec<_>>();
    let readings = split_records(lines.iter().filter_map(|line| parse_statistic(line)));
    let readings = readings
        .into_iter()
        .map(|counters| Port { counters: counters.into_iter().collect(), ..Port::default() });
    for port in modules.into_iter().chain(readings) {
        let mut adapter = create_adapter(interface, Port { port: 1, ..port });
        if adapter.name != Adapter::UNNAMED {
            let is_ipoib = adapter.name.starts_with("ib");
            adapter.ports[0].link_layer =
                Some(if is_ipoib { LinkLayer::InfiniBand } else { LinkLayer::Ethernet });
            adapter.ports[0].netdev = Some(Netdev { name: adapter.name.clone(), ..Netdev::default() });
        }
        parsed.adapters.push(adapter);
    }
}

fn parse_module(lines: &[&str]) -> PhyReading {
    let list_values = |fields: &[&str]| {
        let matching = lines.iter().filter(|line| fields.iter().any(|field| line.starts_with(field)));
        matching.filter_map(|line| Some(line.split_once(':')?.1)).collect::<Vec<_>>()
    };
    // As in `0.8183 mW / -0.87 dBm`.
    let parse_dbm = |value: &str| {
        let dbm: f64 = value.split_once("/ ")?.1.split(' ').next()?.parse().ok()?;
        (dbm < f64::INFINITY).then_some(dbm.max(PhyReading::MIN_POWER_DBM))
    };
    let list_dbm =
        |fields: &[&str]| list_values(fields).into_iter().filter_map(parse_dbm).collect::<Vec<_>>();
    let get_limit = |side: &str| list_dbm(&[&format!("Laser rx power {side} warning threshold")]).pop();
    let get_identifier = |field: &str| parse_identifier(list_values(&[field]).pop()?);
    // A lane that sends no light is unused, or has no monitor.
    let tx_power_dbm = list_dbm(&TX_POWER);
    let is_in_use = |lane: usize| tx_power_dbm.get(lane).is_none_or(|dbm| *dbm > PhyReading::MIN_POWER_DBM);
    let rx_power_dbm = list_dbm(&RX_POWER).into_iter().enumerate().filter(|(lane, _)| is_in_use(*lane));
    PhyReading {
        rx_power_dbm: rx_power_dbm.map(|(_, dbm)| dbm).collect(),
        rx_power_limits_dbm: get_limit("low")
            .zip(get_limit("high"))
            .filter(|(low, high)| low < high)
            .map(Into::into),
        part_number: get_identifier("Vendor PN"),
        serial_number: get_identifier("Vendor SN"),
        ..PhyReading::default()
    }
}
