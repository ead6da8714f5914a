//! Refuses a message with a call that `handle` cannot answer, such as a piece of a stream or a framework's own shape.
//!
//! Ignoring the call would give an empty turn, which tells the host that the model is done.

use std::collections::HashSet;

use serde_json::Value;

use super::ending::fold_word;
use crate::outcome::{Result, ToolError, error};
use crate::text::clip;

/// The keys under which streams, other APIs and frameworks keep a message or its parts.
const WRAPPERS: [&str; 23] = [
    "delta",
    "content_block",
    "item",
    "raw_item",
    "rawItem",
    "response",
    "outputs",
    "steps",
    "messages",
    "kwargs",
    "additional_kwargs",
    "data",
    "body",
    "result",
    "required_action",
    "submit_tool_outputs",
    "toolCall",
    "tool_call",
    "toolInvocation",
    "contentBlockStart",
    "start",
    "blocks",
    "items",
];
/// The keys under which the providers' own formats keep them.
const CONTAINERS: [&str; 6] = ["choices", "candidates", "message", "content", "parts", "output"];
/// Fields that hold nothing but calls, or the id of one.
const CALL_FIELDS: [&str; 10] = [
    "toolCallId",
    "tool_calls",
    "toolCalls",
    "invalid_tool_calls",
    "tool_call_chunks",
    "toolUse",
    "functionCall",
    "function_call",
    "functionCalls",
    "function_calls",
];
/// How the `type` of a call, or of a piece of one in a stream, ends once it is folded.
const CALL_TYPES: [&str; 7] =
    ["toolcall", "tooluse", "functioncall", "toolcallchunk", "inputjsondelta", "argumentsdelta", "argumentsdone"];

/// Checks one object of a message, after the calls that can be answered have been taken out of it.
pub(super) fn check(node: &Value) -> Result<()> {
    if let Some(sign) = sign_of_call(node) {
        return Err(unknown_shape(sign));
    }
    match WRAPPERS.into_iter().find(|key| holds_call(&node[key])) {
        Some(wrapper) => Err(unknown_shape(wrapper)),
        None => Ok(()),
    }
}

/// For each of `items`, whether it is a call to one of OpenAI's own tools that the host must run or decide.
pub(super) fn which_wait_for_host(items: &[Value]) -> Vec<bool> {
    let outputs = items.iter().filter(|item| item["type"].as_str().is_some_and(|kind| kind.ends_with("_output")));
    let answered: HashSet<_> = outputs.map(|output| &output["call_id"]).collect();
    items.iter().map(|item| waits_for_host(item, answered.contains(&item["call_id"]))).collect()
}

fn waits_for_host(item: &Value, is_answered: bool) -> bool {
    match item["type"].as_str().unwrap_or_default() {
        "function_call" | "custom_tool_call" | "clock_call" => false,
        "mcp_approval_request" => true,
        kind => {
            let is_hosted = item["execution"] == "server" || item["environment"]["type"] == "container_reference";
            // These two are always the host's to run, so one that lacks its id is an error and is not passed over.
            let is_native = matches!(kind, "shell_call" | "apply_patch_call");
            let is_for_host = is_native || item["call_id"].is_string() || item["execution"] == "client";
            kind.ends_with("_call") && is_for_host && !is_hosted && !is_answered
        }
    }
}

pub(super) fn not_our_tool(call: &Value) -> ToolError {
    error!(
        Unsupported,
        "the message has a `{}`, which is not for a tool of this kit, so nothing was run. Answer that item yourself, and give `handle` the others.",
        clip(call["type"].as_str().unwrap_or_default(), 60)
    )
}

pub(super) fn unknown_shape(sign: &str) -> ToolError {
    error!(
        Unsupported,
        "the message has a call in a shape that `handle` cannot answer (`{}`), so nothing was run. Give a whole reply, not a piece of a stream, from OpenAI, Anthropic or Gemini. For a framework such as LangChain or the AI SDK, use the kit's adapter.",
        clip(sign, 60)
    )
}

/// Whether there is a call of any shape in `node`.
pub(super) fn holds_call(node: &Value) -> bool {
    match node {
        Value::Array(items) => items.iter().any(holds_call),
        Value::Object(_) => {
            sign_of_call(node).is_some() || WRAPPERS.iter().chain(&CONTAINERS).any(|key| holds_call(&node[key]))
        }
        _ => false,
    }
}

/// The type or the field that shows `node` to be a call, or to list some.
fn sign_of_call(node: &Value) -> Option<&str> {
    let kind = ["type", "part_kind", "content_type"].iter().find_map(|key| node[key].as_str());
    if kind.is_some_and(is_call_type) {
        return kind;
    }
    if let Some(field) = CALL_FIELDS.into_iter().find(|field| is_filled(&node[field])) {
        return Some(field);
    }
    match kind {
        // A tool's definition has this type too, but no arguments.
        Some("function") if !node["arguments"].is_null() => kind,
        Some(_) => None,
        // Gemini reports what its own tools did in this form.
        None if node["toolType"].is_string() || node["tool_type"].is_string() => None,
        None => ["tool_name", "toolName"].into_iter().find(|field| is_filled(&node[field])),
    }
}

fn is_call_type(kind: &str) -> bool {
    let folded = fold_word(kind);
    let is_run_by_provider = ["server", "mcp", "builtin"].iter().any(|word| folded.contains(word));
    !is_run_by_provider && CALL_TYPES.iter().any(|ending| folded.ends_with(ending))
}

fn is_filled(field: &Value) -> bool {
    match field {
        Value::Array(calls) => !calls.is_empty(),
        Value::Object(call) => !call.is_empty(),
        Value::String(text) => !matches!(text.as_str(), "" | "[]" | "null"),
        _ => false,
    }
}
