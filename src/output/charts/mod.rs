//! Which picture a run gives, and that picture.

mod apart;
mod change;
mod comparison;
mod data;
mod fanout;
mod heatmap;
mod percentiles;
mod rails;
mod setup;
mod squares;
mod sweep;
#[cfg(test)]
mod tests;
mod time;
mod titles;
mod tree;
mod words;

use fabscope_plots::Figure;
use itertools::Itertools;

use crate::answer::Answer;
use crate::base::keyword_enum::keyword_enum;
use crate::base::units::{Bytes, Metric};
use crate::model::{AnalysisConfig, Fact, FindingId, Operation, Run, RunIndex};

pub(super) use self::data::Data;
pub(super) use self::words::provenance;

/// So many slow pairs colour whole ports, which a few paths do not.
const MANY_PAIRS: usize = 32;

keyword_enum! {
    pub enum PlotKind {
        Heatmap = "heatmap",
        Sweep = "sweep",
        Comparison = "comparison",
        Percentiles = "percentiles",
        Fanout = "fanout",
        Setup = "setup",
        Change = "change",
        Tree = "tree",
        Rails = "rails",
        Time = "time",
    }
}

impl PlotKind {
    pub fn description(self) -> &'static str {
        match self {
            Self::Heatmap => "Every pair of hosts against what is expected of it, with failures marked",
            Self::Sweep => "Latency or bandwidth against message size",
            Self::Comparison => "Pairs of two kinds of adapter against pairs of each kind alone",
            Self::Percentiles => "Latency from its minimum to its maximum",
            Self::Fanout => "Message rate against the number of connections",
            Self::Setup => "The time to set up a connection, by step",
            Self::Change => "Each pair before and after; needs --baseline",
            Self::Time => "A watch from start to end, with its events marked",
            Self::Tree => "The switches by level, with the cables at fault marked",
            Self::Rails => "Each host against its rails",
        }
    }

    fn needs(self) -> &'static str {
        match self {
            Self::Heatmap => "results between named hosts, as `fabscope diagnose -w HOSTS -o DIR` saves",
            Self::Sweep => "results at two or more sizes, as `fabscope bw -w HOSTS --size 2..8M` gives",
            Self::Comparison => {
                "results from two or more classes, as `fabscope diagnose -w HOSTS -o DIR` saves on a mixed \
                 fabric; --by picks another grouping"
            }
            Self::Time => "a watch, as `fabscope watch -w HOSTS -o DIR` saves",
            Self::Percentiles => "latency percentiles, as `fabscope latency -w HOSTS` gives",
            Self::Fanout => "message rates, as `fabscope connrate -w HOSTS --mode fanout` gives",
            Self::Setup => "set-up times, as `fabscope connrate -w HOSTS --mode setup` gives",
            Self::Change => {
                "--baseline FILE with the same test on the same pairs, such as an earlier \
                 `fabscope diagnose -w HOSTS -o DIR`"
            }
            Self::Rails => "several ports of a host, as `fabscope diagnose -w HOSTS -d all -o DIR` saves",
            Self::Tree => {
                "the switches, as `fabscope plot RESULTS --topology FILE` reads them from ibnetdiscover"
            }
        }
    }

    fn draw(self, data: &Data, choice: &PlotChoice) -> Option<Figure> {
        match self {
            Self::Heatmap => heatmap::figure(data, choice),
            Self::Sweep => sweep::figure(data, choice),
            Self::Comparison => comparison::figure(data, choice),
            Self::Percentiles => percentiles::figure(data, choice),
            Self::Fanout => fanout::figure(data, choice),
            Self::Setup => setup::figure(data, choice),
            Self::Change => change::figure(data, choice),
            Self::Time => time::figure(data).filter(|_| choice.metric.is_none()),
            Self::Tree => tree::figure(data, choice),
            Self::Rails => rails::figure(data, choice),
        }
    }

    /// The kinds that show a fault, the best first.
    fn showing(fact: &Fact) -> &'static [Self] {
        match fact.id {
            FindingId::IntermittentSlowdown => &[Self::Time],
            _ if tree::is_best_for(fact) => &[Self::Tree],
            FindingId::Regression => &[Self::Change],
            FindingId::FanoutCollapse => &[Self::Fanout],
            FindingId::HangAtLargeSize | FindingId::PathMtuBlackHole => &[Self::Sweep, Self::Heatmap],
            id if id.is_penalty() || id == FindingId::SlowClass => &[Self::Comparison, Self::Heatmap],
            id if fact.spec.is_none() && !id.is_failure() && rails::is_at_a_port(fact) => &[Self::Rails],
            id if fact.spec.is_none() && !id.is_failure() => &[],
            _ if fact.blames_its_locations() || fact.pairs.len() >= MANY_PAIRS => {
                &[Self::Rails, Self::Heatmap]
            }
            _ => &[Self::Heatmap],
        }
    }
}

