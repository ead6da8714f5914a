//! Chooses the texts of a tool that are indexed, and how much each counts.

use serde_json::Value;

use super::{ToolSpec, truncated};

const NAME_WEIGHT: f32 = 3.0;
const DESCRIPTION_WEIGHT: f32 = 1.0;
const PARAMETER_NAME_WEIGHT: f32 = 1.0;
const PARAMETER_DESCRIPTION_WEIGHT: f32 = 0.5;
const ENUM_VALUE_WEIGHT: f32 = 1.0;

// A tool may come from any server, so these limits bound the time and the memory that one can cost.
const MAX_TEXT_BYTES: usize = 4096;
const MAX_TOOL_BYTES: usize = 16_384;
const MAX_SUBSCHEMAS: usize = 512;
const MAX_ENUM_VALUES: usize = 128;

/// Returns the tool's name, its description and the texts in its input schema, each with its weight.
pub(super) fn weighted_texts(spec: &ToolSpec) -> Vec<(&str, f32)> {
    let mut texts = Texts { list: Vec::new(), bytes_left: MAX_TOOL_BYTES };
    texts.push(&spec.name, NAME_WEIGHT);
    texts.push(&spec.description, DESCRIPTION_WEIGHT);

    // The walk is breadth-first, so that the limits cut off the most deeply nested parameters.
    let mut queue = vec![&spec.input_schema];
    let mut next = 0;
    while let Some(&schema) = queue.get(next) {
        next += 1;
        texts.push_schema(schema);
        // A `$ref` is not followed, because it may form a cycle. Each definition is visited once instead.
        for keyword in ["properties", "items", "prefixItems", "anyOf", "oneOf", "allOf", "$defs", "definitions"] {
            let room = MAX_SUBSCHEMAS - queue.len();
            match schema.get(keyword) {
                Some(Value::Array(subschemas)) => queue.extend(subschemas.iter().take(room)),
                Some(subschema) if keyword == "items" && room > 0 => queue.push(subschema),
                Some(Value::Object(subschemas)) => queue.extend(subschemas.values().take(room)),
                _ => {}
            }
        }
    }
    texts.list
}

struct Texts<'a> {
    list: Vec<(&'a str, f32)>,
    bytes_left: usize,
}

impl<'a> Texts<'a> {
    fn push(&mut self, text: &'a str, weight: f32) {
        let text = truncated(text, self.bytes_left.min(MAX_TEXT_BYTES));
        if !text.is_empty() {
            self.bytes_left -= text.len();
            self.list.push((text, weight));
        }
    }

    /// Adds the schema's own texts, and not those of its subschemas.
    fn push_schema(&mut self, schema: &'a Value) {
        if let Some(Value::String(description)) = schema.get("description") {
            self.push(description, PARAMETER_DESCRIPTION_WEIGHT);
        }
        if let Some(Value::Object(properties)) = schema.get("properties") {
            for name in properties.keys().take(MAX_SUBSCHEMAS) {
                self.push(name, PARAMETER_NAME_WEIGHT);
            }
        }
        if let Some(Value::Array(values)) = schema.get("enum") {
            for value in values.iter().take(MAX_ENUM_VALUES).filter_map(Value::as_str) {
                self.push(value, ENUM_VALUE_WEIGHT);
            }
        }
        if let Some(Value::String(value)) = schema.get("const") {
            self.push(value, ENUM_VALUE_WEIGHT);
        }
    }
}
