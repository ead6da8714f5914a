//! Applies a mask to text and JSON, and undoes it in what a hook or an approver hands back.

use std::borrow::Cow;

use serde_json::Value;

use crate::policy::Mask;

/// Masks every string in `value`, the keys of its objects too.
pub(in crate::pipeline) fn mask_strings(mask: &Mask, value: &mut Value) {
    match value {
        Value::String(text) => mask_text(mask, text),
        Value::Array(items) => {
            for item in items {
                mask_strings(mask, item);
            }
        }
        Value::Object(fields) => {
            for (mut key, mut field) in std::mem::take(fields) {
                mask_text(mask, &mut key);
                mask_strings(mask, &mut field);
                fields.insert(key, field);
            }
        }
        _ => {}
    }
}

pub(super) fn mask_text(mask: &Mask, text: &mut String) {
    if let Cow::Owned(masked) = mask.applied(text) {
        *text = masked;
    }
    if text.contains("bytes omitted ...]") {
        for secret in mask.secrets() {
            mask_at_cuts(text, secret);
        }
    }
}

/// Masks the start of `secret` before a `[... N bytes omitted ...]` line, and its end after one. A built-in tool cuts
/// its output before the pipeline sees it, perhaps in the middle of a secret.
fn mask_at_cuts(text: &mut String, secret: &str) {
    const MASK: &str = Mask::REPLACEMENT;
    // The second is a line break as it is written inside JSON.
    for newline in ["\n", r"\n"] {
        // Longer parts go first, so that a short one does not mask only some of what is there.
        let starts = secret.char_indices().rev().map(|(at, _)| &secret[..at]);
        for start in starts.filter(|start| start.len() >= Mask::SHORTEST) {
            *text = text.replace(&format!("{start}{newline}[... "), &format!("{MASK}{newline}[... "));
        }
        let ends = secret.char_indices().map(|(at, _)| &secret[at..]);
        for end in ends.filter(|end| end.len() >= Mask::SHORTEST) {
            *text = text.replace(&format!(" ...]{newline}{end}"), &format!(" ...]{newline}{MASK}"));
        }
    }
}

/// Puts the `real` value back wherever a hook or an approver has `returned` what it was `shown`.
pub(in crate::pipeline) fn unmask(returned: &mut Value, shown: &Value, real: &Value) {
    if returned == shown {
        returned.clone_from(real);
        return;
    }
    match returned {
        Value::Object(fields) => {
            for (key, field) in fields {
                if let Some(real) = real.get(key) {
                    unmask(field, &shown[key], real);
                }
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                if let Some(real) = real.get(index) {
                    unmask(item, &shown[index], real);
                }
            }
        }
        _ => {}
    }
}
