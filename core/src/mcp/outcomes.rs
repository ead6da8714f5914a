//! Converts an outcome to the result of MCP's `tools/call`, and a mounted server's result back to an outcome.

use rmcp::model::{CallToolResult, ContentBlock, MetaObject, ResourceContents, ServerResult};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde_json::{Map, Value, json};

use crate::content::Content;
use crate::outcome::{ErrorCode, Outcome, Output, Result, ToolError, text_of};
use crate::schema::{Schema, mcp_value};

/// The key in `_meta` for a failure's code.
const CODE: &str = "toolhaft/code";
/// The key in `_meta` for a failure's value, if that does not fit the tool's output schema.
const VALUE: &str = "toolhaft/value";
/// The client name that Codex sends.
const CODEX: &str = "codex-mcp-client";
/// How the names start of the clients that show their model the structured content in place of the text.
const HIDE_TEXT: [&str; 3] = [CODEX, "claude-code", "Visual Studio Code"];

/// Converts an outcome for the client that sent `request`.
pub(super) fn to_result(
    outcome: Outcome,
    output_schema: Option<&Value>,
    request: &RequestContext<RoleServer>,
) -> CallToolResult {
    let client = request.client_info();
    result_for_client(outcome, output_schema, client.as_ref().map(|client| client.name.as_str()))
}

/// Like [`to_result`], but as JSON, for a host that serves the kit's tools with another MCP library.
pub(crate) fn to_result_json(outcome: Outcome, output_schema: Option<&Value>, client_name: Option<&str>) -> Value {
    json!(result_for_client(outcome, output_schema, client_name))
}

fn result_for_client(outcome: Outcome, output_schema: Option<&Value>, client_name: Option<&str>) -> CallToolResult {
    let Outcome { text, value, content, error, .. } = outcome;
    let has_only_blocks = value.is_null() && !content.is_empty();
    let hides_text = client_name.is_some_and(|name| HIDE_TEXT.iter().any(|start| name.starts_with(start)));
    // Only the text says that a call failed. Where the value is a string, the text is that string cut to the limit.
    let needs_text = error.is_some() || (value.is_string() && output_schema.is_none());
    // Codex hides the other blocks too.
    let must_omit_value = (hides_text && needs_text) || (client_name == Some(CODEX) && !content.is_empty());

    let mut blocks = Vec::new();
    // The text of a tool that returns only a picture is a label for that picture. The client gets the picture instead.
    let is_only_labels = has_only_blocks && text == Content::labels(&content);
    if !is_only_labels {
        blocks.push(ContentBlock::text(text));
    }
    blocks.extend(content.into_iter().map(to_block));

    let Some(error) = error else {
        let mut result = CallToolResult::success(blocks);
        // Some clients prefer structured content to the blocks, so a null goes there only if a schema demands it.
        if !must_omit_value && (output_schema.is_some() || !has_only_blocks) {
            result.structured_content = Some(mcp_value(value, output_schema));
        }
        return result;
    };
    let mut result = CallToolResult::error(blocks);
    let mut meta = Map::from_iter([(CODE.to_owned(), error.code_name().into())]);
    if !value.is_null() && !must_omit_value {
        // Version 1 of the TypeScript SDK checks a failure against the schema too, and drops its message on a mismatch.
        if output_schema.is_none_or(|schema| fits(&value, schema)) {
            result.structured_content = Some(mcp_value(value, output_schema));
        } else {
            meta.insert(VALUE.into(), value);
        }
    }
    result.with_meta(Some(MetaObject(meta)))
}

fn fits(value: &Value, schema: &Value) -> bool {
    Schema::compile(schema).is_ok_and(|schema| schema.check(value, "the value").is_ok())
}

/// Converts a failure that MCP reports as a JSON-RPC error, and not as a result.
pub(super) fn to_protocol_error(error: &ToolError) -> ErrorData {
    ErrorData::invalid_params(error.to_string(), Some(json!({CODE: error.code()})))
}

fn to_block(content: Content) -> ContentBlock {
    match content {
        Content::Image { data, mime_type } => ContentBlock::image(data, mime_type),
        Content::Audio { data, mime_type } => ContentBlock::audio(data, mime_type),
        Content::Resource { uri, mime_type, text: Some(text), .. } => {
            ContentBlock::resource(ResourceContents::TextResourceContents { uri, mime_type, text, meta: None })
        }
        Content::Resource { uri, mime_type, text: None, blob } => {
            let blob = blob.unwrap_or_default();
            ContentBlock::resource(ResourceContents::BlobResourceContents { uri, mime_type, blob, meta: None })
        }
    }
}

/// Reads a server's answer as a tool's result, or returns `None` if it is something else.
///
/// This accepts more than rmcp does: a result with no content, and blocks of unknown kinds, which become text.
pub(super) fn read_tool_result(result: ServerResult) -> Option<CallToolResult> {
    let mut result = match result {
        ServerResult::CallToolResult(result) => return Some(result),
        other => json!(other),
    };
    let fields = result.as_object_mut()?;
    if fields.keys().all(|key| key == "_meta" || key == "resultType") {
        fields.insert("content".into(), json!([]));
    }
    for block in fields.get_mut("content")?.as_array_mut()? {
        if serde_json::from_value::<ContentBlock>(block.clone()).is_err() {
            *block = json!({"type": "text", "text": block.to_string()});
        }
    }
    serde_json::from_value(result).ok()
}

