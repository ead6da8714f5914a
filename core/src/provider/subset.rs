//! Rewrites a JSON Schema into the part of the language that a provider takes.
//!
//! The pipeline still validates by the whole schema. So a constraint that a provider does not know is moved into the
//! description, and only a shape that the model could then not produce is an error. For example, in strict mode an
//! optional `{"type": "string", "maxLength": 5}` becomes
//! `{"type": ["string", "null"], "description": "(maxLength: 5)"}`.

use serde_json::{Map, Value, json};

use super::patterns::{describe_unportable_patterns, is_portable_pattern};
use super::unions::{UNIONS, adds_fields};
use crate::schema::{each_subschema, modernise_items, resolve_reference};

type Object = Map<String, Value>;

/// The result's size is limited, because a few inlined references can stand for millions of nodes.
const MAX_NODES: usize = 20_000;
const MAX_NESTING: usize = 100;

/// These keywords are of no use to the model, so they get no note in the description.
const DROPPED_SILENTLY: [&str; 8] = [
    "definitions",
    "discriminator",
    "title",
    "deprecated",
    "readOnly",
    "writeOnly",
    "additionalItems",
    "unevaluatedProperties",
];
/// Both Gemini and strict mode know these keywords.
const KEPT: [&str; 8] = ["type", "description", "enum", "required", "minimum", "maximum", "minItems", "maxItems"];
const KEPT_IN_STRICT: [&str; 4] = ["pattern", "multipleOf", "exclusiveMinimum", "exclusiveMaximum"];
const STRICT_FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

/// Rewrites for providers that take draft 2020-12, but want a plain object at the top and `items` in every array.
pub(super) fn general(schema: &Value) -> Result<Value, String> {
    fn modernise(schema: &mut Value) {
        if let Some(node) = schema.as_object_mut() {
            modernise_items(node);
            if has_type(node, "array") {
                node.entry("items").or_insert(json!({}));
            }
            describe_unportable_patterns(node);
        }
        each_subschema(schema, &mut |_, inner| modernise(inner));
    }
    let mut top = plain_top(schema)?;
    modernise(&mut top);
    Ok(top)
}

/// Rewrites for OpenAI's strict mode. Every object is closed and every field required, so null stands for one left out.
pub(super) fn strict(schema: &Value, is_mounted: bool) -> Result<Value, String> {
    Rewrite::run(schema, true, is_mounted)
}

/// Rewrites for Gemini, which lets a type contain itself only through an optional field. Where a mounted tool's type
/// does so through a required one, that field is only described.
pub(super) fn gemini(schema: &Value, is_mounted: bool) -> Result<Value, String> {
    Rewrite::run(schema, false, is_mounted)
}

/// Clears the top of a schema of references, unions and other rules that no provider takes there.
fn plain_top(schema: &Value) -> Result<Value, String> {
    let mut top = schema.as_object().cloned().unwrap_or_default();
    top.shift_remove("$schema");
    if let Some(target) = top.get("$ref").and_then(|reference| resolve_reference(schema, reference)?.as_object()) {
        top.shift_remove("$ref");
        merge(&mut top, target.clone());
    }
    for key in UNIONS.into_iter().chain(["enum", "not"]) {
        let Some(rule) = top.shift_remove(key) else { continue };
        if UNIONS.contains(&key) && rule.as_array().is_some_and(|branches| branches.iter().any(adds_fields)) {
            return Err(format!("its `input_schema` has `{key}` at the top. Put the alternatives under one field."));
        }
        add_note(&mut top, format!("{key}: {rule}"));
    }
    top.entry("properties").or_insert(json!({}));
    Ok(top.into())
}

/// The state of one rewrite, for strict mode or else for Gemini.
struct Rewrite<'a> {
    root: &'a Value,
    strict: bool,
    is_mounted: bool,
    /// The references that are being inlined, each with whether an optional field has been entered since.
    inlining: Vec<(String, bool)>,
    /// The references that lead back to themselves. They cannot be inlined, and go into `$defs`.
    recursive: Vec<String>,
    nodes: usize,
    nesting: usize,
    /// This and the next two count towards strict mode's limits.
    object_depth: usize,
    fields: usize,
    enum_values: usize,
}

