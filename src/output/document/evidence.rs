//! A report's findings in full, with the commands that show each again. Only the most costly are printed.

use std::collections::HashSet;
use std::ptr;

use itertools::{Itertools, chain};

use super::report::PRINTED_ACTIONS;
use super::{Block, Card, HOST_LIST_WIDTH, first_alike, folded};
use crate::base::prose::{counted, hosts_within};
use crate::messages::fault_groups::FaultGroup;
use crate::model::Finding;
use crate::output::tables::Summary;

/// About two pages, for the work list and the evidence together.
const PRINTED_LINES: usize = 105;
const LINES_OF_AN_ACTION: usize = 5;
const LETTERS_A_LINE: usize = 110;
const MAX_DEVICES: usize = 4;

/// The `leading` faults have given their evidence on the first page.
pub(super) fn blocks(summary: &Summary, faults: &[FaultGroup], leading: &[&FaultGroup]) -> Vec<Block> {
    let by_cost = faults.iter().flat_map(FaultGroup::findings).chain(&summary.answer.findings);
    let (findings, only_named) = first_alike(by_cost.unique_by(|finding| ptr::from_ref(*finding)));
    let mut commands = HashSet::new();
    let cards = findings.into_iter().map(|finding| {
        let mut card = card(finding, summary);
        if leading.iter().any(|fault| ptr::eq(fault.lead(), finding)) {
            card.evidence.clear();
        }
        let all = [&finding.reproduce, &finding.perftest].into_iter().filter(|lines| commands.insert(*lines));
        Card { commands: all.flatten().cloned().collect(), ..card }
    });
    let mut lines = LINES_OF_AN_ACTION * summary.answer.details.actions.len().min(PRINTED_ACTIONS);
    let (mut printed, mut rest) = (Vec::new(), Vec::new());
    for card in cards {
        lines += lines_of(&card);
        if printed.is_empty() || lines <= PRINTED_LINES { &mut printed } else { &mut rest }.push(card);
    }
    let ids = rest.iter().map(|card| card.id).unique().join(", ");
    let title = format!("{}: {ids}", counted(rest.len(), "more finding"));
    let [printed, rest] = [printed, rest].map(|cards| cards.into_iter().map(Block::Finding));
    chain!(printed, folded(title, rest), only_named).collect()
}

fn card(finding: &Finding, summary: &Summary) -> Card {
    let is_one_card = finding.devices.len() == 1;
    let facts = [
        (
            "Hosts",
            (!finding.hosts.is_empty() && !is_one_card)
                .then(|| hosts_within(&finding.hosts, HOST_LIST_WIDTH)),
        ),
        ("Devices", (2..=MAX_DEVICES).contains(&finding.devices.len()).then(|| finding.devices.join(", "))),
        (Card::CAUSE, Some(finding.causes.join(", "))),
        // The work list has the fixes of the others.
        (Card::FIX, (!is_in_work_list(finding, summary)).then(|| finding.fix.clone())),
    ];
    Card::of(finding, summary).with_facts(facts.map(|(label, text)| (label, text.unwrap_or_default())))
}

fn is_in_work_list(finding: &Finding, summary: &Summary) -> bool {
    finding.is_serious() && summary.answer.details.actions.iter().any(|it| it.findings.contains(&finding.id))
}

fn lines_of(card: &Card) -> usize {
    let texts =
        chain!(&card.summaries, &card.evidence, card.facts.iter().map(|(_, text)| text), &card.commands);
    2 + texts.map(|text| text.len().div_ceil(LETTERS_A_LINE)).sum::<usize>()
}
