//! Each host against its rails.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use fabscope_plots::{Cell, Chart, Figure, TileRow, Tiles};
use itertools::Itertools;

use super::data::{Data, Pair, shows};
use super::squares::{self, Squares};
use super::{PlotChoice, titles, words};
use crate::base::groups::commonest;
use crate::base::prose::counted;
use crate::base::text::natural_order;
use crate::base::{hostlist, units::Metric};
use crate::model::{DeviceLocation, Endpoint, EndpointId, Fact, Finding, SampleSet};

/// With more hosts than this, neighbours share a row.
const MAX_ROWS: usize = 160;
/// Rows with the names of several hosts are wider, so fewer of them fit.
const FOLDED_ROWS: usize = 48;
/// More columns than this are devices that are named apart on every host, and not rails.
const MAX_RAILS: usize = 32;
/// Where the colours stop being blue.
const CLEARLY_SLOWER: f64 = 1.1;

/// Whether the fact lies at a host or a port, so that a grid of those can show it.
pub(super) fn is_at_a_port(fact: &Fact) -> bool {
    fact.blames_its_locations()
        && fact.locations.iter().any(|place| place.adapter.is_some() || fact.spec.is_some())
}

pub(super) fn figure(data: &Data, choice: &PlotChoice) -> Option<Figure> {
    let (set, metric) = data.pick(choice, |set, _| data.has_rails() && Squares::are_in(data, set))?;
    let Squares { cells, values, subtitle } = Squares::of(data, set, metric);
    let directions = by_port(data, set, metric, &cells);
    let columns = Columns::of(data, &directions.keys().copied().collect_vec())?;
    let blamed = data.findings().map(|finding| &finding.fact).filter(|fact| is_at_a_port(fact));
    let blamed = blamed.flat_map(|fact| &fact.locations).into_group_map_by(|place| &place.host);

    let by_host = directions.into_iter().chunk_by(|(end, _)| &data.get_endpoint(*end).host);
    let rows = by_host.into_iter().map(|(host, ports)| {
        let (mut row, blamed) = (TileRow::default(), blamed.get(host).map_or(&[][..], Vec::as_slice));
        row.name.clone_from(host);
        for (end, directions) in ports {
            let column = columns.of_end[&end];
            row.cells
                .extend(directions.into_iter().filter_map(|cells| Some((column, typical(cells, metric)?))));
            row.framed
                .extend(blamed.iter().any(|place| place.overlaps(&data.get_location(end))).then_some(column));
        }
        let is_unmeasured = |column: &usize| row.cells.iter().all(|(measured, _)| measured != column);
        let dead = blamed.iter().filter_map(|place| columns.named(place)).filter(is_unmeasured).collect_vec();
        row.framed.extend(dead);
        row
    });

    let mut tiles = Tiles { rows: rows.collect(), ..Tiles::default() };
    if tiles.rows.len() > MAX_ROWS {
        tiles.rows = folded(tiles.rows);
        tiles.note = "A row of several hosts shows the worst of them.".to_owned();
    }
    (tiles.columns, tiles.lower_is_better) = (columns.names, metric.lower_is_better());
    (tiles.value_label, tiles.frame_label) = (squares::value_label(metric), "has a fault".to_owned());

    // A port that is down, or that counts errors, shows here by its frame alone.
    let is_only_framed = |it: &Finding| it.fact.spec.is_none() && is_at_a_port(&it.fact);
    let shown = data.findings().filter(|it| shows(it, set, metric) || is_only_framed(it)).collect_vec();
    let [title, others] = titles::of_map(&shown, set, metric, &values);
    let subtitle = [
        subtitle,
        "Each square is one port's median over its pairs.".to_owned(),
        others,
        squares::absences(data),
    ];
    Some(words::figure(data, set, title, &subtitle, Chart::Tiles(tiles)))
}

/// The cells that speak for each port, as the source and as the target. A sampled port has few partners, so
/// those that are themselves slow or at fault are left out, unless it has no others.
fn by_port(
    data: &Data,
    set: &SampleSet,
    metric: Metric,
    cells: &[(Pair, Cell)],
) -> BTreeMap<EndpointId, [Vec<Cell>; 2]> {
    let host = |end: EndpointId| &data.get_endpoint(end).host;
    let of_hosts = cells.iter().flat_map(|(ends, cell)| ends.map(|end| (host(end), *cell))).into_group_map();
    let level = |(host, cells)| Some((host, badness(typical(cells, metric)?, metric)));
    let levels: HashMap<&String, f64> = of_hosts.into_iter().filter_map(level).collect();
    let blamed = data.shown_in(set, metric).map(|it| &it.fact).filter(|fact| fact.blames_its_locations());
    let blamed: HashSet<&DeviceLocation> = blamed.flat_map(|fact| &fact.locations).collect();
    let is_blamed =
        (0..data.endpoints.len()).map(|end| blamed.contains(&data.get_location(end))).collect_vec();

    let mut ports: BTreeMap<EndpointId, [[Vec<Cell>; 2]; 2]> = BTreeMap::new();
    for &([source, target], cell) in cells {
        for (role, [end, partner]) in [[source, target], [target, source]].into_iter().enumerate() {
            let is_unfair = is_blamed[partner] || levels[host(partner)] > CLEARLY_SLOWER * levels[host(end)];
            let role = if set.spec.is_symmetric() { 0 } else { role };
            ports.entry(end).or_default()[usize::from(is_unfair)][role].push(cell);
        }
    }
    ports
        .into_iter()
        .map(|(end, [fair, rest])| (end, if fair.iter().all(Vec::is_empty) { rest } else { fair }))
        .collect()
}

