//! Calls that wait for approval inside an agent framework.
//!
//! A framework pauses in its own way, and carries nothing of ours to the process in which it resumes. All that comes
//! back is its id for the call, the arguments and a decision. So an adapter makes each call in two steps.
//! [`Route::propose`] suspends the call if it needs approval, under a key made of what will come back.
//! [`Route::perform`] finds it by that key, writes the framework's decision into it, and resumes it like any other.
//!
//! Some models repeat their ids, and a store never reopens a call that has ended. So the record under the key is only
//! a link to the latest such call.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::backend::{CallRecord, CallState};
use super::{Update, now, stop_for};
use crate::outcome::{ErrorCode, Outcome, Result, error};
use crate::pipeline::{Pipeline, Route};
use crate::tool::{Caller, GATE_STEP, StoredApproval, StoredDecision, ToolContext, Wait, denial_message, digest};

/// One of a model's calls, as a framework knows it.
pub(crate) struct FrameworkCall {
    pub(crate) tool: String,
    pub(crate) arguments: Value,
    /// The framework's id for the call.
    pub(crate) id: String,
    /// What tells this run from every other, if the framework has such a thing.
    pub(crate) scope: Option<String>,
}

/// The answer of the person whom a framework has asked.
#[derive(Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum FrameworkDecision {
    Allow { arguments: Option<Value> },
    Deny { reason: Option<String> },
}

/// What `propose` does about a request that is stored under the call's key.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stored {
    /// The call may be a new one, so a request whose call has ended is another's. One that still waits stays, because a
    /// person may be looking at its diff.
    IfWaiting,
    /// It is the call's own. If there is none, one is made.
    Reuse,
    /// It is the call's own. If there is none, none is made.
    Only,
}

/// A call that has a tool, and arguments that fit it.
struct KeyedCall {
    /// The id of the record under the call's key.
    key: String,
    arguments: Value,
}

impl Route {
    /// Gives the call's request for approval, or null if it needs none. No tool runs.
    pub(crate) async fn propose(
        self: Arc<Self>,
        context: &ToolContext,
        mut call: FrameworkCall,
        stored: Stored,
    ) -> Result<Value> {
        let route = self.locate(context, &mut call.tool, Some(&mut call.arguments));
        let request = route.find_or_make_request(context, call, stored).await;
        context.check()?;
        // Whatever would refuse the call is left for `perform` to tell the model, and to record.
        Ok(request.unwrap_or_default())
    }

    async fn find_or_make_request(&self, context: &ToolContext, call: FrameworkCall, stored: Stored) -> Result<Value> {
        let pipeline = &self.pipeline;
        if !self.entry(&call.tool, &Caller::default())?.may_need_approval_in_any_kit() {
            return Ok(Value::Null);
        }
        let KeyedCall { key, arguments } = self.keyed(context, &call)?;
        let earlier = pipeline.linked_call(&key).await?;
        match &earlier {
            Some(record) if stored != Stored::IfWaiting || record.is_waiting() => return Ok(record.request(false)),
            None if stored == Stored::Only => return Ok(Value::Null),
            _ => {}
        }

        let entry = self.entry(&call.tool, context.caller())?;
        context.journal_or_new().tool_call_id = Some(call.id);
        let request = pipeline.request_for_framework(self, context, &entry, arguments.clone()).await?;
        let Some(request) = request else { return Ok(Value::Null) };
        pipeline.refuse_secrets(context, &arguments)?;

        let audit = pipeline.start_audit(context, &call.tool, Some(&arguments));
        context.journal_or_new().arguments = arguments;
        stop_for(context, Wait::Approval(request.into()));
        let suspended = pipeline.suspend(context, &call.tool).await;
        pipeline.finish_audited(context, suspended.clone().unwrap_or_else(Outcome::failure), audit).await;
        suspended?;
        pipeline.link(context, &key, earlier.map(|record| record.id)).await?;
        Ok(pipeline.linked_call(&key).await?.map_or(Value::Null, |record| record.request(true)))
    }

