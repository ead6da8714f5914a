//! Calls that outlive their process.
//!
//! A call that must wait for a person or a task is put aside as a record, and its outcome is `pending`.
//! Resuming it takes the record in one atomic step, and runs the whole pipeline again under the same call
//! id. What was decided earlier is replayed from the call's journal. A call that cannot be put aside, such
//! as a nested one, waits where it is and watches the store.

mod approvals;
mod backend;
#[cfg(feature = "mcp")]
mod oversight;
mod resume;
mod taken;
mod tasks;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

#[cfg(feature = "store")]
pub(crate) use backend::{Attempt, CallRecord, Task, TaskRecord, Worker};
pub(crate) use backend::{Backend, TaskStatus};
use backend::{CallRecord as Record, CallState};
use futures_lite::future::or;
#[cfg(feature = "mcp")]
pub(crate) use oversight::PendingStatus;
use resume::call_of;
pub(super) use taken::{is_interruption, note_start};

use super::Pipeline;
use crate::os::lock;
use crate::outcome::{Outcome, Pending, PendingKind, Result, ToolError, error};
use crate::runtime;
use crate::text::clip;
use crate::tool::{ToolContext, Wait};

/// Seconds since 1970.
pub(crate) fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0.0, |time| time.as_millis() as f64 / 1000.0)
}

impl Pipeline {
    pub(crate) fn backend(&self) -> Result<&Arc<dyn Backend>> {
        self.backend.as_ref().map_err(Clone::clone)
    }

    /// Reads a call's record, lets `change` change it, and writes it unless someone else was quicker.
    /// `change` gives its result, and whether there is anything to write.
    async fn update<T>(&self, id: &str, mut change: impl FnMut(&mut Record) -> Result<(T, bool)>) -> Result<T> {
        let backend = self.backend()?;
        loop {
            let mut record = backend.call(id.into()).await?.ok_or_else(|| missing(id))?;
            let (result, is_changed) = change(&mut record)?;
            record.version += 1;
            if !is_changed || backend.swap(record).await? {
                return Ok(result);
            }
        }
    }

    /// Stores a call that has stopped to wait. What its tool did after being told to stop does not count.
    pub(super) async fn suspend(&self, context: &ToolContext, tool: &str) -> Option<Result<Outcome>> {
        let (record, is_astray) = {
            let journal = &mut *lock(context.journal().get()?);
            let (state, decisions) =
                (CallState::Waiting { wait: journal.wait.take()? }, std::mem::take(&mut journal.decisions));
            let (arguments, after) = (journal.arguments.take(), journal.after.take());
            let record = Record { arguments, decisions, after, ..self.record(context, tool, state) };
            // From here on the stored record is replaced, so the one that was resumed must not come back.
            journal.has_started = true;
            (record, journal.expected.take().is_some())
        };
        let stored = async {
            if is_astray {
                return Err(error!(
                    Conflict,
                    "`{tool}` took other steps when it was resumed. A durable tool must ask and defer the same things each time it runs."
                ));
            }
            self.refuse_secrets(context, &serde_json::json!([record.arguments, record.decisions]))?;
            let outcome = record.pending();
            if !self.backend()?.swap(record.clone()).await? {
                let again = |old: &mut Record| {
                    *old = Record {
                        version: old.version,
                        created_at: old.created_at,
                        approvals: std::mem::take(&mut old.approvals),
                        caller: old.caller.clone(),
                        ..record.clone()
                    };
                    Ok(((), true))
                };
                self.update(&record.id, again).await?;
            }
            Ok(outcome)
        };
        Some(stored.await)
    }

    fn record(&self, context: &ToolContext, tool: &str, state: CallState) -> Record {
        let (id, kit, caller) = (context.call_id(), self.keys.full_name(), context.caller().clone());
        let (arguments, decisions, approvals, after) = Default::default();
        Record {
            id,
            version: 1,
            created_at: now(),
            kit,
            tool: tool.into(),
            arguments,
            caller,
            decisions,
            approvals,
            after,
            state,
        }
    }

    /// Masking one would change what runs later.
    fn refuse_secrets(&self, context: &ToolContext, arguments: &serde_json::Value) -> Result<()> {
        let mut masked = arguments.clone();
        self.secrets.scrub_value(context, &mut masked);
        if masked != *arguments {
            return Err(error!(
                Denied,
                "the arguments hold a credential, which is never stored. Pass its name, and resolve it later."
            ));
        }
        Ok(())
    }

    fn lease(&self) -> f64 {
        self.keys.tasks.lease.as_f64()
    }
}

impl Record {
    fn pending(&self) -> Outcome {
        let (id, kind, message) = match &self.state {
            CallState::Waiting { wait: Wait::Task { id } } => {
                // A task with an idempotency key may be many calls', so its id does not lead back to this one.
                let own = if call_of(id).as_ref() == Some(&self.id) { id } else { &self.id };
                (own, PendingKind::Task, format!("the task {id}"))
            }
            _ => match self.approval() {
                Some(approval) => (&approval.id, PendingKind::Approval, approval.message.clone()),
                None => (&self.id, PendingKind::Call, "an earlier call of the same message".into()),
            },
        };
        let text = match kind {
            PendingKind::Approval => {
                format!("Pending: `{}` waits for a person's approval ({id}). Do not call it again.", self.tool)
            }
            _ => format!("Pending: `{}` waits for {message}. Do not call it again.", self.tool),
        };
        Outcome::pending(text, Pending { id: id.clone(), kind, message })
    }
}

/// Notes what a durable call stops for, and gives the error that unwinds it.
pub(super) fn stop_for(context: &ToolContext, wait: Wait) -> ToolError {
    lock(context.journal().get_or_init(Default::default)).wait.get_or_insert(wait);
    ToolError::suspension()
}

fn missing(id: &str) -> ToolError {
    error!(
        NotFound,
        "the store has nothing called `{}` for this caller. What has ended is kept for `tasks.retention`.",
        clip(id, 100)
    )
}

/// The pauses between looks at the store: short at first, since much ends soon.
struct Pace(Duration);

impl Pace {
    fn new() -> Self {
        Self(Duration::from_millis(2))
    }

    async fn pause(&mut self, context: &ToolContext) -> Result<()> {
        // Without the runtime's timers, the pause would never end.
        runtime::start()?;
        self.0 = (self.0 * 3 / 2).min(Duration::from_millis(200));
        let slept = async {
            runtime::sleep_until(Some(Instant::now() + self.0)).await;
            context.check()
        };
        or(async { Err(context.cancelled().await) }, slept).await
    }
}
