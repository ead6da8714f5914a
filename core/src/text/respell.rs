//! Gives the words that a change leaves alone the file's own spelling: its quotes, dashes, spaces and accents.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

use unicode_normalization::UnicodeNormalization;

use super::diff::changed_ranges;
use super::indent::is_blank;
use super::loose::clusters;

/// One line of a loose match, as the caller gave it and as the file has it.
#[derive(Clone, Copy)]
pub(super) struct Matched<'a> {
    pub(super) given: &'a str,
    pub(super) found: &'a str,
}

/// How the file writes accented letters, where the caller writes them the other way.
#[derive(Clone, Copy)]
pub(super) enum Form {
    AsGiven,
    Composed,
    Decomposed,
}

impl Form {
    pub(super) fn of(matched: &[Matched<'_>]) -> Self {
        let length = |line: &str| line.trim().chars().count();
        let mut orders = matched.iter().map(|line| length(line.found).cmp(&length(line.given)));
        match orders.find(|order| order.is_ne()) {
            Some(Ordering::Less) => Self::Composed,
            Some(Ordering::Greater) => Self::Decomposed,
            _ => Self::AsGiven,
        }
    }

    fn apply(self, word: &str) -> Cow<'_, str> {
        match self {
            Self::AsGiven => word.into(),
            Self::Composed => word.nfc().collect(),
            Self::Decomposed => word.nfd().collect(),
        }
    }
}

/// A new line without its indentation.
pub(super) struct Respelt<'a> {
    pub(super) words: String,
    pub(super) trailing_space: &'a str,
}

/// The `added` lines, with whatever they share with the `removed` ones spelt as the file has it.
pub(super) fn respell<'a>(removed: &[Matched<'a>], added: &[&'a str], form: Form) -> Vec<Respelt<'a>> {
    let given = Tokens::new(removed.iter().map(|line| line.given));
    let found = Tokens::new(removed.iter().map(|line| line.found));
    let new = Tokens::new(added.iter().copied());
    let mut origins = vec![None; new.texts.len()];
    if given.texts.len() == found.texts.len() {
        for (old_run, new_run) in shared_runs(&given.texts, &new.texts) {
            new_run.zip(old_run).for_each(|(new_at, old_at)| origins[new_at] = Some(old_at));
        }
    }

    let mut lines: Vec<_> =
        added.iter().map(|line| Respelt { words: String::new(), trailing_space: trailing_space(line) }).collect();
    // For each removed line, the added line that takes its place.
    let mut successors: Vec<_> = (0..removed.len()).map(|at| (removed.len() == added.len()).then_some(at)).collect();
    for (at, &text) in new.texts.iter().enumerate().filter(|(_, text)| **text != LINE_END) {
        let words = &mut lines[new.lines[at]].words;
        let Some(origin) = origins[at] else {
            words.push_str(&form.apply(text));
            continue;
        };
        words.push_str(found.texts[origin]);
        successors[given.lines[origin]].get_or_insert(new.lines[at]);
    }
    for (old, successor) in removed.iter().zip(successors) {
        if let Some(at) = successor
            && !is_blank(added[at])
            && trailing_space(added[at]) == trailing_space(old.given)
        {
            lines[at].trailing_space = trailing_space(old.found);
        }
    }
    lines
}

/// A blank line's space counts as its indentation.
fn trailing_space(line: &str) -> &str {
    let line = line.trim_start();
    &line[line.trim_end().len()..]
}

const LINE_END: &str = "\n";

/// The words and single signs of some lines, without the space around each line.
struct Tokens<'a> {
    texts: Vec<&'a str>,
    /// The line that each one is on.
    lines: Vec<usize>,
}

impl<'a> Tokens<'a> {
    fn new(lines: impl Iterator<Item = &'a str>) -> Self {
        let mut tokens = Self { texts: Vec::new(), lines: Vec::new() };
        for (number, line) in lines.enumerate() {
            let mut rest = line.trim();
            while let Some(first) = clusters(rest).next() {
                let word: usize = clusters(rest).take_while(|cluster| is_word(cluster)).map(str::len).sum();
                let (token, after) = rest.split_at(word.max(first.len()));
                tokens.texts.push(token);
                rest = after;
            }
            tokens.texts.push(LINE_END);
            tokens.lines.resize(tokens.texts.len(), number);
        }
        tokens
    }
}

fn is_word(token: &str) -> bool {
    token.starts_with(char::is_alphanumeric)
}

/// A run of tokens on the old side, and its counterpart on the new side.
type Runs = (Range<usize>, Range<usize>);

/// The runs of `old` that live on in `new`.
fn shared_runs(old: &[&str], new: &[&str]) -> Vec<Runs> {
    let mut changes = changed_ranges(old, new);
    changes.push((old.len()..old.len(), new.len()..new.len()));
    let (mut runs, mut before) = (Vec::new(), (0..0, 0..0));
    for change in changes {
        let after = at_word_boundary(change, old, new, before.0.end);
        let run = (before.0.end..after.0.start, before.1.end..after.1.start);
        // A lone space or quote between two rewritten passages is shared only by chance.
        let stays_in_place = before.0.len() == before.1.len() || after.0.len() == after.1.len();
        if stays_in_place || old[run.0.clone()].iter().any(|token| is_word(token)) {
            runs.push(run);
        }
        before = after;
    }
    runs
}

/// Moves an insertion or a deletion back until it starts or ends with a space, if that gives the same text.
/// From `"b"` to `"a" or "b"`, the old quotes must both stay around `b`.
fn at_word_boundary(change: Runs, old: &[&str], new: &[&str], earliest: usize) -> Runs {
    let (tokens, run) = match (change.0.is_empty(), change.1.is_empty()) {
        (true, false) => (new, change.1.clone()),
        (false, true) => (old, change.0.clone()),
        _ => return change,
    };
    for back in 0..=change.0.start - earliest {
        let (first, last) = (run.start - back, run.end - 1 - back);
        if back > 0 && tokens[first] != tokens[last + 1] {
            break;
        }
        if is_blank(tokens[first]) || is_blank(tokens[last]) {
            return (change.0.start - back..change.0.end - back, change.1.start - back..change.1.end - back);
        }
    }
    change
}
