//! Converts between a [`ToolSpec`] and a tool's definition in MCP.
//!
//! MCP's structured results must be objects. Any other value is wrapped as `{"result": value}`, and so is its schema.

use serde_json::{Map, Value, json};

use crate::tool::ToolSpec;

/// Where a wrapped schema lies in its wrapper.
const RESULT: &str = "#/properties/result";
/// This and [`ALIASES`] are keys of a tool's `_meta`. With them, a built-in tool behaves the same when another Toolhaft
/// mounts it.
#[cfg(feature = "mcp")]
const STRICT: &str = "toolhaft/strict";
#[cfg(feature = "mcp")]
const ALIASES: &str = "toolhaft/aliases";
#[cfg(feature = "mcp")]
const KNOWN_ALIASES: [&[(&str, &str)]; 3] =
    [&[("file_path", "path")], &[("commands", "command")], crate::tool::STORAGE_PATH_ALIASES];

/// The tool's definition with MCP's own fields only.
pub(crate) fn mcp_definition(spec: &ToolSpec) -> Value {
    let mut definition = json!({"name": spec.name, "description": spec.description, "inputSchema": spec.input_schema});
    if spec.is_mounted && !is_listable(&spec.input_schema) {
        definition["inputSchema"] = super::normalised(&spec.input_schema);
    }
    if let Some(schema) = &spec.output_schema {
        definition["outputSchema"] = if needs_wrapping(schema) { wrap(schema) } else { schema.clone() };
    }
    let hints =
        [("readOnlyHint", spec.read_only), ("destructiveHint", spec.destructive), ("idempotentHint", spec.idempotent)];
    for (name, hint) in hints {
        if let Some(hint) = hint {
            definition["annotations"][name] = hint.into();
        }
    }
    definition
}

/// Whether a schema can be listed as it is. A client may refuse a whole list over one schema that is not valid, or that
/// has a field whose schema is not an object.
fn is_listable(schema: &Value) -> bool {
    let is_valid = jsonschema::draft202012::meta::is_valid(schema) || jsonschema::draft7::meta::is_valid(schema);
    is_valid && schema["properties"].as_object().into_iter().flat_map(Map::values).all(Value::is_object)
}

/// The definition that our server lists, which adds `_meta`.
#[cfg(feature = "mcp")]
pub(crate) fn served_definition(tool: &crate::tool::Tool) -> Value {
    let mut definition = mcp_definition(&tool.spec);
    if !tool.aliases.is_empty() {
        definition["_meta"][ALIASES] = json!(tool.aliases);
    }
    if !tool.spec.strict_fields.is_null() {
        definition["_meta"][STRICT] = tool.spec.strict_fields.clone();
    }
    definition
}

/// The aliases for arguments that a server's definition declares. Only those of the built-in tools are accepted, so
/// that a stranger's server cannot rename an argument.
#[cfg(feature = "mcp")]
pub(crate) fn served_aliases(definition: &Value) -> &'static [(&'static str, &'static str)] {
    KNOWN_ALIASES.into_iter().find(|known| definition["_meta"][ALIASES] == json!(known)).unwrap_or_default()
}

/// A tool's value as `structuredContent`, which must be an object and fit the schema that [`mcp_definition`] listed.
#[cfg(feature = "mcp")]
pub(crate) fn mcp_value(value: Value, output_schema: Option<&Value>) -> Value {
    if value.is_object() && !output_schema.is_some_and(needs_wrapping) {
        return value;
    }
    Map::from_iter([("result".to_owned(), value)]).into()
}

/// Reads a server's definition of a tool. If it has an output schema, this also returns whether that is only a wrapper.
#[cfg(feature = "mcp")]
pub(crate) fn mcp_spec(mut definition: Value) -> (ToolSpec, Option<bool>) {
    let mut input = match definition["inputSchema"].take() {
        Value::Object(input) => input,
        _ => Map::new(),
    };
    input.insert("type".into(), "object".into());
    input.shift_remove("nullable");
    let text = |key: &str| definition[key].as_str().unwrap_or_default();
    let hint = |name: &str| definition["annotations"][name].as_bool();
    let mut spec = ToolSpec::new(text("name"), text("description"), Value::Object(input));
    spec.checks_patterns = true;
    spec.strict_fields = definition["_meta"][STRICT].clone();
    spec.read_only = hint("readOnlyHint");
    spec.destructive = hint("destructiveHint");
    spec.idempotent = hint("idempotentHint");

    let output = &definition["outputSchema"];
    if !output.is_object() {
        return (spec, None);
    }
    let unwrapped = inside_wrapper(output);
    let is_wrapper = unwrapped.is_some();
    spec.output_schema = Some(unwrapped.unwrap_or_else(|| output.clone()));
    (spec, Some(is_wrapper))
}

/// The schema inside `wrapper`, if its one field is a required `result`.
#[cfg(feature = "mcp")]
fn inside_wrapper(wrapper: &Value) -> Option<Value> {
    let fields = wrapper["properties"].as_object()?;
    let result = fields.get("result")?;
    if fields.len() != 1 || wrapper["required"] != json!(["result"]) || !result.is_object() {
        return None;
    }
    let mut inner = result.clone();
    for key in ["$schema", "$defs", "definitions"] {
        if let Some(value) = wrapper.get(key) {
            inner[key] = value.clone();
        }
    }
    rebase(&mut inner, RESULT, "#");
    Some(inner)
}

fn needs_wrapping(schema: &Value) -> bool {
    schema.get("type").is_none_or(|kind| kind != "object")
}

fn wrap(schema: &Value) -> Value {
    let mut inner = schema.clone();
    rebase(&mut inner, "#", RESULT);
    let dialect = inner.as_object_mut().and_then(|object| object.shift_remove("$schema"));
    let mut wrapper = json!({"type": "object", "properties": {"result": inner}, "required": ["result"]});
    if let Some(dialect) = dialect {
        wrapper["$schema"] = dialect;
    }
    wrapper
}

/// Rewrites the references of a schema that has moved. Those under an `$id` are relative to it, and stay.
fn rebase(schema: &mut Value, from: &str, to: &str) {
    if schema["$id"].is_string() {
        return;
    }
    if let Some(target) = schema["$ref"].as_str()
        && let Some(rest) = target.strip_prefix(from)
        && (rest.is_empty() || rest.starts_with('/'))
    {
        schema["$ref"] = format!("{to}{rest}").into();
    }
    super::each_subschema(schema, &mut |_, inner| rebase(inner, from, to));
}
