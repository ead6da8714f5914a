//! Takes a range of lines from a text file and numbers them. The file is streamed, so it may have any size.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use memchr::{memchr, memchr_iter};

use crate::text::TextStream;
use crate::tool::ToolContext;
use crate::workspace::HashingReader;

/// Which lines to take, and how to number them.
pub(in crate::builtin) struct PageRequest {
    /// The number of the first line. They count from 1.
    pub(in crate::builtin) first: usize,
    pub(in crate::builtin) count: usize,
    /// The most bytes that the numbered lines may have.
    pub(in crate::builtin) budget: usize,
    /// What stands between a line's number and its text.
    pub(in crate::builtin) separator: &'static str,
}

/// As many lines as fit the budget once they are numbered, and at least a part of one.
#[derive(Default)]
pub(in crate::builtin) struct Page {
    pub(in crate::builtin) plain: String,
    pub(in crate::builtin) numbered: String,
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
        content: impl Read,
        wanted: &PageRequest,
        context: &ToolContext,
    ) -> io::Result<Option<Self>> {
        let mut content = HashingReader::new(content);
        let Some(mut stream) = TextStream::open(&mut content)? else { return Ok(None) };
        let (bytes, total) = take_lines(&mut stream, wanted, context)?;
        let encoding = stream.format().name().to_string();
        drop(stream);
        let hash = content.finish()?;
        // The strict check is much faster than the lossy conversion, and nearly always passes.
        let text = match str::from_utf8(&bytes) {
            Ok(text) => Cow::from(text),
            Err(_) => String::from_utf8_lossy(&bytes),
        };
        Ok(Some(Self { total, encoding, hash, ..Self::number_lines(&text, wanted) }))
    }

    fn number_lines(text: &str, wanted: &PageRequest) -> Self {
        let PageRequest { first, budget, separator, .. } = *wanted;
        let size = text.len().min(budget);
        let mut page = Self { numbered: String::with_capacity(size + size / 8), ..Self::default() };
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
fn take_lines(text: &mut impl BufRead, wanted: &PageRequest, context: &ToolContext) -> io::Result<(Vec<u8>, usize)> {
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
