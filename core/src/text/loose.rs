//! Finds an edit's old text in a file when the two differ in indentation, trailing space, typographic punctuation or
//! the Unicode form.
//!
//! Both texts are folded line by line, an exact search runs on the folded texts, and each hit is mapped back to a range
//! of the original. For example, `if ok:\n  say('hi')` is found in `\tif ok: \n\t\tsay(‘hi’)`, because both fold to
//! `if ok:\nsay('hi')`.

use std::ops::Range;

use memchr::memmem::Finder;

use super::fold::{clusters, fold, fold_cluster};

/// The first `limit` loose matches of `needle` in `text`. Both have LF line ends.
pub(super) fn find(text: &str, needle: &str, limit: usize) -> Vec<Range<usize>> {
    if needle.trim().is_empty() {
        return Vec::new();
    }
    let file = Folded::new(text);
    let wanted = Folded::new(needle).text;
    let first_line = needle.split('\n').next().unwrap_or_default();
    let last_line = needle.rsplit('\n').next().unwrap_or_default();
    let original_span =
        |at: usize| Some(file.match_start(at, first_line)?..file.match_end(at + wanted.len(), last_line)?);
    overlapping_starts(&file.text, &wanted).filter_map(original_span).take(limit).collect()
}

/// Every offset at which `needle` starts, even inside another occurrence: `aa` is in `aaa` twice.
pub(super) fn overlapping_starts<'a>(text: &'a str, needle: &'a str) -> impl Iterator<Item = usize> {
    let finder = Finder::new(needle);
    let mut from = 0;
    std::iter::from_fn(move || {
        let at = from + finder.find(text.as_bytes().get(from..)?)?;
        from = at + 1;
        Some(at)
    })
}

/// A folded text that can map its offsets back to the original.
struct Folded<'a> {
    original: &'a str,
    text: String,
    /// Each line's start in `text`, and its range in `original`.
    lines: Vec<(usize, Range<usize>)>,
}

impl<'a> Folded<'a> {
    fn new(original: &'a str) -> Self {
        let mut text = String::with_capacity(original.len());
        let mut lines = Vec::new();
        let mut line_start = 0;
        for line in original.split('\n') {
            lines.push((text.len(), line_start..line_start + line.len()));
            text.push_str(&fold(line));
            text.push('\n');
            line_start += line.len() + 1;
        }
        text.pop();
        Self { original, text, lines }
    }

    /// Where a hit at `offset` starts in the original, for a needle that starts with `first_line`.
    ///
    /// Folding took the space off the needle's start. If it had any, the match covers the file's space there, and a hit
    /// in the middle of a word is no match.
    fn match_start(&self, offset: usize, first_line: &str) -> Option<usize> {
        let (start, line) = self.original_offset(offset)?;
        if first_line.is_empty() {
            return Some(line.end);
        }
        if !first_line.starts_with(char::is_whitespace) {
            return Some(start);
        }
        let before = &self.original[line.start..start];
        if !before.is_empty() && !before.ends_with(char::is_whitespace) {
            return None;
        }
        Some(line.start + before.trim_end().len())
    }

    /// The mirror image of [`Self::match_start`], for a hit that ends at `offset`.
    fn match_end(&self, offset: usize, last_line: &str) -> Option<usize> {
        let (end, line) = self.original_offset(offset)?;
        if last_line.is_empty() {
            return Some(line.start);
        }
        if !last_line.ends_with(char::is_whitespace) {
            return Some(end);
        }
        let after = &self.original[end..line.end];
        if !last_line.trim().is_empty() && !after.is_empty() && !after.starts_with(char::is_whitespace) {
            return None;
        }
        Some(line.end - after.trim_start().len())
    }

    /// The offset in the original that corresponds to `offset`, and the range of its line. There is none between a
    /// letter and its accent.
    fn original_offset(&self, offset: usize) -> Option<(usize, Range<usize>)> {
        let index = self.lines.partition_point(|(start, _)| *start <= offset) - 1;
        let (mut folded_at, line) = self.lines[index].clone();
        let content = self.original[line.clone()].trim_start();
        let mut original_at = line.end - content.len();
        for cluster in clusters(content) {
            if folded_at >= offset {
                break;
            }
            folded_at += fold_cluster(cluster).map(char::len_utf8).sum::<usize>();
            original_at += cluster.len();
        }
        if folded_at == offset { Some((original_at, line)) } else { None }
    }
}
