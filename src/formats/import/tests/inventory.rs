use super::read;
use crate::model::{GidType, LinkLayer, PhysicalState, PortState};

pub const DEVINFO: &str = include_str!("../../../../tests/data/imports/devinfo-verbose.txt");

pub const IBSTAT: &str = "\
CA 'ibp4s0'
\tCA type: MT4099
\tNumber of ports: 1
\tFirmware version: 2.42.5000
\tNode GUID: 0x0002c90300000a10
\tPort 1:
\t\tState: Initializing
\t\tPhysical state: LinkUp
\t\tRate: 40 (FDR10)
\t\tBase lid: 65535
\t\tPort GUID: 0x0002c90300000a11
\t\tLink layer: InfiniBand
";

pub const IBSTATUS: &str = "\
Infiniband device 'qib0' port 1 status:
\tdefault gid:\t fe80:0000:0000:0000:0011:7500:0000:0b01
\tbase lid:\t 0x1a
\tstate:\t\t 4: ACTIVE
\trate:\t\t 10 Gb/sec (1X QDR)
Infiniband device 'qib0' port 2 status:
\tstate:\t\t 1: DOWN
\tphys state:\t 2: Polling
";

pub fn host_names(text: &str) -> Vec<String> {
    read(text).hosts.into_iter().map(|host| host.name).collect()
}

#[test]
fn ibstat_names_a_renamed_adapter_by_its_type() {
    let adapter = &read(IBSTAT).hosts[0].adapters[0];
    assert_eq!((adapter.vendor.as_deref(), adapter.model.as_deref()), (Some("Mellanox"), Some("ConnectX-3")));
    let port = &adapter.ports[0];
    assert_eq!((port.state, port.physical_state), (Some(PortState::Init), Some(PhysicalState::LinkUp)));
    assert_eq!((port.rate_gbps, port.data_gbps(), port.lid), (Some(40.0), Some(40.0), Some(65535)));
}

#[test]
fn ibstatus_ports_join_their_adapter() {
    let [adapter] = &read(IBSTATUS).hosts[0].adapters[..] else { panic!("one adapter") };
    let [first, second] = &adapter.ports[..] else { panic!("two ports") };
    assert_eq!(
        (adapter.vendor.as_deref(), first.lanes, first.lid, first.link_layer),
        (Some("QLogic"), Some(1), Some(26), None)
    );
    assert_eq!((second.state, second.physical_state), (Some(PortState::Down), Some(PhysicalState::Polling)));
}

#[test]
fn verbose_devinfo_gives_rate_limits_and_gids() {
    let text = DEVINFO.replacen("phys_state:", "GID[  3]:\n::ffff:192.0.2.1, RoCE v2\nphys_state:", 1);
    let adapter = &read(&text).hosts[0].adapters[0];
    let port = &adapter.ports[0];
    assert_eq!((port.rate_gbps, port.data_gbps(), port.active_mtu), (Some(40.0), Some(32.0), Some(4096)));
    assert_eq!(
        (port.link_layer, port.gids[0].index, port.gids[0].kind),
        (Some(LinkLayer::InfiniBand), 3, Some(GidType::V2))
    );
    assert!(adapter.capabilities.as_ref().is_some_and(|limits| limits.max_srq > 0 && limits.atomics));
}

#[test]
fn alternating_lines_of_pdsh_go_to_their_hosts() {
    let mut text: String =
        IBSTAT.lines().map(|line| format!("n01: {line}\nn02: {}\n", line.replace("2.42", "2.36"))).collect();
    text += "n03: bash: ibstat: command not found\npdsh@login: n03: ssh exited with exit code 127\n";
    let run = read(&text);
    let firmware: Vec<_> =
        run.hosts.iter().map(|host| (&*host.name, host.adapters[0].firmware.as_deref().unwrap())).collect();
    assert_eq!(firmware, [("n01", "2.42.5000"), ("n02", "2.36.5000")]);
    assert_eq!(run.about.notes, ["n03 gave no output that can be read: bash: ibstat: command not found"]);
}

#[test]
fn banners_and_prompts_name_hosts() {
    assert_eq!(
        host_names(&format!("---------------\nn[01-02] (2)\n---------------\n{IBSTAT}")),
        ["n01", "n02"]
    );
    assert_eq!(
        host_names(&IBSTAT.lines().map(|line| format!("n[1,4]: {line}\n")).collect::<String>()),
        ["n1", "n4"]
    );
    for line in [
        "------- n7-------",
        "==> n7 <==",
        "n7 | CHANGED | rc=0 >>",
        "[root@n7 ~]# ibstat",
        "me@login:~$ ssh n7 ibstat",
    ] {
        assert_eq!(host_names(&format!("{line}\n{IBSTAT}")), ["n7"], "{line}");
    }
    assert_eq!(host_names(&format!("=== mlx4_0 ===\n{IBSTAT}")), [""]);
}

#[test]
fn a_second_tool_completes_an_adapter_and_a_second_guid_is_another_host() {
    let devinfo = "hca_id: ibp4s0\nnode_guid: 0002:c903:0000:0a10\nport: 1\nactive_mtu: 2048 (4)\n";
    let run = read(&format!("{IBSTAT}{devinfo}"));
    let port = &run.hosts[0].adapters[0].ports[0];
    assert_eq!((run.hosts.len(), port.rate_gbps, port.active_mtu), (1, Some(40.0), Some(2048)));
    assert_eq!(host_names(&format!("{IBSTAT}{}", IBSTAT.replace("0a1", "0c1"))), ["", "#2"]);
}

#[test]
fn errors_and_missing_ports_are_noted() {
    let notes =
        read(&format!("{}Failed to open device\n", IBSTAT.replace("ports: 1", "ports: 2"))).about.notes;
    assert_eq!(
        notes,
        [
            "the list of adapters may be incomplete: Failed to open device",
            "the paste shows 1 of the 2 ports of ibp4s0."
        ]
    );
}
