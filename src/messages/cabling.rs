//! Faults in the cabling, in words.

use itertools::Itertools;

use crate::base::hostlist;
use crate::base::prose::{counted, first_few, listed};
use crate::checks::cabling::{
    CablingFault, Degraded, ErrorsRose, MisplacedRail, PortFault, PortReading, RailMiscabled, Rising,
    Shortfall, Twins, UplinkMissing,
};
use crate::model::topology::{Cable, CableEnd};
use crate::model::{Message, Severity};

pub(crate) fn words(fault: &CablingFault) -> Message {
    match fault {
        CablingFault::Degraded(fault) => degraded(fault),
        CablingFault::Errors(fault) => errors(fault),
        CablingFault::Port(fault) => build_port_message(fault),
        CablingFault::UplinkMissing(fault) => uplink_missing(fault),
        CablingFault::RailMiscabled(fault) => rail_miscabled(fault),
    }
}

/// `from leaf2 port 22 to spine2 port 2`.
pub(crate) fn from_to(cable: &Cable) -> String {
    format!("from {} to {}", port(&cable.ends[0]), port(&cable.ends[1]))
}

fn port(end: &CableEnd) -> String {
    format!("{} port {}", end.node, end.port)
}

fn degraded(fault: &Degraded) -> Message {
    let (own, usual, cables) = (fault.rate, fault.usual, counted(fault.at_usual, "other cable"));
    let twins = match fault.twins {
        Twins::Parallel => "between the same two switches",
        Twins::OfItsSwitches => "of these two switches",
        Twins::OfLikeAdapters => "to adapters of the same kind",
    };
    let first = if fault.rate.lanes < fault.usual.lanes {
        "Reseat the cable at both ends, and replace it if the lanes do not come back.".to_owned()
    } else {
        format!(
            "Check that the cable is rated for {}, reseat it at both ends, and replace it if it stays slow.",
            fault.usual.speed
        )
    };
    Message {
        by_location: None,
        summary: format!(
            "The cable {} runs at {own}, where like cables run at {usual}.",
            from_to(&fault.cable)
        ),
        evidence: vec![
            format!(
                "It carries {:.0} Gb/s, {:.0}% less than their {:.0}.",
                fault.rate.data_gbps(),
                fault.loss_pct(),
                fault.usual.data_gbps()
            ),
            format!("{usual} is the rate of {cables} {twins}."),
        ],
        fix: format!(
            "{first} If a new cable does no better, look for a limit set on either port with `ibportstate`."
        ),
    }
}

fn errors(fault: &ErrorsRose) -> Message {
    let place = match &fault.cable {
        Some(cable) => from_to(cable),
        None => format!("at {}", fault.ends.iter().map(|it| port(&it.end)).join(" and ")),
    };
    let what = if fault.ends.iter().any(|end| end.has_flapped) {
        "went down or retrained between two readings"
    } else if fault.severity == Severity::Info {
        "had a few errors"
    } else {
        "is gathering errors"
    };
    let rises = |it: &Rising| {
        let counters = it.counters.iter().map(|(name, rise)| format!("{name} +{rise}")).join(", ");
        let period =
            it.seconds.map_or("between the two readings".into(), |seconds| format!("in {seconds:.1} s"));
        format!("At {}: {counters} {period}.", port(&it.end))
    };
    let watch = fault.ends.iter().find_map(|it| Some(format!("perfquery {} {}", it.lid?, it.end.port)));
    Message {
        by_location: None,
        summary: match fault.severity == Severity::Info && fault.ends.iter().any(|end| end.has_flapped) {
            true => format!("The cable {place} {what}, as it does when its host reboots."),
            false => format!("The cable {place} {what}."),
        },
        evidence: fault.ends.iter().map(rises).collect(),
        fix: format!(
            "Reseat the cable at both ends. Then run `{}` twice, a minute apart, and replace the cable if the \
             counters still rise.",
            watch.as_deref().unwrap_or("ibqueryerrors")
        ),
    }
}

