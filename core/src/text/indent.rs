//! Gives new lines the file's indentation, after a match whose old lines were indented differently.
//!
//! The matched lines show how the caller's indentation maps to the file's. A new line is measured against one of them,
//! and gets that line's indentation in the file, plus or minus the same number of levels:
//!
//! ```text
//!            given         in the file
//! matched:   "if a:"       "\tif a:"
//! matched:   "  b()"       "\t\tb()"
//! new:       "    c()"     "\t\t\tc()"     one level below b()
//! ```

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::messages::clip;
use super::rewrite::Mark;
use crate::outcome::{Result, error};

/// The most indentation that all of a file's new lines may get. A wide indent times many lines could fill the memory.
const MAX_INDENT_BYTES: usize = 128 * 1024 * 1024;
/// The width in columns of a tab or a level, where nothing says otherwise.
pub(super) const DEFAULT_LEVEL: usize = 4;
/// How many lines on each side of a match are looked at to tell the file's [`Style`].
pub(super) const NEARBY_LINES: usize = 100;

pub(super) fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

pub(super) fn is_blank(line: &str) -> bool {
    line.trim_start().is_empty()
}

/// The columns that a line is indented by, if a tab takes `tab` of them.
pub(super) fn columns(line: &str, tab: usize) -> usize {
    indent_of(line).chars().map(|c| if c == '\t' { tab } else { 1 }).sum()
}

/// The columns that a line is indented by, with tabs of the default width.
pub(super) fn depth(line: &str) -> usize {
    columns(line, DEFAULT_LEVEL)
}

/// How some lines are indented.
#[derive(Clone, Copy)]
pub(super) struct Style {
    uses_tabs: bool,
    /// The most common number of spaces by which a line goes deeper than the one before.
    level: Option<usize>,
}

impl Style {
    pub(super) fn of<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let lines: Vec<&str> = lines.filter(|line| !is_blank(line)).collect();
        let mut steps = BTreeMap::new();
        for (above, line) in lines.iter().zip(lines.iter().skip(1)) {
            let step = columns(line, 0).saturating_sub(columns(above, 0));
            // The stars of a block comment and a continued line are aligned with something, so their step is no level.
            if step > 1 && !above.trim_end().ends_with([',', '(', '\\']) {
                *steps.entry(step).or_insert(0) += 1;
            }
        }
        let most_common = steps.into_iter().max_by_key(|&(step, times)| (times, Reverse(step)));
        let starting_with = |c: char| lines.iter().filter(|line| line.starts_with(c)).count();
        Self { uses_tabs: starting_with('\t') > starting_with(' '), level: most_common.map(|(step, _)| step) }
    }

    pub(super) fn level(self) -> usize {
        self.level.unwrap_or(DEFAULT_LEVEL)
    }
}

/// The indentation of one matched line, as the caller gave it and as the file has it.
#[derive(Clone, Copy)]
pub(super) struct IndentPair<'a> {
    /// The line's index among the matched lines.
    pub(super) position: usize,
    pub(super) given: &'a str,
    pub(super) found: &'a str,
}

/// The indentation of each of the `matched` lines that is not blank. Each comes as given and as found.
pub(super) fn indent_pairs<'a>(matched: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<IndentPair<'a>> {
    matched
        .enumerate()
        .filter(|(_, (given, _))| !is_blank(given))
        .map(|(position, (given, found))| IndentPair { position, given: indent_of(given), found: indent_of(found) })
        .collect()
}

/// Where a new line goes, by the position of a matched line.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Replacing(usize),
    Before(usize),
}

/// The mapping from the caller's indentation to the file's.
pub(super) struct Reindent<'a> {
    pairs: Vec<IndentPair<'a>>,
    /// The width in columns of one level, and so of a tab, in the caller's lines.
    given_level: usize,
    /// The same width in the file's lines.
    found_level: usize,
    uses_tabs: bool,
}

