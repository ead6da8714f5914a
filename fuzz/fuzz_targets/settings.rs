//! Checks that settings survive saving, and that neither `Debug` nor an error shows a secret.
//!
//! The input is a settings file, in JSON if it starts with a brace and else in TOML.

#![no_main]

mod support;

use serde_json::Value;
use toolhaft::{Settings, fuzzing};

const SECRET: &str = "walnut";
const TABLES: [&str; 6] = ["/commands", "/env", "/limits", "/sandbox", "/tasks", "/tasks/temporal"];
const PATH_LISTS: [&str; 5] = ["/fonts", "/roots", "/read_only_roots", "/sandbox/readable", "/sandbox/writable"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = support::folder().join(if input.starts_with(b"{") { "settings.json" } else { "settings.toml" });
    std::fs::write(&file, input).unwrap();
    let loaded = Settings::from_file(&file);
    // The file is removed, because overwriting it in the next run would make ext4 wait for the disk.
    std::fs::remove_file(&file).unwrap();
    match &loaded {
        Ok(settings) => check(settings),
        Err(error) => assert!(error.to_string().starts_with("settings"), "{error}"),
    }
    // An input with `config` stops here, since that key could name any file of this machine.
    let Some(value) = serde_json::from_slice::<Value>(input).ok().filter(|value| value["config"].is_null()) else {
        return;
    };
    let given = Settings::from_json(value.clone());
    assert!(given.is_ok() || loaded.is_err(), "a file may hold what a host may not: {given:?}");
    if !value.to_string().contains(SECRET) {
        let shown = format!("{:?}", Settings::from_json(with_secrets(value, false)));
        assert!(!shown.contains(SECRET), "{shown}");
    }
});

fn check(settings: &Settings) {
    let saved = fuzzing::with_absolute_paths(settings).unwrap();
    let again = Settings::from_json(saved.clone()).unwrap();
    assert_eq!(fuzzing::with_absolute_paths(&again).unwrap(), saved, "saving changed the settings");

    let named = ["sandboxes", "mcp_servers", "mcpServers"].iter().filter_map(|key| saved[key].as_object());
    let tables = TABLES.iter().filter_map(|key| saved.pointer(key)).chain(named.flat_map(|all| all.values()));
    for table in tables {
        assert!(table.is_object(), "{table} was taken for keys and values");
    }
    for path in PATH_LISTS.iter().filter_map(|key| saved.pointer(key)?.as_array()).flatten() {
        assert!(path == "" || path.as_str().unwrap().starts_with('/'), "{path} does not start at the file's folder");
    }

    let mut misspelt = saved;
    misspelt["toolset"] = true.into();
    assert!(Settings::from_json(misspelt).is_err_and(|error| error.to_string().contains("`toolsets`")));
    if let Err(error) = fuzzing::assemble(again) {
        assert!(error.to_string().len() > 20, "{error}");
    }
}

/// Puts [`SECRET`] in each string that lies under a key for secrets.
fn with_secrets(value: Value, is_secret: bool) -> Value {
    let holds_secrets = |key: &str| ["http_token", "api_key", "apiKey", "headers"].contains(&key);
    match value {
        Value::String(text) if is_secret => format!("{SECRET}{text}").into(),
        Value::Array(items) => items.into_iter().map(|item| with_secrets(item, is_secret)).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| {
                // An entry of these has any name that its author likes.
                let is_named = ["external_roots", "sandboxes", "set"].contains(&&*key);
                let value = if is_named { value } else { with_secrets(value, is_secret || holds_secrets(&key)) };
                (key, value)
            })
            .collect(),
        other => other,
    }
}
