//! Host lists and host files give safe names, which fold and expand again to the same set.
#![no_main]

use std::collections::BTreeSet;

use fabscope::base::hostlist::{expand, fold};
use fabscope::formats::parse_hostfile;

libfuzzer_sys::fuzz_target!(|text: &str| {
    fold(text.lines());
    for names in [expand(text).ok(), parse_hostfile(text).ok()].into_iter().flatten() {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:@%".contains(c);
        assert!(names.iter().all(|name| !name.starts_with('-') && name.chars().all(is_plain)));
        let some: BTreeSet<_> = names.into_iter().take(200).collect();
        assert_eq!(BTreeSet::from_iter(expand(&fold(&some)).unwrap()), some);
    }
});
