//! Takes out of a server's entry what only another client reads. Any other unknown key stays, and is an error.

use serde_json::{Value, json};

/// Keys that describe a server, or that tune or loosen another client. Without them nothing more is allowed.
const IGNORED: [&str; 25] = [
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
const OTHER_NAMES: [(&str, &str); 3] = [("httpUrl", "url"), ("serverUrl", "url"), ("transportType", "type")];
const TOOLS_LEFT_OUT: [&str; 5] =
    ["blockedTools", "disabledTools", "disabled_tools", "disallowedTools", "excludeTools"];
const TOOLS_LET_IN: [&str; 5] = ["allowedTools", "enabledTools", "enabled_tools", "includeTools", "tools"];

/// Does so for each entry in a kit's settings.
pub(in crate::settings) fn adapt_entries(settings: &mut Value) -> Result<(), String> {
    for key in super::KEYS {
        for (name, entry) in settings.get_mut(key).and_then(Value::as_object_mut).into_iter().flatten() {
            adapt_entry(entry).map_err(|problem| format!("`{key}.{name}`: {problem}"))?;
        }
    }
    Ok(())
}

pub(super) fn adapt_entry(entry: &mut Value) -> Result<(), String> {
    // Nothing else of it is used, so nothing else of it can be wrong.
    if entry["disabled"] == true || entry["enabled"] == false {
        *entry = json!({"disabled": true});
    }
    let Some(fields) = entry.as_object_mut() else { return Ok(()) };
    fields.retain(|key, value| !value.is_null() && !is_idle(key, value));
    for (theirs, ours) in OTHER_NAMES {
        if !fields.contains_key(ours)
            && let Some(value) = fields.shift_remove(theirs)
        {
            fields.insert(ours.into(), value);
        }
    }
    // This is GitHub Copilot's word.
    if let Some(kind) = fields.get_mut("type").filter(|kind| *kind == "local") {
        *kind = "stdio".into();
    }
    match fields.iter().find_map(|(key, value)| objection(key, value)) {
        Some(objection) => Err(objection),
        None => Ok(()),
    }
}

fn is_idle(key: &str, value: &Value) -> bool {
    match key {
        "enabled" => *value == true,
        "sandboxEnabled" => *value == false,
        _ if TOOLS_LEFT_OUT.contains(&key) => *value == json!([]),
        _ if TOOLS_LET_IN.contains(&key) => *value == json!(["*"]),
        _ => IGNORED.contains(&key),
    }
}

/// Why a key of another client's can be neither honoured nor dropped.
fn objection(key: &str, value: &Value) -> Option<String> {
    let objection = match key {
        _ if TOOLS_LEFT_OUT.contains(&key) || TOOLS_LET_IN.contains(&key) => {
            "would not keep any tool from being offered. Remove it, and name the tools to offer in the setting `allowlist`."
        }
        "sandboxEnabled" | "sandbox" => "cannot be honoured, since a mounted program has the host's rights.",
        "headersHelper" => "is not run. Give `headers`, in which `${NAME}` stands for a variable.",
        "type" | "transport" if *value == "sse" => {
            "is the older SSE transport, which is not spoken. Use the server's `http` address, or set `disabled`."
        }
        _ => return None,
    };
    Some(format!("`{key}` {objection}"))
}
