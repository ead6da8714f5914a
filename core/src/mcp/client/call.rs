//! One call to a server's tool. A call that may have reached the server is never sent again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::or;
use rmcp::model::{CallToolRequest, CallToolRequestParams, ClientRequest, InputRequests, ServerResult};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{RoleClient, ServiceError};
use serde_json::{Value, json};

use super::Remote;
use super::connect::Connection;
use super::masking::{change_strings, mask_result};
use super::trouble::{is_unsent, refusal_status};
use crate::mcp::outcomes::{from_protocol_error, from_result, tool_result};
use crate::outcome::{Output, Result, ToolError, error};
use crate::runtime;
use crate::tool::ToolContext;

/// How often a server may send a call back for more input.
const MAX_ROUNDS: usize = 10;
/// How long a call's result is kept back for the new list of tools that the server announced during it.
const LIST_PATIENCE: Duration = Duration::from_secs(5);

impl Remote {
    pub(super) async fn call(
        self: Arc<Self>,
        context: ToolContext,
        name: Arc<str>,
        arguments: Value,
        is_wrapped: Option<bool>,
    ) -> Result<Output> {
        let target = &self.target;
        let mut call = CallToolRequestParams::new(name.to_string());
        call.arguments = if let Value::Object(arguments) = arguments { Some(arguments) } else { None };
        if self.is_own_child {
            call.meta = Some(crate::mcp::from_wire(json!({crate::mcp::CALLER: context.caller()}))?);
        }
        for _ in 0..MAX_ROUNDS {
            let more = match self.deliver(&context, &call).await? {
                ServerResult::InputRequiredResult(more) => more,
                other => {
                    let misfit =
                        || error!(InvalidOutput, "{target} answered with something that is not a tool's result.");
                    let result = from_result(tool_result(other).ok_or_else(misfit)?, is_wrapped);
                    return mask_result(&target.passwords, result);
                }
            };
            // We declare no capability, so whatever is asked all the same gets a no.
            let declined =
                |asked: InputRequests| asked.into_keys().map(|key| (key, json!({"action": "decline"}))).collect();
            (call.input_responses, call.request_state) = (more.input_requests.map(declined), more.request_state);
        }
        Err(error!(Failed, "{target} asked for more input {MAX_ROUNDS} times, which a mounted server cannot be given."))
    }

    async fn deliver(self: &Arc<Self>, context: &ToolContext, call: &CallToolRequestParams) -> Result<ServerResult> {
        let (target, mut may_reconnect) = (&self.target, true);
        let unmade = |error: ToolError| error.within("the call was not made");
        loop {
            let connection = self.connect().await.map_err(unmade)?;
            let changes = connection.news.changes();
            let problem = match send(&connection, context, call.clone()).await {
                Ok(result) => {
                    if connection.news.changes() != changes {
                        let listed = runtime::handle().spawn(self.clone().refresh());
                        let late = runtime::sleep_until(Some(Instant::now() + LIST_PATIENCE));
                        or(async { drop(listed.await) }, late).await;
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
                // Closing the kit ends the connection too. The pipeline is about to report the cancellation.
                Err(_) if context.is_cancelled() => std::future::pending().await,
                Err(problem) => problem,
            };
            let why = connection.explain(&problem).await;
            match refusal_status(&problem) {
                Some(..500) => return Err(unmade(error!(Failed, "{target} refused it: {why}"))),
                Some(_) => {
                    return Err(error!(
                        Failed,
                        "{target} failed, so the call may or may not have run. It was not repeated. The cause: {why}"
                    ));
                }
                None => {}
            }
            if !is_unsent(&problem) {
                return Err(error!(
                    Failed,
                    "{target} gave no answer, so the call may or may not have run. It was not repeated, and the next call connects again. The cause: {why}"
                ));
            }
            if !std::mem::take(&mut may_reconnect) {
                return Err(unmade(error!(Failed, "{target} was not reached: {why}")));
            }
        }
    }
}

/// Dropping the future tells the server to stop.
async fn send(
    connection: &Connection,
    context: &ToolContext,
    call: CallToolRequestParams,
) -> Result<ServerResult, ServiceError> {
    struct Pending(Option<RequestHandle<RoleClient>>);
    impl Drop for Pending {
        fn drop(&mut self) {
            self.0.take().map(|unanswered| runtime::handle().spawn(unanswered.cancel(None)));
        }
    }
    let (mut request, listening) = (CallToolRequest::new(call), connection.news.listen(context.clone()));
    request.extensions.insert(listening.slot());
    let (request, mut pending) = (ClientRequest::CallToolRequest(request), Pending(None));
    let sent = connection.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
    let answer = (&mut pending.0.insert(sent).rx).await;
    pending.0 = None;
    answer.unwrap_or(Err(ServiceError::TransportClosed))
}