/// What is left open follows from the data and the findings.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlotChoice {
    pub kind: Option<PlotKind>,
    pub metric: Option<Metric>,
    pub size: Option<Bytes>,
    pub operation: Option<Operation>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PlotError {
    #[error("there are no measurements to plot; `fabscope diagnose -w HOSTS -o DIR` saves some")]
    Empty,
    #[error("these results cannot give a {kind} plot: it needs {}", kind.needs())]
    Kind { kind: PlotKind },
    #[error("nothing to plot has that --metric, --size or --op; these results hold {available}")]
    Choice { available: String },
}

pub fn plot(
    run: &Run,
    answer: &Answer,
    config: &AnalysisConfig,
    choice: &PlotChoice,
) -> Result<Figure, PlotError> {
    let index = RunIndex::new(run, config);
    let data = Data::new(&index, answer);
    let kinds = match choice.kind {
        Some(kind) => vec![kind],
        None if config.baseline.is_some() => vec![PlotKind::Change],
        None => most_telling(&data),
    };
    let first = |choice: &PlotChoice| kinds.iter().find_map(|kind| kind.draw(&data, choice));
    first(choice).ok_or_else(|| match kinds[..] {
        [PlotKind::Tree] => PlotError::Kind { kind: PlotKind::Tree },
        _ if data.sets.is_empty() => PlotError::Empty,
        _ if first(&PlotChoice::default()).is_some() => {
            PlotError::Choice { available: words::contents(&data) }
        }
        [kind] => PlotError::Kind { kind },
        _ => PlotError::Kind { kind: PlotKind::Heatmap },
    })
}

/// The kinds that show the faults, in the order of their cost.
fn of_findings(data: &Data) -> impl Iterator<Item = PlotKind> {
    let serious = data.findings().filter(|finding| finding.is_serious());
    serious.flat_map(|finding| PlotKind::showing(&finding.fact)).copied()
}

/// Every kind, the one that best shows the run first. Whoever measured several sizes wants to see them.
fn most_telling(data: &Data) -> Vec<PlotKind> {
    let mut kinds = vec![PlotKind::Time];
    kinds.extend(of_findings(data).next().filter(|kind| *kind == PlotKind::Tree));
    kinds.extend([PlotKind::Change, PlotKind::Sweep].into_iter().chain(of_findings(data)));
    if data.sets.iter().any(|set| !set.spec.is_fanout() && set.has_failures()) {
        kinds.push(PlotKind::Heatmap);
    }
    kinds.push(PlotKind::Setup);
    if data.endpoints.len() <= 2 {
        kinds.push(PlotKind::Percentiles);
    }
    kinds.extend([
        PlotKind::Comparison,
        PlotKind::Rails,
        PlotKind::Heatmap,
        PlotKind::Percentiles,
        PlotKind::Fanout,
    ]);
    // Groups alone would make a row of boxes with nothing between them.
    kinds.extend((!data.run.topology.is_only_groups()).then_some(PlotKind::Tree));
    kinds.into_iter().unique().collect()
}

/// The one picture that best shows the most costly fault that any can show, or else the run as a whole.
pub(super) fn leading(data: &Data) -> Option<Figure> {
    let kinds = of_findings(data).chain(most_telling(data));
    kinds.unique().find_map(|kind| kind.draw(data, &PlotChoice::default()))
}

/// The pictures of a report: the leading one, and then each kind that the run gives, for bandwidth and for latency where both apply.
pub(super) fn gallery(data: &Data) -> Vec<Figure> {
    let first = data.findings().find_map(|finding| finding.metric.filter(|_| finding.is_serious()));
    let mut metrics = [Metric::Bandwidth, Metric::Latency];
    metrics.sort_by_key(|metric| Some(*metric) != first);
    let figures_of = |kind: PlotKind| {
        let of = |metric| kind.draw(data, &PlotChoice { metric, ..PlotChoice::default() });
        let both: Vec<Figure> = metrics.into_iter().filter_map(|metric| of(Some(metric))).collect();
        if both.is_empty() { of(None).into_iter().collect() } else { both }
    };
    let all = leading(data).into_iter().chain(most_telling(data).into_iter().flat_map(figures_of));
    all.unique_by(|figure| (figure.title.clone(), figure.subtitle.clone())).collect()
}
