//! Whether NCCL and UCX are steered to the ports that jobs should use.

use std::collections::HashSet;

use itertools::Itertools;

use super::{Rule, rule};
use crate::base::text::shell_word;
use crate::checks::builder::Notes;
use crate::checks::exports::{export, names};
use crate::checks::fleet::{Fleet, Member};
use crate::checks::link::{Link, source};
use crate::checks::needs::Need;
use crate::checks::variables::{Entry, Library};
use crate::model::FindingId;
use crate::model::Severity::{Info, Warning};

pub(super) const RULES: &[Rule] =
    &[rule(FindingId::WrongDeviceChosen, &[Need::Process], wrong_device_chosen)];

const LIBRARIES: [Library; 3] = [Library::Nccl, Library::Ucx, Library::Nvshmem];

fn wrong_device_chosen<'a>(fleet: &Fleet<'a>, notes: &mut Notes) {
    let members = || fleet.members.iter().filter(|member| member.is_steered());
    // One list may serve unlike hosts, so a name is wrong only if it is of no use on any.
    let mut useful = HashSet::new();
    for (member, library) in members().cartesian_product(LIBRARIES) {
        let selection = fleet.selection(member.host, library);
        let found =
            selection.wanted().iter().filter(|entry| member.offered().any(|link| entry.matches(link)));
        useful.extend(found.map(|entry| (library, entry.text)));
    }
    for member in members() {
        for (library, name, value) in fleet.rdma_switches(member.host) {
            notes
                .add(Warning, member.host, format!("{name} keeps {} from using RDMA", library.name()))
                .saw(format!("{name}={}", shell_word(value)), fleet.origin_of(name), "no such setting")
                .fix(format!("Run `unset {name}`, unless jobs are meant to use TCP."));
        }
        for library in LIBRARIES {
            if !misdirects(fleet, member, library, &useful, notes) {
                takes_slow_ports(fleet, member, library, notes);
            }
        }
    }
}

fn fix(member: &Member, library: Library) -> String {
    format!("Name the ports that jobs should use: `{}`.", export(library, &names(&member.rails)))
}

/// Notes a variable that leaves out rails or names what is not there, and says whether that is serious.
fn misdirects<'a>(
    fleet: &Fleet<'a>,
    member: &Member<'a>,
    library: Library,
    useful: &HashSet<(Library, &str)>,
    notes: &mut Notes,
) -> bool {
    let (host, variable, selection) =
        (member.host, library.device_variable(), fleet.selection(member.host, library));
    let Some(value) = selection.value else { return false };
    let is_dead = |entry: &&Entry| {
        let is_down = Link::all_of(host).any(|link| entry.matches(link) && link.port.state.is_some());
        // A paste may leave devices out, and UCX's entries without a port are interfaces for TCP.
        let should_exist = host.system.from_sysfs && (library == Library::Nccl || entry.port.is_some());
        !member.offered().any(|link| entry.matches(link))
            && (is_down || (should_exist && !useful.contains(&(library, entry.text))))
    };
    let (taken, rails) =
        (member.rails.iter().filter(|&&rail| selection.takes(rail)).count(), member.rails.len());
    let (severity, what) = match selection.wanted().iter().find(is_dead) {
        Some(entry) => (Warning, format!("names {}, which is absent or down", shell_word(entry.text))),
        None if !member.offered().any(|link| selection.takes(link)) => {
            (Warning, format!("leaves {} no RDMA port, so it falls back to TCP", library.name()))
        }
        None if taken == 0 => (Warning, "selects none of the host's fastest ports".to_owned()),
        None if taken < rails => (Info, format!("selects only {taken} of the {rails} rails")),
        None => return false,
    };
    notes
        .add(severity, host, format!("{variable} {what}"))
        .saw(shell_word(value), fleet.origin_of(variable), names(&member.rails).join(","))
        .fix(fix(member, library));
    severity > Info
}

