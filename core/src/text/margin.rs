//! Works out how an edit's new lines are to be indented.
//!
//! A match need not start at the start of a line, so even an exact one may leave out some of the indentation. The
//! further lines of the new text are then either indented as the file is, or only relative to the first line.

use std::ops::Range;

use super::indent::{NEARBY, Pair, Reindent, Style, USUAL_LEVEL, columns, indent_of, is_blank, pairs};
use crate::outcome::{Result, error};

/// What to replace, and how to indent what takes its place.
pub(super) struct Margin<'a> {
    /// Where the replacement starts. A line that is indented anew is replaced from its start.
    pub(super) start: usize,
    pub(super) reindent: Option<Reindent<'a>>,
    /// The indentation of the first new line, if `reindent` does not apply to it.
    pub(super) first_indent: Option<&'a str>,
}

/// One match of the `old` lines in `text`, which has LF line ends.
pub(super) struct Match<'a> {
    pub(super) text: &'a str,
    pub(super) span: Range<usize>,
    pub(super) old: &'a [&'a str],
    pub(super) new: &'a [&'a str],
    pub(super) is_loose: bool,
}

/// How the further lines of the new text are meant.
#[derive(PartialEq)]
enum Reading {
    AsWritten,
    Relative,
    Unclear,
}

impl<'a> Match<'a> {
    pub(super) fn margin(&self) -> Result<Margin<'a>> {
        let as_written = Margin { start: self.span.start, reindent: None, first_indent: None };
        let deletes_lines = self.new == [""] && self.old.last() == Some(&"");
        if !self.is_loose && self.new.len() == 1 && !deletes_lines {
            return Ok(as_written);
        }
        let mut pairs = pairs(self.old.iter().copied().zip(self.text[self.span.clone()].split('\n')));
        let Some(line_start) = self.line_start() else {
            // The first line continues other text, so it has no indentation.
            pairs.retain(|pair| pair.position > 0);
            return Ok(Margin { reindent: self.learn(pairs), first_indent: self.inner_space(), ..as_written });
        };
        // Left behind, the first line's indentation would be added to the line after the deleted ones.
        if deletes_lines {
            return Ok(Margin { start: line_start, ..as_written });
        }

