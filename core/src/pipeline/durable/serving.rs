//! What an MCP server needs in order to look after suspended calls, since its clients cannot resume them.

use super::not_in_store;
use crate::outcome::{Pending, PendingKind, Result};
use crate::pipeline::Pipeline;
use crate::tool::Caller;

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
}
