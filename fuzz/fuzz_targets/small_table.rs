//! The reader of `--groups` and run-time files never panics.
#![no_main]

use fabscope::formats::SmallTable;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(table) = SmallTable::parse(text, &["host", "group"]) {
        assert!(table.rows.is_sorted_by_key(|row| row.line));
    }
});
