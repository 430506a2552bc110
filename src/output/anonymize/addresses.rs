//! Recognising an address in text, however it is written.

use std::net::{IpAddr, Ipv6Addr};

use super::aliases::span;

/// Equal for two spellings of one address, such as a RoCE GID and the IPv4 address inside it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Address {
    Ip(IpAddr),
    Guid(u64),
    /// The digits of an Ethernet or IPoIB link address.
    Link(String),
}

/// udev puts a GUID or a MAC address after these to name a device.
const DEVICE_PREFIXES: [&str; 3] = ["ibx", "rocex", "enx"];
const DEFAULT_SUBNET: u64 = 0xfe80 << 48;

/// The address that `text` begins with: the bytes before it in the same word, where it ends, and its value.
pub(super) fn at(text: &str) -> Option<(usize, usize, Address)> {
    let word = span(text, |c| c.is_ascii_alphanumeric());
    if let Some(digits) = DEVICE_PREFIXES.iter().find_map(|prefix| word.strip_prefix(prefix)) {
        return Some((word.len() - digits.len(), word.len(), from_digits(digits)?));
    }
    let digits = word.strip_prefix("0x").unwrap_or(word);
    let is_count = digits == word && !word.starts_with('0') && word.chars().all(|c| c.is_ascii_digit());
    if digits.len() >= 16 && !is_count {
        return Some((0, word.len(), from_digits(digits)?));
    }
    // Punctuation or a port may follow, so shorter readings are tried too.
    let run = span(text, |c| c.is_ascii_hexdigit() || matches!(c, ':' | '.'));
    let ends = (2..=run.len().min(64)).rev();
    let mut ends = ends.filter(|end| !text[*end..].starts_with(|c: char| c.is_ascii_alphanumeric()));
    ends.find_map(|end| Some((0, end, punctuated(&run[..end])?)))
}

fn punctuated(text: &str) -> Option<Address> {
    let groups: Vec<&str> = text.split(':').collect();
    let all_of = |digits: usize| groups.iter().all(|group| group.len() == digits);
    if (all_of(2) && groups.len() >= 6) || (all_of(4) && groups.len() == 4) {
        return from_digits(&groups.concat());
    }
    text.parse::<IpAddr>().ok().map(|address| Address::Ip(address.to_canonical()))
}

fn from_digits(digits: &str) -> Option<Address> {
    match digits.len() {
        _ if !digits.chars().all(|c| c.is_ascii_hexdigit()) => None,
        16 => u64::from_str_radix(digits, 16).ok().map(Address::Guid),
        32 => {
            u128::from_str_radix(digits, 16).ok().map(|bits| Address::Ip(Ipv6Addr::from(bits).to_canonical()))
        }
        12 | 40 => Some(Address::Link(digits.to_ascii_lowercase())),
        _ => None,
    }
}

impl Address {
    /// The same at every site, and often the very point of a finding.
    pub(super) fn is_everyones(&self) -> bool {
        match self {
            Self::Ip(IpAddr::V6(address)) if address.to_bits() == u128::from(DEFAULT_SUBNET) << 64 => true,
            Self::Ip(address) => address.is_unspecified() || address.is_loopback(),
            Self::Guid(guid) => [0, DEFAULT_SUBNET].contains(guid),
            Self::Link(_) => false,
        }
    }
}
