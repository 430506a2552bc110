use super::{figures, read};
use crate::model::Status::{Failed, Incomplete, Ok};
use crate::model::{Memory, Operation, Origin, Test};

const HEADER: &str = "\
+--------------+--------------+------------------------------+---------------------+-----------------------+
|              |              |       overhead (usec)        |   bandwidth (MB/s)  |  message rate (msg/s) |
+--------------+--------------+----------+---------+---------+----------+----------+-----------+-----------+
|    Stage     | # iterations | 50.0%ile | average | overall |  average |  overall |  average  |  overall  |
+--------------+--------------+----------+---------+---------+----------+----------+-----------+-----------+
";
const PROGRESS: &str = "[thread 0]   500   0.300  250.000  250.000   4000.00   4000.00   4000   4000\n";
const FINAL: &str = "Final:   1000   0.300  150.000  200.000   6666.67   5000.00   6667   5000\n";

#[test]
fn the_final_overall_figure_counts_and_gives_the_size() {
    let text = format!("{HEADER}{PROGRESS}{FINAL}");
    assert_eq!(figures(&text), [(1048576, Ok, None, Some(41.943))]);
    assert_eq!(read(&text).rows[0].spec.origin, Origin::UcxPerftest);
    assert_eq!(figures(&text.repeat(2)).len(), 2);
    let with_commas = "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n\
        1000,0.300,150.000,200.000,6666.67,5000.00,6667,5000";
    let unmarked = format!("{HEADER}{PROGRESS}{FINAL}").replace("[thread 0]", "").replace("Final:", "");
    for other in [with_commas, &unmarked, "Final: 1,000 200.000 5000.00 5,000"] {
        assert_eq!(figures(other), figures(&text), "{other}");
    }
}

#[test]
fn the_command_line_names_the_test_the_memory_and_the_ends() {
    let command = "me@n01:~$ UCX_NET_DEVICES=mlx5_1:1 ucx_perftest n02 -t ucp_put_bw -m cuda -s 1048576";
    let row = &read(&format!("{command}\n{HEADER}{FINAL}")).rows[0];
    assert_eq!((row.spec.operation, row.spec.memory), (Some(Operation::Write), Memory::Gpu));
    assert_eq!(
        (&*row.source.host, row.source.device.as_deref(), &*row.target.host),
        ("n01", Some("mlx5_1:1"), "n02")
    );
}

#[test]
fn a_latency_is_the_median() {
    let text =
        HEADER.replace("overhead", " latency") + "Final: 1000000 1.900 2.100 2.000 3.63 3.81 476190 500000";
    assert_eq!(figures(&text), [(8, Ok, Some(1.9), None)]);
    assert_eq!(read(&text).rows[0].spec.test, Test::Latency);
}

#[test]
fn a_client_without_its_final_line_stopped_early_and_a_server_did_not() {
    assert_eq!(figures(&format!("{HEADER}{PROGRESS}"))[1].1, Incomplete);
    let error = "[1700000000.1] [n01:7:0] ib_mlx5_log.c:1 UCX ERROR Transport retry count exceeded (synd 0x15 vend 0x81)";
    let failed = &read(&format!("{HEADER}{error}")).rows[0];
    assert!(
        failed.status == Failed
            && failed.error.as_ref().unwrap().contains("RETRY_EXC_ERR, vendor error 0x81")
    );
    let server =
        read(&format!("Waiting for connection...\n{HEADER}| API: protocol layer |\n| Test: put latency |\n"));
    assert!(server.rows.is_empty() && server.about.notes[0].contains("client"));
}
