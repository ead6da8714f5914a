//! The HTTP client under rmcp's transport. It leaves no request waiting on a response that holds no answer.

use std::collections::HashMap;
use std::sync::Arc;

use futures_lite::{StreamExt, stream};
use hyper::header::{ACCEPT, HeaderName, HeaderValue};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::common::http_header::HEADER_SESSION_ID;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Response,
};
use rustls_platform_verifier::BuilderVerifierExt;
use sse_stream::Sse;

use super::backoff::Backoff;
use super::response;
use crate::mcp::lines::MAX_MESSAGE_BYTES;
use crate::outcome::{Result, error};
use crate::settings::loopback;

pub(super) type Headers = HashMap<HeaderName, HeaderValue>;
pub(super) type HttpError = StreamableHttpError<reqwest::Error>;

/// The statuses by which a server, or a proxy before it, says to come back later.
const PASSING: [u16; 5] = [429, 500, 502, 503, 504];
/// Stands in for an announcement that may have been made while no stream was open.
const TOOLS_CHANGED: &str = r#"{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}"#;

/// It keeps no connection between requests, so a forked child can use it too.
#[derive(Clone)]
pub(super) struct Http(reqwest::Client);

impl Http {
    pub(super) fn new(url: &reqwest::Url) -> Result<Self> {
        let unusable = |problem: &dyn std::error::Error| error!(Failed, "cannot set up HTTP: {problem}.");
        // Our own provider, since the process's default is the host's to choose.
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
            .redirect(reqwest::redirect::Policy::custom(|attempt| {
                // Another origin must not get the headers.
                let is_same = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
                let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
                if is_same && keeps_body && attempt.previous().len() < 5 { attempt.follow() } else { attempt.stop() }
            }));
        if url.host_str().and_then(loopback).is_some() {
            client = client.no_proxy();
        }
        client.build().map(Self).map_err(|problem| unusable(&problem))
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
    ) -> Result<Response, HttpError> {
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
        let (mut backoff, mut missed) = (Backoff::new(), None);
        let events = loop {
            match open().await {
                Err(HttpError::HttpStatus(refusal)) if PASSING.contains(&refusal.status) => {}
                // A call may be waiting for a stream that is resumed, and must hear that the server is down.
                Err(HttpError::Client(problem)) if problem.is_request() && last_event.is_none() => {}
                opened => break opened?,
            }
            missed = Some(Ok(Sse::default().data(TOOLS_CHANGED)));
            backoff.pause().await;
        };
        Ok(Box::pin(stream::iter(missed).chain(events.map(|event| event.map(response::mended)))))
    }
}
