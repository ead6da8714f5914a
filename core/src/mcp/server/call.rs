//! `tools/call`, and approval by the client's user.
//!
//! With a handshake, the server asks and the request stays open. In the stateless era the question
//! is the request's result, and the answer comes with a repeat of the request. The call itself stays
//! here meanwhile, so nothing runs twice, and what runs is what was shown.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_lite::future::or;
use rmcp::model::{CallToolRequestParams, CallToolResponse, InputRequiredResult, ServerRequest};
use rmcp::service::{PeerRequestOptions, RequestContext, RequestHandle};
use rmcp::{ErrorData, RoleServer};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::guard::Visit;
use super::handler::{Handler, is_stateless};
use super::progress::Progress;
use super::roots::{self, Rooted};
use super::tasks;
use crate::mcp::from_wire;
use crate::mcp::outcomes::{to_protocol_error, to_result};
use crate::os::lock;
use crate::outcome::Outcome;
use crate::pipeline::{Client, ElicitationRequest, Mailbox};
use crate::runtime;
use crate::text::cut_middle;
use crate::tool::{BoxFuture, Caller, ToolContext};

const KEY: &str = "approval";
const MAX_WAITING: usize = 1000;
const MAX_DIFF_BYTES: usize = 100_000;

/// Calls that wait for a client to come back, by the secret that it was given.
#[derive(Default)]
pub(super) struct Waiting(Mutex<HashMap<String, Parked>>);

struct Parked {
    /// Only the same caller's same request may take it up.
    request: blake3::Hash,
    call: Running,
    plea: ElicitationRequest,
}

struct Running {
    outcome: BoxFuture<Outcome>,
    context: ToolContext,
    events: Option<Arc<Mailbox>>,
    pleas: Option<mpsc::UnboundedReceiver<ElicitationRequest>>,
    /// Set once it runs by itself, as it must to expire while it waits.
    is_detached: bool,
}

enum Stop {
    Ended(Outcome),
    Asks(ElicitationRequest),
}

impl Handler {
    pub(super) async fn call(
        &self,
        call: CallToolRequestParams,
        request: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let is_cleared = self.service.route.client.is_cleared;
        let vouched = request
            .meta
            .get(crate::mcp::CALLER)
            .filter(|_| is_cleared)
            .map(|caller| from_wire::<Caller>(caller.clone()));
        let vouched = vouched.transpose().map_err(|error| to_protocol_error(&error))?;
        let (tool, caller) = (call.name.to_string(), vouched.as_ref().unwrap_or(self.caller(request)));
        let entry = self.service.route.pipeline.registry.get(&tool, caller);
        let can_ask = request
            .client_capabilities()
            .and_then(|client| client.elicitation)
            .is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
        let parks = is_stateless(request) && (can_ask || call.request_state.is_some());
        let identity = parks.then(|| identity(&call, caller));
        let mut running = match (&call.request_state, identity) {
            (Some(state), Some(identity)) => {
                let mut waiting = lock(&self.service.waiting.0);
                let is_own = waiting.get(state).is_some_and(|parked| parked.request == identity);
                let Parked { call: running, plea, .. } =
                    is_own.then(|| waiting.remove(state)).flatten().ok_or_else(|| {
                        ErrorData::invalid_params(
                            "`requestState` is not this call's, or was used, or has expired",
                            None,
                        )
                    })?;
                drop(waiting);
                match call.input_responses.as_ref().and_then(|given| decision(given.get(KEY)?)) {
                    Some(decision) => drop(plea.answer.send(decision)),
                    None => return self.park(identity, running, plea),
                }
                running
            }
            _ => match self.roots.tools(self.service.reroot.as_ref().filter(|_| entry.is_ok()), &call, request).await {
                Ok(Rooted::Ready(tools)) => {
                    self.start(call, request, caller, Client { tools, is_cleared, ..Client::default() }, can_ask)
                }
                Ok(Rooted::Unknown) => return needs(roots::KEY, json!({"method": "roots/list"}), None),
                Err(error) => return Ok(to_result(Err(error).into(), None, request).into()),
            },
        };
        let progress = request.meta.get_progress_token().zip(running.events.clone());
        let attended = running.attend(request, parks);
        let stop = match progress {
            Some((token, events)) => Box::pin(Progress::new(token, &request.peer, events).beside(attended)).await,
            None => attended.await,
        };
        match (stop, entry) {
            (Stop::Asks(plea), _) => self.park(identity.unwrap_or(blake3::hash(b"")), running, plea),
            (Stop::Ended(outcome), _) if outcome.pending.is_some() => {
                tasks::created(&running.context.call_id(), &outcome)
            }
            // Unknown or hidden. It has still been through the pipeline, so that the audit log has it.
            (Stop::Ended(Outcome { error: Some(error), .. }), Err(_)) => Err(to_protocol_error(&error)),
            (Stop::Ended(outcome), entry) => Ok(to_result(
                outcome,
                entry.as_ref().ok().and_then(|entry| entry.tool.spec.output_schema.as_ref()),
                request,
            )
            .into()),
        }
    }

