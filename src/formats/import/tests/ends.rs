use std::path::Path;

use super::mpi::OSU;
use super::read;
use crate::formats::import::{EndsPattern, Importer};
use crate::model::{Memory, Run};

const LATENCY: &str = "# OSU MPI Latency Test v7.2\n# Size Latency (us)\n8 1.50\n";
const ALLREDUCE: &str = "# OSU MPI Allreduce Latency Test v7.2\n# Size Avg Latency(us)\n8 9.50\n";
const PERFTEST: &str = "RDMA_Write BW Test\n#bytes #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]\n\
    65536 5000 90.00 90.00 0.171661\n----------\n";

/// Each run as `source>target#repeat`.
fn pairs(run: &Run) -> String {
    let mut pairs = Vec::from_iter(
        run.rows.iter().map(|row| format!("{}>{}#{}", row.source.host, row.target.host, row.repeat.unwrap())),
    );
    pairs.dedup();
    pairs.join(" ")
}

fn matched(text: &str, file: &str) -> Run {
    let pattern: EndsPattern = r"pair[ _]([^\s_]+)[ _](\S+)".parse().unwrap();
    Importer::default().parse(text.to_owned(), Some((&pattern, Path::new(file)))).unwrap()
}

#[test]
fn a_launcher_names_the_hosts() {
    for (command, expected) in [
        ("$ mpirun -np 2 -H a,b osu_latency", "a>b"),
        ("mpirun --host a:1,b:1 ./osu_latency -i 5", "a>b"),
        ("# /opt/bin/mpiexec.hydra -hosts a,b -ppn 1 -n 2 osu_latency", "a>b"),
        ("(base) me@login:~$ mpirun -np 2 \\\n -host a:8,b:8 --map-by node \\\n osu_latency", "a>b"),
        ("$ mpirun -np 1 -H a osu_latency : -np 1 -H b osu_latency", "a>b"),
        ("$ mpirun -np 2 -H a:8,b:8 osu_latency", "a>a"),
        ("+ srun -N2 -w 'n[01,07]' osu_latency", "n01>n07"),
        ("bash-5.1$ srun --nodelist=a,b osu_latency -w 5", "a>b"),
        ("$ srun -N 2 -w a osu_latency", ">"),
        ("$ mpirun -H a,b,c osu_latency", ">"),
        ("$ mpirun -H $one,$other osu_latency", ">"),
        ("[me@a ~]$ ib_write_bw b", ">"),
    ] {
        assert_eq!(pairs(&read(&format!("{command}\n{LATENCY}"))), format!("{expected}#1"), "{command}");
    }
}

#[test]
fn a_client_names_its_server_and_a_prompt_or_ssh_the_client() {
    for (command, expected) in [
        ("[me@a ~]$ ib_write_bw -d mlx5_0 -F b --report_gbits | tee log", "a>b"),
        ("me@login:~$ ssh -p 22 root@a 'numactl -N 0 ib_write_bw -aF --ib-dev mlx5_0 b'", "a>b"),
        ("me@login:~$ srun -w a ib_write_bw b", "a>b"),
        ("$ ib_write_bw -x 3 192.0.2.7", ">192.0.2.7"),
        ("[me@a ~]$ ib_write_bw localhost", "a>a"),
        ("[me@b ~]$ ib_write_bw -d mlx5_0", ">"),
    ] {
        assert_eq!(pairs(&read(&format!("{command}\n{PERFTEST}"))), format!("{expected}#1"), "{command}");
    }
    assert_eq!(pairs(&read("[me@a ~]$ qperf -t 5 -vu b rc_bw\nrc_bw:\n bw = 5 GB/sec\n")), "a>b#1");
}

#[test]
fn each_command_of_a_paste_names_only_its_own_run() {
    let run = |hosts| format!("$ mpirun -H {hosts} osu_latency\n{LATENCY}");
    let text = [run("a,b"), run("a,c"), run("a,b"), format!("And on two others:\n{LATENCY}")].concat();
    assert_eq!(pairs(&read(&text)), "a>b#1 a>c#1 a>b#2 >#1");
    let labelled = LATENCY.replace('\n', "\n0: ");
    let run = |hosts| format!("$ srun -l -w {hosts} osu_latency\n0: {labelled}\n");
    assert_eq!(pairs(&read(&(run("a,b") + &run("c,d")))), "a>b#1 c>d#1");
}

#[test]
fn a_match_names_the_runs_under_it_and_no_later_one() {
    for (text, expected) in [
        (format!("pair x y\npair a b:\n{LATENCY}Bandwidth\n{OSU}pair a c\n{LATENCY}"), "a>b#1 a>c#1"),
        (format!("pair a b\n{LATENCY}{LATENCY}"), "a>b#1 a>b#2"),
        (format!("pair a b\ntry 1\n{LATENCY}try 2\n{LATENCY}"), "a>b#1 a>b#2"),
        (format!("pair a b\n{LATENCY}Something else\n{LATENCY}"), "a>b#1 >#1"),
        (format!("pair a b\n{LATENCY}$ mpirun -H c,d osu_bibw\n{OSU}"), "a>b#1 c>d#1"),
        (format!("pair a b\n{LATENCY}{ALLREDUCE}{OSU}"), "a>b#1 >#1"),
    ] {
        assert_eq!(pairs(&matched(&text, "log")), expected, "{text}");
    }
    let notes = matched(&format!("pair x y\npair a b\n{LATENCY}{ALLREDUCE}"), "log").about.notes;
    assert!(notes[0].contains("names x and y") && notes[1].contains("collectives"), "{notes:?}");
}

#[test]
fn a_files_name_stands_in_for_the_text() {
    assert_eq!(pairs(&matched(LATENCY, "logs/pair_a_b.txt")), "a>b#1");
    assert_eq!(pairs(&matched(&format!("pair c d\n{LATENCY}"), "pair_a_b.txt")), "c>d#1");
}

#[test]
fn buffers_on_a_gpu_are_recorded_for_their_own_run() {
    let memories = |text: &str| Vec::from_iter(read(text).rows.iter().map(|row| row.spec.memory));
    let buffers = |send| {
        LATENCY.replace("# Size", &format!("# Send Buffer on {send} and Receive Buffer on HOST (H)\n# Size"))
    };
    let expected = [Memory::Gpu, Memory::Host];
    for text in [
        buffers("DEVICE (D)") + &buffers("HOST (H)"),
        buffers("MANAGED (M)") + LATENCY,
        format!("$ mpirun osu_latency H D\n{LATENCY}$ mpirun osu_latency H H\n{LATENCY}"),
        format!("initializing CUDA\n{PERFTEST}{PERFTEST}"),
        format!("$ ib_write_bw --use_cuda=0 b\n{PERFTEST}$ ib_write_bw b\n{PERFTEST}"),
        ["ON", "OFF"]
            .map(|state| PERFTEST.replace("#bytes", &format!("Use ROCm memory : {state}\n#bytes")))
            .concat(),
    ] {
        assert_eq!(memories(&text), expected, "{text}");
    }
}
