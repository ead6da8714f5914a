//! Turns text into terms, which are what the index compares. Tools and queries take the same steps.

use std::borrow::Cow;
use std::collections::HashMap;

use frostem::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::truncated;

/// A longer run of letters is data, such as a hash, and its start is enough to tell it from others.
const MAX_WORD_BYTES: usize = 64;

/// English function words, and what is left of a contraction after its apostrophe. They are sorted for a binary search.
#[rustfmt::skip]
const STOP_WORDS: &[&str] = &[
    "a", "about", "after", "all", "also", "am", "an", "and", "any", "are", "as", "at", "be", "because", "been",
    "before", "being", "both", "but", "by", "can", "could", "d", "did", "do", "does", "doing", "each", "for", "from",
    "had", "has", "have", "having", "he", "her", "here", "him", "his", "how", "i", "if", "in", "into", "is", "it",
    "its", "just", "ll", "m", "me", "my", "myself", "no", "nor", "not", "of", "on", "only", "or", "other", "our",
    "please", "re", "s", "shall", "she", "should", "so", "some", "such", "t", "than", "that", "the", "their", "them",
    "then", "there", "these", "they", "this", "those", "to", "too", "us", "ve", "very", "was", "we", "were", "what",
    "when", "where", "which", "while", "who", "whom", "whose", "why", "will", "with", "would", "you", "your",
];

#[derive(Default)]
pub(super) struct Analyzer {
    /// Stemming is the slowest step, and most words occur many times, so each word's stem is kept.
    stems: HashMap<String, String>,
}

impl Analyzer {
    /// Returns the stems of the words in `text`, in lower case and without accents. Stop words are left out.
    pub(super) fn terms(&mut self, text: &str) -> Vec<String> {
        let text = without_accents(text);
        let mut terms = Vec::new();
        for run in runs(&text) {
            if run.starts_with(is_unspaced) {
                push_bigrams(run, &mut terms);
                continue;
            }
            let parts = split_camel_case(run);
            // The whole is a term too, because `GitHub` is also written `github`.
            if parts.len() > 1 {
                terms.extend(self.term(run));
            }
            for part in parts {
                terms.extend(self.term(part));
            }
        }
        terms
    }

    fn term(&mut self, word: &str) -> Option<String> {
        let word = truncated(word, MAX_WORD_BYTES).to_lowercase();
        if let Some(stem) = self.stems.get(&word) {
            return Some(stem.clone());
        }
        if is_stop_word(&word) {
            return None;
        }
        let stem = Stemmer::new(Algorithm::English).stem(&word).into_owned();
        self.stems.insert(word, stem.clone());
        Some(stem)
    }
}

/// Splits text into words, also inside names in snake case, camel case or with dots.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    runs(text).into_iter().flat_map(split_camel_case)
}

/// Whether `word`, which is in lower case, is too common to say anything about a tool.
pub(super) fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.binary_search(&word).is_ok()
}

/// Removes accents, and replaces ligatures and full-width letters with plain ones.
fn without_accents(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    // Other combining marks stay, because in scripts such as Devanagari they are the vowels.
    let is_accent = |c: &char| ('\u{300}'..='\u{36f}').contains(c);
    let decomposed: String = text.nfkd().filter(|c| !is_accent(c)).collect();
    decomposed.as_str().nfc().collect()
}

/// Returns the runs of letters and digits. A run also ends where a script without spaces begins or ends.
fn runs(mut text: &str) -> Vec<&str> {
    let is_in_word = |c: char| c.is_alphanumeric() || (!c.is_ascii() && is_combining_mark(c));
    let mut runs = Vec::new();
    while let Some(start) = text.find(is_in_word) {
        text = &text[start..];
        let starts_unspaced = text.starts_with(is_unspaced);
        let end = text.find(|c| !is_in_word(c) || is_unspaced(c) != starts_unspaced).unwrap_or(text.len());
        runs.push(&text[..end]);
        text = &text[end..];
    }
    runs
}

/// Splits `getHTTPStatus` into `get`, `HTTP` and `Status`. An acronym keeps its plural, as in `URLs`.
fn split_camel_case(run: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut follows_capital = false;
    for (at, c) in run.char_indices() {
        if c.is_uppercase() && at > 0 {
            let lower_case_after = run[at..].chars().skip(1).take(2).filter(|c| c.is_lowercase()).count();
            if !follows_capital || lower_case_after == 2 {
                parts.push(&run[start..at]);
                start = at;
            }
        }
        follows_capital = c.is_uppercase();
    }
    parts.push(&run[start..]);
    parts
}

/// Whether `c` is of a script in which spaces do not mark the words. Korean has spaces, but joins particles to words.
fn is_unspaced(c: char) -> bool {
    matches!(
        c,
        '\u{e00}'..='\u{eff}' // Thai and Lao
            | '\u{3040}'..='\u{30ff}' // Hiragana and Katakana
            | '\u{3400}'..='\u{9fff}' // Han
            | '\u{ac00}'..='\u{d7af}' // Hangul
    )
}

/// Adds each pair of neighbouring characters, which stands in for words that only a dictionary could find.
fn push_bigrams(run: &str, terms: &mut Vec<String>) {
    let chars: Vec<char> = run.chars().collect();
    for pair in chars.windows(chars.len().min(2)) {
        terms.push(pair.iter().collect());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_becomes_terms() {
        let cases = [
            ("github_list_pull_requests", "github list pull request"),
            ("issues.list, repo-info", "issu list repo info"),
            ("getHTTPStatus", "gethttpstatus get http status"),
            ("listURLs", "listurl list url"),
            ("s3Bucket v2", "s3bucket s3 bucket v2"),
            ("What's the weather?", "weather"),
            ("Café cafe\u{301} ＣＡＦＥ", "cafe cafe cafe"),
            ("ПОГОДА", "погода"),
            ("हिन्दी", "हिन्दी"),
            ("查询天气api", "查询 询天 天气 api"),
            ("뉴스를 雨", "뉴스 스를 雨"),
            ("データ", "デー ータ"),
            (" _-. 🙂", ""),
        ];
        for (text, expected) in cases {
            assert_eq!(Analyzer::default().terms(text).join(" "), expected, "{text}");
        }
    }

    #[test]
    fn stop_words_are_sorted() {
        assert!(STOP_WORDS.is_sorted());
    }
}
