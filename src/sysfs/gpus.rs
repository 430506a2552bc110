//! The GPUs on the PCI bus, and where they and the adapters hang.

use std::path::Path;

use super::Tree;
use super::files::Folder;
use crate::model::{Adapter, Gpu, Host};

const FIRST_EXTENDED_CAPABILITY: usize = 0x100;
const ACS: u16 = 0x000d;
/// In the ACS control register: send peers' requests, or their completions, up to the CPU.
const REDIRECTS: u16 = 0b1100;

pub(super) fn read(tree: &Tree, host: &mut Host) {
    let bus = tree.sys.join("bus/pci/devices");
    let of_adapter = |adapter: &Adapter| bridges(&tree.infiniband.join(&adapter.name).join("device"));
    let ways: Vec<_> = host.adapters.iter().map(of_adapter).collect();
    host.system.gpus =
        bus.names().into_iter().filter_map(|address| gpu(&bus.join(&address), address, &ways)).collect();
    for (adapter, way) in host.adapters.iter_mut().zip(&ways).filter(|_| !host.system.gpus.is_empty()) {
        adapter.pci_bridges = names(way);
    }
}

/// `adapters` holds the bridges above each.
fn gpu(function: &Folder, pci_address: String, adapters: &[Vec<Folder>]) -> Option<Gpu> {
    // Display controllers and accelerators. A server's own screen has a chip of another maker.
    function.hex::<u32>("class").filter(|class| matches!(class >> 16, 0x03 | 0x12))?;
    let maker = Gpu::get_vendor_name(function.hex("vendor")?)?.to_owned();
    if function.link_name("driver").is_some_and(|name| name.contains("vfio")) {
        return None;
    }
    let bridges = bridges(function);
    // The host bridge and the root port are the CPU's, and all traffic that reaches them has gone that way already.
    let root_port = |way: &[Folder]| way.get(1).map(|port| port.path().to_owned());
    // Requests are turned aside where they enter the switch, which is at the adapter's port.
    let ways = adapters.iter().filter(|way| root_port(way) == root_port(&bridges)).chain([&bridges]);
    let redirects: Vec<_> = ways.flat_map(|way| way.iter().skip(2)).map(acs_redirects).collect();
    let is_known = !redirects.is_empty() && !redirects.contains(&None);
    Some(Gpu {
        pci_address,
        maker,
        numa_node: function.parsed("numa_node"),
        pci_bridges: names(&bridges),
        lanes: function.parsed("current_link_width").filter(|lanes| (1..=32).contains(lanes)),
        card_max: super::adapter::link(function, "max"),
        acs_redirects: if redirects.contains(&Some(true)) { Some(true) } else { is_known.then_some(false) },
    })
}

/// From the host bridge, such as `pci0000:00`, down to the one that the function is plugged into.
fn bridges(function: &Folder) -> Vec<Folder> {
    let real = function.path().canonicalize().unwrap_or_default();
    let is_bridge =
        |path: &&Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b':'));
    let mut bridges: Vec<_> = real.ancestors().skip(1).take_while(is_bridge).map(Folder::new).collect();
    bridges.reverse();
    bridges
}

fn names(folders: &[Folder]) -> Vec<String> {
    folders.iter().filter_map(|folder| Some(folder.path().file_name()?.to_str()?.to_owned())).collect()
}

