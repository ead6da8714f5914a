//! Takes a range of lines from a text file and numbers them. The file is streamed, so it may have any size.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use memchr::{memchr, memchr_iter};

use super::seek::{Ending, keep_end, skip_characters, skip_lines};
use crate::text::{Format, TextStream};
use crate::tool::ToolContext;
use crate::workspace::HashingReader;

/// Which lines to take, and how to number them.
#[derive(Clone, Copy)]
pub(in crate::builtin) struct PageRequest {
    /// The number of the first line. They count from 1.
    pub(in crate::builtin) first: usize,
    pub(in crate::builtin) count: usize,
    /// The most bytes that the numbered lines may have.
    pub(in crate::builtin) budget: usize,
    /// What stands between a line's number and its text.
    pub(in crate::builtin) separator: &'static str,
}

/// Where a page starts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    /// At this character of the first line that is asked for. Characters count from 1.
    Column(usize),
    /// So that it ends with the file.
    FromEnd,
}

/// As many lines as fit the budget once they are numbered, and at least a part of one.
#[derive(Default)]
pub(in crate::builtin) struct Page {
    pub(in crate::builtin) plain: String,
    pub(in crate::builtin) numbered: String,
    /// The number of the page's first line.
    pub(super) first: usize,
    /// The column at which the page starts in that line.
    pub(super) column: usize,
    /// The length of that line, if it ends before the column. The page is then empty.
    pub(super) short_line_length: Option<usize>,
    /// The number of lines on this page.
    pub(in crate::builtin) lines: usize,
    /// Whether the page's only line was too long, and is cut short.
    pub(in crate::builtin) is_cut: bool,
    /// The number of lines in the whole file.
    pub(in crate::builtin) total: usize,
    pub(in crate::builtin) encoding: String,
    /// The hash of the whole file.
    pub(super) hash: String,
}

impl Page {
    /// Reads all of `content`, and keeps the wanted lines. Returns `None` if it is not text.
    pub(in crate::builtin) fn read(
        mut content: impl Read,
        wanted: &PageRequest,
        context: &ToolContext,
    ) -> io::Result<Option<Self>> {
        Self::read_from(&mut content, wanted, Start::Column(1), None, context)
    }

    /// Like [`Self::read`], but from any `start`, and in the encoding of `format` if that is given.
    pub(super) fn read_from(
        content: &mut dyn Read,
        wanted: &PageRequest,
        start: Start,
        format: Option<Format>,
        context: &ToolContext,
    ) -> io::Result<Option<Self>> {
        let mut content = HashingReader::new(content);
        let counts_characters = start != Start::Column(1);
        let Some(mut stream) = TextStream::open_as(&mut content, format, counts_characters)? else { return Ok(None) };
        let page = match start {
            Start::Column(1) => Self::from_line(&mut stream, wanted, wanted.first, context)?,
            Start::Column(column) => Self::from_column(&mut stream, wanted, column, context)?,
            Start::FromEnd => Self::from_end(keep_end(&mut stream, wanted.budget, context)?, wanted),
        };
        let encoding = stream.format().name();
        drop(stream);
        Ok(Some(Self { encoding, hash: content.finish()?, ..page }))
    }

    /// The number of the page's last line.
    pub(super) fn last(&self) -> usize {
        self.first.saturating_sub(1) + self.lines
    }

    /// The column at which the page's line goes on, if it is cut.
    pub(super) fn next_column(&self) -> Option<usize> {
        self.is_cut.then(|| self.column + self.plain.chars().count())
    }

    /// Takes the page that starts at `line` of what is left of `text`. Its `total` counts only what was left.
    fn from_line(text: &mut dyn BufRead, wanted: &PageRequest, line: usize, context: &ToolContext) -> io::Result<Self> {
        let (bytes, total) = take_lines(text, &PageRequest { first: line, ..*wanted }, context)?;
        // The strict check is much faster than the lossy conversion, and nearly always passes.
        let text = match str::from_utf8(&bytes) {
            Ok(text) => Cow::from(text),
            Err(_) => String::from_utf8_lossy(&bytes),
        };
        Ok(Self { total, ..Self::number_lines(&text, wanted) })
    }

