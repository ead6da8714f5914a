//! Takes out of a server's entry what only another client reads. Any other unknown key stays, and is an error.

use serde_json::{Value, json};

/// Keys that describe a server, or that tune or loosen another client. Dropping them allows nothing more.
pub(in crate::settings) const IGNORED: [&str; 25] = [
    "$comment",
    "//",
    "_comment",
    "alwaysAllow",
    "alwaysLoad",
    "auth",
    "autoApprove",
    "autoStart",
    "comment",
    "description",
    "dev",
    "displayName",
    "gallery",
    "icon",
    "id",
    "metadata",
    "name",
    "note",
    "notes",
    "oauth",
    "source",
    "title",
    "trust",
    "version",
    "watchPaths",
];
pub(in crate::settings) const SYNONYMS: [(&str, &str); 3] =
    [("httpUrl", "url"), ("serverUrl", "url"), ("transportType", "type")];
pub(in crate::settings) const TOOL_DENY_LISTS: [&str; 5] =
    ["blockedTools", "disabledTools", "disabled_tools", "disallowedTools", "excludeTools"];
pub(in crate::settings) const TOOL_ALLOW_LISTS: [&str; 5] =
    ["allowedTools", "enabledTools", "enabled_tools", "includeTools", "tools"];

pub(in crate::settings) fn adapt_entries(settings: &mut Value) -> Result<(), String> {
    for key in super::KEYS {
        for (name, entry) in settings.get_mut(key).and_then(Value::as_object_mut).into_iter().flatten() {
            adapt_entry(entry).map_err(|problem| format!("`{key}.{name}`: {problem}"))?;
        }
    }
    Ok(())
}

pub(super) fn adapt_entry(entry: &mut Value) -> Result<(), String> {
    // Nothing else in a disabled entry is used, so it is emptied, and none of its keys can be an error.
    if entry["disabled"] == true || entry["enabled"] == false {
        *entry = json!({"disabled": true});
    }
    let Some(fields) = entry.as_object_mut() else { return Ok(()) };
    fields.retain(|key, value| !value.is_null() && !can_be_dropped(key, value));
    for (theirs, ours) in SYNONYMS {
        if !fields.contains_key(ours)
            && let Some(value) = fields.shift_remove(theirs)
        {
            fields.insert(ours.into(), value);
        }
    }
    // GitHub Copilot calls the stdio transport `local`.
    for key in ["type", "transport"] {
        if let Some(kind) = fields.get_mut(key)
            && *kind == "local"
        {
            *kind = "stdio".into();
        }
    }
    for (key, value) in fields.iter() {
        check_supported(key, value)?;
    }
    Ok(())
}

/// Whether another client's key restricts nothing with this `value`.
fn can_be_dropped(key: &str, value: &Value) -> bool {
    match key {
        "enabled" => *value == true,
        "sandboxEnabled" => *value == false,
        _ if TOOL_DENY_LISTS.contains(&key) => *value == json!([]),
        _ if TOOL_ALLOW_LISTS.contains(&key) => *value == json!(["*"]),
        _ => IGNORED.contains(&key),
    }
}

/// Refuses a key of another client's that can be neither honoured nor dropped.
fn check_supported(key: &str, value: &Value) -> Result<(), String> {
    let problem = match key {
        _ if TOOL_DENY_LISTS.contains(&key) || TOOL_ALLOW_LISTS.contains(&key) => {
            "would not keep any tool from being offered. Use `allowlist` or `denylist` in its place."
        }
        "sandboxEnabled" | "sandbox" => "cannot be honoured, since a mounted program has the host's rights.",
        "headersHelper" => "is not run. Give `headers`, in which `${NAME}` stands for a variable.",
        "type" | "transport" if *value == "sse" => {
            "is the older SSE transport, which is not spoken. Use the server's `http` address, or set `disabled`."
        }
        _ => return Ok(()),
    };
    Err(format!("`{key}` {problem}"))
}
