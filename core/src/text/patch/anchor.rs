//! Works out which lines of a file the text after `@@` names, and the block under each.
//!
//! That text is called the anchor. It is often only a part of a line, so several lines may hold it. For `@@ load`:
//!
//! ```text
//! def load_all():       not named: `load` is not a whole word here
//!     load()            named, but unlikely: it only mentions the name
//! def load():           likeliest: it opens a block, which the hunk is looked for in
//!     return read()
//! ```
//!
//! Nothing here knows the file's language. Blocks are told by indentation, and by lines that begin alike.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;

use crate::text::fold::fold;
use crate::text::indent::{depth, is_blank};
use crate::text::lines::Line;

pub(super) struct Anchor<'a> {
    /// The folded text, which has no indentation.
    pub(super) text: Cow<'a, str>,
    /// The columns that it was indented by.
    depth: usize,
}

impl<'a> Anchor<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text: fold(text), depth: depth(text) }
    }

    /// Whether `line` holds the anchor as whole words: `def load` is not in `def load_all`.
    pub(super) fn is_in(&self, line: &str) -> bool {
        let line = fold(line);
        line.match_indices(&*self.text).any(|(start, _)| {
            let (before, after) = (&line[..start], &line[start + self.text.len()..]);
            let is_joined_before = self.text.starts_with(is_word_character) && continues_word(before.chars().rev());
            let is_joined_after = self.text.ends_with(is_word_character) && continues_word(after.chars());
            !is_joined_before && !is_joined_after
        })
    }

    /// Whether the anchor is the start of `line`, cut off as a diff program cuts a long heading, even inside a word.
    pub(super) fn is_cut_from(&self, line: &str) -> bool {
        // `diff -p` cuts at this length, and git at twice that.
        const SHORTEST_CUT: usize = 40;
        self.text.len() >= SHORTEST_CUT && fold(line).starts_with(&*self.text)
    }

    /// Sorts the `named` lines with the likeliest first, and drops those that the anchor's indentation rules out. Of
    /// equally likely ones, those from `cursor` on come first.
    pub(super) fn rank(&self, lines: &[Line<'_>], mut named: Vec<usize>, cursor: usize) -> Vec<usize> {
        let depth_error = |at: usize| depth(lines[at].body).abs_diff(self.depth);
        // An anchor with no indentation may have lost it, and so rules nothing out.
        if self.depth > 0 {
            let least = named.iter().map(|at| depth_error(*at)).min();
            named.retain(|at| Some(depth_error(*at)) == least);
        }
        // A definition is likelier than a line that only mentions the name. Each part of the key counts against a line.
        named.sort_by_cached_key(|&at| {
            let line = fold(lines[at].body);
            let (before, after) = line.split_once(&*self.text).unwrap_or_default();
            // Some languages join these characters to a name, as in `save!` or `server.tls`.
            let is_longer_name = after.starts_with(['!', '?', '.']);
            (!opens_block(lines, at), !before.is_empty(), is_longer_name, depth_error(at) > 0, at < cursor)
        });
        named
    }
}

/// A file's folded lines as one text, so that finding an anchor takes one search, and not one for each line.
pub(super) struct FoldedLines {
    text: String,
    /// Where each line starts in `text`, and where the last one ends.
    starts: Vec<usize>,
}

impl FoldedLines {
    pub(super) fn new(lines: &[Line<'_>]) -> Self {
        let mut folded = Self { text: String::new(), starts: vec![0] };
        for line in lines {
            folded.text.extend([&fold(line.body), "\n"]);
            folded.starts.push(folded.text.len());
        }
        folded
    }

    /// The lines of `region` that hold the anchor's text, as whole words or not.
    pub(super) fn mentioning(&self, anchor: &Anchor<'_>, region: Range<usize>) -> Vec<usize> {
        let (from, to) = (self.starts[region.start], self.starts[region.end]);
        let found = memmem::find_iter(&self.text.as_bytes()[from..to], &*anchor.text);
        let mut lines: Vec<_> = found.map(|at| self.starts.partition_point(|start| *start <= from + at) - 1).collect();
        lines.dedup();
        lines.retain(|line| region.contains(line));
        lines
    }
}

/// Whether `c` can be part of a name. Scripts from U+2E80 on put no space between words, so their letters do not count.
fn is_word_character(c: char) -> bool {
    (c.is_alphanumeric() && c < '\u{2e80}') || c == '_' || c == '$'
}

/// Whether a word goes on into the `neighbours` on one side. A hyphen joins too, as in a CSS class or a make target.
fn continues_word(mut neighbours: impl Iterator<Item = char>) -> bool {
    match neighbours.next() {
        Some('-') => neighbours.next().is_some_and(is_word_character),
        next => next.is_some_and(is_word_character),
    }
}

/// Whether the next line that is not blank lies deeper than the line `at`, or is an opening brace.
fn opens_block(lines: &[Line<'_>], at: usize) -> bool {
    let next = lines[at + 1..].iter().map(|line| line.body).find(|line| !is_blank(line));
    next.is_some_and(|next| depth(next) > depth(lines[at].body) || next.trim() == "{")
}

/// The line `at` and the lines under it. Those are its indented body, or else everything up to the next line that
/// begins as it does, like the next heading or `[section]`.
pub(super) fn block(lines: &[Line<'_>], at: usize) -> Range<usize> {
    let own_depth = depth(lines[at].body);
    let own_token = first_token(lines[at].body);
    let mut has_body = false;
    for (index, line) in lines.iter().enumerate().skip(at + 1) {
        if is_blank(line.body) {
            continue;
        }
        if depth(line.body) > own_depth {
            has_body = true;
            continue;
        }
        let is_sibling = first_token(line.body) == own_token;
        // The end of a long signature, a brace and a comment at the margin all lie within the block.
        let lies_within = line.body.trim_start().starts_with([')', ']', '{', '}', '#', '/']);
        if is_sibling || (!lies_within && (has_body || depth(line.body) < own_depth)) {
            return at..index;
        }
    }
    let is_last_section = ["[", "#"].contains(&own_token);
    if has_body || is_last_section { at..lines.len() } else { at..at + 1 }
}

/// The next line that is as deep as the line `at` and begins as it does.
pub(super) fn next_sibling(lines: &[Line<'_>], at: usize) -> Option<usize> {
    let shape = |at: usize| (depth(lines[at].body), first_token(lines[at].body));
    let own = shape(at);
    (at + 1..lines.len()).find(|other| shape(*other) == own)
}

/// A line's first word, or its first character if that is no part of a word.
fn first_token(line: &str) -> &str {
    let line = line.trim_start();
    let word = line.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(line.len());
    &line[..line.ceil_char_boundary(word.max(1))]
}
