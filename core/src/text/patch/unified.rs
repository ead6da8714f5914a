//! Unified and git diffs. Models miscount, so a hunk runs to the next header whatever it claims;
//! the counts only settle lines that could be either body, header or prose.

use super::header::{Header, heading, hunk_range};
use super::{Action, FilePatch, Hunk};
use crate::outcome::{Result, error};
use crate::text::clip;
use crate::text::indent::is_blank;

const FENCE: &str = "```";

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
            let body = &rest[..body_length(rest, counts, file.is_git, wrapper)];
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

/// What the diff was sent in.
#[derive(Clone, Copy, Default)]
struct Wrapper<'a> {
    in_fence: bool,
    /// A line before the diff that may open a tag or a here-document.
    opening: &'a str,
}

impl Wrapper<'_> {
    fn is_closed_by(self, line: &str) -> bool {
        let name = line.trim().trim_start_matches("</").trim_end_matches('>');
        let mut opened = self.opening.split('<').skip(1).map(|rest| rest.trim_start_matches([' ', '-', '\'', '"']));
        let is_named = opened.any(|rest| rest.split(['>', ' ', '\'', '"']).next() == Some(name));
        line.starts_with(FENCE)
            || line.starts_with("~~~")
            || line.starts_with("*** End ")
            || (is_named && !name.is_empty())
    }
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
    starts.iter().any(|start| line.starts_with(start))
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

/// The lengths of the old and the new side, with a line that has no marker taken for context.
fn count(body: &[&str]) -> [usize; 2] {
    let side = |other: char| body.iter().filter(|line| !line.starts_with(other) && !line.starts_with("\\ ")).count();
    [side('+'), side('-')]
}

/// How many of `lines` belong to the hunk that they follow the `@@` line of.
fn body_length(lines: &[&str], counts: Option<[usize; 2]>, is_git: bool, wrapper: Wrapper<'_>) -> usize {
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
        if is_change(line) || (line.starts_with(' ') && !strayed) {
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
    let length = certain.max(before_hunk.unwrap_or(0));
    let (marked, rest) = lines[..end].split_at(length);
    length + tail_length(marked, rest, counts, wrapper)
}

/// How many of `rest`, which follows the `marked` lines of a hunk, are its own and lack their marker.
fn tail_length(marked: &[&str], rest: &[&str], counts: Option<[usize; 2]>, wrapper: Wrapper<'_>) -> usize {
    let closing = rest.iter().position(|line| wrapper.is_closed_by(line) || *line == "...");
    let rest = &rest[..closing.unwrap_or(rest.len())];
    let blanks = rest.iter().take_while(|line| is_blank(line)).count();
    let [old, new] = count(marked);
    let owed = counts.map(|counts| [counts[0].saturating_sub(old), counts[1].saturating_sub(new)]);
    let lacking_new = owed.map_or(0, |[old, new]| new.saturating_sub(old));
    let ends_with_added = marked.last().is_some_and(|line| line.starts_with('+'));
    if ends_with_added && owed == Some([0, lacking_new]) && (1..=blanks).contains(&lacking_new) {
        return lacking_new;
    }
    let Some(text) = rest.get(blanks).map(|line| line.trim_end()) else { return 0 };

    let is_complete = (0..=blanks).any(|blanks| counts == Some([old + blanks, new + blanks]));
    let is_sentence = text.starts_with(char::is_uppercase) && text.ends_with(['.', ':', '!', '?']);
    let is_code = text.contains(" = ") || text.ends_with([';', '{', '}']) || text.ends_with("()");
    let is_prose = match is_complete {
        // Met counts show where prose starts, unless they plainly leave out the lines that lack a plus.
        true => blanks > 0 || is_sentence || !is_code,
        false => blanks > 0 && is_sentence && !wrapper.in_fence && lacking_new == 0,
    };
    if is_prose {
        return 0;
    }
    rest.iter().rposition(|line| !is_blank(line)).map_or(0, |last| last + 1)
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
