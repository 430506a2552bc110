//! Runs with known figures, for the tests of plots and reports.

use std::sync::Arc;

use crate::base::units::Bytes;
use crate::model::{About, Endpoint, Operation, Row, Run, Test, TrafficSpec};

pub fn endpoint(host: &str, model: &str) -> Arc<Endpoint> {
    Arc::new(Endpoint {
        host: host.to_owned(),
        device: Some("mlx5_0:1".to_owned()),
        vendor: Some(model.to_owned()),
        model: Some(model.to_owned()),
        limit_gbps: Some(32.0),
        ..Endpoint::default()
    })
}

/// n01 to n03 are of model Fast, and n04 to n06 of model Slow.
pub fn six_hosts() -> Vec<Arc<Endpoint>> {
    (1..=6).map(|n| endpoint(&format!("n0{n}"), if n <= 3 { "Fast" } else { "Slow" })).collect()
}

/// Three repeats of every directed pair. `fill` is also given a noise factor within 0.3% of 1.
pub fn rows(ends: &[Arc<Endpoint>], spec: TrafficSpec, size: u64, fill: impl Fn(&mut Row, f64)) -> Vec<Row> {
    let mut random = fastrand::Rng::with_seed(size);
    let mut rows = Vec::new();
    for (source, target) in ends.iter().flat_map(|a| ends.iter().map(move |b| (a, b))).filter(|(a, b)| a != b)
    {
        for repeat in 1..=3 {
            let mut row = Row::new(spec, Arc::clone(source), Arc::clone(target));
            (row.size, row.repeat) = (Some(Bytes(size)), Some(repeat));
            fill(&mut row, 0.997 + 0.006 * random.f64());
            rows.push(row);
        }
    }
    rows
}

pub fn bandwidth(ends: &[Arc<Endpoint>], size: u64, gbps: impl Fn(&Row) -> f64) -> Vec<Row> {
    let spec = TrafficSpec { operation: Some(Operation::Write), ..TrafficSpec::new(Test::Bw) };
    rows(ends, spec, size, |row, noise| row.bandwidth_gbps = Some(gbps(row) * noise))
}

/// Mixed pairs get 20% less than the others.
pub fn penalised(row: &Row) -> f64 {
    if row.source.model == row.target.model { 25.0 } else { 20.0 }
}

pub fn run_of(rows: Vec<Row>) -> Run {
    let about = About { started: Some("2026-03-01T09:30:00Z".to_owned()), ..About::default() };
    Run { about, rows, ..Run::default() }
}
