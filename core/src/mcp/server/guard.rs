//! What an HTTP request passes before rmcp sees it: Host and Origin, the token, the caller, and the limits.

use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode, Uri};
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::Service;
use super::handler::Handler;
use super::sessions::Sessions;
use crate::mcp::message::{INVALID, parse, refusal};
use crate::outcome::Result;
use crate::settings::loopback;
use crate::text::replace_lone_surrogates;
use crate::tool::Caller;

type Response = hyper::Response<BoxBody<Bytes, Infallible>>;

const SESSION: &str = "mcp-session-id";
const BODY_PATIENCE: Duration = Duration::from_secs(60);

/// What is known of a request besides its message.
#[derive(Clone)]
pub(super) struct Visit {
    pub(super) caller: Caller,
    left: CancellationToken,
}

impl Visit {
    pub(super) fn of(request: &RequestContext<RoleServer>) -> Option<&Self> {
        request.extensions.get::<Parts>()?.extensions.get()
    }

    /// Returns when the client has dropped the connection that the answer would go to.
    pub(super) async fn left(request: &RequestContext<RoleServer>) {
        match Self::of(request) {
            Some(visit) => visit.left.cancelled().await,
            None => std::future::pending().await,
        }
    }
}

pub(super) struct Guard {
    service: Arc<Service>,
    protocol: StreamableHttpService<Handler, LocalSessionManager>,
    sessions: Sessions,
    /// Hashes compare in constant time.
    token: Option<blake3::Hash>,
    identifies: bool,
    calls: Arc<Semaphore>,
}

impl Guard {
    /// With `identifies`, the host says who each request is from.
    pub(super) fn new(service: Service, identifies: bool) -> Result<Self> {
        let (service, sessions) = (Arc::new(service), Sessions::new());
        let keys = &service.route.pipeline.keys;
        let token = keys.bearer_token(service.route.shared_environment())?.map(|token| blake3::hash(token.as_bytes()));
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_json_response(true)
            .with_sse_retry(None)
            .with_max_request_body_bytes(usize::MAX)
            .with_cancellation_token(service.context.token().child_token());
        let (shared, manager) = (service.clone(), sessions.manager.clone());
        // Users that the host tells apart must not choose their own roots, although all know the token.
        let is_trusted = token.is_some() && !identifies;
        let protocol =
            StreamableHttpService::new(move || Ok(Handler::new(shared.clone(), is_trusted)), manager, config);
        let calls = Arc::new(Semaphore::new(keys.limits.http_calls.min(Semaphore::MAX_PERMITS)));
        Ok(Self { service, protocol, sessions, token, identifies, calls })
    }

    pub(super) async fn answer(&self, request: Request<Incoming>) -> Response {
        self.admit(request).await.unwrap_or_else(|refusal| *refusal)
    }

    async fn admit(&self, request: Request<Incoming>) -> Result<Response, Box<Response>> {
        let (mut parts, body) = request.into_parts();
        self.screen(&parts)?;
        let caller = self.identify(&parts.headers).await?;
        let (owner, session) = (caller.owner(), session_of(&parts.headers).map(str::to_owned));
        let unknown =
            || refuse(StatusCode::NOT_FOUND, b"", "there is no such session. Send `initialize` for a new one");
        let in_use = session.as_ref().map(|id| self.sessions.enter(id, &owner).ok_or_else(unknown)).transpose()?;
        let (mut bytes, mut place) = (Bytes::new(), None);
        if parts.method == Method::POST {
            bytes = self.read(body).await?;
            let message = parse(&bytes).map_err(|reply| respond(StatusCode::BAD_REQUEST, reply))?;
            let message: ClientJsonRpcMessage = message.ok_or_else(|| respond(StatusCode::ACCEPTED, Vec::new()))?;
            self.service.roots.observe(&message);
            let busy = |what: &str| {
                refuse(
                    StatusCode::SERVICE_UNAVAILABLE,
                    &bytes,
                    &format!("the server has too many {what}. Nothing ran; try again"),
                )
            };
            // Cancellations and answers always pass, since they are what ends a call.
            match &message {
                ClientJsonRpcMessage::Request(message)
                    if matches!(message.request, ClientRequest::CallToolRequest(_)) =>
                {
                    place = Some(
                        self.calls
                            .clone()
                            .try_acquire_owned()
                            .map_err(|_| busy("calls in flight (`limits.http_calls`)"))?,
                    );
                }
                ClientJsonRpcMessage::Request(message)
                    if matches!(message.request, ClientRequest::InitializeRequest(_)) =>
                {
                    self.sessions.make_room().await.then_some(()).ok_or_else(|| busy("sessions in use"))?;
                }
                _ => {}
            }
            // rmcp reads the bytes again, and must find in them what `parse` made of them.
            let is_answer = matches!(message, ClientJsonRpcMessage::Error(_));
            let was_mended = matches!(replace_lone_surrogates(&bytes), Cow::Owned(_));
            if is_answer || was_mended || memchr::memmem::find(&bytes, b"null").is_some() || !bytes.starts_with(b"{") {
                bytes = serde_json::to_vec(&message).unwrap_or_default().into();
            }
        }
        if parts.headers.get(header::ACCEPT).is_none_or(|accepted| accepted == "*/*") {
            parts.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        }
        let (left, is_farewell) = (CancellationToken::new(), parts.method == Method::DELETE);
        let held = (left.clone().drop_guard(), place, in_use);
        parts.extensions.insert(Visit { caller, left });
        let response = self.protocol.handle(Request::from_parts(parts, Full::new(bytes))).await;
        match (session, session_of(response.headers())) {
            (None, Some(opened)) => self.sessions.add(opened, &owner),
            (Some(ended), _) if is_farewell && response.status().is_success() => self.sessions.forget(&ended),
            _ => {}
        }
        // hyper drops the body when it has been sent, or when the connection ends.
        let hold = move |never| {
            let _ = &held;
            never
        };
        Ok(response.map(|body| body.map_err(hold).boxed()))
    }

