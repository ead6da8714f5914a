//! Replaces a run of lines. Kept lines keep their bytes, and new lines take their neighbours' line endings.
//!
//! A change is an *edit script*: a list of lines, each with a [`Mark`], like the body of a hunk in a diff.

use std::borrow::Cow;

use super::diff::changed_ranges;
use super::document::Document;
use super::lines::{Line, lines, split_lines};

/// What an edit script does with a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Keep,
    Remove,
    Add,
}

pub(super) struct OutputLine<'a> {
    pub(super) body: Cow<'a, str>,
    pub(super) ending: &'a str,
}

/// The edit script that turns `old` into `new`.
pub(super) fn edit_script<'a>(old: &[&'a str], new: &[&'a str]) -> Vec<(Mark, &'a str)> {
    let mut script = Vec::new();
    let mut push = |mark: Mark, lines: &[&'a str]| script.extend(lines.iter().map(|line| (mark, *line)));
    let mut done = 0;
    for change in changed_ranges(old, new) {
        push(Mark::Keep, &old[done..change.old.start]);
        done = change.old.end;
        push(Mark::Remove, &old[change.old]);
        push(Mark::Add, &new[change.new]);
    }
    push(Mark::Keep, &old[done..]);
    script
}

/// Runs `script` over `found`, which has the file's line for each `Keep` and `Remove`.
///
/// Every line of the result has an ending, which is `fallback` where no neighbour has one.
pub(super) fn rewrite<'a>(
    found: &[Line<'a>],
    script: Vec<(Mark, impl Into<Cow<'a, str>>)>,
    fallback: &'a str,
) -> Vec<OutputLine<'a>> {
    let ending_of = |at: usize| match found.get(at).or(found.last()) {
        Some(line) if !line.ending.is_empty() => line.ending,
        _ => fallback,
    };
    let mut result = Vec::with_capacity(script.len());
    // The script has passed the lines before `next`. Those in `replaced..next` are removed, and not yet replaced.
    let (mut next, mut replaced) = (0, 0);
    for (mark, text) in script {
        match mark {
            Mark::Keep => {
                result.push(OutputLine { body: found[next].body.into(), ending: ending_of(next) });
                next += 1;
                replaced = next;
            }
            Mark::Remove => next += 1,
            Mark::Add => {
                // An added line ends like the line that it replaces, or else like the line before it.
                let neighbour = replaced.min(next.saturating_sub(1));
                replaced = next.min(replaced + 1);
                result.push(OutputLine { body: text.into(), ending: ending_of(neighbour) });
            }
        }
    }
    result
}

/// Appends `lines` to `text` with their endings between them, so the last one gets none.
pub(super) fn push_joined(text: &mut String, lines: &[OutputLine<'_>]) {
    let mut separator = "";
    for line in lines {
        text.push_str(separator);
        text.push_str(&line.body);
        separator = line.ending;
    }
}

/// Returns `text` with each of its line endings changed to `ending`.
pub(crate) fn with_endings(text: &str, ending: &str) -> String {
    lines(text, false).flat_map(|line| [line.body, if line.ending.is_empty() { "" } else { ending }]).collect()
}

/// Returns `text` with the line endings of the document that it replaces.
pub(crate) fn keep_endings(old: &Document<'_>, text: &str) -> String {
    let found = split_lines(&old.text, old.format.cr_lines);
    let ended = &found[..found.len() - 1];
    let Some(last) = ended.last() else { return text.into() };
    if ended.iter().all(|line| line.ending == last.ending) {
        return with_endings(text, last.ending);
    }
    // The endings are mixed, so a diff must say which old line each new one stands for.
    let old_lines: Vec<_> = found.iter().map(|line| line.body).collect();
    let new_lines: Vec<_> = split_lines(text, false).iter().map(|line| line.body).collect();
    let mut result = String::with_capacity(text.len());
    push_joined(&mut result, &rewrite(&found, edit_script(&old_lines, &new_lines), last.ending));
    result
}
