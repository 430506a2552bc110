//! Measures in the service level and the traffic class that jobs use, since each has its own queues and flow control.

use super::site::Site;
use crate::model::{Run, Tuning};

/// Fills in what the user has not set, and notes that in `run`.
pub(super) fn apply_job_settings(tuning: &mut Tuning, run: &mut Run, sites: &[Site]) {
    // rdma_cm chooses the service level, and one InfiniBand subnet has no traffic classes.
    let level = run.find_job_service_level().filter(|_| !tuning.cm);
    let class = run.find_job_traffic_class().filter(|_| sites.iter().any(Site::speaks_roce));
    for (setting, job_setting, name) in [
        (&mut tuning.service_level, level, "service level"),
        (&mut tuning.traffic_class, class, "traffic class"),
    ] {
        if let (None, Some((variable, value))) = (*setting, job_setting) {
            *setting = Some(value);
            run.about.notes.push(format!("Measured in {name} {value}, which {variable} sets for jobs."));
        }
    }
}
