//! Cores and memory.

use super::{Rule, rule};
use crate::base::units::Bytes;
use crate::checks::builder::Notes;
use crate::checks::fleet::Fleet;
use crate::checks::link::{Link, source};
use crate::checks::needs::Need;
use crate::model::Severity::{Error, Info, Warning};
use crate::model::{Family, FindingId, Host, Memlock};

pub(super) const RULES: &[Rule] = &[
    rule(FindingId::MemlockLow, &[Need::Process], memlock_low),
    rule(FindingId::Mlx4RegistrationLimit, &[], mlx4_registration_limit),
    rule(FindingId::NumaRemote, &[Need::Process], numa_remote),
    rule(FindingId::CpuGovernorPowersave, &[Need::Governor], governor_powersave),
    rule(FindingId::DeepCStates, &[], deep_c_states),
    rule(FindingId::CpuStarved, &[Need::Process], cpu_starved),
];

/// Below this, the queues and buffers of one connection do not fit.
const UNUSABLE_MEMLOCK: Bytes = Bytes::kib(256);
/// Above every distribution's default, so a limit from here up was chosen by someone.
const AMPLE_MEMLOCK: Bytes = Bytes::mib(1024);

fn memlock_low<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for host in fleet.hosts() {
        let (limit, command) = match (host.memlock_soft, host.memlock) {
            (Some(soft), _) => (soft, "getrlimit (`ulimit -Sl`)"),
            (None, Some(Memlock::Bytes(hard))) => (hard, "getrlimit (`ulimit -Hl`)"),
            _ => continue,
        };
        let is_only_soft = !matches!(host.memlock, Some(Memlock::Bytes(hard)) if Bytes(hard) < AMPLE_MEMLOCK);
        if Bytes(limit) < AMPLE_MEMLOCK {
            let severity = if Bytes(limit) < UNUSABLE_MEMLOCK { Error } else { Warning };
            notes
                .add(severity, host, format!("a process may lock only {} of memory", Bytes(limit)))
                .saw(Bytes(limit), source(host, command), "unlimited")
                .remark(
                    "RDMA buffers and queues are locked, so creating them \
                     fails with ENOMEM past this limit.",
                )
                .remark_if(host.memlock_soft.map(|_| "fabscope raises its own soft limit, but UCX and NCCL do not."))
                .remark_if(fleet.session_caveat())
                .fix(if is_only_soft {
                    "Run `ulimit -l unlimited` in the job. Slurm hands on the limit of the host that submits, unless \
                     slurm.conf has `PropagateResourceLimitsExcept=MEMLOCK`."
                } else {
                    "Run `echo '* - memlock unlimited' > /etc/security/limits.d/rdma.conf` and log in \
                     again. Slurm also needs `LimitMEMLOCK=infinity` in slurmd's unit and \
                     `PropagateResourceLimitsExcept=MEMLOCK` in slurm.conf; Docker needs `--ulimit \
                     memlock=-1`."
                });
        }
    }
}

fn mlx4_registration_limit<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for Link { host, .. } in fleet.mains().filter(|link| link.adapter.family == Some(Family::Mlx4)) {
        let sizes = host.system.mlx4_registrable_bytes.zip(host.system.memory_bytes);
        if let Some((limit, memory)) = sizes.filter(|&(limit, memory)| 0 < limit && limit < memory) {
            let doublings = (2.0 * memory as f64 / limit as f64).log2().ceil();
            notes
                .add(Warning, host, format!("mlx4 can register only {} of memory", Bytes(limit)))
                .saw(
                    Bytes(limit),
                    source(host, "/sys/module/mlx4_core/parameters"),
                    format!("twice the host's {} GiB", memory >> 30),
                )
                .fix(format!(
                    "Raise `log_num_mtt` by {doublings} in an `options mlx4_core` line \
                     under /etc/modprobe.d, and reload the driver."
                ));
        }
    }
}

fn numa_remote<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for member in &fleet.members {
        let is_far = |link: &Link| link.adapter.socket_is_allowed == Some(false);
        // A job on one socket is right to leave the other socket's rails alone.
        let all_far = member.in_use.iter().all(is_far);
        for &link in member.in_use.iter().filter(|link| is_far(link) && (all_far || link.port.measured)) {
            let Some(node) = link.adapter.numa_node else { continue };
            notes
                .add(Warning, link.card(), "the process may use no core in the adapter's socket")
                .saw(
                    format!("the adapter is on NUMA node {node}"),
                    link.adapter_file("device/numa_node"),
                    "a core there",
                )
                .remark_if(fleet.session_caveat())
                .fix(format!(
                    "Ask the scheduler for cores of that node, and start the job with \
                     `numactl --cpunodebind={node} --membind={node}`."
                ));
        }
    }
}

fn governor_powersave<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for host in fleet.hosts() {
        let is_slow =
            |governor: &&String| matches!(governor.as_str(), "powersave" | "ondemand" | "conservative");
        let Some(governor) = host.system.governors.iter().find(is_slow) else { continue };
        let scales_itself = governor == "powersave"
            && matches!(
                host.system.scaling_driver.as_deref(),
                Some("intel_pstate" | "amd-pstate-epp" | "amd_pstate_epp")
            );
        notes
            .add(if scales_itself { Info } else { Warning }, host, format!("the CPU governor is {governor}"))
            .saw(
                governor,
                source(host, "/sys/devices/system/cpu/cpu*/cpufreq/scaling_governor"),
                "performance",
            )
            .remark(if scales_itself {
                "With this CPU's driver, cores still speed up under load."
            } else {
                "A slowed core adds latency to small messages."
            })
            .fix(
                "Run `cpupower frequency-set -g performance`, or `tuned-adm \
                 profile latency-performance` to make it last.",
            );
    }
}