impl<'a> Rewrite<'a> {
    fn run(root: &'a Value, strict: bool, is_mounted: bool) -> Result<Value, String> {
        let mut rewrite = Self {
            root,
            strict,
            is_mounted,
            inlining: vec![("#".to_owned(), false)],
            recursive: Vec::new(),
            nodes: 0,
            nesting: 0,
            object_depth: 0,
            fields: 0,
            enum_values: 0,
        };
        let mut schema = rewrite.node(&plain_top(root)?, "")?;
        // Rewriting one definition may add more to the list.
        let mut done = 0;
        while let Some(reference) = rewrite.recursive.get(done).cloned() {
            let target = resolve_reference(root, &reference.as_str().into()).cloned().unwrap_or_default();
            rewrite.inlining = vec![(reference.clone(), false)];
            schema["$defs"][rewrite.definition_name(&reference)] = rewrite.node(&target, &reference)?;
            done += 1;
        }
        Ok(schema)
    }

    /// The name in `$defs` for a recursive reference. A number makes it unique.
    fn definition_name(&self, reference: &str) -> String {
        let last_segment = reference.rsplit('/').next().unwrap_or_default();
        let word: String = last_segment.chars().filter(char::is_ascii_alphanumeric).collect();
        let number = self.recursive.iter().position(|known| known == reference).unwrap_or_default();
        format!("{word}_{number}")
    }

    /// Rewrites one schema. `path` names the field that it describes, such as `order.lines[]`.
    fn node(&mut self, schema: &Value, path: &str) -> Result<Value, String> {
        self.nodes += 1;
        self.nesting += 1;
        if self.nodes > MAX_NODES || self.nesting > MAX_NESTING {
            return Err(refuse(path, "makes the schema too large once its references are written out"));
        }
        let outer_references = self.inlining.len();
        let mut node = schema.as_object().cloned().unwrap_or_default();
        let rewritten = match self.inline(&mut node, path)? {
            Some(reference) => match node.shift_remove("description") {
                // Nothing may stand beside a reference.
                Some(description) => json!({"anyOf": [reference], "description": description}),
                None => reference,
            },
            None => self.keywords(node, path)?.into(),
        };
        self.inlining.truncate(outer_references);
        self.nesting -= 1;
        Ok(rewritten)
    }

    /// Merges `$ref` and `allOf` into `node`. A recursive reference cannot be merged, and is returned.
    fn inline(&mut self, node: &mut Object, path: &str) -> Result<Option<Value>, String> {
        let mut parts = vec![Value::Object(std::mem::take(node))];
        while let Some(part) = parts.pop() {
            let Value::Object(mut part) = part else { continue };
            self.nodes += 1;
            let reference = part.shift_remove("$ref").or(part.shift_remove("$dynamicRef"));
            if let Some(Value::Array(all)) = part.shift_remove("allOf") {
                parts.extend(all.into_iter().rev());
            }
            merge(node, part);
            let Some(reference) = reference else { continue };
            if self.nodes > MAX_NODES {
                continue;
            }
            let target = resolve_reference(self.root, &reference).ok_or_else(|| {
                refuse(path, &format!("refers to {reference}, which is not a pointer into this schema"))
            })?;
            let reference = reference.as_str().unwrap_or_default().to_owned();
            match self.inlining.iter().find(|(open, _)| *open == reference) {
                Some((_, false)) if self.is_mounted && !self.strict => {
                    if let Some(kind) = target.get("type") {
                        node.entry("type").or_insert(kind.clone());
                    }
                    add_note(node, "the same shape as the value that holds it".into());
                    continue;
                }
                Some((_, false)) if !self.strict => {
                    return Err(refuse(path, "contains itself, which only an optional field may. Give it a default"));
                }
                Some(_) => {
                    if !self.recursive.contains(&reference) {
                        self.recursive.push(reference.clone());
                    }
                    return Ok(Some(json!({"$ref": format!("#/$defs/{}", self.definition_name(&reference))})));
                }
                None => self.inlining.push((reference, false)),
            }
            parts.push(target.clone());
        }
        Ok(None)
    }

