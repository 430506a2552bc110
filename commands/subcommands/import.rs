//! `fabscope import`

use fabscope::app::Answered;
use fabscope::formats::{self, Input};
use fabscope::output::document::Purpose;

use crate::Outcome;
use crate::options::ends::EndsArgs;
use crate::options::output::OutputArgs;
use crate::terminal::Terminal;

/// Turn other tools' output into result rows and inventory
///
/// Reads perftest (text and JSON), the OSU and Intel MPI benchmarks, nccl-tests, rccl-tests, qperf and
/// ibv_*_pingpong as rows, with their units converted, and ibv_devinfo, ibstat and ibstatus as inventory. Mail quoting, wrapped lines and
/// the host names that pdsh and clush add are read through. A run's hosts come from its
/// rank lines, from its pasted command line, or from --ends. A run that failed or stopped early becomes a row
/// with that status. diff, check and plot take the same files directly.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Convert a saved perftest run to CSV
  fabscope import write_bw.txt --format csv
  # Say which kinds of adapter the two ends were
  fabscope import mlx4:mlx4=a.txt mlx4:qib=b.txt qib:qib=c.txt")]
pub struct Args {
    /// Files to read, or - for standard input; A:B=FILE names the classes of the two ends
    #[arg(value_name = "FILE", required = true, value_hint = clap::ValueHint::AnyPath)]
    files: Vec<Input>,

    #[command(flatten)]
    ends: EndsArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, terminal: &Terminal) -> anyhow::Result<Outcome> {
    args.output
        .stream(Purpose::Import, terminal)?
        .finish(&Answered::imported(formats::load(&args.ends.apply(&args.files))?))
}
