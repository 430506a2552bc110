//! Which GPU each adapter uses, and whether it can reach that GPU's memory. That is tried once, before any traffic.

use fabscope_kernels::{GpuFailure, GpuRequirement};
use itertools::Itertools;

use super::agree::Refusal;
use super::plan::Plan;
use super::session::Work;
use super::site::Site;
use super::{Depth, SurveyError};
use crate::base::prose::{counted, listed};
use crate::cluster::{Backend, GpuUse};
use crate::model::{
    Adapter, Gpu, GpuChoice, GpuTrial, Host, Memory, Operation, Status, SurveyConfig, Test, TrafficSpec,
};

impl GpuChoice {
    /// The error is what the host has instead, to follow its name.
    fn pick<'a>(&self, host: &'a Host, adapter: &Adapter) -> Result<&'a Gpu, String> {
        let found = match self {
            Self::Nearest => host.find_nearest_gpu(adapter),
            Self::Number(number) => host.nvidia_gpus().nth(*number),
            Self::Address(address) => host.nvidia_gpus().find(|gpu| gpu.pci_address == *address),
        };
        let makers = || host.system.gpus.iter().map(|gpu| gpu.maker.clone()).unique().collect_vec();
        found.ok_or_else(|| match host.nvidia_gpus().count() {
            0 if host.system.gpus.is_empty() => "no GPU is on its PCI bus".to_owned(),
            0 => format!("its GPUs are from {}, and fabscope can use only NVIDIA's", listed(&makers())),
            count => format!("it has {}, and no GPU {self}", counted(count, "NVIDIA GPU")),
        })
    }
}

impl SurveyConfig {
    /// `--thorough` includes GPU memory if two of the `hosts`, or the only one, have a GPU.
    pub(crate) fn add_optional_gpu(&mut self, work: &Work, hosts: &[Host]) {
        let gpu_host_count = hosts.iter().filter(|host| host.nvidia_gpus().next().is_some()).count();
        let is_thorough = matches!(work, Work::Diagnose(Depth::Thorough, _));
        if is_thorough
            && self.gpu.is_none()
            && !self.host_memory_only
            && gpu_host_count >= hosts.len().clamp(1, 2)
        {
            (self.gpu, self.is_gpu_optional) = (Some(GpuChoice::Nearest), true);
        }
    }
}