    /// Rewrites each keyword of `node`. It is kept, dropped, or turned into a note in the description.
    fn keywords(&mut self, mut node: Object, path: &str) -> Result<Object, String> {
        self.translate_keywords(&mut node);
        let mut out = Object::new();
        let mut notes = Vec::new();
        for (key, value) in &node {
            let rewritten = match (key.as_str(), value) {
                ("properties", _) => continue,
                ("anyOf", Value::Array(branches)) => self.nodes_of(branches, path)?,
                ("prefixItems", Value::Array(items)) => self.nodes_of(items, &format!("{path}[]"))?,
                ("items", Value::Bool(false)) => continue,
                ("items", _) => self.node(value, &format!("{path}[]"))?,
                ("additionalProperties", Value::Object(_)) if !self.strict => self.node(value, &format!("{path}.*"))?,
                ("additionalProperties", _) => value.clone(),
                (key, _) if self.keeps(key, value) => value.clone(),
                (key, _) if key.starts_with(['$', 'x']) || DROPPED_SILENTLY.contains(&key) || value.is_null() => {
                    continue;
                }
                _ => {
                    notes.push(format!("{key}: {value}"));
                    continue;
                }
            };
            out.insert(key.clone(), rewritten);
        }
        if has_type(&node, "object") {
            self.object(&node, &mut out, path)?;
        }
        self.enum_values += out.get("enum").and_then(Value::as_array).map_or(0, Vec::len);
        if self.strict && !out.contains_key("type") && !out.contains_key("anyOf") {
            return Err(refuse(path, "may be any value, and strict mode needs a type"));
        }
        if self.strict && (self.enum_values > 1000 || self.fields > 5000) {
            return Err(refuse(path, "takes the schema past strict mode's 1,000 enum values or 5,000 fields"));
        }
        if !notes.is_empty() {
            add_note(&mut out, notes.join(", "));
        }
        Ok(out)
    }

    /// Turns a node's keywords into those of the same meaning that the provider knows.
    fn translate_keywords(&self, node: &mut Object) {
        modernise_items(node);
        if let Some(only) = node.shift_remove("const") {
            node.insert("enum".into(), json!([only]));
        }
        // Beside fields of its own, a union only says which of them go together.
        let has_fields = node.contains_key("properties");
        if let Some(branches) = node.shift_remove("oneOf").or_else(|| node.shift_remove("anyOf")) {
            node.insert(if has_fields { "oneOf" } else { "anyOf" }.into(), branches);
        }
        if !node.contains_key("type")
            && let Some(implied) = implied_type(node)
        {
            node.insert("type".into(), implied);
        }
        // Strict mode has no tuples, so any item may have any of the tuple's schemas.
        if self.strict
            && let Some(Value::Array(mut items)) = node.shift_remove("prefixItems")
        {
            add_note(node, format!("in this order: {}", json!(items)));
            items.extend(node.shift_remove("items").filter(Value::is_object));
            items.dedup();
            node.insert("items".into(), if items.len() == 1 { items.remove(0) } else { json!({"anyOf": items}) });
        }
        if has_type(node, "array") && !node.contains_key("prefixItems") {
            node.entry("items").or_insert(json!({}));
        }
    }

    /// Whether the provider takes this keyword with this value.
    fn keeps(&self, key: &str, value: &Value) -> bool {
        // Gemini refuses an `enum` with anything but numbers and strings, or with an empty string.
        let is_listable = |choice: &Value| choice.as_str().is_some_and(|text| !text.is_empty()) || choice.is_number();
        match (self.strict, key) {
            (true, "format") => value.as_str().is_some_and(|format| STRICT_FORMATS.contains(&format)),
            (true, "pattern") => value.as_str().is_some_and(is_portable_pattern),
            (true, "enum") => value.as_array().is_some_and(|choices| is_strict_enum(choices)),
            (true, _) => KEPT.contains(&key) || KEPT_IN_STRICT.contains(&key),
            (false, "enum") => value.as_array().is_some_and(|choices| choices.iter().all(is_listable)),
            (false, _) => KEPT.contains(&key) || key == "format",
        }
    }

    fn nodes_of(&mut self, schemas: &[Value], path: &str) -> Result<Value, String> {
        schemas.iter().map(|schema| self.node(schema, path)).collect()
    }

