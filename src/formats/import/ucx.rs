//! `ucx_perftest`. Its MB is a MiB, and of its figures those headed "overall" count.

use super::lines::Line;
use super::paste::{begins, excerpt, integer, is_figures, word_after};
use super::trial::{MEBIBYTES, Trial};
use super::{Parsed, Tool, ToolOutput};
use crate::base::units::Bytes;

use crate::model::{LARGE_MESSAGE, LatencySpread, Memory, Operation, Origin, Row, Test, TrafficSpec};

pub(super) const TOOL: Tool = Tool { claims, read };

fn claims(line: &str) -> bool {
    is_title(line)
        || is_header(line)
        || ["api:protocollayer", "api:transportlayer"].iter().any(|start| begins(line, start))
        || (line.starts_with("Final: ") && Figures::of(line).is_some())
        || (line.contains(" UCX ERROR ") && (line.contains(" perftest") || line.contains(" libperf")))
}

fn is_title(line: &str) -> bool {
    line.contains("(usec)") && line.contains("bandwidth (MB/s)")
}

/// The second is that of `-v`.
fn is_header(line: &str) -> bool {
    (line.contains("# iterations") && line.contains("overall")) || line.contains("avg_lat,overall_lat,avg_bw")
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Progress,
    Final,
    /// Early releases and `-f` do not say.
    Unmarked,
}

struct Figures {
    stage: Stage,
    iterations: u64,
    median_us: f64,
    mean_us: f64,
    mebibytes_per_s: f64,
    messages_per_s: f64,
}

impl Figures {
    fn of(line: &str) -> Option<Self> {
        let (stage, rest) = match (line.strip_prefix("Final:"), line.strip_prefix("[thread ")) {
            (Some(rest), _) => (Stage::Final, rest),
            (_, Some(rest)) => (Stage::Progress, rest.split_once(']')?.1),
            _ => (Stage::Unmarked, line),
        };
        // Commas part the cells with `-v`, and the thousands with `-N`.
        let is_csv = rest.matches(',').count() > rest.matches(' ').count() + 2;
        let cells = rest.split(if is_csv { ',' } else { ' ' }).filter(|cell| !cell.is_empty());
        let mut numbers = cells.map(|cell| cell.trim().replace(',', "").parse::<f64>().ok()).peekable();
        // A batch file puts the name of each test first.
        numbers.next_if(|first| first.is_none() && stage == Stage::Unmarked);
        let [iterations, median_us, mean_us, mebibytes_per_s, messages_per_s] =
            match numbers.map_while(|number| number).collect::<Vec<_>>()[..] {
                [count, median, _, mean, _, bandwidth, _, rate] => [count, median, mean, bandwidth, rate],
                // Several threads have only a total.
                [count, mean, bandwidth, rate] if stage == Stage::Final && rest.matches('.').count() == 2 => {
                    [count, mean, mean, bandwidth, rate]
                }
                _ => return None,
            };
        let iterations = (iterations.fract() == 0.0).then_some(iterations as u64)?;
        Some(Self { stage, iterations, median_us, mean_us, mebibytes_per_s, messages_per_s })
    }

    /// The client does not print it. What the paste states may be another run's, so the figures have to agree.
    fn size(&self, stated: Option<u64>) -> Option<u64> {
        let per_s = if self.messages_per_s >= 1000.0 { self.messages_per_s } else { 1e6 / self.mean_us };
        let size = self.mebibytes_per_s * Bytes::mib(1).0 as f64 / per_s;
        if !(0.5..1e12).contains(&size) {
            return stated;
        }
        let error = 0.002 + 0.005 / self.mebibytes_per_s;
        let fits = |guess: &f64| (guess / size - 1.0).abs() <= error;
        let decade = 10_f64.powf(size.log10().floor() - 1.0);
        let guesses = [size.log2().round().exp2(), (size / decade).round() * decade];
        let best = stated.map(|size| size as f64).into_iter().chain(guesses).find(fits);
        Some(best.unwrap_or(size).round() as u64)
    }
}

/// What the command line, the server's banner and the header say of a run.
#[derive(Default)]
struct Setup {
    /// Such as `tag_bw`, or `tag match bandwidth`.
    name: String,
    size: Option<u64>,
    memory: Memory,
    /// Only tests of bandwidth head their times so.
    shows_overhead: bool,
}

impl Setup {
    fn commanded(command: &str) -> Self {
        let own = command.split_once("ucx_perftest").map_or_default(|cut| cut.1);
        let value = |option| own.split_once(option).and_then(|cut| cut.1.split_whitespace().next());
        let mut test = Self { name: value(" -t").unwrap_or_default().to_owned(), ..Self::default() };
        test.size = value(" -s").and_then(integer);
        test.notice_memory(value(" -m").unwrap_or_default());
        test
    }

    fn notice(&mut self, line: &str) {
        if let Some(name) = line.strip_prefix("Test: ") {
            (self.name, self.memory) = (name.replace(' ', "_"), Memory::Host);
        } else if line.starts_with("Send memory:") || line.starts_with("Recv memory:") {
            self.notice_memory(line);
        } else if let Some(size) = word_after(line, "Message size") {
            self.size = integer(size);
        } else if is_title(line) {
            self.shows_overhead = line.contains("overhead");
        }
    }

