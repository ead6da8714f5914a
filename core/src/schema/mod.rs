//! JSON Schema: validation, argument repair, schemas from Rust types, and how MCP lists a tool.

mod explain;
mod listing;
mod mend;
mod pieces;
mod repair;
mod typed;

use jsonschema::Validator;
use serde_json::Value;

use explain::{Origin, explain};
pub(crate) use listing::mcp_definition;
#[cfg(feature = "mcp")]
pub(crate) use listing::{mcp_spec, mcp_value, served_aliases, served_definition};
pub(crate) use mend::{drop_references, follow, mended, modernise_items};
use pieces::Piecewise;

/// JSON in a string may hold more of the same. Each round undoes one layer.
const REPAIR_ROUNDS: usize = 8;

pub(crate) struct Schema {
    validator: Validator,
    source: Value,
}

impl Schema {
    /// References to other documents are refused, never fetched.
    pub(crate) fn compile(source: &Value) -> Result<Self, String> {
        Ok(Self { validator: build(source)?, source: source.clone() })
    }

    /// For a server's schema, in whatever dialect. The server is left to judge patterns and formats.
    pub(crate) fn lenient(source: &Value) -> Result<Self, String> {
        let mut loose = mended(source);
        loosen(&mut loose, &["pattern"], true);
        // A reference into a `oneOf` that has been renamed must be mended away too.
        Self::compile(&loose).or_else(|_| Self::compile(&mended(&loose)))
    }

    /// Says what is wrong by field, and never by value. `whole` names the value itself.
    pub(crate) fn check(&self, value: &Value, whole: &str) -> Result<(), String> {
        if self.validator.is_valid(value) {
            return Ok(());
        }
        let origin = Origin::of(&self.source, whole);
        let Some(piecewise) = Piecewise::new(&self.source, value) else {
            return Err(explain(self.validator.iter_errors(value), &origin));
        };
        let first_fault = || explain(self.validator.validate(value).err().into_iter(), &origin);
        Err(piecewise.explain(value, whole).unwrap_or_else(first_fault))
    }

    /// Leaves valid arguments alone, and repairs others where the schema admits just one reading.
    pub(crate) fn admit(&self, arguments: &mut Value) -> Result<(), String> {
        for _ in 0..REPAIR_ROUNDS {
            if self.validator.is_valid(arguments) {
                return Ok(());
            }
            let changed = match Piecewise::new(&self.source, arguments) {
                Some(piecewise) => piecewise.repair(arguments),
                None => repair::apply(repair::propose(self.validator.iter_errors(arguments)), arguments),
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
        place => format!("at {place}: {error}"),
    })
}

/// Admits at least what `schema` does.
pub(crate) fn without_patterns(schema: &Value) -> Value {
    without(schema, &["pattern"])
}

fn without(schema: &Value, keywords: &[&str]) -> Value {
    let mut schema = schema.clone();
    loosen(&mut schema, keywords, false);
    schema
}

/// Takes `keywords` out. A `oneOf` that they may have decided, or `every_choice`, becomes an `anyOf`.
fn loosen(schema: &mut Value, keywords: &[&str], every_choice: bool) {
    let Some(node) = schema.as_object_mut() else { return };
    node.retain(|keyword, _| !keywords.contains(&keyword.as_str()));
    let branches = node.get("oneOf").map(Value::to_string).unwrap_or_default();
    let is_affected = every_choice || keywords.iter().any(|keyword| branches.contains(&format!("\"{keyword}\"")));
    if is_affected
        && !node.contains_key("anyOf")
        && let Some(branches) = node.shift_remove("oneOf")
    {
        node.insert("anyOf".into(), branches);
    }
    each_subschema(schema, &mut |key, inner| {
        // Under these, a looser part would make the whole stricter.
        if !matches!(key, "not" | "if" | "oneOf") {
            loosen(inner, keywords, every_choice);
        }
    });
}

/// Visits the schemas directly inside `schema`, each with its keyword. Data, such as a `default`, is left alone.
pub(crate) fn each_subschema(schema: &mut Value, visit: &mut dyn FnMut(&str, &mut Value)) {
    for (key, value) in schema.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Value::Object(named),
            ) => {
                named.values_mut().for_each(|inner| visit(key, inner));
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(listed)) => {
                listed.iter_mut().for_each(|inner| visit(key, inner));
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

#[cfg(test)]
mod tests;
