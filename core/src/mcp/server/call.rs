//! Handles `tools/call`: runs the call in the pipeline, and passes on its progress and its requests for approval.
//!
//! After a handshake, the server sends such a request to the client while the call's own request stays open. A
//! stateless server cannot send requests, so it parks the call (see `parked`).

use std::path::PathBuf;
use std::sync::Arc;

use futures_lite::future::or;
use rmcp::model::{CallToolRequestParams, CallToolResponse, ClientCapabilities, InputRequiredResult};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::guard::HttpClient;
use super::handler::{Handler, internal_error, is_stateless};
use super::parked::{ParkedCall, fingerprint};
use super::progress::Progress;
use super::roots::{self, ClientRoots};
use super::{elicitation, tasks};
use crate::mcp::outcomes::{to_protocol_error, to_result};
use crate::mcp::{CALLER_KEY, from_wire};
use crate::outcome::{Outcome, Result};
use crate::pipeline::{Client, ElicitationRequest, Mailbox};
use crate::runtime;
use crate::tool::{BoxFuture, Caller, ToolContext, Trace, TraceHeaders};

/// The key of an approval in a stateless server's `inputRequests`, and in the client's `inputResponses`.
const APPROVAL_KEY: &str = "approval";

/// A call that has entered the pipeline. It can outlive the request that started it.
pub(super) struct RunningCall {
    pub(super) outcome: BoxFuture<Outcome>,
    pub(super) context: ToolContext,
    /// Set if the client asked for progress.
    pub(super) events: Option<Arc<Mailbox>>,
    /// Set if the client can ask its user.
    pub(super) questions: Option<mpsc::UnboundedReceiver<ElicitationRequest>>,
    /// Whether it runs as a task of its own.
    pub(super) is_spawned: bool,
    /// The client has mounted this kit as an app, so it gets events and requests for approval whole.
    pub(super) is_for_host: bool,
}

/// Why a request stops driving its call.
pub(super) enum Step {
    Finished(Outcome),
    /// The call must be parked until a stateless client answers this.
    NeedsApproval(ElicitationRequest),
}

impl Handler {
    pub(super) async fn call(
        &self,
        params: CallToolRequestParams,
        request: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let forwarded_caller = self.forwarded_caller(request).map_err(|error| to_protocol_error(&error))?;
        let caller = forwarded_caller.as_ref().unwrap_or(self.caller(request));
        let entry = self.service.route.pipeline.registry.get(&params.name, caller);
        let capabilities = request.client_capabilities().unwrap_or_default();
        let may_park = is_stateless(request) && (can_elicit(&capabilities) || params.request_state.is_some());
        let fingerprint = if may_park { Some(fingerprint(&params, caller)) } else { None };

        let mut call = if let Some(state) = &params.request_state
            && let Some(fingerprint) = fingerprint
        {
            let parked = self.service.parked.take(state, fingerprint)?;
            let reply = params.input_responses.as_ref().and_then(|responses| responses.get(APPROVAL_KEY));
            let Some(is_approved) = reply.and_then(elicitation::decision) else { return self.park(parked) };
            // The approval may have expired meanwhile, and the call's outcome then says so.
            let _ = parked.question.answer.send(Ok(is_approved.into()));
            parked.call
        } else {
            let mut folders = None;
            if let Some(reroot) = &self.service.reroot
                && entry.is_ok()
                && roots::has_roots(&capabilities)
            {
                folders = match self.roots.folders(reroot, &params, request).await {
                    Ok(ClientRoots::Ready(folders)) => folders,
                    Ok(ClientRoots::NeedRoots) => {
                        return input_required(roots::KEY, json!({"method": "roots/list"}), None);
                    }
                    Err(error) => return Ok(to_result(Outcome::failure(error), None, request).into()),
                };
            }
            self.start(params, request, caller, folders, &capabilities)
        };

        let outcome = match call.drive_with_progress(request, may_park).await {
            Step::Finished(outcome) => outcome,
            Step::NeedsApproval(question) => {
                let fingerprint = fingerprint.expect("only a call that may be parked stops for an approval");
                return self.park(ParkedCall { fingerprint, call, question });
            }
        };
        if outcome.pending.is_some() {
            return tasks::created(&call.context.call_id(), &outcome);
        }
        // A call to an unknown or hidden tool goes through the pipeline like any other, so that the audit log has it.
        if entry.is_err()
            && let Some(error) = &outcome.error
        {
            return Err(to_protocol_error(error));
        }
        let output_schema = entry.as_ref().ok().and_then(|entry| entry.tool.spec.output_schema.as_ref());
        Ok(to_result(outcome, output_schema, request).into())
    }

    /// Returns the caller that the request names. Only the process that loaded this saved kit may name one.
    fn forwarded_caller(&self, request: &RequestContext<RoleServer>) -> Result<Option<Caller>> {
        match request.meta.get(CALLER_KEY) {
            Some(caller) if self.service.route.client.is_cleared => from_wire(caller.clone()).map(Some),
            _ => Ok(None),
        }
    }

