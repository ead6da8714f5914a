//! Replaces a run of lines. Kept lines keep their bytes, and new lines take after their neighbours.

use std::borrow::Cow;

use super::diff::changed_ranges;
use super::document::Document;
use super::lines::{Line, lines, pieces};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Keep,
    Remove,
    Add,
}

/// What turns `old` into `new`, line by line.
pub(super) fn script<'a>(old: &[&'a str], new: &[&'a str]) -> Vec<(Mark, &'a str)> {
    let mut script = Vec::new();
    let mut push = |mark: Mark, lines: &[&'a str]| script.extend(lines.iter().map(|line| (mark, *line)));
    let mut done = 0;
    for (removed, added) in changed_ranges(old, new) {
        push(Mark::Keep, &old[done..removed.start]);
        done = removed.end;
        push(Mark::Remove, &old[removed]);
        push(Mark::Add, &new[added]);
    }
    push(Mark::Keep, &old[done..]);
    script
}

/// Runs `script` over `found`, which has one line for each `Keep` and `Remove`. Every line that comes
/// out has an ending: `fallback`, where no neighbour has one.
pub(super) fn rewrite<'a>(
    found: &[Line<'a>],
    script: Vec<(Mark, impl Into<Cow<'a, str>>)>,
    fallback: &'a str,
) -> Vec<(Cow<'a, str>, &'a str)> {
    let ending_of = |at: usize| {
        found.get(at).or(found.last()).map(|line| line.ending).filter(|ending| !ending.is_empty()).unwrap_or(fallback)
    };
    let mut result = Vec::with_capacity(script.len());
    // An added line stands in for the next removed line that has no successor yet.
    let (mut next, mut replaced) = (0, 0);
    for (mark, text) in script {
        match mark {
            Mark::Keep => {
                result.push((found[next].body.into(), ending_of(next)));
                next += 1;
                replaced = next;
            }
            Mark::Remove => next += 1,
            Mark::Add => {
                let model = replaced.min(next.saturating_sub(1));
                replaced = next.min(replaced + 1);
                result.push((text.into(), ending_of(model)));
            }
        }
    }
    result
}

/// Appends lines, leaving off the last one's ending.
pub(super) fn push_open(text: &mut String, lines: &[(Cow<'_, str>, &str)]) {
    let mut ending = "";
    for line in lines {
        text.push_str(ending);
        text.push_str(&line.0);
        ending = line.1;
    }
}

/// `text` with every line ended by `ending`.
pub(crate) fn with_endings(text: &str, ending: &str) -> String {
    lines(text, false).flat_map(|line| [line.body, if line.ending.is_empty() { "" } else { ending }]).collect()
}

/// `text` with the line endings of the document that it replaces.
pub(crate) fn keep_endings(old: &Document<'_>, text: &str) -> String {
    let found = pieces(&old.text, old.format.cr_lines);
    let [ended @ .., _] = &found[..] else { return text.into() };
    let Some(last) = ended.last() else { return text.into() };
    if ended.iter().all(|line| line.ending == last.ending) {
        return with_endings(text, last.ending);
    }
    let [old, new] = [&found, &pieces(text, false)].map(|lines| lines.iter().map(|line| line.body).collect::<Vec<_>>());
    let mut result = String::with_capacity(text.len());
    push_open(&mut result, &rewrite(&found, script(&old, &new), last.ending));
    result
}
