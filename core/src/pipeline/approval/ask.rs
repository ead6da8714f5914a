//! Puts one request to whoever approves for a call: the host's approver, the store, or an MCP client's user.

use std::time::Instant;

use futures_lite::future::{or, yield_now};
use serde::Deserialize;
use serde_json::{Value, json};

use super::session::SessionKey;
use crate::log::log;
use crate::outcome::{ErrorCode, Result, error};
use crate::pipeline::durable::{now, stop_for};
use crate::pipeline::route::Prompt;
use crate::pipeline::secrets::unmask;
use crate::pipeline::{Answer, Pipeline, Route, Topic, next_number};
use crate::runtime;
use crate::settings::{Seconds, parse};
use crate::tool::{Decision, GATE_STEP, StoredApproval, ToolContext, Wait, denial_message};

/// One question for an approver, before credentials are masked in it.
pub(super) struct ApprovalRequest<'a> {
    pub(super) tool: &'a str,
    pub(super) arguments: &'a Value,
    /// A digest of what a yes would allow.
    pub(super) subject: String,
    pub(super) message: String,
    pub(super) diff: Option<String>,
    /// What to remember, if the approver allows it for the session.
    pub(super) session_key: SessionKey,
    /// The call to suspend if the approver defers, and the step that it has reached.
    pub(super) suspend_at: Option<(&'a ToolContext, String)>,
}

/// An approver's answer, as [`Topic::Approve`] describes it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reply {
    decision: Choice,
    reason: Option<String>,
    /// It is read apart from the rest, because `parse` would take a null inside it for a missing field.
    #[serde(skip)]
    arguments: Option<Value>,
    remember: Option<Remember>,
    /// Who decided, for the record.
    by: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Allow,
    Deny,
    Defer,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Remember {
    Session,
}

impl Pipeline {
    /// Asks, and writes the decision into the call's journal. Anything but a clear and timely yes is an error.
    pub(super) async fn get_decision(
        &self,
        route: &Route,
        context: &ToolContext,
        request: ApprovalRequest<'_>,
    ) -> Result<Decision> {
        context.check()?;
        let _paused = context.clock().pause();
        let shown = self.as_shown(context, &request);
        let reply = self.ask_approver(route, context, &request, &shown).await?;

        let ApprovalRequest { tool, arguments, subject, session_key, suspend_at, .. } = request;
        let changed = reply.arguments.filter(|changed| changed != arguments);
        let by = reply.by;
        let decision = match reply.decision {
            Choice::Allow => {
                if reply.remember.is_some() && changed.is_none() {
                    self.session_approvals.insert(session_key, by.clone());
                }
                Decision { denial: None, arguments: changed, subject, by }
            }
            Choice::Deny => {
                let denial = Some(denial_message(tool, reply.reason.as_deref()));
                Decision { denial, arguments: None, subject, by }
            }
            Choice::Defer => {
                if changed.is_some() {
                    return Err(error!(Denied, "an approver cannot both defer a call and change it."));
                }
                log!(Info, "`{tool}` waits for approval, as {}", shown.id);
                if let Some((call, _)) = suspend_at {
                    return Err(stop_for(call, Wait::Approval(shown.into())));
                }
                let kit = route.approving_kit().map_or(self, |kit| kit);
                kit.wait_for_decision(context, tool, shown).await?
            }
        };
        if let Some((call, step)) = suspend_at
            && let Some(mut journal) = call.journal()
        {
            journal.decisions.insert(step, decision.clone());
        }
        super::act_on(context, decision)
    }

