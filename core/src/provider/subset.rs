//! Rewrites a JSON Schema into the part of the language that a provider takes.
//!
//! The pipeline still validates by the whole schema. So a constraint that a provider does not know is
//! moved into the description, and only a shape that the model could then not produce is an error.

use serde_json::{Map, Value, json};

use super::patterns::{describe_odd_patterns, is_portable_pattern};
use super::unions::{UNIONS, adds_fields};
use crate::schema::{each_subschema, follow, modernise_items};

type Object = Map<String, Value>;

/// References are written out, and a few of them can stand for millions of nodes.
const MAX_NODES: usize = 20_000;
const MAX_NESTING: usize = 100;

/// These say nothing about which values fit.
const UNSPOKEN: [&str; 8] = [
    "definitions",
    "discriminator",
    "title",
    "deprecated",
    "readOnly",
    "writeOnly",
    "additionalItems",
    "unevaluatedProperties",
];
const SHARED: [&str; 8] = ["type", "description", "enum", "required", "minimum", "maximum", "minItems", "maxItems"];
const STRICT_ONLY: [&str; 4] = ["pattern", "multipleOf", "exclusiveMinimum", "exclusiveMaximum"];
const STRICT_FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

/// For providers that take draft 2020-12, but want a plain object at the top and `items` in every array.
pub(super) fn whole(schema: &Value) -> Result<Value, String> {
    fn modernise(schema: &mut Value) {
        if let Some(node) = schema.as_object_mut() {
            modernise_items(node);
            if has_type(node, "array") {
                node.entry("items").or_insert(json!({}));
            }
            describe_odd_patterns(node);
        }
        each_subschema(schema, &mut |_, inner| modernise(inner));
    }
    let mut top = top(schema)?;
    modernise(&mut top);
    Ok(top)
}

/// OpenAI's strict mode: every object is closed and every field required, so null stands for one left out.
pub(super) fn strict(schema: &Value, is_mounted: bool) -> Result<Value, String> {
    Rewrite::run(schema, true, is_mounted)
}

/// In a mounted tool, a type that holds itself in a required field is only described there.
pub(super) fn gemini(schema: &Value, is_mounted: bool) -> Result<Value, String> {
    Rewrite::run(schema, false, is_mounted)
}

fn top(schema: &Value) -> Result<Value, String> {
    let mut top = schema.as_object().cloned().unwrap_or_default();
    top.shift_remove("$schema");
    if let Some(target) = top.get("$ref").and_then(|reference| follow(schema, reference)?.as_object()) {
        top.shift_remove("$ref");
        merge(&mut top, target.clone());
    }
    for key in UNIONS.into_iter().chain(["enum", "not"]) {
        let Some(rule) = top.shift_remove(key) else { continue };
        if UNIONS.contains(&key) && rule.as_array().is_some_and(|branches| branches.iter().any(adds_fields)) {
            return Err(format!("its `input_schema` has `{key}` at the top. Put the alternatives under one field."));
        }
        remark(&mut top, format!("{key}: {rule}"));
    }
    top.entry("properties").or_insert(json!({}));
    Ok(top.into())
}

struct Rewrite<'a> {
    root: &'a Value,
    strict: bool,
    is_mounted: bool,
    /// The references being written out, each with whether an optional field has been entered since.
    open: Vec<(String, bool)>,
    /// Those that lead back to themselves. They go into `$defs`.
    recursive: Vec<String>,
    nodes: usize,
    nesting: usize,
    /// Towards strict mode's limits.
    depth: usize,
    fields: usize,
    choices: usize,
}

impl<'a> Rewrite<'a> {
    fn run(root: &'a Value, strict: bool, is_mounted: bool) -> Result<Value, String> {
        let (open, recursive) = (vec![("#".to_owned(), false)], Vec::new());
        let mut this =
            Self { root, strict, is_mounted, open, recursive, nodes: 0, nesting: 0, depth: 0, fields: 0, choices: 0 };
        let mut schema = this.node(&top(root)?, "")?;
        let mut done = 0;
        while let Some(reference) = this.recursive.get(done).cloned() {
            let target = follow(root, &reference.as_str().into()).cloned().unwrap_or_default();
            this.open = vec![(reference.clone(), false)];
            schema["$defs"][this.name(&reference)] = this.node(&target, &reference)?;
            done += 1;
        }
        Ok(schema)
    }

