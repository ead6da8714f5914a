//! Deserialises what a host wrote. Errors name the wrong key, and never quote a value of the wrong type.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::strict::Strict;
use crate::text::{clip, did_you_mean};

/// Deserialises `value`, in which null stands for the default. For an unknown name, the error suggests the nearest.
pub(crate) fn parse<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    parse_with_top_keys(value, &[])
}

/// Like [`parse`], but the error also says if a key in a table is one of the `top_keys`. In TOML, that is where a key
/// lands that is added at the end of a file.
pub(super) fn parse_with_top_keys<T: DeserializeOwned>(mut value: Value, top_keys: &[&str]) -> Result<T, String> {
    drop_nulls(&mut value);
    serde_path_to_error::deserialize(Strict(value))
        .map_err(|error| describe(&error.path().to_string(), &error.inner().to_string(), top_keys))
}

/// Rewords serde's `message` about the key at `path`.
fn describe(path: &str, message: &str, top_keys: &[&str]) -> String {
    let path = clip(path, 200);
    // serde writes "unknown field `a`, expected one of `b`, `c`", and the same with "unknown variant".
    if let Some((kind @ ("unknown field" | "unknown variant"), rest)) = message.split_once(" `")
        && let Some((unknown, expected)) = rest.rsplit_once("`, expected ")
    {
        let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
        let is_key = kind == "unknown field";
        let problem = if is_key { "is not a known key".into() } else { format!("cannot be `{}`", clip(unknown, 100)) };
        let suggestion = if is_key && top_keys.contains(&unknown) {
            format!(" If you mean the top-level `{unknown}`, write it outside any table.")
        } else {
            did_you_mean(unknown, known.iter().copied())
        };
        return format!("`{path}` {problem}.{suggestion} Known: {}.", known.join(", "));
    }
    // This message of serde's names Rust's types. It also quotes the value, which may be a secret under the wrong key.
    if (message.starts_with("invalid type") || message.starts_with("invalid value"))
        && let Some((_, expected)) = message.rsplit_once(", expected ")
    {
        return format!("`{path}`: must be {}.", in_plain_words(expected));
    }
    format!("`{path}`: {message}.")
}

fn in_plain_words(expected: &str) -> &str {
    match expected {
        "a sequence" => "a list",
        "a boolean" => "true or false",
        "path string" => "a path",
        // This is how an enum is asked for, and no setting's has fields.
        "string or map" => "a string",
        "f64" => "a number",
        "usize" | "u64" | "u32" => "a whole number, 0 or more",
        "u16" => "a whole number from 0 to 65535",
        _ if expected.starts_with("a nonzero") => "a whole number, 1 or more",
        _ if expected == "a map" || expected.starts_with("struct ") => "an object of keys and values",
        other => other,
    }
}

/// Removes the fields that are null, in nested objects too.
pub(super) fn drop_nulls(value: &mut Value) {
    if let Value::Object(object) = value {
        object.retain(|_, value| !value.is_null());
        object.values_mut().for_each(drop_nulls);
    }
}
