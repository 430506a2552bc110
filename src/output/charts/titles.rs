//! A picture's title, from the findings that it shows.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::base::prose::{capital, counted, hosts_within, listed};
use crate::base::stats::quantiles;
use crate::base::text::natural_order;
use crate::base::units::{Metric, three_digits};
use crate::messages::traffic::at_size;
use crate::model::{Finding, FindingId, SampleSet};

const MAX_NAMED: usize = 3;

/// The first finding's own sentence, so that a picture never says other than the verdict does.
pub(super) fn headline<'a>(findings: impl Iterator<Item = &'a Finding>) -> Option<String> {
    let findings = findings.filter(|finding| finding.is_serious()).collect_vec();
    let first = findings.first()?;
    let is_alike = |it: &&Finding| (it.fact.id, it.metric) == (first.fact.id, first.metric);
    let alike = findings.iter().copied().filter(is_alike).collect_vec();
    (first.fact.id == FindingId::SlowHost)
        .then(|| slow_hosts(&alike))
        .flatten()
        .or_else(|| Some(first.summary.clone()))
}

/// `None` unless there are several.
fn slow_hosts(findings: &[&Finding]) -> Option<String> {
    let hosts = findings.iter().flat_map(|finding| &finding.hosts).collect::<BTreeSet<_>>();
    let metric = findings[0].metric.filter(|_| hosts.len() > 1)?;
    let effects = findings.iter().filter_map(|finding| finding.effect_pct).collect_vec();
    let [least, most] = quantiles(&effects, [0.0, 1.0])?;
    let from = if least.round() == most.round() { String::new() } else { format!("{least:.0} to ") };
    let worse = if metric.lower_is_better() { "higher" } else { "less" };
    let names = hosts.into_iter().sorted_by_cached_key(|&host| natural_order(host)).cloned().collect_vec();
    let (who, list) = match names.len() {
        ..=MAX_NAMED => (listed(&names), String::new()),
        count => (counted(count, "host"), format!(": {}", hosts_within(&names, 100))),
    };
    Some(format!(
        "{who} have {from}{most:.0}% {worse} {} than others with the same adapter{list}",
        metric.label()
    ))
}

/// For a picture of every pair or port: its title, and a sentence on the other faults in it.
pub(super) fn of_map(shown: &[&Finding], set: &SampleSet, metric: Metric, values: &[f64]) -> [String; 2] {
    let failed = set.failed_pairs().len();
    let title = headline(shown.iter().copied()).unwrap_or_else(|| match failed {
        0 => spread(&at_size(set.get_traffic(metric)), metric, values),
        _ => format!("Traffic failed between {failed} of {}", counted(failed + values.len(), "pair")),
    });
    let is_in_title = |at: usize, it: &Finding| {
        at == 0 || (it.fact.id == FindingId::SlowHost && (it.id, it.metric) == (shown[0].id, shown[0].metric))
    };
    let (titled, others): (Vec<_>, Vec<_>) =
        shown.iter().enumerate().partition(|(at, it)| is_in_title(*at, it));
    let named: BTreeSet<_> = titled.iter().flat_map(|(_, it)| &it.culprits).collect();
    let is_news =
        |it: &&Finding| it.culprits.is_empty() || it.culprits.iter().any(|host| !named.contains(host));
    let others = others.into_iter().map(|(_, it)| *it).filter(is_news);
    // Behind another fault, a slow class is held to its own level and does not show.
    let others = others.filter(|it| it.fact.id != FindingId::SlowClass);
    [title, also(&others.collect_vec())]
}

fn also(others: &[&Finding]) -> String {
    let culprits = others.iter().flat_map(|finding| &finding.culprits).unique().collect_vec();
    let rest = others.iter().filter(|finding| finding.culprits.is_empty()).count();
    let parts = [
        (!culprits.is_empty()).then(|| format!("the faults of {}", hosts_within(&culprits, 50))),
        (rest > 0).then(|| counted(rest, "other fault")),
    ];
    match others {
        [] => String::new(),
        [only] => format!("Also shown: {}.", only.summary.trim_end_matches('.')),
        _ => format!("It also shows {}.", listed(&parts.into_iter().flatten().collect_vec())),
    }
}

fn spread(subject: &str, metric: Metric, values: &[f64]) -> String {
    let Some([low, middle, high]) = quantiles(values, [0.0, 0.5, 1.0]) else {
        return format!("No {subject} was measured between named hosts");
    };
    let furthest_pct = ((high - middle).max(middle - low) / middle * 100.0).ceil();
    match values.len() {
        1 => format!("{} is {}", capital(subject), metric.show(middle)),
        _ if furthest_pct < 10.0 => {
            format!(
                "{} is within {}% of {} on every pair",
                capital(subject),
                furthest_pct.max(1.0),
                metric.show(middle)
            )
        }
        _ => format!(
            "No fault was found in {subject}, which ranges from {} to {}",
            three_digits(low),
            metric.show(high)
        ),
    }
}