    fn notice_memory(&mut self, words: &str) {
        if ["cuda", "rocm", "ze-device"].iter().any(|name| words.contains(name)) {
            self.memory = Memory::Gpu;
        }
    }

    fn kind(&self, size: Option<u64>) -> TrafficSpec {
        let has = |words: &[&str]| self.name.split('_').any(|word| words.contains(&word));
        let operations: [(&[&str], _); 4] = [
            (&["put"], Operation::Write),
            (&["get"], Operation::Read),
            (&["atomic", "add", "fadd", "swap", "cswap"], Operation::Atomic),
            (&["tag", "am", "active", "stream"], Operation::Send),
        ];
        // Reads give both figures, and early releases head every test's times "latency".
        let is_bandwidth = match (has(&["bw", "bandwidth", "mr"]), has(&["lat", "latency"])) {
            (true, false) => true,
            (false, true) => false,
            _ => self.shows_overhead || size >= Some(LARGE_MESSAGE.0),
        };
        TrafficSpec {
            operation: operations.into_iter().find(|(words, _)| has(words)).map(|parsed| parsed.1),
            memory: self.memory,
            origin: Origin::UcxPerftest,
            ..TrafficSpec::new(if is_bandwidth { Test::Bw } else { Test::Latency })
        }
    }
}

struct Reader<'a> {
    output: &'a ToolOutput<'a>,
    test: Setup,
    trial: Trial,
    latest: Option<Figures>,
    /// A client has printed its header and no result yet.
    is_running: bool,
    is_server: bool,
}

fn read(output: &ToolOutput, parsed: &mut Parsed) {
    let test = Setup::commanded(output.command);
    let trial = Trial::local(test.kind(None), output);
    let mut reader = Reader { output, test, trial, latest: None, is_running: false, is_server: false };
    let earlier = parsed.rows.len();
    output.lines.iter().for_each(|line| reader.line(line, parsed));
    reader.end_run(parsed);
    if reader.is_server && parsed.rows.len() == earlier {
        parsed.notes.push("the server of ucx_perftest prints no figures; paste the client's output.".into());
    }
}

impl Reader<'_> {
    fn line(&mut self, line: &Line, parsed: &mut Parsed) {
        if (is_title(line) || is_header(line) || line.starts_with("API:")) && self.latest.is_some() {
            self.end_run(parsed);
        }
        self.test.notice(line);
        self.is_server |=
            line.starts_with("Waiting for connection") || line.starts_with("Accepted connection");
        self.is_running |= is_header(line) && !self.is_server;
        if let Some(figures) = Figures::of(line) {
            let follows =
                |last: &Figures| last.stage != Stage::Unmarked || last.iterations < figures.iterations;
            if !self.latest.as_ref().is_none_or(follows) {
                self.end_run(parsed);
            }
            let is_final = figures.stage == Stage::Final;
            self.trial.take_errors();
            self.latest = Some(figures);
            if is_final {
                self.end_run(parsed);
            }
        } else if line.starts_with("Final:") || (self.is_running && is_figures(line)) {
            self.trial.leave_out(line);
        } else if line.contains(" UCX ERROR ") {
            self.trial.fail(line.split_once(" UCX ").map_or(line, |cut| cut.1));
        } else {
            self.trial.notice_error(line);
        }
    }

    fn end_run(&mut self, parsed: &mut Parsed) {
        let figures = self.latest.take();
        let size = figures.as_ref().map_or(self.test.size, |figures| figures.size(self.test.size));
        let kind = self.test.kind(size);
        let mut trial = std::mem::replace(&mut self.trial, Trial::local(kind, self.output));
        trial.spec = kind;
        let devices = word_after(self.output.command, "UCX_NET_DEVICES").filter(|list| list.contains(':'));
        let is_alone = |device: &&str| !self.output.command.contains(&format!("{device},"));
        trial.ends[0].device = devices.filter(is_alone).map(excerpt);
        trial.rows.extend(figures.as_ref().map(|figures| trial.checked(row(&trial, figures, size))));
        if std::mem::take(&mut self.is_running) || figures.is_some() || trial.has_ending() {
            trial.finish(None, figures.is_some_and(|figures| figures.stage == Stage::Progress), parsed);
        }
    }
}

fn row(trial: &Trial, figures: &Figures, size: Option<u64>) -> Row {
    let row = Row { iterations: Some(figures.iterations), ..trial.row(size) };
    if trial.spec.test == Test::Bw {
        let bandwidth_gbps = Some(figures.mebibytes_per_s * MEBIBYTES);
        return Row { bandwidth_gbps, message_rate_mps: Some(figures.messages_per_s / 1e6), ..row };
    }
    let spread = LatencySpread { mean_us: Some(figures.mean_us), ..LatencySpread::default() };
    Row { latency_us: Some(figures.median_us), spread: Some(Box::new(spread)), ..row }
}