    /// Prepares a call. `roots` are the client's own.
    fn start(
        &self,
        params: CallToolRequestParams,
        request: &RequestContext<RoleServer>,
        caller: &Caller,
        roots: Option<Arc<[PathBuf]>>,
        capabilities: &ClientCapabilities,
    ) -> RunningCall {
        let wants_events = request.meta.get_progress_token().is_some();
        let (client, questions) = Client::listening(wants_events, can_elicit(capabilities));
        let client = Client { roots, is_cleared: self.service.route.client.is_cleared, ..client };
        let events = client.events.clone();
        let route = self.service.route.for_concurrent_calls(client);
        let (mut context, running) = self.service.new_call(&route, caller);
        if route.pipeline.any_kit(&|config| config.tracing) {
            context = context.under_remote(None, trace_of(request));
        }
        let uses_tasks = capabilities.supports_tasks() && route.pipeline.may_suspend_calls();
        let arguments = params.arguments.map_or(Value::Null, Value::Object);
        let call_context = context.clone();
        let outcome = Box::pin(async move {
            let _running = running;
            if uses_tasks {
                return route.run(call_context, params.name.into(), Ok(arguments)).await;
            }
            tasks::run_to_end(route, call_context, params.name.into(), arguments).await
        });
        RunningCall { outcome, context, events, questions, is_spawned: false, is_for_host: false }
    }

    /// Keeps the call, and returns the result that asks the client to repeat its request with the user's answer.
    fn park(&self, mut parked: ParkedCall) -> Result<CallToolResponse, ErrorData> {
        // No request drives a parked call, but it must keep running for its approval to expire.
        parked.call = parked.call.spawn();
        let form = elicitation::form(&parked.question.prompt);
        let state = self.service.parked.insert(parked, self.service.route.pipeline.config.calls_per_caller())?;
        input_required(APPROVAL_KEY, form, Some(state))
    }
}

impl RunningCall {
    /// Moves the call to a task of its own, unless it already has one. Dropping the result still stops it.
    fn spawn(self) -> Self {
        if self.is_spawned {
            return self;
        }
        let task = runtime::spawn_abortable(async { Ok(self.outcome.await) });
        let outcome = Box::pin(async { task.await.unwrap_or_else(Outcome::failure) });
        Self { outcome, is_spawned: true, ..self }
    }

    pub(super) async fn drive_with_progress(&mut self, request: &RequestContext<RoleServer>, may_park: bool) -> Step {
        let (Some(token), Some(events)) = (request.meta.get_progress_token(), self.events.clone()) else {
            return self.drive(request, may_park).await;
        };
        let progress = Progress { events: &events, token, peer: &request.peer, sends_whole_events: self.is_for_host };
        Box::pin(progress.forward_during(self.drive(request, may_park))).await
    }

    /// Runs the call until it ends or must be parked, and cancels it if the client does or goes away.
    async fn drive(&mut self, request: &RequestContext<RoleServer>, may_park: bool) -> Step {
        let finish = async {
            let outcome = self.outcome.as_mut().await;
            if let Some(events) = &self.events {
                events.stop_accepting();
            }
            Step::Finished(outcome)
        };
        let ask = async {
            while let Some(questions) = &mut self.questions
                && let Some(question) = questions.recv().await
            {
                if may_park {
                    return Step::NeedsApproval(question);
                }
                Box::pin(elicitation::ask(request, question, self.is_for_host)).await;
            }
            std::future::pending().await
        };
        let cancel = async {
            or(request.ct.cancelled(), HttpClient::disconnected(request)).await;
            self.context.token().cancel();
            std::future::pending().await
        };
        or(finish, or(ask, cancel)).await
    }
}

/// The span that the client names as the call's parent: in `_meta`, as MCP has it, or else in HTTP's headers.
pub(super) fn trace_of(request: &RequestContext<RoleServer>) -> TraceHeaders {
    let in_meta = Trace::headers_in(|name| request.meta.get(name)?.as_str());
    match request.extensions.get::<hyper::http::request::Parts>() {
        Some(http) if in_meta.is_empty() => Trace::headers_in(|name| http.headers.get(name)?.to_str().ok()),
        _ => in_meta,
    }
}

/// Whether the client can show its user a form. A client that names no mode has forms.
fn can_elicit(capabilities: &ClientCapabilities) -> bool {
    capabilities.elicitation.as_ref().is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

/// Builds the result that asks a stateless client to repeat its call, with the response to `request` under `key`.
fn input_required(key: &str, request: Value, state: Option<String>) -> Result<CallToolResponse, ErrorData> {
    let requests = from_wire(json!({key: request})).map_err(internal_error)?;
    Ok(InputRequiredResult::new(Some(requests), state).into())
}
