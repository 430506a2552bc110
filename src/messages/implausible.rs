//! `implausible-result`.

use super::phrases::{format_endpoint, get_peer_name};
use super::traffic::at_size;
use crate::analysis::speed::implausible::Implausible;
use crate::base::prose::first_few;
use crate::base::units::three_digits;
use crate::model::{Message, RunIndex};

pub(super) fn words(index: &RunIndex, pairs: &[Implausible]) -> Message {
    let mut evidence = first_few(pairs[1..].iter().map(|result| statement(index, result) + "."), "pairs");
    evidence.push("Both ends were probably one host, talking through shared memory. These results are left out of every comparison.".to_owned());
    let fix = "Measure again with one process on each host (mpirun --map-by node, or srun --ntasks-per-node=1), and \
        check that the two names are different machines.";
    Message::new(statement(index, &pairs[0]), evidence, fix)
}

fn statement(index: &RunIndex, result: &Implausible) -> String {
    let limit = result
        .link_gbps
        .map_or("any fabric".to_owned(), |gbps| format!("their {} Gb/s link", three_digits(gbps)));
    let between = match result.ends.map(|id| (index.is_named(id), format_endpoint(index, id))) {
        [(false, a), (false, b)] if a == b => match get_peer_name(index, result.ends[0]) {
            Some(class) => format!("two {class} hosts"),
            None => "two hosts".to_owned(),
        },
        [(_, a), (_, b)] => format!("{a} and {b}"),
    };
    let figure = result.traffic.metric.show(result.value);
    format!("{figure} between {between} ({}) is faster than {limit} allows", at_size(result.traffic))
}
