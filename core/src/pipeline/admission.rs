//! What a tool may be given, and what it may give.

use serde_json::{Map, Value};

use super::registry::Entry;
use crate::content::Content;
use crate::outcome::{ErrorCode, Output, Result, ToolError, error};
use crate::tool::Tool;

/// Like [`admit`], with an error that names the tool.
pub(super) fn admitted(entry: &Entry, arguments: Result<Value>) -> Result<Value> {
    arguments.and_then(|arguments| admit(entry, arguments)).map_err(|error| match error.code() {
        ErrorCode::InvalidArguments => error.within(format_args!("invalid arguments for `{}`", entry.tool.spec.name)),
        _ => error,
    })
}

/// Arguments that fit the tool's schema. They may come as JSON text, as providers send them.
pub(super) fn admit(entry: &Entry, arguments: Value) -> Result<Value> {
    let mut arguments = match arguments {
        Value::String(text) if text.trim().is_empty() => Value::Null,
        Value::String(text) => serde_json::from_str(&text).map_err(unreadable)?,
        other => other,
    };
    if arguments.is_null() {
        arguments = Map::new().into();
    }
    if let Some(tool) = entry.built_in() {
        drop_empty_optionals(tool, &mut arguments);
    }
    for (alias, name) in entry.tool.aliases.iter().copied() {
        let Some(object) = arguments.as_object_mut() else { break };
        match (object.shift_remove(alias).filter(|value| !value.is_null()), object.get(name)) {
            (Some(value), None | Some(Value::Null)) => drop(object.insert(name.into(), value)),
            (Some(value), Some(other)) if other == "" => drop(object.insert(name.into(), value)),
            (Some(value), Some(other)) if value != *other => {
                return Err(error!(InvalidArguments, "`{alias}` is another name for `{name}`. Give one of them."));
            }
            _ => {}
        }
    }
    for name in entry.tool.may_be_blank {
        if arguments
            .get(name)
            .is_some_and(|value| value == "" || value == "none" || value.as_array().is_some_and(Vec::is_empty))
        {
            arguments.as_object_mut().map(|fields| fields.shift_remove(*name));
        }
    }
    entry.input()?.admit(&mut arguments).map_err(|problem| error!(InvalidArguments, "{problem}"))?;
    if entry.built_in().is_some() {
        whole_numbers(&mut arguments);
    }
    Ok(arguments)
}

fn unreadable(problem: serde_json::Error) -> ToolError {
    // JSON's grammar allows a lone surrogate, so a model that is only told "not valid JSON" sends it again.
    if problem.to_string().contains("hex escape") {
        let (line, column) = (problem.line(), problem.column());
        return error!(
            InvalidArguments,
            "a string holds half of an emoji (a lone surrogate, from \\ud800 to \\udfff) at line {line} column {column}. Send the whole character, or leave it out."
        );
    }
    error!(InvalidArguments, "they are not valid JSON: {problem}.")
}

/// Many models fill in every field, and send `""` where they have nothing to say.
fn drop_empty_optionals(tool: &Tool, arguments: &mut Value) {
    let Some(fields) = arguments.as_object_mut() else { return };
    let schema = &tool.spec.input_schema;
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|names| names.iter().any(|one| one == name));
    // A misspelt name stays, so that it is reported.
    let is_known =
        |name: &str| schema["properties"].get(name).is_some() || tool.aliases.iter().any(|(alias, _)| *alias == name);
    let is_optional = |name: &str| is_known(name) && !is_required(name) && !tool.may_be_empty.contains(&name);
    fields.retain(|name, value| value != "" || !is_optional(name));
}

/// JSON Schema counts 2.0 as an integer, and the built-ins' Rust types do not.
fn whole_numbers(arguments: &mut Value) {
    for value in arguments.as_object_mut().into_iter().flat_map(Map::values_mut) {
        if let Some(number) = value.as_f64().filter(|number| value.is_f64() && *number >= 0.0 && number.fract() == 0.0)
        {
            *value = (number as u64).into();
        }
    }
}

/// A result whose blocks are sound, and whose value fits the tool's output schema.
pub(super) fn checked(entry: &Entry, output: Output) -> Result<Output> {
    let tool = entry.tool.spec.name();
    let unusable = |problem| error!(InvalidOutput, "`{tool}` ran, but its result cannot be used: {problem}");
    output.content.iter().try_for_each(Content::check).map_err(unusable)?;
    let misfit =
        |problem| error!(InvalidOutput, "`{tool}` ran, but its result does not fit its output schema: {problem}");
    entry.output.iter().try_for_each(|schema| schema.check(&output.value, "the result")).map_err(misfit)?;
    Ok(output)
}
