//! Checks an HTTP request before rmcp sees it: its Host and Origin, its token, its caller, its session and the limits.

use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode, Uri};
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::Service;
use super::handler::Handler;
use super::sessions::Sessions;
use crate::mcp::message::{Parsed, invalid_request, parse_from_client};
use crate::outcome::Result;
use crate::settings::loopback;
use crate::text::replace_lone_surrogates;
use crate::tool::Caller;

type Response = hyper::Response<BoxBody<Bytes, Infallible>>;
/// The response to a request that does not reach rmcp.
type Refusal = Box<Response>;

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
    service: Arc<Service>,
    rmcp: StreamableHttpService<Handler, LocalSessionManager>,
    sessions: Sessions,
    /// The bearer token is kept as a hash, because hashes are compared in constant time.
    token: Option<blake3::Hash>,
    /// Whether the host says who each request is from.
    identifies: bool,
    /// Has a permit for each call that may be in flight.
    call_permits: Arc<Semaphore>,
}

impl Guard {
    pub(super) fn new(service: Service, identifies: bool) -> Result<Self> {
        let service = Arc::new(service);
        let config = &service.route.pipeline.config;
        let token = config.bearer_token(service.route.host_environment())?;
        let token = token.map(|token| blake3::hash(token.as_bytes()));
        let call_permits = Arc::new(Semaphore::new(config.limits.http_calls.min(Semaphore::MAX_PERMITS)));
        // Users whom the host tells apart must not choose their own roots, although they all know the token.
        let is_trusted = token.is_some() && !identifies;

        // The guard checks the host and the body's size itself.
        let rmcp_config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_json_response(true)
            .with_sse_retry(None)
            .with_max_request_body_bytes(usize::MAX)
            .with_cancellation_token(service.context.token().child_token());
        let sessions = Sessions::new();
        let shared_service = service.clone();
        let new_handler = move || Ok(Handler::new(shared_service.clone(), is_trusted));
        let rmcp = StreamableHttpService::new(new_handler, sessions.manager.clone(), rmcp_config);
        Ok(Self { service, rmcp, sessions, token, identifies, call_permits })
    }

    pub(super) async fn respond(&self, request: Request<Incoming>) -> Response {
        self.check_and_forward(request).await.unwrap_or_else(|refusal| *refusal)
    }

    async fn check_and_forward(&self, request: Request<Incoming>) -> Result<Response, Refusal> {
        let (mut parts, body) = request.into_parts();
        check_address(&parts)?;
        self.check_token(&parts.headers)?;
        let caller = self.identify(&parts.headers).await?;
        let owner = caller.owner();
        let session = session_id(&parts.headers).map(str::to_owned);
        let in_use = session.as_ref().and_then(|id| self.sessions.enter(id, &owner));
        if session.is_some() && in_use.is_none() {
            let reason = "there is no such session. Send `initialize` for a new one";
            return Err(refuse(StatusCode::NOT_FOUND, b"", reason));
        }
        let (body, call_permit) =
            if parts.method == Method::POST { self.read_message(body).await? } else { (Bytes::new(), None) };

        if parts.headers.get(header::ACCEPT).is_none_or(|accepted| accepted == "*/*") {
            parts.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        }
        let is_delete = parts.method == Method::DELETE;
        let disconnected = CancellationToken::new();
        let held = (disconnected.clone().drop_guard(), call_permit, in_use);
        parts.extensions.insert(HttpClient { caller, disconnected });
        let response = self.rmcp.handle(Request::from_parts(parts, Full::new(body))).await;

        match (session, session_id(response.headers())) {
            (None, Some(opened)) => self.sessions.add(opened, &owner),
            (Some(ended), _) if is_delete && response.status().is_success() => self.sessions.remove(&ended),
            _ => {}
        }
        Ok(keep_until_sent(response, held))
    }

