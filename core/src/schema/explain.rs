//! Turns validation errors into sentences for the model. A value may be a secret, so none is ever quoted.

use std::collections::HashMap;

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::paths::{Location, LocationSegment};
use serde_json::Value;

use crate::text::{clip, did_you_mean};

/// The most errors, or unknown names, that are listed.
const MAX_SHOWN: usize = 8;

/// What was validated.
pub(super) struct Subject<'a> {
    pub(super) schema: &'a Value,
    /// What messages call the value as a whole, such as "the arguments".
    pub(super) name: &'a str,
    /// For an excerpt of the value, how many items each array lacks after its first `kept`. The key is its pointer.
    pub(super) skipped: HashMap<String, usize>,
    pub(super) kept: usize,
}

impl<'a> Subject<'a> {
    pub(super) fn whole(schema: &'a Value, name: &'a str) -> Self {
        Self { schema, name, skipped: HashMap::new(), kept: 0 }
    }
}

pub(super) fn explain<'a>(errors: impl Iterator<Item = ValidationError<'a>>, subject: &Subject<'_>) -> String {
    let mut sentences: Vec<_> = errors.take(MAX_SHOWN + 1).map(|error| sentence(&error, subject)).collect();
    if let Some(one_too_many) = sentences.get_mut(MAX_SHOWN) {
        *one_too_many = "There are more problems.".into();
    }
    sentences.dedup();
    sentences.join(" ")
}

fn sentence(error: &ValidationError<'_>, subject: &Subject<'_>) -> String {
    let path = field_path(error, subject);
    let what = if path.is_empty() { subject.name.to_owned() } else { format!("`{path}`") };
    let value = error.instance().as_ref();
    match error.kind() {
        Kind::Required { property } => format!("{} is required.", member(&path, property.as_str().unwrap_or_default())),
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            unknown_names(&path, unexpected, &allowed_names(error, subject.schema))
        }
        Kind::Type { kind } => format!("{what} must be {}, not {}.", types(kind), type_of(value)),
        Kind::Enum { options } => format!("{what} must be one of {}.", clip(&options.to_string(), 600)),
        Kind::Minimum { limit } => format!("{what} must be at least {limit}."),
        Kind::Maximum { limit } => format!("{what} must be at most {limit}."),
        Kind::MinLength { limit: 1 } | Kind::MinItems { limit: 1 } => format!("{what} must not be empty."),
        Kind::AnyOf { context: branches } | Kind::OneOfNotValid { context: branches } => {
            // This gives the types that a branch wants, if the value has none of them.
            let wanted_types = |branch: &Vec<ValidationError<'_>>| {
                branch.iter().find_map(|inner| match inner.kind() {
                    Kind::Type { kind } if inner.instance_path() == error.instance_path() => Some(types(kind)),
                    _ => None,
                })
            };
            // The branch of the right type with the fewest errors is most likely the one that was meant.
            let of_right_type = branches.iter().filter(|branch| wanted_types(branch).is_none());
            if let Some(branch) = of_right_type.min_by_key(|branch| branch.len()) {
                let sentences: Vec<_> = branch.iter().take(MAX_SHOWN).map(|inner| sentence(inner, subject)).collect();
                return sentences.join(" ");
            }
            let wanted: Vec<_> = branches.iter().filter_map(wanted_types).collect();
            format!("{what} must be {}, not {}.", wanted.join(" or "), type_of(value))
        }
        _ => format!("{what}: {}.", clip(&error.masked_with("the value").to_string(), 400)),
    }
}

/// Where in the value an error lies, such as `edits[1].old_string`.
fn field_path(error: &ValidationError<'_>, subject: &Subject<'_>) -> String {
    let mut path = String::new();
    let mut pointer = Location::new();
    for segment in error.instance_path() {
        path += &match &segment {
            LocationSegment::Index(index) => match subject.skipped.get(pointer.as_str()) {
                Some(skipped) if *index >= subject.kept => format!("[{}]", index + skipped),
                _ => format!("[{index}]"),
            },
            LocationSegment::Property(name) => format!(".{}", clip(name, 60)),
        };
        pointer = pointer.join(segment);
    }
    path.strip_prefix('.').unwrap_or(&path).to_owned()
}

/// The path of the field `name` of the object at `path`, in backticks.
fn member(path: &str, name: &str) -> String {
    let dot = if path.is_empty() { "" } else { "." };
    format!("`{path}{dot}{}`", clip(name, 60))
}

fn unknown_names(path: &str, unknown: &[String], allowed: &[&str]) -> String {
    let mut sentences = Vec::new();
    for name in unknown.iter().take(MAX_SHOWN) {
        let suggestion = did_you_mean(name, allowed.iter().copied());
        sentences.push(format!("{} is not a known name.{suggestion}", member(path, name)));
    }
    if !allowed.is_empty() {
        sentences.push(format!("Allowed: {}.", allowed.join(", ")));
    }
    sentences.join(" ")
}

/// The fields that are listed beside the keyword that `error` comes from.
fn allowed_names<'a>(error: &ValidationError<'_>, schema: &'a Value) -> Vec<&'a str> {
    let owner = error.schema_path().as_str().rsplit_once('/').and_then(|(owner, _)| schema.pointer(owner));
    let properties = owner.and_then(|owner| owner.get("properties")?.as_object());
    properties.into_iter().flat_map(|properties| properties.keys()).map(String::as_str).collect()
}

/// Names the types that a schema wants, such as `an integer or null`.
fn types(kind: &TypeKind) -> String {
    let name = |kind: jsonschema::JsonType| match kind.to_string() {
        name if name == "null" => name,
        name if name.starts_with(['a', 'i', 'o']) => format!("an {name}"),
        name => format!("a {name}"),
    };
    match kind {
        TypeKind::Single(kind) => name(*kind),
        TypeKind::Multiple(kinds) => kinds.iter().map(name).collect::<Vec<_>>().join(" or "),
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(number) if number.is_f64() => "a fraction",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
    }
}
