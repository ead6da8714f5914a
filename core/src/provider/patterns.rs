//! Providers check a `pattern` with a regex engine of their own, and refuse the whole request if it cannot read it.

use serde_json::{Map, Value};

use super::subset::remark;

pub(super) fn is_portable_pattern(pattern: &str) -> bool {
    // Rust's syntax has no lookaround or back-reference. These are the parts of it that other engines lack.
    const RUST_ONLY: [&str; 5] = ["\\p", "\\P", "\\z", "\\u{", "\\x{"];
    let plain = pattern.replace("\\\\", "").replace("\\(", "").replace("(?:", "");
    let is_common = !plain.contains("(?") && !RUST_ONLY.iter().any(|part| plain.contains(part));
    is_common && regex_syntax::ast::parse::Parser::new().parse(pattern).is_ok()
}

/// Moves the patterns that are not portable into the description.
pub(super) fn describe_odd_patterns(node: &mut Map<String, Value>) {
    if node.get("pattern").and_then(Value::as_str).is_some_and(|pattern| !is_portable_pattern(pattern)) {
        let pattern = node.shift_remove("pattern").unwrap_or_default();
        remark(node, format!("pattern: {pattern}"));
    }
    let mut patterns = node.get("patternProperties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    if patterns.any(|pattern| !is_portable_pattern(pattern)) {
        let fields = node.shift_remove("patternProperties").unwrap_or_default();
        // It would now shut out the fields that the patterns let in.
        node.shift_remove("additionalProperties");
        remark(node, format!("patternProperties: {fields}"));
    }
}
