//! Checks an HTTP request before rmcp sees it: its Host and Origin, its token, its caller, its session and the limits.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_lite::future::or;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;

use super::handler::Handler;
use super::quota::{Permit, Quota};
use super::refusal::{Refusal, Response, json_response, refuse, too_many, try_again, unauthorized};
use super::sessions::Sessions;
use super::{Access, CANCEL_TIMEOUT, Service};
use crate::log::log;
use crate::mcp::message::{Parsed, parse_from_client};
use crate::runtime;
use crate::text::replace_lone_surrogates;
use crate::tool::Caller;

const SESSION_HEADER: &str = "mcp-session-id";
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the server goes on reading a body that it has refused.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

/// The sender of an HTTP request. It reaches the handler in the request's extensions.
#[derive(Clone)]
pub(super) struct HttpClient {
    pub(super) caller: Caller,
    disconnected: CancellationToken,
}

impl HttpClient {
    /// Returns `None` for a request on stdio.
    pub(super) fn of(request: &RequestContext<RoleServer>) -> Option<&Self> {
        request.extensions.get::<Parts>()?.extensions.get()
    }

    /// Waits until the client has dropped the connection that the response would go to. On stdio it waits for ever.
    pub(super) async fn disconnected(request: &RequestContext<RoleServer>) {
        match Self::of(request) {
            Some(client) => client.disconnected.cancelled().await,
            None => std::future::pending().await,
        }
    }
}

pub(super) struct Guard {
    pub(super) service: Arc<Service>,
    rmcp: StreamableHttpService<Handler, LocalSessionManager>,
    access: Access,
    sessions: Sessions,
    /// Counts the requests for tool calls, until their responses are sent.
    calls: Quota,
    /// Counts the requests of every kind, so that one caller cannot hold all the connections.
    requests: Quota,
    /// The server is about to end, and starts nothing new.
    is_draining: AtomicBool,
}

impl Guard {
    /// `closing` ends the sessions, and the streams that clients keep open.
    pub(super) fn new(service: Service, access: Access, closing: CancellationToken) -> Self {
        let service = Arc::new(service);
        let config = &service.route.pipeline.config;
        let calls = Quota::new(config.limits.http_calls, config.calls_per_caller());
        // A call needs its own request and perhaps one to cancel it or to answer a question. A session has a stream.
        let requests_per_caller =
            config.calls_per_caller().saturating_mul(2).saturating_add(config.sessions_per_caller());
        let requests = Quota::new(usize::MAX, requests_per_caller);
        let sessions = Sessions::new(config.limits.http_sessions, config.sessions_per_caller());
        // The guard checks the host and the body's size itself.
        let rmcp_config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_json_response(true)
            .with_sse_retry(None)
            .with_max_request_body_bytes(usize::MAX)
            .with_cancellation_token(closing);
        let (shared_service, is_trusted) = (service.clone(), access.trusts_roots);
        let new_handler = move || Ok(Handler::new(shared_service.clone(), is_trusted));
        let rmcp = StreamableHttpService::new(new_handler, sessions.manager.clone(), rmcp_config);
        Self { service, rmcp, access, sessions, calls, requests, is_draining: false.into() }
    }

    pub(super) async fn respond(&self, request: Request<Incoming>) -> Response {
        // A load balancer asks under the server's address and with no token, so this comes before every check.
        if request.uri().path() == "/healthz" && matches!(*request.method(), Method::GET | Method::HEAD) {
            return *self.health();
        }
        self.check_and_forward(request).await.unwrap_or_else(|refusal| *refusal)
    }

    /// Refuses new calls, and waits until the running ones have answered. Those that take too long are cancelled.
    pub(super) async fn drain(&self) {
        self.is_draining.store(true, Ordering::Release);
        let Service { route, running, .. } = &*self.service;
        let limit = route.pipeline.config.limits.drain_timeout;
        log!(Info, "the server is draining. Calls still running: {}", running.used());
        let finished = async {
            self.calls.unused().await;
            running.unused().await;
        };
        let time_out = async {
            runtime::sleep_until(limit.deadline()).await;
            log!(
                Warn,
                "calls that did not end within {limit} (`limits.drain_timeout`) are cancelled: {}",
                running.used()
            );
        };
        or(finished, time_out).await;
        self.service.end_calls().await;
        self.calls.wait_until_unused(CANCEL_TIMEOUT).await;
    }

