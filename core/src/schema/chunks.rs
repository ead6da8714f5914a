//! Validates and repairs a huge value one chunk at a time, to bound memory.
//!
//! The validator builds every error before it gives the first, and a union copies the value into the errors of each
//! branch. Half a million bad items would take hundreds of megabytes. So the value is cut into *chunks*, each a run of
//! neighbouring members of one array or object, and the validator sees an *excerpt* for each: the chunk inside a
//! skeleton of the value, so that the same schema applies.
//!
//! ```text
//! value:    {"mode": "add", "rows": [r0, r1, ..., r499999]}
//! chunk:    the members 8000..16000 of "rows"
//! excerpt:  {"mode": "add", "rows": [r8000, ..., r15999]}
//! ```
//!
//! An error at `rows[3]` of this excerpt is reported as `rows[8003]`, and a repair is copied back to there. Whether the
//! value is valid is always decided on the whole, which builds no errors.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use jsonschema::Validator;
use jsonschema::paths::Location;
use serde_json::{Map, Value};

use super::explain::{Subject, explain};
use super::repair::repair;
use super::{build, each_subschema, without};

/// A value of up to this many nodes is validated whole.
const MAX_WHOLE_NODES: usize = 5_000;
/// A larger value is cut into about this many chunks. Each takes a pass over the value, so the time stays linear.
const CHUNKS: usize = 64;
/// An excerpt can fail these keywords although the whole value passes, so they are not checked.
const COUNTING_KEYWORDS: [&str; 5] = ["minItems", "minProperties", "contains", "minContains", "maxContains"];

pub(super) struct ChunkedValidator {
    validator: Validator,
    source: Value,
    /// The most nodes in a chunk.
    chunk_nodes: usize,
    /// The fields that the schema names. Every excerpt keeps them, since they may be required or choose a branch.
    named_fields: BTreeSet<String>,
    /// The length of the schema's longest tuple. Every excerpt keeps that many items of an array in their places.
    tuple_length: usize,
}

/// Neighbouring members of one array or object that is too large to be validated whole.
struct Chunk {
    /// The way from the top to that array or object, as the position of the member to enter at each level.
    path: Vec<usize>,
    members: Range<usize>,
}

/// For each array of an excerpt, by its JSON pointer, how many items were left out before the chunk.
type Skipped = HashMap<String, usize>;

impl ChunkedValidator {
    /// Returns `None` for a value that is small enough to be validated whole.
    pub(super) fn new(schema: &Value, value: &Value) -> Option<Self> {
        let nodes = count_nodes(value, usize::MAX);
        if nodes <= MAX_WHOLE_NODES {
            return None;
        }
        let loosened = without(schema, &COUNTING_KEYWORDS);
        let (validator, source) = match build(&loosened) {
            Ok(validator) => (validator, loosened),
            // A reference leads into a part that was taken out, so the schema has to stay as it is.
            Err(_) => (build(schema).ok()?, schema.clone()),
        };
        let chunk_nodes = MAX_WHOLE_NODES.max(nodes / CHUNKS);
        let mut chunked = Self { validator, source, chunk_nodes, named_fields: BTreeSet::new(), tuple_length: 0 };
        chunked.collect_skeleton(&mut schema.clone());
        Some(chunked)
    }

    /// Fills in `named_fields` and `tuple_length` from `schema` and every schema inside it.
    fn collect_skeleton(&mut self, schema: &mut Value) {
        let fields = schema["properties"].as_object().into_iter().flat_map(Map::keys);
        let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        self.named_fields.extend(fields.map(String::as_str).chain(required).map(String::from));
        if let Some(tuple) = schema["prefixItems"].as_array().or(schema["items"].as_array()) {
            self.tuple_length = self.tuple_length.max(tuple.len());
        }
        each_subschema(schema, &mut |_, inner| self.collect_skeleton(inner));
    }

    /// Makes one round of repairs, and returns whether anything changed.
    pub(super) fn repair(&self, value: &mut Value) -> bool {
        let mut changed = false;
        // The last chunk goes first, so that removing a field does not move the chunks that are still to come.
        for chunk in self.chunks(value).iter().rev() {
            let (mut excerpt, _) = self.excerpt(value, chunk);
            if repair(&self.validator, &mut excerpt) {
                self.copy_back(value, excerpt, &chunk.path, &chunk.members);
                changed = true;
            }
        }
        changed
    }

    /// Explains the errors of the first chunk that has any. None has if only the whole is wrong, as in its length.
    pub(super) fn explain(&self, value: &Value, name: &str) -> Option<String> {
        let mut excerpts = self.chunks(value).into_iter().map(|chunk| self.excerpt(value, &chunk));
        let (excerpt, skipped) = excerpts.find(|(excerpt, _)| !self.validator.is_valid(excerpt))?;
        let subject = Subject { schema: &self.source, name, skipped, kept: self.tuple_length };
        Some(explain(self.validator.iter_errors(&excerpt), &subject))
    }

    fn chunks(&self, value: &Value) -> Vec<Chunk> {
        let mut chunks = Vec::new();
        self.cut(value, &[], &mut chunks);
        chunks
    }

