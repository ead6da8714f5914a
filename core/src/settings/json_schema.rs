//! Generates the JSON Schema of a settings file from [`Config`]. Only tests compile this, so no package carries it.
//!
//! The derive knows nothing of what a custom deserialiser, an alias or the loader accepts, so that is added here.
//! `tests/settings` holds that the schema and the core agree, and `tests/surface` makes the bindings' types from it.

use std::borrow::Cow;
use std::path::Path;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::address::Port;
use super::durable::Version;
use super::servers::entries::{IGNORED, SYNONYMS, TOOL_ALLOW_LISTS, TOOL_DENY_LISTS};
use super::temporal::TlsFiles;
use super::{Config, Seconds, Transport, Verdict};

/// Each package ships the schema, and neither packer takes a file from outside its folder.
const FILES: [&str; 2] = ["bindings-node/settings.schema.json", "bindings-python/python/toolhaft/settings.schema.json"];

const SERVER: &str = "/properties/mcp_servers/additionalProperties";
const TEMPORAL: &str = "/properties/tasks/properties/temporal";
const TLS: &str = "/properties/tasks/properties/temporal/properties/tls/anyOf/1";

/// The table, the alias and the key of each `serde(alias)`.
const ALIASES: [(&str, &str, &str); 5] = [
    ("", "mcpServers", "mcp_servers"),
    (SERVER, "transport", "type"),
    (TEMPORAL, "taskQueue", "task_queue"),
    (TEMPORAL, "apiKey", "api_key"),
    (TLS, "serverName", "server_name"),
];

/// A string, or a number or a boolean that is taken as its text.
pub(super) struct Scalar;
/// A server's `command`.
pub(super) struct Program;
/// A named sandbox's `command`.
pub(super) struct CommandWords;
/// Temporal's `tls`.
pub(super) struct Tls;

/// Gives each type its schema, as a function of the generator.
macro_rules! schemas {
    ($($name:ident => $schema:expr,)*) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                let schema: fn(&mut SchemaGenerator) -> Schema = $schema;
                schema(generator)
            }
        }
    )*};
}

schemas! {
    Seconds => |_| json_schema!({"type": "number", "minimum": 0}),
    Version => |_| json_schema!({"type": ["string", "integer"], "minimum": 0}),
    Port => |_| json_schema!({"type": ["integer", "string"], "minimum": 1, "maximum": 65535, "pattern": "^[0-9]+$"}),
    Transport => |_| json_schema!({
        "type": "string",
        "enum": ["stdio", "http", "local", "streamable-http", "streamable_http", "streamableHttp"],
    }),
    Verdict => |_| json_schema!({"type": "string", "enum": ["allow", "ask", "deny"]}),
    Scalar => |_| json_schema!({"type": ["string", "number", "boolean"]}),
    Program => |all| json_schema!({"anyOf": [{"type": "string"}, all.subschema_for::<Vec<Scalar>>()]}),
    CommandWords => |_| json_schema!({
        "anyOf": [{"type": "string", "minLength": 1}, {"type": "array", "items": {"type": "string"}, "minItems": 1}],
    }),
    Tls => |all| json_schema!({"anyOf": [{"type": "boolean"}, all.subschema_for::<TlsFiles>()]}),
}

fn generate() -> Value {
    // Editors know draft 7 best.
    let mut settings = SchemaSettings::draft07();
    settings.inline_subschemas = true;
    settings.transforms.push(Box::new(RecursiveTransform(tidy)));
    settings.transforms.push(Box::new(RecursiveTransform(allow_nulls)));
    let mut schema = settings.into_generator().into_root_schema_for::<Config>().to_value();

    schema["description"] = "A Toolhaft settings file.".into();
    schema["properties"]["$schema"] = json!({"description": "Where an editor finds this schema."});
    let synonyms = SYNONYMS.map(|(alias, key)| (SERVER, alias, key));
    for (table, alias, key) in ALIASES.into_iter().chain(synonyms) {
        add_unsuggested(&mut schema, table, alias, json!({"$ref": format!("#{table}/properties/{key}")}));
    }
    for (key, harmless) in other_clients_keys() {
        add_unsuggested(&mut schema, SERVER, key, harmless);
    }
    schema
}

/// The keys of other clients that a server's entry may have, each with the schema of the values that are accepted.
fn other_clients_keys() -> Vec<(&'static str, Value)> {
    let mut keys =
        vec![("enabled", json!({"type": ["boolean", "null"]})), ("sandboxEnabled", json!({"enum": [false, null]}))];
    keys.extend(IGNORED.map(|key| (key, json!({}))));
    keys.extend(TOOL_DENY_LISTS.map(|key| (key, json!({"enum": [[], null]}))));
    keys.extend(TOOL_ALLOW_LISTS.map(|key| (key, json!({"enum": [["*"], null]}))));
    keys
}

/// Adds a key that is valid, but that VS Code and the editors that share its language server do not offer.
fn add_unsuggested(schema: &mut Value, table: &str, key: &str, mut property: Value) {
    property["doNotSuggest"] = true.into();
    schema.pointer_mut(table).unwrap()["properties"][key] = property;
}

/// Removes what tells a user nothing: Rust's names for numbers, empty defaults, and the comments on the items' types.
fn tidy(schema: &mut Schema) {
    schema.remove("format");
    if schema.get("default").is_some_and(|default| !default.is_number() && !default.is_boolean()) {
        schema.remove("default");
    }
    for keyword in ["items", "additionalProperties"] {
        if let Some(Value::Object(item)) = schema.get_mut(keyword) {
            item.shift_remove("description");
        }
    }
}

/// Lets each optional key of a table be null, which stands for its default.
fn allow_nulls(table: &mut Schema) {
    let required = table.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    if let Some(Value::Object(properties)) = table.get_mut("properties") {
        for (key, property) in properties {
            if !required.contains(&json!(key)) {
                allow_null(property);
            }
        }
    }
    if let Some(entry @ Value::Object(_)) = table.get_mut("additionalProperties") {
        allow_null(entry);
    }
}

fn allow_null(schema: &mut Value) {
    if schema["type"].is_string() {
        schema["type"] = json!([schema["type"]]);
    }
    for (keyword, null) in [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({"type": "null"}))] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword)
            && !choices.contains(&null)
        {
            choices.push(null);
        }
    }
}

#[test]
fn the_schema_is_not_stale() {
    let generated = format!("{:#}\n", generate());
    for file in FILES {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file);
        if super::variable("UPDATE_SURFACE").is_some() {
            std::fs::write(&file, &generated).unwrap();
        }
        // A checkout on Windows may have other line endings.
        let committed = std::fs::read_to_string(file).unwrap().replace("\r\n", "\n");
        assert!(committed == generated, "run `UPDATE_SURFACE=1 cargo test -p toolhaft --lib json_schema`");
    }
}
