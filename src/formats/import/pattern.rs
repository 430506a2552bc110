//! The user's own way to find a run's two hosts.

use std::path::Path;
use std::str::FromStr;

use regex::Regex;

use super::paste::excerpt;
use crate::base::text::printable;

/// A regular expression whose two groups are a run's source and target.
#[derive(Clone, Debug)]
pub struct EndsPattern(Regex);

impl PartialEq for EndsPattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl FromStr for EndsPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXAMPLE: &str = r"write it like 'from (\S+) to (\S+)'";
        let regex =
            Regex::new(text).map_err(|error| format!("this is no regular expression: {error}; {EXAMPLE}"))?;
        match regex.captures_len() - 1 {
            2 => Ok(Self(regex)),
            count => Err(format!(
                "it needs two groups in brackets, one for each host, and has {count}; {EXAMPLE}, and any other group as (?:…)"
            )),
        }
    }
}

impl EndsPattern {
    pub(super) fn find(&self, text: &str) -> Option<[String; 2]> {
        let groups = self.0.captures(text)?;
        let host = |group| {
            let name = groups.get(group)?.as_str().trim().trim_end_matches([':', ',', ';', '.']);
            (!name.is_empty()).then(|| printable(&excerpt(name)).to_string())
        };
        Some([host(1)?, host(2)?])
    }

    /// The stem comes first, so that a greedy group does not take `.log` for part of a host.
    pub(super) fn find_in_path(&self, path: &Path) -> Option<[String; 2]> {
        let names = [path.file_stem(), path.file_name(), Some(path.as_os_str())];
        names.into_iter().flatten().find_map(|name| self.find(&name.to_string_lossy()))
    }
}
