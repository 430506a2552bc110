//! Runs the binary on the scenario of each seed.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fmt, fs, thread};

use fastrand::Rng;

use super::cluster::{Cluster, Fabric};
use super::faults::{Fault, generate_faults};
use super::oracle::{Answer, Mistake, find_mistakes};
use super::scenario::format_scenario;
use crate::support::fabscope;

pub struct Trial {
    seed: u64,
    cluster: Cluster,
    faults: Vec<Fault>,
    /// Holds the scenario and the baseline. It is removed if there are no mistakes.
    directory: PathBuf,
    pub mistakes: Vec<Mistake>,
}

/// Runs one trial per seed on all cores, and returns the trials in the order of `seeds`.
pub fn run_trials(seeds: Range<u64>) -> Vec<Trial> {
    let output_directory =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mixtures/{}-{}", seeds.start, seeds.end));
    if output_directory.exists() {
        fs::remove_dir_all(&output_directory).unwrap();
    }
    let (seeds, trials) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let take_seed = || seeds.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(trial) = take_seed().map(|seed| run_trial(seed, &output_directory)) {
                    trials.lock().unwrap().push(trial);
                }
            });
        }
    });
    let mut trials = trials.into_inner().unwrap();
    trials.sort_by_key(|trial| trial.seed);
    trials
}

fn run_trial(seed: u64, output_directory: &Path) -> Trial {
    let mut rng = Rng::with_seed(seed);
    let cluster = Cluster::generate(&mut rng);
    let faults = generate_faults(&cluster, &mut rng);

    let directory = output_directory.join(seed.to_string());
    fs::create_dir_all(&directory).unwrap();
    let baseline_directory = directory.join("baseline");
    let baseline = baseline_directory.to_str().unwrap();
    if cluster.has_baseline {
        run_diagnosis(&directory.join("healthy.toml"), &format_scenario(&cluster, &[]), &["-o", baseline]);
    }
    let options: &[&str] = if cluster.has_baseline { &["--baseline", baseline] } else { &[] };
    let (exit_status, answer) =
        run_diagnosis(&directory.join("scenario.toml"), &format_scenario(&cluster, &faults), options);
    let mistakes = find_mistakes(&cluster, &faults, exit_status, answer);
    if mistakes.is_empty() {
        fs::remove_dir_all(&directory).unwrap();
    }
    Trial { seed, cluster, faults, directory, mistakes }
}

/// Writes `scenario` to `path` and diagnoses it. Panics unless the exit status is 0 or 1 and the output is an answer.
fn run_diagnosis(path: &Path, scenario: &str, options: &[&str]) -> (i32, Answer) {
    fs::write(path, scenario).unwrap();
    let path = path.to_str().unwrap();
    let arguments = ["diagnose", "--simulate", path, "--device", "all", "--format", "json", "--seed", "1"];
    let output = fabscope(arguments.iter().chain(options));
    match (output.status, serde_json::from_str(&output.stdout)) {
        (Some(exit_status @ (0 | 1)), Ok(answer)) => (exit_status, answer),
        (status, answer) => {
            panic!("{path}: exit status {status:?}, JSON error {:?}\n{}", answer.err(), output.stderr)
        }
    }
}

impl Trial {
    /// Returns one label for each dimension of the table of rates.
    pub fn list_traits(&self) -> [&'static str; 7] {
        let cluster = &self.cluster;
        [
            match cluster.fabric {
                Fabric::InfiniBand => "InfiniBand with switch access",
                Fabric::InfiniBandWithoutSwitchAccess => "InfiniBand without switch access",
                Fabric::Roce => "RoCE with ECMP",
            },
            if cluster.has_three_levels() { "3 levels" } else { "2 levels" },
            if cluster.rail_count > 1 { "2 to 8 rails" } else { "1 rail" },
            if cluster.has_two_generations() { "2 adapter generations" } else { "1 adapter generation" },
            if cluster.noise.is_some() { "With noise" } else { "Without noise" },
            if cluster.has_baseline { "With a baseline" } else { "Without a baseline" },
            ["0 faults", "1 fault", "2 faults", "3 to 5 faults"][self.faults.len().min(3)],
        ]
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { seed, cluster, faults, directory, mistakes } = self;
        writeln!(formatter, "seed {seed}: {} hosts, {}", cluster.hosts.len(), self.list_traits().join(", "))?;
        writeln!(formatter, "  files: {}", directory.display())?;
        for (index, fault) in faults.iter().enumerate() {
            writeln!(formatter, "  fault {index}: {fault:?}")?;
        }
        mistakes.iter().try_for_each(|mistake| writeln!(formatter, "  mistake: {mistake:?}"))
    }
}
