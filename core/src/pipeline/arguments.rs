//! Repairs the slips that models make in a call's arguments, and checks the result against the tool's schema.

use serde_json::{Map, Value};

use super::registry::Entry;
use crate::outcome::{Result, ToolError, error};
use crate::tool::Tool;

impl Entry {
    /// Gives arguments that fit the tool's schema. They may come as JSON text, which is how providers send them.
    pub(super) fn validate(&self, arguments: Value) -> Result<Value> {
        let mut arguments = match arguments {
            Value::String(text) if text.trim().is_empty() => Value::Null,
            Value::String(text) => serde_json::from_str(&text).map_err(not_json)?,
            other => other,
        };
        if arguments.is_null() {
            arguments = Map::new().into();
        }
        let built_in = self.built_in();
        if let Some(fields) = arguments.as_object_mut() {
            if let Some(tool) = built_in {
                remove_empty_optionals(tool, fields);
            }
            resolve_aliases(&self.tool, fields)?;
            remove_placeholders(&self.tool, fields);
        }
        self.input_schema()?.admit(&mut arguments).map_err(|problem| error!(InvalidArguments, "{problem}"))?;
        if built_in.is_some()
            && let Some(fields) = arguments.as_object_mut()
        {
            convert_whole_floats(fields);
        }
        Ok(arguments)
    }
}

fn not_json(problem: serde_json::Error) -> ToolError {
    // JSON's grammar allows a lone surrogate, so a model that is only told "not valid JSON" sends it again.
    if problem.to_string().contains("hex escape") {
        let (line, column) = (problem.line(), problem.column());
        return error!(
            InvalidArguments,
            "a string holds half of an emoji (a lone surrogate, from \\ud800 to \\udfff) at line {line} column {column}. Send the whole character, or leave it out."
        );
    }
    error!(InvalidArguments, "they are not valid JSON: {problem}. Send one JSON object.")
}

/// Removes optional fields that hold `""`. Many models fill in every field, and send that for "nothing".
fn remove_empty_optionals(tool: &Tool, fields: &mut Map<String, Value>) {
    let schema = &tool.spec.input_schema;
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name));
    // A misspelt name stays, so that it is reported.
    let is_known =
        |name: &str| schema["properties"].get(name).is_some() || tool.aliases.iter().any(|(alias, _)| *alias == name);
    let is_optional = |name: &str| is_known(name) && !is_required(name) && !tool.keeps_empty_string.contains(&name);
    fields.retain(|name, value| value != "" || !is_optional(name));
}

/// Moves each value that came under an alias to the argument's real name.
fn resolve_aliases(tool: &Tool, fields: &mut Map<String, Value>) -> Result<()> {
    for &(alias, name) in tool.aliases {
        let Some(value) = fields.shift_remove(alias).filter(|value| !value.is_null()) else { continue };
        let given = fields.get(name).filter(|given| !given.is_null() && *given != "");
        if given.is_some_and(|given| *given != value) {
            return Err(error!(InvalidArguments, "`{alias}` is another name for `{name}`. Give one of them."));
        }
        fields.insert(name.into(), value);
    }
    Ok(())
}

/// Removes the fields in which this tool takes `""`, `[]` or `"none"` to mean that nothing was given.
fn remove_placeholders(tool: &Tool, fields: &mut Map<String, Value>) {
    let is_placeholder = |value: &Value| value == "" || value == "none" || value.as_array().is_some_and(Vec::is_empty);
    for &name in tool.placeholder_fields {
        if fields.get(name).is_some_and(is_placeholder) {
            fields.shift_remove(name);
        }
    }
}

/// Turns 2.0 into 2. JSON Schema counts both as integers, but the built-in tools' Rust types do not.
fn convert_whole_floats(fields: &mut Map<String, Value>) {
    for value in fields.values_mut() {
        if value.is_f64()
            && let Some(number) = value.as_f64()
            && number >= 0.0
            && number.fract() == 0.0
        {
            *value = (number as u64).into();
        }
    }
}
