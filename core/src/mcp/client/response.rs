//! Reads the response to a POST.
//!
//! rmcp's own reader loses a whole message to one lone surrogate, and does not say with which status a request was
//! refused.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_lite::StreamExt;
use hyper::header::CONTENT_TYPE;
use reqwest::StatusCode;
use rmcp::model::{RequestId, ServerJsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::common::http_header::{EVENT_STREAM_MIME_TYPE, HEADER_SESSION_ID, JSON_MIME_TYPE};
use rmcp::transport::streamable_http_client::{HttpStatusError, StreamableHttpPostResponse as PostResponse};
use sse_stream::{Sse, SseStream};

use super::http::HttpError;
use crate::mcp::message::{MAX_MESSAGE_BYTES, Parsed, parse_from_server};
use crate::text::replace_lone_surrogates;

/// Reads the response to the request `id`. A notification has no id, and needs no message in response.
pub(super) async fn read(
    response: reqwest::Response,
    id: Option<RequestId>,
    has_session: bool,
) -> Result<PostResponse, HttpError> {
    if !response.status().is_success() {
        return read_refusal(response, id, has_session).await;
    }
    let Some(id) = id else { return Ok(PostResponse::Accepted) };
    let session = header(&response, HEADER_SESSION_ID).map(String::from);
    let content_type = header(&response, CONTENT_TYPE.as_str()).unwrap_or_default().to_ascii_lowercase();
    if content_type.starts_with(EVENT_STREAM_MIME_TYPE) {
        return Ok(PostResponse::Sse(read_events(response), session));
    }
    if !content_type.starts_with(JSON_MIME_TYPE) {
        return Err(HttpError::UnexpectedContentType(Some(content_type)));
    }
    match parse_from_server(&read_body(response).await?) {
        Parsed::Message(ServerJsonRpcMessage::Response(answer)) if answer.id == id => {
            Ok(PostResponse::Json(ServerJsonRpcMessage::Response(answer), session))
        }
        // An error that has the request's id could come from a tool that has run, so it never counts as a lost session.
        Parsed::Message(ServerJsonRpcMessage::Error(refusal))
            if has_session && refusal.id.is_none() && says_session_is_unknown(&refusal.error.message) =>
        {
            Err(HttpError::SessionExpired)
        }
        Parsed::Message(ServerJsonRpcMessage::Error(refusal)) => {
            Ok(PostResponse::Json(ServerJsonRpcMessage::error(refusal.error, Some(id)), session))
        }
        _ => Err(HttpError::UnexpectedEndOfStream),
    }
}

async fn read_refusal(
    response: reqwest::Response,
    id: Option<RequestId>,
    has_session: bool,
) -> Result<PostResponse, HttpError> {
    let status = response.status();
    let retry_after = header(&response, "retry-after").map(String::from);
    let status_error = HttpError::HttpStatus(HttpStatusError::new(status.as_u16(), retry_after));
    match status {
        StatusCode::NOT_FOUND if has_session => return Err(HttpError::SessionExpired),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS => return Err(status_error),
        _ => {}
    }
    let body = read_body(response).await.unwrap_or_default();
    let refusal = match parse_from_server(&body) {
        Parsed::Message(ServerJsonRpcMessage::Error(refusal)) => Some(refusal),
        _ => None,
    };
    let may_have_run = refusal.as_ref().is_some_and(|refusal| refusal.id == id);
    if status == StatusCode::BAD_REQUEST
        && has_session
        && !may_have_run
        && says_session_is_unknown(&String::from_utf8_lossy(&body))
    {
        return Err(HttpError::SessionExpired);
    }
    match (refusal, id) {
        (Some(refusal), Some(id)) => Ok(PostResponse::Json(ServerJsonRpcMessage::error(refusal.error, Some(id)), None)),
        _ => Err(status_error),
    }
}

/// By the specification an unknown session gets 404, but the SDKs' sample servers answer 400 with one of these phrases.
fn says_session_is_unknown(text: &str) -> bool {
    let text = text.to_lowercase();
    ["valid session", "session not found", "server not initialized"].iter().any(|phrase| text.contains(phrase))
}

fn header<'a>(response: &'a reqwest::Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

async fn read_body(mut response: reqwest::Response) -> Result<Vec<u8>, HttpError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
            return Err(HttpError::ResponseBodyTooLarge { max_size: MAX_MESSAGE_BYTES });
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn read_events(response: reqwest::Response) -> BoxedSseResponse {
    // The parser holds an event until it is whole, so the bytes since the last event are counted and limited.
    let buffered_bytes = Arc::new(AtomicUsize::new(0));
    let counter = buffered_bytes.clone();
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(std::io::Error::other)?;
        let buffered = counter.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len();
        if buffered > MAX_MESSAGE_BYTES {
            return Err(std::io::Error::other(format!("a message may have at most {MAX_MESSAGE_BYTES} bytes")));
        }
        Ok(chunk)
    });
    Box::pin(SseStream::from_bytes_stream(chunks).map(move |event| {
        buffered_bytes.store(0, Ordering::Relaxed);
        event.map(repair_event)
    }))
}

/// Replaces the lone surrogates in an event. rmcp would skip such an event, and leave its call unanswered.
pub(super) fn repair_event(mut event: Sse) -> Sse {
    if let Some(data) = &event.data
        && let Cow::Owned(json) = replace_lone_surrogates(data.as_bytes())
    {
        event.data = String::from_utf8(json).ok();
    }
    event
}
