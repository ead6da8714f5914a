//! A tool's definition as MCP lists it, and back.

use serde_json::{Map, Value, json};

use crate::tool::ToolSpec;

const RESULT: &str = "#/properties/result";
/// Keys of a tool's `_meta`, by which a built-in tool behaves the same behind another Toolhaft.
#[cfg(feature = "mcp")]
const STRICT: &str = "toolhaft/strict";
#[cfg(feature = "mcp")]
const ALIASES: &str = "toolhaft/aliases";
#[cfg(feature = "mcp")]
const KNOWN_ALIASES: [&[(&str, &str)]; 3] =
    [&[("file_path", "path")], &[("commands", "command")], crate::tool::LOCATED_ALIASES];

pub(crate) fn mcp_definition(spec: &ToolSpec) -> Value {
    let mut definition = json!({"name": spec.name, "description": spec.description, "inputSchema": spec.input_schema});
    if spec.is_mounted && !is_listable(&spec.input_schema) {
        definition["inputSchema"] = super::mended(&spec.input_schema);
    }
    if let Some(schema) = &spec.output_schema {
        definition["outputSchema"] = if is_wrapped(schema) { wrap(schema) } else { schema.clone() };
    }
    let hints =
        [("readOnlyHint", spec.read_only), ("destructiveHint", spec.destructive), ("idempotentHint", spec.idempotent)];
    let hints: Map<_, _> = hints.into_iter().filter_map(|(name, hint)| Some((name.to_owned(), hint?.into()))).collect();
    if !hints.is_empty() {
        definition["annotations"] = hints.into();
    }
    definition
}

/// A client may refuse a whole list over one schema that is not valid, or has a field that is not an object.
fn is_listable(schema: &Value) -> bool {
    let is_valid = jsonschema::draft202012::meta::is_valid(schema) || jsonschema::draft7::meta::is_valid(schema);
    is_valid && schema["properties"].as_object().into_iter().flat_map(Map::values).all(Value::is_object)
}

/// What a server lists.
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

/// Only the built-in tools' own, so a stranger's server cannot rename an argument.
#[cfg(feature = "mcp")]
pub(crate) fn served_aliases(definition: &Value) -> &'static [(&'static str, &'static str)] {
    KNOWN_ALIASES.into_iter().find(|known| definition["_meta"][ALIASES] == json!(known)).unwrap_or_default()
}

/// `structuredContent` must be an object, and must fit the schema that [`mcp_definition`] listed.
#[cfg(feature = "mcp")]
pub(crate) fn mcp_value(value: Value, output_schema: Option<&Value>) -> Value {
    if value.is_object() && !output_schema.is_some_and(is_wrapped) {
        return value;
    }
    Map::from_iter([("result".to_owned(), value)]).into()
}

/// A server's tool. Also says whether its output schema, if it has one, only wraps the value in `result`.
#[cfg(feature = "mcp")]
pub(crate) fn mcp_spec(mut definition: Value) -> (ToolSpec, Option<bool>) {
    let mut input = Some(definition["inputSchema"].take()).filter(Value::is_object).unwrap_or(json!({}));
    input["type"] = "object".into();
    input.as_object_mut().map(|top| top.shift_remove("nullable"));
    let text = |key: &str| definition[key].as_str().unwrap_or_default();
    let mut spec = ToolSpec::new(text("name"), text("description"), input);
    (spec.checks_patterns, spec.strict_fields) = (true, definition["_meta"][STRICT].clone());
    let hint = |name: &str| definition["annotations"][name].as_bool();
    (spec.read_only, spec.destructive, spec.idempotent) =
        (hint("readOnlyHint"), hint("destructiveHint"), hint("idempotentHint"));
    let output = definition.get("outputSchema").filter(|schema| schema.is_object());
    let is_lone = |schema: &&Value| {
        schema["required"] == json!(["result"]) && schema["properties"].as_object().is_some_and(|all| all.len() == 1)
    };
    let unwrapped = output.filter(is_lone).filter(|schema| schema["properties"]["result"].is_object()).map(|wrapper| {
        let mut inner = wrapper["properties"]["result"].clone();
        for key in ["$schema", "$defs", "definitions"].into_iter().filter(|key| wrapper.get(key).is_some()) {
            inner[key] = wrapper[key].clone();
        }
        rebase(&mut inner, RESULT, "#");
        inner
    });
    let is_wrapped = output.map(|_| unwrapped.is_some());
    spec.output_schema = unwrapped.or(output.cloned());
    (spec, is_wrapped)
}

fn is_wrapped(schema: &Value) -> bool {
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

/// Points local references at the schema's new place.
fn rebase(schema: &mut Value, from: &str, to: &str) {
    if schema["$id"].is_string() {
        return;
    }
    let target = schema["$ref"].as_str().and_then(|target| target.strip_prefix(from));
    if let Some(rest) = target.filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        schema["$ref"] = format!("{to}{rest}").into();
    }
    super::each_subschema(schema, &mut |_, inner| rebase(inner, from, to));
}
