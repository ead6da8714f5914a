//! Words validation failures. A value may be a secret, so none is ever quoted.

use std::collections::HashMap;

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::paths::{Location, LocationSegment};
use serde_json::Value;

use crate::text::{clip, did_you_mean};

const SHOWN: usize = 8;

/// What the errors came from.
pub(super) struct Origin<'a> {
    pub(super) schema: &'a Value,
    /// Names the value itself.
    pub(super) whole: &'a str,
    /// If an excerpt of the value was judged: how many items each list, by its pointer, lacks after its first `kept`.
    pub(super) skipped: HashMap<String, usize>,
    pub(super) kept: usize,
}

impl<'a> Origin<'a> {
    pub(super) fn of(schema: &'a Value, whole: &'a str) -> Self {
        Self { schema, whole, skipped: HashMap::new(), kept: 0 }
    }
}

pub(super) fn explain<'a>(errors: impl Iterator<Item = ValidationError<'a>>, origin: &Origin<'_>) -> String {
    let mut sentences: Vec<_> = errors.take(SHOWN + 1).map(|error| sentence(&error, origin)).collect();
    if let Some(last) = sentences.get_mut(SHOWN) {
        *last = "There are more problems.".into();
    }
    sentences.dedup();
    sentences.join(" ")
}

fn sentence(error: &ValidationError<'_>, origin: &Origin<'_>) -> String {
    let place = place(error, origin);
    let subject = if place.is_empty() { origin.whole.to_owned() } else { format!("`{place}`") };
    let member = |name: &str| format!("`{place}{}{}`", if place.is_empty() { "" } else { "." }, clip(name, 60));
    let unknown = |names: Vec<&str>| {
        let allowed = allowed_names(error, origin.schema);
        let each = names.iter().take(SHOWN).map(|name| {
            format!("{} is not a known name.{}", member(name), did_you_mean(name, allowed.iter().copied()))
        });
        let allowed = if allowed.is_empty() { String::new() } else { format!(" Allowed: {}.", allowed.join(", ")) };
        each.collect::<Vec<_>>().join(" ") + &allowed
    };
    match (error.kind(), error.instance().as_ref()) {
        (Kind::Required { property }, _) => format!("{} is required.", member(property.as_str().unwrap_or_default())),
        (Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected }, _) => {
            unknown(unexpected.iter().map(String::as_str).collect())
        }
        (Kind::Type { kind }, value) => format!("{subject} must be {}, not {}.", types(kind), type_of(value)),
        (Kind::Enum { options }, _) => format!("{subject} must be one of {}.", clip(&options.to_string(), 600)),
        (Kind::Minimum { limit }, _) => format!("{subject} must be at least {limit}."),
        (Kind::Maximum { limit }, _) => format!("{subject} must be at most {limit}."),
        (Kind::MinLength { limit: 1 } | Kind::MinItems { limit: 1 }, _) => format!("{subject} must not be empty."),
        (Kind::AnyOf { context } | Kind::OneOfNotValid { context }, value) => {
            let wrong_type = |branch: &Vec<ValidationError<'_>>| {
                branch.iter().find_map(|inner| match inner.kind() {
                    Kind::Type { kind } if inner.instance_path() == error.instance_path() => Some(types(kind)),
                    _ => None,
                })
            };
            // The branch of the right type with the fewest complaints is most likely the one meant.
            match context.iter().filter(|branch| wrong_type(branch).is_none()).min_by_key(|branch| branch.len()) {
                Some(branch) => {
                    branch.iter().take(SHOWN).map(|inner| sentence(inner, origin)).collect::<Vec<_>>().join(" ")
                }
                None => format!(
                    "{subject} must be {}, not {}.",
                    context.iter().filter_map(wrong_type).collect::<Vec<_>>().join(" or "),
                    type_of(value)
                ),
            }
        }
        _ => format!("{subject}: {}.", clip(&error.masked_with("the value").to_string(), 400)),
    }
}

/// Such as `edits[1].old_string`.
fn place(error: &ValidationError<'_>, origin: &Origin<'_>) -> String {
    let (mut place, mut pointer) = (String::new(), Location::new());
    for segment in error.instance_path() {
        place += &match &segment {
            LocationSegment::Index(index) => {
                let skipped = origin.skipped.get(pointer.as_str()).filter(|_| *index >= origin.kept);
                format!("[{}]", index + skipped.unwrap_or(&0))
            }
            LocationSegment::Property(name) => format!(".{}", clip(name, 60)),
        };
        pointer = pointer.join(segment);
    }
    place.strip_prefix('.').unwrap_or(&place).to_owned()
}

fn allowed_names<'a>(error: &ValidationError<'_>, schema: &'a Value) -> Vec<&'a str> {
    let owner = error.schema_path().as_str().rsplit_once('/').and_then(|(owner, _)| schema.pointer(owner));
    let properties = owner.and_then(|owner| owner.get("properties")?.as_object());
    properties.into_iter().flat_map(|properties| properties.keys()).map(String::as_str).collect()
}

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
