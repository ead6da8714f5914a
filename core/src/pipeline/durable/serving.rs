//! What an MCP server needs in order to look after suspended calls, since its clients cannot resume them.

use super::backend::{CallRecord, CallState};
use super::{Update, call_id_in, not_in_store, now};
use crate::outcome::{Outcome, Pending, PendingKind, Result, error};
use crate::pipeline::Pipeline;
use crate::tool::{Caller, Wait};

/// How a call in the store is doing.
pub(crate) struct PendingStatus {
    pub(crate) tool: String,
    pub(crate) created_at: f64,
    /// Some process has resumed it, and is still alive.
    pub(crate) is_running: bool,
}

impl Pipeline {
    /// Whether a call to this kit can be suspended at all.
    pub(crate) fn may_suspend_calls(&self) -> bool {
        self.has_approver() || !self.registry.names_where(|spec| spec.durable).is_empty()
    }

    /// The status of one of the caller's calls in the store.
    pub(crate) async fn pending_status(&self, caller: &Caller, id: &str) -> Result<PendingStatus> {
        let record = self.backend()?.call(id.into()).await?;
        let record = record.filter(|record| self.belongs_to(record, caller)).ok_or_else(|| not_in_store(id))?;
        Ok(PendingStatus { is_running: record.is_running(), tool: record.tool, created_at: record.created_at })
    }

    /// Says what a call is waiting for, to a person who watches it.
    pub(crate) async fn describe_pending(&self, caller: &Caller, pending: &Pending) -> String {
        if pending.kind != PendingKind::Task {
            return format!("Waiting for approval: {}", pending.id);
        }
        let task = self.task(caller, &pending.id).await.ok();
        let progress = task.and_then(|task| task.progress).unwrap_or_default();
        match progress["message"].as_str() {
            Some(message) => format!("Waiting for {}: {message}", pending.message),
            None => format!("Waiting for {}", pending.message),
        }
    }

    /// Cancels a call that waits, and its task if no other call shares that. One that is running or has ended stays.
    pub(crate) async fn cancel_pending(&self, caller: &Caller, id: &str) -> Result<()> {
        let cancel = |record: &mut CallRecord| {
            if !self.belongs_to(record, caller) {
                return Err(not_in_store(id));
            }
            let CallState::Waiting { wait } = record.state.clone() else { return Ok(Update::Skip(None)) };
            record.approvals.extend(record.approval().cloned());
            let outcome = Outcome::failure(error!(Cancelled, "the call was cancelled while it waited."));
            record.state = CallState::Done { outcome: outcome.into(), at: now() };
            Ok(Update::Write(Some(wait)))
        };
        if let Some(Wait::Task { id: task }) = self.update_record(id, cancel).await?
            && call_id_in(&task).as_deref() == Some(id)
        {
            self.backend()?.cancel(task).await?;
        }
        Ok(())
    }

    fn belongs_to(&self, record: &CallRecord, caller: &Caller) -> bool {
        record.kit == self.config.full_name() && record.caller.owner() == caller.owner()
    }
}
