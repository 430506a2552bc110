//! The words that people put above each host's listing: `server:`, `On node 2`, `n01:`.

use crate::formats::import::shells::is_like_a_host;

const ROLES: [&str; 16] = [
    "server",
    "client",
    "host",
    "node",
    "machine",
    "system",
    "sender",
    "receiver",
    "initiator",
    "target",
    "peer",
    "master",
    "worker",
    "pod",
    "vm",
    "box",
];
const QUALIFIERS: [&str; 11] =
    ["first", "second", "third", "other", "another", "local", "remote", "good", "bad", "slow", "fast"];
const INTERFACES: [&str; 7] = ["ib", "eth", "en", "bond", "cx", "connectx", "ofed"];

/// A role is no host's name, so it begins with `#`, as the nameless hosts of a paste do.
pub(in crate::formats::import) fn host(line: &str) -> Option<String> {
    let label = line.trim_matches(|c: char| "#-=*[]<>() ".contains(c));
    let (text, has_colon) = label.strip_suffix(':').map_or((label, false), |text| (text.trim_end(), true));
    let lower = text.to_ascii_lowercase();
    let is_name = text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
        && !INTERFACES.iter().any(|start| lower.starts_with(start));
    if is_name && is_like_a_host(text) && text.len() < 64 {
        return Some(text.to_owned());
    }
    let words: Vec<_> =
        lower.split([' ', ',', '(', ')', ':', '#']).filter(|word| !word.is_empty()).take(20).collect();
    // The tools print `Node GUID:` and `NUMA node: 0` themselves.
    let is_label = words.len() <= if has_colon { 16 } else { 4 }
        && !words.iter().any(|word| ["same", "guid", "numa", "type", "subsystem"].contains(word));
    let is_role = |word: &&str| {
        ROLES
            .iter()
            .any(|role| word.strip_prefix(role).is_some_and(|id| id.is_empty() || (id != "s" && is_id(id))))
    };
    let at = words.iter().position(is_role).filter(|_| is_label)?;
    let before = words[..at].last().filter(|word| QUALIFIERS.contains(word));
    let after = words.get(at + 1).filter(|word| is_id(word));
    let parts: Vec<_> = before.into_iter().chain([&words[at]]).chain(after).copied().collect();
    Some(format!("#{}", parts.join("-")))
}

fn is_id(word: &str) -> bool {
    let is_plain = word.len() < 32 && word.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    is_plain && (word.len() == 1 || word.contains(|c: char| c.is_ascii_digit()))
}
