//! What a server needs in order to stand in for a caller who cannot resume a call by itself.

use super::backend::{CallRecord, CallState};
use super::{call_of, missing, now};
use crate::outcome::{Pending, PendingKind, Result, error};
use crate::pipeline::Pipeline;
use crate::tool::{Caller, Wait};

pub(crate) struct PendingStatus {
    pub(crate) tool: String,
    pub(crate) created_at: f64,
    /// Some process has resumed it, and is still alive.
    pub(crate) is_running: bool,
}

impl Pipeline {
    pub(crate) fn may_put_aside(&self) -> bool {
        self.keys.approver.is_some() || self.handlers.has_approver() || self.registry.has_durable_tool()
    }

    pub(crate) async fn standing(&self, caller: &Caller, id: &str) -> Result<PendingStatus> {
        let record = self.backend()?.call(id.into()).await?.filter(|record| self.is_own(record, caller));
        let CallRecord { tool, created_at, state, .. } = record.ok_or_else(|| missing(id))?;
        Ok(PendingStatus {
            tool,
            created_at,
            is_running: matches!(state, CallState::Running { until } if now() <= until),
        })
    }

    /// For a person who watches the call.
    pub(crate) async fn describe(&self, caller: &Caller, pending: &Pending) -> String {
        if pending.kind != PendingKind::Task {
            return format!("Waiting for approval: {}", pending.id);
        }
        let progress = self.task(caller, &pending.id).await.ok().and_then(|task| task.progress).unwrap_or_default();
        format!(
            "Waiting for {}{}",
            pending.message,
            progress["message"].as_str().map(|news| format!(": {news}")).unwrap_or_default()
        )
    }

    /// Ends a call that waits, and a task that is its alone. One that is running or has ended stays as it is.
    pub(crate) async fn withdraw(&self, caller: &Caller, id: &str) -> Result<()> {
        let end = |record: &mut CallRecord| {
            if !self.is_own(record, caller) {
                return Err(missing(id));
            }
            let CallState::Waiting { wait } = record.state.clone() else { return Ok((None, false)) };
            record.approvals.extend(record.approval().cloned());
            let outcome = Box::new(Err(error!(Cancelled, "the call was cancelled while it waited.")).into());
            record.state = CallState::Done { outcome, at: now() };
            Ok((Some(wait), true))
        };
        match self.update(id, end).await? {
            Some(Wait::Task { id: task }) if call_of(&task).is_some_and(|call| call == id) => {
                self.backend()?.cancel(task).await
            }
            _ => Ok(()),
        }
    }

    fn is_own(&self, record: &CallRecord, caller: &Caller) -> bool {
        record.kit == self.keys.full_name() && record.caller.owner() == caller.owner()
    }
}
