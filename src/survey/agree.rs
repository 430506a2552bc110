//! What two ends can both do, settled from their inventories before anything is created.

use fabscope_kernels::{Link, Spec};

use super::site::Site;
use crate::base::units::Bytes;
use crate::model::{
    Gid, GidType, LinkLayer, Memlock, Memory, Mode, Operation, Protocol, Status, Test, TrafficSpec,
    Transport, Tuning,
};

const FULL_MEMBER: u16 = 0x8000;
/// For a port that does not tell; every adapter can do it.
const SAFE_MTU: u32 = 1024;

/// Why traffic is not tried.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Refusal {
    pub status: Status,
    pub reason: String,
}

fn unsupported<T>(reason: String) -> Result<T, Refusal> {
    Err(Refusal { status: Status::Unsupported, reason })
}

fn unconnectable(reason: String) -> Refusal {
    Refusal { status: Status::SetupFailed, reason }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Agreement {
    /// The source's, then the target's.
    pub links: [Link; 2],
    pub pkey: Option<u16>,
    pub cm: bool,
}

pub(super) fn agree(ends: [&Site; 2], kind: TrafficSpec, tuning: &Tuning) -> Result<Agreement, Refusal> {
    ends.iter().try_for_each(|site| check_adapter(site, kind))?;
    let mtu = agree_on_mtu(ends, tuning.mtu)?;
    let reads_in_flight = agree_on_reads(ends, tuning.reads_in_flight)?;
    let (pkey_index, pkey) = agree_on_partition(ends, tuning.pkey)?;
    let is_iwarp = ends[0].adapter.protocol == Some(Protocol::Iwarp);
    let gid_index = match tuning.gid_index {
        Some(indexes) => check_gids(ends, indexes).map(|()| Some(indexes))?,
        None if is_iwarp => None,
        None => agree_on_gids(ends)?,
    };
    let link = |end: usize| Link {
        gid_index: gid_index.map(|indexes| indexes[end]),
        pkey_index: pkey_index[end],
        mtu,
        reads_in_flight,
        service_level: tuning.service_level.unwrap_or(0),
        traffic_class: tuning.traffic_class.unwrap_or(0),
    };
    Ok(Agreement {
        links: [link(0), link(1)],
        pkey,
        cm: tuning.cm || is_iwarp || kind.mode == Some(Mode::Cm),
    })
}

fn check_adapter(site: &Site, kind: TrafficSpec) -> Result<(), Refusal> {
    let lacks = |what: &str| unsupported(format!("{}'s {} has no {what}", site.name(), site.class));
    let (transport, protocol) = (kind.transport.unwrap_or(Transport::Rc), site.adapter.protocol);
    if let Some(protocol @ (Protocol::Efa | Protocol::Usnic)) = protocol {
        return lacks(&format!("RC transport, and fabscope does not speak its own ({protocol})"));
    }
    // iWARP ends the connection where others retry, and a stream can outrun its receiver.
    if protocol == Some(Protocol::Iwarp) && kind.test == Test::Bw && kind.operation == Some(Operation::Send) {
        return lacks("flow control for a stream of sends (iWARP); use --op write");
    }
    let Some(limits) = &site.adapter.capabilities else { return Ok(()) };
    if limits.missing_transports.contains(&transport)
        || (protocol == Some(Protocol::Iwarp) && transport != Transport::Rc)
    {
        lacks(&format!("{} transport", transport.name().to_uppercase()))
    } else if kind.srq && limits.max_srq == 0 {
        lacks("shared receive queues")
    } else if kind.operation == Some(Operation::Atomic) && !limits.atomics {
        lacks("atomic operations")
    } else if kind.operation.is_some_and(Operation::is_fetch)
        && limits.max_qp_rd_atom.min(limits.max_qp_init_rd_atom) == 0
    {
        lacks("RDMA reads")
    } else {
        Ok(())
    }
}

fn agree_on_mtu(ends: [&Site; 2], wanted: Option<u32>) -> Result<u32, Refusal> {
    let (most, site) = ends
        .map(|site| (site.port.active_mtu.unwrap_or(SAFE_MTU), site.name()))
        .into_iter()
        .min()
        .unwrap_or_default();
    match wanted {
        Some(mtu) if mtu > most => {
            unsupported(format!("{site}'s port has an MTU of {most}, less than {mtu}"))
        }
        _ => Ok(wanted.unwrap_or(most)),
    }
}

fn agree_on_reads(ends: [&Site; 2], wanted: Option<u8>) -> Result<u8, Refusal> {
    let limit = |site: &Site| {
        site.adapter.capabilities.as_ref().map_or(1, |has| has.max_qp_rd_atom.min(has.max_qp_init_rd_atom))
    };
    let (most, site) = ends.map(|site| (limit(site), site.name())).into_iter().min().unwrap_or_default();
    match wanted {
        Some(reads) if u32::from(reads) > most => {
            unsupported(format!("{site}'s adapter allows {most} reads in flight, not {reads}"))
        }
        _ => Ok(wanted.unwrap_or(u8::try_from(most).unwrap_or(u8::MAX))),
    }
}

/// By value, since the same partition can have another index on each end. Two limited members cannot talk,
/// but that is left for traffic to show if they share nothing better.
fn agree_on_partition(ends: [&Site; 2], wanted: Option<u16>) -> Result<([u16; 2], Option<u16>), Refusal> {
    let [ours, theirs] = ends.map(|site| &site.port.pkeys);
    if wanted.is_none() && (ours.is_empty() || theirs.is_empty()) {
        return Ok(([0, 0], None));
    }
    let partition = |key: u16| key & !FULL_MEMBER;
    let is_wanted =
        |key: u16| partition(key) != 0 && wanted.is_none_or(|wanted| partition(wanted) == partition(key));
    let shared =
        ours.iter().zip(0..).filter(|(key, _)| is_wanted(**key)).flat_map(|(&our_key, our_index)| {
            let matching =
                theirs.iter().zip(0..).filter(move |(key, _)| partition(**key) == partition(our_key));
            matching.map(move |(their_key, their_index)| ([our_index, their_index], our_key | their_key))
        });
    let best =
        shared.min_by_key(|(_, key)| key & FULL_MEMBER == 0).map(|(indexes, key)| (indexes, Some(key)));
    let (a, b) = (ends[0].name(), ends[1].name());
    match wanted {
        Some(key) if best.is_none() => {
            unsupported(format!("{a} and {b} are not both in partition {key:#06x}"))
        }
        _ => best.ok_or_else(|| unconnectable("the two ports share no partition (P_Key)".to_owned())),
    }
}

fn check_gids(ends: [&Site; 2], indexes: [u8; 2]) -> Result<(), Refusal> {
    let lacking = ends
        .into_iter()
        .zip(indexes)
        .find(|(site, index)| site.port.gids.iter().all(|gid| gid.index != u16::from(*index)));
    lacking.map_or(Ok(()), |(site, index)| {
        unsupported(format!("{}'s port has no GID at index {index}", site.name()))
    })
}

/// InfiniBand needs GIDs only between subnets.
fn agree_on_gids(ends: [&Site; 2]) -> Result<Option<[u8; 2]>, Refusal> {
    if ends[0].port.link_layer != Some(LinkLayer::Ethernet) {
        let [ours, theirs] = ends.map(|site| site.port.gids.first().map(|gid| gid.address.to_bits() >> 64));
        return Ok((ours.zip(theirs).is_some_and(|(ours, theirs)| ours != theirs)).then_some([0, 0]));
    }
    let best = gid_choices(ends).first().copied();
    best.map(Some).ok_or_else(|| {
        unconnectable("the two ports have no GIDs of the same RoCE version and address family".to_owned())
    })
}

/// The pairs of GIDs that could talk, best first: routable, RoCE v2, IPv4, and the most alike in address.
pub(super) fn gid_choices(ends: [&Site; 2]) -> Vec<[u8; 2]> {
    let sort = |gid: &Gid| {
        (gid.is_routable(), gid.kind == Some(GidType::V2), gid.address.to_ipv4_mapped().is_some())
    };
    let pairs =
        ends[0].port.gids.iter().flat_map(|ours| ends[1].port.gids.iter().map(move |theirs| (ours, theirs)));
    let mut alike: Vec<_> = pairs.filter(|(ours, theirs)| sort(ours) == sort(theirs)).collect();
    let common_bits =
        |ours: &Gid, theirs: &Gid| (ours.address.to_bits() ^ theirs.address.to_bits()).leading_zeros();
    alike.sort_by_key(|(ours, theirs)| std::cmp::Reverse((sort(ours), common_bits(ours, theirs))));
    alike
        .iter()
        .filter_map(|(ours, theirs)| Some([ours.index.try_into().ok()?, theirs.index.try_into().ok()?]))
        .collect()
}

/// Whether a site can hold `copies` of an end like this at once.
pub(super) fn check_fits(site: &Site, spec: &Spec, copies: u32, memory: Memory) -> Result<(), Refusal> {
    let (name, size) = (site.name(), Bytes(spec.max_message_bytes.into()));
    let queue_pairs = spec.links.len() as u64 * u64::from(spec.queue_pairs_per_link) * u64::from(copies);
    let locked = if memory == Memory::Host { spec.locked_bytes() } else { spec.queue_bytes() };
    let needed = locked.saturating_mul(copies.into());
    let needs = || format!("it needs {} KiB of locked memory on {name}", needed.div_ceil(1024));
    let mtu = spec.links.iter().map(|link| link.mtu).min().unwrap_or(SAFE_MTU);
    match (site.memlock, &site.adapter.capabilities) {
        _ if spec.transport == Transport::Ud && spec.max_message_bytes > mtu => {
            unsupported(format!("a datagram cannot be larger than the MTU of {mtu}"))
        }
        _ if site.port.max_message_bytes.is_some_and(|most| spec.max_message_bytes > most) => {
            unsupported(format!("{name}'s port cannot send {size} at once"))
        }
        (_, Some(limits)) if queue_pairs > limits.max_qp.into() => unsupported(format!(
            "{name}'s adapter has {} queue pairs, and {queue_pairs} are needed",
            limits.max_qp
        )),
        (Some(Memlock::Bytes(limit)), _) if needed > limit => {
            unsupported(format!("{}, whose limit (ulimit -l) is {}", needs(), Bytes(limit)))
        }
        _ if needed > Spec::MAX_LOCKED_BYTES => {
            unsupported(format!("{}, and fabscope takes at most {}", needs(), Bytes(Spec::MAX_LOCKED_BYTES)))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::super::rails::choose_sites;
    use super::*;
    use crate::cluster::Scenario;
    use crate::model::DeviceChoice;

    fn sites(scenario: &str, hosts: [&str; 2]) -> [Site; 2] {
        let hosts =
            Scenario::load(scenario).unwrap().simulate(&hosts.map(String::from), 0).unwrap().0.describe();
        choose_sites(&hosts, &DeviceChoice::Fastest).try_into().ok().unwrap()
    }

    fn agreed(ends: &[Site; 2], kind: TrafficSpec) -> Result<Agreement, Refusal> {
        agree(ends.each_ref(), kind, &Tuning::default())
    }

    #[test]
    fn each_end_uses_its_own_routable_gid_and_both_the_smaller_mtu() {
        let links =
            agreed(&sites("roce-three-vendors", ["n01", "n06"]), TrafficSpec::new(Test::Bw)).unwrap().links;
        assert_eq!(links.map(|link| (link.gid_index, link.mtu)), [(Some(5), 1024), (Some(3), 1024)]);
    }

    #[test]
    fn what_one_end_lacks_is_refused_by_name() {
        let ends = sites("unequal-capabilities", ["n01", "n03"]);
        assert_eq!(agreed(&ends, TrafficSpec::new(Test::Bw)).unwrap().links[0].reads_in_flight, 3);
        let refusal = agreed(&ends, TrafficSpec { srq: true, ..TrafficSpec::new(Test::Bw) }).unwrap_err();
        assert_eq!(refusal.status, Status::Unsupported);
        assert!(refusal.reason.starts_with("n03's") && refusal.reason.ends_with("no shared receive queues"));
    }

    #[test]
    fn iwarp_connects_through_rdma_cm_and_efa_is_refused() {
        let mut ends = sites("roce-three-vendors", ["n03", "n04"]);
        ends.iter_mut().for_each(|site| site.adapter.protocol = Some(Protocol::Iwarp));
        assert!(agreed(&ends, TrafficSpec::new(Test::Bw)).unwrap().cm);
        let sends =
            |test| agreed(&ends, TrafficSpec { operation: Some(Operation::Send), ..TrafficSpec::new(test) });
        assert_eq!(sends(Test::Bw).unwrap_err().status, Status::Unsupported);
        assert!(sends(Test::Latency).is_ok());
        ends[1].adapter.protocol = Some(Protocol::Efa);
        assert!(agreed(&ends, TrafficSpec::new(Test::Bw)).unwrap_err().reason.contains("(efa)"));
    }

    #[test]
    fn partitions_are_matched_by_value_and_need_a_full_member() {
        let mut ends = sites("healthy", ["n01", "n03"]);
        (ends[0].port.pkeys, ends[1].port.pkeys) = (vec![0x7fff, 0, 0x8001], vec![0x0001, 0x7fff]);
        let agreement = agreed(&ends, TrafficSpec::new(Test::Bw)).unwrap();
        assert_eq!((agreement.links.map(|link| link.pkey_index), agreement.pkey), ([2, 0], Some(0x8001)));
        ends[1].port.pkeys = vec![0x8002];
        assert_eq!(agreed(&ends, TrafficSpec::new(Test::Bw)).unwrap_err().status, Status::SetupFailed);
    }
}