    /// The request as an approver sees it and the store keeps it: with an id, and with credentials masked.
    pub(super) fn as_shown(&self, context: &ToolContext, request: &ApprovalRequest<'_>) -> StoredApproval {
        let (id, step) = match &request.suspend_at {
            Some((call, step)) if step == GATE_STEP => (call.derived_id("approval", ""), step.clone()),
            Some((call, step)) => (call.derived_id("approval", step), step.clone()),
            None => {
                let unique = blake3::hash(json!([context.call_id(), next_number()]).to_string().as_bytes());
                (format!("approval_{}", &unique.to_hex()[..32]), String::new())
            }
        };
        let mut masked = json!([request.arguments, request.message, request.diff]);
        self.secrets.mask_value(context, &mut masked);
        let timeout = self.config.limits.approval_timeout;
        StoredApproval {
            id,
            step,
            subject: request.subject.clone(),
            arguments: masked[0].take(),
            message: masked[1].as_str().unwrap_or_default().into(),
            diff: masked[2].as_str().map(Into::into),
            created_at: now(),
            expires_at: if timeout == Seconds::NONE { None } else { Some(now() + timeout.as_f64()) },
            ruling: None,
        }
    }

    /// Waits for the approver's reply, until the request expires or the call is cancelled.
    async fn ask_approver(
        &self,
        route: &Route,
        context: &ToolContext,
        request: &ApprovalRequest<'_>,
        shown: &StoredApproval,
    ) -> Result<Reply> {
        let tool = request.tool;
        let timeout = self.config.limits.approval_timeout;
        let deadline = timeout.deadline();
        let expired = || {
            error!(
                Denied,
                "the request to approve `{tool}` expired after {timeout}. Ask the user before you try again."
            )
        };
        let failed =
            |problem: &str| error!(Denied, "`{tool}` was not approved, because the approver failed: {problem}");

        let answer = async {
            let StoredApproval { id: approval_id, arguments, message, diff, .. } = shown.clone();
            match route.approving_kit() {
                Some(kit) if kit.handlers.has_approver() => {
                    let expires_in = deadline.map(|_| timeout.as_f64());
                    let topic = Topic::Approve { approval_id, tool: tool.into(), arguments, message, diff, expires_in };
                    route.ask_kit(kit, context, topic).await
                }
                // That kit's settings send every request to the store.
                Some(_) => Ok(Answer::Value(json!({"decision": "defer"}))),
                None => {
                    let key = request.session_key.0.to_string();
                    let prompt = Prompt { tool: tool.into(), arguments, message, diff, key };
                    route.client.ask_user(prompt).await.map(Answer::Value)
                }
            }
        };
        let expiry = async {
            // Yield first, so that an approver that answers at once needs no timer.
            yield_now().await;
            runtime::sleep_until(deadline).await;
            Err(expired())
        };
        let answer = match or(context.until_cancelled(answer), expiry).await {
            Ok(answer) => answer,
            Err(error) if error.code() == ErrorCode::Unsupported => return Err(failed(error.message())),
            Err(error) => return Err(error),
        };
        // An approver on the thread that drives the call cannot be interrupted, so its answer may come late.
        if deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Err(expired());
        }

        let mut reply = read_reply(answer, self.config.show_exceptions).map_err(|problem| failed(&problem))?;
        reply.by.get_or_insert_with(|| if route.approving_kit().is_some() { "approver" } else { "mcp-client" }.into());
        if let Some(changed) = &mut reply.arguments {
            unmask(changed, &shown.arguments, request.arguments);
        }
        Ok(reply)
    }
}

fn read_reply(answer: Answer, show_exceptions: bool) -> Result<Reply, String> {
    match answer {
        Answer::Value(Value::Bool(is_allowed)) => {
            let decision = if is_allowed { Choice::Allow } else { Choice::Deny };
            Ok(Reply { decision, reason: None, arguments: None, remember: None, by: None })
        }
        Answer::Value(Value::Object(mut fields)) => {
            let arguments = fields.shift_remove("arguments").filter(|arguments| !arguments.is_null());
            Ok(Reply { arguments, ..parse(fields.into())? })
        }
        Answer::Value(_) => Err("its answer is neither a decision nor a boolean.".into()),
        other => match other.into_value("it", show_exceptions) {
            Err(error) => Err(error.to_string()),
            Ok(_) => Err(String::new()),
        },
    }
}
