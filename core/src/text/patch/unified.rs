//! Parses unified and git diffs.
//!
//! A diff program ends a hunk when the counts in its `@@` line are used up. Models miscount, and that would drop
//! changes. So a hunk runs to the next header whatever it claims, and this one adds both lines:
//!
//! ```text
//! @@ -1,1 +1,2 @@
//!  a
//! +b
//! +c
//! ```
//!
//! The counts only decide about lines that could be either part of the hunk, a header or prose.

use super::header::{Counts, Header, heading, hunk_range};
use super::tail::{self, FENCE, Tail, Wrapper};
use super::{Action, FilePatch, Hunk};
use crate::outcome::{Result, error};
use crate::text::clip;
use crate::text::indent::is_blank;

pub(super) fn parse<'a>(mut lines: &[&'a str]) -> Result<Vec<FilePatch<'a>>> {
    let mut files: Vec<FilePatch<'a>> = Vec::new();
    // This is the header of the next file, while its lines are being read.
    let mut header: Option<Header<'a>> = None;
    let mut wrapper = Wrapper::default();
    // This is set if the last hunk's counts do not prove that it has ended.
    let mut is_open_ended = false;
    while let Some((&line, rest)) = lines.split_first() {
        if let Some(both) = line.strip_prefix("diff --git ") {
            if let Some(previous) = header.take() {
                files.push(previous.finish(None)?);
            }
            header.get_or_insert_default().git = Some(both);
            lines = rest;
        } else if let Some(names) = file_names(lines) {
            if let Some(previous) = header.take_if(|header| header.names.is_some()) {
                files.push(previous.finish(None)?);
            }
            header.get_or_insert_default().names = Some(names);
            lines = &rest[1..];
            require_hunk_header(lines, wrapper)?;
        } else if line.starts_with("@@") {
            if let Some(header) = header.take() {
                files.push(header.finish(Some(line))?);
            }
            let Some(file) = files.last_mut() else {
                return Err(error!(
                    InvalidArguments,
                    "the first hunk names no file. Put `--- a/FILE` and `+++ b/FILE` before it."
                ));
            };
            let counts = hunk_range(line).map(|range| range.counts);
            let (certain, doubtful) = split_body(rest, counts, file.is_git, wrapper);
            let body = match tail::classify(certain, doubtful, counts, wrapper) {
                Tail::Body(length) => &rest[..certain.len() + length],
                Tail::Prose(first_line) => {
                    file.ignored_prose.push(first_line);
                    certain
                }
            };
            file.hunks.push(read_hunk(line, body, file).map_err(|error| error.within(&file.path))?);
            is_open_ended = counts != Some(Counts::of(body));
            lines = &rest[body.len()..];
        } else if line.starts_with("Binary files ") && line.ends_with(" differ") {
            return Err(error!(
                Unsupported,
                "only text can be patched, and this patch says: {}. Use `git apply`.",
                clip(line, 300)
            ));
        } else if (header.is_some() || is_open_ended) && is_surely_a_change(line) {
            return Err(error!(
                InvalidArguments,
                "the line `{}` lies outside any hunk. Put a `@@` line before it, and a space, - or + before each line of a hunk.",
                clip(line, 200)
            ));
        } else {
            if line.starts_with(FENCE) {
                wrapper.in_fence = !wrapper.in_fence;
            }
            if let Some(header) = &mut header {
                header.read(line);
            } else if files.is_empty() && line.contains('<') {
                wrapper.opening = line;
            }
            lines = rest;
        }
    }
    if let Some(header) = header {
        files.push(header.finish(None)?);
    }
    Ok(files)
}

/// What follows `---` and `+++`, if `lines` start with such a pair.
fn file_names<'a>(lines: &[&'a str]) -> Option<(&'a str, &'a str)> {
    Some((lines.first()?.strip_prefix("--- ")?, lines.get(1)?.strip_prefix("+++ ")?))
}

/// Whether `line` starts with `+` or `-`, and cannot be a header, a horizontal rule or an item of a list.
fn is_surely_a_change(line: &str) -> bool {
    let Some(text) = line.strip_prefix(['+', '-']) else { return false };
    text.starts_with("  ") || text.starts_with(|c: char| !matches!(c, ' ' | '+' | '-'))
}

/// Whether `line`, inside a hunk, is an added or a removed line, or `\ No newline at end of file`.
fn is_change(line: &str) -> bool {
    line.starts_with(['+', '-']) || line.starts_with("\\ ")
}

/// Whether `diff`, git or Subversion writes such a line between two hunks.
fn is_header(line: &str) -> bool {
    let starts = ["@@", "diff -", "Index: ", "Binary files ", "Common subdirectories: ", "new file mode "];
    let is_hash = |word: &str| word.len() >= 7 && word.chars().all(|c| c.is_ascii_hexdigit());
    starts.iter().any(|start| line.starts_with(start))
        || line.strip_prefix("commit ").and_then(|rest| rest.split(' ').next()).is_some_and(is_hash)
        || (line.starts_with("Files ") && line.ends_with(" are identical"))
        || (line.starts_with("Only in ") && line.contains(": "))
        || (line.starts_with("index ") && line.contains(".."))
}

