//! The files of a port's `hw_counters` and `counters` directories in sysfs, as `grep` prints them.

use super::adapters::{create_adapter, split_records};
use super::{Parsed, Tool, ToolOutput};
use crate::base::groups::grouped;
use crate::model::Port;

pub(super) const TOOL: Tool = Tool { claims, read };

/// These identify a listing without paths.
const DISTINCTIVE_NAMES: [&str; 5] =
    ["duplicate_request", "local_ack_timeout_err", "out_of_sequence", "packet_seq_err", "link_downed"];

fn claims(line: &str) -> bool {
    parse_line(line).is_some_and(|(directory, name, _)| {
        directory.ends_with("counters") || DISTINCTIVE_NAMES.contains(&name)
    })
}

/// The directory, which may be empty, the name and the value.
fn parse_line(line: &str) -> Option<(&str, &str, u64)> {
    let (path, value) = line.rsplit_once(':')?;
    let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_name =
        !name.is_empty() && name.len() < 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    Some((directory, name, value.trim().parse().ok().filter(|_| is_name && !directory.contains(' '))?))
}

/// The device and the port number in `…/mlx5_0/ports/1/…`.
fn find_port(path: &str) -> Option<(&str, u8)> {
    let (before, after) = path.split_once("/ports/")?;
    Some((before.rsplit(['/', ' ']).next()?, after.split('/').next()?.parse().ok()?))
}

fn read(output: &ToolOutput, parsed: &mut Parsed) {
    // `lifespan` is a setting.
    let values =
        output.lines.iter().filter_map(|line| parse_line(line)).filter(|(_, name, _)| *name != "lifespan");
    for (port, values) in
        grouped(values, |(directory, ..)| find_port(directory).or(find_port(output.command)))
    {
        let (device, number) = port.unzip();
        for counters in split_records(values.into_iter().map(|(_, name, value)| (name.to_owned(), value))) {
            let port = Port {
                port: number.unwrap_or(1),
                counters: counters.into_iter().collect(),
                ..Port::default()
            };
            parsed.adapters.push(create_adapter(device, port));
        }
    }
}
