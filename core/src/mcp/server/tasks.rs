//! Serves a call that has been suspended in the store, to wait for an approval or for a worker.
//!
//! A client that supports MCP's tasks gets a task, whose id is the call's. Any other client's request stays open. A
//! task's whole state is in the store, so any server of the same kit can answer for it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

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
use crate::tool::{Caller, ToolContext};

/// How often a waiting call reports progress. Many clients give up on a call that says nothing for a minute.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
/// How long a poll waits for the call that it has just resumed.
const RESUME_TIMEOUT: Duration = Duration::from_millis(250);

/// Makes a call for a client without tasks, whose request stays open while the call is suspended.
pub(super) async fn run_to_end(route: Arc<Route>, context: ToolContext, tool: String, arguments: Value) -> Outcome {
    let outcome = route.clone().run(context.clone(), tool, Ok(arguments)).await;
    if outcome.pending.is_none() {
        return outcome;
    }
    Box::pin(wait_until_done(route, context, outcome)).await
}

/// If the client gives up, the call is withdrawn, because nobody else could resume it.
async fn wait_until_done(route: Arc<Route>, context: ToolContext, mut outcome: Outcome) -> Outcome {
    let id = context.call_id();
    let mut round = 0;
    while let Some(pending) = &outcome.pending {
        let description = route.pipeline.describe_pending(context.caller(), pending).await;
        context.progress(f64::from(round), None, Some(&description));
        round += 1;
        outcome = route.resume(&context, None, &id, PROGRESS_INTERVAL).await.unwrap_or_else(Outcome::failure);
    }
    if context.token().is_cancelled() {
        let _ = route.pipeline.cancel_pending(context.caller(), &id).await;
    }
    outcome
}

/// Builds the response that hands a suspended call to the client as a task.
pub(super) fn created(call_id: &str, outcome: &Outcome) -> Result<CallToolResponse, ErrorData> {
    let mut task = working_task(call_id, now());
    task["resultType"] = "task".into();
    task["statusMessage"] = json!(outcome.text);
    let task: CreateTaskResult = from_wire(task).map_err(|error| to_protocol_error(&error))?;
    Ok(task.into())
}

impl Handler {
    /// Answers `tasks/get`, and resumes the call unless it is running already.
    pub(super) async fn poll_task(&self, id: &str, request: &RequestContext<RoleServer>) -> Result<GetTaskResult> {
        let pipeline = &self.service.route.pipeline;
        let caller = self.caller(request);
        let PendingStatus { tool, created_at, is_running } = pipeline.pending_status(caller, id).await?;
        let entry = pipeline.registry.get(&tool, caller)?;
        let outcome = if is_running { None } else { self.resume(id, caller).await };

        let mut task = working_task(id, created_at);
        match outcome {
            None => {}
            Some(outcome) if outcome.pending.is_some() => task["statusMessage"] = outcome.text.into(),
            Some(Outcome { error: Some(error), .. }) if error.code() == ErrorCode::Cancelled => {
                task["status"] = "cancelled".into();
            }
            Some(outcome) => {
                task["status"] = "completed".into();
                task["result"] = json!(to_result(outcome, entry.tool.spec.output_schema.as_ref(), request));
            }
        }
        from_wire(task)
    }

    /// Resumes a call, and returns its outcome if that comes soon. Otherwise the call goes on in the background.
    async fn resume(&self, id: &str, caller: &Caller) -> Option<Outcome> {
        let route = self.service.route.for_concurrent_calls(Client::default());
        let (context, running) = self.service.new_call(&route, caller);
        let id = id.to_owned();
        let resumed = runtime::handle().spawn(async move {
            let _running = running;
            route.resume(&context, None, &id, Duration::ZERO).await
        });
        let finished = tokio::time::timeout(RESUME_TIMEOUT, resumed).await.ok()?;
        Some(runtime::task_result(finished).unwrap_or_else(Outcome::failure))
    }
}

fn working_task(id: &str, created_at: f64) -> Value {
    json!({
        "taskId": id,
        "status": "working",
        "createdAt": timestamp(created_at),
        "lastUpdatedAt": timestamp(now()),
        "ttlMs": null,
        "pollIntervalMs": 500,
    })
}

fn timestamp(unix_seconds: f64) -> String {
    humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + Duration::from_secs_f64(unix_seconds)).to_string()
}
