//! The file of `--cabling-plan`: a table with a row for each cable.

use std::path::Path;

use super::cell::is_total;
use super::error::quoted;
use super::{FileError, Problem, SmallTable};
use crate::base::text::printable;
use crate::model::topology::{PlannedCable, PlannedEnd};

/// The accepted headings of `from`, `from_port`, `to` and `to_port`.
const COLUMNS: [&[&str]; 4] = [
    &["from", "source", "from_device", "source_device"],
    &["from_port", "source_port"],
    &["to", "target", "destination", "to_device", "destination_device"],
    &["to_port", "target_port", "destination_port"],
];
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

pub(crate) fn read_cabling_plan(path: &Path) -> Result<Vec<PlannedCable>, FileError> {
    parse_plan(&SmallTable::read(path, COLUMNS[1])?).map_err(|problem| problem.in_file(path))
}

fn parse_plan(table: &SmallTable) -> Result<Vec<PlannedCable>, Problem> {
    let find_column = |headings: &[&str]| {
        let cause =
            format!("it has no column {}; a cabling plan needs from, from_port, to and to_port", headings[0]);
        table.column(headings).ok_or(Problem::new(cause))
    };
    let [from, from_port, to, to_port] = COLUMNS.map(find_column);
    let (columns, mut cables, mut previous_from) = ([from?, from_port?, to?, to_port?], Vec::new(), "");
    for row in table.rows.iter().filter(|row| !is_total(row.cell(0))) {
        let [from, from_port, to, to_port] = columns.map(|column| row.cell(column));
        // A merged cell is saved in its first row only.
        previous_from = if from.is_empty() { previous_from } else { from };
        match (previous_from, to, to_port) {
            // An unused port.
            (_, "", "") => {}
            ("", ..) | (_, "", _) => {
                return Err(Problem::at(row.line, "a cable needs a name in both from and to"));
            }
            (from, ..) => {
                let [from, to] = [(from, from_port), (to, to_port)].map(|(node, port)| {
                    let port = parse_port(port).map_err(|cause| Problem::at(row.line, cause))?;
                    Ok::<_, Problem>(PlannedEnd { node: printable(node).into_owned(), port })
                });
                cables.push(PlannedCable { line: row.line, ends: [from?, to?] });
            }
        }
    }
    if cables.is_empty() { Err(Problem::new("it lists no cable")) } else { Ok(cables) }
}

/// A spreadsheet can write port 3 as `3.0` or `03`, and turns `1/3` into a date.
fn parse_port(cell: &str) -> Result<String, String> {
    if cell.split(['-', ' ', '.']).any(|word| MONTHS.contains(&word.to_lowercase().as_str())) {
        return Err(format!(
            "the port {} has been turned into a date; format the column as text",
            quoted(cell)
        ));
    }
    let integer_part =
        cell.split_once(['.', ',']).filter(|(_, decimals)| decimals.bytes().all(|digit| digit == b'0'));
    let number = integer_part.map_or(cell, |(digits, _)| digits).parse::<u32>();
    Ok(number.map_or_else(|_| printable(cell).into_owned(), |number| number.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Vec<String>, String> {
        let cables =
            parse_plan(&SmallTable::parse(text, COLUMNS[1]).unwrap()).map_err(|error| error.to_string())?;
        let format_end = |end: &PlannedEnd| format!("{}:{}", end.node, end.port);
        Ok(cables.iter().map(|cable| cable.ends.each_ref().map(format_end).join("=")).collect())
    }

    #[test]
    fn a_plan_reads_the_same_as_spreadsheets_save_it() {
        for text in [
            "from,from_port,to,to_port\nleaf1,1,n1,mlx5_0\nleaf1,33,spine,2\n",
            "\u{feff}Rack 7;;;;\n\nLabel;From;From Port;To;To Port\nA;leaf1;1,0;n1;mlx5_0\nB;;33,0;spine;02\nC;;34;;\n;;;;\n",
            "To\tTo port\tSource\tSource port\n\"n1\"\tmlx5_0\t leaf1 \t1.0\nspine\t2\tleaf1\t33\nTotal\t2\t\t\n",
        ] {
            assert_eq!(parse(text).unwrap(), ["leaf1:1=n1:mlx5_0", "leaf1:33=spine:2"], "{text}");
        }
    }

    #[test]
    fn errors_name_their_cause() {
        for (text, expected) in [
            ("from,from_port,to\nleaf1,1,n1", "no column to_port"),
            ("leaf1,1,n1,1", "no column from"),
            ("from,from_port,to,to_port\n", "no cable"),
            ("from,from_port,to,to_port\nleaf1,1,,1", "line 2: a cable needs"),
            ("from,from_port,to,to_port\nleaf1,03-Jan,n1,1", "turned into a date"),
        ] {
            assert!(parse(text).unwrap_err().contains(expected), "{text}");
        }
    }
}
