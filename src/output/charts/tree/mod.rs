//! The switches by level, with what the findings blame.

mod fold;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use fabscope_plots::{Branch, BranchState, Chart, Figure, Node, Tier, Tree};
use itertools::Itertools;

use self::fold::MAX_BOXES;
use super::data::Data;
use super::{PlotChoice, words};
use crate::base::groups::unordered;
use crate::base::prose::{counted, names_within, switch_count};
use crate::model::topology::{Cable, Graph, SwitchId, get_short_name};
use crate::model::{Fact, Finding};
use crate::output::tables::level_name;

const MAX_MARKS: usize = 12;
/// A mesh or a chain of switches has no levels worth more rows.
const MAX_TIERS: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Thing<'a> {
    Switch(SwitchId),
    Host(&'a str),
}

/// What one finding points at.
struct Mark<'a> {
    finding: &'a Finding,
    culprits: Vec<Thing<'a>>,
    lines: Vec<([Thing<'a>; 2], BranchState)>,
}

/// Whether this picture shows the fact better than any other.
pub(super) fn is_best_for(fact: &Fact) -> bool {
    fact.is_serious() && !(fact.cables.is_empty() && fact.switches.is_empty())
}

pub(super) fn figure(data: &Data, choice: &PlotChoice) -> Option<Figure> {
    let graph = data.switches.graph();
    // Whoever names a metric, a size or an operation wants to see traffic.
    let wants_traffic = choice.metric.is_some() || choice.size.is_some() || choice.operation.is_some();
    if graph.topology.switches.is_empty() || (wants_traffic && choice.kind.is_none()) {
        return None;
    }
    let tiers = graph.compute_tiers().into_iter().map(|tier| tier.min(MAX_TIERS - 1)).collect_vec();
    let serious = data.findings().filter(|finding| finding.is_serious()).collect_vec();
    // The first of each id goes before the second of any, so that a lack of room hides no kind of fault.
    let mut ids = HashSet::new();
    let in_turn = serious.iter().map(|it| ((!ids.insert(it.id), !is_best_for(&it.fact)), *it));
    let all =
        in_turn.sorted_by_key(|(turn, _)| *turn).filter_map(|(_, it)| Mark::of(graph, it)).collect_vec();
    let (found, (marks, is_cut)) = (all.len(), those_that_fit(all, &tiers));
    let named = marks.iter().flat_map(Mark::things).collect();
    let rows = fold::rows(graph, &tiers, &named);

    let size = match graph.topology.cables.len() {
        0 => switch_count(tiers.len()),
        cables => format!("{} and {}", switch_count(tiers.len()), counted(cables, "cable")),
    };
    let others = serious.len() - found;
    let title = match &marks[..] {
        [] if graph.topology.cables.is_empty() => format!("The fabric has {size}; its cables are not known"),
        [] => format!("No fault was traced to any of the {size}"),
        [first, ..] => first.finding.summary.clone(),
    };
    let note = |applies: bool, text: String| if applies { text } else { String::new() };
    let subtitle = [
        format!("{size}, by level."),
        note(is_cut, "There is no room to mark all that was found, so a stack may hold more faults.".into()),
        note(
            !is_cut && rows.iter().flatten().any(|it| it.len() > 1),
            "The other switches are stacked.".into(),
        ),
        note(others > 0, format!("This picture cannot show {}.", counted(others, "other fault"))),
    ];
    Some(words::framed(data.run, title, &subtitle, Chart::Tree(tree(graph, &rows, &marks))))
}

impl<'a> Mark<'a> {
    fn of(graph: &Graph<'a>, finding: &'a Finding) -> Option<Self> {
        let fact = &finding.fact;
        let switch = |name: &str| graph.find_switch(name).map(Thing::Switch);
        let thing = |name: &'a str| switch(name).unwrap_or_else(|| Thing::Host(host_of(graph, name)));
        let ends = |cable: &'a Cable| cable.ends.each_ref().map(|end| thing(&end.node));
        let mut lines = fact.cables.iter().map(|cable| (ends(cable), BranchState::Faulty)).collect_vec();
        lines.extend(
            fact.gaps.iter().map(|gap| (gap.each_ref().map(|name| thing(name)), BranchState::Missing)),
        );
        let mut culprits = fact.switches.iter().map(|name| thing(name)).collect_vec();
        if lines.is_empty() && fact.blames_its_locations() {
            for attachment in &fact.attachments {
                let host = Thing::Host(get_short_name(&attachment.location.host));
                lines.extend(switch(&attachment.switch).map(|switch| ([switch, host], BranchState::Sound)));
                culprits.push(host);
            }
        }
        (!lines.is_empty() || !culprits.is_empty()).then_some(Self { finding, culprits, lines })
    }

    fn things(&self) -> impl Iterator<Item = Thing<'a>> {
        self.culprits.iter().copied().chain(self.lines.iter().flat_map(|(ends, _)| *ends))
    }
}