fn rise(host: &Host, counter: &str) -> Option<u64> {
    host.counters_after.get(counter)?.checked_sub(*host.counters.get(counter)?).filter(|&rise| rise > 0)
}

/// An adapter that works by itself is polled without pause, so sleep states matter only to the others.
fn deep_c_states<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for Link { host, .. } in
        fleet.mains().filter(|link| !link.is_hardware() || super::mix::runs_verbs_on_cpu(*link))
    {
        let slow_exit = host.system.idle_exit_us.filter(|&exit_us| exit_us > 10);
        if let Some(exit_us) = slow_exit.filter(|_| rise(host, "deep_idle_usage").is_some()) {
            notes
                .add(Info, host, format!("idle cores take {exit_us} µs to wake for the adapter's interrupts"))
                .saw(
                    format!("{exit_us} µs"),
                    source(host, "/sys/devices/system/cpu/cpu0/cpuidle"),
                    "10 µs or less",
                )
                .fix("Run `cpupower idle-set -D 10`.");
        }
    }
}

fn cpu_starved<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    for Link { host, port, .. } in fleet.mains() {
        let throttled = rise(host, "nr_throttled").filter(|&times| times > 5 && port.measured);
        let (seen, file) = match (throttled, host.system.cpu_quota) {
            (Some(times), _) => (format!("stopped {times} times during the run"), "its cgroup's cpu.stat"),
            (None, Some(cores)) if cores < 1.0 => {
                (format!("a quota of {cores:.2} cores"), "its cgroup's cpu.max")
            }
            _ => continue,
        };
        notes
            .add(Warning, host, "a CPU quota stops the polling process for milliseconds at a time")
            .saw(seen, source(host, file), "a whole core")
            .remark_if(fleet.session_caveat())
            .fix("Run with a core for each polling process and no CPU quota, as with `srun --exclusive`.");
    }
}

#[cfg(test)]
mod tests {
    use crate::checks::testing::*;

    #[test]
    fn the_locked_memory_limit_is_judged_by_its_size() {
        let limit = |bytes| move |host: &mut Host| host.memlock = Some(Memlock::Bytes(bytes));
        let hosts = infiniband(3).host(1, limit(64 << 10)).host(2, limit(8 << 20)).host(3, limit(16 << 30));
        hosts.finds(["error memlock-low n1", "warning memlock-low n2"]);
        let over_ssh = infiniband(1).hosts(limit(0)).run(|run| run.about.launcher = Some("ssh".into()));
        over_ssh.finds(["error memlock-low n1"]).says("read over ssh");
    }

    #[test]
    fn a_low_soft_limit_counts_although_fabscope_can_raise_it() {
        let job = infiniband(2).host(2, |host| host.memlock_soft = Some(64 << 10));
        job.finds(["error memlock-low n2"]).says("ulimit -Sl").says("Run `ulimit -l unlimited`");
    }

    #[test]
    fn mlx4_must_be_able_to_register_all_memory() {
        let table = |gib: u64| {
            move |host: &mut Host| {
                (host.system.mlx4_registrable_bytes, host.system.memory_bytes) =
                    (Some(gib << 30), Some(64 << 30));
            }
        };
        let hosts = infiniband(2).host(1, table(128)).host(2, table(32));
        hosts.finds(["warning mlx4-registration-limit n2"]).says("`log_num_mtt` by 2");
    }

    #[test]
    fn some_rail_must_be_in_a_socket_that_the_process_may_use() {
        let far =
            |adapter: &mut Adapter| (adapter.numa_node, adapter.socket_is_allowed) = (Some(1), Some(false));
        infiniband(2).adapter(2, far).finds(["warning numa-remote n2"]);
        infiniband(2).rails(2).adapter(2, far).finds([]);
    }

    #[test]
    fn powersave_is_harmless_where_the_cpu_scales_itself() {
        let powersave = || infiniband(2).host(2, |host| host.system.governors = vec!["powersave".into()]);
        powersave().finds(["warning cpu-governor-powersave n2"]);
        powersave()
            .hosts(|host| host.system.scaling_driver = Some("intel_pstate".into()))
            .finds(["info cpu-governor-powersave n2"]);
    }

    fn counting(counter: &'static str, rise: u64) -> impl Fn(&mut Host) {
        move |host| {
            host.counters.insert(counter.into(), 7);
            host.counters_after.insert(counter.into(), 7 + rise);
        }
    }

    #[test]
    fn deep_sleep_matters_only_where_the_cpu_runs_the_protocol() {
        let sleepy = |rise| {
            infiniband(1)
                .hosts(|host| host.system.idle_exit_us = Some(133))
                .hosts(counting("deep_idle_usage", rise))
        };
        sleepy(9).adapters(qlogic).finds(["info deep-c-states n1", "info software-verbs-adapter n1"]);
        sleepy(0).adapters(qlogic).finds(["info software-verbs-adapter n1"]);
        sleepy(9).finds([]);
    }

    #[test]
    fn a_quota_starves_a_polling_process() {
        let run = infiniband(2).bandwidth(1, 2, 50.0).host(1, counting("nr_throttled", 1));
        run.host(2, counting("nr_throttled", 80)).finds(["warning cpu-starved n2"]);
        infiniband(1).hosts(|host| host.system.cpu_quota = Some(0.5)).finds(["warning cpu-starved n1"]);
    }
}
