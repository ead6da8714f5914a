//! Lists tools as a provider wants them.
//!
//! A provider refuses a whole request over one tool. What it would refuse in the host's own tool is an error, which
//! the host can mend. A mounted tool cannot be changed, so it is offered in the nearest form that the provider takes.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::unions::join_unions;
use super::{Format, names, subset};
use crate::outcome::SetupError;
use crate::schema::{drop_references, each_subschema, mcp_definition, mended};
use crate::tool::ToolSpec;

impl Format {
    /// What to pass as the provider's `tools`.
    pub(crate) fn definitions<'a>(self, specs: impl Iterator<Item = &'a ToolSpec>) -> Result<Vec<Value>, SetupError> {
        let mut all = Vec::new();
        for (name, spec) in offered_names(specs, &[self]) {
            let definition = self.define(&name, spec);
            all.push(
                definition
                    .map_err(|problem| SetupError(format!("tool `{name}` cannot be listed for {self}: {problem}")))?,
            );
        }
        Ok(if self == Self::Gemini && !all.is_empty() { vec![json!({"functionDeclarations": all})] } else { all })
    }

    fn define(self, name: &str, spec: &ToolSpec) -> Result<Value, String> {
        names::check_tool(self, name)?;
        let description = &spec.description;
        Ok(match self {
            Self::Mcp => mcp_definition(spec),
            Self::OpenAi => {
                let function = json!({"name": name, "description": description, "parameters": whole(spec)?});
                json!({"type": "function", "function": function})
            }
            Self::OpenAiStrict => {
                let (parameters, is_strict) = match strict(spec) {
                    Err(_) if spec.is_mounted => (whole(spec)?, false),
                    parameters => (parameters?, true),
                };
                let function =
                    json!({"name": name, "description": description, "parameters": parameters, "strict": is_strict});
                json!({"type": "function", "function": function})
            }
            // Unless told otherwise, this API turns strict mode on by itself, which makes every field required.
            Self::OpenAiResponses => {
                let parameters = whole(spec)?;
                json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
            }
            Self::Anthropic => json!({"name": name, "description": description, "input_schema": anthropic(spec)?}),
            Self::Gemini => json!({"name": name, "description": description, "parametersJsonSchema": gemini(spec)?}),
        })
    }
}

/// For a framework's adapter, which cannot know the provider: MCP's definitions, in a form that every provider takes.
/// Each also has the kit's name for it as `tool`, and as `fields` the own name of each field that has an alias.
pub(crate) fn portable_definitions<'a>(specs: impl Iterator<Item = &'a ToolSpec>) -> Vec<Value> {
    let define = |(name, spec): (String, &ToolSpec)| {
        let schema = if spec.is_mounted { foreign_schema(spec) } else { join_unions(&spec.input_schema) };
        let mut schema = subset::whole(&schema).unwrap_or(schema);
        let mut fields = Map::new();
        if spec.is_mounted {
            fields.extend(names::odd_fields(&schema).into_iter().map(|field| (names::alias(&field), field.into())));
            names::rename_fields(&mut schema);
            drop_false_references(&mut schema);
            schema = mended(&schema);
        }
        let mut definition = mcp_definition(spec);
        (definition["name"], definition["tool"]) = (name.into(), spec.name().into());
        (definition["inputSchema"], definition["fields"]) = (schema, fields.into());
        definition
    };
    offered_names(specs, &[Format::OpenAi, Format::Anthropic, Format::Gemini]).into_iter().map(define).collect()
}

/// LangChain takes every key `$ref` for a reference, even in an example or as a field's name, and then lists no tool.
fn drop_false_references(schema: &mut Value) {
    let mut with_schemas = vec!["$ref".to_owned()];
    each_subschema(schema, &mut |keyword, inner| {
        with_schemas.push(keyword.to_owned());
        drop_false_references(inner);
    });
    let Some(node) = schema.as_object_mut() else { return };
    node.retain(|keyword, value| with_schemas.contains(keyword) || !value.to_string().contains(r#""$ref":"#));
    let fields = node.get_mut("properties").and_then(Value::as_object_mut);
    if let Some(field) = fields.and_then(|fields| fields.shift_remove("$ref")) {
        node.shift_remove("additionalProperties");
        subset::remark(node, format!("also has the field `$ref`: {field}"));
    }
}

/// A mounted tool goes by its alias unless all of `formats` take its name. It is left out if another tool has that.
fn offered_names<'a>(specs: impl Iterator<Item = &'a ToolSpec>, formats: &[Format]) -> Vec<(String, &'a ToolSpec)> {
    let specs: Vec<_> = specs.collect();
    let mut taken: HashSet<_> = specs.iter().map(|spec| spec.name.clone()).collect();
    let offer = |spec: &'a ToolSpec| {
        if !spec.is_mounted || formats.iter().all(|format| names::check_tool(*format, &spec.name).is_ok()) {
            return Some((spec.name.clone(), spec));
        }
        let alias = names::alias(&spec.name);
        taken.insert(alias.clone()).then_some((alias, spec))
    };
    specs.into_iter().filter_map(offer).collect()
}

/// A mounted tool's schema, made valid, with all of its fields in one object.
pub(super) fn foreign_schema(spec: &ToolSpec) -> Value {
    join_unions(&mended(&spec.input_schema))
}

fn whole(spec: &ToolSpec) -> Result<Value, String> {
    if spec.is_mounted { subset::whole(&foreign_schema(spec)) } else { subset::whole(&spec.input_schema) }
}

fn strict(spec: &ToolSpec) -> Result<Value, String> {
    let mut schema = spec.strict_input_schema();
    if !spec.is_mounted {
        return subset::strict(&schema, false);
    }
    if has_clearable_field(&mut schema) {
        return Err("the model would have to send null for each field that it means to leave alone.".into());
    }
    subset::strict(&mended(&schema), true)
}

/// In an API that marks an optional field as `nullable`, null clears the field, and leaving it out does not.
fn has_clearable_field(schema: &mut Value) -> bool {
    let is_required = |name: &String| schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
    let mut fields = schema["properties"].as_object().into_iter().flatten();
    let mut found = fields.any(|(name, field)| field["nullable"] == true && !is_required(name));
    each_subschema(schema, &mut |_, inner| found |= has_clearable_field(inner));
    found
}

fn anthropic(spec: &ToolSpec) -> Result<Value, String> {
    let mut schema = whole(spec)?;
    match names::odd_fields(&schema).first() {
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
    let mut schema = foreign_schema(spec);
    if let Ok(rewritten) = subset::gemini(&schema, true) {
        return Ok(rewritten);
    }
    // It is too large with its references written out, and perhaps even without them.
    drop_references(&mut schema, &|_| true);
    Ok(subset::gemini(&schema, true).unwrap_or_else(|_| json!({"type": "object", "properties": {}})))
}
