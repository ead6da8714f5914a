//! Lists tools as a provider wants them.
//!
//! A provider refuses a whole request over one tool. What it would refuse in the host's own tool is an error, which
//! the host can fix. A mounted tool cannot be changed, so it is offered in the nearest form that the provider takes.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::unions::join_unions;
use super::{Format, names, subset};
use crate::outcome::SetupError;
use crate::schema::{drop_references, each_subschema, mcp_definition, normalised};
use crate::tool::ToolSpec;

impl Format {
    /// What to pass as the provider's `tools`.
    pub(crate) fn definitions<'a>(self, specs: impl Iterator<Item = &'a ToolSpec>) -> Result<Vec<Value>, SetupError> {
        let mut all = Vec::new();
        for (name, spec) in offered_names(specs, &[self]) {
            let refused = |problem| SetupError(format!("tool `{name}` cannot be listed for {self}: {problem}"));
            all.push(self.define(&name, spec).map_err(refused)?);
        }
        if self == Self::Gemini && !all.is_empty() {
            return Ok(vec![json!({"functionDeclarations": all})]);
        }
        Ok(all)
    }

    fn define(self, name: &str, spec: &ToolSpec) -> Result<Value, String> {
        names::check_tool(self, name)?;
        let description = &spec.description;
        Ok(match self {
            Self::Mcp => mcp_definition(spec),
            Self::OpenAi => {
                let function = json!({"name": name, "description": description, "parameters": general(spec)?});
                json!({"type": "function", "function": function})
            }
            Self::OpenAiStrict => {
                let (parameters, is_strict) = match strict(spec) {
                    Ok(parameters) => (parameters, true),
                    Err(_) if spec.is_mounted => (general(spec)?, false),
                    Err(problem) => return Err(problem),
                };
                let function =
                    json!({"name": name, "description": description, "parameters": parameters, "strict": is_strict});
                json!({"type": "function", "function": function})
            }
            // Unless told otherwise, this API turns strict mode on by itself, which makes every field required.
            Self::OpenAiResponses => {
                let parameters = general(spec)?;
                json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
            }
            Self::Anthropic => json!({"name": name, "description": description, "input_schema": anthropic(spec)?}),
            Self::Gemini => json!({"name": name, "description": description, "parametersJsonSchema": gemini(spec)?}),
        })
    }
}

/// MCP's definitions in a form that every provider takes, for a framework's adapter, which cannot know the provider.
///
/// Each has two more keys. `tool` is the kit's name for the tool, and `fields` maps each alias to its field's own name.
pub(crate) fn portable_definitions<'a>(specs: impl Iterator<Item = &'a ToolSpec>) -> Vec<Value> {
    let offered = offered_names(specs, &[Format::OpenAi, Format::Anthropic, Format::Gemini]);
    offered.into_iter().map(|(name, spec)| portable_definition(name, spec)).collect()
}

fn portable_definition(name: String, spec: &ToolSpec) -> Value {
    let schema = if spec.is_mounted { mounted_schema(spec) } else { join_unions(&spec.input_schema) };
    let mut schema = subset::general(&schema).unwrap_or(schema);
    let mut fields = Map::new();
    if spec.is_mounted {
        for field in names::fields_needing_alias(&schema) {
            fields.insert(names::alias(&field), field.into());
        }
        names::rename_fields(&mut schema);
        drop_false_references(&mut schema);
        schema = normalised(&schema);
    }
    let mut definition = mcp_definition(spec);
    definition["name"] = name.into();
    definition["tool"] = spec.name().into();
    definition["inputSchema"] = schema;
    definition["fields"] = fields.into();
    definition
}

/// Takes out every key `$ref` that is not a reference, such as one in an example or a field of that name. LangChain
/// would try to follow it, and then list no tool.
fn drop_false_references(schema: &mut Value) {
    let mut schema_keywords = vec!["$ref".to_owned()];
    each_subschema(schema, &mut |keyword, inner| {
        schema_keywords.push(keyword.to_owned());
        drop_false_references(inner);
    });
    let Some(node) = schema.as_object_mut() else { return };
    node.retain(|keyword, value| schema_keywords.contains(keyword) || !value.to_string().contains(r#""$ref":"#));
    let fields = node.get_mut("properties").and_then(Value::as_object_mut);
    if let Some(field) = fields.and_then(|fields| fields.shift_remove("$ref")) {
        node.shift_remove("additionalProperties");
        subset::add_note(node, format!("also has the field `$ref`: {field}"));
    }
}

/// Pairs each tool with the name under which it is offered.
///
/// A mounted tool goes by its alias unless all of `formats` take its name. It is left out if that alias is taken.
fn offered_names<'a>(specs: impl Iterator<Item = &'a ToolSpec>, formats: &[Format]) -> Vec<(String, &'a ToolSpec)> {
    let specs: Vec<_> = specs.collect();
    let mut taken: HashSet<_> = specs.iter().map(|spec| spec.name.clone()).collect();
    let mut offered = Vec::new();
    for spec in specs {
        if !spec.is_mounted || formats.iter().all(|format| names::check_tool(*format, &spec.name).is_ok()) {
            offered.push((spec.name.clone(), spec));
            continue;
        }
        let alias = names::alias(&spec.name);
        if taken.insert(alias.clone()) {
            offered.push((alias, spec));
        }
    }
    offered
}

/// A mounted tool's schema, made valid, with all of its fields in one object.
pub(super) fn mounted_schema(spec: &ToolSpec) -> Value {
    join_unions(&normalised(&spec.input_schema))
}

fn general(spec: &ToolSpec) -> Result<Value, String> {
    if spec.is_mounted { subset::general(&mounted_schema(spec)) } else { subset::general(&spec.input_schema) }
}

fn strict(spec: &ToolSpec) -> Result<Value, String> {
    let mut schema = spec.strict_input_schema();
    if !spec.is_mounted {
        return subset::strict(&schema, false);
    }
    if has_clearable_field(&mut schema) {
        return Err("the model would have to send null for each field that it means to leave alone.".into());
    }
    subset::strict(&normalised(&schema), true)
}

/// Whether an optional field is marked `nullable`. In such an API null clears the field and leaving it out does not, so
/// strict mode cannot use null for a field that is left out.
fn has_clearable_field(schema: &mut Value) -> bool {
    let is_required = |name: &String| schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
    let mut fields = schema["properties"].as_object().into_iter().flatten();
    let mut found = fields.any(|(name, field)| field["nullable"] == true && !is_required(name));
    each_subschema(schema, &mut |_, inner| found |= has_clearable_field(inner));
    found
}

fn anthropic(spec: &ToolSpec) -> Result<Value, String> {
    let mut schema = general(spec)?;
    match names::fields_needing_alias(&schema).first() {
        None => {}
        Some(_) if spec.is_mounted => names::rename_fields(&mut schema),
        Some(field) => {
            return Err(format!("the field `{field}` needs a name of 1 to 64 letters, digits, _, - or dots."));
        }
    }
    Ok(schema)
}

fn gemini(spec: &ToolSpec) -> Result<Value, String> {
    if !spec.is_mounted {
        return subset::gemini(&spec.input_schema, false);
    }
    let mut schema = mounted_schema(spec);
    if let Ok(rewritten) = subset::gemini(&schema, true) {
        return Ok(rewritten);
    }
    // The schema is too large with its references inlined. If dropping them does not help, no fields are listed.
    drop_references(&mut schema, &|_| true);
    Ok(subset::gemini(&schema, true).unwrap_or_else(|_| json!({"type": "object", "properties": {}})))
}
