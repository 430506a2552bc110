//! From the numbers of one result to its row.

use crate::formats::import::table::Figures;
use crate::formats::import::trial::{MEBIBYTES, Trial};
use crate::model::{LatencySpread, Row};

pub(super) fn row(trial: &Trial, figures: &Figures) -> Row {
    Row {
        iterations: figures.count(&["iterations"]),
        latency_us: figures.get(&["t_typical", "t_avg"]),
        bandwidth_gbps: bandwidth_gbps(figures),
        message_rate_mps: figures.get(&["msgrate"]),
        spread: Some(Box::new(LatencySpread {
            min_us: figures.get(&["t_min"]),
            mean_us: figures.get(&["t_avg"]),
            p99_us: figures.get(&["99%"]),
            p999_us: figures.get(&["99.9%"]),
            max_us: figures.get(&["t_max"]),
        })),
        ..trial.row(figures.count(&["bytes"]))
    }
}

/// Its "MB" is a MiB in every release.
fn bandwidth_gbps(figures: &Figures) -> Option<f64> {
    let in_mebibytes = figures.get(&["bwaverage[m"]).map(|figure| figure * MEBIBYTES);
    in_mebibytes.or(figures.get(&["bwaverage[g"])).or_else(|| {
        // JSON names no unit. The two are a factor of 119 apart, so the message rate tells.
        let printed = figures.get(&["bwaverage"])?;
        let gbps = figures.get(&["msgrate"])? * figures.get(&["bytes"])? * 0.008;
        Some(if printed > 11.0 * gbps { printed * MEBIBYTES } else { printed })
    })
}
