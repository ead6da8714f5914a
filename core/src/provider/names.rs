//! The providers' rules for names. A mounted tool or one of its fields whose name breaks them gets an alias.

use serde_json::{Map, Value};

use super::Format;
use crate::tool::ToolSpec;

/// A name that every provider takes, for a tool or a field.
///
/// It depends on `name` alone and ends in a hash, so it never comes to mean another tool when a server's list changes.
pub(crate) fn alias(name: &str) -> String {
    let words: Vec<_> = name.split(|c| !is_allowed(c, "_-")).filter(|word| !word.is_empty()).collect();
    let mut stem = words.join("_");
    if !has_valid_start(&stem) {
        stem.insert(0, '_');
    }
    // The end of a long name tells more than its start, which is often a prefix that many tools share.
    if stem.len() > 55 {
        stem.replace_range(20..stem.len() - 34, "_");
    }
    format!("{stem}_{}", &blake3::hash(name.as_bytes()).to_hex()[..8])
}

/// Checks a tool's name against the provider's rule. The registry has already checked it against MCP's.
pub(super) fn check_tool(format: Format, name: &str) -> Result<(), String> {
    let longest = if format == Format::Anthropic { 128 } else { 64 };
    match format {
        Format::Gemini if !has_valid_start(name) => Err("its `name` must start with a letter or _.".into()),
        Format::Mcp | Format::Gemini => Ok(()),
        _ if fits(name, longest, "_-") => Ok(()),
        _ => Err(format!("its `name` must be at most {longest} letters, digits, _ or -.")),
    }
}

/// The fields at the top of `schema` whose names Anthropic refuses.
pub(super) fn fields_needing_alias(schema: &Value) -> Vec<String> {
    let names = schema["properties"].as_object().into_iter().flat_map(Map::keys);
    names.filter(|name| !fits(name, 64, "_-.")).cloned().collect()
}

/// Gives each of the [`fields_needing_alias`] its alias.
pub(super) fn rename_fields(schema: &mut Value) {
    let aliased = fields_needing_alias(schema);
    let offered = |name: &str| if aliased.iter().any(|field| field == name) { alias(name) } else { name.to_owned() };
    if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        for (name, mut field) in std::mem::take(fields) {
            // The tool's description and its errors use the field's own name.
            if aliased.contains(&name)
                && let Some(field) = field.as_object_mut()
            {
                super::subset::add_note(field, format!("stands for `{name}`"));
            }
            fields.insert(offered(&name), field);
        }
    }
    for required in schema.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
        *required = offered(required.as_str().unwrap_or_default()).into();
    }
    if !aliased.is_empty() {
        // A reference to a renamed field dangles. Normalising drops it.
        *schema = crate::schema::normalised(schema);
    }
}

/// Turns the aliases among a mounted tool's arguments back into its fields' own names.
pub(crate) fn restore_fields(spec: &ToolSpec, arguments: &mut Value) {
    if !spec.is_mounted {
        return;
    }
    let Some(given) = arguments.as_object_mut() else { return };
    for name in fields_needing_alias(&super::definitions::mounted_schema(spec)) {
        if !given.contains_key(&name)
            && let Some(value) = given.shift_remove(&alias(&name))
        {
            given.insert(name, value);
        }
    }
}

fn has_valid_start(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
}

fn fits(name: &str, longest: usize, punctuation: &str) -> bool {
    (1..=longest).contains(&name.len()) && name.chars().all(|c| is_allowed(c, punctuation))
}

fn is_allowed(character: char, punctuation: &str) -> bool {
    character.is_ascii_alphanumeric() || punctuation.contains(character)
}
