//! Whatever reads as results (CSV, JSON or another tool's output) can be judged, saved and read back.
//! The seeds decide which of those parsers a run reaches.
#![no_main]

use fabscope::answer::{Answer, analyze_run};
use fabscope::formats::{self, Dialect, RowWriter};
use fabscope::model::Row;
use fabscope::output::saved::{Rows, write_json};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(run) = formats::parse(bytes) else { return };
    // Pasted adapters and run times reach rules that live hosts do not.
    analyze_run(&run);
    let rows: Vec<Row> = run.rows.iter().cloned().map(Row::rounded).collect();
    let figures = |rows: &[Row]| -> Vec<_> {
        rows.iter().map(|row| (row.spec, row.status, row.size, row.latency_us, row.bandwidth_gbps)).collect()
    };
    for dialect in [Dialect::Comma, Dialect::Semicolon] {
        let mut csv = Vec::new();
        RowWriter::new(&mut csv, dialect).write(&rows).unwrap();
        assert_eq!(figures(&formats::parse(&csv).unwrap().rows), figures(&rows));
    }
    let mut json = Vec::new();
    write_json(&mut json, &run, &Answer::default(), Rows::Included).unwrap();
    let again = formats::parse(&json).unwrap();
    assert_eq!((figures(&again.rows), again.hosts.len()), (figures(&rows), run.hosts.len()));
});
