//! Reads a JSON-RPC message. rmcp leaves a client waiting for ever on one that it cannot read.

use std::borrow::Cow;

use rmcp::model::{CallToolRequest, CallToolRequestParams, ClientJsonRpcMessage, RequestId, RequestMetaObject};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::text::replace_lone_surrogates;

pub(super) const NOT_JSON: i32 = -32700;
pub(super) const INVALID: i32 = -32600;

const HALF_AN_EMOJI: &str = "the call holds half of a character, such as an emoji (a lone surrogate), and was not run. Send the character whole";

/// An error is the reply to send. A notification that is not understood needs none.
pub(super) fn parse<Message: DeserializeOwned>(bytes: &[u8]) -> Result<Option<Message>, Vec<u8>> {
    let bytes = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes);
    let mut message: Value = match serde_json::from_slice(bytes) {
        Ok(message) => message,
        Err(error) => return parse_broken(bytes, &error),
    };
    // rmcp would take it for a notification, and never reply.
    if message.get("method").and(message.get("id")).is_some_and(|id| !id.is_string() && !id.is_i64()) {
        return Err(refusal(bytes, INVALID, "a request's `id` must be a string or a 64-bit integer"));
    }
    if message.is_array() {
        return Err(refusal(bytes, INVALID, "batches are not supported. Send each message by itself"));
    }
    // Clients send null for "no arguments", and rmcp takes only an object or nothing.
    if let Some(parameters) = message.get_mut("params").and_then(Value::as_object_mut) {
        parameters.retain(|name, value| name != "arguments" || !value.is_null());
    }
    let is_notification = message.get("method").is_some() && message.get("id").is_none();
    match serde_json::from_value(message) {
        Ok(message) => Ok(Some(message)),
        Err(_) if is_notification => Ok(None),
        Err(_) => Envelope::of(bytes).fail(INVALID, "the message is not a JSON-RPC message that MCP knows"),
    }
}

/// Half an emoji in a title or a reason is only words. But a tool must not run on other arguments than it was sent, nor
/// on an approval that could not be read.
fn parse_broken<Message: DeserializeOwned>(
    bytes: &[u8],
    fault: &serde_json::Error,
) -> Result<Option<Message>, Vec<u8>> {
    let mended = replace_lone_surrogates(bytes);
    let envelope = Envelope::of(&mended);
    if matches!(mended, Cow::Borrowed(_)) || envelope.is_answer {
        return envelope.fail(NOT_JSON, &format!("the message is not valid JSON: {fault}"));
    }
    if envelope.is_tool_call {
        return envelope.fail(NOT_JSON, HALF_AN_EMOJI);
    }
    parse(&mended)
}

/// Like [`parse`]. A server that cuts its text, by bytes or as JavaScript does, must not lose a whole result to that.
pub(super) fn parse_from_server<Message: DeserializeOwned>(bytes: &[u8]) -> Result<Option<Message>, Vec<u8>> {
    parse(&replace_lone_surrogates(String::from_utf8_lossy(bytes).as_bytes()))
}

/// A well-formed `tools/call`, as [`parse`] would give it. rmcp finds a message's kind by trying each in turn on a copy,
/// which takes longer than a small tool's whole call.
pub(super) fn tool_call(bytes: &[u8]) -> Option<ClientJsonRpcMessage> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Message<'a> {
        jsonrpc: &'a str,
        id: Value,
        method: &'a str,
        params: Map<String, Value>,
    }
    // serde would also take a struct's fields from a list.
    let Message { jsonrpc, id, method, mut params } =
        serde_json::from_slice(bytes.starts_with(b"{").then_some(bytes)?).ok()?;
    let id = match id {
        Value::String(id) => RequestId::String(id.into()),
        other => RequestId::Number(other.as_i64()?),
    };
    let Value::String(name) = params.swap_remove("name")? else { return None };
    let mut object = |key| match params.swap_remove(key) {
        Some(Value::Object(fields)) => Some(Some(fields)),
        other => other.is_none().then_some(None),
    };
    let mut request = CallToolRequest::new(CallToolRequestParams::new(name));
    request.params.arguments = object("arguments")?;
    object("_meta")?.map(|meta| request.extensions.insert(RequestMetaObject::from(meta)));
    let is_whole = (jsonrpc, method) == ("2.0", "tools/call") && params.is_empty();
    is_whole.then(|| ClientJsonRpcMessage::request(request.into(), id))
}

