//! Driver families, which predict adapter behaviour better than vendor names.

use super::Protocol;
use crate::base::keyword_enum::keyword_enum;

keyword_enum! {
    /// Named after the prefix of its devices' default names.
    pub enum Family {
        Mthca = "mthca",
        Mlx4 = "mlx4",
        Mlx5 = "mlx5",
        Qib = "qib",
        Hfi1 = "hfi1",
        Irdma = "irdma",
        BnxtRe = "bnxt_re",
        Cxgb4 = "cxgb4",
        Qedr = "qedr",
        Efa = "efa",
        Ehca = "ehca",
        Hns = "hns",
        Erdma = "erdma",
        Mana = "mana",
        Ionic = "ionic",
        Ocrdma = "ocrdma",
        Usnic = "usnic",
        Pvrdma = "vmw_pvrdma",
        Rxe = "rxe",
        Siw = "siw",
    }
}

impl Family {
    pub(super) fn vendor(self) -> &'static str {
        match self {
            Self::Mthca | Self::Mlx4 | Self::Mlx5 => "Mellanox",
            Self::Qib => "QLogic",
            Self::Hfi1 | Self::Irdma => "Intel",
            Self::BnxtRe => "Broadcom",
            Self::Cxgb4 => "Chelsio",
            Self::Qedr => "Marvell",
            Self::Efa => "Amazon",
            Self::Ehca => "IBM",
            Self::Hns => "HiSilicon",
            Self::Erdma => "Alibaba",
            Self::Mana => "Microsoft",
            Self::Ionic => "AMD",
            Self::Ocrdma => "Emulex",
            Self::Usnic => "Cisco",
            Self::Pvrdma => "VMware",
            Self::Rxe | Self::Siw => "software",
        }
    }

    /// `None` if it depends on the adapter's configuration.
    pub(super) fn protocol(self) -> Option<Protocol> {
        match self {
            Self::Irdma | Self::Qedr | Self::Erdma => None,
            Self::Hfi1 => Some(Protocol::OmniPath),
            Self::Cxgb4 | Self::Siw => Some(Protocol::Iwarp),
            Self::Efa => Some(Protocol::Efa),
            Self::Usnic => Some(Protocol::Usnic),
            _ => Some(Protocol::InfiniBand),
        }
    }

    /// The name of the user-space provider, as under `/etc/libibverbs.d`.
    pub(crate) fn provider(self) -> &'static str {
        match self {
            Self::Qib => "ipathverbs",
            Self::Hfi1 => "hfi1verbs",
            _ => self.name(),
        }
    }

    /// `name` is a default device name or a kernel driver name.
    pub(super) fn from_name(name: &str) -> Option<Self> {
        const ALIASES: [(&str, Family); 10] = [
            ("ipath", Family::Qib),
            ("i40", Family::Irdma),
            ("iavf", Family::Irdma),
            ("idpf", Family::Irdma),
            ("bnxt", Family::BnxtRe),
            ("qede", Family::Qedr),
            ("be2net", Family::Ocrdma),
            ("enic", Family::Usnic),
            ("opap", Family::Hfi1),
            ("ice", Family::Irdma),
        ];
        let name = name.to_ascii_lowercase();
        let bare =
            ["ib_", "iw_", "rdma_"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name);
        let mut prefixes = Self::ALL.iter().map(|&family| (family.name(), family)).chain(ALIASES);
        let begins = |prefix: &str| {
            // Words such as `iceberg` and `manager` name no driver; `i40e`, `i40iw0` and `opap2s0` do.
            bare.strip_prefix(prefix)
                .is_some_and(|rest| prefix == "i40" || !rest.starts_with(char::is_alphabetic))
        };
        prefixes.find(|(prefix, _)| begins(prefix)).map(|(_, family)| family)
    }
}
