//! The HTTP client under rmcp's streamable HTTP transport. A request never waits on a response that holds no answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::{StreamExt, stream};
use hyper::header::{ACCEPT, HeaderName, HeaderValue};
use reqwest::redirect;
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::{BoxedSseResponse, ExponentialBackoff};
use rmcp::transport::common::http_header::HEADER_SESSION_ID;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse,
};
use rustls_platform_verifier::BuilderVerifierExt;
use sse_stream::Sse;

use super::backoff::Backoff;
use super::response;
use crate::mcp::message::MAX_MESSAGE_BYTES;
use crate::outcome::{Result, error};
use crate::settings::loopback;

pub(super) type Headers = HashMap<HeaderName, HeaderValue>;
pub(super) type HttpError = StreamableHttpError<reqwest::Error>;

const MAX_REDIRECTS: usize = 5;
/// The statuses by which a server, or a proxy in front of it, says to come back later.
const TRANSIENT_STATUSES: [u16; 5] = [429, 500, 502, 503, 504];
/// This message stands in for an announcement that may have been made while no stream was open.
const TOOLS_CHANGED: &str = r#"{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}"#;

/// An HTTP client. It keeps no connection between requests, so a forked child can use it too.
#[derive(Clone)]
pub(super) struct Http(reqwest::Client);

impl Http {
    pub(super) fn new(url: &reqwest::Url) -> Result<Self> {
        let unusable = |problem: &dyn std::error::Error| error!(Failed, "cannot set up HTTP: {problem}.");
        // The crypto provider is named here, because the process's default one is the host's to choose.
        #[allow(deprecated, reason = "it lacks only post-quantum key exchange")]
        let tls = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().map_err(|problem| unusable(&problem))?;
        let tls = match url.scheme() {
            "https" => tls.with_platform_verifier().map_err(|problem| unusable(&problem))?,
            _ => tls.with_root_certificates(rustls::RootCertStore::empty()),
        };
        let mut client = reqwest::Client::builder()
            .use_preconfigured_tls(tls.with_no_client_auth())
            // A kept connection may be dead, and a call that fails on one cannot safely be sent again.
            .pool_max_idle_per_host(0)
            .redirect(redirect::Policy::custom(follow_within_origin));
        if url.host_str().and_then(loopback).is_some() {
            client = client.no_proxy();
        }
        client.build().map(Self).map_err(|problem| unusable(&problem))
    }

    /// Makes the transport for one connection.
    pub(super) fn transport(&self, url: &reqwest::Url, headers: &Headers) -> StreamableHttpClientTransport<Self> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
            .custom_headers(headers.clone())
            .max_concurrent_requests(1024)
            .max_sse_event_size(MAX_MESSAGE_BYTES);
        // By default rmcp would try for ever to resume the stream of a server that is dead.
        let mut retries = ExponentialBackoff::default();
        retries.max_times = Some(2);
        retries.base_duration = Duration::from_millis(250);
        config.retry_config = Arc::new(retries);
        // A server that has restarted may have other tools, so it gets a whole new connection instead of a new session.
        config.reinit_on_expired_session = false;
        StreamableHttpClientTransport::with_client(self.clone(), config)
    }
}

/// Follows only a redirect that keeps the request's body and its origin. Another origin must not get the headers.
fn follow_within_origin(attempt: redirect::Attempt<'_>) -> redirect::Action {
    let is_same_origin = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
    let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
    if is_same_origin && keeps_body && attempt.previous().len() < MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

impl StreamableHttpClient for Http {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let id = if let ClientJsonRpcMessage::Request(request) = &message { Some(request.id.clone()) } else { None };
        let mut request = self.0.post(&*uri).header(ACCEPT, "text/event-stream, application/json").json(&message);
        request = request.headers(headers.into_iter().collect());
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        if let Some(session) = &session {
            request = request.header(HEADER_SESSION_ID, &**session);
        }
        response::read(request.send().await?, id, session.is_some()).await
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.0.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        let open = || {
            let (uri, session, last_event) = (uri.clone(), session.clone(), last_event.clone());
            self.0.get_stream_with_max_sse_event_size(
                uri,
                session,
                last_event,
                token.clone(),
                headers.clone(),
                MAX_MESSAGE_BYTES,
            )
        };
        // A server announces changes to its tools on this stream, and rmcp would give it up at the first refusal.
        let mut backoff = Backoff::new();
        let mut missed = None;
        let events = loop {
            match open().await {
                Err(HttpError::HttpStatus(refusal)) if TRANSIENT_STATUSES.contains(&refusal.status) => {}
                // A stream that is being resumed is not retried, because a call may be waiting on it and must hear that
                // the server is down.
                Err(HttpError::Client(problem)) if problem.is_request() && last_event.is_none() => {}
                opened => break opened?,
            }
            missed = Some(Ok(Sse::default().data(TOOLS_CHANGED)));
            backoff.wait().await;
        };
        Ok(Box::pin(stream::iter(missed).chain(events.map(|event| event.map(response::repair_event)))))
    }
}