    /// Resumes a proposed call with the framework's `decision`. Any other call runs only if it needs no approval.
    ///
    /// If the framework `repeats` calls when it resumes, the outcome is stored so that the tool runs only once.
    pub(crate) async fn perform(
        self: Arc<Self>,
        context: &ToolContext,
        parent: Option<&ToolContext>,
        mut call: FrameworkCall,
        mut decision: Option<FrameworkDecision>,
        repeats: bool,
    ) -> Result<Outcome> {
        if repeats && call.scope.is_none() {
            return Err(error!(InvalidArguments, "`repeats` needs a `scope`, since a model may use an id again."));
        }
        let named = call.tool.clone();
        let route = self.clone().locate(context, &mut call.tool, Some(&mut call.arguments));
        // A person who is shown a call to `tool_call` edits it in that shape.
        if let Some(FrameworkDecision::Allow { arguments: Some(edited) }) = &mut decision {
            let mut tool = named.clone();
            self.locate(context, &mut tool, Some(edited));
            if tool != named && tool != call.tool {
                return Err(error!(Denied, "the approver named another tool than `{}`. Nothing ran.", call.tool));
            }
        }
        let pipeline = &route.pipeline;
        let keyed = route.keyed(context, &call).ok();

        if let Some(KeyedCall { key, arguments }) = &keyed
            && (decision.is_some() || repeats)
            && let Some(record) = pipeline.linked_call(key).await?
        {
            if let CallState::Done { outcome, .. } = record.state
                && record.id == *key
            {
                return Ok(*outcome);
            }
            if let Some(decision) = decision {
                pipeline.record_decision(context, &record.id, decision.into_stored(arguments)).await?;
                return route.resume(context, parent, &record.id, Duration::ZERO).await;
            }
        }

        // A yes to a request that is not in the store counts for nothing, but a no or an edit still does.
        let arguments = match decision {
            Some(FrameworkDecision::Deny { reason }) => {
                Err(error!(Denied, "{}", denial_message(&call.tool, reason.as_deref())))
            }
            Some(FrameworkDecision::Allow { arguments: Some(edited) }) => Ok(edited),
            _ => Ok(call.arguments),
        };
        context.journal_or_new().tool_call_id = Some(call.id);
        let mut outcome = route.run_here(context, &call.tool, arguments).await;
        let Some(KeyedCall { key, .. }) = keyed else { return Ok(outcome) };
        if outcome.error.as_ref().is_some_and(|error| error.code() == ErrorCode::Denied) {
            pipeline.close_unseen_request(context, &key).await?;
        }
        if repeats && is_final(&outcome) {
            // The tool has run, so its caller must hear how that went even if the store fails.
            if let Err(error) = pipeline.keep_outcome(context, key, &call.tool, &outcome).await {
                outcome.text += &format!("\n[This outcome could not be stored: {error}]");
            }
        }
        Ok(outcome)
    }

    /// Fails for an unknown tool or bad arguments. The key is part of the store's format.
    fn keyed(&self, context: &ToolContext, call: &FrameworkCall) -> Result<KeyedCall> {
        let (pipeline, caller) = (&self.pipeline, context.caller());
        // A caller that has lost its permission still finds its request, and is refused when it resumes that.
        let found = self.entry(&call.tool, &Caller::default());
        let (_, arguments) = pipeline.admit(context, found.as_ref(), Ok(call.arguments.clone()), None)?;
        let roots = format!("{:?} {:?}", pipeline.roots, caller.roots);
        let whose = digest(&json!([pipeline.config.full_name(), caller.owner(), roots, call.scope]));
        let what = digest(&json!([call.id, call.tool, arguments]));
        Ok(KeyedCall { key: format!("call_{whose}{what}"), arguments })
    }
}

impl Pipeline {
    /// The call that `key` links to, or the stored outcome of one that needed no approval.
    async fn linked_call(&self, key: &str) -> Result<Option<CallRecord>> {
        let backend = self.backend()?;
        match backend.call(key.into()).await? {
            Some(CallRecord { state: CallState::Waiting { wait: Wait::Call { id } }, .. }) => backend.call(id).await,
            other => Ok(other),
        }
    }

