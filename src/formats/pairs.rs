//! The file of `--pairs`: two hosts on each line.

use std::path::Path;

use super::sheet::SmallTable;
use crate::base::hostlist;

pub fn read_pairs(path: &Path) -> Result<Vec<[String; 2]>, String> {
    let table = SmallTable::read(path, &["source", "target"]).map_err(|error| error.to_string())?;
    let columns = [table.column(&["source"]).unwrap_or(0), table.column(&["target"]).unwrap_or(1)];
    let mut pairs = Vec::new();
    for row in &table.rows {
        let [sources, targets] =
            columns.map(|column| hostlist::expand(row.cell(column)).ok().filter(|hosts| hosts.len() == 1));
        let hosts: Option<[String; 2]> =
            sources.zip(targets).and_then(|(a, b)| [a, b].concat().try_into().ok());
        pairs.push(hosts.ok_or(format!("line {} does not name two hosts", row.line))?);
    }
    if pairs.is_empty() { Err("the file names no pair".into()) } else { Ok(pairs) }
}
