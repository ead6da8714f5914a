//! Searches one file, with ripgrep's searcher over the same decoding as `read`.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};

use crate::outcome::{Result, error};
use crate::text::{TextStream, clip};
use crate::tool::ToolContext;

const MAX_PATTERN_BYTES: usize = 64 * 1024;
const MAX_COMPILED_BYTES: usize = 32 * 1024 * 1024;
/// A file with a longer line is reported as not searched.
const MAX_LINE_BYTES: usize = 256 * 1024 * 1024;
/// How much of a line is shown, where the output limit allows.
const SHOWN_BYTES: usize = 400;

pub(super) fn matcher(pattern: &str, literal: bool, ignore_case: bool) -> Result<RegexMatcher> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(error!(TooLarge, "`pattern` may have at most {MAX_PATTERN_BYTES} bytes."));
    }
    let mut builder = RegexMatcherBuilder::new();
    builder.fixed_strings(literal).case_insensitive(ignore_case).multi_line(true).line_terminator(Some(b'\n'));
    builder.size_limit(MAX_COMPILED_BYTES).dfa_size_limit(MAX_COMPILED_BYTES).build(pattern).map_err(|error| {
        // The lines before the last quote the pattern.
        let whole = error.to_string();
        let cause = whole.lines().last().unwrap_or_default().trim_start_matches("error: ");
        match error.kind() {
            grep_regex::ErrorKind::NotAllowed(_) => {
                error!(InvalidArguments, "`pattern` is matched within one line, so it cannot hold a newline.")
            }
            _ if cause.contains("size limit") => error!(
                TooLarge,
                "`pattern` needs more than {MAX_COMPILED_BYTES} bytes once compiled. Use smaller repeats."
            ),
            _ => error!(
                InvalidArguments,
                "`pattern` is not a valid regular expression: {}. Escape it, or set `literal`.",
                clip(cause, 200)
            ),
        }
    })
}

#[derive(Default)]
pub(super) struct Found {
    /// The file is not text, so it was not searched.
    pub(super) is_binary: bool,
    /// How many lines matched, up to the `most` that was asked for.
    pub(super) count: usize,
    /// The numbers of the matching lines that were kept.
    pub(super) kept: Vec<u64>,
    /// Those lines and their context.
    pub(super) lines: BTreeMap<u64, String>,
}

/// Which of a file's matches are wanted.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) skip: usize,
    pub(super) most: usize,
    /// Matches are kept until their text passes this, and only counted after that.
    pub(super) bytes: usize,
}

pub(super) struct Scanner<'a> {
    matcher: RegexMatcher,
    searcher: Searcher,
    around: usize,
    context: &'a ToolContext,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(matcher: RegexMatcher, around: usize, context: &'a ToolContext) -> Self {
        let mut builder = SearcherBuilder::new();
        builder.before_context(around).after_context(around).bom_sniffing(false).heap_limit(Some(MAX_LINE_BYTES));
        Self { matcher, searcher: builder.build(), around, context }
    }

    pub(super) fn scan(&mut self, file: impl Read, wanted: Wanted) -> io::Result<Found> {
        let mut sink = Collector {
            matcher: &self.matcher,
            around: self.around,
            width: SHOWN_BYTES.min(wanted.bytes / 2),
            wanted,
            recent: VecDeque::new(),
            found: Found::default(),
        };
        let Some(text) = TextStream::open(file)? else { return Ok(Found { is_binary: true, ..sink.found }) };
        match text.whole() {
            Some(text) => self.searcher.search_slice(&self.matcher, text, &mut sink)?,
            None => self.searcher.search_reader(&self.matcher, Interruptible(text, self.context), &mut sink)?,
        }
        Ok(sink.found)
    }
}

struct Interruptible<'a, R>(R, &'a ToolContext);

impl<R: Read> Read for Interruptible<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.1.check().map_err(io::Error::other)?;
        self.0.read(into)
    }
}

struct Collector<'a> {
    matcher: &'a RegexMatcher,
    around: usize,
    width: usize,
    wanted: Wanted,
    /// Lines that become context if a match that is kept follows them.
    recent: VecDeque<(u64, String)>,
    found: Found,
}

impl Collector<'_> {
    /// Whether the search must go on.
    fn line(&mut self, number: u64, bytes: &[u8], is_match: bool) -> bool {
        let (found, wanted) = (&mut self.found, &mut self.wanted);
        let is_counted = is_match && found.count < wanted.most;
        found.count += usize::from(is_counted);
        let is_kept = is_counted && found.count > wanted.skip && wanted.bytes > 0;
        let context_end = found.kept.last().map_or(0, |last| last + self.around as u64);
        if is_kept || number <= context_end || (self.around > 0 && wanted.bytes > 0) {
            let focus = is_match.then(|| self.matcher.find(bytes).ok().flatten()).flatten();
            let line = bytes.strip_suffix(b"\n").unwrap_or(bytes);
            self.recent.push_back((number, excerpt(line, focus.map_or(0, |focus| focus.start()), self.width)));
        }
        if is_kept || number <= context_end {
            let size: usize = self.recent.iter().map(|(_, text)| text.len() + 1).sum();
            wanted.bytes = wanted.bytes.saturating_sub(size);
            found.lines.extend(self.recent.drain(..));
            found.kept.extend(is_kept.then_some(number));
        } else if self.recent.len() > self.around {
            self.recent.pop_front();
        }
        found.count < wanted.most || found.kept.last().is_some_and(|last| number < last + self.around as u64)
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        Ok(self.line(line.line_number().unwrap_or(0), line.bytes(), true))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.line(line.line_number().unwrap_or(0), line.bytes(), false))
    }
}

/// A long line is cut around `focus`.
fn excerpt(line: &[u8], focus: usize, width: usize) -> String {
    let start = focus.saturating_sub(width / 4).min(line.len().saturating_sub(width));
    let end = line.len().min(start + width);
    let text = String::from_utf8_lossy(&line[start..end]);
    if end - start == line.len() {
        return text.into_owned();
    }
    let mark = |bytes: usize| if bytes > 0 { format!("[... {bytes} bytes ...]") } else { String::new() };
    format!("{}{}{}", mark(start), text.trim_matches('\u{fffd}'), mark(line.len() - end))
}
