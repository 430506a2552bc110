use crate::base::units::{Bytes, Metric};
use crate::checks::testing::*;
use crate::model::{Finding, Severity};

/// The verdict, after the cluster's findings have been linked to it.
fn linked(cluster: Cluster, id: &'static str, devices: &[&str]) -> Finding {
    linked_for(cluster, id, devices, Some((Metric::Bandwidth, Bytes::mib(1))))
}

fn linked_for(
    cluster: Cluster,
    id: &'static str,
    devices: &[&str],
    figure: Option<(Metric, Bytes)>,
) -> Finding {
    let location = |name: &&str| {
        let (host, device) =
            name.split_once(':').map_or((*name, None), |(host, device)| (host, Some(device.into())));
        DeviceLocation::from_endpoint(&Endpoint { host: host.into(), device, ..Endpoint::default() })
    };
    let mut verdict =
        Fact::new(FindingId::named(id).unwrap(), Severity::Warning, devices.iter().map(location).collect());
    (verdict.metric, verdict.size) = figure.unzip();
    let found = [(verdict, Message::default())]
        .into_iter()
        .chain(crate::checks::check(&cluster.0, &Default::default()).findings);
    let mut findings: Vec<_> = found.map(|(fact, words)| Finding::new(fact, words)).collect();
    let explanations =
        super::explain(&cluster.0, &Vec::from_iter(findings.iter().map(|finding| &finding.fact)));
    crate::messages::causes::add(&mut findings, &explanations);
    findings.swap_remove(0)
}

fn narrow_slot(adapter: &mut Adapter) {
    adapter.pcie.current = Some(PcieLink { generation: 3, lanes: 4 });
}

#[test]
fn a_host_slowed_by_its_link_says_so_with_the_figures() {
    let cluster = infiniband(3).port(2, rate("14 Gb/sec (1X FDR)")).bandwidth(1, 2, 13.2);
    let verdict = linked(cluster, "slow-host", &["n2"]);
    assert_eq!(verdict.causes, ["link-width-degraded"]);
    assert_eq!(
        verdict.evidence,
        ["n2 (mlx4_0:1) peaks at 13.2 Gb/s because its link, 1X FDR, allows \
            13.6 Gb/s where like hosts have 54.5 Gb/s."]
    );
    assert!(verdict.fix.contains("ibportstate"));
}

#[test]
fn a_slot_explains_its_own_rail_only() {
    let cluster = || infiniband(3).rails(2).adapter(2, narrow_slot).bandwidth(1, 2, 26.0);
    let verdict = linked(cluster(), "slow-host", &["n2:mlx4_0:1"]);
    assert_eq!(verdict.causes, ["pcie-width-degraded"]);
    assert!(verdict.evidence[0].contains("PCIe link, Gen3 x4, allows 28.4 Gb/s"), "{verdict:?}");
    assert!(linked(cluster(), "slow-host", &["n2:mlx4_1:1"]).causes.is_empty());
}

#[test]
fn what_the_twins_have_too_is_no_cause() {
    assert!(linked(infiniband(3).adapters(narrow_slot), "slow-host", &["n2"]).causes.is_empty());
}

#[test]
fn without_a_cause_the_differences_are_listed() {
    let numa = |node| move |adapter: &mut Adapter| adapter.numa_node = Some(node);
    let verdict = linked(infiniband(3).adapters(numa(0)).adapter(2, numa(1)), "slow-host", &["n2"]);
    assert!(verdict.causes.is_empty());
    assert_eq!(verdict.evidence, ["n2 differs from healthy hosts of its kind: NUMA node 1 against 0."]);
    let alike = linked(infiniband(3), "slow-host", &["n2"]);
    assert_eq!(
        alike.evidence,
        ["n2 matches healthy hosts of its kind in firmware, link, MTU, PCIe, governor."]
    );
}

#[test]
fn odd_firmware_is_a_lead_when_nothing_firmer_is_known() {
    let odd = || infiniband(3).adapter(2, |adapter| adapter.firmware = Some("2.36.5150".into()));
    let verdict = linked(odd(), "slow-host", &["n2"]);
    assert_eq!(verdict.causes, ["firmware-skew"]);
    assert!(verdict.evidence[1].contains("not a proven cause"));
    assert_eq!(linked(odd().adapter(2, narrow_slot), "slow-host", &["n2"]).causes, ["pcie-width-degraded"]);
}

#[test]
fn one_bad_host_does_not_explain_its_class() {
    let cluster =
        infiniband(5).adapter(3, qlogic).adapter(4, qlogic).adapter(5, qlogic).adapter(5, narrow_slot);
    assert_eq!(linked(cluster, "slow-class", &["n3", "n4", "n5"]).causes, ["software-verbs-adapter"]);
}

#[test]
fn a_broken_host_points_to_what_blocks_it() {
    let cluster = infiniband(3).port(2, |port| port.pkeys = vec![0x8001]).adapter(2, narrow_slot);
    assert_eq!(linked(cluster, "host-broken", &["n2"]).causes, ["pkey-no-common-partition"]);
}

#[test]
fn a_slower_link_explains_large_messages_only() {
    let causes = |size| {
        let cluster = [3, 4].into_iter().fold(infiniband(4), |cluster, host| {
            cluster.adapter(host, qlogic).port(host, rate("40 Gb/sec (4X QDR)"))
        });
        linked_for(cluster, "slow-class", &["n3", "n4"], Some((Metric::Latency, size))).causes
    };
    assert_eq!(causes(Bytes(2)), ["software-verbs-adapter"]);
    assert_eq!(causes(Bytes::mib(1)), ["link-rate-mismatch", "software-verbs-adapter"]);
}

#[test]
fn what_an_adapter_always_was_explains_no_regression() {
    let cluster = || infiniband(4).adapter(3, qlogic).adapter(4, qlogic);
    assert_eq!(linked(cluster(), "regression", &["n2", "n3", "n4"]).causes, [""; 0]);
    let narrowed = cluster().adapter(2, narrow_slot);
    assert_eq!(linked(narrowed, "regression", &["n2", "n3", "n4"]).causes, ["pcie-width-degraded"]);
}

#[test]
fn a_host_short_of_rails_points_to_the_one_that_is_down() {
    let cluster = infiniband(4).rails(2).host(2, |host| down(&mut host.adapters[1].ports[0]));
    let verdict = linked_for(cluster, "below-target", &["n2"], None);
    assert_eq!((verdict.causes, verdict.evidence), (vec!["rail-missing"], vec![]));
}

#[test]
fn different_partitions_are_the_cause() {
    let cluster = [3, 4]
        .into_iter()
        .fold(infiniband(4), |cluster, host| cluster.port(host, |port| port.pkeys = vec![0x8001]));
    assert!(linked(cluster, "mix-broken", &["n1", "n2", "n3", "n4"]).fix.contains("partitions.conf"));
}

#[test]
fn a_narrow_slot_does_not_explain_a_port_that_is_far_below_what_it_allows() {
    let causes = |gbps| {
        let cluster = infiniband(3).adapter(2, narrow_slot).bandwidth(1, 2, gbps);
        linked_for(cluster, "slow-host", &["n2"], Some((Metric::Bandwidth, Bytes::mib(1)))).causes
    };
    assert_eq!((causes(26.0), causes(3.0)), (vec!["pcie-width-degraded"], vec![]));
}
