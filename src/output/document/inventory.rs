//! What a support desk asks for first: adapters, firmware and software, with like hosts on one line.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::Itertools;

use super::{Block, tables};
use crate::answer::Answer;
use crate::base::prose::hosts_within;
use crate::model::{Adapter, Host, Run};
use crate::output::tables::{Column, Summary, Table};

const PRINTED_LINES: usize = 12;
const MAX_LINES: usize = 40;
const HOST_LIST_WIDTH: usize = 1000;
/// A finding about more hosts than this is not about single cards.
const FEW_HOSTS: usize = 8;

pub(super) fn blocks(summary: &Summary, run: &Run, answer: &Answer) -> Vec<Block> {
    let first = [adapters(run), software(run), identities(run, answer)].into_iter().flatten();
    let (mut printed, mut rest): (Vec<_>, Vec<_>) =
        first.partition(|table| table.rows.len() <= PRINTED_LINES);
    // Results without an inventory know only the kinds of their adapters.
    if run.hosts.is_empty() { &mut printed } else { &mut rest }.extend(summary.classes());
    rest.extend([summary.ports(), summary.switches()].into_iter().flatten());
    let titles = rest.iter().map(|table| &table.title).join("; ");
    tables(printed).into_iter().chain(super::folded(titles, tables(rest))).collect()
}

fn each_adapter(run: &Run) -> impl Iterator<Item = (&Host, &Adapter)> {
    run.hosts.iter().flat_map(|host| host.adapters.iter().map(move |adapter| (host, adapter)))
}

fn adapters(run: &Run) -> Option<Table> {
    let lines = each_adapter(run).map(|(host, adapter)| {
        let driver = [adapter.driver.as_deref(), adapter.driver_version.as_deref()];
        let driver = Some(driver.into_iter().flatten().join(" ")).filter(|d| !d.is_empty());
        let model = adapter.model.clone().or_else(|| adapter.vendor.clone());
        let pcie = adapter.pcie.current.map(|link| link.to_string());
        (host, vec![model, adapter.board_id.clone(), adapter.firmware.clone(), driver, pcie])
    });
    folded("Adapters", &["model", "board", "firmware", "driver", "PCIe", "hosts"], lines)
}

fn software(run: &Run) -> Option<Table> {
    let lines =
        run.hosts.iter().map(|host| (host, vec![host.system.kernel.clone(), host.system.libibverbs.clone()]));
    folded("Software", &["kernel", "libibverbs", "hosts"], lines)
}

/// A vendor finds a card by its GUID.
fn identities(run: &Run, answer: &Answer) -> Option<Table> {
    let narrow =
        answer.findings.iter().filter(|finding| finding.is_serious() && finding.hosts.len() <= FEW_HOSTS);
    let named: HashSet<&String> = narrow.flat_map(|finding| &finding.hosts).collect();
    let lines =
        each_adapter(run).filter(|(host, _)| named.contains(&host.name)).filter_map(|(host, adapter)| {
            let guid = adapter.node_guid?.to_string();
            Some(vec![
                Some(host.name.clone()),
                Some(adapter.name.clone()),
                adapter.pci_address.clone(),
                Some(guid),
            ])
        });
    table(
        "Adapters of the hosts in findings",
        &["host", "device", "PCI address", "node GUID"],
        lines.collect(),
    )
}

type Line = Vec<Option<String>>;

fn folded<'a>(
    title: &str,
    headings: &[&str],
    lines: impl Iterator<Item = (&'a Host, Line)>,
) -> Option<Table> {
    let mut alike: BTreeMap<Line, BTreeSet<&str>> = BTreeMap::new();
    for (host, line) in lines.filter(|(_, line)| line.iter().any(Option::is_some)) {
        alike.entry(line).or_default().insert(&host.name);
    }
    let with_hosts = |(line, hosts): (Line, BTreeSet<&str>)| {
        line.into_iter().chain([Some(hosts_within(&Vec::from_iter(hosts), HOST_LIST_WIDTH))]).collect()
    };
    table(title, headings, alike.into_iter().map(with_hosts).collect())
}

/// Leaves out the columns of which nothing is known.
fn table(title: &str, headings: &[&str], lines: Vec<Line>) -> Option<Table> {
    let is_known = (0..headings.len()).map(|at| lines.iter().any(|line| line[at].is_some())).collect_vec();
    let row = |line: &Line| {
        line.iter()
            .zip(&is_known)
            .map(|(text, known)| text.as_deref().or(known.then_some("?")).into())
            .collect()
    };
    Table::new(title, headings.iter().copied().map(Column::words).collect(), lines.iter().map(row))
        .cut_to(MAX_LINES)
        .if_filled()
}
