//! Finds where in a file a hunk belongs.
//!
//! A hunk can only go where its old lines match, and a stricter match is preferred to a looser one. Line numbers are
//! often wrong, so they and the text after `@@` only pick between matches. This hunk goes to line 4, because the text
//! after `@@` counts for more than a line number that lies above it:
//!
//! ```text
//! @@ -2 +2 @@ def b():          1  def a():
//! -    return 0                 2      return 0
//! +    return 1                 3  def b():
//!                               4      return 0
//! ```
//!
//! `docs/reference/files.md` lists the rules in order. Three terms recur here. An *anchor* is text after `@@` that must
//! be in the file, and a *heading* is such text that need not be. A *hint* is the hunk's line number, as an index,
//! corrected by how far off the number of the hunk before was.

use std::cell::{Cell, OnceCell};
use std::cmp::Ordering;
use std::ops::Range;

use super::Hunk;
use super::anchor::{Anchor, FoldedLines, block, next_sibling};
use crate::outcome::{Result, ToolError, error};
use crate::text::fold::fold;
use crate::text::indent::{indent_of, is_blank};
use crate::text::lines::Line;
use crate::text::nearest::describe_nearest;
use crate::text::{Check, clip};

/// How closely a hunk's old lines must match the file's.
#[derive(Clone, Copy)]
enum Fit {
    Exact,
    /// Exact but for trailing space, which the caller cannot see.
    Visible,
    /// Loose in all but indentation.
    Indented,
    Loose,
}

const STRICTEST_FIRST: [Fit; 3] = [Fit::Exact, Fit::Indented, Fit::Loose];
/// How many of the lines that an anchor may mean are tried. Finding each one's block can take a pass over the file.
const MAX_ANCHOR_LINES: usize = 100;

/// Places the hunks of one file, in the patch's order.
pub(super) struct Locator<'a> {
    lines: &'a [Line<'a>],
    check: Check<'a>,
    /// Each line's [`fingerprint`] and index, sorted. It is built only if a line number is wrong or absent.
    index: OnceCell<Vec<(u64, usize)>>,
    /// This is built only if an anchor is not a whole line.
    folded: OnceCell<FoldedLines>,
    /// Where the previous hunk ended.
    cursor: usize,
    /// How far off the last line number was.
    drift: isize,
    /// The line of the previous hunk's heading, which the next hunk often shares.
    last_heading: Cell<Option<usize>>,
}

