//! Where the buffers are.

use anyhow::bail;
use fabscope::model::{GpuChoice, Memory, TrafficSpec};

use crate::options::arguments::one_of;

#[derive(clap::Args)]
#[command(next_help_heading = "Traffic")]
pub struct MemoryArgs {
    /// Where the buffers are; with gpu, diagnose measures both [default: the baseline's, or host]
    #[arg(long, ignore_case = true, value_parser = one_of(Memory::ALL, Memory::name))]
    memory: Option<Memory>,

    /// The GPU on each host, by its number in nvidia-smi or its PCI address; implies --memory gpu
    ///
    /// The default is the GPU nearest to each adapter on PCIe.
    #[arg(long, value_name = "GPU")]
    gpu: Option<GpuChoice>,
}

impl MemoryArgs {
    /// `None` for host memory.
    pub fn gpu(&self) -> anyhow::Result<Option<GpuChoice>> {
        match (self.memory, &self.gpu) {
            (Some(Memory::Host), Some(_)) => bail!("--gpu is for GPU memory; leave out --memory host"),
            (Some(Memory::Gpu), None) => Ok(Some(GpuChoice::Nearest)),
            (_, gpu) => Ok(gpu.clone()),
        }
    }

    /// Whether `--memory host` was given.
    pub fn is_host_only(&self) -> bool {
        self.memory == Some(Memory::Host)
    }

    pub fn applied_to(&self, kind: TrafficSpec) -> anyhow::Result<TrafficSpec> {
        Ok(TrafficSpec { memory: if self.gpu()?.is_some() { Memory::Gpu } else { Memory::Host }, ..kind })
    }
}
