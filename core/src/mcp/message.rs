//! Parses JSON-RPC messages, and builds the error for one that cannot be parsed.
//!
//! rmcp skips a message that it cannot read, which leaves the sender waiting for ever. Here the sender gets an error,
//! under the request's id wherever that can be found.

use std::borrow::Cow;

use rmcp::model::{CallToolRequest, ClientJsonRpcMessage, JsonRpcMessage, JsonRpcRequest, ServerJsonRpcMessage};
use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Value, json};

use crate::text::replace_lone_surrogates;

pub(super) const MAX_MESSAGE_BYTES: usize = 160 * 1024 * 1024;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
const LONE_SURROGATE: &str = "the call holds half of a character, such as an emoji (a lone surrogate), and was not run. Send the character whole";

/// The result of parsing a message.
pub(super) enum Parsed<Message> {
    Message(Message),
    /// Something that is not understood and needs no reply, such as an unknown notification.
    Ignored,
    /// The JSON-RPC error to reply with.
    Refused(Value),
}

/// Converts JSON to one of rmcp's message types.
type Convert<Message> = fn(Value) -> serde_json::Result<Message>;

pub(super) fn parse_from_client(bytes: &[u8]) -> Parsed<ClientJsonRpcMessage> {
    parse(bytes, to_client_message)
}

/// Servers cut their text by bytes or by UTF-16 units, and that must not cost the whole result. So invalid UTF-8 and
/// lone surrogates become U+FFFD first.
pub(super) fn parse_from_server(bytes: &[u8]) -> Parsed<ServerJsonRpcMessage> {
    let text = String::from_utf8_lossy(bytes);
    parse(&replace_lone_surrogates(text.as_bytes()), serde_json::from_value)
}

/// Handles a message that is too long, given its two ends. Some SDKs put the id first, and others put it last.
pub(super) fn parse_oversized<Message: DeserializeOwned>(start: &[u8], end: &[u8]) -> Parsed<Message> {
    let mut envelope = Envelope::read(start);
    if let Some(at) = memchr::memmem::rfind(end, br#""id""#) {
        // This parses only if the id is at the top level, because a deeper one leaves closing brackets over.
        let last_fields = [b"{", &end[at..]].concat();
        if let Ok(mut fields) = serde_json::from_slice::<Value>(&last_fields) {
            envelope.id = fields["id"].take();
        }
    }
    envelope.reject(INVALID_REQUEST, &format!("a message may have at most {MAX_MESSAGE_BYTES} bytes"))
}

/// Builds the JSON-RPC error that refuses a request. It has the request's id if that can be read.
pub(super) fn invalid_request(request: &[u8], reason: &str) -> Value {
    Envelope::read(request).error(INVALID_REQUEST, reason)
}

/// Whether a message answers a request, with a result or with an error.
pub(super) fn is_response<Request, Response, Notification>(
    message: &JsonRpcMessage<Request, Response, Notification>,
) -> bool {
    matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_))
}

fn parse<Message: DeserializeOwned>(bytes: &[u8], convert: Convert<Message>) -> Parsed<Message> {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    let mut json: Value = match serde_json::from_slice(bytes) {
        Ok(json) => json,
        Err(error) => return parse_invalid_json(bytes, &error, convert),
    };
    let has_method = json.get("method").is_some();
    let is_notification = has_method && json.get("id").is_none();
    // rmcp would take a request with any other id for a notification, and never reply.
    if has_method && json.get("id").is_some_and(|id| !id.is_string() && !id.is_i64()) {
        return Parsed::Refused(invalid_request(bytes, "a request's `id` must be a string or a 64-bit integer"));
    }
    if json.is_array() {
        return Parsed::Refused(invalid_request(bytes, "batches are not supported. Send each message by itself"));
    }
    // Clients send null for "no arguments", but rmcp accepts only an object or nothing.
    if let Some(Value::Object(parameters)) = json.get_mut("params")
        && parameters.get("arguments").is_some_and(Value::is_null)
    {
        parameters.shift_remove("arguments");
    }
    match convert(json) {
        Ok(message) => Parsed::Message(message),
        Err(_) if is_notification => Parsed::Ignored,
        Err(_) => Envelope::read(bytes).reject(INVALID_REQUEST, "the message is not a JSON-RPC message that MCP knows"),
    }
}

/// Handles a message that serde_json rejects, which it also does for a lone surrogate.
///
/// In a title or a reason, a lone surrogate is harmless and is replaced. A tool call or a response is rejected, because
/// a tool must not run on altered arguments, or on an approval that could not be read.
fn parse_invalid_json<Message: DeserializeOwned>(
    bytes: &[u8],
    error: &serde_json::Error,
    convert: Convert<Message>,
) -> Parsed<Message> {
    let repaired = replace_lone_surrogates(bytes);
    let had_lone_surrogate = matches!(repaired, Cow::Owned(_));
    let envelope = Envelope::read(&repaired);
    if !had_lone_surrogate || envelope.is_response {
        return envelope.reject(PARSE_ERROR, &format!("the message is not valid JSON: {error}"));
    }
    if envelope.is_tool_call {
        return envelope.reject(PARSE_ERROR, LONE_SURROGATE);
    }
    parse(&repaired, convert)
}

/// rmcp finds a request's type by trying each in turn, which takes longer than a small tool runs. So a tool call's type
/// is named here. A malformed call is left to rmcp, which says what is wrong with it.
fn to_client_message(json: Value) -> serde_json::Result<ClientJsonRpcMessage> {
    let is_tool_call = json["method"] == "tools/call" && json.get("result").is_none() && json.get("error").is_none();
    if is_tool_call && let Ok(call) = JsonRpcRequest::<CallToolRequest>::deserialize(&json) {
        return Ok(ClientJsonRpcMessage::request(call.request.into(), call.id));
    }
    serde_json::from_value(json)
}

/// What the top-level fields of a message say about it, as far as they can be read.
#[derive(Default)]
struct Envelope {
    id: Value,
    is_response: bool,
    is_tool_call: bool,
}

impl Envelope {
    fn read(bytes: &[u8]) -> Self {
        let mut envelope = Self::default();
        // The message may be broken. The fields that come before the error have been filled in all the same.
        let _ = serde_json::Deserializer::from_slice(bytes).deserialize_map(&mut envelope);
        envelope
    }

    fn error(&self, code: i32, reason: &str) -> Value {
        let id = if self.id.is_string() || self.id.is_number() { &self.id } else { &Value::Null };
        json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": reason}})
    }

    /// Refuses a request, or turns a response into an error for our own request that waits on it.
    ///
    /// A response gets no reply. Its id is one of ours, so a reply under it would end some other request of the
    /// sender's.
    fn reject<Message: DeserializeOwned>(&self, code: i32, reason: &str) -> Parsed<Message> {
        let error = self.error(code, reason);
        if !self.is_response {
            return Parsed::Refused(error);
        }
        match serde_json::from_value(error) {
            Ok(message) => Parsed::Message(message),
            Err(_) => Parsed::Ignored,
        }
    }
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            self.is_response |= key == "result" || key == "error";
            match key.as_str() {
                "id" => self.id = map.next_value()?,
                "method" => self.is_tool_call = map.next_value::<Value>()? == "tools/call",
                // A skipped value is checked neither for depth nor for surrogates, so an id after it is still found.
                _ => {
                    map.next_value::<IgnoredAny>()?;
                }
            }
        }
        Ok(())
    }
}