        let (given, found) = (pairs[0].given, indent_of(&self.text[line_start..]));
        pairs[0].found = found;
        if let Some(left_out) = found.strip_suffix(given)
            && (left_out.is_empty() || !self.is_relative(&pairs, left_out)?)
        {
            let start = line_start + left_out.len();
            let reindent = if left_out.is_empty() { self.learn(pairs) } else { None };
            return Ok(Margin { start, reindent, first_indent: None });
        }
        let mut first_indent = None;
        if self.skips_first_indent(&pairs) {
            pairs.remove(0);
            first_indent = indent_of(self.new[0]).is_empty().then_some(found);
        }
        Ok(Margin { start: line_start, reindent: self.learn(pairs), first_indent })
    }

    /// The start of the match's first line, if the match starts with that line's first word.
    fn line_start(&self) -> Option<usize> {
        if is_blank(self.old[0]) {
            return None;
        }
        let before = self.text[..self.span.start].trim_end_matches(|c: char| c.is_whitespace() && c != '\n');
        (before.is_empty() || before.ends_with('\n')).then_some(before.len())
    }

    /// The space to put before a first new line that continues other text.
    fn inner_space(&self) -> Option<&'a str> {
        let found = self.text[self.span.clone()].split('\n').next().unwrap_or_default();
        let is_unchanged = indent_of(self.new[0]) == indent_of(self.old[0]);
        self.is_loose.then(|| indent_of(if is_unchanged { found } else { self.new[0] }))
    }

    fn learn(&self, pairs: Vec<Pair<'a>>) -> Option<Reindent<'a>> {
        if pairs.iter().all(|pair| pair.given == pair.found) {
            return None;
        }
        Reindent::learn(pairs, self.style(), self.new.iter().copied())
    }

    fn style(&self) -> Style {
        let reach = NEARBY * 40;
        let start = self.text.floor_char_boundary(self.span.start.saturating_sub(reach));
        let end = self.text.floor_char_boundary(self.span.end + reach);
        Style::of(self.text[start..end].split('\n').skip(usize::from(start > 0)))
    }

    /// Whether the first old line was copied from its first word on, though the others have an indentation.
    fn skips_first_indent(&self, pairs: &[Pair<'_>]) -> bool {
        let [first, others @ ..] = pairs else { return false };
        let level = self.style().level();
        let Some(outermost) = others.iter().min_by_key(|pair| columns(pair.given, level)) else { return false };
        let given_step = columns(outermost.given, USUAL_LEVEL);
        let found_step = columns(outermost.found, level).saturating_sub(columns(first.found, level));
        first.given.is_empty() && given_step > found_step.max(found_step / level * USUAL_LEVEL)
    }

    /// Whether the further new lines lack the indentation that the first old line `left_out`.
    fn is_relative(&self, pairs: &[Pair<'_>], left_out: &str) -> Result<bool> {
        let reading = match pairs {
            [first, others @ ..] if !others.is_empty() => self.reading_by_old_lines(first, others),
            _ => self.reading_by_new_lines(columns(left_out, USUAL_LEVEL)),
        };
        if reading == Reading::Unclear && !self.is_loose {
            return Err(error!(
                Ambiguous,
                "`old_string` leaves out indentation that line {} has, so the further lines of `new_string` may be indented too little. Start both with the line's whole indentation, and indent every line as it should be in the file.",
                self.text[..self.span.start].matches('\n').count() + 1
            ));
        }
        Ok(reading != Reading::AsWritten)
    }

    fn reading_by_old_lines(&self, first: &Pair<'_>, others: &[Pair<'_>]) -> Reading {
        if others.iter().any(|pair| pair.given != pair.found) {
            return Reading::Relative;
        }
        // A further line that copies the first one's wrong indentation may be meant to line up with it.
        let is_copied = self.new[1..].iter().any(|line| !is_blank(line) && indent_of(line) == first.given);
        let is_elsewhere = first.given.is_empty() || others.iter().any(|pair| pair.given == first.given);
        if is_copied && !is_elsewhere { Reading::Unclear } else { Reading::AsWritten }
    }

    /// With one old line to go by, the second new line tells: only one reading puts it at a likely depth.
    fn reading_by_new_lines(&self, left_out: usize) -> Reading {
        let depth = |line: &str| columns(line, USUAL_LEVEL);
        // A preprocessor's lines stand at the margin, whatever surrounds them.
        let is_directive =
            |line: &str| line.strip_prefix('#').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
        let is_code = |line: &&str| !is_blank(line) && !is_directive(line);
        let Some(second) = self.new[1..].iter().copied().find(is_code) else { return Reading::AsWritten };
        let first = if is_blank(self.new[0]) { self.old[0] } else { self.new[0] };
        let follows_gap = is_blank(self.new[1]);
        let (relative_depth, full_depth) = (depth(first), depth(first) + left_out);

        if opens_block(first) && depth(second) > relative_depth {
            let is_one_level_in = depth(second) - relative_depth == self.style().level();
            // Some blocks, like a `switch` or a list in YAML, are not indented.
            let is_flat = opens_block(self.old[0]) && depth(self.next_line()) <= depth(self.old[0]) + left_out;
            if is_flat || (depth(second) > full_depth && !is_one_level_in) {
                return Reading::AsWritten;
            }
            return if indent_of(self.old[0]).is_empty() { Reading::Unclear } else { Reading::Relative };
        }
        if !indent_of(self.old[0]).is_empty() {
            let stays_in_block = !follows_gap || depth(self.next_line()) >= full_depth;
            return match depth(second) {
                depth if depth >= full_depth => Reading::AsWritten,
                depth if depth == relative_depth && stays_in_block => Reading::Relative,
                _ => Reading::Unclear,
            };
        }
        // Starting at a line's first word is usual, so only a further line at the very margin is suspect.
        let ends_line = is_blank(self.text[self.span.end..].split('\n').next().unwrap_or_default());
        let is_whole_line = ends_line || self.old.len() > 1;
        let starts_afresh = follows_gap && (depth(self.next_line()) == 0 || opens_block(second));
        if depth(second) > 0 || closes_block(second) || starts_afresh || !is_whole_line || self.is_next_item(second) {
            return Reading::AsWritten;
        }
        Reading::Unclear
    }

    /// Whether the match lies in the text of a list item at the margin, and `line` starts another such item.
    fn is_next_item(&self, line: &str) -> bool {
        let mut above = self.text[..self.span.start].rsplit('\n').take(NEARBY);
        let outermost = above.find(|line| !is_blank(line) && indent_of(line).is_empty());
        is_list_item(line) && outermost.is_some_and(is_list_item) && !is_list_item(self.old[0])
    }

    /// The first line after the match's first that is not blank.
    fn next_line(&self) -> &'a str {
        self.text[self.span.start..].split('\n').skip(1).find(|line| !is_blank(line)).unwrap_or_default()
    }
}

fn opens_block(line: &str) -> bool {
    line.trim_end().ends_with([':', '{', '(', '['])
}

fn is_list_item(line: &str) -> bool {
    let unnumbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
    ["- ", "* ", "+ ", ". ", ") "].iter().any(|mark| unnumbered.starts_with(mark))
}

fn closes_block(line: &str) -> bool {
    const WORDS: [&str; 9] = ["end", "endif", "fi", "done", "esac", "else", "elif", "except", "finally"];
    let word = line.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    line.starts_with(['}', ')', ']']) || line.starts_with("</") || line.starts_with("```") || WORDS.contains(&word)
}
