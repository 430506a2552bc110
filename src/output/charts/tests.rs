use std::sync::Arc;

use fabscope_plots::{Cell, Chart};

use super::*;
use crate::answer::{analyze_run, analyze_with};
use crate::model::{Endpoint, LatencySpread, Mode, Origin, Phase, SetupTimes, Status, Test, TrafficSpec};
use crate::output::fixtures::{bandwidth, endpoint, penalised, rows, run_of, six_hosts};

fn try_plot(run: &Run, choice: PlotChoice) -> Result<Figure, PlotError> {
    let config = AnalysisConfig::default();
    plot(run, &analyze_with(run, &config), &config, &choice)
}

fn chosen(run: &Run) -> Figure {
    try_plot(run, PlotChoice::default()).unwrap()
}

fn of_kind(kind: PlotKind) -> PlotChoice {
    PlotChoice { kind: Some(kind), ..PlotChoice::default() }
}

fn near(value: f64, expected: f64) -> bool {
    (value / expected - 1.0).abs() < 0.01
}

#[test]
fn a_penalty_gives_the_comparison_under_the_findings_own_words() {
    let run = run_of(bandwidth(&six_hosts(), 65536, penalised));
    let (figure, answer) = (chosen(&run), analyze_run(&run));
    let penalty = answer.findings.iter().find(|finding| finding.id == "cross-vendor-penalty").unwrap();
    assert_eq!(figure.title, penalty.summary.trim_end_matches('.'));
    assert!(figure.footer.starts_with("2026-03-01 09:30 UTC · fabscope "), "{}", figure.footer);
    let Chart::Strips(chart) = figure.chart else { panic!("not a comparison") };
    assert_eq!(chart.strips.iter().map(|strip| strip.values.len()).collect::<Vec<_>>(), [3, 3, 9]);
    let mixed = &chart.strips[2];
    assert!(near(mixed.median.unwrap(), 20.0) && near(mixed.predicted.unwrap(), 25.0));
    assert!(mixed.interval.unwrap().iter().all(|end| near(*end, 20.0)));
}

#[test]
fn a_heat_map_is_ordered_by_class_and_tells_failed_from_unmeasured() {
    let ends = [("n10", "A"), ("n1", "B"), ("n2", "A")].map(|(host, model)| endpoint(host, model));
    let mut run = run_of(bandwidth(&ends, 65536, |_| 25.0));
    for row in run.rows.iter_mut().filter(|row| row.source.host == "n2") {
        row.status = if row.target.host == "n1" { Status::Timeout } else { Status::Unsupported };
    }
    let Chart::HeatMap(map) = chosen(&run).chart else { panic!("not a heat map") };
    assert_eq!(map.members.iter().map(|member| &member.name).collect::<Vec<_>>(), ["n2", "n10", "n1"]);
    let from_n2: Vec<_> = map.cells.iter().filter(|(row, ..)| *row == 0).collect();
    assert_eq!(from_n2, [&(0, 2, Cell::Failed)]);
}

#[test]
fn a_finding_about_one_operation_never_titles_another() {
    let mut run = run_of(bandwidth(&six_hosts(), 65536, penalised));
    for mut row in bandwidth(&six_hosts(), 65536, |_| 25.0) {
        row.spec.operation = Some(Operation::Read);
        run.rows.push(row);
    }
    let of = |operation| PlotChoice { operation: Some(operation), ..of_kind(PlotKind::Heatmap) };
    assert!(try_plot(&run, of(Operation::Write)).unwrap().title.starts_with("Mixing"));
    assert!(
        try_plot(&run, of(Operation::Read)).unwrap().title.starts_with("Read bandwidth at 64 KiB is within")
    );
}

fn shortfall(cell: &Cell) -> f64 {
    let Cell::Against { value, expected } = cell else { panic!("nothing is expected of {cell:?}") };
    value / expected
}

#[test]
fn a_slow_host_stands_out_although_another_kind_is_slower_still() {
    let ends =
        Vec::from_iter((1..=10).map(|n| endpoint(&format!("n{n:02}"), if n <= 5 { "old" } else { "new" })));
    let ends = Vec::from_iter(ends.iter().map(|end| {
        let link_gbps = Some(if end.host.as_str() <= "n05" { 8.0 } else { 32.0 });
        Arc::new(Endpoint { link_gbps, limit_gbps: link_gbps, ..Endpoint::clone(end) })
    }));
    let gbps = |end: &Endpoint| if end.host == "n08" { 15.0 } else { end.link_gbps.unwrap() * 0.94 };
    let run = run_of(bandwidth(&ends, 65536, |row| gbps(&row.source).min(gbps(&row.target))));
    let figure = chosen(&run);
    assert!(figure.title.starts_with("n08"), "{}", figure.title);
    let Chart::HeatMap(map) = figure.chart else { panic!("not a heat map") };
    let is_new = |place: &usize| map.members[*place].group == "new";
    for (from, to, cell) in &map.cells {
        let is_slow = is_new(from) && is_new(to) && [from, to].iter().any(|at| map.members[**at].flagged);
        assert!((shortfall(cell) - if is_slow { 0.5 } else { 1.0 }).abs() < 0.03, "{from} {to} {cell:?}");
    }
}