    fn name(&self, reference: &str) -> String {
        let word: String =
            reference.rsplit('/').next().unwrap_or_default().chars().filter(char::is_ascii_alphanumeric).collect();
        format!("{word}_{}", self.recursive.iter().position(|known| known == reference).unwrap_or_default())
    }

    /// `place` is the field that `schema` describes, such as `order.lines[]`.
    fn node(&mut self, schema: &Value, place: &str) -> Result<Value, String> {
        (self.nodes, self.nesting) = (self.nodes + 1, self.nesting + 1);
        if self.nodes > MAX_NODES || self.nesting > MAX_NESTING {
            return Err(refuse(place, "makes the schema too large once its references are written out"));
        }
        let opened = self.open.len();
        let mut node = schema.as_object().cloned().unwrap_or_default();
        let rewritten = match self.write_out(&mut node, place)? {
            Some(reference) => match node.shift_remove("description") {
                // Nothing may stand beside a reference.
                Some(description) => json!({"anyOf": [reference], "description": description}),
                None => reference,
            },
            None => self.keywords(node, place)?.into(),
        };
        self.open.truncate(opened);
        self.nesting -= 1;
        Ok(rewritten)
    }

    /// Merges `$ref` and `allOf` into `node`. A recursive reference cannot be, and is returned.
    fn write_out(&mut self, node: &mut Object, place: &str) -> Result<Option<Value>, String> {
        let mut parts = vec![Value::Object(std::mem::take(node))];
        while let Some(part) = parts.pop() {
            let Value::Object(mut part) = part else { continue };
            self.nodes += 1;
            let reference = part.shift_remove("$ref").or(part.shift_remove("$dynamicRef"));
            if let Some(Value::Array(all)) = part.shift_remove("allOf") {
                parts.extend(all.into_iter().rev());
            }
            merge(node, part);
            let Some(reference) = reference.filter(|_| self.nodes <= MAX_NODES) else { continue };
            let target = follow(self.root, &reference).ok_or_else(|| {
                refuse(place, &format!("refers to {reference}, which is not a pointer into this schema"))
            })?;
            let reference = reference.as_str().unwrap_or_default().to_owned();
            match self.open.iter().find(|(open, _)| *open == reference) {
                Some((_, false)) if self.is_mounted && !self.strict => {
                    merge(node, target.get("type").map(|kind| ("type".into(), kind.clone())).into_iter().collect());
                    remark(node, "the same shape as the value that holds it".into());
                    continue;
                }
                Some((_, false)) if !self.strict => {
                    return Err(refuse(place, "contains itself, which only an optional field may. Give it a default"));
                }
                Some(_) => {
                    if !self.recursive.contains(&reference) {
                        self.recursive.push(reference.clone());
                    }
                    return Ok(Some(json!({"$ref": format!("#/$defs/{}", self.name(&reference))})));
                }
                None => self.open.push((reference, false)),
            }
            parts.push(target.clone());
        }
        Ok(None)
    }

