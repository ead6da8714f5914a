//! Searches one file, with ripgrep's searcher over the same decoding as `read`.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, Read};

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};

use super::multiline;
use crate::builtin::files::PDF_SIGNATURE;
use crate::outcome::{Result, ToolError, error};
use crate::text::{TextStream, clip};
use crate::tool::ToolContext;

const MAX_PATTERN_BYTES: usize = 64 * 1024;
const MAX_COMPILED_BYTES: usize = 32 * 1024 * 1024;
/// A file with a longer line is reported as not searched.
const MAX_LINE_BYTES: usize = 256 * 1024 * 1024;
/// How many bytes of a line are shown, where the output limit allows.
pub(super) const SHOWN_BYTES: usize = 400;

/// What to search for.
#[derive(Clone)]
pub(super) struct Pattern {
    matcher: RegexMatcher,
    is_multiline: bool,
}

impl Pattern {
    pub(super) fn new(arguments: &super::Arguments) -> Result<Self> {
        if arguments.pattern.len() > MAX_PATTERN_BYTES {
            return Err(error!(TooLarge, "`pattern` may have at most {MAX_PATTERN_BYTES} bytes. Search for a part."));
        }
        let mut builder = RegexMatcherBuilder::new();
        builder.fixed_strings(arguments.literal).case_insensitive(arguments.ignore_case).multi_line(true);
        builder.size_limit(MAX_COMPILED_BYTES).dfa_size_limit(MAX_COMPILED_BYTES);
        if arguments.multiline {
            builder.dot_matches_new_line(true);
        } else {
            builder.line_terminator(Some(b'\n'));
        }
        // Files are searched with LF line ends, so a CRLF that was copied from one would never match.
        let matcher = builder.build(&arguments.pattern.replace("\r\n", "\n")).map_err(pattern_error)?;
        Ok(Self { matcher, is_multiline: arguments.multiline })
    }
}

fn pattern_error(error: grep_regex::Error) -> ToolError {
    if let grep_regex::ErrorKind::NotAllowed(_) = error.kind() {
        return error!(
            InvalidArguments,
            "`pattern` is matched within one line, so it cannot hold a newline. Set `multiline` to match across lines."
        );
    }
    // Only the message's last line gives the cause. The lines before it quote the pattern.
    let message = error.to_string();
    let cause = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
    if cause.contains("size limit") {
        return error!(
            TooLarge,
            "`pattern` needs more than {MAX_COMPILED_BYTES} bytes once compiled. Use smaller repeats."
        );
    }
    error!(
        InvalidArguments,
        "`pattern` is not a valid regular expression: {}. Escape it, or set `literal`.",
        clip(cause, 200)
    )
}

#[derive(Default)]
pub(super) struct FileMatches {
    /// Whether the file is not text, and so was not searched.
    pub(super) is_binary: bool,
    /// Whether the file is too large for a multiline search, and so was not searched.
    pub(super) is_too_large: bool,
    /// How many lines matched, up to [`MatchLimits::max_count`].
    pub(super) count: usize,
    /// The matches whose text was kept.
    pub(super) kept: Vec<KeptMatch>,
    /// The text of their lines and of their context, by line number.
    pub(super) lines: BTreeMap<u64, String>,
}

/// The numbers of a match's lines. They differ only in a multiline search.
#[derive(Clone, Copy)]
pub(super) struct KeptMatch {
    pub(super) first: u64,
    /// This is less than `last` if the match is too long to show whole.
    pub(super) last_shown: u64,
    pub(super) last: u64,
}

/// Which of a file's matches are wanted.
#[derive(Clone, Copy)]
pub(super) struct MatchLimits {
    /// The first so many matches are only counted.
    pub(super) skip: usize,
    /// The search stops at this many matches, with those that were skipped.
    pub(super) max_count: usize,
    /// Matches are kept until their text passes this size, and are only counted after that.
    pub(super) text_bytes: usize,
}

