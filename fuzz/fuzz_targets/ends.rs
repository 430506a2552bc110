//! No pattern of `--ends` makes the importer panic. The first line is the pattern, and the rest is the paste.
#![no_main]

use fabscope::formats::{self, EndsPattern, Input};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some((pattern, paste)) = text.split_once('\n') else { return };
    let Ok(pattern) = pattern.parse::<EndsPattern>() else { return };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, paste).unwrap();
    let _ = formats::load(&[Input::from(file.path().to_owned()).with_ends(&pattern)]);
});
