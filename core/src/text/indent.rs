//! Carries the file's indentation over to new lines, after a match that forgave it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::rewrite::Mark;
use crate::outcome::{Result, error};

/// For all of a file's new lines together. A wide indent times many lines could fill the memory.
const MAX_INDENT_BYTES: usize = 128 * 1024 * 1024;
/// The columns of a tab or a level, where nothing says otherwise.
pub(super) const USUAL_LEVEL: usize = 4;
/// How many lines on each side of a match are enough to tell the file's [`Style`].
pub(super) const NEARBY: usize = 100;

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

/// How some lines are indented.
#[derive(Clone, Copy)]
pub(super) struct Style {
    uses_tabs: bool,
    /// The commonest number of spaces by which a line goes deeper than the one before.
    level: Option<usize>,
}

impl Style {
    pub(super) fn of<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let lines: Vec<&str> = lines.filter(|line| !is_blank(line)).collect();
        let mut steps = BTreeMap::new();
        for pair in lines.windows(2) {
            let step = columns(pair[1], 0).saturating_sub(columns(pair[0], 0));
            // A continued line and a comment's stars are lined up with something, which is no level.
            if step > 1 && !pair[0].trim_end().ends_with([',', '(', '\\']) {
                *steps.entry(step).or_insert(0) += 1;
            }
        }
        let commonest = steps.into_iter().max_by_key(|&(step, times)| (times, Reverse(step)));
        let starting_with = |c: char| lines.iter().filter(|line| line.starts_with(c)).count();
        Self { uses_tabs: starting_with('\t') > starting_with(' '), level: commonest.map(|(step, _)| step) }
    }

    pub(super) fn level(self) -> usize {
        self.level.unwrap_or(USUAL_LEVEL)
    }
}

/// The indentation of one matched line, as the caller gave it and as the file has it.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub(super) position: usize,
    pub(super) given: &'a str,
    pub(super) found: &'a str,
}

/// The pairs of the `matched` lines that are not blank.
pub(super) fn pairs<'a>(matched: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<Pair<'a>> {
    let written = matched.enumerate().filter(|(_, (given, _))| !is_blank(given));
    written
        .map(|(position, (given, found))| Pair { position, given: indent_of(given), found: indent_of(found) })
        .collect()
}

/// Where a new line goes, by the position of a matched line.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Replacing(usize),
    Before(usize),
}

/// How the caller's indentation corresponds to the file's, learnt from the matched lines.
pub(super) struct Reindent<'a> {
    pairs: Vec<Pair<'a>>,
    /// The columns of one level, and so of a tab, in the caller's lines.
    given_level: usize,
    /// The same in the file's.
    found_level: usize,
    uses_tabs: bool,
}

impl<'a> Reindent<'a> {
    /// `new_lines` are the caller's. `None` when no indentation differs.
    pub(super) fn learn<'n>(
        pairs: Vec<Pair<'a>>,
        file: Style,
        new_lines: impl Iterator<Item = &'n str>,
    ) -> Option<Self> {
        let first = *pairs.iter().find(|pair| pair.given != pair.found)?;
        let indented = pairs.iter().find(|pair| !pair.found.is_empty());
        let uses_tabs = indented.map_or(file.uses_tabs, |pair| pair.found.starts_with('\t'));
        let found_level = |given_level: usize| if uses_tabs { given_level } else { file.level() };
        // The right level is the one by which all matched lines are equally far off.
        let agreeing = |level: usize| {
            let offset = |pair: &Pair<'_>| {
                let found = columns(pair.found, found_level(level)) as i128 * level as i128;
                found - columns(pair.given, level) as i128 * found_level(level) as i128
            };
            let expected = offset(&first);
            pairs.iter().filter(|pair| offset(pair) == expected).count()
        };
        // Lines that all lie at one depth agree on any level, so the likeliest comes first.
        let shown = Style::of(new_lines).level.filter(|level| [2, 4].contains(level) || (uses_tabs && *level == 8));
        let levels = shown.into_iter().chain([found_level(USUAL_LEVEL), 4, 2, 8, 3, 1]);
        let given_level = levels.min_by_key(|level| Reverse(agreeing(*level)))?;
        Some(Self { pairs, given_level, found_level: found_level(given_level), uses_tabs })
    }

    /// Adds to `spent` the most that the new lines of `script` can be indented by.
    pub(super) fn afford(&self, script: &[(Mark, &str)], spent: &mut usize) -> Result<()> {
        let widest = self.pairs.iter().map(|pair| pair.found.len()).max().unwrap_or(0);
        let scale = self.found_level.div_ceil(self.given_level);
        for (_, line) in script.iter().filter(|(mark, _)| *mark == Mark::Add) {
            let deeper = columns(line, self.given_level).saturating_mul(scale);
            *spent = spent.saturating_add(deeper).saturating_add(widest);
        }
        if *spent > MAX_INDENT_BYTES {
            return Err(error!(
                TooLarge,
                "indenting the new lines like the file's could take more than {MAX_INDENT_BYTES} bytes. Copy the old lines exactly."
            ));
        }
        Ok(())
    }

    /// The indentation that the new `line` gets in the file. `None` if the matched lines do not settle it.
    pub(super) fn indent_for(&self, line: &str, slot: Slot) -> Option<String> {
        let depth = columns(line, self.given_level);
        let model = self.model(depth, slot)?;
        let model_depth = columns(model.given, self.given_level);
        let distance = depth.abs_diff(model_depth);
        let shift = distance / self.given_level * self.found_level + distance % self.given_level;
        if depth >= model_depth {
            return Some(format!("{}{}", model.found, self.spell(shift)));
        }
        // One column too far left is a slip. Any more would put lines of different depths at the margin.
        let room = columns(model.found, self.found_level);
        (shift <= room + 1).then(|| self.spell(room.saturating_sub(shift)))
    }

    /// The matched line to measure from: a whole number of levels away, then nearest in depth, then in place.
    fn model(&self, depth: usize, slot: Slot) -> Option<Pair<'a>> {
        // A window keeps a huge replacement linear.
        const WINDOW: usize = 50;
        let (Slot::Replacing(position) | Slot::Before(position)) = slot;
        let next = self.pairs.partition_point(|pair| pair.position < position);
        let rank = |index: &usize| {
            let distance = columns(self.pairs[*index].given, self.given_level).abs_diff(depth);
            let is_above_gap = matches!(slot, Slot::Before(_)) && *index < next;
            (!distance.is_multiple_of(self.given_level), distance, index.abs_diff(next) - usize::from(is_above_gap))
        };
        let window = next.saturating_sub(WINDOW)..self.pairs.len().min(next + WINDOW);
        let above = self.pairs[window.clone().min_by_key(rank)?];
        let below = self.pairs[window.rev().min_by_key(rank)?];
        // Between two lines that the caller indents alike and the file does not, a new line could go with either.
        (above.given != below.given || above.found == below.found).then_some(above)
    }

    fn spell(&self, columns: usize) -> String {
        if !self.uses_tabs {
            return " ".repeat(columns);
        }
        "\t".repeat(columns / self.found_level) + &" ".repeat(columns % self.found_level)
    }
}
