//! Comparisons, findings, the work list and grades as CSV. Their cells are those of their JSON.

use std::io::{self, Write};

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use crate::answer::Answer;
use crate::formats::Dialect;
use crate::formats::cell::Cell;
use crate::formats::number::round;
use crate::formats::write::csv::CellWriter;
use crate::model::Run;

const CLASSES: &str = "class_a class_b metric size_bytes";
const KIND: &str = "test mode operation transport bidirectional srq queue_pairs origin";
const EFFECT: &str = "effect_pct interval_low_pct interval_high_pct";
const MIXING: &str =
    "median_aa median_bb median_ab pairs_aa pairs_bb pairs_ab predicted_ab plain_pct explained_pct";

/// What the answer compared: before with after if it had a baseline, else run times if any, else classes.
pub fn write_comparisons(out: impl Write, run: &Run, answer: &Answer, dialect: Dialect) -> io::Result<()> {
    let out = CellWriter::new(out, dialect);
    let details = &answer.details;
    if !details.changes.is_empty() {
        let columns = [
            CLASSES,
            "pairs median_before median_after",
            EFFECT,
            "p_value verdict",
            KIND,
            "simulated memory gpus_per_host threads",
        ];
        write_table(out, run, &columns, &details.changes)
    } else if !details.runtimes.is_empty() {
        let columns = [
            "group_a group_b runs_a runs_b seconds_a seconds_b",
            EFFECT,
            "p_value verdict conclusion simulated",
        ];
        write_table(out, run, &columns, &details.runtimes)
    } else {
        write_table(
            out,
            run,
            &[
                CLASSES,
                MIXING,
                EFFECT,
                "p_value verdict",
                KIND,
                "conclusion simulated memory gpus_per_host threads",
            ],
            &answer.comparisons,
        )
    }
}

pub fn write_findings(out: impl Write, run: &Run, answer: &Answer, dialect: Dialect) -> io::Result<()> {
    let columns = [
        "id severity hosts devices summary evidence fix reproduce metric size_bytes",
        EFFECT,
        "causes simulated culprits pairs cables perftest",
    ];
    write_table(CellWriter::new(out, dialect), run, &columns, &answer.findings)
}

pub fn write_actions(out: impl Write, run: &Run, answer: &Answer, dialect: Dialect) -> io::Result<()> {
    let columns = [
        "severity host device pci_address switch port far_switch far_port findings fault action confirm simulated",
        "serial_numbers part_numbers",
    ];
    write_table(CellWriter::new(out, dialect), run, &columns, &answer.details.actions)
}

pub fn write_grades(out: impl Write, run: &Run, answer: &Answer, dialect: Dialect) -> io::Result<()> {
    let columns = ["host device result bandwidth_gbps latency_us shortfalls simulated"];
    write_table(CellWriter::new(out, dialect), run, &columns, &answer.details.endpoints)
}

fn write_table(
    mut out: CellWriter<impl Write>,
    run: &Run,
    columns: &[&str],
    items: &[impl Serialize],
) -> io::Result<()> {
    let names = || columns.iter().flat_map(|names| names.split(' '));
    out.line(names().map(Cell::Text))?;
    let simulated = run.is_simulated();
    for item in items {
        let mut item = serde_json::to_value(item)?;
        item["simulated"] = simulated.into();
        let values: Vec<Value> = names().map(|name| value(&item, name)).collect();
        out.line(values.iter().map(cell))?;
    }
    out.flush()
}

/// Pairs become two columns, and lists one cell.
fn value(item: &Value, column: &str) -> Value {
    let joined = |separator| {
        let words = item[column].as_array().into_iter().flatten().filter_map(Value::as_str);
        Value::from(words.collect::<Vec<_>>().join(separator))
    };
    let each = |show: &dyn Fn(&Value) -> String| {
        Value::from(item[column].as_array().into_iter().flatten().map(show).join(" "))
    };
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let end = |end: &Value| format!("{}:{}", text(&end["node"]), end["port"]);
    let (name, index) = match column {
        "pairs" if item[column].is_array() => {
            return each(&|pair| format!("{}>{}", text(&pair[0]), text(&pair[1])));
        }
        "cables" => return each(&|cable| format!("{}={}", end(&cable["ends"][0]), end(&cable["ends"][1]))),
        "culprits" | "hosts" | "devices" | "causes" | "findings" | "serial_numbers" | "part_numbers" => {
            return joined(" ");
        }
        "shortfalls" => return joined("; "),
        "result" => return if item["passed"] == true { "pass" } else { "fail" }.into(),
        "evidence" | "reproduce" | "perftest" => return joined("\n"),
        "class_a" => ("classes", 0),
        "class_b" => ("classes", 1),
        "group_a" => ("groups", 0),
        "group_b" => ("groups", 1),
        "runs_a" => ("runs", 0),
        "runs_b" => ("runs", 1),
        "seconds_a" => ("seconds", 0),
        "seconds_b" => ("seconds", 1),
        "interval_low_pct" => ("interval_pct", 0),
        "interval_high_pct" => ("interval_pct", 1),
        _ => return item[column].clone(),
    };
    item[name][index].clone()
}

fn cell(value: &Value) -> Cell<'_> {
    match value {
        Value::String(text) => Cell::Text(text),
        Value::Bool(flag) => Cell::Flag(*flag),
        Value::Number(number) => {
            let figure = || number.as_f64().map(|figure| Cell::Number(round(figure) + 0.0));
            number.as_u64().map(Cell::Count).or_else(figure).unwrap_or(Cell::Empty)
        }
        _ => Cell::Empty,
    }
}