#[test]
fn mixed_pairs_at_fault_are_held_to_what_their_kinds_reach() {
    let run = run_of(bandwidth(&six_hosts(), 65536, penalised));
    let Chart::HeatMap(map) = try_plot(&run, of_kind(PlotKind::Heatmap)).unwrap().chart else { panic!() };
    for (from, to, cell) in &map.cells {
        let is_mixed = map.members[*from].group != map.members[*to].group;
        assert!((shortfall(cell) - if is_mixed { 0.8 } else { 1.0 }).abs() < 0.02, "{cell:?}");
    }
}

#[test]
fn several_rails_give_a_grid_in_which_only_the_slow_port_is_coloured() {
    let rail = |rail: usize| {
        let on_rail = |n| Endpoint {
            device: Some(format!("mlx5_{rail}:1")),
            ..Endpoint::clone(&endpoint(&format!("n{n}"), "A"))
        };
        let is_slow = |end: &Endpoint| end.host == "n3" && rail == 1;
        let ends = Vec::from_iter((1..=4).map(on_rail).map(Arc::new));
        bandwidth(&ends, 65536, |row| if is_slow(&row.source) || is_slow(&row.target) { 10.0 } else { 25.0 })
    };
    let run = run_of((0..3).flat_map(rail).collect());
    let Chart::Tiles(grid) = chosen(&run).chart else { panic!("not a grid") };
    assert_eq!(grid.columns, ["mlx5_0", "mlx5_1", "mlx5_2"]);
    for row in &grid.rows {
        let slow = row.cells.iter().filter(|(_, cell)| shortfall(cell) < 0.9).map(|(column, _)| *column);
        let expected = Vec::from_iter((row.name == "n3").then_some(1));
        assert_eq!((slow.dedup().collect_vec(), &row.framed), (expected.clone(), &expected));
    }
    let Chart::HeatMap(map) = try_plot(&run, of_kind(PlotKind::Heatmap)).unwrap().chart else { panic!() };
    assert_eq!(map.members.len(), 4, "rails share their host's row");
}

#[test]
fn a_sweep_gives_a_slow_host_its_own_line_and_the_title() {
    let ends = Vec::from_iter((1..=6).map(|n| endpoint(&format!("n{n}"), "A")));
    let gbps =
        |row: &crate::model::Row| if row.source == ends[1] || row.target == ends[1] { 10.0 } else { 25.0 };
    let figure =
        chosen(&run_of([65536, 1 << 20].into_iter().flat_map(|size| bandwidth(&ends, size, gbps)).collect()));
    let Chart::Lines(chart) = figure.chart else { panic!("not a sweep") };
    assert!(figure.title.starts_with("n2") && chart.lines[1].name == "pairs with n2", "{}", figure.title);
    assert!(near(chart.lines[0].points[0].y, 25.0) && near(chart.lines[1].points[0].y, 10.0));
}

#[test]
fn one_figure_between_unnamed_hosts_is_still_drawn() {
    let ends = [endpoint("", "A"), endpoint("", "B")];
    let mut run = run_of(bandwidth(&ends, 65536, |_| 12.0));
    run.rows.truncate(1);
    assert_eq!(chosen(&run).title, "Write bandwidth at 64 KiB is 12.0 Gb/s");
}

#[test]
fn probes_and_retests_are_never_drawn() {
    let mut run = run_of(bandwidth(&six_hosts()[..3], 65536, |_| 25.0));
    for phase in [Phase::Probe, Phase::Retest] {
        let rough = bandwidth(&six_hosts()[..3], 1 << 20, |_| 1.0);
        run.rows.extend(rough.into_iter().map(|row| crate::model::Row { phase, ..row }));
    }
    assert_eq!(chosen(&run).title, "Write bandwidth at 64 KiB is within 1% of 25.0 Gb/s on every pair");
}

