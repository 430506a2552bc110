//! Hosts and pairs that could not be measured, for reasons that say nothing about the fabric.

use crate::analysis::{DraftFinding, Evidence};
use crate::base::groups::{if_any, sorted_groups};
use crate::model::{
    Absence, AbsentHost, Component, DeviceLocation, Fact, FindingId, RunIndex, Severity, Status,
};

pub(in crate::analysis) fn build_findings<'a>(index: &RunIndex<'a>) -> Vec<DraftFinding<'a>> {
    find_absent_hosts(&index.run.absent).chain(find_mismatch(index)).collect()
}

/// Groups absent hosts by `fix`, with one finding for each group.
fn find_absent_hosts(absent: &[AbsentHost]) -> impl Iterator<Item = DraftFinding<'_>> {
    fn get_fix<'a>(host: &&'a AbsentHost) -> Option<&'a String> {
        if let Absence::Unreachable { fix, .. } = &host.why { Some(fix) } else { None }
    }
    sorted_groups(absent, get_fix).map(|hosts| {
        let (id, severity) = match get_fix(&hosts[0]) {
            Some(_) => (FindingId::HostUnreachable, Severity::Error),
            None => (FindingId::HostBusy, Severity::Warning),
        };
        let locations = hosts.iter().map(|host| DeviceLocation::for_host(&host.name)).collect();
        DraftFinding::new(Fact::new(id, severity, locations), Evidence::Absent(hosts))
    })
}

/// A stock tool at the far end was started with other flags than fabscope's end expects.
fn find_mismatch<'a>(index: &RunIndex<'a>) -> Option<DraftFinding<'a>> {
    let samples = if_any(index.samples().filter(|sample| sample.row.status == Status::Mismatched).collect())?;
    let id = FindingId::PingpongMismatch;
    let fact =
        Fact::new(id, Severity::Error, index.get_locations(samples.iter().flat_map(|sample| sample.pair)));
    Some(DraftFinding::new(
        Fact { component: Some(Component::Setting(id)), ..fact },
        Evidence::Mismatch(samples[0].row),
    ))
}
