use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;

mod modern;

use crate::model::{GidType, LinkLayer, PcieLink, PortState};

const ROOT_PORT: &str = "sys/devices/pci0000:00/0000:00:02.0";

/// A copy of a host, made file by file.
struct Copy(TempDir);

impl Copy {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Takes `name=content`, separated by semicolons.
    fn write(&self, folder: &str, files: &str) -> &Self {
        for (name, content) in files.split(';').map(|file| file.trim().split_once('=').unwrap()) {
            fs::write(self.path(&format!("{folder}/{name}")), format!("{content}\n")).unwrap();
        }
        self
    }

    fn link(&self, name: &str, target: &str) -> &Self {
        symlink(self.path(target), self.path(name)).unwrap();
        self
    }

    /// A ConnectX-5 at this PCI path, with one active port.
    fn card(&self, name: &str, function: &str) -> &Self {
        let device = format!("sys/class/infiniband/{name}");
        self.write(function, "vendor=0x15b3; device=0x1017; numa_node=-1; local_cpulist=0-1,8")
            .write(&device, "fw_ver=16.35.3006; node_type=1: CA; node_guid=b859:9f03:0000:0010")
            .write(
                &format!("{device}/ports/1"),
                "state=4: ACTIVE; rate=100 Gb/sec (4X EDR); link_layer=InfiniBand",
            )
            .link(&format!("{device}/device"), function)
    }

    fn one_card() -> Self {
        let copy = Self::new();
        copy.card("mlx5_0", &format!("{ROOT_PORT}/0000:04:00.0"));
        copy
    }

    fn port(&self, files: &str) -> &Self {
        self.write("sys/class/infiniband/mlx5_0/ports/1", files)
    }

    fn read(&self) -> Host {
        read_host(self.0.path())
    }
}

#[test]
fn an_adapter_is_read_from_any_level_of_the_tree() {
    let copy = Copy::one_card();
    copy.port("lid=0x3a4; sm_lid=0x1; pkeys/0=0xffff; pkeys/1=0x0000; pkeys/2=0x8001; pkeys/3=0x0000");
    copy.port(
        "gids/0=fe80:0000:0000:0000:b859:9f03:0000:0011; gids/1=fe80:0000:0000:0000:0000:0000:0000:0000",
    );
    for level in ["", "sys", "sys/class", "sys/class/infiniband"] {
        let host = read_host(&copy.0.path().join(level));
        let (adapter, port) = host.fastest_port().unwrap();
        assert_eq!(
            (adapter.model.as_deref(), adapter.pci_address.as_deref()),
            (Some("ConnectX-5"), Some("0000:04:00.0"))
        );
        assert_eq!((adapter.numa_node, &adapter.local_cpus[..]), (None, &[0, 1, 8][..]));
        assert_eq!((port.lid, port.gids.len(), &port.pkeys[..]), (Some(0x3a4), 1, &[0xffff, 0, 0x8001][..]));
        assert_eq!((host.memlock, &adapter.uverbs), (None, &None), "a copy says nothing of this process");
        assert_eq!(host.name, copy.0.path().file_name().unwrap().to_str().unwrap());
    }
}

#[test]
fn adapters_come_in_pci_order_whatever_their_names() {
    let copy = Copy::new();
    copy.card("mlx5_0", &format!("{ROOT_PORT}/0000:81:00.0"))
        .card("mlx5_1", &format!("{ROOT_PORT}/0000:04:00.0"));
    let names: Vec<_> = copy.read().adapters.into_iter().map(|adapter| adapter.name).collect();
    assert_eq!(names, ["mlx5_1", "mlx5_0"]);
}

#[test]
fn the_slowest_link_above_a_switch_limits_the_port() {
    let (copy, switch) = (Copy::new(), format!("{ROOT_PORT}/0000:01:00.0"));
    let function = format!("{switch}/0000:02:08.0/0000:04:00.0");
    copy.card("mlx5_0", &function)
        .write(&function, "current_link_speed=8.0 GT/s PCIe; current_link_width=16; max_link_speed=Unknown")
        .write(&switch, "current_link_speed=5 GT/s; current_link_width=8");
    let adapter = &copy.read().adapters[0];
    assert_eq!(
        (adapter.pcie.current, adapter.pcie.card_max),
        (Some(PcieLink { generation: 3, lanes: 16 }), None)
    );
    assert_eq!(adapter.get_limit_gbps(&adapter.ports[0]), Some(0.9 * 32.0));
}

#[test]
fn a_routable_gid_is_found_behind_a_long_gap() {
    let copy = Copy::one_card();
    copy.port("link_layer=Ethernet")
        .write("sys/class/net/bond0.7", "mtu=4200; speed=25000; carrier_changes=2");
    for index in 0..60 {
        copy.port(&format!("gids/{index}=0000:0000:0000:0000:0000:0000:0000:0000"));
    }
    copy.port(
        "gids/41=0000:0000:0000:0000:0000:ffff:c000:0205; \
         gid_attrs/types/41=RoCE v2; gid_attrs/ndevs/41=bond0.7",
    );
    let network = u32::from_ne_bytes([192, 0, 2, 0]);
    copy.write("proc/net", &format!("route=Iface\nbond0.7 {network:08X} 00000000 0001 0 0 0 00FFFFFF 0 0 0"));
    let port = &copy.read().adapters[0].ports[0];
    assert_eq!(
        (port.gids[0].index, port.gids[0].kind, port.link_layer),
        (41, Some(GidType::V2), Some(LinkLayer::Ethernet))
    );
    assert_eq!((port.data_gbps(), port.counters["carrier_changes"]), (Some(25.0), 2));
    assert_eq!(port.netdev.as_ref().unwrap().subnets, ["192.0.2.0/24"]);
}

