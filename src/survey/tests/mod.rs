//! Whole surveys of simulated fabrics, held against the rows that they give.

mod defaults;
mod labels;
mod load;
mod rails;
mod routes;
mod streams;

use std::time::Duration;

use itertools::Itertools;

use super::inspect::begin;
use super::plan::Plan;
use super::runner::Runner;
use super::*;
use crate::cluster::{Cluster, Interrupt, Scenario};
use crate::model::{Phase, Row, Run, SurveyConfig, Topology};

struct Silent;

impl Observer for Silent {
    fn advance(&mut self, _: &'static str, _: Duration, _: &[Row]) {}
}

fn options() -> SurveyConfig {
    SurveyConfig { allow_busy: true, seed: 1, ..SurveyConfig::default() }
}

fn simulate(text: &str) -> Cluster {
    let file = tempfile::NamedTempFile::with_suffix(".toml").unwrap();
    std::fs::write(&file, text).unwrap();
    let scenario = Scenario::load(file.path().to_str().unwrap()).unwrap();
    let names = scenario.host_names();
    scenario.simulate(&names, 1).unwrap()
}

/// The hosts are n1 and up, in the order of their leaves. `more` continues the table `[tree]`.
fn tree(leaves: usize, hosts: usize, link_layer: &str, more: &str) -> String {
    let leaf = |leaf: usize| format!("leaf{} = 'n[{}-{}]'", leaf + 1, leaf * hosts + 1, (leaf + 1) * hosts);
    format!(
        "[[hosts]]\nnames = 'n[1-{}]'\nadapter = 'connectx5'\nlink_layer = '{link_layer}'\n\
         [tree]\nspeed = 'EDR'\nleaves = {{ {} }}\n{more}",
        leaves * hosts,
        (0..leaves).map(leaf).join(", ")
    )
}

fn number(host: &str) -> usize {
    host[1..].parse::<usize>().unwrap() - 1
}

/// How the plan is made. By default it is told all that the simulation knows.
#[derive(Default)]
struct Setting {
    forget: Option<fn(&mut Run)>,
    groups: Topology,
    flow_label: Option<u32>,
}

impl Setting {
    fn perform(&self, text: &str, work: &Work) -> Run {
        let (cluster, mut options) =
            (simulate(text), SurveyConfig { flow_label: self.flow_label, ..options() });
        let mut run = begin(&cluster);
        Switches::Live.add_with_routes(&mut run, &cluster, &mut options);
        self.forget.inspect(|forget| forget(&mut run));
        run.apply_groups(&self.groups);
        let topology = run.topology.clone();
        let footing = Footing { topology: &topology, is_live: false };
        let mut observer = Silent;
        let session = Session::of(&cluster, run, options, footing, &Interrupt::default()).unwrap();
        session.perform(work, &mut observer).unwrap()
    }

    fn diagnose(&self, text: &str) -> Run {
        self.perform(text, &Work::Diagnose(Depth::Quick, Default::default()))
    }
}

fn forget_tables(run: &mut Run) {
    run.topology.switches.iter_mut().for_each(|switch| switch.table = Default::default());
}

fn survey(run: &Run) -> impl Iterator<Item = &Row> + Clone {
    run.rows.iter().filter(|row| row.phase == Phase::Survey)
}

fn ends(row: &Row) -> [usize; 2] {
    [&row.source, &row.target].map(|end| number(&end.host))
}

#[test]
fn one_plan_runs_many_times_and_as_it_said() {
    let scenario = Scenario::load("healthy").unwrap();
    let cluster = scenario.host_names();
    let cluster = scenario.simulate(&cluster, 1).unwrap();
    let (mut run, work) = (begin(&cluster), Work::Diagnose(Depth::Quick, Default::default()));
    let topology = Topology::default();
    let footing = Footing { topology: &topology, is_live: false };
    let plan = Plan::new(&mut run, options(), footing).unwrap();
    let (steps, interrupt, mut observer) = (plan.steps(&work).unwrap(), Interrupt::default(), Silent);
    let mut runner = Runner::new(&plan, cluster.0.as_ref(), &mut run, &interrupt, &mut observer);
    runner.run(&steps);
    runner.run(&steps);

    let planned = plan.stages(&steps).into_iter().find(|stage| stage.name == "measuring").unwrap();
    // Ten pairs, twice: latency once and bandwidth both ways.
    assert_eq!(planned.connections, 10 * 2 * 3);
    assert_eq!(survey(&run).count(), 2 * planned.connections);
}
