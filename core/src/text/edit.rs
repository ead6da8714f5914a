//! Replaces one string by another: an exact match first, then one unique loose match.

use std::ops::Range;

use memchr::{memchr_iter, memmem};

use super::adapt::adapt;
use super::encoding::Format;
use super::lines::{Unified, lines, pieces};
use super::loose;
use super::margin::Match;
use super::rewrite::{push_open, rewrite, script};
use crate::outcome::{Result, ToolError, error};

/// How many places an `ambiguous` error lists.
const LISTED: usize = 20;

pub(crate) struct Replaced {
    pub(crate) text: String,
    pub(crate) count: usize,
    pub(crate) loose: bool,
}

/// The result may hold at most `max_bytes`, since `all` can multiply a file's size.
pub(crate) fn replace(
    text: &str,
    format: Format,
    (old, new): (&str, &str),
    all: bool,
    max_bytes: usize,
) -> Result<Replaced> {
    let cr_lines = format.cr_lines;
    let file = Unified::new(text, cr_lines);
    let (wanted, replacement) = (Unified::new(old, cr_lines).text, Unified::new(new, cr_lines).text);
    let (spans, loose) = locate(&file.text, &wanted, all)?;
    let size = (text.len() - spans.iter().map(Range::len).sum::<usize>())
        .saturating_add(spans.len().saturating_mul(replacement.len()));
    if size > max_bytes {
        return Err(error!(
            TooLarge,
            "the result would have {size} bytes, past the limit of {max_bytes} (limits.file_bytes)."
        ));
    }

    let [old_lines, new_lines] = [&wanted, &replacement].map(|text| text.split('\n').collect::<Vec<_>>());
    let script = script(&old_lines, &new_lines);
    let mut endings = Endings::new(text, cr_lines, if new.contains("\r\n") { "\r\n" } else { "\n" });
    let (mut result, mut copied, mut indented) = (String::with_capacity(size), 0, 0);
    for span in &spans {
        let found = Match { text: &file.text, span: span.clone(), old: &old_lines, new: &new_lines, is_loose: loose };
        let margin = found.margin()?;
        if let Some(reindent) = &margin.reindent {
            reindent.afford(&script, &mut indented)?;
        }
        let (start, end) = (file.original_offset(margin.start).max(copied), file.original_offset(span.end));
        let found = pieces(&text[start..end], cr_lines);
        let adapted = adapt(&script, &found, margin.reindent.as_ref(), margin.first_indent)?;
        let lines = rewrite(&found, adapted, endings.at(end));
        result.push_str(&text[copied..start]);
        push_open(&mut result, &lines);
        copied = end;
    }
    result.push_str(&text[copied..]);
    Ok(Replaced { text: result, count: spans.len(), loose })
}

/// Where `wanted` is, and whether that took a loose match.
fn locate(text: &str, wanted: &str, all: bool) -> Result<(Vec<Range<usize>>, bool)> {
    let span = |start: usize| start..start + wanted.len();
    // Where accents are decomposed, the bytes of `cafe` are also the start of `café`.
    let is_whole = |span: &Range<usize>| !text[span.end..].starts_with(|c| ('\u{300}'..='\u{36f}').contains(&c));
    let exact: Vec<_> = match all {
        true => memmem::find_iter(text.as_bytes(), wanted).map(span).filter(is_whole).collect(),
        false => loose::starts(text, wanted).map(span).filter(is_whole).take(LISTED + 1).collect(),
    };
    let loose = exact.is_empty() && !all;
    let spans = if loose { loose::find(text, wanted, LISTED + 1) } else { exact };
    if spans.is_empty() {
        let nearest = loose::nearest(&text.lines().collect::<Vec<_>>(), &wanted.lines().collect::<Vec<_>>());
        let rule = if all { " (with `replace_all` it must match exactly)" } else { "" };
        return Err(error!(NoMatch, "`old_string` is not in the file{rule}. {nearest}"));
    }
    if spans.len() > 1 && !all {
        return Err(ambiguous(text, &spans, loose));
    }
    Ok((spans, loose))
}

fn ambiguous(text: &str, spans: &[Range<usize>], loose: bool) -> ToolError {
    let line_of = |span: &Range<usize>| (memchr_iter(b'\n', &text.as_bytes()[..span.start]).count() + 1).to_string();
    let lines = spans.iter().take(LISTED).map(line_of).collect::<Vec<_>>().join(", ");
    let more = if spans.len() > LISTED { " and more" } else { "" };
    let (how, or_all) =
        if loose { (", apart from spacing or punctuation,", "") } else { ("", ", or set `replace_all`") };
    error!(Ambiguous, "`old_string` matches{how} at lines {lines}{more}. Add neighbouring lines to pick one{or_all}.")
}

/// Finds the ending of the line at each of a rising series of offsets, in one pass.
struct Endings<'a> {
    text: &'a str,
    cr_lines: bool,
    /// Where the line that was looked up last ends, and how.
    known: Option<(usize, &'a str)>,
    default: &'a str,
}

impl<'a> Endings<'a> {
    fn new(text: &'a str, cr_lines: bool, default: &'a str) -> Self {
        Self { text, cr_lines, known: None, default }
    }

    fn at(&mut self, offset: usize) -> &'a str {
        if let Some((_, ending)) = self.known.filter(|(end, _)| offset <= *end) {
            return ending;
        }
        let (end, ending) = match lines(&self.text[offset..], self.cr_lines).next() {
            Some(line) if !line.ending.is_empty() => (offset + line.body.len(), line.ending),
            _ => {
                let ended = lines(self.text, self.cr_lines).filter(|line| !line.ending.is_empty());
                (self.text.len(), ended.last().map_or(self.default, |line| line.ending))
            }
        };
        self.known = Some((end, ending));
        ending
    }
}
