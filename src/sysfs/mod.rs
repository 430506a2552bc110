//! Reads a host's inventory from its files. Whatever is missing or unreadable stays unknown.

mod adapter;
mod counters;
mod dcb;
mod files;
mod gpus;
mod netdev;
mod port;
mod process;
mod system;
#[cfg(test)]
mod tests;
mod verbs;

use std::path::{Path, PathBuf};

use crate::model::Host;
use files::Folder;

pub use counters::read_counters;
pub(crate) use port::read_state;
pub(crate) use process::steering_variables;
pub(crate) use verbs::{add_verbs_facts, confirm_memlock};

/// The inventory of this host if `root` is `/`, or else of the host that the tree was copied from.
pub fn read_host(root: &Path) -> Host {
    read_host_and(root, |_| ())
}

/// The counters are read after `more`, so that the time which that takes does not add to their rise.
pub(crate) fn read_host_and(root: &Path, more: impl FnOnce(&mut Host)) -> Host {
    let tree = Tree::at(root);
    let mut host = Host { name: tree.host_name(root), system: system::read(&tree), ..Host::default() };
    if tree.is_live {
        process::read(&tree, &mut host);
    }
    host.adapters =
        tree.devices().iter().map(|name| adapter::read(&tree, name, &host.allowed_cpus)).collect();
    // Devices off the PCI bus come last, in the order of their names.
    host.adapters.sort_by_key(|adapter| {
        (
            adapter.pci_address.is_none(),
            adapter.pci_address.as_ref().map(|address| (address.len(), address.clone())),
        )
    });
    more(&mut host);
    gpus::read(&tree, &mut host);
    counters::read_first(&tree, &mut host);
    host
}

/// Whether `read_host` would find its bearings here, though perhaps no adapter.
pub fn is_sysfs_tree(root: &Path) -> bool {
    let tree = Tree::at(root);
    !tree.devices().is_empty() || tree.sys.has("class") || tree.sys.has("bus/pci")
}

/// Where a host's files are. A copy may begin at `/`, at `sys`, at `class` or at `class/infiniband`.
struct Tree {
    root: Folder,
    sys: Folder,
    class: Folder,
    infiniband: Folder,
    is_live: bool,
}

impl Tree {
    fn at(path: &Path) -> Self {
        let given = Folder::new(path);
        let below = |folder: &Folder, name| if folder.has(name) { folder.join(name) } else { folder.clone() };
        let sys = below(&given, "sys");
        let class = below(&sys, "class");
        let infiniband = below(&class, "infiniband");
        Self { root: given, sys, class, infiniband, is_live: path == Path::new("/") }
    }

    fn devices(&self) -> Vec<String> {
        let mut names = self.infiniband.names();
        names.retain(|name| self.infiniband.join(name).has("ports"));
        names
    }

    fn host_name(&self, root: &Path) -> String {
        let recorded = self.root.text("proc/sys/kernel/hostname").or_else(|| self.root.text("etc/hostname"));
        recorded.unwrap_or_else(|| {
            let path = root.canonicalize().unwrap_or_else(|_| PathBuf::from(root));
            let mut names = path.iter().rev().map(|name| name.to_string_lossy());
            let name = names.find(|name| !matches!(name.as_ref(), "infiniband" | "class" | "sys" | "/"));
            name.map_or_else(|| "localhost".to_owned(), |name| name.into_owned())
        })
    }
}
