//! The messages of faults that only a load on a leaf or a receiver shows.

use super::fixes::describe_bisection_fix;
use super::summary::{format_statement, format_values};
use crate::analysis::findings::slowdown::Slowdown;
use crate::analysis::localization::channel::Source;
use crate::base::prose::{capital, counted};
use crate::messages::components::{describe_link_fix, format_component, format_hosts, format_traffic};
use crate::messages::phrases::format_percent;
use crate::model::{Component, Fact, Message, RunIndex};

const INCAST_FIX: &str = "Run `fabscope diagnose` on the same hosts, if this run was not one. If single pairs are healthy, check PFC and ECN for \
    this traffic class on the hosts and on each switch port between them: retransmissions mean that it is not lossless, and no ECN marks that \
    only pause frames slow the senders.";

/// `None` for the sources of single streams.
pub(super) fn build_message(index: &RunIndex, fact: &Fact, slowdown: &Slowdown) -> Option<Message> {
    let (component, effect) = (fact.component.as_ref()?, &slowdown.effects[0]);
    let loss_pct = format_percent(effect.traffic.metric.to_percent(effect.estimate.residual));
    let loads = counted(effect.pair_count, "pair") + " of leaves";
    let (summary, evidence) = match slowdown.source {
        Source::UplinkLoss => (
            format!("{} loses {loss_pct}% of its data", capital(&format_traffic(component))),
            "The switches' data counters show more sent into it than received from it.".to_owned(),
        ),
        Source::UplinkRate => (
            format!(
                "Under load, {} is {loss_pct}% slower than that over healthy uplinks: {}",
                format_traffic(component),
                format_values(effect)
            ),
            format!(
                "The switches' data counters show it, with one leaf loaded against another, for {loads}. Adaptive routing takes a single pair around it."
            ),
        ),
        Source::LeafRate => (
            format_statement(
                &format!("Under load, {}", format_traffic(component)),
                "has",
                "that between other leaves",
                effect,
            ),
            match index.run.topology.cables.is_empty() {
                true => format!(
                    "It shows for {loads}. The cables are unknown, so leaves whose hosts have the same link rate are taken to have equal uplinks."
                ),
                false => format!(
                    "It shows for {loads}. One slow uplink costs its share of the leaf's rate, or all of it if packets are sprayed in turn."
                ),
            },
        ),
        Source::Incast => {
            let receivers = if component.is_on_hosts() {
                format_component(component)
            } else {
                format_hosts(&fact.locations)
            };
            let share_pct = format_percent(100.0 * (-effect.estimate.residual).exp());
            return Some(Message::new(
                format!("In an incast, {receivers} received only {share_pct}% of what the links allow: {}", format_values(effect)),
                vec!["That is the best of its repeats. The incast table has the latency under load, and the congestion counters.".to_owned()],
                INCAST_FIX,
            ));
        }
        _ => return None,
    };
    let retest = effect.is_confirmed.then(|| "It recurred when the load was repeated.".to_owned());
    let fix = if matches!(component, Component::Fabric | Component::Rail(_)) {
        describe_bisection_fix(index)
    } else {
        describe_link_fix(fact)
    };
    Some(Message::new(summary, [evidence].into_iter().chain(retest).collect(), fix))
}
