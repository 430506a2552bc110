mod cabling;
mod coarse;
mod counters;
mod pasted;

use std::fmt::Write;

use super::Dumps;
use crate::model::Topology;
use crate::model::topology::{Cable, Node};

fn read(files: &[&str]) -> (Topology, Vec<String>) {
    let mut dumps = Dumps::default();
    for (text, number) in files.iter().zip(1..) {
        dumps.parse(text, &format!("file{number}"), &format!("n{number}")).unwrap();
    }
    dumps.finish()
}

#[derive(Clone, Copy, Debug)]
enum Tool {
    Discover,
    DiscoverPorts,
    LinkInfo,
    LinkInfoLines,
}

const TOOLS: [Tool; 4] = [Tool::Discover, Tool::DiscoverPorts, Tool::LinkInfo, Tool::LinkInfoLines];

/// A node as the tools print it.
struct Shown<'a> {
    is_switch: bool,
    guid: u64,
    port_guid: u64,
    lid: u16,
    text: &'a str,
}

impl<'a> Shown<'a> {
    fn of(node: &'a Node) -> Self {
        let (guid, text) = (node.guid.unwrap().0, node.description.as_deref().unwrap());
        let port_guid = node.port_guid.map_or(guid, |guid| guid.0);
        Self { is_switch: node.port.is_none(), guid, port_guid, lid: node.lid.unwrap_or(65535), text }
    }

    fn either<T>(&self, switch: T, adapter: T) -> T {
        if self.is_switch { switch } else { adapter }
    }
}

fn heading(tool: Tool, node: &Node) -> String {
    let own @ Shown { guid, lid, text, .. } = Shown::of(node);
    let start = format!("\nvendid=0x2c9\ndevid={:#x}\n", node.device_id.unwrap());
    match tool {
        Tool::Discover => own.either(
            format!("{start}Switch\t40 \"S-{guid:016x}\"\t\t# \"{text}\" base port 0 lid {lid} lmc 0\n"),
            format!("{start}Ca\t1 \"H-{guid:016x}\"\t\t# \"{text}\"\n"),
        ),
        Tool::LinkInfo => own.either(format!("Switch: {guid:#018x} {text}:\n"), format!("CA: {text}:\n")),
        _ => String::new(),
    }
}

fn port_line(tool: Tool, (own, port): (&Shown, u8), (far, far_port): (&Shown, u8), cable: &Cable) -> String {
    let (lanes, speed) = (cable.lanes.unwrap(), cable.speed.unwrap().name());
    let (
        Shown { port_guid: guid, lid, text, .. },
        Shown { port_guid: far_guid, lid: far_lid, text: far_text, .. },
    ) = (own, far);
    let gbps = if speed == "HDR" { "53.125 Gbps" } else { "10.0 Gbps (FDR10)" };
    let link = format!("{lid:6} {port:4}[  ] ==( {lanes}X {gbps:>18} Active/  LinkUp)==>  ");
    let beyond = format!("{far_lid:6} {far_port:4}[  ] \"{far_text}\" ( )");
    match tool {
        Tool::Discover => format!(
            "[{port}]{}\t\"{}-{:016x}\"[{far_port}]{}\t\t# {}\"{far_text}\" lid {far_lid} {lanes}x{speed}",
            own.either(String::new(), format!("({guid:x}) ")),
            far.either("S", "H"),
            far.guid,
            far.either(String::new(), format!("({far_guid:x}) ")),
            own.either(String::new(), format!("lid {lid} lmc 0 ")),
        ),
        Tool::DiscoverPorts => format!(
            "{} {lid:5} {port:2} {guid:#018x} {lanes}x {speed} - {} {far_lid:5} {far_port:2} {far_guid:#018x} \
             ( '{text}' - '{far_text}' )",
            own.either("SW", "CA"),
            far.either("SW", "CA"),
        ),
        Tool::LinkInfo => {
            format!("      {}{link}{beyond}", own.either(String::new(), format!("{guid:#018x} ")))
        }
        Tool::LinkInfoLines => format!("{guid:#018x} \"{text:>30}\" {link}{far_guid:#018x} {beyond}"),
    }
}

fn printed(tool: Tool, topology: &Topology) -> String {
    let nodes = || topology.switches.iter().chain(&topology.adapters);
    let mut text = String::new();
    for node in nodes() {
        text += &heading(tool, node);
        for (cable, side) in
            itertools::iproduct!(&topology.cables, 0..2).filter(|(it, side)| it.ends[*side].node == node.name)
        {
            let (near, far) = (&cable.ends[side], &cable.ends[1 - side]);
            let other = Shown::of(nodes().find(|other| other.name == far.node).unwrap());
            writeln!(text, "{}", port_line(tool, (&Shown::of(node), near.port), (&other, far.port), cable))
                .unwrap();
        }
    }
    text
}

fn dump_fts(topology: &Topology) -> String {
    let mut text = String::new();
    for switch in &topology.switches {
        let Shown { guid, text: name, .. } = Shown::of(switch);
        writeln!(
            text,
            "Unicast lids [0x0-0x20] of switch DR path slid 0; dlid 0; 0,1 guid {guid:#018x} ({name}):"
        )
        .unwrap();
        for Shown { lid, port_guid, text: name, .. } in topology.adapters.iter().map(Shown::of) {
            let port = switch.table.get_port(lid).unwrap();
            writeln!(text, "{lid:#06x} {port:03} : (Channel Adapter portguid {port_guid:#018x}: '{name}')")
                .unwrap();
        }
        writeln!(text, "{} valid lids dumped ", topology.adapters.len()).unwrap();
    }
    text
}
