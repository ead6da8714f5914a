//! Decides how an edit's new lines are indented when its old text leaves out some of the first line's indentation.
//!
//! A match need not start at the start of a line, so this can happen even in an exact match. The later lines of the new
//! text can then be meant in two ways: as written, or relative to the first line. If the file has `a()` after eight
//! spaces:
//!
//! ```text
//! old          new                     the later lines are
//! "a()"        "a()\n        b()"      as written
//! "    a()"    "    a()\n    b()"      relative, so b() gets eight spaces too
//! "a()"        "a()\nb()"              unclear, so the edit is refused
//! ```
//!
//! If the old text has several lines, their indentation in the file decides. If it has one, the reading wins that puts
//! the second new line at a plausible depth.

use std::ops::Range;

use super::indent::{
    DEFAULT_LEVEL, IndentPair, NEARBY_LINES, Reindent, Style, columns, depth, indent_of, indent_pairs, is_blank,
};
use crate::outcome::{Result, error};

/// Where a replacement starts, and how its lines are indented.
pub(super) struct Margin<'a> {
    /// This lies before the match if the first line's indentation is replaced too.
    pub(super) start: usize,
    pub(super) reindent: Option<Reindent<'a>>,
    /// The indentation of the first new line, if `reindent` does not apply to it.
    pub(super) first_indent: Option<&'a str>,
}

impl Margin<'_> {
    /// The new text goes in at `start` with its own indentation.
    fn as_written(start: usize) -> Self {
        Self { start, reindent: None, first_indent: None }
    }
}

/// One match of the `old` lines in `text`, which has LF line ends.
pub(super) struct Match<'a> {
    pub(super) text: &'a str,
    pub(super) span: Range<usize>,
    pub(super) old: &'a [&'a str],
    pub(super) new: &'a [&'a str],
    pub(super) is_loose: bool,
}

/// How the later lines of the new text are meant.
enum Reading {
    AsWritten,
    Relative,
    Unclear,
}

impl<'a> Match<'a> {
    pub(super) fn margin(&self) -> Result<Margin<'a>> {
        let deletes_whole_lines = self.new == [""] && self.old.last() == Some(&"");
        if !self.is_loose && self.new.len() == 1 && !deletes_whole_lines {
            return Ok(Margin::as_written(self.span.start));
        }
        let found_lines = self.text[self.span.clone()].split('\n');
        let mut pairs = indent_pairs(self.old.iter().copied().zip(found_lines));
        let Some(line_start) = self.line_start() else {
            // The first line continues other text, so it has no indentation to learn from.
            pairs.retain(|pair| pair.position > 0);
            let first_indent = self.space_before_first_line();
            return Ok(Margin { start: self.span.start, reindent: self.reindent(pairs), first_indent });
        };
        // If the first line's indentation stayed, it would end up before the line that follows the deleted ones.
        if deletes_whole_lines {
            return Ok(Margin::as_written(line_start));
        }