    fn keywords(&mut self, mut node: Object, place: &str) -> Result<Object, String> {
        self.normalise(&mut node);
        let mut out = Object::new();
        let mut remarks = Vec::new();
        for (key, value) in &node {
            let rewritten = match (key.as_str(), value) {
                ("properties", _) => continue,
                ("anyOf", Value::Array(branches)) => self.each(branches, place)?,
                ("prefixItems", Value::Array(items)) => self.each(items, &format!("{place}[]"))?,
                ("items", Value::Bool(false)) => continue,
                ("items", _) => self.node(value, &format!("{place}[]"))?,
                ("additionalProperties", Value::Object(_)) if !self.strict => {
                    self.node(value, &format!("{place}.*"))?
                }
                ("additionalProperties", _) => value.clone(),
                (key, _) if self.keeps(key, value) => value.clone(),
                (key, _) if key.starts_with(['$', 'x']) || UNSPOKEN.contains(&key) || value.is_null() => continue,
                _ => {
                    remarks.push(format!("{key}: {value}"));
                    continue;
                }
            };
            out.insert(key.clone(), rewritten);
        }
        if has_type(&node, "object") {
            self.object(&node, &mut out, place)?;
        }
        self.choices += out.get("enum").and_then(Value::as_array).map_or(0, Vec::len);
        if self.strict && !out.contains_key("type") && !out.contains_key("anyOf") {
            return Err(refuse(place, "may be any value, and strict mode needs a type"));
        }
        if self.strict && (self.choices > 1000 || self.fields > 5000) {
            return Err(refuse(place, "takes the schema past strict mode's 1,000 enum values or 5,000 fields"));
        }
        if !remarks.is_empty() {
            remark(&mut out, remarks.join(", "));
        }
        Ok(out)
    }

    /// Turns a node's keywords into those of the same meaning that the provider knows.
    fn normalise(&self, node: &mut Object) {
        modernise_items(node);
        if let Some(only) = node.shift_remove("const") {
            node.insert("enum".into(), json!([only]));
        }
        // Beside fields of its own, a union only says which of them go together.
        let has_fields = node.contains_key("properties");
        if let Some(branches) = node.shift_remove("oneOf").or_else(|| node.shift_remove("anyOf")) {
            node.insert(if has_fields { "oneOf" } else { "anyOf" }.into(), branches);
        }
        if !node.contains_key("type") {
            let mut types: Vec<_> =
                node.get("enum").and_then(Value::as_array).into_iter().flatten().map(type_of).collect();
            types.extend(
                has_fields.then_some("object").into_iter().chain(node.contains_key("items").then_some("array")),
            );
            types.sort_unstable();
            types.dedup();
            match types[..] {
                [] => {}
                [only] => drop(node.insert("type".into(), only.into())),
                _ => drop(node.insert("type".into(), types.into())),
            }
        }
        if let Some(Value::Array(mut items)) = self.strict.then(|| node.shift_remove("prefixItems")).flatten() {
            remark(node, format!("in this order: {}", json!(items)));
            items.extend(node.shift_remove("items").filter(Value::is_object));
            items.dedup();
            node.insert("items".into(), if items.len() == 1 { items.remove(0) } else { json!({"anyOf": items}) });
        }
        if has_type(node, "array") && !node.contains_key("prefixItems") {
            node.entry("items").or_insert(json!({}));
        }
    }

    fn keeps(&self, key: &str, value: &Value) -> bool {
        // Gemini refuses any other choice, even an empty string.
        let is_listable = |choice: &Value| choice.as_str().is_some_and(|text| !text.is_empty()) || choice.is_number();
        match (self.strict, key) {
            (true, "format") => value.as_str().is_some_and(|format| STRICT_FORMATS.contains(&format)),
            (true, "pattern") => value.as_str().is_some_and(is_portable_pattern),
            (true, _) => SHARED.contains(&key) || STRICT_ONLY.contains(&key),
            (false, "enum") => value.as_array().is_some_and(|choices| choices.iter().all(is_listable)),
            (false, _) => SHARED.contains(&key) || key == "format",
        }
    }

    fn each(&mut self, schemas: &[Value], place: &str) -> Result<Value, String> {
        schemas.iter().map(|schema| self.node(schema, place)).collect()
    }

