//! An outcome as the result of `tools/call`, and back.

use rmcp::model::{CallToolResult, ContentBlock, MetaObject, ResourceContents, ServerResult};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde_json::{Map, Value, json};

use crate::content::Content;
use crate::outcome::{ErrorCode, Outcome, Output, Result, ToolError, text_of};
use crate::schema::{Schema, mcp_value};

const CODE: &str = "toolhaft/code";
/// Where a failure's value goes if it does not fit the tool's output schema.
const VALUE: &str = "toolhaft/value";
/// The name that Codex gives in its greeting.
const CODEX: &str = "codex-mcp-client";

pub(super) fn to_result(
    outcome: Outcome,
    output_schema: Option<&Value>,
    request: &RequestContext<RoleServer>,
) -> CallToolResult {
    let Outcome { text, value, content, error, .. } = outcome;
    // A tool that returns only a picture has no words, just the label that stands in for it.
    let is_blocks_alone = value.is_null() && !content.is_empty();
    // Codex shows its model structured content and nothing else, which would hide a picture or a failure's message.
    let hides_the_rest =
        (error.is_some() || !content.is_empty()) && request.client_info().is_some_and(|client| client.name == CODEX);
    let words = (!is_blocks_alone || text != Content::labels(&content)).then(|| ContentBlock::text(text));
    let blocks = words.into_iter().chain(content.into_iter().map(to_block)).collect();
    let Some(error) = error else {
        let mut result = CallToolResult::success(blocks);
        // Some clients show the model only this, if it is there.
        if !hides_the_rest && (output_schema.is_some() || !is_blocks_alone) {
            result.structured_content = Some(mcp_value(value, output_schema));
        }
        return result;
    };
    let mut result = CallToolResult::error(blocks);
    let mut meta = Map::from_iter([(CODE.to_owned(), error.code_name().into())]);
    if !value.is_null() && !hides_the_rest {
        // Version 1 of the TypeScript SDK checks a failure against the schema too, and then throws its message away.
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

pub(super) fn to_protocol_error(error: &ToolError) -> ErrorData {
    ErrorData::invalid_params(error.to_string(), Some(json!({CODE: error.code()})))
}

fn to_block(content: Content) -> ContentBlock {
    match content {
        Content::Image { data, mime_type } => ContentBlock::image(data, mime_type),
        Content::Audio { data, mime_type } => ContentBlock::audio(data, mime_type),
        Content::Resource { uri, mime_type, text, blob } => ContentBlock::resource(match text {
            Some(text) => ResourceContents::TextResourceContents { uri, mime_type, text, meta: None },
            None => {
                ResourceContents::BlobResourceContents { uri, mime_type, blob: blob.unwrap_or_default(), meta: None }
            }
        }),
    }
}

/// Also takes what rmcp does not: a result with no content, and blocks of unknown kinds, which become text.
pub(super) fn tool_result(result: ServerResult) -> Option<CallToolResult> {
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

/// `is_wrapped` says whether the tool's output schema wraps its value in `result`, if it has one.
pub(super) fn from_result(result: CallToolResult, is_wrapped: Option<bool>) -> Result<Output> {
    let (mut lines, mut content) = (Vec::new(), Vec::new());
    for block in result.content {
        match block {
            ContentBlock::Text(block) => lines.push(block.text),
            ContentBlock::Image(block) => content.push(Content::Image { data: block.data, mime_type: block.mime_type }),
            ContentBlock::Audio(block) => content.push(Content::Audio { data: block.data, mime_type: block.mime_type }),
            ContentBlock::Resource(block) => content.extend(match block.resource {
                ResourceContents::TextResourceContents { uri, mime_type, text, .. } => {
                    Some(Content::Resource { uri, mime_type, text: Some(text), blob: None })
                }
                ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                    Some(Content::Resource { uri, mime_type, text: None, blob: Some(blob) })
                }
                _ => None,
            }),
            other => lines.push(json!(other).to_string()),
        }
    }
    let text = (!lines.is_empty()).then(|| lines.join("\n"));
    let value = result.structured_content.map(|mut value| {
        let is_lone = value.as_object().is_some_and(|fields| fields.len() == 1 && fields.contains_key("result"));
        // With no schema, the text tells: it would repeat an object that was really the tool's.
        let is_repeated =
            || text.as_deref().and_then(|text| serde_json::from_str::<Value>(text).ok()).as_ref() == Some(&value);
        if is_lone && is_wrapped.unwrap_or_else(|| !is_repeated()) { value["result"].take() } else { value }
    });
    if result.is_error == Some(true) {
        let meta = result.meta.map(|meta| meta.0).unwrap_or_default();
        let value = value.or_else(|| meta.get(VALUE).cloned());
        let text = text.filter(|text| !text.trim().is_empty()).or_else(|| value.as_ref().map(text_of));
        let text = text.unwrap_or_else(|| "the server's tool failed, and did not say why.".into());
        let error = ToolError::new(ErrorCode::Failed, text.strip_prefix("Error: ").unwrap_or(&text));
        let error = error.with_code(meta.get(CODE).unwrap_or(&Value::Null));
        // An error holds no blocks, so the model is at least told of them.
        return Err(error.with_output(Content::labels(&content), value.unwrap_or_default()));
    }
    let value = value.or_else(|| text.clone().map(Into::into)).unwrap_or_default();
    Ok(without_bad_blocks(Output { value, text, content }))
}

/// The tool has run, so one block that cannot be used must not cost the model the rest of the result.
fn without_bad_blocks(mut output: Output) -> Output {
    let mut notes = Vec::new();
    output.content.retain_mut(|block| {
        if block.check().is_ok() {
            return true;
        }
        block.tidy_base64();
        let Err(problem) = block.check() else { return true };
        notes.push(format!("A block of the result was left out: {problem}"));
        false
    });
    if notes.is_empty() {
        return output;
    }
    match output.text {
        Some(text) => notes.insert(0, text),
        None if output.value.is_null() => {}
        None => notes.insert(0, text_of(&output.value)),
    }
    Output { text: Some(notes.join("\n")), ..output }
}

pub(super) fn from_protocol_error(error: ErrorData) -> ToolError {
    let general = if error.code == rmcp::model::ErrorCode::INVALID_PARAMS {
        ErrorCode::InvalidArguments
    } else {
        ErrorCode::Failed
    };
    let mut data = error.data.unwrap_or_default();
    let own_code = data.as_object_mut().and_then(|fields| fields.shift_remove(CODE));
    let failure = ToolError::new(code(own_code.as_ref()).unwrap_or(general), error.message);
    if data.is_null() || data == json!({}) {
        return failure;
    }
    // The message is often only "invalid params", and the data says which.
    failure.with_output(text_of(&data), data)
}

fn code(name: Option<&Value>) -> Option<ErrorCode> {
    serde_json::from_value(name?.clone()).ok()
}
