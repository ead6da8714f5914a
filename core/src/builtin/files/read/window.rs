//! Which lines a call asks for, and what it is told about the page that it gets. Text, notebooks and PDFs share this.

use std::io::Read;

use serde_json::{Value, json};

use super::Arguments;
use super::page::{Page, PageRequest, Start};
use crate::outcome::{Result, ToolError, error};
use crate::text::{Format, count};
use crate::tool::ToolContext;
use crate::workspace::failure;

const DEFAULT_LINES: usize = 2000;

#[derive(Clone, Copy)]
pub(super) struct Window {
    pub(super) lines: PageRequest,
    pub(super) start: Start,
}

impl Window {
    pub(super) fn new(arguments: &Arguments, budget: usize) -> Result<Self> {
        let Arguments { offset, column, limit, tail, .. } = *arguments;
        // Models that fill in every field send 0 for no `tail`.
        let (start, count) = match tail.filter(|tail| *tail > 0) {
            None => (Start::Column(column.unwrap_or(1)), limit.unwrap_or(DEFAULT_LINES)),
            Some(tail) if offset.is_none() && column.is_none() && limit.is_none_or(|limit| limit >= tail) => {
                (Start::FromEnd, tail)
            }
            Some(_) => {
                return Err(error!(
                    InvalidArguments,
                    "`tail` counts from the end, and `offset`, `column` and `limit` from the start. \
                     Give `tail` alone, or leave it out."
                ));
            }
        };
        Ok(Self { lines: PageRequest { first: offset.unwrap_or(1), count, budget, separator: "\t" }, start })
    }

    /// Takes the page from a file's content. Returns `None` if that is not text.
    pub(super) fn read(
        &self,
        content: &mut dyn Read,
        format: Option<Format>,
        shown: &str,
        context: &ToolContext,
    ) -> Result<Option<Page>> {
        Page::read_from(content, &self.lines, self.start, format, context).map_err(|error| failure(&error, shown))
    }

    /// Takes the page from text that was made from a file, and that holds no NUL.
    pub(super) fn read_text(&self, text: &str, shown: &str, context: &ToolContext) -> Result<Page> {
        Ok(self.read(&mut text.as_bytes(), Some(Format::UTF_8), shown, context)?.unwrap_or_default())
    }

    /// Says what was left out before `page`, if it is a tail that did not fit.
    pub(super) fn tail_note(&self, page: &Page) -> Option<String> {
        let Page { first, column, lines, total, .. } = *page;
        if self.start != Start::FromEnd {
            return None;
        }
        if column > 1 {
            return Some(format!(
                "Only the end of line {first} fits, from column {column}. Offset {first} gives its start."
            ));
        }
        if lines < self.lines.count.min(total) {
            return Some(format!("Only lines {first}-{total} fit. Give `offset` for earlier ones."));
        }
        None
    }

    /// Says what `page` leaves out, and how to go on.
    pub(super) fn notes(&self, page: &Page) -> Vec<String> {
        let (end, total) = (page.last(), page.total);
        let mut notes = Vec::from_iter(self.tail_note(page));
        if let Some(column) = page.next_column() {
            let or_skip =
                if end < total { format!(", or skip the rest with offset {}", end + 1) } else { String::new() };
            notes.push(format!(
                "Line {end} of {total} is cut. Continue with offset {end} and column {column}{or_skip}."
            ));
        } else if end < total {
            notes.push(format!("Lines {}-{end} of {total}. Continue with offset {}.", page.first, end + 1));
        }
        notes
    }
}

/// The error for a page that starts past the end of `what`, or past the end of its line.
pub(super) fn past_the_end(page: &Page, what: &str) -> Option<ToolError> {
    let Page { first, total, .. } = *page;
    if first > total.max(1) {
        let lines = count(total, "line");
        return Some(error!(
            InvalidArguments,
            "`offset` is past the end of {what}, which has {lines}. Give a smaller one, or `tail` for the last lines."
        ));
    }
    let characters = count(page.short_line_length?, "character");
    Some(error!(
        InvalidArguments,
        "`column` is past the end of line {first} of {what}, which has {characters}. \
         Give a smaller one, or go on to the next line."
    ))
}

/// The fields of a value that say where `page` lies.
pub(super) fn position(page: &Page) -> Value {
    let has_more = page.last() < page.total || page.is_cut;
    let mut value =
        json!({"start_line": page.first, "end_line": page.last(), "total_lines": page.total, "has_more": has_more});
    if page.column > 1 {
        value["start_column"] = page.column.into();
    }
    if let Some(column) = page.next_column() {
        value["next_column"] = column.into();
    }
    value
}
