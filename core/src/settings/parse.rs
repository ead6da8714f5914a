//! Deserialises what a host wrote. Errors name the wrong key, and never quote a value of the wrong type.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::strict::Strict;
use crate::text::did_you_mean;

/// Deserialises `value`, in which null stands for the default. For an unknown name, the error suggests the nearest.
pub(crate) fn parse<T: DeserializeOwned>(mut value: Value) -> Result<T, String> {
    drop_nulls(&mut value);
    serde_path_to_error::deserialize(Strict(value))
        .map_err(|error| describe(&error.path().to_string(), &error.inner().to_string()))
}

/// Rewords serde's `message` about the key at `path`.
fn describe(path: &str, message: &str) -> String {
    // serde writes "unknown field `a`, expected one of `b`, `c`", and the same with "unknown variant".
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown")
        && let Some(unknown) = quoted.next()
    {
        let known: Vec<_> = quoted.collect();
        let problem = if message.starts_with("unknown field") {
            "is not a known key".into()
        } else {
            format!("cannot be `{unknown}`")
        };
        let suggestion = did_you_mean(unknown, known.iter().copied());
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
