//! Every finding id, with what it means and what it spares.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::Severity;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subject {
    pub name: String,
    #[serde(rename = "entry")]
    pub entries: Vec<Entry>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub id: String,
    /// The usual one; `finds` tells the exceptions.
    pub severity: Severity,
    /// A few words, for a list.
    pub title: String,
    pub finds: String,
    /// Healthy look-alikes, which raise no alarm.
    pub spares: Option<String>,
    pub fix: String,
}

pub fn subjects() -> &'static [Subject] {
    #[derive(Deserialize)]
    struct Catalogue {
        subject: Vec<Subject>,
    }
    static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
        toml::from_str(include_str!("catalogue.toml")).expect("a test parses the catalogue")
    });
    &CATALOGUE.subject
}

pub fn entries() -> impl Iterator<Item = &'static Entry> {
    subjects().iter().flat_map(|subject| &subject.entries)
}

/// The error suggests the ids that share a word with this one.
pub fn find(id: &str) -> Result<&'static Entry, String> {
    let id = id.trim().to_ascii_lowercase().replace('_', "-");
    entries().find(|entry| entry.id == id).ok_or_else(|| {
        let shared =
            |entry: &Entry| id.split('-').filter(|word| word.len() > 2 && entry.id.contains(word)).count();
        let most = entries().map(shared).max().unwrap_or(0).max(1);
        let near: Vec<_> =
            entries().filter(|entry| shared(entry) == most).map(|entry| entry.id.as_str()).collect();
        let hint = if near.is_empty() { String::new() } else { format!(" (similar: {})", near.join(", ")) };
        format!("no finding has this id{hint}; `fabscope check --list` shows them all")
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::Path;
    use std::{env, fs};

    use super::*;
    use crate::checks::rules;
    use crate::model::FindingId;

    const VERDICTS: &str = "Verdicts from measurements";
    const CABLING: &str = "Switches and cables";
    const UNREADABLE: &str = "Not checked";

    fn page() -> String {
        let mut page = include_str!("introduction.md").to_owned();
        for subject in subjects() {
            page += &format!("\n## {}\n", subject.name);
            for Entry { id, severity, title, finds, spares, fix } in &subject.entries {
                page += &format!("\n### {id}\n\n**{severity}**: {title}. {finds}\n\n");
                page.extend(spares.iter().map(|spares| format!("- Not flagged: {spares}\n")));
                page += &format!("- What to do: {fix}\n");
            }
        }
        page
    }

    #[test]
    fn the_page_in_docs_is_current() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/checks.md");
        if env::var_os("FABSCOPE_WRITE_MANUAL").is_some() {
            fs::write(&path, page()).unwrap();
        }
        assert!(fs::read_to_string(path).unwrap() == page(), "docs/checks.md is stale; run scripts/manual");
    }

    #[test]
    fn every_rule_is_described_and_every_described_check_has_a_rule() {
        let ruled: BTreeSet<_> = rules::all().map(|rule| rule.id.name()).collect();
        let described: BTreeSet<_> = entries().map(|entry| entry.id.as_str()).collect();
        assert_eq!(
            (ruled.len(), described.len()),
            (rules::all().count(), entries().count()),
            "an id is repeated"
        );
        assert_eq!(described, FindingId::ALL.iter().map(|id| id.name()).collect());
        let checks = subjects().iter().filter(|subject| {
            ![VERDICTS, CABLING, UNREADABLE, "Jobs' logs"].contains(&subject.name.as_str())
        });
        for entry in checks.flat_map(|subject| &subject.entries) {
            assert!(ruled.contains(entry.id.as_str()), "{}", entry.id);
        }
    }

    #[test]
    fn a_wrong_id_gets_its_neighbours() {
        assert_eq!(find("Memlock_Low").unwrap().id, "memlock-low");
        assert!(find("pcie-width").unwrap_err().contains("(similar: pcie-width-degraded)"));
        assert!(!find("").unwrap_err().contains("similar"));
    }
}
