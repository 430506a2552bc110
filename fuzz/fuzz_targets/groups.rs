//! The file of `--groups` is read as a topology or refused, and never panics.
#![no_main]

use fabscope::app::AnalysisOverrides;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let _ = AnalysisOverrides { groups: Some(file.path().to_owned()), ..AnalysisOverrides::default() }
        .apply_to(None);
});
