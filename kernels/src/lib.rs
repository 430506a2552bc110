//! A thin safe layer over RDMA verbs, and the timed loops that run on it.
//!
//! Each endpoint opens a [`Connection`] from a [`Spec`], and the endpoints exchange their [`ConnectionInfo`] out of
//! band. The source then drives traffic while the target serves it.

mod clock;
mod connection;
mod control;
mod cpu_usage;
mod describe;
mod devices;
mod ethtool;
mod explain;
mod failure;
mod gpu;
mod layout;
mod loops;
mod queues;
mod spec;
mod statistics;
mod traffic;
mod verbs;

pub use connection::Connection;
pub use control::Control;
pub use cpu_usage::CpuUsage;
pub use describe::{Capabilities, DeviceLimits, DeviceReport, PortReport, can_register, describe_devices};
pub use devices::Devices;
pub use ethtool::read_interface_statistics;
pub use failure::{Failure, FailureKind, MismatchSymptom};
pub use gpu::{GpuFailure, GpuRequirement, Registration};
pub use loops::PeerResult;
pub use spec::{Address, Budget, ConnectionInfo, Kernel, Link, Role, Spec, Workload};
pub use statistics::{Latencies, Statistics, StepTimes};
pub use traffic::{Operation, Transport};