    fn from_column(
        text: &mut dyn BufRead,
        wanted: &PageRequest,
        column: usize,
        context: &ToolContext,
    ) -> io::Result<Self> {
        let (lines_before, is_within_line) = skip_lines(text, wanted.first - 1, context)?;
        let short_line_length = skip_characters(text, column - 1, context)?;
        let count = if short_line_length.is_some() { 0 } else { wanted.count };
        let page = Self::from_line(text, &PageRequest { count, ..*wanted }, 1, context)?;
        // A last line with no newline still counts, even if all of it was passed over.
        let has_started_line = is_within_line || short_line_length.is_some_and(|length| length > 0);
        let total = lines_before + page.total.max(has_started_line.into());
        Ok(Self { total, column, short_line_length, ..page })
    }

    /// Takes as many of the last lines as are wanted and fit, or else the end of the last line.
    fn from_end(ending: Ending, wanted: &PageRequest) -> Self {
        let text = &ending.text;
        let total = ending.line - 1 + text.split_inclusive('\n').count();
        let prefix_bytes = total.to_string().len() + wanted.separator.len();
        let (mut start, mut lines) = (text.len(), 0);
        for line in text.split_inclusive('\n').rev().take(wanted.count) {
            let size = text.len() - start + line.len() + (lines + 1) * prefix_bytes;
            if size > wanted.budget {
                break;
            }
            start -= line.len();
            lines += 1;
        }
        let mut column = 1;
        if lines == 0 && total > 0 {
            start = text.ceil_char_boundary(text.len() - wanted.budget.saturating_sub(prefix_bytes));
            lines = 1;
            column = match text[..start].rsplit_once('\n') {
                Some((_, left_out)) => 1 + left_out.chars().count(),
                None => ending.column + text[..start].chars().count(),
            };
        }
        let page = Self::number_lines(&text[start..], &PageRequest { first: total + 1 - lines, ..*wanted });
        Self { total, column, ..page }
    }

    fn number_lines(text: &str, wanted: &PageRequest) -> Self {
        let PageRequest { first, budget, separator, .. } = *wanted;
        let size = text.len().min(budget);
        let mut page = Self { numbered: String::with_capacity(size + size / 8), first, column: 1, ..Self::default() };
        let mut taken = 0;
        while taken < text.len() {
            let rest = &text[taken..];
            let line = match memchr(b'\n', rest.as_bytes()) {
                Some(newline) => &rest[..=newline],
                None => rest,
            };
            let mut digits = itoa::Buffer::new();
            let number = digits.format(first + page.lines);
            let room = budget.saturating_sub(page.numbered.len() + number.len() + separator.len());
            if line.len() > room && page.lines > 0 {
                break;
            }
            page.is_cut = line.trim_end_matches('\n').len() > room;
            let line = &line[..line.floor_char_boundary(room)];
            page.numbered.extend([number, separator, line]);
            page.lines += 1;
            taken += line.len();
            if !line.ends_with('\n') {
                break;
            }
        }
        page.plain = text[..taken].into();
        page
    }
}

/// Returns the bytes of the wanted lines, up to a little past the budget, and the number of lines in the file.
fn take_lines(text: &mut dyn BufRead, wanted: &PageRequest, context: &ToolContext) -> io::Result<(Vec<u8>, usize)> {
    // Lines count from 0 here, so a line's index is the number of newlines before it.
    let first = wanted.first - 1;
    let end = first.saturating_add(wanted.count);
    let mut taken = Vec::new();
    let mut newlines_before = 0;
    let mut ends_within_line = false;
    loop {
        context.check().map_err(io::Error::other)?;
        let chunk = text.fill_buf()?;
        let Some(last_byte) = chunk.last() else { return Ok((taken, newlines_before + usize::from(ends_within_line))) };
        ends_within_line = *last_byte != b'\n';
        let newlines_after = newlines_before + memchr_iter(b'\n', chunk).count();
        if newlines_after >= first && newlines_before < end && taken.len() <= wanted.budget {
            let start_of = |line: usize| {
                if line <= newlines_before {
                    return 0;
                }
                if line > newlines_after {
                    return chunk.len();
                }
                memchr_iter(b'\n', chunk).nth(line - newlines_before - 1).map_or(chunk.len(), |newline| newline + 1)
            };
            taken.extend_from_slice(&chunk[start_of(first)..start_of(end)]);
        }
        newlines_before = newlines_after;
        let length = chunk.len();
        text.consume(length);
    }
}