/// Searches files one after another, and reuses its buffers.
pub(super) struct Scanner<'a> {
    pattern: Pattern,
    searcher: Searcher,
    context_lines: usize,
    context: &'a ToolContext,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(pattern: Pattern, context_lines: usize, context: &'a ToolContext) -> Self {
        let mut builder = SearcherBuilder::new();
        builder.before_context(context_lines).after_context(context_lines);
        builder.bom_sniffing(false).heap_limit(Some(MAX_LINE_BYTES));
        Self { pattern, searcher: builder.build(), context_lines, context }
    }

    pub(super) fn scan(&mut self, file: impl Read, limits: MatchLimits) -> io::Result<FileMatches> {
        let binary = || Ok(FileMatches { is_binary: true, ..FileMatches::default() });
        let Some(mut text) = TextStream::open(file)? else { return binary() };
        if text.fill_buf()?.starts_with(PDF_SIGNATURE) {
            return binary();
        }
        let matcher = &self.pattern.matcher;
        if self.pattern.is_multiline {
            return multiline::scan(text, matcher, self.context_lines, limits, self.context);
        }
        let mut collector = Collector {
            matcher,
            context_lines: self.context_lines,
            line_width: SHOWN_BYTES.min(limits.text_bytes / 2),
            limits,
            recent: VecDeque::new(),
            matches: FileMatches::default(),
        };
        if let Some(whole) = text.whole() {
            self.searcher.search_slice(matcher, whole, &mut collector)?;
        } else {
            let reader = CancellableReader { source: text, context: self.context };
            self.searcher.search_reader(matcher, reader, &mut collector)?;
        }
        Ok(collector.matches)
    }
}

/// A reader that fails once the call is cancelled, so that the search of a huge file can be stopped.
struct CancellableReader<'a, R> {
    source: R,
    context: &'a ToolContext,
}

impl<R: Read> Read for CancellableReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.context.check().map_err(io::Error::other)?;
        self.source.read(buffer)
    }
}

/// Receives the matching lines of one file and their context, and keeps those that are wanted.
struct Collector<'a> {
    matcher: &'a RegexMatcher,
    context_lines: usize,
    line_width: usize,
    /// Its `text_bytes` counts down as lines are kept.
    limits: MatchLimits,
    /// Lines that become context if a match that is kept follows them.
    recent: VecDeque<(u64, String)>,
    matches: FileMatches,
}

impl Collector<'_> {
    /// Takes the next line, and returns whether the search must go on.
    fn add_line(&mut self, number: u64, bytes: &[u8], is_match: bool) -> bool {
        let has_room = self.limits.text_bytes > 0;
        let mut is_kept_match = false;
        if is_match && self.matches.count < self.limits.max_count {
            self.matches.count += 1;
            is_kept_match = has_room && self.matches.count > self.limits.skip;
        }

        if is_kept_match || number <= self.context_end() {
            self.push_recent(number, bytes, is_match);
            for (number, text) in self.recent.drain(..) {
                self.limits.text_bytes = self.limits.text_bytes.saturating_sub(text.len() + 1);
                self.matches.lines.insert(number, text);
            }
            if is_kept_match {
                self.matches.kept.push(KeptMatch { first: number, last_shown: number, last: number });
            }
        } else if self.context_lines > 0 && has_room {
            self.push_recent(number, bytes, is_match);
            if self.recent.len() > self.context_lines {
                self.recent.pop_front();
            }
        }
        self.matches.count < self.limits.max_count || number < self.context_end()
    }

    /// Returns the number of the last line of the context after the latest kept match, or 0 if none was kept.
    fn context_end(&self) -> u64 {
        self.matches.kept.last().map_or(0, |kept| kept.last + self.context_lines as u64)
    }

    fn push_recent(&mut self, number: u64, bytes: &[u8], is_match: bool) {
        let mut focus = 0;
        if is_match && let Ok(Some(found)) = self.matcher.find(bytes) {
            focus = found.start();
        }
        let line = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        self.recent.push_back((number, excerpt(line, focus, self.line_width)));
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        Ok(self.add_line(line.line_number().unwrap_or(0), line.bytes(), true))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.add_line(line.line_number().unwrap_or(0), line.bytes(), false))
    }
}

/// Returns a line's text. A long one is cut to `width` bytes around the offset `focus`.
pub(super) fn excerpt(line: &[u8], focus: usize, width: usize) -> String {
    let start = focus.saturating_sub(width / 4).min(line.len().saturating_sub(width));
    let end = line.len().min(start + width);
    let text = String::from_utf8_lossy(&line[start..end]);
    if end - start == line.len() {
        return text.into_owned();
    }
    let mark = |bytes: usize| if bytes > 0 { format!("[... {bytes} bytes ...]") } else { String::new() };
    format!("{}{}{}", mark(start), text.trim_matches('\u{fffd}'), mark(line.len() - end))
}
