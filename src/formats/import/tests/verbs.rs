use super::{figures, read};
use crate::model::Status::{Failed, Incomplete, Ok, Unsupported};
use crate::model::{LinkLayer, Mode, Operation, Test, Transport};

pub const SWEEP: &str = "\
                    RDMA_Read BW Test
 Dual-port       : OFF\t\tDevice         : mlx5_2
 Number of qps   : 4\t\tTransport type : IB
 Connection type : RC\t\tUsing SRQ      : ON
 Mtu             : 1024[B]
 Link type       : Ethernet
 GID index       : 3
------------------------------------------------------------
 local address: LID 0x01 QPN 0x0101 PSN 0x1
 GID: 00:00:00:00:00:00:00:00:00:00:255:255:192:00:02:01
 remote address: LID 0x01 QPN 0x0102 PSN 0x2
 GID: 00:00:00:00:00:00:00:00:00:00:255:255:192:00:02:02
------------------------------------------------------------
 #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]
 2          1000             11.00              10.00              5.242880
Conflicting CPU frequency values detected: 1200.000000 != 2400.000000. CPU Frequency is not max.
 4          1000             22.00              20.00              5.242880
 8          1000             44.00              40.00              5.242880
------------------------------------------------------------
";

pub const JSON: &str = include_str!("../../../../tests/data/imports/send-lat-duration.json");

pub const QPERF: &str = "\
rc_bw:
    bw        =  3.25 GB/sec
    msg_rate  =   793 K/sec
    msg_size  =     4 KiB (4,096)
ud_bw:
    send_bw  =  16 Gb/sec
    recv_bw  =  900 Mb/sec
rc_rdma_read_lat:
    latency  =  1,850 ns
tcp_lat:
    latency  =  1.5 ms
";

pub const PINGPONG: &str = "\
  local address:  LID 0x0004, QPN 0x000031, PSN 0x00aa01, GID ::
  remote address: LID 0x0007, QPN 0x000032, PSN 0x00aa02, GID ::
1024000 bytes in 0.00 seconds = 2048.00 Mbit/sec
500 iters in 0.00 seconds = 8.00 usec/iter
";

#[test]
fn perftest_megabytes_are_mebibytes_and_its_banner_gives_the_settings() {
    assert_eq!(
        figures(SWEEP),
        [(2, Ok, None, Some(0.0838861)), (4, Ok, None, Some(0.167772)), (8, Ok, None, Some(0.335544))]
    );
    assert_eq!(figures(&SWEEP.replace("MB/", "MiB/")), figures(SWEEP));
    assert_eq!(figures(&SWEEP.replace("MB/", "Gb/"))[0].3, Some(10.0));
    let row = &read(SWEEP).rows[0];
    assert_eq!((row.spec.operation, row.spec.transport), (Some(Operation::Read), Some(Transport::Rc)));
    assert_eq!((row.spec.queue_pairs, row.spec.srq, row.message_rate_mps), (Some(4), true, Some(5.24288)));
    assert_eq!((row.settings.mtu, row.settings.gid_index), (Some(1024), [Some(3), None]));
    assert_eq!(
        (row.source.device.as_deref(), row.target.link_layer),
        (Some("mlx5_2"), Some(LinkLayer::Ethernet))
    );
}

#[test]
fn five_numbers_are_read_by_their_header() {
    let old_latency = "#bytes #iterations t_min[usec] t_max[usec] t_typical[usec]\n2 1000 1.10 9.00 1.25\n";
    assert_eq!(figures(old_latency), [(2, Ok, Some(1.25), None)]);
    let old_bandwidth = "#bytes #iterations BW peak[MB/sec] BW average[MB/sec]\n65536 5000 1010.00 1000.00\n";
    assert_eq!(figures(old_bandwidth), [(65536, Ok, None, Some(8.38861))]);
}

