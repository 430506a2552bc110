//! The kinds of traffic that a queue pair can carry.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Send,
    Write,
    Read,
    /// Fetch-and-add, always of 8 bytes.
    Atomic,
}

impl Operation {
    pub const ALL: [Self; 4] = [Self::Send, Self::Write, Self::Read, Self::Atomic];

    pub fn name(self) -> &'static str {
        match self {
            Self::Send => "send",
            Self::Write => "write",
            Self::Read => "read",
            Self::Atomic => "atomic",
        }
    }

    /// Whether the target's adapter responds without its CPU, so that a latency is a whole round trip.
    pub fn is_fetch(self) -> bool {
        matches!(self, Self::Read | Self::Atomic)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    /// Reliable connection.
    Rc,
    /// Unreliable connection.
    Uc,
    /// Unreliable datagram.
    Ud,
}

impl Transport {
    pub const ALL: [Self; 3] = [Self::Rc, Self::Uc, Self::Ud];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rc => "rc",
            Self::Uc => "uc",
            Self::Ud => "ud",
        }
    }

    pub fn supports(self, operation: Operation) -> bool {
        match self {
            Self::Rc => true,
            Self::Uc => !operation.is_fetch(),
            Self::Ud => operation == Operation::Send,
        }
    }
}
