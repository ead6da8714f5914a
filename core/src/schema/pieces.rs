//! Finds the faults in a huge value one piece at a time.
//!
//! The validator builds every error before it gives the first, and a union copies the value into the errors of
//! each branch. Half a million bad items would take hundreds of megabytes, so it is shown only excerpts.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use jsonschema::Validator;
use jsonschema::paths::Location;
use serde_json::{Map, Value};

use super::explain::{Origin, explain};
use super::{build, each_subschema, repair, without};

/// A value of up to this many nodes is judged whole.
const SMALL: usize = 5_000;
/// A larger one is cut into about this many pieces, so the time stays linear.
const PIECES: usize = 64;
/// An excerpt can fail these although the whole value passes.
const LOWER_BOUNDS: [&str; 5] = ["minItems", "minProperties", "contains", "minContains", "maxContains"];

/// Judges excerpts of one huge value.
pub(super) struct Piecewise {
    validator: Validator,
    source: Value,
    /// The most nodes in a piece.
    size: usize,
    /// The fields that the schema names. Every excerpt keeps them, since they may be required or choose a branch.
    names: BTreeSet<String>,
    /// The length of the schema's longest tuple. Every excerpt keeps that many items of a list in their places.
    tuple: usize,
}

/// Neighbouring members of one list or object that is too large to be judged whole.
struct Piece {
    /// The position of each member on the way to it.
    path: Vec<usize>,
    members: Range<usize>,
}

impl Piecewise {
    /// Gives `None` for a value that is small enough to be judged whole.
    pub(super) fn new(schema: &Value, value: &Value) -> Option<Self> {
        let nodes = count_nodes(value, usize::MAX);
        if nodes <= SMALL {
            return None;
        }
        let source = without(schema, &LOWER_BOUNDS);
        let (validator, source) = match build(&source) {
            Ok(validator) => (validator, source),
            // A reference leads into a part that was taken out.
            Err(_) => (build(schema).ok()?, schema.clone()),
        };
        let size = SMALL.max(nodes / PIECES);
        let mut this = Self { validator, source, size, names: BTreeSet::new(), tuple: 0 };
        this.survey(&mut schema.clone());
        Some(this)
    }

    fn survey(&mut self, schema: &mut Value) {
        let fields = schema["properties"].as_object().into_iter().flat_map(Map::keys);
        let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        self.names.extend(fields.map(String::as_str).chain(required).map(String::from));
        let tuple = schema["prefixItems"].as_array().or(schema["items"].as_array());
        self.tuple = self.tuple.max(tuple.map_or(0, Vec::len));
        each_subschema(schema, &mut |_, inner| self.survey(inner));
    }

    /// One round of repairs. Says whether anything changed.
    pub(super) fn repair(&self, value: &mut Value) -> bool {
        let mut changed = false;
        // From the end, so that a field that is removed does not move the pieces that are still to come.
        for piece in self.pieces(value).iter().rev() {
            let (mut excerpt, _) = self.excerpt(value, piece);
            let repairs = repair::propose(self.validator.iter_errors(&excerpt));
            if repair::apply(repairs, &mut excerpt) {
                self.put_back(value, excerpt, &piece.path, &piece.members);
                changed = true;
            }
        }
        changed
    }

    /// What is wrong in the first piece that has a fault. There is none if only the whole is wrong, as in its length.
    pub(super) fn explain(&self, value: &Value, whole: &str) -> Option<String> {
        let mut excerpts = self.pieces(value).into_iter().map(|piece| self.excerpt(value, &piece));
        let (excerpt, skipped) = excerpts.find(|(excerpt, _)| !self.validator.is_valid(excerpt))?;
        let origin = Origin { schema: &self.source, whole, skipped, kept: self.tuple };
        Some(explain(self.validator.iter_errors(&excerpt), &origin))
    }

    fn pieces(&self, value: &Value) -> Vec<Piece> {
        let mut pieces = Vec::new();
        self.cut(value, &[], &mut pieces);
        pieces
    }