#[test]
fn a_sweep_that_stops_says_where_and_why() {
    let open = SWEEP.trim_end_matches(['-', '\n']);
    assert_eq!(figures(open)[3], (16, Incomplete, None, None));
    let dumped = format!("{open}\n Completion with error at client\n00000000 00000000 00001000 20000001\n");
    assert_eq!(figures(&dumped)[3..], [(16, Failed, None, None)]);
    assert_eq!(figures(SWEEP.split(" 2  ").next().unwrap()), [(0, Incomplete, None, None)]);
    assert_eq!(
        figures("Couldn't connect to n02:18515\nUnable to init the socket connection"),
        [(0, Failed, None, None)]
    );
}

#[test]
fn figures_that_are_no_measurement_are_not_kept() {
    assert_eq!(figures(&SWEEP.replace(" 20.00", "-20.00"))[1], (4, Failed, None, None));
    assert_eq!(figures(&SWEEP.replace("4          1000", "4 0"))[1], (4, Failed, None, None));
    let cycles = "$ ib_read_lat -C n02\n#bytes #iterations t_min[usec] t_max[usec] t_typical[usec]\n2 9 3000.00 4000.00 3500.00";
    assert_eq!(figures(cycles), [(2, Unsupported, None, None)]);
}

#[test]
fn one_address_at_both_ends_is_loopback() {
    assert_eq!(read(SWEEP).rows[0].target.host, "", "the LIDs are the same, but the GIDs differ");
    for text in [SWEEP.replace("02:02", "02:01"), PINGPONG.replace("0x0007", "0x0004")] {
        let row = &read(&text).rows[0];
        assert_eq!((row.source.host.as_str(), &row.source), ("loopback", &row.target));
    }
}

#[test]
fn a_server_is_the_target_and_both_ways_is_one_sum() {
    let server = &read(include_str!("../../../../tests/data/imports/write-bw-server.txt")).rows[0];
    assert_eq!((server.source.device.as_deref(), server.target.device.as_deref()), (None, Some("mlx4_0")));
    let both = include_str!("../../../../tests/data/imports/write-bw-both-ways.txt");
    assert_eq!(figures(both), [(65536, Ok, None, Some(51.51))]);
    assert!(read(both).rows[0].spec.bidirectional);
}

#[test]
fn perftest_json_is_read_valid_or_not_and_its_unit_is_worked_out() {
    assert_eq!(figures(JSON), [(2, Ok, Some(1.81), None)]);
    assert_eq!(read(JSON).rows[0].spec.operation, Some(Operation::Send));
    for (printed, gbps) in [("12500.00", 104.858), ("104.86", 104.86)] {
        let results = format!(r#""results": {{"MsgSize": 65536, "BW_average": {printed}, "MsgRate": 0.2}}"#);
        let json = format!(r#"{{"test_info": {{"test": "RDMA_Write_BW_Test"}}, {results}}}"#);
        assert_eq!(figures(&json), [(65536, Ok, None, Some(gbps))]);
    }
}

#[test]
fn qperf_has_a_unit_for_each_value() {
    assert_eq!(
        figures(QPERF),
        [
            (4096, Ok, None, Some(26.0)),
            (0, Ok, None, Some(0.9)),
            (1, Ok, Some(1.85), None),
            (1, Ok, Some(1500.0), None)
        ]
    );
    let rows = read(QPERF).rows;
    assert_eq!((rows[0].message_rate_mps, rows[3].spec.mode), (Some(0.793), Some(Mode::Tcp)));
    assert_eq!(figures("rc_bw:\nfailed to create QP\n"), [(0, Failed, None, None)]);
    assert_eq!(
        figures("rc_lat:\nlatency = 2 us\nrc_lat:\nlatency = 3 us")[1].0,
        0,
        "a loop's sizes are unknown"
    );
}

#[test]
fn a_pingpong_round_trip_is_halved_and_its_size_worked_out() {
    assert_eq!(figures(PINGPONG), [(1024, Ok, Some(4.0), Some(2.048))]);
    assert_eq!(
        read(&PINGPONG.repeat(2)).rows.iter().map(|row| row.repeat).collect::<Vec<_>>(),
        [Some(1), Some(2)]
    );
    let failed = PINGPONG.split("1024000").next().unwrap().to_owned()
        + "Failed status retry exceeded (12) for wr_id 2";
    let row = &read(&failed).rows[0];
    assert_eq!((row.spec.test, row.status), (Test::Pingpong, Failed));
}
