//! A call that is put aside. A client with the protocol's tasks gets one, whose id is the call's. Any other waits.
//!
//! All that a task is lies in the store, so any server of the same kit can answer for it.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_lite::future::or;
use rmcp::model::{CallToolResponse, CreateTaskResult, GetTaskResult};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde_json::{Value, json};

use super::handler::Handler;
use crate::mcp::from_wire;
use crate::mcp::outcomes::{to_protocol_error, to_result};
use crate::outcome::{ErrorCode, Outcome, Result};
use crate::pipeline::{Client, PendingStatus, Route, now};
use crate::runtime;
use crate::tool::ToolContext;

/// Many clients give up on a call that says nothing for a minute.
const REPORT_EVERY: Duration = Duration::from_secs(2);
/// How long a poll waits for a call that it has just set going.
const QUICK: Duration = Duration::from_millis(250);

/// For a client with no tasks. If it gives up, so does the call, since nobody could resume it.
pub(super) async fn wait_out(route: Arc<Route>, context: ToolContext, mut outcome: Outcome) -> Outcome {
    let id = context.call_id();
    for round in 0.. {
        let Some(pending) = &outcome.pending else { break };
        let about = route.pipeline.describe(context.caller(), pending).await;
        context.progress(round.into(), None, Some(&about));
        outcome = route.resume(&context, None, &id, REPORT_EVERY).await.unwrap_or_else(|error| Err(error).into());
    }
    if context.token().is_cancelled() {
        let _ = route.pipeline.withdraw(context.caller(), &id).await;
    }
    outcome
}

pub(super) fn created(call_id: &str, outcome: &Outcome) -> Result<CallToolResponse, ErrorData> {
    let mut task = task(call_id, now(), "working");
    (task["resultType"], task["statusMessage"]) = ("task".into(), json!(outcome.text));
    from_wire::<CreateTaskResult>(task).map(Into::into).map_err(|error| to_protocol_error(&error))
}

fn task(id: &str, created_at: f64, status: &str) -> Value {
    let time = |seconds: f64| {
        humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + Duration::from_secs_f64(seconds)).to_string()
    };
    json!({"taskId": id, "status": status, "createdAt": time(created_at), "lastUpdatedAt": time(now()), "ttlMs": null, "pollIntervalMs": 500})
}

impl Handler {
    pub(super) async fn poll_task(&self, id: &str, request: &RequestContext<RoleServer>) -> Result<GetTaskResult> {
        let (service, caller) = (&self.service, self.caller(request));
        let PendingStatus { tool, created_at, is_running } = service.route.pipeline.standing(caller, id).await?;
        let entry = service.route.pipeline.registry.get(&tool, caller)?;
        let outcome = match is_running {
            true => None,
            false => {
                let route = service.route.side_by_side(Client::default());
                let (asking, id) =
                    (route.context_under(None, caller.clone(), service.context.token().child_token()), id.to_owned());
                // It goes on after this request has been answered.
                let resumed =
                    runtime::handle().spawn(async move { route.resume(&asking, None, &id, Duration::ZERO).await });
                let slow = async {
                    runtime::sleep_until(Some(Instant::now() + QUICK)).await;
                    None
                };
                or(async { Some(runtime::joined(resumed.await).unwrap_or_else(|error| Err(error).into())) }, slow).await
            }
        };
        let mut task = task(id, created_at, "working");
        match outcome {
            None => {}
            Some(outcome) if outcome.pending.is_some() => task["statusMessage"] = outcome.text.into(),
            Some(Outcome { error: Some(error), .. }) if error.code() == ErrorCode::Cancelled => {
                task["status"] = "cancelled".into()
            }
            Some(outcome) => {
                (task["status"], task["result"]) =
                    ("completed".into(), json!(to_result(outcome, entry.tool.spec.output_schema.as_ref(), request)));
            }
        }
        from_wire(task)
    }
}
