//! The finding id for each type of component and each symptom.

use super::Subject;
use crate::analysis::failures::FailureMode;
use crate::analysis::localization::channel::Source;
use crate::analysis::localization::problem::Problem;
use crate::model::{Component, FindingId};

pub(super) fn select_finding_id(problem: &Problem, subject: &Subject) -> FindingId {
    use Component::*;
    let (effect, layout) = (subject.effects[0], problem.layout);
    let is_hashed = effect.is_partial
        && effect.iter_support(problem).any(|observation| observation.sampling.flow_label.is_some());
    let has_members = || !layout.get_members(&subject.component).is_empty();
    let has_cables = |switches: &[usize]| {
        !effect.is_partial && switches.iter().any(|&switch| !layout.get_switch_links(switch).is_empty())
    };
    match (problem.channels[effect.channel].source, &subject.component) {
        (Source::Failure(FailureMode::Corruption) | Source::GpuFailure(FailureMode::Corruption), _) => {
            FindingId::DataCorruption
        }
        (Source::GpuFailure(_), _) => FindingId::GpudirectUnavailable,
        (Source::Failure(FailureMode::Hang), _) => FindingId::HangAtLargeSize,
        (Source::Failure(FailureMode::BlackHole), _) => FindingId::PathMtuBlackHole,
        (Source::GpuSpeed, _) => FindingId::SlowGpuPath,
        (Source::Incast, _) => FindingId::PoorIncast,
        (Source::Bisection, _) => FindingId::PoorBisection,
        (Source::LeafRate, _) if problem.channels[effect.channel].loads_whole_rail() => {
            FindingId::PoorBisection
        }
        (Source::TimeWindow | Source::TimeWindowFailure, _) => FindingId::IntermittentSlowdown,
        (_, Uplinks(_)) if is_hashed => FindingId::UnequalRoutes,
        (source @ (Source::Failure(_) | Source::LoadFailure(_) | Source::UplinkLoss), component) => {
            match component {
                Endpoint(_) | Host(_) | GpuPath(_) | HostGroup(_) => FindingId::HostBroken,
                Class(_) => FindingId::ClassBroken,
                Fabric
                    if layout.class_names.len() == 1
                        && matches!(source, Source::Failure(FailureMode::Broken(_))) =>
                {
                    FindingId::ClassBroken
                }
                ClassPair(_) => FindingId::MixBroken,
                Links(_) => FindingId::CableBroken,
                Switch(_) if !has_members() => FindingId::CableBroken,
                Uplinks(switches) if has_cables(switches) => FindingId::CableBroken,
                _ => FindingId::PathBroken,
            }
        }
        (Source::PairSpeed | Source::Exchange | Source::UplinkRate | Source::LeafRate, component) => {
            match component {
                Endpoint(_) | Host(_) | GpuPath(_) => FindingId::SlowHost,
                Switch(_) if !has_members() => FindingId::SlowCable,
                HostGroup(_) | Rail(_) | Switch(_) => FindingId::SlowGroup,
                Class(_) => FindingId::SlowClass,
                Fabric => FindingId::SlowFabric,
                Links(_) => FindingId::SlowCable,
                Uplinks(_) if effect.is_partial => FindingId::SlowPairs,
                Uplinks(_) | Partition(_) | ClassPair(_) | Path(_) => FindingId::SlowPath,
                Paths | Setting(_) => FindingId::SlowPairs,
            }
        }
    }
}