    fn check_token(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let Some(expected) = self.token else { return Ok(()) };
        let authorization = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        if let Some((scheme, token)) = authorization.and_then(|value| value.split_once(' '))
            && scheme.eq_ignore_ascii_case("bearer")
            && blake3::hash(token.trim().as_bytes()) == expected
        {
            return Ok(());
        }
        Err(unauthorized("the bearer token is missing or wrong"))
    }

    async fn identify(&self, headers: &HeaderMap) -> Result<Caller, Refusal> {
        let Service { route, context, .. } = &*self.service;
        if !self.identifies {
            return Ok(context.caller().clone());
        }
        let headers = headers.keys().map(|name| (name.to_string(), joined_values(headers, name))).collect();
        route.pipeline.identify(route, context, headers).await.map_err(|error| unauthorized(error.message()))
    }

    /// Reads and checks the body of a POST. Returns the bytes for rmcp, and the permit that a tool call must hold.
    async fn read_message(&self, body: Incoming) -> Result<(Bytes, Option<OwnedSemaphorePermit>), Refusal> {
        let bytes = self.read_body(body).await?;
        let message = match parse_from_client(&bytes) {
            Parsed::Message(message) => message,
            Parsed::Ignored => return Err(json_response(StatusCode::ACCEPTED, String::new())),
            Parsed::Refused(error) => return Err(json_response(StatusCode::BAD_REQUEST, error.to_string())),
        };
        self.service.roots_version.observe(&message);

        let too_many = |what: &str| {
            let reason = format!("the server has too many {what}. Nothing ran; try again");
            refuse(StatusCode::SERVICE_UNAVAILABLE, &bytes, &reason)
        };
        let mut call_permit = None;
        // Only requests are limited. Cancellations and responses always pass, since they are what ends a call.
        if let ClientJsonRpcMessage::Request(message) = &message {
            if matches!(message.request, ClientRequest::CallToolRequest(_)) {
                let permit = self.call_permits.clone().try_acquire_owned();
                call_permit = Some(permit.map_err(|_| too_many("calls in flight (`limits.http_calls`)"))?);
            }
            if matches!(message.request, ClientRequest::InitializeRequest(_)) && !self.sessions.make_room().await {
                return Err(too_many("sessions in use"));
            }
        }
        Ok((bytes_for_rmcp(bytes, &message), call_permit))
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

/// Checks Host, Origin and the path. A web page can send requests to a loopback port, but it cannot make both of these
/// headers name a loopback address.
fn check_address(parts: &Parts) -> Result<(), Refusal> {
    let all_loopback = |name| parts.headers.get_all(name).iter().all(names_loopback);
    if !parts.headers.contains_key(header::HOST) || !all_loopback(header::HOST) || !all_loopback(header::ORIGIN) {
        return Err(refuse(StatusCode::FORBIDDEN, b"", "Host and Origin must name a loopback address"));
    }
    if parts.uri.path().trim_end_matches('/') != "/mcp" {
        return Err(refuse(StatusCode::NOT_FOUND, b"", "MCP is served at /mcp"));
    }
    Ok(())
}

fn names_loopback(value: &HeaderValue) -> bool {
    let has_user_name = value.as_bytes().contains(&b'@');
    let Ok(uri) = Uri::try_from(value.as_bytes()) else { return false };
    !has_user_name && uri.host().and_then(loopback).is_some()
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

fn unauthorized(reason: &str) -> Refusal {
    let mut response = refuse(StatusCode::UNAUTHORIZED, b"", reason);
    response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}

/// Builds a response that holds a JSON-RPC error. `request` is the body, for its id, if that has been read.
fn refuse(status: StatusCode, request: &[u8], reason: &str) -> Refusal {
    json_response(status, invalid_request(request, reason).to_string())
}

fn json_response(status: StatusCode, json: String) -> Refusal {
    let mut response = Response::new(Full::new(json.into()).boxed());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Box::new(response)
}
