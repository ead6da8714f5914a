//! Finds where a hunk belongs. The body decides; anchors and line numbers pick between its fits.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use super::Hunk;
use super::anchor::{Anchor, FoldedLines, block, next_sibling};
use crate::outcome::{Result, ToolError, error};
use crate::text::clip;
use crate::text::indent::{indent_of, is_blank};
use crate::text::lines::Line;
use crate::text::loose::{fold, nearest};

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

const BEST_FIRST: [Fit; 3] = [Fit::Exact, Fit::Indented, Fit::Loose];
/// How many of the lines that an anchor may mean are tried. Finding each one's block can take a pass over the file.
const MAX_ANCHOR_LINES: usize = 100;

pub(super) struct Locator<'a> {
    lines: &'a [Line<'a>],
    /// Each line's [`fingerprint`] and index, sorted. Built once, and only if a line number is wrong or absent.
    index: OnceCell<Vec<(u64, usize)>>,
    /// Built once, and only if an anchor is not a whole line.
    folded: OnceCell<FoldedLines>,
    /// Where the hunk before ended.
    cursor: usize,
    /// How far off its line number was.
    drift: isize,
    /// The line of its heading, which the next hunk often shares.
    last_heading: Cell<Option<usize>>,
}

impl<'a> Locator<'a> {
    pub(super) fn new(lines: &'a [Line<'a>]) -> Self {
        Self {
            lines,
            index: OnceCell::new(),
            folded: OnceCell::new(),
            cursor: 0,
            drift: 0,
            last_heading: Cell::new(None),
        }
    }

    /// The index of the first line that `hunk` covers.
    pub(super) fn place(&mut self, hunk: &Hunk<'_>) -> Result<usize> {
        let old: Vec<&str> = hunk.old().map(|line| line.strip_suffix('\r').unwrap_or(line)).collect();
        // A hunk that only adds names the line before it. For any other, line 0 is a placeholder.
        let stated = hunk.line.and_then(|line| line.checked_sub(usize::from(!old.is_empty())));
        let hint = stated.map(|line| line.saturating_add_signed(self.drift));
        let anchors = self.anchor_lines(&hunk.anchors)?;
        let start = if !old.is_empty() {
            self.place_body(hunk, &old, &anchors, hint)?
        } else if let Some(start) = self.place_insertion(hunk, &anchors, hint)? {
            start
        } else {
            // Appending says nothing about where the next hunk lies.
            return Ok(self.lines.len());
        };
        self.drift = stated.map_or(self.drift, |line| start as isize - line as isize);
        self.cursor = start + old.len();
        Ok(start)
    }

    /// Where a hunk that only adds lines goes. `None` appends them.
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
        Ok(self.anchor_lines(hunk.heading.as_slice())?.first().map(|heading| heading + 1))
    }

    fn place_body(&self, hunk: &Hunk<'_>, old: &[&str], anchors: &[usize], hint: Option<usize>) -> Result<usize> {
        let last_place = self.lines.len().saturating_sub(old.len());
        if hunk.at_end && self.fits(old, last_place, Fit::Loose) {
            return Ok(last_place);
        }
        let start = if hunk.at_end {
            let from = anchors.first().copied().unwrap_or(0);
            BEST_FIRST.into_iter().find_map(|fit| self.places(old, from..usize::MAX, fit).last())
        } else if anchors.is_empty() {
            self.place_freely(hunk, old, hint)?
        } else {
            self.under(anchors, old, None)?.or_else(|| self.after(anchors, old))
        };
        start.ok_or_else(|| self.no_match(hunk, old))
    }

    /// The best fit in the block of the first of `anchors` that has one.
    fn under(&self, anchors: &[usize], old: &[&str], hint: Option<usize>) -> Result<Option<usize>> {
        for &anchor in anchors.iter().take(MAX_ANCHOR_LINES) {
            let block = block(self.lines, anchor);
            let onward = if hint.is_some() { anchor } else { anchor.max(self.cursor) };
            for fit in [Fit::Visible, Fit::Indented, Fit::Loose] {
                for from in [onward, anchor] {
                    let mut places = self.places(old, from..block.end, fit);
                    let Some(first) = places.next() else { continue };
                    return hint.map_or(Ok(first), |hint| closest(first, places, hint)).map(Some);
                }
            }
        }
        Ok(None)
    }

    /// The nearest fit after an anchor that has none in its block, such as one that is merely a line further up.
    fn after(&self, anchors: &[usize], old: &[&str]) -> Option<usize> {
        let anchor = *anchors.first()?;
        let onward = anchor.max(self.cursor);
        let nearest = |starts: Range<usize>, fit: Fit| self.places(old, starts, fit).next();
        // Text at the margin, as in a long string, ends a block early. What follows it is still the anchor's.
        if let Some(end) = next_sibling(self.lines, anchor)
            && let Some(start) = nearest(onward..end, Fit::Indented).or_else(|| nearest(onward..end, Fit::Loose))
        {
            return Some(start);
        }
        let anywhere = |fit: Fit| nearest(onward..usize::MAX, fit).or_else(|| nearest(anchor..usize::MAX, fit));
        anywhere(Fit::Indented).or_else(|| anywhere(Fit::Loose))
    }

    /// Places a hunk that has at most a line number and a heading to go by.
    fn place_freely(&self, hunk: &Hunk<'_>, old: &[&str], hint: Option<usize>) -> Result<Option<usize>> {
        let numbered = hint.filter(|hint| self.fits(old, *hint, Fit::Indented));
        if numbered.is_some_and(|start| hunk.heading.is_none_or(|heading| self.is_below(heading, start))) {
            return Ok(numbered);
        }
        let headings = self.anchor_lines(hunk.heading.as_slice()).unwrap_or_default();
        if numbered.is_some() && headings.is_empty() {
            return Ok(numbered);
        }
        let headings = self.nearest_first(headings, hint);
        if let Some(start) = self.under(&headings, old, hint)? {
            return Ok(Some(start));
        }
        // A numbered hunk may lie anywhere. Others follow the one before, if they can.
        let onward = if hint.is_some() { 0 } else { self.cursor };
        for fit in BEST_FIRST {
            let below = headings.first().and_then(|line| self.places(old, *line..usize::MAX, fit).next());
            for from in [onward, 0] {
                let mut places = self.places(old, below.unwrap_or(from)..usize::MAX, fit).peekable();
                let Some(first) = places.next() else { continue };
                return match hint {
                    Some(hint) => closest(first, places, hint).map(Some),
                    None if below.is_some() || places.peek().is_none() => Ok(Some(first)),
                    None => Err(ambiguous(std::iter::once(first).chain(places).take(10))),
                };
            }
        }
        Ok(None)
    }

    /// Whether a line at or above `start` holds `heading`. It always does in a diff that a program made.
    fn is_below(&self, heading: &str, start: usize) -> bool {
        let anchor = Anchor::new(heading);
        let holds = |at: &usize| anchor.is_in(self.lines[*at].body) || anchor.is_cut_from(self.lines[*at].body);
        let found = self.last_heading.get().into_iter().chain((0..=start).rev()).filter(|at| *at <= start).find(holds);
        self.last_heading.set(found);
        found.is_some()
    }

    /// Orders lines that read the same by how near their blocks are to `hint`.
    fn nearest_first(&self, mut headings: Vec<usize>, hint: Option<usize>) -> Vec<usize> {
        if let Some(hint) = hint {
            if headings.len() > MAX_ANCHOR_LINES {
                headings.sort_by_key(|heading| heading.abs_diff(hint));
                headings.truncate(MAX_ANCHOR_LINES);
            }
            headings.sort_by_cached_key(|heading| {
                let block = block(self.lines, *heading);
                hint.abs_diff(hint.clamp(block.start, block.end - 1))
            });
        }
        headings
    }

    /// The lines that the last of `anchors` may mean, the likeliest first. Each is looked for under the one before.
    fn anchor_lines(&self, anchors: &[&str]) -> Result<Vec<usize>> {
        let mut found: Vec<usize> = Vec::new();
        for text in anchors {
            let anchor = Anchor::new(text);
            let outers = found.iter().take(MAX_ANCHOR_LINES);
            let mut regions: Vec<_> = outers.map(|outer| outer + 1..block(self.lines, *outer).end).collect();
            regions.push(found.first().map_or(0, |outer| outer + 1)..self.lines.len());
            let mut named = regions.into_iter().map(|region| self.lines_named(&anchor, region));
            let Some(named) = named.find(|named| !named.is_empty()) else {
                return Err(error!(
                    NoMatch,
                    "no line of the file holds `{}` as whole words, which follows its `@@`.",
                    clip(text.trim(), 200)
                ));
            };
            found = anchor.rank(self.lines, named, self.cursor);
        }
        Ok(found)
    }

    /// The lines of `region` that are `anchor`, or else those that hold it, or else those that it was cut from.
    fn lines_named(&self, anchor: &Anchor<'_>, region: Range<usize>) -> Vec<usize> {
        let whole: Vec<usize> = self.places(&[&anchor.words], region.clone(), Fit::Loose).collect();
        if !whole.is_empty() {
            return whole;
        }
        let mentions = self.folded.get_or_init(|| FoldedLines::new(self.lines)).mentioning(anchor, region);
        let (holding, mut others): (Vec<_>, Vec<_>) =
            mentions.into_iter().partition(|at| anchor.is_in(self.lines[*at].body));
        if !holding.is_empty() {
            return holding;
        }
        others.retain(|at| anchor.is_cut_from(self.lines[*at].body));
        others
    }

    fn no_match(&self, hunk: &Hunk<'_>, old: &[&str]) -> ToolError {
        let is_in_file = |line: &str| self.places(&[line], 0..usize::MAX, Fit::Loose).next().is_some();
        if let Some(line) = hunk.unmarked.iter().find(|line| !is_blank(line) && !is_in_file(line)) {
            return error!(
                NoMatch,
                "the line `{}` has no marker, and is not in the file. Start each new line with +, and leave out what is not part of the patch.",
                clip(line, 200)
            );
        }
        let lines: Vec<_> = self.lines.iter().map(|line| line.body).collect();
        let place = if hunk.anchors.is_empty() { "in the file" } else { "after its `@@` line" };
        error!(NoMatch, "its context and removed lines are not {place}. {}", nearest(&lines, old))
    }

    /// The places among `starts` where `old` fits, in order.
    fn places(&self, old: &[&str], starts: Range<usize>, fit: Fit) -> impl Iterator<Item = usize> {
        let candidates = self.candidates(old, starts.start).take_while(move |start| *start < starts.end);
        candidates.filter(move |start| self.fits(old, *start, fit))
    }

    /// The starts, from `from` on, at which the rarest line of `old` may line up.
    fn candidates(&self, old: &[&str], from: usize) -> impl Iterator<Item = usize> + use<'_> {
        let index = self.index.get_or_init(|| {
            let mut index: Vec<_> = self.lines.iter().map(|line| fingerprint(line.body)).zip(0..).collect();
            index.sort_unstable();
            index
        });
        let places = old.iter().map(|line| fingerprint(line)).map(|wanted| {
            &index[index.partition_point(|entry| entry.0 < wanted)..index.partition_point(|entry| entry.0 <= wanted)]
        });
        let (offset, places) = places.enumerate().min_by_key(|(_, places)| places.len()).unwrap_or_default();
        places[places.partition_point(|(_, at)| *at < from + offset)..].iter().map(move |(_, at)| at - offset)
    }

    fn fits(&self, old: &[&str], start: usize, fit: Fit) -> bool {
        let Some(lines) = self.lines.get(start..start + old.len()) else { return false };
        lines.iter().zip(old).all(|(line, old)| fit.accepts(line.body, old))
    }
}

impl Fit {
    fn accepts(self, found: &str, given: &str) -> bool {
        // A context line that lacks its marker comes out one space short.
        let has_indent = |found: &str| is_blank(found) || indent_of(found) == indent_of(given);
        match self {
            _ if found == given => true,
            Self::Exact => false,
            Self::Visible => found.trim_end() == given.trim_end(),
            Self::Indented => {
                fold(found) == fold(given) && (has_indent(found) || found.strip_prefix(' ').is_some_and(has_indent))
            }
            Self::Loose => fold(found) == fold(given),
        }
    }
}

/// FNV-1a of the folded line. A collision costs only time, since every candidate is compared.
fn fingerprint(line: &str) -> u64 {
    fold(line).bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

fn closest(mut best: usize, later: impl Iterator<Item = usize>, hint: usize) -> Result<usize> {
    for start in later {
        match start.abs_diff(hint).cmp(&best.abs_diff(hint)) {
            std::cmp::Ordering::Less => best = start,
            std::cmp::Ordering::Equal => return Err(ambiguous([best, start].into_iter())),
            std::cmp::Ordering::Greater => break,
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