/// NCCL may use any port that it is allowed. UCX prefers the fastest, so only one that it is told to use counts.
fn takes_slow_ports<'a>(fleet: &Fleet<'a>, member: &Member<'a>, library: Library, notes: &mut Notes) {
    let (rail, selection) = (member.rails[0], fleet.selection(member.host, library));
    let is_slow = |link: &Link| {
        let rates = link.single_gbps().zip(rail.single_gbps());
        rates.map_or(!link.is_hardware() && rail.is_hardware(), |(own, fast)| own <= fast / 2.0)
    };
    for link in member.others().filter(|&link| selection.takes(link)).filter(is_slow) {
        // A prefix such as `mlx5` chooses no device, while `mlx5_1` does, and brings `mlx5_10` with it.
        let is_a_device =
            |entry: &&Entry| member.host.adapters.iter().any(|adapter| adapter.name == entry.name);
        let is_named = selection.wanted().iter().filter(is_a_device).any(|entry| entry.matches(link));
        let (severity, what) = match library {
            _ if is_named => (
                Warning,
                format!(
                    "{} also selects a port that is far slower than the rails",
                    library.device_variable()
                ),
            ),
            Library::Nccl => (Info, "NCCL may also use a port that is far slower than the rails".to_owned()),
            Library::Ucx | Library::Nvshmem => continue,
        };
        let shown = |link: Link| format!("{} at {}", link.fabric(), link.rate());
        notes
            .add(severity, link, what)
            .saw(
                shown(link),
                source(member.host, "/sys/class/infiniband"),
                format!("{}, as on {}", shown(rail), rail.device()),
            )
            .remark(
                "A job may then run at the speed of that port, or hang if the port reaches no other host.",
            )
            .fix(fix(member, library));
    }
}

#[cfg(test)]
mod tests {
    use crate::checks::testing::*;

    const WARNING: [&str; 1] = ["warning wrong-device-chosen n1"];
    const INFO: [&str; 1] = ["info wrong-device-chosen n1"];

    /// Two rails, and a slow `mlx4_10`.
    fn host() -> Cluster {
        infiniband(1).rails(2).hosts(add_onboard).hosts(|host| host.adapters[2].name = "mlx4_10".into())
    }

    #[test]
    fn nccl_takes_a_slow_port_unless_a_variable_steers_past_it() {
        host().finds(INFO).names(["n1:mlx4_10:1"]).says("NCCL_IB_HCA='=mlx4_0:1,mlx4_1:1'");
        host().with("NCCL_IB_HCA", "mlx4").finds(INFO);
        for value in ["=mlx4_0,mlx4_1:1", "^mlx4_10", "^=mlx4_10:1"] {
            host().with("NCCL_IB_HCA", value).finds([]);
        }
    }

    #[test]
    fn names_are_prefixes_to_nccl_alone() {
        host().with("NCCL_IB_HCA", "mlx4_0,mlx4_1").finds(WARNING).names(["n1:mlx4_10:1"]);
        host().with("NCCL_IB_HCA", "^mlx4_1").finds(INFO).says("only 1 of the 2 rails");
        host().with("NCCL_IB_HCA", "^mlx4_10").with("UCX_NET_DEVICES", "mlx4_0:1,mlx4_1:1,eth0").finds([]);
    }

    #[test]
    fn a_variable_must_leave_a_working_rail() {
        for value in ["=mlx4", "mlx5", "^mlx4", "mlx4_10", "=mlx4_0,mlx4_1,mlx4_7"] {
            host().with("NCCL_IB_HCA", value).finds(WARNING);
        }
        for value in ["mlx4_0:2", "eth0", "^mlx4_0:1"] {
            infiniband(1).with("UCX_NET_DEVICES", value).finds(WARNING);
        }
        for value in ["all", "", "^eth0"] {
            infiniband(1).with("UCX_NET_DEVICES", value).finds([]);
        }
    }

    #[test]
    fn one_list_may_serve_unlike_hosts() {
        let unlike = || infiniband(2).adapter(2, |adapter| adapter.name = "ibp4s0".into());
        unlike().with("NCCL_IB_HCA", "=mlx4_0,ibp4s0").finds([]);
        unlike().with("NCCL_IB_HCA", "=mlx4_0").finds(["warning wrong-device-chosen n2"]).says("TCP");
    }

    #[test]
    fn the_users_variable_outranks_the_hosts() {
        let spoiled = || infiniband(1).hosts(variable("NCCL_IB_HCA", "mlx5"));
        spoiled().finds(WARNING).says("on the host");
        spoiled().with("NCCL_IB_HCA", "mlx4").finds([]);
    }

    #[test]
    fn rdma_can_be_switched_off() {
        for (name, off, on) in [
            ("NCCL_IB_DISABLE", "1", "0"),
            ("NCCL_NET", "Socket", "IB"),
            ("UCX_TLS", "tcp,cuda_copy,sm", "rc_x,sm,self"),
            ("UCX_TLS", "^ib", "^ud,tcp"),
        ] {
            infiniband(1).with(name, off).finds(WARNING).says(&format!("unset {name}"));
            infiniband(1).with(name, on).finds([]);
        }
    }
}