/// Converts a mounted server's result.
///
/// `is_wrapped` says whether the tool's output schema wraps its value in `result`. It is `None` if there is no schema.
pub(super) fn from_result(result: CallToolResult, is_wrapped: Option<bool>) -> Result<Output> {
    let (text, content) = from_blocks(result.content);
    let value = result.structured_content.map(|value| unwrap_value(value, text.as_deref(), is_wrapped));
    if result.is_error == Some(true) {
        let meta = result.meta.map(|meta| meta.0).unwrap_or_default();
        return Err(from_failure(text, value, &content, &meta));
    }
    let value = value.unwrap_or_else(|| text.clone().into());
    Ok(without_bad_blocks(Output { value, text, content }))
}

/// Separates a result's text, if it has any, from its other blocks.
fn from_blocks(blocks: Vec<ContentBlock>) -> (Option<String>, Vec<Content>) {
    let mut lines = Vec::new();
    let mut content = Vec::new();
    for block in blocks {
        match block {
            ContentBlock::Text(block) => lines.push(block.text),
            ContentBlock::Image(block) => content.push(Content::Image { data: block.data, mime_type: block.mime_type }),
            ContentBlock::Audio(block) => content.push(Content::Audio { data: block.data, mime_type: block.mime_type }),
            ContentBlock::Resource(block) => match block.resource {
                ResourceContents::TextResourceContents { uri, mime_type, text, .. } => {
                    content.push(Content::Resource { uri, mime_type, text: Some(text), blob: None });
                }
                ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                    content.push(Content::Resource { uri, mime_type, text: None, blob: Some(blob) });
                }
                _ => {}
            },
            other => lines.push(json!(other).to_string()),
        }
    }
    let text = if lines.is_empty() { None } else { Some(lines.join("\n")) };
    (text, content)
}

/// Takes a value out of the `{"result": ...}` that a server puts around anything but an object.
fn unwrap_value(mut value: Value, text: Option<&str>, is_wrapped: Option<bool>) -> Value {
    let has_only_result = value.as_object().is_some_and(|fields| fields.len() == 1 && fields.contains_key("result"));
    if !has_only_result {
        return value;
    }
    // Without a schema the text decides: if the tool itself returned this object, the text repeats all of it.
    let is_wrapped = is_wrapped.unwrap_or_else(|| !text.is_some_and(|text| is_json_of(text, &value)));
    if is_wrapped { value["result"].take() } else { value }
}

fn is_json_of(text: &str, value: &Value) -> bool {
    serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
}

fn from_failure(
    text: Option<String>,
    value: Option<Value>,
    content: &[Content],
    meta: &Map<String, Value>,
) -> ToolError {
    let value = value.or_else(|| meta.get(VALUE).cloned());
    let text = match (text, &value) {
        (Some(text), _) if !text.trim().is_empty() => text,
        (_, Some(value)) => text_of(value),
        (_, None) => "the server's tool failed, and did not say why.".into(),
    };
    let message = text.strip_prefix("Error: ").unwrap_or(&text);
    let error = ToolError::new(ErrorCode::Failed, message).with_code(meta.get(CODE).unwrap_or(&Value::Null));
    // An error cannot hold blocks, so the model gets their labels.
    error.with_output(Content::labels(content), value.unwrap_or_default())
}

/// Replaces each unusable block with a note. The tool has run, so one bad block must not cost the rest of the result.
fn without_bad_blocks(output: Output) -> Output {
    let Output { value, text, content: blocks } = output;
    let mut content = Vec::new();
    let mut notes = Vec::new();
    for mut block in blocks {
        if block.check().is_err() {
            block.tidy_base64();
            if let Err(problem) = block.check() {
                notes.push(format!("A block of the result was left out: {problem}"));
                continue;
            }
        }
        content.push(block);
    }
    if notes.is_empty() {
        return Output { value, text, content };
    }
    if let Some(text) = text {
        notes.insert(0, text);
    } else if !value.is_null() {
        notes.insert(0, text_of(&value));
    }
    Output { value, text: Some(notes.join("\n")), content }
}

/// Converts a JSON-RPC error from a mounted server. Another Toolhaft sends its own code in the error's data.
pub(super) fn from_protocol_error(error: ErrorData) -> ToolError {
    let mut data = error.data.unwrap_or_default();
    let sent_code = data.as_object_mut().and_then(|fields| fields.shift_remove(CODE));
    let code = match sent_code.map(serde_json::from_value) {
        Some(Ok(code)) => code,
        _ if error.code == rmcp::model::ErrorCode::INVALID_PARAMS => ErrorCode::InvalidArguments,
        _ => ErrorCode::Failed,
    };
    let failure = ToolError::new(code, error.message);
    if data.is_null() || data == json!({}) {
        return failure;
    }
    // The message is often only "invalid params", so the model also gets the data, which says what is invalid.
    failure.with_output(text_of(&data), data)
}
