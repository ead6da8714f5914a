//! Turns a union at the top of a schema into one object, since no provider takes a union there.
//!
//! A union of `{kind: "file", path}` and `{kind: "url", href}` becomes an object with `kind`, `path` and `href`, and
//! its description says which go together.

use serde_json::{Map, Value, json};

use super::subset::{add_note, merge};
use crate::schema::{drop_references, resolve_reference};

type Object = Map<String, Value>;

const MAX_REFERENCES: usize = 100;

pub(super) const UNIONS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

pub(super) fn join_unions(schema: &Value) -> Value {
    let mut joined = flattened(schema, schema, &mut 0);
    joined.insert("type".into(), "object".into());
    let mut joined = Value::Object(joined);
    // Some references may have led into the unions.
    let targets = joined.clone();
    let is_lost = |reference: &Value| {
        resolve_reference(schema, reference).is_some() && resolve_reference(&targets, reference).is_none()
    };
    drop_references(&mut joined, &is_lost);
    joined
}

/// Merges the reference and the unions of `schema` into it.
///
/// `followed` counts references up to a limit, because they may loop, and a few can stand for millions of branches.
fn flattened(root: &Value, schema: &Value, followed: &mut usize) -> Object {
    let mut node = schema.as_object().cloned().unwrap_or_default();
    node.shift_remove("$ref");
    // A reference to the top adds nothing to it.
    if let Some(target) = resolve_reference(root, &schema["$ref"])
        && !std::ptr::eq(target, root)
        && *followed < MAX_REFERENCES
    {
        *followed += 1;
        merge(&mut node, flattened(root, target, followed));
    }
    for key in UNIONS {
        let Some(branches) = schema[key].as_array().filter(|branches| branches.iter().any(adds_fields)) else {
            continue;
        };
        node.shift_remove(key);
        let branches: Vec<_> = branches.iter().map(|branch| flattened(root, branch, followed)).collect();
        if key == "allOf" {
            for branch in branches {
                merge(&mut node, branch);
            }
        } else {
            join_alternatives(&mut node, &branches);
        }
    }
    node
}

/// Adds the fields of all `branches` to `node`. One that differs between them, like their tag, becomes a union.
fn join_alternatives(node: &mut Object, branches: &[Object]) {
    let mut variants = Vec::<(&String, Vec<&Value>)>::new();
    for branch in branches {
        let fields = branch.get("properties").and_then(Value::as_object);
        for (name, field) in fields.into_iter().flatten() {
            match variants.iter_mut().find(|(known, _)| *known == name) {
                Some((_, known)) if known.contains(&field) => {}
                Some((_, known)) => known.push(field),
                None => variants.push((name, vec![field])),
            }
        }
    }
    if let Some(own) = node.entry("properties").or_insert(json!({})).as_object_mut() {
        for (name, variants) in variants {
            own.entry(name).or_insert(if let [only] = variants[..] {
                only.clone()
            } else {
                json!({"anyOf": variants})
            });
        }
    }
    let outlines: Vec<_> = branches.iter().map(outline).collect();
    add_note(node, format!("give the fields of one of: {}", outlines.join(" | ")));
}

/// Lists a branch's fields for the description, such as `kind="file", path, mode?`.
fn outline(branch: &Object) -> String {
    let required = branch.get("required").and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default();
    let fields = branch.get("properties").and_then(Value::as_object);
    let mut words = Vec::new();
    for (name, field) in fields.into_iter().flatten() {
        let only_choice = match field["enum"].as_array().map(Vec::as_slice) {
            Some([only]) => Some(only),
            _ => None,
        };
        words.push(match field.get("const").or(only_choice) {
            Some(tag) => format!("{name}={tag}"),
            None if required.contains(&json!(name)) => name.clone(),
            None => format!("{name}?"),
        });
    }
    let others =
        required.iter().filter_map(Value::as_str).filter(|name| !fields.is_some_and(|all| all.contains_key(*name)));
    words.extend(others.map(String::from));
    words.join(", ")
}

/// Whether a branch of a union may define fields, and does not just constrain those of its parent.
pub(super) fn adds_fields(branch: &Value) -> bool {
    let is_nested = || UNIONS.iter().filter_map(|key| branch[key].as_array()).flatten().any(adds_fields);
    branch.get("properties").or(branch.get("$ref")).is_some() || is_nested()
}
