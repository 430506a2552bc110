//! One host's neighbours, from `lldpctl -f json` or `-f json0`.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use serde_json::Value;

use super::listing::cleaned;
use super::pattern;
use crate::formats::Problem;
use crate::formats::import::paste;
use crate::model::topology::{Placement, SwitchPort};

pattern!(START = r#"(?m)^\{\s*"lldp""#);

pub(in crate::formats) fn looks_like(start: &str) -> bool {
    start.contains("lldp") && !start.contains("\"schema\"") && {
        let start = tidied(start);
        let mut prefixed = start.lines().filter_map(paste::prefix);
        START.is_match(&start)
            || prefixed.any(|(_, rest)| rest.trim_start_matches(['{', ' ']).starts_with("\"lldp\":"))
    }
}

/// Blank lines stay, so that the others keep their numbers.
fn tidied(text: &str) -> String {
    text.lines().map(|line| paste::line(line) + "\n").collect()
}

/// The id of the first chassis seen under each name, as switches may all keep the name that they came with.
#[derive(Default)]
pub(super) struct Chassis(HashMap<String, Option<String>>);

struct Neighbour {
    interface: String,
    name: String,
    id: Option<String>,
    port: String,
}

/// Also gives the text around the JSON. A cluster shell's names for its lines take the place of `host`.
pub(super) fn read(
    text: &str,
    host: &str,
    chassis: &mut Chassis,
) -> Result<(Vec<Placement>, String), Problem> {
    // Tidying could harm the strings of a clean file.
    if let Ok(json) = serde_json::from_str(text) {
        return Ok((placements(&json, host, chassis), String::new()));
    }
    let text = tidied(text);
    let opens = |(_, rest): &(&str, &str)| rest.starts_with('{');
    let hosts: HashSet<_> = text.lines().filter_map(paste::prefix).filter(opens).map(|it| it.0).collect();
    let lines = text.lines().zip(1..).map(|(line, number)| {
        let prefixed = paste::prefix(line).filter(|(name, _)| hosts.contains(name));
        prefixed.map_or((host, (line, number)), |(name, rest)| (name, (rest, number)))
    });
    let (mut all, mut around) = (Vec::new(), String::new());
    for (host, lines) in lines.into_group_map().into_iter().sorted() {
        let (json, rest) = document(&lines)?;
        all.extend(placements(&json, host, chassis));
        around += &rest;
    }
    Ok((all, around))
}

/// The JSON among one host's numbered lines, if it has any, and the text around it.
fn document(lines: &[(&str, u64)]) -> Result<(Value, String), Problem> {
    let text: String = lines.iter().flat_map(|(line, _)| [line, "\n"]).collect();
    let Some(start) = START.find(&text) else { return Ok((Value::Null, text)) };
    let (before, from) = text.split_at(start.start());
    let mut values = serde_json::Deserializer::from_str(from).into_iter();
    let json = values.next().transpose().map_err(|error| {
        let at = (before.lines().count() + error.line()).clamp(1, lines.len());
        let cause = "the JSON is damaged or cut short; run `lldpctl -f json` again, a file for each host";
        Problem::at(lines[at - 1].1, cause)
    })?;
    let after = &from[values.byte_offset()..];
    if START.is_match(after) {
        return Err(Problem::new(
            "it holds the output of `lldpctl` more than once; give a file for each host",
        ));
    }
    Ok((json.unwrap_or_default(), [before, after].concat()))
}

fn placements(json: &Value, host: &str, chassis: &mut Chassis) -> Vec<Placement> {
    let interfaces = each(&json["lldp"]).flat_map(|lldp| each(&lldp["interface"]));
    let all: Vec<Neighbour> = interfaces.flat_map(|it| named(it, "chassis")).filter_map(neighbour).collect();
    // A virtual function and its representor on the same host see each other.
    let links: HashSet<_> = all.iter().map(|it| (&it.interface, &it.port, &it.name)).collect();
    let is_own =
        |it: &Neighbour| it.interface != it.port && links.contains(&(&it.port, &it.interface, &it.name));
    let placements = all.iter().filter(|it| !is_own(it)).map(|Neighbour { interface, name, id, port }| {
        let is_first = chassis.0.entry(name.clone()).or_insert_with(|| id.clone()) == id;
        Placement {
            from_groups: false,
            host: host.to_owned(),
            device: Some(interface.clone()),
            switch: id
                .as_ref()
                .filter(|_| !is_first)
                .map_or_else(|| name.clone(), |id| format!("{name} ({id})")),
            port: Some(SwitchPort::Name(port.clone())),
        }
    });
    placements.collect()
}

fn neighbour((interface, link): (Option<String>, &Value)) -> Option<Neighbour> {
    let (name, chassis) = each(&link["chassis"]).flat_map(|chassis| named(chassis, "id")).next()?;
    let mut abilities = each(&chassis["capability"]).peekable();
    // A card's own firmware speaks LLDP too, with neither a name nor a capability.
    let is_switch = match abilities.peek() {
        None => name.is_some(),
        Some(_) => {
            abilities.any(|it| it["enabled"] == true && (it["type"] == "Bridge" || it["type"] == "Router"))
        }
    };
    let (id, port) = (word(&chassis["id"]), each(&link["port"]).next()?);
    let is_address = each(&port["id"]).any(|id| id["type"] == "mac");
    let port = word(&port["descr"]).filter(|_| is_address).or_else(|| word(&port["id"]))?;
    is_switch.then_some(Neighbour { interface: interface?, name: name.or(id.clone())?, id, port })
}

/// `json` writes a list of one as that one.
fn each(value: &Value) -> std::slice::Iter<'_, Value> {
    match value {
        Value::Array(items) => items.iter(),
        Value::Null => [].iter(),
        one => std::slice::from_ref(one).iter(),
    }
}

/// `json` puts a thing under its name, and `json0` puts the name inside it, beside `member`.
fn named<'a>(value: &'a Value, member: &str) -> Vec<(Option<String>, &'a Value)> {
    if value.get(member).is_some() {
        return vec![(word(&value["name"]), value)];
    }
    value.as_object().into_iter().flatten().map(|(name, inner)| (cleaned(name), inner)).collect()
}

fn word(value: &Value) -> Option<String> {
    let first = each(value).next()?;
    cleaned(first.as_str().or(first["value"].as_str())?)
}
