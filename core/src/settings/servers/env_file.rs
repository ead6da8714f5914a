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
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let assignment = line.strip_prefix("export ").unwrap_or(line);
        let (name, value) = assignment.split_once('=').ok_or(format!("has no NAME=value at line {number}."))?;
        let value = match value.trim_start().split_at_checked(1) {
            Some((quote @ ("\"" | "'" | "`"), start)) => {
                let later_lines = lines.by_ref().map(|(line, _)| line);
                quoted(quote, start, later_lines).ok_or(format!("has a quote at line {number} that is not closed."))?
            }
            _ => value.split(" #").next().unwrap_or_default().trim().to_owned(),
        };
        variables.insert(name.trim().to_owned(), value);
    }
    Ok(variables)
}

/// The text up to the closing quote, which may be on a later line, as a private key's is.
fn quoted<'a>(quote: &str, start: &'a str, later_lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut value = String::new();
    for line in std::iter::once(start).chain(later_lines) {
        let mut characters = line.chars();
        while let Some(character) = characters.next() {
            match character {
                _ if quote.starts_with(character) => return Some(value),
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
