//! What went wrong with a connection, in words that hold neither rmcp's types nor the server's URL.

use std::error::Error;

use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::streamable_http_client::HttpStatusError;

use super::http::HttpError;

pub(super) type Trouble = dyn Error + Send + Sync + 'static;

/// Whether the server is known not to have taken the request, which may then be sent again.
pub(super) fn is_unsent(trouble: &ServiceError) -> bool {
    let ServiceError::TransportSend(trouble) = trouble else { return false };
    match trouble.error.downcast_ref() {
        Some(HttpError::SessionExpired) => true,
        Some(HttpError::Client(trouble)) => trouble.is_connect(),
        _ => false,
    }
}

/// The status with which the server turned a request away. Its session goes on.
pub(super) fn refusal_status(trouble: &ServiceError) -> Option<u16> {
    let ServiceError::TransportSend(trouble) = trouble else { return None };
    match trouble.error.downcast_ref() {
        Some(HttpError::HttpStatus(refusal)) => Some(refusal.status),
        _ => None,
    }
}

/// The innermost cause, without a full stop.
pub(super) fn cause(trouble: &Trouble) -> String {
    let mut cause: &(dyn Error + 'static) = trouble;
    loop {
        cause = match (cause.downcast_ref(), cause.downcast_ref(), cause.downcast_ref(), cause.source()) {
            (Some(ClientInitializeError::TransportError { error, .. }), ..) => error,
            (Some(ClientInitializeError::JsonRpcError(said)), ..) | (_, Some(ServiceError::McpError(said)), ..) => {
                return format!("it said: {}", said.message.trim_end_matches('.'));
            }
            (
                Some(ClientInitializeError::ExpectedInitResponse(_) | ClientInitializeError::ExpectedInitResult(_)),
                ..,
            ) => {
                return "its greeting is not MCP's".into();
            }
            (_, Some(ServiceError::TransportClosed), ..) => return "the connection ended first".into(),
            (_, _, Some(HttpError::Client(inner)), _) => inner,
            // A response's body is left out, since error pages repeat the request.
            (_, _, Some(HttpError::HttpStatus(refusal)), _) => return describe(refusal),
            (_, _, Some(HttpError::UnexpectedServerResponse(_) | HttpError::UnexpectedEndOfStream), _) => {
                return "its response holds no answer that can be read".into();
            }
            (_, _, Some(HttpError::UnexpectedContentType(_)), _) => {
                return "its response is not MCP's. Check the URL's path, which often is /mcp".into();
            }
            (.., Some(inner)) => inner,
            _ => return cause.to_string().split(" for url (").next().unwrap_or_default().into(),
        };
    }
}

fn describe(refusal: &HttpStatusError) -> String {
    let status = reqwest::StatusCode::from_u16(refusal.status).unwrap_or_default();
    let seconds = refusal.retry_after.as_ref().and_then(|seconds| seconds.parse::<u32>().ok());
    let advice = match (refusal.status, seconds) {
        (401 | 403, _) => ". Give a token that it takes, in the header Authorization".into(),
        (404 | 405, _) => ". Check the URL's path, which often is /mcp. The older SSE transport is not spoken".into(),
        (300..=399, _) => ". Give the URL that it leads to".into(),
        (_, Some(seconds)) => format!(". Try again in {seconds} s"),
        _ => String::new(),
    };
    format!("it answered HTTP {status}{advice}")
}
