//! Repairs two mistakes that models make in arguments: JSON inside a string, and null for a field that is left out.
//!
//! For example, `{"limit": "5", "path": null}` becomes `{"limit": 5}` if the schema wants an integer and a string.
//! Repairs are derived from the validator's errors, so a part that is valid is never touched.

use std::collections::{BTreeMap, BTreeSet};

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

#[derive(PartialEq)]
struct Repair {
    pointer: String,
    /// The new value, or `None` to remove the field.
    value: Option<Value>,
}

/// Makes one round of repairs, and returns whether anything changed.
pub(super) fn repair(validator: &Validator, arguments: &mut Value) -> bool {
    let repairs: Vec<_> = validator.iter_errors(arguments).filter_map(|error| repairs_for(&error)).flatten().collect();
    let mut changed = false;
    let mut removals = BTreeMap::<String, BTreeSet<String>>::new();
    for Repair { pointer, value } in repairs {
        if let Some(value) = value {
            if let Some(slot) = arguments.pointer_mut(&pointer) {
                *slot = value;
                changed = true;
            }
        } else if let Some((parent, escaped_key)) = pointer.rsplit_once('/') {
            removals.entry(parent.into()).or_default().insert(escaped_key.replace("~1", "/").replace("~0", "~"));
        }
    }
    // Removing a single field moves all that follow it, so each object loses its fields in one pass.
    for (parent, keys) in removals {
        if let Some(object) = arguments.pointer_mut(&parent).and_then(Value::as_object_mut) {
            let before = object.len();
            object.retain(|key, _| !keys.contains(key));
            changed |= object.len() < before;
        }
    }
    changed
}

/// The repairs that fix one error, if there is exactly one way to fix it.
fn repairs_for(error: &ValidationError<'_>) -> Option<Vec<Repair>> {
    let set_to = |value| Some(vec![Repair { pointer: error.instance_path().to_string(), value }]);
    let instance = error.instance().as_ref();
    if instance.is_null() {
        return set_to(None);
    }
    if let Kind::AnyOf { context } | Kind::OneOfNotValid { context } = error.kind() {
        // A union is repaired only if all the branches that can be repaired agree on how.
        let mut by_branch = context.iter().filter_map(|errors| repairs_for_all(errors));
        let first = by_branch.next()?;
        return if by_branch.all(|other| other == first) { Some(first) } else { None };
    }
    // The string may be huge, so it is parsed only for an error that parsing can fix.
    let parsed = || parse(instance.as_str()?);
    let repaired = match error.kind() {
        Kind::Type { kind } => parsed().filter(|value| has_type(value, kind)),
        Kind::Enum { options } => parsed().filter(|value| options.as_array().is_some_and(|all| all.contains(value))),
        Kind::Constant { expected_value } => parsed().filter(|value| *value == **expected_value),
        _ => None,
    };
    set_to(Some(repaired?))
}

/// The repairs for all of `errors`, sorted so that they can be compared. There are none unless each error has some.
fn repairs_for_all(errors: &[ValidationError<'_>]) -> Option<Vec<Repair>> {
    let mut repairs = Vec::new();
    for error in errors {
        repairs.extend(repairs_for(error)?);
    }
    repairs.sort_by(|a, b| a.pointer.cmp(&b.pointer));
    repairs.dedup();
    Some(repairs)
}

/// Parses JSON in a string. An integer too long for 64 bits is refused, because it would come back rounded.
fn parse(text: &str) -> Option<Value> {
    let value: Value = serde_json::from_str(text).ok()?;
    let is_rounded = value.is_f64() && !text.contains(['.', 'e', 'E']);
    if is_rounded { None } else { Some(value) }
}

fn has_type(value: &Value, kind: &TypeKind) -> bool {
    use jsonschema::JsonType as Type;
    let is = |wanted: Type| match wanted {
        Type::Array => value.is_array(),
        Type::Boolean => value.is_boolean(),
        Type::Integer => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        Type::Null => value.is_null(),
        Type::Number => value.is_number(),
        Type::Object => value.is_object(),
        // What was parsed came from a string, so quotes inside it are never taken off.
        Type::String => false,
    };
    match kind {
        TypeKind::Single(wanted) => is(*wanted),
        TypeKind::Multiple(wanted) => wanted.iter().any(is),
    }
}
