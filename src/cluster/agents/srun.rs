//! The `srun` command, kept clear of what the surrounding job has asked for its own tasks.

use std::collections::HashMap;
use std::env;
use std::ops::RangeInclusive;
use std::process::Command;
use std::sync::LazyLock;

use crate::base::hostlist;
use crate::cluster::topology::scontrol;

/// One task's end must not end the others. With `--export=NONE` inherited, a task would have no PATH.
const OPTIONS: &str = "--ntasks-per-node=1 --kill-on-bad-exit=0 --wait=0 --no-kill --export=ALL \
                       --cpu-bind=none --mpi=none --chdir=/ --job-name=fabscope";

/// The starts of the variables by which `srun` finds its cluster and its job, and proves who it is.
const FIND_THE_JOB: [&str; 11] = [
    "SLURM_CONF",
    "SLURM_CLUSTER",
    "SLURM_WORKING_CLUSTER",
    "SLURM_NODE_ALIASES",
    "SLURM_JOB_ID",
    "SLURM_JOBID",
    "SLURM_JOB_NODELIST",
    "SLURM_HET_SIZE",
    "SLURM_STEPMGR",
    "SLURM_JWT",
    "SLURM_SACK",
];

/// These label a task's output, cut its lines or send it elsewhere.
const CHANGE_THE_STREAMS: [&str; 8] = [
    "SLURM_LABELIO",
    "SLURM_UNBUFFEREDIO",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_STDERRMODE",
    "SRUN_INPUT",
    "SRUN_OUTPUT",
    "SRUN_ERROR",
];

/// Runs one task on each host. The caller adds the task.
pub(super) fn on(hosts: &[&str]) -> Command {
    let (count, list) = (hosts.len(), hostlist::fold(hosts));
    let mut command = Command::new("srun");
    command.args([format!("--nodes={count}"), format!("--ntasks={count}"), format!("--nodelist={list}")]);
    command.args(OPTIONS.split(' '));
    command.args(gres(hosts));
    let is_in_job = env::var_os("SLURM_JOB_ID").is_some();
    for (name, _) in env::vars_os().filter(|(name, _)| is_withheld(&name.to_string_lossy(), is_in_job)) {
        command.env_remove(name);
    }
    // Share the nodes with the job's other steps, and see all their cores. Old versions, which do both anyway, would
    // refuse these as options.
    command.envs([("SLURM_OVERLAP", "1"), ("SLURM_WHOLE", "1")]);
    command
}

/// `srun` reads most of its options from variables too, and each release adds some, so in a job only those that it
/// needs are passed on. Outside a job they are the user's way to choose a partition or an account.
fn is_withheld(name: &str, is_in_job: bool) -> bool {
    let is_slurms = name.starts_with("SLURM_") || name.starts_with("SRUN_");
    let is_needed = FIND_THE_JOB.iter().any(|start| name.starts_with(start));
    CHANGE_THE_STREAMS.contains(&name) || (is_in_job && is_slurms && !is_needed)
}

/// A step that asks for no GPUs inherits the job's request. Slurm refuses `--gpus` on fewer nodes than the job has,
/// and `--gpus-per-task` would hide all but one. A step can ask only for the same number on each node.
fn gres(hosts: &[&str]) -> Option<String> {
    static HELD: LazyLock<Option<HashMap<String, u32>>> = LazyLock::new(|| {
        Some(gpus_held(&scontrol(&["--details", "show", "job", &env::var("SLURM_JOB_ID").ok()?])?))
    });
    let held = HELD.as_ref().filter(|held| held.values().any(|count| *count > 0))?;
    Some(match hosts.iter().map(|host| held.get(*host).copied().unwrap_or(0)).min()? {
        0 => "--gres=none".to_owned(),
        count => format!("--gres=gpu:{count}"),
    })
}

/// From lines such as `Nodes=n[01-02] CPU_IDs=0-3 Mem=0 GRES=gpu:a100:4(IDX:0-3)`.
fn gpus_held(job: &str) -> HashMap<String, u32> {
    let of_line = |line: &str| {
        let value = |key| line.split_whitespace().find_map(|word| word.strip_prefix(key));
        let gpus = value("GRES=")?.split(',').filter_map(|item| item.strip_prefix("gpu:"));
        let count: u32 =
            gpus.filter_map(|it| it.split('(').next()?.rsplit(':').next()?.parse::<u32>().ok()).sum();
        Some(hostlist::expand(value("Nodes=")?).ok()?.into_iter().map(move |host| (host, count)))
    };
    job.lines().filter_map(of_line).flatten().collect()
}

/// The ports to which the cluster confines `srun`, if it does.
pub(super) fn port_range() -> Option<RangeInclusive<u16>> {
    port_range_in(&scontrol(&["show", "config"])?)
}

fn port_range_in(config: &str) -> Option<RangeInclusive<u16>> {
    let value = config.lines().find_map(|line| line.strip_prefix("SrunPortRange"))?;
    let (first, last) = value.trim_matches([' ', '=']).split_once('-')?;
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| *range.start() > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jobs_settings_are_withheld_and_a_users_own_request_is_not() {
        for name in ["SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_PARTITION"] {
            assert!(is_withheld(name, true) && !is_withheld(name, false), "{name}");
        }
        for name in ["SLURM_JOB_ID", "SLURM_CONF_SERVER", "SLURM_JOB_ID_HET_GROUP_1", "LD_LIBRARY_PATH"] {
            assert!(!is_withheld(name, true), "{name}");
        }
        assert!(is_withheld("SLURM_LABELIO", false));
    }

    #[test]
    fn the_gpus_of_each_node_are_counted_whatever_their_type() {
        let job = "   JOB_GRES=gpu:7\n     Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:a100:2(IDX:0,2),gpu:v100:1(IDX:3),nic:1\n\
                   Nodes=n3 CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:0)\n Nodes=n4 CPU_IDs=0 Mem=0 GRES=\n";
        let expected =
            [("n1", 3), ("n2", 3), ("n3", 1), ("n4", 0)].map(|(host, count)| (host.to_owned(), count));
        assert_eq!(gpus_held(job), expected.into());
    }

    #[test]
    fn a_port_range_of_zeros_is_none() {
        let config = |range| format!("SrunEpilog              = (null)\nSrunPortRange           = {range}\n");
        assert_eq!(port_range_in(&config("60001-63000")), Some(60001..=63000));
        assert_eq!(port_range_in(&config("0-0")), None);
    }
}
