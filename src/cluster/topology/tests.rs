use std::cell::RefCell;
use std::time::Duration;

use super::*;
use crate::cluster::Scenario;
use crate::model::topology::Node;

/// Four hosts on two leaves, with more settings for the hosts and for the tree.
pub(in crate::cluster) fn two_leaves(hosts: &str, tree: &str) -> String {
    format!(
        "[[hosts]]\nnames = 'n[1-4]'\nadapter = 'connectx5'\njitter = 0.0\n{hosts}\n\
         [tree]\nspeed = 'EDR'\nleaves = {{ west = 'n[1-2]', east = 'n[3-4]' }}\n{tree}"
    )
}

pub(in crate::cluster) fn cluster(text: &str) -> Cluster {
    let scenario = Scenario::parse("", text).unwrap();
    let names = scenario.host_names();
    scenario.simulate(&names, 1).unwrap()
}

/// Answers as it is told to, and keeps the order in which it was asked.
#[derive(Default)]
struct Sources {
    cabling_fails: Option<Why>,
    host_in_slurm: Option<&'static str>,
    has_lldp: bool,
    asked: RefCell<Vec<&'static str>>,
}

impl Sources {
    /// A topology whose one switch is named after the source.
    fn answer(&self, source: &'static str, host: Option<&str>) -> Topology {
        self.asked.borrow_mut().push(source);
        let mut topology = Topology::default();
        if let Some(host) = host {
            topology.add(Node::switch(source));
            topology.add_placement(host, None, source);
        }
        topology
    }

    fn outcome(self, settings: &str) -> (Option<String>, Option<String>, String) {
        let fetched = choose(&self, &cluster(&two_leaves(settings, "")).0.describe());
        (
            fetched.topology.switches.first().map(|it| it.name.clone()),
            fetched.note(),
            self.asked.take().join(" "),
        )
    }
}

impl Switches for Sources {
    fn cabling(&self, _: &[Host]) -> Fetched {
        let unread = |why| Unread { tool: Tool::Ibnetdiscover, host: Some("n1".to_owned()), why };
        let topology = self.answer("cabling", self.cabling_fails.is_none().then_some("n1"));
        Fetched { topology, unread: Vec::from_iter(self.cabling_fails.clone().map(unread)) }
    }

    fn routes(&self, cabling: Topology, _: &[Guid]) -> Fetched {
        self.asked.borrow_mut().push("routes");
        cabling.into()
    }

    fn second_reading(&self, cabling: Topology) -> Fetched {
        self.asked.borrow_mut().push("counters");
        cabling.into()
    }

    fn read_data_counters(&self, _: &[(&Node, Vec<u8>)]) -> Vec<Result<DataCounters, Unread>> {
        self.asked.borrow_mut().push("data");
        Vec::new()
    }

    fn slurm_topology(&self) -> Topology {
        self.answer("slurm", self.host_in_slurm)
    }

    fn neighbours(&self, _: &[Host]) -> Fetched {
        let unread =
            (!self.has_lldp).then_some(Unread { tool: Tool::Lldpctl, host: None, why: Why::Missing });
        Fetched {
            topology: self.answer("lldp", self.has_lldp.then_some("n1")),
            unread: Vec::from_iter(unread),
        }
    }
}

const ETHERNET: &str = "link_layer = 'Ethernet'";

#[test]
fn the_best_source_is_taken_and_no_worse_one_is_asked() {
    let all = || Sources { host_in_slurm: Some("n2"), has_lldp: true, ..Sources::default() };
    for (sources, settings, source, asked) in [
        (all(), "", "cabling", "cabling"),
        (Sources { cabling_fails: Some(Why::NoAccess), ..all() }, "", "slurm", "cabling slurm"),
        // LLDP has only one of the hosts.
        (all(), ETHERNET, "slurm", "lldp slurm"),
        (Sources { host_in_slurm: Some("of-another-cluster"), ..all() }, ETHERNET, "lldp", "lldp slurm"),
    ] {
        assert_eq!(sources.outcome(settings), (Some(source.to_owned()), None, asked.to_owned()));
    }
    assert_eq!(all().outcome("state = 'DOWN'"), (None, None, String::new()));
}

#[test]
fn without_a_source_one_line_says_what_to_run() {
    let refused = Sources { cabling_fails: Some(Why::Refused("no\nport".to_owned())), ..Sources::default() };
    let note = "The switches' cabling could not be read, as ibnetdiscover on n1 failed (no port). \
                Run `(ibnetdiscover; dump_fts) >fabric.txt` as root on one host, and pass the file to --topology.";
    assert_eq!(refused.outcome(""), (None, Some(note.to_owned()), "cabling slurm".to_owned()));
    assert!(Sources::default().outcome(ETHERNET).1.unwrap().contains("`lldpctl -f json >HOST.json` as root"));
}

#[test]
fn a_tool_that_hangs_is_noted_even_where_slurm_helps_out() {
    let hangs = Some(Why::TimedOut(Duration::from_secs(30)));
    let (source, note, _) =
        Sources { cabling_fails: hangs, host_in_slurm: Some("n1"), ..Sources::default() }.outcome("");
    assert_eq!(source.unwrap(), "slurm");
    assert!(note.unwrap().contains("ibnetdiscover on n1 took over 30 s"));
}

/// The switches that have a table, after asking for the routes between those hosts' ports on one rail.
fn tables_read(text: &str, names: &[&str], rail: usize) -> Vec<String> {
    let cluster = cluster(text);
    let hosts = cluster.0.describe();
    let chosen = hosts.iter().filter(|host| names.contains(&host.name.as_str()));
    let ports: Vec<Guid> = chosen.filter_map(|host| host.adapters[rail].ports[0].guid).collect();
    let topology = cluster.0.routes(cluster.topology(&hosts).topology, &ports).topology;
    topology
        .switches
        .into_iter()
        .filter(|switch| !switch.table.is_empty())
        .map(|switch| switch.name)
        .collect()
}

#[test]
fn only_the_tables_on_the_routes_are_read() {
    let one_rail = two_leaves("", "spines = 3");
    assert_eq!(tables_read(&one_rail, &["n1", "n2"], 0), ["west"]);
    assert_eq!(tables_read(&one_rail, &["n2", "n4"], 0), ["west", "east", "spine2"]);
    assert_eq!(tables_read(&one_rail, &["n1", "n4"], 0), ["west", "east", "spine1", "spine2"]);
    let two_rails = two_leaves("count = 2", "rails = 2");
    assert_eq!(tables_read(&two_rails, &["n1", "n3"], 1), ["west-r1", "east-r1", "spine1-r1"]);
}
