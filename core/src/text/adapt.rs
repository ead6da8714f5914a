//! Fits new lines to the file after a loose match, so that only what differs between old and new changes.

use std::borrow::Cow;
use std::collections::HashMap;

use super::indent::{Reindent, Slot, indent_of, is_blank};
use super::lines::Line;
use super::respell::{Form, Matched, respell};
use super::rewrite::Mark;
use super::words::clip;
use crate::outcome::{Result, error};

/// `script` with its added lines in the file's spelling and indentation.
///
/// `found` has the file's line for each `Keep` and `Remove`. `first_indent`, if given, is for the first line that
/// comes out.
pub(super) fn adapt<'a>(
    script: &[(Mark, &'a str)],
    found: &[Line<'_>],
    reindent: Option<&Reindent<'_>>,
    first_indent: Option<&str>,
) -> Result<Vec<(Mark, Cow<'a, str>)>> {
    let mut adapted: Vec<_> = script.iter().map(|&(mark, line)| (mark, Cow::Borrowed(line))).collect();
    let old_side = script.iter().filter(|(mark, _)| *mark != Mark::Add);
    let matched: Vec<_> = old_side.zip(found).map(|((_, given), line)| Matched { given, found: line.body }).collect();
    if reindent.is_none() && first_indent.is_none() && matched.iter().all(|line| line.given == line.found) {
        return Ok(adapted);
    }
    let form = Form::of(&matched);
    // A diff does not see that a line has moved, so such a line is looked up whole.
    let old_marks = script.iter().map(|(mark, _)| *mark).filter(|mark| *mark != Mark::Add);
    let all_removed = matched.iter().zip(old_marks).filter(|(_, mark)| *mark == Mark::Remove);
    let spellings: HashMap<&str, &str> = all_removed.map(|(line, _)| (line.given.trim(), line.found.trim())).collect();
    let first_out = script.iter().position(|(mark, _)| *mark != Mark::Remove);

    let (mut run_start, mut position) = (0, 0);
    for run in script.chunk_by(|a, b| a.0 != Mark::Keep && b.0 != Mark::Keep) {
        let added: Vec<usize> = (run_start..run_start + run.len()).filter(|at| script[*at].0 == Mark::Add).collect();
        let removed = &matched[position..position + run.len() - added.len()];
        let new_lines: Vec<&str> = added.iter().map(|at| script[*at].1).collect();
        for (nth, (at, respelt)) in added.into_iter().zip(respell(removed, &new_lines, form)).enumerate() {
            let line = script[at].1;
            let slot = match removed.len() {
                0 => Slot::Before(position),
                count => Slot::Replacing(position + nth.min(count - 1)),
            };
            let indent = match (first_indent.filter(|_| first_out == Some(at)), reindent) {
                (Some(indent), _) => indent.to_owned(),
                (None, Some(reindent)) if !is_blank(line) => indent_for(reindent, line, slot)?,
                (None, _) => indent_of(line).to_owned(),
            };
            let words = spellings.get(line.trim()).copied().unwrap_or(&respelt.words);
            adapted[at].1 = format!("{indent}{words}{}", respelt.trailing_space).into();
        }
        run_start += run.len();
        position += removed.len();
    }
    Ok(adapted)
}

fn indent_for(reindent: &Reindent<'_>, line: &str, slot: Slot) -> Result<String> {
    reindent.indent_for(line, slot).ok_or_else(|| {
        error!(
            Ambiguous,
            "the old lines are not indented as in the file, so it is unclear how deep `{}` belongs. Copy their indentation exactly.",
            clip(line.trim(), 200)
        )
    })
}
