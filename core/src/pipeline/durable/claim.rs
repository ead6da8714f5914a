//! This process's claim on a suspended call, which it has taken in order to run it.
//!
//! Claiming a call uses up its approval. So if the resume is interrupted before the tool has done anything, the claim
//! is released, and the record goes back to the store as it was.

use std::sync::Arc;

use tokio::task::JoinHandle;

use super::Update;
use super::backend::{CallRecord, CallState};
use crate::outcome::Result;
use crate::pipeline::Pipeline;
use crate::runtime;
use crate::tool::ToolContext;

/// Dropping a claim releases it too, since a host may abandon a resume without waiting for its outcome.
pub(super) struct Claim {
    pipeline: Arc<Pipeline>,
    /// The record as it was while it waited. It is `None` once the claim has been kept or released.
    waiting: Option<Box<CallRecord>>,
    /// The resumed call, once it has started.
    pub(super) context: Option<ToolContext>,
}

impl Claim {
    /// Replaces the `waiting` record with the `running` one. Gives `None` if another process was quicker.
    pub(super) async fn take(
        pipeline: Arc<Pipeline>,
        waiting: CallRecord,
        running: CallRecord,
    ) -> Result<Option<Self>> {
        // The write cannot be called off, so it runs as a task. If nobody waits for that task any more, its result is
        // dropped, which releases the claim.
        let task = runtime::start()?.spawn(async move {
            if !pipeline.backend()?.swap(running).await? {
                return Ok(None);
            }
            Ok(Some(Self { pipeline, waiting: Some(waiting.into()), context: None }))
        });
        runtime::task_result(task.await)
    }

    /// Makes the claim final, because the call has its outcome.
    pub(super) fn keep(mut self) {
        self.waiting = None;
    }

    /// Puts the waiting record back, unless the tool has started. Says whether it did.
    pub(super) async fn release(&mut self) -> Result<bool> {
        let Some(write) = self.start_release() else { return Ok(false) };
        runtime::task_result(write.await)?;
        Ok(true)
    }

    fn start_release(&mut self) -> Option<JoinHandle<Result<()>>> {
        let waiting = self.waiting.take()?;
        if let Some(mut journal) = self.context.as_ref().and_then(ToolContext::journal) {
            // A durable tool that has not yet reached the step that it was resumed for has only repeated itself.
            if journal.has_started && journal.resumed_for.is_none() {
                return None;
            }
            // A function that ignores its cancellation runs on, and must not use the approval that is being put back.
            journal.decisions.clear();
        }
        let pipeline = self.pipeline.clone();
        Some(runtime::handle().spawn(async move {
            let restore = |record: &mut CallRecord| {
                if !matches!(record.state, CallState::Running { .. }) {
                    return Ok(Update::Skip(()));
                }
                *record = CallRecord { version: record.version, ..*waiting.clone() };
                Ok(Update::Write(()))
            };
            pipeline.update_record(&waiting.id, restore).await
        }))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.start_release();
    }
}