impl<'a> Locator<'a> {
    pub(super) fn new(lines: &'a [Line<'a>], check: Check<'a>) -> Self {
        let (index, folded, last_heading) = Default::default();
        Self { lines, check, index, folded, cursor: 0, drift: 0, last_heading }
    }

    /// Returns the index of the first line that `hunk` covers.
    pub(super) fn place(&mut self, hunk: &Hunk<'_>) -> Result<usize> {
        (self.check)()?;
        let old: Vec<&str> = hunk.old_lines().map(|line| line.strip_suffix('\r').unwrap_or(line)).collect();
        // A hunk that only adds gives the number of the line before it. For any other, line 0 is a placeholder.
        let stated = if old.is_empty() { hunk.line } else { hunk.line.and_then(|line| line.checked_sub(1)) };
        let hint = stated.map(|line| line.saturating_add_signed(self.drift));
        let anchors = self.anchor_lines(&hunk.anchors)?;
        let start = if !old.is_empty() {
            self.place_old_lines(hunk, &old, &anchors, hint)?.ok_or_else(|| self.no_match(hunk, &old))?
        } else if let Some(start) = self.place_insertion(hunk, &anchors, hint)? {
            start
        } else {
            // Appending says nothing about where the next hunk lies, so the cursor stays.
            return Ok(self.lines.len());
        };
        if let Some(stated) = stated {
            self.drift = start as isize - stated as isize;
        }
        self.cursor = start + old.len();
        Ok(start)
    }

    /// Places a hunk that only adds lines. `None` means that they are appended.
    fn place_insertion(&self, hunk: &Hunk<'_>, anchors: &[usize], hint: Option<usize>) -> Result<Option<usize>> {
        if hunk.at_end || self.lines.is_empty() {
            return Ok(None);
        }
        if let Some(anchor) = anchors.first() {
            return Ok(Some(anchor + 1));
        }
        if let Some(hint) = hint {
            return Ok(Some(hint.min(self.lines.len())));
        }
        let headings = self.anchor_lines(hunk.heading.as_slice())?;
        Ok(headings.first().map(|heading| heading + 1))
    }

    /// Places a hunk that has `old` lines. `None` means that they match nowhere that the hunk may go.
    fn place_old_lines(
        &self,
        hunk: &Hunk<'_>,
        old: &[&str],
        anchors: &[usize],
        hint: Option<usize>,
    ) -> Result<Option<usize>> {
        if hunk.at_end {
            return Ok(self.last_match(old, anchors.first().copied().unwrap_or(0)));
        }
        let Some(&likeliest) = anchors.first() else { return self.place_unanchored(hunk, old, hint) };
        let in_block = self.match_in_block(anchors, old, None)?;
        Ok(in_block.or_else(|| self.match_after(likeliest, old)))
    }

    /// The match at the very end of the file, or else the last one from the line `from` on.
    fn last_match(&self, old: &[&str], from: usize) -> Option<usize> {
        let at_very_end = self.lines.len().saturating_sub(old.len());
        if self.matches_at(old, at_very_end, Fit::Loose) {
            return Some(at_very_end);
        }
        STRICTEST_FIRST.into_iter().find_map(|fit| self.matches(old, from..usize::MAX, fit).last())
    }

    /// The best match in the block of the first of `anchors` that has one.
    fn match_in_block(&self, anchors: &[usize], old: &[&str], hint: Option<usize>) -> Result<Option<usize>> {
        for &anchor in anchors.iter().take(MAX_ANCHOR_LINES) {
            let block = block(self.lines, anchor);
            // With no line number, a match after the previous hunk is preferred.
            let preferred_from = if hint.is_some() { anchor } else { anchor.max(self.cursor) };
            for fit in [Fit::Visible, Fit::Indented, Fit::Loose] {
                for from in [preferred_from, anchor] {
                    let mut matches = self.matches(old, from..block.end, fit);
                    let Some(first) = matches.next() else { continue };
                    return match hint {
                        Some(hint) => closest(first, matches, hint).map(Some),
                        None => Ok(Some(first)),
                    };
                }
            }
        }
        Ok(None)
    }

    /// The nearest match after an anchor that has none in its block. It may be just some line further up.
    fn match_after(&self, anchor: usize, old: &[&str]) -> Option<usize> {
        let onward = anchor.max(self.cursor);
        let first_in = |starts: Range<usize>, fit: Fit| self.matches(old, starts, fit).next();
        // Text at the margin, as in a long string, ends a block early. So the search first goes on to the next sibling.
        if let Some(end) = next_sibling(self.lines, anchor)
            && let Some(start) = first_in(onward..end, Fit::Indented).or_else(|| first_in(onward..end, Fit::Loose))
        {
            return Some(start);
        }
        let anywhere = |fit: Fit| first_in(onward..usize::MAX, fit).or_else(|| first_in(anchor..usize::MAX, fit));
        anywhere(Fit::Indented).or_else(|| anywhere(Fit::Loose))
    }

    /// Places a hunk that has at most a line number and a heading to go by.
    fn place_unanchored(&self, hunk: &Hunk<'_>, old: &[&str], hint: Option<usize>) -> Result<Option<usize>> {
        // The line number wins if the hunk matches there, unless the heading is found only further down.
        let at_hint = hint.filter(|hint| self.matches_at(old, *hint, Fit::Indented));
        if let Some(start) = at_hint
            && hunk.heading.is_none_or(|heading| self.has_heading_above(heading, start))
        {
            return Ok(at_hint);
        }
        let mut headings = self.anchor_lines(hunk.heading.as_slice()).unwrap_or_default();
        if at_hint.is_some() && headings.is_empty() {
            return Ok(at_hint);
        }

        if let Some(hint) = hint {
            self.sort_by_distance(&mut headings, hint);
        }
        if let Some(start) = self.match_in_block(&headings, old, hint)? {
            return Ok(Some(start));
        }

        // A numbered hunk may lie anywhere. Any other follows the previous hunk, if it can.
        let preferred_from = if hint.is_some() { 0 } else { self.cursor };
        for fit in STRICTEST_FIRST {
            let after_heading = headings.first().and_then(|line| self.matches(old, *line..usize::MAX, fit).next());
            for from in [preferred_from, 0] {
                let mut matches = self.matches(old, after_heading.unwrap_or(from)..usize::MAX, fit).peekable();
                let Some(first) = matches.next() else { continue };
                return match hint {
                    Some(hint) => closest(first, matches, hint).map(Some),
                    None if after_heading.is_some() || matches.peek().is_none() => Ok(Some(first)),
                    None => Err(ambiguous(std::iter::once(first).chain(matches).take(10))),
                };
            }
        }
        Ok(None)
    }

    /// Whether a line at or above `start` holds `heading`. One always does in a diff that a program made.
    fn has_heading_above(&self, heading: &str, start: usize) -> bool {
        let anchor = Anchor::new(heading);
        let holds = |at: &usize| anchor.is_in(self.lines[*at].body) || anchor.is_cut_from(self.lines[*at].body);
        // The previous hunk's heading is tried first, so that many hunks under one heading do not each search for it.
        let previous = self.last_heading.get().filter(|at| *at <= start);
        let found = previous.into_iter().chain((0..=start).rev()).find(holds);
        self.last_heading.set(found);
        found.is_some()
    }

    /// Sorts the lines that a heading may mean by how near their blocks are to `hint`, and keeps only the nearest.
    fn sort_by_distance(&self, headings: &mut Vec<usize>, hint: usize) {
        if headings.len() > MAX_ANCHOR_LINES {
            headings.sort_by_key(|heading| heading.abs_diff(hint));
            headings.truncate(MAX_ANCHOR_LINES);
        }
        headings.sort_by_cached_key(|heading| {
            let block = block(self.lines, *heading);
            hint.abs_diff(hint.clamp(block.start, block.end - 1))
        });
    }

    /// The lines that the last of `anchors` may mean, the likeliest first.
    ///
    /// Each anchor is looked for in the blocks of the one before, and then in the rest of the file after that one.
    fn anchor_lines(&self, anchors: &[&str]) -> Result<Vec<usize>> {
        let mut found: Vec<usize> = Vec::new();
        for text in anchors {
            (self.check)()?;
            let anchor = Anchor::new(text);
            let outers = found.iter().take(MAX_ANCHOR_LINES);
            let mut regions: Vec<_> = outers.map(|outer| outer + 1..block(self.lines, *outer).end).collect();
            let rest_start = found.first().map_or(0, |outer| outer + 1);
            regions.push(rest_start..self.lines.len());
            let mut by_region = regions.into_iter().map(|region| self.lines_named(&anchor, region));
            let Some(named) = by_region.find(|named| !named.is_empty()) else {
                return Err(error!(
                    NoMatch,
                    "no line of the file holds `{}` as whole words, which follows its `@@`. \
                     Copy a line of the file there, or leave `@@` bare.",
                    clip(text.trim(), 200)
                ));
            };
            found = anchor.rank(self.lines, named, self.cursor);
        }
        Ok(found)
    }

    /// The lines of `region` that equal `anchor`, or else those that hold it, or else those that it was cut from.
    fn lines_named(&self, anchor: &Anchor<'_>, region: Range<usize>) -> Vec<usize> {
        let equal: Vec<usize> = self.matches(&[&anchor.text], region.clone(), Fit::Loose).collect();
        if !equal.is_empty() {
            return equal;
        }
        let mentions = self.folded.get_or_init(|| FoldedLines::new(self.lines)).mentioning(anchor, region);
        let holding: Vec<usize> = mentions.iter().copied().filter(|at| anchor.is_in(self.lines[*at].body)).collect();
        if !holding.is_empty() {
            return holding;
        }
        mentions.into_iter().filter(|at| anchor.is_cut_from(self.lines[*at].body)).collect()
    }

    fn no_match(&self, hunk: &Hunk<'_>, old: &[&str]) -> ToolError {
        let is_in_file = |line: &str| self.matches(&[line], 0..usize::MAX, Fit::Loose).next().is_some();
        if let Some(line) = hunk.unmarked.iter().find(|line| !is_blank(line) && !is_in_file(line)) {
            return error!(
                NoMatch,
                "the line `{}` has no marker, and is not in the file. Start each new line with +, and leave out what is not part of the patch.",
                clip(line, 200)
            );
        }
        let lines: Vec<_> = self.lines.iter().map(|line| line.body).collect();
        let place = if hunk.anchors.is_empty() { "in the file" } else { "after its `@@` line" };
        error!(NoMatch, "its context and removed lines are not {place}. {}", describe_nearest(&lines, old))
    }

    /// The lines among `starts` at which `old` matches, in order.
    fn matches(&self, old: &[&str], starts: Range<usize>, fit: Fit) -> impl Iterator<Item = usize> {
        let candidates = self.candidates(old, starts.start).take_while(move |start| *start < starts.end);
        candidates.filter(move |start| self.matches_at(old, *start, fit))
    }

    /// The lines from `from` on at which `old` may match. Only its rarest line is looked up, which gives the fewest.
    fn candidates(&self, old: &[&str], from: usize) -> impl Iterator<Item = usize> + use<'_> {
        let index = self.index.get_or_init(|| {
            let mut index: Vec<_> = self.lines.iter().map(|line| fingerprint(line.body)).zip(0..).collect();
            index.sort_unstable();
            index
        });
        let occurrences = old.iter().map(|line| {
            let wanted = fingerprint(line);
            let start = index.partition_point(|(hash, _)| *hash < wanted);
            let end = index.partition_point(|(hash, _)| *hash <= wanted);
            &index[start..end]
        });
        let (offset, rarest) = occurrences.enumerate().min_by_key(|(_, entries)| entries.len()).unwrap_or_default();
        let too_early = rarest.partition_point(|(_, at)| *at < from + offset);
        rarest[too_early..].iter().map(move |(_, at)| at - offset)
    }

    fn matches_at(&self, old: &[&str], start: usize, fit: Fit) -> bool {
        let Some(lines) = self.lines.get(start..start + old.len()) else { return false };
        lines.iter().zip(old).all(|(line, old)| fit.accepts(line.body, old))
    }
}

