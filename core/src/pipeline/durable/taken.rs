//! A waiting call that this process has taken in order to run it.
//!
//! Taking it uses up its approval. So if the resume is interrupted before the tool has done anything, the record
//! goes back to the store as it was.

use std::sync::Arc;

use super::backend::{CallRecord, CallState};
use crate::os::lock;
use crate::outcome::{ErrorCode, Result, ToolError};
use crate::pipeline::Pipeline;
use crate::runtime;
use crate::tool::ToolContext;

/// Dropping it hands the call back too, since a host may abandon a resume without waiting for its outcome.
pub(super) struct Taken {
    pipeline: Arc<Pipeline>,
    /// The record as it was while it waited. It is `None` once it has been kept or handed back.
    waiting: Option<Box<CallRecord>>,
    /// The run, once there is one.
    context: Option<ToolContext>,
}

impl Taken {
    /// Replaces the `waiting` record with the `running` one. Gives `None` if another process was quicker.
    pub(super) async fn take(
        pipeline: Arc<Pipeline>,
        waiting: CallRecord,
        running: CallRecord,
    ) -> Result<Option<Self>> {
        // The write cannot be called off. As a task, it drops its result if nobody waits for that any more.
        let taking = runtime::start()?.spawn(async move {
            let is_ours = pipeline.backend()?.swap(running).await?;
            Ok(is_ours.then(|| Self { pipeline, waiting: Some(waiting.into()), context: None }))
        });
        runtime::joined(taking.await)
    }

    pub(super) fn watch(&mut self, context: ToolContext) {
        self.context = Some(context);
    }

    /// The call has its outcome, and never goes back.
    pub(super) fn keep(mut self) {
        self.waiting = None;
    }

    /// Says whether the call went back, which it does not once its tool has started.
    pub(super) async fn hand_back(&mut self) -> Result<bool> {
        match self.start_handing_back() {
            Some(writing) => runtime::joined(writing.await).map(|()| true),
            None => Ok(false),
        }
    }

    fn start_handing_back(&mut self) -> Option<tokio::task::JoinHandle<Result<()>>> {
        let waiting = self.waiting.take()?;
        if let Some(journal) = self.context.as_ref().and_then(|context| context.journal().get()) {
            let mut journal = lock(journal);
            // A durable tool may run again from its top, until it has reached the step that it was resumed for.
            if journal.has_started && journal.expected.is_none() {
                return None;
            }
            // A function that ignores its cancellation runs on, and must not find the approval there as well.
            journal.decisions.clear();
        }
        let pipeline = self.pipeline.clone();
        Some(runtime::handle().spawn(async move {
            let restore = |record: &mut CallRecord| {
                let is_running = matches!(record.state, CallState::Running { .. });
                *record = CallRecord { version: record.version, ..*waiting.clone() };
                Ok(((), is_running))
            };
            pipeline.update(&waiting.id, restore).await
        }))
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.start_handing_back();
    }
}

/// Whether the call was stopped from outside, and did not fail by itself.
pub(in crate::pipeline) fn is_interruption(error: &ToolError) -> bool {
    matches!(error.code(), ErrorCode::Cancelled | ErrorCode::Timeout)
}

/// Notes whether a call's tool may have had an effect.
pub(in crate::pipeline) fn note_start(context: &ToolContext, has_started: bool) {
    if let Some(journal) = context.journal().get() {
        lock(journal).has_started = has_started;
    }
}
