//! `runs-disagree`.

use super::phrases::format_endpoint;
use super::traffic::at_size;
use crate::analysis::speed::disagreement::Disagreement;
use crate::base::prose::{counted, first_few};
use crate::model::{Message, RunIndex};

pub(super) fn words(index: &RunIndex, Disagreement { ends, traffic, levels }: &Disagreement) -> Message {
    let [best, worst] = [levels[0], levels[levels.len() - 1]].map(|level| traffic.metric.show(level.0));
    let is_named = ends.iter().all(|&id| index.is_named(id));
    let between = is_named.then(|| {
        format!(" between {} and {}", format_endpoint(index, ends[0]), format_endpoint(index, ends[1]))
    });
    let level = |&(figure, runs): &(f64, usize)| {
        format!("{} in {}.", traffic.metric.show(figure), counted(runs, "run"))
    };
    let mut evidence = first_few(levels.iter().map(level), "figures");
    evidence.extend(
        (!is_named).then(|| "The output does not name its hosts, so these may be different pairs.".into()),
    );
    Message::new(
        format!(
            "Runs of {}{} disagree: {best} against {worst}",
            at_size(*traffic),
            between.unwrap_or_default()
        ),
        evidence,
        "Find what differed between the runs. To compare them, save each in a file: \
         `fabscope diff AFTER --baseline BEFORE`, or label each file with its ends, as in mlx4:qib=FILE.",
    )
}
