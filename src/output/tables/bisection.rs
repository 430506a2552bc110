//! All hosts sending at once: bandwidth by switch and by host beside what is allowed, and latency idle and loaded.

use itertools::Itertools;

use super::{Cell, Column, Summary, Table, Tone, cells};
use crate::analysis::load::{Bisection, HostLoad, LoadBound, LoadLatency, SwitchLoad};
use crate::base::prose::counted;
use crate::base::units::{Metric, three_digits};

/// Of switches, and of hosts. Where there are more, these are the worst.
const MAX_LINES: usize = 12;

impl Summary<'_> {
    pub(crate) fn bisections(&self) -> Vec<Table> {
        let tables = |it: &Bisection| [Some(whole(it)), switches(it), Some(hosts(it)), latency(it)];
        self.answer.details.bisections.iter().flat_map(tables).flatten().collect()
    }
}

fn gbps(heading: &str) -> Column {
    Column::figures(heading, Metric::Bandwidth.unit())
}

fn against_allowed(got: f64, allowed: Option<f64>, tone: Tone) -> [Cell; 3] {
    let share = allowed.map(|allowed| Cell::toned(format!("{:.0}", 100.0 * got / allowed), tone));
    [Cell::toned(three_digits(got), tone), cells::figure(allowed), share.into()]
}

fn against_allowed_columns() -> [Column; 3] {
    [gbps("sent"), gbps("allowed"), Column::figures("of allowed", "%")]
}

fn whole(bisection: &Bisection) -> Table {
    let Bisection { size_bytes, pairings, total_gbps, allowed_gbps, .. } = *bisection;
    let size = size_bytes.map(|size| format!("{size}, ")).unwrap_or_default();
    let line = |name: String, count: usize| {
        let figures =
            against_allowed(total_gbps / count as f64, allowed_gbps.map(|it| it / count as f64), Tone::Plain);
        [name.into()].into_iter().chain(figures).collect()
    };
    let columns = [Column::words("")].into_iter().chain(against_allowed_columns()).collect();
    let streams = bisection.streams;
    let lines = [
        line(format!("{} at once", counted(streams, "stream")), 1),
        line("each, on average".to_owned(), streams),
    ];
    let bound = match bisection.bound {
        LoadBound::Routes => {
            "Allowed is each stream's fair share of the cables on its route, up to what its hosts can do."
        }
        LoadBound::Uplinks => {
            "Allowed is each stream's fair share of its switches' uplinks. The routes are not known, and streams that \
             they put on one cable get less."
        }
        LoadBound::Peers => {
            "The cables are not known, so allowed is each stream's fair share of what the best leaves carried. Streams \
             that are hashed to one cable get less, so leaves are compared with each other."
        }
        LoadBound::Unknown => {
            "What the cables allow is not known, so traffic between switches is not judged. On InfiniBand, give \
             --topology the output of ibnetdiscover and dump_fts."
        }
    };
    let shared = "Some hosts share the cores of one machine, so the figures are not judged.";
    Table::new(format!("Bisection (write, {size}{})", counted(pairings, "pairing")), columns, lines)
        .noting([bound].into_iter().chain(bisection.shares_cores.then_some(shared)))
}

/// In their own order if all are shown, and else the worst first.
fn by_merit<T>(all: &[T], merit: impl Fn(&T) -> (f64, Option<f64>)) -> (Vec<&T>, &'static str) {
    if all.len() <= MAX_LINES {
        return (all.iter().collect(), "");
    }
    let is_bounded = all.iter().all(|it| merit(it).1.is_some());
    let figure = |it: &T| merit(it).0 / merit(it).1.filter(|_| is_bounded).unwrap_or(1.0);
    (all.iter().sorted_by(|a, b| figure(a).total_cmp(&figure(b))).collect(), ", worst first")
}

fn switches(bisection: &Bisection) -> Option<Table> {
    let (switches, order) = by_merit(&bisection.switches, |it| (it.bandwidth_gbps, it.allowed_gbps));
    let columns =
        [Column::words("switch"), Column::figures("hosts", "")].into_iter().chain(against_allowed_columns());
    let line = |it: &SwitchLoad| {
        let figures = against_allowed(it.bandwidth_gbps, it.allowed_gbps, Tone::Plain);
        let names = [it.switch.as_str().into(), it.hosts.to_string().into()];
        names.into_iter().chain(figures).chain([cells::figure(it.uplinks_gbps)]).collect()
    };
    let columns = columns.chain([gbps("uplinks")]).collect();
    Table::new(format!("Out of each switch{order}"), columns, switches.into_iter().map(line))
        .cut_to(MAX_LINES)
        .if_filled()
}

fn hosts(bisection: &Bisection) -> Table {
    let (hosts, order) = by_merit(&bisection.hosts, |it| (it.bandwidth_gbps, it.allowed_gbps));
    let has_rails = !bisection.hosts.iter().map(|it| &it.host).all_unique();
    let columns =
        ["host", "device", "switch"].map(Column::words).into_iter().chain(against_allowed_columns());
    let line = |it: &HostLoad| {
        let names =
            [Some(it.host.as_str()), it.device.as_deref().filter(|_| has_rails), it.switch.as_deref()];
        let tone = if it.poor { Tone::Warning } else { Tone::Plain };
        let figures = against_allowed(it.bandwidth_gbps, it.allowed_gbps, tone);
        let others = [Some(it.least_gbps), it.limit_gbps].map(cells::figure);
        names.into_iter().map(Cell::from).chain(figures).chain(others).collect()
    };
    let columns = columns.chain([gbps("at worst"), gbps("link, slot")]).collect();
    Table::new(format!("From each host{order}"), columns, hosts.into_iter().map(line)).cut_to(MAX_LINES)
}

fn latency(bisection: &Bisection) -> Option<Table> {
    let unit = Metric::Latency.unit();
    let columns =
        vec![Column::words("fabric"), Column::figures("median", unit), Column::figures("p99", unit)];
    let line = |(name, latency): (&str, Option<LoadLatency>)| {
        latency.map(|it| vec![name.into(), cells::figure(Some(it.median_us)), cells::figure(it.p99_us)])
    };
    let lines = [("idle", bisection.idle), ("loaded", bisection.loaded)].into_iter().filter_map(line);
    Table::new("Latency of a few of the pairs", columns, lines).if_filled()
}
