//! Calls that outlive their process.
//!
//! A call that must wait for a person or a task is suspended: it is stored as a record, and its outcome is `pending`.
//! Resuming it claims the record in one atomic step, and runs the whole pipeline again under the same call
//! id. What was decided earlier is replayed from the call's journal. A call that cannot be suspended, such
//! as a nested one, waits where it is and polls the store.

mod approvals;
mod backend;
mod claim;
mod framework;
mod resume;
#[cfg(feature = "mcp")]
mod serving;
mod suspend;
mod tasks;
mod worker;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

#[cfg(feature = "store")]
pub(crate) use backend::{Attempt, Task, TaskRecord, Worker};
pub(crate) use backend::{Backend, CallRecord, TaskStatus};
pub(crate) use framework::{FrameworkCall, FrameworkDecision, Stored};
#[cfg(feature = "mcp")]
pub(crate) use serving::PendingStatus;
pub(super) use suspend::{is_suspending, prepare_to_suspend, set_started, stop_for, wait_for_earlier_call};

use super::Pipeline;
use crate::outcome::{Result, ToolError, error};
use crate::runtime;
use crate::text::clip;
use crate::tool::{Caller, ToolContext};

/// Seconds since 1970.
pub(crate) fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0.0, |time| time.as_millis() as f64 / 1000.0)
}

/// What a function that has looked at a record tells [`Pipeline::update_record`], each with the function's result.
enum Update<T> {
    Write(T),
    Skip(T),
}

impl Pipeline {
    pub(crate) fn backend(&self) -> Result<&Arc<dyn Backend>> {
        self.backend.as_ref().map_err(Clone::clone)
    }

    /// Reads a call's record, lets `change` change it, and writes it. If another writer was quicker, it starts again.
    async fn update_record<T>(
        &self,
        id: &str,
        mut change: impl FnMut(&mut CallRecord) -> Result<Update<T>>,
    ) -> Result<T> {
        let backend = self.backend()?;
        loop {
            let mut record = backend.call(id.into()).await?.ok_or_else(|| not_in_store(id))?;
            match change(&mut record)? {
                Update::Skip(result) => return Ok(result),
                Update::Write(result) => {
                    record.version += 1;
                    if backend.swap(record).await? {
                        return Ok(result);
                    }
                }
            }
        }
    }

    /// For how many seconds a process counts as alive after it has last written to a record.
    fn lease(&self) -> f64 {
        self.config.tasks.lease.as_f64()
    }
}

/// The id of the call that made an approval or a task, read from that one's id. A call's own id gives itself.
fn call_id_in(id: &str) -> Option<String> {
    let number = id.split('_').nth(1).filter(|number| number.len() == 32)?;
    Some(format!("call_{number}"))
}

/// Whether `caller` may see and act on what `owner` has in the store. The host may for everyone, and any other caller
/// only for itself. One with no identity is known by its principal.
fn may_manage(caller: &Caller, owner: &Caller) -> bool {
    if caller.is_host() {
        return true;
    }
    let has_identity = caller.user_id.is_some() || caller.session_id.is_some();
    if has_identity { caller.covers(owner) } else { caller == owner }
}

fn not_in_store(id: &str) -> ToolError {
    error!(
        NotFound,
        "the store has nothing called `{}` for this caller. What has ended is kept for `tasks.retention`.",
        clip(id, 100)
    )
}

/// The pauses between polls of the store. They are short at first, since most waits end soon.
struct Backoff(Duration);

impl Backoff {
    const LONGEST: Duration = Duration::from_millis(200);

    fn new() -> Self {
        Self(Duration::from_millis(2))
    }

    /// Sleeps, and fails if the call is cancelled or passes its deadline meanwhile.
    async fn sleep(&mut self, context: &ToolContext) -> Result<()> {
        // Without the runtime's timers, the pause would never end.
        runtime::start()?;
        self.0 = (self.0 * 3 / 2).min(Self::LONGEST);
        let slept = async {
            runtime::sleep_until(Some(Instant::now() + self.0)).await;
            context.check()
        };
        context.until_cancelled(slept).await
    }
}
