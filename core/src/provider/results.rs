//! Writes outcomes as the messages that a provider wants after its tool calls.

use serde_json::{Value, json};

use super::media::{Allowance, PDF, Takes};
use super::{Format, HandledCall};
use crate::content::Content;
use crate::outcome::Outcome;
use crate::text::cut_middle;

/// `limit` bounds each document that is shown as text.
pub(crate) fn messages(format: Format, calls: &[HandledCall], outcomes: &[Outcome], limit: usize) -> Vec<Value> {
    let (mut answers, mut attached) = (Vec::new(), Vec::new());
    let mut allowance = Allowance::of(format);
    for (call, outcome) in calls.iter().zip(outcomes) {
        let (text, media) = split_within(&outcome.text, &outcome.content, &mut allowance, limit);
        let mut media: Vec<_> =
            media.iter().filter_map(Content::bytes).map(|(kind, data)| medium(format, kind, data)).collect();
        let is_error = outcome.error.is_some();
        // Anthropic takes only text in a result that is an error, and the other formats in any result.
        let holds_media = format == Format::OpenAiResponses || (format == Format::Anthropic && !is_error);
        if !holds_media && !media.is_empty() {
            attached.push(words(format, &format!("From the tool call {}:", call.id.as_ref().unwrap_or(&call.tool))));
            attached.append(&mut media);
        }
        let content = if media.is_empty() {
            text.into()
        } else {
            // Anthropic refuses a block with no text in it.
            let caption = (!text.trim().is_empty()).then(|| words(format, &text));
            caption.into_iter().chain(media).collect()
        };
        answers.push(answer(format, call, content, is_error));
    }
    if answers.is_empty() {
        return answers;
    }
    if format == Format::Anthropic {
        answers.append(&mut attached);
        return vec![json!({"role": "user", "content": answers})];
    }
    // Gemini refuses a content that answers calls and holds anything else, so the media get one of their own.
    let list = if format == Format::Gemini { "parts" } else { "content" };
    if format == Format::Gemini {
        answers = vec![json!({"role": "user", list: answers})];
    }
    if !attached.is_empty() {
        answers.push(json!({"role": "user", list: attached}));
    }
    answers
}

fn answer(format: Format, call: &HandledCall, content: Value, is_error: bool) -> Value {
    let HandledCall { id, tool, echo, .. } = call;
    let mut answer = match format {
        Format::Anthropic => {
            json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error})
        }
        Format::OpenAiResponses => json!({"type": "function_call_output", "call_id": id, "output": content}),
        Format::Gemini => {
            let mut answer = json!({"name": tool, "response": {if is_error { "error" } else { "output" }: content}});
            if let Some(id) = id {
                answer["id"] = json!(id);
            }
            json!({"functionResponse": answer})
        }
        _ => json!({"role": "tool", "tool_call_id": id, "content": content}),
    };
    for (field, value) in echo {
        answer[field] = value.clone();
    }
    answer
}

/// An outcome's words, and those of its blocks that any model which `takes` their kind can be sent.
pub(crate) fn split(text: &str, content: &[Content], takes: Takes, limit: usize) -> (String, Vec<Content>) {
    split_within(text, content, &mut Allowance::portable(takes), limit)
}

/// The words hold the documents that are text, and own up to the blocks that are left out.
fn split_within(text: &str, content: &[Content], allowance: &mut Allowance, limit: usize) -> (String, Vec<Content>) {
    let (mut text, mut media) = (text.to_owned(), Vec::new());
    // Two blocks may have the same label, and each note belongs after its own.
    let mut passed = 0;
    for block in content {
        let label = block.label();
        let end_of_label = text[passed..].find(&label).map(|at| passed + at + label.len());
        let addition = match block {
            Content::Resource { text: Some(document), .. }
                if document.len() > label.len() && text.contains(document) =>
            {
                String::new()
            }
            Content::Resource { text: Some(document), .. } => format!("\n{}", cut_middle(document, limit).0),
            _ => match allowance.admit(block) {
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
                passed = end + addition.len();
            }
            None if addition.is_empty() => {}
            None => {
                text.extend(["\n", &label, &addition]);
                passed = text.len();
            }
        }
    }
    (text, media)
}

fn words(format: Format, text: &str) -> Value {
    match format {
        Format::Gemini => json!({"text": text}),
        Format::OpenAiResponses => json!({"type": "input_text", "text": text}),
        _ => json!({"type": "text", "text": text}),
    }
}

fn medium(format: Format, kind: &str, data: &str) -> Value {
    let (is_picture, url) = (kind != PDF, || format!("data:{kind};base64,{data}"));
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