    /// Rewrites the fields of the object `node` into `out`.
    fn object(&mut self, node: &Object, out: &mut Object, path: &str) -> Result<(), String> {
        let fields = node.get("properties").and_then(Value::as_object);
        // Servers write a free-form object with an empty list of fields, too.
        let is_free = fields.is_none_or(|fields| self.is_mounted && fields.is_empty() && !path.is_empty());
        let is_open = match node.get("additionalProperties") {
            Some(additional) => *additional != false,
            None => is_free,
        };
        let is_listed =
            |name: &Value| fields.zip(name.as_str()).is_some_and(|(fields, name)| fields.contains_key(name));
        let required = node.get("required").and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default();
        let (listed, unlisted): (Vec<_>, Vec<_>) = required.iter().cloned().partition(is_listed);
        // Gemini refuses to require a field that is not listed.
        if !self.strict && !unlisted.is_empty() {
            out.insert("required".into(), listed.into());
            add_note(out, format!("also required: {}", json!(unlisted)));
        }
        let needs_unlisted = self.is_mounted && !unlisted.is_empty();
        if self.strict && (is_open || needs_unlisted || node.contains_key("patternProperties")) {
            return Err(refuse(
                path,
                "takes names that are not listed, and strict mode needs every name. Use a list of pairs",
            ));
        }
        self.object_depth += 1;
        if self.strict && self.object_depth > 10 {
            return Err(refuse(path, "is nested deeper than strict mode's 10 objects"));
        }
        let mut rewritten = Object::new();
        for (name, field) in fields.into_iter().flatten().filter(|(_, field)| **field != false) {
            let is_required = required.contains(&json!(name));
            let has_default = field.get("default").is_some();
            let outside = self.inlining.clone();
            for (_, is_inside_optional) in &mut self.inlining {
                *is_inside_optional |= !is_required;
            }
            self.fields += 1;
            let mut field = self.node(field, format!("{path}.{name}").trim_start_matches('.'))?;
            self.inlining = outside;
            // A union's members are told apart by a field with one value, so it must be given even if it has a default.
            let is_tag = has_default && matches!(field["enum"].as_array().map(Vec::as_slice), Some([Value::String(_)]));
            if self.strict && !is_required && !is_tag {
                field = nullable(field);
            }
            rewritten.insert(name.clone(), field);
        }
        self.object_depth -= 1;
        if self.strict {
            out.insert("required".into(), rewritten.keys().cloned().collect());
            out.insert("additionalProperties".into(), false.into());
        }
        if self.strict || fields.is_some() {
            out.insert("properties".into(), rewritten.into());
        }
        Ok(())
    }
}

/// Whether strict mode takes these values. It refuses a quote or a line break in one, and a long list of long ones.
fn is_strict_enum(choices: &[Value]) -> bool {
    let texts = || choices.iter().filter_map(Value::as_str);
    let is_too_long = choices.len() > 250 && texts().map(|text| text.chars().count()).sum::<usize>() > 15_000;
    !is_too_long && !texts().any(|text| text.contains(['"', '\n']))
}

fn refuse(path: &str, problem: &str) -> String {
    if path.is_empty() { format!("its `input_schema` {problem}.") } else { format!("the field `{path}` {problem}.") }
}

/// Merges the keywords of `part` into `node`. Those of `node` win, but `properties` and `required` add up.
pub(super) fn merge(node: &mut Object, part: Object) {
    for (key, value) in part {
        match (node.get_mut(&key), value) {
            (None, value) => {
                node.insert(key, value);
            }
            (Some(Value::Object(own)), Value::Object(more)) if key == "properties" => own.extend(more),
            (Some(Value::Array(own)), Value::Array(mut more)) if key == "required" => {
                more.retain(|name| !own.contains(name));
                own.append(&mut more);
            }
            _ => {}
        }
    }
}

/// Appends `note` to the description, in brackets.
pub(super) fn add_note(node: &mut Object, note: String) {
    let description = node.get("description").and_then(Value::as_str).unwrap_or_default();
    node.insert("description".into(), format!("{description} ({note})").trim_start().into());
}

fn has_type(node: &Object, wanted: &str) -> bool {
    node.get("type")
        .is_some_and(|kind| kind == wanted || kind.as_array().is_some_and(|all| all.contains(&json!(wanted))))
}

/// The value for `type` that the other keywords of `node` imply, if they imply any.
fn implied_type(node: &Object) -> Option<Value> {
    let mut types: Vec<_> = node.get("enum").and_then(Value::as_array).into_iter().flatten().map(type_of).collect();
    if node.contains_key("properties") {
        types.push("object");
    }
    if node.contains_key("items") {
        types.push("array");
    }
    types.sort_unstable();
    types.dedup();
    match types[..] {
        [] => None,
        [only] => Some(only.into()),
        _ => Some(types.into()),
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Makes `schema` accept null too.
fn nullable(mut schema: Value) -> Value {
    let takes_null = |schema: &Value| schema.as_object().is_some_and(|node| has_type(node, "null"));
    let nothing = json!({"type": "null"});
    if let Some(branches) = schema.get_mut("anyOf").and_then(Value::as_array_mut) {
        if !branches.iter().any(takes_null) {
            branches.push(nothing);
        }
    } else if schema["type"].is_string() && schema["type"] != "null" && schema.get("enum").is_none() {
        schema["type"] = json!([schema["type"], "null"]);
    } else if !takes_null(&schema) {
        let description = schema.as_object_mut().and_then(|node| node.shift_remove("description"));
        schema = json!({"anyOf": [schema, nothing]});
        if let Some(description) = description {
            schema["description"] = description;
        }
    }
    schema
}
