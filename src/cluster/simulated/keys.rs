//! The names that a scenario may use. Any other is refused, so that a misspelt fault is not quietly left out.

use toml::{Table, Value};

/// The last six are for the lab, or say what a diagnosis should find.
const TOP: &str = "hosts paths tree cables shared_files ideal expect tolerated measured options";
const TABLES: [(&str, &str, &str); 3] = [
    ("paths", "path setting", "between latency bandwidth mtu drops_above fault one_way from_s every_s for_s"),
    ("tree", "tree setting", "leaves speed spines uplinks hop_us routing hash rails pod_size cores"),
    (
        "cables",
        "cable setting",
        "at lanes speed down bandwidth fault counters counters_per_second from_s every_s for_s",
    ),
];
/// Below this, by Jaro's measure, a suggestion misleads more than it helps.
const ALIKE: f64 = 0.75;

pub(super) fn check_file(file: &Table) -> Result<(), String> {
    check(file.keys(), "table or setting", TOP.split(' '))?;
    for (name, what, known) in TABLES {
        let entries = match file.get(name) {
            Some(Value::Array(entries)) => entries.as_slice(),
            entry => entry.map_or_default(std::slice::from_ref),
        };
        for entry in entries.iter().filter_map(Value::as_table) {
            check(entry.keys(), what, known.split(' '))?;
        }
    }
    Ok(())
}

pub(super) fn check<'a>(
    names: impl IntoIterator<Item = &'a String>,
    what: &str,
    known: impl Iterator<Item = &'a str>,
) -> Result<(), String> {
    let known: Vec<&str> = known.collect();
    let stranger = names.into_iter().find(|name| !known.contains(&name.as_str()));
    stranger.map_or(Ok(()), |name| Err(unknown(name, what, known.into_iter())))
}

pub(super) fn unknown<'a>(name: &str, what: &str, known: impl Iterator<Item = &'a str>) -> String {
    let likeness = known.map(|known| (strsim::jaro(name, known), known));
    match likeness.filter(|(likeness, _)| *likeness >= ALIKE).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, near)) => format!("there is no {what} named {name}; did you mean {near}?"),
        None => format!("there is no {what} named {name}; scenarios/README.md describes the format"),
    }
}
