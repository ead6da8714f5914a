//! Classifies a connection's errors, and describes them without rmcp's type names or the server's URL.

use std::error::Error;

use rmcp::service::ClientInitializeError;
use rmcp::transport::streamable_http_client::HttpStatusError;
use rmcp::{ErrorData, ServiceError};

use super::http::HttpError;

/// Whether the server is known not to have accepted the request, which may then be sent again.
pub(super) fn is_unsent(error: &ServiceError) -> bool {
    match http_error(error) {
        Some(HttpError::SessionExpired) => true,
        Some(HttpError::Client(error)) => error.is_connect(),
        _ => false,
    }
}

/// Returns the HTTP status with which the server refused a request. Such a refusal does not end the session.
pub(super) fn refusal_status(error: &ServiceError) -> Option<u16> {
    match http_error(error)? {
        HttpError::HttpStatus(refusal) => Some(refusal.status),
        _ => None,
    }
}

fn http_error(error: &ServiceError) -> Option<&HttpError> {
    let ServiceError::TransportSend(error) = error else { return None };
    error.error.downcast_ref()
}

/// Describes an error's innermost cause, without a full stop.
pub(super) fn describe_cause(error: &(dyn Error + 'static)) -> String {
    match error.downcast_ref() {
        Some(ClientInitializeError::TransportError { error, .. }) => return describe_cause(error),
        Some(ClientInitializeError::JsonRpcError(error)) => return quote(error),
        Some(ClientInitializeError::ExpectedInitResponse(_) | ClientInitializeError::ExpectedInitResult(_)) => {
            return "its greeting is not MCP's".into();
        }
        _ => {}
    }
    match error.downcast_ref() {
        Some(ServiceError::McpError(error)) => return quote(error),
        Some(ServiceError::TransportClosed) => return "the connection ended first".into(),
        _ => {}
    }
    match error.downcast_ref() {
        Some(HttpError::Client(error)) => return describe_cause(error),
        Some(HttpError::HttpStatus(refusal)) => return describe_status(refusal),
        Some(HttpError::UnexpectedServerResponse(_) | HttpError::UnexpectedEndOfStream) => {
            return "its response holds no answer that can be read".into();
        }
        Some(HttpError::UnexpectedContentType(_)) => {
            return "its response is not MCP's. Check the URL's path, which often is /mcp".into();
        }
        _ => {}
    }
    if let Some(source) = error.source() {
        return describe_cause(source);
    }
    // reqwest ends its messages with the URL, which may hold a secret.
    error.to_string().split(" for url (").next().unwrap_or_default().into()
}

fn quote(error: &ErrorData) -> String {
    format!("it said: {}", error.message.trim_end_matches('.'))
}

/// The response's body is left out, because error pages repeat the request.
fn describe_status(refusal: &HttpStatusError) -> String {
    let status = reqwest::StatusCode::from_u16(refusal.status).unwrap_or_default();
    let retry_after = refusal.retry_after.as_ref().and_then(|seconds| seconds.parse::<u32>().ok());
    let advice = match (refusal.status, retry_after) {
        (401 | 403, _) => ". Give a token that it takes, in the header Authorization".into(),
        (404 | 405, _) => ". Check the URL's path, which often is /mcp. The older SSE transport is not spoken".into(),
        (300..=399, _) => ". Give the URL that it leads to".into(),
        (_, Some(seconds)) => format!(". Try again in {seconds} s"),
        _ => String::new(),
    };
    format!("it answered HTTP {status}{advice}")
}