/// Other users than root get only the first 64 bytes of the configuration.
fn acs_redirects(bridge: &Folder) -> Option<bool> {
    let config = bridge.bytes("config")?;
    let word = |at: usize| Some(u16::from_le_bytes(*config.get(at..)?.first_chunk()?));
    let next =
        |&at: &usize| Some(usize::from(word(at + 2)? >> 4)).filter(|&next| next >= FIRST_EXTENDED_CAPABILITY);
    word(FIRST_EXTENDED_CAPABILITY)?;
    let mut capabilities =
        std::iter::successors(Some(FIRST_EXTENDED_CAPABILITY), next).take(config.len() / 4);
    capabilities
        .find(|&at| word(at) == Some(ACS))
        .map_or(Some(false), |at| Some(word(at + 6)? & REDIRECTS != 0))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::super::read_host;
    use super::*;
    use crate::model::GpuRoute;

    /// A function at the end of a way down from its host bridge.
    fn plug(root: &Path, way: &str, files: &[(&str, &str)]) -> std::path::PathBuf {
        let (function, bus) = (root.join("devices").join(way), root.join("bus/pci/devices"));
        [&function, &bus].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        files.iter().for_each(|(name, text)| fs::write(function.join(name), text).unwrap());
        symlink(&function, bus.join(function.file_name().unwrap())).unwrap();
        function
    }

    #[test]
    fn each_adapter_gets_the_nearest_gpu_that_its_neighbour_left() {
        let root = tempfile::tempdir().unwrap();
        let (root, switch) = (root.path(), "pci0000:00/0000:00:01.0/0000:01:00.0");
        let gpu = |way: &str, vendor, node| {
            plug(root, way, &[("class", "0x030200"), ("vendor", vendor), ("numa_node", node)]);
        };
        gpu(&format!("{switch}/0000:02:00.0/0000:03:00.0"), "0x10de", "0");
        gpu(&format!("{switch}/0000:02:01.0/0000:04:00.0"), "0x10de", "0");
        gpu("pci0000:80/0000:80:01.0/0000:81:00.0", "0x1002", "1");
        gpu("pci0000:80/0000:80:02.0/0000:82:00.0", "0x1a03", "1");
        let ways = [
            (format!("{switch}/0000:02:02.0/0000:05:00.0"), "0"),
            (format!("{switch}/0000:02:03.0/0000:06:00.0"), "0"),
            ("pci0000:80/0000:80:03.0/0000:83:00.0".to_owned(), "1"),
        ];
        for (number, (way, node)) in ways.iter().enumerate() {
            let device = root.join(format!("class/infiniband/mlx5_{number}"));
            fs::create_dir_all(device.join("ports/1")).unwrap();
            fs::write(device.join("ports/1/state"), "4: ACTIVE").unwrap();
            symlink(plug(root, way, &[("numa_node", node)]), device.join("device")).unwrap();
        }
        // The list of capabilities leads from error reporting to ACS, with requests redirected.
        let mut config = [0; 4096];
        fs::write(root.join(format!("devices/{switch}/config")), config).unwrap();
        config[0x100..0x104].copy_from_slice(&[0x01, 0, 0x01, 0x20]);
        config[0x200..0x208].copy_from_slice(&[0x0d, 0, 0x01, 0, 0x1f, 0, 0x05, 0]);
        fs::write(root.join(format!("devices/{switch}/0000:02:00.0/config")), config).unwrap();
        fs::write(root.join(format!("devices/{switch}/0000:02:01.0/config")), &config[..64]).unwrap();

        let host = read_host(root);
        let found = host.system.gpus.iter().map(|gpu| (gpu.maker.as_str(), gpu.acs_redirects));
        assert_eq!(Vec::from_iter(found), [("NVIDIA", Some(true)), ("NVIDIA", None), ("AMD", None)]);
        fs::write(root.join(format!("devices/{switch}/0000:02:02.0/config")), config).unwrap();
        assert_eq!(read_host(root).system.gpus[1].acs_redirects, Some(true));
        let nearest = host.adapters.iter().map(|adapter| {
            let gpu = host.find_nearest_gpu(adapter).unwrap();
            (&gpu.pci_address[5..7], gpu.get_route_from(adapter))
        });
        let expected = [("03", GpuRoute::Switch), ("04", GpuRoute::Switch), ("03", GpuRoute::OtherSocket)];
        assert_eq!(Vec::from_iter(nearest), expected);
    }
}
