//! Splits text into lines that remember their own endings.

use std::borrow::Cow;

use memchr::{memchr, memchr2};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Line<'a> {
    pub(super) body: &'a str,
    /// This is empty for a last line with no newline.
    pub(super) ending: &'a str,
}

/// The lines of `text`, which end in LF or CRLF. With `cr_lines`, a lone CR ends a line too.
pub(super) fn lines(mut text: &str, cr_lines: bool) -> impl Iterator<Item = Line<'_>> {
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let bytes = text.as_bytes();
        let found = if cr_lines { memchr2(b'\n', b'\r', bytes) } else { memchr(b'\n', bytes) };
        let (body_end, end) = match found {
            None => (text.len(), text.len()),
            Some(at) if bytes[at..].starts_with(b"\r\n") => (at, at + 2),
            Some(at) if bytes[..at].ends_with(b"\r") => (at - 1, at + 1),
            Some(at) => (at, at + 1),
        };
        let line = Line { body: &text[..body_end], ending: &text[body_end..end] };
        text = &text[end..];
        Some(line)
    })
}

/// Like [`lines`], but splits as `str::split` does: the last line never has an ending, and may be empty.
pub(super) fn split_lines(text: &str, cr_lines: bool) -> Vec<Line<'_>> {
    let mut all: Vec<_> = lines(text, cr_lines).collect();
    if all.last().is_none_or(|last| !last.ending.is_empty()) {
        all.push(Line { body: "", ending: "" });
    }
    all
}

/// A text with its line endings changed to LF, which can map its offsets back to the original.
pub(super) struct LfText<'a> {
    pub(super) text: Cow<'a, str>,
    /// The offsets in `text` of each LF that was a CRLF.
    shortened: Vec<usize>,
}

impl<'a> LfText<'a> {
    pub(super) fn new(original: &'a str, cr_lines: bool) -> Self {
        let mut shortened = Vec::new();
        if memchr(b'\r', original.as_bytes()).is_none() {
            return Self { text: original.into(), shortened };
        }
        let mut text = String::with_capacity(original.len());
        for line in lines(original, cr_lines) {
            text.push_str(line.body);
            if line.ending.len() == 2 {
                shortened.push(text.len());
            }
            if !line.ending.is_empty() {
                text.push('\n');
            }
        }
        Self { text: text.into(), shortened }
    }

    pub(super) fn original_offset(&self, offset: usize) -> usize {
        offset + self.shortened.partition_point(|at| *at < offset)
    }
}