/// So that a host has one box, whether a finding names it or one of its adapters.
fn host_of<'a>(graph: &Graph<'a>, adapter: &'a str) -> &'a str {
    let node = graph.topology.adapters.iter().find(|node| node.name == adapter);
    node.and_then(|node| node.host_and_device()).map_or(adapter, |(host, _)| get_short_name(host))
}

/// Each row keeps a box for the switches that are not named. Also says whether anything was left out.
fn those_that_fit<'a>(all: Vec<Mark<'a>>, tiers: &[usize]) -> (Vec<Mark<'a>>, bool) {
    let (mut named, mut marks, mut is_cut) = (BTreeSet::new(), Vec::new(), false);
    let mut admit = |things: &[Thing<'a>]| {
        let row =
            |thing: &Thing| if let Thing::Switch(switch) = thing { Some(tiers[switch.0]) } else { None };
        let counts = named.iter().chain(things).collect::<BTreeSet<_>>().into_iter().counts_by(row);
        let fits = counts.values().all(|count| *count < MAX_BOXES);
        named.extend(things.iter().copied().filter(|_| fits));
        fits
    };
    for mut mark in all {
        let whole = mark.things().count();
        if marks.len() < MAX_MARKS {
            mark.lines.retain(|(ends, _)| admit(ends));
            mark.culprits.retain(|thing| admit(&[*thing]));
        }
        let shown = if marks.len() < MAX_MARKS { mark.things().count() } else { 0 };
        is_cut |= shown < whole;
        marks.extend((shown > 0).then_some(mark));
    }
    (marks, is_cut)
}

fn tree(graph: &Graph, rows: &[Vec<Vec<SwitchId>>], marks: &[Mark]) -> Tree {
    let (mut tiers, mut places) =
        (vec![Tier { name: "host".to_owned(), nodes: Vec::new() }], BTreeMap::new());
    let has_hosts = marks.iter().flat_map(Mark::things).any(|thing| matches!(thing, Thing::Host(_)));
    tiers.truncate(usize::from(has_hosts));
    for (level, boxes) in rows.iter().enumerate() {
        for (place, switches) in boxes.iter().enumerate() {
            places.extend(switches.iter().map(|switch| (Thing::Switch(*switch), (tiers.len(), place))));
        }
        let nodes = boxes.iter().map(|switches| node(graph, switches)).collect();
        tiers.push(Tier { name: level_name(level, rows.len()), nodes });
    }
    // Hosts stand in the order of their switches, so that their lines do not cross.
    let hanging = marks.iter().flat_map(|mark| &mark.lines).flat_map(|([a, b], _)| [(a, b), (b, a)]);
    let hanging = hanging.sorted_by_key(|(_, other)| places.get(*other).copied()).map(|(thing, _)| *thing);
    for thing in hanging.chain(marks.iter().flat_map(Mark::things)) {
        if let (Thing::Host(name), false) = (thing, places.contains_key(&thing)) {
            places.insert(thing, (0, tiers[0].nodes.len()));
            tiers[0].nodes.push(Node { name: name.to_owned(), ..Node::default() });
        }
    }

    let mut branches = BTreeMap::new();
    let mut join = |things: [Thing; 2], state: BranchState, mark: Option<usize>| {
        let ends = unordered(things.map(|thing| places[&thing]));
        let branch = branches.entry(ends).or_insert(Branch { ends, state, marks: Vec::new() });
        branch.state = branch.state.max(state);
        branch.marks.extend(mark.filter(|mark| state != BranchState::Sound && !branch.marks.contains(mark)));
    };
    for switch in graph.switches() {
        let others = graph.get_neighbours(switch).into_iter();
        others.for_each(|other| join([switch, other].map(Thing::Switch), BranchState::Sound, None));
    }
    for (number, mark) in marks.iter().enumerate() {
        mark.lines.iter().for_each(|(ends, state)| join(*ends, *state, Some(number)));
        for (tier, place) in mark.culprits.iter().map(|thing| places[thing]).unique() {
            tiers[tier].nodes[place].marks.push(number);
        }
    }
    Tree {
        tiers,
        branches: branches.into_values().filter(|branch| branch.ends[0] != branch.ends[1]).collect(),
        marks: marks.iter().map(|mark| mark.finding.summary.clone()).collect(),
        legend: ["one or more cables", "a cable at fault", "a cable is missing"].map(str::to_owned),
    }
}

fn node(graph: &Graph, switches: &[SwitchId]) -> Node {
    let names = switches.iter().map(|switch| graph.get_switch(*switch).name.as_str()).collect_vec();
    let listed = names_within(&names, usize::MAX);
    let hosts: usize = switches.iter().map(|switch| graph.get_host_count(*switch)).sum();
    Node {
        name: if names.len() == 1 || listed.len() <= 20 { listed } else { switch_count(names.len()) },
        note: if hosts == 0 { String::new() } else { counted(hosts, "host port") },
        is_folded: names.len() > 1,
        marks: Vec::new(),
    }
}
