//! Reads an operation from JSON text, in which a model's reply may hold half an emoji.

use std::borrow::Cow;

use serde_json::Value;

use crate::outcome::text_of;
use crate::text::replace_lone_surrogates;

/// Parses an operation for [`start`](super::start).
///
/// In the message of a `handle`, a lone surrogate fails only the call that holds it. Anywhere else it is an error.
pub fn read_operation(json: &str) -> serde_json::Result<Value> {
    let problem = match serde_json::from_str(json) {
        Ok(operation) => return Ok(operation),
        Err(problem) => problem,
    };
    let Cow::Owned(replaced) = replace_lone_surrogates(json.as_bytes()) else { return Err(problem) };
    let mut operation: Value = serde_json::from_slice(&replaced)?;
    if operation["op"] != "handle" {
        return Err(problem);
    }
    // A U+FFFD may also be one that the model wrote. To tell the two apart, read the text again with another character
    // in each lone surrogate's place. Only hex digits were replaced, and no escape that starts with `e` is a surrogate.
    let other = std::iter::zip(json.bytes(), replaced).map(|(old, new)| if old == new { old } else { b'e' });
    let other: Value = serde_json::from_slice(&other.collect::<Vec<_>>())?;
    restore_surrogates(&mut operation["message"], &other["message"]);
    Ok(operation)
}

/// A tool must not run on other arguments than it was sent. So arguments that differ from their `other` reading become
/// JSON text with a lone surrogate in it again, which the pipeline refuses when that call's turn comes.
fn restore_surrogates(node: &mut Value, other: &Value) {
    for (index, item) in node.as_array_mut().into_iter().flatten().enumerate() {
        restore_surrogates(item, &other[index]);
    }
    for (key, value) in node.as_object_mut().into_iter().flatten() {
        if !matches!(key.as_str(), "arguments" | "input" | "args") {
            restore_surrogates(value, &other[key]);
        } else if *value != other[key] {
            *value = text_of(value).replace(char::REPLACEMENT_CHARACTER, r"\ud800").into();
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

    #[test]
    fn a_real_replacement_character_survives_another_calls_half_emoji() {
        let parts = r#"[{"input": {"a": "\uDFFD"}}, {"input": {"a": "\ufffd"}}]"#;
        let operation = read_operation(&format!(r#"{{"op": "handle", "message": {parts}}}"#)).unwrap();
        let expected = serde_json::json!([{"input": r#"{"a":"\ud800"}"#}, {"input": {"a": "\u{fffd}"}}]);
        assert_eq!(operation["message"], expected);
    }
}
