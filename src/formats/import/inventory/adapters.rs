//! What the tools that describe adapters share: blocks of `key: value`, and the words for a port's state.

use super::{Parsed, ToolOutput};
use crate::formats::import::lines::Line;
use crate::formats::import::paste::{excerpt, integer, is_error};
use crate::model::{Adapter, IdentityHints, LinkLayer, PhysicalState, Port, PortState};

/// The `key: value` lines under one heading, with keys in lower case.
#[derive(Default)]
pub(super) struct Block {
    pub name: String,
    pub pairs: Vec<(String, String)>,
}

impl Block {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.pairs
            .iter()
            .find(|pair| pair.0 == key)
            .map(|pair| pair.1.as_str())
            .filter(|value| !value.is_empty())
    }

    /// The first word, as in `2048 (4)`.
    pub fn word(&self, key: &str) -> Option<&str> {
        self.text(key)?.split([' ', '(']).next()
    }

    pub fn integer<T: TryFrom<u64>>(&self, key: &str) -> Option<T> {
        integer(self.word(key)?)
    }

    /// The pairs before the first port, and each port's, named by its number.
    pub fn split_ports(self, number: impl Fn(&str, &str) -> Option<u8>) -> (Self, Vec<(u8, Self)>) {
        let (mut own, mut ports) = (Self { name: self.name, pairs: Vec::new() }, Vec::new());
        for (key, value) in self.pairs {
            match (number(&key, &value), ports.last_mut()) {
                (Some(number), _) => ports.push((number, Self::default())),
                (None, Some((_, port))) => port.pairs.push((key, value)),
                (None, None) => own.pairs.push((key, value)),
            }
        }
        (own, ports)
    }
}

/// A block for each line that `heading` finds a name in. Errors among them become a note.
pub(super) fn blocks(
    output: &ToolOutput,
    parsed: &mut Parsed,
    heading: impl Fn(&str) -> Option<&str>,
) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::new();
    let mut lines = output.lines.iter().peekable();
    while let Some(line) = lines.next() {
        if is_error(line) {
            parsed.notes.push(format!("the list of adapters may be incomplete: {}", excerpt(line)));
            continue;
        }
        // Mail wraps a long line before its value, which is one word or an address.
        let is_value = |next: &&Line| {
            !next.ends_with(':') && !next.contains(": ") && !is_error(next) && heading(next).is_none()
        };
        let wrapped = lines.next_if(|next| {
            line.ends_with(':') && is_value(next) && next.split(' ').count() <= 4 && !is_pair(next)
        });
        let line = wrapped.map_or_else(|| line.to_string(), |value| format!("{} {}", line.text, value.text));
        if let Some(name) = heading(&line) {
            blocks.push(Block { name: excerpt(name), pairs: Vec::new() });
        } else if let Some((block, (key, value))) = blocks.last_mut().zip(line.split_once(':')) {
            block.pairs.push((key.trim().to_ascii_lowercase(), value.trim().to_owned()));
        }
    }
    blocks
}

/// Unlike an address, which has only hexadecimal digits before its first colon.
fn is_pair(line: &str) -> bool {
    line.split_once(':').is_some_and(|(key, _)| !key.chars().all(|c| c.is_ascii_hexdigit()))
}

/// With its states and link layer, in any of the tools' spellings.
pub(super) fn port(number: u8, state: Option<&str>, physical: Option<&str>, layer: Option<&str>) -> Port {
    let letters = |text: Option<&str>| text.unwrap_or_default().to_ascii_lowercase().replace(['_', ' '], "");
    let (state, physical) = (letters(state), letters(physical));
    let spelt = |known: &PhysicalState| physical.contains(&letters(Some(known.name())));
    Port {
        port: number,
        state: PortState::ALL.iter().copied().find(|known| state.contains(known.name())),
        physical_state: PhysicalState::ALL.iter().copied().find(spelt),
        link_layer: layer.and_then(|layer| {
            if layer == "IB" { Some(LinkLayer::InfiniBand) } else { LinkLayer::named(layer) }
        }),
        ..Port::default()
    }
}

/// An adapter with only `port`. `name` comes from a command line, and may be a shell variable.
pub(super) fn create_adapter(name: Option<&str>, port: Port) -> Adapter {
    let is_name = |name: &&str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c))
    };
    let name = excerpt(name.filter(is_name).unwrap_or(Adapter::UNNAMED));
    Adapter {
        ports: vec![port],
        ..Adapter::from_hints(&IdentityHints { name: Some(&name), ..IdentityHints::default() })
    }
}

/// Splits `fields` where a key recurs, since the next output of the tool begins there.
pub(super) fn split_records<K: PartialEq, V>(fields: impl Iterator<Item = (K, V)>) -> Vec<Vec<(K, V)>> {
    let mut records: Vec<Vec<(K, V)>> = Vec::new();
    for field in fields {
        // No tool has more relevant fields, and the search for a key is linear.
        match records
            .last_mut()
            .filter(|record| record.len() < 1000 && record.iter().all(|(key, _)| *key != field.0))
        {
            Some(record) => record.push(field),
            None => records.push(vec![field]),
        }
    }
    records
}

pub(super) fn add(parsed: &mut Parsed, adapter: Adapter, port_count: Option<usize>) {
    if let Some(count) = port_count.filter(|count| *count > adapter.ports.len()) {
        parsed.notes.push(format!(
            "the paste shows {} of the {count} ports of {}.",
            adapter.ports.len(),
            adapter.name
        ));
    }
    parsed.adapters.push(adapter);
}