    /// Cuts the `container` at `path` into chunks. A member that is too large for one chunk is cut in turn.
    fn cut(&self, container: &Value, path: &[usize], chunks: &mut Vec<Chunk>) {
        // This is how many more nodes the last chunk can take.
        let mut room = 0;
        for (position, member) in members(container).enumerate() {
            let nodes = count_nodes(member, self.chunk_nodes);
            if nodes > self.chunk_nodes {
                self.cut(member, &[path, &[position]].concat(), chunks);
                room = 0;
                continue;
            }
            match chunks.last_mut() {
                Some(last) if nodes <= room => last.members.end += 1,
                _ => {
                    chunks.push(Chunk { path: path.to_vec(), members: position..position + 1 });
                    room = self.chunk_nodes;
                }
            }
            room -= nodes;
        }
    }

    fn excerpt(&self, value: &Value, chunk: &Chunk) -> (Value, Skipped) {
        let mut skipped = Skipped::new();
        let excerpt = self.copy(value, &chunk.path, &chunk.members, &Location::new(), &mut skipped);
        (excerpt, skipped)
    }

    /// Copies the skeleton of `container` and the `members` that `path` leads to. The copy goes to `pointer`.
    fn copy(
        &self,
        container: &Value,
        path: &[usize],
        members: &Range<usize>,
        pointer: &Location,
        skipped: &mut Skipped,
    ) -> Value {
        let wanted = match path {
            [next, ..] => *next..next + 1,
            [] => members.clone(),
        };
        match container {
            Value::Array(items) => {
                let gap = wanted.start.saturating_sub(self.tuple_length);
                skipped.insert(pointer.to_string(), gap);
                let is_kept = |index: &usize| *index < self.tuple_length || wanted.contains(index);
                let copies = (0..items.len()).filter(is_kept).map(|index| match path {
                    [next, rest @ ..] if *next == index => {
                        self.copy(&items[index], rest, members, &pointer.join(index - gap), skipped)
                    }
                    _ => self.abridged(&items[index]),
                });
                copies.collect()
            }
            Value::Object(fields) => {
                let mut copies = Map::new();
                for (name, field) in fields.iter().skip(wanted.start).take(wanted.len()) {
                    let copy = match path {
                        [_, rest @ ..] => self.copy(field, rest, members, &pointer.join(name), skipped),
                        [] => field.clone(),
                    };
                    copies.insert(name.clone(), copy);
                }
                for (name, field) in self.named_fields.iter().filter_map(|name| fields.get_key_value(name)) {
                    copies.entry(name).or_insert_with(|| self.abridged(field));
                }
                Value::Object(copies)
            }
            scalar => scalar.clone(),
        }
    }

    /// Copies a small `member` whole, and only the skeleton of a large one.
    fn abridged(&self, member: &Value) -> Value {
        if count_nodes(member, self.chunk_nodes) <= self.chunk_nodes {
            return member.clone();
        }
        self.copy(member, &[], &(0..0), &Location::new(), &mut Skipped::new())
    }

    /// Moves a chunk's `members` from a repaired `excerpt` into the `container` that they were copied from.
    fn copy_back(&self, container: &mut Value, excerpt: Value, path: &[usize], members: &Range<usize>) {
        // In an array of the excerpt, the wanted items come right after those that are kept for tuples.
        let excerpt_index = |index: usize| index.min(self.tuple_length);
        match (container, excerpt, path) {
            (Value::Array(items), Value::Array(mut repaired), [next, rest @ ..]) => {
                self.copy_back(&mut items[*next], repaired[excerpt_index(*next)].take(), rest, members);
            }
            (Value::Array(items), Value::Array(repaired), []) => {
                let repaired = repaired.into_iter().skip(excerpt_index(members.start));
                for (item, repaired) in items[members.clone()].iter_mut().zip(repaired) {
                    *item = repaired;
                }
            }
            (Value::Object(fields), Value::Object(mut repaired), [next, rest @ ..]) => {
                if let Some((name, field)) = fields.iter_mut().nth(*next) {
                    self.copy_back(field, repaired.swap_remove(name).unwrap_or_default(), rest, members);
                }
            }
            (Value::Object(fields), Value::Object(mut repaired), []) => {
                let mut position = 0;
                fields.retain(|name, field| {
                    let is_in_chunk = members.contains(&position);
                    position += 1;
                    if is_in_chunk {
                        // A field that the excerpt lacks was removed by a repair.
                        let Some(repaired) = repaired.swap_remove(name) else { return false };
                        *field = repaired;
                    }
                    true
                });
            }
            _ => {}
        }
    }
}

/// The items of an array, or the values of an object.
fn members(value: &Value) -> impl Iterator<Item = &Value> {
    let items = value.as_array().into_iter().flatten();
    items.chain(value.as_object().into_iter().flat_map(Map::values))
}

/// Counts `value` and all the values inside it. It stops soon after `limit`.
fn count_nodes(value: &Value, limit: usize) -> usize {
    let mut count = 1;
    for member in members(value) {
        if count > limit {
            break;
        }
        count += count_nodes(member, limit - count);
    }
    count
}