#[test]
fn several_sizes_give_a_sweep_with_the_limit_and_the_sizes_that_fail() {
    let at = |size: u64| bandwidth(&six_hosts()[..2], size, |_| 25.0);
    let mut run = run_of([4096, 65536, 1 << 20].into_iter().flat_map(at).collect());
    run.rows
        .iter_mut()
        .filter(|row| row.size == Some(Bytes::mib(1)))
        .for_each(|row| row.status = Status::Timeout);
    let Chart::Lines(chart) = chosen(&run).chart else { panic!("not a sweep") };
    assert_eq!(chart.x.ticks.iter().map(|(_, name)| name).collect::<Vec<_>>(), ["4 KiB", "64 KiB", "1 MiB"]);
    assert_eq!((chart.lines[0].points.len(), &chart.lines[0].failed_at[..]), (2, &[1048576.0][..]));
    assert_eq!(chart.levels[0].value, 32.0);

    let one_size = PlotChoice { size: Some(Bytes::kib(4)), ..PlotChoice::default() };
    assert!(try_plot(&run, one_size).unwrap().title.starts_with("Write bandwidth at 4 KiB"));
}

#[test]
fn one_pair_of_latencies_gives_percentiles() {
    let run = run_of(rows(&six_hosts()[..2], TrafficSpec::new(Test::Latency), 2, |row, _| {
        row.latency_us = Some(1.5);
        row.spread = Some(Box::new(LatencySpread { p99_us: Some(4.0), ..LatencySpread::default() }));
    }));
    assert_eq!(chosen(&run).title, "Latency is 1.50 µs at the median and 4.00 µs at p99");
}

#[test]
fn connection_counts_give_one_curve() {
    let with = |(count, rate): (u32, f64)| {
        let kind = TrafficSpec {
            mode: Some(Mode::Fanout),
            queue_pairs: Some(count),
            ..TrafficSpec::new(Test::Connrate)
        };
        rows(&six_hosts()[..2], kind, 8, move |row, _| row.message_rate_mps = Some(rate))
    };
    let run = run_of([(1, 4.0), (16, 8.0), (256, 6.0)].into_iter().flat_map(with).collect());
    assert_eq!(chosen(&run).title, "With 256 connections, the message rate is 75% of its peak");
}

#[test]
fn set_up_times_give_bars() {
    let kind = TrafficSpec { mode: Some(Mode::Setup), ..TrafficSpec::new(Test::Connrate) };
    let run = run_of(rows(&six_hosts()[..3], kind, 8, |row, _| {
        let times = SetupTimes { create_us: Some(100.0), rtr_us: Some(300.0), ..SetupTimes::default() };
        (row.connections_per_s, row.setup) = (Some(2500.0), Some(Box::new(times)));
    }));
    assert_eq!(chosen(&run).title, "A connection takes 400 µs; the longest step is RTR");
}

#[test]
fn a_baseline_pairs_each_value_with_its_own_past() {
    let level = |row: &crate::model::Row| if row.source.host == "n01" { 10.0 } else { 20.0 };
    let baseline = run_of(bandwidth(&six_hosts()[..3], 65536, level));
    let run = run_of(bandwidth(&six_hosts()[..3], 65536, |row| level(row) / 2.0).into_iter().rev().collect());
    let config = AnalysisConfig { baseline: Some(Arc::new(baseline)), ..AnalysisConfig::default() };
    let figure = plot(&run, &analyze_with(&run, &config), &config, &PlotChoice::default()).unwrap();
    let Chart::Scatter(chart) = figure.chart else { panic!("not before against after") };
    let points = Vec::from_iter(chart.clouds.iter().flat_map(|cloud| &cloud.points));
    assert_eq!(points.len(), 6);
    assert!(points.iter().all(|(before, after)| near(*before, after * 2.0)));
}

#[test]
fn simulated_and_partial_results_say_so() {
    let mut run = run_of(bandwidth(&six_hosts(), 65536, penalised));
    assert_eq!(chosen(&run).notice, None);
    run.rows.iter_mut().for_each(|row| row.spec.origin = Origin::Simulated);
    run.about.partial = true;
    let notice = chosen(&run).notice.unwrap();
    assert!(notice.contains("SIMULATED") && notice.contains("PARTIAL"), "{notice}");
}

#[test]
fn what_cannot_be_drawn_says_where_to_get_it() {
    let run = run_of(bandwidth(&six_hosts()[..3], 65536, |_| 25.0));
    for kind in PlotKind::ALL.iter().filter(|kind| **kind != PlotKind::Heatmap) {
        let error = try_plot(&run, of_kind(*kind)).unwrap_err();
        assert_eq!(error, PlotError::Kind { kind: *kind });
        assert!(error.to_string().contains("`fabscope "));
    }
    let other_size = PlotChoice { size: Some(Bytes(2)), ..PlotChoice::default() };
    assert!(
        try_plot(&run, other_size).unwrap_err().to_string().ends_with("bandwidth, write: bandwidth at 64K")
    );
    assert_eq!(try_plot(&Run::default(), PlotChoice::default()).unwrap_err(), PlotError::Empty);
}
