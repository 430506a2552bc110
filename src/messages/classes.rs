//! `slow-class`, and the penalties for mixing.

use super::comparison::split;
use super::phrases::{
    describe_missing_interval, format_certainty, format_class, format_exact_effect, format_log_cost,
};
use super::traffic::at_size;
use crate::analysis::speed::classes::{Contrast, Gap, Side, Switches};
use crate::base::hostlist;
use crate::base::units::three_digits;
use crate::model::{EndpointId, Fact, Message, RunIndex};

pub(super) fn slow_class(
    index: &RunIndex,
    fact: &Fact,
    Gap { contrast, links_gbps, faster_in }: &Gap,
) -> Message {
    let (traffic, [fast_class, slow_class]) = (contrast.traffic, contrast.names(index));
    let [fast, slow] = contrast.sides.each_ref().map(|side| format_class(index, &side.members));
    let worse = format_exact_effect(traffic, contrast.shown_gap().map_or(0.0, |gap| gap.residual));
    let [fast_figure, slow_figure] = [contrast.sides[0].own.median, contrast.slower_median()]
        .map(|cost| format_log_cost(traffic.metric, cost.unwrap_or_default()));
    let evidence = [
        Some(match contrast.sides[1].own.pairs {
            0 => format!(
                "Mixed pairs measure {slow_figure} and {fast_class} pairs {fast_figure}. With no pair of two {slow_class} \
                 hosts, the cause can also be one host, or mixing."
            ),
            _ => format!("{slow_class} pairs measure {slow_figure} and {fast_class} pairs {fast_figure}."),
        }),
        describe_missing_interval(fact),
        (!fact.is_serious() && links_gbps.is_none())
            .then(|| "Healthy adapters of different kinds differ by that much.".to_owned()),
        links_gbps
            .map(|links| links.map(three_digits))
            .map(|[fast, slow]| format!("Their links explain it: they carry {slow} and {fast} Gb/s.")),
        faster_in.map(|other| format!("{slow_class} is the faster of the two in {}.", at_size(other))),
    ];
    let need = if faster_in.is_some() { traffic.metric.label() } else { "the network" };
    let fix = format!(
        "Run jobs that depend on {need} on the {fast_class} hosts. All {slow_class} hosts are alike, so swapping \
         a card will not help."
    );
    Message::new(
        format!("{slow} has {worse} than {fast}{}", format_certainty(index, fact)),
        evidence.into_iter().flatten().collect(),
        fix,
    )
}

pub(super) fn penalty(index: &RunIndex, fact: &Fact, contrast: &Contrast) -> Message {
    let [a, b] = contrast.sides.each_ref().map(|side| format_class(index, &side.members));
    let (effect, what) = (fact.effect_pct.unwrap_or_default(), at_size(contrast.traffic));
    let cost = if contrast.traffic.metric.lower_is_better() {
        format!("adds {effect:.1}% to")
    } else {
        format!("costs {effect:.1}% of")
    };
    let evidence = [
        split(index, contrast),
        describe_missing_interval(fact),
        direction(index, contrast),
        alone(contrast).map(str::to_owned),
        Some(switches(contrast.switches).to_owned()),
    ];
    let summary = format!("Mixing {a} and {b} {cost} {what}{}", format_certainty(index, fact));
    Message::new(summary, evidence.into_iter().flatten().collect(), fix(index, &contrast.sides))
}

fn direction(index: &RunIndex, contrast: &Contrast) -> Option<String> {
    let (metric, mean, [a, b]) = (contrast.traffic.metric, contrast.mixed.median?, contrast.names(index));
    let [out, back] =
        [contrast.asymmetry, -contrast.asymmetry].map(|asymmetry| format_log_cost(metric, mean + asymmetry));
    let differs = 2.0 * contrast.asymmetry.abs() >= contrast.effect()?.max(metric.to_residual(5.0));
    differs.then(|| format!("The directions differ: {out} from {a} to {b}, and {back} back."))
}

fn alone(contrast: &Contrast) -> Option<&'static str> {
    match (contrast.ran_beside_others, contrast.gain_alone) {
        (true, Some(_)) => Some("Mixed pairs did no better when they ran alone on the fabric."),
        _ => None,
    }
}

fn switches(switches: Switches) -> &'static str {
    match switches {
        Switches::Unknown => {
            "If each class sits behind its own switch, a slow uplink looks the same; --topology FILE or --groups FILE \
             can tell them apart."
        }
        Switches::FollowTheClasses => {
            "Each class sits on switches of its own, so a slow uplink between them would look the same. To tell, move \
             one host to the other's switch."
        }
        Switches::SeenInSteps => {
            "The figure allows for the switches that show as steps in latency; --topology FILE would make that certain."
        }
        Switches::RuledOut => "It is not the switches: the figure compares pairs that are equally far apart.",
    }
}

fn fix(index: &RunIndex, sides: &[Side; 2]) -> String {
    let hosts = |members: &[EndpointId]| index.get_hosts(members.iter().copied());
    let [a, b] = sides.each_ref().map(|side| hosts(&side.members));
    if a.iter().any(|host| b.binary_search(host).is_ok()) {
        return "Keep a job's traffic on adapters of one class, for example with UCX_NET_DEVICES.".to_owned();
    }
    match [a, b].map(hostlist::fold) {
        [a, b] if a.len() + b.len() <= 80 => {
            format!("Keep a job within {a} or {b}, for example with Slurm features.")
        }
        _ => "Keep a job within hosts of one class, for example with Slurm features.".to_owned(),
    }
}
