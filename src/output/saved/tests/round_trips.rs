use proptest::prelude::*;

use super::*;
use crate::base::seeded;
use crate::formats::{Dialect, parse};
use crate::model::{
    About, Absence, AbsentHost, Fact, Finding, FindingId, Host, LatencySpread, Message, Origin, Row, Run,
    Severity, Test, TrafficSpec,
};

#[test]
fn every_field_reads_back_from_every_format() {
    let rows = vec![full_row(), Row::new(TrafficSpec::new(Test::Latency), Arc::default(), Arc::default())];
    assert_eq!(parsed(&as_csv(&rows, Dialect::Comma)).rows, rows);
    assert_eq!(parsed(&as_csv(&rows, Dialect::Semicolon)).rows, rows);
    let run = Run {
        about: About { simulated: Some("healthy".into()), ..About::default() },
        hosts: vec![Host { name: "n01".into(), ..Host::default() }],
        absent: vec![AbsentHost {
            name: "n03".into(),
            why: Absence::Busy { device: "qib0".into(), gbps: 3.5 },
        }],
        rows,
        ..Run::default()
    };
    assert_eq!(parsed(&as_json(&run)), run);
}

#[test]
fn json_has_numbers_flags_and_nulls() {
    let rows = vec![Row { latency_us: None, ..full_row() }];
    let json: serde_json::Value = serde_json::from_str(&as_json(&Run { rows, ..Run::default() })).unwrap();
    let row = &json["results"][0];
    assert_eq!((&json["schema"], &json["simulated"]), (&1.into(), &false.into()));
    assert_eq!((&row["size_bytes"], &row["bidirectional"]), (&65536.into(), &true.into()));
    assert_eq!(row.get("latency_us"), Some(&serde_json::Value::Null));
    assert_eq!(row["bandwidth_of_limit_pct"], 75.0, "75 of twice 50 Gb/s");
}

#[test]
fn the_semicolon_dialect_changes_numbers_and_not_text() {
    let text = as_csv(&[full_row()], Dialect::Semicolon);
    assert!(text.contains(";1,59;75;0,143051;1234,5;") && text.contains(";2.42.5000;"), "{text}");
}

#[test]
fn formulas_are_neutralised() {
    for name in ["=1+1", "+x", "-x", "@SUM(A1)", "\t=1", "'=1"] {
        let rows = [Row { source: end(name, name), ..full_row() }];
        let text = as_csv(&rows, Dialect::Comma);
        assert!(text.contains(&format!(",'{name},")), "{text}");
        assert_eq!(parsed(&text).rows, rows);
    }
}

#[test]
fn simulated_results_say_so_in_every_table() {
    let mut row = full_row();
    row.spec.origin = Origin::Simulated;
    let run = parsed(&as_csv(&[row], Dialect::Comma));
    assert!(run.about.simulated.is_some());
    let mut finding = Finding::new(
        Fact::new(FindingId::SlowHost, Severity::Warning, Vec::new()),
        Message::new("=n01 is slow", Vec::new(), ""),
    );
    (finding.hosts, finding.interval_pct) = (vec!["n01".into(), "n02".into()], Some([-1.5, 2.0]));
    let mut text = Vec::new();
    write_findings(&mut text, &run, &Answer { findings: vec![finding], ..Answer::default() }, Dialect::Comma)
        .unwrap();
    let text = String::from_utf8(text).unwrap();
    assert!(
        text.ends_with("simulated,culprits,pairs,cables,perftest\nslow-host,warning,n01 n02,,'=n01 is slow,,,,,,,-1.5,2,,true,,,,\n"),
        "{text}"
    );
    assert!(refusal(&text).contains("--table rows"));
}

#[test]
fn json_that_cannot_be_trusted_is_refused() {
    assert!(refusal(r#"{"schema": 2, "results": 7}"#).contains("use a newer fabscope"));
    assert!(refusal(r#"{"name": "x"}"#).contains("no \"schema\""));
    assert!(refusal("{\"schema\": 1,\n\"results\": [{").contains("line 2: the JSON is cut short"));
    assert!(refusal(r#"{"schema": 1} {"schema": 1}"#).contains("one run in a file"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_rounded_row_equals_the_row_read_back(
        text in "(NA|[-=' \t\n\",;#aµ0.])(NA|[-=' \t\n\",;#aµ0.]){0,5}",
        figures in prop::array::uniform3(prop_oneof![any::<f64>(), 0.0..1e4, 0.0..1e-3]),
    ) {
        let mut source = (*end(&text, &text)).clone();
        source.labels.insert("rack".into(), text.clone());
        let rows = vec![Row {
            source: Arc::new(source),
            error: Some(text.into()),
            latency_us: Some(figures[0]),
            bandwidth_gbps: Some(figures[1]),
            spread: Some(Box::new(LatencySpread { p99_us: Some(figures[2]), ..Default::default() })),
            ..full_row()
        }.rounded()];
        prop_assert_eq!(&parsed(&as_csv(&rows, Dialect::Comma)).rows, &rows);
        prop_assert_eq!(&parsed(&as_csv(&rows, Dialect::Semicolon)).rows, &rows);
        prop_assert_eq!(&parsed(&as_json(&Run { rows: rows.clone(), ..Run::default() })).rows, &rows);
    }

    #[test]
    fn damaged_files_give_sound_figures_or_an_error(
        is_json: bool,
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..6),
    ) {
        let run = Run { rows: vec![full_row(); 2], ..Run::default() };
        let mut bytes = if is_json { as_json(&run) } else { as_csv(&run.rows, Dialect::Comma) }.into_bytes();
        for (place, byte) in edits {
            *place.get_mut(&mut bytes) = byte;
        }
        for row in parse(&bytes).unwrap_or_default().rows {
            prop_assert!(row.latency_us.is_none_or(|latency| latency.is_finite() && latency >= 0.0));
        }
    }
}