    /// Makes `key` link to the call `context`, in place of the `earlier` call that it led to.
    async fn link(&self, context: &ToolContext, key: &str, earlier: Option<String>) -> Result<()> {
        let state = CallState::Waiting { wait: Wait::Call { id: context.call_id() } };
        let link = CallRecord { id: key.into(), ..self.new_record(context, "", state) };
        if self.backend()?.swap(link.clone()).await? {
            return Ok(());
        }
        // Another process may have proposed the same call meanwhile. Its request stays, and this one goes.
        if self.linked_call(key).await?.map(|record| record.id) != earlier {
            return self.cancel_pending(context.caller(), &context.call_id()).await;
        }
        let replace = |stored: &mut CallRecord| {
            *stored = CallRecord { version: stored.version, ..link.clone() };
            Ok(Update::Write(()))
        };
        self.update_record(key, replace).await
    }

    /// If a framework's yes came before the request under `key` was made, nobody has seen that request. It is closed,
    /// or the same yes would pass for its answer when it is sent again.
    async fn close_unseen_request(&self, context: &ToolContext, key: &str) -> Result<()> {
        match self.linked_call(key).await {
            Ok(Some(unseen)) => self.cancel_pending(context.caller(), &unseen.id).await,
            _ => Ok(()),
        }
    }

    /// Stores the outcome of a call that needed no approval under its `key`.
    async fn keep_outcome(&self, context: &ToolContext, key: String, tool: &str, outcome: &Outcome) -> Result<()> {
        let state = CallState::Done { outcome: outcome.clone().into(), at: now() };
        self.backend()?.swap(CallRecord { id: key, ..self.new_record(context, tool, state) }).await?;
        Ok(())
    }

    /// Writes a framework's decision into the call `id`. It replaces a yes from elsewhere, but never a no.
    async fn record_decision(&self, context: &ToolContext, id: &str, decision: StoredDecision) -> Result<()> {
        self.refuse_secrets(context, &json!(decision.arguments))?;
        let write = |record: &mut CallRecord| {
            let earlier = record.gate_approval().and_then(|approval| approval.ruling.as_ref());
            let is_the_same = |earlier: &StoredDecision| decision.approved && earlier.arguments == decision.arguments;
            if earlier.is_some_and(|earlier| !earlier.approved || is_the_same(earlier)) {
                return Ok(Update::Skip(()));
            }
            let was_approved = earlier.is_some();
            match &mut record.state {
                CallState::Waiting { wait: Wait::Approval(open) } if open.step == GATE_STEP => {
                    open.ruling = Some(decision.clone());
                    Ok(Update::Write(()))
                }
                _ if was_approved => Err(error!(
                    Conflict,
                    "this call was approved and resumed earlier, so it cannot be refused or changed now. Check its effects."
                )),
                _ => Ok(Update::Skip(())),
            }
        };
        self.update_record(id, write).await
    }
}

/// Whether a repeated call should get this outcome again. A host's exception may be one that steers the framework, and
/// must then be raised again. A failure that has a value is a command's.
fn is_final(outcome: &Outcome) -> bool {
    match &outcome.error {
        Some(error) if outcome.value.is_null() => error.code() != ErrorCode::Failed && !error.is_interruption(),
        _ => true,
    }
}

impl FrameworkDecision {
    /// Arguments that equal those that were `proposed` are no change.
    fn into_stored(self, proposed: &Value) -> StoredDecision {
        let (approved, arguments, reason) = match self {
            Self::Allow { arguments } => (true, arguments.filter(|edited| edited != proposed), None),
            Self::Deny { reason } => (false, None, reason),
        };
        StoredDecision { approved, by: Some("framework".into()), reason, at: now(), arguments }
    }
}

impl CallRecord {
    /// The approval that the call needed before its tool could start, whether or not it still waits for it.
    fn gate_approval(&self) -> Option<&StoredApproval> {
        self.approvals.iter().chain(self.approval()).find(|approval| approval.step == GATE_STEP)
    }

    fn is_waiting(&self) -> bool {
        self.open_approval().is_some_and(|approval| approval.step == GATE_STEP)
    }

    /// That approval as an adapter shows it, or null if there was none.
    fn request(&self, is_new: bool) -> Value {
        let Some(approval) = self.gate_approval() else { return Value::Null };
        let mut request = self.view(approval);
        request["description"] = match &approval.diff {
            Some(diff) => format!("{}\n\n{diff}", approval.message).into(),
            None => approval.message.clone().into(),
        };
        request["is_new"] = is_new.into();
        request["is_waiting"] = self.is_waiting().into();
        request
    }
}