impl Fit {
    fn accepts(self, found: &str, given: &str) -> bool {
        if found == given {
            return true;
        }
        match self {
            Self::Exact => false,
            Self::Visible => found.trim_end() == given.trim_end(),
            Self::Indented => {
                let has_given_indent = |found: &str| is_blank(found) || indent_of(found) == indent_of(given);
                // An indented context line that lacks its marker is parsed one space short.
                let is_one_short = found.strip_prefix(' ').is_some_and(has_given_indent);
                (has_given_indent(found) || is_one_short) && fold(found) == fold(given)
            }
            Self::Loose => fold(found) == fold(given),
        }
    }
}

/// The FNV-1a hash of the folded line. A collision costs only time, since every candidate is compared.
fn fingerprint(line: &str) -> u64 {
    fold(line).bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// Of `best` and the `later` matches, which rise, the one nearest to `hint`. A tie is an error.
fn closest(mut best: usize, later: impl Iterator<Item = usize>, hint: usize) -> Result<usize> {
    for start in later {
        match start.abs_diff(hint).cmp(&best.abs_diff(hint)) {
            Ordering::Less => best = start,
            Ordering::Equal => return Err(ambiguous([best, start].into_iter())),
            Ordering::Greater => break,
        }
    }
    Ok(best)
}

fn ambiguous(starts: impl Iterator<Item = usize>) -> ToolError {
    let lines: Vec<_> = starts.map(|start| (start + 1).to_string()).collect();
    error!(
        Ambiguous,
        "it fits at lines {}. Add context lines, or name the enclosing function or class after `@@`.",
        lines.join(", ")
    )
}
