//! Which hosts the coordinator is waiting for, so that a run that seems stuck can say why.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use itertools::Itertools;

use crate::base::parallel::lock;

/// Its clones share one list, so a progress line can read it while the agents are still starting.
#[derive(Clone, Default)]
pub struct Waits(Arc<Mutex<Open>>);

#[derive(Default)]
struct Open {
    begun: u64,
    /// In the order that they began.
    waits: BTreeMap<u64, (String, Instant)>,
}

/// The host is awaited until this is dropped.
pub(super) struct Wait {
    list: Waits,
    number: u64,
}

impl Waits {
    /// Each host that owes an answer, with the time since it was asked or last heard from. The longest comes first.
    pub fn longest(&self) -> Vec<(String, Duration)> {
        let open = lock(&self.0);
        let first_of_each = open.waits.values().unique_by(|(host, _)| host);
        first_of_each.map(|(host, since)| (host.clone(), since.elapsed())).collect()
    }

    pub(super) fn begin(&self, host: &str) -> Wait {
        let mut open = lock(&self.0);
        open.begun += 1;
        let number = open.begun;
        open.waits.insert(number, (host.to_owned(), Instant::now()));
        Wait { list: self.clone(), number }
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        lock(&self.list.0).waits.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_listed_once_by_its_oldest_wait_until_it_answers() {
        let waits = Waits::default();
        let hosts = || waits.longest().into_iter().map(|(host, _)| host).join(" ");
        let [first, second, third] = ["b", "a", "b"].map(|host| waits.begin(host));
        assert_eq!(hosts(), "b a");
        drop(first);
        assert_eq!(hosts(), "a b");
        drop((second, third));
        assert_eq!(hosts(), "");
    }
}
