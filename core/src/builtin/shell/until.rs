//! Waits for a job to print a line that matches a pattern.

use std::time::{Duration, Instant};

use futures_lite::future::yield_now;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};

use crate::outcome::{Output, Result, error};
use crate::process::Job;
use crate::runtime;
use crate::text::clip;
use crate::tool::ToolContext;

const MAX_PATTERN_BYTES: usize = 4096;
const MAX_COMPILED_BYTES: usize = 32 * 1024 * 1024;
/// How much of the log is searched at a time, and how much of one line is kept for a match across two pages.
const PAGE_BYTES: usize = 64 * 1024;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct Watch {
    matcher: RegexMatcher,
    /// How far the log has been read.
    cursor: u64,
    /// The start of a line whose end has not come yet.
    open_line: String,
}

/// What came of a wait.
pub(super) enum Watched {
    /// The call had no pattern.
    Nothing,
    NoMatch,
    Line(String),
}

impl Watched {
    /// How much of a report's budget it takes.
    pub(super) fn bytes(&self) -> usize {
        self.remark().len()
    }

    /// Completes a report on the job.
    pub(super) fn add_to(&self, mut report: Output) -> Output {
        if !matches!(self, Self::Nothing) {
            report.value["matched"] = matches!(self, Self::Line(_)).into();
            report.text = report.text.map(|text| self.remark() + &text);
        }
        report
    }

    fn remark(&self) -> String {
        match self {
            Self::Nothing => String::new(),
            Self::NoMatch => "[No line of its output has matched `until`.]\n".into(),
            Self::Line(line) => format!("[`until` matched: {line}]\n"),
        }
    }
}

impl Watch {
    /// Watches for `pattern` from the offset `since` of a log.
    pub(super) fn new(pattern: &str, since: u64) -> Result<Self> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(error!(TooLarge, "`until` may have at most {MAX_PATTERN_BYTES} bytes. Use a shorter one."));
        }
        let mut builder = RegexMatcherBuilder::new();
        builder.multi_line(true).line_terminator(Some(b'\n')).size_limit(MAX_COMPILED_BYTES);
        let matcher = builder.build(pattern).map_err(|error| {
            if error.to_string().starts_with("compiled regex exceeds") {
                return error!(TooLarge, "`until` needs more than {MAX_COMPILED_BYTES} bytes once compiled. Use smaller repeats.");
            }
            error!(
                InvalidArguments,
                "`until` is not a regular expression for one line. Put a backslash before a ( [ {{ * + or ? that is plain text."
            )
        })?;
        Ok(Self { matcher, cursor: since, open_line: String::new() })
    }

    /// Returns the first line that matches, or `None` once the job has no process left or `deadline` has passed.
    ///
    /// A shell that has started a server with `&` ends at once, so the wait is not over just because the plan is.
    pub(super) async fn wait(
        mut self,
        context: &ToolContext,
        job: &Job,
        deadline: Option<Instant>,
    ) -> Result<Option<String>> {
        loop {
            // This is asked before the log is read, so that the last look sees all of the output.
            let is_last_look = job.is_gone() || deadline.is_none_or(|deadline| deadline <= Instant::now());
            let end = job.log_length();
            while self.cursor < end {
                if let Some(line) = self.search_page(job) {
                    return Ok(Some(line));
                }
                context.check()?;
                yield_now().await;
            }
            if is_last_look {
                return Ok(None);
            }
            let pause = runtime::sleep_until(Some(Instant::now() + POLL_INTERVAL));
            super::wait(context, pause, deadline).await?;
        }
    }

    fn search_page(&mut self, job: &Job) -> Option<String> {
        let page = job.log_from(self.cursor, PAGE_BYTES)?;
        // A page that could not be read must not be tried for ever.
        self.cursor = page.cursor.max(self.cursor + 1);
        let text = std::mem::take(&mut self.open_line) + &page.text;
        if let Some(line) = text.lines().find(|line| self.matcher.is_match(line.as_bytes()) == Ok(true)) {
            return Some(clip(line, 300).into());
        }
        let last_line = text.rsplit('\n').next().unwrap_or_default();
        self.open_line = last_line[last_line.ceil_char_boundary(last_line.len().saturating_sub(PAGE_BYTES))..].into();
        None
    }
}
