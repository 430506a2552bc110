//! `fabscope bisection`

use std::time::Duration;

use anyhow::ensure;
use fabscope::base::units::Bytes;
use fabscope::model::{Operation, Test, TrafficSpec, Transport};
use fabscope::survey::{Length, Measurement, Sizes, Work};

use crate::Outcome;
use crate::options::arguments;
use crate::options::survey::SurveyArgs;
use crate::terminal::Terminal;

/// Load the whole fabric, and compare each host's share with what the cables allow
///
/// Every host writes to a host on another switch, all at once, while a few pairs measure latency. The pairs
/// change with each repeat. This fills the uplinks, and slows other jobs that use them.
#[derive(clap::Args)]
#[command(
    mut_arg("pairs", |pairs| pairs.hide(true)),
    mut_arg("parallel", |parallel| parallel.hide(true)),
    mut_arg("repeats", |repeats| repeats.help("How many different pairings; the default is 5")),
    after_help = "\
Examples:
  # What does each host get when all send at once?
  fabscope bisection -w 'n[01-06]'
  # Longer, so that congestion control has time to act
  fabscope bisection -w 'n[01-06]' --duration 3s --repeats 2"
)]
pub struct Args {
    /// The size of the messages [default: 64K]
    #[arg(short, long, value_name = "SIZE")]
    size: Option<Sizes>,

    /// How long each pairing sends [default: 1s]
    #[arg(short = 'D', long, value_name = "TIME", value_parser = arguments::duration, help_heading = "Traffic")]
    duration: Option<Duration>,

    #[command(flatten)]
    survey: SurveyArgs,
}

pub fn run(args: Args, terminal: &Terminal) -> anyhow::Result<Outcome> {
    let kind = TrafficSpec {
        operation: Some(Operation::Write),
        transport: Some(Transport::Rc),
        ..TrafficSpec::new(Test::Bisection)
    };
    let sizes = Sizes::chosen(args.size, kind, Bytes::kib(64))?;
    ensure!(sizes.as_slice().len() == 1, "bisection takes a single size, such as --size 1M");
    let length = args.duration.map_or(Length::Automatic(1), Length::Duration);
    args.survey.perform(Work::Measure(Measurement { spec: kind, sizes, length }), terminal)
}
