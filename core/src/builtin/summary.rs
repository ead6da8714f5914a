//! Shortens lists of changed paths, which a command's receipt and `undo` both show.

use serde::Serialize;
use serde_json::{Value, json};

use crate::text::clip;
use crate::workspace::NotCovered;

/// Returns as many of the first `items` as fit in a JSON list of that many `bytes`.
pub(super) fn fitting(items: &[impl Serialize], mut bytes: usize) -> Vec<Value> {
    let mut values = Vec::new();
    for item in items {
        let value = json!(item);
        let Some(left) = bytes.checked_sub(value.to_string().len() + 1) else { break };
        bytes = left;
        values.push(value);
    }
    values
}

/// Joins the first few `items` of `total` for a sentence, and counts the rest. `budget` is that of the whole output.
pub(super) fn brief_list(items: impl Iterator<Item = String>, total: usize, budget: usize) -> String {
    const MAX_ITEMS: usize = 10;
    let max_bytes = (budget / 16).min(500);
    let mut shown = Vec::new();
    let mut bytes = 0;
    for item in items.take(MAX_ITEMS) {
        // A file's name must not be able to pass for a line of the result.
        let item = clip(&item, max_bytes.clamp(20, 200)).replace(char::is_control, "?");
        bytes += item.len();
        if bytes > max_bytes && !shown.is_empty() {
            break;
        }
        shown.push(item);
    }
    match total - shown.len() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// Names the first `paths` of `total` that `undo` cannot take back, if there are any.
pub(super) fn not_covered_note(paths: &[NotCovered], total: usize, budget: usize) -> Option<String> {
    if total == 0 {
        return None;
    }
    let items = paths.iter().map(|NotCovered { path, reason }| format!("{path} ({})", reason.describe()));
    Some(format!("Not covered by undo: {}.", brief_list(items, total, budget)))
}
