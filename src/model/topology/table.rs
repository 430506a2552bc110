//! A switch's forwarding table.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use miniz_oxide::deflate::compress_to_vec_zlib;
use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;
use serde::{Deserialize, Serialize};

/// Higher LIDs are multicast addresses.
const LAST_UNICAST_LID: u16 = 0xbfff;
/// The value that switches store for a LID with no route.
const NO_ROUTE: u8 = 255;

/// A port without an assigned LID reports 0 or 65535.
pub(crate) fn is_unicast(lid: u16) -> bool {
    (1..=LAST_UNICAST_LID).contains(&lid)
}

/// The egress port of each LID, one byte each. Serialized with zlib and then Base64.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct ForwardingTable(Vec<u8>);

impl ForwardingTable {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get_port(&self, lid: u16) -> Option<u8> {
        self.0.get(usize::from(lid)).copied().filter(|port| *port != NO_ROUTE)
    }

    pub fn set(&mut self, lid: u16, port: u8) {
        if lid <= LAST_UNICAST_LID && port != NO_ROUTE {
            let lid = usize::from(lid);
            self.0.resize(self.0.len().max(lid + 1), NO_ROUTE);
            self.0[lid] = port;
        }
    }

    /// Each LID that has a route, with its port.
    pub fn entries(&self) -> impl Iterator<Item = (u16, u8)> {
        (0..=LAST_UNICAST_LID).zip(self.0.iter().copied()).filter(|(_, port)| *port != NO_ROUTE)
    }
}

impl FromIterator<(u16, u8)> for ForwardingTable {
    fn from_iter<I: IntoIterator<Item = (u16, u8)>>(entries: I) -> Self {
        let mut table = Self::default();
        entries.into_iter().for_each(|(lid, port)| table.set(lid, port));
        table
    }
}

impl From<ForwardingTable> for String {
    fn from(table: ForwardingTable) -> Self {
        STANDARD.encode(compress_to_vec_zlib(&table.0, 3))
    }
}

impl TryFrom<String> for ForwardingTable {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let most = usize::from(LAST_UNICAST_LID) + 1;
        let packed = STANDARD.decode(text).ok();
        let ports = packed.and_then(|packed| decompress_to_vec_zlib_with_limit(&packed, most).ok());
        ports.map(Self).ok_or("a switch's forwarding table is damaged; save or copy the run again")
    }
}
