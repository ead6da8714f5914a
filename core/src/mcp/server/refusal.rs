//! The HTTP responses that the server makes by itself, and not through rmcp.

use std::convert::Infallible;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::StatusCode;
use hyper::body::Bytes;
use hyper::header::{self, HeaderValue};

use super::quota::Full as Limit;
use crate::log::log;
use crate::mcp::message::invalid_request;

pub(super) type Response = hyper::Response<BoxBody<Bytes, Infallible>>;
/// The response to a request that does not reach rmcp.
pub(super) type Refusal = Box<Response>;

pub(super) fn unauthorized(reason: &str) -> Refusal {
    let mut response = refuse(StatusCode::UNAUTHORIZED, b"", reason);
    response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}

/// Refuses a request that would pass a limit on `what`. `key` is the setting for the whole server's limit.
pub(super) fn too_many(limit: Limit, request: &[u8], what: &str, key: &str) -> Refusal {
    match limit {
        Limit::Server => try_again(
            StatusCode::SERVICE_UNAVAILABLE,
            request,
            &format!("the server has too many {what} (`limits.{key}`)"),
        ),
        Limit::User => {
            let reason = format!("this caller has too many {what} (`limits.{key}_per_caller`)");
            try_again(StatusCode::TOO_MANY_REQUESTS, request, &reason)
        }
    }
}

pub(super) fn try_again(status: StatusCode, request: &[u8], reason: &str) -> Refusal {
    let mut response = refuse(status, request, &format!("{reason}. Nothing ran; try again"));
    response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    response
}

/// Builds a response that holds a JSON-RPC error. `request` is the body, for its id, if that has been read.
pub(super) fn refuse(status: StatusCode, request: &[u8], reason: &str) -> Refusal {
    log!(Info, "a request was refused with HTTP {}: {reason}", status.as_u16());
    json_response(status, invalid_request(request, reason).to_string())
}

pub(super) fn json_response(status: StatusCode, json: String) -> Refusal {
    let mut response = Response::new(Full::new(json.into()).boxed());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Box::new(response)
}
