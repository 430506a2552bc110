//! A comparison in sentences, and the finding for one that could not be decided.

use itertools::Itertools;

use super::phrases::{format_comparison, format_interval, format_log_cost};
use super::traffic::at_size;
use crate::analysis::speed::classes::{Contrast, Doubt, Switches};
use crate::analysis::stats::Estimate;
use crate::analysis::{Comparison, Verdict};
use crate::base::prose::first_few;
use crate::model::{Message, RunIndex, Traffic};

/// Within this of the prediction, an untested figure is "about what" was predicted.
const ABOUT_PCT: f64 = 5.0;

pub(crate) fn sentences(index: &RunIndex, contrast: &Contrast) -> String {
    let verdict = verdict(index, contrast);
    split(index, contrast).map_or(verdict.clone(), |split| format!("{split} {verdict}"))
}

/// What mixed pairs measure, and how much of that the slower class accounts for. Only mixing gets a percentage.
pub(crate) fn split(index: &RunIndex, contrast: &Contrast) -> Option<String> {
    let (metric, [faster, slower]) = (contrast.traffic.metric, contrast.names(index));
    let plain = contrast.against_faster_pct(contrast.mixed.median)?;
    let Some((explained, effect)) = contrast.against_faster_pct(contrast.predicted).zip(contrast.effect())
    else {
        return Some(format!("Mixed pairs {} {faster} pairs.", format_comparison(metric, plain)));
    };
    let [mixed, best, expected] = [contrast.mixed.median, contrast.sides[0].own.median, contrast.predicted]
        .map(|cost| format_log_cost(metric, cost.unwrap_or_default()));
    let is_as_expected = match contrast.verdict {
        Verdict::Worse | Verdict::Inconclusive => false,
        Verdict::NoDifference | Verdict::NotATest => metric.to_percent(effect).abs() < ABOUT_PCT,
    };
    let figures = format!("Mixed pairs measure {mixed}, and {faster} pairs {best}.");
    Some(if explained < 1.0 {
        format!("{figures} The two classes themselves are about equally fast.")
    } else if is_as_expected {
        format!("{figures} That is about what {slower} being slower explains ({expected}).")
    } else {
        format!("{figures} {slower} being slower would by itself make that {expected}.")
    })
}

fn verdict(index: &RunIndex, contrast: &Contrast) -> String {
    let (metric, confidence) = (contrast.traffic.metric, index.config.confidence_pct);
    let range = contrast.penalty.and_then(|penalty| penalty.interval_pct(metric, confidence));
    let effect = contrast.effect().map(|effect| metric.to_percent(effect));
    let measured = format!("{:.1}%{}", effect.unwrap_or_default(), format_interval(confidence, range));
    match (contrast.verdict, range) {
        (Verdict::Worse, _) => format!("Mixing itself costs {measured}."),
        (Verdict::NoDifference, Some([_, high])) if high > 0.0 => {
            format!("Mixing itself makes no difference larger than {:.1}%.", (high * 10.0).ceil() / 10.0)
        }
        (Verdict::NoDifference, _) => "Mixing itself costs nothing.".to_owned(),
        _ if effect.is_some_and(|effect| effect >= ABOUT_PCT.min(index.config.threshold_pct)) => {
            format!("Mixing itself may cost {measured}. {}", obstacle(index, contrast).0)
        }
        _ => obstacle(index, contrast).0,
    }
}

