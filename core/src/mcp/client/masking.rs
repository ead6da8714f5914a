//! Takes secrets out of what a server says.

use serde_json::Value;

use crate::content::Content;
use crate::outcome::{Output, Result};
use crate::policy::Mask;

pub(super) fn mask_result(mask: &Mask, mut result: Result<Output>) -> Result<Output> {
    if mask.is_empty() {
        return result;
    }
    let hide = |text: &mut String| *text = mask.applied(text).into_owned();
    match &mut result {
        Ok(output) => {
            output.text.iter_mut().for_each(hide);
            change_strings(&mut output.value, &hide);
            for block in &mut output.content {
                if let Content::Resource { uri, text, .. } = block {
                    text.iter_mut().chain([uri]).for_each(hide);
                }
            }
        }
        Err(error) => {
            let (mut text, mut value) = error.take_output();
            hide(error.message_mut());
            hide(&mut text);
            change_strings(&mut value, &hide);
            return result.map_err(|error| error.with_output(text, value));
        }
    }
    result
}

/// Keys too, since a server may list its connections by their URLs.
pub(super) fn change_strings(value: &mut Value, change: &impl Fn(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| change_strings(item, change)),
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
