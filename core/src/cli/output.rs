//! Prints the command's output, tables and failures, and defines its exit codes.

use std::io::{self, IsTerminal, Write};

use serde_json::Value;

use crate::os::terminal_columns;
use crate::outcome::{SetupError, ToolError};

pub(super) const TOOL_FAILED: u8 = 1;
pub(super) const BAD_USAGE: u8 = 2;
pub(super) const NOT_REACHED: u8 = 3;

/// The width of a table when the terminal's is unknown.
const DEFAULT_WIDTH: usize = 160;
const MIN_LAST_COLUMN_WIDTH: usize = 10;
/// No cell is padded beyond this, since `format!` panics on a very large width.
const MAX_PADDING: usize = 1000;
const COLUMN_GAP: &str = "  ";

/// An exit code, and the message for standard error.
pub(super) struct Failure {
    pub(super) code: u8,
    pub(super) message: String,
}

impl Failure {
    pub(super) fn new(code: u8, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }

    pub(super) fn usage(message: impl ToString) -> Self {
        Self::new(BAD_USAGE, message)
    }

    pub(super) fn report(self) -> u8 {
        note(&self.message);
        self.code
    }
}

impl From<SetupError> for Failure {
    fn from(error: SetupError) -> Self {
        Self::usage(error.0)
    }
}

impl From<ToolError> for Failure {
    fn from(error: ToolError) -> Self {
        Self::usage(error)
    }
}

/// Prints a line to standard error.
pub(super) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "toolhaft: {text}");
}

/// Prints text to standard output, and returns the exit code 0.
///
/// A broken pipe is no failure, because it comes from a reader that has seen enough, such as `head`.
pub(super) fn print(text: &str) -> Result<u8, Failure> {
    let text = text.strip_suffix('\n').unwrap_or(text);
    let mut output = io::stdout().lock();
    match writeln!(output, "{text}").and_then(|()| output.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(TOOL_FAILED, format!("cannot write the output: {error}")))
        }
        _ => Ok(0),
    }
}

/// Formats a table of tools, from their definitions in MCP's format.
pub(super) fn tool_table(definitions: &[Value]) -> String {
    table(["TOOL", "EFFECT", "DESCRIPTION"], definitions.iter().map(tool_row).collect())
}

fn tool_row(definition: &Value) -> [String; 3] {
    let name = definition["name"].as_str().unwrap_or_default();
    let effect = match definition["annotations"]["readOnlyHint"].as_bool() {
        Some(true) => "reads",
        Some(false) => "writes",
        None => "-",
    };
    let description = definition["description"].as_str().unwrap_or_default();
    let first_line = description.trim_start().lines().next().unwrap_or_default();
    let first_sentence = first_line.split_inclusive(". ").next().unwrap_or_default();
    [name, effect, first_sentence.trim_end()].map(String::from)
}

/// Formats a table. It has a heading only in a terminal, and its last column is cut so that no line wraps.
pub(super) fn table<const N: usize>(heading: [&str; N], mut rows: Vec<[String; N]>) -> String {
    if io::stdout().is_terminal() {
        rows.insert(0, heading.map(String::from));
    }
    let mut widths = [0; N];
    for row in &mut rows {
        for (cell, width) in row.iter_mut().zip(&mut widths) {
            // The text may come from a server, which must not be able to send escape sequences to the terminal.
            *cell = cell.replace(char::is_control, " ");
            *width = cell.chars().count().max(*width);
        }
    }
    let last_column_start: usize = widths[..N - 1].iter().map(|width| width + COLUMN_GAP.len()).sum();
    let max_width = terminal_columns().unwrap_or(DEFAULT_WIDTH).max(last_column_start + MIN_LAST_COLUMN_WIDTH);

    let mut table = String::new();
    for row in &rows {
        let pad = |(cell, width): (&String, usize)| format!("{cell:width$}", width = width.min(MAX_PADDING));
        let cells: Vec<_> = row.iter().zip(widths).map(pad).collect();
        table += &shorten(cells.join(COLUMN_GAP).trim_end(), max_width);
        table.push('\n');
    }
    table
}

fn shorten(line: &str, max_characters: usize) -> String {
    if line.chars().count() <= max_characters {
        return line.into();
    }
    line.chars().take(max_characters - 1).chain(['…']).collect()
}