/// Why there is no verdict, and what to run for one.
fn obstacle(index: &RunIndex, contrast: &Contrast) -> (String, String) {
    let [a, b] = contrast.names(index);
    let [first, second] = &contrast.sides;
    let cells = [(first.own, [a, a]), (second.own, [b, b]), (contrast.mixed, [a, b])];
    let empty: Vec<_> =
        cells.iter().filter(|(cell, _)| cell.pairs == 0).map(|(_, [x, y])| format!("{x} – {y}")).collect();
    let more_hosts = "Measure all pairs of at least three hosts of one class and two of the other: `fabscope diagnose -w HOSTS`.";
    let (why, next) = if let Some(doubt) = contrast.doubt {
        let (why, next) = doubted(doubt, contrast.switches);
        (why.to_owned(), next)
    } else if !empty.is_empty() {
        let why = format!(
            "No {} pair has a usable figure for this traffic, so mixing cannot be judged.",
            empty.join(" or ")
        );
        (
            why,
            if contrast.has_enough_hosts() {
                "Measure pairs within each class and between the two, with the same test and size."
            } else {
                more_hosts
            },
        )
    } else if contrast.is_single_runs {
        ("From single runs, chance cannot be ruled out.".to_owned(), more_hosts)
    } else if !contrast.has_enough_hosts() {
        let hosts = if first.members.iter().all(|&id| index.is_named(id)) {
            format!("{} and {} hosts", first.compared, second.compared)
        } else {
            "unnamed hosts".to_owned()
        };
        (
            format!(
                "With {hosts}, chance cannot be ruled out; that takes three hosts of one class and two of the other."
            ),
            more_hosts,
        )
    } else if contrast.tested_penalty().is_none() {
        let why = "Too few pairs were measured to tell mixing from the hosts themselves.";
        (why.to_owned(), "Measure more pairs: `fabscope diagnose -w HOSTS --pairs all`.")
    } else if contrast.traffic.is_tail() {
        (
            "The slowest messages vary too much to be sure of that.".to_owned(),
            "Measure for longer: `fabscope latency -w HOSTS --repeats 10`.",
        )
    } else if contrast.is_significant && contrast.lacks_small_size {
        let why = "Only large messages were measured, and their time on the slower link could explain that.";
        (why.to_owned(), "Measure a small size too: `fabscope latency -w HOSTS --size 2..8M`.")
    } else if contrast.is_significant {
        let why = "The simple averages do not bear that out, so uneven hosts could explain it.";
        (why.to_owned(), "Measure more hosts of each class: `fabscope diagnose -w HOSTS`.")
    } else {
        (
            "Noise could explain that.".to_owned(),
            "Measure more hosts, or repeat more: `fabscope diagnose -w HOSTS --repeats 10`.",
        )
    };
    (why, next.to_owned())
}

fn doubted(doubt: Doubt, switches: Switches) -> (&'static str, &'static str) {
    match doubt {
        Doubt::Hops if switches == Switches::FollowTheClasses => (
            "Only mixed pairs cross so many switches, and those add as much.",
            "Move one host to a switch of the other class, or measure hosts of one class on two switches.",
        ),
        Doubt::Hops => (
            "Bandwidth shows no penalty, and further switches between the classes would add as much latency.",
            "Say where the hosts hang, with --topology FILE or --groups FILE, or measure a mixed pair on one switch.",
        ),
        Doubt::GoneAlone => (
            "It went away when mixed pairs ran alone, so they had shared an uplink.",
            "Measure one pair at a time: `fabscope diagnose -w HOSTS --parallel 1`.",
        ),
        Doubt::NeverAlone => (
            "Mixed pairs only ran beside others, and sharing an uplink costs as much.",
            "Run `fabscope diagnose -w HOSTS`, which also measures mixed pairs alone.",
        ),
    }
}

/// One finding for each two classes, however many of their comparisons are open.
pub(super) fn undecided(index: &RunIndex, open: &[Contrast]) -> Message {
    let first = open.iter().min_by_key(|it| (it.doubt.is_none(), it.effect().is_none())).unwrap_or(&open[0]);
    let [a, b] = first.names(index);
    let subject =
        if open.len() == 1 { at_size(first.traffic) } else { format!("{} comparisons", open.len()) };
    let summary = format!("Too little data to say whether mixing {a} and {b} costs extra ({subject})");
    let mut lines = open.iter().map(|contrast| (contrast.traffic, sentences(index, contrast))).collect_vec();
    lines.dedup_by(|later, earlier| later.0.sweep() == earlier.0.sweep() && later.1 == earlier.1);
    let line = |(traffic, words): &(Traffic, String)| format!("For {}: {words}", at_size(*traffic));
    Message::new(summary, first_few(lines.iter().map(line), "comparisons"), obstacle(index, first).1)
}

pub(super) fn comparison(index: &RunIndex, contrast: &Contrast) -> Comparison {
    let Traffic { metric, spec, size } = contrast.traffic;
    let value = |cost: Option<f64>| cost.map(|cost| metric.to_value(cost));
    let [a, b] = &contrast.sides;
    Comparison {
        classes: contrast.names(index).map(str::to_owned),
        metric,
        spec,
        size_bytes: size,
        median_aa: value(a.own.median),
        median_bb: value(b.own.median),
        median_ab: value(contrast.mixed.median),
        pairs_aa: a.own.pairs,
        pairs_bb: b.own.pairs,
        pairs_ab: contrast.mixed.pairs,
        predicted_ab: value(contrast.predicted),
        plain_pct: contrast.against_faster_pct(contrast.mixed.median),
        explained_pct: contrast.against_faster_pct(contrast.predicted),
        effect_pct: contrast.effect().map(|effect| metric.to_percent(effect)),
        interval_pct: contrast
            .penalty
            .and_then(|penalty| penalty.interval_pct(metric, index.config.confidence_pct)),
        p_value: contrast.penalty.filter(|_| contrast.has_enough_hosts()).map(Estimate::p_value),
        verdict: contrast.verdict,
        conclusion: sentences(index, contrast),
    }
}
