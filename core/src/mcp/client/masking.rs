//! Masks secrets in a server's results and errors.

use serde_json::Value;

use crate::content::Content;
use crate::outcome::{Output, Result};
use crate::policy::Mask;

pub(super) fn mask_result(mask: &Mask, result: Result<Output>) -> Result<Output> {
    if mask.is_empty() {
        return result;
    }
    let hide = |text: &mut String| *text = mask.applied(text).into_owned();
    match result {
        Ok(mut output) => {
            if let Some(text) = &mut output.text {
                hide(text);
            }
            change_strings(&mut output.value, &hide);
            for block in &mut output.content {
                let Content::Resource { uri, text, .. } = block else { continue };
                hide(uri);
                if let Some(text) = text {
                    hide(text);
                }
            }
            Ok(output)
        }
        Err(mut error) => {
            let (mut text, mut value) = error.take_output();
            hide(error.message_mut());
            hide(&mut text);
            change_strings(&mut value, &hide);
            Err(error.with_output(text, value))
        }
    }
}

/// Applies `change` to every string in a value. That includes keys, since a server may list its connections by URL.
pub(super) fn change_strings(value: &mut Value, change: &impl Fn(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => {
            for item in items {
                change_strings(item, change);
            }
        }
        Value::Object(fields) => {
            for (mut key, mut field) in std::mem::take(fields) {
                change(&mut key);
                change_strings(&mut field, change);
                fields.insert(key, field);
            }
        }
        _ => {}
    }
}
