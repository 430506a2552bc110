//! Host lists as Slurm and pdsh write them: `n[01-03,07],login1`.

pub(crate) mod expand;
mod fold;
#[cfg(test)]
mod tests;

pub use expand::{HostListError, expand};
pub use fold::fold;
