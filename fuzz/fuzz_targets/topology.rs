//! Whatever reads as a topology can be judged, saved and read back.
//! The seeds decide which tools' readers a run reaches. One seed may hold the output of several.
#![no_main]

use fabscope::answer::analyze_run;
use fabscope::formats;
use fabscope::output::saved::{Rows, write_json};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(run) = formats::parse(bytes) else { return };
    if run.topology.is_empty() {
        return;
    }
    let answer = analyze_run(&run);
    let mut json = Vec::new();
    write_json(&mut json, &run, &answer, Rows::Omitted).unwrap();
    assert_eq!(formats::parse(&json).unwrap().topology, run.topology);
});
