//! Makes one call to a server's tool. A call that may have reached the server is never sent again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::or;
use rmcp::ServiceError;
use rmcp::model::{CallToolRequest, CallToolRequestParams, InputRequests, InputResponses, ServerResult};
use serde_json::{Value, json};

use super::Remote;
use super::connection::Connection;
use super::errors::{is_unsent, refusal_status};
use super::masking::{change_strings, mask_result};
use crate::log::log;
use crate::mcp::CALLER_KEY;
use crate::mcp::outcomes::{from_protocol_error, from_result, read_tool_result};
use crate::mcp::request::send_cancellable;
use crate::outcome::{Output, Result, ToolError, error};
use crate::pipeline::Route;
use crate::runtime;
use crate::tool::ToolContext;

/// How often a server may send a call back for more input.
const MAX_ROUNDS: usize = 10;
/// How long a call's result waits for the new list of tools that the server announced during the call.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(5);

impl Remote {
    /// Calls the tool that the server knows as `name`. `is_wrapped` says whether the tool's output schema, if it has
    /// one, wraps the value in `result`.
    pub(super) async fn call(
        self: Arc<Self>,
        context: ToolContext,
        name: Arc<str>,
        arguments: Value,
        is_wrapped: Option<bool>,
    ) -> Result<Output> {
        let target = &self.target;
        let mut params = params_for(&context, &name, arguments);
        if self.runs_saved_kit {
            params.meta.get_or_insert_default().insert(CALLER_KEY.into(), json!(context.caller()));
        }
        for _ in 0..MAX_ROUNDS {
            match self.request(&context, &params).await? {
                ServerResult::InputRequiredResult(required) => {
                    params.input_responses = required.input_requests.map(decline_all);
                    params.request_state = required.request_state;
                }
                result => {
                    let result = read_tool_result(result).ok_or_else(|| {
                        error!(InvalidOutput, "{target} answered with something that is not a tool's result. It may have run, so check before you try again.")
                    })?;
                    return mask_result(&target.passwords, from_result(result, is_wrapped));
                }
            }
        }
        Err(error!(
            Failed,
            "{target} asked for more input {MAX_ROUNDS} times, which a mounted server cannot be given. Use another tool."
        ))
    }

    /// Sends `tools/call`. If the server is known not to have received it, this reconnects and sends it once more.
    pub(super) async fn request(
        self: &Arc<Self>,
        context: &ToolContext,
        params: &CallToolRequestParams,
    ) -> Result<ServerResult> {
        let target = &self.target;
        let not_made = |error: ToolError| error.within("the call was not made");
        let mut has_retried = false;
        loop {
            let connection = self.connect().await.map_err(not_made)?;
            connection.add_user(&context.caller().user_id);
            let changes_before = connection.notifications.tool_list.count();
            let error = match send(&connection, context, params.clone()).await {
                Ok(result) => {
                    if connection.notifications.tool_list.count() != changes_before {
                        self.wait_for_refresh().await;
                    }
                    return Ok(result);
                }
                Err(ServiceError::McpError(mut error)) => {
                    error.message = target.redact(&error.message).into();
                    if let Some(data) = &mut error.data {
                        change_strings(data, &|text| *text = target.redact(text));
                    }
                    return Err(from_protocol_error(error));
                }
                // Closing the kit ends the connection too. The pipeline is about to report the cancellation instead.
                Err(_) if context.is_cancelled() => std::future::pending().await,
                Err(error) => error,
            };

            let shows_exceptions = Route::of(context).is_some_and(|route| route.pipeline.config.show_exceptions);
            let may_see_all = shows_exceptions || context.caller().user_id.is_none();
            let reason = connection.handle_failure(&error, may_see_all).await;
            log!(Warn, "a call to {target} has failed: {reason}");
            let error = match refusal_status(&error) {
                Some(..500) => not_made(error!(Failed, "{target} refused it: {reason}")),
                Some(_) => error!(
                    Failed,
                    "{target} failed, so the call may or may not have run. It was not repeated. The cause: {reason}"
                ),
                None if !is_unsent(&error) => error!(
                    Failed,
                    "{target} gave no answer, so the call may or may not have run. It was not repeated, and the next call connects again. The cause: {reason}"
                ),
                None if has_retried => not_made(error!(Failed, "{target} was not reached: {reason}")),
                None => {
                    has_retried = true;
                    continue;
                }
            };
            return Err(error);
        }
    }

    /// Lists the tools again, so that the caller can use a new one at once. A slow listing goes on in the background.
    async fn wait_for_refresh(self: &Arc<Self>) {
        let task = runtime::handle().spawn(self.clone().refresh());
        let refreshed = async {
            let _ = task.await;
        };
        or(refreshed, runtime::sleep_until(Some(Instant::now() + REFRESH_TIMEOUT))).await;
    }
}

/// The parameters of a call to the tool `name`. They name the call's span, if it has one.
pub(super) fn params_for(context: &ToolContext, name: &str, arguments: Value) -> CallToolRequestParams {
    let mut params = CallToolRequestParams::new(name.to_owned());
    if let Value::Object(arguments) = arguments {
        params.arguments = Some(arguments);
    }
    for (name, value) in context.trace_headers() {
        params.meta.get_or_insert_default().insert(name, value.into());
    }
    params
}

/// The client declares no capability, so it declines whatever a server asks for all the same.
fn decline_all(requests: InputRequests) -> InputResponses {
    requests.into_keys().map(|key| (key, json!({"action": "decline"}))).collect()
}

/// Sends the request, and passes its progress to `context`. Dropping the future tells the server to stop.
async fn send(
    connection: &Connection,
    context: &ToolContext,
    params: CallToolRequestParams,
) -> Result<ServerResult, ServiceError> {
    let listener = connection.notifications.listen_for_progress(context.clone());
    let mut request = CallToolRequest::new(params);
    request.extensions.insert(listener.id);
    send_cancellable(&connection.peer, request.into()).await
}
