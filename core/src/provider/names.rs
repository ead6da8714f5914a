//! The names that a provider takes, and the aliases of a mounted tool and its fields whose own it does not.

use serde_json::{Map, Value};

use super::Format;
use crate::tool::ToolSpec;

/// A name that every provider takes, for a tool or a field.
///
/// It depends on `name` alone and ends in a hash, so it never comes to mean another tool when a server's list changes.
pub(crate) fn alias(name: &str) -> String {
    let words: Vec<_> = name.split(|c| !is_plain(c, "_-")).filter(|word| !word.is_empty()).collect();
    let mut stem = words.join("_");
    if !starts_well(&stem) {
        stem.insert(0, '_');
    }
    // The end of a long name tells more than its start, which is often a prefix that many tools share.
    if stem.len() > 55 {
        stem.replace_range(20..stem.len() - 34, "_");
    }
    format!("{stem}_{}", &blake3::hash(name.as_bytes()).to_hex()[..8])
}

/// The registry has already held the name to MCP's rule.
pub(super) fn check_tool(format: Format, name: &str) -> Result<(), String> {
    let longest = if format == Format::Anthropic { 128 } else { 64 };
    match format {
        Format::Gemini if !starts_well(name) => Err("its `name` must start with a letter or _.".into()),
        Format::Mcp | Format::Gemini => Ok(()),
        _ if fits(name, longest, "_-") => Ok(()),
        _ => Err(format!("its `name` must be at most {longest} letters, digits, _ or -.")),
    }
}

/// The fields at the top of `schema` whose names Anthropic refuses.
pub(super) fn odd_fields(schema: &Value) -> Vec<String> {
    let names = schema["properties"].as_object().into_iter().flat_map(Map::keys);
    names.filter(|name| !fits(name, 64, "_-.")).cloned().collect()
}

/// Gives each of the [`odd_fields`] its alias.
pub(super) fn rename_fields(schema: &mut Value) {
    let odd = odd_fields(schema);
    let offered = |name: &str| if odd.iter().any(|odd| odd == name) { alias(name) } else { name.to_owned() };
    if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        for (name, mut field) in std::mem::take(fields) {
            // The tool's description and its errors use the field's own name.
            if let Some(field) = field.as_object_mut().filter(|_| odd.contains(&name)) {
                super::subset::remark(field, format!("stands for `{name}`"));
            }
            fields.insert(offered(&name), field);
        }
    }
    for required in schema.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
        *required = offered(required.as_str().unwrap_or_default()).into();
    }
    if !odd.is_empty() {
        // A reference may have led to a field under its own name.
        *schema = crate::schema::mended(schema);
    }
}

/// Turns the aliases among a mounted tool's arguments back into its fields' own names.
pub(crate) fn restore_fields(spec: &ToolSpec, arguments: &mut Value) {
    let Some(given) = arguments.as_object_mut().filter(|_| spec.is_mounted) else { return };
    for name in odd_fields(&super::definitions::foreign_schema(spec)) {
        if !given.contains_key(&name)
            && let Some(value) = given.shift_remove(&alias(&name))
        {
            given.insert(name, value);
        }
    }
}

fn starts_well(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
}

fn fits(name: &str, longest: usize, marks: &str) -> bool {
    (1..=longest).contains(&name.len()) && name.chars().all(|c| is_plain(c, marks))
}

fn is_plain(character: char, marks: &str) -> bool {
    character.is_ascii_alphanumeric() || marks.contains(character)
}