fn build_port_message(fault: &PortFault) -> Message {
    let ports = match &fault.ports[..] {
        ports @ ([_] | [_, _]) => ports.iter().map(|reading| port(&reading.end)).join(" and "),
        ports => format!("{} and {}", port(&ports[0].end), counted(ports.len() - 1, "more port")),
    };
    let describe = |PortReading { end, cable, text }: &PortReading| {
        let far_end = cable.iter().flat_map(|cable| &cable.ends).find(|other| *other != end);
        format!(
            "{}{}: {text}.",
            port(end),
            far_end.map(|end| format!(", to {}", port(end))).unwrap_or_default()
        )
    };
    let evidence = first_few(fault.ports.iter().map(describe), "ports");
    Message::new(format!("At {ports}, {}", fault.problem), evidence, format!("{}.", fault.fix))
}

fn uplink_missing(fault: &UplinkMissing) -> Message {
    let cables = |count| if count == 0 { "no cable".to_owned() } else { counted(count, "cable") };
    let gaps = fault.shortfalls.iter().chunk_by(|it| (it.cables, it.usual));
    let gaps = gaps.into_iter().map(|((own, usual), alike)| {
        let neighbours = alike.map(|it| it.neighbour.clone()).collect_vec();
        let each = if neighbours.len() > 1 { " to each" } else { "" };
        let (to, neighbours) = match own {
            0 => ("to", neighbours.join(" or ")),
            _ => (if each.is_empty() { "to" } else { "to each of" }, listed(&neighbours)),
        };
        format!("{} {to} {neighbours}, where like switches have {usual}{each}", cables(own))
    });
    let twins = |Shortfall { neighbour, usual, twins: (having, all), .. }: &Shortfall| {
        format!("Switches cabled like it that have {} to {neighbour}: {having} of {all}.", cables(*usual))
    };
    let total = format!(
        "It has {}, and they usually have {}.",
        counted(fault.uplinks, "uplink"),
        fault.usual_uplinks
    );
    Message {
        by_location: None,
        summary: format!("{} has {}.", fault.switch, gaps.collect_vec().join(", and ")),
        evidence: fault.shortfalls.iter().map(twins).chain([total]).collect(),
        fix: format!(
            "List the ports that are down with `iblinkinfo --down`. On {}, reseat or replace the cable of each one \
             that should be up.",
            fault.switch
        ),
    }
}

fn rail_miscabled(fault: &RailMiscabled) -> Message {
    let each = |text: &dyn Fn(&MisplacedRail) -> String| listed(&fault.rails.iter().map(text).collect_vec());
    let (host, devices) = (&fault.host, each(&|rail| rail.device.clone()));
    let (switches, usual) = (each(&|rail| rail.switch.clone()), each(&|rail| rail.usual_switch.clone()));
    let (go, theirs) = if fault.rails.len() > 1 { ("go", "those") } else { ("goes", "that") };
    let found = |rail: &MisplacedRail| {
        let port = rail.port.as_ref().map_or(String::new(), |port| format!(" port {port}"));
        format!("{} is on {}{port}.", rail.device, rail.switch)
    };
    let compared = format!("It was compared with {}.", hostlist::fold(&fault.neighbours));
    let moves = each(&|rail| format!("of {} to {}", rail.device, rail.usual_switch));
    Message {
        by_location: None,
        summary: format!(
            "On {host}, {devices} {go} to {switches}, where {theirs} of its neighbours {go} to {usual}."
        ),
        evidence: fault.rails.iter().map(found).chain([compared]).collect(),
        fix: if fault.is_swapped {
            format!(
                "Swap the cables of {devices} at {host}. If they are in the same sockets as on its neighbours, the \
                 host numbers its devices in another order; correct that instead."
            )
        } else {
            format!("Move {host}'s cable {moves}.")
        },
    }
}
