//! Reads the response to a POST. rmcp's own reader loses a whole message to half an emoji, and does not say with
//! which status a request was refused.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_lite::StreamExt;
use hyper::header::CONTENT_TYPE;
use reqwest::StatusCode;
use rmcp::model::{RequestId, ServerJsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::common::http_header::{EVENT_STREAM_MIME_TYPE, HEADER_SESSION_ID, JSON_MIME_TYPE};
use rmcp::transport::streamable_http_client::{HttpStatusError, StreamableHttpPostResponse as Answer};
use sse_stream::{Sse, SseStream};

use super::http::HttpError;
use crate::mcp::lines::MAX_MESSAGE_BYTES;
use crate::mcp::message::parse_from_server;
use crate::text::replace_lone_surrogates;

/// `id` is that of the request. A notification has none, and needs no answer.
pub(super) async fn read(
    response: reqwest::Response,
    id: Option<RequestId>,
    has_session: bool,
) -> Result<Answer, HttpError> {
    if !response.status().is_success() {
        return read_refusal(response, id, has_session).await;
    }
    let Some(id) = id else { return Ok(Answer::Accepted) };
    let session = header(&response, HEADER_SESSION_ID).map(String::from);
    let content_type = header(&response, CONTENT_TYPE.as_str()).unwrap_or_default().to_ascii_lowercase();
    if content_type.starts_with(EVENT_STREAM_MIME_TYPE) {
        return Ok(Answer::Sse(events(response), session));
    }
    if !content_type.starts_with(JSON_MIME_TYPE) {
        return Err(HttpError::UnexpectedContentType(Some(content_type)));
    }
    match parse_from_server(&body(response).await?) {
        Ok(Some(ServerJsonRpcMessage::Response(answer))) if answer.id == id => {
            Ok(Answer::Json(ServerJsonRpcMessage::Response(answer), session))
        }
        // With the request's id, it could come from a tool that has run.
        Ok(Some(ServerJsonRpcMessage::Error(refusal)))
            if has_session && refusal.id.is_none() && disowns_session(&refusal.error.message) =>
        {
            Err(HttpError::SessionExpired)
        }
        Ok(Some(ServerJsonRpcMessage::Error(refusal))) => {
            Ok(Answer::Json(ServerJsonRpcMessage::error(refusal.error, Some(id)), session))
        }
        _ => Err(HttpError::UnexpectedEndOfStream),
    }
}

async fn read_refusal(
    response: reqwest::Response,
    id: Option<RequestId>,
    has_session: bool,
) -> Result<Answer, HttpError> {
    let status = response.status();
    let by_status = HttpError::HttpStatus(HttpStatusError::new(
        status.as_u16(),
        header(&response, "retry-after").map(String::from),
    ));
    match status {
        StatusCode::NOT_FOUND if has_session => return Err(HttpError::SessionExpired),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS => return Err(by_status),
        _ => {}
    }
    let body = body(response).await.unwrap_or_default();
    let refusal = match parse_from_server(&body) {
        Ok(Some(ServerJsonRpcMessage::Error(refusal))) => Some(refusal),
        _ => None,
    };
    let may_have_run = refusal.as_ref().is_some_and(|refusal| refusal.id == id);
    if status == StatusCode::BAD_REQUEST
        && has_session
        && !may_have_run
        && disowns_session(&String::from_utf8_lossy(&body))
    {
        return Err(HttpError::SessionExpired);
    }
    match (refusal, id) {
        (Some(refusal), Some(id)) => Ok(Answer::Json(ServerJsonRpcMessage::error(refusal.error, Some(id)), None)),
        _ => Err(by_status),
    }
}

/// The specification's word for this is 404, but after a restart the SDKs' sample servers say 400.
fn disowns_session(words: &str) -> bool {
    let words = words.to_lowercase();
    ["valid session", "session not found", "server not initialized"].iter().any(|phrase| words.contains(phrase))
}

fn header<'a>(response: &'a reqwest::Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

async fn body(mut response: reqwest::Response) -> Result<Vec<u8>, HttpError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
            return Err(HttpError::ResponseBodyTooLarge { max_size: MAX_MESSAGE_BYTES });
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn events(response: reqwest::Response) -> BoxedSseResponse {
    // The parser holds an event until it is whole, so the bytes since the last one are limited.
    let held = Arc::new(AtomicUsize::new(0));
    let counted = held.clone();
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(std::io::Error::other)?;
        if counted.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len() > MAX_MESSAGE_BYTES {
            return Err(std::io::Error::other(format!("a message may have at most {MAX_MESSAGE_BYTES} bytes")));
        }
        Ok(chunk)
    });
    let events = SseStream::from_bytes_stream(chunks).inspect(move |_| held.store(0, Ordering::Relaxed));
    Box::pin(events.map(|event| event.map(mended)))
}

/// rmcp skips an event that it cannot read, and the call would get no answer.
pub(super) fn mended(mut event: Sse) -> Sse {
    if let Some(data) = &event.data
        && let Cow::Owned(json) = replace_lone_surrogates(data.as_bytes())
    {
        event.data = String::from_utf8(json).ok();
    }
    event
}
