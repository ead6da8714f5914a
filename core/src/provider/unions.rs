//! Turns a union at the top of a schema into one object, since no provider takes a union there.

use serde_json::{Map, Value, json};

use super::subset::{merge, remark};
use crate::schema::{drop_references, follow};

type Object = Map<String, Value>;

const MAX_REFERENCES: usize = 100;

pub(super) const UNIONS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

/// Lists the fields of each union at the top beside the object's own. The description says which go together.
pub(super) fn join_unions(schema: &Value) -> Value {
    let mut joined = flattened(schema, schema, &mut 0);
    joined.insert("type".into(), "object".into());
    let mut joined = Value::Object(joined);
    // Some references may have led into the unions.
    let targets = joined.clone();
    let is_lost = |reference: &Value| follow(schema, reference).is_some() && follow(&targets, reference).is_none();
    drop_references(&mut joined, &is_lost);
    joined
}

/// `followed` counts references, which may loop, and a few of which can stand for millions of branches.
fn flattened(root: &Value, schema: &Value, followed: &mut usize) -> Object {
    let mut node = schema.as_object().cloned().unwrap_or_default();
    node.shift_remove("$ref");
    // A reference to the top adds nothing to it.
    let target = follow(root, &schema["$ref"]).filter(|target| !std::ptr::eq(*target, root));
    if let Some(target) = target.filter(|_| *followed < MAX_REFERENCES) {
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
            branches.into_iter().for_each(|branch| merge(&mut node, branch));
        } else {
            join_alternatives(&mut node, &branches);
        }
    }
    node
}

/// A field that the alternatives define in different ways, such as their tag, becomes a union itself.
fn join_alternatives(node: &mut Object, branches: &[Object]) {
    let mut forms = Vec::<(&String, Vec<&Value>)>::new();
    let mut sets = Vec::new();
    for branch in branches {
        let fields = branch.get("properties").and_then(Value::as_object);
        for (name, field) in fields.into_iter().flatten() {
            match forms.iter_mut().find(|(known, _)| *known == name) {
                Some((_, known)) if known.contains(&field) => {}
                Some((_, known)) => known.push(field),
                None => forms.push((name, vec![field])),
            }
        }
        sets.push(outline(branch));
    }
    if let Some(own) = node.entry("properties").or_insert(json!({})).as_object_mut() {
        for (name, forms) in forms {
            own.entry(name).or_insert(if let [only] = forms[..] { only.clone() } else { json!({"anyOf": forms}) });
        }
    }
    remark(node, format!("give the fields of one of: {}", sets.join(" | ")));
}

/// Such as `kind="file", path, mode?`.
fn outline(branch: &Object) -> String {
    let required = branch.get("required").and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default();
    let fields = branch.get("properties").and_then(Value::as_object);
    let mut words = Vec::new();
    for (name, field) in fields.into_iter().flatten() {
        let only_choice = field["enum"].get(0).filter(|_| field["enum"].get(1).is_none());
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

pub(super) fn adds_fields(branch: &Value) -> bool {
    let is_nested = || UNIONS.iter().filter_map(|key| branch[key].as_array()).flatten().any(adds_fields);
    branch.get("properties").or(branch.get("$ref")).is_some() || is_nested()
}
