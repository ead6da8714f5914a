//! Finds where a page starts in a stream of valid UTF-8, when that is not at the start of a line with a known number.

use std::io::{self, BufRead};

use memchr::{memchr, memchr_iter, memrchr};

use crate::tool::ToolContext;

/// The end of a text.
pub(super) struct Ending {
    pub(super) text: String,
    /// The number of the line in which `text` starts.
    pub(super) line: usize,
    /// The column at which it starts.
    pub(super) column: usize,
}

/// Passes over `wanted` lines. Returns how many newlines it has passed, and whether it has stopped within a last line.
pub(super) fn skip_lines(text: &mut dyn BufRead, wanted: usize, context: &ToolContext) -> io::Result<(usize, bool)> {
    let (mut skipped, mut is_within_line) = (0, false);
    while skipped < wanted {
        context.check().map_err(io::Error::other)?;
        let chunk = text.fill_buf()?;
        if chunk.is_empty() {
            break;
        }
        let length = memchr_iter(b'\n', chunk).nth(wanted - skipped - 1).map_or(chunk.len(), |newline| newline + 1);
        skipped += memchr_iter(b'\n', &chunk[..length]).count();
        is_within_line = chunk[length - 1] != b'\n';
        text.consume(length);
    }
    Ok((skipped, is_within_line))
}

/// Passes over `wanted` characters of a line. If no character of the line follows those, returns the line's length.
pub(super) fn skip_characters(
    text: &mut dyn BufRead,
    wanted: usize,
    context: &ToolContext,
) -> io::Result<Option<usize>> {
    let mut skipped = 0;
    loop {
        context.check().map_err(io::Error::other)?;
        let chunk = text.fill_buf()?;
        let line = &chunk[..memchr(b'\n', chunk).unwrap_or(chunk.len())];
        if line.is_empty() {
            return Ok(Some(skipped));
        }
        let found = character_starts(line).nth(wanted - skipped);
        if let Some(offset) = found {
            text.consume(offset);
            return Ok(None);
        }
        skipped += character_starts(line).count();
        let length = line.len();
        text.consume(length);
    }
}

/// Reads to the end, and keeps at least the last `bytes`.
pub(super) fn keep_end(text: &mut dyn BufRead, bytes: usize, context: &ToolContext) -> io::Result<Ending> {
    let mut kept = Vec::new();
    let (mut line, mut column) = (1, 1);
    loop {
        context.check().map_err(io::Error::other)?;
        let chunk = text.fill_buf()?;
        if chunk.is_empty() {
            return Ok(Ending { text: String::from_utf8_lossy(&kept).into_owned(), line, column });
        }
        kept.extend_from_slice(chunk);
        let length = chunk.len();
        text.consume(length);
        // Bytes are dropped only once as many again have gathered, so that each is moved about once.
        if kept.len() / 2 > bytes {
            let cut = character_starts(&kept[..=kept.len() - bytes]).next_back().unwrap_or(0);
            let dropped = &kept[..cut];
            line += memchr_iter(b'\n', dropped).count();
            column = match memrchr(b'\n', dropped) {
                Some(newline) => 1 + character_starts(&dropped[newline + 1..]).count(),
                None => column + character_starts(dropped).count(),
            };
            kept.drain(..cut);
        }
    }
}

fn character_starts(bytes: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
    let is_continuation = |byte: u8| byte & 0xc0 == 0x80;
    (0..bytes.len()).filter(move |offset| !is_continuation(bytes[*offset]))
}
