//! Normalises whatever a server calls a schema into valid JSON Schema of draft 2020-12.
//!
//! Servers write older drafts, OpenAPI's dialect and their own language's type names, which validators and providers
//! refuse. Each subschema is rewritten by itself. What has a plain meaning is translated, and the rest is dropped. That
//! is safe, because the server still checks its own arguments.
//!
//! ```text
//! {"type": "int", "nullable": true, "minimum": 0, "exclusiveMinimum": true, "maximum": "many"}
//! ```
//!
//! becomes
//!
//! ```text
//! {"type": ["integer", "null"], "exclusiveMinimum": 0}
//! ```

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::{drop_references, each_subschema, resolve_reference};

type Object = Map<String, Value>;

/// These keywords choose a dialect or change what a reference means. They are dropped, which leaves plain pointers.
const IDENTIFIERS: [&str; 8] =
    ["$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$dynamicRef", "$recursiveRef", "$recursiveAnchor"];

/// A copy of `schema` that is valid in draft 2020-12, and has no dangling reference.
pub(crate) fn normalised(schema: &Value) -> Value {
    let mut schema = schema.clone();
    normalise(&mut schema);
    let targets = schema.clone();
    drop_references(&mut schema, &|reference| !leads_to_a_schema(&targets, reference));
    schema
}

/// Rewrites a tuple of draft 7, which is a list under `items`, with `prefixItems`.
pub(crate) fn modernise_items(node: &mut Object) {
    if !node.get("items").is_some_and(Value::is_array) {
        return;
    }
    for (old, new) in [("items", "prefixItems"), ("additionalItems", "items")] {
        if let Some(value) = node.shift_remove(old) {
            node.insert(new.into(), value);
        }
    }
}

/// Whether a chain of references ends at a schema. One that dangles or loops describes no value.
fn leads_to_a_schema(root: &Value, reference: &Value) -> bool {
    const LONGEST_CHAIN: usize = 32;
    let mut reference = reference;
    for _ in 0..LONGEST_CHAIN {
        let Some(target @ (Value::Object(_) | Value::Bool(_))) = resolve_reference(root, reference) else {
            return false;
        };
        match target.get("$ref") {
            Some(next) => reference = next,
            None => return true,
        }
    }
    false
}

fn normalise(schema: &mut Value) {
    match schema {
        Value::Bool(_) => return,
        Value::Object(_) => {}
        // A type's name stands for its schema, as in `"items": "string"`.
        Value::String(_) => *schema = json!({"type": schema.take()}),
        _ => *schema = json!({}),
    }
    let Some(node) = schema.as_object_mut() else { return };
    node.retain(|keyword, _| !IDENTIFIERS.contains(&keyword.as_str()));
    normalise_type(node);
    normalise_fields(node);
    normalise_bounds(node);
    modernise_items(node);
    node.retain(|keyword, value| is_well_formed(keyword, value));
    let is_nullable = node.shift_remove("nullable") == Some(Value::Bool(true));
    each_subschema(schema, &mut |_, inner| normalise(inner));
    if is_nullable {
        allow_null(schema);
    }
}

/// Translates the names in `type`. If one is unknown, `type` is left malformed, so that it is dropped.
fn normalise_type(node: &mut Object) {
    let Some(given) = node.get_mut("type") else { return };
    *given = match &*given {
        Value::Array(names) => {
            let known: Option<Vec<_>> = names.iter().map(json_type).collect();
            unique(known.unwrap_or_default().into_iter().map(Value::from)).into()
        }
        Value::String(_) => json_type(given).into(),
        _ => Value::Null,
    };
}

/// JSON Schema's name for a type that may be spelled as in another language.
fn json_type(name: &Value) -> Option<&'static str> {
    if name.is_null() {
        return Some("null");
    }
    Some(match name.as_str()?.to_ascii_lowercase().as_str() {
        "string" | "str" | "text" => "string",
        "integer" | "int" | "int32" | "int64" | "long" => "integer",
        "number" | "float" | "double" => "number",
        "boolean" | "bool" => "boolean",
        "array" | "list" => "array",
        "object" | "dict" | "map" => "object",
        "null" | "none" => "null",
        _ => return None,
    })
}

/// Lists every required field in `required`. Draft 3 and Swagger write `"required": true` on the field itself.
fn normalise_fields(node: &mut Object) {
    let listed = node.get("required").and_then(Value::as_array).into_iter().flatten();
    let mut required: Vec<_> = listed.filter(|name| name.is_string()).cloned().collect();
    for (name, field) in node.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        if field["required"] == true {
            required.push(name.as_str().into());
        }
        // Some MCP clients take only an object as a field's schema.
        if let Value::Bool(allows_all) = *field {
            *field = if allows_all { json!({}) } else { json!({"not": {}}) };
        }
    }
    if !required.is_empty() {
        node.insert("required".into(), unique(required.into_iter()).into());
    }
}

/// Makes exclusive bounds numbers. Draft 4 and OpenAPI 3.0 write `"exclusiveMinimum": true` beside `minimum`.
fn normalise_bounds(node: &mut Object) {
    for (exclusive, inclusive) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if node.get(exclusive) == Some(&Value::Bool(true)) {
            let bound = node.shift_remove(inclusive).unwrap_or_default();
            node.insert(exclusive.into(), bound);
        }
    }
}

/// Whether `keyword` may have this `value`. Schemas inside it are normalised later, and are not checked here.
fn is_well_formed(keyword: &str, value: &Value) -> bool {
    match keyword {
        "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => value.is_object(),
        "anyOf" | "oneOf" | "allOf" | "prefixItems" => value.as_array().is_some_and(|schemas| !schemas.is_empty()),
        "items" | "additionalProperties" => !value.is_null(),
        "not" | "if" | "then" | "else" | "contains" | "propertyNames" => value.is_object() || value.is_boolean(),
        // No value could fit an empty list, which is never what a server means.
        "enum" => value.as_array().is_some_and(|choices| !choices.is_empty()),
        _ => jsonschema::draft202012::meta::is_valid(&json!({keyword: value})),
    }
}

/// Makes `schema` accept null, which is what `nullable` means in OpenAPI 3.0.
fn allow_null(schema: &mut Value) {
    // These keywords would refuse null whatever `type` says, so such a schema becomes a branch of a union.
    if ["$ref", "allOf", "anyOf", "oneOf", "const"].iter().any(|keyword| schema.get(keyword).is_some()) {
        let description = schema.as_object_mut().and_then(|node| node.shift_remove("description"));
        *schema = json!({"anyOf": [schema.take(), {"type": "null"}]});
        if let Some(description) = description {
            schema["description"] = description;
        }
        return;
    }
    for (keyword, null) in [("type", json!("null")), ("enum", Value::Null)] {
        let Some(allowed) = schema.get_mut(keyword) else { continue };
        if !allowed.is_array() {
            *allowed = json!([allowed.take()]);
        }
        if let Some(allowed) = allowed.as_array_mut()
            && !allowed.contains(&null)
        {
            allowed.push(null);
        }
    }
}

fn unique(values: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut seen = HashSet::new();
    values.filter(|value| seen.insert(value.clone())).collect()
}
