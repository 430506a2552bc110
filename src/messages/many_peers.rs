//! Exchanges among many hosts, and fan-out to many connections.

use super::phrases::{format_certainty, format_interval, format_percent};
use super::traffic::at_size;
use crate::analysis::speed::exchange::MixedExchange;
use crate::analysis::speed::fanout::{Collapse, Senders};
use crate::analysis::{Exchange, Verdict};
use crate::base::prose::{counted, host_list, listed};
use crate::base::units::Metric;
use crate::model::{Fact, Message, RunIndex};

pub(super) fn exchange(
    index: &RunIndex,
    MixedExchange { exchange, shares_cores, .. }: &MixedExchange,
) -> Exchange {
    let verdict = match (exchange.verdict, exchange.interval_pct) {
        (_, None) if *shares_cores => {
            "These hosts share one kernel's cores, so this shows function and not speed.".to_owned()
        }
        (_, None) => "Single runs give no interval, so this is not a test.".to_owned(),
        (Verdict::Worse, range) => format!(
            "Mixing costs {:.1}%{}.",
            exchange.effect_pct,
            format_interval(index.config.confidence_pct, range)
        ),
        (Verdict::Inconclusive, _) => "Noise could explain the difference; run more --repeats.".to_owned(),
        (_, Some([_, high])) => format!("Mixing makes no difference larger than {:.1}%.", high.max(0.1)),
    };
    let (slowest, alone_us) = &exchange.alone_us[exchange.alone_us.len() - 1];
    let [mixed, alone] = [exchange.mixed_us, *alone_us].map(|us| Metric::Latency.show(us));
    let conclusion = format!(
        "An exchange takes {mixed} in the mixed set, and {alone} in the slowest class alone, {slowest}. {verdict}"
    );
    Exchange { conclusion, ..exchange.clone() }
}

pub(super) fn penalty(index: &RunIndex, fact: &Fact, mixed: &MixedExchange) -> Message {
    let (classes, effect, what) = (listed(&fact.classes), mixed.exchange.effect_pct, at_size(mixed.traffic));
    let caveat = "This speaks of these sets of hosts: one slow host or uplink that only the mixed set uses looks the same.";
    Message::new(
        format!("Mixing {classes} adds {effect:.1}% to {what}{}", format_certainty(index, fact)),
        vec![exchange(index, mixed).conclusion, caveat.to_owned()],
        "Keep a job within hosts of one class, and run fabscope diagnose to tell mixing from a slow host or path.",
    )
}

pub(super) fn collapse(
    index: &RunIndex,
    fact: &Fact,
    Collapse { knee, peak, last: (connections, rate), classes }: &Collapse,
) -> Message {
    let [peak, rate] = [peak, rate].map(|rate| Metric::MessageRate.show(*rate));
    let (hosts, beyond) = (host_list(&fact.hosts()), counted(*knee as usize, "connection"));
    let line = |class: &Senders| {
        let (name, hosts) =
            (index.get_class_name(class.senders[0]), host_list(&index.get_hosts(class.senders.clone())));
        let (verb, share) =
            (if class.collapsed { "fall to" } else { "keep" }, format_percent(100.0 * class.share_of_peak));
        format!(
            "{name} senders ({hosts}) {verb} {share}% of their peak at {} connections.",
            class.connections
        )
    };
    let why = "An adapter caches the state of only so many connections, and fetches the rest over PCIe.";
    Message::new(
        format!(
            "The message rate of {hosts} collapses beyond {beyond}: from {peak} to {rate} at {connections}"
        ),
        classes.iter().map(line).chain([why.to_owned()]).collect(),
        format!(
            "Keep each of these hosts near {knee} busy connections: use fewer ranks on it, or a transport that shares queue \
             pairs (UCX_TLS=dc or ud, or XRC). Otherwise run jobs with many peers elsewhere."
        ),
    )
}
