//! The switches, with those of a kind on one line.

use itertools::Itertools;

use super::{Cell, Column, Summary, Table};
use crate::base::groups::sorted_groups;
use crate::base::prose::names_within;
use crate::checks::cabling::Rate;
use crate::model::topology::{Graph, SwitchId};

const MAX_LINES: usize = 12;
const NAMES_WIDTH: usize = 48;

impl Summary<'_> {
    /// Switches are of a kind if they have the same level and highest rate.
    pub(crate) fn switches(&self) -> Option<Table> {
        let graph = self.index.switches.graph();
        if graph.topology.is_only_groups() {
            return None;
        }
        let (tiers, rates) = (graph.compute_tiers(), highest_rates(graph));
        let levels = tiers.iter().max()? + 1;
        let uplinks = |switch: SwitchId| {
            let exits = graph.get_egresses(switch).iter();
            exits.filter(|exit| exit.link.is_some() && tiers[exit.to.0] >= tiers[switch.0]).count()
        };
        let kind = |switch: &SwitchId| (tiers[switch.0], rates[switch.0]);
        let line = |alike: Vec<SwitchId>| -> Vec<Cell> {
            let (tier, rate) = kind(&alike[0]);
            let names = alike.iter().map(|switch| graph.get_switch(*switch).name.as_str()).collect_vec();
            vec![
                level_name(tier, levels).into(),
                rate.map(|rate| rate.to_string()).into(),
                alike.len().to_string().into(),
                range(alike.iter().map(|switch| graph.get_host_count(*switch))),
                range(alike.iter().map(|switch| uplinks(*switch))),
                names_within(&names, NAMES_WIDTH).into(),
            ]
        };
        let columns = vec![
            Column::words("level"),
            Column::words("rate"),
            Column::figures("switches", ""),
            Column::figures("host ports", "each"),
            Column::figures("uplinks", "each"),
            Column::words("names"),
        ];
        Some(
            Table::new("Switches", columns, sorted_groups(graph.switches(), kind).map(line))
                .cut_to(MAX_LINES),
        )
    }
}

/// Of so many levels, counted from the leaves.
pub(crate) fn level_name(tier: usize, levels: usize) -> String {
    match (tier, levels) {
        (0, _) => "leaf".to_owned(),
        (1, ..=3) => "spine".to_owned(),
        (2, 3) => "core".to_owned(),
        _ => format!("level {}", tier + 1),
    }
}

fn highest_rates(graph: &Graph) -> Vec<Option<Rate>> {
    let mut rates = vec![None::<Rate>; graph.topology.switches.len()];
    for (cable, rate) in graph.topology.cables.iter().filter_map(|cable| Some((cable, Rate::of(cable)?))) {
        for switch in cable.ends.iter().filter_map(|end| graph.find_switch(&end.node)) {
            if rates[switch.0].is_none_or(|best| best.data_gbps() < rate.data_gbps()) {
                rates[switch.0] = Some(rate);
            }
        }
    }
    rates
}

/// Empty where all have none.
fn range(counts: impl Iterator<Item = usize>) -> Cell {
    let ends = counts.minmax().into_option().filter(|(_, most)| *most > 0);
    ends.map(|(least, most)| if least == most { most.to_string() } else { format!("{least} to {most}") })
        .into()
}
