//! Takes what looks like a secret out of a command line, even if the kit has never seen that secret.

use serde_json::Value;

use crate::policy::{each_command, is_secret_variable, url_login};

const REDACTED: &str = "[redacted]";

/// An argument's value as one string for the log. A plan gives only its commands, since its tool steps get lines of
/// their own.
pub(super) fn to_logged_text(value: &Value) -> String {
    let mut lines = Vec::new();
    each_command(value, &mut |line| lines.push(redact_logins(&redact_assignments(line))));
    lines.join("\n")
}

/// Masks what a command assigns to an environment variable, or to an option that is named like a secret.
fn redact_assignments(line: &str) -> String {
    let is_name_character = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let mut redacted = String::new();
    let mut rest = line;
    while let Some((before, after)) = rest.split_once('=') {
        redacted.push_str(before);
        redacted.push('=');
        rest = after;
        let name = before.rsplit(|c| !is_name_character(c)).next().unwrap_or_default();
        let is_variable =
            name.starts_with(|c: char| c.is_ascii_uppercase()) && !name.contains(|c: char| c.is_ascii_lowercase());
        if is_variable || is_secret_variable(name.as_ref()) {
            redacted.push_str(REDACTED);
            rest = &after[word_length(after)..];
        }
    }
    redacted + rest
}

/// The length of the shell word that `text` starts with. Quotes and parentheses hold a word together.
fn word_length(text: &str) -> usize {
    let mut closer = None;
    for (at, c) in text.char_indices() {
        match closer {
            Some(awaited) if c == awaited => closer = None,
            Some(_) => {}
            None if c == '\'' || c == '"' => closer = Some(c),
            None if c == '(' => closer = Some(')'),
            None if c.is_whitespace() || ";&|".contains(c) => return at,
            None => {}
        }
    }
    text.len()
}

/// Masks the `user:password` of each URL.
fn redact_logins(line: &str) -> String {
    let mut parts = line.split("://");
    let mut redacted = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        redacted.push_str("://");
        match url_login(part) {
            Some(login) => redacted.extend([REDACTED, &part[login.len()..]]),
            None => redacted.push_str(part),
        }
    }
    redacted
}
