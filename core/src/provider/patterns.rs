//! Keeps from providers the regular expressions that they may not understand.
//!
//! Providers check a `pattern` with a regex engine of their own, and refuse the whole request if it cannot read it.

use serde_json::{Map, Value};

use super::subset::add_note;

pub(super) fn is_portable_pattern(pattern: &str) -> bool {
    // Parsing the pattern in Rust's syntax rules out lookaround and back-references. These parts of that syntax, and
    // every group but `(?:`, are ruled out too, because other engines lack them.
    const RUST_ONLY: [&str; 5] = ["\\p", "\\P", "\\z", "\\u{", "\\x{"];
    let plain = pattern.replace("\\\\", "").replace("\\(", "").replace("(?:", "");
    let is_common = !plain.contains("(?") && !RUST_ONLY.iter().any(|part| plain.contains(part));
    is_common && regex_syntax::ast::parse::Parser::new().parse(pattern).is_ok()
}

/// Moves the patterns that are not portable into the description.
pub(super) fn describe_unportable_patterns(node: &mut Map<String, Value>) {
    if node.get("pattern").and_then(Value::as_str).is_some_and(|pattern| !is_portable_pattern(pattern)) {
        let pattern = node.shift_remove("pattern").unwrap_or_default();
        add_note(node, format!("pattern: {pattern}"));
    }
    let mut patterns = node.get("patternProperties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    if patterns.any(|pattern| !is_portable_pattern(pattern)) {
        let fields = node.shift_remove("patternProperties").unwrap_or_default();
        // Without the patterns, this keyword would shut out the fields that they allowed.
        node.shift_remove("additionalProperties");
        add_note(node, format!("patternProperties: {fields}"));
    }
}
