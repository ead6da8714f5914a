//! Approvals in the store: listing them, deciding them, and waiting for a decision.

use serde_json::{Value, json};

use super::backend::{CallRecord, CallState};
use super::{Backoff, Update, call_id_in, may_manage, not_in_store, now};
use crate::outcome::{Result, error};
use crate::pipeline::Pipeline;
use crate::tool::{Caller, Decision, StoredApproval, StoredDecision, ToolContext, Wait, denial_message};

impl StoredApproval {
    fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| now() >= end)
    }

    /// What the call is to do, or `None` while it must wait on. A yes that was not used in time counts as a no.
    pub(super) fn decision(&self, tool: &str) -> Option<Decision> {
        let denial = match &self.ruling {
            Some(stored) if !stored.approved => Some(denial_message(tool, stored.reason.as_deref())),
            _ if self.has_expired() => Some(format!("the request to approve `{tool}` has expired.")),
            Some(_) => None,
            None => return None,
        };
        let arguments = self.ruling.as_ref().and_then(|stored| stored.arguments.clone());
        // A yes that has lapsed is nobody's no.
        let ruling = self.ruling.as_ref().filter(|stored| stored.approved == denial.is_none());
        let by = ruling.map(|stored| stored.by.clone().unwrap_or_else(|| "store".into()));
        Some(Decision { denial, arguments, subject: self.subject.clone(), by })
    }
}

impl CallRecord {
    /// One of this call's approvals, as a host sees it.
    pub(super) fn view(&self, approval: &StoredApproval) -> Value {
        let decision = approval.ruling.as_ref();
        json!({
            "id": approval.id,
            "kit": self.kit,
            "tool": self.tool,
            "arguments": approval.arguments,
            "message": approval.message,
            "diff": approval.diff,
            "user_id": self.caller.user_id,
            "session_id": self.caller.session_id,
            "created_at": approval.created_at,
            "expires_at": approval.expires_at,
            "status": decision.map_or("pending", StoredDecision::status),
            "by": decision.and_then(|decision| decision.by.as_ref()),
            "reason": decision.and_then(|decision| decision.reason.as_ref()),
            "tool_call_id": self.tool_call_id,
        })
    }

    /// The approval that the call waits for, if a decision on it could still have an effect.
    pub(super) fn open_approval(&self) -> Option<&StoredApproval> {
        if matches!(self.state, CallState::Live { until, .. } if now() > until) {
            return None;
        }
        self.approval().filter(|approval| !approval.has_expired())
    }

    /// Writes a decision on the approval `id` into this record, and gives that approval's view.
    fn decide(&mut self, caller: &Caller, id: &str, decision: &StoredDecision) -> Result<Update<Value>> {
        if !may_manage(caller, &self.caller) {
            return Err(not_in_store(id));
        }
        let mut approvals = self.approvals.iter().chain(self.approval());
        let approval = approvals.find(|approval| approval.id == id).ok_or_else(|| not_in_store(id))?;
        if let Some(earlier) = &approval.ruling {
            if earlier.approved != decision.approved {
                return Err(error!(Conflict, "{id} has already been {}.", earlier.status()));
            }
            return Ok(Update::Skip(self.view(approval)));
        }
        if self.open_approval().is_none_or(|open| open.id != id) {
            return Err(error!(Conflict, "{id} has expired, or its call no longer waits."));
        }
        let decided = StoredApproval { ruling: Some(decision.clone()), ..approval.clone() };
        let view = self.view(&decided);
        if let CallState::Waiting { wait: Wait::Approval(open) } | CallState::Live { approval: open, .. } =
            &mut self.state
        {
            **open = decided;
        }
        Ok(Update::Write(view))
    }
}

impl Pipeline {
    /// Lists the undecided approvals that `caller` may decide.
    pub(crate) async fn approvals(&self, caller: &Caller) -> Result<Value> {
        let records = self.backend()?.undecided().await?;
        let visible = records.iter().filter(|record| may_manage(caller, &record.caller));
        Ok(visible.filter_map(|record| Some(record.view(record.open_approval()?))).collect())
    }

    /// Approves or denies. The first decision stands, and repeating it changes nothing.
    pub(crate) async fn decide(
        &self,
        caller: &Caller,
        id: &str,
        approved: bool,
        by: Option<String>,
        reason: Option<String>,
    ) -> Result<Value> {
        let decision = StoredDecision { approved, by, reason, at: now(), arguments: None };
        let call_id = call_id_in(id).ok_or_else(|| not_in_store(id))?;
        self.update_record(&call_id, |record| record.decide(caller, id, &decision)).await
    }

    /// Stores the request of a call that cannot be suspended, and polls until someone decides it.
    ///
    /// The call renews a lease as it polls, so the request lapses if the process dies.
    pub(in crate::pipeline) async fn wait_for_decision(
        &self,
        context: &ToolContext,
        tool: &str,
        approval: StoredApproval,
    ) -> Result<Decision> {
        let id = call_id_in(&approval.id).unwrap_or_default();
        let state = CallState::Live { approval: approval.into(), until: now() + self.lease() };
        self.backend()?.swap(CallRecord { id: id.clone(), ..self.new_record(context, tool, state) }).await?;
        let mut backoff = Backoff::new();
        loop {
            let slept = backoff.sleep(context).await;
            let poll = |record: &mut CallRecord| {
                let CallState::Live { approval, until } = &mut record.state else { return Err(not_in_store(&id)) };
                let decision = approval.decision(tool);
                if slept.is_err() {
                    // The call has been interrupted. Ending the lease takes its request off the list.
                    *until = now() - 1.0;
                } else if *until - now() < self.lease() * 0.75 {
                    *until = now() + self.lease();
                } else {
                    return Ok(Update::Skip(decision));
                }
                Ok(Update::Write(decision))
            };
            let decision = self.update_record(&id, poll).await?;
            slept?;
            if let Some(decision) = decision {
                return Ok(decision);
            }
        }
    }
}
