//! Which findings fail each endpoint.

use std::collections::HashMap;

use itertools::Itertools;

use super::link_rate;
use super::speed::targets::EndpointGrade;
use crate::base::groups::if_any;
use crate::model::{DeviceLocation, Fact, Finding, FindingId, Run};

pub(crate) struct Standing<'a> {
    pub graded: EndpointGrade,
    pub failed_by: Vec<&'a Finding>,
}

/// A path or a mix fails none of its ends. What is wrong with every host of a class, or of all, fails them all.
fn fails_its_locations(fact: &Fact) -> bool {
    use FindingId::*;
    let of_all = matches!(
        fact.id,
        SlowFabric
            | SlowGroup
            | SlowHost
            | SlowGpuPath
            | GpudirectUnavailable
            | HostBroken
            | ClassBroken
            | DataCorruption
            | NoSubnetManager
            | HostBusy
    );
    let of_all = of_all || (fact.id == IntermittentSlowdown && fact.pairs.is_empty());
    fact.is_serious() && (of_all || fact.blames_its_locations())
}

/// Every endpoint that was measured, or else is in the inventory, and the ports that are at fault and were not.
pub(crate) fn standings<'a>(
    run: &Run,
    grades: &[EndpointGrade],
    findings: &'a [Finding],
) -> Vec<Standing<'a>> {
    let failing = findings.iter().filter(|finding| fails_its_locations(&finding.fact));
    let failing = failing
        .flat_map(|it| it.fact.locations.iter().map(move |location| (&location.host, (location, it))))
        .into_group_map();
    let hosts: HashMap<_, _> = run.hosts.iter().map(|host| (&host.name, host)).collect();
    let of_host = |alike: &[EndpointGrade]| {
        let name = &alike[0].location.host;
        let mut all = alike.to_vec();
        if let ([whole], Some(host)) = (alike, hosts.get(name))
            && whole.location.adapter.is_none()
        {
            let ports = link_rate::list_rails(host, None)
                .map(|(card, port)| DeviceLocation::from_endpoint(&host.build_endpoint(card, port)));
            all = if_any(ports.map(|location| EndpointGrade { location, ..whole.clone() }).collect())
                .unwrap_or(all);
        }
        let faults = failing.get(name).map_or(&[][..], Vec::as_slice);
        for &(location, _) in faults {
            if !all.iter().any(|graded| graded.location.overlaps(location)) {
                all.push(EndpointGrade {
                    location: location.clone(),
                    bandwidth: None,
                    latency: None,
                    misses: Vec::new(),
                });
            }
        }
        let standing = |graded: EndpointGrade| {
            let failed_by =
                faults.iter().filter(|(location, _)| location.overlaps(&graded.location)).map(|it| it.1);
            Standing { failed_by: failed_by.unique_by(|finding| finding.id).collect(), graded }
        };
        all.into_iter().sorted_by(|a, b| a.location.cmp(&b.location)).map(standing).collect_vec()
    };
    grades.chunk_by(|a, b| a.location.host == b.location.host).flat_map(of_host).collect()
}
