//! Moves around inside a schema: into its subschemas, and along its references.

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// Visits the schemas directly inside `schema`, each with its keyword. Data, such as a `default`, is left alone.
pub(crate) fn each_subschema(schema: &mut Value, visit: &mut dyn FnMut(&str, &mut Value)) {
    for (key, value) in schema.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Value::Object(named),
            ) => {
                for inner in named.values_mut() {
                    visit(key, inner);
                }
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(listed)) => {
                for inner in listed {
                    visit(key, inner);
                }
            }
            (
                "items"
                | "additionalItems"
                | "unevaluatedItems"
                | "contains"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "propertyNames"
                | "not"
                | "if"
                | "then"
                | "else",
                inner,
            ) => visit(key, inner),
            _ => {}
        }
    }
}

/// What the value of a `$ref` points at, if it is a JSON pointer into `root`.
pub(crate) fn resolve_reference<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    let fragment = reference.as_str()?.strip_prefix('#')?;
    let pointer = percent_decode_str(fragment).decode_utf8().ok()?;
    root.pointer(&pointer)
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
