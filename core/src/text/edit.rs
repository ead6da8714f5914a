//! Replaces one string by another, for the `edit` tool. It takes an exact match, or else one unique loose match.

use std::ops::Range;

use memchr::{memchr_iter, memmem};

use super::adapt::adapt;
use super::encoding::Format;
use super::lines::{LfText, lines, split_lines};
use super::loose;
use super::margin::Match;
use super::nearest::describe_nearest;
use super::rewrite::{edit_script, push_joined, rewrite};
use crate::outcome::{Result, ToolError, error};

/// How many matches an `ambiguous` error lists.
const MAX_LISTED: usize = 20;

pub(crate) struct Replaced {
    pub(crate) text: String,
    pub(crate) count: usize,
    /// Whether the old text matched only loosely.
    pub(crate) loose: bool,
}

/// Replaces the one occurrence of `old` in `text` by `new`, or with `all` every occurrence.
///
/// The result may hold at most `max_bytes`, because `all` can multiply a file's size.
pub(crate) fn replace(
    text: &str,
    format: Format,
    (old, new): (&str, &str),
    all: bool,
    max_bytes: usize,
) -> Result<Replaced> {
    let cr_lines = format.cr_lines;
    let file = LfText::new(text, cr_lines);
    let wanted = LfText::new(old, cr_lines).text;
    let replacement = LfText::new(new, cr_lines).text;
    let (spans, is_loose) = locate(&file.text, &wanted, all)?;

    let kept_bytes = text.len() - spans.iter().map(Range::len).sum::<usize>();
    let size = kept_bytes.saturating_add(spans.len().saturating_mul(replacement.len()));
    if size > max_bytes {
        return Err(error!(
            TooLarge,
            "the result would have {size} bytes, past the limit of {max_bytes} (limits.file_bytes). \
             Replace less, or split the file."
        ));
    }

    let old_lines: Vec<_> = wanted.split('\n').collect();
    let new_lines: Vec<_> = replacement.split('\n').collect();
    let script = edit_script(&old_lines, &new_lines);
    let default_ending = if new.contains("\r\n") { "\r\n" } else { "\n" };
    let mut endings = Endings { text, cr_lines, last_found: None, default: default_ending };
    let mut result = String::with_capacity(size);
    let (mut copied, mut indent_bytes) = (0, 0);
    for span in &spans {
        let matched = Match { text: &file.text, span: span.clone(), old: &old_lines, new: &new_lines, is_loose };
        let margin = matched.margin()?;
        if let Some(reindent) = &margin.reindent {
            reindent.check_size(&script, &mut indent_bytes)?;
        }
        let start = file.original_offset(margin.start).max(copied);
        let end = file.original_offset(span.end);
        let found = split_lines(&text[start..end], cr_lines);
        let adapted = adapt(&script, &found, margin.reindent.as_ref(), margin.first_indent)?;
        result.push_str(&text[copied..start]);
        push_joined(&mut result, &rewrite(&found, adapted, endings.at(end)));
        copied = end;
    }
    result.push_str(&text[copied..]);
    Ok(Replaced { text: result, count: spans.len(), loose: is_loose })
}

/// Whether `text` has an exact match for `old`, line endings aside.
pub(crate) fn occurs(text: &str, format: Format, old: &str) -> bool {
    let text = LfText::new(text, format.cr_lines).text;
    let wanted = LfText::new(old, format.cr_lines).text;
    memmem::find_iter(text.as_bytes(), &*wanted).any(|start| ends_character(&text, start + wanted.len()))
}

/// Whether a match may end at `end`. Where accents are decomposed, the bytes of `cafe` are also the start of `café`.
fn ends_character(text: &str, end: usize) -> bool {
    !text[end..].starts_with(|c| ('\u{300}'..='\u{36f}').contains(&c))
}

/// Finds the ranges of `text` to replace. Also returns whether they are loose matches.
fn locate(text: &str, wanted: &str, all: bool) -> Result<(Vec<Range<usize>>, bool)> {
    let span = |start: usize| start..start + wanted.len();
    let is_whole = |span: &Range<usize>| ends_character(text, span.end);
    let exact: Vec<_> = if all {
        memmem::find_iter(text.as_bytes(), wanted).map(span).filter(is_whole).collect()
    } else {
        loose::overlapping_starts(text, wanted).map(span).filter(is_whole).take(MAX_LISTED + 1).collect()
    };
    let is_loose = exact.is_empty() && !all;
    let spans = if is_loose { loose::find(text, wanted, MAX_LISTED + 1) } else { exact };
    if spans.is_empty() {
        let nearest = describe_nearest(&text.lines().collect::<Vec<_>>(), &wanted.lines().collect::<Vec<_>>());
        let rule = if all { " (with `replace_all` it must match exactly)" } else { "" };
        return Err(error!(NoMatch, "`old_string` is not in the file{rule}. {nearest}"));
    }
    if spans.len() > 1 && !all {
        return Err(ambiguous(text, &spans, is_loose));
    }
    Ok((spans, is_loose))
}

fn ambiguous(text: &str, spans: &[Range<usize>], is_loose: bool) -> ToolError {
    let line_of = |span: &Range<usize>| (memchr_iter(b'\n', &text.as_bytes()[..span.start]).count() + 1).to_string();
    let lines = spans.iter().take(MAX_LISTED).map(line_of).collect::<Vec<_>>().join(", ");
    let more = if spans.len() > MAX_LISTED { " and more" } else { "" };
    let how = if is_loose { ", apart from spacing or punctuation," } else { "" };
    let or_all = if is_loose { "" } else { ", or set `replace_all`" };
    error!(Ambiguous, "`old_string` matches{how} at lines {lines}{more}. Add neighbouring lines to pick one{or_all}.")
}

/// Looks up line endings at a rising series of offsets. It remembers the last line, so that many matches in one long
/// line take one pass over it.
struct Endings<'a> {
    text: &'a str,
    cr_lines: bool,
    /// The offset at which the last line that was looked up ends, and its ending.
    last_found: Option<(usize, &'a str)>,
    /// The ending for a text that has none at all.
    default: &'a str,
}

impl<'a> Endings<'a> {
    /// The ending of the line that holds `offset`. For a last line with no ending, it is that of the line before.
    fn at(&mut self, offset: usize) -> &'a str {
        if let Some((end, ending)) = self.last_found
            && offset <= end
        {
            return ending;
        }
        let (end, ending) = match lines(&self.text[offset..], self.cr_lines).next() {
            Some(line) if !line.ending.is_empty() => (offset + line.body.len(), line.ending),
            _ => {
                let endings = lines(self.text, self.cr_lines).map(|line| line.ending);
                (self.text.len(), endings.filter(|ending| !ending.is_empty()).last().unwrap_or(self.default))
            }
        };
        self.last_found = Some((end, ending));
        ending
    }
}
