//! Unified and git diffs. Models miscount, so a hunk runs to the next header whatever it claims;
//! the counts only settle lines that could be either body, header or prose.

use super::header::{Header, heading, hunk_range};
use super::tail::{self, FENCE, Tail, Wrapper, count};
use super::{Action, FilePatch, Hunk};
use crate::outcome::{Result, error};
use crate::text::clip;
use crate::text::indent::is_blank;

pub(super) fn parse<'a>(mut lines: &[&'a str]) -> Result<Vec<FilePatch<'a>>> {
    let mut files: Vec<FilePatch<'a>> = Vec::new();
    let mut header: Option<Header<'a>> = None;
    let mut wrapper = Wrapper::default();
    // Whether the last hunk's counts do not prove that it has ended.
    let mut is_open_ended = false;
    while let Some((&line, rest)) = lines.split_first() {
        if let Some(both) = line.strip_prefix("diff --git ") {
            files.extend(header.take().map(|header| header.finish(None)).transpose()?);
            header.get_or_insert_default().git = Some(both);
            lines = rest;
        } else if let Some(names) = names(lines) {
            let before = header.take_if(|header| header.names.is_some());
            files.extend(before.map(|header| header.finish(None)).transpose()?);
            header.get_or_insert_default().names = Some(names);
            lines = &rest[1..];
            require_hunk_header(lines, wrapper)?;
        } else if line.starts_with("@@") {
            files.extend(header.take().map(|header| header.finish(Some(line))).transpose()?);
            let Some(file) = files.last_mut() else {
                return Err(error!(
                    InvalidArguments,
                    "the first hunk names no file. Put `--- a/FILE` and `+++ b/FILE` before it."
                ));
            };
            let counts = hunk_range(line).map(|(_, counts)| counts);
            let (marked, unmarked) = split_body(rest, counts, file.is_git, wrapper);
            let body = match tail::read(marked, unmarked, counts, wrapper) {
                Tail::Own(length) => &rest[..marked.len() + length],
                Tail::Prose(text) => {
                    file.passed_over.push(text);
                    marked
                }
            };
            file.hunks.push(read_hunk(line, body, file).map_err(|error| error.within(&file.path))?);
            is_open_ended = counts != Some(count(body));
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
            wrapper.in_fence ^= line.starts_with(FENCE);
            if files.is_empty() && header.is_none() && line.contains('<') {
                wrapper.opening = line;
            }
            header.iter_mut().for_each(|header| header.read(line));
            lines = rest;
        }
    }
    files.extend(header.map(|header| header.finish(None)).transpose()?);
    Ok(files)
}

fn names<'a>(lines: &[&'a str]) -> Option<(&'a str, &'a str)> {
    Some((lines.first()?.strip_prefix("--- ")?, lines.get(1)?.strip_prefix("+++ ")?))
}

/// Whether `line` is neither a header, a rule nor an item of a list.
fn is_surely_a_change(line: &str) -> bool {
    let text = line.strip_prefix(['+', '-']).unwrap_or_default();
    text.starts_with("  ") || text.starts_with(|c: char| !matches!(c, ' ' | '+' | '-'))
}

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

/// Refuses a file's content that follows its names with no `@@` line, since it would be passed over.
fn require_hunk_header(lines: &[&str], wrapper: Wrapper<'_>) -> Result<()> {
    let end = (0..lines.len()).find(|at| is_header(lines[*at]) || names(&lines[*at..]).is_some());
    let has_hunk = end.is_some_and(|end| lines[end].starts_with("@@"));
    let between = lines[..end.unwrap_or(lines.len())].iter().take_while(|line| !wrapper.is_closed_by(line));
    if between.filter(|line| !is_blank(line)).any(|line| is_change(line) || !has_hunk) {
        return Err(error!(InvalidArguments, "lines follow a file's header with no `@@` line before them. Add one."));
    }
    Ok(())
}

