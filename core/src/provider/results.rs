//! Writes outcomes as the messages that a provider wants after its tool calls.

use serde_json::{Value, json};

use super::media::{AcceptedMedia, MediaBudget, PDF};
use super::{Format, HandledCall, native};
use crate::content::Content;
use crate::outcome::Outcome;
use crate::text::cut_middle;

/// The messages that answer `calls`. `limit` bounds the bytes of each document that is shown as text.
pub(crate) fn messages(format: Format, calls: &[HandledCall], outcomes: &[Outcome], limit: usize) -> Vec<Value> {
    let mut answers = Vec::new();
    // Media that an answer cannot hold are collected here, and follow the answers.
    let mut attached = Vec::new();
    let mut budget = MediaBudget::of(format);
    for (call, outcome) in calls.iter().zip(outcomes) {
        if let Some(answer) = native::answer(call, outcome) {
            answers.push(with_echo(answer, call));
            continue;
        }
        let (text, media) = split_within(&native::text_for(call, outcome), &outcome.content, &mut budget, limit);
        let mut blocks: Vec<_> =
            media.iter().filter_map(Content::bytes).map(|(kind, data)| media_block(format, kind, data)).collect();
        let is_error = outcome.error.is_some();
        // Anthropic takes only text in a result that is an error. Chat Completions and Gemini never take more.
        let can_hold_media = format == Format::OpenAiResponses || (format == Format::Anthropic && !is_error);
        if !can_hold_media && !blocks.is_empty() {
            let source = call.id.as_ref().unwrap_or(&call.tool);
            attached.push(text_block(format, &format!("From the tool call {source}:")));
            attached.append(&mut blocks);
        }
        if blocks.is_empty() {
            answers.push(answer(format, call, text.into(), is_error));
            continue;
        }
        // Anthropic refuses a text block with no text in it.
        if !text.trim().is_empty() {
            blocks.insert(0, text_block(format, &text));
        }
        answers.push(answer(format, call, blocks.into(), is_error));
    }
    if answers.is_empty() {
        return answers;
    }

    let parts_key = if format == Format::Gemini { "parts" } else { "content" };
    let user_message = |parts: Vec<Value>| json!({"role": "user", parts_key: parts});
    let mut messages = match format {
        Format::Anthropic => {
            answers.append(&mut attached);
            vec![user_message(answers)]
        }
        // Gemini refuses a message that answers calls and holds anything else, so the media get one of their own.
        Format::Gemini => vec![user_message(answers)],
        _ => answers,
    };
    if !attached.is_empty() {
        messages.push(user_message(attached));
    }
    messages
}

fn answer(format: Format, call: &HandledCall, content: Value, is_error: bool) -> Value {
    let HandledCall { id, tool, .. } = call;
    let answer = match format {
        Format::Anthropic => {
            json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error})
        }
        Format::OpenAiResponses => json!({"type": "function_call_output", "call_id": id, "output": content}),
        Format::Gemini => {
            let key = if is_error { "error" } else { "output" };
            let mut answer = json!({"name": tool, "response": {key: content}});
            if let Some(id) = id {
                answer["id"] = json!(id);
            }
            json!({"functionResponse": answer})
        }
        _ => json!({"role": "tool", "tool_call_id": id, "content": content}),
    };
    with_echo(answer, call)
}

fn with_echo(mut answer: Value, call: &HandledCall) -> Value {
    for (field, value) in &call.echo {
        answer[field] = value.clone();
    }
    answer
}

/// Splits an outcome into text and media, within the limits of every provider.
pub(crate) fn split(text: &str, content: &[Content], takes: AcceptedMedia, limit: usize) -> (String, Vec<Content>) {
    split_within(text, content, &mut MediaBudget::portable(takes), limit)
}

/// Splits an outcome into text and the media that `budget` allows.
///
/// The outcome's text has a label for each block. A document that is text goes in after its label, and so does a note
/// on each block that is left out.
fn split_within(text: &str, content: &[Content], budget: &mut MediaBudget, limit: usize) -> (String, Vec<Content>) {
    let (mut text, mut media) = (text.to_owned(), Vec::new());
    // Two blocks may have the same label, and each note belongs after its own.
    let mut searched = 0;
    for block in content {
        let label = block.label();
        let end_of_label = text[searched..].find(&label).map(|at| searched + at + label.len());
        let addition = match block {
            Content::Resource { text: Some(document), .. }
                if document.len() > label.len() && text.contains(document) =>
            {
                String::new()
            }
            Content::Resource { text: Some(document), .. } => format!("\n{}", cut_middle(document, limit).0),
            _ => match budget.admit(block) {
                Ok(block) => {
                    media.push(block);
                    String::new()
                }
                Err(why) => format!(" (left out: {why})"),
            },
        };
        match end_of_label {
            Some(end) => {
                text.insert_str(end, &addition);
                searched = end + addition.len();
            }
            None if addition.is_empty() => {}
            None => {
                text.extend(["\n", &label, &addition]);
                searched = text.len();
            }
        }
    }
    (text, media)
}

fn text_block(format: Format, text: &str) -> Value {
    match format {
        Format::Gemini => json!({"text": text}),
        Format::OpenAiResponses => json!({"type": "input_text", "text": text}),
        _ => json!({"type": "text", "text": text}),
    }
}

fn media_block(format: Format, kind: &str, data: &str) -> Value {
    let is_picture = kind != PDF;
    let url = || format!("data:{kind};base64,{data}");
    match format {
        Format::Gemini => json!({"inlineData": {"mimeType": kind, "data": data}}),
        Format::Anthropic => {
            let source = json!({"type": "base64", "media_type": kind, "data": data});
            json!({"type": if is_picture { "image" } else { "document" }, "source": source})
        }
        Format::OpenAiResponses if is_picture => json!({"type": "input_image", "image_url": url()}),
        Format::OpenAiResponses => json!({"type": "input_file", "filename": "result.pdf", "file_data": url()}),
        _ if is_picture => json!({"type": "image_url", "image_url": {"url": url()}}),
        _ => json!({"type": "file", "file": {"filename": "result.pdf", "file_data": url()}}),
    }
}
