//! Searches one file with a pattern that may span lines.
//!
//! ripgrep's searcher reports neighbouring matches as one, which would spoil counts and paging. So the matches are
//! taken from the matcher itself, over the whole text.

use std::io::{self, Read};
use std::ops::Range;

use grep_matcher::{Match, Matcher};
use grep_regex::RegexMatcher;
use memchr::{memchr, memchr_iter, memrchr};

use super::scan::{FileMatches, KeptMatch, MatchLimits, SHOWN_BYTES, excerpt};
use crate::tool::ToolContext;

/// Each thread of a search holds one file's text in memory.
pub(super) const MAX_TEXT_BYTES: usize = 32 * 1024 * 1024;
/// How many bytes of one match are shown, where the output limit allows.
const SHOWN_MATCH_BYTES: usize = 8000;

/// The whole lines that a match touches. Matches that start on the same line count as one, as they do within a line.
struct Span {
    first_line: u64,
    /// The bytes of the lines, without the last one's newline.
    bytes: Range<usize>,
    /// The offset at which the match starts.
    focus: usize,
}

pub(super) fn scan(
    source: impl Read,
    matcher: &RegexMatcher,
    context_lines: usize,
    limits: MatchLimits,
    context: &ToolContext,
) -> io::Result<FileMatches> {
    let mut text = Vec::new();
    source.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut text)?;
    if text.len() > MAX_TEXT_BYTES {
        return Ok(FileMatches { is_too_large: true, ..FileMatches::default() });
    }
    let mut collector = Collector {
        text: &text,
        context_lines,
        limits,
        kept_bytes: 0,
        counted: (0, 1),
        current: None,
        matches: FileMatches::default(),
    };
    matcher.find_iter(&text, |found| !context.is_cancelled() && collector.add_match(found))?;
    context.check().map_err(io::Error::other)?;
    collector.finish_span();
    Ok(collector.matches)
}

struct Collector<'a> {
    text: &'a [u8],
    context_lines: usize,
    limits: MatchLimits,
    kept_bytes: usize,
    /// The offset up to which lines have been counted, and the number of the line there.
    counted: (usize, u64),
    /// The latest span, which a further match on its first line may still lengthen.
    current: Option<Span>,
    matches: FileMatches,
}

impl Collector<'_> {
    /// Takes the next match, and returns whether the search must go on.
    fn add_match(&mut self, found: Match) -> bool {
        let text = self.text;
        // What follows the last newline is no line, though an empty match can lie there.
        if found.start() == text.len() && text.last().is_none_or(|last| *last == b'\n') {
            return false;
        }
        let last_byte = found.end().saturating_sub(1).max(found.start());
        let (offset, line) = self.counted;
        let first_line = line + memchr_iter(b'\n', &text[offset..found.start()]).count() as u64;
        self.counted = (found.start(), first_line);
        if let Some(span) = &mut self.current
            && span.first_line == first_line
        {
            if last_byte > span.bytes.end {
                span.bytes.end = line_end(text, last_byte);
            }
            return true;
        }
        self.finish_span();
        let bytes = line_start(text, found.start())..line_end(text, last_byte);
        self.current = Some(Span { first_line, bytes, focus: found.start() });
        self.matches.count < self.limits.max_count
    }

    /// Counts the current span, and keeps its text if that is wanted.
    fn finish_span(&mut self) {
        let Some(span) = self.current.take() else { return };
        if self.matches.count == self.limits.max_count {
            return;
        }
        self.matches.count += 1;
        if self.matches.count > self.limits.skip && self.kept_bytes < self.limits.text_bytes {
            self.keep(&span);
        }
    }

    fn keep(&mut self, span: &Span) {
        let text = self.text;
        let Span { first_line: first, ref bytes, focus } = *span;
        let last = first + memchr_iter(b'\n', &text[bytes.clone()]).count() as u64;

        let max_kept_bytes = self.kept_bytes + SHOWN_MATCH_BYTES.min(self.limits.text_bytes / 4);
        let mut last_shown = first;
        for (number, line) in (first..).zip(text[bytes.clone()].split(|byte| *byte == b'\n')) {
            if number > first && self.kept_bytes >= max_kept_bytes {
                break;
            }
            self.keep_line(number, line, if number == first { focus - bytes.start } else { 0 });
            last_shown = number;
        }
        self.matches.kept.push(KeptMatch { first, last_shown, last });

        let before = text[..bytes.start].rsplit(|byte| *byte == b'\n').skip(1);
        let after = text[bytes.end..].split_inclusive(|byte| *byte == b'\n').skip(1);
        let before = (1..first).rev().zip(before).take(self.context_lines);
        let after = (last + 1..).zip(after).take(self.context_lines);
        for (number, line) in before.chain(after) {
            if !self.matches.lines.contains_key(&number) {
                self.keep_line(number, line.strip_suffix(b"\n").unwrap_or(line), 0);
            }
        }
    }

    fn keep_line(&mut self, number: u64, line: &[u8], focus: usize) {
        let shown = excerpt(line, focus, SHOWN_BYTES.min(self.limits.text_bytes / 2));
        self.kept_bytes += shown.len() + 1;
        self.matches.lines.insert(number, shown);
    }
}

fn line_start(text: &[u8], offset: usize) -> usize {
    memrchr(b'\n', &text[..offset]).map_or(0, |newline| newline + 1)
}

fn line_end(text: &[u8], offset: usize) -> usize {
    memchr(b'\n', &text[offset..]).map_or(text.len(), |newline| offset + newline)
}