/// Of the `lines` after a `@@` line: those that surely are the hunk's, and the others up to the next header.
fn split_body<'l, 'a>(
    lines: &'l [&'a str],
    counts: Option<[usize; 2]>,
    is_git: bool,
    wrapper: Wrapper<'_>,
) -> (&'l [&'a str], &'l [&'a str]) {
    let mut owed = counts.unwrap_or([0, 0]);
    // The length when the counts were met, and the length up to the last line that surely belongs.
    let (mut counted, mut certain) = (None, 0);
    let (mut strayed, mut end) = (false, lines.len());
    for (at, line) in lines.iter().enumerate() {
        let is_owed = owed != [0, 0];
        let next_file = names(&lines[at..]).is_some() && lines.get(at + 2).is_some_and(|next| next.starts_with("@@"));
        let mail_signature = *line == "-- "
            && !is_owed
            && lines.get(at + 1).is_some_and(|next| next.starts_with(|c: char| c.is_ascii_digit()));
        // A fence may also be a line of a Markdown file that lost its space. Stopping there would drop changes.
        let goes_on = lines.get(at + 1).is_some_and(|next| next.starts_with(['+', '-', ' ']));
        let is_met = counts.is_some() && !is_owed;
        let closes = wrapper.in_fence
            && line.trim_end().trim_start_matches('`').is_empty()
            && line.starts_with(FENCE)
            && (is_met || !goes_on || !lines[at + 1..].iter().any(|later| later.starts_with(FENCE)));
        if is_header(line) || closes || mail_signature || (next_file && !(is_git && is_owed)) {
            end = at;
            break;
        }
        strayed = !is_change(line) && (strayed || !(line.is_empty() || line.starts_with(' ')));
        let is_spacing = is_met && is_blank(line);
        if is_change(line) || (line.starts_with(' ') && !strayed && !is_spacing) {
            certain = at + 1;
        }
        let [old, new] = count(&[line]);
        owed = [owed[0].saturating_sub(old), owed[1].saturating_sub(new)];
        if is_owed && owed == [0, 0] && !strayed {
            counted = Some(at + 1);
        }
    }
    // A blank line at the end is context only if the counts ask for it and a line of the file could follow.
    let before_hunk = counted.filter(|length| lines.get(*length).is_some_and(|next| next.starts_with("@@")));
    lines[..end].split_at(certain.max(before_hunk.unwrap_or(0)))
}

fn read_hunk<'a>(header: &'a str, body: &[&'a str], file: &FilePatch<'_>) -> Result<Hunk<'a>> {
    let range = hunk_range(header);
    // Text with no letter, like the dots of `@@ ... @@`, names nothing. Nor does a range with made-up numbers.
    let heading = heading(header).and_then(|text| if range.is_some() { Some(text) } else { text.rsplit("@@ ").next() });
    let heading = heading.filter(|text| text.contains(char::is_alphabetic));
    let mut hunk = Hunk { line: range.map(|(line, _)| line), heading, ..Hunk::default() };

    // An empty line is context that lost its space, unless the counts say that it has lost a plus.
    let [old, new] = count(body);
    let is_among_added = |at: usize| body[at].is_empty() && follows_added(body, at);
    let doubtful = (0..body.len()).filter(|at| is_among_added(*at)).count();
    let are_added = range.is_some_and(|(_, counts)| counts == [old - doubtful, new]);
    for (at, line) in body.iter().enumerate() {
        let lost_plus = (line.is_empty() && file.action == Action::Add) || (are_added && is_among_added(at));
        hunk.push(if lost_plus { "+" } else { line });
    }
    if hunk.has_only_blank_context() && range.is_none_or(|(_, counts)| counts[0] == 0) {
        hunk.add_blank_lines()?;
    }
    Ok(hunk)
}

/// Whether the line `at` comes after an added line, with at most a few empty lines between them.
fn follows_added(body: &[&str], at: usize) -> bool {
    body[..at].iter().rev().take(4).find(|line| !line.is_empty()).is_some_and(|line| line.starts_with('+'))
}