    /// A web page can send requests to a loopback port, but not with these two headers naming one.
    fn screen(&self, parts: &Parts) -> Result<(), Box<Response>> {
        let is_local = |value: &HeaderValue| {
            let uri = Uri::try_from(value.as_bytes()).ok().filter(|_| !value.as_bytes().contains(&b'@'));
            uri.is_some_and(|uri| uri.host().and_then(loopback).is_some())
        };
        let all_local = |name| parts.headers.get_all(name).iter().all(is_local);
        if !parts.headers.contains_key(header::HOST) || !all_local(header::HOST) || !all_local(header::ORIGIN) {
            return Err(refuse(StatusCode::FORBIDDEN, b"", "Host and Origin must name a loopback address"));
        }
        if parts.uri.path().trim_end_matches('/') != "/mcp" {
            return Err(refuse(StatusCode::NOT_FOUND, b"", "MCP is served at /mcp"));
        }
        let given = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        if self.token.is_some() && self.token != given.map(|token| blake3::hash(token.as_bytes())) {
            return Err(unauthorised("the bearer token is missing or wrong"));
        }
        Ok(())
    }

    async fn identify(&self, headers: &HeaderMap) -> Result<Caller, Box<Response>> {
        let Service { route, context, .. } = &*self.service;
        if !self.identifies {
            return Ok(context.caller().clone());
        }
        let joined = |name| {
            headers
                .get_all(name)
                .iter()
                .map(|value| String::from_utf8_lossy(value.as_bytes()))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let headers = headers.keys().map(|name| (name.to_string(), joined(name))).collect();
        route.pipeline.identify(route, context, headers).await.map_err(|error| unauthorised(error.message()))
    }

    async fn read(&self, mut body: Incoming) -> Result<Bytes, Box<Response>> {
        let limit = self.service.route.pipeline.keys.limits.http_body_bytes;
        if body.size_hint().lower() <= limit as u64 {
            match tokio::time::timeout(BODY_PATIENCE, Limited::new(&mut body, limit).collect()).await {
                Ok(Ok(whole)) => return Ok(whole.to_bytes()),
                Ok(Err(error)) if error.is::<LengthLimitError>() => {}
                _ => return Err(refuse(StatusCode::REQUEST_TIMEOUT, b"", "the message did not arrive whole")),
            }
        }
        // Most clients read no answer until they have sent everything, and a closed socket would hide this one.
        let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
        tokio::spawn(tokio::time::timeout(Duration::from_secs(5), discard));
        let why = format!("a message may have at most {limit} bytes (`limits.http_body_bytes`)");
        Err(refuse(StatusCode::PAYLOAD_TOO_LARGE, b"", &why))
    }
}

fn session_of(headers: &HeaderMap) -> Option<&str> {
    headers.get(SESSION)?.to_str().ok()
}

fn unauthorised(why: &str) -> Box<Response> {
    let mut response = refuse(StatusCode::UNAUTHORIZED, b"", why);
    response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}

fn refuse(status: StatusCode, request: &[u8], why: &str) -> Box<Response> {
    respond(status, refusal(request, INVALID, why))
}

fn respond(status: StatusCode, json: Vec<u8>) -> Box<Response> {
    let mut response = Response::new(Full::new(json.into()).boxed());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Box::new(response)
}
