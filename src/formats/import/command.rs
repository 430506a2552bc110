//! Which hosts a pasted command line puts a benchmark on.

use itertools::Itertools;

use crate::base::hostlist;
use crate::model::{Origin, Row};

/// What one paste may spend on expanding lists that turn out to be no pair.
const MAX_SPARE_HOSTS: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Placement {
    /// Ranks fill the first host before the second.
    Ranks { hosts: [String; 2], on_first: u32, total: Option<u32> },
    /// The client, which may be unknown, then the server.
    Client([String; 2]),
}

impl Placement {
    /// `None` for a row of a tool that this command cannot have run.
    pub fn ends_of(&self, row: &Row) -> Option<[String; 2]> {
        let has_client = matches!(
            row.spec.origin,
            Origin::Perftest | Origin::Qperf | Origin::IbvPingpong | Origin::UcxPerftest
        );
        match self {
            Self::Client(ends) => has_client.then(|| ends.clone()),
            Self::Ranks { .. } if has_client => None,
            Self::Ranks { hosts, on_first, total } => {
                let stays = row.settings.ranks.or(*total).is_some_and(|ranks| ranks <= *on_first);
                Some([hosts[0].clone(), hosts[usize::from(!stays)].clone()])
            }
        }
    }
}

fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn is_launcher(word: &str) -> bool {
    matches!(program(word).split('.').next(), Some("mpirun" | "mpiexec" | "orterun" | "srun"))
}

fn has_server(word: &str) -> bool {
    let name = program(word);
    matches!(name, "qperf" | "ucx_perftest")
        || (name.starts_with("ib_") && (name.ends_with("_bw") || name.ends_with("_lat")))
        || (name.starts_with("ibv_") && name.ends_with("_pingpong"))
}

fn is_benchmark(word: &str) -> bool {
    let name = program(word);
    has_server(word) || name.starts_with("osu_") || name.starts_with("IMB-") || name.ends_with("_perf")
}

/// The program in a command line that runs a benchmark.
pub(super) fn benchmark(command: &str) -> Option<&str> {
    command.split(' ').find(|word| is_benchmark(word)).map(program)
}

/// A command without a prompt. A sentence about the program has no option for its second word.
pub(super) fn is_bare_command(line: &str) -> bool {
    let mut words = line.split(' ').skip_while(|word| word.contains('=') || ["sudo", "time"].contains(word));
    let is_option = |word: &str| word.starts_with('-') && word.len() > 1;
    words.next().is_some_and(|word| is_launcher(word) || has_server(word))
        && words.next().is_some_and(|word| {
            // An address may come before the options.
            is_option(word)
                || (word.contains(|c: char| c.is_ascii_digit()) && words.next().is_some_and(is_option))
        })
}

#[derive(Default)]
pub(super) struct Commands {
    spare_hosts: usize,
}

impl Commands {
    /// `typed_on` is the host in the prompt.
    pub fn placement(&mut self, command: &str, typed_on: Option<&str>) -> Option<Placement> {
        let words = command.split(' ').map(|word| word.trim_matches(['\'', '"'])).collect_vec();
        let launcher = words.iter().position(|word| is_launcher(word));
        let Some(tool) = words.iter().position(|word| has_server(word)) else {
            return self.ranks(&words[launcher?..]);
        };
        let before = &words[..tool];
        let client = if let Some(launcher) = launcher.filter(|launcher| *launcher < tool) {
            let slots = self.slots(&before[launcher..]).unwrap_or_default();
            slots.into_iter().exactly_one().ok().map(|(host, _)| host)
        } else if let Some(ssh) = before.iter().rposition(|word| *word == "ssh") {
            operands(&before[ssh + 1..], |option| option.len() == 2 && option.ends_with(SSH_VALUES))
                .next()
                .and_then(host)
        } else {
            let is_elsewhere =
                before.iter().any(|word| ["pdsh", "clush", "pssh", "kubectl"].contains(&program(word)));
            typed_on.filter(|name| !is_elsewhere && *name != "localhost").and_then(host)
        };
        let server = server(&words[tool..])?;
        let is_own = ["localhost", "127.0.0.1", "::1"].contains(&server.as_str());
        let client = client.unwrap_or_else(|| if is_own { "loopback".into() } else { String::new() });
        Some(Placement::Client([client.clone(), if is_own { client } else { server }]))
    }

    /// `words` begin with the launcher.
    fn ranks(&mut self, words: &[&str]) -> Option<Placement> {
        let (slots, is_srun) = (self.slots(words)?, program(words[0]) == "srun");
        let count = |names: &[&str]| {
            values(words, names).filter_map(|value| value.parse::<u32>().ok()).reduce(u32::saturating_add)
        };
        let hosts = slots.iter().map(|(host, _)| host).unique().collect_vec();
        // Slurm adds hosts of its own choice to a list that is too short.
        let nodes = count(&["-N", "--nodes"]).map_or(2, |nodes| nodes as usize);
        if hosts.len() > 2 || (is_srun && nodes != hosts.len()) {
            return None;
        }
        let (first, last) = (*hosts.first()?, *hosts.last()?);
        let mapped =
            values(words, &["--map-by", "-map-by"]).find_map(
                |rule| match rule.split(':').collect_vec()[..] {
                    ["node", ..] => Some(1),
                    ["ppr", count, "node", ..] => count.parse().ok(),
                    _ => None,
                },
            );
        let on_first = count(&["-ppn", "-perhost", "-npernode", "--npernode", "--ntasks-per-node"])
            .or(count(&["-N"]).filter(|_| !is_srun))
            .or(mapped)
            .or(words.iter().any(|word| word.ends_with("-pernode") || word.ends_with("-bynode")).then_some(1))
            .unwrap_or_else(|| {
                slots.iter().filter(|slot| slot.0 == *first).fold(0, |sum, slot| slot.1.saturating_add(sum))
            });
        let total = count(&["-n", "-np", "--np", "--ntasks"]);
        Some(Placement::Ranks { hosts: [first.clone(), last.clone()], on_first, total })
    }

