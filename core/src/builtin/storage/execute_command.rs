//! `execute_command`: a command line, split into words or handed to a shell.

use std::sync::Arc;

use serde_json::{Value, json};

use super::location::given;
use super::{Storage, command};
use crate::builtin::shell::CommandSpec;
use crate::outcome::{Result, error};
use crate::tool::{Tool, ToolSpec};

pub(super) fn tool(storage: &Arc<Storage>) -> Tool {
    let wrapper = "none (the default) splits the command into words. bash allows pipes, redirects and variables.";
    let properties = json!({"command": {"type": "string"}, "wrapper": {"type": "string", "description": wrapper}});
    let description =
        "Run a command in a location, with no input, and wait for its end. To read a file, use `file_load`.";
    let spec = ToolSpec::new("execute_command", description, command::schema(storage, "command", properties));
    command::tool(storage, spec, parse)
}

fn parse(arguments: &Value) -> Result<CommandSpec> {
    let line = arguments["command"].as_str().unwrap_or_default();
    let blank = || error!(InvalidArguments, "`command` is blank. Give a program and its arguments.");
    if line.trim().is_empty() {
        return Err(blank());
    }
    if let Some(shell) = given(arguments, "wrapper") {
        return command::script("wrapper", shell, line);
    }
    let mut words = split(line.trim())?.into_iter();
    let name = words.next().ok_or_else(blank)?;
    CommandSpec::Program { name, arguments: words.collect() }.checked()
}

/// Splits `line` into words. It refuses operators outside quotes, since passing `>` or `&&` to the program would not do
/// what was meant.
fn split(line: &str) -> Result<Vec<String>> {
    let mut escaped = String::new();
    let mut quote = None;
    let mut after_backslash = false;
    for (at, c) in line.char_indices() {
        let next = line[at + c.len_utf8()..].chars().next();
        let is_operator = match c {
            _ if std::mem::take(&mut after_backslash) => false,
            '\\' if quote != Some('\'') => {
                after_backslash = true;
                false
            }
            '\'' | '"' if quote.is_none_or(|open| open == c) => {
                quote = quote.xor(Some(c));
                false
            }
            _ if quote.is_some() => false,
            '|' | ';' | '<' | '>' | '`' | '\n' => true,
            // In the middle of a word it is more likely part of a URL.
            '&' => next.is_none_or(|next| next == '&' || next.is_whitespace()),
            '$' => next == Some('('),
            // `shlex` would take it for the start of a comment, so it is escaped.
            '#' => {
                escaped.push('\\');
                false
            }
            _ => false,
        };
        if is_operator {
            return Err(error!(
                InvalidArguments,
                "`command` holds {c:?}, which only a shell understands. Set `wrapper` to bash, or put it in quotes."
            ));
        }
        escaped.push(c);
    }
    shlex::split(&escaped).ok_or_else(|| {
        error!(
            InvalidArguments,
            "`command` has a quote that is not closed, or ends in a backslash. Quote it as for a shell."
        )
    })
}