    fn start(
        &self,
        call: CallToolRequestParams,
        request: &RequestContext<RoleServer>,
        caller: &Caller,
        client: Client,
        can_ask: bool,
    ) -> Running {
        let events = request.meta.get_progress_token().map(|_| Arc::default());
        let (approver, pleas) = can_ask.then(mpsc::unbounded_channel).unzip();
        let route = self.service.route.side_by_side(Client { events: events.clone(), approver, ..client });
        let context = route.context_under(None, caller.clone(), self.service.context.token().child_token());
        let has_tasks = request.client_capabilities().is_some_and(|client| client.supports_tasks())
            && self.service.route.pipeline.may_put_aside();
        let own = context.clone();
        let outcome = Box::pin(async move {
            let outcome = route
                .clone()
                .run(own.clone(), call.name.into(), Ok(call.arguments.map_or(Value::Null, Value::Object)))
                .await;
            if outcome.pending.is_some() && !has_tasks {
                Box::pin(tasks::wait_out(route, own, outcome)).await
            } else {
                outcome
            }
        });
        Running { outcome, context, events, pleas, is_detached: false }
    }

    fn park(
        &self,
        request: blake3::Hash,
        mut call: Running,
        plea: ElicitationRequest,
    ) -> Result<CallToolResponse, ErrorData> {
        if !call.is_detached {
            let task = runtime::on_our_threads({
                let outcome = call.outcome;
                async { Ok(outcome.await) }
            });
            call.outcome = Box::pin(async { task.await.unwrap_or_else(|failure| Err(failure).into()) });
            call.is_detached = true;
        }
        let mut waiting = lock(&self.service.waiting.0);
        waiting.retain(|_, parked| !parked.plea.answer.is_closed());
        if waiting.len() >= MAX_WAITING {
            return Err(ErrorData::internal_error(format!("{MAX_WAITING} calls already wait for approval"), None));
        }
        let (state, question) = (uuid::Uuid::new_v4().simple().to_string(), elicitation(&plea));
        waiting.insert(state.clone(), Parked { request, call, plea });
        needs(KEY, question, Some(state))
    }
}

impl Running {
    /// Runs the call for as long as this request can carry it.
    async fn attend(&mut self, request: &RequestContext<RoleServer>, parks: bool) -> Stop {
        let ended = async {
            let outcome = (&mut self.outcome).await;
            self.events.as_ref().inspect(|events| events.stop_taking());
            Stop::Ended(outcome)
        };
        let asks = async {
            while let Some(pleas) = &mut self.pleas
                && let Some(plea) = pleas.recv().await
            {
                if parks {
                    return Stop::Asks(plea);
                }
                Box::pin(ask(request, plea)).await;
            }
            std::future::pending().await
        };
        let cancel = async {
            or(request.ct.cancelled(), Visit::left(request)).await;
            self.context.token().cancel();
            std::future::pending().await
        };
        or(ended, or(asks, cancel)).await
    }
}

/// A client that reads and writes the arguments again may put them in another order.
fn identity(call: &CallToolRequestParams, caller: &Caller) -> blake3::Hash {
    let mut request = json!([call.name, call.arguments.as_ref().filter(|given| !given.is_empty()), caller]);
    request.sort_all_objects();
    blake3::hash(request.to_string().as_bytes())
}

async fn ask(request: &RequestContext<RoleServer>, mut plea: ElicitationRequest) {
    /// Takes the question off the user's screen, if the call ends or moves on without its answer.
    struct Open(Option<RequestHandle<RoleServer>>);
    impl Drop for Open {
        fn drop(&mut self) {
            self.0.take().map(|unanswered| runtime::handle().spawn(unanswered.cancel(None)));
        }
    }
    let Ok(question) = from_wire::<ServerRequest>(elicitation(&plea)) else { return };
    let Ok(sent) = request.peer.send_cancellable_request(question, PeerRequestOptions::no_options()).await else {
        return;
    };
    let mut open = Open(None);
    let withdrawn = async {
        plea.answer.closed().await;
        None
    };
    let Some(reply) = or(async { Some((&mut open.0.insert(sent).rx).await) }, withdrawn).await else { return };
    open.0 = None;
    if let Ok(Ok(reply)) = reply
        && let Some(decision) = decision(&json!(reply))
    {
        drop(plea.answer.send(decision));
    }
}

/// Some clients cannot show a form with no field.
fn elicitation(plea: &ElicitationRequest) -> Value {
    let diff = plea.diff.as_ref().map(|diff| format!("\n\n{}", cut_middle(diff, MAX_DIFF_BYTES).0)).unwrap_or_default();
    let form =
        json!({"type": "object", "properties": {"approve": {"type": "boolean", "title": "Approve", "default": true}}});
    json!({"method": "elicitation/create", "params": {"mode": "form", "message": format!("{}{diff}", plea.message), "requestedSchema": form}})
}

/// As an approver would put it.
fn decision(reply: &Value) -> Option<Value> {
    let action = reply["action"].as_str().filter(|action| ["accept", "decline", "cancel"].contains(action))?;
    Some((action == "accept" && matches!(reply["content"]["approve"], Value::Null | Value::Bool(true))).into())
}

fn needs(key: &str, request: Value, state: Option<String>) -> Result<CallToolResponse, ErrorData> {
    let requests =
        from_wire(json!({key: request})).map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
    Ok(InputRequiredResult::new(Some(requests), state).into())
}
