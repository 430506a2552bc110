use super::{figures, read};
use crate::model::Status::{Corrupted, Failed, Incomplete, Ok, Unsupported};
use crate::model::{Mode, Test};

pub const OSU: &str = "\
# OSU MPI-CUDA Bi-Directional Bandwidth Test v7.2
# Size      Bandwidth (MB/s)
# Datatype: MPI_CHAR.
2097152             12000.00
4194304             12500.00
";

pub const IMB: &str = "\
#    Intel(R) MPI Benchmarks 2021.3, MPI-1 part
# Maximum message length in bytes:   4194304
# Benchmarking PingPong
# #processes = 2
       #bytes #repetitions      t[usec]   Mbytes/sec
            0         1000         1.50         0.00
      1048576           40       100.00     10485.76
# Benchmarking Allreduce
# #processes = 4
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
            4         1000         2.00         4.00         3.00
# Benchmarking Sendrecv
# #processes = 8
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]   Mbytes/sec
      1048576           40       150.00       200.00       180.00     10485.76
# All processes entering MPI_Finalize
";

#[test]
fn osu_megabytes_are_decimal_and_the_title_names_the_test() {
    assert_eq!(figures(OSU), [(2097152, Ok, None, Some(96.0)), (4194304, Ok, None, Some(100.0))]);
    assert!(read(OSU).rows[0].spec.bidirectional);
    assert_eq!(read(&OSU.replace("# ", "#")), read(OSU));
    let pairs = "# OSU MPI Multiple Bandwidth / Message Rate Test\n# [ pairs: 4 ]\n# Size MB/sec Messages/sec\n8 40.00 5000000.00";
    let row = &read(pairs).rows[0];
    assert_eq!(
        (row.spec.mode, row.message_rate_mps, row.settings.ranks),
        (Some(Mode::MultiPair), Some(5.0), Some(8))
    );
}

#[test]
fn osu_collectives_keep_their_names_or_are_left_out() {
    let table = |name| {
        format!(
            "# OSU MPI {name} Latency Test v7.2\n# Size Avg Latency(us) Validation\n4 9.50 Pass\n8 9.75 Fail\n"
        )
    };
    assert_eq!(figures(&table("Allreduce")), [(4, Ok, Some(9.5), None), (8, Corrupted, None, None)]);
    let spec = read(&table("Allreduce")).rows[0].spec;
    assert_eq!((spec.test, spec.mode), (Test::Alltoall, Some(Mode::Allreduce)));
    let left_out = read(&table("Non-blocking Gather"));
    assert!(left_out.rows.is_empty() && left_out.about.notes[0].contains("left out"));
}

#[test]
fn an_osu_sweep_that_just_stops_is_incomplete_unless_it_was_asked_to() {
    let short = "# OSU MPI Latency Test v7.2\n# Size Latency (us)\n0 1.00\n1 1.10\n2 1.20\n4 1.30\n";
    assert_eq!(figures(short)[4..], [(8, Incomplete, None, None)]);
    assert_eq!(figures(&format!("$ mpirun -np 2 osu_latency -m 0:4\n{short}")).len(), 4);
    assert_eq!(
        figures(&format!("{short}mpirun noticed that rank 1 exited on signal 11"))[4],
        (8, Failed, None, None)
    );
}

#[test]
fn one_imb_file_holds_many_benchmarks() {
    let expected = [
        (0, Ok, Some(1.5), Some(0.0)),
        (1048576, Ok, Some(100.0), Some(83.8861)),
        (4, Ok, Some(3.0), None),
        (1048576, Ok, Some(180.0), Some(83.8861)),
    ];
    assert_eq!(figures(IMB), expected);
    let kinds: Vec<_> = read(IMB)
        .rows
        .iter()
        .map(|row| (row.spec.mode, row.spec.bidirectional, row.settings.ranks))
        .collect();
    assert_eq!(
        kinds[1..],
        [
            (None, false, Some(2)),
            (Some(Mode::Allreduce), false, Some(4)),
            (Some(Mode::Sendrecv), true, Some(8))
        ]
    );
}

#[test]
fn imb_megabytes_are_told_by_the_figures_before_the_banner() {
    assert_eq!(figures(&IMB.replace("10485.76", "10000.00")), figures(IMB));
    let tiny = "# Intel (R) MPI Benchmark Suite V3.2\n# Benchmarking PingPong\n#bytes #repetitions t[usec] Mbytes/sec\n1 9 9.54 0.10";
    assert_eq!(figures(tiny)[0].3, Some(0.000838861));
}

#[test]
fn sizes_that_imb_gave_up_on_are_rows() {
    let text =
        IMB.replace("# All", "2097152 out-of-mem.; needed X= 2 GB\n4194304 time-out.; Time limit\n# All");
    assert_eq!(figures(&text)[4..], [(2097152, Unsupported, None, None), (4194304, Incomplete, None, None)]);
    assert_eq!(figures(IMB.split("180.00").next().unwrap())[3].1, Incomplete);
}
