//! Finds the tools that a query asks for by name.

use super::terms::{is_stop_word, words};

/// A query is compared with every tool's name, so this bounds the time of a search.
const MAX_NAMES_IN_QUERY: usize = 64;

/// How closely a query gives a tool's name. A later variant ranks higher.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NameMatch {
    None,
    /// The query is the name's last words. A model often leaves out the server's prefix, such as `github_`.
    Suffix,
    /// The query has the name in another case or with other separators, such as `issues_list` for `issues.list`.
    Respelled,
    Exact,
}

/// A tool's name, or a part of a query that may be one.
pub(super) struct Name {
    text: String,
    /// Its words in lower case. Each follows a space, so that a suffix of this starts where a word does.
    words: String,
}

impl Name {
    pub(super) fn new(text: &str) -> Self {
        let mut joined = String::new();
        for word in words(text) {
            joined.push(' ');
            joined.push_str(&word.to_lowercase());
        }
        Self { text: text.to_owned(), words: joined }
    }

    fn has_several_words(&self) -> bool {
        self.words.trim_start().contains(' ')
    }

    fn compare(&self, other: &Self) -> NameMatch {
        if self.text == other.text {
            return NameMatch::Exact;
        }
        let has_same_words = !self.words.is_empty() && self.words == other.words;
        if has_same_words || self.text.eq_ignore_ascii_case(&other.text) {
            return NameMatch::Respelled;
        }
        NameMatch::None
    }
}

/// Returns how closely `query` gives each of `names`.
pub(super) fn matches(names: &[Name], query: &str) -> Vec<NameMatch> {
    let whole = Name::new(query.trim());
    let may_be_suffix = whole.has_several_words();
    let mut matches = Vec::new();
    for name in names {
        let is_suffix = may_be_suffix && name.words.ends_with(&whole.words);
        matches.push(match name.compare(&whole) {
            NameMatch::None if is_suffix => NameMatch::Suffix,
            other => other,
        });
    }

    // A name that ends with a dot must not tie with the same name without it.
    if matches.contains(&NameMatch::Exact) {
        return matches;
    }

    // A plain word such as `search` may be a tool's name by chance. It counts as one only in a list of names, and
    // `search files` is no such list if there is a tool `search_files`.
    let tokens = tokens(query);
    let is_name = |token: &Name| names.iter().any(|name| name.compare(token) != NameMatch::None);
    let is_one_name = matches.iter().any(|found| *found != NameMatch::None);
    let is_list = !is_one_name && tokens.iter().all(|token| is_stop_word(&token.text) || is_name(token));

    for token in tokens.iter().filter(|token| is_list || token.has_several_words()).take(MAX_NAMES_IN_QUERY) {
        for (found, name) in matches.iter_mut().zip(names) {
            *found = name.compare(token).max(*found);
        }
    }
    matches
}

/// Splits a query at each character that a tool's name cannot have, and drops the full stop that ends a sentence.
fn tokens(query: &str) -> Vec<Name> {
    let pieces = query.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-' | '.'));
    pieces.map(|piece| piece.trim_end_matches('.')).filter(|piece| !piece.is_empty()).map(Name::new).collect()
}
