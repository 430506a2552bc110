//! The timed loops. None allocates, locks or calls the kernel while its clock runs and traffic flows.

mod exchange;
mod round_trip;
mod stream;

use std::time::Duration;

pub(crate) use exchange::time_exchanges;
pub use round_trip::external_peer::PeerResult;
pub(crate) use round_trip::external_peer::run_with_external_peer;
pub(crate) use round_trip::time_round_trips;
pub(crate) use stream::{time_first_messages, time_stream};

use crate::failure::{FailureKind, Result};
use crate::queues::Queues;
use crate::spec::{Budget, Kernel, Spec};
use crate::{Control, Operation, Transport};

/// Long enough to fault pages in, fill the adapter's caches and let the target start.
const WARM_UP: Budget = Budget::Duration(Duration::from_millis(1));
/// The only timeout of a target of one-sided traffic, which gets no completions.
const MAX_RUN_DURATION: Duration = Duration::from_hours(24);
/// The target times out later than the source, whose error is more specific.
const TARGET_TIMEOUT_FACTOR: u32 = 4;

/// Returns whether the target polls. Otherwise its adapter does all the work, and the thread sleeps.
pub(crate) fn polls_while_serving(spec: &Spec) -> bool {
    let replies = matches!(spec.kernel, Kernel::Pingpong | Kernel::Latency) && !spec.operation.is_fetch();
    replies || spec.operation == Operation::Send || spec.transport != Transport::Rc
}

pub(crate) fn serve(queues: &mut Queues, size: u32, control: &Control) -> Result<u64> {
    let (kernel, operation) = (queues.spec.kernel, queues.spec.operation);
    let is_round_trip = matches!(kernel, Kernel::Pingpong | Kernel::Latency);
    if is_round_trip && !operation.is_fetch() {
        round_trip::serve_round_trips(queues, size, control)?;
    } else if polls_while_serving(&queues.spec) {
        stream::receive_stream(queues, control)?;
    } else {
        control.sleep_until_stopped(MAX_RUN_DURATION)?;
    }
    // A stream's messages overwrite each other, so only the last one at the start of the slot is verified.
    if !is_round_trip && !operation.is_fetch() && queues.spec.transport == Transport::Rc {
        queues.verify(0, size as usize)?;
    }
    Ok(std::mem::take(&mut queues.received))
}

/// Calls `step` until it fails. `FailureKind::Stopped` is the normal exit.
fn repeat_until_stopped(mut step: impl FnMut() -> Result<()>) -> Result<()> {
    loop {
        if let Err(failure) = step() {
            return if failure.kind == FailureKind::Stopped { Ok(()) } else { Err(failure) };
        }
    }
}
