//! Turns whatever a server calls a schema into valid JSON Schema of draft 2020-12.
//!
//! Servers write older drafts, OpenAPI's dialect and their own language's type names. What has a plain meaning is
//! translated, and the rest is dropped, since the server still judges its own arguments.

use serde_json::{Map, Value, json};

use super::each_subschema;

type Object = Map<String, Value>;

/// These choose a dialect or change what a reference means, and a mended schema has only plain pointers.
const IDENTIFIERS: [&str; 8] =
    ["$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$dynamicRef", "$recursiveRef", "$recursiveAnchor"];

pub(crate) fn mended(schema: &Value) -> Value {
    let mut schema = schema.clone();
    mend(&mut schema);
    let targets = schema.clone();
    drop_references(&mut schema, &|reference| !leads_to_a_schema(&targets, reference));
    schema
}

/// What a reference points at, if it is a JSON pointer into `root`.
pub(crate) fn follow<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    root.pointer(&percent_encoding::percent_decode_str(reference.as_str()?.strip_prefix('#')?).decode_utf8().ok()?)
}

/// Takes out each `$ref` that `is_unwanted`, so that any value fits in its place.
pub(crate) fn drop_references(schema: &mut Value, is_unwanted: &dyn Fn(&Value) -> bool) {
    if let Some(node) = schema.as_object_mut()
        && node.get("$ref").is_some_and(is_unwanted)
    {
        node.shift_remove("$ref");
    }
    each_subschema(schema, &mut |_, inner| drop_references(inner, is_unwanted));
}

/// Draft 7 writes a tuple as a list under `items`.
pub(crate) fn modernise_items(node: &mut Object) {
    if node.get("items").is_some_and(Value::is_array) {
        let (first, rest) = (node.shift_remove("items"), node.shift_remove("additionalItems"));
        node.extend(
            [("prefixItems", first), ("items", rest)].into_iter().filter_map(|(key, value)| Some((key.into(), value?))),
        );
    }
}

/// A chain of references that never reaches anything else describes no value.
fn leads_to_a_schema(root: &Value, reference: &Value) -> bool {
    const LONGEST_CHAIN: usize = 32;
    let mut reference = reference;
    for _ in 0..LONGEST_CHAIN {
        let Some(target) = follow(root, reference).filter(|target| target.is_object() || target.is_boolean()) else {
            return false;
        };
        match target.get("$ref") {
            Some(next) => reference = next,
            None => return true,
        }
    }
    false
}

fn mend(schema: &mut Value) {
    match schema {
        Value::Bool(_) => return,
        Value::Object(_) => {}
        // Such as `"items": "string"`.
        Value::String(_) => *schema = json!({"type": schema.take()}),
        _ => *schema = json!({}),
    }
    let Some(node) = schema.as_object_mut() else { return };
    node.retain(|keyword, _| !IDENTIFIERS.contains(&keyword.as_str()));
    mend_type(node);
    mend_fields(node);
    mend_bounds(node);
    modernise_items(node);
    node.retain(|keyword, value| is_well_formed(keyword, value));
    let is_nullable = node.shift_remove("nullable") == Some(Value::Bool(true));
    each_subschema(schema, &mut |_, inner| mend(inner));
    if is_nullable {
        admit_null(schema);
    }
}

fn mend_type(node: &mut Object) {
    let Some(given) = node.get_mut("type") else { return };
    if let Value::Array(names) = given {
        let known: Option<Vec<_>> = names.iter().map(json_type).collect();
        *given = unique(known.unwrap_or_default().into_iter().map(Value::from)).into();
    } else {
        *given = given.as_str().and(json_type(given)).into();
    }
}

/// JSON Schema's name for a type that is spelt as in another language.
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

/// Draft 3 and Swagger write `"required": true` on the field itself.
fn mend_fields(node: &mut Object) {
    let listed = node.get("required").and_then(Value::as_array).into_iter().flatten();
    let mut required: Vec<_> = listed.filter(|name| name.is_string()).cloned().collect();
    for (name, field) in node.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        if field["required"] == true {
            required.push(name.as_str().into());
        }
        // Some MCP clients take only an object as a field's schema.
        if let Value::Bool(admits_all) = *field {
            *field = if admits_all { json!({}) } else { json!({"not": {}}) };
        }
    }
    if !required.is_empty() {
        node.insert("required".into(), unique(required.into_iter()).into());
    }
}

/// Draft 4 and OpenAPI 3.0 write `"exclusiveMinimum": true` beside `minimum`.
fn mend_bounds(node: &mut Object) {
    for (exclusive, inclusive) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if node.get(exclusive) == Some(&Value::Bool(true)) {
            let bound = node.shift_remove(inclusive).unwrap_or_default();
            node.insert(exclusive.into(), bound);
        }
    }
}

/// Schemas inside `value` are mended by themselves, so only the shape around them counts.
fn is_well_formed(keyword: &str, value: &Value) -> bool {
    match keyword {
        "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => value.is_object(),
        "anyOf" | "oneOf" | "allOf" | "prefixItems" => value.as_array().is_some_and(|schemas| !schemas.is_empty()),
        "items" | "additionalProperties" => !value.is_null(),
        "not" | "if" | "then" | "else" | "contains" | "propertyNames" => value.is_object() || value.is_boolean(),
        // No value could fit, which is never what a server means.
        "enum" => value.as_array().is_some_and(|choices| !choices.is_empty()),
        _ => jsonschema::draft202012::meta::is_valid(&json!({keyword: value})),
    }
}

/// OpenAPI 3.0's `nullable`.
fn admit_null(schema: &mut Value) {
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
    let mut seen = std::collections::HashSet::new();
    values.filter(|value| seen.insert(value.clone())).collect()
}
