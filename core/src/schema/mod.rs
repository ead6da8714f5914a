//! JSON Schema: validating and repairing arguments, deriving schemas from Rust types, and listing a tool for MCP.

mod chunks;
mod dialects;
mod explain;
mod listing;
mod repair;
mod typed;
mod walk;

use jsonschema::Validator;
use serde_json::{Value, json};

use chunks::ChunkedValidator;
pub(crate) use dialects::{modernise_items, normalised};
use explain::{Subject, explain};
pub(crate) use listing::mcp_definition;
#[cfg(feature = "mcp")]
pub(crate) use listing::{mcp_spec, mcp_value, served_aliases, served_definition};
pub(crate) use walk::{drop_references, each_subschema, resolve_reference};

/// How often arguments are repaired and validated again. JSON in a string may hold more JSON in a string, and each
/// round undoes one layer.
const REPAIR_ROUNDS: usize = 8;

pub(crate) struct Schema {
    validator: Validator,
    source: Value,
}

impl Schema {
    /// Compiles a schema. References to other documents are refused, never fetched.
    pub(crate) fn compile(source: &Value) -> Result<Self, String> {
        Ok(Self { validator: build(source)?, source: source.clone() })
    }

    /// Compiles a server's schema, in whatever dialect. Patterns and formats are left for the server to check.
    pub(crate) fn lenient(source: &Value) -> Result<Self, String> {
        let mut loose = normalised(source);
        loosen(&mut loose, &["pattern"], true);
        // A reference into a `oneOf` dangles once that is an `anyOf`. Normalising again drops it.
        Self::compile(&loose).or_else(|_| Self::compile(&normalised(&loose)))
    }

    /// Validates `value`, which messages call `name`. The error names the wrong fields, and never quotes a value.
    pub(crate) fn check(&self, value: &Value, name: &str) -> Result<(), String> {
        if self.validator.is_valid(value) {
            return Ok(());
        }
        let subject = Subject::whole(&self.source, name);
        let Some(chunked) = ChunkedValidator::new(&self.source, value) else {
            return Err(explain(self.validator.iter_errors(value), &subject));
        };
        let first_error = || explain(self.validator.validate(value).err().into_iter(), &subject);
        Err(chunked.explain(value, name).unwrap_or_else(first_error))
    }

    /// Validates a call's arguments. Invalid ones are first repaired, where the schema allows only one reading.
    pub(crate) fn admit(&self, arguments: &mut Value) -> Result<(), String> {
        for _ in 0..REPAIR_ROUNDS {
            if self.validator.is_valid(arguments) {
                return Ok(());
            }
            let changed = match ChunkedValidator::new(&self.source, arguments) {
                Some(chunked) => chunked.repair(arguments),
                None => repair::repair(&self.validator, arguments),
            };
            if !changed {
                break;
            }
        }
        self.check(arguments, "the arguments")
    }
}

fn build(source: &Value) -> Result<Validator, String> {
    jsonschema::options().offline().build(source).map_err(|error| match error.instance_path().as_str() {
        "" => error.to_string(),
        pointer => format!("at {pointer}: {error}"),
    })
}

/// A copy of `schema` that checks no `pattern`. It accepts every value that `schema` does.
pub(crate) fn without_patterns(schema: &Value) -> Value {
    without(schema, &["pattern"])
}

fn without(schema: &Value, keywords: &[&str]) -> Value {
    let mut schema = schema.clone();
    loosen(&mut schema, keywords, false);
    schema
}

/// Takes `keywords` out of `schema`, in a way that never makes it refuse a value that it accepted.
///
/// Without them, a value could fit two branches of a `oneOf`. So a `oneOf` that uses them becomes an `anyOf`, and with
/// `every_one_of` so does any other.
fn loosen(schema: &mut Value, keywords: &[&str], every_one_of: bool) {
    let Some(node) = schema.as_object_mut() else { return };
    node.retain(|keyword, _| !keywords.contains(&keyword.as_str()));
    let branches = node.get("oneOf").map(Value::to_string).unwrap_or_default();
    let is_affected = every_one_of || keywords.iter().any(|keyword| branches.contains(&format!("\"{keyword}\"")));
    if is_affected
        && !node.contains_key("anyOf")
        && let Some(branches) = node.shift_remove("oneOf")
    {
        node.insert("anyOf".into(), branches);
    }
    each_subschema(schema, &mut |key, inner| {
        // Under these keywords, a looser part would make the whole stricter.
        if !matches!(key, "not" | "if" | "oneOf") {
            loosen(inner, keywords, every_one_of);
        }
    });
}

/// Builds the schema of an object with only these properties. It is plain, because providers reject references and
/// top-level unions.
pub(crate) fn object(required: &[&str], properties: Value) -> Value {
    let mut schema = json!({"type": "object", "properties": properties, "additionalProperties": false});
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    schema
}

#[cfg(test)]
mod tests;