    fn cut(&self, container: &Value, path: &[usize], pieces: &mut Vec<Piece>) {
        let mut room = 0;
        for (position, member) in members(container).enumerate() {
            let nodes = count_nodes(member, self.size);
            if nodes > self.size {
                self.cut(member, &[path, &[position]].concat(), pieces);
                room = 0;
                continue;
            }
            match pieces.last_mut() {
                Some(last) if nodes <= room => last.members.end += 1,
                _ => {
                    pieces.push(Piece { path: path.to_vec(), members: position..position + 1 });
                    room = self.size;
                }
            }
            room -= nodes;
        }
    }

    /// A copy of the piece inside what surrounds it, and how many items were skipped in each list on the way.
    fn excerpt(&self, value: &Value, piece: &Piece) -> (Value, HashMap<String, usize>) {
        let mut skipped = HashMap::new();
        let excerpt = self.copy(value, &piece.path, &piece.members, &Location::new(), &mut skipped);
        (excerpt, skipped)
    }

    fn copy(
        &self,
        container: &Value,
        path: &[usize],
        piece: &Range<usize>,
        place: &Location,
        skipped: &mut HashMap<String, usize>,
    ) -> Value {
        let wanted = path.first().map_or(piece.clone(), |position| *position..position + 1);
        match container {
            Value::Array(items) => {
                let gap = wanted.start.saturating_sub(self.tuple);
                skipped.insert(place.to_string(), gap);
                let kept = items.iter().enumerate().filter(|(index, _)| *index < self.tuple || wanted.contains(index));
                let copies = kept.map(|(index, item)| match path {
                    [next, rest @ ..] if *next == index => {
                        self.copy(item, rest, piece, &place.join(index - gap), skipped)
                    }
                    _ => self.abridged(item),
                });
                copies.collect()
            }
            Value::Object(fields) => {
                let mut copies = Map::new();
                for (name, field) in fields.iter().skip(wanted.start).take(wanted.len()) {
                    let copy = match path {
                        [_, rest @ ..] => self.copy(field, rest, piece, &place.join(name), skipped),
                        [] => field.clone(),
                    };
                    copies.insert(name.clone(), copy);
                }
                for (name, field) in self.names.iter().filter_map(|name| fields.get_key_value(name)) {
                    copies.entry(name).or_insert_with(|| self.abridged(field));
                }
                Value::Object(copies)
            }
            scalar => scalar.clone(),
        }
    }

    /// Stands for a member beside the piece. Of a large one, only what every excerpt keeps is left.
    fn abridged(&self, member: &Value) -> Value {
        if count_nodes(member, self.size) <= self.size {
            return member.clone();
        }
        self.copy(member, &[], &(0..0), &Location::new(), &mut HashMap::new())
    }

    /// Moves the piece's members from a repaired excerpt into the value that it was copied from.
    fn put_back(&self, container: &mut Value, excerpt: Value, path: &[usize], piece: &Range<usize>) {
        match (container, excerpt, path) {
            (Value::Array(items), Value::Array(mut repaired), [next, rest @ ..]) => {
                self.put_back(&mut items[*next], repaired[self.tuple.min(*next)].take(), rest, piece);
            }
            (Value::Array(items), Value::Array(repaired), []) => {
                let repaired = repaired.into_iter().skip(self.tuple.min(piece.start));
                for (item, repaired) in items[piece.clone()].iter_mut().zip(repaired) {
                    *item = repaired;
                }
            }
            (Value::Object(fields), Value::Object(mut repaired), [next, rest @ ..]) => {
                if let Some((name, field)) = fields.iter_mut().nth(*next) {
                    self.put_back(field, repaired.swap_remove(name).unwrap_or_default(), rest, piece);
                }
            }
            (Value::Object(fields), Value::Object(mut repaired), []) => {
                let mut positions = 0..;
                fields.retain(|name, field| {
                    if !positions.next().is_some_and(|position| piece.contains(&position)) {
                        return true;
                    }
                    let Some(repaired) = repaired.swap_remove(name) else { return false };
                    *field = repaired;
                    true
                });
            }
            _ => {}
        }
    }
}

fn members(value: &Value) -> impl Iterator<Item = &Value> {
    let items = value.as_array().into_iter().flatten();
    items.chain(value.as_object().into_iter().flat_map(Map::values))
}

/// Stops counting soon after `limit`.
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
