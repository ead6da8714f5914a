//! Reads an operation from JSON text, in which a model's reply may hold half an emoji.

use std::borrow::Cow;

use serde_json::Value;

use crate::text::replace_lone_surrogates;

/// Parses an operation for [`start`](super::start).
///
/// In the message of a `handle`, a lone surrogate fails only the call that holds it. Anywhere else it is an error.
pub fn read_operation(json: &str) -> serde_json::Result<Value> {
    let problem = match serde_json::from_str(json) {
        Ok(operation) => return Ok(operation),
        Err(problem) => problem,
    };
    let Cow::Owned(mended) = replace_lone_surrogates(json.as_bytes()) else { return Err(problem) };
    let mut operation: Value = serde_json::from_slice(&mended)?;
    if operation["op"] != "handle" {
        return Err(problem);
    }
    spoil_arguments(&mut operation["message"]);
    Ok(operation)
}

/// A tool must not run on other arguments than it was sent. So those in which a character was replaced become JSON
/// text with a lone surrogate again, which is refused when that call's turn comes.
fn spoil_arguments(node: &mut Value) {
    for item in node.as_array_mut().into_iter().flatten() {
        spoil_arguments(item);
    }
    for (key, value) in node.as_object_mut().into_iter().flatten() {
        if !matches!(key.as_str(), "arguments" | "input" | "args") {
            spoil_arguments(value);
            continue;
        }
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        if text.contains(char::REPLACEMENT_CHARACTER) {
            *value = text.replace(char::REPLACEMENT_CHARACTER, r"\ud800").into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_arguments_with_half_an_emoji_stay_unreadable() {
        let parts = r#"[{"text": "Hi \ud83d"}, {"input": {"a": "\udc00"}}, {"input": {"a": "\ud83d\ude00"}}]"#;
        let operation = read_operation(&format!(r#"{{"op": "handle", "message": {parts}}}"#)).unwrap();
        let expected =
            serde_json::json!([{"text": "Hi \u{fffd}"}, {"input": r#"{"a":"\ud800"}"#}, {"input": {"a": "😀"}}]);
        assert_eq!(operation["message"], expected);
        assert!(read_operation(&format!(r#"{{"op": "call", "arguments": {parts}}}"#)).is_err());
    }
}
