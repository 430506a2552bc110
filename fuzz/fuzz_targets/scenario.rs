//! The file of `--simulate` is read as a scenario or refused, and never panics.
#![no_main]

use fabscope::cluster::Scenario;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let Ok(scenario) = Scenario::load(file.path().to_str().unwrap()) else { return };
    // A large cluster reaches no more code than a small one, and takes far longer.
    if scenario.host_names().len() <= 64 {
        let _ = scenario.simulate(&[], 1);
    }
});