        let whole_indent = indent_of(&self.text[line_start..]);
        pairs[0].found = whole_indent;
        if let Some(left_out) = whole_indent.strip_suffix(pairs[0].given) {
            if left_out.is_empty() {
                return Ok(Margin { start: line_start, reindent: self.reindent(pairs), first_indent: None });
            }
            if !self.is_relative(&pairs, left_out)? {
                return Ok(Margin::as_written(line_start + left_out.len()));
            }
        }
        let mut first_indent = None;
        if self.only_first_line_lacks_indent(&pairs) {
            pairs.remove(0);
            if indent_of(self.new[0]).is_empty() {
                first_indent = Some(whole_indent);
            }
        }
        Ok(Margin { start: line_start, reindent: self.reindent(pairs), first_indent })
    }

    /// The start of the match's first line, if the match starts with that line's first word.
    fn line_start(&self) -> Option<usize> {
        if is_blank(self.old[0]) {
            return None;
        }
        let before = self.text[..self.span.start].trim_end_matches(|c: char| c.is_whitespace() && c != '\n');
        if before.is_empty() || before.ends_with('\n') { Some(before.len()) } else { None }
    }

    /// The space between other text and a first new line that continues it. After a loose match, the file's own space
    /// stays unless the caller changed it.
    fn space_before_first_line(&self) -> Option<&'a str> {
        if !self.is_loose {
            return None;
        }
        let found = self.text[self.span.clone()].split('\n').next().unwrap_or_default();
        let is_unchanged = indent_of(self.new[0]) == indent_of(self.old[0]);
        Some(indent_of(if is_unchanged { found } else { self.new[0] }))
    }

    fn reindent(&self, pairs: Vec<IndentPair<'a>>) -> Option<Reindent<'a>> {
        // This is the usual case, and it needs no look at the surrounding lines.
        if pairs.iter().all(|pair| pair.given == pair.found) {
            return None;
        }
        Reindent::infer(pairs, self.nearby_style(), self.new.iter().copied())
    }

    fn nearby_style(&self) -> Style {
        const TYPICAL_LINE_BYTES: usize = 40;
        let reach = NEARBY_LINES * TYPICAL_LINE_BYTES;
        let start = self.text.floor_char_boundary(self.span.start.saturating_sub(reach));
        let end = self.text.floor_char_boundary(self.span.end + reach);
        let partial_lines = usize::from(start > 0);
        Style::of(self.text[start..end].split('\n').skip(partial_lines))
    }

    /// Whether the first old line was copied from its first word on, and the others with their indentation. The step
    /// from the first line to the others is then larger in the caller's text than in the file.
    fn only_first_line_lacks_indent(&self, pairs: &[IndentPair<'_>]) -> bool {
        let [first, others @ ..] = pairs else { return false };
        let level = self.nearby_style().level();
        let Some(outermost) = others.iter().min_by_key(|pair| columns(pair.given, level)) else { return false };
        let found_step = columns(outermost.found, level).saturating_sub(columns(first.found, level));
        let step_in_default_levels = found_step / level * DEFAULT_LEVEL;
        first.given.is_empty() && depth(outermost.given) > found_step.max(step_in_default_levels)
    }

    /// Whether the later new lines also lack the indentation that the first old line `left_out`.
    fn is_relative(&self, pairs: &[IndentPair<'_>], left_out: &str) -> Result<bool> {
        let reading = match pairs {
            [first, others @ ..] if !others.is_empty() => self.reading_by_old_lines(first, others),
            _ => self.reading_by_new_lines(depth(left_out)),
        };
        match reading {
            Reading::AsWritten => Ok(false),
            Reading::Relative => Ok(true),
            Reading::Unclear if self.is_loose => Ok(true),
            Reading::Unclear => Err(error!(
                Ambiguous,
                "`old_string` leaves out indentation that line {} has, so the further lines of `new_string` may be indented too little. Start both with the line's whole indentation, and indent every line as it should be in the file.",
                self.text[..self.span.start].matches('\n').count() + 1
            )),
        }
    }

    /// Takes the later new lines to be meant as the later old lines are.
    fn reading_by_old_lines(&self, first: &IndentPair<'_>, others: &[IndentPair<'_>]) -> Reading {
        if others.iter().any(|pair| pair.given != pair.found) {
            return Reading::Relative;
        }
        // A later line that repeats the first line's short indentation may be meant to line up with it, unless the
        // file really has lines at that depth.
        let is_repeated = self.new[1..].iter().any(|line| !is_blank(line) && indent_of(line) == first.given);
        let is_real_depth = first.given.is_empty() || others.iter().any(|pair| pair.given == first.given);
        if is_repeated && !is_real_depth { Reading::Unclear } else { Reading::AsWritten }
    }

    /// Picks the reading that puts the second new line at a plausible depth. `left_out` is in columns.
    fn reading_by_new_lines(&self, left_out: usize) -> Reading {
        // A preprocessor's lines stand at the margin whatever surrounds them, so they show nothing.
        let is_code = |line: &&str| !is_blank(line) && !is_directive(line);
        let Some(second) = self.new[1..].iter().copied().find(is_code) else { return Reading::AsWritten };
        let first = if is_blank(self.new[0]) { self.old[0] } else { self.new[0] };
        let follows_gap = is_blank(self.new[1]);
        let has_some_indent = !indent_of(self.old[0]).is_empty();
        // These are the first line's depth in the caller's text, and the depth that it will have in the file.
        let given_depth = depth(first);
        let full_depth = given_depth + left_out;

        // The second line starts the block that the first one opens, so it belongs one level deeper.
        if opens_block(first) && depth(second) > given_depth {
            let is_one_level_in = depth(second) - given_depth == self.nearby_style().level();
            // Some blocks, like a `switch` or a list in YAML, are not indented.
            let is_flat = opens_block(self.old[0]) && depth(self.next_line()) <= depth(self.old[0]) + left_out;
            if is_flat || (depth(second) > full_depth && !is_one_level_in) {
                return Reading::AsWritten;
            }
            return if has_some_indent { Reading::Relative } else { Reading::Unclear };
        }

        // Otherwise the second line most likely lines up with the first.
        if has_some_indent {
            if depth(second) >= full_depth {
                return Reading::AsWritten;
            }
            let stays_in_block = !follows_gap || depth(self.next_line()) >= full_depth;
            return if depth(second) == given_depth && stays_in_block { Reading::Relative } else { Reading::Unclear };
        }

        // It is usual to start at a line's first word. So only a second line at the very margin is suspect, and only if
        // nothing explains why it stands there.
        let rest_of_line = self.text[self.span.end..].split('\n').next().unwrap_or_default();
        let is_whole_line = is_blank(rest_of_line) || self.old.len() > 1;
        let starts_top_level = follows_gap && (depth(self.next_line()) == 0 || opens_block(second));
        if depth(second) > 0 || closes_block(second) || starts_top_level || !is_whole_line || self.is_next_item(second)
        {
            return Reading::AsWritten;
        }
        Reading::Unclear
    }

    /// Whether the match lies in the text of a list item at the margin, and `line` starts another such item.
    fn is_next_item(&self, line: &str) -> bool {
        let mut above = self.text[..self.span.start].rsplit('\n').take(NEARBY_LINES);
        let outermost = above.find(|line| !is_blank(line) && indent_of(line).is_empty());
        is_list_item(line) && outermost.is_some_and(is_list_item) && !is_list_item(self.old[0])
    }

    /// The file's next line that is not blank, after the line on which the match starts.
    fn next_line(&self) -> &'a str {
        self.text[self.span.start..].split('\n').skip(1).find(|line| !is_blank(line)).unwrap_or_default()
    }
}

fn is_directive(line: &str) -> bool {
    line.strip_prefix('#').is_some_and(|rest| rest.starts_with(char::is_alphabetic))
}

fn is_list_item(line: &str) -> bool {
    let unnumbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
    ["- ", "* ", "+ ", ". ", ") "].iter().any(|bullet| unnumbered.starts_with(bullet))
}

fn opens_block(line: &str) -> bool {
    line.trim_end().ends_with([':', '{', '(', '['])
}

fn closes_block(line: &str) -> bool {
    const WORDS: [&str; 9] = ["end", "endif", "fi", "done", "esac", "else", "elif", "except", "finally"];
    let word = line.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    line.starts_with(['}', ')', ']']) || line.starts_with("</") || line.starts_with("```") || WORDS.contains(&word)
}