/// Refuses content that follows a file's names with no `@@` line, because it would be dropped silently.
fn require_hunk_header(lines: &[&str], wrapper: Wrapper<'_>) -> Result<()> {
    let end = (0..lines.len()).find(|at| is_header(lines[*at]) || file_names(&lines[*at..]).is_some());
    let has_hunk = end.is_some_and(|end| lines[end].starts_with("@@"));
    let between = lines[..end.unwrap_or(lines.len())].iter().take_while(|line| !wrapper.is_closed_by(line));
    if between.filter(|line| !is_blank(line)).any(|line| is_change(line) || !has_hunk) {
        return Err(error!(InvalidArguments, "lines follow a file's header with no `@@` line before them. Add one."));
    }
    Ok(())
}

/// Splits the `lines` after a `@@` line into those that surely are the hunk's, and the others up to the next header.
fn split_body<'l, 'a>(
    lines: &'l [&'a str],
    counts: Option<Counts>,
    is_git: bool,
    wrapper: Wrapper<'_>,
) -> (&'l [&'a str], &'l [&'a str]) {
    let mut remaining = counts.unwrap_or_default();
    let mut certain_length = 0;
    let mut counted_length = None;
    // This is set from a line of text with no marker until the next change. Indented lines in between may be prose.
    let mut after_unmarked = false;
    let mut end = lines.len();
    for (at, line) in lines.iter().enumerate() {
        let expects_more = !remaining.is_zero();
        let are_counts_met = counts.is_some() && !expects_more;
        let onward = &lines[at..];
        // Removing `-- a` and adding `++ b` looks like a file's names. Git's counts are trusted to tell the two apart.
        let is_next_file = starts_next_file(onward) && !(is_git && expects_more);
        if is_header(line)
            || is_next_file
            || (wrapper.in_fence && starts_with_closing_fence(onward, are_counts_met))
            || (!expects_more && starts_mail_signature(onward))
        {
            end = at;
            break;
        }

        if is_change(line) {
            after_unmarked = false;
            certain_length = at + 1;
        } else if line.starts_with(' ') {
            let is_spacing = are_counts_met && is_blank(line);
            if !after_unmarked && !is_spacing {
                certain_length = at + 1;
            }
        } else if !line.is_empty() {
            after_unmarked = true;
        }
        remaining = remaining.saturating_sub(Counts::of(&[line]));
        if expects_more && remaining.is_zero() && !after_unmarked {
            counted_length = Some(at + 1);
        }
    }
    // An empty line at the end is context only if the counts ask for it, and the file goes on in another hunk.
    if let Some(length) = counted_length
        && lines.get(length).is_some_and(|next| next.starts_with("@@"))
    {
        certain_length = certain_length.max(length);
    }
    lines[..end].split_at(certain_length)
}

fn starts_next_file(lines: &[&str]) -> bool {
    file_names(lines).is_some() && lines.get(2).is_some_and(|line| line.starts_with("@@"))
}

/// `git format-patch` ends a mail with the line `-- ` and its version number.
fn starts_mail_signature(lines: &[&str]) -> bool {
    matches!(lines, ["-- ", version, ..] if version.starts_with(|c: char| c.is_ascii_digit()))
}

/// Whether the first of `lines` closes the code fence around the diff.
///
/// A fence may also be a context line of a Markdown file that lost its space, and stopping there would drop changes. It
/// is taken for one if the counts are not met, a marked line follows, and a later fence can close the diff.
fn starts_with_closing_fence(lines: &[&str], are_counts_met: bool) -> bool {
    let [line, rest @ ..] = lines else { return false };
    if !line.starts_with(FENCE) || !line.trim_end().trim_start_matches('`').is_empty() {
        return false;
    }
    let hunk_goes_on = rest.first().is_some_and(|next| next.starts_with(['+', '-', ' ']));
    are_counts_met || !hunk_goes_on || !rest.iter().any(|later| later.starts_with(FENCE))
}

/// Makes a hunk of `file` from its `@@` line and its `body`.
fn read_hunk<'a>(header: &'a str, body: &[&'a str], file: &FilePatch<'_>) -> Result<Hunk<'a>> {
    let range = hunk_range(header);
    let mut heading = heading(header);
    if range.is_none() {
        // A range with placeholders for numbers, as in `@@ -X,Y +X,Y @@ text`, is no part of the heading.
        heading = heading.and_then(|text| text.rsplit("@@ ").next());
    }
    // Text with no letter, like the dots of `@@ ... @@`, names nothing.
    let heading = heading.filter(|text| text.contains(char::is_alphabetic));
    let mut hunk = Hunk { line: range.map(|range| range.old_start), heading, ..Hunk::default() };

    // An empty line is context that lost its space. It is instead an added line that lost its `+` if the file is new,
    // or if it follows an added line and the counts come out right that way.
    let may_be_added = |at: usize| body[at].is_empty() && follows_added(body, at);
    let mut counts_if_added = Counts::of(body);
    counts_if_added.old -= (0..body.len()).filter(|at| may_be_added(*at)).count();
    let are_added = range.is_some_and(|range| range.counts == counts_if_added);
    for (at, line) in body.iter().enumerate() {
        let lost_plus = (line.is_empty() && file.action == Action::Add) || (are_added && may_be_added(at));
        hunk.push(if lost_plus { "+" } else { line });
    }
    if hunk.has_only_blank_context() && range.is_none_or(|range| range.counts.old == 0) {
        hunk.add_blank_lines()?;
    }
    Ok(hunk)
}

/// Whether the line `at` comes after an added line, with at most a few empty lines between them.
fn follows_added(body: &[&str], at: usize) -> bool {
    body[..at].iter().rev().take(4).find(|line| !line.is_empty()).is_some_and(|line| line.starts_with('+'))
}
