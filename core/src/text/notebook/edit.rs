//! Replaces text in the sources of a notebook's cells, and leaves the rest of its JSON as it is.

use std::collections::HashMap;

use serde_json::Value;

use super::{Json, Notebook};
use crate::outcome::{Result, error};
use crate::text::edit::{Replaced, occurs, replace};
use crate::text::{Format, clip};

impl Notebook<'_> {
    /// Like [`replace`], for exact matches in the cells' sources. Returns `None` if no source holds `old`.
    pub(crate) fn replace_in_sources(
        &self,
        (old, new): (&str, &str),
        all: bool,
        max_bytes: usize,
    ) -> Result<Option<Replaced>> {
        let mut matching = Vec::new();
        for (index, cell) in self.cells.iter().enumerate() {
            let source = cell.get("source");
            if occurs(&source.text(), Format::UTF_8, old) {
                matching.push((index + 1, source));
            }
        }
        if matching.is_empty() {
            return Ok(None);
        }
        if matching.len() > 1 && !all {
            let numbers: Vec<_> = matching.iter().map(|(number, _)| number.to_string()).collect();
            return Err(error!(
                Ambiguous,
                "`old_string` matches in cells {}. Add neighbouring lines to pick one, or set `replace_all`.",
                clip(&numbers.join(", "), 100)
            ));
        }

        let mut result = Replaced { text: String::new(), count: 0, loose: false };
        let mut copied = 0;
        for (number, source) in matching {
            let room = max_bytes.saturating_sub(result.text.len());
            let replaced = replace(&source.text(), Format::UTF_8, (old, new), all, room);
            let replaced = replaced.map_err(|error| error.within(format_args!("cell {number}")))?;
            let range = source.range_in(self.json);
            result.text.push_str(&self.json[copied..range.start]);
            let room = max_bytes.saturating_sub(result.text.len());
            let Some(spelt) = spell_like(source, &replaced.text, room) else {
                return Err(error!(
                    TooLarge,
                    "the result would pass the limit of {max_bytes} bytes (limits.file_bytes). Replace less."
                ));
            };
            result.text.push_str(&spelt);
            result.count += replaced.count;
            copied = range.end;
        }
        result.text.push_str(&self.json[copied..]);
        Ok(Some(result))
    }
}

/// Writes `text` as JSON in the layout of `old`. A line that `old` has too keeps its escapes, so its bytes stay.
///
/// The space between two lines is repeated for each new one, so this returns `None` if that would pass `max_bytes`.
fn spell_like(old: Json<'_>, text: &str, max_bytes: usize) -> Option<String> {
    let quoted = |text: &str| Value::from(text).to_string();
    let items: Vec<_> = old.items().collect();
    let (Some(first), Some(last)) = (items.first(), items.last()) else { return Some(quoted(text)) };
    if text.is_empty() {
        return Some("[]".into());
    }
    let opening = &old.0[..first.range_in(old.0).start];
    let closing = &old.0[last.range_in(old.0).end..];
    let separator = match items.get(1) {
        Some(second) => old.0[first.range_in(old.0).end..second.range_in(old.0).start].to_owned(),
        None => opening.replace('[', ","),
    };
    let spellings: HashMap<_, _> = items.iter().map(|item| (item.text(), item.0)).collect();
    let spell = |line: &str| spellings.get(line).map_or_else(|| quoted(line), |spelling| spelling.to_string());
    let mut json = opening.to_owned();
    for (index, line) in text.split_inclusive('\n').enumerate() {
        if index > 0 {
            json.push_str(&separator);
        }
        json.push_str(&spell(line));
        if json.len() > max_bytes {
            return None;
        }
    }
    Some(json + closing)
}