#[test]
fn counters_are_read_twice_and_text_in_them_is_skipped() {
    let copy = Copy::one_card();
    copy.port("counters/symbol_error=3; counters/link_downed=N/A (no PMA); hw_counters/lifespan=10");
    copy.write("sys/class/infiniband/mlx5_0/device", "aer_dev_correctable=RxErr 4\nTOTAL_ERR_COR 4");
    let mut host = copy.read();
    copy.port("counters/symbol_error=10");
    host.set_counters_after(read_counters(copy.0.path(), &host), 1.0);
    let port = &host.adapters[0].ports[0];
    assert_eq!(
        (port.get_counter_delta("symbol_error"), port.get_counter_delta("link_downed"), port.counters.len()),
        (Some(7), None, 1)
    );
    assert_eq!(host.adapters[0].counters_after["aer_dev_correctable"], 4);
}

#[test]
fn soft_roce_takes_nothing_from_the_card_under_it() {
    let copy = Copy::one_card();
    copy.write("sys/class/infiniband/mlx5_0", "parent=eth0; node_desc=n01 renamed");
    let adapter = &copy.read().adapters[0];
    assert_eq!(
        (adapter.vendor.as_deref(), &adapter.pci_address, &adapter.firmware),
        (Some("software"), &None, &None)
    );
    assert_eq!(adapter.get_limit_gbps(&adapter.ports[0]), None);
}

#[test]
fn a_card_without_a_device_is_noticed_unless_a_guest_has_it() {
    let copy = Copy::new();
    for address in ["0000:04:00.0", "0000:05:00.0"] {
        copy.write(&format!("sys/bus/pci/devices/{address}"), "class=0x020700; vendor=0x15b3; device=0x101b");
    }
    copy.link("sys/bus/pci/devices/0000:05:00.0/driver", "sys/bus/pci/drivers/vfio-pci");
    let bare = copy.read().system.bare_functions;
    assert_eq!(
        bare.iter().map(|it| (&*it.pci_address, it.module.as_deref())).collect::<Vec<_>>(),
        [("0000:04:00.0", Some("mlx5_ib"))]
    );
}

#[test]
fn system_facts_are_read() {
    let copy = Copy::one_card();
    copy.write(
        "sys/devices/system/cpu",
        "cpu0/cpufreq/scaling_governor=performance; cpu1/cpufreq/scaling_governor=ondemand",
    )
    .write(
        "sys/devices/system/cpu/cpu0/cpuidle",
        "state1/disable=0; state1/latency=2; state2/disable=1; state2/latency=133",
    )
    .write("sys/module/mlx4_core/parameters", "log_num_mtt=20; log_mtts_per_seg=3")
    .write(
        "proc",
        "sys/kernel/osrelease=5.4.0; sys/kernel/hostname=n07; \
         meminfo=MemTotal: 2048 kB; driver/nvidia/version=NVRM",
    )
    .link("usr/lib64/libibverbs.so.1", "usr/lib64/libibverbs.so.1.14.44.0");
    let Host { name, system, .. } = copy.read();
    assert_eq!(
        (name.as_str(), system.libibverbs.as_deref(), system.gpudirect),
        ("n07", Some("1.14.44.0"), Some(false))
    );
    assert_eq!((system.governors.join(" ").as_str(), system.idle_exit_us), ("ondemand performance", Some(2)));
    assert_eq!((system.mlx4_registrable_bytes, system.memory_bytes), (Some(32 << 30), Some(2 << 20)));
}

#[test]
fn nonsense_is_unknown_and_a_pipe_does_not_block() {
    let copy = Copy::one_card();
    copy.port("rate=fast; lid=0x1ffff; phys_state=4: ACTIVE; gids/0=zz; pkeys/0=-1");
    copy.write(
        "sys/class/infiniband/mlx5_0/device",
        "local_cpulist=0-65535,0-65535; current_link_speed=8 GT/s; current_link_width=255",
    );
    let pipe = copy.path("sys/class/infiniband/mlx5_0/board_id");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
    let adapter = &copy.read().adapters[0];
    let port = &adapter.ports[0];
    assert_eq!(
        (port.state, port.rate_gbps, port.lid, port.physical_state),
        (Some(PortState::Active), None, None, None)
    );
    assert_eq!((&adapter.board_id, adapter.pcie.current, adapter.local_cpus.len()), (&None, None, 0));
}

#[test]
fn an_inventory_survives_being_saved() {
    let host = Copy::one_card().port("gids/0=fe80::1; counters/port_xmit_data=18446744073709551615").read();
    assert_eq!(serde_json::from_str::<Host>(&serde_json::to_string(&host).unwrap()).unwrap(), host);
}
