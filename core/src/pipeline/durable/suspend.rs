//! Suspends a call that has to wait.
//!
//! Whatever finds that the call must wait notes the reason in its journal with [`stop_for`], and returns an error to
//! unwind it. The pipeline then stores the call, and gives the outcome `pending` in place of that error.

use std::mem::take;

use serde_json::{Value, json};

use super::backend::{CallRecord, CallState};
use super::{Update, call_id_in, not_in_store, now};
use crate::os::lock;
use crate::outcome::{Outcome, Pending, PendingKind, Result, ToolError, error};
use crate::pipeline::registry::Entry;
use crate::pipeline::{Pipeline, Stages};
use crate::policy::PublicShellState;
use crate::tool::{Caller, ToolContext, Wait};

/// Writes into the call's journal what a later run would start from. It comes before any hook changes the arguments.
pub(in crate::pipeline) fn prepare_to_suspend(
    context: &ToolContext,
    entry: &Entry,
    arguments: &Value,
    stages: &Stages,
) -> Result<()> {
    // A task is retried, and not resumed. A nested call could not be resumed together with the tool that waits for it.
    let is_nested = context.depth() > 0 && !context.has_journal();
    if is_nested || context.attempt().is_some() || context.serves_backend() {
        return Ok(());
    }
    let mut journal = context.journal_or_new();
    journal.arguments = arguments.clone();
    journal.is_durable = entry.tool.spec.durable;
    let follows_earlier_call = journal.after.is_some();
    drop(journal);

    // What a built-in tool would do depends on the earlier call, so it is too soon to show it to a hook or an approver.
    if follows_earlier_call && (entry.tool.preview.is_some() || entry.writes_files()) {
        // A call that a rule denies need not wait to be told so, unless a hook may yet change its arguments.
        if stages.before_hooks == 0 {
            entry.check_rules(arguments)?;
        }
        return wait_for_earlier_call(context);
    }
    Ok(())
}

/// Stops the call if an earlier one of the same message has been suspended, so that the two keep their order.
pub(in crate::pipeline) fn wait_for_earlier_call(context: &ToolContext) -> Result<()> {
    let earlier = context.journal().and_then(|journal| journal.after.clone());
    match earlier {
        Some(id) => Err(stop_for(context, Wait::Call { id })),
        None => Ok(()),
    }
}

/// Notes what the call has to wait for, and gives the error that unwinds it. The first reason counts.
pub(in crate::pipeline) fn stop_for(context: &ToolContext, wait: Wait) -> ToolError {
    context.journal_or_new().wait.get_or_insert(wait);
    ToolError::suspension()
}

/// Whether the call has stopped to wait, and has yet to be stored.
pub(in crate::pipeline) fn is_suspending(context: &ToolContext) -> bool {
    context.journal().is_some_and(|journal| journal.wait.is_some())
}

/// Notes whether the call's tool may have had an effect. Until it may, an interrupted resume can be tried again.
pub(in crate::pipeline) fn set_started(context: &ToolContext, has_started: bool) {
    if let Some(mut journal) = context.journal() {
        journal.has_started = has_started;
    }
}

impl Pipeline {
    /// Stores a call for which [`is_suspending`] holds, and gives its `pending` outcome.
    pub(in crate::pipeline) async fn suspend(&self, context: &ToolContext, tool: &str) -> Result<Outcome> {
        let mut record = self.record_from_journal(context, tool)?;
        record.shell_state = self.shell_state_to_store(context);
        self.refuse_secrets(context, &json!([record.arguments, record.decisions]))?;
        let is_new = self.backend()?.swap(record.clone()).await?;
        if !is_new {
            // The call was resumed and has stopped again. Its history and its original caller stay.
            let replace = |stored: &mut CallRecord| {
                *stored = CallRecord {
                    version: stored.version,
                    created_at: stored.created_at,
                    approvals: take(&mut stored.approvals),
                    caller: stored.caller.clone(),
                    ..record.clone()
                };
                Ok(Update::Write(()))
            };
            self.update_record(&record.id, replace).await?;
        }
        Ok(record.pending_outcome())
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

    pub(super) fn belongs_to(&self, record: &CallRecord, caller: &Caller) -> bool {
        record.kit == self.config.full_name() && record.caller.owner() == caller.owner()
    }

    fn shell_state_to_store(&self, context: &ToolContext) -> Option<PublicShellState> {
        let shared = self.caller_spaces.shell_state(context)?;
        let mut state = lock(&shared).public();
        state.variables.retain(|_, value| self.refuse_secrets(context, &json!(value)).is_ok());
        Some(state).filter(|state| !state.is_initial())
    }

    /// Moves the call's state out of its journal and into a record.
    fn record_from_journal(&self, context: &ToolContext, tool: &str) -> Result<CallRecord> {
        let mut journal = context.journal_or_new();
        let wait = journal.wait.take().expect("the call has stopped to wait");
        let mut record = self.new_record(context, tool, CallState::Waiting { wait });
        record.arguments = journal.arguments.take();
        record.decisions = take(&mut journal.decisions);
        record.after = journal.after.take();
        record.tool_call_id = journal.tool_call_id.clone();
        // From here on the stored record is replaced, so the one that was resumed must not be put back.
        journal.has_started = true;
        if journal.resumed_for.take().is_some() {
            return Err(error!(
                Conflict,
                "`{tool}` took other steps when it was resumed. A durable tool must ask and defer the same things each time it runs."
            ));
        }
        Ok(record)
    }

    pub(super) fn new_record(&self, context: &ToolContext, tool: &str, state: CallState) -> CallRecord {
        CallRecord {
            id: context.call_id(),
            version: 1,
            created_at: now(),
            kit: self.config.full_name(),
            tool: tool.into(),
            arguments: Value::Null,
            caller: context.caller().clone(),
            decisions: Default::default(),
            approvals: Vec::new(),
            after: None,
            shell_state: None,
            tool_call_id: None,
            trace: context.trace_headers(),
            state,
        }
    }

    /// Fails if `arguments` hold a credential. It must not be stored, and masking it would change what runs later.
    pub(in crate::pipeline) fn refuse_secrets(&self, context: &ToolContext, arguments: &Value) -> Result<()> {
        let mut masked = arguments.clone();
        self.secrets.mask_value(context, &mut masked);
        if masked != *arguments {
            return Err(error!(
                Denied,
                "the arguments hold a credential, which is never stored. Pass its name, and resolve it later."
            ));
        }
        Ok(())
    }
}

impl CallRecord {
    /// The outcome of a call that is waiting.
    pub(super) fn pending_outcome(&self) -> Outcome {
        let (id, kind, message) = if let CallState::Waiting { wait: Wait::Task { id: task } } = &self.state {
            // A task with an idempotency key may be shared by many calls, so its id does not lead back to this one.
            let leads_back = call_id_in(task).as_ref() == Some(&self.id);
            (if leads_back { task } else { &self.id }, PendingKind::Task, format!("the task {task}"))
        } else if let Some(approval) = self.approval() {
            (&approval.id, PendingKind::Approval, approval.message.clone())
        } else {
            (&self.id, PendingKind::Call, "an earlier call of the same message".into())
        };
        let awaited = if kind == PendingKind::Approval { &format!("a person's approval ({id})") } else { &message };
        let text = format!("Pending: `{}` waits for {awaited}. Do not call it again.", self.tool);
        Outcome::pending(text, Pending { id: id.clone(), kind, message })
    }
}