impl Plan<'_> {
    /// GPUs that were not asked for are no fault where a host has none, or where no host can use them. Returns a note for
    /// the second case.
    pub(super) fn discard_unusable_gpus(&mut self, hosts: &mut [Host]) -> Option<String> {
        if !self.options.is_gpu_optional {
            return None;
        }
        let outcomes =
            || self.sites.iter().filter_map(|site| Some(&site.adapter.gpu_trial.as_ref()?.outcome));
        let is_any_usable = outcomes().any(Result::is_ok);
        let failures = outcomes().filter_map(|outcome| outcome.as_ref().err());
        let failure = failures.min_by_key(|failure| failure.unmet_requirement == GpuRequirement::Gpu);
        let note = failure.filter(|_| !is_any_usable).map(|failure| {
            format!(
                "GPU memory was not tested, since no host can use it: {}. --memory gpu gives the fix.",
                failure.reason.trim_end_matches('.')
            )
        });
        for adapter in hosts.iter_mut().flat_map(|host| &mut host.adapters) {
            adapter.gpu_trial.take_if(|trial| !is_any_usable || trial.gpu.is_none());
        }
        self.options.gpu.take_if(|_| !is_any_usable);
        note
    }

    /// `None` if the work needs no GPU.
    fn gpu_for(&self, work: &Work) -> Option<GpuChoice> {
        let is_on_gpu = work.measurement().is_some_and(|it| it.spec.memory == Memory::Gpu);
        self.options.gpu.clone().or(is_on_gpu.then_some(GpuChoice::Nearest))
    }

    /// Refuses work on GPUs that no host could do.
    pub(super) fn check_gpus(&self, work: &Work, hosts: &[Host]) -> Result<(), SurveyError> {
        let Some(choice) = self.gpu_for(work) else { return Ok(()) };
        if let Some(reason) = work.measurement().and_then(|it| unfit_for_gpus(it.spec)) {
            return Err(SurveyError(reason.to_owned()));
        }
        let lack = |site: &Site| {
            Some((site.name().to_owned(), choice.pick(&hosts[site.host], &site.adapter).err()?))
        };
        let Some((host, reason)) =
            self.sites.iter().map(lack).collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().next())
        else {
            return Ok(());
        };
        let instead = if choice == GpuChoice::Nearest { "Use --memory host" } else { "Choose another --gpu" };
        Err(SurveyError(format!("no host has a GPU to measure. For {host}, {reason}. {instead}.")))
    }

    /// Notes the outcome with each adapter, here and in the inventory.
    pub(super) fn try_gpus(&mut self, work: &Work, hosts: &mut [Host], cluster: &dyn Backend) {
        let Some(choice) = self.gpu_for(work) else { return };
        let address =
            |site: &Site| choice.pick(&hosts[site.host], &site.adapter).map(|gpu| gpu.pci_address.clone());
        let gpus = self.sites.iter().map(address).collect_vec();
        let uses = self.sites.iter().zip(&gpus).filter_map(|(site, gpu)| {
            Some(GpuUse { host: site.name(), device: &site.adapter.name, gpu: gpu.as_ref().ok()? })
        });
        let mut outcomes = cluster.try_gpus(&uses.collect_vec()).into_iter();
        for (site, gpu) in self.sites.iter_mut().zip(gpus) {
            let outcome = match &gpu {
                Ok(_) => outcomes.next().flatten(),
                Err(reason) => Some(Err(GpuFailure::new(GpuRequirement::Gpu, reason))),
            };
            // This is surer than what the kernel's modules suggest.
            if let Some(Ok(_) | Err(GpuFailure { unmet_requirement: GpuRequirement::Registration, .. })) =
                outcome
            {
                hosts[site.host].system.gpudirect = Some(matches!(outcome, Some(Ok(_))));
            }
            site.adapter.gpu_trial = outcome.map(|outcome| GpuTrial { gpu: gpu.ok(), outcome });
            for adapter in hosts[site.host].adapters.iter_mut().filter(|it| it.name == site.adapter.name) {
                adapter.gpu_trial = site.adapter.gpu_trial.clone();
            }
        }
    }
}

fn unfit_for_gpus(spec: TrafficSpec) -> Option<&'static str> {
    match spec.test {
        Test::Latency if spec.operation == Some(Operation::Write) => Some(
            "write latency is measured by watching the buffer, and the CPU cannot watch a GPU's; use --op send or --op read",
        ),
        Test::Pingpong | Test::Latency | Test::Bw => None,
        _ => Some("only pingpong, latency and bw run on GPU memory"),
    }
}

impl Site {
    /// The PCI address of the GPU that has its buffers, if the traffic has them on one.
    pub fn gpu_for(&self, spec: TrafficSpec) -> Result<Option<&str>, Refusal> {
        let name = self.name();
        match &self.adapter.gpu_trial {
            _ if spec.memory == Memory::Host => Ok(None),
            Some(GpuTrial { gpu, outcome: Ok(_) }) => Ok(gpu.as_deref()),
            Some(GpuTrial { outcome: Err(failure), .. }) => {
                Err(Refusal { status: Status::Unsupported, reason: format!("at {name}, {}", failure.reason) })
            }
            None => Err(Refusal { status: Status::Unreachable, reason: format!("{name} was lost") }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_any_tool_writes_it() {
        for text in ["0000:3b:00.0", "00000000:3B:00.0", "3b:00.0"] {
            assert_eq!(text.parse(), Ok(GpuChoice::Address("0000:3b:00.0".to_owned())));
        }
        assert_eq!("7".parse(), Ok(GpuChoice::Number(7)));
        for text in ["", "-1", "0,1", "3b:00", "0:3b:00", "0:0:3b:00.0", "GPU-1f"] {
            assert!(text.parse::<GpuChoice>().is_err(), "{text}");
        }
    }
}