impl<'a> Reindent<'a> {
    /// Works out the mapping from the matched lines and the caller's `new_lines`. None is needed if no `pairs` differ.
    pub(super) fn infer<'n>(
        pairs: Vec<IndentPair<'a>>,
        file: Style,
        new_lines: impl Iterator<Item = &'n str>,
    ) -> Option<Self> {
        let first_different = *pairs.iter().find(|pair| pair.given != pair.found)?;
        let uses_tabs = match pairs.iter().find(|pair| !pair.found.is_empty()) {
            Some(indented) => indented.found.starts_with('\t'),
            None => file.uses_tabs,
        };
        let found_level = |given_level: usize| if uses_tabs { given_level } else { file.level() };

        // With the right width for the caller's levels, all matched lines are off by the same number of levels.
        let agreeing_lines = |level: usize| {
            // The difference in levels is multiplied by both widths, which keeps it a whole number.
            let offset = |pair: &IndentPair<'_>| {
                let found = columns(pair.found, found_level(level)) as i128 * level as i128;
                let given = columns(pair.given, level) as i128 * found_level(level) as i128;
                found - given
            };
            let expected = offset(&first_different);
            pairs.iter().filter(|pair| offset(pair) == expected).count()
        };
        // Lines that all lie at one depth agree on any width. The first candidate wins a tie, so the likeliest leads.
        let is_usual = |level: &usize| [2, 4].contains(level) || (uses_tabs && *level == 8);
        let level_of_new_lines = Style::of(new_lines).level.filter(is_usual);
        let candidates = level_of_new_lines.into_iter().chain([found_level(DEFAULT_LEVEL), 4, 2, 8, 3, 1]);
        let given_level = candidates.min_by_key(|level| Reverse(agreeing_lines(*level)))?;
        Some(Self { pairs, given_level, found_level: found_level(given_level), uses_tabs })
    }

    /// Adds to `total` the most bytes that the new lines of `script` can be indented by, and fails past the limit.
    pub(super) fn check_size(&self, script: &[(Mark, &str)], total: &mut usize) -> Result<()> {
        let widest = self.pairs.iter().map(|pair| pair.found.len()).max().unwrap_or(0);
        let scale = self.found_level.div_ceil(self.given_level);
        for (_, line) in script.iter().filter(|(mark, _)| *mark == Mark::Add) {
            let deeper = columns(line, self.given_level).saturating_mul(scale);
            *total = total.saturating_add(deeper).saturating_add(widest);
        }
        if *total > MAX_INDENT_BYTES {
            return Err(error!(
                TooLarge,
                "indenting the new lines like the file's could take more than {MAX_INDENT_BYTES} bytes. Copy the old lines exactly."
            ));
        }
        Ok(())
    }

    /// The indentation that the new `line` gets in the file. It is an error if the matched lines leave that open.
    pub(super) fn indent_for(&self, line: &str, slot: Slot) -> Result<String> {
        let unclear = || {
            error!(
                Ambiguous,
                "the old lines are not indented as in the file, so it is unclear how deep `{}` belongs. Copy their indentation exactly.",
                clip(line.trim(), 200)
            )
        };
        let depth = columns(line, self.given_level);
        let reference = self.reference_line(depth, slot).ok_or_else(unclear)?;
        let reference_depth = columns(reference.given, self.given_level);
        let distance = depth.abs_diff(reference_depth);
        // Whole levels are scaled to the file's width. The rest is alignment, and stays as it is.
        let shift = distance / self.given_level * self.found_level + distance % self.given_level;
        if depth >= reference_depth {
            return Ok(format!("{}{}", reference.found, self.whitespace(shift)));
        }
        // One column past the left margin is a slip. Any more would put lines of different depths at the margin.
        let room = columns(reference.found, self.found_level);
        if shift > room + 1 {
            return Err(unclear());
        }
        Ok(self.whitespace(room.saturating_sub(shift)))
    }

    /// Picks the matched line against which a new line of this `depth` is measured.
    ///
    /// The best one is a whole number of levels away, then nearest in depth, then nearest in position.
    fn reference_line(&self, depth: usize, slot: Slot) -> Option<IndentPair<'a>> {
        // Only this many lines on each side are considered, so that a huge replacement takes linear time.
        const WINDOW: usize = 50;
        let (Slot::Replacing(position) | Slot::Before(position)) = slot;
        let next = self.pairs.partition_point(|pair| pair.position < position);
        let rank = |index: &usize| {
            let columns_away = columns(self.pairs[*index].given, self.given_level).abs_diff(depth);
            // An inserted line is as near to the line above it as to the one below.
            let is_above_insertion = matches!(slot, Slot::Before(_)) && *index < next;
            let lines_away = index.abs_diff(next) - usize::from(is_above_insertion);
            (!columns_away.is_multiple_of(self.given_level), columns_away, lines_away)
        };
        let window = next.saturating_sub(WINDOW)..self.pairs.len().min(next + WINDOW);
        let above = self.pairs[window.clone().min_by_key(rank)?];
        let below = self.pairs[window.rev().min_by_key(rank)?];
        // If the caller indents two equally good lines alike and the file does not, the new line could go with either.
        if above.given == below.given && above.found != below.found {
            return None;
        }
        Some(above)
    }

    /// That many columns of indentation, in tabs or spaces as the file has it.
    fn whitespace(&self, columns: usize) -> String {
        if !self.uses_tabs {
            return " ".repeat(columns);
        }
        "\t".repeat(columns / self.found_level) + &" ".repeat(columns % self.found_level)
    }
}
