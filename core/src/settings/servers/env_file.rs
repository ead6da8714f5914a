//! Reads the file that an entry's `envFile` names.
//!
//! As in VS Code, a `$` in a value is only a character, since passwords hold it. The dotenv crates would take it for a
//! variable, so they are not used.

use std::collections::BTreeMap;
use std::path::Path;

use crate::outcome::{Result, error};
use crate::settings::load::read_text;

pub(super) fn read(file: &Path) -> Result<BTreeMap<String, String>> {
    let variables = read_text(file).and_then(|text| parse(&text));
    variables.map_err(|problem| error!(InvalidArguments, "`envFile` {} {problem}", file.display()))
}

/// Parses `NAME=value` lines. An error gives only a line's number, because the line may hold a secret.
fn parse(text: &str) -> Result<BTreeMap<String, String>, String> {
    let mut variables = BTreeMap::new();
    let mut lines = text.lines().zip(1..);
    while let Some((line, number)) = lines.next() {
        // Files that have been joined may have a byte order mark at the start of any line.
        let line = line.trim_start_matches('\u{feff}').trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (name, value) = split_assignment(line).ok_or(format!("has no NAME=value at line {number}."))?;
        let value = match value.trim_start().split_at_checked(1) {
            Some((quote @ ("\"" | "'" | "`"), start)) => {
                let later_lines = lines.by_ref().map(|(line, _)| line);
                let unclosed = format!("has a quote at line {number} that is not closed.");
                let (value, rest) = quoted(quote, start, later_lines).ok_or(unclosed)?;
                // A password with a quote in it would otherwise be cut short there.
                if !matches!(rest.trim_start().chars().next(), None | Some('#')) {
                    return Err(format!("has a value at line {number} that goes on after its closing quote."));
                }
                value
            }
            _ => without_comment(value).trim().to_owned(),
        };
        variables.insert(name.to_owned(), value);
    }
    Ok(variables)
}

/// Splits a line into its name and all that follows the `=`. As in dotenv, a name may also hold dots and hyphens.
fn split_assignment(line: &str) -> Option<(&str, &str)> {
    let (start, value) = line.split_once('=')?;
    let (["export", name] | [name]) = start.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let is_name = name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '.' | '-'));
    is_name.then_some((name, value))
}

/// A comment starts only after a space or a tab, since passwords hold `#` too.
fn without_comment(value: &str) -> &str {
    let comment = value.match_indices('#').find(|(at, _)| value[..*at].ends_with([' ', '\t']));
    comment.map_or(value, |(at, _)| &value[..at])
}

/// The text up to the closing quote, and the rest of that quote's line. It may be a later one, as for a private key.
fn quoted<'a>(quote: &str, start: &'a str, later_lines: impl Iterator<Item = &'a str>) -> Option<(String, &'a str)> {
    let mut value = String::new();
    for line in std::iter::once(start).chain(later_lines) {
        let mut characters = line.chars();
        while let Some(character) = characters.next() {
            match character {
                _ if quote.starts_with(character) => return Some((value, characters.as_str())),
                '\\' if quote == "\"" => match characters.next() {
                    Some('n') => value.push('\n'),
                    Some('r') => value.push('\r'),
                    Some(escaped @ ('"' | '\\')) => value.push(escaped),
                    Some(other) => value.extend(['\\', other]),
                    None => value.push('\\'),
                },
                _ => value.push(character),
            }
        }
        value.push('\n');
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_they_were_meant() {
        let text =
            "# note\n\nexport A = two words # why\nB=pa$$word#1\nC=\"x\\n\\\"y\\\" \\d\" # z\nD='1\n\\n2'\nE=\nF=é=1";
        let expected =
            [("A", "two words"), ("B", "pa$$word#1"), ("C", "x\n\"y\" \\d"), ("D", "1\n\\n2"), ("E", ""), ("F", "é=1")];
        assert_eq!(parse(text).unwrap(), expected.map(|(name, value)| (name.into(), value.into())).into());
    }

    #[test]
    fn a_line_that_cannot_be_read_is_named_and_not_quoted() {
        assert_eq!(parse("A=1\nhunter2").unwrap_err(), "has no NAME=value at line 2.");
        assert_eq!(parse("A='hunter2\nB=1").unwrap_err(), "has a quote at line 1 that is not closed.");
    }
}
