//! Fits new lines to the file after a loose match, so that only what differs between old and new changes.
//!
//! The caller's new lines have the same inaccuracies as its old ones. Written as they are, they would change the file's
//! indentation and punctuation along with the words:
//!
//! ```text
//! old:     "  say('hi')"
//! new:     "  shout('hi')"
//! file:    "\tsay(‘hi’)"
//! result:  "\tshout(‘hi’)"
//! ```
//!
//! Each run of removed and added lines is handled by itself. [`respell`] takes what the added lines share with the
//! removed ones from the file, and [`Reindent`] supplies the indentation.

use std::borrow::Cow;
use std::collections::HashMap;

use super::indent::{Reindent, Slot, indent_of, is_blank};
use super::lines::Line;
use super::respell::{MatchedLine, UnicodeForm, respell};
use super::rewrite::Mark;
use crate::outcome::Result;

/// Returns `script` with its added lines in the file's spelling and indentation.
///
/// `found` has the file's line for each `Keep` and `Remove`. `first_indent`, if there is one, is the indentation of the
/// result's first line, and overrides `reindent` there.
pub(super) fn adapt<'a>(
    script: &[(Mark, &'a str)],
    found: &[Line<'_>],
    reindent: Option<&Reindent<'_>>,
    first_indent: Option<&str>,
) -> Result<Vec<(Mark, Cow<'a, str>)>> {
    let mut adapted: Vec<_> = script.iter().map(|&(mark, line)| (mark, Cow::Borrowed(line))).collect();
    let old_side = || script.iter().filter(|(mark, _)| *mark != Mark::Add).zip(found);
    let matched: Vec<_> = old_side().map(|((_, given), line)| MatchedLine { given, found: line.body }).collect();
    if reindent.is_none() && first_indent.is_none() && matched.iter().all(|line| line.given == line.found) {
        return Ok(adapted);
    }
    let form = UnicodeForm::of(&matched);
    // A line that moves is removed in one run and added in another, so whole lines are looked up across all runs.
    let removed_spellings: HashMap<&str, &str> = old_side()
        .filter(|((mark, _), _)| *mark == Mark::Remove)
        .map(|((_, given), line)| (given.trim(), line.body.trim()))
        .collect();
    let first_of_result = script.iter().position(|(mark, _)| *mark != Mark::Remove);

    // These are where the current run starts in `script` and in `matched`. A kept line is a run that adds nothing.
    let (mut run_start, mut position) = (0, 0);
    for run in script.chunk_by(|a, b| a.0 != Mark::Keep && b.0 != Mark::Keep) {
        let added: Vec<usize> = (run_start..run_start + run.len()).filter(|at| script[*at].0 == Mark::Add).collect();
        let removed = &matched[position..position + run.len() - added.len()];
        let new_lines: Vec<&str> = added.iter().map(|at| script[*at].1).collect();
        for (nth, respelled) in respell(removed, &new_lines, form).into_iter().enumerate() {
            let (at, line) = (added[nth], new_lines[nth]);
            let slot = match removed.len() {
                0 => Slot::Before(position),
                count => Slot::Replacing(position + nth.min(count - 1)),
            };
            let indent = match (first_indent, reindent) {
                (Some(indent), _) if first_of_result == Some(at) => indent.to_owned(),
                (_, Some(reindent)) if !is_blank(line) => reindent.indent_for(line, slot)?,
                _ => indent_of(line).to_owned(),
            };
            let content = removed_spellings.get(line.trim()).copied().unwrap_or(&respelled.content);
            adapted[at].1 = format!("{indent}{content}{}", respelled.trailing_space).into();
        }
        run_start += run.len();
        position += removed.len();
    }
    Ok(adapted)
}