/// The median, or of two middles the better.
fn typical(mut cells: Vec<Cell>, metric: Metric) -> Option<Cell> {
    let middle = cells.len().checked_sub(1)? / 2;
    Some(*cells.select_nth_unstable_by(middle, |a, b| badness(*a, metric).total_cmp(&badness(*b, metric))).1)
}

/// Twice as high for a cell that is twice as slow.
fn badness(cell: Cell, metric: Metric) -> f64 {
    let share = match cell {
        Cell::Value(value) => value,
        Cell::Against { value, expected } => value / expected,
        Cell::Failed => return f64::INFINITY,
    };
    if metric.lower_is_better() { share } else { 1.0 / share }
}

struct Columns {
    names: Vec<String>,
    of_end: HashMap<EndpointId, usize>,
    /// The device that most hosts have in each.
    devices: Vec<String>,
}

impl Columns {
    /// By the rail that the run found, or in rows that record none, by the device's name.
    fn of(data: &Data, ends: &[EndpointId]) -> Option<Self> {
        let device = |end: EndpointId| data.get_endpoint(end).device.as_deref().unwrap_or("unknown");
        let rail = |end: EndpointId| data.get_endpoint(end).labels.get(Endpoint::RAIL).map(String::as_str);
        let has_rails = ends.iter().all(|end| rail(*end).is_some());
        let by_key = ends
            .iter()
            .copied()
            .into_group_map_by(|&end| rail(end).filter(|_| has_rails).unwrap_or(device(end)));
        let columns = by_key.into_iter().sorted_by_cached_key(|(key, _)| natural_order(key)).collect_vec();
        let usual =
            columns.iter().filter_map(|(_, own)| commonest(own.iter().map(|&end| device(end)))).collect_vec();
        let are_alike = columns.iter().zip(&usual).all(|((_, own), (_, count))| own.len() == *count);
        let has_second_ports = usual.iter().any(|(device, _)| !device.ends_with(":1"));
        let name = |((key, _), (device, _)): (&(&str, _), &(&str, usize))| match are_alike {
            false => format!("rail {key}"),
            true if has_second_ports => (*device).to_owned(),
            true => device.trim_end_matches(":1").to_owned(),
        };
        let places =
            columns.iter().enumerate().flat_map(|(at, (_, own))| own.iter().map(move |end| (*end, at)));
        (columns.len() <= MAX_RAILS).then(|| Self {
            names: columns.iter().zip(&usual).map(name).collect(),
            of_end: places.collect(),
            devices: usual.iter().map(|(device, _)| (*device).to_owned()).collect(),
        })
    }

    /// Where a port that took no part would be.
    fn named(&self, place: &DeviceLocation) -> Option<usize> {
        let name = place.device()?;
        self.devices.iter().position(|it| *it == name || it.strip_suffix(":1") == Some(&name))
    }
}

/// Hosts with a fault keep rows of their own, as far as there is room.
fn folded(rows: Vec<TileRow>) -> Vec<TileRow> {
    let own: BTreeSet<usize> =
        rows.iter().positions(|row| !row.framed.is_empty()).take(FOLDED_ROWS).collect();
    let width = rows.len().div_ceil(FOLDED_ROWS);
    let stretches = rows.into_iter().enumerate().chunk_by(|(at, _)| own.get(at).ok_or(at / width));
    let joined = |rows: Vec<TileRow>| {
        let mut row = TileRow::default();
        row.name = match hostlist::fold(rows.iter().map(|row| &row.name)) {
            list if list.len() <= 24 || rows.len() == 1 => list,
            _ => format!("{} + {}", rows[0].name, counted(rows.len() - 1, "host")),
        };
        for other in rows {
            row.cells.extend(other.cells);
            row.framed.extend(other.framed);
        }
        row
    };
    stretches.into_iter().map(|(_, rows)| joined(rows.map(|(_, row)| row).collect())).collect()
}
