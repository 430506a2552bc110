//! Tells a stock `ibv_rc_pingpong` that was started with other flags from a path that is broken.

use std::net::Ipv6Addr;

use fabscope_kernels::{Failure, FailureKind, MismatchSymptom, PeerResult};

/// A message that fits this is one packet at any MTU.
const SMALLEST_MTU: u64 = 256;

/// What this end used, and the GID that the far end sent.
pub(super) struct Terms {
    pub size: u64,
    pub mtu: u32,
    pub iterations: u64,
    /// Ours, then the peer's. Zero stands for none.
    pub gids: [[u8; 16]; 2],
}

impl Terms {
    /// Which flag differs and what shows it. `failures` are the encounter's own, with the adapter's events.
    pub fn mismatch(&self, met: &PeerResult, failures: &[Failure]) -> Option<String> {
        let Self { size, mtu, iterations, .. } = *self;
        let shows = |sign| failures.iter().any(|failure| failure.symptom == Some(sign));
        if let Some(length) = met.first_message_bytes.filter(|&length| length as u64 != size) {
            return Some(format!("-s differs: the far end sent {length} bytes, and this end {size}"));
        }
        if met.peer_continued {
            return Some(format!("-n differs: the far end went on after {iterations} round trips"));
        }
        let cause = failures.iter().map(|failure| failure.kind).min()?;
        if met.round_trips > 0 {
            let fell_silent = cause == FailureKind::Timeout || shows(MismatchSymptom::Unacknowledged);
            let count = met.round_trips;
            return (fell_silent && count < iterations && is_likely_typed(count)).then(|| {
                format!("-n very likely differs: the far end left after {count} of {iterations} round trips")
            });
        }
        if shows(MismatchSymptom::TooLong) {
            Some(format!("-s differs: the far end sent more than {size} bytes"))
        } else if shows(MismatchSymptom::InvalidRequest) && size <= SMALLEST_MTU {
            Some(format!(
                "-s very likely differs: a message was refused as invalid, and this end uses {size} bytes"
            ))
        } else if shows(MismatchSymptom::InvalidRequest) {
            Some(format!(
                "-m or -s very likely differs: the first message was refused as invalid, and this end uses an MTU \
                 of {mtu} and {size} bytes"
            ))
        } else {
            self.gid_mismatch().filter(|_| met.first_message_bytes.is_none())
        }
    }

    fn gid_mismatch(&self) -> Option<String> {
        let [own, peer] = self.gids.map(Ipv6Addr::from);
        if own.is_unspecified() {
            None
        } else if peer.is_unspecified() {
            Some(format!(
                "-g is missing or names an empty GID: the far end sent none, and this end uses {own}"
            ))
        } else {
            (own.to_ipv4_mapped().is_some() != peer.to_ipv4_mapped().is_some()).then(|| {
                format!("-g differs: of the far end's GID {peer} and this end's {own}, only one is IPv4")
            })
        }
    }
}

/// A peer that has finished is as silent as a path that has died. But a path hardly dies in the first few
/// milliseconds, nor later at a round number.
fn is_likely_typed(count: u64) -> bool {
    count <= 1000 || count.is_multiple_of(100) || count.is_power_of_two()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(round_trips: u64, status: u32) -> Option<String> {
        let failure = Failure::from_completion(status, 0);
        let outcome = Err(failure.clone());
        let met = PeerResult {
            outcome,
            round_trips,
            first_message_bytes: None,
            peer_continued: false,
            cpu_pct: None,
        };
        Terms { size: 4096, mtu: 1024, iterations: 1_000_000, gids: [[0; 16]; 2] }.mismatch(&met, &[failure])
    }

    #[test]
    fn silence_is_a_mismatch_only_after_a_count_that_someone_would_type() {
        assert!(verdict(5000, 12).unwrap().starts_with("-n"));
        assert_eq!([verdict(0, 12), verdict(73_219, 12)], [None, None]);
    }

    #[test]
    fn a_refusal_after_good_round_trips_is_a_fault() {
        assert!(verdict(0, 9).unwrap().starts_with("-m or -s"));
        assert_eq!([verdict(500, 9), verdict(0, 10)], [None, None]);
    }
}