/// A JSON-RPC error, with the request's id if that can be read before the fault.
pub(super) fn refusal(line: &[u8], code: i32, why: &str) -> Vec<u8> {
    Envelope::of(line).error(code, why)
}

/// For a message of which only the two ends were kept. Some SDKs put the id first, and others last.
pub(super) fn oversized<Message: DeserializeOwned>(
    start: &[u8],
    end: &[u8],
    limit: usize,
) -> Result<Option<Message>, Vec<u8>> {
    let last_fields = memchr::memmem::rfind(end, br#""id""#).map(|at| [b"{", &end[at..]].concat());
    // An id at any other depth leaves more than one object's worth of brackets.
    let last_id = last_fields.and_then(|fields| Some(serde_json::from_slice::<Value>(&fields).ok()?["id"].take()));
    let envelope = Envelope::of(start);
    let envelope = Envelope { id: last_id.unwrap_or(envelope.id), ..envelope };
    envelope.fail(INVALID, &format!("a message may have at most {limit} bytes"))
}

/// What can be told of a message before its first fault.
#[derive(Default)]
struct Envelope {
    id: Value,
    is_answer: bool,
    is_tool_call: bool,
}

impl Envelope {
    fn of(bytes: &[u8]) -> Self {
        let mut envelope = Self::default();
        let _ = serde::Deserializer::deserialize_map(&mut serde_json::Deserializer::from_slice(bytes), &mut envelope);
        envelope
    }

    fn error(&self, code: i32, why: &str) -> Vec<u8> {
        let id = Some(&self.id).filter(|id| id.is_string() || id.is_number());
        json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": why}}).to_string().into_bytes()
    }

    /// An answer that cannot be read becomes an error for the request that waits on it. Its id is one of ours,
    /// so a reply under that id would end some other request of the sender's.
    fn fail<Message: DeserializeOwned>(&self, code: i32, why: &str) -> Result<Option<Message>, Vec<u8>> {
        let error = self.error(code, why);
        if self.is_answer { Ok(serde_json::from_slice(&error).ok()) } else { Err(error) }
    }
}

impl<'de> serde::de::Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: serde::de::MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            self.is_answer |= key == "result" || key == "error";
            match key.as_str() {
                "id" => self.id = map.next_value()?,
                "method" => self.is_tool_call = map.next_value::<Value>()? == "tools/call",
                // Skipping checks neither depth nor surrogates.
                _ => drop(map.next_value::<serde::de::IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_call_is_read_as_any_message_is_or_else_left_alone() {
        let ids = ["1", "-1", r#""a\n""#, "1.0", "null", "18446744073709551615"];
        let parameters = [
            r#"{"name": "add"}"#,
            r#"{"arguments": {"b": [1.5], "a": {}}, "name": "add", "_meta": {"progressToken": 3}}"#,
            r#"{"name": "add", "arguments": null}"#,
            r#"{"name": "add", "arguments": "{}"}"#,
            r#"{"name": "add", "requestState": "s"}"#,
            r#"{"name": 1}"#,
            r#"["add"]"#,
        ];
        let mut taken = 0;
        for (id, parameters) in ids.iter().flat_map(|id| parameters.map(|parameters| (id, parameters))) {
            for (version, method) in [("2.0", "tools/call"), ("1.0", "tools/call"), ("2.0", "prompts/get")] {
                let line =
                    format!(r#"{{"jsonrpc": "{version}", "id": {id}, "method": "{method}", "params": {parameters}}}"#);
                if let Some(quick) = tool_call(line.as_bytes()) {
                    assert_eq!(json!(quick), json!(parse::<ClientJsonRpcMessage>(line.as_bytes()).unwrap()), "{line}");
                    taken += 1;
                }
            }
        }
        assert_eq!(taken, 6);
        assert!(tool_call(br#"["2.0", 1, "tools/call", {"name": "add"}]"#).is_none());
    }
}