    fn health(&self) -> Refusal {
        if self.is_draining.load(Ordering::Acquire) {
            return json_response(StatusCode::SERVICE_UNAVAILABLE, r#"{"status":"draining"}"#.into());
        }
        json_response(StatusCode::OK, r#"{"status":"ok"}"#.into())
    }

    async fn check_and_forward(&self, request: Request<Incoming>) -> Result<Response, Refusal> {
        let (mut parts, body) = request.into_parts();
        if !self.access.allows_address(&parts.headers) {
            let reason = "Host and Origin must name a loopback address, or one of `allowed_hosts`";
            return Err(refuse(StatusCode::FORBIDDEN, b"", reason));
        }
        if parts.uri.path().trim_end_matches('/') != "/mcp" {
            return Err(refuse(StatusCode::NOT_FOUND, b"", "MCP is served at /mcp"));
        }
        let caller = self.identify(&parts.headers).await?;
        let user = caller.user_id.clone().unwrap_or_default();
        let request_permit =
            self.requests.take(&user).map_err(|full| too_many(full, b"", "open requests", "http_calls"))?;
        let owner = caller.owner();
        let session = session_id(&parts.headers).map(str::to_owned);
        let in_use = session.as_ref().and_then(|id| self.sessions.enter(id, &owner));
        if session.is_some() && in_use.is_none() {
            let reason = "there is no such session. Send `initialize` for a new one";
            return Err(refuse(StatusCode::NOT_FOUND, b"", reason));
        }
        let (body, call_permit) =
            if parts.method == Method::POST { self.read_message(body, &user).await? } else { (Bytes::new(), None) };

        if parts.headers.get(header::ACCEPT).is_none_or(|accepted| accepted == "*/*") {
            parts.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        }
        let is_delete = parts.method == Method::DELETE;
        let disconnected = CancellationToken::new();
        let held = (disconnected.clone().drop_guard(), request_permit, call_permit, in_use);
        parts.extensions.insert(HttpClient { caller, disconnected });
        let mut response = self.rmcp.handle(Request::from_parts(parts, Full::new(body))).await;

        match (session, session_id(response.headers())) {
            (None, Some(opened)) => self.sessions.add(opened, &owner, &user),
            (Some(ended), _) if is_delete && response.status().is_success() => {
                self.sessions.remove(&ended);
                // rmcp answers 202, which the official Python client reports as a failure.
                *response.status_mut() = StatusCode::NO_CONTENT;
            }
            _ => {}
        }
        Ok(keep_until_sent(response, held))
    }

    /// Finds out who is calling: from the token, and then from the host, whose answer can only narrow that.
    async fn identify(&self, headers: &HeaderMap) -> Result<Caller, Refusal> {
        let Service { route, context, .. } = &*self.service;
        let caller = match self.access.caller_for(headers) {
            Some(caller) => caller.clone(),
            None if self.access.demands_token() => return Err(unauthorized("the bearer token is missing or wrong")),
            None => context.caller().clone(),
        };
        if !self.access.identifies {
            return Ok(caller);
        }
        let headers = headers.keys().map(|name| (name.to_string(), joined_values(headers, name))).collect();
        let identified = route.pipeline.identify(route, context, headers).await;
        identified.and_then(|identified| caller.narrowed(identified)).map_err(|error| unauthorized(error.message()))
    }

    /// Reads and checks the body of a POST. Returns the bytes for rmcp, and the permit that a tool call must hold.
    async fn read_message(&self, body: Incoming, user: &str) -> Result<(Bytes, Option<Permit>), Refusal> {
        let bytes = self.read_body(body).await?;
        let message = match parse_from_client(&bytes) {
            Parsed::Message(message) => message,
            Parsed::Ignored => return Err(json_response(StatusCode::ACCEPTED, String::new())),
            Parsed::Refused(error) => return Err(json_response(StatusCode::BAD_REQUEST, error.to_string())),
        };
        self.service.roots_version.observe(&message);

        // Only requests are limited. Cancellations and responses always pass, since they are what ends a call.
        let call_permit = match &message {
            ClientJsonRpcMessage::Request(message) => self.admit(&message.request, &bytes, user).await?,
            _ => None,
        };
        Ok((bytes_for_rmcp(bytes, &message), call_permit))
    }

    async fn admit(&self, request: &ClientRequest, bytes: &[u8], user: &str) -> Result<Option<Permit>, Refusal> {
        let starts_work = match request {
            // With a `requestState`, it brings the answer for a call that is already running.
            ClientRequest::CallToolRequest(call) => call.params.request_state.is_none(),
            ClientRequest::InitializeRequest(_) | ClientRequest::GetTaskRequest(_) => true,
            _ => false,
        };
        if starts_work && self.is_draining.load(Ordering::Acquire) {
            return Err(try_again(StatusCode::SERVICE_UNAVAILABLE, bytes, "the server is shutting down"));
        }
        match request {
            ClientRequest::CallToolRequest(_) => {
                let permit = self.calls.take(user);
                permit.map(Some).map_err(|full| too_many(full, bytes, "calls in flight", "http_calls"))
            }
            ClientRequest::InitializeRequest(_) => {
                let room = self.sessions.make_room(user).await;
                room.map(|()| None).map_err(|full| too_many(full, bytes, "sessions in use", "http_sessions"))
            }
            _ => Ok(None),
        }
    }

    async fn read_body(&self, mut body: Incoming) -> Result<Bytes, Refusal> {
        let limit = self.service.route.pipeline.config.limits.http_body_bytes;
        if body.size_hint().lower() <= limit as u64 {
            match tokio::time::timeout(BODY_TIMEOUT, Limited::new(&mut body, limit).collect()).await {
                Ok(Ok(whole)) => return Ok(whole.to_bytes()),
                Ok(Err(error)) if error.is::<LengthLimitError>() => {}
                _ => return Err(refuse(StatusCode::REQUEST_TIMEOUT, b"", "the message did not arrive whole")),
            }
        }
        // Most clients read no response until they have sent everything, so closing the socket would hide the refusal.
        let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
        tokio::spawn(tokio::time::timeout(DISCARD_TIMEOUT, discard));
        let reason = format!("a message may have at most {limit} bytes (`limits.http_body_bytes`)");
        Err(refuse(StatusCode::PAYLOAD_TOO_LARGE, b"", &reason))
    }
}

/// rmcp parses the body again and must find the same message. So a body that our parser may have repaired is replaced:
/// an unreadable response, or one with a lone surrogate, null arguments or a byte order mark.
fn bytes_for_rmcp(body: Bytes, message: &ClientJsonRpcMessage) -> Bytes {
    let may_be_repaired = matches!(message, ClientJsonRpcMessage::Error(_))
        || matches!(replace_lone_surrogates(&body), Cow::Owned(_))
        || memchr::memmem::find(&body, b"null").is_some()
        || !body.starts_with(b"{");
    if may_be_repaired { serde_json::to_vec(message).unwrap_or_default().into() } else { body }
}

/// Keeps `value` alive until hyper drops the response's body, which it does once that is sent or the connection ends.
fn keep_until_sent(response: Response, value: impl Send + Sync + 'static) -> Response {
    // The body cannot fail, so this closure never runs. It only owns the value.
    let own_value = move |never| {
        let _ = &value;
        never
    };
    response.map(|body| body.map_err(own_value).boxed())
}

fn session_id(headers: &HeaderMap) -> Option<&str> {
    headers.get(SESSION_HEADER)?.to_str().ok()
}

fn joined_values(headers: &HeaderMap, name: &HeaderName) -> String {
    let values: Vec<_> = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
    values.join(", ")
}
