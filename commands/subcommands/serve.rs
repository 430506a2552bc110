//! `fabscope serve`

use std::net::IpAddr;
use std::time::Duration;

use anyhow::Context;
use fabscope::cluster::serve::Server;

use crate::Outcome;
use crate::options::arguments::duration;
use crate::terminal::Terminal;

/// Be the far end of one run, for two hosts with no ssh between them
///
/// Prints an address with a random token. Give that to -w of any command on the other host. The port closes as
/// soon as the token is used, and only benchmark requests are served. The connection is not encrypted.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Wait ten minutes, on a port that the firewall lets through
  fabscope serve --port 18516 --time-limit 10m")]
pub struct Args {
    /// The TCP port; the default is any free one
    #[arg(short, long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    port: u16,

    /// Listen on this address alone, and print it in place of the host's name
    #[arg(long, value_name = "ADDRESS")]
    bind: Option<IpAddr>,

    /// How long to wait and serve, in all
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = duration)]
    time_limit: Duration,
}

pub fn run(args: Args, terminal: &Terminal) -> anyhow::Result<Outcome> {
    let server =
        Server::bind(args.bind, args.port).context("cannot listen; choose another --port or --bind")?;
    let limit = humantime::format_duration(args.time_limit);
    terminal.note(&format!(
        "Within {limit}, give this address to the other host, as in fabscope diagnose -w ADDRESS:"
    ));
    terminal.print(&server.address().to_string())?;
    let served = server
        .serve(args.time_limit, |peer| terminal.note(&format!("Serving {}.", peer.ip().to_canonical())));
    served.context("serve has ended; start it again, if need be with a longer --time-limit")?;
    terminal.note("Done. The address works no more.");
    Ok(Outcome::Fine)
}