    /// Each host that the launcher is given, with its slots. `None` if a name is not spelt out.
    fn slots(&mut self, words: &[&str]) -> Option<Vec<(String, u32)>> {
        let options: &[&str] = if program(words[0]) == "srun" {
            &["-w", "--nodelist"]
        } else {
            &["-H", "-host", "--host", "-hosts", "--hosts"]
        };
        let mut slots = Vec::new();
        for item in values(words, options).flat_map(hostlist::expand::items) {
            let counted = item.split_once(':').and_then(|(list, count)| Some((list, count.parse().ok()?)));
            let (list, count) = counted.unwrap_or((item, 1));
            if list.contains('[') && self.spare_hosts > MAX_SPARE_HOSTS {
                return None;
            }
            let hosts = hostlist::expand(list).ok();
            self.spare_hosts +=
                hosts.as_ref().map_or(MAX_SPARE_HOSTS / 1000, |hosts| hosts.len().saturating_sub(2));
            slots.extend(hosts.filter(|hosts| hosts.len() <= 2)?.into_iter().map(|host| (host, count)));
        }
        Some(slots)
    }
}

/// The values of these options of a launcher. The benchmark's own options, which reuse the letters, are passed over.
fn values<'a>(words: &'a [&'a str], names: &'a [&'a str]) -> impl Iterator<Item = &'a str> {
    let own = words
        .split(|word| *word == ":")
        .map(|part| part.split(|word| is_benchmark(word)).next().unwrap_or(part));
    own.flat_map(move |part| {
        part.iter().enumerate().filter_map(move |(index, word)| {
            names.iter().find_map(|name| match word.strip_prefix(name)? {
                "" => part.get(index + 1).copied(),
                rest => rest
                    .strip_prefix('=')
                    .or((name.len() == 2 && *name != "-H" && *word != "-np").then_some(rest)),
            })
        })
    })
    .map(|value| value.trim_matches(['\'', '"']))
}

const SSH_VALUES: [char; 9] = ['p', 'l', 'i', 'o', 'F', 'J', 'b', 'c', 'E'];

/// The words that are neither options nor their values, up to a pipe, a redirection or the next command.
fn operands<'a>(words: &'a [&'a str], takes_value: impl Fn(&str) -> bool) -> impl Iterator<Item = &'a str> {
    let ends_command = |word: &str| word.starts_with(['|', '&', ';', '#', '<']) || word.contains('>');
    let mut is_value = false;
    words.iter().copied().take_while(move |word| !ends_command(word)).filter(move |word| {
        let is_option = word.starts_with('-');
        !std::mem::replace(&mut is_value, is_option && !word.contains('=') && takes_value(word)) && !is_option
    })
}

/// `words` begin with the tool. A server's own command line names none.
fn server(words: &[&str]) -> Option<String> {
    const PERFTEST_VALUES: &str = "cdDfiIlLmMnopqQrsStTuwxyA";
    const QPERF_SWITCHES: [&str; 6] = ["-v", "--verbose", "-ub", "-un", "-uu", "--u"];
    const LONG_VALUES: [&str; 16] = [
        "--ib-dev",
        "--ib-port",
        "--size",
        "--iters",
        "--port",
        "--mtu",
        "--qp",
        "--duration",
        "--connection",
        "--gid-index",
        "--gid-idx",
        "--output",
        "--out_json_file",
        "--source_ip",
        "--use_cuda_bus_id",
        "--rate_units",
    ];
    let name = program(words[0]);
    let takes_value = |option: &str| match name {
        "qperf" => !QPERF_SWITCHES.iter().any(|start| option.starts_with(start)) && !option.ends_with('1'),
        _ if option.starts_with("--") => LONG_VALUES.contains(&option),
        _ => {
            // Letters may be run together, and a value may follow its letter at once.
            let letters = match name {
                "ucx_perftest" => "tsnwcObpDiTHWEmdxrARMPB",
                _ if name.starts_with("ibv_") => "pdismrnlg",
                _ => PERFTEST_VALUES,
            };
            option.find(|letter| letters.contains(letter)) == Some(option.len() - 1)
        }
    };
    // A number is the value of an option that is not listed here.
    let mut names = operands(&words[1..], takes_value).filter(|word| word.parse::<f64>().is_err());
    let first = names.next()?;
    let is_whole = if name == "qperf" {
        !first.contains('_') && first != "conf"
    } else {
        first.ends_with(';') || names.next().is_none()
    };
    host(first.trim_end_matches(';')).filter(|_| is_whole)
}

fn host(word: &str) -> Option<String> {
    let name = word.rsplit('@').next().filter(|name| !name.contains('['))?;
    hostlist::expand(name).ok()?.into_iter().exactly_one().ok()
}
