//! Keeps the file's own quotes, dashes, spaces and accents in the parts of a line that a change leaves alone.
//!
//! The old, the new and the file's lines are split into tokens: words and single other characters. The old lines
//! matched the file's, so those two have the same tokens in different spellings. A diff of old against new then says
//! which new tokens are unchanged, and each of those is copied from the file:
//!
//! ```text
//! old:     it's 5 - 7 km
//! new:     it's 5 - 9 km
//! file:    it’s 5 – 7 km
//! result:  it’s 5 – 9 km
//! ```

use std::borrow::Cow;
use std::cmp::Ordering;

use unicode_normalization::UnicodeNormalization;

use super::diff::{RangePair, changed_ranges};
use super::fold::clusters;
use super::indent::is_blank;

/// The token that closes each line.
const LINE_END: &str = "\n";

/// One line of a loose match, as the caller gave it and as the file has it.
#[derive(Clone, Copy)]
pub(super) struct MatchedLine<'a> {
    pub(super) given: &'a str,
    pub(super) found: &'a str,
}

/// The form in which new words get their accents.
#[derive(Clone, Copy)]
pub(super) enum UnicodeForm {
    /// Nothing shows that the file's form differs from the caller's.
    AsGiven,
    Composed,
    Decomposed,
}

impl UnicodeForm {
    /// Tells the file's form from the matched lines. A decomposed line has more characters than the same one composed.
    pub(super) fn of(matched: &[MatchedLine<'_>]) -> Self {
        let length = |line: &str| line.trim().chars().count();
        for line in matched {
            match length(line.found).cmp(&length(line.given)) {
                Ordering::Less => return Self::Composed,
                Ordering::Greater => return Self::Decomposed,
                Ordering::Equal => {}
            }
        }
        Self::AsGiven
    }

    fn apply(self, word: &str) -> Cow<'_, str> {
        match self {
            Self::AsGiven => word.into(),
            Self::Composed => word.nfc().collect(),
            Self::Decomposed => word.nfd().collect(),
        }
    }
}

/// A new line in the file's spelling, without its indentation.
pub(super) struct Respelled<'a> {
    pub(super) content: String,
    pub(super) trailing_space: &'a str,
}

/// Returns the `added` lines, with whatever they share with the `removed` ones spelled as the file has it.
pub(super) fn respell<'a>(removed: &[MatchedLine<'a>], added: &[&'a str], form: UnicodeForm) -> Vec<Respelled<'a>> {
    let given = Tokens::new(removed.iter().map(|line| line.given));
    let found = Tokens::new(removed.iter().map(|line| line.found));
    let new = Tokens::new(added.iter().copied());

    // For each new token, this holds the index of the old token that it continues.
    let mut origins = vec![None; new.texts.len()];
    if given.texts.len() == found.texts.len() {
        for run in unchanged_runs(&given.texts, &new.texts) {
            for (new_at, old_at) in run.new.zip(run.old) {
                origins[new_at] = Some(old_at);
            }
        }
    }

    // For each removed line, this holds the added line that takes its place: the one at the same position if the two
    // sides are equally long, and otherwise the first that continues one of its tokens.
    let mut successors: Vec<Option<usize>> =
        if removed.len() == added.len() { (0..added.len()).map(Some).collect() } else { vec![None; removed.len()] };
    let mut lines: Vec<_> =
        added.iter().map(|line| Respelled { content: String::new(), trailing_space: trailing_space(line) }).collect();
    for (at, &text) in new.texts.iter().enumerate() {
        if text == LINE_END {
            continue;
        }
        let line = new.lines[at];
        if let Some(origin) = origins[at] {
            lines[line].content.push_str(found.texts[origin]);
            successors[given.lines[origin]].get_or_insert(line);
        } else {
            lines[line].content.push_str(&form.apply(text));
        }
    }

    // A line keeps the file's trailing space unless the caller changed it.
    for (old, successor) in removed.iter().zip(successors) {
        if let Some(line) = successor
            && !is_blank(added[line])
            && trailing_space(added[line]) == trailing_space(old.given)
        {
            lines[line].trailing_space = trailing_space(old.found);
        }
    }
    lines
}

/// The space at a line's end. A blank line has none, because its space counts as its indentation.
fn trailing_space(line: &str) -> &str {
    let line = line.trim_start();
    &line[line.trim_end().len()..]
}

/// The words and single other characters of some lines, without the space around each line.
struct Tokens<'a> {
    texts: Vec<&'a str>,
    /// The index of the line that each token is on.
    lines: Vec<usize>,
}

impl<'a> Tokens<'a> {
    fn new(lines: impl Iterator<Item = &'a str>) -> Self {
        let mut tokens = Self { texts: Vec::new(), lines: Vec::new() };
        for (index, line) in lines.enumerate() {
            let mut rest = line.trim();
            while let Some(first) = clusters(rest).next() {
                let word_length: usize = clusters(rest).take_while(|cluster| is_word(cluster)).map(str::len).sum();
                let (token, after) = rest.split_at(word_length.max(first.len()));
                tokens.texts.push(token);
                rest = after;
            }
            tokens.texts.push(LINE_END);
            tokens.lines.resize(tokens.texts.len(), index);
        }
        tokens
    }
}

fn is_word(token: &str) -> bool {
    token.starts_with(char::is_alphanumeric)
}

/// The runs of `old` tokens that `new` keeps. They are the gaps between the changes of a diff.
fn unchanged_runs(old: &[&str], new: &[&str]) -> Vec<RangePair> {
    let mut changes = changed_ranges(old, new);
    // An empty change at each end gives the first and the last run a neighbour on both sides.
    changes.push(RangePair { old: old.len()..old.len(), new: new.len()..new.len() });
    let mut before = RangePair { old: 0..0, new: 0..0 };
    let mut runs = Vec::new();
    for change in changes {
        let after = slide_to_space(change, old, new, before.old.end);
        let run = RangePair { old: before.old.end..after.old.start, new: before.new.end..after.new.start };
        // A lone space or quote between two rewritten passages is shared only by chance. So a run must hold a word, or
        // lie next to a change that replaces tokens one for one.
        let stays_in_place = before.old.len() == before.new.len() || after.old.len() == after.new.len();
        if stays_in_place || old[run.old.clone()].iter().any(|token| is_word(token)) {
            runs.push(run);
        }
        before = after;
    }
    runs
}

/// Slides an insertion or a deletion back until it starts or ends with a space, if that gives the same text. It does
/// not move before the old token `earliest`.
///
/// From `"b"` to `"a" or "b"`, a diff may say that `a" or "` was inserted, which would part the old pair of quotes.
/// After sliding, the insertion is `"a" or `, and both old quotes stay around `b`.
fn slide_to_space(change: RangePair, old: &[&str], new: &[&str], earliest: usize) -> RangePair {
    let (tokens, run) = match (change.old.is_empty(), change.new.is_empty()) {
        (true, false) => (new, &change.new),
        (false, true) => (old, &change.old),
        _ => return change,
    };
    for back in 0..=change.old.start - earliest {
        let (first, last) = (run.start - back, run.end - 1 - back);
        // The text stays the same only if the token that enters at the front equals the one that leaves at the back.
        if back > 0 && tokens[first] != tokens[last + 1] {
            break;
        }
        if is_blank(tokens[first]) || is_blank(tokens[last]) {
            return RangePair {
                old: change.old.start - back..change.old.end - back,
                new: change.new.start - back..change.new.end - back,
            };
        }
    }
    change
}