    fn object(&mut self, node: &Object, out: &mut Object, place: &str) -> Result<(), String> {
        let fields = node.get("properties").and_then(Value::as_object);
        // Servers write a free-form object with an empty list of fields, too.
        let is_free = fields.is_none_or(|fields| self.is_mounted && fields.is_empty() && !place.is_empty());
        let is_open = node.get("additionalProperties").map_or(is_free, |more| *more != false);
        let is_listed =
            |name: &Value| fields.zip(name.as_str()).is_some_and(|(fields, name)| fields.contains_key(name));
        let required = node.get("required").and_then(Value::as_array).into_iter().flatten();
        let (listed, unlisted): (Vec<_>, Vec<_>) = required.cloned().partition(is_listed);
        // Gemini refuses to require a field that is not listed.
        if !self.strict && !unlisted.is_empty() {
            out.insert("required".into(), listed.into());
            remark(out, format!("also required: {}", json!(unlisted)));
        }
        let needs_unlisted = self.is_mounted && !unlisted.is_empty();
        if self.strict && (is_open || needs_unlisted || node.contains_key("patternProperties")) {
            return Err(refuse(
                place,
                "takes names that are not listed, and strict mode needs every name. Use a list of pairs",
            ));
        }
        self.depth += 1;
        if self.strict && self.depth > 10 {
            return Err(refuse(place, "is nested deeper than strict mode's 10 objects"));
        }
        let mut rewritten = Object::new();
        for (name, field) in fields.into_iter().flatten().filter(|(_, field)| **field != false) {
            let is_required =
                node.get("required").and_then(Value::as_array).is_some_and(|all| all.contains(&json!(name)));
            let outside = self.open.clone();
            self.open.iter_mut().for_each(|(_, is_optional)| *is_optional |= !is_required);
            self.fields += 1;
            let field = self.node(field, format!("{place}.{name}").trim_start_matches('.'))?;
            self.open = outside;
            // A union's members are told apart by such a field, so it must be there even if it has a default.
            let is_tag = field["enum"].as_array().is_some_and(|choices| choices.len() == 1 && choices[0].is_string())
                && node["properties"][name].get("default").is_some();
            rewritten
                .insert(name.clone(), if self.strict && !is_required && !is_tag { nullable(field) } else { field });
        }
        self.depth -= 1;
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

fn refuse(place: &str, problem: &str) -> String {
    if place.is_empty() { format!("its `input_schema` {problem}.") } else { format!("the field `{place}` {problem}.") }
}

/// What `node` says already wins, except that fields add up.
pub(super) fn merge(node: &mut Object, part: Object) {
    for (key, value) in part {
        match (node.get_mut(&key), value) {
            (None, value) => drop(node.insert(key, value)),
            (Some(Value::Object(own)), Value::Object(more)) if key == "properties" => own.extend(more),
            (Some(Value::Array(own)), Value::Array(mut more)) if key == "required" => {
                more.retain(|name| !own.contains(name));
                own.append(&mut more);
            }
            _ => {}
        }
    }
}

pub(super) fn remark(node: &mut Object, remark: String) {
    let description = node.get("description").and_then(Value::as_str).unwrap_or_default();
    node.insert("description".into(), format!("{description} ({remark})").trim_start().into());
}

fn has_type(node: &Object, wanted: &str) -> bool {
    node.get("type")
        .is_some_and(|kind| kind == wanted || kind.as_array().is_some_and(|all| all.contains(&json!(wanted))))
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

fn nullable(mut schema: Value) -> Value {
    let takes_null = |schema: &Value| schema.as_object().is_some_and(|node| has_type(node, "null"));
    let nothing = json!({"type": "null"});
    if let Some(branches) = schema.get_mut("anyOf").and_then(Value::as_array_mut) {
        branches.extend((!branches.iter().any(takes_null)).then_some(nothing));
    } else if schema["type"].is_string() && schema["type"] != "null" && schema.get("enum").is_none() {
        schema["type"] = json!([schema["type"], "null"]);
    } else if !takes_null(&schema) {
        let description = schema.as_object_mut().and_then(|node| node.shift_remove("description"));
        schema = json!({"anyOf": [schema, nothing]});
        description.into_iter().for_each(|description| schema["description"] = description);
    }
    schema
}
