//! `fabscope agent`, which only fabscope itself runs.

use fabscope::cluster::agent;

use crate::Outcome;
use crate::terminal::Terminal;

#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    /// The name that marks this agent's lines on standard input and output
    #[arg(required_unless_present = "build")]
    name: Option<String>,

    /// Print what identifies this exact build
    #[arg(long)]
    build: bool,
}

pub fn run(args: Args, terminal: &Terminal) -> anyhow::Result<Outcome> {
    match args.name {
        Some(name) => agent::run_on_standard_streams(&name)?,
        None => terminal.print(&agent::build_id()?)?,
    }
    Ok(Outcome::Fine)
}
