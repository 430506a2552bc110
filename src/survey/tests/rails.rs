//! Which rails of a host run concurrently.

use super::*;
use crate::base::units::Bytes;
use crate::model::{Adapter, Host, Memlock, Operation, PcieLink, Targets};

/// Returns the number of rounds for one task on each of four rails between two hosts.
fn count_rounds(phase: Phase, modify_host: impl Fn(&mut Host)) -> usize {
    let mut run = begin(&simulate("[[hosts]]\nnames = 'n[1-2]'\nadapter = 'connectx5'\ncount = 4"));
    run.hosts.iter_mut().for_each(modify_host);
    let (mut options, topology) = (options(), Topology::default());
    options.apply_multi_rail_defaults(&Targets::default());
    let plan = Plan::new(&mut run, options, Footing { topology: &topology, is_live: false }).unwrap();
    let (spec, sizes) = (plan.stream(Operation::Write), [Bytes::kib(64)].into());
    let tasks = plan.pairs.iter().map(|&pair| plan.task(pair, spec, &sizes, Length::Automatic(1), phase));
    assert_eq!(tasks.len(), 4);
    plan.rounds(vec![tasks.collect()], usize::MAX, &mut plan.rng.clone()).len()
}

#[test]
fn independent_rails_run_concurrently_except_in_retests() {
    assert_eq!(count_rounds(Phase::Survey, |_| {}), 1);
    assert_eq!(count_rounds(Phase::Retest, |_| {}), 4);
}

#[test]
fn rails_that_share_a_pcie_link_run_sequentially() {
    let modifications: [fn(&mut Adapter, usize); 5] = [
        |adapter, index| adapter.pci_address = Some(format!("0000:3b:00.{index}")),
        |adapter, _| adapter.system_guid = Some("0x1".parse().unwrap()),
        |adapter, _| {
            adapter.pcie.upstream = Some(("0000:01:00.0".into(), PcieLink { generation: 4, lanes: 16 }))
        },
        |adapter, _| adapter.pci_bridges = vec!["pci0000:00".into(), "0000:00:02.0".into()],
        |adapter, _| adapter.pci_address = None,
    ];
    for modify in modifications {
        let modify_host = |host: &mut Host| (0..2).for_each(|index| modify(&mut host.adapters[index], index));
        assert_eq!(count_rounds(Phase::Survey, modify_host), 2);
    }
}

#[test]
fn rails_run_sequentially_under_a_low_memlock_limit() {
    assert_eq!(count_rounds(Phase::Survey, |host| host.memlock = Some(Memlock::Bytes(64 << 20))), 4);
}
